"""Evidence pooled by date: seeds share one market and windows overlap, so an episode is no observation."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import pandas as pd

from ktdfin.analysis._results import BacktestAnalysis
from ktdfin.stats import Estimate, estimate_mean

Dated = TypeVar("Dated", pd.Series, pd.DataFrame)

FEWEST_DAYS = 20
# An account that holds less than this on average has hardly traded, and shows nothing about its agent.
_LEAST_INVESTED = 0.02


def by_date(series: Iterable[Dated]) -> Dated:
    """The mean over all backtests that cover each date."""
    given = list(series)
    return given[0] if len(given) == 1 else pd.concat(given).groupby(level=0).mean()


def yearly(daily: pd.Series, analyses: Sequence[BacktestAnalysis]) -> Estimate:
    market = analyses[0].backtest.market
    return estimate_mean(daily.to_numpy()).times(market.rules.days_per_year if market else 252)


def hardly_invested(analyses: Sequence[BacktestAnalysis]) -> bool:
    held = [analysis.attribution.exposures.abs().max(axis=1).mean() for analysis in analyses if analysis.attribution]
    return sum(held) < _LEAST_INVESTED * len(held)


def days_to_settle(estimate: Estimate, effect: float) -> int:
    """The further days after which the interval would exclude zero or `effect`, if the estimate stays as it is."""
    if not math.isfinite(estimate.margin):
        return FEWEST_DAYS
    needed = estimate.n * (estimate.margin / max(estimate.value, effect - estimate.value)) ** 2
    return max(10 * math.ceil((needed - estimate.n) / 10), FEWEST_DAYS)
