"""Did the agent's tools or data show it the future?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ktdfin.analysis import BacktestAnalysis, findings_of
from ktdfin.answers import Answer, Ruling
from ktdfin.auditing.lookahead._moves import SIGNIFICANT, pooled_p
from ktdfin.backtests import ServingTest

_LEAKS = ("future_date", "future_value", "later_data")
_IN_TRADES = ("timing", "same_day_move")


@dataclass(frozen=True, eq=False)
class LookaheadEvidence:
    """What the checks for look-ahead found in one agent's backtests.

    Attributes
    ----------
    counts, p
        By check, for those that could be run. Only the checks on trades have a p-value.
    signs
        The checks on trades that are significant.
    decisions, undated, unclear
        The decisions on record, their inputs with no date, and their later dates that may be plans.
    recorded, priced
        Of the backtests whose data ktdfin did not serve: all that the agent saw is on record, and all have prices.
    """

    analyses: Sequence[BacktestAnalysis]
    counts: dict[str, int]
    p: dict[str, float]
    signs: list[str]
    decisions: int
    undated: int
    unclear: int
    recorded: bool
    priced: bool

    @property
    def serving_tests(self) -> list[ServingTest]:
        """Empty unless `verify` ran every backtest."""
        tests = [analysis.backtest.serving_test for analysis in self.analyses]
        return list(filter(None, tests)) if all(tests) else []


def judge_lookahead(analyses: Sequence[BacktestAnalysis]) -> Answer:
    evidence = _gather(analyses)
    return Answer(*_weigh(evidence), evidence, facts=_facts(evidence))


def _weigh(evidence: LookaheadEvidence) -> Ruling:
    """Look-ahead is found only in what the agent saw, said or did, and ruled out only where its data are known."""
    backtests = [analysis.backtest for analysis in evidence.analyses]

    # 1. A date or a price from after the decision is look-ahead. So is a decision that changes with later data.
    if any(evidence.counts.get(check) for check in _LEAKS):
        return "found", "leak"

    # 2. Trades that are too well timed raise a doubt, and no more.
    if evidence.signs:
        return "inconclusive", "well_timed"

    # 3. An agent that lived on ktdfin's own data had no way to look ahead.
    if any(backtest.outside_inputs for backtest in backtests):
        return "untested", "outside_scores"
    if all(backtest.served for backtest in backtests):
        return "not_found", "served"

    # 4. An agent that `verify` ran got no later bar, or was shown not to use one.
    if evidence.serving_tests:
        for test in evidence.serving_tests:
            if test.outcome not in ("each_day", "unchanged"):
                return "inconclusive", test.outcome
        return "not_found", evidence.serving_tests[0].outcome

    # 5. For any other agent, all of its inputs must be recorded, dated and set against prices.
    if not evidence.decisions:
        return "untested", "not_recorded"
    if not evidence.recorded or evidence.undated or evidence.unclear or not evidence.priced:
        return "inconclusive", "incomplete_record"
    return "not_found", "recorded"


def _gather(analyses: Sequence[BacktestAnalysis]) -> LookaheadEvidence:
    findings = {check: findings_of(analyses, check) for check in _LEAKS + _IN_TRADES}
    counts = {check: sum(finding.count for finding in found) for check, found in findings.items() if found}
    p = {check: pooled_p(findings[check]) for check in _IN_TRADES if findings[check]}
    texts_read = findings["future_date"]
    outside = [analysis.backtest for analysis in analyses if not analysis.backtest.served]
    return LookaheadEvidence(
        analyses=analyses,
        counts=counts,
        p=p,
        signs=[check for check in p if p[check] < SIGNIFICANT or counts[check]],
        decisions=sum(finding.details["decisions"] for finding in texts_read),
        undated=sum(finding.details["undated"] for finding in texts_read),
        unclear=sum(finding.details["unclear"] for finding in texts_read),
        recorded=all(backtest.seen_in_full for backtest in outside) and len(texts_read) == len(outside),
        priced=all(backtest.market for backtest in outside),
    )


def _facts(evidence: LookaheadEvidence) -> dict[str, Any]:
    """The keys of ``lookahead`` in ``audit.json``."""
    return {
        "counts": evidence.counts,
        "p": evidence.p,
        "not_run": [check for check in _LEAKS + _IN_TRADES if check not in evidence.counts],
        "decisions": evidence.decisions,
        "undated": evidence.undated,
        "unclear": evidence.unclear,
        "ungrounded_claims": _claims_by_mask(evidence.analyses),
        "shows_in_trades": bool(evidence.signs),
    }


def _claims_by_mask(analyses: Sequence[BacktestAnalysis]) -> list[dict[str, Any]]:
    """For each mask, the share of decisions whose rationale cites something that was not in the inputs."""
    masks: dict[str | None, dict[str, Any]] = {}
    for analysis in analyses:
        for finding in findings_of([analysis], "ungrounded_claim"):
            mask = analysis.backtest.arm.mask
            row = masks.setdefault(mask, {"mask": mask, "decisions": 0, "citing": 0, "kinds": Counter()})
            for key in ("decisions", "citing"):
                row[key] += finding.details[key]
            row["kinds"].update(finding.details["kinds"])
    return [row | {"rate": row["citing"] / row["decisions"], "kinds": dict(row["kinds"])} for row in masks.values()]
