"""What each label stands for and how it was spelled: all that unmasking needs."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ktdfin.errors import DataError
from ktdfin.masking.text._calendar import ISO, RelativeCalendar, format_date, period_style
from ktdfin.masking.text._epochs import EpochStyle
from ktdfin.storage import read_manifest, write_json

_FORMAT = 1
_KIND = "ktdfin key"

# Models change a label's case, drop its plus, write a typographic minus, and escape it for Markdown or JSON.
_JOINT = r"\\{0,2}_"
_PLUS = r"\+|\\u002b"
_MINUS = r"[-\u2010-\u2013\u2212]|\\u201[0-3]|\\u2212"
# Steps in calendar time after a label. We write day_-1+2d for a closed day, and models go on in that way: day_+0-30d.
# With spaces or without a unit, a step counts only where it and its label are a whole quoted value. In prose it may be
# a dash before some other number.
_SIGN = rf"(?:{_PLUS}|{_MINUS})"
_STEP_UNITS = {
    spelling: unit
    for unit, short in (("days", "d"), ("weeks", "wk"), ("months", "mo"), ("years", "yr"))
    for spelling in (unit, unit[:-1], short, unit[0])
}
_STEP_UNIT = "|".join(_STEP_UNITS)
_TIGHT_STEP = rf"{_SIGN}\d{{1,4}}(?:d(?:ays?)?|(?:{_STEP_UNIT})(?![a-z]))"
_LOOSE_STEP = rf"(?(in_quotes) ?{_SIGN} ?\d{{1,4}} ?(?:{_STEP_UNIT})?(?=\\*[\"'])|(?!))"
_STEP_PARTS = re.compile(rf"(?:{_PLUS}|(?P<minus>{_MINUS})) ?(?P<count>\d+) ?(?P<unit>[a-z]*)", re.IGNORECASE)
_EXCHANGE = r"\.(?:SH[HZ]?|SZ(?:SE)?|SSE?|BJ|XSH[GE]|HK|US)|[-/]USD[TC]?"
_ADDED_EXCHANGE = re.compile(rf"(?:{_EXCHANGE})(?![a-z\d])", re.IGNORECASE | re.ASCII)
_HAS_EXCHANGE = re.compile(rf"(?:{_EXCHANGE})$|^(?:SH|SZ|BJ)\.?\d{{6}}$", re.IGNORECASE)
_OFFSET = (
    rf"(?P<in_quotes>(?<=[\"']))?(?P<unit>day|month|(?:fiscal{_JOINT})?(?:quarter|half|year)){_JOINT}"
    rf"(?:{_PLUS}|(?P<minus>{_MINUS})|(?<!\w{{2}}[^y]_)(?=\d{{1,5}}(?!\w)))(?P<offset>\d{{1,5}})"
    rf"(?:{_JOINT}closed(?P<closed>\d\d?)|d(?![a-z]))?(?P<steps>(?:{_TIGHT_STEP}|{_LOOSE_STEP})*)"
    r"(?:@(?P<clock>(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,18})?)?))?"
)
_ALIAS = rf"(?P<kind>asset|index|sector)(?:{_JOINT}|(?<=asset)[ -]?(?=0\d{{3}}))(?P<number>\d{{1,6}})"
_LABEL = re.compile(
    rf"(?=[adfhimqsy])(?:(?<![a-z])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}}))(?:{_ALIAS}|{_OFFSET})(?!\d)",
    re.IGNORECASE | re.ASCII,
)
_WORDS = ("asset", "index", "sector", "day", "month", "quarter", "half", "year", "fiscal")
_STARTS = "|".join(word[:length] for word in _WORDS for length in range(1, len(word)))
_UNFINISHED = re.compile(
    rf"(?:\\*[\"'])?(?:(?:asset |{'|'.join(_WORDS)})[\w+\-\u2010-\u2013\u2212\\~]{{0,60}}(?:[\"'] ?)?|{_STARTS}|\\*)\Z",
    re.IGNORECASE | re.ASCII,
)
_UNSIGNED = re.compile(r"_\d(?:(?<=day_\d)|(?<=asset_\d)|(?<=index_\d)|(?<=sector_\d))\d{0,5}", re.IGNORECASE)
_AS_WE_WRITE_ALIASES = re.compile(r"asset_\d{4,}|(?:index|sector)_\d\d")
_CLOSING_QUOTE = re.compile(r"(?P<quote>\\*[\"'])(?P<colon> ?:)?")
_CLOCK_AND_CLOSING = re.compile(r"(?:[ T]\d\d?:[\d:.+Z-]{2,24})?\\*[\"']")
_UNDECIDED = re.compile(
    r"(?:[ T@:][\d:.+Z-]{0,27}|[./-][a-z]{0,4}|(?: ?[-+\u2010-\u2013\u2212] ?\d{0,4} ?[a-z]{0,6})+)?\\*[\"']? ?",
    re.IGNORECASE,
)
_LONGEST_LABEL = 100
_WEEKEND = 2  # days
_LONGEST_HOLIDAY = 20  # days. A longer gap in the data keeps its true numbers beyond these.
_CONTEXT_KEPT = 8  # characters, which is enough to see an escape such as \u4e70 before a label


class SpellingRank(IntEnum):
    """Which of a label's spellings comes back. The agent's code reads what stands in quotes, so that ranks high."""

    NONE = -1
    NAME = 0
    UNUSUAL = 1
    USUAL = 2
    QUOTED = 3
    DECLARED = 4  # a style that the text asked for by name, such as YYYYMMDD


class Spelling(NamedTuple):
    """One way in which a label's meaning was written, or for days a style.

    The highest `rank` comes back, and of equals the first seen. `number` marks a JSON number.
    """

    text: str
    rank: int
    number: bool = False


class Replacement(NamedTuple):
    """`text` takes the place of ``[start:end]``, where `label` stood."""

    start: int
    end: int
    text: str
    label: str


@dataclass
class TextKey:
    """The way back from masked text. Whoever holds it can unmask, so keep it from the model.

    Attributes
    ----------
    aliases
        The label of each of the market's symbols, and of each other company, index and industry met so far.
    literals
        Words such as ``day_1`` that the original text held itself.
    dtypes
        The type that each masked column of a DataFrame had.
    closed_days
        If this is None, ``day_-1+5d`` is the fifth day of a holiday, and so shows how long that is. Otherwise a
        holiday's days after the second are ``day_-1_closed1`` and so on, numbered as they are met, and this has the
        true number of each label.
    epoch_style
        How the first Unix time was written. One that the model works out itself comes back in the same way.
    """

    level: str
    calendar: RelativeCalendar
    seed: int = 0
    aliases: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, Spelling] = field(default_factory=dict)
    day_style: Spelling = field(default_factory=lambda: Spelling(ISO, SpellingRank.NONE))
    literals: set[str] = field(default_factory=set)
    dtypes: dict[str, str] = field(default_factory=dict)
    closed_days: dict[str, int] | None = None
    epoch_style: EpochStyle | None = None

    def __post_init__(self) -> None:
        self._meanings: dict[str, str] = {}

    def learn(self, label: str, spelling: Spelling) -> None:
        if label not in self.spellings or spelling.rank > self.spellings[label].rank:
            self.spellings[label] = spelling

    def label_of(self, date: dt.date, unit: str, assign: bool = False) -> str:
        """A date's label. A closed day that has none yet is given one with `assign`, and is otherwise empty."""
        if self.closed_days is None or unit != "day":
            return self.calendar.label(date, unit)
        offset, later = self.calendar.offset(date)
        if not _WEEKEND < later <= _LONGEST_HOLIDAY:
            return self.calendar.label(date, unit)
        labels = [f"day_{offset:+d}_closed{number}" for number in range(1, _LONGEST_HOLIDAY + 1)]
        for label in labels:
            if self.closed_days.get(label) == later:
                return label
        if not assign:
            return ""
        label = next(label for label in labels if label not in self.closed_days)
        self.closed_days[label] = later
        return label

    def learn_literals(self, text: str) -> None:
        """Note the words of an unmasked text that only look like labels."""
        for match in _UNSIGNED.finditer(text):
            around = text[max(match.start() - len("sector"), 0) : match.end()].lower()
            word = next(around[around.find(kind + "_") :] for kind in _WORDS if kind + "_" in around)
            if not _AS_WE_WRITE_ALIASES.fullmatch(word):
                self.literals.add(word)

    def unmask(self, text: str) -> str:
        """The text with every label spelled as the agent's side spelled it. A label that means nothing stays."""
        return apply_replacements(text, self.restore(text))

    def restore(self, text: str, start: int = 0) -> Iterator[Replacement]:
        """The replacements that unmask ``text[start:]``, in order."""
        reached = start
        for match in _LABEL.finditer(text, start):
            begin, end = match.span()
            if begin < reached or match[0].lower() in self.literals:
                continue
            label, spelling = self._read(match)
            if spelling is None:
                continue
            # A range, as in day_-5~day_+0, comes back as it was written.
            range_end = _LABEL.match(text, end + 1) if text.startswith("~", end) else None
            if range_end:
                whole_range = f"{label}~{self._read(range_end)[0]}"
                if whole_range in self.spellings:
                    label = whole_range
                    spelling = self.spellings[whole_range]
                    end = range_end.end()
            written = spelling.text
            # A model that is told to write an exchange adds one to the alias, whose own spelling has the right one.
            exchange = _ADDED_EXCHANGE.match(text, end) if match["kind"] else None
            if exchange and _HAS_EXCHANGE.search(written):
                end = exchange.end()
            closing = _CLOSING_QUOTE.match(text, end) if spelling.number else None
            if closing and not closing["colon"]:
                # A JSON number loses the quotes that its label needed.
                quote = closing["quote"]
                if begin - len(quote) >= reached and text.endswith(quote, 0, begin):
                    begin -= len(quote)
                    end = closing.end()
            elif text[begin - 1 : begin].isdigit() and not ends_an_escape(text, begin):
                written = " " + written
            reached = end
            yield Replacement(begin, end, written, label)

    def _read(self, match: re.Match[str]) -> tuple[str, Spelling | None]:
        """A label as we write it, and what it comes back as."""
        if match["kind"]:
            return self._read_alias(match)
        if self.level in ("date-blind", "blinded"):
            return self._read_date(match)
        return "", None

    def _read_alias(self, match: re.Match[str]) -> tuple[str, Spelling | None]:
        label = alias(match["kind"].lower(), int(match["number"]))
        if label in self.spellings:
            return label, self.spellings[label]
        if len(self._meanings) != len(self.aliases):
            self._meanings = {given: meaning for meaning, given in self.aliases.items()}
        if label not in self._meanings:
            return label, None
        return label, Spelling(self._meanings[label].rpartition(":")[2], SpellingRank.NAME)

    def _read_date(self, match: re.Match[str]) -> tuple[str, Spelling | None]:
        name = match["unit"].lower().replace("\\", "")
        unit = name.removeprefix("fiscal_")
        offset = -int(match["offset"]) if match["minus"] else int(match["offset"])
        steps = match["steps"]
        if match["closed"]:
            true_number = (self.closed_days or {}).get(f"{unit}_{offset:+d}_closed{match['closed']}")
            if true_number is None:
                return "", None
            steps = f"+{true_number}d{steps}"
        date = self._after_steps(unit, offset, steps)
        if date is None:
            return "", None
        label = name.removesuffix(unit) + (self.label_of(date, unit) or match[0])
        if match["clock"]:
            return self._read_epoch(f"{label}@{match['clock']}", date, dt.time.fromisoformat(match["clock"]))
        as_met = self.spellings.get(label)
        style = self.day_style
        if unit != "day":
            written = format_date(date, period_style(unit, name != unit, style.text))
            return label, as_met or Spelling(written, SpellingRank.NAME)
        if as_met and not self._needs_day_style(match, as_met):
            return label, as_met
        return label, style._replace(text=format_date(date, style.text))

    def _read_epoch(self, label: str, date: dt.date, time: dt.time) -> tuple[str, Spelling]:
        if label in self.spellings:
            return label, self.spellings[label]
        if self.epoch_style is None:
            return label, Spelling(f"{format_date(date, self.day_style.text)} {time}", SpellingRank.NAME)
        return label, Spelling(self.epoch_style.written(date, time), SpellingRank.USUAL, number=True)

    def _after_steps(self, unit: str, offset: int, steps: str) -> dt.date | None:
        """The day that a label and its steps come to. A step with no unit is in the label's own."""
        moves = []
        for step in _STEP_PARTS.finditer(steps):
            count = -int(step["count"]) if step["minus"] else int(step["count"])
            if step["unit"]:
                moves.append((_STEP_UNITS[step["unit"].lower()], count))
            else:
                offset += count
        date = self.calendar.date(unit, offset)
        try:
            for step_unit, count in moves if date else ():
                date = (date + pd.DateOffset(**{step_unit: count})).date()
        except (ValueError, OverflowError):
            return None
        return date if date and 1900 < date.year < 2200 else None

    def _needs_day_style(self, match: re.Match[str], as_met: Spelling) -> bool:
        """A value in quotes is for code, which cannot read the "Oct 3" of some headline."""
        text = match.string
        start = match.start()
        if not (start and text[start - 1] in "\"'" and _CLOCK_AND_CLOSING.match(text, match.end())):
            return False
        rank = self.day_style.rank
        return rank == SpellingRank.DECLARED or (as_met.rank < SpellingRank.QUOTED and rank >= SpellingRank.USUAL)

    def save(self, path: Path) -> None:
        calendar = self.calendar
        stored = {
            "format": _FORMAT,
            "kind": _KIND,
            "level": self.level,
            "seed": self.seed,
            "aliases": self.aliases,
            "spellings": self.spellings,
            "day_style": self.day_style,
            "dtypes": self.dtypes,
            "closed_days": self.closed_days,
            "epoch_style": self.epoch_style,
            "literals": sorted(self.literals),
            "calendar": {
                "opened": calendar.opened,
                "weekends": calendar.weekends,
                "origin": str(calendar.origin),
                "first": str(calendar.first),
            },
        }
        write_json(path, stored)

    @classmethod
    def load(cls, path: Path) -> "TextKey":
        stored = upgrade(read_manifest(path, _FORMAT))
        if stored.get("kind") != _KIND:
            raise DataError(f"{path} is not a key file. Give `--key` the file that `ktdfin mask` wrote, or a new name.")
        try:
            calendar = stored["calendar"]
            origin, first = (dt.date.fromisoformat(calendar[name]) for name in ("origin", "first"))
            closed_days = stored["closed_days"]
            key = cls(
                str(stored["level"]),
                RelativeCalendar(origin, first, calendar["opened"], bool(calendar["weekends"])),
                int(stored["seed"]),
                {symbol: str(label) for symbol, label in stored["aliases"].items()},
                {label: _spelling(*spelling) for label, spelling in stored["spellings"].items()},
                _spelling(*stored["day_style"]),
                set(stored["literals"]),
                dict(stored["dtypes"]),
                None if closed_days is None else {label: int(number) for label, number in closed_days.items()},
                stored["epoch_style"] and EpochStyle(*stored["epoch_style"]),
            )
            key.calendar.label(origin, "day")
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise DataError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
        return key


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """A key file from any release, with every entry that today's reads.

    Release 7f71cb4 hid no holiday's length, and neither it nor cf8b5ff hid Unix times.
    """
    return {"closed_days": None, "epoch_style": None} | stored


def _spelling(text: Any, rank: Any, number: Any) -> Spelling:
    return Spelling(str(text), int(rank), bool(number))


def alias(kind: str, number: int) -> str:
    return f"{kind}_{number:0{4 if kind == 'asset' else 2}d}"


def ends_an_escape(text: str, at: int) -> bool:
    """Whether the letter or digit before a position is only the end of ``\\n`` or ``\\u4e70``."""
    return text[max(at - 2, 0) : at] in ("\\n", "\\r", "\\t") or (at >= 6 and text.startswith("\\u", at - 6))


def apply_replacements(text: str, replacements: Iterable[Replacement], start: int = 0, stop: int | None = None) -> str:
    """``text[start:stop]`` with the replacements made. They are in order and do not overlap."""
    pieces = []
    for replacement in replacements:
        pieces += [text[start : replacement.start], replacement.text]
        start = replacement.end
    return "".join([*pieces, text[start:stop]])


class Unmasker:
    """Unmasks text that arrives in pieces. Only what may yet become a label is held back."""

    def __init__(self, key: TextKey) -> None:
        self._key = key
        self._text = ""
        self._sent = 0  # how much of `_text` has been passed on, and is kept only as context

    def feed(self, piece: str) -> str:
        """Take the next piece, and return the text that is now settled."""
        text = self._text + piece
        unfinished = _UNFINISHED.search(text, max(self._sent, len(text) - _LONGEST_LABEL))
        cut = unfinished.start() if unfinished else len(text)
        ready = []
        for replacement in self._key.restore(text, self._sent):
            # What follows a label can change its reading: more digits, a range, a clock time, a quote and a colon.
            if replacement.end > cut or _UNDECIDED.fullmatch(text, replacement.end):
                cut = min(cut, len(text[: replacement.start].rstrip("\"'\\")))
                break
            ready.append(replacement)
        cut = max(cut, ready[-1].end if ready else self._sent)
        settled = apply_replacements(text, ready, self._sent, cut)
        dropped = max(cut - _CONTEXT_KEPT, 0)
        self._text = text[dropped:]
        self._sent = cut - dropped
        return settled

    def finish(self) -> str:
        """Return what was held back."""
        rest = apply_replacements(self._text, self._key.restore(self._text, self._sent), self._sent)
        self._text = ""
        self._sent = 0
        return rest
