"""Days and times as vendors write them in a field of their own."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd

Move = Callable[[dt.date], dt.date]

_DAY = re.compile(r"((?:19|20)\d\d)([-/]?)(\d\d)\2(\d\d)((?:[T ]\d\d:?\d\d[\d:.]*(?:Z| ?[+-]\d\d:?\d\d)?)?)")
# Chinese reports count from the start of the year, and agents ask for them by these days.
QUARTER_END = re.compile(r"(?<!\d)((?:19|20)\d\d)(-?(?:03-?31|06-?30|09-?30|12-?31))(?!\d)")
NAMES_A_PERIOD = re.compile(r"report_?date|period(?![12])|报告期", re.IGNORECASE)
_NAMES_A_TIME = re.compile(
    r"(?<!sen)time|date|stamp|epoch|period[12]|publish|creat|updat|^(from|to|start|end|since|until|after|before|ts?)$|_at$",
    re.IGNORECASE,
)
_EPOCH_SECONDS = range(400_000_000, 4_000_000_000)  # 1982 to 2096
_SECONDS_A_DAY = 86_400


def written_day(text: object) -> dt.date | None:
    """The day of a field such as 2024-01-31 or 20240131, with or without a time."""
    match = _DAY.fullmatch(text) if isinstance(text, str) else None
    with suppress(ValueError):
        return dt.date(int(match[1]), int(match[3]), int(match[4])) if match else None
    return None


def moved_day(text: str, move: Move) -> str | None:
    """The field with another day in the same style, or None if it is no day."""
    day, match = written_day(text), _DAY.fullmatch(text)
    return move(day).strftime(match[2].join(["%Y", "%m", "%d"])) + match[5] if day and match else None


def is_a_time(name: str, value: Any) -> bool:
    """Whether a field holds a day or a moment, in any usual form."""
    if written_day(str(value)):
        return True
    return _NAMES_A_TIME.search(name) is not None and day_on_the_market(value, "UTC") is not None


def moved_period(text: str, years: int) -> str:
    """Each end of a quarter in the text, so many years later."""
    return QUARTER_END.sub(lambda end: f"{int(end[1]) + years}{end[2]}", text)


def moved_epoch(name: str, value: float, move: Move, zone: str) -> float | None:
    """Seconds or milliseconds since 1970 on another day. None unless the field's name and size say that it is such."""
    unit = _ticks_a_second(value) if _NAMES_A_TIME.search(name) else None
    if unit is None:
        return None
    # Midnight in UTC stands for a whole day, and any other moment for the day that it is on the market's clock.
    is_midnight = value / unit % _SECONDS_A_DAY == 0
    moment = pd.Timestamp(value / unit, unit="s", tz="UTC" if is_midnight else zone).to_pydatetime(warn=False)
    later = moment + (move(moment.date()) - moment.date())
    return value + round(later.timestamp() - moment.timestamp()) * unit


def day_on_the_market(value: Any, zone: str) -> dt.date | None:
    """The day of a time in any usual form, on the market's clock."""
    moment = _moment(value)
    if moment is None:
        return None
    return (moment.tz_convert(zone) if moment.tz and moment.time() != dt.time() else moment).date()


def earliest_moment(value: Any, zone: str) -> dt.datetime | None:
    """On the market's clock. A time with no zone may be local or in UTC, and midnight stands for no time of day."""
    moment = _moment(value)
    if moment is None or moment.time() == dt.time():
        return None
    readings = [moment.tz_convert(zone)] if moment.tz else [moment, moment.tz_localize("UTC").tz_convert(zone)]
    return min(each.tz_localize(None) for each in readings).to_pydatetime(warn=False)


def _moment(value: Any) -> pd.Timestamp | None:
    if isinstance(value, str) and value.isdecimal() and not written_day(value):
        value = int(value[:20])
    with suppress(ValueError):
        if isinstance(value, int | float) and (unit := _ticks_a_second(value)):
            return pd.Timestamp(value / unit, unit="s", tz="UTC")
        if isinstance(value, str) and re.search(r"(19|20)\d\d", value):
            return pd.Timestamp(value)
    return None


def _ticks_a_second(value: float) -> int | None:
    return next((unit for unit in (1, 1000) if _EPOCH_SECONDS.start <= value / unit < _EPOCH_SECONDS.stop), None)
