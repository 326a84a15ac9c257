"""The benchmark that the user names: the index, equal weights, or a table of weights or levels."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ktdfin.attribution import BenchmarkChoice
from ktdfin.backtests.tabular import ROLES, symbol_of
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market
from ktdfin.tables import Table, TableOptions, listed, read_table, shown
from ktdfin.wording import percent, say

BenchmarkSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | Mapping[str, float]

_DATE = ["日期date", *ROLES["date"]]
_ROLES = {
    "date": _DATE,
    # Index providers list the index's own code beside each constituent's.
    "symbol": ["con_code", "成分券代码", "成份券代码", "成份券代码constituentcode", "constituent", *ROLES["symbol"]],
    "weight": [*ROLES["weight"], "权重weight", "i_weight"],
    "adjusted": ["adj_close", "adjusted_close"],
    "close": [
        "close",
        "收盘",
        "收盘价",
        "收盘点位",
        "收盘close",
        "close/last",
        "level",
        *ROLES["nav"],
        "price",
        "value",
    ],
    "open": ["open", "开盘", "开盘价", "开盘点位", "开盘open"],
    "return": ROLES["return"],
}
_SUM_TOLERANCE = 0.02  # rounded weights miss 1 by up to this
_LARGEST_USUAL_RETURN = 0.15


def read_benchmark(source: BenchmarkSource | None, market: Market | None, options: TableOptions) -> BenchmarkChoice:
    """`options` describe the backtest's file. The benchmark's gets them only if it cannot be read without."""
    word = source.strip().lower().replace("_", "-") if isinstance(source, str) else None
    if source is None or word == "index":
        return BenchmarkChoice()
    if word == "equal-weight":
        return BenchmarkChoice("equal-weight")
    name = "benchmark"
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        name = source.name
        if not os.path.exists(source):  # noqa: PTH110  Path.exists raises on a long name.
            raise UsageError(
                f"`--benchmark` is {shown(str(source))}, and there is no such file. Give index, "
                "equal-weight, or a file of weights or of daily levels."
            )
    elif isinstance(source, pd.Series | Mapping):
        source = _as_frame(pd.Series(source), market)
    try:
        return _read(source, name, market, TableOptions())
    except DataError:
        if options == TableOptions():
            raise
        return _read(source, name, market, options)


def _as_frame(series: pd.Series, market: Market | None) -> pd.DataFrame:
    """A Series holds weights if it is indexed by symbols, and else levels or returns."""
    if market and any(isinstance(label, str) and symbol_of(label, market) in market.columns for label in series.index):
        return series.rename("weight").rename_axis("symbol").reset_index()
    if series.index.nlevels == 2:
        return series.rename("weight").rename_axis(["date", "symbol"]).reset_index()
    return series.rename("benchmark").rename_axis("date").reset_index()


def _read(source: Path | pd.DataFrame, name: str, market: Market | None, options: TableOptions) -> BenchmarkChoice:
    table = read_table(source, _ROLES, options)
    if not len(table):
        raise DataError(f"{table.name} has headers and no rows. Check the benchmark's file.")
    if table.has("weight"):
        table.require("symbol")
        return _weights(name, table, _long_weights(table, market))
    table.require("date")
    role = next(filter(table.has, ("adjusted", "close", "return")), None)
    if role:
        return _series(name, table, role)
    tickers = [header for header in table.others if market and symbol_of(header, market) in market.columns]
    if tickers and (len(table.others) > 1 or np.nanmax(table.numbers(tickers[0])) <= 1):
        return _weights(name, table, _wide_weights(table, market))
    if len(table.others) != 1:
        raise DataError(
            f"{table.name} is no benchmark that can be read. Its headers are {listed(table.headers)}. Give date, "
            "symbol and weight; a date and a column of weights for each symbol; or a date and a close or a return."
        )
    return _series(name, table, table.others[0])


def _dates(table: Table) -> pd.DatetimeIndex:
    dates = pd.DatetimeIndex(table.dates("date")).normalize()
    _refuse(table, dates.isna(), "has no date. Give every row of the benchmark one.")
    return dates


def _refuse(table: Table, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise DataError(f"{table.where(int(wrong.argmax()))} {problem}")


def _long_weights(table: Table, market: Market | None) -> pd.DataFrame:
    codes, spellings = table.categories("symbol")
    rows = pd.DataFrame(
        {
            "date": _dates(table) if table.has("date") else pd.NaT,
            "symbol": np.array([symbol_of(spelling, market) for spelling in spellings])[codes],
            "weight": table.numbers("weight"),
        }
    )
    _refuse(table, rows["weight"].isna().to_numpy(), "has no weight. Write 0 for a stock that is not held.")
    _refuse(table, rows.duplicated(["date", "symbol"]).to_numpy(), "repeats a symbol on one date. Keep one row.")
    return rows.pivot(index="date", columns="symbol", values="weight")


def _wide_weights(table: Table, market: Market | None) -> pd.DataFrame:
    weights = pd.DataFrame({symbol_of(header, market): table.numbers(header) for header in table.others}, _dates(table))
    _refuse(table, weights.index.duplicated(), "repeats a date. Keep one row.")
    return weights.dropna(how="all")


def _weights(name: str, table: Table, weights: pd.DataFrame) -> BenchmarkChoice:
    """Each date's weights as fractions of the whole. The symbol of cash is empty."""
    weights = weights.fillna(0.0).sort_index()
    sums = weights.sum(axis=1)
    if (sums / 100 - 1).abs().max() <= _SUM_TOLERANCE:
        weights /= 100
        sums /= 100
    if not sums.between(0, 1 + _SUM_TOLERANCE).all() or not weights.any(axis=None):
        wrong = sums.iloc[(sums - 1).abs().argmax()]
        raise DataError(
            f"On one date the weights in {table.name} add up to {wrong:,.4g}. Give the benchmark's weights as "
            "fractions that add up to at most 1, or as percentages that add up to 100."
        )
    whole = sums >= 1 - _SUM_TOLERANCE
    weights = weights.div(sums.where(whole, 1.0), axis=0).drop(columns="", errors="ignore")
    notes = list(table.notes)
    if not whole.all():
        least = percent(sums.min(), False, 0)
        notes.append(say("The benchmark's weights add up to as little as {share}. The rest is cash.", share=least))
    return BenchmarkChoice("weights", name, weights.set_axis(pd.DatetimeIndex(weights.index)), tuple(notes))


def _series(name: str, table: Table, role: str) -> BenchmarkChoice:
    values = table.numbers(role)
    opens = table.numbers("open") if role == "close" and table.has("open") else np.nan
    levels = pd.DataFrame({"open": opens, "close": values}, _dates(table))
    _refuse(table, levels.index.duplicated(), "repeats a date. A benchmark's series needs one row for each day.")
    levels = levels.dropna(subset="close").sort_index()
    if levels.empty:
        raise DataError(f"{table.name} has no numbers under {shown(table.header(role))}. Check the benchmark's file.")
    notes = list(table.notes)
    unnamed = role in table.others
    if role == "return" or (unnamed and (values <= 0).any()) or (unnamed and np.nanmax(values) < _LARGEST_USUAL_RETURN):
        levels = _compounded(table, levels["close"])
        notes.append(say("{header} is read as each period’s return.", header=shown(table.header(role))))
    else:
        _refuse(table, values <= 0, "has a level that is not positive. If these are returns, head the column 'return'.")
    return BenchmarkChoice("series", name, levels, tuple(notes))


def _compounded(table: Table, returns: pd.Series) -> pd.DataFrame:
    if returns.abs().quantile(0.9) > _LARGEST_USUAL_RETURN or returns.min() <= -1:
        raise DataError(
            f"The benchmark's numbers in {table.name} are too large for daily returns as fractions. If they are "
            "percentages, add (%) to the header."
        )
    # Returns since the start move little from one day to the next, and daily returns do not.
    if returns.diff().std() < returns.std() / 2:
        raise DataError(
            f"The benchmark's numbers in {table.name} look like returns since the start. Add 1 to each, to make levels."
        )
    start = pd.Series(1.0, returns.index[:1] - pd.Timedelta(days=1))
    return pd.DataFrame({"open": np.nan, "close": pd.concat([start, (1 + returns).cumprod()])})
