"""Sheets of cells: workbooks, which calamine reads, and the HTML or Excel 2003 XML that brokers name .xls.

An xlsx file is searched first, because calamine allocates the whole rectangle between the furthest cells, and returns
error cells and formulas that were never calculated as blanks. openpyxl shows those cells, but takes five times as long
as this search and calamine, and needs a second pass for the formulas.

`pandas.read_html` and lxml mend a page that was cut short, and so read 1688.25 as 1688.2 without a word. Neither pandas
nor calamine reads Excel 2003 XML. So the cells are collected here, from the tags that `html.parser` finds.
"""

import html
import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from html.parser import HTMLParser
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ktdfin.errors import DataError
from ktdfin.tables._headers import Header, Roles
from ktdfin.tables._raw import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_COLUMNS,
    MAX_NESTING,
    MAX_SHEET_CELLS,
    RawTable,
    cell_text,
    check_shape,
    listed,
    shown,
)
from ktdfin.tables._rows import NotData, Skipped, gather, tidy
from ktdfin.wording import say

Rows = list[list[Any]]

# A filled cell beyond column Z or row 999.
_FAR_CELL = re.compile(rb'<c r="([A-Z]{2,7}(?=\d)|[A-Z](?=\d{4}))(\d{1,12})"[^<>]*(?<!/)>')
_ERROR = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]* t="e"[^<>]*>(?:<f[^<>]*>(?:[^<]*</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"(?![^<>]*t="str")[^<>]*>'
    rb"<f[^<>]*>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>"
)


_BUILT_IN_PERCENTAGES = ("9", "10")  # the number formats 0% and 0.00%


def named_sheet(name: str, titles: Sequence[str], wanted: str) -> str:
    """Find the sheet that the user means: by its exact title, then in any case, then by its position from 1."""
    if wanted in titles:
        return wanted
    key = str(wanted).strip().casefold()
    for title in titles:
        if title.strip().casefold() == key:
            return title
    for number, title in enumerate(titles, 1):
        if str(number) == key:
            return title
    raise DataError(f"{name} has no sheet {shown(str(wanted))}. Choose one of {listed(titles)} with `--sheet`.")


def best_sheet(name: str, sheets: Mapping[str, Rows], roles: Roles) -> tuple[str, Header]:
    """Find the sheet whose header names the most roles, preferring one that has rows below it."""
    headers = {}
    scores = {}
    for title, rows in sheets.items():
        head = [[cell_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
        header = roles.find_header(head)
        if header:
            headers[title] = header
            scores[title] = (header.matches, len(head) > header.body)
    if not headers:
        raise DataError(f"{name} is empty. It needs a header row, then the data.")
    best = max(scores.values())
    titles = [title for title, score in scores.items() if score == best]
    if len(titles) > 1:
        raise DataError(f"{name} has several sheets that could be the table: {listed(titles)}. Choose with `--sheet`.")
    return titles[0], headers[titles[0]]


def from_rows(name: str, rows: Rows, header: Header, first_row: int = 1) -> RawTable:
    """Make a table of a sheet's rows, which the user sees numbered from `first_row`."""
    width = max(map(len, rows))
    check_shape(name, len(rows), width, MAX_SHEET_CELLS)
    skipped = Skipped()
    for row in range(header.body):
        if row != header.row:
            skipped.add(NotData.TITLE, first_row + row, [cell_text(cell) for cell in rows[row]])
    body = (row + [""] * (width - len(row)) if len(row) < width else row for row in rows[header.body :])
    headers = header.cells + [""] * (width - len(header.cells))
    numbers = np.arange(first_row + header.body, first_row + len(rows))
    return tidy(RawTable(name, headers, gather(body, width, name), numbers, "row"), skipped)


class _Inspected(NamedTuple):
    """The text of a sheet's cells that would pass for blanks, and its columns whose numbers show as percentages."""

    unreadable: dict[tuple[int, int], str]
    percentages: set[int]


def from_workbook(name: str, data: bytes, roles: Roles, sheet: str | None) -> RawTable:
    import python_calamine as calamine

    try:
        inspected = _inspect_archive(name, data) if data.startswith(b"PK") else {}
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [entry for entry in book.sheets_metadata if entry.typ == calamine.SheetTypeEnum.WorkSheet]
        visible = [entry.name for entry in sheets if entry.visible == calamine.SheetVisibleEnum.Visible]
        titles = visible if sheet is None else [named_sheet(name, [entry.name for entry in sheets], sheet)]
        loaded = {title: book.get_sheet_by_name(title) for title in titles}
        heads = {title: content.to_python(nrows=HEAD_ROWS) for title, content in loaded.items()}
        title, header = best_sheet(name, heads, roles)
        chosen = loaded[title]
        top, left = chosen.start or (0, 0)
        rows: Rows = chosen.to_python()
        merged = getattr(chosen, "merged_cell_ranges", None) or []
    except DataError:
        raise
    except calamine.PasswordError:
        raise DataError(f"{name} is protected by a password. Save a copy without one.") from None
    except BaseException as error:
        # A damaged file can fail in the zip, XML or Rust layers; a Rust panic is not an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise DataError(
            f"{name} is damaged, cut short or not a workbook ({shown(str(error))}). Save it again as xlsx or CSV."
        ) from None
    unreadable, percentages = inspected.get(title, _Inspected({}, set()))
    for (row, column), text in unreadable.items():
        if header.body <= row - top < len(rows) and 0 <= column - left < len(rows[0]):
            rows[row - top][column - left] = rows[row - top][column - left] or text
    for (first, column), (last, _) in merged:  # A cell merged downwards fills its rows.
        if header.body <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for cells in rows[first - top + 1 : last - top + 1]:
                cells[column - left] = rows[first - top][column - left]
    raw = from_rows(name, rows, header, top + 1)
    raw.is_sheet = True
    raw.shown_as_percent = frozenset(cell for at, cell in enumerate(header.cells, left) if at in percentages)
    raw.beside = {
        other: partial(from_workbook, f"{name} {other}", data, roles, other) for other in visible if other != title
    }
    if len(sheets) > 1:
        note = say("{file}: read the sheet {title}; --sheet chooses another.", file=name, title=shown(title))
        raw.notes.insert(0, note)
    return raw


def _inspect_archive(name: str, data: bytes) -> dict[str, _Inspected]:
    """Refuse what is too large. Return, for each xlsx sheet, what calamine does not show."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise DataError(f"{name} unpacks to more than {MAX_BYTES >> 30} GiB, the limit. Save it as CSV.")
        members = set(archive.namelist())
        if "xl/workbook.xml" not in members:
            return {}
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        paths = {link.get("Id"): "xl/" + link.get("Target", "").lstrip("/").removeprefix("xl/") for link in links}
        styles = _percent_styles(archive.read("xl/styles.xml")) if "xl/styles.xml" in members else []
        found = {}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            path = paths.get(link, "")
            if path in members:
                xml = archive.read(path)
                found[sheet.get("name", "")] = _Inspected(_inspect_sheet(name, xml), _columns_styled(xml, styles))
        return found


def _percent_styles(xml: bytes) -> list[int]:
    styles = ElementTree.fromstring(xml)
    formats = set(_BUILT_IN_PERCENTAGES)
    for entry in styles.iterfind("{*}numFmts/{*}numFmt"):
        # A percent sign in quotes or after a backslash is only printed, and scales nothing.
        if "%" in re.sub(r'"[^"]*"|\\.', "", entry.get("formatCode", "")):
            formats.add(entry.get("numFmtId", ""))
    return [at for at, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if style.get("numFmtId") in formats]


def _columns_styled(xml: bytes, styles: list[int]) -> set[int]:
    """The columns in which a cell that holds a number has one of these styles."""
    if not styles:
        return set()
    numbered = "|".join(map(str, styles)).encode()
    cells = re.findall(rb'<c r="([A-Z]{1,3})\d+" s="(?:' + numbered + rb')"(?: t="n")?>', xml)
    return {_column(letters) - 1 for letters in set(cells)}


def _inspect_sheet(name: str, xml: bytes) -> dict[tuple[int, int], str]:
    letters = {b"Z"}
    rows = 1
    for cell in _FAR_CELL.finditer(xml):
        letters.add(cell[1])
        rows = max(rows, int(cell[2]))
    check_shape(name, rows, max(map(_column, letters)), MAX_SHEET_CELLS)
    cells = {}
    for pattern, sign, prefix in ((_ERROR, b't="e"', ""), (_UNCALCULATED, b"</f>", "=")):
        if sign not in xml:
            continue
        for cell in pattern.finditer(xml):
            text = html.unescape(cell[3].decode("utf-8", "replace"))
            cells[int(cell[2]) - 1, _column(cell[1]) - 1] = prefix + text
    return cells


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def from_markup(name: str, text: str, roles: Roles, sheet: str | None) -> RawTable:
    """An HTML page's table, or Excel 2003 XML. Its tables count as sheets 1, 2 and so on."""
    page = _Markup(name)
    try:
        page.feed(text)
    except AssertionError:  # how html.parser rejects a malformed declaration
        raise DataError(f"{name} is damaged HTML. Open it in a spreadsheet and save it as xlsx or CSV.") from None
    if page.open:
        raise DataError(f"{name} ends inside a table: it was cut short. Export it again.")
    tables = {str(number): table for number, table in enumerate(page.tables, 1)}
    if not tables:
        raise DataError(f"{name} is a web page or XML with no table in it. Export the data as CSV or xlsx.")
    titles = list(tables) if sheet is None else [named_sheet(name, list(tables), sheet)]
    title, header = best_sheet(name, {title: tables[title].rows for title in titles}, roles)
    return from_rows(name, tables[title].rows, header)


class _MarkupTable:
    def __init__(self) -> None:
        self.rows: Rows = []
        self.cell: list[str] | None = None
        self.across = self.down = 1
        self.is_number = False
        self.hanging: dict[int, tuple[int, Any]] = {}  # column -> last row and value of a cell that spans rows

    def fill_spans(self) -> None:
        row = self.rows[-1]
        while len(row) in self.hanging:
            last_row, value = self.hanging[len(row)]
            if last_row < len(self.rows):
                break
            row.append(value)

    def end_cell(self) -> None:
        if self.cell is None:
            return
        value: str | float = "".join(self.cell).strip()
        if self.is_number and str(value).removeprefix("-").replace(".", "", 1).isdecimal():
            value = float(value)
        row = self.rows[-1]
        for part in [value] + [""] * (self.across - 1):
            if self.down > 1:
                self.hanging[len(row)] = (len(self.rows) + self.down - 1, part)
            row.append(part)
        self.cell = None
        self.is_number = False
        self.fill_spans()


class _Markup(HTMLParser):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.tables: list[_MarkupTable] = []
        self.open: list[_MarkupTable] = []
        self._cells = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.removeprefix("ss:")
        if tag == "table":
            if len(self.open) >= MAX_NESTING:
                raise DataError(f"{self.name} nests tables more than {MAX_NESTING} deep, the limit. Save it as CSV.")
            self.tables.append(_MarkupTable())
            self.open.append(self.tables[-1])
        if not self.open:
            return
        table = self.open[-1]
        given = dict(attrs)

        def count(key: str) -> int:
            text = (given.get(key) or "").strip()
            return min(int(text[:9]), MAX_COLUMNS) if text.isdecimal() else 0

        if tag in ("tr", "row") or (tag in ("td", "th", "cell") and not table.rows):
            table.end_cell()
            table.rows.append([])
            table.fill_spans()
            self._cells += len(table.rows[-1])
        if tag in ("td", "th", "cell"):
            table.end_cell()
            table.rows[-1] += [""] * (count("ss:index") - 1 - len(table.rows[-1]))
            table.cell = []
            table.across = count("colspan") or count("ss:mergeacross") + 1
            table.down = count("rowspan") or count("ss:mergedown") + 1
            self._cells += table.across + count("ss:index")
        elif tag == "data":
            table.is_number = given.get("ss:type") == "Number"
        elif tag == "br":
            self.handle_data("\n")
        if self._cells > MAX_SHEET_CELLS:
            raise DataError(f"{self.name} has more than {MAX_SHEET_CELLS:,} cells, the limit. Save it as CSV.")

    def handle_endtag(self, tag: str) -> None:
        tag = tag.removeprefix("ss:")
        if self.open and tag in ("td", "th", "cell", "data", "tr", "row", "table"):
            self.open[-1].end_cell()
            if tag == "table":
                self.open.pop()

    def handle_data(self, data: str) -> None:
        cell = self.open[-1].cell if self.open else None
        if cell is not None:
            cell.append(data)
