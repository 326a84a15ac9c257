"""The decisions of an agent that is started once for each: from its files, or else from its model's replies."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ktdfin.backtests import Contradiction
from ktdfin.errors import DataError
from ktdfin.gateway import replayable_calls
from ktdfin.llm import Reply
from ktdfin.market import canonical_symbol
from ktdfin.memory.replay import SUBJECT, read_decision, states_weights
from ktdfin.serving._command import DecisionDay
from ktdfin.serving._stage import Run
from ktdfin.serving.vendors import ServedPrices, ticker_for
from ktdfin.systems import read_system
from ktdfin.tables import decode
from ktdfin.wording import say

_RATINGS = {1.0: "Buy", 0.5: "Overweight", 0.0: "Hold", -0.5: "Underweight", -1.0: "Sell"}
_TABLES = (".json", ".jsonl", ".csv")
_PROSE = (".txt", ".md", "")
_FILE_OF_WEIGHTS = re.compile(r"\w*(weight|allocation)s?", re.IGNORECASE)
_ONLY_CASH = re.compile(r'(weight|allocation)s?"\s*:\s*(\{\s*("cash"\s*:\s*[\d.]+)?\s*\}|\[\s*\])', re.IGNORECASE)
_DAY = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?$")
_LARGEST_FILE = 2**20


Stated = dict[str, str | float]  # by symbol, a rating or a weight


class _Statement(NamedTuple):
    """A reply or a file that may hold a decision. `context` is the model's prompt, or the file's name."""

    reply: Reply
    context: str


class DailyDecisions:
    """Reads all the runs of one agent from the source in which its first run has decisions.

    Where an agent's files hold no order, it may have overruled its model, so its replies must not stand in.
    """

    def __init__(self) -> None:
        self._sources = [_in_tables, _in_prose, _in_replies]

    def table(self, run: Run, decisions: Sequence[DecisionDay], asked: Sequence[Sequence[str]]) -> pd.DataFrame:
        """A row for each day and stock, with a ``rating`` or a ``weight``. `asked` has each decision's calls."""
        for source in self._sources:
            stated = source(run, decisions, asked)
            if any(stated):
                self._sources = [source]
                return _table(run, decisions, stated)
        if self._sources == [_in_tables]:  # It placed no order in this run.
            return _table(run, decisions, [dict.fromkeys(each.symbols, "Hold") for each in decisions])
        raise DataError(
            f"No decision can be read in the files or the replies of {run.name}, in {run.folder}. Let the agent write "
            'one into {out}, such as {"symbol": "AAPL", "action": "buy"} or {"weights": {"AAPL": 0.5}}.'
        )


def changed_decisions(first: Run, second: Run, decisions: Sequence[DecisionDay]) -> Iterator[Contradiction]:
    """Where the files of two runs state different decisions."""
    seen: tuple[set[str], set[str]] = set(), set()
    for each in decisions:
        before, after = (
            _in_files(run, each, _TABLES, rows) or _in_files(run, each, _PROSE, rows)
            for run, rows in zip((first, second), seen, strict=True)
        )
        for symbol in (symbol for symbol in each.symbols if before.get(symbol) != after.get(symbol)):
            text = say(
                "Its decision on {symbol} for {day} went from {before} to {after}.",
                symbol=symbol,
                day=str(each.day),
                before=before.get(symbol, "-"),
                after=after.get(symbol, "-"),
            )
            yield Contradiction(each.day, "", text, 0.0)


def _in_tables(run: Run, decisions: Sequence[DecisionDay], asked: Sequence[Sequence[str]]) -> list[Stated]:
    seen: set[str] = set()
    return [_in_files(run, each, _TABLES, seen) for each in decisions]


def _in_prose(run: Run, decisions: Sequence[DecisionDay], asked: Sequence[Sequence[str]]) -> list[Stated]:
    return [_in_files(run, each, _PROSE, set()) for each in decisions]


def _in_replies(run: Run, decisions: Sequence[DecisionDay], asked: Sequence[Sequence[str]]) -> list[Stated]:
    replies = _replies(run)
    statements = ([replies[digest] for digest in digests if digest in replies] for digests in asked)
    return [_stated(said, each) for said, each in zip(statements, decisions, strict=True)]


def _table(run: Run, decisions: Sequence[DecisionDay], stated: Sequence[Stated]) -> pd.DataFrame:
    kinds = {type(value) for each in stated for value in each.values()}
    if len(kinds) > 1:
        raise DataError(f"The decisions of {run.name}, in {run.folder}, mix ratings and weights. Let it give one kind.")
    rows = [
        (str(decision.day), symbol, values.get(symbol))
        for decision, values in zip(decisions, stated, strict=True)
        for symbol in decision.symbols
    ]
    if kinds == {str}:
        return pd.DataFrame(rows, columns=["date", "symbol", "rating"])
    # A stock with no readable weight on a day keeps the one that it had.
    weights = pd.DataFrame(rows, columns=["date", "symbol", "weight"]).astype({"weight": float})
    is_decided = weights["weight"].notna().groupby(weights["date"]).transform("any")
    return weights.assign(weight=weights.groupby("symbol")["weight"].ffill().fillna(0.0))[is_decided]


def _in_files(run: Run, decision: DecisionDay, suffixes: Sequence[str], seen: set[str]) -> Stated:
    """What the files of these kinds say. They must agree. `seen` gathers the dated rows of the run's decisions."""
    folder = run.results / decision.folder
    stated = _logged(folder)
    if stated:
        return stated
    for statement in _files(folder, str(decision.day), suffixes, seen):
        _refuse_other_stocks(run, decision, statement)
        for symbol, value in _stated([statement], decision, holds_the_rest=False).items():
            if stated.setdefault(symbol, value) != value:
                raise DataError(f"The files in {folder} disagree on {symbol}. Let the agent write only its decision.")
    return _with_the_rest(stated, decision)


def _refuse_other_stocks(run: Run, decision: DecisionDay, statement: _Statement) -> None:
    """An account without one of its stocks would not be the agent's."""
    if not run.sources:
        return
    translation = run.sources.translation
    given = {translation.shown_security(symbol).symbol for symbol in run.sources.symbols}
    prices = ServedPrices(translation.real, translation.real.days[-1])

    def symbol_of(text: str) -> str:
        listing = prices.find(text) if text.strip() and text == text.upper() else None
        return listing.symbol if listing else ""

    stances = _weights_in(statement, symbol_of) or read_decision(statement.reply, symbol_of) or {}
    others = [symbol for symbol, stance in stances.items() if symbol and stance and symbol not in given]
    if others:
        raise DataError(
            f"In {run.name} on {decision.day}, the agent decided on {others[0]}, which it was not given. Let it trade "
            "only the stocks in {tickers}, and list them all in `--universe`."
        )


def _logged(folder: Path) -> Stated:
    """The ratings in the logs of a system that ktdfin knows."""
    tables = [each.ratings.dropna() for each in read_system(folder) if each.ratings is not None]
    return {symbol: rating for table in tables for symbol, rating in zip(table["symbol"], table["rating"], strict=True)}


def _stated(statements: Sequence[_Statement], decision: DecisionDay, holds_the_rest: bool = True) -> Stated:
    """A later statement replaces an earlier one."""

    def symbol_of(text: str) -> str:
        symbol = canonical_symbol(text) if text.strip() else ""
        return symbol if symbol in decision.symbols else ""

    stated: Stated = {}
    has_unplaced_rating = False
    for statement in statements:
        weights = _weights_in(statement, symbol_of)
        if weights is not None:
            # Weights are a whole portfolio, unless the model was asked about one stock alone.
            others = (each for each in decision.symbols if each not in weights)
            is_a_part = len(weights) == 1 and not any(_names(statement.context, each) for each in others)
            stated = (stated if is_a_part else dict.fromkeys(decision.symbols, 0.0)) | weights
            continue
        stances = read_decision(statement.reply, symbol_of) or {}
        if SUBJECT in stances:
            named = [each for each in decision.symbols if len(decision.symbols) == 1 or _names(statement.context, each)]
            if len(named) == 1:
                stances.setdefault(named[0], stances[SUBJECT])
            has_unplaced_rating |= len(named) != 1
        stated |= {symbol: _RATINGS[stance] for symbol, stance in stances.items() if symbol and stance in _RATINGS}
    if has_unplaced_rating and len(stated) < len(decision.symbols):
        raise DataError(
            f"A rating on {decision.day} does not say which stock it is for. Put {{ticker}} into the command, or let "
            "the agent write each stock's decision into {out}."
        )
    return _with_the_rest(stated, decision) if holds_the_rest else stated


def _with_the_rest(stated: Stated, decision: DecisionDay) -> Stated:
    """A stock that a decision leaves out is held as it is, or among weights is not held."""
    if not stated:
        return {}
    has_weights = isinstance(next(iter(stated.values())), float)
    rest: Stated = dict.fromkeys(decision.symbols, 0.0 if has_weights else "Hold")
    return rest | stated


def _weights_in(statement: _Statement, symbol_of: Callable[[str], str]) -> Stated | None:
    """None unless it gives weights. They are empty if it holds nothing but cash."""
    reply = statement.reply
    is_bare = reply.text.lstrip().startswith("{") and not states_weights(reply.text)
    if is_bare and _FILE_OF_WEIGHTS.fullmatch(statement.context):
        reply = Reply({"content": f'{{"weights": {reply.text}}}'})
    text = reply.text + json.dumps([call.arguments for call in reply.tool_calls])
    if not states_weights(text):
        return None
    stances = read_decision(reply, symbol_of)
    if stances:
        return {symbol: float(weight) for symbol, weight in stances.items()}
    return {} if _ONLY_CASH.search(text) else None


def _names(prompt: str, symbol: str) -> bool:
    return re.search(rf"(?<![A-Z\d]){re.escape(ticker_for(symbol))}(?![A-Za-z\d])", prompt) is not None


def _files(folder: Path, day: str, suffixes: Sequence[str], seen: set[str]) -> Iterator[_Statement]:
    earlier = frozenset(seen)

    def current(value: Any) -> Any:
        """A log that grows from day to day, cut to its rows of this day. If it has none, its new rows stay."""
        if isinstance(value, dict) and not (value and all(map(_DAY.match, value))):
            return {key: current(item) for key, item in value.items()}
        if not (value and isinstance(value, dict | list)):
            return value
        rows = [{key: item} for key, item in value.items()] if isinstance(value, dict) else value
        dated = [(row, _days_of(row), json.dumps(row)) for row in rows]
        seen.update(text for _, days, text in dated if days)
        has_today = any(day in days for _, days, _ in dated)
        kept = [row for row, days, text in dated if not days or (day in days if has_today else text not in earlier)]
        return next(iter(kept[-1].values())) if kept and isinstance(value, dict) else kept or None

    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix.lower() in suffixes and 0 < path.stat().st_size <= _LARGEST_FILE:
            text, _ = decode(path.name, path.read_bytes(), None)
            with suppress(ValueError, RecursionError):
                if path.suffix.lower() == ".jsonl":
                    rows = current([json.loads(line) for line in text.split("\n") if line.strip()]) or []
                    text = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
                elif path.suffix.lower() in _TABLES:
                    whole = _rows(text) if path.suffix.lower() == ".csv" else json.loads(text)
                    text = json.dumps(current(whole), ensure_ascii=False)
            yield _Statement(Reply({"content": text}), path.stem)


def _rows(text: str) -> list[dict[str, Any]]:
    return [{str(key): _value(cell) for key, cell in row.items()} for row in csv.DictReader(io.StringIO(text))]


def _days_of(row: Any) -> set[str]:
    cells = [*row, *row.values()] if isinstance(row, dict) else []
    return {cell[:10] for cell in cells if isinstance(cell, str) and _DAY.match(cell)}


def _value(cell: Any) -> Any:
    """A weight as a number. A ticker such as 000001 stays text."""
    with suppress(TypeError, ValueError):
        if "." in cell or len(cell) <= len("-100"):
            return float(cell)
    return cell


def _replies(run: Run) -> dict[str, _Statement]:
    """By the digest of their requests. Tool calls keep their structure in the protocols that replay reads."""
    structured = {call.where: call.reply for call in replayable_calls(run.recording)}
    return {
        call["digest"]: _Statement(
            structured.get(where) or Reply({"content": "\n".join(call["said"])}), json.dumps(call["request"])
        )
        for where, call in run.recording.calls()
    }
