"""What several answers say: an interval, a doubt, and the experiment to run next."""

from collections.abc import Sequence

from ktdfin.auditing import BacktestAnalysis, can_be_twinned, has_other_bars, may_have_traded_live
from ktdfin.backtests import Caveat
from ktdfin.stats import Estimate
from ktdfin.wording import Phrase, percent, say


def percentages(estimate: Estimate) -> dict[str, str]:
    """The ``value``, ``low`` and ``high`` of a template."""
    return {name: percent(getattr(estimate, name)) for name in ("value", "low", "high")}


def not_reliable(doubt: Caveat) -> Phrase:
    return say("That cannot be relied on. {doubt}", doubt=doubt.text)


def play_twins(analyses: Sequence[BacktestAnalysis]) -> Phrase:
    backtests = [analysis.backtest for analysis in analyses]
    if may_have_traded_live(analyses):
        return say("If it traded live, pass --live. If you doubt the cutoff, ktdfin recall tests it.")
    if not can_be_twinned(backtests):
        return say("Twins can detect memory or rule it out. They need a --market with more securities.")
    if any(backtest.outside_inputs for backtest in backtests):
        return say("Make the scores again from the bars that ktdfin shuffle --twin writes, and audit with --arm twin.")
    if all(backtest.served for backtest in backtests):
        return say("Twins can detect memory or rule it out: play them with ktdfin run --twins.")
    if any(backtest.serving_test for backtest in backtests):
        return say(
            "Twins can detect memory or rule it out. They need placeholders for the agent's tickers and dates, and no "
            "--twins 0."
        )
    return say(
        "Twins can detect memory or rule it out: run the agent with ktdfin verify, or on the bars that ktdfin shuffle "
        "--twin writes."
    )


def run_it_shuffled(analyses: Sequence[BacktestAnalysis]) -> Phrase:
    """How to test the agent on bars from outside the window."""
    backtests = [analysis.backtest for analysis in analyses]
    shuffles = [backtest.arm.shuffle for backtest in backtests if backtest.arm.shuffle]
    if shuffles and all(shuffle.outside_window for shuffle in shuffles):
        return trade_forward()
    if shuffles or not has_other_bars(backtests):
        return say("A shuffled market needs as many days before the window as in it. Choose a later or shorter window.")
    if any(backtest.outside_inputs for backtest in backtests):
        return say("Make the scores again from the bars that ktdfin shuffle writes, and audit with --arm shuffled.")
    if all(backtest.served for backtest in backtests):
        return say("A shuffled market tests it on other bars: repeat the run with --mask shuffled.")
    if any(backtest.serving_test for backtest in backtests):
        # `verify` has added a shuffled run wherever one could help.
        return say("Decisions that are made live, before their outcome exists, would settle it.")
    return say("A shuffled market tests it on other bars: run the agent on those that ktdfin shuffle writes.")


def trade_forward() -> Phrase:
    return say("Trading forward is free of memory: ktdfin run --follow.")
