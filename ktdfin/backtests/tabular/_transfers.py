"""Deposits and withdrawals that a column states. They change the account's value, and are no return."""

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Caveat
from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.wording import say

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


def paid_out_by_day(times: pd.Series, amounts: pd.Series, most: float) -> pd.Series:
    """`Backtest.paid_out`, from the `amounts` paid in and the `most` that they ever came to."""
    paid_in = amounts.groupby(times.dt.normalize()).sum().cumsum()
    return pd.concat([pd.Series(most, paid_in.index[:1] - pd.Timedelta(days=1)), most - paid_in])


def time_weighted_note(amount: float) -> Caveat:
    note = say(
        "Deposits and withdrawals of {amount:,.2f} in all are no profit or loss, so the return is time-weighted.",
        amount=amount,
    )
    return Caveat(note, doubt=False)


def period_returns(values: pd.Series, transfers: np.ndarray) -> np.ndarray:
    """Each period's return, with its transfer made at its end. The first is 0."""
    return ((values - transfers) / values.shift() - 1).fillna(0).to_numpy()


def roughness(values: pd.Series, transfers: np.ndarray) -> float:
    return float(np.square(period_returns(values, transfers)).sum())
