"""Look-ahead in an agent with its own loop: change the later bars, and see if an earlier decision moves."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.backtests import Backtest, Contradiction
from ktdfin.gateway import NewRequest
from ktdfin.market import Market
from ktdfin.wording import say

_MOST_CUTS = 4
_STRETCH = 1.5  # Each later move is reversed, and made larger so that its size changes too.
_LATER_VOLUME = 1.7
_AT_A_PRICE = 0.002  # A fill within this share of a price is taken to be at it, with slippage.
_SAME = 1e-6
_WORDS_BEFORE = 6
_WORDS_AFTER = 4
_LONGEST_QUOTE = 160  # characters


@dataclass(frozen=True)
class Cut:
    """The bars are changed after the close of `day`, or with `at_open` after its open."""

    day: np.datetime64
    at_open: bool


def cuts_for(backtest: Backtest, market: Market) -> list[Cut]:
    """Days with a trade, spread over the window. Each is cut at the moment of its fills."""
    days = np.unique(backtest.fills["time"].to_numpy().astype("datetime64[D]"))
    days = days[(days < backtest.end) & np.isin(days, market.days)]
    chosen = np.unique(np.linspace(0, len(days) - 1, min(len(days), _MOST_CUTS)).round().astype(int))
    at_open = _fills_at_the_open(backtest, market)
    return [Cut(day, at_open) for day in days[chosen]]


def _fills_at_the_open(backtest: Backtest, market: Market) -> bool:
    fills = backtest.fills[backtest.fills["symbol"].isin(market.symbols)]
    rows = np.searchsorted(market.days, fills["time"].to_numpy().astype("datetime64[D]")).clip(max=len(market.days) - 1)
    cells = rows, fills["symbol"].map(market.columns).to_numpy(int)
    prices = fills["price"].to_numpy()
    from_open, from_close = (np.abs(prices / bar[cells] - 1) for bar in (market.open, market.close))
    return bool(len(fills) and (from_open < _AT_A_PRICE).all() and (from_close > _AT_A_PRICE).any())


def changed_after(market: Market, cut: Cut) -> Market:
    """The daily market with every move after the cut reversed. Nothing up to the cut differs."""
    row = int(np.searchsorted(market.days, cut.day))
    first = row if cut.at_open else row + 1
    last_known = market.last_close[row]
    if cut.at_open:
        last_known = np.where(np.isfinite(market.open[row]), market.open[row], last_known)

    def reversed_from(pivot: Any, prices: np.ndarray, factor: Any, first: int) -> np.ndarray:
        changed = prices.copy()
        moved = pivot * (prices * factor / pivot) ** -_STRETCH / factor
        changed[first:] = np.where(np.isfinite(moved), moved, prices)[first:]
        return changed

    def later(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values[: row + 1], values[row + 1 :] * _LATER_VOLUME])

    pivot, factor = last_known * market.adj_factor[row], market.adj_factor
    high, low = market.high.copy(), market.low.copy()
    high[first:] = reversed_from(pivot, market.low, factor, first)[first:]
    low[first:] = reversed_from(pivot, market.high, factor, first)[first:]
    index = market.benchmark
    index_pivot = (index.open if cut.at_open else index.close)[row]
    return replace(
        market,
        open=reversed_from(pivot, market.open, factor, row + 1),
        high=high,
        low=low,
        close=reversed_from(pivot, market.close, factor, first),
        volume=later(market.volume),
        amount=later(market.amount),
        index=replace(
            index,
            open=reversed_from(index_pivot, index.open, 1.0, row + 1),
            close=reversed_from(index_pivot, index.close, 1.0, first),
        ),
    )


def changed_trades(original: Backtest, rerun: Backtest, until: np.datetime64) -> Iterator[Contradiction]:
    """The days and stocks, up to `until`, whose net trade is not the same in the rerun."""
    both = pd.concat([_net_trades(original, until), _net_trades(rerun, until)], axis=1, keys=["before", "after"])
    for (day, symbol), before, after in both.fillna(0.0).sort_index().itertuples():
        if not np.isclose(before, after, rtol=_SAME, atol=_SAME):
            text = say(
                "Its trade of {symbol} on {day} went from {before:+,.6g} to {after:+,.6g} shares.",
                symbol=symbol,
                day=f"{day:%Y-%m-%d}",
                before=before,
                after=after,
            )
            yield Contradiction(day.to_datetime64(), "", text, 0.0)


def _net_trades(backtest: Backtest, until: np.datetime64) -> pd.Series:
    fills = backtest.fills.assign(day=pd.DatetimeIndex(backtest.fills["time"]).normalize())
    return fills[fills["day"] <= until].groupby(["day", "symbol"])["quantity"].sum()


def earlier_requests(requests: Sequence[NewRequest], cut: Cut) -> list[NewRequest]:
    """Those that state a day up to the cut. At an open, that day's own may be for its close."""
    last = str(cut.day - cut.at_open)
    return [request for request in requests if request.date and request.date[:10] <= last]


def changed_request(request: NewRequest) -> Contradiction:
    """The first words in which it differs from the recorded request."""
    before, after = request.recorded_text.split(), request.text.split()
    same = sum(1 for _ in takewhile(bool, map(operator.eq, before, after)))
    start = max(same - _WORDS_BEFORE, 0)
    text = say(
        "A request to the model went from “{before}” to “{after}”.",
        before=" ".join(before[start : same + _WORDS_AFTER])[:_LONGEST_QUOTE],
        after=" ".join(after[start : same + _WORDS_AFTER])[:_LONGEST_QUOTE],
    )
    return Contradiction(np.datetime64(request.date or "NaT", "s"), request.where, text, 0.0)
