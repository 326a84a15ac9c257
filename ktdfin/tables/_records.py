"""JSON Lines, one JSON list of objects, or one object that holds a whole table, as pandas writes it.

The json module parses each object, and this module only steps from one to the next, to know each row's line. Arrow's
reader refuses a list, and a column that mixes numbers with text. pandas keeps the last of a repeated key in silence.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ktdfin.errors import DataError
from ktdfin.tables._dates import is_date
from ktdfin.tables._headers import Roles
from ktdfin.tables._nested import Nested, nested_tables, settings_in
from ktdfin.tables._raw import MAX_NESTING, Column, RawTable, check_shape, clean_text, column_of, joined, listed, shown
from ktdfin.wording import say

_GAP = re.compile(r"(?:[\s,\ufeff\x1e]+|(?:#|//)[^\n]*)*")
_START = re.compile(r'(?:\[\s*)?\{\s*["}\']|\[\s*\]\s*$')
_BATCH = 2_000


class _RepeatedKeyError(Exception):
    pass


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def looks_like_json(text: str) -> bool:
    return bool(_START.match(text, _after_gap(text, 0)))


def from_records(name: str, text: str, roles: Roles, wanted: str | None = None) -> RawTable:
    """`wanted` is the path of a nested list or the name of an account, where several fit."""
    records = _objects(name, text)
    first = list(islice(records, _BATCH))
    is_one_object = len(first) == 1 and text.startswith("{", _after_gap(text, 0))
    whole = _rows_within(first[0][1]) if is_one_object else None
    outer = [record for _, record in first]
    if any(isinstance(value, dict | list) for record in outer for value in record.values()):
        plain = whole[0][:_BATCH] if whole else outer
        headers = {key for row in plain for key, value in row.items() if not isinstance(value, dict | list)}
        to_beat = roles.hints.rank("", list(headers))
        # The first records show whether all must be held in memory at once.
        nested = nested_tables(name, outer, roles, to_beat, wanted)
        if nested and len(first) == _BATCH:
            first += records
            nested = nested_tables(name, [record for _, record in first], roles, to_beat, wanted)
        if nested:
            raw, *raw.peers = (_from_nested(name, each) for each in nested)
            return raw
    if whole is None:
        if is_one_object:
            first = [(line, settings_in(record, roles) | record) for line, record in first]
        return _gathered(name, chain(first, records))
    rows, unread = whole
    settings = settings_in(first[0][1], roles)
    raw = _numbered(name, [settings | row for row in rows] if settings else rows)
    unread = [key for key in unread if key not in settings and key.casefold() not in roles.hints.summaries]
    if unread:
        raw.notes.append(say("{file}: these keys are not read: {keys}.", file=name, keys=listed(unread, 8)))
    return raw


def _from_nested(file: str, nested: Nested) -> RawTable:
    name = f"{file} ({nested.account})" if nested.account else file
    raw = _numbered(name, nested.rows)
    raw.account = nested.account
    raw.path = nested.path
    raw.beside = {path: partial(_numbered, f"{name} {path}", rows) for path, rows in nested.others.items() if path}
    if nested.path:
        raw.notes.append(say("{file}: the rows are those under {key}.", file=name, key=shown(nested.path)))
    return raw


def _numbered(name: str, rows: list[dict[str, Any]]) -> RawTable:
    raw = _gathered(name, enumerate(rows, 1))
    raw.unit = "row"
    return raw


def _rows_within(whole: dict[str, Any]) -> tuple[list[dict[str, Any]], list[str]] | None:
    """The rows of an object that holds a table, and its keys that are no part of that. None if it is one row.

    These are the orients of `DataFrame.to_json` and `Series.to_json`, and a list of rows under some key.
    """
    lists = {key: value for key, value in whole.items() if isinstance(value, list) and value}
    if {"columns", "data"} <= lists.keys() and all(isinstance(row, list) for row in whole["data"]):
        rows = [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
        labels = lists.get("index", [])
        return [{"": label} | row for label, row in zip(labels, rows, strict=False)] or rows, []
    if all(isinstance(value, dict) for value in whole.values()):
        if _are_labels(whole) and not _are_labels(next(iter(whole.values()))):
            return [{"": label} | row for label, row in whole.items()], []
        labels = list(dict.fromkeys(chain(*whole.values())))
        return [{"": label} | {key: cells.get(label) for key, cells in whole.items()} for label in labels], []
    if not lists:
        return ([{"": key, "0": value} for key, value in whole.items()], []) if all(map(is_date, whole)) else None
    tables = [key for key, value in lists.items() if all(isinstance(row, dict) for row in value)]
    if len(tables) == 1:
        return whole[tables[0]], [key for key in whole if key not in (*tables, "schema")]
    if not tables and len(lists) > 1 and len({len(value) for value in lists.values()}) == 1:
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        return rows, [key for key in whole if key not in lists]
    return None


def _are_labels(keys: Iterable[str]) -> bool:
    """Whether these keys label rows, as dates or as a count from 0."""
    first = list(islice(keys, 20))
    return first[:1] == ["0"] or all(map(is_date, first))


def _gathered(name: str, records: Iterator[tuple[int, dict[str, Any]]]) -> RawTable:
    parts: dict[str, list[Column]] = {}
    lines: list[int] = []
    while batch := list(islice(records, _BATCH)):
        for key in dict.fromkeys(key for _, record in batch for key in record):
            if key not in parts:
                check_shape(name, len(lines) + len(batch), len(parts) + 1)
                parts[key] = [Column(pa.repeat("", len(lines)))]
        for key, part in parts.items():
            values = [record.get(key) for _, record in batch]
            if not {dict, list}.isdisjoint(map(type, values)):
                values = [json.dumps(v, ensure_ascii=False) if isinstance(v, dict | list) else v for v in values]
            part.append(column_of(values))
        lines += [line for line, _ in batch]
    if not parts:
        raise DataError(f"{name} is empty. It needs one JSON object for each row.")
    headers = [clean_text(key) for key in parts]
    return RawTable(name, headers, [joined(part) for part in parts.values()], np.array(lines), point_is_usual=True)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise _RepeatedKeyError(
            next(key for (key, _), kept in zip(pairs, [*record, None], strict=False) if key != kept)
        )
    return record


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        objects = [outer.values() for outer in level if isinstance(outer, dict)]
        lists = [outer for outer in level if isinstance(outer, list)]
        level = list(chain(*objects, *lists))
    return any(isinstance(inner, dict | list) for inner in level)


def _objects(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = json.JSONDecoder(object_pairs_hook=_unique).raw_decode
    start = _after_gap(text, 0)
    in_list = text.startswith("[", start)
    end = start + in_list
    line = 1
    counted_to = 0
    while True:
        start = _after_gap(text, end)
        if start == len(text):
            break
        line += text.count("\n", counted_to, start)
        counted_to = start
        if in_list and text[start] == "]":
            in_list = False
            end = start + 1
            continue
        try:
            record, end = decode(text, start)
            is_long = end - start > 2 * MAX_NESTING
            if (
                is_long
                and text.count("{", start, end) + text.count("[", start, end) > MAX_NESTING
                and _too_deep(record)
            ):
                raise RecursionError
        except RecursionError:
            raise DataError(f"{name} line {line} nests more than {MAX_NESTING} deep, the limit. Flatten it.") from None
        except _RepeatedKeyError as error:
            raise DataError(f"{name} line {line} has the key {shown(error.args[0])} twice. Keep one.") from None
        except ValueError as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
            raise DataError(
                f"{name} line {line} is not valid JSON ({problem}). Correct it, or export again if it was cut short."
            ) from None
        if not isinstance(record, dict):
            raise DataError(f'{name} line {line} is not a JSON object. Write each row like {{"date": "2024-05-10"}}.')
        if record:
            yield line, record
    if in_list:
        raise DataError(f"{name} ends before its JSON list is closed: it was cut short. Export it again.")
