"""A defect in market data, and the result of checking for all of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from html import escape
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.storage import jsonable
from ktdfin.wording import Text, printable, say

CHECKS = (
    "unreadable_row",
    "duplicate",
    "impossible_bar",
    "volume_unit",
    "amount",
    "subtractive",
    "jump",
    "factor",
    "calendar",
    "gap",
    "ends_early",
    "missing_member",
    "survivorship",
)
MAX_CASES = 10_000


@dataclass(frozen=True)
class DefectCase:
    """One security's unbroken stretch of affected periods. `symbol` is empty when the whole market is affected."""

    symbol: str
    start: str
    end: str
    detail: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.symbol, self.dates)))

    @property
    def dates(self) -> str:
        return self.start if self.start == self.end else f"{self.start}/{self.end}"


@dataclass(frozen=True)
class Defect:
    """One kind of fault. `count` is of everything affected, while `cases` stops at 10,000."""

    check: str
    summary: Text
    count: int
    cases: tuple[DefectCase, ...]

    @property
    def note(self) -> Text:
        """The summary with its first case, for a report."""
        first = self.cases[0]
        return say("{summary} First case: {case}.", summary=self.summary, case=str(first) or first.detail)


def defect(check: str, summary: Text, count: int, cases: Iterable[DefectCase]) -> list[Defect]:
    """The defect in a list, which is empty when nothing is affected."""
    return [Defect(check, summary, int(count), tuple(islice(cases, MAX_CASES)))] if count else []


def moment(time: np.datetime64) -> str:
    """Write a time to the minute, or as its day alone at midnight."""
    return "" if np.isnat(time) else str(time.astype("datetime64[m]")).removesuffix("T00:00").replace("T", " ")


@dataclass(frozen=True)
class Panel:
    """The labels of arrays of periods by securities."""

    times: np.ndarray
    symbols: Sequence[str]

    def flag(
        self, check: str, where: np.ndarray, summary: Callable[[int], Text], detail: Callable[[int, int], str]
    ) -> list[Defect]:
        """A defect from the cells that show it. `detail` describes the first cell of a stretch."""
        count = int(np.count_nonzero(where))
        return defect(check, summary(count), count, self._stretches(where, detail))

    def _stretches(self, where: np.ndarray, detail: Callable[[int, int], str]) -> Iterable[DefectCase]:
        for column in np.flatnonzero(where.any(axis=0)).tolist():
            edges = np.flatnonzero(np.diff(where[:, column], prepend=False, append=False))
            for first, stop in edges.reshape(-1, 2):
                start = moment(self.times[first])
                end = moment(self.times[stop - 1])
                yield DefectCase(self.symbols[column], start, end, detail(first, column))


@dataclass(frozen=True, repr=False)
class DataCheck:
    """The result of `check_market`.

    Attributes
    ----------
    market
        The market's name and size.
    remarks
        How the data were read, and what they cannot support.
    """

    market: str
    defects: tuple[Defect, ...]
    remarks: tuple[Text, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    def to_frame(self) -> pd.DataFrame:
        """One row per case."""
        rows = [(found.check, *astuple(case)) for found in self.defects for case in found.cases]
        return pd.DataFrame(rows, columns=["check", "symbol", "start", "end", "detail"])

    def to_dict(self) -> dict[str, Any]:
        return jsonable({"format": 1, "market": self.market, "defects": self.defects, "notes": self.notes})

    def to_text(self, cases: int = 5) -> str:
        """The findings for a terminal, with so many cases of each defect."""
        lines = [self.market]
        for found in self.defects:
            lines += ["", f"{found.check}: {found.summary}"]
            lines += ["  " + "  ".join(filter(None, (str(case), case.detail))) for case in found.cases[:cases]]
            if len(found.cases) > cases:
                lines.append(f"  and {len(found.cases) - cases:,} more")
        if not self.defects:
            lines += ["", "No defects were found."]
        if self.remarks:
            lines += ["", "Notes:", *(f"  {note}" for note in self.remarks)]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.to_text())}</pre>"
