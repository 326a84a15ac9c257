"""Putting labels where mentions stood, and noting how each was spelled."""

import datetime as dt
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property

from ktdfin.market import canonical_symbol, other_tickers
from ktdfin.masking.text._calendar import date_bounds, declared_style, reads_both_ways, style_of
from ktdfin.masking.text._epochs import on_the_clock
from ktdfin.masking.text._key import Spelling, SpellingRank, TextKey, ends_an_escape
from ktdfin.masking.text._mention import Mention
from ktdfin.masking.text._normalized import NormalizedText

_WOULD_RUN_ON = re.compile(r"\.?\d")
_AN_INDEX_CODE = re.compile(r"\d{6}|^[A-Z]{3,4}$")
_MOST_REMEMBERED = 100_000
_DIGITS_OF_SECONDS = 10  # in a Unix time

_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_BLANK = r"(?:\s|\\+[nrt])"
_VALUE_OF_A_KEY = re.compile(rf"(?<!\\)(\\*[\"']){_BLANK}*+:(?:{_BLANK}|[\[\d.,-])*+\Z")
_END_OF_A_VALUE = re.compile(rf"{_BLANK}{{0,200}}[,\]}}]")
_IN_A_LIST_OF_NUMBERS = " \n\r\t\\n0123456789.,-["
_LONGEST_LIST = 4000


class Labeller:
    """Writes labels into text and teaches `key` the way back.

    `alias` labels what is no date, and `zone` is the time zone on whose clock Unix times are labelled.
    """

    def __init__(self, key: TextKey, alias: Callable[[Mention], str], zone: str) -> None:
        self._zone = zone
        self._key = key
        self._alias = alias
        self._labels: dict[tuple[object, ...], str] = {}
        self._day_first: bool | None = None

    def label(self, text: str, mentions: Sequence[Mention], today: dt.date) -> str:
        """The text with a label for each mention, set apart from any digit beside it."""
        self._key.learn_literals(text)
        self._learn_declared_style(text)
        self._learn_date_order(mentions)
        numbers = _JsonNumbers(text)
        pieces: list[str] = []
        reached = 0
        for mention in mentions:
            start = mention.start
            end = mention.end
            # A code or date that JSON holds as a number needs quotes around its label.
            quote = numbers.quote(start, end) if mention.text.isdigit() or mention.ticks_a_second else ""
            if quote is None:
                continue
            before = text[start - 1 : start]
            quoted = bool(quote) or (before in ('"', "'") and text[end : end + 1] in "\"'\\_ ")
            label = self._label_of(mention, quoted, quote, today)
            if start == reached:
                touches = bool(pieces) and not pieces[-1]
            else:
                touches = before.isascii() and before.isalnum() and not ends_an_escape(text, start)
            opening = " " if touches and not quote else quote
            closing = " " if _WOULD_RUN_ON.match(text, end) else quote
            pieces += [text[reached:start], opening, label, closing]
            reached = end
        return "".join([*pieces, text[reached:]])

    def _learn_declared_style(self, text: str) -> None:
        if self._key.day_style.rank < SpellingRank.DECLARED:
            style = declared_style(text)
            if style:
                self._key.day_style = Spelling(style, SpellingRank.DECLARED)

    def _learn_date_order(self, mentions: Sequence[Mention]) -> None:
        """One 25/04/2024 tells how to read every 05/04/2024."""
        for mention in mentions:
            if mention.first and reads_both_ways(mention) and mention.first.day > 12:
                self._day_first = mention.text.startswith(str(mention.first.day))
                return

    def _label_of(self, mention: Mention, quoted: bool, quote: str, today: dt.date) -> str:
        case = (mention.text, mention.symbol, mention.tense, quoted, quote, today, self._day_first)
        label = self._labels.get(case)
        if label is None:
            if len(self._labels) > _MOST_REMEMBERED:
                self._labels.clear()
            if mention.ticks_a_second:
                label = self._learn_epoch(mention, bool(quote))
            elif mention.kind == "date":
                label = self._learn_date(mention, quoted, bool(quote), today)
            else:
                label = self._learn_identity(mention, quoted, bool(quote))
            self._labels[case] = label
        return label

    def _learn_identity(self, mention: Mention, quoted: bool, is_number: bool) -> str:
        label = self._alias(mention)
        written = _readable(mention.text)
        is_code = mention.kind == "ticker" or (mention.kind == "index" and _AN_INDEX_CODE.search(written))
        if not is_code:
            rank = SpellingRank.NAME
        elif ":" in written:  # NASDAQ:AAPL
            rank = SpellingRank.UNUSUAL
        elif quoted:
            rank = SpellingRank.QUOTED
        elif (written.isalpha() and not written.isupper()) or _is_another_ticker(written, mention.symbol):
            rank = SpellingRank.UNUSUAL
        else:
            rank = SpellingRank.USUAL
        self._key.learn(label, Spelling(written, rank, is_number))
        return label

    def _learn_epoch(self, mention: Mention, is_number: bool) -> str:
        """The @ sets the label apart from those of written dates, so that each comes back in its own form."""
        key = self._key
        moment, style = on_the_clock(mention, self._zone)
        fraction = mention.text[_DIGITS_OF_SECONDS:].replace(".", "")
        label = f"{key.label_of(moment.date(), 'day', assign=True)}@{moment:%H:%M:%S}.{fraction}".rstrip(".")
        key.learn(label, Spelling(mention.text, SpellingRank.USUAL, is_number))
        key.epoch_style = key.epoch_style or style
        return label

    def _learn_date(self, mention: Mention, quoted: bool, is_number: bool, today: dt.date) -> str:
        key = self._key
        unit = mention.precision or "day"
        clock = mention.clock
        written = _readable(mention.text.removesuffix(clock))
        if len(written) == len("YYYYMMDDhhmmss") and written.isdigit():
            clock = written[8:]
            written = written[:8]
            is_number = False
        first, last = date_bounds(mention, today, self._day_first)
        prefix = "fiscal_" if mention.fiscal and unit in ("quarter", "half", "year") else ""
        label = "~".join(dict.fromkeys(prefix + key.label_of(end, unit, assign=True) for end in (first, last)))

        style = style_of(NormalizedText(written).text, first) if mention.first and first == last else None
        is_chinese = style is not None and "年" in style
        if not mention.first:
            rank = SpellingRank.NAME
        elif unit == "day" and (style is None or is_chinese or "%b" in style.lower()):
            rank = SpellingRank.UNUSUAL  # A day in words.
        else:
            rank = SpellingRank.QUOTED if quoted else SpellingRank.USUAL
        key.learn(label, Spelling(written, SpellingRank.QUOTED if quoted and is_chinese else rank, is_number))
        if style and rank > key.day_style.rank:
            key.day_style = Spelling(style, rank, is_number)
        space = " " if clock[:1].isdigit() else ""
        return label + space + clock


def _is_another_ticker(written: str, symbol: str) -> bool:
    """Whether it is the company's ticker of some other time, such as FB for META."""
    return written != symbol and canonical_symbol(written) in other_tickers(symbol)


def _readable(written: str) -> str:
    """A spelling that can stand anywhere, also inside a JSON string."""
    if any(sign in written for sign in "\\%;"):
        written = NormalizedText(written).text
    return " ".join(written.replace('"', "").replace("\\", "").split())


class _JsonNumbers:
    """Tells which runs of digits in a text are JSON numbers, also in JSON inside prose or inside a JSON string."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _string_edges(self) -> list[int] | None:
        """Where strings start and end, if the whole text is JSON."""
        if not _is_json(self._text):
            return None
        return [edge for match in _JSON_STRING.finditer(self._text) for edge in match.span()]

    def quote(self, start: int, end: int) -> str | None:
        """The quote to put around a label there, which may be none. None if no label can stand there."""
        text = self._text
        edges = self._string_edges
        is_whole_value = text[start - 1 : start] != "-" and _END_OF_A_VALUE.match(text, end)
        outside_strings = edges is not None and bisect_right(edges, start) % 2 == 0
        if outside_strings:
            return '"' if is_whole_value else None
        if not is_whole_value:
            return ""
        # In JSON inside other text, the label takes the quote that its key has.
        floor = max(start - _LONGEST_LIST, 0)
        colon = floor + len(text[floor:start].rstrip(_IN_A_LIST_OF_NUMBERS))
        key = _VALUE_OF_A_KEY.search(text, max(colon - 24, 0), start)
        if key is None:
            return ""
        would_end_the_string = key[1] == '"' and edges is not None
        return "" if would_end_the_string else key[1]


def _is_json(text: str) -> bool:
    """Whether a text is a JSON object or array, or one on each line."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    for documents in ([text], filter(str.strip, text.split("\n"))):
        try:
            for document in documents:
                json.loads(document)
        except (ValueError, RecursionError):
            continue
        return True
    return False
