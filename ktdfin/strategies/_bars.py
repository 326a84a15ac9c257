"""The bars that a strategy is fed, and the ways in which they are altered."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market import Market, canonical_symbol, is_a_share

_PRICES = ("open", "high", "low", "close")
_MOST_BARS = 500_000
_VOLUME_JUMP = 30.0  # the altered future trades this many times more, or less, than usual
# Weekdays and leap years repeat after 28 years, between 1901 and 2099.
_CYCLE = np.timedelta64(28 * 365 + 7, "D")
# The altered future's first moves, as shares of the whole way. Some go back, because indicators divide by their sum.
_MOVES = np.array([5, 3, 2, -0.2, 2, 2, -0.2, 1.5, 1.5, -0.2, 1, 1, -0.2, 1, 1, -0.2, 1, 1, -0.2, 1])


@dataclass(frozen=True, eq=False)
class StrategyFeed:
    """One security's bars and the account that trades them. Days without a bar are left out.

    Prices are adjusted forwards from the first bar, which is at its traded price. So an ex-date is no loss, and no
    price depends on a later dividend or split, as it would in a series anchored at its end.

    Attributes
    ----------
    name
        What the strategy sees as the feed's name.
    rows, factor
        Each bar's row in the market, and its fed price over its traded price.
    minutes
        The length of a bar; 0 for daily bars.
    """

    market: Market
    symbol: str
    name: str
    rows: np.ndarray
    factor: np.ndarray
    times: np.ndarray
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    volume: np.ndarray
    minutes: int
    cash: float
    min_fee: float

    def __len__(self) -> int:
        return len(self.times)

    @property
    def board(self) -> str:
        return self.market.securities[self.market.columns[self.symbol]].board

    @property
    def smallest_order(self) -> float:
        rules = self.market.rules
        return rules.board_minimums.get(self.board, rules.lot) or 1

    def when(self, bar: int) -> str:
        return str(self.times[bar].astype("datetime64[m]" if self.minutes else "datetime64[D]")).replace("T", " ")

    def job(self, until: int | None = None, scout: int = 0, preload: bool = True) -> dict[str, Any]:
        """The request for a run that ends after bar `until`."""
        rules = self.market.rules
        return {
            "times": self.times.astype("datetime64[s]").astype("int64").tolist(),
            **{name: getattr(self, name).tolist() for name in (*_PRICES, "volume")},
            **{name: getattr(self, name) for name in ("name", "minutes", "cash", "min_fee")},
            "buy_fee": rules.buy_fee,
            "sell_fee": rules.sell_fee,
            "stake": self.smallest_order,
            "until": until,
            "scout": scout,
            "preload": preload,
        }

    def with_future(self, cut: int, direction: int, from_open: bool = False) -> "StrategyFeed":
        """After bar `cut`, prices run up (1) or down (-1) past all that the series holds, and then wander.

        Nothing of the real later bars survives: not their order, shapes or volumes. With `from_open`, bar `cut`
        itself is altered too, but for its open.
        """
        first = cut + (not from_open)
        count = len(self) - first
        random = np.random.default_rng([cut, direction + 1])
        way = np.log(2 * self.high.max() / self.low.min())
        moves = random.normal(0, 0.01, count)
        moves[: len(_MOVES)] = direction * way * _MOVES[:count] / _MOVES[:count].sum()
        start = self.open[cut] if from_open else self.close[cut]
        close = start * np.exp(np.cumsum(moves))
        opening = close * np.exp(-moves / 2)
        if from_open:
            opening[0] = start
        wick = 1 + random.uniform(0.001, 0.02, (2, count))
        usual = self.volume[: cut + 1].mean() or 1.0
        later = {
            "open": opening,
            "high": np.maximum(opening, close) * wick[0],
            "low": np.minimum(opening, close) / wick[1],
            "close": close,
            "volume": usual * _VOLUME_JUMP**direction * random.uniform(0.5, 1.5, count),
        }
        return self._with({name: np.r_[getattr(self, name)[:first], values] for name, values in later.items()})

    def with_future_scaled(self, cut: int, direction: int) -> "StrategyFeed":
        """A gentler alteration, for code that cannot digest the other: the real later bars at another level."""
        scale = np.where(np.arange(len(self)) > cut, 2.0**direction, 1)
        return self._with({name: getattr(self, name) * scale for name in (*_PRICES, "volume")})

    def renamed(self) -> "StrategyFeed":
        """Under another ticker. An A-share stays on its board, which an honest rule about limits or lots may read."""
        if is_a_share(self.symbol) and re.search(r"\d{3}", self.name):
            return replace(self, name=re.sub(r"\d(?=\d{0,2}\D*$)", lambda d: str((int(d[0]) + 3) % 10), self.name))
        return replace(self, name="asset_0042" if self.name != "asset_0042" else "asset_0043")

    def moved(self) -> "StrategyFeed":
        forwards = self.times[-1] + _CYCLE < np.datetime64("2100-01-01")
        return replace(self, times=self.times + _CYCLE if forwards else self.times - _CYCLE)

    def scaled(self, by: float) -> "StrategyFeed":
        """Prices and money times `by`. A power of two changes no rounding."""
        prices = {name: getattr(self, name) * by for name in _PRICES}
        return self._with(prices | {"cash": self.cash * by, "min_fee": self.min_fee * by})

    def without_first(self, count: int) -> "StrategyFeed":
        names = (*_PRICES, "volume", "times", "rows", "factor")
        return self._with({name: getattr(self, name)[count:] for name in names})

    def _with(self, changes: dict[str, Any]) -> "StrategyFeed":
        return replace(self, **changes)


def bar_minutes(market: Market) -> int:
    """The usual length of the market's bars; 0 for daily ones."""
    gaps = np.diff(market.times)[np.diff(market.day_of) == 0] / np.timedelta64(1, "m")
    return max(round(float(np.median(gaps))), 1) if len(gaps) else 0


def find_symbol(market: Market, text: str) -> str | None:
    """The market's symbol for a ticker in any spelling, or for a company's name."""
    symbol = canonical_symbol(text)
    if symbol in market.columns:
        return symbol
    name = text.strip()
    return next((security.symbol for security in market.securities if name and security.name == name), None)


def bars_of(
    market: Market,
    text: str,
    start: np.datetime64 | None = None,
    end: np.datetime64 | None = None,
    cash: float | None = None,
) -> StrategyFeed:
    """The security's bars from `start` to `end`, by default all of them."""
    symbol = find_symbol(market, text)
    if symbol is None:
        near = get_close_matches(canonical_symbol(text), market.symbols, 3) or market.symbols[:3]
        raise UsageError(f"{market.name} has no security {text!r}. Give `--symbol` one that it has: {', '.join(near)}.")
    if cash is not None and not 0 < cash < 1e15:
        raise UsageError(f"`--cash` is {cash}. Give the starting capital as a number above 0.")
    column = market.columns[symbol]
    first = market.days[0] if start is None else start
    last = market.days[-1] if end is None else end
    span = market.periods(first, last)
    rows = span.start + np.flatnonzero(market.close[span.start : span.stop, column] > 0)
    if not 2 <= len(rows) <= _MOST_BARS:
        raise UsageError(
            f"{symbol} has {len(rows):,} bars from {first} to {last}, and a strategy needs 2 to {_MOST_BARS:,}. "
            f"Change `--start` and `--end`."
        )
    factor = market.adj_factor[rows, column] / market.adj_factor[rows[0], column]
    close = market.close[rows, column]
    opening, high, low = (
        np.where(array[rows, column] > 0, array[rows, column], close)
        for array in (market.open, market.high, market.low)
    )
    high = np.maximum.reduce([high, opening, close])
    low = np.minimum.reduce([low, opening, close])
    return StrategyFeed(
        market,
        symbol,
        text.strip() if canonical_symbol(text) == symbol else symbol,
        rows,
        factor,
        market.times[rows],
        opening * factor,
        high * factor,
        low * factor,
        close * factor,
        np.nan_to_num(market.volume[rows, column]) / factor,
        bar_minutes(market),
        float(market.rules.cash if cash is None else cash),
        market.rules.min_fee,
    )
