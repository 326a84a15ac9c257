"""The bars that a shuffled market or a twin shows: one stock's moves, at another's price level and size.

Stored keys are turned back into bars by this module, so a change to its prices needs a new format number.
"""

import hashlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.market import CRYPTO, VENDOR_FIELDS, Benchmark, Market, cut, fill_forward, lagged

LOOK_BACK_DAYS = 254  # what the momentum factor needs on the window's first day

_PRICES = ("open", "high", "low", "close")
# A larger adjustment is a split. Its return is kept but not its fall in price, which could leave a cheap stock at
# a few ticks.
_LARGEST_DIVIDEND = 1.1
_SIZE_DAYS = 60  # as in the size factor
_FEN = 0.01


class Scales(NamedTuple):
    """What each security's real price, usual amount and market value are multiplied by."""

    price: np.ndarray | float = 1.0
    amount: np.ndarray | float = 1.0
    value: np.ndarray | float = 1.0


_UNSCALED = Scales()


def usual_amount(market: Market) -> np.ndarray:
    """The mean amount traded in a period, over the last `_SIZE_DAYS` days."""

    def make() -> np.ndarray:
        per_day = round(len(market.times) / len(market.days))
        return pd.DataFrame(market.amount).rolling(_SIZE_DAYS * per_day, min_periods=1).mean().ffill().to_numpy()

    return market.cached("usual amount", make)


def is_split(ex_ratio: np.ndarray) -> np.ndarray:
    return (ex_ratio < 1) | (ex_ratio > _LARGEST_DIVIDEND)


def digest_of(shown: Market) -> str:
    return hashlib.sha256(np.nan_to_num(shown.close).astype("<f8").tobytes()).hexdigest()[:16]


def rows_needed(rows: range, lag: int) -> range:
    """The rows of the real market behind the shown `rows`: from the bar before the earliest one that is borrowed."""
    return range(max(rows.start - lag - 1, 0), rows.stop)


def shown_market(
    real: Market, rows: range, start: int, lag: int, donors: np.ndarray, scales: Scales = _UNSCALED
) -> Market:
    """The market over `rows`, in which row t of each security shows row t - `lag` of its donor.

    Each stock has a bar exactly when it really had one. Its last close before row `start` is its real one, and so is
    its size then, apart from `scales`. A stock that lists later begins at its real first close.
    """
    # Nothing earlier is read, so the part of the market that is stored with a key gives the same bars as the whole.
    needed = rows_needed(rows, lag)
    real = cut(real, needed)
    rows = range(rows.start - needed.start, len(needed))
    start = start - needed.start

    here = slice(rows.start, rows.stop)
    traded = real.traded[here]
    borrow = _Borrower(np.array(rows) - lag, donors, traded)
    anchor = np.maximum(start - 1 - rows.start, traded.argmax(axis=0))

    def anchored(growth: np.ndarray, real_values: np.ndarray) -> np.ndarray:
        """The path with this growth from period to period, which has the real value in the anchor's row."""
        path = np.cumprod(growth, axis=0)
        columns = np.arange(path.shape[1])
        return path / path[anchor, columns] * real_values[rows.start + anchor, columns]

    moves = _moves(real, borrow)
    ex_ratio = borrow(real.ex_ratio, 1.0)
    ex_ratio[is_split(ex_ratio)] = 1
    previous_close = anchored(moves[-1] / ex_ratio, real.last_close * scales.price) / moves[-1]
    prices = _on_ticks(moves * previous_close, real)
    prices[:, ~traded] = np.nan
    if real.rules.price_limits:
        _hold_within_limits(prices, ex_ratio, moves, real, rows)
    bars = dict(zip(_PRICES, prices, strict=True))
    bars["high"] = prices.max(axis=0)
    bars["low"] = prices.min(axis=0)

    # A stock's usual amount follows its donor's, so it does not jump when the donor changes.
    usual = usual_amount(real)
    amount = anchored(borrow(_ratio(usual, lagged(usual)), 1.0), usual * scales.amount)
    amount *= borrow(_ratio(real.amount, usual), 1.0)
    mean_price = bars["close"] * borrow(_ratio(real.amount, real.volume * real.close), 1.0)
    mean_price = np.clip(mean_price, bars["low"], bars["high"])
    bars["volume"] = amount / mean_price
    if real.rules.name != CRYPTO.name:
        bars["volume"] = np.maximum(bars["volume"].round(), 1)
    bars["amount"] = (bars["volume"] * mean_price).round(2)

    value = real.market_value
    if value is not None:
        value = anchored(borrow(_ratio(value, lagged(value)), 1.0), value * scales.value)
    # A field that the real data lack stays unknown.
    known: dict[str, Any] = {name: np.where(np.isnan(getattr(real, name)[here]), np.nan, bars[name]) for name in bars}
    # Valuations and flags describe the real stock, and would give its real prices away.
    known |= dict.fromkeys(VENDOR_FIELDS)
    return replace(
        real,
        times=real.times[here],
        adj_factor=np.cumprod(ex_ratio, axis=0),
        member=real.member[here],
        index=real.index and _lagged_index(real.index, rows, start, lag),
        market_value=value,
        news=None,
        fundamentals=None,
        **known,
    )


class _Borrower:
    """Reads an array of the real market at each stock's donor and earlier row."""

    def __init__(self, source_rows: np.ndarray, donors: np.ndarray, traded: np.ndarray) -> None:
        self._cells = source_rows[:, None] * donors.shape[1] + np.maximum(donors, 0)
        self._has_bar = traded & (donors >= 0)

    def __call__(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        found = values.take(self._cells)
        return np.where(self._has_bar & np.isfinite(found), found, otherwise)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=(top > 0) & (bottom > 0))


def _moves(real: Market, borrow: _Borrower) -> np.ndarray:
    """The donor's open, high, low and close as multiples of its previous close, within the stock's own limit."""
    base = borrow(lagged(real.last_close) / real.ex_ratio, np.nan)
    prices = np.array([borrow(getattr(real, name), np.nan) for name in _PRICES])
    moves = np.nan_to_num(prices / base, nan=1.0)
    if not real.rules.price_limits or real.intraday:
        return moves
    limits = _limits(real)
    # A donor at its limit stays at the limit, or the agent could buy what nobody could.
    lowest, highest = _limit_prices(base, limits)
    moves = np.where(prices >= highest - _FEN / 10, 1 + limits, moves)
    moves = np.where(prices <= lowest + _FEN / 10, 1 - limits, moves)
    return np.clip(moves, 1 - limits, 1 + limits)


def _limits(market: Market) -> np.ndarray:
    return np.array([market.rules.price_limits.get(security.board, np.inf) for security in market.securities])


def _limit_prices(previous_close: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Rules.limit_prices` for whole arrays."""
    lowest, highest = (np.floor(previous_close * (1 + sign * limits) * 100 + 0.5 + 1e-7) / 100 for sign in (-1, 1))
    return np.maximum(lowest, _FEN), highest


def _on_ticks(prices: np.ndarray, real: Market) -> np.ndarray:
    if real.rules.name == CRYPTO.name:
        return np.maximum(prices.round(10), 1e-10)
    if real.rules.price_limits:
        return np.maximum(prices.round(2), _FEN)
    # US stocks under a dollar trade in hundredths of a cent.
    return np.where(prices < 1, np.maximum(prices.round(4), 1e-4), prices.round(2))


def _hold_within_limits(prices: np.ndarray, ex_ratio: np.ndarray, moves: np.ndarray, real: Market, rows: range) -> None:
    """Mend `prices` and `ex_ratio` in place.

    Limits count from the rounded close before, so mending one close can move the next day's limits. A stock's closes
    are therefore mended again until none changes, which takes a pass for each day of its longest run at a limit.
    """
    limits = _limits(real)
    at_highest = moves >= 1 + limits
    at_lowest = moves <= 1 - limits
    _, first_rows, day = np.unique(real.day_of[rows.start : rows.stop], return_index=True, return_inverse=True)
    closes = prices[-1].copy()

    def bases(stocks: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """By day: the last close before it, and the price from which its limits count."""
        last_close = lagged(fill_forward(closes[:, stocks]))[first_rows]
        return last_close, np.maximum((last_close / ex_ratio[:, stocks][first_rows]).round(2), _FEN)

    def held(field: int, stocks: np.ndarray | slice, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
        drawn, up, down = (each[field][:, stocks] for each in (prices, at_highest, at_lowest))
        bars = np.where(up, highest, np.where(down, lowest, drawn))
        # A stock's first bar has no close before it, and so no limit.
        return np.where(np.isnan(lowest), drawn, np.clip(bars, lowest, highest))

    unsettled = np.arange(len(limits))
    while len(unsettled):
        _, base = bases(unsettled)
        mended = held(-1, unsettled, *_limit_prices(base[day], limits[unsettled]))
        changed = (np.abs(mended - closes[:, unsettled]) > 0).any(axis=0)
        closes[:, unsettled] = mended
        unsettled = unsettled[changed]

    last_close, base = bases(slice(None))
    lowest, highest = _limit_prices(base[day], limits)
    for field in range(len(_PRICES)):
        prices[field] = held(field, slice(None), lowest, highest)
    ex_ratio[first_rows] = np.where(np.isnan(base), 1.0, last_close / base)


def _lagged_index(index: Benchmark, rows: range, start: int, lag: int) -> Benchmark:
    earlier = slice(rows.start - lag, rows.stop - lag)
    scale = index.close[start - 1] / index.close[start - 1 - lag]
    return replace(index, open=index.open[earlier] * scale, close=index.close[earlier] * scale, earlier=None)
