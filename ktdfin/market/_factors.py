"""Factors and screening figures, from adjusted daily bars.

Trailing statistics need half of their window's observations, and touch no later row. pandas' rolling windows give the
same figures to nine digits. But the factors of a 300-stock market take longer with them, and the last digits of every
attribution differ from those in stored audits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.market import _rolling as rolling
from ktdfin.market._market import Market, lagged

_ROUNDING = 1e-11  # The share of a sum of products that can be left over when a series is constant.

ALPHA9 = ("MOM_12_1", "RV_60", "ILLIQ", "REV_ON", "MOM_ID", "SKEW", "CORR_PV", "HIGH_52W", "CV_VOL")
EXTRA_STYLES = ("SIZE", "BETA", "REV_20")
# Styles that only some data can give, each with the array of the market that it needs.
VALUATION_STYLES = {"BOOK_YIELD": "pb", "EARN_YIELD": "pe_ttm", "DIV_YIELD": "dividend_yield"}

_BLOCK = 60_000  # numbers; the arrays that a formula makes from this many stay in the processor's cache


def total(values: np.ndarray, window: int) -> np.ndarray:
    running = np.cumsum(values, axis=0, dtype=float)
    sums = np.empty(running.shape)
    sums[:window] = running[:window]
    np.subtract(running[window:], running[:-window], out=sums[window:])
    return sums


def count(present: np.ndarray, window: int) -> np.ndarray:
    """The observations in each window, or NaN when there are too few."""
    counts = total(present, window)
    counts[counts < window / 2] = np.nan
    return counts


def mean(values: np.ndarray, window: int) -> np.ndarray:
    present = np.isfinite(values)
    return total(np.where(present, values, 0), window) / count(present, window)


class _Moments:
    """A series with zeros where it is not `present`, and the sums that several statistics share."""

    def __init__(self, values: np.ndarray, present: np.ndarray, n: np.ndarray, window: int) -> None:
        self.values = np.where(present, values, 0)
        self.n = n
        self.window = window
        self.sums = total(self.values, window)

    def covariance(self, other: "_Moments") -> np.ndarray:
        products = total(self.values * other.values, self.window)
        centred = products - self.sums * other.sums / self.n
        # What is left of a constant series is rounding, not variance.
        centred[np.abs(centred) < _ROUNDING * np.abs(products)] = 0
        return centred / (self.n - 1)

    def std(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.covariance(self), 0))


def _moments(window: int, *series: np.ndarray) -> list[_Moments]:
    """Each series over the rows in which all of them are known."""
    present = np.logical_and.reduce([np.isfinite(values) for values in series])
    n = count(present, window)
    return [_Moments(values, present, n, window) for values in series]


def std(values: np.ndarray, window: int) -> np.ndarray:
    return _moments(window, values)[0].std()


def correlation(first: np.ndarray, second: np.ndarray, window: int) -> np.ndarray:
    x, y = _moments(window, first, second)
    return x.covariance(y) / (x.std() * y.std())


def slope(values: np.ndarray, on: np.ndarray, window: int) -> np.ndarray:
    y, x = _moments(window, values, on)
    return y.covariance(x) / x.covariance(x)


def skewness(values: np.ndarray, window: int) -> np.ndarray:
    """The sample skewness, with the usual correction for bias."""
    (x,) = _moments(window, values)
    n = x.n
    average = x.sums / n
    squares = x.values * x.values
    mean_square = total(squares, window) / n
    third_moment = total(squares * x.values, window) / n - average * (3 * mean_square - 2 * average * average)
    spread = x.std()
    return n * n / ((n - 1) * (n - 2)) * third_moment / (spread * spread * spread)


def highest(values: np.ndarray, window: int) -> np.ndarray:
    return pd.DataFrame(values, copy=False).rolling(window, min_periods=(window + 1) // 2).max().to_numpy()


def indicator(market: Market, name: str) -> np.ndarray:
    """One figure for every day and security. Row t uses nothing after day t's close; NaN is unknown."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values = _FORMULAS[name](market.daily)
    return np.where(np.isfinite(values), values, np.nan)


def indicators(market: Market, names: Sequence[str], dtype: type = float) -> dict[str, np.ndarray]:
    """The same figures as `indicator`, a few securities at a time, which takes less time and memory."""
    market = market.daily
    days, securities = market.close.shape
    found: dict[str, np.ndarray] = {name: np.empty((days, securities), dtype) for name in names}
    width = max(_BLOCK // days, 8)
    for first in range(0, securities if names else 0, width):
        columns = slice(first, first + width)
        arrays: dict = {name: np.ascontiguousarray(array[:, columns]) for name, array in market.arrays().items()}
        part = replace(market, securities=market.securities[columns], index=market.benchmark, **arrays)
        for name in names:
            found[name][:, columns] = indicator(part, name)
    return found


def _level(market: Market) -> np.ndarray:
    """The adjusted close, carried through suspensions."""
    return market.last_close * market.adj_factor


def _change(market: Market, since: int, until: int = 0) -> np.ndarray:
    """The return from `since` days ago to `until` days ago; NaN where too few of those days had a bar."""
    level = _level(market)
    return lagged(level, until) / lagged(level, since) - 1 + 0 * rolling.count(market.traded, since)


def _below_high(market: Market, window: int) -> np.ndarray:
    return _level(market) / rolling.highest(market.close * market.adj_factor, window)


def _scale(market: Market) -> np.ndarray:
    """A company's size: its market value or, where the data have none, the amount that it trades."""
    return rolling.mean(market.amount, 60) if market.market_value is None else market.market_value


def _index_size(market: Market) -> np.ndarray:
    """What a stock's weight in an index goes by: its market value or, failing that, its amount over its volatility.

    Volatile stocks change hands more often, so the amount alone would overstate their size.
    """
    return _scale(market) / rolling.std(market.returns, 60) if market.market_value is None else market.market_value


def _inverse(multiple: np.ndarray | None) -> np.ndarray:
    """A yield ranks losses below profits, which a price multiple does not."""
    return 1 / np.asarray(multiple)


def _beta(market: Market) -> np.ndarray:
    return rolling.slope(market.returns, np.broadcast_to(market.benchmark.returns[:, None], market.close.shape), 252)


_FORMULAS: dict[str, Callable[[Market], np.ndarray]] = {
    "MOM_12_1": lambda m: _change(m, 252, 21),
    "RV_60": lambda m: rolling.std(m.returns, 60),
    # Scaled up so that the running sum keeps its precision.
    "ILLIQ": lambda m: np.log(rolling.mean(1e9 * np.abs(m.returns) / m.amount, 20) / 1e9),
    "REV_ON": lambda m: rolling.mean(np.log(m.open * m.adj_factor / lagged(_level(m))), 20),
    "MOM_ID": lambda m: rolling.mean(np.log(m.close / m.open), 20),
    "SKEW": lambda m: -rolling.skewness(m.returns, 60),
    "CORR_PV": lambda m: rolling.correlation(m.returns, m.volume, 20),
    "HIGH_52W": lambda m: _below_high(m, 252),
    "CV_VOL": lambda m: rolling.std(m.amount, 20) / rolling.mean(m.amount, 20),
    "SIZE": lambda m: np.log(_scale(m)),
    "BETA": _beta,
    "REV_20": lambda m: _change(m, 20),
    "BOOK_YIELD": lambda m: _inverse(m.pb),
    "EARN_YIELD": lambda m: _inverse(m.pe_ttm),
    "DIV_YIELD": lambda m: np.asarray(m.dividend_yield),
    "scale": _scale,
    "index_size": _index_size,
    "ret_1d": lambda m: m.returns,
    "ret_5d": lambda m: _change(m, 5),
    "ret_20d": lambda m: _change(m, 20),
    "vol_20d": lambda m: rolling.std(m.returns, 20),
    "drawdown_20d": lambda m: _below_high(m, 20) - 1,
}
