"""The one type of verdict and the one type of test, which audits, probes, recall tests and replays all give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ktdfin.display import Words, words_for
from ktdfin.stats import Estimate
from ktdfin.wording import in_english

# Memory is found when a one-sided test is significant at this level, after any correction for other tests.
LEVEL = 0.05

# Only a probe says "shown": the mask does not hide the thing, so there was nothing to recover.
Status = Literal["found", "not_found", "inconclusive", "untested", "shown"]

# What the rules of a verdict give: a status, and the name of the rule that decided.
Ruling = tuple[Status, str]


@dataclass(frozen=True)
class Test:
    """A one-sided test of whether something is above what chance gives.

    Attributes
    ----------
    estimate
        What was measured. It is a yearly return in an audit, a rank correlation in a recall test, and the share of
        right choices in a replay.
    p
        The p-value that decides, after any correction for other tests.
    facts
        Further counts and dates of this kind of test.
    """

    __test__ = False  # pytest would take it for a class of tests

    name: str
    estimate: Estimate
    p: float
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def significant(self) -> bool:
        return self.p < LEVEL


@dataclass(frozen=True, repr=False)
class Answer:
    """The answer to one question, such as whether memory earned a return or an attacker undid a mask.

    Attributes
    ----------
    status
        ``found``; ``not_found``, when an effect of a stated size is ruled out; ``inconclusive``; or ``untested``.
    reason
        The name of the rule that decided, such as ``foresight``.
    evidence
        The measurements that the rules read. The report makes the answer's sentences from them.
    effect
        The yearly return in question, where there is one.
    tests
        The statistical tests behind the status.
    facts
        The numbers among the `details`.
    """

    status: Status
    reason: str
    evidence: Any = field(compare=False)
    effect: Estimate | None = None
    tests: tuple[Test, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __repr__(self) -> str:
        return f"<Answer {self.status}: {self.summary}>"

    @cached_property
    def words(self) -> Words:
        return words_for(self.evidence, self)

    @property
    def summary(self) -> str:
        """The answer and its evidence, in a sentence or two."""
        return str(self.words.summary)

    @property
    def next_step(self) -> str:
        """What would test or settle the question."""
        return str(self.words.next_step)

    @property
    def details(self) -> dict[str, Any]:
        """Further keys for ``audit.json``."""
        return {**self.facts, **in_english(self.words.details)}

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "reason": self.reason,
            "summary": self.summary,
            "next_step": self.next_step or None,
            "effect": self.effect and self.effect.value,
            "low": self.effect and self.effect.low,
            "high": self.effect and self.effect.high,
            "tests": [self._test_to_dict(test) for test in self.tests],
            **self.details,
        }

    def _test_to_dict(self, test: Test) -> dict[str, Any]:
        estimate = test.estimate
        return {
            "name": test.name,
            "description": str(self.words.tests[test.name]),
            "estimate": estimate.value,
            "low": estimate.low,
            "high": estimate.high,
            "t": estimate.t,
            "days": estimate.n,
            "p": test.p,
        }
