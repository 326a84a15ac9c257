"""Bring each symbol's stored history up to date, saving every one as it arrives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from ktdfin.market._symbols import is_a_share
from ktdfin.market.fetching._client import DataClient, RefusedError
from ktdfin.market.fetching._sources import (
    BAOSTOCK_BARS,
    NUMBERS,
    BarSource,
    Span,
    baostock_covers,
    baostock_day,
    history_from_baostock,
    market_sources,
    no_history,
    symbol_sources,
)
from ktdfin.market.fetching._store import Download, read_history, write_download

Progress = Callable[[str, int, int], None]

_MAX_UNANSWERED = 10  # members in a row
_DORMANT = pd.Timedelta(days=30)  # A former member without bars for this long is asked for only this often.
_SYMBOLS_PER_DAY = 5  # A whole market's day is a long reply, so it must save this many requests.
_LATE_DAYS = 3  # A hole this many trading days before the last row may still be filled.
_DAY = pd.Timedelta(days=1)


class BlockedError(Exception):
    """The sources stopped answering. The message gives their reasons."""


@dataclass
class Downloader:
    """Fetches the span for a data set's symbols. `members` are in it on the last day, so should have bars then.

    `refused` gathers the symbols that are left incomplete because a source did not answer, with the reasons.
    """

    client: DataClient
    span: Span
    members: Collection[str]
    refresh: bool
    refused: dict[str, str] = field(default_factory=dict)

    def download(self, symbols: Sequence[str], of_index: bool, progress: Progress) -> int:
        """Fetch the symbols that need it, and return how many did."""
        needed = []
        unflagged = []
        for symbol in symbols:
            stored = read_history(symbol)
            if self._needs_prices(symbol, stored):
                needed.append(symbol)
            elif baostock_covers(symbol) and not stored.through and len(unflagged_days(stored.table)):
                unflagged.append(symbol)
        self._fetch_prices(needed, symbols, of_index, progress)
        flagged = 0
        for done, symbol in enumerate(unflagged, 1):
            if BAOSTOCK_BARS.name not in self.client.down:
                flagged += self._update(symbol)
                progress("ST flags", done, len(unflagged))
        return len(needed) + flagged

    def download_former_holders(self, left: Mapping[str, pd.Timestamp]) -> None:
        """Ask the other sources for each member whose ticker has bars only from after it `left`.

        Those are another company's, so the member's own are stored apart, and end where the other's begin.
        """
        for symbol, last_day in left.items():
            newcomer = None if symbol in self.members else read_history(symbol).table
            if newcomer is None or newcomer.empty or newcomer.index[0] <= last_day:
                continue
            if not self._needs_whole(read_history(former_holder(symbol))):
                continue
            history = no_history()
            try:
                for source in symbol_sources(symbol):
                    if history.empty and source.name != newcomer["source"].iloc[0]:
                        reply = source.history(self.client, symbol, self.span)
                        history = reply.loc[self.span.start : newcomer.index[0] - _DAY]
            except RefusedError as error:
                self.refused[symbol] = str(error)
                continue
            write_download(former_holder(symbol), Download(history, f"{self.span.start:%Y-%m-%d}"))

    def _fetch_prices(self, needed: Sequence[str], symbols: Sequence[str], of_index: bool, progress: Progress) -> None:
        by_day = self._update_by_day(needed)
        queue = [symbol for symbol in needed if symbol not in by_day]
        waiting = set(queue)  # Nothing has come for these.
        unanswered = 0
        for done, symbol in enumerate(queue, len(by_day)):
            progress("Bars", done, len(needed))
            if self._update(symbol):
                waiting.remove(symbol)
                unanswered = 0
            elif of_index and symbol in self.members:
                unanswered += 1
            self._stop_if_blocked(symbols, waiting, unanswered)
        for symbol in [symbol for symbol in self.refused if symbol in waiting]:  # One more try, after the others.
            if self._update(symbol):
                waiting.remove(symbol)
            self._stop_if_blocked(symbols, waiting, 0)
        progress("Bars", len(needed), len(needed))

    def _stop_if_blocked(self, symbols: Sequence[str], waiting: Collection[str], unanswered: int) -> None:
        names = [source.name for source in market_sources(is_a_share(symbols[0]))]
        left = f"{len(waiting):,} of {len(symbols):,} symbols are left"
        reasons = [f"{name}: {self.client.down[name]}" for name in names if name in self.client.down]
        if waiting and len(reasons) == len(names):
            raise BlockedError("; ".join([*reasons, left]))
        # Some sites block with empty replies. Once most symbols are in, the rest are more likely unknown to them.
        if unanswered >= _MAX_UNANSWERED and 2 * len(waiting) > len(symbols):
            raise BlockedError("; ".join([*reasons, f"only empty replies for {unanswered} members in a row", left]))

    def _needs_prices(self, symbol: str, stored: Download) -> bool:
        history = stored.table
        if self._needs_whole(stored):
            return True
        if symbol not in self.members and stored.through:
            through = pd.Timestamp(stored.through)
            if history.empty or through - history.index[-1] > _DORMANT:
                return self.span.end - through > _DORMANT
        if history.empty:
            return True
        return len(_awaited_days(history, self.span.calendar, self.span.end)) + len(unadjusted_days(history)) > 0

    def _needs_whole(self, stored: Download) -> bool:
        return self.refresh or not stored.since or pd.Timestamp(stored.since) > self.span.start

    def _open_days(self, history: pd.DataFrame, source: BarSource) -> pd.DatetimeIndex:
        """The days for which a history lacks something that this source could give."""
        days = _awaited_days(history, self.span.calendar, self.span.end)
        if source.adjusts:
            days = days.union(unadjusted_days(history))
        if source.flags:
            days = days.union(unflagged_days(history))
        return days

    def _update(self, symbol: str) -> bool:
        """Ask the sources in turn until the history lacks nothing. Return whether any had bars."""
        stored = read_history(symbol)
        history = stored.table
        since = min(self.span.start, pd.Timestamp(stored.since or self.span.start))
        end = max([self.span.end, *history.index[-1:]])
        whole = self._needs_whole(stored) or history.empty
        sources = symbol_sources(symbol)
        refusals = {}
        found = False
        for source in sources:
            start = since
            if found or not whole:
                days = self._open_days(history, source)
                # A former member whose bars end early is delisted, and the next source would only say the same.
                settled = found and symbol not in self.members and unadjusted_days(history).empty
                if days.empty or settled:
                    continue
                start = _bar_before(history, days[0])
            try:
                reply = source.history(self.client, symbol, replace(self.span, start=start, end=end)).loc[since:]
            except RefusedError as error:
                refusals[source.name] = str(error)
                continue
            if len(reply):
                history = _merge(history, reply, self.refresh and not found)
                found = True
        self.refused.pop(symbol, None)
        # The other sources lack many delisted stocks, so their silence alone settles nothing.
        if found or sources[0].name not in refusals:
            covered = f"{since:%Y-%m-%d}" if found or history.empty else stored.since
            through = "" if sources[0].name in refusals else f"{end:%Y-%m-%d}"
            write_download(symbol, Download(history, covered, through))
        if refusals and (history.empty or history.index[-1] < self.span.end):
            self.refused[symbol] = "; ".join(refusals.values())
        return found

    def _update_by_day(self, symbols: Sequence[str]) -> set[str]:
        """Add the last few days from baostock's table of the whole market. Return the symbols that this completed."""
        calendar = self.span.calendar[self.span.calendar <= self.span.end]
        most_days = min(len(symbols) // _SYMBOLS_PER_DAY, len(calendar) - 1)
        lacking = {}  # how many of the latest days each symbol lacks, if it lacks nothing else
        for symbol in filter(baostock_covers, symbols):
            stored = read_history(symbol)
            if not (self._needs_whole(stored) or stored.table.empty):
                last = stored.table.index[-1]
                count = int((calendar > last).sum())
                if 0 < count <= most_days and (self._open_days(stored.table, BAOSTOCK_BARS) > last).all():
                    lacking[symbol] = count
        if len(lacking) < _SYMBOLS_PER_DAY * max(lacking.values(), default=1):
            return set()
        try:
            rows = pd.concat(baostock_day(self.client, day) for day in calendar[-max(lacking.values()) :])
        except RefusedError:
            return set()
        completed = set()
        for symbol, own_rows in rows[rows["symbol"].isin(lacking)].groupby("symbol"):
            added = history_from_baostock(own_rows)[list(NUMBERS)].assign(source=BAOSTOCK_BARS.name)
            days = calendar[-lacking[symbol] :]
            if days.isin(added.index).all():
                stored = read_history(symbol)
                history = pd.concat([stored.table, added.loc[days[0] :]])
                write_download(symbol, Download(history, stored.since, f"{self.span.end:%Y-%m-%d}"))
                completed.add(symbol)
        return completed


def former_holder(symbol: str) -> str:
    """The name of the download of a company whose ticker another has taken."""
    return f"{symbol}-former"


# What a history lacks, and how a reply is added to it


def unadjusted_days(history: pd.DataFrame) -> pd.DatetimeIndex:
    """Days on which a dividend or split would go unseen."""
    return history["pre_close"][history["close"].notna()].iloc[1:].loc[lambda values: values.isna()].index


def unflagged_days(history: pd.DataFrame) -> pd.DatetimeIndex:
    """Days with a bar and no ST flag."""
    return history.index[history["close"].notna() & history["is_st"].isna()]


def _awaited_days(history: pd.DataFrame, calendar: pd.DatetimeIndex, last: pd.Timestamp) -> pd.DatetimeIndex:
    """Days up to `last` whose bars may yet come: holes shortly before the last row, and the day after it."""
    recent = calendar[(calendar > history.index[0]) & (calendar < history.index[-1])][-_LATE_DAYS:]
    days = recent.difference(history.index).union([history.index[-1] + _DAY])
    return days[days <= last]


def _bar_before(history: pd.DataFrame, day: pd.Timestamp) -> pd.Timestamp:
    """Where a request for `day` starts: the bar before it gives it a previous close."""
    earlier = history.index[history["close"].notna() & (history.index < day)]
    return earlier[-1] if len(earlier) else min(day, history.index[0])


def _merge(old: pd.DataFrame, new: pd.DataFrame, refresh: bool) -> pd.DataFrame:
    """Add a reply to a history.

    A source may correct its own rows. Another's it only completes, unless `refresh`: sources round differently, and
    a change of source should not revise the past.
    """
    if old.empty:
        return new
    if refresh:
        retracted = (old.index > new.index[0]) & (old.index < new.index[-1]) & ~old.index.isin(new.index)
        old = old[~retracted]
    stored = old.reindex(new.index)
    # The bar after one that was lacking had a previous close from further back.
    lacked = stored["close"][new["close"].notna()].isna()
    follows_lacked = lacked.shift(fill_value=False).reindex(new.index, fill_value=False)
    replaces = (stored["source"] == new["source"]) | follows_lacked | refresh
    days = old.index.union(new.index)
    return new[replaces].reindex(days).fillna(old).fillna(new)
