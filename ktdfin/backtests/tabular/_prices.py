"""A table's prices against the market's: those that it lacks, and those that were adjusted."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.market import Market

SLACK = 0.003
_FEWEST_REPEATS = 5
_ENOUGH = 50_000  # prices, to judge a file by


class Cells(NamedTuple):
    """Rows and columns of a daily market. `known` is False where it lacks the symbol or the day."""

    row: np.ndarray
    column: np.ndarray
    known: np.ndarray

    def take(self, array: np.ndarray) -> np.ndarray:
        return np.where(self.known, array[self.row, self.column], np.nan)


def locate(table: pd.DataFrame, market: Market, later: bool = False) -> Cells:
    """Each row's bar: that of its day or else the next, or with `later` the one after its day."""
    days = table["time"].to_numpy().astype("datetime64[D]")
    row = np.searchsorted(market.days, days, "right" if later else "left")
    column = pd.Index(market.symbols).get_indexer(table["symbol"])
    known = (column >= 0) & (row < len(market.days)) & (days >= market.days[0])
    return Cells(np.minimum(row, len(market.days) - 1), column, known)


def adjustment_of(price: np.ndarray, cells: Cells, market: Market) -> np.ndarray | None:
    """Each price over the traded one, if the prices are adjusted for dividends and splits; otherwise None.

    Any single price fits some factor, so a few wrong prices must not pass for an adjustment. Either one base day fits
    every symbol, or most symbols are off and each one's later prices keep the scale of its others.
    """
    factor = cells.take(market.adj_factor)
    # The scale times the market's factor is the adjustment, and each price confines the scale to a range.
    least = price / (cells.take(market.high) * (1 + SLACK) * factor)
    most = price / (cells.take(market.low) * (1 - SLACK) * factor)
    usable = np.isfinite(least) & np.isfinite(most)
    off = usable & ((least * factor > 1) | (most * factor < 1))
    if off.sum() < max(3, 0.1 * usable.sum()):
        return _adjusted_auctions(price, cells, market, usable)
    column = cells.column[usable]
    ranges = pd.DataFrame({"least": least[usable], "most": most[usable], "off": off[usable]}).groupby(column)
    each = ranges.agg(least=("least", "max"), most=("most", "min"), off=("off", "any"), n=("off", "size"))

    bases = np.vstack([1 / market.adj_factor[::-1, each.index], np.ones(len(each))])
    fits = (bases >= each["least"].to_numpy()) & (bases <= each["most"].to_numpy())
    best = int(fits.sum(axis=1).argmax())
    scale = pd.Series(bases[best], each.index)
    if fits[best].mean() < 0.95 or fits[best, each["off"]].mean() < 0.9:
        repeated = each[each["off"] & (each["n"] > 1)]
        if each["off"].mean() < 0.5 or (repeated["n"] - 1).sum() < _FEWEST_REPEATS:
            return None
        if (repeated["least"] <= repeated["most"]).mean() < 0.9:
            return None
        scale = _own_scales(price, cells, market, usable, each)
        # Prices that are all a little off the same way are slippage, or a cheat.
        if np.median(np.abs(np.log(scale.reindex(column).to_numpy() * factor[usable]))) < 0.02:
            return None
    return np.nan_to_num(scale.reindex(cells.column).to_numpy() * factor, nan=1.0)


def _adjusted_auctions(price: np.ndarray, cells: Cells, market: Market, usable: np.ndarray) -> np.ndarray | None:
    """A small adjustment seldom leaves the day's range. It shows if the prices are the adjusted opens or closes."""
    rows = np.flatnonzero(usable)[:: max(usable.sum() // _ENOUGH, 1)]
    some = Cells(*(array[rows] for array in cells))
    repeats = pd.Series(some.column).duplicated().to_numpy()
    if repeats.sum() < _FEWEST_REPEATS:
        return None

    def fit(marks: np.ndarray) -> tuple[pd.Series, float]:
        """Each symbol's usual scale, and the share of prices that it gives to the cent."""
        scales = pd.Series(price[rows] / marks).groupby(some.column).median()
        error = np.abs(price[rows] - marks * scales[some.column].to_numpy())
        return scales, float(np.mean(error[repeats] <= 0.006 + 1e-5 * price[rows][repeats]))

    for bars in (market.close, market.open):
        scales, adjusted = fit(some.take(bars) * some.take(market.adj_factor))
        if adjusted > 0.9 and 1 - adjusted < (1 - fit(some.take(bars))[1]) / 3:
            return np.nan_to_num(scales.reindex(cells.column).to_numpy() * cells.take(market.adj_factor), nan=1.0)
    return None


def _own_scales(price: np.ndarray, cells: Cells, market: Market, usable: np.ndarray, each: pd.DataFrame) -> pd.Series:
    """Each symbol's scale, from whichever of the open and the close its prices follow more closely."""
    candidates = []
    for marks in (market.close, market.open):
        ratios = pd.Series((price / cells.take(marks * market.adj_factor))[usable]).groupby(cells.column[usable])
        candidates.append((np.nan_to_num((ratios.std() / ratios.mean()).median()), ratios.median()))
    scale = min(candidates, key=lambda pair: pair[0])[1]
    return scale.where(each["least"] > each["most"], scale.clip(each["least"], each["most"]))
