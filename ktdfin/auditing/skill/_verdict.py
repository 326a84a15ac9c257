"""What is left after market and style?"""

from collections.abc import Sequence
from dataclasses import dataclass

from ktdfin.analysis import FEWEST_DAYS, BacktestAnalysis, Settings, doubts_of, hardly_invested
from ktdfin.answers import Answer, Ruling
from ktdfin.auditing.skill._selection import median_percentile, selection_tests, skill_arm
from ktdfin.stats import Estimate

# One-sided, as for a 95% interval that lies above zero. It is stricter than for memory, since skill gets published.
SKILL_LEVEL = 0.025


@dataclass(frozen=True, eq=False)
class SkillEvidence:
    """What bears on one agent's skill.

    Attributes
    ----------
    arm
        The backtests that skill is judged on.
    selection
        By the name of its test: ``alpha9``, ``extended`` and, where there is one, ``own_list``.
    shield
        What keeps memory from reaching the arm, if anything does.
    lookahead
        The answer for the arm alone.
    adjusted_p
        The p-value of selection after the correction for all the backtests that were tried.
    """

    analyses: Sequence[BacktestAnalysis]
    settings: Settings
    arm: list[BacktestAnalysis]
    selection: dict[str, Estimate]
    shield: str | None
    memory: Answer
    lookahead: Answer
    adjusted_p: float | None

    @property
    def highest(self) -> float:
        """The most selection that either set of factors allows."""
        return max(self.selection["alpha9"].high, self.selection["extended"].high)


def judge_skill(
    analyses: Sequence[BacktestAnalysis],
    memory: Answer,
    lookahead: Answer,
    settings: Settings,
    adjusted_p: float | None = None,
) -> Answer:
    arm = skill_arm(analyses)
    tests = selection_tests(arm)
    shield = _shield_from_memory(arm, memory, settings)
    selection = {test.name: test.estimate for test in tests}
    evidence = SkillEvidence(analyses, settings, arm, selection, shield, memory, lookahead, adjusted_p)
    status, reason = _weigh(evidence)
    if status == "untested":
        return Answer(status, reason, evidence)
    facts = {
        "arm": arm[0].backtest.arm.mask,
        "percentile": median_percentile(arm),
        "rests_on": shield if status == "found" else None,
        "memory_can_reach": shield is None,
        "tried": settings.tried or 1,
        "found_alone": reason in ("many_tried", "significant"),
    }
    return Answer(status, reason, evidence, selection["extended"], tests, facts)


def _weigh(evidence: SkillEvidence) -> Ruling:
    """Skill is selection that is significant where neither memory, look-ahead nor a chosen list can explain it."""
    arm = evidence.arm
    selection = evidence.selection

    # 1. There must be a real run with market data, and a market to set it against.
    if all(analysis.backtest.arm.twin for analysis in evidence.analyses):
        return "untested", "only_twins"
    if not any(analysis.attribution for analysis in evidence.analyses):
        return "untested", "no_prices"
    if not arm:
        return "untested", "no_market_data"
    market = arm[0].backtest.market
    if market and len(market.symbols) == 1 and market.benchmark.stand_in:
        return "untested", "one_security"

    # 2. The measurement must be sound.
    if doubts_of(arm):
        return "inconclusive", "doubt"
    if selection["alpha9"].n < FEWEST_DAYS:
        return "inconclusive", "too_few_days"
    if hardly_invested(arm):
        return "inconclusive", "hardly_invested"

    # 3. Selection must be above zero under both sets of factors.
    if not (selection["alpha9"].low > 0 and selection["extended"].low > 0):
        if evidence.highest < evidence.settings.effect:
            return "not_found", "bounded"
        return "inconclusive", "not_significant"

    # 4. Nothing else may explain it.
    if evidence.lookahead.status != "not_found":
        return "inconclusive", "lookahead"
    if evidence.shield is None:
        return "inconclusive", "memory_can_reach"
    if any(analysis.own_list and analysis.own_list.daily is None for analysis in arm):
        return "inconclusive", "list_unknown"
    if "own_list" in selection and not selection["own_list"].low > 0:
        return "inconclusive", "own_list"
    if evidence.adjusted_p is not None and evidence.adjusted_p >= SKILL_LEVEL:
        return "inconclusive", "many_tried"

    return "found", "significant"


def _shield_from_memory(arm: Sequence[BacktestAnalysis], memory: Answer, settings: Settings) -> str | None:
    backtests = [analysis.backtest for analysis in arm]
    if all(backtest.arm.shuffle and backtest.arm.shuffle.outside_window for backtest in backtests):
        return "shuffled"
    if all(backtest.forward for backtest in backtests):
        return "forward"
    if all(backtest.model_free for backtest in backtests):
        return "no_model"
    # What the user states counts only while the evidence does not contradict it.
    if memory.status == "found" or memory.facts["model_remembers"]:
        return None
    if settings.model_free:
        return "no_model"
    if settings.live:
        return "live"
    if settings.cutoff is not None and all(backtest.start > settings.cutoff for backtest in backtests):
        return "cutoff"
    return None
