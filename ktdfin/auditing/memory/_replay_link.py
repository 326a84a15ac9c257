"""Did a backtest earn on the days on which a replay shows its model trading from memory?"""

from collections.abc import Sequence
from dataclasses import dataclass

from ktdfin.answers import Test
from ktdfin.auditing._by_date import FEWEST_DAYS, yearly
from ktdfin.auditing._results import BacktestAnalysis
from ktdfin.auditing.comparisons import model_name
from ktdfin.auditing.memory._edge import daily_edge
from ktdfin.probes.replay import ReplayFinding
from ktdfin.wording import say

_LEAST_SHARED = 0.5  # of the replay's span, that the backtest must cover for the finding to be about its days


@dataclass(frozen=True)
class ReplayLink:
    """A replay set against backtests with real labels.

    Attributes
    ----------
    applies, shows_memory
        The replay is of this agent's model and days; and it found memory, too.
    summary
        What the replay says about the backtests, unless `gain` is significant.
    gain
        The test of what they earned on those days. It is None unless the replay shows memory and there are enough days.
    """

    summary: str
    applies: bool = False
    shows_memory: bool = False
    gain: Test | None = None


def link_to_replay(real: Sequence[BacktestAnalysis], replay: ReplayFinding) -> ReplayLink:
    if not real:
        return ReplayLink(say("The replay is not used: no backtest here has both prices and real labels."))
    models = {model_name(name) for analysis in real for name in analysis.backtest.arm.models}
    if models and model_name(replay.model) not in models:
        return ReplayLink(say("The replay is not used: it is of another model, {model}.", model=replay.model))
    daily = daily_edge(real).sum(axis=1)[replay.start : replay.end]
    market = real[0].backtest.market
    assert market is not None
    span = (market.days.astype(str) >= replay.start) & (market.days.astype(str) <= replay.end)
    if daily.empty or len(daily) < _LEAST_SHARED * span.sum():
        other_days = say("The replay is not used: it is of {start} to {end}.", start=replay.start, end=replay.end)
        return ReplayLink(other_days)
    if not replay.significant:
        return ReplayLink(say("A replay shows no memory in its decisions, which does not rule it out."), applies=True)

    unproven = say(
        "A replay shows that the model trades on its memory of these days. The backtest is not shown to have earned "
        "by that, but memory could explain its return."
    )
    if len(daily) < FEWEST_DAYS:
        return ReplayLink(unproven, applies=True, shows_memory=True)
    earned = yearly(daily, real)
    description = say("The gain over its universe, on the days of a replay that found memory")
    return ReplayLink(
        unproven, applies=True, shows_memory=True, gain=Test("replay_gain", description, earned, earned.p)
    )
