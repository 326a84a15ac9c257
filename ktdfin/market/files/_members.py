"""Who was in the universe when, and what each security is called."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market._clock import DAY
from ktdfin.market._names import DatedName, with_names
from ktdfin.market._rules import rules_for
from ktdfin.market._symbols import Security, board_of, canonical_symbol
from ktdfin.market.checks import DefectCase, defect, moment
from ktdfin.market.files._grid import BarGrid
from ktdfin.market.files._headers import SECURITIES, SYMBOL
from ktdfin.market.files._zones import local_times
from ktdfin.tables import Table, read_table
from ktdfin.wording import say


def read_symbols(path: Path) -> list[str]:
    """The symbols in a table's symbol column, or in a file that has one to a line and no header."""
    table = read_table(path, {"symbol": SYMBOL})
    if not table.has("symbol") and len(table.headers) == 1:
        first = table.headers[0]
        return [first, *filter(None, read_table(path, {"symbol": (first,)}).text("symbol"))]
    table.require("symbol")
    return list(filter(None, table.text("symbol")))


def read_spells(table: Table) -> pd.DataFrame:
    """Each symbol with its first and last day as a member, from spells, dated rosters or a bare list. NaT is open."""
    table.require("symbol")
    codes, spellings = table.categories("symbol")
    symbols = np.array([canonical_symbol(spelling) for spelling in spellings], str)[codes]
    rules = rules_for(sorted(set(symbols)))

    def days_of(role: str) -> np.ndarray:
        return local_times(table.stamps(role), rules).astype("datetime64[D]").astype("datetime64[s]")

    start = end = np.full(len(table), np.datetime64("NaT", "s"))
    if table.has("start") or table.has("end") or table.has("left"):
        start = days_of("start") if table.has("start") else start
        if table.has("end"):
            end = days_of("end")
        elif table.has("left"):
            end = days_of("left") - DAY
        backwards = np.flatnonzero(end + DAY < start)
        if backwards.size:
            raise DataError(f"{table.where(backwards[0])}: the membership ends before it starts. Correct the dates.")
    elif table.has("date"):
        dates = days_of("date")
        rosters = np.unique(dates)
        if len(rosters) > 1:
            if np.isnat(dates).any():
                undated = table.where(int(np.isnat(dates).argmax()))
                raise DataError(f"{undated} has no date. Give every row its roster's.")
            # Each roster holds until the day before the next, and the last has no end.
            last_days = np.append(rosters[1:] - DAY, np.datetime64("NaT", "s"))
            start = dates
            end = last_days[np.searchsorted(rosters, dates)]
    return pd.DataFrame({"symbol": symbols, "start": start, "end": end})[symbols != ""]


def membership(grid: BarGrid, spells: pd.DataFrame) -> np.ndarray:
    """Whether each security is a member in each period. Members that have no bars are reported."""
    days = grid.times.astype("datetime64[D]")
    start = spells["start"].to_numpy()
    end = spells["end"].to_numpy()
    firsts = np.where(np.isnat(start), 0, np.searchsorted(days, start.astype("datetime64[D]")))
    stops = np.searchsorted(days, end.astype("datetime64[D]"), "right")  # NaT sorts last
    symbols = [*grid.symbols, *sorted(set(spells["symbol"]) - set(grid.symbols))]
    columns = pd.Index(symbols).get_indexer(spells["symbol"])
    member = np.zeros((len(days), len(symbols)), bool)
    for column, first, stop, undated in zip(columns, firsts, stops, np.isnat(start), strict=True):
        if undated and column < len(grid.symbols):
            first = np.isfinite(grid.arrays["close"][:, column]).argmax()
        member[first:stop, column] = True
    known = len(grid.symbols)
    if not member[:, :known].any():
        raise DataError(
            f"No security with bars is ever a member. The bars are of {', '.join(grid.symbols[:3])} from {days[0]} "
            f"to {days[-1]}, and the members begin {', '.join(spells['symbol'][:3]) or 'with no rows'}. "
            "Check the symbols and dates in the membership table."
        )
    absent = known + np.flatnonzero(member[:, known:].any(axis=0))
    summary = say(
        "Members with no bars at all: {count:,}, or {share:.1%} of the index's member-days. Results leave them out, "
        "and as such securities are often delisted ones, may be too good.",
        count=len(absent),
        share=member[:, known:].sum() / member.sum(),
    )
    cases = (DefectCase(symbols[i], *map(moment, days[member[:, i]][[0, -1]])) for i in absent)
    grid.defects += defect("missing_member", summary, len(absent), cases)
    return np.ascontiguousarray(member[:, :known])


def securities(
    symbols: Sequence[str], names: Mapping[str, Sequence[DatedName]], table: Table | None
) -> tuple[Security, ...]:
    """From the `names` beside the bars, and the table. A symbol on several of its rows has the last row's name."""
    found = {symbol: Security(symbol, board=board_of(symbol)) for symbol in symbols}
    listed: dict[str, list[DatedName]] = {symbol: [] for symbol in symbols}
    if table is not None:
        table.require("symbol")
        texts = {role: table.text(role) for role in SECURITIES if table.has(role) and role != "name_since"}
        days = table.dates("name_since") if table.has("name_since") else np.full(len(table), np.datetime64("NaT", "s"))
        for row, spelling in enumerate(texts.pop("symbol")):
            before = found.get(canonical_symbol(spelling))
            if before:
                given = {role: text[row] for role, text in texts.items() if text[row]}
                since = "" if np.isnat(days[row]) else str(days[row].astype("datetime64[D]"))
                listed[before.symbol].append(DatedName(since, given.pop("name", "")))
                former = filter(None, map(str.strip, re.split(r"[|;；、]", given.pop("former_names", ""))))
                tickers = map(canonical_symbol, re.findall(r"[^|;；、\s]+", given.pop("former_symbols", "")))
                found[before.symbol] = replace(
                    before,
                    **given,
                    former_names=(*before.former_names, *former),
                    former_symbols=(*before.former_symbols, *tickers),
                )
    return tuple(with_names(found[symbol], _joined(names.get(symbol, ()), listed[symbol])) for symbol in symbols)


def _joined(beside_bars: Sequence[DatedName], listed: Sequence[DatedName]) -> list[DatedName]:
    """The table's names go before those beside the bars, unless only the bars tell when a name changed."""
    if len({name for _, name in beside_bars}) > 1 and not any(since for since, _ in listed):
        return [*(each for each in listed if each.name), *beside_bars]
    return [*(DatedName("", name) for _, name in beside_bars), *listed]
