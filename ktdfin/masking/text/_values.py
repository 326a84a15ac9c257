"""Masking and unmasking JSON values and DataFrames, by way of their text."""

import datetime as dt
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.errors import UsageError
from ktdfin.masking.text._epochs import FIRST_SECOND, LAST_SECOND, TICKS_A_SECOND

Change = Callable[[str], str]

# Kinds of dtype: durations, booleans and complex numbers; then integers and floats.
_NEVER_IDENTIFIERS = "mbc"
_NUMBERS = "iuf"
_MOST_CODES = 10_000  # An axis with more distinct numbers counts something else.
# Only under such a heading is a whole number a code or a date.
_CODES = re.compile(r"code|symbol|ticker|stock|security|instrument|代码|证券|股票", re.IGNORECASE)
_DATES = re.compile(
    r"date|(?<![a-z])(?:day|dt|time|month|year|period|as_?of)$|日期|时间|年份|月份|年度|报告期|日$", re.I
)


def rewrite_value(value: Any, change: Change, dtypes: dict[str, str], masking: bool) -> Any:
    """Text, a JSON value, a Series or a DataFrame, with `change` applied. `dtypes` carries types to the way back."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, pd.Series):
        return _FrameRewriter(change, dtypes, masking).series(value)
    if isinstance(value, pd.DataFrame):
        return _FrameRewriter(change, dtypes, masking).frame(value)
    try:
        text = json.dumps(value, ensure_ascii=False, default=_as_json)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"Only text, JSON values, Series and DataFrames can be masked: {error}.") from error
    return json.loads(change(f"[{text}]"), object_pairs_hook=distinct_keys)[0]


def _as_json(value: Any) -> Any:
    if isinstance(value, dt.date | np.datetime64):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"this holds a {type(value).__name__}")


def distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Two spellings of one company become one key, and neither value may be lost."""
    kept: dict[str, Any] = {}
    for key, value in pairs:
        free = key
        copy = 1
        while free in kept:
            copy += 1
            free = f"{key} ({copy})"
        kept[free] = value
    return kept


class _FrameRewriter:
    """Rewrites the cells and labels of a Series or DataFrame. A `place` names a column or an axis in `dtypes`."""

    def __init__(self, change: Change, dtypes: dict[str, str], masking: bool) -> None:
        self._change = change
        self._dtypes = dtypes
        self._masking = masking

    def series(self, series: pd.Series) -> pd.Series:
        index = self._axis(series.index, "index")
        cells = self._cells(pd.Index(series), series.name, "values")
        name = self._labels(pd.Index([series.name], dtype=object, tupleize_cols=False), None, "name")[0]
        return pd.Series(cells, index, name=name)

    def frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        index = self._axis(frame.index, "index")
        columns = self._axis(frame.columns, "columns")
        # A column's type is filed under the heading that it has while masked.
        masked_headings = columns if self._masking else frame.columns
        arrays = {}
        for position, heading in enumerate(frame.columns):
            cells = pd.Index(frame.iloc[:, position], tupleize_cols=False)
            arrays[position] = self._cells(cells, heading, f"column {masked_headings[position]}").array
        return pd.DataFrame(arrays, pd.RangeIndex(len(frame))).set_axis(index).set_axis(columns, axis=1)

    def _axis(self, axis: pd.Index, place: str) -> pd.Index:
        levels = []
        for position, name in enumerate(axis.names):
            labels = self._labels(axis.get_level_values(position), name, f"{place} {position}")
            levels.append(labels.rename(self._change(name) if isinstance(name, str) else name))
        return pd.MultiIndex.from_arrays(levels) if isinstance(axis, pd.MultiIndex) else levels[0]

    def _labels(self, labels: pd.Index, name: Any, place: str) -> pd.Index:
        """Labels with no name are read as a record's keys would be."""
        heading = _as_heading(name) or _heading_of_numbers(labels)
        return self._cells(labels, heading, place, as_keys=not heading)

    def _cells(self, cells: pd.Index, name: Any, place: str, as_keys: bool = False) -> pd.Index:
        heading = _as_heading(name)
        holds_codes = bool(_CODES.search(heading))
        if cells.dtype.kind in _NEVER_IDENTIFIERS:
            return cells
        if cells.dtype.kind in _NUMBERS and not (holds_codes or _DATES.search(heading) or _may_be_epochs(cells)):
            return cells
        try:
            positions, distinct = pd.factorize(cells)
        except TypeError:  # Lists or dicts in cells.
            positions = np.where(cells.isna(), -1, np.arange(len(cells)))
            distinct = cells
        before = [_cell(value, holds_codes) for value in distinct]
        after = self._as_records(before, heading or "value", as_keys)
        if json.dumps(after) == json.dumps(before, default=_as_json):
            return cells
        # A missing cell has the position -1, which takes the None.
        result = pd.Index([*after, None], dtype=object, tupleize_cols=False).take(positions)
        if self._masking:
            self._dtypes[place] = str(cells.dtype)
            return pd.Index(result.tolist(), tupleize_cols=False)
        return _typed(result, self._dtypes.get(place, "object"))

    def _as_records(self, values: list[Any], heading: str, as_keys: bool) -> list[Any]:
        """Rewrite each value inside a JSON record, where its heading gives it the context that it needs."""
        are_keys = [as_keys and isinstance(value, str) for value in values]
        records = [{value: 0} if is_key else {heading: value} for value, is_key in zip(values, are_keys, strict=True)]
        rewritten = []
        for record, is_key in zip(rewrite_value(records, self._change, {}, self._masking), are_keys, strict=True):
            key, value = next(iter(record.items()))
            rewritten.append(key if is_key else value)
        return rewritten


def _as_heading(name: Any) -> str:
    return "" if name is None else str(name)


def _heading_of_numbers(labels: pd.Index) -> str:
    """The heading that an axis of whole numbers lacks, unless they only count rows."""
    if labels.inferred_type != "integer" or isinstance(labels, pd.RangeIndex) or labels.empty:
        return ""
    if labels.min() > 1920_00_00 and labels.max() < 2100_00_00:
        return "date"
    if _may_be_epochs(labels):
        return "index"  # which leaves it to their spacing
    reaches_a_share_codes = 300_000 <= labels.max() < 1_000_000
    return "code" if reaches_a_share_codes and labels.nunique() < _MOST_CODES else ""


def _may_be_epochs(numbers: pd.Index) -> bool:
    """Whether the largest of some numbers lies where Unix times do. The text mask decides whether they are."""
    largest = numbers.max()
    return pd.notna(largest) and any(FIRST_SECOND < largest / ticks < LAST_SECOND for ticks in TICKS_A_SECOND.values())


def _cell(value: Any, code: bool) -> Any:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        # A Shenzhen code read as a number has lost its zeros.
        return f"{value:06d}" if code and 0 < value < 100_000 else int(value)
    if isinstance(value, dt.datetime) and value.time() == dt.time() and not value.tzinfo:
        return str(value.date())
    return str(value) if isinstance(value, dt.date | pd.Period) else value


def _typed(cells: pd.Index, dtype: str) -> pd.Index:
    with suppress(ValueError, TypeError):
        if dtype.startswith("datetime64"):
            cells = pd.to_datetime(cells.astype(str).where(cells.notna()), format="mixed", utc="," in dtype)
        elif dtype.lower().startswith(("int", "uint", "float")):
            cells = pd.Index(pd.to_numeric(cells))
        return cells.astype(dtype)
    return cells
