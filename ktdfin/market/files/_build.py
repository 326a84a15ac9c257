"""From rows of bars and the tables beside them to a market."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ktdfin.errors import DataError
from ktdfin.market._market import BAR_FIELDS, VENDOR_FIELDS, Market, fill_forward
from ktdfin.market._names import DatedName
from ktdfin.market._rules import CRYPTO, for_bars_on, rules_for
from ktdfin.market.checks import CHECKS, DataCheck, Defect, bar_defects, coverage_defects, volume_shifts
from ktdfin.market.files._adjust import adjustment_factor, restore_traded_prices
from ktdfin.market.files._benchmark import follow_calendar, levels_of, take_indices, with_benchmark
from ktdfin.market.files._clean import convert_units, drop_non_bars
from ktdfin.market.files._grid import BarGrid, lay_out, overlay
from ktdfin.market.files._members import membership, securities
from ktdfin.market.files._rows import Rows
from ktdfin.market.files._zones import clock_of, put_on_clock, trades_on_weekends
from ktdfin.tables import Table, columns_option
from ktdfin.wording import Text, say

_MAX_TABLE_NOTES = 8
_MARKET_VALUE_COVERAGE = 0.95  # of the bars


@dataclass
class Tables:
    """Everything found for one market. `extras` are fields that came apart from the bars."""

    name: str
    bars: list[Rows] = field(default_factory=list)
    extras: list[Rows] = field(default_factory=list)
    index: Rows | None = None
    spells: pd.DataFrame | None = None
    securities: Table | None = None
    notes: list[Text] = field(default_factory=list)


@dataclass(frozen=True)
class MarketReading:
    """A market, how it was read, and the defects that only its files could show."""

    market: Market
    notes: tuple[Text, ...] = ()
    defects: tuple[Defect, ...] = ()

    def checked(self) -> Market:
        """The market, with the notes and what the cheap checks find."""
        return replace(self.market, remarks=(*self.notes, *(found.note for found in self._defects())))

    def check(self) -> DataCheck:
        defects = sorted([*self._defects(), *volume_shifts(self.market)], key=lambda found: CHECKS.index(found.check))
        return DataCheck(repr(self.market).strip("<>"), tuple(defects), self.notes)

    def _defects(self) -> list[Defect]:
        return [*self.defects, *bar_defects(self.market), *coverage_defects(self.market)]


def build(tables: Tables, strict: bool) -> MarketReading:
    """Build the market. This empties `tables` of its bars, so that their memory is free before more is needed."""
    _convert_zones(tables)
    names: dict[str, list[DatedName]] = {}
    for part in tables.bars:
        for symbol, own in part.names.items():
            names.setdefault(symbol, []).extend(own)
    units = {symbol: part.units for part in tables.bars for symbol in part.symbols}
    grid = _priced(tables.bars, strict, tables.name)
    if tables.extras:
        overlay(grid, lay_out(tables.extras, strict))
    read_notes = [note for part in (*tables.bars, *tables.extras) for note in part.notes]
    tables.bars = []
    tables.extras = []
    pa.default_memory_pool().release_unused()
    restore_traded_prices(grid)
    levels = take_indices(grid, tables.name)
    if tables.index is not None:
        index = _priced([tables.index], strict, "The index table")
        levels = levels_of(index, np.arange(len(index.symbols)), tables.name)
        grid.defects += index.defects
        read_notes += tables.index.notes
    drop_non_bars(grid)
    priced = np.isfinite(grid.arrays["close"]).any(axis=0)
    empty = [symbol for symbol, has in zip(grid.symbols, priced, strict=True) if not has]
    if empty:
        note = say(
            "Symbols left out for having no price: {count:,}, first {symbol}.", count=len(empty), symbol=empty[0]
        )
        grid.notes.append(note)
    grid.keep_columns(priced)
    if not grid.symbols:
        raise DataError(f"{tables.name} has no close above zero on a day with trading. Check the close column.")
    if levels is not None:
        follow_calendar(grid, levels)
    convert_units(grid, units)
    rules = rules_for(grid.symbols, trades_on_weekends(grid.times))
    if rules is CRYPTO and not {"adj_factor", "adj_close"} & set(grid.arrays):
        factor = np.ones(grid.arrays["close"].shape)
    else:
        factor = adjustment_factor(grid)
    if tables.spells is None:
        member = np.maximum.accumulate(np.isfinite(grid.arrays["close"]))
    else:
        member = membership(grid, tables.spells)
    _fill_absent_fields(grid)
    market = Market(
        tables.name,
        grid.times,
        securities(grid.symbols, names, tables.securities),
        adj_factor=factor,
        member=member,
        rules=for_bars_on(rules, np.unique(grid.times.astype("datetime64[D]"))),
        market_value=_market_value(grid),
        **{name: grid.arrays.get(name) for name in (*BAR_FIELDS, *VENDOR_FIELDS)},  # type: ignore[arg-type]
    )
    if levels is None:
        grid.notes.append(say("The data have no index, so the benchmark is the members' equal-weighted mean."))
    else:
        market, notes = with_benchmark(market, levels)
        grid.notes += notes
    if not any(security.name or security.name_en for security in market.securities):
        grid.notes.append(say("The data have no company names, so a mask finds only those that ktdfin knows in text."))
    if len(read_notes) > _MAX_TABLE_NOTES:
        more = say("Further notes on how the files were read: {count:,}.", count=len(read_notes) - _MAX_TABLE_NOTES)
        read_notes[_MAX_TABLE_NOTES:] = [more]
    return MarketReading(market, (*tables.notes, *read_notes, *grid.notes), tuple(grid.defects))


def _convert_zones(tables: Tables) -> None:
    zoned = [part for part in (*tables.bars, *tables.extras, tables.index) if part and part.stamps]
    if zoned:
        rules = clock_of(tables.bars)
        tables.notes += dict.fromkeys(note for part in zoned for note in put_on_clock(part, rules))


def _priced(parts: Sequence[Rows], strict: bool, name: str) -> BarGrid:
    if not any(len(part.times) for part in parts):
        raise DataError(f"{name} has no rows. Save it again with its data.")
    grid = lay_out(parts, strict)
    if "close" not in grid.arrays:
        advice = f"Choose one with {columns_option('close')}."
        raise DataError(f"{name} has no closing prices: that column is empty. {advice}")
    return grid


def _fill_absent_fields(grid: BarGrid) -> None:
    arrays = grid.arrays
    has = {name for name in BAR_FIELDS if name in arrays and np.isfinite(arrays[name]).any()}
    for name in set(BAR_FIELDS) - set(arrays):
        arrays[name] = grid.blank()
    if "open" not in has:
        grid.notes.append(
            say("The bars have no opens, so nothing can fill at the open, and REV_ON and MOM_ID cannot be computed.")
        )
    if not {"high", "low"} <= has:
        grid.notes.append(say("The bars have no highs and lows, so fill prices cannot be checked against them."))
    if not {"volume", "amount"} & has:
        grid.notes.append(
            say(
                "The bars have no volume or amount, so trade sizes cannot be checked, "
                "and ILLIQ, CORR_PV and CV_VOL cannot be computed."
            )
        )
    elif "amount" not in has:
        grid.notes.append(say("The bars have no amounts, so volume times the close stands in for them."))
    elif "volume" not in has:
        grid.notes.append(say("The bars have no volume, so amount divided by the close stands in for it."))
    np.multiply(arrays["volume"], arrays["close"], out=arrays["amount"], where=np.isnan(arrays["amount"]))
    np.divide(arrays["amount"], arrays["close"], out=arrays["volume"], where=np.isnan(arrays["volume"]))


def _market_value(grid: BarGrid) -> np.ndarray | None:
    arrays = grid.arrays
    if "market_value" in arrays:
        value = fill_forward(arrays["market_value"])
    elif "float_shares" in arrays:
        value = fill_forward(fill_forward(arrays["float_shares"]) * arrays["close"])
    else:
        return None
    traded = np.isfinite(arrays["close"])
    share = np.count_nonzero(np.isfinite(value) & traded) / np.count_nonzero(traded)
    if share < _MARKET_VALUE_COVERAGE:
        grid.notes.append(say("Only {share:.0%} of the bars have a market value, so none is used.", share=share))
        return None
    return np.ascontiguousarray(value)
