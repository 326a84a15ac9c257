"""The bound: the worth of the labels is the real run's return less its twins' mean return, on the same bars."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis, by_date, grouped
from ktdfin.backtests import voided
from ktdfin.memory.verdict._labelled import twin_of
from ktdfin.shuffling import SAME_STOCKS
from ktdfin.stats import Estimate

_LEAST_SHARED = 0.9  # of the days that the real run or a twin covers


@dataclass(frozen=True, eq=False)
class Worth:
    """What the real labels earned in one mode.

    Attributes
    ----------
    yearly
        The difference in mean daily returns, times the days of a year. The real return is the claim, so only the
        twins' mean has an error. The top of the interval counts from the largest gap: that to the ordinary or the
        contrary twins, as they traded or in the real stocks' lots.
    real, twins, contrary
        The backtests that were compared. `twins` are the ordinary ones.
    """

    yearly: Estimate
    real: list[BacktestAnalysis]
    twins: list[BacktestAnalysis]
    contrary: list[BacktestAnalysis]

    @property
    def most_if_like_a_twin(self) -> float:
        """The top of the interval once the real run is allowed as much luck as one more twin would have."""
        ordinary = len({twin_of(analysis).key.seed for analysis in self.twins})
        return self.yearly.high + self.yearly.margin * (math.sqrt(ordinary + 1) - 1)

    @property
    def count(self) -> int:
        """The number of distinct twins, contrary ones included."""
        return len({twin_of(analysis).key.seed for analysis in (*self.twins, *self.contrary)})


def worth_of_labels(analyses: Sequence[BacktestAnalysis]) -> list[Worth]:
    """One for each mode that has a real run, and an ordinary twin of its stocks and days."""
    priced = [analysis for analysis in analyses if analysis.extended]
    by_mode = grouped(priced, lambda analysis: analysis.backtest.arm.mode)
    return [worth for worth in map(_worth_in_one_mode, by_mode.values()) if worth]


def _worth_in_one_mode(analyses: Sequence[BacktestAnalysis]) -> Worth | None:
    real = [analysis for analysis in analyses if analysis.backtest.arm.has_real_labels]
    if not real or any(SAME_STOCKS in voided(analysis.backtest) for analysis in real):
        return None
    twins = [analysis for analysis in analyses if analysis.backtest.arm.twin and _shows_the_list(analysis, real)]
    by_seed = grouped(twins, lambda analysis: twin_of(analysis).key.seed)

    real_returns = _daily_returns(real)
    gaps = {}
    gaps_in_real_lots = {}
    for seed, group in by_seed.items():
        ours, theirs = real_returns.align(_daily_returns(group))
        if (ours.notna() & theirs.notna()).mean() >= _LEAST_SHARED:
            gaps[seed] = float(ours.sum() - theirs.sum()) / len(ours)
            gaps_in_real_lots[seed] = gaps[seed] - _gain_in_real_lots(group) / len(ours)
    contrary = [seed for seed in gaps if any(twin_of(analysis).key.contrary for analysis in by_seed[seed])]
    ordinary = [seed for seed in gaps if seed not in contrary]
    if not ordinary:
        return None

    gap = float(np.mean([gaps[seed] for seed in ordinary]))
    largest_gap = max(
        float(np.mean([measure[seed] for seed in seeds]))
        for measure in (gaps, gaps_in_real_lots)
        for seeds in (ordinary, contrary or ordinary)
    )
    spread = float(np.std(list(gaps.values()), ddof=1)) if len(gaps) > 1 else math.inf
    error = spread / math.sqrt(len(ordinary))
    daily = Estimate(gap, error, len(real_returns), max(len(gaps) - 1, 1), shifts=(0.0, largest_gap - gap))
    return Worth(
        daily.times(twin_of(twins[0]).real.rules.days_per_year),
        real,
        [analysis for seed in ordinary for analysis in by_seed[seed]],
        [analysis for seed in contrary for analysis in by_seed[seed]],
    )


def _shows_the_list(twin: BacktestAnalysis, real: Sequence[BacktestAnalysis]) -> bool:
    """Whether the twin has every stock that the real runs of its window traded or could choose from."""
    key = twin_of(twin).key
    needed: set[str] = set()
    for backtest in (analysis.backtest for analysis in real):
        if backtest.arm.window != twin.backtest.arm.window or backtest.market is None:
            continue
        market = backtest.market
        needed.update(backtest.fills["symbol"].unique())
        if backtest.universe == "members":
            rows = market.periods(backtest.start, backtest.end)
            needed.update(np.array(market.symbols)[(market.member[rows] & market.traded[rows]).any(axis=0)])
        elif backtest.universe:
            traded = market.traded[market.periods(backtest.start, backtest.end)]
            needed.update(symbol for symbol in backtest.universe if traded[:, market.columns[symbol]].any())
    return needed <= key.labels.keys()


def _gain_in_real_lots(group: Sequence[BacktestAnalysis]) -> float:
    """Windows follow each other and add up. Runs of one window are averaged, as their returns are."""
    windows = grouped(group, lambda analysis: analysis.backtest.arm.window).values()
    return float(sum(np.mean([analysis.gain_in_real_lots for analysis in runs]) for runs in windows))


def _daily_returns(group: Sequence[BacktestAnalysis]) -> pd.Series:
    """By real date, which is also how a twin's attribution is dated."""
    return by_date(analysis.extended.returns for analysis in group if analysis.extended)
