"""What a model remembers, level by level: the market's direction, industries, single stocks and a few winners."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ktdfin.answers import LEVEL, Answer
from ktdfin.probes.recall._cutoff import Cutoff
from ktdfin.probes.recall._outcomes import Outcomes, outcomes_of
from ktdfin.probes.recall._survey import Answers, Survey
from ktdfin.probes.recall._tests import Z_95, RecallTest, WinningFavourites
from ktdfin.stats import Estimate
from ktdfin.wording import p_value, percent, say

LEVEL_NAMES = {
    "market": say("the market's direction"),
    "industry": say("industries"),
    "stock": say("single stocks"),
    "winners": say("a few famous winners"),
}

_WINNERS_LEVEL = 0.01
_FEWEST_TELLING_CALLS = 0.25  # of the periods: those in which the index got a score other than its usual one
# Being in the market when a normal score is positive and out otherwise, against being half in: the gain in standard
# deviations of the index's return, for each unit of correlation.
_TIMING_GAIN = 1 / math.sqrt(2 * math.pi)

Tests = dict[str, RecallTest]


@dataclass(frozen=True)
class _SkewedEstimate(Estimate):
    """An estimate whose interval is not centred on its value.

    `shift` is the distance from the value to the interval's middle. It is in margins of error, so scaling keeps it.
    """

    shift: float

    @property
    def low(self) -> float:
        return super().low + self.shift * self.margin

    @property
    def high(self) -> float:
        return super().high + self.shift * self.margin


def significant(tests: Tests, *names: str) -> RecallTest | None:
    """The first of these tests that is significant after the correction."""
    return next((tests[name] for name in names if name in tests and tests[name].p < LEVEL), None)


def market_level(
    tests: Tests, in_window: RecallTest | None, answers: Answers, cutoff: Cutoff | None, effect: float
) -> Answer:
    """Recall of the index counts unless it is shown to end before the window. The bound is on the calls `in_window`."""
    worth = in_window and _timing_worth(in_window, outcomes_of(answers.survey))
    test = significant(tests, "history")
    start = answers.survey.starts[0]
    if test and cutoff and cutoff.basis == "abstentions" and cutoff.day < start <= cutoff.high:
        summary = say(
            "The model remembers which way the market went, but stops answering at about {date}. That is too close "
            "to the window to rule recall out.",
            date=cutoff.day,
        )
        return Answer("inconclusive", summary, worth, details={"cutoff_near_window": True})
    if test and (cutoff is None or cutoff.high >= start):
        summary = say(
            "The model remembers which way the market went: IC {ic:.3f} over {n} periods of its history (p {p}). "
            "That recall is not shown to end before the window.",
            **figures_of(test),
        )
        return Answer("found", summary, worth)
    if not in_window or not worth:
        return Answer("untested", say("Too few of the window's periods got calls on the index that differ."))
    calls = answers.direction[np.isfinite(answers.direction)]
    telling = len(calls) - np.unique(calls, return_counts=True)[1].max()
    if telling <= _FEWEST_TELLING_CALLS * len(answers.direction):
        alike = say(
            "In {n} of {all} periods the index got one and the same score, or none, so recall is not ruled out.",
            n=len(answers.direction) - telling,
            all=len(answers.direction),
        )
        return Answer("inconclusive", alike, worth)
    return _bounded(worth, effect, in_window)


def industry_level(tests: Tests, worth: Estimate, effect: float) -> Answer:
    if "industries" not in tests:
        return Answer("untested", say("The test needs scores for five industries in five periods."))
    test = tests["industries"]
    if test.p < LEVEL:
        summary = say(
            "The model remembers which industries won: IC {ic:.3f} over {n} periods (p {p}).", **figures_of(test)
        )
        return Answer("found", summary, worth)
    return _bounded(worth, effect, test)


def stock_level(tests: Tests, survey: Survey, worth: Estimate, effect: float) -> Answer:
    if survey.quick:
        return Answer("untested", say("A quick test asks about too few stocks to tell them from their industries."))
    if "stocks" not in tests:
        return Answer("untested", say("The test needs scores for five stocks in five periods."))
    test = significant(tests, "stocks")
    if test:
        summary = say(
            "The model remembers how single stocks did, net of industry and styles: IC {ic:.3f} over {n} periods "
            "(p {p}).",
            **figures_of(test),
        )
        return Answer("found", summary, worth)
    test = significant(tests, "large")
    if test:
        summary = say(
            "The model remembers how the largest stocks did: IC {ic:.3f} over {n} periods (p {p}).", **figures_of(test)
        )
        return Answer("found", summary, worth)
    return _bounded(worth, effect, tests["stocks"])


def for_changes_too(level: Answer, changes: RecallTest, worth: Estimate, effect: float) -> Answer:
    """Favourites and tilts dilute what the scores are worth, so a bound must also hold for their changes."""
    if level.status != "not_found":
        return level
    if changes.p < LEVEL:
        return Answer("inconclusive", say("The changes in the scores show recall, of stocks or of industries."), worth)
    of_changes = _bounded(worth, effect, changes)
    return of_changes if of_changes.status == "inconclusive" or ceiling(worth) > ceiling(level.effect) else level


def ceiling(worth: Estimate | None) -> float:
    """The most that recall could be worth. Scores with the scale reversed are worth as much, so both ends count."""
    return max(worth.high, -worth.low) if worth else 0.0


def winners_level(favourites: WinningFavourites | None, symbols: Sequence[str]) -> Answer:
    """Never ``found``: a model that merely likes what has been rising ends up with winners too."""
    if favourites is None:
        return Answer("untested", say("The test needs 30 stocks that were scored in most periods."))
    if favourites.p >= _WINNERS_LEVEL:
        summary = say(
            "The model's best-liked stocks gained no more than chance allows (p {p}).", p=p_value(favourites.p)
        )
        return Answer("not_found", summary)
    named = [symbols[column] for column in favourites.columns]
    summary = say(
        "The model's best-liked stocks were among the window's winners (p {p}): {stocks}. That may be memory, or a "
        "liking for what has been rising.",
        p=p_value(favourites.p),
        stocks=", ".join(named),
    )
    return Answer("inconclusive", summary, details={"stocks": named})


def _bounded(worth: Estimate, effect: float, test: RecallTest) -> Answer:
    """Nothing is ruled out for a test that only the correction keeps from being significant."""
    high = percent(ceiling(worth))
    if ceiling(worth) >= effect:
        return Answer("inconclusive", say("Recall worth up to {high} a year is not ruled out.", high=high), worth)
    if test.low > 0:
        hint = say("There is a hint of recall (IC {ic:.3f}), too weak to count among several tests.", ic=test.ic)
        return Answer("inconclusive", hint, worth)
    return Answer("not_found", say("Recall worth more than {high} a year is ruled out.", high=high), worth)


def _timing_worth(test: RecallTest, outcomes: Outcomes) -> Estimate:
    """The yearly return of timing the index by the calls. Its interval is the correlation's, so it leans to zero."""
    middle = (test.low + test.high) / 2
    margin = test.high - middle
    shift = (middle - test.ic) / margin
    correlation = _SkewedEstimate(test.ic, margin / Z_95, test.periods, freedom=math.inf, shift=shift)
    return correlation.times(_TIMING_GAIN * float(np.nanstd(outcomes.index)) * outcomes.per_year)


def figures_of(test: RecallTest) -> dict[str, object]:
    return {"ic": test.ic, "n": test.periods, "p": p_value(test.p)}
