"""The words of the answers on a strategy's code, where its fifth gate has a say."""

from ktdfin.answers import Answer
from ktdfin.display import Words, words_for
from ktdfin.report.answers._common import percentages
from ktdfin.strategies import GateEvidence
from ktdfin.wording import Phrase, Text, say, sentences

_SETTLE_THE_GATE = say("Settle the leakage gate first.")
_AFTER_CUTOFF = say("Run it on later bars with --start and --cutoff, or pass --no-model if no model wrote it.")


@words_for.register
def strategy_words(evidence: GateEvidence, answer: Answer) -> Words:
    checked = evidence.checked
    usual = evidence.usual.words
    match answer.reason:
        case "reads_later_bars":
            return Words(checked.peeks[0].summary)
        case "gate_undecided":
            return Words(checked.undecided, _SETTLE_THE_GATE)
        case "gate_passed":
            return Words(
                say(
                    "No order changed when the future was altered after {cuts:,} bars, each in turn.", cuts=checked.cuts
                )
            )
        case "reads_labels":
            tied = say("That ties the code to this history, but does not show how much of the return is owed to it.")
            remove_it = say("Remove the dependence and compare the returns.")
            return Words(sentences(checked.label_leaks[0].summary, tied), remove_it)
        case "hindsight_unknown":
            unknown = say(
                "Whoever wrote the rule may have known how these years went. Running the code cannot show that."
            )
            return Words(unknown, _AFTER_CUTOFF)
        case "code_leaks":
            leaks = say("The code leaks, so that is no measure of skill.")
            return Words(_with_selection(answer, leaks), say("Remove the leak."), usual.tests)
        case "code_may_leak":
            return Words(_with_selection(answer, say("A leak could explain it.")), _SETTLE_THE_GATE, usual.tests)
    # Any other reason is the usual one for skill that memory can reach. Only its remedy is another for code.
    return Words(usual.summary, _AFTER_CUTOFF, usual.tests)


def _with_selection(skill: Answer, meaning: Phrase) -> Text:
    if skill.effect is None:
        return meaning
    measured = say("Selection is {value} a year (95% interval {low} to {high}).", **percentages(skill.effect))
    return sentences(measured, meaning)
