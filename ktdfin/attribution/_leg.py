"""One part of the day under a factor model: what the factors earned, and what is left of each stock's return."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ktdfin.attribution._exposures import all_rows, regression_weights, stored_type
from ktdfin.attribution._regression import FactorReturns, regress
from ktdfin.market import Market

_DAYS_AT_ONCE = 250  # A regression over all days would need a copy of every return.
VARIANCE_DECAY = 0.5 ** (1 / 63)  # In a forecast of risk, a day counts half as much as one a quarter later.
FEWEST_FOR_VARIANCE = 20  # days


class Loadings(NamedTuple):
    """Each stock's exposures by day. The factors are the market, the styles, then the industries.

    `beta` is None for an exposure of 1 to the market, and `codes` is None where industries are not modelled.
    """

    beta: np.ndarray | None
    styles: tuple[np.ndarray, ...]
    codes: np.ndarray | None
    industries: int

    def of_portfolio(self, weights: np.ndarray, rows: slice) -> np.ndarray:
        """Days by factors, from `weights` on every security in these rows of the market."""
        on_market = weights.sum(axis=1) if self.beta is None else np.einsum("ij,ij->i", weights, self.beta[rows])
        on_styles = [np.einsum("ij,ij->i", weights, scores[rows]) for scores in self.styles]
        on_industries = [] if self.codes is None else [group_sums(weights, self.codes, self.industries)]
        return np.column_stack([on_market, *on_styles, *on_industries])

    def times(self, by_factor: np.ndarray, rows: slice) -> np.ndarray:
        """For each security in these rows, the sum over factors of its exposure times that day's `by_factor`."""
        total = by_factor[:, :1] if self.beta is None else by_factor[:, :1] * self.beta[rows]
        for at, scores in enumerate(self.styles, 1):
            total = total + scores[rows] * by_factor[:, at, None]
        if self.codes is not None:
            total = total + by_factor[:, 1 + len(self.styles) :].take(self.codes, axis=1)
        return total


def group_sums(values: np.ndarray, codes: np.ndarray, groups: int) -> np.ndarray:
    """Each row's sum over the columns of each group."""
    cells = np.arange(len(values))[:, None] * groups + codes
    return np.bincount(cells.ravel(), values.ravel(), len(values) * groups).reshape(len(values), groups)


@dataclass(frozen=True, eq=False)
class Leg:
    """Close to close, or with `from_open` open to close. Each result is worked out when it is first needed.

    `given` are factor returns that were estimated on another market with the same bars.
    """

    market: Market
    loadings: Loadings
    from_open: bool
    given: FactorReturns | None = None

    def returns(self, at: slice | tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """The stocks' returns in some rows or cells; NaN without a bar."""
        market = self.market
        return market.close[at] / market.open[at] - 1 if self.from_open else market.returns[at]

    @cached_property
    def factors(self) -> FactorReturns:
        if self.given:
            return self.given
        days = len(self.market.times)
        if self.loadings.beta is not None:
            index = self.market.benchmark
            moves = index.close / index.open - 1 if self.from_open else index.returns
            return FactorReturns(np.nan_to_num(moves), np.empty((days, 0)), np.empty((days, 0)))
        weights = regression_weights(self.market)
        parts = []
        for start in range(0, days, _DAYS_AT_ONCE):
            rows = slice(start, start + _DAYS_AT_ONCE)
            styles = [scores[rows] for scores in self.loadings.styles]
            parts.append(regress(self.returns(rows), styles, weights[rows], self.loadings.codes))
        return FactorReturns(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def specific(self) -> np.ndarray:
        """Each stock's own return, which is NaN without a bar."""
        specific: np.ndarray = np.empty(self.market.close.shape, stored_type(self.market))
        for rows in all_rows(self.market):
            specific[rows] = self.specific_in(rows)
        return specific

    @cached_property
    def specific_variance(self) -> np.ndarray:
        """Row t is each stock's decaying mean of squared specific returns before day t.

        A stock with too few of them gets the mean of the others.
        """
        variance: np.ndarray = np.empty(self.market.close.shape, stored_type(self.market))
        squares, weight, days = np.zeros((3, variance.shape[1]))
        for rows in all_rows(self.market):
            for row, specific in enumerate(self.specific_in(rows), rows.start):
                enough = days >= FEWEST_FOR_VARIANCE
                known = squares[enough] / weight[enough]
                variance[row] = known.sum() / max(len(known), 1)
                variance[row, enough] = known
                traded = np.isfinite(specific)
                np.copyto(squares, VARIANCE_DECAY * squares + specific * specific, where=traded)
                np.copyto(weight, VARIANCE_DECAY * weight + 1, where=traded)
                days += traded
        return variance

    def specific_in(self, rows: slice) -> np.ndarray:
        by_factor = np.column_stack([part[rows] for part in self.factors])
        return self.returns(rows) - self.loadings.times(by_factor, rows)
