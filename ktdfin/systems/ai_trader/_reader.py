"""AI-Trader's runs: ``data/<market>/<model>/{position,log}``."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.backtests import LEDGER_BREAK, Backtest, Passage, adjustment_table, fill_table
from ktdfin.errors import DataError
from ktdfin.market import Market, canonical_symbol, rules_for
from ktdfin.systems._files import Scope, expecting, json_lines, label, message_text, moment, number
from ktdfin.systems.ai_trader._prices import Kind, Prices
from ktdfin.wording import category, say

_SIGNS = {"buy": 1, "buy_crypto": 1, "sell": -1, "sell_crypto": -1, "no_trade": 0}
_ROUNDING = 1.01e-4  # coins and their cash are rounded to four decimals
_FURTHEST_RESTART = 5_000  # rows

_symbol = cache(canonical_symbol)

_LEDGER = Path("position", "position.jsonl")
# Windows cannot hold the colons of an hourly folder's name, so copies have other marks in their place.
_LOG_FOLDER = re.compile(r"(\d{4}-\d\d-\d\d)(?:\D{1,3}(\d\d)(?:%3A|\D)?(\d\d)(?:%3A|\D)?(\d\d))?")
_AT_THE_OPEN = 0.003  # how far from the open a fill may be, and still count as made at it
HOURS_A_YEAR = 252 * 6.5


class Row(NamedTuple):
    """`quantity` is negative for a sale. `acted` is false for a row that only states the account."""

    time: np.datetime64
    where: str
    acted: bool
    symbol: str
    quantity: float
    cash: float
    held: dict[str, float]


def read_ledger(path: Path, name: str) -> list[Row]:
    rows = []
    for line, record in json_lines(path):
        with expecting(f"{path} line {line}", "a row of an AI-Trader ledger"):
            action = record.get("this_action") or {}
            positions = dict(record["positions"])
            verb = action.get("action", "no_trade")
            if verb not in _SIGNS:
                raise ValueError(f"the action {verb!r} is none of {', '.join(_SIGNS)}")
            cash = number(positions.pop("CASH"))
            held = {_symbol(symbol): size for symbol, value in positions.items() if value and (size := number(value))}
            quantity = _SIGNS[verb] and _SIGNS[verb] * number(action["amount"])
            symbol = _symbol(action["symbol"]) if quantity else ""
            rows.append(Row(moment(record["date"]), f"{name} line {line}", bool(action), symbol, quantity, cash, held))
    if len(rows) < 2:
        raise DataError(f"{path} has no row after the opening balance, so there is nothing to audit.")
    if rows[0].quantity:
        raise DataError(f"{path} begins with a trade. Restore its first row, which holds the starting capital.")
    return rows


def entries(rows: Sequence[Row], bars: Market | None) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The fills, priced from the change in cash, and the ledger's breaks and roundings as adjustments."""
    fills = []
    breaks = []
    for at, row in enumerate(rows[1:], 1):
        earlier = (rows[back] for back in range(at - 1, max(at - _FURTHEST_RESTART, -1), -1))
        parent = next((each for each in earlier if _follows(row, each)), None)
        price = _open_of(bars, row) if parent is None else (parent.cash - row.cash) / (row.quantity or math.nan)
        quantity = row.quantity if price > 0 else 0.0
        if quantity:
            fills.append(
                {"time": row.time, "symbol": row.symbol, "quantity": quantity, "price": price, "where": row.where}
            )
        if parent is not rows[at - 1]:
            breaks += _differences(rows[at - 1], row, quantity, price if quantity else 0.0)
        elif abs(dust := row.held.get(row.symbol, 0) - parent.held.get(row.symbol, 0) - quantity) > 1e-9:
            rounded = {"symbol": row.symbol, "quantity": dust, "cash": 0.0, "kind": category("rounded quantities")}
            breaks.append({"time": row.time, "where": row.where} | rounded)
    return fills, breaks


def _follows(row: Row, before: Row) -> bool:
    paid = before.cash - row.cash
    # The smallest orders cost less than the cash is rounded to.
    if not (paid * row.quantity >= 0 if row.quantity else abs(paid) <= _ROUNDING):
        return False
    return not any(_moved(before, row, row.quantity)) and (paid != 0 or abs(row.quantity) < 1)


def _moved(before: Row, row: Row, quantity: float) -> Iterator[tuple[str, float]]:
    """The changes in holdings that the row's own trade does not explain."""
    for symbol in sorted({*before.held, *row.held, row.symbol}):
        change = row.held.get(symbol, 0) - before.held.get(symbol, 0) - (quantity if symbol == row.symbol else 0)
        if abs(change) > _ROUNDING:
            yield symbol, change


def _differences(before: Row, row: Row, quantity: float, price: float) -> list[dict[str, Any]]:
    shared = {"time": row.time, "kind": LEDGER_BREAK, "where": row.where}
    changes = [(symbol, change, 0.0) for symbol, change in _moved(before, row, quantity)]
    cash = row.cash - before.cash + quantity * price
    if abs(cash) > _ROUNDING:
        changes.append(("", 0.0, cash))
    return [shared | {"symbol": symbol, "quantity": size, "cash": money} for symbol, size, money in changes]


def _open_of(bars: Market | None, row: Row) -> float:
    if bars is None or row.symbol not in bars.columns:
        return math.nan
    period = max(int(np.searchsorted(bars.times, row.time, "right")) - 1, 0)
    return float(bars.open[period, bars.columns[row.symbol]])


def read_ai_trader(path: Path, files: Sequence[Path], scope: Scope) -> list[Backtest | None]:
    """A backtest for each ledger, or None where it lies outside the scope."""
    ledgers = [file for file in files if (file == path or file.name == _LEDGER.name) and _is_ledger(file)]
    ledgers = [ledger for ledger in ledgers if ledger.parent.name == "position" or path in (ledger, ledger.parent)]
    if not ledgers:
        logs = [each for each in (path, *path.parents[:2]) if each.name == "log"]
        ledgers = [each.parent / _LEDGER for each in logs if (each.parent / _LEDGER).is_file()]
    prices = cache(Prices.read)
    folders = [ledger.parent.parent if ledger.parent.name == "position" else ledger.parent for ledger in ledgers]
    several = len({folder.parent for folder in folders}) > 1
    runs = []
    for ledger, folder in zip(ledgers, folders, strict=True):
        rows = read_ledger(ledger, label(ledger, folder.parent))
        kind = _kind(rows, folder)
        run = _backtest(rows, folder, prices(folder.parent.parent, kind), scope)
        runs.append(replace(run, name=label(folder, folder.parent)) if run and several else run)
    return runs


def row_metrics(values: np.ndarray, per_year: float) -> dict[str, float | None]:
    """AI-Trader's metrics of a series of values. Its Sortino divides by the standard deviation of the losses."""
    returns = np.diff(values) / values[:-1]
    root = np.sqrt(per_year)
    losses = returns[returns < 0]
    return {
        "total_return": float(values[-1] / values[0] - 1),
        "volatility": float(returns.std() * root),
        "sharpe": float(returns.mean() / returns.std() * root) if returns.std() else None,
        "sortino": float(returns.mean() / losses.std() * root) if len(losses) and losses.std() else None,
        "max_drawdown": float((values[1:] / np.maximum.accumulate(values[1:])).min() - 1),
    }


def _is_ledger(path: Path) -> bool:
    if path.suffix.lower() != ".jsonl":
        return False
    with path.open("rb") as file:
        head = file.read(200_000).replace(b"\0", b"")
    return b'"positions"' in head and b'"CASH"' in head


def _kind(rows: Sequence[Row], folder: Path) -> Kind:
    symbols = sorted({symbol for row in rows for symbol in row.held})
    if not symbols:
        return "a-share" if "astock" in folder.parent.name else "crypto" if "crypto" in folder.parent.name else "us"
    name = rules_for(symbols, weekends="crypto" in folder.parent.name).name
    return "a-share" if name == "a-share" else "crypto" if name == "crypto" else "us"


def _backtest(rows: list[Row], folder: Path, prices: Prices, scope: Scope) -> Backtest | None:
    times = np.array([row.time for row in rows])
    hourly = bool((times[1:] != times[1:].astype("datetime64[D]")).any())
    wanted = times[1:][scope.includes(times[1:])]
    if not wanted.size:
        return None
    own = prices.market(hourly)
    daily = prices.market(False) if hourly else None
    scope, notes = scope.priced(own or daily, {symbol for row in rows for symbol in row.held}, np.sort(wanted))
    inside = np.flatnonzero(scope.includes(times[1:])) + 1
    kept = rows[inside[0] - 1 : inside[-1] + 1]
    market = scope.market
    start, end = np.array([times[inside].min(), times[inside].max()], "datetime64[D]")
    before_start = entries(rows[: inside[0]], own)
    trades, breaks = (
        found[len(early) :] for found, early in zip(entries(rows[: inside[-1] + 1], own), before_start, strict=True)
    )
    stated = pd.DataFrame([(row.time, np.nan, row.where) for row in kept[1:]], columns=["time", "equity", "where"])
    if not any(row.acted or row.held for row in rows):
        # A baseline's file keeps its whole value under CASH.
        values = np.array([row.cash for row in kept])
        published = row_metrics(values, _per_year(prices.kind, hourly))
        stated["equity"] = values[1:]
        return Backtest(
            folder.name,
            folder.name,
            market,
            start,
            end,
            values[0],
            basis="nav",
            valuations=stated,
            source_metrics=published,
        )

    fills = fill_table(trades)
    fills["leg"] = _legs(fills, own or market, market) if hourly else "open"
    notes += [
        say("AI-Trader stores no prices, so each fill's price is the change in cash over the quantity."),
        say("AI-Trader charges no fees and credits no dividends, and none are added."),
        say("AI-Trader's metrics count each ledger row as a period, and its Sortino uses the spread of the losses."),
    ]
    return Backtest(
        folder.name,
        folder.name,
        market,
        start,
        end,
        kept[0].cash,
        fills,
        opening=kept[0].held,
        adjustments=adjustment_table(breaks),
        ex_dates=False,
        valuations=stated,
        steps=_steps(kept[1:]),
        passages=partial(_passages, folder, scope._replace(start=start, end=end)),
        source_metrics=_published(kept, prices, hourly, market, seeded=kept[0] is rows[0]),
        remarks=(*notes, *scope.own_capital()),
        quotes=tuple(each for each in (own, daily) if each) if own else (),
        fills_at_open=True,
    )


def _legs(fills: pd.DataFrame, labelled: Market | None, market: Market | None) -> np.ndarray:
    """An hourly fill is at the day's open if it has the first label of the day, and that price."""
    if labelled is None or market is None:
        return np.full(len(fills), "within")
    times = fills["time"].to_numpy()
    daily = market.daily
    days = times.astype("datetime64[D]")
    first = (labelled.times - labelled.times.astype("datetime64[D]")).min() or np.timedelta64(630, "m")
    columns = pd.Index(daily.symbols).get_indexer(fills["symbol"])
    opens = daily.open[np.minimum(np.searchsorted(daily.days, days), len(daily.days) - 1), columns]
    return np.where((times - days <= first) & (np.abs(fills["price"] / opens - 1) <= _AT_THE_OPEN), "open", "within")


def _steps(rows: Sequence[Row]) -> pd.DataFrame:
    table = pd.DataFrame(
        [(row.time, bool(row.quantity), row.where) for row in rows], columns=["time", "orders", "where"]
    )
    steps = table.groupby("time", as_index=False).agg({"orders": "sum", "where": "first"})
    return steps.assign(reason="", failed=False, tool_calls=0, bad_tool_calls=0)


def _per_year(kind: Kind, hourly: bool) -> float:
    if kind == "crypto":
        return 365
    return HOURS_A_YEAR if hourly else 252


def _published(
    rows: Sequence[Row], prices: Prices, hourly: bool, market: Market | None, seeded: bool
) -> dict[str, float | None]:
    closes = prices.closes(hourly)
    if closes.empty and market:
        closes = pd.DataFrame(market.close, market.times, market.symbols)
    if closes.empty or market is None:
        return {}
    periods = closes.index.searchsorted([row.time for row in rows], "right") - 1
    marks = closes.ffill().fillna(0).to_numpy()
    columns = {symbol: at for at, symbol in enumerate(closes.columns)}
    values = [
        row.cash
        + sum(size * marks[at, columns[symbol]] for symbol, size in row.held.items() if symbol in columns and at >= 0)
        for row, at in zip(rows, periods, strict=True)
    ]
    if min(values) <= 0:
        return {}
    found = row_metrics(np.array(values), _per_year(prices.kind, hourly))
    index = prices.index(hourly).set_index("date")["close"]
    levels = index.loc[pd.Timestamp(rows[0 if seeded else 1].time).normalize() : rows[-1].time]
    return found | {"benchmark_return": float(levels.iloc[-1] / levels.iloc[0] - 1) if len(levels) > 1 else None}


def _passages(folder: Path, scope: Scope) -> Iterator[Passage]:
    for path in sorted(folder.glob("log/*/log.jsonl")):
        named = _LOG_FOLDER.match(path.parent.name)
        if not named:
            continue
        with expecting(path.parent, "named after a time"):
            time = moment(named.expand(r"\1 \2:\3:\4") if named[2] else named[1])
        if not scope.includes(np.array([time]))[0]:
            continue
        for line, record in json_lines(path):
            with expecting(f"{path} line {line}", "a row of an AI-Trader log"):
                messages = record["new_messages"]
                for message in messages if isinstance(messages, list) else [messages]:
                    where = f"{label(path, folder.parent)} line {line}"
                    text = message_text(message.get("content"))
                    yield Passage(time, "said" if message.get("role") == "assistant" else "seen", text, where)
