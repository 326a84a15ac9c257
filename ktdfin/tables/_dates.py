"""Dates and times of day written as text or as numbers, and their time zones. They come back as whole seconds.

dateutil and `pandas.to_datetime` cannot serve. They refuse 2024年5月13日, 13. Mai 2024 and Excel's serials, and take
the stock code 600519 for a day in 2060. They also swap day and month cell by cell, where one order must fit a column.
"""

import datetime as dt
import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ktdfin.tables._raw import NULLS, CellError, Column, shown
from ktdfin.wording import Text, say

NAT = np.iinfo(np.int64).min
DAY = 86400
_EPOCH = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH = date(1899, 12, 30).toordinal() - _EPOCH

_MONTH_NAMES = (
    "january januar janvier janv ene enero",
    "february februar février févr febrero",
    "march märz mär mrz mars marzo",
    "april avril avr abr abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet juil julio",
    "august août ago agosto",
    "september sept septembre septiembre",
    "october oktober okt octobre octubre",
    "november novembre noviembre",
    "december dezember dez décembre déc dic diciembre",
)
_MONTHS = {name: i for i, names in enumerate(_MONTH_NAMES, 1) for name in (names[:3], *names.split())}
_WEEKDAY = re.compile(
    r"\(?(?:\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b\.?|(?:星期|周)[一二三四五六日天])\)?"
)
_CLOCK = re.compile(
    r"(?:(?P<before>上午|下午|晚上) ?)?(?<![\d:])(?P<h>\d{1,2})[:时点](?P<m>\d\d?)"
    r"(?:[:分](?P<s>\d\d?)(?:[.,:]\d+)?秒?|分)?"
    r" ?(?P<after>[ap]\.?m\.?|上午|下午)?"
    r" ?(?P<zone>z|(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|utc|gmt|[ecmp][sd]?t|hkt|jst|sgt|bst|ces?t"
    r"|\((?:美东|香港|北京)(?:时间)?\))?"
    r"(?: ?\[?(?P<place>[a-z]+/[a-z_]+)\]?)?(?P<year> \d{4})?$",
    re.ASCII,
)
_PLAIN_CLOCK = (
    r"^(?P<day>[\d/.年月日-]{6,11})[ T](?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d+)?)?"
    r"(?P<zone>Z|[+-]\d\d:?\d\d|)$"
)
_COMPACT = re.compile(r"(\d{8}|\d{4}-\d\d-\d\d)[ t_-]?(\d\d)(\d\d)(?:(\d\d)(?:\.?\d{3})?)?(z|[+-]\d{4})?", re.ASCII)
_NUMBER = re.compile(r"\d{1,19}(?:[.,]\d+)?", re.ASCII)
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+")
_TRIPLE = re.compile(r"(\d{1,4}) ?([-/. ]) ?(\d{1,2}) ?\2 ?(\d{1,4})\.?", re.ASCII)
_CHINESE = re.compile(r"(\d{4}|\d\d) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日号일]?", re.ASCII)
_LONGEST_DATE = 80  # characters
# Counts of days and of seconds are read only within these ranges, where they cannot be confused with each other.
_EXCEL_DAYS = (20_000, 80_000)  # 1954 to 2118
_UNIX_SECONDS = (3e8, 4.2e9)  # 1979 to 2103
_UNIX_NOTES = {
    1: say("Numbers are read as seconds since 1970, in UTC."),
    10**3: say("Numbers are read as milliseconds since 1970, in UTC."),
    10**6: say("Numbers are read as microseconds since 1970, in UTC."),
    10**9: say("Numbers are read as nanoseconds since 1970, in UTC."),
}
_ORDER_NOTES = {
    "dmy": say("Dates are read as day, month, year."),
    "mdy": say("Dates are read as month, day, year."),
    "ymd": say("Dates are read as year, month, day."),
}

_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(\d\d?):?(\d\d)?")
# People write EST all year round, so an abbreviation stands for its place and not for a fixed offset.
_PLACES = {
    "z utc gmt": "UTC",
    "et est edt 美东": "America/New_York",
    "ct cst cdt": "America/Chicago",
    "mt mst mdt": "America/Denver",
    "pt pst pdt": "America/Los_Angeles",
    "hkt 香港": "Asia/Hong_Kong",
    "北京": "Asia/Shanghai",
    "jst": "Asia/Tokyo",
    "sgt": "Asia/Singapore",
    "bst": "Europe/London",
    "cet cest": "Europe/Paris",
}


class _Day(NamedTuple):
    """Days since 1970 under each order of the fields; None where that order gives no date.

    `fixed` marks a date whose spelling shows its own order.
    """

    dmy: int | None
    mdy: int | None
    ymd: int | None
    fixed: bool = False
    short_year: bool = False


class _Moment(NamedTuple):
    """A day, the seconds into it, a note if something was assumed, and the time zone as it is written."""

    day: _Day
    seconds: int
    note: Text = ""
    zone: str = ""


def _days(year: str, month: str | int, day: str) -> int | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    number = int(year)
    if len(year) == 2:
        number += 2000 if number < 69 else 1900  # as POSIX has it
    try:
        return date(number, int(month), int(day)).toordinal() - _EPOCH if number >= 1800 else None
    except ValueError:
        return None


def _fixed(days: int | None, short_year: bool = False) -> _Day | None:
    return None if days is None else _Day(days, days, days, True, short_year)


@lru_cache(maxsize=65536)
def _day(text: str) -> _Day | None:
    text = _WEEKDAY.sub("", text).strip(" ,")
    if len(text) == 8 and text.isascii() and text.isdigit():
        if text[:2] not in ("19", "20", "21", "22", "29", "99"):  # Vendors write 29991231 or 99991231 for "no end".
            return None
        return _fixed(_days(text[:4], text[4:6], text[6:]))
    chinese = _CHINESE.fullmatch(text)
    if chinese:
        return _fixed(_days(*chinese.groups()), len(chinese[1]) == 2)
    numeric = _TRIPLE.fullmatch(text)
    if numeric:
        first, _, middle, last = numeric.groups()
        year_first = _days(first, middle, last)
        if len(first) == 4:
            return _fixed(year_first)
        day = _Day(_days(last, middle, first), _days(last, first, middle), year_first, short_year=len(last) < 4)
        return None if day[:3] == (None, None, None) else day
    tokens = [token for token in _TOKEN.findall(text) if token not in ("st", "nd", "rd", "th", "of", "de", "at")]
    months = [_MONTHS[token] for token in tokens if token in _MONTHS]
    numbers = [token for token in tokens if token.isascii() and token.isdigit()]
    if len(tokens) != 3 or len(months) != 1 or len(numbers) != 2:
        return None
    day_text, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return _fixed(_days(year, months[0], day_text), len(year) == 2)


def _seconds(hour: int, minute: int, second: int) -> int | None:
    total = hour * 3600 + minute * 60 + second
    return total if minute < 60 and second < 60 and total < DAY else None


def _clock(found: re.Match[str]) -> int | None:
    hour = int(found["h"])
    half_of_day = found["before"] or found["after"]
    if half_of_day:
        after_noon = half_of_day[0] in "p下晚"
        if hour <= 12:
            hour = hour % 12 + 12 * after_noon
        elif not after_noon:
            return None
    return _seconds(hour, int(found["m"]), int(found["s"] or 0))


def _tidied(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(str.maketrans("−–‐‑", "----"))
    return " ".join(text.lower().split())


def _counted(text: str) -> _Moment | None:
    """Read a count of days since Excel's epoch, or of seconds and their fractions since 1970."""

    def moment(seconds: int, note: Text, zone: str = "") -> _Moment:
        days = seconds // DAY
        return _Moment(_Day(days, days, days, fixed=True), seconds % DAY, note, zone)

    number = float(text.replace(",", "."))
    if _EXCEL_DAYS[0] <= number < _EXCEL_DAYS[1]:
        note = say("Numbers are read as Excel dates (days since 1899-12-30).")
        return moment(round((number + _EXCEL_EPOCH) * DAY), note)
    for per_second, note in _UNIX_NOTES.items():
        if _UNIX_SECONDS[0] <= number / per_second < _UNIX_SECONDS[1]:
            return moment(int(number / per_second), note, "utc")
    return None


def _timed(day: _Day | None, seconds: int | None, zone: str | None) -> _Moment | None:
    if day is None or seconds is None:
        return None
    return _Moment(day, seconds, zone=zone or "")


def _moment(text: str) -> _Moment | None:
    """Read a date with a clock time, a compact one such as 20240513143000, a date alone, or a count, in that order."""
    if len(text) > _LONGEST_DATE:
        return None
    # "16 May as of 15 May" was booked on the first day, and took effect on the second.
    text = text.rpartition(" as of ")[2]
    if text[-1].isdigit() and re.fullmatch(r"\d{8,14}[.,]0+", text):
        text = text.replace(",", ".").partition(".")[0]
    if re.fullmatch(r"(?:19|20)([,. '])\d{3}\1\d{3}", text):  # 20240510 in a cell formatted as money
        text = re.sub(r"\D", "", text)
    clock = _CLOCK.search(text)
    if clock:
        before = text[: clock.start()]
        day = _day(before.rstrip(" ,t_-") + (clock["year"] or "")) or _day(before)
        return _timed(day, _clock(clock), clock["zone"] or clock["place"])
    compact = _COMPACT.fullmatch(text)
    if compact and _day(compact[1]):
        day_text, hour, minute, second, zone = compact.groups()
        return _timed(_day(day_text), _seconds(int(hour), int(minute), int(second or 0)), zone)
    day = _day(text)
    if day:
        return _Moment(day, 0)
    return _counted(text) if _NUMBER.fullmatch(text) else None


def without_clocks(column: Column) -> tuple[Column, np.ndarray]:
    """The column with plain clock times set to midnight, and the seconds taken off each row.

    A million fills have a million moments but few days, and only distinct values are parsed.
    """
    cells = column.cells.cast(pa.string())
    parts = pc.extract_regex(cells, _PLAIN_CLOCK)
    day, hour, minute, second, zone = parts.flatten()
    seconds = np.zeros(len(cells), dtype=np.int64)
    for digits, size in ((hour, 3600), (minute, 60), (second, 1)):
        seconds += size * pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()
    return Column(pc.coalesce(pc.binary_join_element_wise(day, zone, " 00:00"), cells)), seconds


def parse_dates(
    texts: Sequence[str], order: str | None, note: Callable[[Text], None], is_sheet: bool
) -> tuple[np.ndarray, list[str]]:
    """Seconds since 1970 as written, and the zone, of a column's distinct texts.

    One order of day and month must fit them all.
    """
    zones = [""] * len(texts)
    days: list[_Day | None] = []
    seconds = np.zeros(len(texts), dtype=np.int64)
    notes: dict[Text, None] = {}
    for index, text in enumerate(map(_tidied, texts)):
        if text in NULLS or text == "0000-00-00":
            days.append(None)
            continue
        moment = _moment(text)
        if not moment:
            if re.fullmatch(r"\d[.,]\d+e\+?\d+", text):
                raise CellError(index, "is a date that a spreadsheet has rounded. Export the column again as text.")
            raise CellError(index, "is not a date. Write it like 2024-05-10.")
        days.append(moment.day)
        seconds[index] = moment.seconds
        zones[index] = moment.zone
        notes[moment.note] = None
    first_seen: dict[_Day, int] = {}
    for index, day in enumerate(days):
        if day:
            first_seen.setdefault(day, index)
    if any(day.short_year for day in first_seen):
        notes[say("Two-digit years are read as 1969 to 2068.")] = None
    loose = {day: index for day, index in first_seen.items() if not day.fixed}
    if is_sheet and loose:
        _refuse_half_converted(first_seen)
    field = _Day._fields.index(_order(loose, texts, order, note)) if loose else 0
    for sentence in filter(None, notes):
        note(sentence)
    known = np.array([day is not None for day in days], dtype=bool)
    numbers = np.array([day[field] if day else 0 for day in days], dtype=np.int64)
    return np.where(known, numbers * DAY + seconds, NAT), zones


def _refuse_half_converted(days: dict[_Day, int]) -> None:
    """Opening d/m/y text under m/d/y settings, Excel swaps the dates that it can and leaves the rest as text."""
    stored = [date.fromordinal(_EPOCH + (day.ymd or 0)) for day in days if day.fixed]
    text = {day: index for day, index in days.items() if not day.fixed}
    swappable = sum(day.day != day.month for day in stored) > 1 and all(day.day <= 12 for day in stored)
    if swappable and all(None in (day.dmy, day.mdy) for day in text):
        raise CellError(
            min(text.values()),
            "is text, while every real date in the column falls on the 1st to the 12th: a spreadsheet may have "
            "swapped their days and months. Give the original export, or retype the dates.",
        )


def _order(loose: dict[_Day, int], texts: Sequence[str], given: str | None, note: Callable[[Text], None]) -> str:
    """Find the one order of day, month and year that fits every date. `loose` gives each one's place in `texts`."""

    def misfit(order: str) -> int | None:
        return next((index for day, index in loose.items() if getattr(day, order) is None), None)

    if given:
        index = misfit(given)
        if index is not None:
            raise CellError(index, f"is not a date under `--date-order {given}`.")
        return given
    either_order = "`--date-order dmy` or `--date-order mdy`"
    orders = [order for order in ("dmy", "mdy", "ymd") if misfit(order) is None]
    if not orders:
        earlier, later = sorted(misfit(order) or 0 for order in ("dmy", "mdy"))
        raise CellError(
            later,
            f"does not put day and month in the order of {shown(texts[earlier])}. "
            f"Use one order throughout; {either_order} finds the dates that break it.",
        )
    if len(orders) > 1 and "ymd" in orders:
        # 10/05/24 fits either end as the year. Year-first is ruled out when it scatters the days over many years,
        # unless it puts them all at the turn of a month, as a monthly series would.
        spans = {order: np.ptp([getattr(day, order) for day in loose]) for order in orders}
        monthly = all(not 1 < date.fromordinal(_EPOCH + (day.ymd or 0)).day < 28 for day in loose)
        if spans["ymd"] > max(2 * min(spans.values()), 2 * 365) and not monthly:
            orders.remove("ymd")
    for day, index in loose.items():
        readings = sorted({getattr(day, order) for order in orders})
        if len(readings) > 1:
            options = " or ".join(str(date.fromordinal(_EPOCH + reading)) for reading in readings)
            years = ", or write years with four digits" if "ymd" in orders else ""
            raise CellError(index, f"could be {options}. Say which with {either_order}{years}.")
    note(_ORDER_NOTES[orders[0]])
    return orders[0]


def parse_times(texts: Sequence[str], note: Callable[[Text], None]) -> np.ndarray:
    """Seconds since midnight for a column's distinct texts."""
    tidy = [re.sub(r"^(\d+)\.0+$", r"\1", _tidied(text)) for text in texts]
    if all(len(text) == 8 and text.isdigit() and _day(text) for text in tidy if text):
        tidy = [text and "00:00" for text in tidy]  # dates alone, which must not pass for eight in the evening
    width = _digits_in_times([text for text in tidy if text.isdigit() and len(text) <= len("HHMMSSmmm")])
    values = np.full(len(texts), NAT, dtype=np.int64)
    for index, text in enumerate(tidy):
        if text in NULLS:
            continue
        seconds = _time_of_day(text, width, note)
        if seconds is None:
            raise CellError(index, "is not a time of day. Write it like 09:30:00.")
        values[index] = seconds
    return values


def _digits_in_times(numbers: Sequence[str]) -> int:
    """Say how many digits a column's times had before they lost leading zeros, or 0 if they are too short for times.

    93000 and 930 are both half past nine, so the longest value decides.
    """
    longest = max(map(len, numbers), default=0)
    if longest <= len("HH"):
        return 0
    for layout in ("HHMM", "HHMMSS"):
        if longest <= len(layout):
            return len(layout)
    # Eight digits are 14550000 with hundredths of a second, or 93000000 with thousandths.
    hundredths = longest <= 8 and any(len(text) == 7 or (len(text) == 8 and text < "24") for text in numbers)
    return len("HHMMSScc" if hundredths else "HHMMSSmmm")


def _time_of_day(text: str, width: int, note: Callable[[Text], None]) -> int | None:
    if text.isascii() and text.isdigit() and len(text) <= len("HHMMSSmmm"):
        if not width:
            return None if int(text) else 0
        digits = text.zfill(width)
        return _seconds(int(digits[:2]), int(digits[2:4]), int(digits[4:6] or 0))
    if re.fullmatch(r"0?[.,]\d+", text, re.ASCII):  # Excel's fraction of a day
        return min(round(float(text.replace(",", ".")) * DAY), DAY - 1)
    clock = _CLOCK.fullmatch(text.removeprefix("0 days "))
    if clock:
        return _clock(clock)
    moment = _moment(text)
    if not moment:
        return None
    if moment.note:
        note(moment.note)
    return moment.seconds


def zone_of(text: str) -> str:
    """The time zone that a time of day or a moment is written in, or "" if it names none."""
    tidy = _tidied(text)
    clock = _CLOCK.search(tidy)
    if clock:
        return clock["zone"] or clock["place"] or ""
    moment = _moment(tidy) if len(tidy) > len("HHMMSSmmm") else None
    return moment.zone if moment else ""


def is_date(text: str) -> bool:
    return bool(text.strip()) and _moment(_tidied(text)) is not None


class Stamps(NamedTuple):
    """Times as they are written. Each row's `codes` entry is its place in `zones`, where "" stands for none."""

    written: np.ndarray
    codes: np.ndarray
    zones: list[str]

    @property
    def is_zoned(self) -> bool:
        return any(self.zones)

    @property
    def are_days(self) -> bool:
        """Whether every time is midnight, as when a program attaches a zone to plain dates."""
        known = self.written[~np.isnat(self.written)]
        return bool((known == known.astype("datetime64[D]")).all())

    def on_clock(self, zone: str) -> np.ndarray:
        """The times on the clock of `zone`, such as "Asia/Shanghai". Those that name no known zone stay as written."""
        times = self.written.copy()
        zone_codes, names = pd.factorize(np.array(self.zones, object))
        for code, name in enumerate(names):
            source = _named(name, zone)
            if source is None:
                continue
            rows = zone_codes[self.codes] == code
            moments = pd.DatetimeIndex(times[rows])
            moments = moments.tz_localize(source, ambiguous=np.ones(len(moments), bool), nonexistent="shift_forward")
            times[rows] = moments.tz_convert(zone).tz_localize(None).to_numpy("datetime64[s]")
        return times


def _named(written: str, target: str) -> dt.tzinfo | None:
    name = written.casefold().strip("() ").removesuffix("时间")
    if not name:
        return None
    offset = _OFFSET.fullmatch(name)
    if offset:
        minutes = (60 * int(offset[2]) + int(offset[3] or 0)) % (24 * 60)
        return dt.timezone(dt.timedelta(minutes=minutes if offset[1] == "+" else -minutes))
    # CST is China's standard time as well as Chicago's.
    if name == "cst" and target.startswith("Asia/"):
        return ZoneInfo("Asia/Shanghai")
    place = _places().get(name)
    return ZoneInfo(place) if place else None


@cache
def _places() -> dict[str, str]:
    abbreviations = {name: place for names, place in _PLACES.items() for name in names.split()}
    return {place.casefold(): place for place in available_timezones()} | abbreviations
