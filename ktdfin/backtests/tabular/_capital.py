"""What an account began with, where its table does not say."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, Caveat
from ktdfin.backtests._books import rebuild_account
from ktdfin.backtests._ex_ratios import LARGEST_DIVIDEND
from ktdfin.backtests.tabular._actions import MOVES_SHARES, RowAction
from ktdfin.backtests.tabular._layouts import OWN_LAYOUT
from ktdfin.backtests.tabular._prices import locate
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.backtests.tabular._symbols import symbol_of
from ktdfin.market import Market, is_a_share
from ktdfin.wording import say

AMPLE = 1e12  # cash that pays for any trades, while the true amount is not yet known
_MATERIAL = 0.1  # of the money traded


def least_cash(backtest: Backtest) -> float:
    """The least starting cash that pays for every purchase, and backs every short position in full."""
    fills = backtest.fills
    spent = (fills["quantity"] * fills["price"] + fills["fee"]).fillna(0).to_numpy()
    if backtest.market is None:
        return float(np.cumsum(spent).max(initial=0))
    ample = float(np.abs(spent).sum()) + 1e9
    books = rebuild_account(replace(backtest, cash=ample))
    day = books.trades.day
    worth = books.shares * books.marks
    within = books.cash[day] - pd.Series(spent).groupby(day).cumsum().to_numpy()
    larger_side = np.maximum(worth.clip(0).sum(axis=1), -worth.clip(None, 0).sum(axis=1))
    outside = books.paid_out
    within -= np.minimum(outside[day], outside[day + 1])
    return float(ample - min(within.min(initial=ample), (books.equity - larger_side - outside)[1:].min(), ample))


def rounded_up(amount: float) -> float:
    """The round figure that someone who needed `amount` would have started with."""
    if amount < 0.01:
        return 0.0
    unit = 10.0 ** math.floor(math.log10(amount))
    coarse, fine = (math.ceil(amount / step - 1e-9) * step for step in (unit, unit / 10))
    return coarse if coarse <= 1.12 * amount else fine


def opening_shares(
    sheet: Sheet, rows: pd.DataFrame, market: Market | None, given: str | Mapping[str, float] | None
) -> dict[str, float]:
    """The shares held before the first row. A sale of shares never bought is of such shares, or else a short sale."""
    if isinstance(given, Mapping):
        return {symbol_of(str(symbol), market): float(shares) for symbol, shares in given.items()}
    listed = rows[rows["action"] == RowAction.OPENING].groupby("symbol")["quantity"].sum().to_dict()
    moves = rows[rows["action"].isin(MOVES_SHARES) & rows["quantity"].notna()]
    if listed or given == "none" or moves.empty:
        return listed
    stated = _from_balances(moves, sheet.table.has("reference"))
    lacking = _oversold(moves, market)
    lacking = lacking.drop(
        [*stated, *moves.loc[moves["action"] == RowAction.SHORT, "symbol"].unique()], errors="ignore"
    )
    if stated:
        sheet.note(say("The share balances show holdings from before the file: {names}.", names=some(stated)))
    if lacking.empty:
        return stated

    sold = moves[moves["symbol"].isin(lacking.index)].groupby("symbol")
    worth = lacking * sold["price"].first()
    traded = moves["money"].abs().sum()
    names = some(lacking.index)
    if given == "sold" or sheet.table.has("reference") or (moves["action"] == RowAction.SHORT).any():
        note = say("Shares sold but never bought are taken as held from before the file: {names}.", names=names)
        # Only what was sold is known, and people sell their winners.
        remedy = say("List all that was held with --opening SYMBOL=SHARES, or pass --opening none for short sales.")
        sheet.note(Caveat(note, remedy, doubt=bool(worth.sum() > _MATERIAL * traded)))
        return stated | lacking.to_dict()
    note = say("Sales of shares that were not held are taken as short sales: {names}.", names=names)
    remedy = say("Confirm it with --opening none, or pass --opening sold if they were held before the file begins.")
    unlikely = _unlikely_shorts(moves).reindex(lacking.index)
    unsure = bool(unlikely.mean() > 0.5 and worth[unlikely].sum() > _MATERIAL * traded)
    # A known backtester logs every trade from an empty account, which a broker's statement need not.
    is_whole_log = sheet.layout is not OWN_LAYOUT and not sheet.layout.partial_fills
    sheet.note(Caveat(note, remedy, doubt=unsure, minor=is_whole_log and not unsure, on_books=unsure))
    return stated


def _unlikely_shorts(moves: pd.DataFrame) -> pd.Series:
    """By symbol, whether an unmarked short sale is more likely a repeated row or the sale of an earlier holding.

    That is so if it comes after the first trade and is never covered, or if it is of an A-share, which few can borrow.
    """
    symbols = moves["symbol"]
    held = moves["quantity"].groupby(symbols).cumsum()
    is_covered = ((moves["quantity"] > 0) & (held - moves["quantity"] < -1e-6)).groupby(symbols).any()
    is_late = moves["time"].where(held < -1e-6).groupby(symbols).min() > moves["time"].iloc[0]
    return (is_late & ~is_covered) | is_covered.index.map(is_a_share).to_numpy(bool)


def _from_balances(moves: pd.DataFrame, trusted: bool) -> dict[str, float]:
    """From a column of the shares held after each trade, if it behaves like one."""
    if not moves["held"].count():
        return {}
    before = moves["held"] - moves.groupby("symbol")["quantity"].cumsum()
    by_day = before.groupby([moves["symbol"], moves["time"].dt.normalize()]).last().dropna().groupby(level=0)
    drift = by_day.diff().dropna()
    if not ((drift.abs() < 1e-6).mean() >= 0.8 if len(drift) else trusted):
        return {}
    first = by_day.first()
    return first[first > 1e-6].to_dict()


def _oversold(moves: pd.DataFrame, market: Market | None) -> pd.Series:
    """By symbol, the most shares sold beyond those bought, however ex-dates are counted."""

    def deficit(quantity: pd.Series) -> pd.Series:
        return -quantity.groupby(moves["symbol"]).cumsum().groupby(moves["symbol"]).min()

    plain = deficit(moves["quantity"])
    if market is None:
        return plain[plain > 1e-6]
    cells = locate(moves, market)
    base = market.adj_factor[max(cells.row.min() - 1, 0), cells.column]
    growth = pd.Series(np.nan_to_num(cells.take(market.adj_factor) / base, nan=1.0), moves.index)
    grown = deficit(moves["quantity"].where(moves["action"] != RowAction.BONUS, 0) / growth)
    bought = moves["quantity"].clip(lower=0).groupby(moves["symbol"]).max()
    split = growth.groupby(moves["symbol"]).max() > LARGEST_DIVIDEND
    return plain.where(~split, np.ceil(grown - 1e-6))[(plain > 1e-6) & (grown > 1e-6 + 0.002 * bought)]
