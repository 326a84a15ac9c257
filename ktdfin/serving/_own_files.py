"""The files that an agent found on this machine and read. They may hold the market's data, or its own code."""

import datetime as dt
import functools
import os
import re
from contextlib import suppress
from pathlib import Path

from ktdfin.masking.text import find_dates
from ktdfin.serving._workspace import SCRIPTS, Workspace

_PACKED_DATA = re.compile(r"\.(parquet|feather|arrow|pkl|pickle|h5|hdf5?|np[yz]|(duck)?db|sqlite3?|xlsx?|gz|zip)")
_COMPACT_DAY = re.compile(r"(?<![\d.])(20\d\d)([01]\d)([0-3]\d)(?![\d.])")
_FIGURE_OR_TICKER = re.compile(r"\d\.\d|\b[A-Z]{2,5}\b|\b\d{6}\b")  # A calendar has neither.
_FEWEST_DATES = 5  # A file of settings may name a few days.
_READ_AT_EACH_END = 2**18  # bytes


def files_read(workspace: Workspace) -> list[Path]:
    """Those that the run did not write first. One in the copy of the working folder is given as its original.

    Python notes what it opens. For other programs, the time of access tells, though only within the copy.
    """
    first_use: dict[Path, str] = {}
    with suppress(FileNotFoundError):
        for line in workspace.opened.read_text("utf-8", "surrogateescape").splitlines():
            first_use.setdefault(Path(os.path.realpath(line[1:])), line[:1])
    original = workspace.original
    for inside, (_, changed) in original.files.items():
        with suppress(OSError):
            status = (workspace.folder / inside).stat()
            if status.st_atime and status.st_mtime_ns == changed:
                first_use.setdefault(workspace.folder / inside, "r")
    originals = {workspace.folder / inside: original.path / inside for inside in original.files}
    read = (originals.get(path, path) for path, use in first_use.items() if use == "r")
    return sorted(path for path in read if not path.is_relative_to(workspace.root) and stamp_of(path))


def stamp_of(path: str | Path) -> list[int] | None:
    """Its size and time of change. None if it is no file."""
    with suppress(OSError):
        if Path(path).is_file():
            status = Path(path).stat()
            return [status.st_size, status.st_mtime_ns]
    return None


def may_hold_later_data(path: Path, day: dt.date) -> bool:
    """Whether it is text with figures or tickers that are dated after `day`, or data that cannot be read as text."""
    if _PACKED_DATA.fullmatch(path.suffix.lower()):
        return True
    with suppress(OSError):
        return path.suffix not in SCRIPTS and _reaches(path, *stamp_of(path) or (0, 0)) > day
    return False


@functools.lru_cache(maxsize=4096)
def _reaches(path: Path, size: int, changed: int) -> dt.date:
    with path.open("rb") as file:
        content = file.read(_READ_AT_EACH_END)
        file.seek(max(size - _READ_AT_EACH_END, len(content)))
        content += file.read()
    text = _COMPACT_DAY.sub(r"\1-\2-\3", content.decode("utf-8", "ignore"))
    if not _FIGURE_OR_TICKER.search(text):
        return dt.date.min
    days = sorted(date.first for date in find_dates(text) if date.first and date.first == date.last)
    return days[-_FEWEST_DATES] if len(days) >= _FEWEST_DATES else dt.date.min
