"""A shuffled market or a twin as the ``storage`` folder that StockBench reads."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ktdfin.errors import UsageError
from ktdfin.market import US, Market
from ktdfin.options import option
from ktdfin.shuffling import Shuffle, Twin, bars_of, offered_columns, require_opens

_MOST_FILES = 200_000
_PRICES = ("open", "high", "low", "close")


def write_stockbench(shuffle: Shuffle | Twin, folder: Path) -> Path:
    """StockBench's ``storage`` folder. Its indicators and dividends come from the shown bars, and it has no news."""
    market = shuffle.market.daily
    columns = offered_columns(shuffle)
    if market.rules.name != US.name:
        raise UsageError(f"StockBench trades US stocks, and {market.name} has others. Use {option('--format table')}.")
    require_opens(market, "StockBench")
    window = market.periods(shuffle.key.start, shuffle.key.end)
    files = len(columns) * (len(market.days) + len(window))
    if files > _MOST_FILES:
        raise UsageError(
            f"StockBench keeps a file for each stock and day, which would be {files:,} here; the limit is "
            f"{_MOST_FILES:,}. Name the agent's stocks with {option('--universe')}, or use a shorter "
            f"{option('--window')}."
        )
    storage = folder / "storage"
    for name in ("corporate_actions", "stock_indicators"):
        (storage / "cache" / name).mkdir(parents=True)
    for column in columns:
        symbol = market.symbols[column]
        bars = bars_of(market, column)
        last_file = _write_days(bars, storage / "parquet" / symbol / "day")
        _write_dividends(bars, symbol, storage / "cache" / "corporate_actions")
        _write_indicators(bars, symbol, shuffle.key.start, storage / "cache" / "stock_indicators")
    if market.index and "SPY" not in market.columns:
        _write_days(_index_bars(market), storage / "parquet" / "SPY" / "day")
    return last_file


def _index_bars(market: Market) -> pd.DataFrame:
    levels = pd.DataFrame({"open": market.benchmark.open, "close": market.benchmark.close}, market.times).round(2)
    return levels.assign(high=levels.max(axis=1), low=levels.min(axis=1), volume=np.nan, amount=np.nan)


def _write_days(bars: pd.DataFrame, folder: Path) -> Path:
    """A file for each day. Returns the last one."""
    folder.mkdir(parents=True)
    fields = {"date": bars.index.date} | {name: bars[name].to_numpy() for name in (*_PRICES, "volume")}
    table = pa.table(fields | {"vwap": (bars["amount"] / bars["volume"]).round(4).to_numpy()})
    for row, day in enumerate(bars.index.date):
        path = folder / f"{day}.parquet"
        pq.write_table(table.slice(row, 1), path)
    return path


def _write_dividends(bars: pd.DataFrame, symbol: str, folder: Path) -> None:
    """The files are written even when empty, or StockBench would look for the real ones elsewhere."""
    paid = bars.loc[bars["dividend"] > 0, "dividend"]
    dividends = [
        {"ticker": symbol, "ex_dividend_date": f"{day:%Y-%m-%d}", "cash_amount": amount} for day, amount in paid.items()
    ]
    (folder / f"{symbol}.dividends.json").write_text(json.dumps(dividends), "utf-8")
    (folder / f"{symbol}.splits.json").write_text("[]", "utf-8")


def _write_indicators(bars: pd.DataFrame, symbol: str, start: np.datetime64, folder: Path) -> None:
    """Each day's file holds what was known at the close before. StockBench writes an unknown figure as 0."""
    year = bars.rolling("365D")
    at_close = {
        "market_cap": bars.get("market_value", 0.0),
        "pe_ratio": 0.0,
        "dividend_yield": 100 * year["dividend"].sum() / bars["close"],
        "week_52_high": year["high"].max(),
        "week_52_low": year["low"].min(),
        "quarterly_dividend": bars["dividend"].where(bars["dividend"] > 0).ffill(),
    }
    known = pd.DataFrame(at_close).shift().fillna(0.0).round(4)
    for day, figures in known[known.index >= start].to_dict("index").items():
        (folder / f"{symbol}_{day:%Y-%m-%d}.json").write_text(json.dumps(figures), "utf-8")
