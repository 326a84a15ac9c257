"""QuantCode-Bench's task files, and the bars that fit each task."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market
from ktdfin.strategies._bars import StrategyFeed, bar_minutes, find_symbol
from ktdfin.strategies._source import read_text
from ktdfin.wording import Text, say

_LARGEST_FILE = 50_000_000  # bytes; the 400 published tasks take about one million
_REQUIREMENTS = "task_data_requirements.json"
_FLAGS = ("has_hardcoded_prices", "requires_session_timing", "requires_multi_asset", "requires_external_data")
_TIMEFRAME = re.compile(r"(\d{1,4}) ?(m|min|h|d|w|wk|mo)")
_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,59}", re.ASCII)


@dataclass(frozen=True)
class Task:
    """`generic` says that any security will do. `flags` are those set in the benchmark's file of requirements."""

    id: str
    text: str
    difficulty: str = "unknown"
    symbol: str = ""
    generic: bool = True
    timeframe: str = "1d"
    flags: tuple[str, ...] = ()
    available: bool = True

    @property
    def name(self) -> str:
        return f"task-{self.id}"


def read_tasks(path: Path) -> list[Task]:
    """The tasks in a file, joined with the requirements beside it if there are any."""
    beside = path.with_name(_REQUIREMENTS)
    needs = {_text(entry.get("task_id")): entry for entry in _records(beside)} if beside.is_file() else {}
    tasks: dict[str, Task] = {}
    for number, record in enumerate(_records(path), 1):
        text = record.get("reformulated_task")
        id_ = _text(record.get("id")) or str(number)
        if not isinstance(text, str) or not text.strip():
            raise DataError(
                f"{path} task {number} has no text under 'reformulated_task'. "
                f"Give `--tasks` a file like QuantCode-Bench's benchmark_tasks_multiframe.json."
            )
        if not _ID.fullmatch(id_):
            raise DataError(f"{path} task {number} has the id {id_[:80]!r}. Use up to 60 letters, digits and hyphens.")
        if id_.lower() in tasks:
            raise DataError(f"{path} has two tasks with the id {id_}. Give each its own.")
        ticker = _text(record.get("ticker"))
        need = needs.get(id_, {})
        generic = ticker.lower() == "generic"
        symbol = _text(record.get("yf_symbol")) or ("" if generic else ticker)
        timeframe = _text(record.get("timeframe")).lower() or "1d"
        if not _TIMEFRAME.fullmatch(timeframe):
            raise DataError(f"{path} task {id_} has the timeframe {timeframe[:20]!r}. Use one like 5m, 1h or 1d.")
        tasks[id_.lower()] = Task(
            id_,
            text.strip(),
            _text(record.get("difficulty")).lower() or "unknown",
            symbol,
            generic or not symbol,
            timeframe,
            tuple(flag for flag in _FLAGS if _text(need.get(flag)).lower() == "true"),
            _text(need.get("data_available")).lower() != "false",
        )
    if not tasks:
        raise DataError(f"{path} holds no task. Check the path.")
    return list(tasks.values())


def bars_for(
    task: Task, market: Market, symbol: str | None, any_data: bool, make: Callable[[Market, str], StrategyFeed]
) -> StrategyFeed | Text:
    """The bars that the task asks for, or why there are none. `symbol` serves the generic tasks."""
    if any_data and symbol:
        return make(market, symbol)
    if not task.available:
        return say("The benchmark marks its data as unavailable.")
    wanted = symbol if task.generic and symbol else task.symbol
    if not wanted:
        return say("It names no security, and --symbol gives none.")
    if find_symbol(market, wanted) is None:
        return say("The market has no {symbol}.", symbol=wanted)
    count, unit = _TIMEFRAME.findall(task.timeframe)[0]
    daily = (count, unit) == ("1", "d")
    minutes = int(count) * {"m": 1, "min": 1, "h": 60}.get(unit, 0)
    if not daily and not 0 < minutes == bar_minutes(market):
        return say("The market has no {timeframe} bars.", timeframe=task.timeframe)
    try:
        return make(market.daily if daily else market, wanted)
    except UsageError:
        return say("The market has too few or too many bars of {symbol} in these days.", symbol=wanted)


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def _records(path: Path) -> list[dict[str, Any]]:
    """A JSON list of objects, one object that wraps such a list, or objects one after another."""
    text = read_text(path, _LARGEST_FILE)
    decoder = json.JSONDecoder(strict=False)
    next_value = re.compile(r"\S")
    values = []
    at = 0
    try:
        while start := next_value.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Repair it there, or restore it from a copy.") from None
    if len(values) == 1 and isinstance(values[0], dict) and "reformulated_task" not in values[0]:
        lists = [member for member in values[0].values() if isinstance(member, list)]
        values = lists if len(lists) == 1 else values
    records = [record for value in values for record in (value if isinstance(value, list) else [value])]
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f"{path} is not a list of JSON objects. Check the path.")
    return records
