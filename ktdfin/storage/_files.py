"""Files that survive a kill at any byte: those written whole or left as they were, and append-only JSON Lines."""

import dataclasses
import json
import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from ktdfin.errors import DISK_FULL, DataError, KtdfinError, UsageError, WriteError
from ktdfin.wording import Phrase, printable

# `write_text` would escape these in Python's way, which is not JSON's.
_UNESCAPED_CONTROL = re.compile(r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_WAITS_FOR_A_FILE = (0.05, 0.1, 0.25, 0.5, 1.0)  # seconds
_BLOCK = 65536  # bytes read at a time, in search of the last line break
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def cannot_write(path: Path, error: OSError) -> KtdfinError:
    """The error for a failed write: the user's mistake if a file or a folder is in the way, and else the disk's."""
    for folder in path.parents:
        if folder.is_file():
            return UsageError(f"{folder} is a file, so {path.name} cannot go into it. Give `--out` a folder.")
    if isinstance(error, FileExistsError):
        return UsageError(f"{path} is a file. Give `--out` a folder.")
    if isinstance(error, IsADirectoryError):
        return UsageError(f"{path} is a folder, and a file is to be written there. Give another path.")
    remedy = (
        "Free some space" if error.errno in DISK_FULL else "Make it writable, or close the program that has it open"
    )
    return WriteError(
        f"Cannot write {path}: {error.strerror or error}. What was stored before is safe. "
        f"{remedy}, then run the same command again."
    )


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is complete and on the disk."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while another program has the file open, as a virus scanner does for a moment."""
    for wait in _WAITS_FOR_A_FILE:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(wait)
    draft.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write a file for people to read, with any character that could steer a terminal spelled out as an escape."""
    lines = text.encode("utf-8", "replace").decode().split("\r\n")
    with writing(path) as file:
        file.write("\r\n".join(map(printable, lines)).encode())


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(jsonable(value), ensure_ascii=False, indent=1, allow_nan=False)
    write_text(path, _UNESCAPED_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Restore it from a copy.") from error


def jsonable(value: Any) -> Any:
    """Plain JSON values, with null for NaN and infinity."""
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value).removesuffix("T00:00:00")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Phrase):
        return value.text
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: jsonable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [jsonable(item) for item in value]
    return value


def read_journal(path: Path) -> Iterator[dict[str, Any]]:
    """Every complete record, in order. A last line that was cut short is not a record yet."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise DataError(
                    f"{path} line {number} is damaged. Restore the file from a copy, "
                    "or delete that line and those after it to have that work done again."
                )
            yield record


class Journal:
    """Appends records. Each reaches the operating system at once, and the disk on `sync` or on closing."""

    def __init__(self, path: Path, restart: bool = False) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b", buffering=0)
            self._size = 0 if restart else self._complete_size()
            self._file.truncate(self._size)
        except OSError as error:
            raise cannot_write(path, error) from error

    def append(self, record: dict[str, Any]) -> None:
        # A lone surrogate from a model becomes the JSON escape that it arrived as.
        line = (_encode(record) + "\n").encode("utf-8", "backslashreplace")
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            self._file.truncate(self._size)
            raise cannot_write(self.path, error) from error
        self._size += len(line)

    def sync(self) -> None:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def close(self) -> None:
        with self._file:
            self.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _complete_size(self) -> int:
        end = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(0, end - _BLOCK))
            newline = self._file.read(end - start).rfind(b"\n")
            if newline >= 0:
                return start + newline + 1
            end = start
        return 0
