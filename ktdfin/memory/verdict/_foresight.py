"""The permutation test: did the positions foresee the real returns of the tickers and dates that were shown?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis
from ktdfin.answers import Test
from ktdfin.market import Market
from ktdfin.memory.verdict._labelled import NIGHT_AND_DAY, Labelled, centred_twins, kind_of_run, twin_of, without_twins
from ktdfin.memory.verdict._rounds import WEEK, share_without_twins, shares_of_twins
from ktdfin.shuffling import planned_twins
from ktdfin.stats import Permutations, estimate_mean, permutation_p

_VOLATILITY_DAYS = 60
_FEWEST_VOLATILITY_DAYS = 10
_LEAST_VOLATILITY = 0.002  # a day; a price that has stood still must not make its next move count without limit
_FEWEST_WEEKS = 4


@dataclass(frozen=True, eq=False)
class Foresight:
    """The test, and what the changes in an average run's positions would have earned at the labels' real returns.

    `runs` is the kind of run that it rests on. `earned` is by shown day and ticker, and `from_market` is the part of
    its sum that came from the invested share.
    """

    test: Test
    runs: str
    earned: pd.DataFrame
    from_market: float
    permutations: Permutations


class _Round(NamedTuple):
    corrected_p: float
    runs: str
    panel: "_Panel"


def foresight_in(analyses: Sequence[BacktestAnalysis]) -> Foresight | None:
    """The round with the strongest evidence, with its p-value divided by its share of the level.

    None if no run showed labels without their prices for four weeks.
    """
    twins = [analysis for analysis in analyses if kind_of_run(analysis) == "twins"]
    seeds = sorted({twin_of(analysis).key.seed for analysis in twins})
    stocks = max(map(_stocks_offered, analyses), default=0)

    rounds = []
    # The other runs stay apart. Among the twins' weeks, merely holding a list of winners would score well.
    panel = _Panel.of(without_twins(analyses))
    if panel:
        runs = "shuffled" if "shuffled" in map(kind_of_run, analyses) else "memory_only"
        rounds.append(_Round(panel.p() / share_without_twins(stocks), runs, panel))
    for count, share in shares_of_twins(len(seeds), twins_planned_for(twins), stocks).items():
        played = [analysis for analysis in twins if twin_of(analysis).key.seed in seeds[:count]]
        panel = _Panel.of(centred_twins(played))
        if panel:
            rounds.append(_Round(panel.p() / share, "twins", panel))
    if not rounds:
        return None

    # Of rounds that are equally strong, the one with the most twins is reported.
    strongest = min(reversed(rounds), key=lambda each: each.corrected_p)
    return strongest.panel.described(min(strongest.corrected_p, 1.0), strongest.runs)


def twins_planned_for(twins: Sequence[BacktestAnalysis]) -> int:
    """By the size of the backtest alone, so that it is the same however many twins have been played."""
    keys = {(key.real_start, key.real_end): key for key in (twin_of(analysis).key for analysis in twins)}
    days = {day for key in keys.values() for day in twin_of(twins[0]).real.daily.periods(key.real_start, key.real_end)}
    return planned_twins(max((len(key.labels) for key in keys.values()), default=0), len(days))


def _stocks_offered(analysis: BacktestAnalysis) -> int:
    """0 for a run that the test does not use."""
    backtest = analysis.backtest
    if not kind_of_run(analysis) or backtest.market is None:
        return 0
    return len(backtest.universe if isinstance(backtest.universe, tuple) else backtest.market.symbols)


def past_volatility(market: Market) -> np.ndarray:
    """Each security's daily volatility, as it was known before each day. NaN is unknown."""

    def make() -> np.ndarray:
        recent = pd.DataFrame(market.returns).rolling(_VOLATILITY_DAYS, min_periods=_FEWEST_VOLATILITY_DAYS)
        return np.maximum(recent.std().shift().ffill().to_numpy(), _LEAST_VOLATILITY)

    return market.cached("past volatility", make)


@dataclass(frozen=True, eq=False)
class _Panel:
    """The runs' positions, added up by shown day and ticker, beside those labels' real returns.

    Arrays are whole weeks of days, by night and day, by symbols. `cover` is how many runs cover an average day.
    """

    days: np.ndarray
    symbols: np.ndarray
    weights: np.ndarray
    returns: np.ndarray
    volatility: np.ndarray
    cover: float
    days_per_year: int

    @classmethod
    def of(cls, runs: Sequence[Labelled]) -> "_Panel | None":
        if not runs:
            return None
        days = np.unique(np.concatenate([run.days for run in runs]))
        if len(days) < _FEWEST_WEEKS * WEEK:
            return None
        held = [run.weights.any(axis=(0, 1)) for run in runs]
        symbols = np.unique(np.concatenate([run.symbols[kept] for run, kept in zip(runs, held, strict=True)]))
        weights, returns = np.zeros((2, len(days), 2, len(symbols)))
        for run, kept in zip(runs, held, strict=True):
            cells = np.ix_(np.searchsorted(days, run.days), NIGHT_AND_DAY, np.searchsorted(symbols, run.symbols[kept]))
            weights[cells] += run.weights[:, :, kept]

        volatility = np.full(returns.shape, np.nan)
        for real in dict.fromkeys(run.real for run in runs):  # A shuffle's folder holds only its own years.
            _, at, rows = np.intersect1d(days, real.days, return_indices=True)
            _, among, columns = np.intersect1d(symbols, real.symbols, return_indices=True)
            cells = np.ix_(rows, columns)
            by_day = np.nan_to_num(real.close[cells] / real.open[cells] - 1)
            by_night = (1 + real.returns[cells]) / (1 + by_day) - 1
            returns[np.ix_(at, NIGHT_AND_DAY, among)] = np.nan_to_num(np.stack([by_night, by_day], axis=1))
            volatility[np.ix_(at, NIGHT_AND_DAY, among)] = past_volatility(real)[cells][:, None]

        whole = slice(len(days) - len(days) % WEEK)
        cover = sum(len(run.days) for run in runs) / len(days)
        per_year = runs[0].real.rules.days_per_year
        return cls(days[whole], symbols, weights[whole], returns[whole], volatility[whole], cover, per_year)

    def p(self) -> float:
        return permutation_p(self.scores())

    def scores(self) -> np.ndarray:
        """Each week's positions at each week's returns."""
        weeks = len(self.days) // WEEK
        scaled = np.nan_to_num(self.returns / self.volatility)
        scores = self.weights.reshape(weeks, -1) @ scaled.reshape(weeks, -1).T
        return _without_lean_against_past(scores)

    def described(self, p: float, runs: str) -> Foresight:
        changes = (self.weights - self.weights.mean(axis=0)) / self.cover
        earned = pd.DataFrame((changes * self.returns).sum(axis=1), pd.DatetimeIndex(self.days), self.symbols)
        market = self.returns.sum(axis=2) / max(len(self.symbols), 1)
        yearly = estimate_mean(earned.sum(axis=1).to_numpy()).times(self.days_per_year)
        test = Test("permutation", yearly, p)
        return Foresight(test, runs, earned, np.vdot(changes.sum(axis=2), market), Permutations.of(self.scores()))


def _without_lean_against_past(scores: np.ndarray) -> np.ndarray:
    """The scores with any loss taken out that positions make at earlier weeks' returns, and not at later ones.

    An agent can know those earlier returns honestly, from a price level or its own gains. If it leans against them,
    as by taking profits, the permuted orders score badly, and the true one would look good.
    """
    week = np.arange(len(scores))
    is_past = np.sign(week[:, None] - week)
    contrast = is_past - is_past.mean(axis=0)
    lean = 2 * np.vdot(scores, contrast) / np.vdot(contrast, contrast)
    return scores - min(lean, 0.0) * (is_past > 0)
