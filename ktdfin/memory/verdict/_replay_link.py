"""Did a backtest earn on the days on which a replay shows its model trading from memory?"""

from collections.abc import Sequence
from dataclasses import dataclass

from ktdfin.analysis import FEWEST_DAYS, BacktestAnalysis, yearly
from ktdfin.answers import Test
from ktdfin.memory.masks import model_name
from ktdfin.memory.replay import ReplayFinding
from ktdfin.memory.verdict._edge import daily_edge

_LEAST_SHARED = 0.5  # of the replay's span, that the backtest must cover for the finding to be about its days


@dataclass(frozen=True)
class ReplayLink:
    """A replay set against backtests with real labels.

    Attributes
    ----------
    reason
        ``memory`` or ``no_memory`` if the replay is of this agent's model and days. Any other says why it is not used.
    gain
        The test of what they earned on those days. It is None unless the replay shows memory and there are enough days.
    """

    reason: str
    gain: Test | None = None

    @property
    def applies(self) -> bool:
        return self.reason in ("memory", "no_memory")

    @property
    def shows_memory(self) -> bool:
        return self.reason == "memory"


def link_to_replay(real: Sequence[BacktestAnalysis], replay: ReplayFinding) -> ReplayLink:
    if not real:
        return ReplayLink("no_real_run")
    models = {model_name(name) for analysis in real for name in analysis.backtest.arm.models}
    if models and model_name(replay.model) not in models:
        return ReplayLink("other_model")
    daily = daily_edge(real).sum(axis=1)[replay.start : replay.end]
    market = real[0].backtest.market
    assert market is not None
    span = (market.days.astype(str) >= replay.start) & (market.days.astype(str) <= replay.end)
    if daily.empty or len(daily) < _LEAST_SHARED * span.sum():
        return ReplayLink("other_days")
    if not replay.significant:
        return ReplayLink("no_memory")
    if len(daily) < FEWEST_DAYS:
        return ReplayLink("memory")
    earned = yearly(daily, real)
    return ReplayLink("memory", Test("replay_gain", earned, earned.p))
