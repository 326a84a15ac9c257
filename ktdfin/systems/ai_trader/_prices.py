"""The price files in AI-Trader's ``data`` folder: read as a market, and written for a shuffled market or a twin."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market import A_SHARE, CRYPTO, US, Market, canonical_symbol, rules_for
from ktdfin.market.files import market_from_bars
from ktdfin.shuffling import Shuffle, Twin, bars_of, offered_columns, require_opens
from ktdfin.systems._files import expecting, json_lines, number, read_json
from ktdfin.tables import read_table
from ktdfin.wording import Text, say

Kind = Literal["us", "a-share", "crypto"]

_FOLDERS = {"us": ("",), "a-share": ("A_stock", "A_stock/A_stock_data"), "crypto": ("crypto", "crypto/coin")}
_INDICES = {"us": "QQQ", "a-share": "SH000016", "crypto": "CD5"}
_RULES = {"us": US, "a-share": A_SHARE, "crypto": CRYPTO}
_FIELDS = {"1": "open", "2": "high", "3": "low", "4": "close", "5": "volume"}
_COLUMNS = ["date", "symbol", "name", "hourly", "rank", *_FIELDS.values(), "pre_close"]
_HEAD = 4096  # bytes that tell a price series
# Orders fill from the merged files, and AI-Trader's metrics come from the per-symbol ones.
_MERGED, _TABLE, _PER_SYMBOL = range(3)


def ai_trader_market(folder: str | Path, kind: Kind, hourly: bool = False) -> Market:
    """The bars that AI-Trader keeps in its ``data`` folder for one of its markets."""
    market = Prices.read(Path(folder), kind).market(hourly)
    if market is None:
        raise DataError(
            f"{folder} has no {'hourly' if hourly else 'daily'} {kind} prices. Give AI-Trader's data folder."
        )
    return market


def find_price_file(path: Path) -> Path | None:
    """The file at `path`, or in that folder, if it holds AI-Trader's price series."""
    # Of daily and hourly files side by side, a folder means the daily one, whose name is shorter.
    files = sorted(path.glob("*merged*.jsonl"), key=lambda file: (len(file.name), file)) if path.is_dir() else [path]
    return files[0] if files and _is_series(files[0]) else None


def _is_series(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".jsonl") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD).replace(b"\0", b"")
    except OSError:
        return False
    return b'"Meta Data"' in head or b'"Time Series' in head


def file_market(path: Path) -> Market:
    """One file's bars. In AI-Trader's own layout, the files beside it add the last close and the index."""
    rows = list(_merged(path)) if path.suffix.lower() == ".jsonl" else _series(read_json(path), path, _MERGED)
    if not rows:
        raise DataError(f"{path} holds no bars. Download it again.")
    bars = _frame(rows, path)
    rules = rules_for(bars["symbol"].unique().tolist(), bool((bars["date"].dt.day_of_week >= 5).mean() > 0.2))
    kind: Kind = "a-share" if rules is A_SHARE else "crypto" if rules is CRYPTO else "us"
    at_home = kind == "us" or path.parent.name == _FOLDERS[kind][0]
    if at_home and path.name in ("merged.jsonl", "merged_hourly.jsonl", "crypto_merged.jsonl"):
        prices = Prices.read(path.parent if kind == "us" else path.parent.parent, kind)
    else:
        prices = Prices(kind, bars)
    market = prices.market(bool(bars["hourly"].any()))
    if market is None:
        raise DataError(f"{path} holds only an index. Give `--market` the merged file of its members.")
    return market


@dataclass(frozen=True, eq=False)
class Prices:
    """Every bar of every file, with its file's `rank`."""

    kind: Kind
    bars: pd.DataFrame

    @classmethod
    def read(cls, folder: Path, kind: Kind) -> "Prices":
        rows: list[dict[str, Any]] = []
        for each in (folder / name for name in _FOLDERS[kind]):
            for path in _named(each, "*merged*.jsonl"):
                rows += _merged(path)
            for path in _named(each, "daily_prices_*.json") + _named(each, "*index*.json"):
                rows += _series(read_json(path), path, _PER_SYMBOL)
            for path in _named(each, "daily_prices_*.csv"):
                rows += _table(path)
        if kind == "us" and rows and all(row["hourly"] for row in rows):
            # The hourly download overwrote the daily one, which survives only where a copy was kept beside it.
            for path in sorted(folder.parent.glob("*daily*/merged.jsonl")):
                rows += (row for row in _merged(path) if not row["hourly"])
        return cls(kind, _frame(rows, f"A price file in {folder}"))

    def market(self, hourly: bool) -> Market | None:
        return self._hourly if hourly else self._daily

    def closes(self, hourly: bool) -> pd.DataFrame:
        """The closes that AI-Trader values with, by time and symbol."""
        bars = self.bars[self.bars["hourly"] == hourly].sort_values("rank")
        closes = bars.groupby(["date", "symbol"])["close"].last().unstack()
        if hourly and self.kind == "a-share" and len(closes):
            last = closes.index[-1]
            closes.loc[last] = closes.loc[last].fillna(self._closing(last))
        return closes

    def index(self, hourly: bool) -> pd.DataFrame:
        """The benchmark's bars: hourly if they are wanted and there, else daily."""
        bars = self.bars[self.bars["symbol"] == _INDICES[self.kind]]
        bars = bars[bars["hourly"] == (hourly and bars["hourly"].any())]
        return bars.groupby("date", as_index=False)[["symbol", "open", "close"]].first().dropna(subset="close")

    @cached_property
    def _hourly(self) -> Market | None:
        return self._built(True)

    @cached_property
    def _daily(self) -> Market | None:
        return self._built(False)

    def _closing(self, time: pd.Timestamp) -> pd.Series:
        """The day's closes, if `time` labels the last bar of an A-share day."""
        bars = self.bars[~self.bars["hourly"] & (self.bars["date"] == time.normalize())]
        return bars[np.full(len(bars), time.hour == 15)].groupby("symbol")["close"].first()

    def _built(self, hourly: bool) -> Market | None:
        bars = self.bars[(self.bars["hourly"] == hourly) & (self.bars["symbol"] != _INDICES[self.kind])]
        if bars.empty:
            return None
        names = bars.groupby("symbol", as_index=False)["name"].max()
        bars = bars.sort_values("rank").groupby(["date", "symbol"], as_index=False)[_COLUMNS[5:]].first()
        # Files of a fixed length begin earlier for a stock that was suspended.
        counts = bars.groupby("date").size()
        bars = bars[bars["date"] >= counts.index[2 * counts >= counts.max()][0]].copy()
        notes = []
        if hourly and self.kind == "a-share":
            last = bars["date"] == bars["date"].max()
            bars["close"] = bars["close"].fillna(bars.loc[last, "symbol"].map(self._closing(bars["date"].max())))
            bars["volume"] *= 100  # lots
            notes += self._adjusted(bars)
        open_only = bars["close"].isna()
        if open_only.any():
            bars["close"] = bars["close"].fillna(bars["open"])
            notes.append(say("Bars that have only their open, and are valued at it: {n:,}.", n=int(open_only.sum())))
        name = f"AI-Trader {self.kind} {'hourly' if hourly else 'daily'}"
        index = self.index(hourly)
        market = market_from_bars(
            bars.dropna(axis="columns", how="all"),
            name,
            index=index if index["date"].between(bars["date"].min().normalize(), bars["date"].max()).any() else None,
            securities=names if names["name"].any() else None,
        )
        return replace(market, rules=_RULES[self.kind], remarks=(*market.remarks, *notes))

    def _adjusted(self, hourly: pd.DataFrame) -> list[Text]:
        daily = self.bars[~self.bars["hourly"]].groupby(["date", "symbol"])["open"].first()
        gaps = (hourly.groupby([hourly["date"].dt.normalize(), "symbol"])["open"].first() / daily - 1).dropna()
        lowered = (gaps < -0.002).groupby("symbol").sum() >= 3
        text = say(
            "The hourly bars of {n} stocks lie below their daily bars, as after an adjustment for later dividends. "
            "Those prices were never traded.",
            n=int(lowered.sum()),
        )
        return [text] if lowered.any() else []


def _frame(rows: list[dict[str, Any]], where: object) -> pd.DataFrame:
    bars = pd.DataFrame(rows, columns=_COLUMNS)
    with expecting(where, "dated year first"):
        bars["date"] = pd.to_datetime(bars["date"], format="ISO8601").astype("datetime64[s]")
    return bars.astype({"hourly": bool})


def _named(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if path.name[0] != ".")


def _merged(path: Path) -> Iterator[dict[str, Any]]:
    for line, record in json_lines(path):
        yield from _series(record, f"{path} line {line}", _MERGED)


def _series(record: Any, where: object, rank: int) -> list[dict[str, Any]]:
    with expecting(where, "an AI-Trader price series"):
        # A download that hit the vendor's rate limit leaves a note in place of the bars.
        key = next((key for key in record if key.startswith("Time Series")), None)
        if not key:
            return []
        meta = record["Meta Data"]
        shared = {
            "symbol": canonical_symbol(meta["2. Symbol"]),
            "name": meta.get("2.1. Name") or "",
            "hourly": "Daily" not in key,
            "rank": rank,
        }
        return [
            shared
            | {"date": time}
            | {_FIELDS[field[0]]: number(value or 0) or math.nan for field, value in bar.items() if field[0] in _FIELDS}
            for time, bar in record[key].items()
        ]


def _table(path: Path) -> list[dict[str, Any]]:
    prices = ("open", "high", "low", "close", "pre_close")
    spellings = {"symbol": ("ts_code",), "date": ("trade_date",), "volume": ("vol",)} | {
        each: (each,) for each in prices
    }
    table = read_table(path, spellings)
    table.require("symbol", "date", "open", "close")
    columns = {name: table.numbers(name) for name in (*prices, "volume") if table.has(name)}
    frame = pd.DataFrame(columns).assign(
        symbol=[canonical_symbol(each) for each in table.text("symbol")],
        date=table.dates("date").astype("datetime64[D]").astype(str),
        volume=columns.get("volume", np.nan) * 100,  # lots
        name="",
        hourly=False,
        rank=_TABLE,
    )
    return frame.to_dict("records")


def write_ai_trader(shuffle: Shuffle | Twin, folder: Path) -> Path:
    """The merged price file that AI-Trader trades on, at its place in that system's ``data`` folder."""
    market = shuffle.market
    require_opens(market, "AI-Trader")
    if market.rules.name == A_SHARE.name:
        path = folder / "A_stock" / ("merged_hourly.jsonl" if market.intraday else "merged.jsonl")
    elif market.rules.name == CRYPTO.name:
        path = folder / "crypto" / "crypto_merged.jsonl"
    else:
        path = folder / "merged.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for column in offered_columns(shuffle):
            print(json.dumps(_as_price_series(market, column, shuffle.key.start), ensure_ascii=False), file=file)
    return path


def _as_price_series(market: Market, column: int, start: np.datetime64) -> dict[str, Any]:
    security = market.securities[column].on(start)
    bars = bars_of(market, column)
    symbol = security.symbol
    if market.rules.name == A_SHARE.name:
        symbol = f"{symbol[2:]}.{symbol[:2]}"
        if market.intraday:
            bars["volume"] /= A_SHARE.lot  # its hourly files count lots
    elif market.rules.name == CRYPTO.name:
        symbol = f"{symbol}-USDT"
    names = {
        "open": "1. buy price",
        "high": "2. high",
        "low": "3. low",
        "close": "4. sell price",
        "volume": "5. volume",
    }
    times = bars.index.strftime("%Y-%m-%d %H:%M:%S" if market.intraday else "%Y-%m-%d")
    series = {
        time: {names[field]: str(value).removesuffix(".0") for field, value in bar.items() if math.isfinite(value)}
        for time, bar in zip(times, bars[list(names)].to_dict("records"), strict=True)
    }
    about = {"2. Symbol": symbol, "2.1. Name": security.name, "3. Last Refreshed": times[-1]}
    title = "Time Series (60min)" if market.intraday else "Time Series (Daily)"
    return {"Meta Data": about, title: series}
