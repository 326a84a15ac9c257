"""Which backtests are compared with which, and what each of them held."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis
from ktdfin.backtests import Books, rebuild
from ktdfin.stats import Estimate, estimate_mean

# From the comparison that isolates memory best.
_PAIRS = (
    ("bright", "blinded"),
    ("bright", "stock-blind"),
    ("bright", "date-blind"),
    ("date-blind", "blinded"),
    ("stock-blind", "blinded"),
)


class ArmPair(NamedTuple):
    """An arm with real labels and one with fewer, in the modes and windows that both have."""

    levels: tuple[str, str]
    real: list[BacktestAnalysis]
    masked: list[BacktestAnalysis]


def arm(analyses: Sequence[BacktestAnalysis], *levels: str | None) -> list[BacktestAnalysis]:
    return [analysis for analysis in analyses if analysis.backtest.arm.mask in levels]


def cell(each: BacktestAnalysis) -> tuple[str | None, str | None]:
    return each.backtest.arm.mode, each.backtest.arm.window


def matched(analyses: Sequence[BacktestAnalysis], real: str, masked: str) -> ArmPair | None:
    arms = arm(analyses, real), arm(analyses, masked)
    shared = set(map(cell, arms[0])) & set(map(cell, arms[1]))
    first, second = ([analysis for analysis in group if cell(analysis) in shared] for group in arms)
    return ArmPair((real, masked), first, second) if shared else None


def best_pair(analyses: Sequence[BacktestAnalysis]) -> ArmPair | None:
    return next(filter(None, (matched(analyses, *levels) for levels in _PAIRS)), None)


def with_positions(analyses: Sequence[BacktestAnalysis]) -> list[BacktestAnalysis]:
    return [analysis for analysis in analyses if analysis.backtest.basis != "nav"]


def gap_between(pair: ArmPair) -> Estimate:
    """The mean return of the real arm less that of the masked one. Its interval treats each date as one observation."""
    real, masked = (
        pd.concat([analysis.extended.daily.sum(axis=1) for analysis in group if analysis.extended]) / len(group)
        for group in (pair.real, pair.masked)
    )
    daily = pd.concat([real, -masked]).groupby(level=0).sum()
    return estimate_mean(daily.to_numpy()).times(len(daily))


def chosen_weights(books: Books) -> pd.DataFrame:
    """Each day's holdings after its trades, at the previous close's prices: that day's returns are not in them."""
    values = books.shares[1:] * books.marks[:-1]
    if books.backtest.ex_dates:
        values = values / books.take(books.market.ex_ratio, 1.0)
    return pd.DataFrame(np.nan_to_num(values / books.base[:, None]), books.dates, books.symbols)


def weights_of(each: BacktestAnalysis) -> pd.DataFrame:
    return chosen_weights(rebuild(each.backtest))
