"""Which of the rows below a header are data."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktdfin.errors import DataError
from ktdfin.tables._dates import is_date
from ktdfin.tables._raw import Column, RawTable, check_shape, clean_text, column_of, joined, shown, strings, to_numpy
from ktdfin.wording import Text, say

_TOTAL_CHINESE = r"(?:本页|本月|当日|人民币)?(?:合\s*[计計]|总\s*计|總\s*計|小\s*[计計]|汇总)"
_TOTAL_WORD = r"(?:grand |sub-? ?|transactions |account )?totals?|sum|summe|gesamt"
_TOTAL = re.compile(rf"(?P<chinese>{_TOTAL_CHINESE}).{{0,30}}|(?:{_TOTAL_WORD})(?:\s*[:(].{{0,30}})?", re.IGNORECASE)
_RULE = re.compile(r"[-=_*+:|~─━═ ]*")
_PROSE = re.compile(
    r"[^\W\d_] *[:：]|[^\W\d_]{2}\S* +\S|\d +[^\W\d_]{3}|\d ?[条笔页]|[\u4e00-\u9fff，。]{7}|以上|结束|[说声]明|仅供"
)
# A first cell like this is plainly data: a number, date or code, perhaps with a time.
_PLAIN = r"^\s*(?:[A-Za-z]{0,2}\.?\d[\d\-/.:+ TZ年月日]*(?:[A-Z]{2,4})?)\s*$"
_BATCH_CELLS = 20_000
_BATCH_ROWS = 10_000
_MANY_SUSPECTS = 200  # rows, beyond which Arrow narrows them down before each is looked at
_LISTED_LINES = 5


class NotData(Enum):
    """What a row is when it holds no data."""

    BLANK = auto()
    TITLE = auto()
    REPEATED_HEADER = auto()
    COMMENT = auto()
    TOTAL = auto()
    REMARK = auto()


# In the singular and the plural.
_ROW_NAMES = {
    NotData.TITLE: (say("title row"), say("title rows")),
    NotData.REPEATED_HEADER: (say("repeated header row"), say("repeated header rows")),
    NotData.COMMENT: (say("comment row"), say("comment rows")),
    NotData.TOTAL: (say("total row"), say("total rows")),
    NotData.REMARK: (say("remark row"), say("remark rows")),
}


def gather(rows: Iterable[Sequence[object]], width: int, name: str, all_text: bool = False) -> list[Column]:
    """Columns from rows of one width, in batches, so that a large file is never all Python objects at once."""
    parts: list[list[Column]] = [[] for _ in range(width)]
    rows = iter(rows)
    count = 0
    while batch := list(islice(rows, max(200, _BATCH_CELLS // width))):
        count += len(batch)
        check_shape(name, count, width)
        for part, values in zip(parts, zip(*batch, strict=True), strict=True):
            part.append(Column(strings(values)) if all_text else column_of(values))
    return [joined(part) for part in parts]


def not_data(cells: Sequence[str], headers: Sequence[str], last: bool = False) -> NotData | None:
    """Say what a row is if it holds no data, and None if it does. `last` marks the table's last row."""
    cells = [clean_text(cell) for cell in cells]
    filled = [cell for cell in cells if cell]
    if not filled or (all(_RULE.fullmatch(cell) for cell in filled) and (len(headers) > 1 or len(filled[0]) > 3)):
        return NotData.BLANK
    first = filled[0]
    if [cell.casefold() for cell in filled] == [header.casefold() for header in headers if header]:
        return NotData.REPEATED_HEADER
    alone = len(filled) == 1
    is_error = re.fullmatch(r"#[A-Z/0]+[!?]?|#+", first) and len(first) > 1
    if first.startswith(("#", "//")) and not is_error and (alone or first[1:2] in " /" or len(cells) != len(headers)):
        return NotData.COMMENT
    # TOTAL and SUM are also names of companies, so a full row in the middle of the table stays.
    total = _TOTAL.fullmatch(first)
    if total and first != "SUM":
        has_gaps = any(not cell for cell in cells[:3]) or len(cells) < len(headers)
        if total["chinese"] or has_gaps or (last and len(headers) > 1):
            return NotData.TOTAL
    sentence = alone or (len(cells) < len(headers) and not any(re.fullmatch(r"[\d\W]+", cell) for cell in filled))
    if sentence and cells[0] and len(headers) > 1 and _PROSE.search(first[:300]) and not is_date(first):
        # A whole row in one cell (wrong separator, stray quotes) is data, and must fail as data.
        packed = any(first.count(mark) >= len(headers) - 1 for mark in ",;|\t") or re.match(r"\d[\d./-]{5}", first)
        return None if packed else NotData.REMARK
    return None


class Skipped:
    """The rows left out, by kind, for one note each."""

    def __init__(self) -> None:
        self._kinds: dict[NotData, tuple[str, list[int]]] = {}

    def add(self, kind: NotData, line: int, cells: Sequence[str]) -> None:
        example = next((cell.strip() for cell in cells if cell.strip()), "")
        if kind is not NotData.BLANK and example:
            self._kinds.setdefault(kind, (example, []))[1].append(line)

    def notes(self, name: str, unit: str) -> list[Text]:
        notes: list[Text] = []
        for kind, (example, lines) in self._kinds.items():
            singular, plural = _ROW_NAMES[kind]
            note = say(
                "{file}: skipped {count:,} {rows} ({places}: {example}).",
                file=name,
                count=len(lines),
                rows=plural if len(lines) > 1 else singular,
                places=_places(lines, unit),
                example=shown(example),
            )
            notes.append(note)
        return notes


def _places(lines: Sequence[int], unit: str) -> Text:
    numbers = ", ".join(map(str, sorted(lines)[:_LISTED_LINES]))
    if len(lines) > _LISTED_LINES:
        numbers += ", ..."
    if len(lines) > 1:
        return say("lines {numbers}", numbers=numbers) if unit == "line" else say("rows {numbers}", numbers=numbers)
    return say("line {numbers}", numbers=numbers) if unit == "line" else say("row {numbers}", numbers=numbers)


def tidy(raw: RawTable, skipped: Skipped) -> RawTable:
    """Drop the rows that are not data, and columns with neither header nor content."""
    if not raw.columns:
        raise DataError(f"{raw.name} is empty. It needs a header row, then the data.")
    lead = raw.columns[0].cells
    suspects = np.flatnonzero(~to_numpy(pc.match_substring_regex(lead, _PLAIN)))
    keep = np.ones(len(lead), dtype=bool)
    if len(suspects) > _MANY_SUSPECTS:
        suspects, empty = _narrowed(raw, suspects)
        keep[empty] = False
    if raw.headers[0][:1].isdigit():
        suspects = np.union1d(suspects, np.flatnonzero(to_numpy(pc.equal(lead, raw.headers[0]))))
    last_kept = len(keep) - 1 - int(np.argmax(keep[::-1])) if keep.any() else -1
    for stop in range(len(suspects), 0, -_BATCH_ROWS):
        rows = suspects[max(0, stop - _BATCH_ROWS) : stop][::-1]
        values = [column.cells.take(rows).to_pylist() for column in raw.columns]
        for row, cells in zip(rows, zip(*values, strict=True), strict=True):
            kind = not_data(cells, raw.headers, last=row == last_kept)
            if kind is not None:
                keep[row] = False
                if row == last_kept:
                    last_kept -= 1
                skipped.add(kind, int(raw.lines[row]), cells)
    if not keep.all():
        raw.columns = [column.keep(keep) for column in raw.columns]
        raw.lines = raw.lines[keep]
    used = [i for i, header in enumerate(raw.headers) if header or not blank(raw.columns[i].cells).all()]
    raw.headers = [raw.headers[i] for i in used]
    raw.columns = [raw.columns[i] for i in used]
    raw.notes += skipped.notes(raw.name, raw.unit)
    return raw


def blank(cells: pa.Array) -> np.ndarray:
    return to_numpy(pc.equal(pc.utf8_trim_whitespace(cells), ""))


def _narrowed(raw: RawTable, suspects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of many rows that start with a word or a gap, the few that could be something other than data, and the blank."""
    lead = pc.utf8_trim_whitespace(raw.columns[0].cells.take(suspects))
    filled = (~blank(lead)).astype(np.int8)
    for column in raw.columns[1:]:
        if filled.min() >= 2:
            break
        cells = pc.utf8_trim_whitespace(column.cells.take(suspects))
        lead = pc.if_else(pa.array(filled == 0), cells, lead)
        filled = np.minimum(filled + ~blank(cells), 2)
    first_header = next((header for header in raw.headers if header), "")
    odd = rf"(?i)^\x{{feff}}?(?:[-=_*+:|~─━═#/]|{_TOTAL_CHINESE}|{_TOTAL_WORD})"
    marked = pc.or_(pc.match_substring_regex(lead, odd), pc.match_substring(lead, first_header, ignore_case=True))
    return suspects[(to_numpy(marked) | (filled < 2)) & (filled > 0)], suspects[filled == 0]
