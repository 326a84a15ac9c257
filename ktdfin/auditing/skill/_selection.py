"""Selection, pooled over the backtests that skill is judged on."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from ktdfin.analysis import BacktestAnalysis, by_date, yearly
from ktdfin.answers import Test
from ktdfin.attribution import widened

_BEST_ARM_FIRST = ("shuffled", "blinded", "stock-blind", "date-blind", "bright", None, "swapped", "shifted")


def skill_arm(analyses: Sequence[BacktestAnalysis]) -> list[BacktestAnalysis]:
    """The backtests that skill is judged on: those of the arm with market data that memory reaches least."""
    usable = [analysis for analysis in analyses if analysis.attribution and analysis.backtest.arm.mode != "memory-only"]
    for level in _BEST_ARM_FIRST:
        arm = [analysis for analysis in usable if analysis.backtest.arm.mask == level]
        if arm:
            return arm
    return []


def selection_tests(arm: Sequence[BacktestAnalysis]) -> tuple[Test, ...]:
    """Selection under ``alpha9``, under ``extended`` and, where there is one, against the agent's own list."""
    if not arm:
        return ()
    plain = yearly(by_date(analysis.attribution.daily_return() for analysis in arm if analysis.attribution), arm)
    plain = widened(plain, widening(arm, "attribution"))
    extended = yearly(by_date(analysis.extended.daily_return() for analysis in arm if analysis.extended), arm)
    extended = widened(extended, widening(arm, "extended"))
    tests = [
        Test("alpha9", plain, plain.p),
        Test("extended", extended, extended.p),
    ]
    lists = [analysis.own_list.daily for analysis in arm if analysis.own_list and analysis.own_list.daily is not None]
    if lists:
        over_list = widened(yearly(by_date(lists), arm), widening(arm, "extended"))
        tests.append(Test("own_list", over_list, over_list.p))
    return tuple(tests)


def widening(analyses: Sequence[BacktestAnalysis], factors: Literal["attribution", "extended"]) -> float:
    return max(getattr(analysis, factors).widening for analysis in analyses)


def median_percentile(analyses: Sequence[BacktestAnalysis]) -> float | None:
    """Episodes share dates and often holdings, so their percentiles are not combined as if independent."""
    found = [analysis.random.percentile for analysis in analyses if analysis.random]
    return median(found) if found else None
