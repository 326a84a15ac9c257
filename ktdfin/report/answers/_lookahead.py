"""The words of each answer on look-ahead."""

from ktdfin.answers import Answer
from ktdfin.auditing import findings_of
from ktdfin.auditing.lookahead import LookaheadEvidence
from ktdfin.display import Words, words_for
from ktdfin.wording import Phrase, Text, say, sentences

_SIGNS = {
    "timing": say("Its trades during the day beat that day's close by more than chance allows."),
    "same_day_move": say("Its trades at the open foretell that day's move far better than the next days' moves."),
}
_RECORD_IT = say("Run the agent with ktdfin verify, or record what it is shown with ktdfin proxy.")


@words_for.register
def lookahead_words(evidence: LookaheadEvidence, answer: Answer) -> Words:
    signs = [_SIGNS[check] for check in evidence.signs]
    no_signs = say("Its positions show no sign of it, which rules out only a large leak.") if evidence.p else ""
    clean = say("Nothing from after the decision shows in the text of {n:,} decisions.", n=evidence.decisions)
    if evidence.decisions == 1:
        clean = say("Nothing from after the decision shows in its text.")

    match answer.reason:
        case "leak":
            limit = say("Limit its data to what was known at each decision, and run it again.")
            return Words(sentences(*_leaks(evidence), *signs), limit)
        case "well_timed":
            meaning = say("That is how look-ahead shows, though a very short-lived signal can do the same.")
            dating = say("Check that each trade is dated after the data that led to it.")
            return Words(sentences(*signs, meaning), dating)
        case "outside_scores":
            dating = say(
                "Check that each score used only data up to its date, and that the model was trained before it."
            )
            return Words(sentences(say("The scores were made outside ktdfin."), no_signs), dating)
        case "served":
            served = say("ktdfin served all of the agent's data, and none of it came after the open that it traded at.")
            later = sum(claims["kinds"].get("later_date", 0) for claims in answer.facts["ungrounded_claims"])
            recalled = say("Later dates that it still spoke of as past, which points to memory: {n:,}.", n=later)
            return Words(sentences(served, recalled if later else ""))
        case "each_day":
            return Words(say("The agent was started anew for each decision, and was served nothing later."))
        case "unchanged":
            cuts = sum(test.cuts for test in evidence.serving_tests)
            return Words(say("No earlier trade changed when the later data were changed. Days tested: {n:,}.", n=cuts))
        case "unrepeatable":
            first = next(each for test in evidence.serving_tests for each in test.differences)
            differs = say("On the very same data the agent does not repeat itself, so a change would prove nothing.")
            advice = say("Give its random numbers a seed, and keep what varies out of its prompts.")
            return Words(sentences(differs, first.text), advice)
        case "sampled":
            moved = say("An earlier trade changed with later data, but the same request had got different replies.")
            return Words(moved, say("Put each decision's date into its prompt."))
        case "undated_request":
            moved = say("Its very first request changed with later data, and does not say which day it decides.")
            return Words(moved, say("Put each decision's date into its prompt, or give --date-pattern."))
        case "maybe_unpublished":
            used = say(
                "Its decisions depend on items that may not have been out yet: a statement that was not yet due and "
                "has no date of filing, or an item with no time of day from the day on which it traded at the open."
            )
            return Words(used, say("Let it wait for each statement's deadline, and read only earlier days' items."))
        case "untimed":
            moved = say(
                "Its trades are at no open or close, and depend on that day's later prices. A limit order does so, "
                "and so does look-ahead."
            )
            return Words(moved, say("Let it fill its orders at the open or the close."))
        case "no_trades":
            advice = say("Let it write its trades, weights or ratings.")
            return Words(say("Its results hold no dated trade that changed bars could move."), advice)
        case "rerun_failed":
            advice = say("Read agent.log in the folders of the reruns.")
            return Words(
                say("When it was run again to test this, the agent failed, or took its prices from a cache."), advice
            )
        case "other_sources":
            return Words(say("The agent also had data that ktdfin could not date, which may hold the future."))
        case "not_recorded":
            return Words(sentences(say("What the agent saw is not recorded."), no_signs), _RECORD_IT)
        case "incomplete_record":
            dating = say("Give each input its time of publication.") if evidence.priced else say("Pass --market.")
            return Words(sentences(clean, *_gaps(evidence)), dating if evidence.recorded else _RECORD_IT)
        case "recorded":
            return Words(sentences(clean, say("All of its inputs are recorded and dated."), no_signs))
    raise KeyError(answer.reason)


def _leaks(evidence: LookaheadEvidence) -> list[Text]:
    leaks: list[Text] = []
    if evidence.counts.get("future_date"):
        affected = sum(len(each.details["later_dates"]) for each in findings_of(evidence.analyses, "future_date"))
        leaks.append(
            say(
                "Decisions with material dated after them: {n:,} of the {all:,} on record.",
                n=affected,
                all=evidence.decisions,
            )
        )
    if evidence.counts.get("later_data"):
        first = next(each for finding in findings_of(evidence.analyses, "later_data") for each in finding.evidence)
        leaks += [say("Its decisions depend on later data."), first.remark]
    values = evidence.counts.get("future_value")
    if values:
        leaks.append(say("Numbers in its text that only later prices could give: {n:,}.", n=values))
    return leaks


def _gaps(evidence: LookaheadEvidence) -> list[Phrase]:
    """What keeps the record from ruling look-ahead out."""
    gaps = []
    has_inputs = any(finding.details["inputs"] for finding in findings_of(evidence.analyses, "future_date"))
    if not evidence.recorded and has_inputs:
        gaps.append(say("The files hold only part of what the agent saw."))
    elif not evidence.recorded:
        gaps.append(say("What the agent saw is not recorded."))
    if evidence.undated:
        gaps.append(say("Inputs with no date: {n:,}.", n=evidence.undated))
    if evidence.unclear:
        gaps.append(say("Later dates that may be plans or leaks: {n:,}.", n=evidence.unclear))
    if not evidence.priced:
        gaps.append(say("Without prices, its numbers could not be checked."))
    return gaps
