"""Text with one row a line: CSV and its relatives, columns set apart by spaces, and files of several sections.

Two libraries split the cells, because neither serves alone. Arrow is seven times faster, which a million trades need.
But it counts records and not lines, refuses rows that end early, and lets two stray quotes swallow the rows between
them, as pandas does. So any file that is not one even record a line goes through the csv module.
"""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ktdfin.errors import DataError
from ktdfin.tables._headers import Header, Roles
from ktdfin.tables._raw import (
    HEAD_ROWS,
    HEADER_WITHIN,
    MAX_CELL_CHARS,
    MAX_SHEET_CELLS,
    Column,
    RawTable,
    check_shape,
    clean_text,
    shown,
    strings,
)
from ktdfin.tables._rows import NotData, Skipped, blank, gather, not_data, tidy
from ktdfin.wording import say

Record = tuple[int, list[str]]

_SEPARATORS = ",\t;|，"
_SEPARATOR_WITHIN = 200_000  # characters
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_END = "\x00"  # decoded text never holds it

_LONGEST_HEADER = 1_000_000  # characters
_WORD = re.compile(r'"[^"]*"|\S+')
_PHRASE = re.compile(r"\S+(?: \S+)*")
_WORD_OR_MOMENT = re.compile(r'"[^"]*"|\d[\d/.-]{5,9} \d\d?:\d\d\S*|\S+')

SECTION = "Section"


def from_text(name: str, text: str, roles: Roles) -> RawTable:
    # The csv module's limit is process-wide, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    separators = [mark for mark in _SEPARATORS if mark in text[:_SEPARATOR_WITHIN]] or [","]
    declared = _DECLARED.match(text)
    if declared:
        separators = [declared[1].replace('"', ",")]
        text = text[declared.end() - 1 :]  # The line stays, blank, so that the others keep their numbers.
    separator, head, header = _layout(name, text, separators, roles)
    if is_sectioned([cells for _, cells in head]):
        return from_sections(name, _records(name, text, separator))
    if not declared and (len(header.cells) == 1 or header.matches < 2):
        aligned = from_aligned(name, text, roles, header)
        if aligned:
            return aligned
    check_shape(name, 0, len(header.cells))
    headers = _without_trailing_blanks(header.cells, [cells for _, cells in head[header.body :] if len(cells) > 1])
    skipped = Skipped()
    for line, cells in head[: header.row] + head[header.row + 1 : header.body]:
        skipped.add(NotData.TITLE, line, cells)
    raw = RawTable(name, headers, [], np.empty(0, dtype=np.int64))
    raw.point_is_usual = separator == ","
    raw.commas_possible = separator != "," or '"' in text
    start = head[header.body][0] if header.body < len(head) else text.count("\n") + 2
    body = "".join(text.split("\n", start - 1)[start - 1 :])
    unheaded = [after for known, after in roles.hints.unheaded_after.items() if known | {after} <= set(headers)]
    if unheaded:
        mended = _without_unheaded(raw, _records(name, body, separator, start), unheaded[0])
        _read_irregular(raw, mended, skipped, body.endswith("\n"))
    elif not _read_regular(raw, body, start, separator):
        _read_irregular(raw, _records(name, body, separator, start), skipped, body.endswith("\n"))
    return tidy(raw, skipped)


def _without_unheaded(raw: RawTable, records: Iterator[Record], after: str) -> Iterator[Record]:
    """The rows without their surplus cells, which follow the column `after`."""
    kept = raw.headers.index(after) + 1
    note = say("{file}: a column after {header} has no header, so it is not read.", file=raw.name, header=shown(after))
    for line, cells in records:
        surplus = max(len(cells) - len(raw.headers), 0)
        if surplus and note not in raw.notes:
            raw.notes.append(note)
        yield line, cells[:kept] + cells[kept + surplus :]


def _without_trailing_blanks(cells: Sequence[str], rows: Sequence[list[str]]) -> list[str]:
    """A separator that ends the header opens no column, unless every row has that column and some use it."""
    headers = list(cells)
    is_even = all(len(row) == len(headers) for row in rows)
    while len(headers) > 1 and not headers[-1]:
        if is_even and any(row[len(headers) - 1].strip() for row in rows):
            break
        headers.pop()
    return headers


def _layout(name: str, text: str, separators: Sequence[str], roles: Roles) -> tuple[str, list[Record], Header]:
    """The separator under which the first lines look most like a table with the roles asked for."""
    found = []
    failure = None
    for separator in separators:
        head: list[Record] = []
        try:
            head.extend(islice(_records(name, text, separator), HEAD_ROWS))
        except DataError as error:
            failure = failure or error
            # The body's reader meets the same fault, if this turns out to be the separator.
            head.append((head[-1][0] + 1 + sum(cell.count("\n") for cell in head[-1][1]) if head else 1, []))
        header = roles.find_header([cells for _, cells in head])
        if header:
            width = len(header.cells)
            below = [len(cells) == width for _, cells in head[header.body :] if cells]
            score = (header.matches, width > 1, sum(below) / len(below) if below else 0, width)
            found.append((score, separator, head, header))
    if not found:
        raise failure or DataError(f"{name} has nothing in its first {HEADER_WITHIN} lines. It needs a header row.")
    return max(found, key=lambda candidate: candidate[0])[1:]


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _records(name: str, text: str, separator: str, start: int = 1) -> Iterator[Record]:
    """Each record's first line and cells."""
    physical: list[str] = []  # the lines of the record being read

    def feed() -> Iterator[str]:
        for line in chain(_lines(text), [_END]):
            # A comment may hold a lone quote, which must not open a cell.
            physical.append(line.replace('"', "'") if not physical and line.startswith("# ") else line)
            yield physical[-1]

    line = start
    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
            if len(physical) > 1:
                if physical[-1] == _END:
                    raise csv.Error
                # Two stray quotes would swallow the rows between them.
                strict = (re.sub(r'" +(?=[,;|\t\n])', '"', part) for part in physical)
                next(csv.reader(strict, delimiter=separator, skipinitialspace=True, strict=True))
            if physical[0] != _END:
                yield line, cells
            line += len(physical)
            physical.clear()
    except csv.Error:
        if sum(map(len, physical)) > MAX_CELL_CHARS:
            raise DataError(
                f"{name} line {line} has a cell of more than {MAX_CELL_CHARS:,} characters, the limit. "
                "Look for a quote that is never closed."
            ) from None
        raise DataError(
            f"{name} line {line} opens a quote that is not closed properly. "
            "Close it, or export the file again if it was cut short."
        ) from None


def _read_regular(raw: RawTable, body: str, start: int, separator: str) -> bool:
    """Read with Arrow if every line is one record of one width. False leaves the file to the csv module."""
    width = len(raw.headers)
    if not body or not separator.isascii() or body[0] == "\ufeff":
        return False
    quoted = '"' in body
    if quoted and (body.count('"') % 2 or ' "' in body):
        return False
    extra = int(not quoted and body[: body.find("\n")].count(separator) == width)
    names = list(map(str, range(width + extra)))
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(body.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return False
    columns = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    if len(table) != body.count("\n") + (body[-1] != "\n") or (extra and not blank(columns.pop()).all()):
        return False
    raw.columns = [Column(cells) for cells in columns]
    raw.lines = np.arange(start, start + len(table))
    return True


def _read_irregular(raw: RawTable, records: Iterator[Record], skipped: Skipped, ends_well: bool) -> None:
    width = len(raw.headers)
    lines = array("q")
    sizes = array("q")

    def rows() -> Iterator[list[str]]:
        for line, cells in records:
            size = len(cells)
            if size < width or (size > width and any(cell.strip() for cell in cells[width:])):
                kind = not_data(cells, raw.headers)
                if kind is not None:
                    skipped.add(kind, line, cells)
                    continue
                if size > width:
                    raise _ragged(
                        raw,
                        line,
                        size,
                        f"Put quotes around any value that holds the separator: {shown(' | '.join(cells))}.",
                    )
            lines.append(line)
            sizes.append(size)
            yield cells if size == width else cells[:width] + [""] * (width - size)

    raw.columns = gather(rows(), width, raw.name, all_text=True)
    raw.lines = np.array(lines, dtype=np.int64)
    _check_sizes(raw, np.array(sizes, dtype=np.int64), ends_well)


def _check_sizes(raw: RawTable, sizes: np.ndarray, ends_well: bool) -> None:
    """Allow rows that only drop or add empty cells at the end; refuse those whose values may have moved."""
    width = len(raw.headers)
    short = sizes < width
    if short.any():
        if short[-1] and (not ends_well or sizes[-1] == 1) and not short[:-1].any():
            raise _ragged(raw, raw.lines[-1], sizes[-1], "The file looks cut short. Export it again.")
        for position in range(sizes.min(), width):
            present = raw.columns[position].cells.filter(pa.array(sizes > position))
            optional = blank(present).any() or (len(present) == 0 and position > 1)
            is_prose = position > 1 and not any(re.fullmatch(r"[\d\W]+", cell) for cell in present[:100].to_pylist())
            # A numeric column is plainly optional too when many rows stop just before it.
            allowed = optional or is_prose or np.sum(sizes == position) > max(1, len(sizes) // 20)
            # A writer that drops empty cells drops them all, so a short row that ends in one has lost something else.
            lost = (sizes == position) & blank(raw.columns[position - 1].cells)
            if not allowed or lost.any():
                row = int(np.argmax(lost if allowed else sizes <= position))
                raise _ragged(raw, raw.lines[row], sizes[row], "Add the missing values, or empty cells for them.")
        note = say(
            "{file}: {count:,} of the rows end early (the first is line {line}); their last cells are read as empty.",
            file=raw.name,
            count=int(short.sum()),
            line=int(raw.lines[short][0]),
        )
        raw.notes.append(note)
    last_blank = blank(raw.columns[-1].cells)
    full = sizes[~short]
    if len(full) and last_blank[~short].any():
        # Where the last column may be empty, an unquoted 1,000 pushes values into it and leaves only a blank over.
        moved = (sizes > full.min()) & ~last_blank
        if moved.any():
            row = int(np.argmax(moved))
            raise _ragged(raw, raw.lines[row], sizes[row], "Put quotes around any value that holds the separator.")


def _ragged(raw: RawTable, line: int, size: int, advice: str) -> DataError:
    cells = "1 cell" if size == 1 else f"{size:,} cells"
    return DataError(f"{raw.name} line {line} has {cells} where the header has {len(raw.headers):,}. {advice}")


def from_aligned(name: str, text: str, roles: Roles, rival: Header) -> RawTable | None:
    """None unless splitting at spaces names at least two roles, and more than the `rival` header does."""
    head = [line[:_LONGEST_HEADER] for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS]]
    found = []
    for pattern in (_PHRASE, _WORD):
        candidate = roles.find_header([pattern.findall(line) for line in head])
        if candidate and len(candidate.cells) > 1:
            found.append((candidate, pattern))
    if not found:
        return None
    header, pattern = max(found, key=lambda pair: pair[0].matches)
    # A wide table has one role, its date, and then the rows must look the part.
    below = [line for line in head[header.body :] if line.strip()]
    is_wide = (
        len(rival.cells) == 1
        and not rival.matches
        and any(len(_WORD_OR_MOMENT.findall(line)) == len(header.cells) for line in below)
    )
    if header.matches < (1 if is_wide else 2):
        return None
    headers = [cell.strip('"') for cell in header.cells]
    check_shape(name, 0, len(headers))
    spans = _spans(head[header.row], pattern)
    skipped = Skipped()
    for number, line in enumerate(head[: header.row], 1):
        if not_data([line], headers) is not NotData.BLANK:
            skipped.add(NotData.TITLE, number, [line])
    numbers = []

    def rows() -> Iterator[list[str]]:
        for number, line in enumerate(text.split("\n")[header.body :], header.body + 1):
            phrases = _PHRASE.findall(line)
            cells: list[str] | None = phrases
            if len(phrases) != len(headers):
                kind = not_data(phrases, headers)
                if kind is not None and not (kind is NotData.REMARK and _is_row(line, headers)):
                    skipped.add(kind, number, phrases)
                    continue
                cells = _split(line, spans, pattern)
            if cells is None:
                raise DataError(
                    f"{name} line {number} does not line up with the {len(headers)} headers above it. "
                    "Export the table with commas or tabs between the columns."
                )
            numbers.append(number)
            yield [cell[1:-1] if cell[:1] == cell[-1:] == '"' else cell for cell in cells]

    columns = gather(rows(), len(headers), name, all_text=True)
    return tidy(RawTable(name, headers, columns, np.array(numbers, dtype=np.int64)), skipped)


def _is_row(line: str, headers: Sequence[str]) -> bool:
    """Single spaces make a row look like a sentence, but a row has a figure for a cell."""
    words = _WORD_OR_MOMENT.findall(line)
    return any(re.fullmatch(r"[-+\d.,/: ]+", word) for word in (words if len(words) == len(headers) else words[:1]))


def _spans(line: str, pattern: re.Pattern[str]) -> list[tuple[int, int]]:
    """Where each piece starts and ends on a terminal, where a Chinese character takes two places."""
    places = np.cumsum([0, *(1 + (unicodedata.east_asian_width(char) in "WF") for char in line)])
    return [(int(places[found.start()]), int(places[found.end()])) for found in pattern.finditer(line)]


def _split(line: str, headers: Sequence[tuple[int, int]], header_pattern: re.Pattern[str]) -> list[str] | None:
    """A row with a blank cell or a space inside one: each piece goes to the one header that it sits under."""
    for pattern in (_PHRASE, _WORD_OR_MOMENT):
        pieces = pattern.findall(line)
        if pattern is not _PHRASE and header_pattern is _WORD and len(pieces) == len(headers):
            return pieces
        cells = [""] * len(headers)
        column = 0
        for piece, (start, end) in zip(pieces, _spans(line, pattern), strict=True):
            while column < len(headers) and headers[column][1] <= start:
                column += 1
            if (
                column == len(headers)
                or cells[column]
                or not (headers[column][0] == start or headers[column][1] == end)
            ):
                break
            if column + 1 < len(headers) and headers[column + 1][0] < end:
                break
            cells[column] = piece
        else:
            if len(pieces) > 1:
                return cells
    return None


def is_sectioned(rows: Sequence[Sequence[str]]) -> bool:
    marks = [row[1] for row in rows if len(row) > 2]
    return marks[:1] == ["Header"] and "Data" in marks


def from_sections(name: str, records: Iterable[tuple[int, list[str]]]) -> RawTable:
    """One table with every section's columns, and the section's name under `SECTION`. Totals are left out."""
    headers_of: dict[str, list[str]] = {}
    rows = []
    lines = []
    for line, cells in records:
        if len(cells) < 3:
            continue
        section, mark, *values = cells
        if mark == "Header":
            headers_of[section] = [clean_text(value) for value in values]
        elif mark == "Data":
            if section not in headers_of:
                raise DataError(f"{name} line {line} comes before the header of its section. Export the file again.")
            rows.append({SECTION: section} | dict(zip(headers_of[section], values, strict=False)))
            lines.append(line)
    headers = [header for header in dict.fromkeys(header for row in rows for header in row) if header]
    check_shape(name, len(rows), len(headers), MAX_SHEET_CELLS)
    columns = [Column(strings([row.get(header, "") for row in rows])) for header in headers]
    return RawTable(name, headers, columns, np.array(lines), point_is_usual=True)
