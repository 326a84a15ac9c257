"""The index: the market's calendar, and its benchmark."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market._indices import INDICES, index_named, is_index
from ktdfin.market._market import Benchmark, Market, lagged
from ktdfin.market.checks import DefectCase, defect, moment
from ktdfin.market.files._grid import BarGrid
from ktdfin.wording import Text, say

UNNAMED = "INDEX"


@dataclass(frozen=True)
class IndexLevels:
    """An index's open and close, by time."""

    name: str
    frame: pd.DataFrame


def levels_of(grid: BarGrid, columns: np.ndarray, market: str) -> IndexLevels:
    """The likeliest benchmark among these columns: the market's own index, or else the best known."""
    preferred = [*filter(None, [index_named(market)]), *INDICES.values(), None]
    column = min(columns, key=lambda i: preferred.index(index_named(grid.symbols[i])))
    symbol = grid.symbols[column]
    known = index_named(market if symbol == UNNAMED else symbol.replace("SZ000", "SH000"))
    frame = pd.DataFrame({n: grid.arrays[n][:, column] if n in grid.arrays else np.nan for n in ("open", "close")})
    frame = frame.set_axis(grid.times).where(lambda values: values > 0).dropna(subset="close")
    if known:
        return IndexLevels(known.name, frame)
    return IndexLevels("index" if symbol == UNNAMED else symbol, frame)


def take_indices(grid: BarGrid, market: str) -> IndexLevels | None:
    """Remove the indices that lie among the securities, and return one of them."""
    indices = np.array([is_index(symbol) for symbol in grid.symbols])
    if indices.all() or not indices.any():
        return None
    levels = levels_of(grid, np.flatnonzero(indices), market)
    grid.keep_columns(~indices)
    rows = np.flatnonzero(np.isfinite(grid.arrays["close"]).any(axis=1))
    if len(rows):
        grid.move_to(grid.times[rows[0] : rows[-1] + 1])
    return levels


def follow_calendar(grid: BarGrid, levels: IndexLevels) -> None:
    """Add the index's days that have no bars, and drop days that only a few stray bars claim."""
    days = grid.times.astype("datetime64[D]")
    listed = np.unique(levels.frame.index.to_numpy("datetime64[D]"))
    if not np.isin(days, listed).any():
        raise DataError(
            f"The index has no level on any day of the bars, {days[0]} to {days[-1]}. "
            "Give it the same dates, or remove it to use the members' mean."
        )
    traded = np.isfinite(grid.arrays["close"])
    alive = np.maximum.accumulate(traded) & np.maximum.accumulate(traded[::-1])[::-1]
    unlisted = ~np.isin(days, listed) & (days > listed[0]) & (days < listed[-1])
    stray = unlisted & (2 * traded.sum(axis=1) < np.maximum(alive.sum(axis=1), 1))
    grid.defects += grid.panel.flag(
        "calendar",
        traded & stray[:, None],
        lambda count: say("Bars left out because the index did not trade that day: {count:,}.", count=count),
        lambda t, i: "",
    )
    holes = np.unique(days[unlisted & ~stray])
    summary = say("Trading days on which the index has no level, and keeps its last: {count:,}.", count=len(holes))
    grid.defects += defect("calendar", summary, len(holes), (DefectCase("", moment(day), moment(day)) for day in holes))
    empty = np.setdiff1d(listed[(listed > days[0]) & (listed < days[-1])], days)
    clock = (grid.times - days).max()
    grid.move_to(np.union1d(grid.times[~stray], empty + clock))


def with_benchmark(market: Market, levels: IndexLevels) -> tuple[Market, list[Text]]:
    """Give the market this index as its benchmark, with notes on where the index falls short."""
    frame = levels.frame
    times = pd.DatetimeIndex(market.times)
    notes: list[Text] = []
    by_day = frame.groupby(frame.index.normalize()).agg({"open": "first", "close": "last"})
    if not market.intraday:
        frame = by_day
    elif len(by_day) == len(frame):
        notes.append(say("The index is daily, so it moves only in each day's first and last bar."))
        frame = by_day.reindex(times.normalize()).set_axis(times)
        frame["close"] = frame["close"].where(~times.normalize().duplicated("last"), frame["open"])
    close = np.array(frame["close"].dropna().reindex(times, method="ffill"))
    opening = frame["open"].reindex(times).to_numpy()
    inside = np.flatnonzero(np.isfinite(close) & (times.normalize() <= by_day.index[-1]))
    if not len(inside):
        raise DataError("The index has no level at or before any bar. Give it the same times as the bars.")
    first, last = inside[[0, -1]]
    if first > 0 or last < len(times) - 1:
        mean = market.benchmark.close
        close[:first] = mean[:first] * close[first] / mean[first]
        close[last:] = mean[last:] * close[last] / mean[last]
        notes.append(
            say(
                "The index covers only {start} to {end}. Outside that, the benchmark follows the members' mean return.",
                start=moment(market.times[first]),
                end=moment(market.times[last]),
            )
        )
    index = Benchmark(levels.name, np.where(np.isfinite(opening), opening, lagged(close)), close)
    return replace(market, index=index), notes
