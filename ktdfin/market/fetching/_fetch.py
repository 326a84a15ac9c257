"""Fetch or update a data set, and store it as a new version."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.errors import DataError, UnfinishedError, UsageError
from ktdfin.market._market import Market
from ktdfin.market._symbols import is_a_share
from ktdfin.market.fetching import _store as store
from ktdfin.market.fetching._client import DataClient, RefusedError
from ktdfin.market.fetching._downloads import (
    BlockedError,
    Downloader,
    Progress,
    former_holder,
    unadjusted_days,
    unflagged_days,
)
from ktdfin.market.fetching._members import membership, securities, todays_roster
from ktdfin.market.fetching._request import FETCHABLE, Day, FetchRequest, Wanted, parse_request
from ktdfin.market.fetching._sources import EXTRAS, Span, fetch_index
from ktdfin.market.fetching._store import Shortfalls
from ktdfin.storage import lock_file

DEFAULT_START = "2022-01-01"
LOOK_BACK_YEARS = 2  # The slowest factor needs 252 trading days, and the probe looks further back than that.
_LONGEST_WAIT = 3600  # seconds
_INDEX_OVERLAP = pd.Timedelta(days=14)  # An update fills any hole in these days.

Histories = Mapping[str, pd.DataFrame]


@dataclass(frozen=True, repr=False)
class Fetched:
    """The result of a fetch.

    Attributes
    ----------
    name, version
        ``name`` loads the newest version, and ``name@version`` this one.
    downloaded
        How many symbols had to be asked for.
    sources
        The source of each symbol's latest bars.
    missing
        The members, or the symbols asked for, that have none.
    revised
        Each symbol whose past differs from the version before, with the first day that does.
    refused
        The symbols that lack bars and that a source did not answer for, with its reason. The next fetch asks again.
    """

    market: Market
    name: str
    version: int
    folder: Path
    changed: bool
    downloaded: int
    sources: Mapping[str, str]
    missing: tuple[str, ...]
    revised: Mapping[str, str]
    refused: Mapping[str, str] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """One row per symbol."""
        symbols = sorted({*self.sources, *self.missing})
        rows = [(symbol, self.sources.get(symbol), self.revised.get(symbol)) for symbol in symbols]
        return pd.DataFrame(rows, columns=["symbol", "source", "revised_from"])

    def __repr__(self) -> str:
        days = self.market.days
        counts = Counter(self.sources.values()).most_common()
        lines = [
            f"{self.name}, version {self.version}{'' if self.changed else ' (unchanged)'}: "
            f"{len(self.sources):,} securities, {days[0]} to {days[-1]}",
            f"Sources: {', '.join(f'{source} {count:,}' for source, count in counts)}",
            f"Symbols asked for this time: {self.downloaded:,}",
        ]
        if self.missing:
            lines.append(f"No bars: {', '.join(self.missing)}")
        for reason in dict.fromkeys(self.refused.values()):
            symbols = [symbol for symbol in self.refused if self.refused[symbol] == reason]
            lines.append(f"Not answered for, so run this again later: {', '.join(symbols)} ({reason})")
        if self.revised:
            lines.append(f"Revised: {', '.join(f'{symbol} from {day}' for symbol, day in self.revised.items())}")
            lines.append(f"The data as they were: --market {self.name}@{self.version - 1}")
        lines += [f"Note: {note}" for note in self.market.remarks[1:]]
        return "\n".join([*lines, f"Stored in {self.folder}", f"Use it with --market {self.name}"])


def fetch(
    what: Wanted,
    start: Day | None = None,
    end: Day | None = None,
    *,
    name: str | None = None,
    pause: float = 1.0,
    timeout: float = 30.0,
    refresh: bool = False,
    progress: Progress | None = None,
) -> Fetched:
    """Fetch an index's members or a list of symbols. The same call resumes a stopped fetch, or updates a finished one.

    `progress` is called with a stage's name, the steps done and the steps in all.
    """
    if not (0 <= pause <= _LONGEST_WAIT and 0 < timeout <= _LONGEST_WAIT):
        raise UsageError(
            f"`--pause` must be from 0 to {_LONGEST_WAIT} seconds, and `--timeout` above 0 and up to {_LONGEST_WAIT}."
        )
    request = _request(what, start, end, name)
    try:
        if_held = "Another fetch is running, and two at once invite a block. Wait for it to end."
        lock = lock_file(store.cache_folder() / ".lock", if_held)
    except UnfinishedError as error:
        advice = "Set KTDFIN_CACHE to a folder that can be written."
        raise UsageError(f"Cannot use the cache folder {store.cache_folder()}: {error.__cause__}. {advice}") from None
    with lock, closing(DataClient(pause, timeout, store.cache_folder())) as client:
        try:
            return _fetch(client, request, refresh, progress or (lambda stage, done, total: None))
        except (BlockedError, RefusedError) as error:
            raise UnfinishedError(
                f"The data sources are blocking this address or cannot be reached ({error}). Everything fetched so far "
                "is saved, and the same command resumes. A block can last hours: try later with a longer "
                f"`--pause`, or give `--market` your own files."
            ) from None


def fetch_market(
    what: Wanted, start: Day | None = None, end: Day | None = None, progress: Progress | None = None
) -> Market:
    """Run what `fetch_command` gives for the same arguments, and return the market."""
    return fetch(what, start, end, progress=progress).market


def find_fetched(what: Wanted, start: Day | None = None, end: Day | None = None) -> Market | None:
    """The market that `fetch_command`'s command has stored, or None. It uses no network and refuses no symbol."""
    try:
        reading = store.read_fetched(parse_request(what, start, end).name)
    except UsageError:
        return None
    return None if reading is None else reading.checked()


def _request(what: Wanted, start: Day | None, end: Day | None, name: str | None) -> FetchRequest:
    """A stored data set's name stands for what it was fetched with, and an update keeps its start."""
    words = [what] if isinstance(what, str) else list(what)
    stored = store.versions(words[0]) if len(words) == 1 and words[0] not in FETCHABLE else []
    if stored:
        name = name or words[0]
        words = stored[-1]["what"]
    request = parse_request(words, start, end, name)
    records = store.versions(request.name)
    if not request.start:
        request = replace(request, start=records[-1]["start"] if records else DEFAULT_START)
    if request.end and request.end < request.start:
        raise UsageError(f"`--end` {request.end} is before the start, {request.start}. Give an earlier `--start` too.")
    return request


def _last_finished_day(chinese: bool) -> str:
    """Sources give today's bar while it is still moving. They have the last by 18:00 in Shanghai, or 22:00 UTC."""
    return f"{datetime.now(UTC) - timedelta(hours=10 if chinese else 22):%Y-%m-%d}"


def _fetch(client: DataClient, request: FetchRequest, refresh: bool, progress: Progress) -> Fetched:
    start = pd.Timestamp(request.start)
    since = start - pd.DateOffset(years=LOOK_BACK_YEARS)
    until = min(filter(None, (request.end, _last_finished_day(request.chinese))))
    if until < request.start:
        raise _no_trading_day(request, until)
    levels = _index(client, request, since, pd.Timestamp(until), refresh)
    index = levels.loc[since:until]
    if index.loc[start:].empty:
        raise _no_trading_day(request, until)
    last = index.index[-1]
    shortfalls = Shortfalls()
    roster = todays_roster(client, request)
    spells = membership(client, request, last, shortfalls)
    symbols = sorted(set(spells["symbol"]))
    current = set(spells["symbol"][~(spells["end"] < last)])
    downloader = Downloader(client, Span(since, last, levels.index), current, refresh)
    downloaded = downloader.download(symbols, not request.symbols, progress)
    left = spells["end"].fillna(last).groupby(spells["symbol"]).max().to_dict()
    downloader.download_former_holders(left)
    histories = _stored_histories(left, index.index)
    if not histories and downloader.refused:
        raise BlockedError(next(iter(downloader.refused.values())))
    if not histories:
        raise DataError(
            f"No source has bars for {', '.join(symbols[:5])} from {since:%Y-%m-%d} to {last:%Y-%m-%d}. "
            "Check the symbols and dates."
        )
    if last == levels.index[-1] and last > start and _is_incomplete(histories, current, index.index):
        shortfalls.held_back = f"{last:%Y-%m-%d}"
        index = index.iloc[:-1]
    shortfalls.missing = [symbol for symbol in symbols if symbol not in histories]
    shortfalls.behind = _behind(histories, current, index.index[-1])
    sources = {symbol: history["source"].iloc[-1] for symbol, history in histories.items()}
    made = {
        "bars": _bars_table(histories, index.index, shortfalls),
        "membership": spells,
        "index": index.reset_index().assign(symbol=request.index.code),
        "securities": securities(client, request, list(sources), roster, shortfalls, progress),
    }
    record = {
        "what": request.symbols or [request.index.key],
        "start": request.start,
        "sources": sorted({source for history in histories.values() for source in history["source"].unique()}),
        "hindsight_until": "",
        **vars(shortfalls),
    }
    version, revised, changed = store.store_version(request.name, made, record)
    reading = store.read_fetched(request.name)
    assert reading is not None
    return Fetched(
        market=reading.checked(),
        name=request.name,
        version=version,
        folder=store.market_folder(request.name) / f"v{version}",
        changed=changed,
        downloaded=downloaded,
        sources=sources,
        missing=tuple(shortfalls.missing),
        revised=revised,
        refused=downloader.refused,
    )


def _no_trading_day(request: FetchRequest, until: str) -> UsageError:
    return UsageError(f"{request.index.name} has no trading day from {request.start} to {until}. Widen the dates.")


def _index(
    client: DataClient, request: FetchRequest, since: pd.Timestamp, until: pd.Timestamp, refresh: bool
) -> pd.DataFrame:
    """The index's levels from `since` or earlier, and past `until` if a later day has finished."""
    code = request.index.code
    today = pd.Timestamp(_last_finished_day(request.chinese))
    stored = store.read_levels(code)
    start = since
    if stored is not None and len(stored.table):
        newest = stored.table.index[-1]
        if not refresh and stored.since <= f"{since:%Y-%m-%d}":
            if newest > until or newest >= today:
                return stored.table.loc[:today]
            start = newest - _INDEX_OVERLAP
        start = min(start, newest)
    table = fetch_index(client, code, Span(start, today, pd.DatetimeIndex([])))
    covered = f"{since:%Y-%m-%d}"
    if stored is not None:
        # Sources round levels differently, and a change of source should not revise the past.
        table = table.combine_first(stored.table) if refresh else stored.table.combine_first(table)
        covered = min(covered, stored.since)
    store.write_levels(code, store.Download(table, covered))
    return table


# A data set's bars, made from the downloaded histories


def _stored_histories(left: Mapping[str, pd.Timestamp], calendar: pd.DatetimeIndex) -> Histories:
    """The history of each symbol that has bars on the calendar's days, up to the last of them.

    Bars that begin after a member `left` are those of another company, which took over its ticker.
    """
    found = {}
    for symbol, last_day in left.items():
        for key in (symbol, former_holder(symbol)):
            history = store.read_history(key).table.loc[: calendar[-1]]
            days = history.index[history["close"].notna()].intersection(calendar)
            if len(days) and days[0] <= last_day:
                found[symbol] = history
                break
    return found


def _is_incomplete(histories: Histories, members: Collection[str], calendar: pd.DatetimeIndex) -> bool:
    """Whether a member is accounted for on the day before the last and not on the last, as when its bar is late."""
    ends = {history.index[-1] for symbol, history in histories.items() if symbol in members}
    return not ends.isdisjoint(calendar[-2:-1])


def _behind(histories: Histories, members: Collection[str], last: pd.Timestamp) -> list[str]:
    """The members for which no source has stated a bar or a suspension on the last day."""
    return [symbol for symbol, history in histories.items() if symbol in members and last not in history.index]


def _bars_table(histories: Histories, calendar: pd.DatetimeIndex, shortfalls: Shortfalls) -> pd.DataFrame:
    """One table of all the symbols' bars on the calendar's days."""
    parts = []
    for symbol, history in histories.items():
        table = history[history["close"].notna()].loc[: calendar[-1]]
        ratio = (table["close"].shift() / table["pre_close"].where(table["pre_close"] > 0)).loc[calendar[0] :]
        is_unadjusted = unadjusted_days(table).isin(calendar).any()
        if is_unadjusted:
            shortfalls.unadjusted.append(symbol)
        if is_a_share(symbol) and unflagged_days(table).isin(calendar).any():
            shortfalls.unflagged.append(symbol)
        factor = np.nan if is_unadjusted and ratio.isna().all() else ratio.fillna(1).cumprod()
        table = table.drop(columns=["pre_close", "source"]).assign(symbol=symbol, adj_factor=factor)
        parts.append(table[table.index.isin(calendar)].reset_index())
    whole = pd.concat(parts, ignore_index=True)
    return whole.drop(columns=[name for name in EXTRAS if whole[name].isna().all()])
