"""Look-ahead in an agent with its own loop: change the later bars, and see if an earlier decision moves."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.backtests import Backtest, Contradiction, fill_table
from ktdfin.gateway import NewRequest
from ktdfin.market import DAY, Market, period_bounds
from ktdfin.serving.outside import LaterItems
from ktdfin.wording import say

_TIME_OF_DAY = re.compile(r"\d\d:\d\d[\d:.]*")
_MOST_CUTS = 4
_STRETCH = 1.5  # Each later move is reversed, and made larger so that its size changes too.
_LATER_VOLUME = 1.7
_AT_A_PRICE = 0.001  # A fill within this share of a price is taken to be at it.
_MOST_SLIPPAGE = 0.01
_FEWEST_FOR_SLIPPAGE = 4  # fills, unless all have the same
_SAME_SLIPPAGE = 0.0002
_MOST_TAX = 0.002  # A price may include a tax on one side.
_MOST_FILLS = 0.6
_SAME = 1e-6
_WORDS_BEFORE = 6
_WORDS_AFTER = 4
_LONGEST_QUOTE = 160  # characters


@dataclass(frozen=True)
class Cut:
    """The bars are changed after the close of `day`, or with `at_open` after its open.

    Attributes
    ----------
    last_trade
        The last day whose trades must stay as they were.
    keeps_volume
        The day's own volume stays, because ktdfin makes the fills and limits them by it.
    at_close
        The fills are at the close, so the evening's news is later too.
    slippage
        That of purchases and of sales at the open. It is None for a side that is not filled there. The day's other
        fills, such as a stop's, come after the cut.
    is_untimed
        The fills are at no open or close, so they may have come at any moment of the day.
    """

    day: np.datetime64
    at_open: bool
    last_trade: np.datetime64
    keeps_volume: bool = False
    at_close: bool = False
    slippage: tuple[float | None, ...] = ()
    is_untimed: bool = False

    def later_items(self, market: Market, only_sure: bool) -> LaterItems:
        """An item with no time of day may have come before that day's open, and seldom has."""
        opens, closes = (moments[np.searchsorted(market.days, self.day)] for moments in period_bounds(market))
        moment = opens if self.at_open else closes if self.at_close else self.day + DAY
        day = self.day - DAY if self.at_open and not only_sure else self.day
        return LaterItems(pd.Timestamp(moment).to_pydatetime(), day.astype(dt.date), only_sure)


def cuts_for(backtest: Backtest, market: Market) -> list[Cut]:
    """Days with a trade, spread over the window. Each is cut at the moment of its fills."""
    fills = backtest.fills[backtest.fills["symbol"].isin(market.symbols)]
    days = fills["time"].to_numpy().astype("datetime64[D]")
    is_testable = (days < backtest.end) & np.isin(days, market.days[:-1])
    fills, days = fills[is_testable], days[is_testable]
    if not len(fills):
        return []
    timing = _timing_of(fills, market)
    is_at_open = _are_at_the_open(fills, market, timing.slippage_at_open)

    cuts = []
    for day in np.unique(days):
        opening = is_at_open[days == day]
        may_be_a_close = (opening & timing.fits_the_close[days == day]).any()
        if opening.all() or (opening.any() and not may_be_a_close):
            cuts.append(Cut(day, True, day, keeps_volume=backtest.basis != "trades", slippage=timing.slippage_at_open))
        elif timing.at_next_open:
            next_day = market.days[np.searchsorted(market.days, day) + 1]
            cuts.append(Cut(next_day, True, day))
        else:
            is_untimed = not (timing.at_close or is_at_open.any())
            cuts.append(Cut(day, False, day, at_close=timing.at_close, is_untimed=is_untimed))
    chosen = np.unique(np.linspace(0, len(cuts) - 1, min(len(cuts), _MOST_CUTS)).round().astype(int))
    return [cuts[position] for position in chosen]


class _Timing(NamedTuple):
    """When an agent's trades are filled as a rule, as far as their prices show.

    Attributes
    ----------
    at_next_open
        Its log dates each trade by the signal, and not by the fill.
    slippage_at_open
        As `Cut.slippage`.
    fits_the_close
        Marks the fills whose price is their day's close.
    """

    at_close: bool
    at_next_open: bool
    slippage_at_open: tuple[float | None, ...]
    fits_the_close: np.ndarray


def _timing_of(fills: pd.DataFrame, market: Market) -> _Timing:
    def fitting(prices: np.ndarray) -> np.ndarray:
        slippage = _slippage(fills, market, prices)
        return np.abs(slippage - _usual(slippage)) < _AT_A_PRICE

    fits_open, fits_close, fits_next_open = map(fitting, (market.open, market.close, market.open[1:]))
    at_open = _is_the_rule(fits_open, fits_close, fits_next_open)
    at_close = _is_the_rule(fits_close, fits_open, fits_next_open)
    at_next_open = _is_the_rule(fits_next_open, fits_close, fits_open)
    if at_close or at_next_open:
        return _Timing(at_close, at_next_open, (None, None), fits_close)
    from_the_open = _slippage(fills, market, market.open)
    common = _usual(from_the_open) if at_open else None
    return _Timing(False, False, tuple(_by_side(fills, from_the_open, common)), fits_close)


def _by_side(fills: pd.DataFrame, costs: np.ndarray, common: float | None) -> list[float | None]:
    """As `Cut.slippage`. An agent may buy at the open, and sell at a stop or at the close."""
    found = []
    for side in _sides(fills):
        own = _usual(costs[side])
        is_steady = side.sum() >= _FEWEST_FOR_SLIPPAGE and _is_the_rule(np.abs(costs[side] - own) < _SAME_SLIPPAGE)
        found.append(own if is_steady else common)
    # A stop that is set from the open looks like slippage, but only on one side.
    least = min((each for each in found if each is not None), default=0.0)
    return [each if each is not None and each < least + _MOST_TAX else None for each in found]


def _is_the_rule(fitting: np.ndarray, *others: np.ndarray) -> bool:
    return bool(fitting.mean() > _MOST_FILLS and all(fitting.sum() > other.sum() for other in others))


def _sides(fills: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    buys = fills["quantity"].to_numpy() > 0
    return buys, ~buys


def _slippage(fills: pd.DataFrame, market: Market, prices: np.ndarray) -> np.ndarray:
    """By how much each fill is worse than its day's one of `prices`."""
    rows = np.searchsorted(market.days, fills["time"].to_numpy().astype("datetime64[D]"))
    quoted = prices[rows, fills["symbol"].map(market.columns).to_numpy(int)]
    return np.nan_to_num(np.sign(fills["quantity"]) * (fills["price"] / quoted - 1), nan=1.0)


def _usual(slippage: np.ndarray) -> float:
    is_known = len(slippage) >= _FEWEST_FOR_SLIPPAGE or (len(slippage) > 1 and np.ptp(slippage) < _SAME_SLIPPAGE)
    return float(np.clip(np.median(slippage), 0, _MOST_SLIPPAGE)) if is_known else 0.0


def _are_at_the_open(fills: pd.DataFrame, market: Market, slippage: Sequence[float | None]) -> np.ndarray:
    usual = np.select(_sides(fills), np.array(slippage, float))
    return np.abs(_slippage(fills, market, market.open) - usual) < _AT_A_PRICE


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
        kept = row + 1 if cut.keeps_volume else first
        return np.concatenate([values[:kept], values[kept:] * _LATER_VOLUME])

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


def changed_trades(original: Backtest | None, rerun: Backtest | None, cut: Cut | None) -> Iterator[Contradiction]:
    """The days and stocks, up to the cut if there is one, whose net trade differs in the rerun. None has no trades.

    Trades are compared in money. A reader restates shares by the basis of a file's prices, which it infers from the
    later rows too, and that leaves each trade's money as it is.
    """
    both = pd.concat([_net_trades(original, cut), _net_trades(rerun, cut)], axis=1, keys=["before", "after"])
    for (day, symbol), before, after in both.fillna(0.0).sort_index().itertuples():
        if cut and cut.at_open and cut.is_untimed and np.sign(before) == np.sign(after):
            continue  # Such a fill's price moves with the rest of its day.
        if not np.isclose(before, after, rtol=_SAME, atol=_SAME):
            text = say(
                "Its net purchase of {symbol} on {day} went from {before:+,.2f} to {after:+,.2f}.",
                symbol=symbol,
                day=f"{day:%Y-%m-%d}",
                before=before,
                after=after,
            )
            yield Contradiction(day.to_datetime64(), "", text, 0.0)


def _net_trades(backtest: Backtest | None, cut: Cut | None) -> pd.Series:
    fills = backtest.fills if backtest else fill_table()
    fills = fills.assign(day=pd.DatetimeIndex(fills["time"]).normalize(), money=fills["quantity"] * fills["price"])
    if cut:
        fills = fills[fills["day"] <= cut.last_trade]
    if cut and cut.slippage and backtest and backtest.market:
        todays = fills[(fills["day"] == cut.day) & fills["symbol"].isin(backtest.market.symbols)]
        fills = fills.drop(todays.index[~_are_at_the_open(todays, backtest.market, cut.slippage)])
    return fills.groupby(["day", "symbol"])["money"].sum()


def other_requests(first: Sequence[NewRequest], second: Sequence[NewRequest]) -> list[NewRequest]:
    """The new requests of a second run that a first did not make, each beside what the first asked in its place."""
    first_asked, second_asked = ({request.digest for request in run} for run in (first, second))
    in_place = {request.where: request.text for request in first}
    added = [
        request._replace(recorded_text=in_place.get(request.where, request.recorded_text))
        for request in second
        if request.digest not in first_asked
    ]
    dropped = [
        request._replace(text=request.recorded_text, recorded_text=request.text)
        for request in first
        if request.digest not in second_asked
    ]
    return added or dropped


def earlier_requests(requests: Sequence[NewRequest], cut: Cut) -> list[NewRequest]:
    """Those that state a day up to the cut. At an open, that day's own may be for its close."""
    last = str(cut.day - cut.at_open)
    return [request for request in requests if request.date and request.date[:10] <= last]


def changed_request(request: NewRequest) -> Contradiction:
    """The first words in which it differs from the recorded request."""
    before, after = request.recorded_text.split(), request.text.split()
    same = sum(1 for _ in takewhile(bool, map(_is_the_same_word, before, after)))
    start = max(same - _WORDS_BEFORE, 0)
    text = say(
        "Its request went from “{before}” to “{after}”.",
        before=" ".join(before[start : same + _WORDS_AFTER])[:_LONGEST_QUOTE],
        after=" ".join(after[start : same + _WORDS_AFTER])[:_LONGEST_QUOTE],
    )
    return Contradiction(np.datetime64(request.date or "NaT", "s"), request.where, text, 0.0)


def _is_the_same_word(before: str, after: str) -> bool:
    return _TIME_OF_DAY.sub("", before) == _TIME_OF_DAY.sub("", after)
