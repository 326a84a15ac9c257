"""The words of each answer on skill."""

from ktdfin.answers import Answer
from ktdfin.auditing import FEWEST_DAYS, days_to_settle, doubts_of
from ktdfin.auditing.skill import SkillEvidence
from ktdfin.backtests import how_to_get_prices
from ktdfin.display import Words, words_for
from ktdfin.report.answers._common import not_reliable, percentages, run_it_shuffled
from ktdfin.wording import Phrase, Text, p_value, percent, say, sentences

_TESTS = {
    "alpha9": say("The nine-factor alpha"),
    "extended": say("Selection"),
    "own_list": say("Selection against the agent's own list"),
}


@words_for.register
def skill_words(evidence: SkillEvidence, answer: Answer) -> Words:
    meaning, next_step = _meaning(answer.reason, evidence)
    if answer.effect is None or answer.effect.n < FEWEST_DAYS:
        return Words(meaning, next_step, _TESTS)

    numbers = percentages(answer.effect)
    measured: Text = say("Selection is {value} a year (95% interval {low} to {high}).", **numbers)
    mask = answer.facts["arm"]
    if mask:
        measured = say(
            "Selection in the {mask} arm is {value} a year (95% interval {low} to {high}).", mask=mask, **numbers
        )
    if any(analysis.own_list and analysis.own_list.over_index is not None for analysis in evidence.arm):
        measured = sentences(measured, say("That includes what its list of stocks earned."))
    ranked = _ranked(answer.facts["percentile"], len(evidence.arm))
    return Words(sentences(measured, meaning, ranked), next_step, _TESTS)


def _meaning(reason: str, evidence: SkillEvidence) -> tuple[Text, Text]:
    """What the selection means, and the next step."""
    arm = evidence.arm
    match reason:
        case "only_twins":
            meaning = say("Twins have the backtest's own bars, so they cannot show skill.")
            return meaning, say("Give the real run as --arm bright=PATH.")
        case "no_prices":
            meaning = say("There are no prices to attribute returns with.")
            return meaning, how_to_get_prices(analysis.backtest for analysis in evidence.analyses)
        case "no_market_data":
            meaning = say("Without market data an agent has nothing to be skilful with.")
            return meaning, say("Run it with --mode data-only or open-research.")
        case "one_security":
            meaning = say("One security with no benchmark cannot be told from its market.")
            return meaning, say("Pass a --market that has an index or more securities.")
        case "doubt":
            doubt = doubts_of(arm)[0]
            return not_reliable(doubt), doubt.remedy
        case "too_few_days":
            meaning = say("{days} trading days are too few to tell.", days=evidence.selection["alpha9"].n)
            return meaning, say("Run at least {days} trading days.", days=FEWEST_DAYS)
        case "hardly_invested":
            check = say("Check its position sizes against its capital, and how often it abstained or was unreadable.")
            return say("The account was hardly invested."), check
        case "bounded" if evidence.highest <= 0:
            return say("Any gain is ruled out."), ""
        case "bounded":
            return say("A gain of {effect} a year is ruled out.", effect=_effect(evidence)), ""
        case "not_significant":
            return _not_significant(evidence), _more_days(evidence)
        case "lookahead":
            meaning = say("Look-ahead could explain it.")
            next_step = sentences(say("Rule out look-ahead first."), evidence.lookahead.words.next_step)
            return sentences(meaning, "" if evidence.shield else _how_memory_reaches(evidence)), next_step
        case "memory_can_reach":
            return _how_memory_reaches(evidence), sentences(run_it_shuffled(arm), _what_to_state(evidence))
        case "list_unknown":
            meaning = say("A list of stocks chosen with hindsight could explain it, and a NAV does not show the list.")
            return meaning, say("Give the agent's list with --universe, or --universe members.")
        case "own_list":
            meaning = say("It does not clearly beat its own list, so the choice of that list could explain it.")
            if any(analysis.own_list and not analysis.own_list.stated for analysis in arm):
                return meaning, say("If the agent chose among more stocks, give its list, or --universe members.")
            if evidence.shield in ("live", "forward"):
                return meaning, say("Let it trade for longer, or choose among more stocks.")
            return meaning, run_it_shuffled(arm)
        case "many_tried":
            meaning = say(
                "The best of {tried:,} backtests could do that by luck (corrected p {p}).",
                tried=evidence.settings.tried,
                p=p_value(evidence.adjusted_p),
            )
            return meaning, say("Test this one alone, on days that were not used to choose it.")
        case "significant":
            return _shield(evidence), ""
    raise KeyError(reason)


def _effect(evidence: SkillEvidence) -> str:
    return percent(evidence.settings.effect, False, 0)


def _not_significant(evidence: SkillEvidence) -> Phrase:
    selection = evidence.selection["extended"]
    if selection.low > 0:
        return say("Skill also needs a significant alpha under KTD-Fin’s nine factors, and it has none.")
    if selection.high < evidence.settings.effect:
        return say(
            "It is not significant, but a second factor model leaves a gain of {effect} a year possible.",
            effect=_effect(evidence),
        )
    return say("It is not significant, and a gain of {effect} a year is not ruled out.", effect=_effect(evidence))


def _more_days(evidence: SkillEvidence) -> Phrase:
    """Where memory can reach, no number of days would show skill."""
    if evidence.shield is None:
        return run_it_shuffled(evidence.arm)
    days = max(days_to_settle(evidence.selection[name], evidence.settings.effect) for name in ("alpha9", "extended"))
    return say("If the estimate stayed as it is, it would take about {days:,} more trading days to tell.", days=days)


def _shield(evidence: SkillEvidence) -> Phrase:
    if evidence.shield == "shuffled":
        return say("The bars are other stocks', from before the window, so memory could not predict them.")
    if evidence.shield == "forward":
        return say("Every decision was made before its outcome existed.")
    if evidence.shield == "live":
        return say("You stated that it traded live.")
    if evidence.shield == "cutoff":
        return say("Every day is after the cutoff that you stated, {cutoff}.", cutoff=evidence.settings.cutoff)
    if all(analysis.backtest.model_free for analysis in evidence.arm):
        return say("No model took part.")
    return say("You stated that no model took part.")


def _how_memory_reaches(evidence: SkillEvidence) -> Phrase:
    if evidence.arm[0].backtest.arm.shuffle:
        return say("Some of the bars are the window's own, so a rule that was fitted to it could explain it.")
    if evidence.memory.status == "not_found":
        return say("These are the window's own bars, so a rule that was fitted to them could explain it.")
    return say("Memory could explain it.")


def _what_to_state(evidence: SkillEvidence) -> Text:
    """The statements that would still count, among those that the command which played the agent takes."""
    backtest = evidence.arm[0].backtest
    memory = evidence.memory
    if backtest.arm.mask == "blinded" or memory.status == "found" or memory.facts["model_remembers"]:
        return ""
    if backtest.serving_test:
        return say("Pass --cutoff if the model's training ended before these days.")
    if backtest.served:
        return say("Pass --cutoff or --no-model if they apply.")
    return say("Pass --cutoff, --live or --no-model if they apply.")


def _ranked(percentile: float | None, episodes: int) -> Text:
    if percentile is None:
        return ""
    share = percent(min(max(percentile / 100, 0.001), 0.999), False, 0 if 1 <= percentile <= 99 else 1)
    if episodes > 1:
        return say("The median episode beats {share} of matched random portfolios.", share=share)
    return say("It beats {share} of matched random portfolios.", share=share)
