"""The decisions of an agent that is started once for each: from its files, or else from its model's replies."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ktdfin.errors import DataError
from ktdfin.gateway import replayable_calls
from ktdfin.llm import Reply
from ktdfin.market import canonical_symbol
from ktdfin.memory.replay import SUBJECT, read_decision, states_weights
from ktdfin.serving._command import Decision
from ktdfin.serving._stage import Run
from ktdfin.serving.vendors import ticker_for
from ktdfin.systems import read_system
from ktdfin.tables import decode

_RATINGS = {1.0: "Buy", 0.5: "Overweight", 0.0: "Hold", -0.5: "Underweight", -1.0: "Sell"}
_TEXT_FILES = (".json", ".jsonl", ".csv", ".txt", ".md", "")
_LARGEST_FILE = 2**20


class _Statement(NamedTuple):
    """A reply or a file that may hold a decision. `prompt` is what the model had been asked, if it is a reply."""

    reply: Reply
    prompt: str = ""


def decision_table(run: Run, decisions: Sequence[Decision], asked: Sequence[Sequence[str]]) -> pd.DataFrame:
    """A row for each day and stock, with a ``rating`` or a ``weight``. `asked` has each decision's calls, by digest."""
    replies = _replies(run)
    rows = []
    for decision, digests in zip(decisions, asked, strict=True):
        folder = run.results / decision.folder
        stated = _logged(folder) or _stated(_files(folder, str(decision.day)), decision)
        stated = stated or _stated((replies[digest] for digest in digests if digest in replies), decision)
        rows += [
            {"date": str(decision.day), "symbol": symbol, "value": stated.get(symbol)} for symbol in decision.symbols
        ]

    table = pd.DataFrame(rows, dtype=object)
    kinds = {type(value) for value in table["value"].dropna()}
    if not kinds:
        raise DataError(
            f"No decision can be read in the files or the replies of {run.name}, in {run.folder}. Let the agent write "
            'one into {out}, such as {"symbol": "AAPL", "action": "buy"}.'
        )
    if len(kinds) > 1:
        raise DataError(f"The decisions of {run.name}, in {run.folder}, mix ratings and weights. Let it give one kind.")
    if kinds == {str}:
        return table.rename(columns={"value": "rating"})
    # On a day with weights, a stock that is left out is not held.
    decided = table["value"].notna().groupby(table["date"]).transform("any")
    return table[decided].assign(weight=table["value"].astype(float).fillna(0.0)).drop(columns="value")


def _logged(folder: Path) -> dict[str, str | float]:
    """The ratings in the logs of a system that ktdfin knows."""
    tables = [each.ratings.dropna() for each in read_system(folder) if each.ratings is not None]
    return {symbol: rating for table in tables for symbol, rating in zip(table["symbol"], table["rating"], strict=True)}


def _stated(statements: Iterator[_Statement], decision: Decision) -> dict[str, str | float]:
    """Each stock's rating or weight. A later statement replaces an earlier one."""

    def symbol_of(text: str) -> str:
        symbol = canonical_symbol(text) if text.strip() else ""
        return symbol if symbol in decision.symbols else ""

    stated: dict[str, str | float] = {}
    for reply, prompt in statements:
        stances = read_decision(reply, symbol_of)
        if stances is None:
            continue
        subjects = [symbol for symbol in decision.symbols if len(decision.symbols) == 1 or _names(prompt, symbol)]
        if SUBJECT in stances and len(subjects) == 1:
            stances.setdefault(subjects[0], stances[SUBJECT])
        if stances.pop(SUBJECT, None) is not None and not stances:
            continue
        if states_weights(reply.text + json.dumps([call.arguments for call in reply.tool_calls])):
            stated |= {symbol: float(weight) for symbol, weight in stances.items()}
        else:
            stated |= {symbol: _RATINGS[stance] for symbol, stance in stances.items() if stance in _RATINGS}
            stated = dict.fromkeys(decision.symbols, "Hold") | stated
    return stated


def _names(prompt: str, symbol: str) -> bool:
    return re.search(rf"(?<![A-Z\d]){re.escape(ticker_for(symbol))}(?![A-Za-z\d])", prompt) is not None


def _files(folder: Path, day: str) -> Iterator[_Statement]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix.lower() in _TEXT_FILES and 0 < path.stat().st_size <= _LARGEST_FILE:
            text, _ = decode(path.name, path.read_bytes(), None)
            if path.suffix.lower() == ".csv":
                text = _rows_as_json(text, day)
            yield _Statement(Reply({"content": text}), prompt=path.stem)


def _rows_as_json(text: str, day: str) -> str:
    """The rows of this day, or all of them if none has its date."""
    rows = [{str(key): _value(cell) for key, cell in row.items()} for row in csv.DictReader(io.StringIO(text))]
    todays = [row for row in rows if any(str(cell).startswith(day) for cell in row.values())]
    return json.dumps(todays or rows, ensure_ascii=False)


def _value(cell: Any) -> Any:
    """A weight as a number. A ticker such as 000001 stays text."""
    with suppress(TypeError, ValueError):
        if "." in cell or len(cell) == 1:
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
