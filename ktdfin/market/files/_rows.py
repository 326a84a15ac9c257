"""One table of bars, long or wide, as rows of plain numbers."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market._indices import index_named
from ktdfin.market._names import DatedName
from ktdfin.market._symbols import canonical_symbol, is_a_share
from ktdfin.market.files._headers import DATE, NUMBERS
from ktdfin.tables import TABLE_SUFFIXES, Stamps, Table, TableOptions, read_table
from ktdfin.wording import Text, say

_TICKER = re.compile(r"[\^.]?[A-Z0-9]{1,10}(?:[-./=][A-Z0-9]{1,5})?")
_CODE = re.compile(r"(?i)(?<![a-z\d])(?:s[hz]|bj)?[.#_]?\d{6}(?:[._]?(?:s[hzs]|bj|xsh[ge]))?(?!\d)")
_FILLER = re.compile(
    r"(?i)daily|day|hourly|\d+(?:d|h|m|min)|prices?|bars?|data|hist(?:ory|orical)?|ohlcv?|raw|(?:data|part)?\d+|"
)
_FIELDS = {re.sub(r"[\s_]", "", name): role for role, names in NUMBERS.items() for name in names}
# Tushare gives market values in units of 10,000 yuan, and dividend yields in percent.
_TUSHARE_SCALES = {"circ_mv": 1e4, "total_mv": 1e4, "dv_ttm": 0.01, "dv_ratio": 0.01}


@dataclass
class Rows:
    """Row k is of ``symbols[codes[k]]`` at ``times[k]``. A field's numbers are made when asked for, only once.

    `units` is what the layout usually needs to give shares and yuan, for when the numbers themselves do not tell.
    `stamps` are the times with their zones, if they name any. `times` are as written until the market is built.
    """

    times: np.ndarray
    codes: np.ndarray
    symbols: Sequence[str]
    fields: Mapping[str, Callable[[], np.ndarray]]
    where: Callable[[int], str]
    notes: list[Text] = field(default_factory=list)
    names: Mapping[str, Sequence[DatedName]] = field(default_factory=dict)
    units: tuple[float, float] = (1, 1)
    stamps: Stamps | None = None

    def __post_init__(self) -> None:
        if "close" not in self.fields and "adj_close" in self.fields:
            # Other prices beside an adjusted close are on another scale.
            kept = {name: make for name, make in self.fields.items() if name in ("volume", "amount", "market_value")}
            self.fields = kept | {"close": self.fields["adj_close"], "adjust_flag": partial(np.ones, len(self.times))}


def stem(path: Path) -> str:
    """A file's name without the ending of its format."""
    ending = max((end for end in TABLE_SUFFIXES if path.name.lower().endswith(end)), key=len, default=path.suffix)
    return path.name[: len(path.name) - len(ending)]


def field_named(text: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\s_]", "", text.casefold()))


def symbol_in(name: str) -> str:
    """The symbol in the name of a file or folder, such as 600519_贵州茅台 or daily_prices_AAPL; else empty."""
    code = _CODE.search(name)
    if code:
        return canonical_symbol(code[0].replace("#", ""))
    # Drop the key of a partition (symbol=AAPL) and the number of a second download (AAPL (1)).
    words = re.split(r"[_\s]+|-(?=[A-Z]*[a-z]{2})", re.sub(r"^[a-z_]+=|\s*\(\d+\)$", "", name))
    words = [word for word in words if not _FILLER.fullmatch(word.replace("-", ""))] or [name] * name.isupper()
    words = [word for word in words if word.isupper()] or words
    symbol = canonical_symbol("-".join(words)) if 0 < len(words) < 3 else ""
    index = index_named(symbol)
    if index and "-" not in symbol:
        return index.code.upper()
    return symbol if _TICKER.fullmatch(symbol) else ""


def read_rows(source: Path | pd.DataFrame, options: TableOptions, table: Table, symbol: str = "") -> Rows | None:
    """The table's bars, or None if it holds none. `symbol` serves a table that has no column of symbols."""
    if not table.has("date"):
        return None
    # A ticker that heads a wide table's column can look like a role.
    has_plain_role = any(
        table.has(role) and table.header(role) not in ("LAST", "CODE", "TIC") for role in ("close", "symbol")
    )
    priced = table.has("close") or table.has("adj_close")
    is_long = has_plain_role or table.has("adj_close") or (priced and table.has("symbol"))
    if not is_long:
        wide = wide_rows(read_table(source, {"date": DATE}, options))
        if wide:
            return wide
    return long_rows(table, symbol) if priced else None


def long_rows(table: Table, symbol: str = "") -> Rows:
    if table.has("symbol") or not symbol:
        codes, spellings = table.categories("symbol")
    else:
        codes = np.zeros(len(table), np.intp)
        spellings = [symbol]
    symbols = [canonical_symbol(spelling) for spelling in spellings]
    if len(symbols) == 1 and is_a_share(symbol) and spellings[0].zfill(6) == symbol[2:] and symbol[:5] == "SH000":
        symbols = [symbol]  # Only the file's name tells the index 000001.SH from the stock 000001.
    fields = {role: partial(_numbers, table, role) for role in NUMBERS if table.has(role)}
    stamps = _stamps(table)
    times = stamps.written
    names = _dated_names(table, times, codes, symbols) if table.has("name") else {}
    zoned = stamps if stamps.is_zoned else None
    return Rows(times, codes, symbols, fields, table.where, table.notes, names, _usual_units(table), zoned)


def _dated_names(
    table: Table, times: np.ndarray, codes: np.ndarray, symbols: Sequence[str]
) -> dict[str, list[DatedName]]:
    """Each symbol's names, with the day of each row on which the name is another than on the row before."""
    name_codes, spellings = table.categories("name")
    order = np.lexsort((times, codes))
    differs = (np.diff(codes[order], prepend=-1) != 0) | (np.diff(name_codes[order], prepend=-1) != 0)
    names: dict[str, list[DatedName]] = {}
    for row in order[differs & ~np.isnat(times[order])]:
        since = str(times[row].astype("datetime64[D]"))
        names.setdefault(symbols[codes[row]], []).append(DatedName(since, spellings[name_codes[row]]))
    return names


def wide_rows(table: Table, role: str = "close") -> Rows | None:
    """A column per security, or per field and security as yfinance gives them. None if the headers are neither."""
    pairs = {header: _field_and_symbol(header) for header in table.others}
    columns = {pair: header for header, pair in pairs.items() if pair}
    if not any(name in ("close", "adj_close") for name, _ in columns):
        columns = {(role, symbol): header for symbol, header in _ticker_columns(table).items()}
    if not columns:
        return None
    symbols = list(dict.fromkeys(symbol for _, symbol in columns))
    size = len(table)

    def numbers(name: str) -> np.ndarray:
        headers = [columns.get((name, symbol)) for symbol in symbols]
        return np.concatenate([table.numbers(header) if header else np.full(size, np.nan) for header in headers])

    stamps = table.stamps("date")
    times = np.tile(stamps.written, len(symbols))
    return Rows(
        times,
        np.repeat(np.arange(len(symbols)), size),
        symbols,
        {name: partial(numbers, name) for name, _ in columns},
        lambda row: table.where(row % size),
        table.notes,
        stamps=Stamps(times, np.tile(stamps.codes, len(symbols)), stamps.zones) if stamps.is_zoned else None,
    )


def flatten_headers(source: Path | pd.DataFrame) -> Path | pd.DataFrame:
    """Make yfinance's two levels of headers, in a frame or its CSV, into one: "Close AAPL". All else is unchanged."""
    if isinstance(source, Path) and source.suffix.lower() == ".csv":
        with suppress(OSError, ValueError):
            with source.open(encoding="utf-8-sig") as file:
                corner = {file.readline(1 << 22).partition(",")[0] for _ in range(2)}
            if corner == {"Price", "Ticker"}:
                source = pd.read_csv(source, header=[0, 1], index_col=0, encoding="utf-8-sig")
    if isinstance(source, pd.DataFrame) and source.columns.nlevels == 2:
        levels = [list(map(str, source.columns.get_level_values(level))) for level in (0, 1)]
        symbols, fields = sorted(levels, key=lambda level: any(field_named(n) in ("close", "adj_close") for n in level))
        return source.set_axis(
            [f"{field} {symbol}".strip() for field, symbol in zip(fields, symbols, strict=True)], axis=1
        )
    return source


def _ticker_columns(table: Table) -> dict[str, str]:
    """Each symbol's header, if the table is one column per security."""
    fields = [header for header in table.others if field_named(header)]
    if 2 * len(fields) >= len(table.others) or not all(header.isupper() for header in fields):
        return {}
    # Among tickers in capitals, a header such as Remarks is no ticker.
    plain = [header for header in table.others if header.isupper() or _CODE.search(header)]
    headers = plain if 2 * len(plain) > len(table.others) else table.others
    symbols = [symbol_in(header) if _CODE.search(header) else canonical_symbol(header) for header in headers]
    if not all(map(_TICKER.fullmatch, symbols)):
        return {}
    twice = [symbol for symbol, count in Counter(symbols).items() if count > 1]
    if twice:
        raise DataError(f"{table.name} has two columns for {twice[0]}. Keep one.")
    left = sorted(set(table.others) - set(headers))
    if left:
        table.notes.append(say("Columns left out for not naming a security: {headers}.", headers=", ".join(left[:10])))
    return dict(zip(symbols, headers, strict=True))


def _field_and_symbol(header: str) -> tuple[str, str] | None:
    for pattern in (r"(?P<field>.+)[ _](?P<symbol>[^ _]+)", r"(?P<symbol>[^ _]+)[ _](?P<field>.+)"):
        found = re.fullmatch(pattern, header)
        role = field_named(found["field"]) if found else None
        if found and role:
            return role, canonical_symbol(found["symbol"])
    return None


def _numbers(table: Table, role: str) -> np.ndarray:
    values = table.numbers(role)
    scale = _TUSHARE_SCALES.get(table.header(role))
    table.discard(role)  # so that a large market is never in memory twice
    return values * scale if scale else values


def _stamps(table: Table) -> Stamps:
    if not table.has("time"):
        return table.stamps("date")
    codes, texts = table.categories("time")
    if all(re.fullmatch(r"\d{17}", text) for text in texts):  # Baostock: 20240510103000000
        times = pd.to_datetime(texts, format="%Y%m%d%H%M%S%f").to_numpy().astype("datetime64[s]")
        return table.stamps("date")._replace(written=times[codes])
    return table.stamps("date", "time")


def _usual_units(table: Table) -> tuple[float, float]:
    """What this vendor's volume and amount are multiplied by to give shares and yuan."""
    if not table.has("volume"):
        return 1, 1
    if table.header("volume") == "vol" and "trade_date" in table.headers:  # Tushare
        return 100, 1000
    in_lots = "手" in table.header("volume") or "振幅" in table.headers  # The second is Eastmoney's.
    return (100, 1) if in_lots else (1, 1)
