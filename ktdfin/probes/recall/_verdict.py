"""Do the scores know the returns that followed? The rules of evidence for a recall test."""

from collections.abc import Mapping, Sequence

import numpy as np

from ktdfin.answers import Answer
from ktdfin.probes.recall._comparison import Comparison, changes_in, compare
from ktdfin.probes.recall._cutoff import Cutoff, end_of_index_recall, end_of_stock_recall
from ktdfin.probes.recall._levels import (
    LEVEL_NAMES,
    Tests,
    ceiling,
    figures_of,
    for_changes_too,
    industry_level,
    market_level,
    significant,
    stock_level,
    winners_level,
)
from ktdfin.probes.recall._ranks import FEWEST, row_means
from ktdfin.probes.recall._result import Recall
from ktdfin.probes.recall._survey import Answers
from ktdfin.probes.recall._tests import RecallTest, favourites_test, index_test, industry_ic, run_tests, whole_ic
from ktdfin.stats import Estimate, estimate_mean
from ktdfin.wording import in_a_list, percent, say, sentences

STOCK_TESTS = ("stocks", "whole", "changes", "industries", "early", "large")  # those that are not about the index

_LEAST_ANSWERED = 0.5  # of the questions, before recall can be ruled out
_MOST_BY_PLACE = 0.25  # as when half the replies only count down the list


def judge_recall(answers: Answers, effect: float = 0.10, names: float = 20) -> Recall:
    """`effect` is the yearly return that ``not_found`` must rule out, for `names` stocks chosen by the scores."""
    survey = answers.survey
    comparison = compare(answers)
    outcomes = comparison.outcomes
    changes = changes_in(answers, comparison)
    tests = run_tests(answers, comparison, changes)
    index_in_window = index_test(answers.direction, outcomes.index)
    index_hint = index_in_window is not None and index_in_window.low > 0
    index_ends = end_of_index_recall(answers, bool(significant(tests, "history")), index_hint)
    cutoff = _end_of_all_recall(answers, comparison, changes, tests, index_ends)
    whole = whole_ic(comparison)
    specific = estimate_mean(row_means(comparison.specific), independent=True)
    worth_of_ic = outcomes.whole_worth(names)
    worth = whole.times(worth_of_ic)
    levels = {
        "market": market_level(tests, index_in_window, answers, index_ends, effect),
        "industry": industry_level(tests, industry_ic(comparison).times(worth_of_ic), effect),
        "stock": stock_level(tests, survey, specific.times(outcomes.specific_worth(names)), effect),
        "winners": winners_level(None if survey.quick else favourites_test(answers, comparison), survey.market.symbols),
    }
    if changes:
        for name, ic in (("industry", industry_ic(changes)), ("stock", whole_ic(changes))):
            levels[name] = for_changes_too(levels[name], tests["changes"], ic.times(worth_of_ic), effect)
    silence = _silence(answers, comparison, cutoff)
    if silence:
        # A quick test asks about the index in lists too, and this model may not be able to follow one.
        index_in_doubt = survey.quick and answers.by_place >= _MOST_BY_PLACE
        doubted = [name for name in _ruled_out(levels) if name != "market" or index_in_doubt]
        levels |= dict.fromkeys(doubted, Answer("inconclusive", silence.summary))
    reversal = _reversal([*tests.values(), index_in_window])
    if reversal:
        levels |= dict.fromkeys(_ruled_out(levels), Answer("inconclusive", reversal.summary))
    verdict = (
        _detection(tests, levels, worth_of_ic)
        or _too_few_securities(outcomes.members)
        or silence
        or _too_few_periods(int(np.count_nonzero(comparison.counts)))
        or reversal
        or _without_detection(answers, levels, index_hint, whole, worth, effect)
    )
    return Recall(
        verdict.status,
        verdict.summary,
        next_step=verdict.next_step,
        effect=worth,
        tests=tuple(tests.values()),
        ic=specific,
        whole_ic=whole,
        levels=levels,
        covers=_ruled_out(levels) if verdict.status == "not_found" else (),
        cutoff_estimate=cutoff,
        answers=answers,
        _comparison=comparison,
    )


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


def _detection(tests: Tests, levels: Mapping[str, Answer], worth_of_ic: float) -> Answer | None:
    """Recall is found at any level, or by the tests that take stocks and industries together."""
    findings = [level.summary for level in levels.values() if level.status == "found"]
    whole = significant(tests, "whole")
    changes = significant(tests, "changes")
    early = significant(tests, "early")
    if whole:
        overall = say(
            "The model remembers how stocks did: IC {ic:.3f} over {n} periods (p {p}), worth about {worth} a year.",
            worth=percent(whole.ic * worth_of_ic),
            **figures_of(whole),
        )
        findings.insert(0, overall)
    elif changes:
        overall = say(
            "Beneath its favourites and tilts, the model remembers how stocks did. The changes in its scores have an "
            "IC of {ic:.3f} over {n} periods (p {p}), worth about {worth} a year.",
            worth=percent(changes.ic * worth_of_ic),
            **figures_of(changes),
        )
        findings.insert(0, overall)
    elif early:
        overall = say(
            "The model remembers how stocks did in the first {n} periods: IC {ic:.3f} (p {p}).", **figures_of(early)
        )
        findings.insert(0, overall)
    if not findings:
        return None
    twins = say("To test whether an agent trades on it, run twins: ktdfin run --twins N, or ktdfin shuffle --twin.")
    return Answer("found", sentences(*findings), next_step=twins)


def _reversal(tests: Sequence[RecallTest | None]) -> Answer | None:
    """A model that answers with the scale reversed still remembers, so an interval below zero rules nothing out."""
    negative = [test.ic for test in tests if test and test.high < 0]
    if not negative:
        return None
    summary = say(
        "The scores run against the returns in one test (IC {ic:.3f}). That may be chance, or recall with the scale "
        "reversed, so recall is not ruled out.",
        ic=min(negative),
    )
    advice = say("Read the replies in the calls folder, to see whether the model gave its low scores to winners.")
    return Answer("inconclusive", summary, next_step=advice)


def _silence(answers: Answers, comparison: Comparison, cutoff: Cutoff | None) -> Answer | None:
    """Giving no scores is no pass. Nor is giving equal ones, or counting down the list."""
    if answers.by_place >= _MOST_BY_PLACE:
        summary = say(
            "A stock's place in the list explains {share} of the scores, so recall is not ruled out.",
            share=percent(answers.by_place, False, 0),
        )
        advice = say("The model may manage a shorter list. Lower --batch, and use a new --out.")
        return Answer("inconclusive", summary, next_step=advice)

    survey = answers.survey
    asked = max((survey.asked & comparison.outcomes.known).sum(), 1)
    unknown = 0 if answers.unknown_stocks is None else answers.unknown_stocks.sum()
    answered = comparison.usable.sum()
    if answered >= _LEAST_ANSWERED * asked:
        return None

    summary = say(
        "Only {share} of the questions got a score that tells stocks apart, so recall is not ruled out.",
        share=percent(answered / asked, False, 0),
    )
    if cutoff and cutoff.high < survey.starts[0]:
        advice = say("If its maker states a cutoff before the window too, pass that to ktdfin audit --cutoff.")
    elif 2 * unknown > asked - answered:
        advice = say("The model says that it does not know, and may know more than it says. A replay tests that.")
    else:
        advice = say("Read the replies in the calls folder. If they are cut off, raise --max-tokens or lower --batch.")
    return Answer("inconclusive", summary, next_step=advice)


def _too_few_securities(members: int) -> Answer | None:
    if members >= FEWEST:
        return None
    few = say("{n} securities are too few to rank, and the market's direction shows no recall.", n=members)
    return Answer("inconclusive", few, next_step=say("Pass a --market with more securities."))


def _too_few_periods(periods: int) -> Answer | None:
    if periods >= FEWEST:
        return None
    longer = say("Ask about at least {n} periods: a longer --window, or a shorter --period.", n=FEWEST)
    return Answer("inconclusive", say("{n} periods are too few to tell.", n=periods), next_step=longer)


def _without_detection(
    answers: Answers, levels: Mapping[str, Answer], index_hint: bool, ic: Estimate, worth: Estimate, effect: float
) -> Answer:
    shown = {"ic": ic.value, "high": percent(ceiling(worth))}

    # 1. A quick test never rules recall out: it cannot see recall of a few stocks.
    if answers.survey.quick:
        summary = say("The quick test finds no recall (IC {ic:.3f}). It cannot rule recall out.", ic=ic.value)
        return Answer(
            "inconclusive", summary, next_step=say("Run the full test: leave out --quick, and use a new --out.")
        )

    # 2. What the scores are worth must be bounded, over stocks and industries together.
    if ceiling(worth) >= effect:
        unsure = say(
            "No significant recall (IC {ic:.3f}), but some worth up to {high} a year is not ruled out.", **shown
        )
        more = say("More periods would narrow the interval: ask about a longer --window.")
        return Answer("inconclusive", unsure, next_step=more)

    # 3. No level may be in doubt. Two years seldom bound the market's direction, so there only a hint counts.
    in_doubt = [name for name in ("winners", "industry", "stock") if levels[name].status == "inconclusive"]
    if index_hint or levels["market"].details.get("cutoff_near_window"):
        in_doubt.append("market")
    if in_doubt:
        name = in_doubt[0]
        doubt = say(
            "No significant recall (IC {ic:.3f}), but {level} are in doubt.", ic=ic.value, level=LEVEL_NAMES[name]
        )
        if name == "market":
            doubt = say("No significant recall (IC {ic:.3f}), but the market's direction is in doubt.", ic=ic.value)
        advice = say("Ask about another --window, or test the agent itself on twins: ktdfin run --twins N.")
        return Answer("inconclusive", sentences(doubt, levels[name].summary), next_step=advice)

    # 4. The bound names what it covers, and what it does not.
    none = say(
        "The scores show no knowledge of the returns that followed (IC {ic:.3f}). "
        "Recall worth more than {high} a year is ruled out.",
        ic=ic.value,
        high=percent(max(map(ceiling, [worth, *(levels[name].effect for name in _ruled_out(levels))]))),
    )
    left_out = [name for name in levels if name not in _ruled_out(levels)]
    covers = say("That covers {levels}.", levels=_listed(_ruled_out(levels)))
    omits = say("It does not cover {levels}.", levels=_listed(left_out)) if left_out else ""
    return Answer("not_found", sentences(none, covers, omits))


def _ruled_out(levels: Mapping[str, Answer]) -> tuple[str, ...]:
    return tuple(name for name, level in levels.items() if level.status == "not_found")


def _listed(levels: Sequence[str]) -> str:
    return in_a_list([LEVEL_NAMES[name] for name in levels])
