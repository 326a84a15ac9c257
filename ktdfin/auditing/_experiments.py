"""The experiments that an unsettled answer names as its next step."""

from collections.abc import Sequence
from dataclasses import dataclass

from ktdfin.analysis import FEWEST_DAYS, BacktestAnalysis, Verdict, doubts_of
from ktdfin.backtests import Backtest
from ktdfin.market import Window
from ktdfin.memory.studies import Studies
from ktdfin.shuffling import lag_outside
from ktdfin.wording import Text


@dataclass(frozen=True)
class NextStep:
    """An experiment that bears on `question` for these `agents`. Each of `lines` is what to do, and its command."""

    question: str
    title: Text
    lines: tuple[tuple[Text, str], ...]
    agents: tuple[str, ...] = ()

    @property
    def commands(self) -> tuple[str, ...]:
        """The commands alone, in order."""
        return tuple(command for _, command in self.lines)


def open_experiments(verdict: Verdict, analyses: Sequence[BacktestAnalysis], studies: Studies) -> list[str]:
    """Which of ``fetch``, ``twins``, ``shuffle`` and ``recall`` could bring an open answer further."""
    backtests = [analysis.backtest for analysis in analyses]
    if not any(backtest.market for backtest in backtests):
        return ["fetch"] if any(len(backtest.fills) or backtest.ratings is not None for backtest in backtests) else []
    # No experiment helps until the files are read rightly.
    if doubts_of(analyses) or any(backtest.outside_inputs for backtest in backtests):
        return []
    memory = verdict.memory
    memory_is_open = memory.status in ("untested", "inconclusive")
    has_twins = any(backtest.arm.twin for backtest in backtests)
    skill_is_open = verdict.skill.status == "inconclusive" and verdict.skill.facts.get("memory_can_reach")
    days = {day for analysis in analyses if analysis.extended for day in analysis.extended.daily.index}

    experiments = []
    can_begin_twins = can_be_twinned(backtests) and not may_have_traded_live(analyses)
    if memory_is_open and (memory.facts["twins_wanted"] if has_twins else can_begin_twins):
        experiments.append("twins")
    if len(days) < FEWEST_DAYS:
        return experiments
    wants_other_bars = skill_is_open or memory.facts["objection"] == "own_edge"
    if wants_other_bars and has_other_bars(backtests) and not any(backtest.arm.shuffle for backtest in backtests):
        experiments.append("shuffle")
    if memory_is_open and not studies.recall and not any(backtest.arm.mask for backtest in backtests):
        experiments.append("recall")
    return experiments


def may_have_traded_live(analyses: Sequence[BacktestAnalysis]) -> bool:
    """Whether these are plain imports from after the stated cutoff. A live agent cannot be run on those days again."""
    return all(
        analysis.backtest.arm.mask is None and analysis.cutoff and analysis.cutoff.before is None
        for analysis in analyses
    )


def can_be_twinned(backtests: Sequence[Backtest]) -> bool:
    return all(backtest.market and len(backtest.market.symbols) > 1 for backtest in backtests)


def has_other_bars(backtests: Sequence[Backtest]) -> bool:
    """Whether the real market's history allows a shuffle whose bars all come from before the window."""
    real = [backtest for backtest in backtests if not backtest.arm.shown]
    return all(
        backtest.market and lag_outside(backtest.market, Window("", backtest.start, backtest.end)) for backtest in real
    )
