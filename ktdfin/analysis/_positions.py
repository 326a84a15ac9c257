"""A backtest's holdings as weights, which can be scored by other returns than those that they earned."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ktdfin.attribution import money_at_work
from ktdfin.backtests import Books


@dataclass(frozen=True, eq=False)
class Positions:
    """A backtest's holdings as shares of each day's equity.

    Attributes
    ----------
    days, columns
        The rows of its daily market, and the columns of the securities that it ever held.
    weights
        Days by two by `columns`: what was held in the night before each day, and what from its open to its close.
    outside_index
        It bought a stock on a day when that was no member.
    """

    days: range
    columns: np.ndarray
    weights: np.ndarray
    outside_index: bool

    @classmethod
    def of(cls, books: Books) -> Self:
        priced = books.columns >= 0
        trades = books.trades
        held, bought = (np.nan_to_num(money / books.base[:, None])[:, priced] for money in money_at_work(books))
        cell = trades.day, trades.position
        long_buys = (trades.quantity > 0) & (books.shares[1:][cell] > 0) & priced[trades.position]
        member = books.market.member | ~books.market.member.any(axis=1, keepdims=True)
        # An order decided on a stock's last day in the index is filled on the day after.
        rows = books.days.start + trades.day[long_buys]
        columns = books.columns[trades.position[long_buys]]
        outside_index = not (member[rows, columns] | member[np.maximum(rows - 1, 0), columns]).all()
        return cls(books.days, books.columns[priced], np.stack([held, held + bought], axis=1), outside_index)

    @property
    def usual_weights(self) -> np.ndarray:
        """Each security's mean weight after the open."""
        return self.weights[:, 1].mean(axis=0)
