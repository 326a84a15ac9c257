"""Cutting a backtest to a span of days."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, Passage, fill_table
from ktdfin.backtests._books import rebuild
from ktdfin.market import DAY


def cut(backtest: Backtest, start: np.datetime64, end: np.datetime64) -> Backtest:
    """What happened before `start` becomes the opening cash and holdings. What happened after `end` is dropped."""

    def within(table: pd.DataFrame | None, since: np.datetime64 | None) -> pd.DataFrame | None:
        if table is None:
            return None
        days = table["time"].to_numpy().astype("datetime64[D]")
        return table[(days <= end) & (days >= since if since is not None else True)].reset_index(drop=True)

    fills = within(backtest.fills, start)
    changes = within(backtest.adjustments, start)
    cash = backtest.cash
    opening = dict(backtest.opening)
    stated = backtest.valuations
    if backtest.basis == "nav" and stated is not None:
        earlier = stated[stated["time"] < start]
        if len(earlier):
            cash = float(earlier["equity"].iloc[-1])
            start = np.datetime64(earlier["time"].iloc[-1], "D") + DAY
    elif backtest.market and _begins_before(backtest, start):
        cash, opening, unpriced = _state_before(backtest, start)
        fills = pd.concat([unpriced, fills], ignore_index=True) if len(unpriced) else fills
    return replace(
        backtest,
        start=start,
        end=end,
        cash=cash,
        opening=opening,
        fills=fills,
        adjustments=changes,
        contradictions=tuple(each for each in backtest.contradictions if start <= each.time < end + DAY),
        valuations=within(backtest.valuations, start),
        steps=within(backtest.steps, _decided_from(backtest, start)),
        passages=partial(_passages, backtest.passages, _decided_from(backtest, start), end),
    )


def _decided_from(backtest: Backtest, start: np.datetime64) -> np.datetime64 | None:
    """The decision that opens a backtest may be dated before its first day."""
    return start if start > backtest.start + DAY else None


def _begins_before(backtest: Backtest, start: np.datetime64) -> bool:
    earlier = (bool((table["time"] < start).any()) for table in (backtest.fills, backtest.adjustments))
    return bool(backtest.opening) or any(earlier)


def _state_before(backtest: Backtest, start: np.datetime64) -> tuple[float, dict[str, float], pd.DataFrame]:
    """Cash and shares before `start`. A holding that the market cannot value is bought again at its last price."""
    assert backtest.market is not None
    fills, changes = (table[table["time"] < start] for table in (backtest.fills, backtest.adjustments))
    before = replace(backtest, end=start - DAY, fills=fills, adjustments=changes)
    if backtest.market.periods(before.start, before.end):
        books = rebuild(before)
        cash = float(books.cash[-1])
        shares = pd.Series(books.shares[-1], books.symbols)
    else:
        cash = backtest.cash + changes["cash"].sum() - (fills["quantity"] * fills["price"] + fills["fee"]).sum()
        moves = [
            pd.Series(backtest.opening, dtype=float),
            *(t.set_index("symbol")["quantity"] for t in (fills, changes)),
        ]
        shares = pd.concat(moves).groupby(level=0).sum()
    shares = shares[shares.abs() > 1e-9]
    last = fills.groupby("symbol")[["price", "where"]].last()
    last = last[last.index.isin(shares.index) & ~last.index.isin(backtest.market.symbols)]
    again = fill_table(last.assign(time=start, quantity=shares.reindex(last.index)).reset_index())
    return float(cash + (again["quantity"] * again["price"]).sum()), shares.drop(last.index).to_dict(), again


def _passages(
    source: Callable[[], Iterable[Passage]], start: np.datetime64 | None, end: np.datetime64
) -> Iterator[Passage]:
    return (each for each in source() if each.time < end + DAY and (start is None or each.time >= start))
