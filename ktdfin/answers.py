"""The one type of verdict, which audits, probes and recall tests all give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ktdfin.stats import Estimate

# Memory is found when a one-sided test is significant at this level, after any correction for other tests.
LEVEL = 0.05

# Only a probe says "shown": the mask does not hide the thing, so there was nothing to recover.
Status = Literal["found", "not_found", "inconclusive", "untested", "shown"]


class Test(NamedTuple):
    """A yearly return tested against zero, one-sided. `p` is what decides, after any correction."""

    name: str
    description: str
    estimate: Estimate
    p: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "estimate": self.estimate.value,
            "low": self.estimate.low,
            "high": self.estimate.high,
            "t": self.estimate.t,
            "days": self.estimate.n,
            "p": self.p,
        }


@dataclass(frozen=True)
class Answer:
    """The answer to one question, such as whether memory earned a return or an attacker undid a mask.

    Attributes
    ----------
    status
        ``found``; ``not_found``, when an effect of a stated size is ruled out; ``inconclusive``; or ``untested``.
    summary
        The answer and its evidence, in a sentence or two.
    effect
        The yearly return in question, where there is one.
    next_step
        What would test or settle the question.
    tests
        The statistical tests behind the status.
    details
        Further keys for ``audit.json``.
    """

    status: Status
    summary: str
    effect: Estimate | None = None
    next_step: str = ""
    tests: tuple[Test, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "summary": self.summary,
            "next_step": self.next_step or None,
            "effect": self.effect and self.effect.value,
            "low": self.effect and self.effect.low,
            "high": self.effect and self.effect.high,
            "tests": [test.to_dict() for test in self.tests],
            **self.details,
        }
