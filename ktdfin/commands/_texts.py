"""The user's own text files: one to mask, or a list of names."""

import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from ktdfin.commands._flags import File
from ktdfin.errors import DataError, UsageError
from ktdfin.tables import decode

Names: TypeAlias = Mapping[str, str | Sequence[str]]

LARGEST_TEXT = 256 * 2**20
_BINARY_SIGNATURES = (b"PK\x03\x04", b"PAR1", b"%PDF", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")  # zip, Parquet, PDF, gzip, xls
_SYMBOL_HEADINGS = ("symbol", "ticker", "code", "ts_code", "代码", "股票代码", "证券代码")
_NAME_HEADING = re.compile(r"^(?!industry|sector|行业|板块).*(?:name|alias|short|名|称)|^$")
_NAMES_LAYOUT = 'Write rows of a symbol and its names, as in 600519,茅台,茅子, or JSON, as in {"NVDA": ["Team Green"]}.'


def read_text(path: Path, encoding: str | None = None) -> str:
    """A text file in whatever encoding it has."""
    try:
        with path.expanduser().open("rb") as file:
            return as_text(str(path), file.read(LARGEST_TEXT + 1), encoding)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def as_text(name: str, data: bytes, encoding: str | None) -> str:
    if len(data) > LARGEST_TEXT:
        raise DataError(f"{name} is larger than {LARGEST_TEXT >> 20} MB. Split it, and mask each part with one key.")
    if data.startswith(_BINARY_SIGNATURES):
        raise DataError(f"{name} is not plain text. Save it as text, CSV or JSON, or pass a DataFrame to ktdfin.mask.")
    try:
        return decode(name, data, encoding)[0] if data else ""
    except LookupError:
        raise UsageError(f"`--encoding` is {encoding!r}. Give one such as utf-8 or gb18030.") from None


def read_names(names: Names | File | None) -> dict[str, list[str]]:
    """From a mapping, a JSON object, or rows of a symbol and its names."""
    if not isinstance(names, str | os.PathLike):
        return {str(symbol): [own] if isinstance(own, str) else list(own) for symbol, own in (names or {}).items()}
    text = read_text(Path(names))
    rows: list[list[str]]
    try:
        if text.lstrip().startswith("{"):
            rows = [[symbol, *own] for symbol, own in read_names(json.loads(text)).items()]
        else:
            lines = [line for line in text.split("\n") if line.strip() and not line.startswith(("#", "sep="))]
            joint = max(",\t;|，", key=lambda sign: sum(sign in line for line in lines))
            rows = _under_header(list(csv.reader(lines, delimiter=joint, skipinitialspace=True)))
        rows = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    except (ValueError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise DataError(f"{names} cannot be read as names ({error}). {_NAMES_LAYOUT}") from error
    found: dict[str, list[str]] = {}
    for symbol, *own in filter(None, rows):
        if symbol.lower() in _SYMBOL_HEADINGS:  # a header repeated
            continue
        if not symbol.isascii() or " " in symbol or symbol.lower() in ("name", "names"):
            raise DataError(f"{names} has a row that starts with {symbol[:40]!r}, which is no symbol. {_NAMES_LAYOUT}")
        found.setdefault(symbol, []).extend(own)
    if not any(found.values()):
        raise DataError(f"{names} holds no names. {_NAMES_LAYOUT}")
    return found


def _under_header(rows: list[list[str]]) -> list[list[str]]:
    """Where there is a header, the rows below it without their other columns, and with the symbol first."""
    for at, row in enumerate(rows[:20]):
        header = [cell.strip().lower() for cell in row]
        if symbols := [column for column, cell in enumerate(header) if cell in _SYMBOL_HEADINGS]:
            others = [column for column in range(len(header)) if column != symbols[0]]
            named = [column for column in others if _NAME_HEADING.search(header[column])] or others
            body = [[*cells, *[""] * len(header)] for cells in rows[at + 1 :]]
            return [
                [cells[symbols[0]], *";".join(cells[column] for column in named).split(";"), *cells[len(header) :]]
                for cells in body
                if cells[symbols[0]].strip()
            ]
    return rows
