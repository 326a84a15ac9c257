"""The splits, bonus shares and dividends of a table of trades, against those that the market had."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import LEDGER_BREAK, Backtest, Caveat, Contradiction
from ktdfin.backtests._books import Books, rebuild_account
from ktdfin.backtests._ex_ratios import declared_split, dividends_due
from ktdfin.backtests.tabular._actions import RowAction
from ktdfin.backtests.tabular._ex_dates import DIVIDENDS, PAID_WITHIN, SPLITS
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.wording import say

_DUST = 1e-6  # shares
_MARGIN = 1.05  # What is due is worked out from adjustment factors, which vendors round.
_ROUNDING = 1e-3  # of the holding's worth, for the same reason
_NOTHING_DUE = 0.1  # of a payment
_MATERIAL = 0.01  # of the largest sum invested


def with_ignored_splits_mended(sheet: Sheet, backtest: Backtest, emptied: set[str]) -> Backtest:
    """Restate, in real shares, the trades that close a position as if it had not been split.

    After a reverse split, they sell shares that do not exist. After any other, they could as well be a sale of a part,
    so that is only a doubt unless the source shows that it means the whole. `emptied` holds the places of the rows that
    state a holding of zero.
    """
    books = rebuild_account(replace(backtest, ex_dates=False))
    trades = books.trades
    splits = declared_split(books.take(books.market.ex_ratio, 1.0), books.market.rules)
    changes = backtest.adjustments[backtest.adjustments["quantity"] != 0]
    listed = set(zip(changes["time"].dt.normalize(), changes["symbol"], strict=True))
    closes_whole = sheet.table.has("trip") or not sheet.layout.ex_dates
    quantity = trades.quantity.copy()
    added = np.zeros(len(books.symbols))
    for day, position in np.argwhere(splits != 1).tolist():
        split = splits[day, position]
        symbol = books.symbols[position]
        own = np.flatnonzero(trades.position == position)
        earlier, later = own[trades.day[own] < day], own[trades.day[own] >= day]
        held = books.shares[day, position] + added[position] + (quantity[earlier] - trades.quantity[earlier]).sum()
        if abs(held) < _DUST or (books.dates[day], symbol) in listed:
            continue
        added[position] += held * (split - 1)
        rows = later[: _trades_that_ignore(abs(held), split, quantity[later] * np.sign(held))]
        if not len(rows):
            continue
        time, where = backtest.fills.iloc[rows[-1]][["time", "where"]]
        text = say(
            "{day}: a split made {held:,.10g} shares of {symbol} into {real:,.10g}, and the later trades ignore it.",
            day=f"{books.dates[day]:%Y-%m-%d}",
            held=abs(held),
            symbol=symbol,
            real=abs(held * split),
        )
        if split > 1 and not closes_whole and where not in emptied:
            note = say("{ignored} The other shares are taken as still held.", ignored=text)
            remedy = say("List the split as a row of its own, or run the backtest on adjusted prices.")
            sheet.note(Caveat(note, remedy, on_books=True))
            continue
        closing = rows[quantity[rows] * held < 0]
        opened = quantity[np.setdiff1d(rows, closing)].sum()
        real = quantity[closing] * (held * split + opened) / (held + opened)
        gained = float(((real - quantity[closing]) * trades.price[closing]).sum())
        quantity[closing] = real
        sheet.contradictions.append(Contradiction(time.to_datetime64(), where, text, gained, in_return=True))
    if np.array_equal(quantity, trades.quantity, equal_nan=True):
        return backtest
    return replace(backtest, fills=backtest.fills.assign(quantity=quantity))


def _trades_that_ignore(held: float, split: float, later: np.ndarray) -> int:
    """How many of the `later` trades of a long position count its shares as they were before the split."""
    unsplit = held + np.cumsum(later)
    closed = np.flatnonzero(np.abs(unsplit) < _DUST)
    count = closed[0] + 1 if len(closed) else len(later)
    if split > 1:
        return count if len(closed) and unsplit.min() > -_DUST else 0
    real = unsplit[:count] + held * (split - 1)
    return count if (real < -1).any() and unsplit[:count].min() > -_DUST else 0


def with_bonus_shares_checked(backtest: Backtest, are_in_prices: bool) -> Backtest:
    """Listed bonus shares that no ex-date gave become breaks in the ledger.

    With `are_in_prices`, the trades' prices are adjusted for splits and dividends, so none is due.
    """
    changes = backtest.adjustments
    listed = changes[(changes["kind"] == SPLITS) & (changes["where"] != "") & (changes["quantity"] != 0)]
    if listed.empty or not _knows_ex_dates(backtest):
        return backtest
    books = rebuild_account(backtest)
    due = np.abs(books.shares[:-1] * (books.take(books.market.ex_ratio, 1.0) - 1)) * (not are_in_prices)
    positions = pd.Index(books.symbols).get_indexer(listed["symbol"])
    kinds = changes["kind"].astype(object)
    for position, rows in listed.groupby(positions):
        if books.columns[position] < 0:
            continue
        days = _days_of(rows, books)
        # A broker may book a split as all the old shares out, and all the new ones in.
        received = rows["quantity"].groupby(days).sum().abs().cumsum()
        excess = received - _MARGIN * np.cumsum(due[:, position])[received.index] - 1
        unfounded = excess.index[excess > excess.shift(fill_value=0).clip(lower=0)]
        for day in unfounded:
            kinds[rows.index[days == day][-1]] = LEDGER_BREAK
    return replace(backtest, adjustments=changes.assign(kind=kinds))


def with_dividends_checked(sheet: Sheet, backtest: Backtest, rows: pd.DataFrame, are_in_prices: bool) -> Backtest:
    """Take out of the books what the listed dividends pay beyond those that the holdings earned.

    With `are_in_prices`, the trades' prices are adjusted for dividends, so nothing more is due.
    """
    listed = rows[(rows["action"] == RowAction.DIVIDEND) & rows["money"].notna()]
    if listed.empty or not _knows_ex_dates(backtest):
        return backtest
    books = rebuild_account(backtest)
    market = books.market
    due = np.cumsum(dividends_due(books).clip(min=0), axis=0) + _due_at_the_start(books)
    worth = np.abs(books.shares * books.marks)
    unfounded: dict[str, float] = {}
    unsure: dict[str, float] = {}
    if (listed["symbol"] == "").any():
        listed = listed.assign(symbol="")
    for symbol, payments in listed.groupby("symbol"):
        own = (books.symbols == symbol) | (not symbol)
        if (books.columns[own] < 0).any() or (symbol and symbol not in market.columns):
            continue
        rounding = _ROUNDING * worth[:, own].sum(axis=1).max()
        paid = 0.0
        for payment, day in zip(payments.itertuples(), _days_of(payments, books), strict=True):
            left = 0.0 if are_in_prices else max(due[day, own].sum() - paid, 0.0)
            if payment.money <= _MARGIN * left + rounding and paid <= _MARGIN * due[day, own].sum() + rounding:
                paid += payment.money
                continue
            excess = payment.money - (left if left > _NOTHING_DUE * payment.money else 0.0)
            paid += payment.money - excess
            # A statement does not show shares that were held before it begins and never traded.
            if backtest.partial_fills and (not symbol or _went_ex_lately(books, symbol, payment.time)):
                unsure[symbol] = unsure.get(symbol, 0.0) + excess
            elif excess > 0:
                unfounded[payment.where] = excess
                text = say(
                    "A dividend of {paid:,.2f} is listed, and the holdings had {due:,.2f} still to receive.",
                    paid=payment.money,
                    due=payment.money - excess,
                )
                time = payment.time.to_datetime64()
                sheet.contradictions.append(Contradiction(time, payment.where, text, excess, in_return=True))
    if sum(unsure.values()) > _MATERIAL * worth.sum(axis=1).max():
        note = say("The dividends are more than the known holdings earned: {names}.", names=some(unsure))
        sheet.note(Caveat(note, say("List all that was held with --opening SYMBOL=SHARES."), on_books=True))
    changes = backtest.adjustments
    taken = changes["where"].map(unfounded).where(changes["kind"] == DIVIDENDS).fillna(0.0).astype(float)
    return replace(backtest, adjustments=changes.assign(cash=changes["cash"] - taken))


def _knows_ex_dates(backtest: Backtest) -> bool:
    """Bars without adjustment factors cannot say what was paid."""
    return backtest.market is not None and bool((backtest.market.daily.ex_ratio != 1).any())


def _days_of(rows: pd.DataFrame, books: Books) -> np.ndarray:
    """Each row's day in the books. Some sources book a dividend on the eve of its ex-date."""
    return np.minimum(books.dates.searchsorted(rows["time"].dt.normalize()) + 1, len(books.days) - 1)


def _due_at_the_start(books: Books) -> np.ndarray:
    """The dividends that the opening holdings had earned, and may not have been paid yet."""
    first = books.days.start
    growth = books.market.ex_ratio[max(first - PAID_WITHIN, 0) : first, books.columns].prod(axis=0)
    return (books.shares[0] * books.marks[0] * (growth - 1)).clip(min=0)


def _went_ex_lately(books: Books, symbol: str, time: pd.Timestamp) -> bool:
    market = books.market
    row = int(np.searchsorted(market.times, time.to_datetime64(), "right"))
    return bool((market.ex_ratio[max(row - PAID_WITHIN, 0) : row + 1, market.columns[symbol]] != 1).any())
