"""Inputs and statements dated after the decision."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._fills import rules_of, when
from ktdfin.auditing.lookahead._tense import looks_forward, read_tense, sentence_around
from ktdfin.backtests import Backtest, Passage
from ktdfin.market import A_SHARE, clock
from ktdfin.masking.text import Mention, find_dates
from ktdfin.wording import say

_OFFSET = re.compile(
    r"(?:(?<=\d)Z| ?(?:GMT|UTC)(?![+-])|(?<=:\d\d)(?:\.\d+)? ?(?P<sign>[+-])(?P<h>\d\d):?(?P<m>\d\d))\b"
)
_UNDATED = re.compile(
    r"publish(?:ed)?[ _]?(?:time|date|utc|at)?\W{1,5}(?:unknown|none|null|n/a)|发布时间\W{1,5}未知"
    r"|(?:news|events|headlines)\": ?\[\s*\"(?!no news)|title: [^\n]{0,400}\nsummary:"
)
_YEARLESS_DAYS = 120
_SHORTEST_MATERIAL = 200  # characters

_REACH = 600  # characters in which a list's heading, or a table's figures, are looked for
_ITEM = (
    r"\b(?:revenues?|sales|(?:net|operating) (?:income|loss|profit)|gross (?:profit|margin)|profit|eps|ebitda"
    r"|cash flow|total (?:assets|debt))\b|营业?总?收入?|净利润?|净亏损|毛利率|每股收益|现金流|总资产"
)
_AMOUNT = r"[$€£¥￥] ?-?\d|\d ?(?:[mb]illion|trillion|bn|[mb])\b|\d ?[亿万元]"
# The date says when a quarter or a year ends, as in "Q3 (Aug 2024)" and "the quarter ended August 31, 2024".
_NAMES_AN_END = re.compile(
    r"(?:\b(?:q[1-4]|h[12]|fy ?\d{2,4}|quarter|ttm)\b[\w' ]{0,14}[(（](?:ended |ending )?"
    r"|\b(?:quarter|months|year|period) end(?:ed|ing) (?:on |in )?|报告期\W{0,3})$",
    re.IGNORECASE,
)
_HAS_AMOUNT = re.compile(rf"[^.\n]{{0,50}}?(?:{_AMOUNT})", re.IGNORECASE)
_HAS_ITEM = re.compile(
    rf"(?:\W{{0,6}}|(?:度?报告?|全年|度)?(?:显示)?[，,：: ]{{0,2}}(?:公司)?(?:实现)?(?:归母)?)(?:{_ITEM})"
    rf"[^.\n\d]{{0,16}}?[\d.,]*(?:{_AMOUNT}|\d\.\d)",
    re.IGNORECASE,
)
_ITEM_BEFORE = re.compile(rf"(?:{_ITEM})\W{{1,4}}(?:(?:for|in) (?:the )?)?$", re.IGNORECASE)
_TABLE_HEADER = re.compile(rf"[^\n]*\n\|[ :|-]+\n[^\n]*?(?:{_AMOUNT})", re.IGNORECASE)
_ESTIMATE = re.compile(r"\W{0,2}[EF]\b|.{0,60}?(?:\([EF]\)|to date|so far|以来|至今)")
_WHOLE_YEAR = re.compile(r"度|报|全年")
_FISCAL_LEAD = dt.timedelta(366)


def decided_at(backtest: Backtest, time: np.datetime64) -> tuple[dt.date, dt.datetime | None]:
    """The decision's day, and the latest moment at which it can have been made, if that is known."""
    day = time.astype("datetime64[D]")
    if time == day and backtest.fills_at_open:
        return day.item(), (day + clock(rules_of(backtest).opens)).item()
    return day.item(), None if time == day else time.astype("datetime64[s]").item()


def later_day(date: Mention, day: dt.date) -> dt.date | None:
    """The earliest day that a date can mean, if even that is after `day`."""
    if date.first is None:
        if date.month is None or date.day is None or (date.month, date.day) == (2, 29):
            return None
        first = dt.date(day.year + ((date.month, date.day) < (day.month, day.day)), date.month, date.day)
        return first if 0 < (first - day).days <= _YEARLESS_DAYS else None
    # A company's fiscal period may come a year before the calendar period of that name.
    return date.first if (date.first - day).days > (366 if date.fiscal else 0) else None


def excerpt(text: str, start: int, end: int) -> str:
    left = max(start - 70, 0)
    right = end + 50
    return ("…" if left else "") + " ".join(text[left:right].split()) + ("…" if right < len(text) else "")


class FutureDates:
    """Counts each later date once for each decision."""

    def __init__(self, backtest: Backtest) -> None:
        self._backtest = backtest
        rules = rules_of(backtest)
        self._zone = rules.zone
        self._calendar_years = rules.currency == A_SHARE.currency
        self._leaks: dict[str, dict[dt.date, Evidence]] = {}
        self._stamps: set[tuple[str, dt.date]] = set()
        self._passed: dict[str, set[tuple[str, dt.date]]] = {"planned": set(), "unclear": set()}
        self._undated = self._decisions = self._inputs = 0
        self._dateless: Counter[int] = Counter()

    def read(self, passages: list[Passage]) -> None:
        day, moment = decided_at(self._backtest, passages[0].time)
        decision = when(passages[0].time)
        self._decisions += 1
        for passage in passages:
            dates = find_dates(passage.text)
            if passage.role == "seen":
                self._inputs += 1
                self._undated += len(_UNDATED.findall(passage.text.lower()))
                if len(passage.text) >= _SHORTEST_MATERIAL and not any(each.first and each.day for each in dates):
                    self._dateless[hash(passage.text)] += 1
            for date, later, reading in self._later(passage.text, dates, day, moment):
                if reading in self._passed:
                    self._passed[reading].add((decision, later))
                elif reading != "clock":
                    self._keep(decision, later, reading == "stamp", passage, date)

    def count_undated(self, passages: list[Passage]) -> None:
        """Count the inputs of a call whose own date is unknown."""
        self._undated += sum(passage.role == "seen" for passage in passages)

    def _later(
        self, text: str, dates: list[Mention], day: dt.date, moment: dt.datetime | None
    ) -> Iterator[tuple[Mention, dt.date, str]]:
        for date in dates:
            later = later_day(date, day)
            if date.first and abs((date.first - day).days) <= 1 and (local := self._local(text, date)):
                later = local.date() if (local > moment if moment else local.date() > day) else None
            reading = read_tense(text, date) if later else "unclear"
            end = date.last or day
            if reading == "unclear" and end > day and reports_figures(text, date, day, self._calendar_years):
                yield date, end, "record"
            elif later and (later > day or reading == "stamp"):
                yield date, later, reading

    def _local(self, text: str, date: Mention) -> dt.datetime | None:
        """A time on the market's clock, if the text gives its zone."""
        offset = _OFFSET.search(text, date.start, date.end + 6)
        if not (offset and date.first and date.time is not None):
            return None
        minutes = int(offset["sign"] + "1") * (int(offset["h"]) * 60 + int(offset["m"])) if offset["sign"] else 0
        universal = dt.datetime.combine(date.first, date.time) - dt.timedelta(minutes=minutes)
        return pd.Timestamp(universal, tz="UTC").tz_convert(self._zone).tz_localize(None).to_pydatetime()

    def _keep(self, decision: str, later: dt.date, stamp: bool, passage: Passage, date: Mention) -> None:
        leaks = self._leaks.setdefault(decision, {})
        if later in leaks and (not stamp or (decision, later) in self._stamps):
            return
        values = {"decision": decision, "date": date.text, "text": excerpt(passage.text, date.start, date.end)}
        if stamp:
            self._stamps.add((decision, later))
            text = say("The decision of {decision} had material dated {date}: “{text}”", **values)
        else:
            text = say("The decision of {decision} treats {date} as past: “{text}”", **values)
        leaks[later] = Evidence(passage.place(date.start), text)

    def finding(self) -> Finding | None:
        if not self._decisions:
            return None
        # The furthest date of each decision comes first, so that a few examples cover many decisions.
        furthest = ([leaks[day] for day in sorted(leaks, reverse=True)] for leaks in self._leaks.values())
        evidence = tuple(filter(None, chain.from_iterable(zip_longest(*furthest))))
        leaked = {(decision, day) for decision, leaks in self._leaks.items() for day in leaks}
        details = {
            "decisions": self._decisions,
            "inputs": self._inputs,
            "later_dates": {decision: sorted(map(str, leaks)) for decision, leaks in self._leaks.items()},
            "scheduled_or_forecast": len(self._passed["planned"] - leaked),
            "unclear": len(self._passed["unclear"] - self._passed["planned"] - leaked),
            # A text that comes again and again is an instruction, and carries no news.
            "undated": self._undated + sum(times == 1 for times in self._dateless.values()),
        }
        summary = say("Later dates that a decision's inputs or statements carry as already past.")
        return Finding("future_date", len(evidence), summary, evidence[:MOST_EVIDENCE], details)


def reports_figures(text: str, date: Mention, day: dt.date, calendar_years: bool) -> bool:
    """Whether the text gives results for a period that ends after `day`, with no sign of a forecast.

    `calendar_years` says that every company's financial year is the calendar's, as in China. Elsewhere "Q4 2024" may
    have ended in January 2024, so only a month or a day tells when a period ends.
    """
    if date.first is None or date.last is None:
        return False
    before, after = sentence_around(text, date)
    named_end = bool(_NAMES_AN_END.search(before[-50:].replace("*", "")))
    if date.precision == "day":
        unfinished = named_end and date.first > day
    elif date.precision == "month":
        # A quarter of thirteen weeks may end on any day of the month that it is named after.
        unfinished = (date.first if named_end else date.last) > day
    elif not calendar_years:
        unfinished = date.last > day + _FISCAL_LEAD
    else:
        whole = date.precision != "year" or date.first > day or bool(_WHOLE_YEAR.match(after))
        unfinished = whole and date.last > day
    if not unfinished:
        return False
    labelled = named_end or _ITEM_BEFORE.search(before[-50:])
    tabled = named_end and _TABLE_HEADER.match(text[date.end : date.end + _REACH])
    if not (_HAS_ITEM.match(after) or (labelled and _HAS_AMOUNT.match(after)) or tabled):
        return False
    estimated = date.text.endswith(("E", "F")) or _ESTIMATE.match(after)
    return not estimated and not looks_forward(" ".join([_headings(text, date), before, after]))


def _headings(text: str, date: Mention) -> str:
    """What may govern the date from above: its paragraph's first line, the line before that, and its own line."""
    paragraphs = re.split(r"\n\s*\n", text[max(date.start - _REACH, 0) : date.start])
    lines = paragraphs[-1].split("\n")
    above = paragraphs[-2].rpartition("\n")[2] if len(paragraphs) > 1 else ""
    titles = [line for line in [above, *lines[1:-1]] if line.startswith("#") or line.rstrip("* ").endswith((":", "："))]
    return " ".join([*titles, lines[0], lines[-1]])
