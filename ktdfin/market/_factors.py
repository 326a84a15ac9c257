"""Factors and screening figures, from adjusted daily bars."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ktdfin.market._market import Market, lagged
from ktdfin.stats import rolling

ALPHA9 = ("MOM_12_1", "RV_60", "ILLIQ", "REV_ON", "MOM_ID", "SKEW", "CORR_PV", "HIGH_52W", "CV_VOL")
EXTRA_STYLES = ("SIZE", "BETA", "REV_20")
# Styles that only some data can give, each with the array of the market that it needs.
VALUATION_STYLES = {"BOOK_YIELD": "pb", "EARN_YIELD": "pe_ttm", "DIV_YIELD": "dividend_yield"}

_BLOCK = 60_000  # numbers; the arrays that a formula makes from this many stay in the processor's cache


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
