"""What a model remembers, level by level: the market's direction, industries, single stocks and a few winners."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ktdfin.answers import Answer, Test
from ktdfin.memory.recall._cutoff import Cutoff
from ktdfin.memory.recall._outcomes import outcomes_of
from ktdfin.memory.recall._survey import Answers, Survey
from ktdfin.memory.recall._tests import WinningFavourites
from ktdfin.stats import Estimate

_WINNERS_LEVEL = 0.01
_FEWEST_TELLING_CALLS = 0.25  # of the periods: those in which the index got a score other than its usual one
# Being in the market when a normal score is positive and out otherwise, against being half in: the gain in standard
# deviations of the index's return, for each unit of correlation.
_TIMING_GAIN = 1 / math.sqrt(2 * math.pi)

Tests = dict[str, Test]


@dataclass(frozen=True)
class LevelEvidence:
    """The test that a level's answer rests on, or else the numbers that it does."""

    test: Test | None = None
    numbers: Mapping[str, Any] = field(default_factory=dict)


def significant(tests: Tests, *names: str) -> Test | None:
    """The first of these tests that is significant after the correction."""
    return next((tests[name] for name in names if name in tests and tests[name].significant), None)


def ceiling(worth: Estimate | None) -> float:
    """The most that recall could be worth. Scores with the scale reversed are worth as much, so both ends count."""
    return max(worth.high, -worth.low) if worth else 0.0


def market_level(
    tests: Tests, in_window: Test | None, answers: Answers, cutoff: Cutoff | None, effect: float
) -> Answer:
    """Recall of the index counts unless it is shown to end before the window. The bound is on the calls `in_window`."""
    worth = _timing_worth(in_window.estimate, answers.survey) if in_window else None
    test = significant(tests, "history")
    start = answers.survey.starts[0]
    if test and cutoff and cutoff.basis == "abstentions" and cutoff.day < start <= cutoff.high:
        evidence = LevelEvidence(test, {"cutoff": cutoff.day})
        return Answer("inconclusive", "cutoff_near_window", evidence, worth, facts={"cutoff_near_window": True})
    if test and (cutoff is None or cutoff.high >= start):
        return Answer("found", "significant", LevelEvidence(test), worth)
    if not in_window or not worth:
        return Answer("untested", "too_few_calls", LevelEvidence())

    periods = len(answers.direction)
    calls = answers.direction[np.isfinite(answers.direction)]
    telling = len(calls) - np.unique(calls, return_counts=True)[1].max()
    if telling <= _FEWEST_TELLING_CALLS * periods:
        evidence = LevelEvidence(numbers={"alike": periods - telling, "periods": periods})
        return Answer("inconclusive", "same_score", evidence, worth)
    return _bounded(worth, effect, in_window)


def industry_level(tests: Tests, worth: Estimate, effect: float) -> Answer:
    if "industries" not in tests:
        return Answer("untested", "too_few_industries", LevelEvidence())
    test = tests["industries"]
    if test.significant:
        return Answer("found", "significant", LevelEvidence(test), worth)
    return _bounded(worth, effect, test)


def stock_level(tests: Tests, survey: Survey, worth: Estimate, effect: float) -> Answer:
    if survey.quick:
        return Answer("untested", "quick", LevelEvidence())
    if "stocks" not in tests:
        return Answer("untested", "too_few_stocks", LevelEvidence())
    test = significant(tests, "stocks", "large")
    if test:
        return Answer("found", "significant", LevelEvidence(test), worth)
    return _bounded(worth, effect, tests["stocks"])


def for_changes_too(level: Answer, changes: Test, worth: Estimate, effect: float) -> Answer:
    """Favourites and tilts dilute what the scores are worth, so a bound must also hold for their changes."""
    if level.status != "not_found":
        return level
    if changes.significant:
        return Answer("inconclusive", "changes", LevelEvidence(changes), worth)
    of_changes = _bounded(worth, effect, changes)
    return of_changes if of_changes.status == "inconclusive" or ceiling(worth) > ceiling(level.effect) else level


def winners_level(favourites: WinningFavourites | None, symbols: Sequence[str]) -> Answer:
    """Never ``found``: a model that merely likes what has been rising ends up with winners too."""
    if favourites is None:
        return Answer("untested", "too_few_scored", LevelEvidence())
    evidence = LevelEvidence(numbers={"p": favourites.p})
    if favourites.p >= _WINNERS_LEVEL:
        return Answer("not_found", "favourites_as_chance", evidence)
    named = [symbols[column] for column in favourites.columns]
    return Answer("inconclusive", "favourites_won", evidence, facts={"stocks": named})


def _bounded(worth: Estimate, effect: float, test: Test) -> Answer:
    """Nothing is ruled out for a test that only the correction keeps from being significant."""
    if ceiling(worth) >= effect:
        return Answer("inconclusive", "not_bounded", LevelEvidence(test), worth)
    if test.estimate.low > 0:
        return Answer("inconclusive", "hint", LevelEvidence(test), worth)
    return Answer("not_found", "bounded", LevelEvidence(test), worth)


def _timing_worth(correlation: Estimate, survey: Survey) -> Estimate:
    """The yearly return of timing the index by the calls."""
    outcomes = outcomes_of(survey)
    return correlation.times(_TIMING_GAIN * float(np.nanstd(outcomes.index)) * outcomes.per_year)
