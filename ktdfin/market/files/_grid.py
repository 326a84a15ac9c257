"""Rows from any number of tables, laid out as arrays of periods by securities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from ktdfin.errors import DataError
from ktdfin.market._market import BAR_FIELDS
from ktdfin.market.checks import Defect, DefectCase, Panel, defect, moment
from ktdfin.market.files._rows import Rows
from ktdfin.wording import Text, say

MAX_CELLS = 200_000_000
_SAME_NUMBER = 1e-9  # Two rows for one bar agree if their numbers differ by less than this share.
_ONE_BAR_A_DAY = 0.9  # Bars are daily if securities' days number at least this share of them.


@dataclass
class BarGrid:
    """Bars on their way to being a market, with what was noticed on the way. An absent field has no array."""

    times: np.ndarray
    symbols: list[str]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[Text] = field(default_factory=list)
    defects: list[Defect] = field(default_factory=list)

    @property
    def panel(self) -> Panel:
        return Panel(self.times, self.symbols)

    def blank(self) -> np.ndarray:
        return np.full((len(self.times), len(self.symbols)), np.nan)

    def keep_columns(self, kept: np.ndarray) -> None:
        if not kept.all():
            self.symbols = [symbol for symbol, keep in zip(self.symbols, kept, strict=True) if keep]
            for name, array in self.arrays.items():
                self.arrays[name] = np.ascontiguousarray(array[:, kept])

    def move_to(self, times: np.ndarray) -> None:
        """Change the calendar. New periods are blank."""
        if not np.array_equal(times, self.times):
            _, old, new = np.intersect1d(self.times, times, assume_unique=True, return_indices=True)
            self.times = times
            for name, array in self.arrays.items():
                self.arrays[name] = self.blank()
                self.arrays[name][new] = array[old]


def lay_out(parts: Sequence[Rows], strict: bool) -> BarGrid:
    """Place every row. Two different rows for one bar are refused if `strict`; otherwise the last is kept."""
    symbols = sorted({symbol for part in parts for symbol in part.symbols} - {""})
    position = {symbol: column for column, symbol in enumerate(symbols)} | {"": -1}
    columns = _joined([np.array([position[s] for s in part.symbols], np.int32)[part.codes] for part in parts])
    stamps = _joined([part.times for part in parts])
    rows, distinct = pd.factorize(stamps.view("int64"), sort=True)
    times = distinct.view("datetime64[s]")
    if len(times) and np.isnat(times[0]):
        # NaT sorts first, so rows with no date end up at -1.
        rows = rows - 1
        times = times[1:]
    placed = (rows >= 0) & (columns >= 0)
    if not placed.any():
        raise DataError("The table of bars has no row with both a date and a symbol. Check the file.")
    rows, times = _daily_if_so(rows, times, columns, placed)
    if len(times) * len(symbols) > MAX_CELLS:
        raise DataError(
            f"The bars span {len(times):,} periods and {len(symbols):,} securities, and the limit is {MAX_CELLS:,} "
            "cells. Check the date and symbol columns, or use fewer securities or longer bars."
        )
    source = _JoinedRows(parts)
    grid = BarGrid(times, symbols)
    cells = rows * len(symbols) + columns
    # Rows that have no place go to one spare cell past the end.
    size = len(times) * len(symbols)
    cells[~placed] = size
    # Rows that share a cell, in order, give the pairs of an earlier and a later row for one bar.
    repeated = np.flatnonzero((np.bincount(cells, minlength=size + 1) > 1)[cells] & placed)
    repeated = repeated[np.argsort(cells[repeated], kind="stable")]
    same = cells[repeated[1:]] == cells[repeated[:-1]]
    earlier = repeated[:-1][same]
    later = repeated[1:][same]
    conflict = np.zeros(len(later), bool)
    lost = np.zeros(0, int)  # rows with a price but no place
    for name in dict.fromkeys(name for part in parts for name in part.fields):
        values = source.numbers(name)
        pa.default_memory_pool().release_unused()
        flat = np.full(size + 1, np.nan)
        flat[cells] = values
        known = repeated[np.isfinite(values[repeated])]
        flat[cells[known]] = values[known]
        if name in (*BAR_FIELDS, "adj_factor"):
            for side in (earlier, later):
                conflict |= np.abs(values[side] - flat[cells[side]]) > _SAME_NUMBER * np.abs(values[side])
        if name == "close":
            lost = np.flatnonzero(~placed & np.isfinite(values))
        if np.isfinite(flat[:-1]).any():
            grid.arrays[name] = flat[:-1].reshape(len(times), len(symbols))

    def pairs(which: np.ndarray) -> Iterator[DefectCase]:
        for one, other in zip(earlier[which], later[which], strict=True):
            time = moment(times[rows[one]])
            yield DefectCase(symbols[columns[one]], time, time, f"{source.where(one)} and {source.where(other)}")

    if strict and conflict.any():
        case = next(pairs(conflict))
        raise DataError(
            f"There are two different rows for {case.symbol} on {case.start} ({case.detail}). "
            "Keep one row per security and period; `ktdfin data check` lists every such pair."
        )
    if len(lost) > max(1, len(cells) / 10):
        raise DataError(
            f"{len(lost):,} rows have a price but no date or no symbol, first {source.where(lost[0])}. "
            "Fill in both on every row."
        )
    differing = int(conflict.sum())
    copies = len(conflict) - differing
    summary = say("Rows that contradict another row for the same bar: {count:,}.", count=differing)
    grid.defects += defect("duplicate", summary, differing, pairs(conflict))
    summary = say("Rows that repeat another row, and are counted once: {count:,}.", count=copies)
    grid.defects += defect("duplicate", summary, copies, pairs(~conflict))
    summary = say("Rows left out for having no date or no symbol: {count:,}.", count=len(lost))
    cases = (
        DefectCase([*symbols, ""][columns[k]], moment(stamps[k]), moment(stamps[k]), source.where(k)) for k in lost
    )
    grid.defects += defect("unreadable_row", summary, len(lost), cases)
    return grid


def overlay(grid: BarGrid, extra: BarGrid) -> None:
    """Add fields that came in tables of their own. A factor holds from its date until the next."""
    _, own, theirs = np.intersect1d(grid.symbols, extra.symbols, return_indices=True)
    for name, array in extra.arrays.items():
        frame = pd.DataFrame(array[:, theirs], extra.times)
        if name == "adj_factor":
            # A list of ex-dates counts from 1 at the listing. A factor for every day has no such start.
            sparse = frame.count().to_numpy() * 10 < np.isfinite(grid.arrays["close"][:, own]).sum(axis=0)
            frame = frame.ffill().reindex(grid.times, method="ffill")
            frame.loc[:, sparse] = frame.loc[:, sparse].fillna(1.0)
        grid.arrays.setdefault(name, grid.blank())[:, own] = frame.reindex(grid.times).to_numpy()
    grid.defects += extra.defects


class _JoinedRows:
    """Several tables' rows, numbered straight through."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(len(part.times) for part in parts)])

    def numbers(self, name: str) -> np.ndarray:
        return _joined([p.fields[name]() if name in p.fields else np.full(len(p.times), np.nan) for p in self.parts])

    def where(self, row: int) -> str:
        part = int(np.searchsorted(self.starts, row, "right")) - 1
        return self.parts[part].where(row - self.starts[part])


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _daily_if_so(
    rows: np.ndarray, times: np.ndarray, columns: np.ndarray, placed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move daily bars that are stamped with a time of day, such as the close, to midnight."""
    days, day_of = np.unique(times.astype("datetime64[D]").astype("datetime64[s]"), return_inverse=True)
    if np.array_equal(days, times):
        return rows, times
    width = int(columns.max()) + 1
    bars = len(pd.unique((rows * width + columns)[placed]))
    security_days = len(pd.unique((day_of[rows] * width + columns)[placed]))
    return (day_of[rows], days) if security_days > _ONE_BAR_A_DAY * bars else (rows, times)
