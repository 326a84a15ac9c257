"""Deposits and withdrawals that a column states. They change the account's value, and are no return."""

import numpy as np
import pandas as pd

from ktdfin.backtests.tabular._sheet import Sheet

_DENSE = 0.8  # of the rows. A running total is seldom zero.
_FAR_SMOOTHER = 4  # times, in the sum of squared returns


def stated_transfers(sheet: Sheet) -> np.ndarray:
    """What each row pays in, less what it takes out."""
    return np.nan_to_num(sheet.numbers("deposit")) - np.abs(np.nan_to_num(sheet.numbers("withdrawal")))


def transfers_between(sheet: Sheet, values: pd.Series) -> np.ndarray:
    """The money paid in since each of the account's earlier `values`, which are indexed by the table's rows.

    The column may hold each day's transfer or the total so far. Beside a value per unit, it changes nothing.
    """
    nothing = np.zeros(len(values))
    if not sheet.first("deposit", "withdrawal"):
        return nothing
    stated = pd.Series(stated_transfers(sheet))
    so_far = stated.groupby(sheet.times).sum().cumsum()
    each = so_far[sheet.times[values.index]].diff().fillna(0).to_numpy()
    totals = stated[values.index].diff().fillna(0).to_numpy()
    if (stated != 0).mean() > _DENSE and totals.any() and roughness(values, totals) < roughness(values, each):
        each = totals
    return nothing if _FAR_SMOOTHER * roughness(values, nothing) < roughness(values, each) else each


def period_returns(values: pd.Series, transfers: np.ndarray) -> np.ndarray:
    """Each period's return, with its transfer made at its end. The first is 0."""
    return ((values - transfers) / values.shift() - 1).fillna(0).to_numpy()


def roughness(values: pd.Series, transfers: np.ndarray) -> float:
    return float(np.square(period_returns(values, transfers)).sum())
