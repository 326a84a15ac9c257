"""From scores to what may be said."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ktdfin.answers import Ruling, Status
from ktdfin.probes._items import CHANNELS
from ktdfin.probes._results import Channel, Conclusion
from ktdfin.probes._scores import Score
from ktdfin.stats import holm_adjust
from ktdfin.wording import Text, percent, say

QUESTIONS = ("identity", "date")
ALPHA = 0.05
MARGIN = 0.10  # "not found" must rule out this much above chance
_EASY = 0.3  # where five guesses hit this often by chance, the first guess is tested too
_TOO_ALIKE = 0.5  # where chance hits more often than this, a hit cannot show knowledge
LEAST_ANSWERED = 0.9  # An attacker may decline just the items that it knows.


@dataclass(frozen=True)
class AttackerEvidence:
    """The score that decides one question for one attacker."""

    question: str
    score: Score


@dataclass(frozen=True)
class OverallEvidence:
    """The `attackers` that decide one question for the mask, and the `best` of those that succeeded."""

    question: str
    attackers: tuple[str, ...] = ()
    best: str = ""
    best_score: Score = field(default_factory=Score)


def conclude(scores: Mapping[str, Mapping[str, Score]], hidden: Collection[str]) -> dict[str, dict[str, Conclusion]]:
    """Each attacker's conclusions, corrected together so that many attackers raise no more false alarms than one."""
    deciding = {(name, question): _deciding(scores[name], question) for name in scores for question in QUESTIONS}
    tested = {}
    for (name, question), score_name in deciding.items():
        score = scores[name][score_name]
        if question in hidden and score.answered.items:
            scores_tried = 2 if question == "identity" and _is_easy(scores[name]) else 1
            tested[name, question] = min(scores_tried * (score.p or 1.0), 1.0)
    adjusted = dict(zip(tested, holm_adjust(list(tested.values())), strict=True))

    conclusions: dict[str, dict[str, Conclusion]] = {name: {} for name in scores}
    for (name, question), score_name in deciding.items():
        evidence = AttackerEvidence(question, scores[name][score_name])
        if question in hidden:
            conclusions[name][question] = _judge(evidence, score_name, adjusted.get((name, question)))
        else:
            conclusions[name][question] = Conclusion("shown", "not_hidden", evidence)
    return conclusions


def overall(
    question: str, conclusions: Mapping[str, Conclusion], scores: Mapping[str, Mapping[str, Score]]
) -> Conclusion:
    """The mask's result is that of its most successful attacker. `random` is a control, and cannot clear it."""

    def attackers_with(*statuses: Status) -> list[str]:
        return [name for name, conclusion in conclusions.items() if conclusion.status in statuses]

    if attackers_with("shown"):
        return Conclusion("shown", "not_hidden", OverallEvidence(question))

    successful = attackers_with("found")
    if successful:
        deciding = {name: scores[name][conclusions[name].score or ""] for name in successful}
        best = max(successful, key=lambda name: deciding[name].rate or 0)
        evidence = OverallEvidence(question, tuple(successful), best, deciding[best])
        return Conclusion("found", "significant", evidence, score=conclusions[best].score, p=conclusions[best].p)

    informed = [name for name in attackers_with("not_found", "inconclusive") if name != "random"]
    if not informed:
        return Conclusion("untested", "no_guess", OverallEvidence(question))
    unsettled = [name for name in informed if conclusions[name].status == "inconclusive"]
    if unsettled:
        reason = conclusions[unsettled[0]].reason
        alike = tuple(name for name in unsettled if conclusions[name].reason == reason)
        return Conclusion("inconclusive", reason, OverallEvidence(question, alike))
    bound = max(conclusions[name].at_most or 0 for name in informed)
    return Conclusion("not_found", "bounded", OverallEvidence(question, tuple(informed)), at_most=bound)


def of_models(
    question: str, conclusions: Mapping[str, Conclusion], scores: Mapping[str, Mapping[str, Score]]
) -> Conclusion:
    """As `overall`, from the conclusions of the models alone. One that never guessed keeps the mask from passing."""
    if not conclusions:
        return Conclusion("untested", "no_model", OverallEvidence(question))
    result = overall(question, conclusions, scores)
    silent = tuple(name for name, conclusion in conclusions.items() if conclusion.status == "untested")
    if silent and result.status in ("not_found", "untested"):
        status: Status = "untested" if result.status == "untested" else "inconclusive"
        return Conclusion(status, "declined", OverallEvidence(question, silent))
    return result


def channel_summary(full: Score, channels: Sequence[Channel]) -> Text:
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
    if not _is_easy(scores):
        return "top5"
    # An attacker may know the stock, and still put a favourite first.
    first, any_of_five = (scores[name].p or 1.0 for name in ("top1", "top5"))
    return "top5" if any_of_five <= ALPHA and any_of_five < first else "top1"


def _is_easy(scores: Mapping[str, Score]) -> bool:
    return (scores["top5"].answered.chance or 0) > _EASY


def _judge(evidence: AttackerEvidence, score_name: str, p: float | None) -> Conclusion:
    if p is None:
        return Conclusion("untested", "no_guess", evidence)
    answered = evidence.score.answered
    at_most = None if answered.chance is None else max((answered.high or 0) - answered.chance, 0.0)
    ruling: Ruling
    if p <= ALPHA:
        ruling = "found", "significant"
    elif at_most is None or _chance_could_be_knowledge(evidence, at_most):
        ruling = "inconclusive", "too_alike"
    elif answered.items < LEAST_ANSWERED * evidence.score.items:
        ruling = "inconclusive", "declined"
    elif at_most <= MARGIN:
        ruling = "not_found", "bounded"
    else:
        ruling = "inconclusive", "not_bounded"
    status, reason = ruling
    return Conclusion(status, reason, evidence, score=score_name, p=p, at_most=at_most)


def _chance_could_be_knowledge(evidence: AttackerEvidence, at_most: float) -> bool:
    """Whether hits that count as chance, because every shuffle keeps them, could be worth more than the margin."""
    answered = evidence.score.answered
    chance = answered.chance or 0
    if evidence.question == "date":
        # An attacker that recognises a short window, and always names a day in it, does as well in every shuffle.
        return chance > MARGIN
    unopposed = evidence.score.unopposed / answered.items
    return chance > _TOO_ALIKE or unopposed > MARGIN or at_most <= MARGIN < at_most + unopposed


def _excess(score: Score) -> float:
    return (score.rate or 0) - (score.chance or 0)


def _share(value: float | None) -> str:
    return percent(value, signed=False)
