"""The same orders again, under the market's real rules and costs."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.analysis import Finding
from ktdfin.auditing._fills import DUST, Fills, rules_of
from ktdfin.auditing.books._execution import at_the_limit, halted, quoted
from ktdfin.backtests import LEDGER_BREAK, Backtest, after_delisting, rebuild, total_return
from ktdfin.exchange import Exchange, Order
from ktdfin.market import UNKNOWN, Rules
from ktdfin.wording import percent, say

_MOST_UNPRICED = 0.05  # of the money traded
_SAME_PRICE = 1e-4


class _Replay(NamedTuple):
    """The account's last value; each order's quantity and fee; their sequence; and why some were rejected or cut."""

    equity: float
    filled: np.ndarray
    fees: np.ndarray
    order: np.ndarray
    changed: Counter[str]


def return_before_costs(fills: Fills) -> float:
    """The return of the same orders with the source's own fees. Lots and cash, which costs disturb, bind none."""
    assert fills.books is not None
    free = replace(_rules(fills), buy_fee=0.0, sell_fee=0.0, min_fee=0.0, lot=0, board_minimums={}, long_only=False)
    return _replay(fills, free, _prices(fills, 0.0)[0]).equity / fills.books.equity[0] - 1


def _unpriced(fills: Fills) -> np.ndarray:
    assert fills.books is not None
    return np.isnan(fills.books.take(fills.books.market.last_close)[fills.day, fills.position])


def _replay(fills: Fills, rules: Rules, prices: np.ndarray) -> _Replay:
    books = fills.books
    backtest = fills.backtest
    assert books is not None
    market = books.market
    barred = {
        "no_price": _unpriced(fills) | ~(fills.price > 0),
        "non_trading_day": ~fills.daily.listed,
        "suspended": halted(fills) | after_delisting(books),
    }
    if fills.rules.price_limits:
        barred["price_limit"] = at_the_limit(fills)[0]
    reasons = np.select(list(barred.values()), list(barred), "")
    sizes = np.abs(fills.quantity) * np.fmin(fills.daily.of(market.volume) / np.maximum(fills.days_total, DUST), 1)
    # Fills with one time may be listed in any order. Sales that need none of the day's buys then go first.
    order = np.lexsort((fills.buying | (fills.held < fills.bought_today - DUST), fills.time))
    edges = np.searchsorted(fills.day[order], np.arange(len(books.days) + 1))
    arrays = (fills.daily.columns, fills.quantity, sizes, prices, fills.fee, fills.held, reasons)

    exchange = Exchange(market, backtest.cash, rules, dated=True)
    exchange.shares = {market.columns[symbol]: size for symbol, size in backtest.opening.items() if size}
    changed = Counter[str]()
    filled = np.zeros(len(fills))
    fees = np.zeros(len(fills))
    income = _income(fills)
    income_day = books.dates.searchsorted(income["time"].dt.normalize()).clip(max=len(books.days) - 1)
    received = np.bincount(income_day, income["cash"].to_numpy(), len(books.days))
    for day, period in enumerate(books.days):
        exchange.begin(period)
        exchange.cash += received[day]
        rows = order[edges[day] : edges[day + 1]]
        todays = zip(rows.tolist(), *(array[rows].tolist() for array in arrays), strict=True)
        for row, column, quantity, size, price, stated_fee, held, reason in todays:
            if quantity and not reason:
                reason, filled[row], fees[row] = _send(exchange, column, quantity, size, price, stated_fee, held)
            if reason:
                changed[reason] += 1
        exchange.end()
    return _Replay(exchange.equity, filled, fees, order, changed)


def real_rules(fills: Fills) -> Finding | None:
    """A measurement and no fault, so its count is 0. The agent's later orders stay as they were."""
    books = fills.books
    backtest = fills.backtest
    assert books is not None
    if not _can_be_replayed(fills, _unpriced(fills)):
        return None
    prices, repriced = _prices(fills, fills.rules.slippage)
    equity, filled, fees, order, changed = _replay(fills, _rules(fills), prices)
    table = backtest.fills.assign(quantity=filled, price=prices, fee=fees)
    table["leg"] = _legs(fills, repriced, prices)
    replayed = _with_fills(backtest, table.iloc[order[filled[order] != 0]], _income(fills))
    stated = total_return(books)
    real = equity / books.equity[0] - 1 if backtest.paid_out is None else total_return(rebuild(replayed).account)
    summary = say(
        "Under real rules and costs, the same orders would have returned {real} instead of {stated}.",
        real=percent(real, digits=2),
        stated=percent(stated, digits=2),
    )
    if percent(real, digits=2) == percent(stated, digits=2):
        summary = say("Real rules and costs would not have changed its return.")
    details = {
        "as_traded": float(stated),
        "total_return": float(real),
        "costs": float(-fees.sum() / books.equity[0]),
        "repriced": int(repriced.sum()),
        "rejected_or_cut": dict(changed.most_common()),
    }
    return Finding("real_rules", 0, summary, details=details, replayed=replayed)


def _can_be_replayed(fills: Fills, unpriced: np.ndarray) -> bool:
    """The market must price nearly everything, on the scale of the fills, and have rules."""
    market = fills.daily.market
    money = np.abs(fills.quantity * fills.price)
    if not len(fills) or money[unpriced].sum() > _MOST_UNPRICED * money.sum():
        return False
    if fills.rescaled.explained.any() and fills.rescaled.traded_price is None:
        return False
    has_rules = fills.rules.name != UNKNOWN.name or bool(fills.rules.buy_fee or fills.rules.lot)
    return has_rules and all(symbol in market.columns for symbol in fills.backtest.opening)


def _rules(fills: Fills) -> Rules:
    cash_binds = fills.backtest.cash_stated and not (fills.held < -DUST).any()
    rules = replace(fills.rules, long_only=cash_binds, max_weight=None)
    return replace(rules, lot=min(rules.lot, 1), board_minimums={}) if fills.backtest.partial_fills else rules


def _prices(fills: Fills, slippage: float) -> tuple[np.ndarray, np.ndarray]:
    """Each order's price, and whether that is its bar's open in place of a price that the bar did not offer."""
    assert fills.books is not None
    trades = fills.books.trades
    market = fills.books.market
    bar = quoted(fills)
    repriced = (bar.outside | bar.off_rule) & np.isfinite(bar.open)
    traded = fills.rescaled.traded_price
    prices = np.where(repriced, bar.open, fills.price if traded is None else traded)
    if slippage:
        # A fill in an auction may have paid some slippage already.
        auctions = [fills.daily.of(market.open), fills.daily.of(market.close)]
        quotes = np.select([trades.at_open & ~repriced, trades.at_close & ~repriced], auctions, prices)
        slipped = quotes * (1 + np.sign(fills.quantity) * slippage)
        prices = np.where(fills.buying, np.fmax(prices, slipped), np.fmin(prices, slipped))
    return prices, repriced


def _send(
    exchange: Exchange, column: int, quantity: float, size: float, price: float, stated_fee: float, held: float
) -> tuple[str, float, float]:
    """Why the order was rejected or cut, if it was, the quantity filled, and the fee.

    `held` is what the original fill left.
    """
    ours = exchange.shares.get(column, 0.0)
    capped = size < abs(quantity)
    # An order that reduced a position must not open the opposite one here, and one that closed it closes ours.
    if held * quantity <= DUST * abs(quantity):
        available = max(-ours if quantity > 0 else ours, 0.0)
        size = available if abs(held) <= DUST and not capped else min(size, available)
    if not size > 0:
        return "not_held", 0.0, 0.0
    done = exchange.fill(column, Order("", "BUY" if quantity > 0 else "SELL", shares=size), price)
    extra = max(stated_fee * abs(done.quantity / quantity) - done.fee, 0.0)
    exchange.cash -= extra
    cut = "volume" if capped else "below_lot" if abs(done.quantity) < size * (1 - 1e-9) else ""
    return done.note or cut, done.quantity, done.fee + extra


def _income(fills: Fills) -> pd.DataFrame:
    """The cash from outside trading. Ledger breaks are undone, and no dividend is paid twice."""
    books = fills.books
    changes = fills.backtest.adjustments
    assert books is not None
    kept = (changes["kind"] != LEDGER_BREAK) & (changes["quantity"] == 0)
    if (books.take(books.market.ex_ratio, 1.0) != 1).any():
        kept &= ~changes["kind"].astype(str).str.contains("dividend")
    return changes[kept]


def _legs(fills: Fills, repriced: np.ndarray, prices: np.ndarray) -> pd.Series:
    """A fill keeps its part of the day under slippage. A repriced one is at the open if its bar is the first."""
    assert fills.books is not None
    trades = fills.books.trades
    legs = fills.backtest.fills["leg"]
    if fills.rules.slippage:
        legs = legs.mask(trades.at_open, "open").mask(trades.at_close, "close")
    from_open = np.abs(prices / fills.daily.of(fills.books.market.open) - 1)
    at_days_open = from_open <= fills.rules.slippage + _SAME_PRICE
    return legs.mask(repriced, "within").mask(repriced & at_days_open, "open")


def _with_fills(backtest: Backtest, fills: pd.DataFrame, income: pd.DataFrame) -> Backtest:
    """The backtest as the exchange made it, which no longer has the source's own figures."""
    return replace(
        backtest,
        fills=fills.reset_index(drop=True),
        adjustments=income,
        ex_dates=rules_of(backtest).ex_dates,
        valuations=None,
        contradictions=(),
    )
