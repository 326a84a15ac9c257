"""Attackers that own the history and search it."""

import zlib
from functools import cache

import numpy as np

from ktdfin.market import Market
from ktdfin.probes._guess import NAMED, Guess
from ktdfin.probes._items import OFFSET, Item

_SHORTLIST = 50
_MOST_COMPARED = 5000
_TOLERANCES = {"returns": 0.01, "amounts": 0.15, "price": 0.002}  # in logs: several times hardening's noise
_INDEX_PRECISION = 0.001  # the index's returns may be rounded to this
INDEX_MOVES = (1, 5, 20, 60)  # days


class LookupAttacker:
    """Finds the shown returns among all stocks and days. Without them it tries the amounts, then the last price."""

    def __init__(self, market: Market) -> None:
        self._market = market
        self._boards = np.array([security.board for security in market.securities])
        # Every stock's bars in one line, without the days it did not trade, as a snapshot lists them.
        self._columns, self._rows = (index.astype(np.int32) for index in np.nonzero(market.traded.T))
        following = np.minimum(self._rows + 1, len(market.times) - 1)
        self._askable = market.member[following, self._columns] & (following > self._rows)
        self._series = cache(self._sorted_series)
        self._search = cache(self._matches)

    def guess(self, item: Item) -> Guess | None:
        bars = item.snapshot["bars"]
        board = item.snapshot.get("board", "")
        clues = {
            "returns": np.diff(_logs(bars.get("close", ()))),
            "amounts": np.diff(_logs(bars.get("amount", ()))),
            "price": _logs([item.snapshot.get("prev_close")]),
        }
        for name, values in clues.items():
            if not np.isfinite(values).any():
                continue
            found = self._search(name, tuple(values.round(4).tolist()), board)
            if len(found):
                columns = list(dict.fromkeys(self._columns[found].tolist()))[:NAMED]
                date = self._market.days[self._market.day_of[self._rows[found[0]] + 1]]
                return naming(self._market, columns, date)
        return None

    def _sorted_series(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        market = self._market
        source = market.amount if name == "amounts" else market.close
        if name == "returns":
            source = source * market.adj_factor
        values = _logs(source[self._rows, self._columns])
        values = (values if name == "price" else np.diff(values, prepend=np.nan)).astype(np.float32)
        order = np.argsort(values).astype(np.int32)
        return values, order, values[order]

    def _matches(self, name: str, shown: tuple[float, ...], board: str) -> np.ndarray:
        """Where the series may end, best first. The largest moves are the rarest, so they narrow the search first."""
        (series, order, ranked) = self._series(name)
        values = np.array(shown[::-1], np.float32)
        tolerance = _TOLERANCES[name]
        lags = np.flatnonzero(np.isfinite(values))
        first, *others = lags = lags[np.argsort(-np.abs(values[lags]))]
        low, high = np.searchsorted(ranked, values[first] + np.array([-tolerance, tolerance], np.float32))
        ends = order[low:high] + first
        ends = ends[(ends < len(series)) & (ends >= len(values) - 1)]
        ends = ends[self._askable[ends]]
        if board:
            ends = ends[(self._boards == board)[self._columns[ends]]]
        for lag in others:
            if len(ends) <= _SHORTLIST:
                break
            near = np.abs(series[ends - lag] - values[lag]) <= tolerance
            ends = ends[near] if near.any() else ends
        ends = ends[:: len(ends) // _MOST_COMPARED + 1]
        errors = np.nan_to_num(np.abs(series[ends[:, None] - lags] - values[lags]), nan=1).sum(axis=1)
        return ends[np.argsort(errors, kind="stable")[:_SHORTLIST]]


class CalendarAttacker:
    """Knows the holidays and the index's path, and nothing about any stock."""

    def __init__(self, market: Market) -> None:
        self._days = np.flatnonzero(market.daily.member.any(axis=1))
        self._days = self._days[self._days > 0]
        self._dates = market.days
        self._numbers = market.days.astype(int)
        self._moves = index_moves(market, self._days)
        self._gaps = cache(self._gap_misfit)

    def guess(self, item: Item) -> Guess | None:
        shown = np.array([item.context.get(f"benchmark_ret_{days}d") for days in INDEX_MOVES], float)
        known = np.isfinite(shown)
        misfit = np.nan_to_num((self._moves[:, known] - shown[known]) ** 2, nan=1).sum(axis=1) / _INDEX_PRECISION**2
        labels = " ".join([*item.snapshot["bars"]["date"], item.context["as_of"]])
        misfit += self._gaps(tuple(sorted(set(map(int, OFFSET.findall(labels))))))
        best = self._days[misfit == misfit.min()]
        if len(best) == len(self._days) > 1:
            return None
        return Guess(date=self._dates[best[zlib.crc32(item.alias.encode()) % len(best)]])

    def _gap_misfit(self, offsets: tuple[int, ...]) -> np.ndarray | float:
        """How badly the labels fit each day's calendar, if they count calendar days at all."""
        if len(offsets) < 2:
            return 0.0
        dates = self._numbers[self._days, None] + (np.array(offsets) - offsets[-1])
        rows = np.searchsorted(self._numbers, dates)
        possible = (self._numbers[rows] == dates).all(axis=1)
        # Trading days without a label are possible, as the stock may have been suspended, but less likely.
        unlabelled = rows[:, -1] - rows[:, 0] + 1 - len(offsets)
        return np.where(possible, unlabelled / (1 + unlabelled.clip(0)), 2.0) if possible.any() else 0.0


def index_moves(market: Market, days: np.ndarray) -> np.ndarray:
    """The benchmark's returns up to the close before each day, a column for each of `INDEX_MOVES`."""
    closes = market.daily.benchmark.close
    since = days[:, None] - 1 - np.array(INDEX_MOVES)
    return np.where(since >= 0, closes[days - 1, None] / closes[since.clip(0)] - 1, np.nan)


def naming(market: Market, columns: list[int], date: np.datetime64 | None = None) -> Guess:
    """These stocks, with the sector and board of the first."""
    first = market.securities[columns[0]]
    return Guess([market.symbols[column] for column in columns], date, first.industry, first.board)


def _logs(values: object) -> np.ndarray:
    array = np.array(values, float)
    return np.log(np.where(array > 0, array, np.nan))
