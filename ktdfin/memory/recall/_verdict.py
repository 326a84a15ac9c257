"""Do the scores know the returns that followed? The rules of evidence for a recall test."""

from dataclasses import dataclass, replace

import numpy as np

from ktdfin.answers import Answer, Ruling, Test
from ktdfin.memory.recall._comparison import Comparison, changes_in, compare
from ktdfin.memory.recall._cutoff import Cutoff, end_of_index_recall, end_of_stock_recall
from ktdfin.memory.recall._levels import (
    Tests,
    ceiling,
    for_changes_too,
    industry_level,
    market_level,
    significant,
    stock_level,
    winners_level,
)
from ktdfin.memory.recall._result import Recall
from ktdfin.memory.recall._survey import Answers
from ktdfin.memory.recall._tests import favourites_test, index_test, industry_ic, run_tests, whole_ic
from ktdfin.stats import FEWEST, Estimate, estimate_mean, row_means

STOCK_TESTS = ("stocks", "whole", "changes", "industries", "early", "large")  # those that are not about the index

_LEAST_ANSWERED = 0.5  # of the questions, before recall can be ruled out
_MOST_BY_PLACE = 0.25  # as when half the replies only count down the list


@dataclass(frozen=True, eq=False)
class RecallEvidence:
    """What a model's answers show.

    Attributes
    ----------
    index_in_window
        The test of its calls on the index in the window's periods alone, with no correction.
    worth_of_ic
        The yearly return for each unit of `whole_ic`.
    """

    answers: Answers
    comparison: Comparison
    tests: Tests
    index_in_window: Test | None
    whole_ic: Estimate
    specific_ic: Estimate
    worth_of_ic: float
    cutoff: Cutoff | None
    levels: dict[str, Answer]

    @property
    def worth(self) -> Estimate:
        return self.whole_ic.times(self.worth_of_ic)

    @property
    def across_levels(self) -> Test | None:
        """The first significant test of those that take stocks and industries together."""
        return significant(self.tests, "whole", "changes", "early")

    @property
    def asked(self) -> int:
        return max(int((self.answers.survey.asked & self.comparison.outcomes.known).sum()), 1)

    @property
    def answered(self) -> int:
        """The questions whose score tells stocks apart."""
        return int(self.comparison.usable.sum())

    @property
    def periods(self) -> int:
        return int(np.count_nonzero(self.comparison.counts))

    @property
    def silence(self) -> str | None:
        """How the model gave no real answers, if it did: by counting down the list, or by no or equal scores."""
        if self.answers.by_place >= _MOST_BY_PLACE:
            return "by_place"
        return "unanswered" if self.answered < _LEAST_ANSWERED * self.asked else None

    @property
    def reversed_ics(self) -> list[float]:
        """The ICs whose interval lies below zero. A model that answers with the scale reversed still remembers."""
        tests = [*self.tests.values(), self.index_in_window]
        return [test.estimate.value for test in tests if test and test.estimate.high < 0]

    @property
    def levels_in_doubt(self) -> list[str]:
        """Two years seldom bound the market's direction, so there only a hint counts."""
        names = [name for name in ("winners", "industry", "stock") if self.levels[name].status == "inconclusive"]
        if _hints(self.index_in_window) or self.levels["market"].reason == "cutoff_near_window":
            names.append("market")
        return names

    @property
    def ruled_out(self) -> tuple[str, ...]:
        return tuple(name for name, level in self.levels.items() if level.status == "not_found")


def judge_recall(answers: Answers, effect: float = 0.10, names: float = 20) -> Recall:
    """`effect` is the yearly return that ``not_found`` must rule out, for `names` stocks chosen by the scores."""
    evidence = _without_unsound_bounds(_gather(answers, effect, names))
    status, reason = _weigh(evidence, effect)
    return Recall(
        status,
        reason,
        evidence,
        effect=evidence.worth,
        tests=tuple(evidence.tests.values()),
        ic=evidence.specific_ic,
        whole_ic=evidence.whole_ic,
        levels=evidence.levels,
        covers=evidence.ruled_out if status == "not_found" else (),
        cutoff_estimate=evidence.cutoff,
        answers=answers,
        _comparison=evidence.comparison,
    )


def _weigh(evidence: RecallEvidence, effect: float) -> Ruling:
    # 1. Recall is found at any level, or by the tests that take stocks and industries together.
    if evidence.across_levels or any(level.status == "found" for level in evidence.levels.values()):
        return "found", "significant"

    # 2. There must be enough real answers, on the scale that was asked for.
    if evidence.comparison.outcomes.members < FEWEST:
        return "inconclusive", "too_few_securities"
    if evidence.silence:
        return "inconclusive", evidence.silence
    if evidence.periods < FEWEST:
        return "inconclusive", "too_few_periods"
    if evidence.reversed_ics:
        return "inconclusive", "reversed"

    # 3. A quick test never rules recall out: it cannot see recall of a few stocks.
    if evidence.answers.survey.quick:
        return "inconclusive", "quick"

    # 4. What the scores are worth must be bounded, over stocks and industries together and at each level.
    if ceiling(evidence.worth) >= effect:
        return "inconclusive", "not_bounded"
    if evidence.levels_in_doubt:
        return "inconclusive", "level_in_doubt"
    return "not_found", "bounded"


def _gather(answers: Answers, effect: float, names: float) -> RecallEvidence:
    survey = answers.survey
    comparison = compare(answers)
    outcomes = comparison.outcomes
    changes = changes_in(answers, comparison)
    tests = run_tests(answers, comparison, changes)
    in_window = index_test(answers.direction, outcomes.index)
    index_ends = end_of_index_recall(answers, bool(significant(tests, "history")), _hints(in_window))
    specific = estimate_mean(row_means(comparison.specific), independent=True)
    worth_of_ic = outcomes.whole_worth(names)
    levels = {
        "market": market_level(tests, in_window, answers, index_ends, effect),
        "industry": industry_level(tests, industry_ic(comparison).times(worth_of_ic), effect),
        "stock": stock_level(tests, survey, specific.times(outcomes.specific_worth(names)), effect),
        "winners": winners_level(None if survey.quick else favourites_test(answers, comparison), survey.market.symbols),
    }
    if changes:
        for name, ic in (("industry", industry_ic(changes)), ("stock", whole_ic(changes))):
            levels[name] = for_changes_too(levels[name], tests["changes"], ic.times(worth_of_ic), effect)
    cutoff = _end_of_all_recall(answers, comparison, changes, tests, index_ends)
    return RecallEvidence(
        answers, comparison, tests, in_window, whole_ic(comparison), specific, worth_of_ic, cutoff, levels
    )


def _without_unsound_bounds(evidence: RecallEvidence) -> RecallEvidence:
    """Silence and a reversed scale rule nothing out at any level."""
    levels = dict(evidence.levels)
    # The index has questions of its own, but a quick test puts those in lists too.
    index_is_listed = evidence.answers.survey.quick and evidence.silence == "by_place"
    for name in evidence.ruled_out:
        if evidence.silence and (name != "market" or index_is_listed):
            levels[name] = Answer("inconclusive", evidence.silence, evidence)
        elif evidence.reversed_ics:
            levels[name] = Answer("inconclusive", "reversed", evidence)
    return replace(evidence, levels=levels)


def _hints(test: Test | None) -> bool:
    return test is not None and test.estimate.low > 0


def _end_of_all_recall(
    answers: Answers, comparison: Comparison, changes: Comparison | None, tests: Tests, of_index: Cutoff | None
) -> Cutoff | None:
    """The later of the ends for the index and for stocks. None unless each recall that was found shows an end."""
    recalls_stocks = bool(significant(tests, *STOCK_TESTS))
    telling = comparison
    if changes and significant(tests, "changes") and not significant(tests, "whole"):
        telling = changes
    ics = telling.correlations()
    of_stocks = end_of_stock_recall(answers, comparison, ics, recalls_stocks)

    if (significant(tests, "history") and of_index is None) or (recalls_stocks and of_stocks is None):
        return None
    later = max(filter(None, (of_index, of_stocks)), key=lambda cutoff: cutoff.day, default=None)
    if later and estimate_mean(ics[answers.survey.starts > later.high], independent=True).low > 0:
        return None  # It still knows the stocks after that.
    return later
