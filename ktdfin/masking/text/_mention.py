"""What a search returns."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, Protocol, TypeVar

Kind = Literal["ticker", "name", "index", "industry", "date"]
Precision = Literal["day", "month", "quarter", "half", "year"]
Tense = Literal["last", "past", "future", "last year", "this year", "next year"]


@dataclass(frozen=True)
class Mention:
    """One identifier or date, where ``text == original[start:end]``.

    Attributes
    ----------
    symbol
        The canonical symbol of a ticker or name, or the name of the index or industry. Empty for a date.
    first, last
        The first and last day that a date can mean, or None when no year is written. For a range they are its ends,
        and for ``05/10/2024``, which reads both ways, the earlier and the later reading.
    month, day
        Where the date starts, also when no year is written. ``day`` is None above the precision of a day.
    until
        The month and day on which it ends, also when no year is written.
    precision
        The unit that the date is written in.
    time
        The clock time attached to a day, as written: no time zone is applied.
    clock
        The end of ``text`` that gives that time.
    tense
        For a date without a year, where its sentence puts it. None if the sentence does not say.
    fiscal
        The period is a fiscal one. ``first`` and ``last`` are then those of the calendar period of that name, which
        may lie up to a year from the company's own.
    ticks_a_second
        For a Unix time, 1 if it counts seconds, 1,000 if milliseconds, and so on. Its day and `time` are in UTC.
        Otherwise 0.
    """

    kind: Kind
    start: int
    end: int
    text: str
    symbol: str = ""
    first: dt.date | None = None
    last: dt.date | None = None
    month: int | None = None
    day: int | None = None
    precision: Precision | None = None
    time: dt.time | None = None
    fiscal: bool = False
    until: tuple[int, int] | None = None
    clock: str = ""
    tense: Tense | None = None
    ticks_a_second: int = 0


class _Span(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


_S = TypeVar("_S", bound=_Span)


def without_overlaps(mentions: Iterable[_S]) -> list[_S]:
    """Drop each mention that overlaps a longer one, or an earlier one as long; return the rest in order."""
    kept: list[_S] = []
    rivals: list[_S] = []
    reach = 0
    for mention in sorted(mentions, key=attrgetter("start")):
        if mention.start >= reach:
            kept += _longest_of(rivals) if len(rivals) > 1 else rivals
            rivals = []
        rivals.append(mention)
        if mention.end > reach:
            reach = mention.end
    return kept + _longest_of(rivals)


def _longest_of(rivals: list[_S]) -> list[_S]:
    taken: set[int] = set()
    kept = []
    for mention in sorted(rivals, key=lambda mention: mention.start - mention.end):
        positions = range(mention.start, mention.end)
        if taken.isdisjoint(positions):
            taken.update(positions)
            kept.append(mention)
    return sorted(kept, key=attrgetter("start"))
