"""The stocks' own returns after they were bought and after they were sold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.attribution._model import FactorModel
from ktdfin.backtests import Books
from ktdfin.stats import Estimate, estimate_mean

HORIZONS = (1, 5, 20, 60)


@dataclass(frozen=True, eq=False)
class AfterTrades:
    """The mean specific return over so many trading days after a trade, weighted by the trades' share of equity.

    A trade at the open counts from that open, and any other from its day's close. Horizons run past the backtest's
    end where the market does; a trade whose horizon the market does not cover is left out of it.

    Attributes
    ----------
    daily
        For each (side, horizon), what each date adds to the mean. Trades overlap, so intervals come from the dates.
    trades
        How many trades each mean has.
    """

    daily: dict[tuple[str, int], pd.Series]
    trades: dict[tuple[str, int], int]

    def estimate(self, side: str, horizon: int) -> Estimate | None:
        """`side` is ``buy`` or ``sell``."""
        daily = self.daily.get((side, horizon))
        return None if daily is None else estimate_mean(daily.to_numpy()).times(len(daily))

    def to_records(self) -> list[dict[str, Any]]:
        return [
            {"side": side, "days": days, "trades": count, "return": found.value, "low": found.low, "high": found.high}
            for (side, days), count in self.trades.items()
            if (found := self.estimate(side, days))
        ]

    def to_frame(self) -> pd.DataFrame:
        table = pd.DataFrame(self.to_records(), columns=["side", "days", "trades", "return", "low", "high"])
        return table.set_index(["side", "days"]).replace([np.inf, -np.inf], np.nan)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(na_rep="", float_format="{:+.2%}".format)


def after_trades(books: Books, model: FactorModel) -> AfterTrades:
    trades = books.trades
    market = model.market
    rows = slice(books.days.start, min(books.days.stop + max(HORIZONS), len(market.times)))
    overnight, intraday = (
        np.nan_to_num(leg.specific[rows, books.columns]) for leg in (model.overnight, model.intraday)
    )
    dates, (days, symbols) = pd.DatetimeIndex(market.times[rows], name="date"), overnight.shape
    size = np.nan_to_num(trades.quantity * trades.price / books.base[trades.day])
    priced = np.isfinite(books.take(market.last_close))[trades.day, trades.position]
    daily = {}
    counts = {}
    for side, sign in (("buy", 1), ("sell", -1)):
        for horizon in HORIZONS:
            last = trades.day + horizon - trades.at_open
            chosen = np.flatnonzero(priced & (size * sign > 0) & (last < days))
            if not len(chosen):
                continue
            day = trades.day[chosen]
            position = trades.position[chosen]
            weight = size[chosen] / size[chosen].sum()
            edges = np.r_[day + 1, last[chosen] + 1] * symbols + np.tile(position, 2)
            steps = np.bincount(edges, np.r_[weight, -weight], (days + 1) * symbols).reshape(-1, symbols)
            earned = np.einsum("ij,ij->i", steps[:-1].cumsum(axis=0), overnight)
            earned += np.bincount(day, weight * trades.at_open[chosen] * intraday[day, position], days)
            span = slice(day.min(), last[chosen].max() + 1)
            daily[side, horizon] = pd.Series(earned[span], dates[span])
            counts[side, horizon] = len(chosen)
    return AfterTrades(daily, counts)


def pool_after_trades(group: Sequence[AfterTrades]) -> AfterTrades:
    """The mean over backtests. What they earned on one date stays one observation."""
    if len(group) == 1:
        return group[0]
    daily = {}
    counts = {}
    for key in sorted({key for each in group for key in each.daily}):
        parts = [each.daily[key] for each in group if key in each.daily]
        daily[key] = pd.concat(parts).groupby(level=0).sum() / len(parts)
        counts[key] = sum(each.trades.get(key, 0) for each in group)
    return AfterTrades(daily, counts)
