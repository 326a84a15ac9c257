"""The rows of a table of trades, as signed quantities and cash, oldest first."""

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Caveat
from ktdfin.backtests.tabular._actions import MOVES_SHARES, TRADES, TRANSFERS, RowAction, actions, unfilled
from ktdfin.backtests.tabular._basis import are_dated_by_signal
from ktdfin.backtests.tabular._fees import listed_fees
from ktdfin.backtests.tabular._sheet import LOT, Sheet, some
from ktdfin.backtests.tabular._transfers import stated_transfers
from ktdfin.market import Market
from ktdfin.tables import shown
from ktdfin.wording import say

_REPOS = r"(?:SH|SZ)(?:204\d{3}|1318\d\d)"
_SAMPLE = 200  # rows


def trade_rows(sheet: Sheet, market: Market | None) -> pd.DataFrame:
    """A row for each event. The index counts the table's rows.

    The columns are ``time``, ``symbol``, ``action``, ``quantity``, ``price``, ``fee`` and ``where``; ``money``, which
    is a trade's worth or else the cash that the row brings in; and the ``cash``, the ``nav`` and the shares ``held``
    that it states.
    """
    if sheet.tickers:
        return _from_wide(sheet, market)
    table = sheet.table
    does = actions(sheet)
    symbols = sheet.symbols(market)
    price = sheet.numbers("price")
    price[price == 0] = np.nan
    size, value = _sizes(sheet, price)
    net = sheet.numbers("net")

    acts = (np.nan_to_num(size) != 0) | (np.nan_to_num(value) != 0)
    if not np.isin(does, (*TRADES, RowAction.LONG, RowAction.UNKNOWN)).any() or _signs_decide(does, size):
        signed = np.where(_sold_by_sign(sheet, size, value, net), RowAction.SELL, RowAction.BUY)
        does = np.where(np.isin(does, (RowAction.BLANK, RowAction.LONG, RowAction.SHORT)), signed, does)
    does[does == RowAction.LONG] = RowAction.BUY
    does[pd.Series(symbols).isin(_repos(symbols)).to_numpy()] = RowAction.REPO
    does[sheet.totals(market)] = RowAction.BALANCE
    does[unfilled(table, table.has("filled"))] = RowAction.CANCELLED
    unread = (does <= RowAction.UNKNOWN) & acts & (symbols != "") & (np.isfinite(price) | (not table.has("net")))
    if unread.any():
        word = shown(table.text(sheet.first("side", "business") or "symbol")[np.argmax(unread)])
        sheet.refuse(unread, f"has the side {word}, which is neither a buy nor a sell. Write buy or sell there.")
    trading = np.isin(does, TRADES)
    blank = trading & np.isnan(size) & np.isnan(value) & (symbols != "")
    if not (table.has("status") and table.has("filled")):
        sheet.refuse(blank, "has no quantity. Fill it in, or remove the row.")
    are_orders = sheet.first("status", "filled")
    does[trading & (blank | (size == 0) | ~acts)] = RowAction.CANCELLED if are_orders else RowAction.IDLE
    trading = np.isin(does, TRADES)
    sheet.refuse(trading & (symbols == ""), "has a trade with no symbol. Fill it in, or remove the row.")
    sheet.refuse(trading & (price < 0), "has a negative price. Give the price that was paid.")
    if table.has("side") and not (size[does == RowAction.SELL] > 0).any() and (size[does == RowAction.BUY] > 0).any():
        sheet.refuse((does == RowAction.BUY) & (size < 0), "is a buy with a negative quantity. Correct one of the two.")

    away = np.isin(does, (RowAction.SELL, RowAction.SHORT, RowAction.SHARES_OUT))
    quantity = np.where(np.isin(does, (RowAction.BONUS, RowAction.OPENING)), size, np.where(away, -1, 1) * np.abs(size))
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.abs(value / size)
    # A statement rounds the mean price of an order, and its amount is exact.
    exact = np.isnan(price) | (table.has("value") & table.has("reference") & (np.abs(mean - price) <= 0.005))
    price = np.where(exact & (mean > 0) & np.isfinite(mean), mean, price)
    settled = trading & np.isnan(price) & (np.abs(net) > 0) & (np.abs(size) > 0)
    if settled.any():
        paid = np.abs(net) - np.sign(quantity) * listed_fees(sheet, trading, np.abs(net), net * np.nan)
        price[settled] = paid[settled] / np.abs(size[settled])
    worth = np.where(np.isnan(size), np.where(away, -1, 1) * np.abs(value), quantity * price)
    # A table with no column for amounts has a transfer's under its quantities or its prices.
    lone = np.fmax(np.abs(size), price)
    worth = np.where(
        np.isin(does, (RowAction.DEPOSIT, RowAction.WITHDRAWAL)) & (symbols == "") & ~(np.abs(worth) > 0) & (lone > 0),
        lone,
        worth,
    )
    rows = pd.DataFrame(
        {
            "time": sheet.times,
            "symbol": symbols,
            "action": does,
            "quantity": quantity,
            "price": price,
            "fee": np.where(trading, listed_fees(sheet, trading, worth, net), 0.0),
            "where": sheet.places,
            "money": np.where(trading, worth, _cash_moved(does, net, value, np.abs(worth))),
            "cash": sheet.numbers("cash"),
            "nav": sheet.numbers("nav"),
            "held": sheet.shares("held") if table.has("held") else np.nan,
        }
    )
    _note_left_out(sheet, rows)
    _doubt_currencies(sheet, trading)
    rows = _with_transfers(sheet, rows)
    if market:
        rows = _on_days_of_fills(sheet, rows, market.daily)
    return _oldest_first(sheet, _with_margin(sheet, rows[rows["action"] != RowAction.CANCELLED]))


def _on_days_of_fills(sheet: Sheet, rows: pd.DataFrame, market: Market) -> pd.DataFrame:
    """Move the trades to the next trading day if their prices are that day's."""
    priced = rows["action"].isin(TRADES).to_numpy() & rows["price"].notna().to_numpy()
    if not priced.any() or not are_dated_by_signal(rows.loc[priced, ["time", "symbol", "price", "money"]], market):
        return rows
    note = say(
        "The trades are dated by their signals: their prices are the next trading day’s, so they count on that day."
    )
    sheet.note(Caveat(note, doubt=False))
    sheet.is_dated_by_signal = True
    times = rows["time"].to_numpy()
    following = np.searchsorted(market.days, times.astype("datetime64[D]"), "right")
    moves = rows["action"].isin(TRADES).to_numpy() & (following < len(market.days))
    return rows.assign(time=np.where(moves, market.times[following.clip(max=len(market.days) - 1)], times))


def _with_transfers(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """A row of its own for each deposit or withdrawal that a column states, ahead of the row that states it."""
    if not sheet.first("deposit", "withdrawal"):
        return rows
    paid = pd.Series(stated_transfers(sheet), rows.index)
    if len(paid) > 2 and (paid > 0).all() and not paid.diff().dropna().all():
        in_order = paid[np.argsort(sheet.times, kind="stable")]
        paid = in_order.diff().fillna(in_order).sort_index()  # It is the total so far.
    is_transfer = rows["action"].isin(TRANSFERS)
    rows = rows.assign(money=rows["money"].mask(is_transfer & (paid != 0), paid))
    added = rows[(paid != 0) & ~is_transfer].assign(action=RowAction.TRANSFER, symbol="", fee=0.0)
    added = added.assign(money=paid[added.index], **dict.fromkeys(("quantity", "price", "cash", "nav", "held"), np.nan))
    return pd.concat([added, rows]).sort_index(kind="stable")


def _with_margin(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """Margin that is set aside is still the account's cash, if the stated cash follows the trades better with it."""
    if not (sheet.table.has("margin") and rows["cash"].count() > 1):
        return rows
    whole = rows.assign(cash=rows["cash"] + np.nan_to_num(sheet.numbers("margin"))[rows.index])
    if cash_misfit(whole) >= cash_misfit(rows):
        sheet.table.set_aside("margin")
        return rows
    sheet.note(say("The margin under {header} counts as cash.", header=shown(sheet.table.header("margin"))))
    return whole


def cash_misfit(rows: pd.DataFrame) -> float:
    """The money by which the stated cash fails to follow from row to row, whichever way the rows run."""

    def misfit(ordered: pd.DataFrame) -> float:
        implied = (ordered["cash"] - np.cumsum(cash_flows(ordered))).dropna()
        return float(implied.diff().abs().sum())

    return min(misfit(rows), misfit(rows[::-1]))


def cash_flows(rows: pd.DataFrame) -> np.ndarray:
    """What each row adds to the cash."""
    money = rows["money"].fillna(0).to_numpy()
    return np.where(rows["action"].isin(TRADES), -money, money) - rows["fee"].to_numpy()


def _from_wide(sheet: Sheet, market: Market | None) -> pd.DataFrame:
    grid = np.nan_to_num(sheet.grid())
    symbols = sheet.symbols(market)
    at, columns = np.nonzero(grid * (symbols != ""))
    size = grid[at, columns]
    rows = pd.DataFrame({"time": sheet.times[at], "symbol": symbols[columns], "where": sheet.places[at]})
    rows = rows.assign(action=np.where(size < 0, RowAction.SELL, RowAction.BUY), quantity=size, fee=0.0)
    # A day without trades is a day of the backtest too.
    days = pd.DataFrame({"time": sheet.times, "symbol": "", "where": sheet.places, "nav": sheet.numbers("nav")})
    rows = pd.concat([rows, days.assign(action=RowAction.BALANCE, fee=0.0)], ignore_index=True)
    rows = rows.sort_values("time", kind="stable")
    return rows.assign(price=np.nan, money=np.nan, cash=np.nan, held=np.nan)


def _repos(symbols: np.ndarray) -> pd.Series:
    distinct = pd.Series(pd.unique(symbols), dtype=object)
    return distinct[distinct.str.fullmatch(_REPOS)]


def _signs_decide(does: np.ndarray, size: np.ndarray) -> bool:
    """Beside signed quantities, long and short name the position and not the trade."""
    return not np.isin(does, (RowAction.BUY, RowAction.SELL, RowAction.UNKNOWN)).any() and bool((size < 0).any())


def _sold_by_sign(sheet: Sheet, size: np.ndarray, value: np.ndarray, net: np.ndarray) -> np.ndarray:
    """The sales of a table without sides: rows with a negative size, or else those that bring cash in."""
    sold = np.where(np.isnan(size), value, size) < 0
    if not sold.any() and (net < 0).any():
        return net > 0
    if not sold.any() and len(size) > 1 and not sheet.first("side", "business"):
        sheet.doubt(
            say("The table has no sides and no negative quantities, so every row is read as a purchase."),
            say("Add a column of sides, or name it with --columns side=HEADER."),
        )
    return sold


def _doubt_currencies(sheet: Sheet, trading: np.ndarray) -> None:
    if not sheet.table.has("currency"):
        return
    codes, names = sheet.table.categories("currency")
    currencies = list(filter(None, (names[code] for code in np.unique(codes[trading]))))
    if len(currencies) > 1:
        note = say("Trades in {names} are added up as if they were in one currency.", names=some(currencies))
        sheet.doubt(note, say("Save each currency’s trades in a file of its own."))


def _sizes(sheet: Sheet, price: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares and the money of each row, either of which may be missing."""
    role = sheet.first("filled", "quantity")
    if role is None and sheet.table.has("amount"):
        amount = sheet.numbers("amount")
        # Shares over a price in cents are next to never whole, and money over it is.
        is_money = _whole(amount / price) > 0.8 and min(_whole(amount), _whole(price)) < _whole(amount / price)
        # Fractions of a share show when they are sold again, for another sum.
        counts, sums = (_distinct(each[np.isfinite(price)][:_SAMPLE]) for each in (amount / price, amount))
        if (is_money or (counts < 0.8 * sums and _whole(amount) < 1)) and not sheet.first("value", "worth"):
            sheet.note(say("The column “amount” is read as money. --columns quantity=amount makes it shares."))
            return np.round(amount / price, 0 if is_money else 3), amount
        note = say("The column “amount” is read as shares. --columns value=amount makes it money.")
        sheet.note(note if sheet.first("value", "worth") else Caveat(note, doubt=False))
        return amount, sheet.numbers("value", "worth")
    value = sheet.numbers("value", "amount", "worth")
    if role is None:
        if not sheet.first("value", "worth"):
            sheet.table.require("quantity")
        sheet.note(say("The file gives no quantities, so each is the trade’s amount over its price."))
        return np.full(len(value), np.nan), value
    size = sheet.shares(role)
    with np.errstate(divide="ignore", invalid="ignore"):
        multiple = np.abs(value / (size * price))
    in_lots = np.abs(multiple / LOT - 1) < 0.02
    if in_lots.any():
        sheet.note(say("{n:,} quantities are in lots of 100 shares, as their amounts show.", n=int(in_lots.sum())))
    return np.where(in_lots, size * LOT, size), value


def _distinct(values: np.ndarray) -> int:
    return len({f"{abs(value):.5g}" for value in values[np.isfinite(values)]})


def _whole(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.mean(np.abs(values - values.round()) < 1e-3)) if len(values) else 0.0


def _cash_moved(does: np.ndarray, net: np.ndarray, value: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """The cash that rows other than trades bring in."""
    money = np.where(np.isnan(net), np.where(np.isnan(value), worth, value), net)
    money = np.where(np.isin(does, (RowAction.CHARGE, RowAction.WITHDRAWAL)) & ~(net < 0).any(), -np.abs(money), money)
    money = np.where(does == RowAction.WITHDRAWAL, -np.abs(money), money)
    # Without a net amount, the figures on these rows are the worth of shares.
    of_shares = np.isin(does, (RowAction.BONUS, RowAction.SHARES_IN, RowAction.SHARES_OUT, RowAction.IDLE)) | (
        does <= RowAction.UNKNOWN
    )
    return np.where(
        np.isin(does, (RowAction.OPENING, RowAction.BALANCE)), 0, np.where(of_shares, np.nan_to_num(net), money)
    )


def _note_left_out(sheet: Sheet, rows: pd.DataFrame) -> None:
    cancelled = rows[rows["action"] == RowAction.CANCELLED]
    if len(cancelled):
        first = cancelled["where"].iloc[0]
        sheet.note(say("Orders that were not filled are left out: {n:,}, from {where}.", n=len(cancelled), where=first))
    unknown = rows[(rows["action"] <= RowAction.UNKNOWN)]
    role = sheet.first("business", "side")
    if len(unknown) and role:
        words = some(filter(None, pd.unique(sheet.table.text(role)[unknown.index])))
        sheet.note(
            say("Rows of an unknown kind count with their cash alone: {n:,} ({words}).", n=len(unknown), words=words)
        )


def _oldest_first(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows in the order of the clock. Where balances are stated, they show which way the file runs."""
    times = rows["time"].to_numpy()
    days = times.astype("datetime64[D]")
    newest_first = len(rows) > 1 and (days[1:] <= days[:-1]).all() and times[0] > times[-1]
    if rows["cash"].count() > 1:
        forward, backward = (_as_booked(each) for each in (rows, rows[::-1]))
        if _continuity(forward) != _continuity(backward):
            newest_first = _continuity(backward) > _continuity(forward)
        rows = backward if newest_first else forward
    elif newest_first:
        rows = rows[::-1]
    if newest_first:
        sheet.note(say("The file lists the newest row first, so it is read from the end."))
    return rows.sort_values("time", kind="stable")


def _as_booked(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows by the clock, with their balances restated if those follow the file's own order within a day."""
    by_clock = rows.sort_values("time", kind="stable")
    by_file = rows.sort_values("time", kind="stable", key=lambda times: times.dt.normalize())
    if _continuity(by_file) <= _continuity(by_clock):
        return by_clock

    def running(ordered: pd.DataFrame) -> pd.DataFrame:
        moved = ordered["quantity"].where(ordered["action"].isin(MOVES_SHARES)).fillna(0)
        return pd.DataFrame({"cash": np.cumsum(cash_flows(ordered)), "held": moved.groupby(ordered["symbol"]).cumsum()})

    restated = by_file[["cash", "held"]] - running(by_file) + running(by_clock)
    return by_clock.assign(cash=restated["cash"], held=restated["held"])


def _continuity(rows: pd.DataFrame) -> int:
    return int((np.abs(np.diff(rows["cash"].to_numpy()) - cash_flows(rows)[1:]) < 0.02).sum())
