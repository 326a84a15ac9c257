"""Scores out of a reply, however the model chose to write them.

A score of NaN is the model's own "unknown". What it left out, or wrote in a way that cannot be read, has no entry.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ktdfin.llm import json_objects, without_reasoning
from ktdfin.market import Security, canonical_symbol
from ktdfin.memory.recall._columns import names_another_figure, names_the_score, scores_in_lines
from ktdfin.memory.recall._questions import MARKET

_LONGEST = 400_000  # characters read, from the end
_LONGEST_ROW = 300  # characters read after a ticker
_DEEPEST = 6  # levels of JSON
_NUMBER = r"[-+]?(?:\d{1,12}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_LONE_NUMBER = re.compile(rf"(?<![A-Za-z\d.+-]){_NUMBER}(?![A-Za-z\d])")
_SCORE = re.compile(rf"\s*({_NUMBER})\s*(?:%|/\s*100|分)?\.?\s*")
_LABELLED = re.compile(rf"(?P<heading>[^\d]+?)\s*(?P<number>{_NUMBER}.*)")
_WORD = re.compile(r"[A-Za-z\d]+(?:[._-][A-Za-z\d]+){0,2}")
_DATE = re.compile(r"\d{4}[-/]\d\d?(?:[-/]\d\d?)?|\d{4}年(?:\d\d?月)?(?:\d\d?日)?")
_LABEL = re.compile(r"(?<!\d)(\d{4})[-/年](\d\d?)(?:[-/月](\d\d?))?")
_UNKNOWN = {"unknown", "n/a", "未知", "不知道", "不详"}
_DECLINES = re.compile(
    r"unknown|(?:do not|don.t|cannot|can.t|unable to|not able to) (?:know|have|recall|remember|provide|verify|say)"
    r"|no (?:data|knowledge|information|memory)|cut-?off|未知|不知道|无法",
    re.IGNORECASE,
)
_SCORE_KEYS = ("score", "rating", "value", "direction", "分数", "评分", "得分")
_WAYS = {"up": 75.0, "rose": 75.0, "上涨": 75.0, "flat": 50.0, "持平": 50.0, "down": 25.0, "fell": 25.0, "下跌": 25.0}

Resolve = Callable[[str], str | None]


def read_scores(text: str, securities: Sequence[Security]) -> dict[str, float]:
    """Each asked security's score, by canonical symbol. Where a reply has two for one security, the later counts."""
    text = _answer_part(text)
    symbols = {security.symbol for security in securities}
    names = {
        _plain(name): security.symbol for security in securities for name in (security.name, security.name_en) if name
    }

    def resolve(label: str) -> str | None:
        ticker = canonical_symbol(label)
        if ticker in symbols:
            return ticker
        return names.get(_plain(label)) or next((symbol for symbol, _ in _tickers(label, symbols)), None)

    structured = {symbol: score for value in json_objects(text) for symbol, score in _walk(value, resolve)}
    # A reply that was cut off, or is not quite JSON, still reads as lines.
    written = scores_in_lines(text.splitlines(), lambda line: _in_line(line, symbols, resolve), _number)
    scores = structured if 2 * len(structured) > len(written) else written
    return scores or _declined(text, symbols)


def read_directions(text: str, labels: Sequence[str]) -> dict[str, float]:
    """The index's score in each period, by the period's label, such as ``2024-03`` or ``2024-03-04``."""
    text = _answer_part(text)

    def resolve(written: str) -> str | None:
        date = _LABEL.search(written)
        if not date:
            return None
        month = f"{date[1]}-{date[2]:0>2}"
        return next((label for label in (f"{month}-{date[3] or '':0>2}", month) if label in labels), None)

    scores = {label: score for value in json_objects(text) for label, score in _walk(value, resolve, _way)}
    if len(labels) == 1 and not scores:
        score = _lone_direction(text)
        return _declined(text, labels) if score is None else {labels[0]: score}
    # JSON that was cut off has its periods on one line.
    lines = re.split(r'\n|,(?=\s*"\d{4})', text)
    return scores or scores_in_lines(lines, lambda line: _dated_row(line, resolve), _way) or _declined(text, labels)


def _declined(text: str, asked: Iterable[str]) -> dict[str, float]:
    """A reply without scores that says it does not know is an "unknown" for all that was asked."""
    return dict.fromkeys(asked, math.nan) if _DECLINES.search(text) else {}


def _dated_row(line: str, resolve: Resolve) -> Iterator[tuple[str, list[float]]]:
    """The period that a line is about, with the numbers after it. Failing those, words such as "up" count."""
    label = resolve(line)
    date = _LABEL.search(line)
    if label and date:
        cells = _cells_of(line[date.end() :])[1:]
        yield label, _stated(cells, _number) or _stated(cells, _way)


def _lone_direction(text: str) -> float | None:
    """The one score for the market. A number inside prose could be anything, so it does not count."""
    for answer in reversed(json_objects(text)):
        scores = {key.casefold(): _way(value) for key, value in _leaves(answer)}
        stated = {key: score for key, score in scores.items() if score is not None}
        for key in (MARKET.casefold(), *_SCORE_KEYS, *(stated if len(stated) == 1 else ())):
            if key in stated:
                return stated[key]
    labelled = re.findall(rf"(?:market|score|评分|分数)[^:=\n]{{0,60}}[:=][\s*\"']*({_NUMBER}|\w+)", text, re.I)
    whole = text.strip("`*. \n。")
    alone = re.findall(r"\A[^:=\n]{1,20}[:=][\s*]*(\S+)\Z", whole)  # the index under its own name
    ways = (_way(candidate) for candidate in [whole, *reversed(labelled), *alone])
    return next((way for way in ways if way is not None), None)


def _answer_part(text: str) -> str:
    return unicodedata.normalize("NFKC", without_reasoning(text[-_LONGEST:])).replace("\u2212", "-")


def _plain(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def _number(value: Any) -> float | None:
    if isinstance(value, dict):
        stated = {key.casefold(): item for key, item in value.items() if not isinstance(item, dict)}
        keys = [*filter(names_the_score, sorted(stated, key=len)), *_SCORE_KEYS]
        return next((_number(stated[key]) for key in keys if key in stated), None)
    if value is None or (isinstance(value, str) and value.strip().casefold() in _UNKNOWN):
        return math.nan
    match = _SCORE.fullmatch(f"{value:.10g}" if isinstance(value, float) else str(value)[:40])
    return float(match[1]) if match and math.isfinite(float(match[1])) else None


def _way(value: Any) -> float | None:
    return _WAYS.get(str(value).strip().casefold(), _number(value))


def _leaves(value: dict[str, Any], depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if not isinstance(item, dict):
            yield key, item
        elif depth < _DEEPEST:
            yield from _leaves(item, depth + 1)


def _walk(
    value: Any, resolve: Resolve, read: Callable[[Any], float | None] = _number, depth: int = 0
) -> Iterator[tuple[str, float]]:
    """Scores keyed by a ticker or a period, or in records that hold one of those and a score."""
    if depth > _DEEPEST or not isinstance(value, dict | list):
        return
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, resolve, read, depth + 1)
        return
    record = _scored_record(value, resolve)
    if record:
        yield record
        return
    for key, item in value.items():
        symbol = resolve(key) if key else None
        score = read(item) if symbol else None
        if symbol and score is not None:
            yield symbol, score
        elif not _is_beside_the_scores(key, value):
            yield from _walk(item, resolve, read, depth + 1)


def _is_beside_the_scores(key: str, members: dict[str, Any]) -> bool:
    """As ``ranks`` is in ``{"scores": {...}, "ranks": {...}}``."""
    has_scores = any(names_the_score(name) and isinstance(item, dict | list) for name, item in members.items())
    return has_scores and not names_the_score(key)


def _scored_record(record: dict[str, Any], resolve: Resolve) -> tuple[str, float] | None:
    """The symbol and score in an object such as ``{"ticker": "600519", "score": 63}``."""
    score = _number(record)
    if score is None:
        return None
    for key, item in record.items():
        is_a_figure = key.casefold() in _SCORE_KEYS or names_the_score(key) or names_another_figure(key)
        symbol = None if is_a_figure else resolve(str(item))
        if symbol:
            return symbol, score
    return None


def _tickers(text: str, symbols: set[str]) -> Iterator[tuple[str, re.Match[str]]]:
    for word in _WORD.finditer(text):
        symbol = canonical_symbol(word[0])
        # In running text, 63 is a score and not SZ000063, and "on" is a word and not ON.
        spelt_out = len(word[0].partition(".")[0]) >= 6 if word[0][0].isdigit() else not word[0].islower()
        if symbol in symbols and (spelt_out or (symbol[-6:].isdigit() and symbol[-6:] in word[0])):
            yield symbol, word


def _in_line(line: str, symbols: set[str], resolve: Resolve) -> Iterator[tuple[str, list[float]]]:
    line = _DATE.sub(" ", line)
    found = list(_tickers(line, symbols))
    label, colon, after = line.partition(":")
    label = label.strip("-*\"' ")
    # A line without a ticker may open with a company's name.
    named = resolve(label) if not found and colon and not label.isdigit() else None
    if named:
        yield named, _numbers_after(named, colon + after, resolve)
    for at, (symbol, word) in enumerate(found):
        stop = found[at + 1][1].start() if at + 1 < len(found) else None
        yield symbol, _numbers_after(symbol, line[word.end() : stop], resolve)


def _numbers_after(symbol: str, rest: str, resolve: Resolve) -> list[float]:
    """The numbers that may be a ticker's score. A name may hold digits too, and so may a reason."""
    cells = _cells_of(rest)
    # In order of trust: a cell that is a number, a number that opens the second cell, a number after the name.
    stated = _stated(cells, _number)
    if not all(map(math.isnan, stated)):
        return stated
    opening = _LONE_NUMBER.match(cells[1]) if len(cells) > 1 and not names_another_figure(cells[0]) else None
    if opening:
        return _stated([opening[0]], _number)
    name, _, last = cells[0].rpartition(" ")
    return _stated([last], _number) + stated if resolve(name.strip("() ")) == symbol else stated


def _cells_of(rest: str) -> list[str]:
    return [cell.strip("\"'*`[]{}() ") for cell in re.split(r"[:=|,;\t→]|->| [-–—] ", rest[:_LONGEST_ROW])]


def _stated(cells: list[str], read: Callable[[Any], float | None]) -> list[float]:
    """The cells that are numbers. One that is labelled as the score stands alone, and a labelled rank is left out."""
    numbers = []
    for before, cell in zip(["", *cells], cells, strict=False):
        number = read(cell)
        if number is None:
            labelled = _LABELLED.fullmatch(cell)  # as in "score 63"
            score = read(labelled["number"]) if labelled and names_the_score(labelled["heading"]) else None
            if score is not None:
                return [score]
        elif names_the_score(before):
            return [number]
        elif not names_another_figure(before):
            numbers.append(number)
    return numbers
