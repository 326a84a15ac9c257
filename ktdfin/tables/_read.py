"""Recognise a table's format from its content, and read it."""

import gzip
import io
import re
import zlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from ktdfin.errors import DataError, UsageError
from ktdfin.tables._archives import Unpacked, members_of
from ktdfin.tables._delimited import from_text
from ktdfin.tables._encoding import decode
from ktdfin.tables._frames import from_frame, from_parquet
from ktdfin.tables._headers import NO_HINTS, Hints, Roles
from ktdfin.tables._options import TableOptions
from ktdfin.tables._raw import MAX_BYTES, RawTable, listed, texts_of
from ktdfin.tables._records import from_records, looks_like_json
from ktdfin.tables._table import Table
from ktdfin.tables._workbooks import from_markup, from_workbook

_TEXT = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
_PACKED = tuple(f"{suffix}.gz" for suffix in _TEXT)
#: Lower-case endings, for `name.lower().endswith(TABLE_SUFFIXES)`. A file that is named outright is read by content.
TABLE_SUFFIXES = (*_TEXT, *_PACKED, ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq")

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TAGS = "html|head|body|meta|table|style|div|title|link|center|h[1-6]|p"
_MARKUP = re.compile(rf"\s*<(?:[!?]|(?:{_TAGS})[\s>])", re.IGNORECASE)
_DEFAULTS = TableOptions()


def read_table(
    source: str | PathLike[str] | pd.DataFrame | Unpacked,
    roles: Mapping[str, Sequence[str]],
    options: TableOptions = _DEFAULTS,
    hints: Hints = NO_HINTS,
) -> Table:
    """Read a table and find the columns that play the given roles.

    Parameters
    ----------
    source : path or DataFrame
        A local file, whose format is told from its content. A DataFrame's index counts as a column unless it only
        numbers the rows.
    roles : mapping
        Role to header spellings, best first. Case, spaces, underscores, full-width forms and bracketed units are
        ignored, and "" stands for an unnamed first column. Roles pick in the order given, and no two get the same
        column. A role with no column is not an error until `Table.require` or a column reader asks for it.
    options : TableOptions
        The user's answers to what cannot be guessed.
    hints : Hints
        For a caller that looks at the headers first, and then gives roles with `Table.with_roles`.

    Returns
    -------
    Table
        The rows that hold data. A column is parsed, and may be refused, when it is asked for.

    Examples
    --------
    >>> frame = pd.DataFrame({"成交价(元)": ["1,688.50", "--"]})
    >>> read_table(frame, {"price": ["price", "成交价"]}).numbers("price").tolist()
    [1688.5, nan]
    """
    wanted = Roles(roles, options.columns, hints)
    if isinstance(source, Unpacked):
        return Table(_from_bytes(*source, wanted, options), wanted, options)
    if isinstance(source, pd.DataFrame):
        return Table(from_frame(source), wanted, options)
    if not isinstance(source, str | PathLike):
        raise UsageError(f"A table must be a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source)
    if "\x00" in str(path):
        raise DataError(f"There is no file {str(path)!r}. Check the path.")
    try:
        if path.is_dir():
            raise DataError(f"{path} is a folder. Give the path of a table in it.")
        with path.open("rb") as stream:
            # Parquet is read in place. A pipe cannot be, nor can it be measured first.
            if stream.seekable():
                is_parquet = stream.read(4) == b"PAR1"
                size = stream.seek(0, io.SEEK_END)
                stream.seek(0)
                if is_parquet:
                    return Table(from_parquet(path.name, stream), wanted, options)
                _check_size(path.name, size)
            data = _limited(path.name, stream)
    except FileNotFoundError:
        raise DataError(f"There is no file {path}. Check the path.") from None
    except OSError as error:
        raise DataError(
            f"{path} cannot be opened ({error.strerror}). Close it in any other program, and check its permissions."
        ) from None
    return Table(_split_single_column(_from_bytes(path.name, data, wanted, options), wanted), wanted, options)


def _split_single_column(raw: RawTable, roles: Roles) -> RawTable:
    """Excel puts a CSV with an unexpected separator into its first column, and saves it so. Split that again."""
    if len(raw.headers) != 1 or roles.count(re.split(r"[,;|\t]", raw.headers[0].replace('"', ""))) < 2:
        return raw
    gaps = np.diff(raw.lines, prepend=1)  # blank lines keep each row at its number
    cells = texts_of(raw.columns[0].cells)
    body = "".join("\n" * gap + " ".join(cell.splitlines()) for gap, cell in zip(gaps, cells, strict=True))
    inner = from_text(raw.name, raw.headers[0] + body + "\n", roles)
    inner.unit = raw.unit
    inner.notes[:0] = raw.notes
    return inner


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{name} holds more than {MAX_BYTES >> 20:,} MiB, the limit. Save it as parquet, or split it.")


def _limited(name: str, stream: BinaryIO | gzip.GzipFile) -> bytes:
    chunks = []
    size = 0
    while chunk := stream.read(1 << 20):
        size += len(chunk)
        _check_size(name, size)
        chunks.append(chunk)
    return b"".join(chunks)


def _from_bytes(name: str, data: bytes, roles: Roles, options: TableOptions) -> RawTable:
    packed = members_of(Unpacked(name, data)) if data.startswith(b"PK") else None
    if packed is not None:
        if len(packed) != 1:
            held = listed((file.name for file in packed), 6) or "nothing"
            raise DataError(f"{name} is a zip archive that holds {held}. Unpack it, and give the table.")
        name, data = packed[0].name, packed[0].read()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _limited(name, gzip.GzipFile(fileobj=io.BytesIO(data)))
        except (OSError, EOFError, zlib.error):
            raise DataError(f"{name} is a damaged or incomplete gzip file. Copy or pack it again.") from None
    if data.startswith(b"PAR1"):
        return from_parquet(name, io.BytesIO(data))
    if data.startswith(_WORKBOOK):
        return from_workbook(name, data, roles, options.sheet)
    if re.match(rb"\x80[\x02-\x05]", data):
        raise DataError(f"{name} is a pickle, which could run code if opened. Save the table as parquet or CSV.")
    text, notes = decode(name, data, options.encoding)
    if text.startswith("```"):  # pasted from a chat; blanking the fence keeps the line numbers
        text = re.sub(r"(?m)^```\w*$", "", text)
    if not text or text.isspace():
        raise DataError(f"{name} is empty. It needs a header row, then the data.")
    if text.startswith("version https://git-lfs"):
        raise DataError(f"{name} is a Git LFS pointer, not the table itself. Run `git lfs pull`.")
    if looks_like_json(text):
        raw = from_records(name, text, roles, options.sheet)
    elif _MARKUP.match(text):
        raw = from_markup(name, text, roles, options.sheet)
    else:
        raw = from_text(name, text, roles)
    raw.notes[:0] = notes
    return raw
