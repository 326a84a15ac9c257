"""The words of a probe's conclusions."""

from ktdfin.display import Words, words_for
from ktdfin.probes import AttackerEvidence, Conclusion, OverallEvidence
from ktdfin.wording import Phrase, Text, percent, say, sentences

SCORE_NAMES = {
    "top1": say("Top-1"),
    "top5": say("Top-5"),
    "date7": say("Date ±7"),
    "date30": say("Date ±30"),
    "date90": say("Date ±90"),
    "sector": say("Sector"),
    "board": say("Board"),
    "joint": say("Joint"),
}
# By the question.
_SHOWN = {"identity": say("This mask shows the ticker."), "date": say("This mask shows the date.")}
_NO_GUESS = {"identity": say("Named no stock."), "date": say("Named no date.")}
_RECOVERS = {"identity": say("Recovers identity."), "date": say("Recovers the date.")}
_MORE_VARIETY = {
    "identity": say("Ask about more stocks, with at least two on each board."),
    "date": say("Ask about a longer span of days."),
}


@words_for.register
def attacker_words(evidence: AttackerEvidence, conclusion: Conclusion) -> Words:
    if conclusion.reason == "not_hidden":
        return Words(_SHOWN[evidence.question])
    if conclusion.reason == "no_guess":
        return Words(_NO_GUESS[evidence.question])

    if conclusion.reason == "significant":
        meaning = _RECOVERS[evidence.question]
    elif conclusion.reason == "too_alike":
        meaning = say("The items are too few or too alike to tell knowledge from a favourite answer.")
    elif conclusion.reason == "declined":
        meaning = say("It gave no guess for over a tenth of the items, which may be the ones that it knows.")
    else:
        meaning = say("At most {points:.1f} points above chance.", points=100 * (conclusion.at_most or 0))
    answered = evidence.score.answered
    measured = say(
        "{score} is {rate} of {items:,} answers, where chance is {chance}.",
        score=_score_name(conclusion),
        rate=percent(answered.rate, signed=False),
        items=answered.items,
        chance=percent(answered.chance, signed=False),
    )
    return Words(sentences(meaning, measured))


@words_for.register
def overall_words(evidence: OverallEvidence, conclusion: Conclusion) -> Words:
    return Words(_overall(evidence, conclusion))


def _overall(evidence: OverallEvidence, conclusion: Conclusion) -> Text:
    names = ", ".join(evidence.attackers)
    match conclusion.reason:
        case "not_hidden":
            return _SHOWN[evidence.question]
        case "significant":
            return say(
                "Recovered by {names}. The best, {best}, scores {rate} ({score}) where chance is {chance}.",
                names=names,
                best=evidence.best,
                rate=percent(evidence.best_score.rate, signed=False),
                score=_score_name(conclusion),
                chance=percent(evidence.best_score.chance, signed=False),
            )
        case "no_guess":
            return say("No attacker made an informed guess at this. Add one with --attacker.")
        case "no_model":
            return say(
                "No model was tried, so this does not show whether one sees through the mask. Name your agent's model "
                "in --attacker."
            )
        case "declined":
            return say("{names} gave too few guesses, and may have declined the items that it knows.", names=names)
        case "too_alike":
            return say(
                "For {names}, these items cannot tell knowledge from a favourite answer. {advice}",
                names=names,
                advice=_MORE_VARIETY[evidence.question],
            )
        case "not_bounded":
            return say("Too few answers to settle it for {names}. Raise --items, and use a new --out.", names=names)
        case "bounded":
            return say(
                "At most {points:.1f} points above chance for {names}. A better informed attacker may score more.",
                names=names,
                points=100 * (conclusion.at_most or 0),
            )
    raise KeyError(conclusion.reason)


def _score_name(conclusion: Conclusion) -> Phrase:
    return SCORE_NAMES[conclusion.score or ""]
