"""What is said beside each step from the claimed return to what is left."""

from ktdfin.auditing import Claim, Deduction
from ktdfin.wording import Phrase, Text, category_phrase, percent, say

_STEPS: dict[str, Text] = {
    "": "",
    "ledger_break": say("The stated account does not follow from the trades."),
    "other_closes": say("The same trades, valued at these closing prices."),
    "partly_replayed": say("Only some backtests could be replayed."),
    "no_costs": say("No costs were charged."),
    "no_trades": say("It takes a list of trades, with prices for them."),
    "regression": say("By regression, since a NAV has no holdings."),
    "not_modelled": say("The data cannot tell them from selection."),
    "within_the_day": say("Fills at neither the open nor the close."),
    "well_timed": say("Its trades are suspiciously well timed."),
    "found_unmeasured": say("Found. What it earned cannot be measured."),
    "ruled_out": say("Ruled out."),
    "out_of_reach": say("It cannot reach the returns of a shuffled market."),
    "found_out_of_reach": say("Found, though it cannot reach the returns of a shuffled market."),
    "twins": say("The real run less the mean of its twins."),
    "not_measured": say("Not measured. It could be any part of the return."),
    "list_unknown": say("A NAV does not show the list."),
    "over_index": say("Its return over the index, at the mean exposure."),
    "list_inferred": say("The stocks that it traded stand in for its list. --universe states it."),
}
_LEFT = {
    "no_prices": say("There are no prices."),
    "doubt": say("The reading of the files is in doubt."),
    "memory_unsettled": say("Memory is not settled."),
    "skill_unsettled": say("Not shown to be skill."),
    "skill_in_another_arm": say("Skill is found in another arm, but not all of this need be skill."),
    "no_skill": say("No skill is found."),
    "skill": say("Skill is found, before costs."),
}


def step_remark(step: Deduction) -> Text:
    numbers = step.numbers
    costs = percent(numbers.get("costs"), signed=False)
    match step.reason:
        case "replayed" if numbers["cut"]:
            return say("Orders rejected or cut: {n:,}. Costs are {costs}.", n=numbers["cut"], costs=costs)
        case "replayed":
            return say("Costs are {costs}.", costs=costs)
        case "already_applied":
            return say("Already applied. {paid}", paid=say("Costs are {costs}.", costs=costs))
        case "exposure":
            return say("Mean exposure {share}.", share=percent(numbers["exposure"], False, 0))
        case "chiefly":
            return say("Chiefly {cause}.", cause=category_phrase(numbers["cause"]))
        case "mask_gap":
            return say("The gap to the {mask} arm, which need not be memory.", mask=numbers["mask"])
    return _STEPS[step.reason]


def left_remark(claim: Claim) -> Phrase:
    return _LEFT[claim.left_reason]
