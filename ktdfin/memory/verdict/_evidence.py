"""All the evidence on one agent's memory, gathered before any of it is weighed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ktdfin.analysis import BacktestAnalysis, Settings
from ktdfin.answers import Test
from ktdfin.memory.masks import Comparisons, compare
from ktdfin.memory.studies import Studies
from ktdfin.memory.verdict._foresight import Foresight, foresight_in
from ktdfin.memory.verdict._replay_link import ReplayLink, link_to_replay
from ktdfin.memory.verdict._winners import KnownWinners, known_winners
from ktdfin.memory.verdict._worth import Worth, worth_of_labels


@dataclass(frozen=True, eq=False)
class MemoryEvidence:
    """Each part is None where the backtests do not allow it.

    Attributes
    ----------
    priced
        The backtests that have prices.
    worth
        Of the mode in which the labels may have been worth most.
    comparisons
        What is reported and decides nothing.
    """

    analyses: Sequence[BacktestAnalysis]
    settings: Settings
    studies: Studies
    priced: list[BacktestAnalysis]
    foresight: Foresight | None
    winners: KnownWinners | None
    replay: ReplayLink | None
    worth: Worth | None
    comparisons: Comparisons

    @property
    def twins(self) -> list[BacktestAnalysis]:
        return [analysis for analysis in self.priced if analysis.backtest.arm.twin]

    @property
    def tests(self) -> tuple[Test, ...]:
        made = (
            self.foresight and self.foresight.test,
            self.winners and self.winners.test,
            self.replay and self.replay.gain,
        )
        return tuple(test for test in made if isinstance(test, Test))

    @property
    def model_remembers(self) -> bool:
        """Whether a recall test or a replay shows that the model remembers the backtest's days."""
        return self.comparisons.recalls_these_periods or bool(self.replay and self.replay.shows_memory)

    @property
    def has_measurements(self) -> bool:
        """Whether any experiment other than twins says something of these backtests."""
        comparisons = self.comparisons
        recall = comparisons.recall and comparisons.recall.recall
        replay = self.replay and self.replay.applies
        return bool(self.foresight or comparisons.gap or comparisons.probe or recall or replay)

    @property
    def more_twins_may_rule_out(self) -> bool:
        """Whether the bound would be under the effect once its margin had shrunk to nothing."""
        if self.worth is None:
            return False
        yearly = self.worth.yearly
        return not math.isfinite(yearly.margin) or yearly.high - yearly.margin < self.settings.effect


def gather_evidence(analyses: Sequence[BacktestAnalysis], settings: Settings, studies: Studies) -> MemoryEvidence:
    priced = [analysis for analysis in analyses if analysis.extended]
    real = [analysis for analysis in priced if analysis.backtest.arm.has_real_labels]
    return MemoryEvidence(
        analyses=analyses,
        settings=settings,
        studies=studies,
        priced=priced,
        foresight=foresight_in(priced),
        winners=known_winners(priced),
        replay=link_to_replay(real, studies.replay) if studies.replay else None,
        worth=max(worth_of_labels(priced), key=lambda worth: worth.yearly.high, default=None),
        comparisons=compare(priced, studies, settings.effect),
    )
