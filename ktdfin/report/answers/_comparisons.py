"""The words for what masks, a probe, a recall test and a replay show, beside the answer on memory."""

from typing import Any

from ktdfin.answers import Answer
from ktdfin.memory.masks import Comparisons, MaskCheck
from ktdfin.memory.replay import ReplayFinding
from ktdfin.memory.verdict import MemoryEvidence
from ktdfin.report.answers._common import percentages
from ktdfin.wording import Phrase, Text, percent, say, sentences

_LEAST_COVERED = 0.8  # of a backtest, by a recall test that is to speak for it
_BEHAVIOUR = {
    True: say("The agent behaves differently when the labels change, by more than it does between seeds."),
    False: say("The labels change the agent's behaviour no more than the seed does."),
    None: say("With one seed, or without positions, a change with the labels cannot be told from chance."),
}


def measured(evidence: MemoryEvidence) -> list[Text]:
    """What an answer without twins reports. Recall that was found is said elsewhere."""
    comparisons = evidence.comparisons
    said = [_gap(comparisons)]
    if comparisons.probe:
        said.append(_mask_check(comparisons.probe))
    if not evidence.model_remembers:
        said.append(_no_recall(comparisons))
        if evidence.replay and evidence.replay.applies and evidence.studies.replay:
            said.append(_replay(evidence.replay.reason, evidence.studies.replay))
    return said


def details(evidence: MemoryEvidence, answer: Answer) -> dict[str, Any]:
    """The keys of ``memory`` in ``audit.json`` that hold sentences."""
    comparisons = evidence.comparisons
    summaries: dict[str, Text] = {}
    if answer.facts["identity"]:
        summaries["identity"] = _BEHAVIOUR[answer.facts["identity"]["changed"]]
    if comparisons.probe:
        summaries["probe"] = _mask_check(comparisons.probe)
    if comparisons.recall and evidence.studies.recall:
        summaries["recall"] = evidence.studies.recall.words.summary
    if evidence.replay and evidence.studies.replay:
        summaries["replay"] = _replay(evidence.replay.reason, evidence.studies.replay)
    worded = {key: answer.facts[key] | {"summary": summary} for key, summary in summaries.items()}
    return worded | {"notes": _unused(evidence)}


def _gap(comparisons: Comparisons) -> Text:
    if not comparisons.pair or not comparisons.gap:
        return ""
    return say(
        "The return of the {real} arm less that of the {masked} arm is {value} in total (95% interval {low} to "
        "{high}). A mask can distract an agent or fail to blind it, so that is no measure of memory.",
        real=comparisons.pair.levels[0],
        masked=comparisons.pair.levels[1],
        **percentages(comparisons.gap),
    )


def _no_recall(comparisons: Comparisons) -> Text:
    link = comparisons.recall
    if not link or not link.recall:
        return ""
    if link.recall.status != "not_found":
        return sentences(say("The recall test does not settle these periods."), link.recall.words.summary)
    if link.covered < _LEAST_COVERED:
        return say(
            "The recall test covers only {share} of the days or holdings.", share=percent(link.covered, False, 0)
        )
    return say(
        "Asked directly, the model shows no recall of these periods. It may know more than it says, or know "
        "days, industries or a few winners."
    )


def _mask_check(check: MaskCheck) -> Text:
    name = ", ".join(check.attackers)
    held = say("In the probe, {names} could not identify the masked prompts.", names=name)
    said: dict[str, Text] = {
        "seen_through": check.seen_through,
        "other_prompts": say("The probe is not used: it was not made on this arm's masked prompts."),
        "other_model": say("The probe is not used: this agent's model is not among its attackers."),
        "no_positions": say("A NAV does not show which stocks earned, so the probe cannot vouch for those."),
        "identified": say("The mask failed: in the probe, {name} saw through it.", name=name),
        "refused": say(
            "In the probe, {name} guessed at only {share} of the items, and a refusal to guess shows nothing.",
            name=name,
            share=percent(check.answered, False, 0),
        ),
        "named_the_best": say("The mask failed: {name} named the stocks that earned most.", name=name),
        "too_few_items": say("The probe has too few items to show that the mask held."),
        "held": held,
        "held_as_declared": sentences(held, say("That it is the agent's own model is taken on your word.")),
    }
    return said[check.reason]


def _replay(reason: str, replay: ReplayFinding) -> Phrase:
    return {
        "no_real_run": say("The replay is not used: no backtest here has both prices and real labels."),
        "other_model": say("The replay is not used: it is of another model, {model}.", model=replay.model),
        "other_days": say("The replay is not used: it is of {start} to {end}.", start=replay.start, end=replay.end),
        "no_memory": say("A replay shows no memory in its decisions, which does not rule it out."),
        "memory": say(
            "A replay shows that the model trades on its memory of these days. The backtest is not shown to have "
            "earned by that, but memory could explain its return."
        ),
    }[reason]


def _unused(evidence: MemoryEvidence) -> list[Phrase]:
    """What was given to the audit, and could not be used."""
    comparisons = evidence.comparisons
    notes = []
    if evidence.studies.probe and not comparisons.probe:
        notes.append(say("The probe is not used: there is no blinded arm."))
    if comparisons.recall and not comparisons.recall.recall:
        notes.append(say("The recall test covers other days or securities than these."))
    if evidence.studies.recall and not comparisons.recall:
        notes.append(say("The recall test is not used: no backtest here has both prices and real labels."))
    if any(analysis.backtest.arm.shown and analysis.positions is None for analysis in evidence.priced):
        notes.append(say("A NAV has no positions to score at real returns, so it cannot be tested for memory."))
    return notes
