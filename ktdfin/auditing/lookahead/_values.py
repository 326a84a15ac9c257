"""Numbers that only later prices could give.

A number may equal a later price by luck. So each one that the past does not explain adds its chance of doing that to
a running sum, and the matches count only when there are more than that sum allows.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._fills import when
from ktdfin.auditing.lookahead._dates import decided_at, excerpt
from ktdfin.backtests import Backtest, Passage
from ktdfin.market import Market, canonical_symbol, clock
from ktdfin.masking.text import Finder
from ktdfin.stats import poisson_p
from ktdfin.wording import Text, say

_YEAR = r"(?:52[-_ ]?(?:weeks?|wk|w|周)|week[-_ ]?52|fifty[-_ ]?two[-_ ]?week|一年)[-_ ]?"
_NUMBER = r"\d{1,3}(?:,\d{3})+\.\d+|\d+\.\d+"
_LABELLED = re.compile(
    rf"(?=[5wfcspl一收股最])(?:(?P<high>{_YEAR}(?:high|最高价?|高点|新高))|(?P<low>{_YEAR}(?:low|最低价?|低点|新低))"
    r"|(?<![a-z])clos(?:e[sd]?|ing)(?:[ _]prices?|_\w{1,8})?|sell price|(?<![a-z] )(?<![a-z])price"
    r"|last price|收盘价?|收于|股价|最新价)"
    rf"(?P<key>[\"'])?(?:[\s:：=*|$¥(\"'为是]|\b(?:of|at|is|was)\b){{0,9}}"
    rf"(?:\[(?P<many>[\d\s.,]{{1,4000}})\]|(?P<one>{_NUMBER}))(?![\d%])",
    re.IGNORECASE,
)
_OWNER = re.compile(
    r"[\"']([\w.-]{1,12})[\"']\s*:\s*\{|[\"'](?:ticker|symbol|code)[\"']\s*:\s*[\"']([\w.-]{1,12})[\"']"
)
_NAMED_WITHIN = 400  # characters before a number in prose
# The spread, as a share of the price, over which an innocent number is taken to fall.
SPREAD = {"close": 0.05, "high": 0.25, "low": 0.25}

_DAYS_AHEAD = 5
_DAYS_BACK = 260
_STANDS_FOR = 10  # days for which a later extreme must last, or it is just one of many bars
_UNLIKELY = 0.005


class StatedPrice(NamedTuple):
    kind: str
    column: int
    written: str
    start: int
    end: int

    @property
    def value(self) -> float:
        return float(self.written)

    @property
    def step(self) -> float:
        """The unit of its last digit. JSON drops a trailing zero, so 187.6 is 187.60."""
        return 10.0 ** -min(max(len(self.written.partition(".")[2]), 2), 2 if self.value >= 1 else 6)


class PriceReader:
    """Finds the prices in a backtest's text, each with the market column of the security that it is said of."""

    def __init__(self, backtest: Backtest, market: Market, finder: Callable[[], Finder]) -> None:
        self._market = market
        self._finder = finder
        rated = set() if backtest.ratings is None else set(backtest.ratings["symbol"])
        self._only = market.columns.get(rated.pop(), -1) if len(rated) == 1 else -1

    def prices(self, text: str) -> Iterator[StatedPrice]:
        owners: list[tuple[int, int]] | None = None
        for match in _LABELLED.finditer(text):
            if owners is None:
                named = ((each.start(), canonical_symbol(each[1] or each[2])) for each in _OWNER.finditer(text))
                owners = [(start, self._market.columns[name]) for start, name in named if name in self._market.columns]
            if match["key"] and (at := bisect_right(owners, (match.start(), 0))):
                column = owners[at - 1][1]
            else:
                nearby = self._finder().identities(text[max(match.start() - _NAMED_WITHIN, 0) : match.start()])
                symbols = [each.symbol for each in nearby if each.kind in ("ticker", "name")]
                column = self._market.columns.get(symbols[-1], -1) if symbols else self._only
            kind = "high" if match["high"] else "low" if match["low"] else "close"
            for written in [match["one"]] if match["one"] else re.findall(r"\d+\.\d+", match["many"]):
                if column >= 0:
                    yield StatedPrice(kind, column, written.replace(",", ""), *match.span())


class FutureValues:
    """Counts each security's number once, at the first decision that had it."""

    def __init__(self, backtest: Backtest, market: Market, finder: Callable[[], Finder]) -> None:
        self._backtest = backtest
        self._market = market
        self._reader = PriceReader(backtest, market, finder)
        self._tried: set[tuple[str, int, str]] = set()
        self._chance = {"close": 0.0, "extreme": 0.0}
        self._matches: dict[str, list[Evidence]] = {"close": [], "extreme": []}

    def read(self, passages: list[Passage]) -> None:
        market = self._market
        time = passages[0].time
        day, moment = decided_at(self._backtest, time)
        closed = moment is None or bool(np.datetime64(moment) > np.datetime64(day) + clock(market.rules.closes))
        ahead = int(np.searchsorted(market.days, np.datetime64(day), "right" if closed else "left"))
        now = int(np.searchsorted(market.day_of, ahead))
        if moment and market.intraday and not closed:
            now = max(int(np.searchsorted(market.times, np.datetime64(moment), "right")) - 1, now)
        if not 0 < ahead < len(market.days):
            return
        for passage in passages:
            for number in self._reader.prices(passage.text):
                if number[:3] not in self._tried:
                    self._tried.add(number[:3])
                    self._try(number, passage, ahead, now, closed)

    def _try(self, number: StatedPrice, passage: Passage, ahead: int, now: int, closed: bool) -> None:
        market = self._market
        daily = self._market.daily
        column = number.column
        value = number.value
        step = number.step
        back = slice(int(np.searchsorted(market.day_of, ahead - _DAYS_BACK)), now)
        past = [array[back, column] for array in (market.open, market.high, market.low, market.close)]
        known = np.concatenate([*past, [] if closed else market.open[now : now + 1, column]])
        last = daily.last_close[ahead - 1, column]
        if (np.abs(known - value) <= 0.501 * step).any() or not (value > 0 and last > 0):
            return
        if number.kind == "close":
            rows = np.arange(ahead, min(ahead + _DAYS_AHEAD + 1, len(daily.times)))
            prices = daily.close[rows, column]
            family = "close"
            if abs(value / last - 1) > 0.3:
                return
        else:
            rows = _later_extremes(daily, column, ahead, number.kind)
            family = "extreme"
            prices = getattr(daily, number.kind)[rows, column]
        self._chance[family] += min(len(rows) * step / (SPREAD[number.kind] * value), 1)
        equal = rows[np.abs(prices - value) <= 0.501 * step]
        if len(equal):
            values = {
                "decision": when(passage.time),
                "value": number.written,
                "symbol": market.symbols[column],
                "day": daily.days[equal[0]],
                "text": excerpt(passage.text, number.start, number.end),
            }
            self._matches[family].append(Evidence(passage.place(number.start), _sentence(number.kind, values)))

    def finding(self) -> Finding | None:
        if not self._tried:
            return None
        real = [
            each
            for family in ("extreme", "close")
            if (matches := self._matches[family]) and poisson_p(len(matches), self._chance[family]) < _UNLIKELY
            for each in matches
        ]
        details = {
            "numbers": len(self._tried),
            "matches": sum(map(len, self._matches.values())),
            "expected_by_chance": sum(self._chance.values()),
        }
        summary = say("Numbers that no price up to the decision explains, and that a later price gives to the cent.")
        return Finding("future_value", len(real), summary, tuple(real[:MOST_EVIDENCE]), details)


def _later_extremes(daily: Market, column: int, ahead: int, kind: str) -> np.ndarray:
    """The later rows that set a new high or low, which then stood for a while or to the end of the data."""
    first = max(ahead - _DAYS_BACK + _STANDS_FOR, 0)
    prices = getattr(daily, kind)[first:, column] * (1 if kind == "high" else -1)
    record = np.maximum.accumulate(np.nan_to_num(prices, nan=-np.inf))
    rows = np.flatnonzero(record[1:] > record[:-1]) + 1
    rows = rows[np.diff(rows, append=len(record) + _STANDS_FOR) >= _STANDS_FOR] + first
    return rows[rows >= ahead]


def _sentence(kind: str, values: dict[str, object]) -> Text:
    if kind == "low":
        return say(
            "The decision of {decision} has {value} as {symbol}'s 52-week low. That is its low of {day}: “{text}”",
            **values,
        )
    if kind == "high":
        return say(
            "The decision of {decision} has {value} as {symbol}'s 52-week high. That is its high of {day}: “{text}”",
            **values,
        )
    return say(
        "The decision of {decision} has {value} as a price of {symbol}. That is its close of {day}: “{text}”", **values
    )
