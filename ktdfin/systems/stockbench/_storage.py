"""StockBench's ``storage`` folder: read as a market, and written for a shuffled market or a twin."""

import datetime as dt
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ktdfin.errors import DataError, UsageError
from ktdfin.market import FUNDAMENTALS, NEWS, US, Market, canonical_symbol, end_of_day, from_utc, with_dated
from ktdfin.market.files import market_from_bars
from ktdfin.shuffling import Shuffle, Twin, bars_of, offered_columns, require_opens
from ktdfin.systems._files import expecting, moment, number, read_json, read_parquet
from ktdfin.wording import Text, say

_INDEX = "SPY"
_COLUMNS = ["date", "symbol", "open", "high", "low", "close", "volume"]

_ITEMS = {
    "income_statement": {
        "revenues": "revenue",
        "gross_profit": "gross_profit",
        "operating_income_loss": "operating_income",
        "net_income_loss": "net_income",
        "diluted_earnings_per_share": "diluted_eps",
    },
    "balance_sheet": {"assets": "assets", "liabilities": "liabilities", "equity": "book_equity"},
    "cash_flow_statement": {"net_cash_flow_from_operating_activities": "operating_cash_flow"},
}
_LARGEST = 2**28

Row = tuple[Any, ...]

_MOST_FILES = 200_000
_PRICES = ("open", "high", "low", "close")


def find_storage(path: Path) -> Path | None:
    """StockBench's ``storage`` folder, if `path` is that or holds it, and has no table of bars of its own."""
    for storage in (path, path / "storage"):
        if storage.is_dir() and any(storage.glob("parquet/*/day/*.parquet")) and not any(path.glob("bars.*")):
            return storage.resolve()
    return None


def stockbench_market(storage: str | Path) -> Market:
    """The bars in StockBench's ``storage`` folder, and in any parquet tables of bars that lie beside that folder."""
    market = cached_market(Path(storage))
    if market is None:
        raise DataError(f"{storage} has no bars under parquet/<symbol>/day. Give StockBench's storage folder.")
    return market


def cached_market(storage: Path) -> Market | None:
    tables = [_days_of(folder) for folder in sorted(storage.glob("parquet/*/day"))]
    tables += [read_parquet(path) for path in sorted(storage.parent.glob("[!.]*.parquet")) if _holds_bars(path)]
    tables = [table for table in tables if len(table)]
    if not tables:
        return None
    with expecting(storage / "parquet", "a folder of daily bars"):
        bars = pd.concat([table[_COLUMNS].astype({"date": str}) for table in tables])
        bars["date"] = pd.to_datetime(bars["date"].str[:10], format="ISO8601")
    bars = bars.drop_duplicates(["date", "symbol"]).sort_values("date")
    index = bars[bars["symbol"] == _INDEX]
    bars = bars[bars["symbol"] != _INDEX]
    if bars.empty:
        return None
    bars = _with_splits(bars, storage)
    # StockBench ships SPY for only a few days, which would make a benchmark that mostly stands still.
    days = bars["date"].unique()
    return market_from_bars(bars, "StockBench", index=index if 2 * index["date"].isin(days).sum() > len(days) else None)


def _with_splits(bars: pd.DataFrame, storage: Path) -> pd.DataFrame:
    """The bars, with adjustment factors for the cached splits that they show. Bars may be adjusted for them already."""
    factor = pd.Series(1.0, range(len(bars)))
    for path in sorted(storage.glob("cache/corporate_actions/*.splits.json")):
        is_own = (bars["symbol"] == path.name.removesuffix(".splits.json")).to_numpy()
        with expecting(path, "a list of splits"):
            for split in read_json(path):
                ratio = number(split["split_to"]) / number(split["split_from"])
                is_after = (bars["date"] >= moment(split["execution_date"])).to_numpy()
                before, after = bars[is_own & ~is_after], bars[is_own & is_after]
                if before.empty or after.empty:
                    continue
                fall = before["close"].iloc[-1] / after["open"].iloc[0]
                if abs(fall - ratio) < abs(fall - 1):
                    factor[is_own & is_after] *= ratio
    return bars if (factor == 1).all() else bars.assign(adj_factor=factor.to_numpy())


def _days_of(folder: Path) -> pd.DataFrame:
    """One symbol's bars. It has a file for each day, and a DataFrame for each of those would take ten times as long."""
    import pyarrow.parquet as pq

    rows = []
    for path in sorted(folder.glob("[!.]*.parquet")):
        try:
            with pq.ParquetFile(path) as file:
                rows += file.read(use_threads=False).to_pylist()
        except (OSError, ValueError) as error:
            raise DataError(f"{path} is not a readable parquet file ({error}). Copy it again.") from None
    return pd.DataFrame(rows).assign(symbol=folder.parent.name)


def dividends(storage: Path, symbols: Iterable[str]) -> pd.DataFrame | None:
    """The ex-date (``time``), ``symbol`` and ``amount`` of each dividend; None if the cache is not at hand."""
    paths = {
        canonical_symbol(path.name.removesuffix(".dividends.json")): path
        for path in storage.glob("cache/corporate_actions/*.dividends.json")
    }
    rows = []
    for symbol in sorted(paths.keys() & set(symbols)):
        with expecting(paths[symbol], "a list of dividends"):
            rows += [
                (moment(each["ex_dividend_date"]), symbol, number(each["cash_amount"]))
                for each in read_json(paths[symbol])
            ]
    return pd.DataFrame(rows, columns=["time", "symbol", "amount"]) if paths else None


def _holds_bars(path: Path) -> bool:
    import pyarrow.parquet as pq

    try:
        return set(_COLUMNS) <= set(pq.read_schema(path).names)
    except (OSError, ValueError):
        return False


def with_stockbench_cache(market: Market, near: Path) -> Market:
    """The market with what a cache in the folder `near`, or in its ``storage``, says about its securities."""
    for cache in (near / "storage" / "cache", near / "cache"):
        if any((cache / name).is_dir() for name in ("news_by_day", "financials", "stock_indicators")):
            break
    else:
        return market
    notes: list[Text] = []

    def table(patterns: str, read: Callable[[Any, str], Iterator[Row]], columns: tuple[str, ...]) -> pd.DataFrame:
        rows: list[Row] = []
        for path in (path for pattern in patterns.split() for path in sorted(cache.glob(pattern))):
            name = path.parent.name if read is _articles else path.name.rsplit(".", 2)[0]
            symbol = canonical_symbol(name)
            if symbol in market.columns and not path.name.startswith("."):
                rows += _rows(path, read, symbol)
        frame = pd.DataFrame(rows, columns=list(columns))
        published = from_utc(np.array([row[0] for row in rows], "datetime64[s]"), market.rules)
        return frame.assign(published=published)

    news = table("news_by_day/*/*.json", _articles, NEWS)
    filings = table("financials/*.quarterly.json", _filings, FUNDAMENTALS)
    dividends = table("corporate_actions/*.dividends.json", _dividends, FUNDAMENTALS)
    if news.empty and filings.empty and dividends.empty and not (cache / "stock_indicators").is_dir():
        return market
    tables = (news, filings, dividends)
    undated = sum(int(table["published"].isna().sum()) for table in tables)
    if undated:
        notes.append(say("Items of StockBench's cache left out for having no date of publication: {n:,}.", n=undated))
    if (cache / "stock_indicators").is_dir():
        notes.append(
            say(
                "StockBench's cached indicators are left out: they are late snapshots filed under every date. "
                "Its filings and declared dividends stand in for them."
            )
        )
    news, filings, dividends = (table.dropna(subset="published") for table in tables)
    return replace(with_dated(market, [news], [filings, dividends]), remarks=(*market.remarks, *notes))


def _rows(path: Path, read: Callable[[Any, str], Iterator[Row]], symbol: str) -> list[Row]:
    try:
        if path.stat().st_size > _LARGEST:
            raise ValueError("it is larger than 256 MB")
        return list(read(json.loads(path.read_bytes(), strict=False), symbol))
    except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(
            f"{path} is not as StockBench wrote it ({str(error)[:200]}). Restore the file or delete it."
        ) from None


def _articles(stored: Any, symbol: str) -> Iterator[Row]:
    for item in stored["items"] if isinstance(stored, dict) else stored:
        # Finnhub's items have two stamps that differ by the downloader's own zone. The later one is safe.
        stamps = [_utc(item.get("published_utc")), np.datetime64(int(item.get("datetime") or 0) or "NaT", "s")]
        published = max((stamp for stamp in stamps if not np.isnat(stamp)), default=stamps[0])
        yield published, symbol, *(_text(item.get(key)) for key in ("title", "description"))


def _filings(stored: Any, symbol: str) -> Iterator[Row]:
    for filing in stored:
        published = _utc(filing.get("acceptance_datetime") or filing.get("filing_date"))
        for statement, items in _ITEMS.items():
            for key, item in items.items():
                value = (filing["financials"].get(statement) or {}).get(key, {}).get("value")
                if value is not None and math.isfinite(value):
                    yield published, symbol, np.datetime64(filing["end_date"], "s"), item, float(value)


def _dividends(stored: Any, symbol: str) -> Iterator[Row]:
    for each in stored:
        declared = _utc(each.get("declaration_date") or each["ex_dividend_date"])
        yield declared, symbol, np.datetime64("NaT", "s"), "dividend_per_share", float(each["cash_amount"])


def _utc(text: str | None) -> np.datetime64:
    if not text:
        return np.datetime64("NaT", "s")
    moment = dt.datetime.fromisoformat(text)
    stamp = np.datetime64(moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment, "s")
    return end_of_day(np.array([stamp]))[0]


def _text(value: object) -> str:
    return str(value or "").encode("utf-8", "replace").decode().strip()


def write_stockbench(shuffle: Shuffle | Twin, folder: Path) -> Path:
    """StockBench's ``storage`` folder. Its indicators and dividends come from the shown bars, and it has no news."""
    market = shuffle.market.daily
    columns = offered_columns(shuffle)
    if market.rules.name != US.name:
        raise UsageError(f"StockBench trades US stocks, and {market.name} has others. Use `--format table`.")
    require_opens(market, "StockBench")
    window = market.periods(shuffle.key.start, shuffle.key.end)
    files = len(columns) * (len(market.days) + len(window))
    if files > _MOST_FILES:
        raise UsageError(
            f"StockBench keeps a file for each stock and day, which would be {files:,} here; the limit is "
            f"{_MOST_FILES:,}. Name the agent's stocks with `--universe`, or use a shorter "
            f"`--window`."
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
