"""Real prices as arrays of normal scores, from which the studies build their scripted models."""

from functools import cache
from pathlib import Path

import numpy as np

from ktdfin import load_market
from ktdfin.market import indicator, parse_windows
from ktdfin.memory.recall import Survey
from ktdfin.stats import normal_scores

Rng = np.random.Generator

WINDOWS = {"csi300": "long", "sp500": "2024-01-01:2026-03-12"}  # the second is as much of `long` as its data hold


class World:
    """A market and its window. Arrays are months by stocks, unless they say otherwise.

    Attributes
    ----------
    first, last
        The market's rows on which each month begins and ends.
    lasting
        For each stock, whether it is a member throughout the window.
    future, index_future
        The normal scores of the month's returns, from its first open: of the stocks, and of the index.
    """

    def __init__(self, data: Path, name: str) -> None:
        self.market = load_market(data / name)
        self.windows = parse_windows([WINDOWS[name]], self.market)
        self.survey = Survey.over(self.market, self.windows, "month")
        self.first = np.array([month[0] for month in self.survey.periods])
        self.last = np.array([month[-1] for month in self.survey.periods])
        self.lasting = self.market.member[self.first[0] : self.last[-1] + 1].all(axis=0)
        self.industry_of = np.unique([each.industry for each in self.market.securities], return_inverse=True)[1]
        self._closes = self.market.last_close * self.market.adj_factor
        self._opens = self.market.open * self.market.adj_factor
        self.future = self.outcome(self.first, self.last)
        index = self.market.benchmark
        self.index_future = normal_scores((index.close[self.last] / index.open[self.first])[None])[0]
        self.figure = cache(self._figure)

    def outcome(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """A row for each span: the normal scores of the returns from its first open to its last close."""
        return self._ranked(self._closes[last] / self._opens[first], first)

    def past(self, days: int, rows: np.ndarray) -> np.ndarray:
        """For each of the market's `rows`, the normal scores of the returns over the days before it."""
        return self._ranked(self._closes[rows - 1] / self._closes[rows - 1 - days], rows)

    def noise(self, rng: Rng) -> np.ndarray:
        """A new draw for each stock in each month."""
        return rng.standard_normal(self.future.shape)

    def view_of_stocks(self, rng: Rng) -> np.ndarray:
        """One draw for each stock, the same in every month."""
        return np.broadcast_to(rng.standard_normal(self.future.shape[1]), self.future.shape)

    def view_of_industries(self, rng: Rng) -> np.ndarray:
        """One draw for each industry, the same for all its stocks and in every month."""
        return np.broadcast_to(rng.standard_normal(self.industry_of.max() + 1)[self.industry_of], self.future.shape)

    def _figure(self, name: str) -> np.ndarray:
        """The normal scores of an indicator, as it stood before each month."""
        return self._ranked(indicator(self.market, name)[self.first - 1], self.first)

    def _ranked(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(normal_scores(np.where(self.market.member[rows], values, np.nan)))


def blurred(truth: np.ndarray, ic: float | np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Scores whose correlation with the truth is `ic`."""
    return ic * truth + np.sqrt(1 - ic**2) * noise
