"""What every format is read into: headers, Arrow columns, and where each row came from."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ktdfin.errors import DataError
from ktdfin.wording import Text

MAX_BYTES = 1024**3
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_CELL_CHARS = 10_000_000
MAX_NESTING = 100
HEADER_WITHIN = 100
HEAD_ROWS = HEADER_WITHIN + 4  # with the rows below a header that show its units and the table's width

_NULL_WORDS = "nan -nan nat na n/a n.a. #n/a #na <na> null none nil \\n - -- --- – — —— . / 无 暂无 空 (blank)"
NULLS = frozenset(["", *_NULL_WORDS.split()])


class CellError(Exception):
    """One of a column's distinct values cannot be read. The table adds the file, line and header."""

    def __init__(self, index: int, problem: str) -> None:
        self.index = index
        self.problem = problem


@dataclass(frozen=True)
class Column:
    """A column's cells. Where text and numbers are mixed, `stored` holds the numbers, which no locale applies to."""

    cells: pa.Array
    stored: np.ndarray | None = None

    @property
    def is_text(self) -> bool:
        kind = self.cells.type
        return is_string(kind.value_type if pa.types.is_dictionary(kind) else kind)

    @property
    def is_number(self) -> bool:
        return bool(pa.types.is_integer(self.cells.type) or pa.types.is_floating(self.cells.type))

    def keep(self, rows: np.ndarray) -> "Column":
        return Column(self.cells.filter(pa.array(rows)), None if self.stored is None else self.stored[rows])

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.cells.take(pa.array(rows)), None if self.stored is None else self.stored[rows])

    def distinct(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's position among the distinct values, and those values, in order of first appearance."""
        cells = self.cells
        if pa.types.is_dictionary(cells.type):
            used = pc.dictionary_encode(cells.indices, null_encoding="encode")
            return to_numpy(used.indices), cells.dictionary.take(used.dictionary)
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        return to_numpy(encoded.indices), encoded.dictionary


@dataclass
class RawTable:
    """A table's cells before any is parsed. `lines` holds each row's number, and `unit` is "line" or "row"."""

    name: str
    headers: list[str]
    columns: list[Column]
    lines: np.ndarray
    unit: str = "line"
    notes: list[Text] = field(default_factory=list)
    # True where the format itself says that 1.234 is a little over one, unless other cells disagree.
    point_is_usual: bool = False
    # False where no cell can hold a comma, so none can show that the point groups thousands.
    commas_possible: bool = True
    # True where cells carry a display format that we cannot see.
    is_sheet: bool = False
    # The headers of a sheet's columns that are known to show their fractions as percentages.
    shown_as_percent: frozenset[str] = frozenset()
    # Where a file holds several tables: this one's keys within JSON, and the others by their keys or titles.
    path: str = ""
    beside: dict[str, Callable[[], "RawTable"]] = field(default_factory=dict)
    # Where it holds several accounts: this one's name, and the same table of each later one.
    account: str = ""
    peers: list["RawTable"] = field(default_factory=list)


def is_string(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def to_numpy(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def cell_text(value: object) -> str:
    """A stored value as a person would type it; "" for a missing one."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, timedelta):
        seconds = round(value.total_seconds())
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else str(value)
    return str(value).removesuffix(" 00:00:00")


def clean_text(text: str) -> str:
    """Drop padding, and the wrappers that keep a spreadsheet from eating a code's zeros."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\ufeff\u200b\u200e\u200f")
    text = text.strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    if text.startswith(("'", "`")) and text[1:2].isdigit() and not text.endswith(text[0]):
        return text[1:]
    return text


def texts_of(values: pa.Array) -> list[str]:
    if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type) or pa.types.is_time64(values.type):
        return [cell_text(value) for value in values.to_pandas()]
    return [clean_text(cell_text(value)) for value in values.to_pylist()]


def strings(texts: Sequence[str]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # half of a surrogate pair, as JSON allows
        return pa.array([text.encode("utf-8", "replace").decode() for text in texts], pa.string())


def column_of(values: Sequence[object]) -> Column:
    """A column from Python values of any mix of types."""
    types = set(map(type, values))
    if types == {str}:
        return Column(strings(cast(Sequence[str], values)))
    if types <= {int, float}:
        with suppress(OverflowError):
            numbers = np.array(values, dtype=float)
            if not np.isnan(numbers).any():
                return Column(strings([text.removesuffix(".0") for text in map(str, values)]), numbers)
    texts = [cell_text(value) for value in values]
    numeric = int | float | Decimal | np.integer | np.floating
    kinds = {kind for kind in types if issubclass(kind, numeric) and kind not in (bool, np.timedelta64)}
    if not kinds:
        return Column(strings(texts))
    stored = [
        float(text) if text and type(value) in kinds else np.nan for value, text in zip(values, texts, strict=True)
    ]
    return Column(strings(texts), np.array(stored))


def joined(parts: Sequence[Column]) -> Column:
    """Batches of one text column, end to end."""
    if len(parts) == 1:
        return parts[0]
    cells = pa.concat_arrays([part.cells for part in parts]) if parts else strings([])
    if all(part.stored is None for part in parts):
        return Column(cells)
    stored = [np.full(len(part.cells), np.nan) if part.stored is None else part.stored for part in parts]
    return Column(cells, np.concatenate(stored))


def shown(text: str) -> str:
    """A user's text, quoted, short and safe for a terminal."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[str], most: int = 20) -> str:
    first = [shown(item) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def check_shape(name: str, rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Save it in long form.")
    if rows * columns > most_cells:
        raise DataError(
            f"{name} spans {rows:,} rows by {columns:,} columns; the limit is {most_cells:,} cells. "
            "Remove what is not needed, or split it."
        )
