"""The words of a recall test's answer, and of the answer at each of its levels."""

from collections.abc import Sequence

from ktdfin.answers import Answer, Test
from ktdfin.display import Words, words_for
from ktdfin.memory.recall import LevelEvidence, RecallEvidence, ceiling
from ktdfin.stats import FEWEST
from ktdfin.wording import Phrase, Text, in_a_list, p_value, percent, say, sentences

LEVEL_NAMES = {
    "market": say("the market's direction"),
    "industry": say("industries"),
    "stock": say("single stocks"),
    "winners": say("a few famous winners"),
}

_TESTS = {
    "stocks": say("All stocks, net of industry and styles"),
    "whole": say("All stocks, whole returns"),
    "changes": say("All stocks, net of their earlier scores"),
    "industries": say("Industries"),
    "large": say("The largest tenth of the stocks"),
    "history": say("The market's direction, over all the history at hand"),
}
_WITHOUT_NUMBERS = {
    "too_few_calls": say("Too few of the window's periods got calls on the index that differ."),
    "too_few_industries": say("The test needs scores for five industries in five periods."),
    "too_few_stocks": say("The test needs scores for five stocks in five periods."),
    "too_few_scored": say("The test needs 30 stocks that were scored in most periods."),
    "quick": say("A quick test asks about too few stocks to tell them from their industries."),
    "changes": say("The changes in the scores show recall, of stocks or of industries."),
}


@words_for.register
def recall_words(evidence: RecallEvidence, answer: Answer) -> Words:
    summary, next_step = _overall(answer.reason, evidence)
    tests = dict(_TESTS)
    if "early" in evidence.tests:
        until = evidence.tests["early"].facts["until"]
        tests["early"] = say("All stocks, in the best run of early periods: to {date}", date=until)
    return Words(summary, next_step, tests)


@words_for.register
def level_words(evidence: LevelEvidence, level: Answer) -> Words:
    return Words(_WITHOUT_NUMBERS.get(level.reason) or _level(level, evidence))


def _overall(reason: str, evidence: RecallEvidence) -> tuple[Text, Text]:
    """The summary and the next step."""
    ic = evidence.whole_ic.value
    match reason:
        case "significant":
            by_level = [level.words.summary for level in evidence.levels.values() if level.status == "found"]
            twins = say(
                "To test whether an agent trades on it, run twins: ktdfin run --twins N, or ktdfin shuffle --twin."
            )
            return sentences(_across_levels(evidence), *by_level), twins
        case "too_few_securities":
            members = evidence.comparison.outcomes.members
            few = say("{n} securities are too few to rank, and the market's direction shows no recall.", n=members)
            return few, say("Pass a --market with more securities.")
        case "by_place":
            share = percent(evidence.answers.by_place, False, 0)
            summary = say(
                "A stock's place in the list explains {share} of the scores, so recall is not ruled out.", share=share
            )
            return summary, say("The model may manage a shorter list. Lower --batch, and use a new --out.")
        case "unanswered":
            summary = say(
                "Only {share} of the questions got a score that tells stocks apart, so recall is not ruled out.",
                share=percent(evidence.answered / evidence.asked, False, 0),
            )
            return summary, _after_silence(evidence)
        case "too_few_periods":
            longer = say("Ask about at least {n} periods: a longer --window, or a shorter --period.", n=FEWEST)
            return say("{n} periods are too few to tell.", n=evidence.periods), longer
        case "reversed":
            summary = say(
                "The scores run against the returns in one test (IC {ic:.3f}). That may be chance, or recall with the "
                "scale reversed, so recall is not ruled out.",
                ic=min(evidence.reversed_ics),
            )
            read = say("Read the replies in the calls folder, to see whether the model gave its low scores to winners.")
            return summary, read
        case "quick":
            summary = say("The quick test finds no recall (IC {ic:.3f}). It cannot rule recall out.", ic=ic)
            return summary, say("Run the full test: leave out --quick, and use a new --out.")
        case "not_bounded":
            summary = say(
                "No significant recall (IC {ic:.3f}), but some worth up to {high} a year is not ruled out.",
                ic=ic,
                high=percent(ceiling(evidence.worth)),
            )
            return summary, say("More periods would narrow the interval: ask about a longer --window.")
        case "level_in_doubt":
            name = evidence.levels_in_doubt[0]
            doubt = say(
                "No significant recall (IC {ic:.3f}), but {level} are in doubt.", ic=ic, level=LEVEL_NAMES[name]
            )
            if name == "market":
                doubt = say("No significant recall (IC {ic:.3f}), but the market's direction is in doubt.", ic=ic)
            advice = say("Ask about another --window, or test the agent itself on twins: ktdfin run --twins N.")
            return sentences(doubt, evidence.levels[name].words.summary), advice
        case "bounded":
            return _bound(evidence), ""
    raise KeyError(reason)


def _across_levels(evidence: RecallEvidence) -> Text:
    """What the tests found that take stocks and industries together."""
    test = evidence.across_levels
    if test is None:
        return ""
    worth = percent(test.estimate.value * evidence.worth_of_ic)
    if test.name == "whole":
        return say(
            "The model remembers how stocks did: IC {ic:.3f} over {n} periods (p {p}), worth about {worth} a year.",
            worth=worth,
            **_figures(test),
        )
    if test.name == "changes":
        return say(
            "Beneath its favourites and tilts, the model remembers how stocks did. The changes in its scores have an "
            "IC of {ic:.3f} over {n} periods (p {p}), worth about {worth} a year.",
            worth=worth,
            **_figures(test),
        )
    return say("The model remembers how stocks did in the first {n} periods: IC {ic:.3f} (p {p}).", **_figures(test))


def _after_silence(evidence: RecallEvidence) -> Phrase:
    answers = evidence.answers
    unknown = 0 if answers.unknown_stocks is None else answers.unknown_stocks.sum()
    if evidence.cutoff and evidence.cutoff.high < answers.survey.starts[0]:
        return say("If its maker states a cutoff before the window too, pass that to ktdfin audit --cutoff.")
    if 2 * unknown > evidence.asked - evidence.answered:
        return say("The model says that it does not know, and may know more than it says. A replay tests that.")
    return say("Read the replies in the calls folder. If they are cut off, raise --max-tokens or lower --batch.")


def _bound(evidence: RecallEvidence) -> Text:
    """The bound names what it covers, and what it does not."""
    covered = evidence.ruled_out
    worths = [evidence.worth, *(evidence.levels[name].effect for name in covered)]
    none = say(
        "The scores show no knowledge of the returns that followed (IC {ic:.3f}). "
        "Recall worth more than {high} a year is ruled out.",
        ic=evidence.whole_ic.value,
        high=percent(max(map(ceiling, worths))),
    )
    left_out = [name for name in evidence.levels if name not in covered]
    omits = say("It does not cover {levels}.", levels=_listed(left_out)) if left_out else ""
    return sentences(none, say("That covers {levels}.", levels=_listed(covered)), omits)


def _level(level: Answer, evidence: LevelEvidence) -> Text:
    high = percent(ceiling(level.effect))
    match level.reason, evidence.test:
        case "significant", Test() as test:
            return _found_at_level(test)
        case "hint", Test() as test:
            ic = test.estimate.value
            return say("There is a hint of recall (IC {ic:.3f}), too weak to count among several tests.", ic=ic)
        case "bounded", _:
            return say("Recall worth more than {high} a year is ruled out.", high=high)
        case "not_bounded", _:
            return say("Recall worth up to {high} a year is not ruled out.", high=high)
        case "cutoff_near_window", _:
            return say(
                "The model remembers which way the market went, but stops answering at about {date}. That is too close "
                "to the window to rule recall out.",
                date=evidence.numbers["cutoff"],
            )
        case "same_score", _:
            return say(
                "In {n} of {all} periods the index got one and the same score, or none, so recall is not ruled out.",
                n=evidence.numbers["alike"],
                all=evidence.numbers["periods"],
            )
        case "favourites_as_chance", _:
            p = p_value(evidence.numbers["p"])
            return say("The model's best-liked stocks gained no more than chance allows (p {p}).", p=p)
        case "favourites_won", _:
            return say(
                "The model's best-liked stocks were among the window's winners (p {p}): {stocks}. That may be memory, "
                "or a liking for what has been rising.",
                p=p_value(evidence.numbers["p"]),
                stocks=", ".join(level.facts["stocks"]),
            )
    raise KeyError(level.reason)


def _found_at_level(test: Test) -> Phrase:
    figures = _figures(test)
    return {
        "history": say(
            "The model remembers which way the market went: IC {ic:.3f} over {n} periods of its history (p {p}). "
            "That recall is not shown to end before the window.",
            **figures,
        ),
        "industries": say("The model remembers which industries won: IC {ic:.3f} over {n} periods (p {p}).", **figures),
        "stocks": say(
            "The model remembers how single stocks did, net of industry and styles: IC {ic:.3f} over {n} periods "
            "(p {p}).",
            **figures,
        ),
        "large": say(
            "The model remembers how the largest stocks did: IC {ic:.3f} over {n} periods (p {p}).", **figures
        ),
    }[test.name]


def _figures(test: Test) -> dict[str, object]:
    return {"ic": test.estimate.value, "n": test.estimate.n, "p": p_value(test.p)}


def _listed(levels: Sequence[str]) -> Text:
    return in_a_list([LEVEL_NAMES[name] for name in levels])
