"""What a backtest is compared with: its value over the backtest's days, and the weights behind it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from ktdfin.attribution._exposures import estimation_universe, row_blocks, size_before
from ktdfin.attribution._metrics import benchmark_path
from ktdfin.errors import DataError
from ktdfin.market import Market, index_named
from ktdfin.wording import Text, category, percent, say

_LATEST_FIRST_WEIGHTS = pd.Timedelta(days=31)  # after the backtest's start; index weights come monthly
_LONGEST_CLOSURE = pd.Timedelta(days=11)
_LEAST_COVERED = 0.9  # of the days, by a series; another exchange has other holidays
_MOST_UNPRICED = 0.2  # of the weights
_NAMED = 5

WeightsByRow = Callable[[slice], np.ndarray]


@dataclass(frozen=True, eq=False)
class BenchmarkChoice:
    """The benchmark that the user asks for.

    Attributes
    ----------
    table
        For ``weights``, dates by symbols; what a row lacks of 1 is cash, and an undated row has the date NaT.
        For ``series``, the ``open`` and ``close`` by date.
    notes
        What was assumed in reading it.
    """

    kind: Literal["index", "equal-weight", "weights", "series"] = "index"
    name: str = ""
    table: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    notes: tuple[Text, ...] = ()


@dataclass(frozen=True, eq=False)
class BenchmarkPortfolio:
    """A benchmark over some days of a market.

    Attributes
    ----------
    path
        Its value at the start, which is 1, and at each close.
    weights
        For some rows of the market, each security's weight as the day begins.
    from_open
        It starts at the first open, not at the close before.
    own_weights
        False where only its level is known, so that the market's members stand in for its holdings.
    price_index
        Whether it leaves dividends out. None where that is unknown.
    """

    name: str
    path: np.ndarray
    weights: WeightsByRow
    from_open: bool
    own_weights: bool
    price_index: bool | None
    notes: tuple[Text, ...]


def benchmark_portfolio(
    choice: BenchmarkChoice, market: Market, days: range, from_close: bool, valued: np.ndarray | None = None
) -> BenchmarkPortfolio:
    """`valued` are the positions in `days` at which the backtest has a value, if that is not all of them."""
    from_open = not from_close or days.start == 0
    equal = partial(_in_proportion, market, None)
    if choice.kind == "equal-weight":
        path = _path_of(equal, market, days, from_open)
        return BenchmarkPortfolio(category("equal-weighted members"), path, equal, from_open, True, False, ())
    if choice.kind == "weights":
        weights, notes = _drifting(choice, market, days)
        path = _path_of(weights, market, days, from_open)
        return BenchmarkPortfolio(choice.name, path, weights, from_open, True, False, (*choice.notes, *notes))

    by_size = partial(_by_size, market)
    if choice.kind == "series":
        path, notes = _series_path(choice, market, days, from_open, valued)
        return BenchmarkPortfolio(choice.name, path, by_size, from_open, False, None, (*choice.notes, *notes))
    index = market.benchmark
    path = benchmark_path(market, days, from_close)
    if index.stand_in:
        return BenchmarkPortfolio(category("equal-weighted members"), path, equal, from_open, True, False, ())
    return BenchmarkPortfolio(index.name, path, by_size, from_open, False, _is_price_index(market), ())


def _is_price_index(market: Market) -> bool | None:
    """The indices that have a usual name are quoted without dividends. The simulator's includes them."""
    if market.simulated:
        return False
    known = index_named(market.benchmark.name)
    return True if known and known.name == market.benchmark.name else None


def _in_proportion(market: Market, sizes: np.ndarray | None, rows: slice) -> np.ndarray:
    """Weights on the members that have a return that day, by size or else equal. No stock has one on the first day."""
    has_return = np.isfinite(market.returns[rows]) | (np.arange(rows.start, rows.stop) == 0)[:, None]
    weights = (estimation_universe(market)[rows] & has_return).astype(float)
    if sizes is not None:
        weights *= sizes[rows]
    total = weights.sum(axis=1, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def _by_size(market: Market, rows: slice) -> np.ndarray:
    return _in_proportion(market, market.cached("index sizes", partial(size_before, market, "index_size")), rows)


def _path_of(weights: WeightsByRow, market: Market, days: range, from_open: bool) -> np.ndarray:
    returns = np.empty(len(days))
    for block, rows in row_blocks(days, len(market.symbols)):
        stocks = np.nan_to_num(market.returns[rows])
        if from_open and block.start == 0:
            stocks[0] = np.nan_to_num(market.close[days.start] / market.open[days.start] - 1)
        returns[block] = (weights(rows) * stocks).sum(axis=1)
    return np.cumprod(np.r_[1.0, 1 + returns])


def _drifting(choice: BenchmarkChoice, market: Market, days: range) -> tuple[WeightsByRow, list[Text]]:
    """Weights dated D hold at D's close, and then drift with prices until the next date."""
    first_day = pd.Timestamp(market.days[days.start])
    table = choice.table
    notes = [say("The benchmark's weights hold at the close of their date, and drift with prices until the next.")]
    dates = table.index.fillna(first_day - pd.Timedelta(days=1))
    if dates[0] > first_day + _LATEST_FIRST_WEIGHTS:
        raise DataError(
            f"The weights in {choice.name} begin on {dates[0]:%Y-%m-%d}, and the backtest on {first_day:%Y-%m-%d}. "
            f"Give earlier weights, or a later `--start`."
        )
    if dates[0] > first_day:
        notes.append(say("Its first weights, of {day}, stand in for the days before.", day=dates[0].date()))
    set_at = np.searchsorted(market.days, dates.to_numpy("datetime64[D]"), "right") - 1
    set_at[0] = min(set_at[0], days.start - 1)
    used = slice(np.searchsorted(set_at, days.start) - 1, np.searchsorted(set_at, days.stop - 1) or 1)
    targets, unpriced = _on_market(choice, table.iloc[used], market)
    set_at = set_at[used]

    def level(rows: np.ndarray) -> np.ndarray:
        """The adjusted close. Row -1, before the market's first bar, is taken at that bar's open."""
        known = np.maximum(rows, 0)
        return np.where(rows[:, None] < 0, market.open[0], market.last_close[known]) * market.adj_factor[known]

    def weights(rows: slice) -> np.ndarray:
        before = np.arange(rows.start, rows.stop) - 1
        latest = np.searchsorted(set_at, before, "right") - 1
        values = targets[latest] * np.nan_to_num(level(before) / level(set_at[latest]), nan=1.0)
        cash = 1 - targets[latest].sum(axis=1, keepdims=True)
        return values / (values.sum(axis=1, keepdims=True) + cash)

    return weights, notes + unpriced


def _on_market(choice: BenchmarkChoice, table: pd.DataFrame, market: Market) -> tuple[np.ndarray, list[Text]]:
    """The weights in the market's columns. Those of symbols that it lacks are spread over the rest."""
    targets = table.reindex(columns=list(market.symbols), fill_value=0.0).to_numpy()
    lacking = table.loc[:, ~table.columns.isin(market.symbols) & table.any()]
    if lacking.empty:
        return targets, []
    share = lacking.abs().sum(axis=1) / table.abs().sum(axis=1)
    names = ", ".join(name[:40] for name in lacking.columns[:_NAMED])
    if share.max() > _MOST_UNPRICED:
        raise DataError(
            f"{market.name} has no prices for {percent(share.max(), False, 0)} of the weights in {choice.name}, such "
            f"as {names}. Give a `--market` that has them, or give the benchmark as a series."
        )
    note = say(
        "The market has no prices for up to {share} of the benchmark, such as {names}. The rest is scaled up.",
        share=percent(share.max(), False),
        names=names,
    )
    return targets / (1 - share.fillna(0.0).to_numpy()[:, None]), [note]


def _series_path(
    choice: BenchmarkChoice, market: Market, days: range, from_open: bool, valued: np.ndarray | None
) -> tuple[np.ndarray, list[Text]]:
    closes = choice.table["close"]
    dates = pd.DatetimeIndex(market.days[days.start : days.stop])
    levels = closes.reindex(dates, method="ffill", tolerance=_LONGEST_CLOSURE)
    needed = dates if valued is None else dates[valued]
    missing = needed.difference(closes.index)
    too_short = closes.index[-1] < needed[-1] or levels[needed].isna().any()
    if too_short or len(missing) > (1 - _LEAST_COVERED) * len(needed):
        raise DataError(
            f"{choice.name} has no level on {len(missing):,} of the backtest's {len(needed):,} days, the first being "
            f"{missing[0]:%Y-%m-%d}. Give a daily series from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}, or change "
            f"`--start` and `--end`."
        )
    notes: list[Text] = []
    if len(missing):
        notes.append(say("Days on which the benchmark has no level, and keeps its last: {n:,}.", n=len(missing)))
    opening = choice.table["open"].get(dates[0], np.nan)
    earlier = closes[dates[0] - _LONGEST_CLOSURE : dates[0] - pd.Timedelta(days=1)]
    if opening > 0 and (from_open or earlier.empty):
        start = opening
    elif len(earlier):
        start = earlier.iloc[-1]
        if from_open:
            notes.append(say("The benchmark has no opens, so it starts at the close before the first day."))
    else:
        start = levels.dropna().iloc[0]
        notes.append(say("The benchmark has no level before the first day, so it starts at its first close."))
    return np.r_[1.0, levels.ffill().fillna(start) / start], notes
