"""Evaluation windows: the paper's eleven, and any span of days."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market._market import Market

_NAMED = {
    "W1": ("2024-04-01", "2024-06-05"),
    "W2": ("2024-05-27", "2024-07-25"),
    "W3": ("2024-07-25", "2024-09-25"),
    "W4": ("2024-09-09", "2024-11-15"),
    "W5": ("2024-10-21", "2024-12-13"),
    "W6": ("2024-12-06", "2025-02-14"),
    "W7": ("2025-03-03", "2025-05-09"),
    "W8": ("2025-07-14", "2025-09-19"),
    "W9": ("2025-10-13", "2025-12-19"),
    "W10": ("2026-02-02", "2026-04-10"),
    "long": ("2024-01-01", "2026-04-10"),
}
# A window may begin or end in a closure this long and still count as covered by the data.
_LONGEST_CLOSURE = np.timedelta64(10, "D")
_WARM_UP_DAYS = 253  # The slowest factor needs a year of returns. Short data give a quarter of their days.


@dataclass(frozen=True)
class Window:
    """A named span of days, both ends included."""

    name: str
    start: np.datetime64
    end: np.datetime64


def parse_day(text: object, source: str) -> np.datetime64:
    """A day written year first, as in 2024-05-10, 2024/5/10 or 20240510, or any date object.

    `source` names where it was given, for the error.
    """
    match = re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ].*)?", str(text).strip())
    try:
        if match:
            return np.datetime64("-".join(part.zfill(2) for part in match.groups() if part), "D")
    except ValueError:
        pass
    raise UsageError(f"{source} {str(text)!r} is not a date. Write it as YYYY-MM-DD.")


def parse_windows(names: Sequence[str], market: Market) -> list[Window]:
    """Windows from ``W1`` to ``W10``, ``short``, ``long`` and ``START:END``, each checked against the data.

    With no names: ``long`` where the data cover it, else all days after a warm-up.
    """
    if not names:
        return [_default(market)]
    known = {name.lower(): [name] for name in _NAMED} | {"short": [f"W{number}" for number in range(1, 11)]}
    expanded = dict.fromkeys(part for name in names for part in known.get(name.lower(), [name]))
    windows = [_parse(name) for name in expanded]
    for window in windows:
        fault = _fault(window, market)
        if fault:
            advice = "Choose another `--window`."
            raise UsageError(f"Window {window.name} ({window.start} to {window.end}) {fault}. {advice}")
    return windows


def refuse_hindsight(market: Market, window: Window) -> None:
    """Stop a run in which an agent would choose among stocks that are known to have done well."""
    if market.hindsight_until is not None and window.start < market.hindsight_until:
        raise UsageError(
            f"Before {market.hindsight_until}, this version of {market.name} has the members of a later day, which "
            f"flatters every return. Run `ktdfin data fetch {market.name}`, or choose a later `--window`."
        )


def _parse(name: str) -> Window:
    ends = _NAMED.get(name) or name.split(":")
    if len(ends) != 2:
        raise UsageError(
            f"Unknown window {name!r}. Use W1 to W10, short, long, or START:END as in 2024-01-02:2024-06-28."
        )
    start, end = (parse_day(day, "`--window`") for day in ends)
    return Window(name if name in _NAMED else f"{start}:{end}", start, end)


def _fault(window: Window, market: Market) -> str:
    periods = market.periods(window.start, window.end)
    if window.end < window.start:
        return "ends before it starts"
    if window.end > market.days[-1] + _LONGEST_CLOSURE or window.start <= market.days[0]:
        return f"is not inside {market.name}, which runs from {market.days[0]} (needed as history) to {market.days[-1]}"
    if not periods:
        return f"holds no trading day of {market.name}"
    has_members = market.member[periods.start : periods.stop].any(axis=1)
    if not has_members.all():
        day = market.days[market.day_of[periods[has_members.argmin()]]]
        return f"includes {day}, when {market.name} has no members"
    return ""


def _default(market: Market) -> Window:
    long = _parse("long")
    if not _fault(long, market):
        return long
    if len(market.days) < 2:
        raise UsageError(f"{market.name} has one day of bars. A run needs at least one earlier day as history.")
    listed = np.flatnonzero(market.daily.member.any(axis=1))
    first = max(listed[0], min(_WARM_UP_DAYS, len(market.days) // 4), 1)
    return _parse(f"{market.days[first]}:{market.days[max(listed[-1], first)]}")
