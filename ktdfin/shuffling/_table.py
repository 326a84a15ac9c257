"""A shuffled market or a twin as a table of bars, and what the writers of other layouts share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ktdfin.errors import UsageError
from ktdfin.market import Market, lagged
from ktdfin.shuffling._shuffle import Shuffle
from ktdfin.shuffling._twin import Twin


def write_table(shuffle: Shuffle | Twin, folder: Path) -> Path:
    """A folder that `load_market` reads: ``bars.parquet``, ``index.csv``, ``membership.csv`` and ``securities.csv``."""
    market = shuffle.market
    columns = offered_columns(shuffle)
    row, at = np.nonzero(market.traded[:, columns])
    cell = row, columns[at]
    bars = {"date": market.times[row], "symbol": pa.array(market.symbols).take(columns[at])}
    bars |= {name: values[cell] for name, values in market.arrays().items() if name != "member"}
    bars["pre_close"] = _previous_close(market)[cell].round(10)
    pq.write_table(pa.table(bars), folder / "bars.parquet", use_dictionary=["date", "symbol"])

    if market.index:
        levels = {"date": market.times, "open": market.index.open.round(4), "close": market.index.close.round(4)}
        pd.DataFrame(levels).to_csv(folder / "index.csv", index=False)
    _membership(market, columns).to_csv(folder / "membership.csv", index=False)
    securities = pd.DataFrame([market.securities[column].on(shuffle.key.start) for column in columns])
    securities[["symbol", "name", "name_en", "industry"]].to_csv(folder / "securities.csv", index=False)
    return folder / "bars.parquet"


def require_opens(market: Market, system: str) -> None:
    if not np.isfinite(market.open).any():
        raise UsageError(
            f"{system} trades at the open, and {market.name} has no opens. Give a `--market` that has them."
        )


def offered_columns(shuffle: Shuffle | Twin) -> np.ndarray:
    """The columns that are written: those with a bar, among the agent's own list if it has one."""
    market = shuffle.market
    universe = shuffle.key.universe
    return np.flatnonzero(market.traded.any(axis=0) & np.isin(market.symbols, universe or market.symbols))


def _previous_close(market: Market) -> np.ndarray:
    return lagged(market.last_close) / market.ex_ratio


def _membership(market: Market, columns: np.ndarray) -> pd.DataFrame:
    """A row for each spell, with its first and last day."""
    member = market.daily.member[:, columns].T.astype(int)
    steps = np.diff(member, axis=1, prepend=0, append=0)
    at, joins = np.nonzero(steps > 0)
    leaves = np.nonzero(steps < 0)[1]
    symbols = np.array(market.symbols)[columns[at]]
    return pd.DataFrame({"symbol": symbols, "start": market.days[joins], "end": market.days[leaves - 1]})


def bars_of(market: Market, column: int) -> pd.DataFrame:
    """One security's bars by time, with the cash ``dividend`` that each ex-date stands for."""
    fields = {name: values[:, column] for name, values in market.arrays().items()}
    bars = pd.DataFrame(fields, pd.DatetimeIndex(market.times)).dropna(subset="close")
    ex_ratio = bars["adj_factor"] / bars["adj_factor"].shift()
    return bars.assign(dividend=(bars["close"].shift() * (1 - 1 / ex_ratio)).fillna(0.0).round(4))
