"""A market that goes on: joined to newer data, or with a stand-in for the period to come."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market._clock import next_time
from ktdfin.market._dated import with_dated
from ktdfin.market._market import VENDOR_FIELDS, Market
from ktdfin.wording import say

# The arrays that newer data must agree on, each with its name in an error.
_COMPARED = {name: name for name in ("open", "high", "low", "close", "volume")} | {
    "ex_ratio": "adjustment",
    "member": "membership",
}
_TOLERANCE = 1e-9
_EX_RATIO_TOLERANCE = 1e-6  # Vendors scale their factors anew with each download, and round them.


def continued(stored: Market, newer: Market) -> Market:
    """`stored`, followed by the later periods of `newer`, which may begin anywhere up to the last stored period.

    Securities that `stored` lacks are left out, since one more would change every alias.

    Raises
    ------
    DataError
        The two disagree about a period that both hold.
    """
    first = max(stored.times[0], newer.times[0])
    ours = np.flatnonzero(stored.times >= first)
    theirs = np.flatnonzero((newer.times >= first) & (newer.times <= stored.times[-1]))
    if not len(ours) or newer.times[-1] < stored.times[-1]:
        raise DataError(
            f"{newer.name} runs from {newer.days[0]} to {newer.days[-1]}, and must include the stored run's last bar, "
            f"{_shown(stored.times[-1])}. Give `--market` data that do."
        )
    unshared = np.setxor1d(stored.times[ours], newer.times[theirs])
    if len(unshared):
        raise _revised(newer, f"only one of the two has {_shown(unshared[0])}")
    columns = np.array([newer.columns.get(symbol, -1) for symbol in stored.symbols])

    def taken(array: np.ndarray, rows: Any) -> np.ndarray:
        return np.where(columns >= 0, array[rows][:, columns], False if array.dtype == bool else np.nan)

    for name, word in _COMPARED.items():
        before = getattr(stored, name)[ours]
        now = taken(getattr(newer, name), theirs)
        tolerance = _EX_RATIO_TOLERANCE if name == "ex_ratio" else _TOLERANCE
        differs = ~np.isclose(before, now, rtol=tolerance, atol=0, equal_nan=True)
        if name in ("ex_ratio", "member"):
            differs &= stored.traded[ours]
        if name == "ex_ratio":
            differs[0] = False  # A market's first period has no ex-date.
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise _revised(
                newer,
                f"the {word} of {stored.symbols[column]} on {_shown(stored.times[ours[row]])} "
                f"was {before[row, column]}, now {now[row, column]} ({differs.sum():,} such values)",
            )
    _refuse_restated(stored.fundamentals, newer)

    last = theirs[-1]
    later = slice(last + 1, None)
    added = {name: taken(array, later) for name, array in newer.arrays().items() if name in stored.arrays()}
    # Vendors scale their factors anew with each download.
    growth = np.nan_to_num(added["adj_factor"] / taken(newer.adj_factor, [last]), nan=1.0)
    added["adj_factor"] = growth * stored.adj_factor[-1]
    if stored.market_value is not None and newer.market_value is None:
        added["market_value"] = stored.market_value[-1] * added["close"] / stored.last_close[-1]
    for name in set(VENDOR_FIELDS) - set(added):
        added[name] = np.full(added["close"].shape, np.nan)
    scale = stored.benchmark.close[-1] / newer.benchmark.close[last]
    market = _longer(
        stored, newer.times[later], added, newer.benchmark.open[later] * scale, newer.benchmark.close[later] * scale
    )
    notes = list(newer.remarks)
    newcomers = sorted(set(newer.symbols) - set(stored.symbols))
    if newcomers:
        notes.append(
            say(
                "Securities left out for entering the data after the run began: {n:,}, first {symbol}.",
                n=len(newcomers),
                symbol=newcomers[0],
            )
        )
    news, fundamentals = ([] if table is None else [table] for table in (newer.news, newer.fundamentals))
    return replace(with_dated(market, news, fundamentals), remarks=tuple(notes))


def cut(market: Market, rows: range) -> Market:
    """The market in these periods alone, with all of its news."""
    kept = slice(rows.start, rows.stop)
    arrays: dict[str, Any] = {name: array[kept] for name, array in market.arrays().items()}
    index = market.index
    if index:
        index = replace(index, open=index.open[kept], close=index.close[kept])
    return replace(market, times=market.times[kept], index=index, **arrays)


def narrowed(market: Market, columns: Sequence[int] | np.ndarray) -> Market:
    """The market with these securities alone, and with the benchmark that it has as a whole."""
    arrays: dict[str, Any] = {name: array[:, columns] for name, array in market.arrays().items()}
    securities = tuple(market.securities[column] for column in columns)
    return replace(market, securities=securities, index=market.benchmark, **arrays)


def with_members(market: Market, symbols: tuple[str, ...]) -> Market:
    """The market in which a listed stock can be bought from its first bar on, whether or not it is in the index."""

    def make() -> Market:
        listed = np.isin(market.symbols, symbols) & np.isfinite(market.last_close)
        return replace(market, member=market.member | listed, index=market.benchmark)

    return market.cached(("with members", symbols), make)


def one_ahead(market: Market) -> Market:
    """The market with one more period, in which nothing moves. It can be decided, but says nothing of fills."""
    return market.cached("one ahead", lambda: _one_ahead(market))


def _one_ahead(market: Market) -> Market:
    added = {name: array[-1:] for name, array in market.arrays().items()}
    added |= dict.fromkeys(["open", "high", "low", "close"], market.last_close[-1:])
    level = market.benchmark.close[-1:]
    return _longer(market, np.array([next_time(market)], "datetime64[s]"), added, level, level)


def _longer(
    market: Market, times: np.ndarray, added: dict[str, np.ndarray], index_open: np.ndarray, index_close: np.ndarray
) -> Market:
    arrays: dict[str, Any] = {name: np.concatenate([array, added[name]]) for name, array in market.arrays().items()}
    index = market.index
    if index:
        index = replace(index, open=np.r_[index.open, index_open], close=np.r_[index.close, index_close])
    return replace(market, times=np.concatenate([market.times, times]), index=index, **arrays)


def _refuse_restated(stored: pd.DataFrame | None, newer: Market) -> None:
    if stored is None or newer.fundamentals is None:
        return
    keys = ["published", "symbol", "period_end", "item"]
    now = newer.fundamentals.merge(stored[keys].drop_duplicates()).merge(stored, "left", indicator=True)
    restated = now[now["_merge"] == "left_only"]
    if len(restated):
        row = next(restated.itertuples())
        change = f"the {row.item} of {row.symbol} published on {row.published:%Y-%m-%d} is now {row.value:g}"
        raise _revised(newer, change)


def _revised(newer: Market, change: str) -> DataError:
    return DataError(
        f"{newer.name} revises history: {change}. The stored decisions rest on the old data. "
        f"Restore it, or start again in a new `--out`."
    )


def _shown(time: np.datetime64) -> str:
    return str(time).removesuffix("T00:00:00").replace("T", " ")
