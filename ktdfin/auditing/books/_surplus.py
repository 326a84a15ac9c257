"""What the stated value gains on the trades, beyond any one way of keeping an honest account.

An author may value the account at one of several moments of the day, and may count dividends or leave them out. One of
all those ways may give the last value by chance. An author keeps to one way, so it must give the earlier values too.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.auditing.books._ledger import (
    DAYS_TO_PAY,
    DIVIDEND_MARGIN,
    EQUITY_TOLERANCE,
    UNLISTED_FEES,
    dividends_credited,
    stated_equity,
)
from ktdfin.backtests import Books, dividends_due

_MOST_WITHHELD = 0.3  # of a dividend, as tax


class Surplus(NamedTuple):
    """How much more the stated value is than the trades give.

    Attributes
    ----------
    certain
        The money by which the last value is higher, whenever in its day it was taken.
    likely
        The return that is gained on the way of keeping the account that fits the stated values best.
    where
        The stated value at which the largest part of `likely` appears.
    """

    certain: float = 0.0
    likely: float = 0.0
    where: str = ""


class _DividendRule(NamedTuple):
    """What a source's way with dividends adds to our books by each stated day: as a rule, at least, and at most."""

    usual: np.ndarray
    least: np.ndarray
    most: np.ndarray


def stated_surplus(books: Books) -> Surplus:
    stated = stated_equity(books)
    if stated.empty:
        return Surplus()
    days = stated.index.to_numpy()
    moments = [stated["rebuilt"].to_numpy()]
    if stated["price_leeway"].any():
        moments += _usual_values(books, days)
    gaps = stated["equity"].to_numpy(float) - np.array(moments)
    gains = np.diff(_unexplained(books, days, gaps), prepend=0) / _capital_at_work(books, days)
    return Surplus(_certain(books, stated, gaps[:, -1]), float(gains.sum()), stated["where"].iloc[gains.argmax()])


def _certain(books: Books, stated: pd.DataFrame, last_gaps: np.ndarray) -> float:
    last = stated.iloc[-1]
    gap = max(float(last_gaps[0]), 0.0)
    if not last["price_leeway"]:
        return gap
    dividends = np.abs(dividends_due(books)).sum()
    misses = np.abs([last_gaps, last_gaps + dividends])
    if (misses <= EQUITY_TOLERANCE * abs(last["rebuilt"]) + (DIVIDEND_MARGIN - 1) * dividends).any():
        return 0.0
    # An account with nothing left to value has one worth after the day's trades.
    return max(gap - last["price_leeway"], 0.0) if books.shares[stated.index[-1] + 1].any() else gap


def _unexplained(books: Books, days: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The money by which each stated value exceeds the way of keeping the account that the fewest steps depart from.

    `gaps` has a row for each moment of valuation, and the first is that of our books.
    """
    tolerance = EQUITY_TOLERANCE * np.abs(books.equity[days + 1])
    fees = _unlisted_fees(books)[days]
    rules = _dividend_rules(books, days)
    ways = []
    for rule in rules:
        for gap in gaps:
            outside = gap - gap.clip(rule.least - fees, rule.most)
            if (np.abs(outside) <= tolerance).all():
                return np.zeros(len(days))
            departures = int((np.abs(np.diff(outside, prepend=0)) > tolerance).sum())
            ways.append((departures, gap - rule.usual))
    fewest, excess = min(ways, key=lambda way: way[0])
    if 2 * fewest <= len(days):
        return excess
    # No way fits, as when values are taken during trading hours. The closes and the most generous rule stand in.
    return gaps[0] - max(rules, key=lambda rule: rule.usual[-1]).usual


def _dividend_rules(books: Books, days: np.ndarray) -> list[_DividendRule]:
    """A source counts dividends as our books do, or none, or all: perhaps late, after tax, or reinvested."""
    due = dividends_due(books)
    received, owed = (np.cumsum(part.clip(min=0).sum(axis=1)) for part in (due, -due))
    eve = days - DAYS_TO_PAY.get(books.market.rules.name, 0) - 1
    surely_paid = (1 - _MOST_WITHHELD) * np.where(eve >= 0, received[eve.clip(min=0)], 0.0)
    received, owed = received[days], owed[days]
    reinvested = _reinvested(books, due)[days]
    ours = reinvested if books.backtest.ex_dates else np.cumsum(dividends_credited(books))[days]
    most = DIVIDEND_MARGIN * np.maximum(received, reinvested)
    same = np.zeros(len(days))
    return [
        _DividendRule(same, same, same),
        _DividendRule(-ours, -ours, -ours),
        _DividendRule(received - owed - ours, surely_paid - owed - ours, most - ours),
    ]


def _reinvested(books: Books, due: np.ndarray) -> np.ndarray:
    """At each close, the worth of the dividends so far if each bought more of its stock."""
    factors = books.take(books.market.adj_factor, 1.0)
    closes = books.marks[1:] * factors
    on_the_eve = books.marks[:-1] * factors / books.take(books.market.ex_ratio, 1.0)
    bought = np.divide(due, on_the_eve, out=np.zeros(due.shape), where=due != 0)
    return np.nansum(np.cumsum(bought, axis=0) * closes, axis=1)


def _unlisted_fees(books: Books) -> np.ndarray:
    """The most that a source which lists no fees may have paid by each day."""
    trades = books.trades
    traded = np.bincount(trades.day, np.abs(trades.quantity * trades.price), len(books.days))
    return np.cumsum(traded) * (0.0 if trades.fee.any() else UNLISTED_FEES)


def _usual_values(books: Books, days: np.ndarray) -> list[np.ndarray]:
    """The account after and before each day's trades: at the close, the open, the last close, or the fills' prices."""
    fill_prices = np.full(books.marks[1:].shape, np.nan)
    fill_prices[books.trades.day, books.trades.position] = books.trades.price
    fill_prices = fill_prices[days]
    closes = books.marks[days + 1]
    values = []
    for marks in (closes, books.take(books.market.open)[days], books.marks[days]):
        marks = np.where(np.isnan(marks), closes, marks)
        for prices in (marks, np.where(np.isnan(fill_prices), marks, fill_prices)):
            values += [books.cash[row] + (books.shares[row] * prices).sum(axis=1) for row in (days + 1, days)]
    return values


def _capital_at_work(books: Books, days: np.ndarray) -> np.ndarray:
    """The capital that a gain by each stated day is a return on, as it stood on the stated day before.

    A deposit adds to it as it would add units to a fund, so that later money does not dilute an earlier gain.
    A withdrawal takes nothing from it, or any rounding would be large beside an emptied account.
    """
    account = books.equity - books.paid_out
    before_transfer = account[1:] + np.diff(books.paid_out)
    has_money = (before_transfer > 0) & (account[1:] > 0)
    growth = np.divide(account[1:], before_transfer, out=np.ones(len(has_money)), where=has_money)
    first = account[np.argmax(account > 0)]
    capital = np.maximum.accumulate(first * np.cumprod(np.r_[1, growth])).clip(max=books.equity[0])
    return capital[np.r_[0, days[:-1] + 1]]
