"""Finding and reading another program's files, within what the user asked for."""

import json
import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market import DAY, Market
from ktdfin.tables import decode
from ktdfin.wording import Text, say

_LARGEST = 2**30
_DEEPEST = 10
_MOST_FILES = 1_000_000
_SKIPPED = frozenset(["node_modules", "site-packages", "__pycache__", "__MACOSX"])


def files_under(path: Path) -> list[Path]:
    """The file itself, or the files of a folder and its subfolders, in a fixed order."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    found: list[Path] = []
    for folder, folders, names in os.walk(path):
        here = Path(folder)
        deeper = len(here.parts) - len(path.parts) < _DEEPEST
        folders[:] = sorted(
            name for name in folders if deeper and name not in _SKIPPED and (name[0] != "." or name == ".tradingagents")
        )
        found += [here / name for name in sorted(names) if name[0] != "."]
        if len(found) > _MOST_FILES:
            raise DataError(f"{path} holds more than {_MOST_FILES:,} files. Point at the run's own folder.")
    return found


def label(path: Path, root: Path) -> str:
    """How a report names a file: from the folder `root` down, so that it shows nothing else of the user's disk."""
    return path.relative_to(root.parent).as_posix()


def message_text(content: Any) -> str:
    """A message's content, which may be text, a list of parts or an object."""
    if isinstance(content, list):
        return "\n".join(message_text(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST:
            raise DataError(f"{path} is larger than 1 GB. Split the run.")
        return decode(str(path), path.read_bytes(), None)[0]
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def parse_json(text: str, path: Path, line: int = 0) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} line {line or getattr(error, 'lineno', 1)} is not JSON ({getattr(error, 'msg', error)}). "
            "If the run was interrupted there, delete what is unfinished."
        ) from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and value."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield number, parse_json(line, path, number)


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise DataError(f"{path} is not a readable parquet file ({error}). Copy it again.") from None


@contextmanager
def expecting(where: object, what: str) -> Iterator[None]:
    """Turn a missing key or a value of the wrong kind into an error that says where."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{where} is not {what}: {problem[:200]}. Restore it as the program wrote it.") from None


def number(value: Any) -> float:
    found = float(value.replace(",", "") if isinstance(value, str) else value)
    if not math.isfinite(found):
        raise ValueError(f"{value} is not a number")
    return found


def moment(text: Any) -> np.datetime64:
    """A time written year first, on its own clock."""
    written = str(text).strip()
    if not written[:4].isdecimal() or len(written) < 8 or written[4:5] == " ":
        raise ValueError(f"{written[:40]!r} is not a date such as 2025-10-09")
    return np.datetime64(pd.Timestamp(written).tz_localize(None), "s")


class Scope(NamedTuple):
    market: Market | None
    start: np.datetime64 | None
    end: np.datetime64 | None
    cash: float | None

    def includes(self, times: np.ndarray) -> np.ndarray:
        days = times.astype("datetime64[D]")
        inside = np.ones(len(times), bool)
        if self.start is not None:
            inside &= days >= self.start
        if self.end is not None:
            inside &= days <= self.end
        return inside

    def priced(self, own: Market | None, symbols: Collection[str], times: np.ndarray) -> tuple["Scope", list[Text]]:
        """The scope with the market to use, ending where its prices do. The user's market goes before the run's own."""
        first, last = times[[0, -1]].astype("datetime64[D]")
        market = next((each for each in (self.market, own) if each and _covers(each, symbols, first, last)), None)
        notes: list[Text] = []
        end = self.end
        if self.market and market is not self.market:
            notes.append(
                say("{market} is not used: it lacks this run's securities or its first days.", market=self.market.name)
            )
        if market is None and own:
            notes.append(say("The prices beside the run cover too little of it to be used."))
        if market and market.days[-1] < last:
            end = market.days[-1]
            notes.append(
                say("The run goes on to {last}, but the audit ends with the prices on {end}.", last=last, end=end)
            )
        return self._replace(market=market, end=end), notes

    def own_capital(self) -> list[Text]:
        return [] if self.cash is None else [say("The run states its own capital, so --cash is not used.")]


def _covers(market: Market, symbols: Collection[str], first: np.datetime64, last: np.datetime64) -> bool:
    rows = market.periods(first, last + 7 * DAY)
    columns = [market.columns[symbol] for symbol in symbols if symbol in market.columns]
    priced = market.traded[rows.start : rows.stop, columns].any(axis=0).sum()
    return bool(rows and market.days[0] <= first <= market.days[-1] and 2 * priced >= len(symbols))
