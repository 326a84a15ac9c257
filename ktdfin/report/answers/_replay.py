"""The words of a replay's answer."""

from collections.abc import Sequence

from ktdfin.answers import Answer, Test
from ktdfin.display import Words, words_for
from ktdfin.memory.replay import ReplayEvidence, detecting_memory
from ktdfin.wording import Phrase, p_value, percent, say, sentences

_TESTS = {
    "tickers": say("Tickers assigned to the numbers"),
    "month": say("Tickers, by the next month's specific returns"),
    "dates": say("Dates over the same numbers"),
}


@words_for.register
def replay_words(evidence: ReplayEvidence, answer: Answer) -> Words:
    tests = evidence.tests
    match answer.reason:
        case "significant":
            link = say("Test whether its backtest earned by that: ktdfin audit PATH --replay DIR.")
            return Words(sentences(*map(_found, detecting_memory(tests))), link, _TESTS)
        case "own_stocks":
            why = say(
                "The market has too few other stocks, so the prompt's own changed places. Skill could then do the same."
            )
            found = (_found(test) for test in tests if test.significant)
            return Words(sentences(*found, why), say("Give a --market with more stocks, and another --out."), _TESTS)
        case "unreadable":
            unread = say(
                "{n:,} of the {all:,} replies hold no readable decision.", n=evidence.unanswered, all=evidence.asked
            )
            advice = say("Read them in the calls folder. If they do decide, pass --decision; no call is paid twice.")
            return Words(unread, advice, _TESTS)
        case "not_significant":
            summary = sentences(_tickers(tests), _dates(tests), say("That does not rule memory out."))
            twins = say(
                "Twins test the whole agent, and can rule memory out: ktdfin run --twins N, or ktdfin shuffle --twin."
            )
            return Words(summary, twins, _TESTS)
    raise KeyError(answer.reason)


def _figures(test: Test) -> dict[str, object]:
    return {"share": percent(test.estimate.value, False, 0), "n": test.estimate.n, "p": p_value(test.p)}


def _found(test: Test) -> Phrase:
    if test.name == "month":
        return say(
            "With tickers assigned to the numbers at random, the model preferred the one that beat its industry and "
            "styles over the next month in {share} of {n:,} pairs (p {p}).",
            **_figures(test),
        )
    if test.name == "dates":
        return say(
            "Shown the same numbers under {n} dates, the model bought more under those before a rise (p {p}).",
            n=test.facts["periods"],
            p=p_value(test.p),
        )
    return say(
        "With tickers assigned to the numbers at random, the model preferred the one that went on to win in {share} of "
        "{n:,} pairs, over {periods} periods (p {p}).",
        periods=test.facts["periods"],
        **_figures(test),
    )


def _tickers(tests: Sequence[Test]) -> Phrase:
    closest = min((test for test in tests if test.name != "dates"), key=lambda test: test.p)
    if not closest.facts["compared"]:
        return say("The model treated every winner's label and loser's label alike.")
    return say(
        "The model preferred the label that went on to win in {share} of {n:,} pairs, which chance could do (p {p}).",
        **_figures(closest),
    )


def _dates(tests: Sequence[Test]) -> Phrase:
    test = next((test for test in tests if test.name == "dates"), None)
    if test is None or test.facts["periods"] < 2:
        return say("Dates were not tested.")
    if not test.facts["compared"]:
        return say("It bought as much under every date, so the dates could show nothing.")
    return say("Its buying does not follow the dates shown.")
