"""Work out what a file, a folder or a DataFrame holds."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market._dated import coverage_notes, with_dated
from ktdfin.market._indices import index_named
from ktdfin.market._market import DATED, Market
from ktdfin.market.files._benchmark import UNNAMED
from ktdfin.market.files._build import MarketReading, Tables, build
from ktdfin.market.files._headers import BARS, DATE, FACTORS, MEMBERS, SECURITIES
from ktdfin.market.files._members import read_spells
from ktdfin.market.files._published import read_fundamentals, read_news
from ktdfin.market.files._qlib import is_qlib, qlib_tables
from ktdfin.market.files._rows import (
    Rows,
    field_named,
    flatten_headers,
    long_rows,
    read_rows,
    stem,
    symbol_in,
    wide_rows,
)
from ktdfin.tables import TABLE_SUFFIXES, Table, TableOptions, read_table
from ktdfin.wording import Text, say

MAX_FILES = 200_000
MAX_DEPTH = 4
_EMPTY_FRAME_BYTES = 8  # pandas writes less than this for a frame with no columns.
_MOST_NOTES = 8
_DOWNLOAD = re.compile(r"(?P<symbol>.+)-YFin-data-(?P<start>\d{4}-\d\d-\d\d)-(?P<end>\d{4}-\d\d-\d\d)")
_KINDS = {
    "membership": r"(?:.*_)?(?:membership|members?|constituents|成分股)|universe|index_weights?",
    "securities": r"securities|stock_basic|names|股票列表",
    "index": r"(?:index|benchmark|指数)(?:[_ -].*)?|.*[_ -]index",
    "news": r"(?:.*[_ -])?(?:news|新闻)(?:[_ -]?\d[\d_-]*)?",
    "fundamentals": r"(?:.*[_ -])?(?:fundamentals?|financials|基本面|财务数据)(?:[_ -]?\d[\d_-]*)?",
    "factors": r"adj(?:ust)?_factors?|hfq_factors?|复权因子",
}

# Adds to a market the news and fundamentals that another program has cached in a folder.
CacheReader = Callable[[Market, Path], Market]


def read_market(
    source: Path | pd.DataFrame,
    options: TableOptions,
    strict: bool,
    name: str = "",
    beside: Mapping[str, pd.DataFrame] | None = None,
    cached: CacheReader | None = None,
) -> MarketReading:
    """Read a market. With `strict` off, rows that contradict each other are reported and not refused.

    `beside` holds the index, membership, securities, news or fundamentals of bars that are not in a folder.
    """
    if isinstance(source, pd.DataFrame):
        tables = Tables("bars", [_only_table(source, options, "")])
    elif is_qlib(source):
        tables = qlib_tables(source)
    elif source.is_dir():
        tables = _folder(source, options)
    elif source.parent.name == "instruments" and is_qlib(source.parent.parent):
        tables = qlib_tables(source.parent.parent, source)
    else:
        tables = Tables(stem(source), [_only_table(source, options, symbol_in(stem(source)))])
    tables.name = name or tables.name
    given = dict(beside or {})
    dated = {kind: given.pop(kind) for kind in DATED if kind in given}
    for kind, frame in given.items():
        _add_beside(tables, kind, frame, options)
    reading = build(tables, strict)
    near = None if isinstance(source, pd.DataFrame) else source
    market = with_published(reading.market, near, options, dated, cached)
    return replace(reading, market=replace(market, remarks=()), notes=(*reading.notes, *market.remarks))


def market_from_bars(
    bars: pd.DataFrame,
    name: str = "bars",
    *,
    index: pd.DataFrame | None = None,
    membership: pd.DataFrame | None = None,
    securities: pd.DataFrame | None = None,
    news: pd.DataFrame | None = None,
    fundamentals: pd.DataFrame | None = None,
) -> Market:
    """A market from tables in memory, with the columns, conversions and checks that files get.

    Examples
    --------
    >>> bars = pd.DataFrame({"date": ["2025-01-02", "2025-01-03"], "symbol": "AAPL", "close": [100.0, 101.0]})
    >>> market_from_bars(bars, "mine")
    <Market mine: 1 securities, 2 periods, 2025-01-02 to 2025-01-03>
    """
    beside = {
        "index": index,
        "membership": membership,
        "securities": securities,
        "news": news,
        "fundamentals": fundamentals,
    }
    given = {kind: table for kind, table in beside.items() if table is not None}
    return read_market(bars, TableOptions(), True, name, given).checked()


def with_published(
    market: Market,
    near: Path | None,
    options: TableOptions | None = None,
    given: Mapping[str, pd.DataFrame] | None = None,
    cached: CacheReader | None = None,
) -> Market:
    """The market with the news and fundamentals that are `given`, in the folder `near`, or `cached` beside its bars."""
    sources: list[tuple[str, Path | pd.DataFrame, str]] = [(kind, frame, "") for kind, frame in (given or {}).items()]
    for top in sorted(near.iterdir()) if near and near.is_dir() else ():
        kind = _kind_of(top.name if top.is_dir() else stem(top))
        if kind in DATED and top.is_dir():
            sources += [(kind, path, _symbol_of(path, top)) for path in _table_files(top)]
        elif kind in DATED and _is_table(top):
            sources.append((kind, top, ""))
    found: dict[str, list[pd.DataFrame]] = {kind: [] for kind in DATED}
    notes: list[Text] = []
    for kind, source, symbol in sources:
        read = read_news if kind == "news" else read_fundamentals
        own = replace(options or TableOptions(), columns={}, sheet=None)
        frame, table_notes = read(source, own, market, symbol)
        if frame is not None:
            found[kind].append(frame)
        notes += table_notes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [say("Further notes on news and fundamentals: {n:,}.", n=len(notes) - _MOST_NOTES)]
    market = with_dated(market, **found)
    if near and cached:
        market = cached(market, near if near.is_dir() else near.parent)
    notes += coverage_notes(market)
    return replace(market, remarks=(*market.remarks, *notes)) if notes else market


def _kind_of(name: str) -> str:
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name.lower())), "")


def _only_table(source: Path | pd.DataFrame, options: TableOptions, symbol: str) -> Rows:
    source = flatten_headers(source)
    table = read_table(source, BARS, options)
    rows = read_rows(source, options, table, symbol)
    if rows is None:
        table.require("date", "close")
    assert rows is not None
    return rows


def _folder(folder: Path, options: TableOptions) -> Tables:
    tables = Tables(folder.resolve().name)
    kinds: dict[str, list[Path]] = {}
    for path in _table_files(folder):
        top = path.relative_to(folder).parts[0]
        name = stem(path) if top == path.name else top
        kinds.setdefault(_kind_of(name) or ("bars" if name.lower() == "bars" else "other"), []).append(path)
    for kind in ("membership", "securities"):
        paths = kinds.get(kind, [])
        if len(paths) > 1:
            raise DataError(f"{folder} has two {kind} tables, {paths[0].name} and {paths[1].name}. Keep one.")
    skipped: list[Text] = []
    for path in kinds.get("bars", []):
        tables.bars.append(_only_table(path, options, _symbol_of(path, folder)))
    if not tables.bars:
        for path in _newest_downloads(kinds.get("other", []), tables.notes):
            _add_bars(tables, path, options, _symbol_of(path, folder), skipped)
    if not tables.bars:
        why = f" {skipped[0]}" if skipped else ""
        raise DataError(f"{folder} has no table of bars, such as bars.csv or one file for each symbol.{why}")
    if skipped:
        tables.notes.append(
            say("Files left out for holding no bars: {count:,}. {reason}", count=len(skipped), reason=skipped[0])
        )
    for path in kinds.get("factors", []):
        tables.extras.append(_factor_rows(_beside(path, FACTORS, options), _symbol_of(path, folder)))
    own = index_named(tables.name)
    for kind in ("membership", "securities", "index"):
        if kind in kinds:
            # Of several indices, take the one named index, or else the one that the folder is named after.
            path = min(kinds[kind], key=lambda path: (stem(path).lower() != kind, index_named(stem(path)) != own))
            _add_beside(tables, kind, path, options)
    return tables


def _newest_downloads(paths: list[Path], notes: list[Text]) -> list[Path]:
    """Without a symbol's older downloads. Each is adjusted up to its own day, so they cannot be joined."""
    downloads = {path: found for path in paths if (found := _DOWNLOAD.fullmatch(stem(path)))}
    newest: dict[tuple[Path, str], list[Path]] = {}
    for path, found in sorted(downloads.items(), key=lambda each: each[1]["end"]):
        earlier = newest.setdefault((path.parent, found["symbol"]), [])
        # A download that ends before the next begins holds other days.
        earlier[:] = [*(each for each in earlier if downloads[each]["end"] <= found["start"]), path]
    older = downloads.keys() - {path for kept in newest.values() for path in kept}
    if older:
        notes.append(say("Older downloads of a symbol, which are left out: {count:,}.", count=len(older)))
    return [path for path in paths if path not in older]


def _factor_rows(table: Table, symbol: str) -> Rows:
    """Read adjustment factors, from a column per security or from a long table."""
    if table.has("date") and not table.has("adj_factor"):
        wide = wide_rows(table, "adj_factor")
        if wide:
            return wide
    table.require("date", "adj_factor")
    return long_rows(table, symbol)


def _add_beside(tables: Tables, kind: str, source: Path | pd.DataFrame, options: TableOptions) -> None:
    if kind == "membership":
        table = _beside(source, MEMBERS, options)
        tables.spells = read_spells(table)
        tables.notes += table.notes
    elif kind == "securities":
        tables.securities = _beside(source, SECURITIES, options)
    else:
        table = _beside(source, BARS, options)
        table.require("date", "close")
        known = index_named(stem(source)) if isinstance(source, Path) else None
        tables.index = long_rows(table, known.code.upper() if known else UNNAMED)


def _add_bars(tables: Tables, path: Path, options: TableOptions, symbol: str, skipped: list[Text]) -> None:
    if path.stat().st_size < _EMPTY_FRAME_BYTES:
        skipped.append(say("{file} is empty.", file=path.name))
        return
    if _add_field_table(tables, path, options):
        return
    source = flatten_headers(path)
    table = read_table(source, BARS, options)
    if table.has("symbol") and table.has("date") and table.has("market_value") and not table.has("open"):
        values = long_rows(table)  # Tushare's daily_basic, which repeats the close.
        if stem(path).lower() == "daily_basic" or not table.has("close"):
            tables.extras.append(replace(values, fields={"market_value": values.fields["market_value"]}))
            return
    # A table of trades has dates, symbols and prices too.
    is_trades = table.has("close") and table.header("close").lower() == "price" and not table.has("open")
    rows = None if is_trades else read_rows(source, options, table, symbol)
    if rows:
        tables.bars.append(rows)
    else:
        skipped.append(say("{file} lacks a date or a close column.", file=path.name))


def _add_field_table(tables: Tables, path: Path, options: TableOptions) -> bool:
    """Add a wide table that is named after its field, such as volume.csv, and say whether this file is one."""
    role = field_named(stem(path))
    if not role or stem(path).isupper():  # LOW and OPEN are tickers.
        return False
    if role == "adj_close" and not any(path.parent.glob("[Cc]lose.*")):
        return False
    table = read_table(path, {"date": DATE}, options)
    rows = wide_rows(table) if table.has("date") else None
    if not rows:
        return False
    if role == "close":
        tables.bars.append(rows)
    else:
        rows.fields = {role: rows.fields["close"]}
        tables.extras.append(rows)
    return True


def _beside(path: Path | pd.DataFrame, roles: Mapping[str, Sequence[str]], options: TableOptions) -> Table:
    """A table beside the bars. The user's choices of column and sheet are for the bars, and apply here if they can."""
    table = read_table(path, roles, replace(options, columns={}, sheet=None))
    chosen = {role: header for role, header in options.columns.items() if header in table.headers}
    return read_table(path, roles, replace(options, columns=chosen, sheet=None)) if chosen else table


def _symbol_of(path: Path, folder: Path) -> str:
    names = (stem(path), *(parent.name for parent in path.relative_to(folder).parents))
    return next(filter(None, map(symbol_in, names)), "")


def _table_files(folder: Path) -> Iterator[Path]:
    count = 0
    for parent, folders, files in os.walk(folder):
        deep = len(Path(parent).relative_to(folder).parts) >= MAX_DEPTH
        folders[:] = [] if deep else sorted(name for name in folders if not name.startswith((".", "__")))
        count += len(files)
        if count > MAX_FILES:
            raise DataError(f"{folder} holds over {MAX_FILES:,} files. Give the folder of bars itself as the market.")
        yield from filter(_is_table, (Path(parent, name) for name in sorted(files)))


def _is_table(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(TABLE_SUFFIXES) and not name.startswith((".", "~$", "readme", "license", "说明"))
