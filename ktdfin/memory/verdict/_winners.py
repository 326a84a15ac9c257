"""The test for known winners. Holdings that never change pass the permutation test, however they were chosen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis
from ktdfin.answers import Test
from ktdfin.memory.verdict._foresight import past_volatility
from ktdfin.memory.verdict._labelled import Labelled, as_shown, kind_of_run, within_data
from ktdfin.memory.verdict._rounds import KNOWN_WINNERS_SHARE, WEEK, WIDE_LIST
from ktdfin.stats import bonferroni_adjust, chance_of_at_least, estimate_mean

_HELD_MOST = (10, 20)
_BEST_SHARE = 0.05
_VOLATILITY_GROUPS = 5


class KnownWinners(NamedTuple):
    """The test, the kind of run that it rests on, and what each stock held most earned over the others."""

    test: Test
    runs: str
    by_stock: pd.Series


def known_winners(analyses: Sequence[BacktestAnalysis]) -> KnownWinners | None:
    """The test of the run with the most winners, corrected for the number of runs and counts tried.

    None unless a run with a wide list showed labels without their prices.
    """
    found = []
    for analysis in analyses:
        kind = kind_of_run(analysis)
        twin = analysis.backtest.arm.twin
        if kind is None or (twin and twin.key.contrary):
            continue
        universe = analysis.backtest.universe
        run = within_data(as_shown(analysis))
        if isinstance(universe, tuple):
            listed = np.isin(run.symbols, universe)
            run = run._replace(symbols=run.symbols[listed], weights=run.weights[:, :, listed])
        if len(run.symbols) >= WIDE_LIST and len(run.days) >= WEEK:
            found += _tested(run, kind)
    if not found:
        return None
    most = min(found, key=lambda each: each.test.p)
    p = bonferroni_adjust(most.test.p, len(found), KNOWN_WINNERS_SHARE)
    return most._replace(test=replace(most.test, p=p))


def _tested(run: Labelled, kind: str) -> list[KnownWinners]:
    """How many of the stocks held most were in the best twentieth, against the chance for stocks like them."""
    real = run.real
    rows = np.searchsorted(real.days, run.days)
    columns = np.array([real.columns[symbol] for symbol in run.symbols])
    # The other stocks in a data set are there because they went on to join the index, so many of them are winners.
    members = real.member[rows[0], columns]
    if np.count_nonzero(members) < WIDE_LIST:
        return []
    columns = columns[members]
    daily_weights = run.weights[:, 1, members]
    weights = daily_weights.mean(axis=0)
    if kind == "memory_only":
        # Its account shows real gains, so winners grow into the largest holdings. Only the first choice is blind.
        weights = daily_weights[daily_weights.any(axis=1).argmax()]
    most_held_first = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]

    returns = np.nan_to_num(real.returns[np.ix_(rows, columns)])
    growth = np.prod(1 + returns, axis=0)
    is_winner = pd.Series(growth > np.quantile(growth, 1 - _BEST_SHARE))
    volatility_rank = past_volatility(real)[rows[0], columns].argsort().argsort()
    by_volatility = is_winner.groupby(volatility_rank * _VOLATILITY_GROUPS // len(columns)).transform("mean")
    # Winners often crowd into one industry, and a preference for that is one lucky guess.
    by_industry = is_winner.groupby([real.securities[column].industry for column in columns]).transform("mean")
    chance = np.maximum(by_volatility, by_industry)
    over_others = returns - returns.mean(axis=1, keepdims=True)

    found = []
    for count in _HELD_MOST:
        held = most_held_first[:count]
        winners = int(is_winner[held].sum())
        earned = over_others[:, held] * weights[held]
        yearly = estimate_mean(earned.sum(axis=1)).times(real.rules.days_per_year)
        test = Test(
            "known_winners", yearly, chance_of_at_least(winners, chance[held]), {"winners": winners, "held": len(held)}
        )
        found.append(KnownWinners(test, kind, pd.Series(earned.sum(axis=0), run.symbols[members][held])))
    return found
