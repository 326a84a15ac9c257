"""Dates as offsets from one day, and back to a date written the way that one was seen written."""

import datetime as dt
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ktdfin.market import DAY
from ktdfin.masking.text._mention import Mention

MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_EPOCH = dt.date(1970, 1, 1).toordinal()
_REACH = np.array(["1900-01-01", "2200-01-01"], "datetime64[D]")
# A date without a year is read as lying at most this many days ahead, by the tense of its sentence. Text speaks more of
# the past, and news in the past tense may announce a day that is near.
_MOST_DAYS_AHEAD = {"last": -1, "past": 45, None: 100, "future": 215}
_YEARS_ON = {"last year": -1, "this year": 0, "next year": 1}
_WEEKEND_SHARE = 0.2  # A market with more of its days on weekends trades every day, as 2 in 7 are.

ISO = "%Y-%m-%d"
_MONTHS = "January February March April May June July August September October November December"
_FIELD = re.compile(r"%-?[A-Za-z]")
_YEAR_FIRST = re.compile(r"\d{4}( ?[-/._年] ?|)(\d\d?)( ?[-/._月] ?|)(\d\d?)( ?[日号]|)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)")
_PIECE = re.compile(r"\d+|[A-Za-z]+|.")
_DECLARED = re.compile(r"(?<![a-z])yyyy([-/.]?)mm\1dd(?![a-z])", re.IGNORECASE)
_PERIODS = {"month": "%Y-%m", "quarter": "Q%q %Y", "half": "H%h %Y", "year": "%Y"}
_CHINESE_PERIODS = {"month": "%Y年%-m月", "quarter": "%Y年第%q季度", "half": "%Y年%H半年", "year": "%Y年"}


@dataclass(frozen=True)
class RelativeCalendar:
    """Trading days, counted from `origin`, which is ``day_+0`` whether or not the market was open.

    `opened` has a 1 or a 0 for each day from `first` on. Outside it weekdays count, or with `weekends` all days.
    """

    origin: dt.date
    first: dt.date
    opened: str
    weekends: bool

    @classmethod
    def of(cls, days: np.ndarray, origin: dt.date, every_day: bool = False) -> "RelativeCalendar":
        if every_day:
            return cls(origin, origin, "", True)
        opened = np.isin(np.arange(days[0], days[-1] + DAY), days)
        weekends = bool(np.mean(~np.is_busday(days)) > _WEEKEND_SHARE)
        return cls(origin, days[0].item(), "".join(np.where(opened, "1", "0")), weekends)

    @cached_property
    def _days(self) -> list[int]:
        every = np.arange(*_REACH)
        opened = np.is_busday(every) | self.weekends
        at = (self.first - _REACH[0].item()).days
        opened[at : at + len(self.opened)] = np.frombuffer(self.opened.encode(), np.uint8) == ord("1")
        opened[(self.origin - _REACH[0].item()).days] = True
        return (every[opened].astype(int) + _EPOCH).tolist()

    @cached_property
    def _zero(self) -> int:
        return bisect_right(self._days, self.origin.toordinal()) - 1

    def label(self, date: dt.date, unit: str) -> str:
        """``day_-3`` or ``month_+1``. The Sunday after ``day_-3`` is ``day_-3+2d``."""
        if unit != "day":
            return f"{unit}_{_count(date, unit) - _count(self.origin, unit):+d}"
        offset, later = self.offset(date)
        return f"day_{offset:+d}+{later}d" if later else f"day_{offset:+d}"

    def offset(self, date: dt.date) -> tuple[int, int]:
        """The last trading day up to a date, and how many days later the date is."""
        at = bisect_right(self._days, date.toordinal()) - 1
        return at - self._zero, date.toordinal() - self._days[at]

    def date(self, unit: str, offset: int, later: int = 0) -> dt.date | None:
        """The first day of what a label stands for, or None if that is centuries away."""
        if unit == "day":
            at = self._zero + offset
            return dt.date.fromordinal(self._days[at] + later) if 0 <= at < len(self._days) else None
        year, month = divmod((_count(self.origin, unit) + offset) * MONTHS_IN[unit], 12)
        return dt.date(year, month + 1, 1) if 1900 <= year < 2200 else None


def _count(date: dt.date, unit: str) -> int:
    """How many months, quarters, halves or years lie between the year 0 and a date."""
    return (date.year * 12 + date.month - 1) // MONTHS_IN[unit]


def reads_both_ways(mention: Mention) -> bool:
    """Whether it is a day such as 05/10/2024, of which `first` and `last` are the two readings."""
    return mention.until is None


def date_bounds(mention: Mention, today: dt.date, day_first: bool | None) -> tuple[dt.date, dt.date]:
    """The first and last day that a date means in a text written on `today`."""
    first = mention.first
    last = mention.last
    if first and last and reads_both_ways(mention):
        if day_first is None or first == last:
            first = min(first, last, key=lambda reading: abs(reading - today))
        else:
            opens_with_day = int(mention.text[:2].rstrip("-/.")) == first.day if mention.text[0].isdigit() else False
            first = first if opens_with_day == day_first else last
        return first, first
    if first and last:
        return first, last
    # No year is written.
    if mention.tense in _YEARS_ON:
        limit = dt.date(today.year + _YEARS_ON[mention.tense], 12, 31)
    else:
        limit = today + dt.timedelta(_MOST_DAYS_AHEAD[mention.tense])
    first = _latest((mention.month or 1, mention.day or 1), limit)
    month, day = mention.until or (first.month, first.day)
    if mention.precision != "day":
        day = 28
    return first, _latest((month, day), first + dt.timedelta(364))


def _latest(month_and_day: tuple[int, int], limit: dt.date) -> dt.date:
    """The last date up to `limit` that has this month and day."""
    year = limit.year - (month_and_day > (limit.month, limit.day))
    while True:
        try:
            return dt.date(year, *month_and_day)
        except ValueError:  # 29 February
            year -= 1


def format_date(date: dt.date, style: str) -> str:
    """As `strftime`, in English on every system. ``%q`` is the quarter, ``%h`` the half and ``%o`` the day's "th"."""
    month = _MONTHS.split()[date.month - 1]
    fields = {
        "%Y": date.year,
        "%y": f"{date.year % 100:02d}",
        "%m": f"{date.month:02d}",
        "%-m": date.month,
        "%d": f"{date.day:02d}",
        "%-d": date.day,
        "%B": month,
        "%b": month[:3],
        "%o": "th" if 10 < date.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(date.day % 10, "th"),
        "%q": (date.month + 2) // 3,
        "%h": (date.month + 5) // 6,
        "%H": "上下"[date.month > 6],
    }
    return _FIELD.sub(lambda field: str(fields.get(field[0], "")), style)


def period_style(unit: str, fiscal: bool, day_style: str) -> str:
    """A way of writing a month, quarter, half or year, in the language of `day_style`."""
    if "年" in day_style:
        return _CHINESE_PERIODS[unit].replace("年", "财年", 1) if fiscal else _CHINESE_PERIODS[unit]
    if unit == "month" and "%b" in day_style.lower():
        return "%B %Y"
    return _PERIODS[unit].replace("%Y", "FY%Y") if fiscal else _PERIODS[unit]


def declared_style(text: str) -> str | None:
    """The style that a text asks for by name, as in "a date as YYYYMMDD"."""
    if "YYYY" not in text and "yyyy" not in text:
        return None
    match = _DECLARED.search(text)
    return match[1].join(["%Y", "%m", "%d"]) if match else None


def style_of(written: str, date: dt.date) -> str | None:
    """The style in which `written` gives a whole day, or None if it is no style that can be copied."""
    year_first = _YEAR_FIRST.fullmatch(written)
    if year_first:
        after_year, month, after_month, day, after_day = year_first.groups()
        pad = _padding((month, day), usual="年" not in written)
        return f"%Y{after_year}%{pad}m{after_month}%{pad}d{after_day}"
    year_last = _YEAR_LAST.fullmatch(written)
    if year_last:
        first, separator, second, year = year_last.groups()
        pad = _padding((first, second), usual=True)
        order = "md" if int(first) == date.month else "dm"
        return separator.join([f"%{pad}{order[0]}", f"%{pad}{order[1]}", "%Y" if len(year) == 4 else "%y"])
    return _style_in_words(written, date)


def _style_in_words(written: str, date: dt.date) -> str | None:
    month = _MONTHS.split()[date.month - 1].lower()
    fields = {f"{date.year % 100:02d}": "%y", f"{date.day:02d}": "%d", str(date.day): "%-d", str(date.year): "%Y"}
    fields |= {month[:3]: "%b", month[:4]: "%b", month: "%B"} | dict.fromkeys(("st", "nd", "rd", "th"), "%o")
    style = "".join(fields.get(piece.lower(), piece) for piece in _PIECE.findall(written))
    whole = "%y" in style.lower() and "%b" in style.lower() and re.search("%-?d", style)
    return style if whole and not re.search(r"\d", style) else None


def _padding(numbers: tuple[str, str], usual: bool) -> str:
    """Nothing for 05, a dash for 5. October the 10th shows neither."""
    if any(len(number) == 1 for number in numbers):
        return "-"
    return "" if usual or any(number.startswith("0") for number in numbers) else "-"
