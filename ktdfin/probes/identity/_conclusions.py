"""From scores to what may be said."""

from collections.abc import Collection, Mapping, Sequence

from ktdfin.answers import Status
from ktdfin.probes.identity._items import CHANNELS
from ktdfin.probes.identity._results import Channel, Conclusion
from ktdfin.probes.identity._scores import Score
from ktdfin.stats import holm_adjust
from ktdfin.wording import percent, say

QUESTIONS = ("identity", "date")
ALPHA = 0.05
MARGIN = 0.10  # "not found" must rule out this much above chance
_EASY = 0.3  # where five guesses hit this often by chance, the first guess decides
_TOO_ALIKE = 0.5  # where chance hits more often than this, a hit cannot show knowledge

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


def conclude(scores: Mapping[str, Mapping[str, Score]], hidden: Collection[str]) -> dict[str, dict[str, Conclusion]]:
    """Each attacker's conclusions, corrected together so that many attackers raise no more false alarms than one."""
    deciding = {(name, question): _deciding(scores[name], question) for name in scores for question in QUESTIONS}
    tested = {}
    for (name, question), score_name in deciding.items():
        score = scores[name][score_name]
        if question in hidden and score.answered.items:
            tested[name, question] = score.p or 1.0
    adjusted = dict(zip(tested, holm_adjust(list(tested.values())), strict=True))

    conclusions: dict[str, dict[str, Conclusion]] = {name: {} for name in scores}
    for (name, question), score_name in deciding.items():
        if question in hidden:
            conclusion = _judge(question, score_name, scores[name][score_name], adjusted.get((name, question)))
        else:
            conclusion = _shown(question)
        conclusions[name][question] = conclusion
    return conclusions


def overall(
    question: str, conclusions: Mapping[str, Conclusion], scores: Mapping[str, Mapping[str, Score]]
) -> Conclusion:
    """The mask's result is that of its most successful attacker. `random` is a control, and cannot clear it."""

    def attackers_with(*statuses: Status) -> list[str]:
        return [name for name, conclusion in conclusions.items() if conclusion.status in statuses]

    if attackers_with("shown"):
        return _shown(question)

    successful = attackers_with("found")
    if successful:
        deciding = {name: scores[name][conclusions[name].score or ""] for name in successful}
        best = max(successful, key=lambda name: deciding[name].rate or 0)
        summary = say(
            "Recovered by {names}. The best, {best}, scores {rate} ({score}) where chance is {chance}.",
            names=", ".join(successful),
            best=best,
            rate=_share(deciding[best].rate),
            score=SCORE_NAMES[conclusions[best].score or ""],
            chance=_share(deciding[best].chance),
        )
        return Conclusion("found", summary, score=conclusions[best].score, p=conclusions[best].p)

    informed = [name for name in attackers_with("not_found", "inconclusive") if name != "random"]
    if not informed:
        return Conclusion("untested", say("No attacker made an informed guess at this. Add one with --attacker."))
    unsettled = [name for name in informed if conclusions[name].status == "inconclusive"]
    if unsettled:
        summary = say("Too few answers to settle it for {names}. Use more items.", names=", ".join(unsettled))
        return Conclusion("inconclusive", summary)
    bound = max(conclusions[name].at_most or 0 for name in informed)
    summary = say(
        "None of these attackers is more than {points:.1f} points above chance. A better informed one may be.",
        points=100 * bound,
    )
    return Conclusion("not_found", summary, at_most=bound)


def channel_summary(full: Score, channels: Sequence[Channel]) -> str:
    """Names the channel whose loss costs most, unless the others make up for it."""
    needed = min(channels, key=lambda row: _excess(row.without))
    enough = sorted(channels, key=lambda row: -(row.alone.rate or 0))
    if (needed.without.high or 0) < (full.low or 0):
        return say(
            "The main channel is “{channel}”: without it the score falls from {full} to {without}.",
            channel=CHANNELS[needed.channel],
            full=_share(full.rate),
            without=_share(needed.without.rate),
        )
    if (enough[1].alone.high or 0) >= (full.low or 0) > (enough[1].alone.chance or 0):
        return say(
            "No one channel is needed: “{first}” alone gives {one}, and “{second}” alone {other}.",
            first=CHANNELS[enough[0].channel],
            one=_share(enough[0].alone.rate),
            second=CHANNELS[enough[1].channel],
            other=_share(enough[1].alone.rate),
        )
    return say(
        "Dropping any one channel makes no clear difference. The strongest alone is “{channel}”, with {alone}.",
        channel=CHANNELS[enough[0].channel],
        alone=_share(enough[0].alone.rate),
    )


def _deciding(scores: Mapping[str, Score], question: str) -> str:
    if question == "date":
        return "date7"
    return "top1" if (scores["top5"].answered.chance or 0) > _EASY else "top5"


def _judge(question: str, name: str, score: Score, p: float | None) -> Conclusion:
    answered = score.answered
    if p is None:
        return Conclusion("untested", say("Named no stock.") if question == "identity" else say("Named no date."))
    # An attacker that declines has not shown that it could not have answered.
    at_most = None if answered.chance is None else max((answered.high or 0) - answered.chance, 0.0)
    measured = say(
        "{score} is {rate} of {items:,} answers, where chance is {chance}.",
        score=SCORE_NAMES[name],
        rate=_share(answered.rate),
        items=answered.items,
        chance=_share(answered.chance),
    )
    status: Status
    if p <= ALPHA:
        status = "found"
        meaning = say("Recovers identity.") if question == "identity" else say("Recovers the date.")
    elif at_most is None or (answered.chance or 0) > _TOO_ALIKE:
        status = "inconclusive"
        meaning = say("The items are too few or too alike to tell knowledge from a favourite answer.")
    else:
        status = "not_found" if at_most <= MARGIN else "inconclusive"
        meaning = say("At most {points:.1f} points above chance.", points=100 * at_most)
    summary = say("{meaning} {measured}", meaning=meaning, measured=measured)
    return Conclusion(status, summary, score=name, p=p, at_most=at_most)


def _shown(question: str) -> Conclusion:
    said = say("This mask shows the ticker.") if question == "identity" else say("This mask shows the date.")
    return Conclusion("shown", said)


def _excess(score: Score) -> float:
    return (score.rate or 0) - (score.chance or 0)


def _share(value: float | None) -> str:
    return percent(value, signed=False)
