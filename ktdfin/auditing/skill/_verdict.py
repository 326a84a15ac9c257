"""What is left after market and style?"""

from collections.abc import Sequence

from ktdfin.answers import Answer, Status, Test
from ktdfin.auditing._by_date import FEWEST_DAYS, days_to_settle, hardly_invested
from ktdfin.auditing._experiments import run_it_shuffled
from ktdfin.auditing._results import BacktestAnalysis, Settings, doubts_of
from ktdfin.auditing.skill._selection import median_percentile, selection_tests, skill_arm
from ktdfin.backtests import how_to_get_prices
from ktdfin.wording import p_value, percent, say, sentences

# One-sided, as for a 95% interval that lies above zero. It is stricter than for memory, since skill gets published.
SKILL_LEVEL = 0.025


def judge_skill(
    analyses: Sequence[BacktestAnalysis],
    memory: Answer,
    lookahead: Answer,
    settings: Settings,
    adjusted_p: float | None = None,
) -> Answer:
    """Skill is selection that is significant where neither memory, look-ahead nor a chosen list can explain it.

    `lookahead` is the answer for the `skill_arm` alone. `adjusted_p` is the p-value of selection after the correction
    for all the backtests that were tried.
    """
    arm = skill_arm(analyses)
    untestable = _untestable(analyses, arm)
    if untestable:
        return untestable

    tests = selection_tests(arm)
    plain = tests[0].estimate
    extended = tests[1].estimate
    own_list = tests[2].estimate if len(tests) > 2 else None
    shield, shielded_because = _shield_from_memory(arm, memory, settings)
    mask = arm[0].backtest.arm.mask
    percentile = median_percentile(arm)

    def answer(status: Status, meaning: str, next_step: str = "", found_alone: bool = False) -> Answer:
        summary = sentences(_measured(arm, tests[0]), meaning, _ranked(arm)) if plain.n >= FEWEST_DAYS else meaning
        details = {
            "arm": mask,
            "percentile": percentile,
            "rests_on": shield if status == "found" else None,
            "memory_can_reach": shield is None,
            "tried": settings.tried or 1,
            "found_alone": found_alone,
        }
        return Answer(status, summary, plain, next_step, tests, details)

    # 1. The measurement must be sound.
    doubts = doubts_of(arm)
    if doubts:
        return answer("inconclusive", say("That cannot be relied on. {doubt}", doubt=doubts[0].text), doubts[0].remedy)
    if plain.n < FEWEST_DAYS:
        more = say("Run at least {days} trading days.", days=FEWEST_DAYS)
        return answer("inconclusive", say("{days} trading days are too few to tell.", days=plain.n), more)
    if hardly_invested(arm):
        check = say("Check its position sizes against its capital, and how often it abstained or was unreadable.")
        return answer("inconclusive", say("The account was hardly invested."), check)

    # 2. Selection must be above zero under both sets of factors.
    if not (plain.low > 0 and extended.low > 0):
        highest = max(plain.high, extended.high)
        if highest <= 0:
            return answer("not_found", say("Any gain is ruled out."))
        if highest < settings.effect:
            return answer("not_found", say("More than {high} a year is ruled out.", high=percent(highest)))
        unsure = say("That is not significant, and up to {high} is not ruled out.", high=percent(highest))
        if extended.high > plain.high:
            unsure = say(
                "That is not significant, and under the extended factors up to {high} is not ruled out.",
                high=percent(highest),
            )
        if plain.low > 0:
            unsure = say(
                "Under the extended factors it is {value}, and not significant.", value=percent(extended.value)
            )
        days = max(days_to_settle(estimate, settings.effect) for estimate in (plain, extended))
        more = say("If the estimate stayed as it is, it would take about {days:,} more trading days.", days=days)
        # Where memory can reach, no number of days would show skill.
        return answer("inconclusive", unsure, more if shield else run_it_shuffled(arm))

    # 3. Nothing else may explain it.
    if lookahead.status != "not_found":
        reasons = sentences(say("Look-ahead could explain it."), "" if shield else shielded_because)
        return answer("inconclusive", reasons, sentences(say("Rule out look-ahead first."), lookahead.next_step))
    if shield is None:
        stated = say("Pass --cutoff or --no-model if they apply.") if mask != "blinded" else ""
        return answer("inconclusive", shielded_because, sentences(run_it_shuffled(arm), stated))
    state_list = say("If the agent chose among more stocks, give its list, or --universe members.")
    if any(analysis.own_list and analysis.own_list.daily is None for analysis in arm):
        unknown = say("A list of stocks chosen with hindsight could explain it, and a NAV does not show the list.")
        return answer("inconclusive", unknown, say("Give the agent's list with --universe, or --universe members."))
    if own_list and not own_list.low > 0:
        listed = say(
            "Against the agent's own list it is {value}, and not significant, so the choice of that list could "
            "explain it.",
            value=percent(own_list.value),
        )
        inferred = any(analysis.own_list and not analysis.own_list.stated for analysis in arm)
        return answer("inconclusive", listed, state_list if inferred else run_it_shuffled(arm))
    if adjusted_p is not None and adjusted_p >= SKILL_LEVEL:
        lucky = say(
            "The best of {tried:,} backtests could do that by luck (corrected p {p}).",
            tried=settings.tried,
            p=p_value(adjusted_p),
        )
        return answer("inconclusive", lucky, say("Test this one alone, on days that were not used to choose it."), True)

    holds = say("It holds under the extended factors too, at {value}.", value=percent(extended.value))
    return answer("found", sentences(holds, shielded_because), found_alone=True)


def _shield_from_memory(arm: Sequence[BacktestAnalysis], memory: Answer, settings: Settings) -> tuple[str | None, str]:
    """What keeps memory from reaching these backtests, if anything does, and a sentence that says so."""
    backtests = [analysis.backtest for analysis in arm]
    if all(backtest.arm.shuffle and backtest.arm.shuffle.outside_window for backtest in backtests):
        return "shuffled", say("The bars are other stocks', from before the window, so memory could not predict them.")
    if all(backtest.forward for backtest in backtests):
        return "forward", say("Every decision was made before its outcome existed.")
    if all(backtest.model_free for backtest in backtests):
        return "no_model", say("No model took part.")
    # What the user states counts only while the evidence does not contradict it.
    if memory.status != "found" and not memory.details["model_remembers"]:
        if settings.model_free:
            return "no_model", say("You stated that no model took part.")
        if settings.cutoff is not None and all(backtest.start > settings.cutoff for backtest in backtests):
            return "cutoff", say("Every day is after the cutoff that you stated, {cutoff}.", cutoff=settings.cutoff)
    if backtests[0].arm.shuffle:
        return None, say("Some of the bars are the window's own, so a rule that was fitted to it could explain it.")
    if memory.status == "not_found":
        return None, say("These are the window's own bars, so a rule that was fitted to them could explain it.")
    return None, say("Memory could explain it.")


def _untestable(analyses: Sequence[BacktestAnalysis], arm: Sequence[BacktestAnalysis]) -> Answer | None:
    if all(analysis.backtest.arm.twin for analysis in analyses):
        only_twins = say("Twins have the backtest's own bars, so they cannot show skill.")
        return Answer("untested", only_twins, next_step=say("Give the real run as --arm bright=PATH."))
    if not arm and any(analysis.attribution for analysis in analyses):
        no_data = say("Without market data an agent has nothing to be skilful with.")
        return Answer("untested", no_data, next_step=say("Run it with --mode data-only or open-research."))
    if not arm:
        next_step = how_to_get_prices(analysis.backtest for analysis in analyses)
        return Answer("untested", say("There are no prices to attribute returns with."), next_step=next_step)
    market = arm[0].backtest.market
    if market and len(market.symbols) == 1 and market.benchmark.stand_in:
        alone = say("One security with no benchmark cannot be told from its market.")
        return Answer("untested", alone, next_step=say("Pass a --market that has an index or more securities."))
    return None


def _measured(arm: Sequence[BacktestAnalysis], selection: Test) -> str:
    numbers = {name: percent(getattr(selection.estimate, name)) for name in ("value", "low", "high")}
    mask = arm[0].backtest.arm.mask
    if mask:
        return say(
            "Selection in the {mask} arm is {value} a year (95% interval {low} to {high}).", mask=mask, **numbers
        )
    return say("Selection is {value} a year (95% interval {low} to {high}).", **numbers)


def _ranked(arm: Sequence[BacktestAnalysis]) -> str:
    percentile = median_percentile(arm)
    if percentile is None:
        return ""
    share = percent(min(max(percentile / 100, 0.001), 0.999), False, 0 if 1 <= percentile <= 99 else 1)
    if len(arm) > 1:
        return say("The median episode beats {share} of matched random portfolios.", share=share)
    return say("It beats {share} of matched random portfolios.", share=share)
