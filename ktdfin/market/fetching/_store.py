"""The cache folder.

``downloads/`` has a file per symbol and list, written as each arrives and shared by all data sets. ``markets/NAME/``
has a folder per version, laid out like a user's own data, and a manifest that is written last and names them.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ktdfin.errors import DataError, UsageError
from ktdfin.market._indices import INDICES
from ktdfin.market._market import BAR_FIELDS, Market
from ktdfin.market.checks import moment
from ktdfin.market.fetching._client import RefusedError
from ktdfin.market.fetching._request import NAME
from ktdfin.market.fetching._sources import NUMBERS, no_history
from ktdfin.market.files import MarketReading, read_market
from ktdfin.storage import check_format, read_manifest, write_json, writing
from ktdfin.tables import TableOptions
from ktdfin.wording import Text, say

T = TypeVar("T")

_FORMAT = 1
_DOWNLOAD_FORMAT = 2
_KEPT_VERSIONS = 10
_FRESH_DAYS = 30

_MOST_NAMED = 10


def cache_folder() -> Path:
    chosen = os.environ.get("KTDFIN_CACHE")
    if chosen:
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("ktdfin", appauthor=False)


def market_folder(name: str) -> Path:
    return cache_folder() / "markets" / name


def stored_names() -> list[str]:
    return sorted(path.parent.name for path in (cache_folder() / "markets").glob("*/manifest.json"))


# Downloads


@dataclass(frozen=True)
class Download:
    """A symbol's history, or an index's levels.

    The sources were asked for the days from `since`, and the preferred one answered for those up to `through`.
    `since` is empty if none was ever asked, and `through` if that one did not answer the last time.
    """

    table: pd.DataFrame
    since: str = ""
    through: str = ""


def _download_path(key: str, suffix: str) -> Path:
    # The prefix keeps a ticker such as CON from being a device on Windows.
    return cache_folder() / "downloads" / f"_{key}{suffix}"


def _read_parquet(key: str) -> tuple[pd.DataFrame, dict[str, Any]] | None:
    """None if there is no such file, or a damaged one, which is then fetched again."""
    path = _download_path(key, ".parquet")
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read(use_threads=False)
        about = json.loads(table.schema.metadata[b"ktdfin"])
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError):
        return None
    check_format(about, _DOWNLOAD_FORMAT, path)
    frame = table.to_pandas()
    return frame.set_axis(frame.index.as_unit("s")), about


def read_history(symbol: str) -> Download:
    """The symbol's download, which is empty if it has none."""
    stored = _read_parquet(symbol)
    return Download(no_history()) if stored is None else upgrade_history(*stored)


def upgrade_history(table: pd.DataFrame, about: Mapping[str, Any]) -> Download:
    """A symbol's file of any release, as today's readers expect it."""
    if about["format"] == 1:  # It has one source for all rows, and neither baostock nor Yahoo was asked.
        return Download(table.reindex(columns=list(NUMBERS)).assign(source=about["source"]), about["since"])
    return Download(table, about["since"], about["through"])


def read_levels(code: str) -> Download | None:
    """An index's download. One without a `since` has the index's whole history."""
    stored = _read_parquet(f"index-{code}")
    return None if stored is None else Download(stored[0], stored[1]["since"])


def write_levels(code: str, download: Download) -> None:
    write_download(f"index-{code}", download)


def write_download(symbol: str, download: Download) -> None:
    about = {"format": _DOWNLOAD_FORMAT, "since": download.since, "through": download.through}
    table = pa.Table.from_pandas(download.table)
    with writing(_download_path(symbol, ".parquet")) as file:
        pq.write_table(table.replace_schema_metadata({**table.schema.metadata, "ktdfin": json.dumps(about)}), file)


@dataclass(frozen=True)
class StoredAnswer:
    """A list or names, and the day on which they were asked for."""

    value: Any
    day: date


def read_answer(key: str) -> StoredAnswer | None:
    with suppress(DataError):
        stored = read_manifest(_download_path(key, ".json"), _FORMAT)
        return StoredAnswer(stored["value"], date.fromisoformat(stored["day"]))
    return None


def write_answer(key: str, value: Any) -> None:
    write_json(_download_path(key, ".json"), {"format": _FORMAT, "day": date.today().isoformat(), "value": value})


def remembered(key: str, ask: Callable[[], T], may_be_empty: bool = False, days: float = _FRESH_DAYS) -> T | None:
    """A list or names, asked for again when over `days` old. An old answer beats none; None is no answer at all."""
    stored = read_answer(key)
    if stored is None or (date.today() - stored.day).days > days:
        with suppress(RefusedError):
            value = ask()
            if value or (may_be_empty and stored is None):
                write_answer(key, value)
                return value
    return None if stored is None else stored.value


# The versions of a data set


def versions(name: str) -> list[dict[str, Any]]:
    """What is recorded about each stored version, oldest first."""
    path = market_folder(name) / "manifest.json"
    if not (NAME.fullmatch(name) and path.is_file()):
        return []
    return [upgrade_version(record) for record in read_manifest(path, _FORMAT)["versions"]]


def upgrade_version(record: Mapping[str, Any]) -> dict[str, Any]:
    """A version's record of any release, with the keys that today's readers expect.

    Those of 7f71cb4 have no `sources`, since all came through akshare, and of the shortfalls only `lacking`.
    Those of cf8b5ff and before may have members that were chosen with hindsight.
    """
    return {"sources": [], "hindsight_until": _hindsight_until(record), **vars(Shortfalls()), **record}


def _hindsight_until(record: Mapping[str, Any]) -> str:
    if "past_members" in record.get("lacking", ()):
        return record["day"]  # The members of that day stand in for all.
    index = INDICES.get(record["what"][0])
    return index.members_from if index and record["start"] < index.members_from else ""


def _write_tables(name: str, version: int, tables: Mapping[str, pd.DataFrame]) -> MarketReading:
    """Write a version that no manifest names yet, and read it back."""
    folder = market_folder(name) / f"v{version}"
    _discard(name, version)
    for key, table in tables.items():
        with writing(folder / f"{key}.parquet") as file:
            table.to_parquet(file, index=False, compression="zstd")
    return read_market(folder, TableOptions(), True, name)


def _publish(name: str, record: dict[str, Any]) -> None:
    records = [*versions(name), record]
    write_json(market_folder(name) / "manifest.json", {"format": _FORMAT, "versions": records[-_KEPT_VERSIONS:]})
    for old in records[:-_KEPT_VERSIONS]:
        _discard(name, old["version"])


def _discard(name: str, version: int) -> None:
    shutil.rmtree(market_folder(name) / f"v{version:d}", ignore_errors=True)


def read_fetched(source: str) -> MarketReading | None:
    """The data set NAME in its newest version, or NAME@VERSION. None if nothing was fetched under that name."""
    found = re.fullmatch(r"([^@]+)(?:@(\d{1,9}))?", source.lower())
    if not found:
        return None
    name, wanted = found.groups()
    records = {record["version"]: record for record in versions(name)}
    if not records:
        return None
    version = int(wanted or max(records))
    if version not in records:
        raise UsageError(f"{name} has no version {version}. The stored ones are {', '.join(map(str, records))}.")
    folder = market_folder(name) / f"v{version}"
    if not folder.is_dir():
        raise DataError(f"{folder} is gone. Run `ktdfin data fetch {name}` to make it again.")
    reading = read_market(folder, TableOptions(), True, name)
    hindsight_until = records[version]["hindsight_until"]
    if hindsight_until:
        reading = replace(reading, market=replace(reading.market, hindsight_until=np.datetime64(hindsight_until)))
    market = replace(reading.market, unadjusted=_unadjusted(records[version], reading.market))
    return replace(reading, market=market, notes=(*_version_notes(name, records[version]), *reading.notes))


def _unadjusted(record: Mapping[str, Any], market: Market) -> tuple[str, ...]:
    """Early records say that factors are lacking, and not whose."""
    return market.symbols if "latest_factors" in record["lacking"] else tuple(record["unadjusted"])


# Storing a new version if its tables differ from the last, and finding what they revised


def store_version(
    name: str, made: Mapping[str, pd.DataFrame], record: dict[str, Any]
) -> tuple[int, dict[str, str], bool]:
    """The newest version's number, what it revised, and whether it was made just now."""
    records = versions(name)
    before = None
    version = records[-1]["version"] + 1 if records else 1
    with suppress(DataError):  # A damaged version is simply followed by a whole one.
        before = read_fetched(name)
    market = _write_tables(name, version, made).market
    if before is not None and _same(before.market, market) and _same_shortfalls(records[-1], record):
        _discard(name, version)
        return version - 1, {}, False
    revised = {} if before is None else _revisions(before.market, market)
    _publish(name, record | {"version": version, "day": date.today().isoformat(), "revised": revised})
    return version, revised, True


def _same(old: Market, new: Market) -> bool:
    if old.fingerprint() != new.fingerprint() or old.securities != new.securities:
        return False
    # The fingerprint leaves out ST flags and valuations.
    arrays = old.arrays()
    return all(np.array_equal(arrays.get(name, ()), array, equal_nan=True) for name, array in new.arrays().items())


def _same_shortfalls(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    return all(old[key] == new[key] for key in ("hindsight_until", *vars(Shortfalls())))


def _revisions(old: Market, new: Market) -> dict[str, str]:
    """The first day on which each symbol's bars, ex-dates or membership differ, within the span that both cover."""
    days = np.union1d(old.times, new.times)
    days = days[(days >= max(old.times[0], new.times[0])) & (days <= min(old.times[-1], new.times[-1]))]
    if not len(days):
        return {}
    symbols = sorted({*old.symbols, *new.symbols})

    def aligned(market: Market, name: str) -> np.ndarray:
        values = np.where(market.traded, getattr(market, name), np.nan)
        return pd.DataFrame(values, market.times, market.symbols).reindex(index=days, columns=symbols).to_numpy()

    differs = np.zeros((len(days), len(symbols)), bool)
    for name in (*BAR_FIELDS, "ex_ratio", "member", "market_value"):
        if getattr(old, name) is not None and getattr(new, name) is not None:
            changed = ~np.isclose(aligned(old, name), aligned(new, name), rtol=1e-9, atol=0, equal_nan=True)
            first = int(name == "ex_ratio")  # A market's first day has no ex-date.
            differs[first:] |= changed[first:]
    # A new member's look-back is an addition, and changes nothing that was there.
    added = ~np.isin(symbols, old.symbols) & ~(aligned(new, "member") == 1).any(axis=0)
    revised = {symbols[i]: moment(days[differs[:, i].argmax()]) for i in np.flatnonzero(differs.any(axis=0) & ~added)}
    levels = [pd.Series(m.benchmark.close, m.times).reindex(days).to_numpy() for m in (old, new)]
    moved = ~np.isclose(levels[0], levels[1], rtol=1e-9)
    if moved.any():
        revised[new.benchmark.name] = moment(days[moved.argmax()])
    return revised


# What a version falls short in, and the notes that say so in every report on it


@dataclass
class Shortfalls:
    """Gathered during a fetch, and stored in the version's record.

    Attributes
    ----------
    lacking
        Keys of the kinds of data that are absent.
    missing, behind, unadjusted, unflagged
        The symbols without any bars, the last day's bar, some adjustment factors, and some ST flags.
    members_through
        The day after which changes of members may be missing.
    held_back
        The newest trading day, if it was left out for being incomplete.
    """

    lacking: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    behind: list[str] = field(default_factory=list)
    unadjusted: list[str] = field(default_factory=list)
    unflagged: list[str] = field(default_factory=list)
    members_through: str = ""
    held_back: str = ""


def _version_notes(name: str, record: Mapping[str, Any]) -> list[Text]:
    """Where the version came from, what it revised, and its shortfalls."""
    notes = [_origin(name, record)]
    revised = record["revised"]
    if revised:
        notes.append(
            say(
                "This version revised the past of {count:,} series, first {symbol} from {day}, "
                "so results may differ from those on the version before.",
                count=len(revised),
                symbol=min(revised, key=revised.get),
                day=min(revised.values()),
            )
        )
    if record["hindsight_until"]:
        notes.append(
            say(
                "Members before {day} are those of a later day, which flatters every return. Fetch again for the true "
                "ones.",
                day=record["hindsight_until"],
            )
        )
    shortfalls = Shortfalls(**{key: record[key] for key in vars(Shortfalls())})
    return [*notes, *_bar_notes(shortfalls), *_member_notes(shortfalls)]


def _origin(name: str, record: Mapping[str, Any]) -> Text:
    facts = {"version": record["version"], "name": name, "day": record["day"]}
    if not record["sources"]:
        return say("The data are version {version} of {name}, fetched through akshare on {day}.", **facts)
    sources = ", ".join(record["sources"])
    return say("The data are version {version} of {name}, fetched from {sources} on {day}.", sources=sources, **facts)


def _bar_notes(shortfalls: Shortfalls) -> list[Text]:
    notes: list[Text] = []
    if shortfalls.missing:
        notes.append(
            say("No source gave bars for {symbols}, which the data leave out.", symbols=_some(shortfalls.missing))
        )
    if shortfalls.held_back:
        notes.append(
            say(
                "{day} is left out, because some of its bars had not come. Fetch again for it.",
                day=shortfalls.held_back,
            )
        )
    if shortfalls.behind:
        notes.append(
            say(
                "No source had a bar or a suspension on the last day for {symbols}. "
                "They count as not trading after their last bars, and the next fetch asks again.",
                symbols=_some(shortfalls.behind),
            )
        )
    if shortfalls.unadjusted:
        notes.append(
            say(
                "Bars of {symbols} came without adjustment factors, so a dividend or split there looks like a loss. "
                "Fetch again for them.",
                symbols=_some(shortfalls.unadjusted),
            )
        )
    if "latest_factors" in shortfalls.lacking:  # in records that do not name the symbols
        notes.append(say("The newest bars of some securities came without adjustment factors. Fetch again for them."))
    if shortfalls.unflagged:
        notes.append(
            say(
                "Bars of {symbols} did not come from Baostock, and have no ST flags or valuations.",
                symbols=_some(shortfalls.unflagged),
            )
        )
    return notes


def _member_notes(shortfalls: Shortfalls) -> list[Text]:
    notes: list[Text] = []
    lacking = shortfalls.lacking
    if shortfalls.members_through:
        notes.append(
            say(
                "Changes of members after {day} may be missing, because index-constitution ends there. "
                "Fetch again once a newer release of it is installed.",
                day=shortfalls.members_through,
            )
        )
    if "latest_members" in lacking:  # in records that do not give the day
        notes.append(say("The index's latest changes of members are missing. Upgrade index-constitution for them."))
    if "former_names" in lacking:
        notes.append(say("Some former company names could not be fetched, so a mask cannot find them in text."))
    if "industries" in lacking:
        notes.append(say("The data have no industries, so returns cannot be attributed to them."))
    return notes


def _some(symbols: Sequence[str]) -> Text:
    named = ", ".join(symbols[:_MOST_NAMED])
    if len(symbols) <= _MOST_NAMED:
        return named
    return say("{symbols} and {count:,} more", symbols=named, count=len(symbols) - _MOST_NAMED)
