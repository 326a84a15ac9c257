"""An outside model's predictions, traded as the supervised baselines trade their own."""

import hashlib
import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.agents._view import View, point_of
from ktdfin.agents.baselines._portfolio import Baseline
from ktdfin.backtests.tabular import ROLES, Sheet
from ktdfin.errors import DataError, UsageError
from ktdfin.market import DAY, Market
from ktdfin.tables import Table, listed, read_table

# Qlib keeps the realised return beside the score as `label`, so a column is never taken for being the only one left.
_SCORE = (
    "score scores pred prediction predictions predicted y_pred yhat pred_score predicted_return forecast signal alpha "
    "预测值 预测 预测分数 预测得分 预测收益 预测收益率 得分 分数 评分 打分 信号 因子值 factor value 0"
)
_WIDE = {"date": ROLES["date"], "time": ROLES["time"]}
_LONG = _WIDE | {"symbol": ROLES["symbol"], "score": _SCORE.split()}
_LAYOUT = (
    "Scores take no reading options. Use the headers date, symbol and score, or a date column and one column per "
    "ticker, with year-first dates and decimal points, in UTF-8 and on one sheet."
)
_OLDEST = np.timedelta64(35, "D")  # of the scores that an episode may begin with, which allows monthly ones


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` has a row for each of the market's `periods` in which new scores can first be traded."""

    name: str
    periods: np.ndarray
    values: np.ndarray
    first: np.datetime64
    last: np.datetime64

    @property
    def digest(self) -> str:
        """Of what is traded, so it ignores the file's layout and its stocks from outside the market."""
        numbers = np.r_[self.periods, np.where(np.isnan(self.values), np.inf, self.values + 0.0).ravel()]
        return hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest()[:8]


class OutsideScores(Baseline):
    """Chooses again whenever new scores arrive, and holds in between."""

    masks = ("bright",)
    reason = "The highest scores, led by {first}."

    def __init__(self, scores: Scores, market: Market) -> None:
        self._scores = scores
        self._market = market

    def scores(self, view: View) -> np.ndarray | None:
        table = self._scores
        times = self._market.times
        period = point_of(view).period
        mask = point_of(view).mask
        if mask.level not in self.masks:
            raise UsageError(
                f"The scores in {table.name} were made outside the mask, so a {mask.level} arm would test nothing and "
                f"could clear them wrongly. Run them with `--mask bright`, in a new `--out`."
            )
        row = int(np.searchsorted(table.periods, period, "right")) - 1
        age = times[period] - times[table.periods[row]] if row >= 0 else None
        fresh = age is not None and (age <= _OLDEST if view.step == 0 else table.periods[row] == period)
        last = mask.periods[-1]
        if view.step == 0 and not fresh and not (table.periods[row + 1 :] <= last).any():
            raise UsageError(
                f"{table.name} has scores from {table.first} to {table.last}, and none can be traded from {view.date} "
                f"to {mask.date(last)}. Choose a `--window` that they cover."
            )
        if not fresh:
            return None
        scores = table.values[row, [self._market.columns[label] for label in view.candidates]]
        return self.attainable(view, scores) if view.has_data else scores


def read_scores(source: str | os.PathLike[str] | pd.DataFrame | pd.Series, market: Market) -> Scores:
    """From a long or a wide table. Higher is better, and a blank is no opinion."""
    try:
        name, cells = _cells(source.to_frame("score") if isinstance(source, pd.Series) else source, market)
    except DataError as error:
        raise DataError(f"{error.message} {_LAYOUT}") from None
    days = cells["time"].to_numpy().astype("datetime64[D]")
    cells = cells.assign(period=_first_tradable(cells["time"].to_numpy(), market))
    cells = cells[(cells["period"] > 0) & (cells["period"] < len(market.times))]
    if cells.empty:
        raise DataError(
            f"{name} has scores from {days.min()} to {days.max()}, and {market.name} runs from {market.days[0]} to "
            f"{market.days[-1]}. Check the dates and `--market`."
        )
    latest = cells.sort_values("time", kind="stable").drop_duplicates(["period", "column"], keep="last")
    periods, rows = np.unique(latest["period"], return_inverse=True)
    values = np.full((len(periods), len(market.symbols)), np.nan)
    values[rows, latest["column"]] = latest["score"]
    return Scores(name, periods, values, days.min(), days.max())


def _first_tradable(stamps: np.ndarray, market: Market) -> np.ndarray:
    """A score may know everything up to the close of the day, or of the bar, that it is dated."""
    days = stamps.astype("datetime64[D]")
    next_day = np.searchsorted(market.times, (days + DAY).astype("datetime64[s]"))
    # A bar may be labelled with its start or its end, so one in between two labels waits for the later bar to end.
    next_bar = np.searchsorted(market.times, stamps.astype("datetime64[s]")) + 1
    return np.where(stamps == days, next_day, np.minimum(next_bar, next_day))


def _cells(source: str | os.PathLike[str] | pd.DataFrame, market: Market) -> tuple[str, pd.DataFrame]:
    """The ``time``, market ``column`` and ``score`` of each score for a stock of the market."""
    table = read_table(source, _LONG)
    if not table.has("date"):
        raise DataError(f"{table.name} has no date column. Its headers are {listed(table.headers)}.")
    is_long = table.has("symbol") and not _tickers(table, market)
    if is_long:
        if not table.has("score"):
            raise DataError(f"{table.name} has no score column. Its headers are {listed(table.headers)}.")
        sheet = Sheet(table, table.name)
        rows = np.arange(len(table))
        scores = table.numbers("score")
        symbols = sheet.symbols(market)
        sheet.refuse((symbols == "") & np.isfinite(scores), "has a score with no symbol. Fill it in, or remove it.")
    else:
        # A ticker may be spelt like a role, as DAY and COIN are.
        table = read_table(source, _WIDE) if table.has("symbol") or table.has("score") else table
        tickers = _tickers(table, market)
        if not tickers:
            raise DataError(
                f"{table.name} has no symbol column, and none of its headers ({listed(table.headers)}) is a ticker of "
                f"{market.name}."
            )
        sheet = Sheet(table, table.name, tickers=tickers)
        rows = np.repeat(np.arange(len(table)), len(tickers))
        scores = sheet.grid()
        symbols = sheet.symbols(market)
    columns = pd.Index(market.symbols).get_indexer(symbols)
    if not (columns >= 0).any():
        named = listed(pd.unique(symbols).tolist(), 4) or "no rows"
        raise DataError(f"{table.name} scores no stock of {market.name}: it has {named}. Check `--market`.")
    columns = columns if is_long else np.tile(columns, len(table))
    cells = pd.DataFrame({"time": sheet.times[rows], "column": columns, "score": scores.ravel()}, rows)
    cells = cells[(cells["column"] >= 0) & cells["score"].notna()].drop_duplicates()
    if cells.empty:
        raise DataError(f"{table.name} has only blank scores for the stocks of {market.name}. Check the table.")
    again = cells.duplicated(["time", "column"]).to_numpy()
    if again.any():
        at = int(again.argmax())
        raise DataError(
            f"{table.where(int(cells.index[at]))} gives {market.symbols[cells['column'].iloc[at]]} a second, different "
            f"score for {str(cells['time'].iloc[at]).removesuffix(' 00:00:00')}. Keep one model's scores in a table."
        )
    return table.name, cells


def _tickers(table: Table, market: Market) -> tuple[str, ...]:
    """The headers that name stocks of the market. Beside a symbol and a score column, one or two do so by chance."""
    symbols = Sheet(table, table.name, tickers=tuple(table.others)).symbols(market) if table.others else ()
    found = tuple(header for header, symbol in zip(table.others, symbols, strict=True) if symbol in market.columns)
    return () if table.has("symbol") and table.has("score") and len(found) < 3 else found
