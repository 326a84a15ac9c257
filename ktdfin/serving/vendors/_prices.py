"""What one run of an agent may see of a market."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ktdfin.market import Market, board_of, canonical_symbol, index_named, is_a_share, renamed_symbols
from ktdfin.serving.vendors._bars import Bars
from ktdfin.serving.vendors._ex_dates import splits_and_dividends

Adjustment = Literal["none", "forward", "backward"]
Kind = Literal["stock", "fund", "index"]

# The canonical symbols of each index, and of the funds that track it.
_INDEX_SYMBOLS = {
    "csi300": ("SH000300", "SZ399300"),
    "csi500": ("SH000905", "SZ399905"),
    "sse50": ("SH000016",),
    "csi1000": ("SH000852",),
    "sse": ("SH000001",),
    "sp500": ("^GSPC", "^SPX"),
    "nasdaq100": ("^NDX",),
    "dow30": ("^DJI",),
}
_FUND_SYMBOLS = {
    "csi300": ("SH510300", "SH510310", "SH510330", "SZ159919"),
    "csi500": ("SH510500",),
    "sse50": ("SH510050",),
    "csi1000": ("SH512100",),
    "sp500": ("SPY", "VOO", "IVV"),
    "nasdaq100": ("QQQ",),
    "dow30": ("DIA",),
}


@dataclass(frozen=True)
class Listing:
    """A security, fund or index with its bars up to the last day, of which it has at least one.

    `anchor` is the position of the bar whose prices forward adjustment leaves as they were traded.
    """

    symbol: str
    name: str
    kind: Kind
    bars: Bars
    anchor: int

    @property
    def forward_factor(self) -> np.ndarray:
        return self.bars.factor / self.bars.factor[self.anchor]

    def split_adjusted(self) -> Bars:
        """Prices, volumes and dividends in the anchor's shares, with the `factor` that is left for dividends."""
        bars = self.bars
        scale = bars.split_factor / bars.split_factor[self.anchor]
        return replace(
            bars.scaled(scale),
            volume=bars.volume / scale,
            shares=bars.shares / scale,
            dividend=bars.dividend * scale,
            factor=self.forward_factor / scale,
        )

    def adjusted(self, adjustment: Adjustment) -> Bars:
        """The bars adjusted by ratio: forward (qfq) to the anchor's prices, or backward (hfq) to the first bar's."""
        if adjustment == "none":
            return self.bars
        return self.bars.scaled(self.forward_factor if adjustment == "forward" else self.bars.factor)


class ServedPrices:
    """A market's daily bars up to `last_day`. Nothing that is served depends on a later bar or adjustment factor.

    Parameters
    ----------
    last_day
        The last day that is served, and the day that a vendor takes for today.
    adjusted_to
        The day whose traded prices forward adjustment keeps; by default `last_day`. No number of a bar up to this day
        depends on a bar after it.
    """

    def __init__(self, market: Market, last_day: np.datetime64, adjusted_to: np.datetime64 | None = None) -> None:
        self.market = market.daily
        self.last_day = last_day.astype("datetime64[D]")
        self.adjusted_to = self.last_day if adjusted_to is None else adjusted_to.astype("datetime64[D]")
        self.days = self.market.days[: np.searchsorted(self.market.days, self.last_day, side="right")]

    def find(self, spelling: str) -> Listing | None:
        """What any vendor's spelling of a symbol, or a former ticker, refers to. None without a bar by the last day."""
        symbol = canonical_symbol(spelling)
        if symbol == "SZ000300":  # A bare code that starts with 0 is read as Shenzhen's, but no stock has this one.
            symbol = symbol if symbol in self.market.columns else "SH000300"
        # Vendors write a class of shares as BRK-B, BRK.B or BRK/B.
        for variant in (symbol, *(symbol.replace(old, new) for old in "-./" for new in "-.")):
            if variant in self.market.columns:
                return self._security(self.market.columns[variant])
        renamed = renamed_symbols(self.market)
        if symbol in renamed:
            return self._security(self.market.columns[renamed[symbol]])
        return self._benchmark(symbol) if symbol in self.benchmarks else None

    def a_shares(self, boards: Container[str] | None = None) -> list[Listing]:
        """Every A-share that has a bar by the last day, in order of symbol. None stands for all boards."""
        symbols = sorted(filter(is_a_share, self.market.symbols))
        if boards is not None:
            symbols = [symbol for symbol in symbols if board_of(symbol) in boards]
        return [listing for symbol in symbols if (listing := self._security(self.market.columns[symbol]))]

    def calendar(self, start: np.datetime64 | None, end: np.datetime64 | None) -> tuple[np.ndarray, np.ndarray]:
        """The dates from `start` to `end`, and whether the market is open on each.

        The calendar starts with the data, and runs for a year after the last day. In that year every weekday is open.
        """
        first, last = self.market.days[0], self.last_day + 366
        dates = np.arange(first if start is None else max(start, first), (last if end is None else min(end, last)) + 1)
        return dates, np.where(dates > self.last_day, np.is_busday(dates), np.isin(dates, self.days))

    @cached_property
    def benchmarks(self) -> dict[str, Kind]:
        """The symbols that stand for the benchmark: its own, and those that agents use for the market as a whole."""
        keys = ["csi300", "sse"] if any(map(is_a_share, self.market.symbols)) else ["sp500"]
        own = self.market.index and index_named(self.market.index.name)
        if own:
            keys.append(own.key)
        kinds: dict[str, Kind] = {}
        for key in keys:
            kinds.update(dict.fromkeys(_INDEX_SYMBOLS.get(key, ()), "index"))
            kinds.update(dict.fromkeys(_FUND_SYMBOLS.get(key, ()), "fund"))
        return kinds

    def _security(self, column: int) -> Listing | None:
        market, security = self.market, self.market.securities[column].on(self.adjusted_to)
        arrays = (market.open, market.high, market.low, market.close, market.volume, market.amount, market.adj_factor)
        count = len(self.days)
        value = np.full(count, np.nan) if market.market_value is None else market.market_value[:count, column]
        bars = _bars(self.days, *(array[:count, column] for array in arrays), value)
        return self._listing(security.symbol, security.name or security.name_en or security.symbol, "stock", bars)

    def _benchmark(self, symbol: str) -> Listing | None:
        """The benchmark's level. It has no high or low beyond its open and close, and trades what its members do."""
        market, count = self.market, len(self.days)
        volume, amount = market.cached("members' trading", self._members_trading)
        opens, closes = market.benchmark.open[:count], market.benchmark.close[:count]
        factor, value = np.ones(count), np.full(count, np.nan)
        bars = _bars(self.days, opens, opens, opens, closes, volume[:count], amount[:count], factor, value)
        return self._listing(symbol, ticker_for(symbol), self.benchmarks[symbol], bars)

    def _members_trading(self) -> list[np.ndarray]:
        market = self.market
        return [np.nansum(values, axis=1, where=market.member) for values in (market.volume, market.amount)]

    def _listing(self, symbol: str, name: str, kind: Kind, bars: Bars) -> Listing | None:
        anchor = max(int(np.searchsorted(bars.days, self.adjusted_to, side="right")) - 1, 0)
        return Listing(symbol, name, kind, bars, anchor) if len(bars) else None


def ticker_for(symbol: str) -> str:
    """The plain spelling of a canonical symbol that most clients accept: 600519 for SH600519, and AAPL for AAPL."""
    return symbol[2:] if is_a_share(symbol) else symbol


def _bars(days: np.ndarray, *columns: np.ndarray) -> Bars:
    """The days with a close, from columns of open, high, low, close, volume, amount, factor and market value.

    Vendors leave no field empty. So a missing price is the close, and a missing volume is zero.
    """
    traded = columns[3] > 0
    opens, high, low, close, volume, amount, factor, value = (column[traded].astype(float) for column in columns)
    opens = np.where(opens > 0, opens, close)
    volume = np.nan_to_num(volume)
    # The level of a stored factor can depend on later ex-dates. Its ratios do not.
    factor = factor / factor[:1]
    ratio = factor / np.r_[factor[:1], factor[:-1]]
    pre_close = np.r_[opens[:1], close[:-1]] / ratio
    split, dividend = splits_and_dividends(ratio, pre_close)
    return Bars(
        days=days[traded],
        open=opens,
        high=np.fmax(high, np.maximum(opens, close)),
        low=np.fmin(low, np.minimum(opens, close)),
        close=close,
        pre_close=pre_close,
        volume=volume,
        amount=np.where(np.isfinite(amount), amount, volume * close),
        shares=np.where(value > 0, value / close, np.nan),
        factor=factor,
        split_factor=np.cumprod(split),
        split=split,
        dividend=dividend,
    )
