"""Does the backtest add up, and could its trades have been made?"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from ktdfin.analysis import BacktestAnalysis, findings_of
from ktdfin.answers import Answer, Ruling
from ktdfin.auditing._fills import MATERIAL, rules_of, trades_in_a_market
from ktdfin.backtests import Caveat
from ktdfin.market import UNKNOWN
from ktdfin.wording import say

# The checks that decide. A new one needs its words in `report.answers._books` too.
FAULTS = (
    "ledger_break",
    "t_plus_1",
    "price_limit",
    "suspended",
    "fill_price",
    "lot_size",
    "volume",
    "negative_cash",
    "non_trading_day",
    "reconciliation",
)
_LAST_RESORT = "reconciliation"  # It runs only where the others find nothing, so it is never reported as not run.
# The checks that depend on a market's rules, and the rule that each needs.
_RULE_CHECKS = {"t_plus_1": "t_plus_1", "price_limit": "price_limits", "lot_size": "lot"}
_VALUE_AT_THE_CLOSE = say("Value the account at the close, and check that no dividend or deposit is counted as profit.")
_MOST_UNCHECKED = 0.05  # of the money traded


class Fault(NamedTuple):
    """One kind of fault over all the backtests. Its `worth` is the mean over those with prices."""

    check: str
    cases: int
    worth: float | None


@dataclass(frozen=True, eq=False)
class BooksEvidence:
    """What the checks of one agent's books found.

    Attributes
    ----------
    traded
        The backtests that give trades or holdings.
    faults
        The largest first.
    not_run
        The checks that a market's rules call for, and that the files did not allow.
    rules
        The names of the markets' rules.
    without_bar, adjusted, foreign
        Of the `trades`: those with no bar, those that miss it only by an adjustment, and those in another market.
    share_without_bar, share_foreign, gain_without_bar
        Two of those as shares of the money traded, and the most that trades with no bar added to a return.
    doubts
        What could make the return itself wrong.
    """

    analyses: Sequence[BacktestAnalysis]
    traded: list[BacktestAnalysis]
    faults: list[Fault]
    not_run: list[str]
    rules: list[str]
    trades: int
    without_bar: int
    adjusted: int
    foreign: int
    share_without_bar: float
    share_foreign: float
    gain_without_bar: float
    doubts: list[Caveat]


def judge_books(analyses: Sequence[BacktestAnalysis]) -> Answer:
    evidence = _gather(analyses)
    return Answer(*_weigh(evidence), evidence, facts=_facts(evidence))


def _weigh(evidence: BooksEvidence) -> Ruling:
    """The books are broken if any check finds a fault. They pass only as a list of trades that prices vouch for."""
    # 1. One fault is enough. A gap with no named cause is one too, unless something in doubt could be the cause.
    is_named = any(fault.check != _LAST_RESORT for fault in evidence.faults)
    if is_named or (evidence.faults and not evidence.doubts):
        return "found", "fault"
    if evidence.doubts and evidence.traded:
        return "inconclusive", "doubt"

    # 2. There must be trades, and prices to check them against.
    if not evidence.traded:
        return "untested", "no_trades"
    if not any(analysis.backtest.market for analysis in evidence.traded):
        return "untested", "no_prices"

    # 3. Nearly every trade must have been set against its bar.
    if any(analysis.backtest.basis != "trades" for analysis in evidence.analyses):
        return "inconclusive", "no_list_of_trades"
    is_unchecked = evidence.share_without_bar > _MOST_UNCHECKED or evidence.gain_without_bar > MATERIAL
    if is_unchecked or "fill_price" in evidence.not_run:
        return "inconclusive", "unchecked_trades"
    if evidence.adjusted:
        return "inconclusive", "adjusted_prices"

    # 4. The rules of its market must be known.
    if UNKNOWN.name in evidence.rules and set(_RULE_CHECKS) & set(evidence.not_run):
        return "inconclusive", "unknown_rules"
    if evidence.share_foreign > _MOST_UNCHECKED:
        return "inconclusive", "other_market"

    return "not_found", "checked"


def _gather(analyses: Sequence[BacktestAnalysis]) -> BooksEvidence:
    traded = [analysis for analysis in analyses if analysis.backtest.basis in ("trades", "holdings")]
    in_a_market = [analysis.backtest for analysis in analyses if trades_in_a_market(analysis.backtest)]
    unpriced = sum(len(analysis.backtest.fills) for analysis in traded if not analysis.backtest.market)

    def total(check: str, key: str) -> int:
        return sum(finding.details[key] for finding in findings_of(traded, check))

    money = total("suspended", "money") or 1.0
    gains = [abs(finding.details["gain_without_bar"]) for finding in findings_of(traded, "suspended")]
    caveats = [caveat for analysis in analyses for caveat in (*analysis.backtest.caveats, *analysis.caveats)]
    for finding in findings_of(analyses, _LAST_RESORT):
        if finding.warning:
            caveats.append(Caveat(finding.remark, _VALUE_AT_THE_CLOSE, on_books=True))
    return BooksEvidence(
        analyses=analyses,
        traded=traded,
        faults=_faults(analyses),
        not_run=[check for check in FAULTS if any(check in _not_run(analysis) for analysis in analyses)],
        rules=list(dict.fromkeys(rules_of(backtest).name for backtest in in_a_market)),
        trades=sum(len(analysis.backtest.fills) for analysis in traded),
        without_bar=total("suspended", "without_bar") + unpriced,
        adjusted=total("fill_price", "adjusted"),
        foreign=total("suspended", "foreign"),
        share_without_bar=1.0 if unpriced else total("suspended", "money_without_bar") / money,
        share_foreign=total("suspended", "money_foreign") / money,
        gain_without_bar=max(gains, default=0.0),
        doubts=[caveat for caveat in dict.fromkeys(caveats) if caveat.on_books],
    )


def _faults(analyses: Sequence[BacktestAnalysis]) -> list[Fault]:
    faults = []
    for check in FAULTS:
        findings = findings_of(analyses, check)
        cases = sum(finding.count for finding in findings if not finding.warning)
        worths = [finding.worth for finding in findings if finding.worth is not None]
        if cases:
            faults.append(Fault(check, cases, fmean(worths) if worths else None))
    return sorted(faults, key=lambda fault: -abs(fault.worth or 0))


def _not_run(analysis: BacktestAnalysis) -> set[str]:
    rules = rules_of(analysis.backtest)
    # An unknown market may have any of these rules.
    lacking = {check for check, rule in _RULE_CHECKS.items() if not getattr(rules, rule) and rules.name != UNKNOWN.name}
    return set(FAULTS) - {_LAST_RESORT} - lacking - {finding.check for finding in analysis.checks}


def _facts(evidence: BooksEvidence) -> dict[str, Any]:
    """The keys of ``books`` in ``audit.json``."""
    analyses = evidence.analyses
    counts = {check: sum(finding.count for finding in findings_of(analyses, check)) for check in FAULTS}
    unknown = {*evidence.not_run, _LAST_RESORT}
    return {
        "counts": {check: count for check, count in counts.items() if count or check not in unknown},
        "worth": {fault.check: fault.worth for fault in evidence.faults},
        "not_run": evidence.not_run,
        "rules": ", ".join(evidence.rules) or None,
        "real_rules": [
            {"backtest": analysis.backtest.name, **finding.details}
            for analysis in analyses
            for finding in findings_of([analysis], "real_rules")
        ],
        "without_bar": evidence.without_bar,
    }
