"""The words and details of each answer on memory. `_verdict` chooses among them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.answers import Answer, Test
from ktdfin.auditing._experiments import play_twins, run_it_shuffled, trade_forward
from ktdfin.auditing.memory._evidence import MemoryEvidence
from ktdfin.auditing.memory._foresight import twins_planned_for
from ktdfin.auditing.memory._labelled import twin_of
from ktdfin.auditing.memory._worth import Worth
from ktdfin.backtests import Caveat
from ktdfin.stats import Estimate
from ktdfin.wording import p_value, percent, say, sentences

_CONTRIBUTORS = 5
_MOST_TWINS_ADVISED = 32
_RUNS = {
    "twins": say("On twins"),
    "shuffled": say("On the shuffled market"),
    "memory_only": say("With no market data"),
}


def forward() -> Answer:
    free = say("Every decision was made before its outcome existed, so it is free of memory by construction.")
    return Answer("not_found", free, details={"rests_on": "forward"})


def no_model(evidence: MemoryEvidence, stated: bool) -> Answer:
    reason = say("No model took part, so nothing could be remembered.")
    if stated:
        reason = say("You stated that no model took part, so nothing could be remembered.")
    return Answer("not_found", sentences(reason, _worth(evidence.worth)), details={"rests_on": "no_model"})


def foresaw(evidence: MemoryEvidence) -> Answer:
    found = evidence.foresight
    assert found is not None
    runs = found.runs
    summary = say(
        "{runs}, its positions foresaw the real returns of the tickers and dates shown, which it never saw (p {p}).",
        runs=_RUNS[runs],
        p=p_value(found.test.p),
    )
    size = say(
        "At those returns they would have earned {value} a year (95% interval {low} to {high}).",
        **_numbers(found.test.estimate),
    )
    by_day = _largest(found.earned.sum(axis=1))
    details = {
        "rests_on": runs,
        "fixed_liking": False,
        "channel": "date" if found.from_market > found.earned.to_numpy().sum() / 2 else "both",
        "stocks": _stocks(found.earned.sum(), evidence),
        "days": [{"date": f"{day:%Y-%m-%d}", "return": gain} for day, gain in by_day.items()],
    }
    return Answer("found", sentences(summary, _worth(evidence.worth) or size), found.test.estimate, details=details)


def knew_winners(evidence: MemoryEvidence) -> Answer:
    assert evidence.winners is not None
    test, runs, by_stock = evidence.winners
    summary = say(
        "{runs}, it held the tickers that really rose most, whose prices it never saw (p {p}).",
        runs=_RUNS[runs],
        p=p_value(test.p),
    )
    stocks = _stocks(by_stock, evidence)
    details = {"rests_on": runs, "fixed_liking": True, "channel": "ticker", "stocks": stocks, "days": []}
    return Answer("found", sentences(summary, _worth(evidence.worth)), test.estimate, details=details)


def replayed(gain: Test) -> Answer:
    summary = say(
        "A replay shows that the model trades on its memory of these days, and the backtest earned {value} a year "
        "over its universe on them (95% interval {low} to {high}, p {p}). How much of that is memory is unknown.",
        p=p_value(gain.p),
        **_numbers(gain.estimate),
    )
    return Answer("found", summary, gain.estimate, details={"rests_on": "replay"})


def ruled_out(worth: Worth, evidence: MemoryEvidence) -> Answer:
    # An agent that lost by its labels is not thereby shown to earn less than nothing from memory.
    high = percent(max(worth.yearly.high, 0))
    bound = say("In this backtest, given its list, a gain from memory above {high} a year is ruled out.", high=high)
    keys = [twin_of(analysis).key for analysis in worth.contrary]
    outside_scope = []
    if keys[0].whole_list:
        outside_scope.append(say("That says nothing about how the list was chosen."))
    if not any(twin_of(analysis).reverses_a_year for analysis in worth.contrary):
        outside_scope.append(
            say("It leaves out knowing which years the market rose, since the data hold no opposite year.")
        )
    summary = sentences(_worth(worth), bound, *outside_scope, _what_the_model_remembers(evidence))
    return Answer("not_found", summary, details={"rests_on": "twins"})


def twins_fall_short(objection: str, evidence: MemoryEvidence) -> Answer:
    assert evidence.worth is not None
    details: dict[str, Any] = {"objection": objection}
    if objection == "no_contrary_twin":
        reason = say("No twin is a year or more away, so a memory that changes slowly could survive in all of them.")
        next_step = say("Add the twin of seed 1.")
        details["twins_wanted"] = _next_round(evidence)
    elif objection == "idle":
        reason = say("The agent hardly traded on the twins, so they do not show what it earns without memory.")
        next_step = say("Check that it could read their bars, and repeat.")
    elif objection == "unlike":
        reason = say("The twins beat the real run by more than luck allows, so they may differ in more than labels.")
        next_step = say("Check that they began on the same bar, with the same capital and settings.")
    elif objection == "recognised":
        reason = say("Its replies on the twins name the real stocks or months, more often than chance gives.")
        next_step = trade_forward()
    else:
        reason = say("It also beats its list on the twins. That is skill or luck, or it recognises the bars.")
        next_step = run_it_shuffled(evidence.analyses)
    summary = sentences(_what_the_model_remembers(evidence), _worth(evidence.worth), reason)
    return Answer("inconclusive", summary, next_step=next_step, details=details)


def doubted(answer: Answer, doubt: Caveat) -> Answer:
    summary = sentences(answer.summary, say("That cannot be relied on. {doubt}", doubt=doubt.text))
    return Answer("inconclusive", summary, answer.effect, doubt.remedy)


def unsettled(evidence: MemoryEvidence) -> Answer:
    """``inconclusive`` if anything was measured, and otherwise ``untested``."""
    if not evidence.priced:
        return Answer("untested", say("There are no prices to test memory with."), next_step=say("Pass --market."))
    settings = evidence.settings
    remembered = _what_the_model_remembers(evidence)
    undetected = ""
    if evidence.foresight:
        undetected = say(
            "{runs}, no memory is detected (p {p}).",
            runs=_RUNS[evidence.foresight.runs],
            p=p_value(evidence.foresight.test.p),
        )
    if evidence.worth:
        next_step, wanted = _more_twins(evidence.worth.yearly, evidence)
        not_ruled_out = say("So {effect} a year is not ruled out.", effect=percent(settings.effect, False, 0))
        summary = sentences(remembered, undetected, _worth(evidence.worth), not_ruled_out)
        return Answer("inconclusive", summary, next_step=next_step, details={"twins_wanted": wanted})
    if evidence.twins:
        unmatched = say("No real run has the stocks and days of an ordinary twin, so memory cannot be ruled out.")
        next_step = say("Give the real run as --arm bright=PATH, with twins of its own list and window, from seed 0.")
        return Answer("inconclusive", sentences(remembered, undetected, unmatched), next_step=next_step)

    comparisons = evidence.comparisons
    replay = evidence.replay.summary if evidence.replay and evidence.replay.applies else ""
    measured = [
        remembered,
        undetected,
        comparisons.gap_in_words,
        comparisons.probe.summary if comparisons.probe else "",
    ]
    if not remembered:
        measured += [comparisons.recall_in_words, replay]
    next_step = play_twins(evidence.analyses)
    if any(measured):
        summary = sentences(*measured, say("Without twins, memory cannot be ruled out."))
        return Answer("inconclusive", summary, comparisons.yearly_gap, next_step)
    summary = say("A backtest by itself cannot show whether memory earned its return.")
    if any(analysis.backtest.arm.mask for analysis in evidence.analyses):
        summary = say("These arms cannot show whether memory earned the return.")
    if settings.cutoff is None:
        cutoff = say("Pass --cutoff to see whether the model could have read about these days.")
        return Answer("untested", summary, next_step=sentences(next_step, cutoff))
    return Answer("untested", sentences(summary, _against_cutoff(evidence, settings.cutoff)), next_step=next_step)


def _more_twins(worth: Estimate, evidence: MemoryEvidence) -> tuple[str, int | None]:
    """What more twins can and cannot do, and how many to play in all."""
    wanted = _next_round(evidence)
    may_rule_out = worth.high - worth.margin < evidence.settings.effect or not math.isfinite(worth.margin)
    may_detect = evidence.foresight is not None
    if wanted > _MOST_TWINS_ADVISED or not (may_rule_out or may_detect):
        return sentences(say("More twins would add little. A longer window or list would."), trade_forward()), None
    if not may_detect:
        return say("{n} twins would narrow the interval, and may rule memory out.", n=wanted), wanted
    if may_rule_out:
        return say("{n} twins would narrow the interval, and may detect memory or rule it out.", n=wanted), wanted
    cannot = say("{n} twins may detect memory. They are unlikely to rule it out, since the gap is too large.", n=wanted)
    return cannot, wanted


def _next_round(evidence: MemoryEvidence) -> int:
    assert evidence.worth is not None
    return max(2 ** evidence.worth.count.bit_length(), twins_planned_for(evidence.twins))


def _worth(worth: Worth | None) -> str:
    if worth is None:
        return ""
    if not math.isfinite(worth.yearly.error):
        return say("Against one twin, the real labels were worth {value} a year.", value=percent(worth.yearly.value))
    return say(
        "Against {n:,} twins, the real labels were worth {value} a year (95% interval {low} to {high}).",
        n=worth.count,
        **_numbers(worth.yearly),
    )


def _what_the_model_remembers(evidence: MemoryEvidence) -> str:
    if evidence.comparisons.recalls_these_periods:
        return say("Asked directly, the model recalls the backtest's months.")
    if evidence.replay and evidence.replay.shows_memory:
        return say("A replay shows that the model trades on its memory of these days.")
    return ""


def _against_cutoff(evidence: MemoryEvidence, cutoff: np.datetime64) -> str:
    dates = [analysis.extended.daily.index.values for analysis in evidence.priced if analysis.extended]
    days = np.unique(np.concatenate(dates))
    before = int((days.astype("datetime64[D]") <= cutoff).sum())
    if before:
        return say(
            "{before:,} of the {days:,} trading days are not after the cutoff, {cutoff}, so the model may know them.",
            before=before,
            days=len(days),
            cutoff=cutoff,
        )
    return say(
        "Every day is after the cutoff, {cutoff}. If that date is right, the model had nothing to remember.",
        cutoff=cutoff,
    )


def _numbers(estimate: Estimate) -> dict[str, str]:
    return {name: percent(getattr(estimate, name)) for name in ("value", "low", "high")}


def _stocks(gains: pd.Series, evidence: MemoryEvidence) -> list[dict[str, Any]]:
    markets = (analysis.backtest.market for analysis in evidence.priced)
    names = {security.symbol: security.name for market in markets if market for security in market.securities}
    return [{"symbol": symbol, "name": names[symbol], "return": gain} for symbol, gain in _largest(gains).items()]


def _largest(gains: pd.Series) -> dict[Any, float]:
    return gains[gains > 0].nlargest(_CONTRIBUTORS).to_dict()
