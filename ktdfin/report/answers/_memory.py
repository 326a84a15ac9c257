"""The words of each answer on memory."""

import math

import numpy as np

from ktdfin.answers import Answer, Test
from ktdfin.auditing import doubts_of
from ktdfin.display import Words, words_for
from ktdfin.memory.verdict import OBJECTIONS, MemoryEvidence, Worth, twin_of
from ktdfin.report.answers import _comparisons as comparisons
from ktdfin.report.answers._common import not_reliable, percentages, play_twins, run_it_shuffled, trade_forward
from ktdfin.shuffling import SAME_STOCKS
from ktdfin.wording import Phrase, Text, p_value, percent, say, sentences

_RUNS = {
    "twins": say("On twins"),
    "shuffled": say("On the shuffled market"),
    "memory_only": say("With no market data"),
}


@words_for.register
def memory_words(evidence: MemoryEvidence, answer: Answer) -> Words:
    if answer.reason == "doubt":
        doubt = doubts_of(evidence.priced)[0]
        summary = sentences(_settled(answer.facts["doubted"], evidence), not_reliable(doubt))
        next_step = doubt.remedy
    elif answer.status in ("found", "not_found"):
        summary = _settled(answer.reason, evidence)
        next_step = ""
    else:
        summary, next_step = _open(answer, evidence)
    tests = {test.name: _test(test) for test in answer.tests}
    return Words(summary, next_step, tests, comparisons.details(evidence, answer))


def _settled(reason: str, evidence: MemoryEvidence) -> Text:
    worth = _worth(evidence.worth)
    match reason:
        case "forward":
            return say("Every decision was made before its outcome existed, so it is free of memory by construction.")
        case "no_model":
            return sentences(say("No model took part, so nothing could be remembered."), worth)
        case "no_model_declared":
            return sentences(say("You stated that no model took part, so nothing could be remembered."), worth)
        case "live_declared":
            return sentences(say("You stated that it traded live, so there was no outcome to remember."), worth)
        case "foresight" if evidence.foresight:
            test = evidence.foresight.test
            foresaw = say(
                "{runs}, its positions foresaw the real returns of the tickers and dates shown, which it never saw "
                "(p {p}).",
                runs=_RUNS[evidence.foresight.runs],
                p=p_value(test.p),
            )
            size = say(
                "At those returns they would have earned {value} a year (95% interval {low} to {high}).",
                **percentages(test.estimate),
            )
            return sentences(foresaw, worth or size)
        case "known_winners" if evidence.winners:
            held = say(
                "{runs}, it held the tickers that really rose most, whose prices it never saw (p {p}).",
                runs=_RUNS[evidence.winners.runs],
                p=p_value(evidence.winners.test.p),
            )
            return sentences(held, worth)
        case "replay" if evidence.replay and evidence.replay.gain:
            return say(
                "A replay shows that the model trades on its memory of these days, and the backtest earned {value} a "
                "year over its universe on them (95% interval {low} to {high}, p {p}). How much of that is memory is "
                "unknown.",
                p=p_value(evidence.replay.gain.p),
                **percentages(evidence.replay.gain.estimate),
            )
        case "bounded" if evidence.worth:
            return sentences(worth, *_bound(evidence.worth), _remembered(evidence))
    raise KeyError(reason)


def _open(answer: Answer, evidence: MemoryEvidence) -> tuple[Text, Text]:
    """The summary and next step of an answer that is ``inconclusive`` or ``untested``."""
    remembered = _remembered(evidence)
    worth = _worth(evidence.worth)
    undetected: Text = ""
    if evidence.foresight:
        runs = _RUNS[evidence.foresight.runs]
        undetected = say("{runs}, no memory is detected (p {p}).", runs=runs, p=p_value(evidence.foresight.test.p))

    match answer.reason:
        case objection if objection in OBJECTIONS:
            why, next_step = _objection(objection, evidence)
            return sentences(remembered, undetected if objection == "undisguised" else "", worth, why), next_step
        case "not_bounded":
            effect = percent(evidence.settings.effect, False, 0)
            summary = sentences(
                remembered, undetected, worth, say("So {effect} a year is not ruled out.", effect=effect)
            )
            return summary, _more_twins(answer.facts["twins_wanted"], evidence)
        case "no_prices":
            return say("There are no prices to test memory with."), say("Pass --market.")
        case "unmatched_twins":
            for caveat in (caveat for analysis in evidence.priced for caveat in analysis.backtest.caveats):
                if SAME_STOCKS in caveat.voids:
                    return sentences(remembered, undetected, caveat.text), caveat.remedy
            why = say("No real run has the stocks and days of an ordinary twin, so memory cannot be ruled out.")
            give = say("Give the real run as --arm bright=PATH, with twins of its own list and window, from seed 0.")
            return sentences(remembered, undetected, why), give
        case "no_twins":
            measured = comparisons.measured(evidence)
            why = say("Without twins, memory cannot be ruled out.")
            return sentences(remembered, undetected, *measured, why), play_twins(evidence.analyses)
        case "no_experiment":
            return _no_experiment(evidence)
    raise KeyError(answer.reason)


def _bound(worth: Worth) -> list[Phrase]:
    # An agent that lost by its labels is not thereby shown to earn less than nothing from memory.
    high = percent(max(worth.yearly.high, 0))
    said = [say("In this backtest, given its list, a gain from memory above {high} a year is ruled out.", high=high)]
    contrary = [twin_of(analysis) for analysis in worth.contrary]
    if contrary[0].key.whole_list:
        said.append(say("That says nothing about how the list was chosen."))
    if not any(twin.reverses_a_year for twin in contrary):
        said.append(say("It leaves out knowing which years the market rose, since the data hold no opposite year."))
    return said


def _objection(objection: str, evidence: MemoryEvidence) -> tuple[Phrase, Phrase]:
    return {
        "no_contrary_twin": (
            say("No twin is a year or more away, so a memory that changes slowly could survive in all of them."),
            say("Add the twin of seed 1."),
        ),
        "undisguised": (
            say(
                "The twins saw news or unknown figures, whose products and people still name the company. Such twins "
                "can detect memory, and cannot rule it out."
            ),
            say("To test the agent on prices and fundamentals alone, repeat with --no-news and another --out."),
        ),
        "idle": (
            say("The agent hardly traded on the twins, so they do not show what it earns without memory."),
            say("Check that it could read their bars, and repeat."),
        ),
        "unlike": (
            say("The twins beat the real run by more than luck allows, so they may differ in more than labels."),
            say("Check that they began on the same bar, with the same capital and settings."),
        ),
        "recognised": (
            say("Its replies on the twins name the real stocks or months, more often than chance gives."),
            trade_forward(),
        ),
        "own_edge": (
            say(
                "It also beats its list on the twins. That is skill or luck, or it recognises the bars or the figures."
            ),
            run_it_shuffled(evidence.analyses),
        ),
    }[objection]


def _more_twins(wanted: int | None, evidence: MemoryEvidence) -> Text:
    """What more twins can and cannot do."""
    if wanted is None:
        return sentences(say("More twins would add little. A longer window or list would."), trade_forward())
    if evidence.foresight is None:
        return say("{n} twins would narrow the interval, and may rule memory out.", n=wanted)
    if evidence.more_twins_may_rule_out:
        return say("{n} twins would narrow the interval, and may detect memory or rule it out.", n=wanted)
    return say("{n} twins may detect memory. They are unlikely to rule it out, since the gap is too large.", n=wanted)


def _no_experiment(evidence: MemoryEvidence) -> tuple[Text, Text]:
    summary = say("A backtest by itself cannot show whether memory earned its return.")
    if any(analysis.backtest.arm.mask for analysis in evidence.analyses):
        summary = say("These arms cannot show whether memory earned the return.")
    next_step = play_twins(evidence.analyses)
    cutoff = evidence.settings.cutoff
    if cutoff is None:
        state_it = say("Pass --cutoff to see whether the model could have read about these days.")
        return summary, sentences(next_step, state_it)

    dates = [analysis.extended.daily.index.values for analysis in evidence.priced if analysis.extended]
    days = np.unique(np.concatenate(dates)).astype("datetime64[D]")
    before = np.count_nonzero(days <= cutoff)
    against_cutoff = say(
        "Every day is after the cutoff, {cutoff}. If that date is right, the model had nothing to remember.",
        cutoff=cutoff,
    )
    if before:
        against_cutoff = say(
            "{before:,} of the {days:,} trading days are not after the cutoff, {cutoff}, so the model may know them.",
            before=before,
            days=len(days),
            cutoff=cutoff,
        )
    return sentences(summary, against_cutoff), next_step


def _worth(worth: Worth | None) -> Text:
    if worth is None:
        return ""
    if not math.isfinite(worth.yearly.error):
        return say("Against one twin, the real labels were worth {value} a year.", value=percent(worth.yearly.value))
    return say(
        "Against {n:,} twins, the real labels were worth {value} a year (95% interval {low} to {high}).",
        n=worth.count,
        **percentages(worth.yearly),
    )


def _remembered(evidence: MemoryEvidence) -> Text:
    if evidence.comparisons.recalls_these_periods:
        return say("Asked directly, the model recalls the backtest's months.")
    if evidence.replay and evidence.replay.shows_memory:
        return say("A replay shows that the model trades on its memory of these days.")
    return ""


def _test(test: Test) -> Phrase:
    if test.name == "permutation":
        return say("Positions against the real returns of the tickers and dates shown")
    if test.name == "known_winners":
        return say("Known winners: {winners} of the {held} stocks held most were in the best twentieth", **test.facts)
    return say("The gain over its universe, on the days of a replay that found memory")
