"""A table whose columns are parsed when they are asked for."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ktdfin.errors import DataError
from ktdfin.tables._dates import Stamps, is_date, parse_dates, parse_times, without_clocks, zone_of
from ktdfin.tables._frames import from_pandas
from ktdfin.tables._headers import Roles, columns_option, header_power, is_unnamed
from ktdfin.tables._numbers import WrittenNumbers, marks_in, plain_numbers
from ktdfin.tables._options import TableOptions
from ktdfin.tables._raw import (
    CellError,
    Column,
    RawTable,
    check_shape,
    column_of,
    is_string,
    listed,
    shown,
    texts_of,
    to_numpy,
)
from ktdfin.wording import Text, say

_MANY_MOMENTS = 10_000  # distinct values, beyond which clock times are split off before the days are parsed
_EXAMPLES = 20  # values, which show how a column is written
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d[ T:\d]*")
_IN_UTC = re.compile(r"(?<![a-z])(?:utc|gmt)(?: ?[+-]\d\d?(?::?\d\d)?)?(?![a-z])", re.IGNORECASE)
_CHINESE = re.compile(r"[\u4e00-\u9fff]")


class Table:
    """The rows of a user's table. Each column reader takes a role, or a header from `others`.

    Attributes
    ----------
    name : str
        The file's name, for messages.
    headers : list of str
        Every header, trimmed; "" for a column that has none.
    others : list of str
        The named headers that play no role, in order.
    lines : ndarray of int
        Each row's line in the file or row in the sheet, counted from 1.
    notes : list of str
        Rows skipped and assumptions made. Reading a column can add to them, so collect them last.
    path, account : str
        Within nested JSON, the keys that lead to the rows and the name of their account. Otherwise empty.
    beside : list of str
        The keys or the titles of the file's other tables, for `other`.
    """

    def __init__(self, raw: RawTable, roles: Roles, options: TableOptions, hidden: Collection[str] = ()) -> None:
        self.name = raw.name
        self.headers = raw.headers
        self.lines = raw.lines
        self.notes = raw.notes
        self.path = raw.path
        self.account = raw.account
        self.beside = list(raw.beside)
        self._raw = raw
        self._options = options
        self._spellings = roles.spellings
        self._roles = roles.assign(raw.name, raw.headers, hidden)
        self._read: set[int] = set()
        taken = set(self._roles.values())
        self._others: dict[str, list[int]] = {}
        for position, header in enumerate(raw.headers):
            if position in taken:
                continue
            if not is_unnamed(header):
                self._others.setdefault(header, []).append(position)
            elif position:
                note = say(
                    "{file}: a column after {header} has no header, so it is not read.",
                    file=self.name,
                    header=shown(raw.headers[position - 1]),
                )
                if note not in self.notes:
                    self.notes.append(note)
        self.others = list(self._others)
        self._noted = set(self.notes)

    def __len__(self) -> int:
        return len(self.lines)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self):,} rows of {listed(self.headers)}>"

    def where(self, row: int) -> str:
        """The place of a row (counted from 0) as the user sees it, such as "trades.csv line 12"."""
        return f"{self.name} {self._raw.unit} {self.lines[row]}"

    def places(self) -> np.ndarray:
        """`where` for every row."""
        start = f"{self.name} {self._raw.unit} "
        return np.array([f"{start}{line}" for line in self.lines.tolist()], object)

    def has(self, role: str) -> bool:
        return role in self._roles

    def header(self, role: str) -> str:
        """The header as the file spells it, with its unit."""
        return self.headers[self._position(role)]

    def unread(self) -> list[str]:
        """The named headers of the columns that no reader has asked for, or that were set aside."""
        unread = (header for at, header in enumerate(self.headers) if at not in self._read and not is_unnamed(header))
        return list(dict.fromkeys(unread))

    def set_aside(self, role: str) -> None:
        """Take a column's role away, because its cells show that it does not play it."""
        self._read.discard(self._roles.pop(role))

    def discard(self, role: str) -> None:
        """Free a column that has been read. The table no longer has its role."""
        position = self._roles.pop(role)
        if position not in self._roles.values():
            self._raw.columns[position] = Column(pa.nulls(0))

    def with_roles(
        self, roles: Mapping[str, Sequence[str]], hidden: Collection[str] = (), options: TableOptions | None = None
    ) -> "Table":
        """The same cells under other roles, none of which goes to a `hidden` header. The two share their notes."""
        options = options or self._options
        return Table(self._raw, Roles(roles, options.columns), options, hidden)

    def other(self, name: str) -> "Table":
        """One of the tables `beside` this one, with no roles."""
        return Table(self._raw.beside[name](), Roles({}, {}), self._options)

    def peers(self) -> list["Table"]:
        """The same table of each later account that the file holds, with no roles."""
        return [Table(raw, Roles({}, {}), self._options) for raw in self._raw.peers]

    def sample(self, rows: np.ndarray) -> "Table":
        """These rows alone, with no roles. Reading them leaves no note on this table."""
        columns = [column.take(rows) for column in self._raw.columns]
        raw = replace(self._raw, columns=columns, lines=self.lines[rows], notes=[])
        return Table(raw, Roles({}, {}), self._options)

    def derived(self, rows: np.ndarray, columns: Mapping[str, np.ndarray], headers: Mapping[str, str]) -> "Table":
        """A table of new `columns` by role, whose rows keep the places of these `rows`. `headers` names some."""
        names = [headers.get(role, role) for role in columns]
        cells = [from_pandas(pd.Series(values)) for values in columns.values()]
        raw = replace(self._raw, headers=names, columns=cells, lines=self.lines[rows], is_sheet=False)
        table = Table(raw, Roles({}, {}), self._options)
        table._roles = {role: position for position, role in enumerate(columns)}
        return table

    def transposed(self) -> "Table":
        """The table with its first column as the header, and its headers as an unnamed first column."""
        first, *rest = self._raw.columns
        check_shape(self.name, len(rest), len(self) + 1)
        grid = np.array([texts_of(column.cells) for column in rest], object)
        columns = [column_of(self.headers[1:]), *(column_of(cells.tolist()) for cells in grid.T)]
        places = np.arange(2, len(rest) + 2)
        raw = replace(self._raw, headers=["", *texts_of(first.cells)], columns=columns, lines=places, unit="column")
        return Table(raw, Roles({}, {}), self._options)

    def fill_down(self, role: str) -> int:
        """Give each blank cell of a column the value above it. Returns the number of cells filled."""
        codes, texts = self.categories(role)
        written = np.array([bool(text) for text in texts])[codes]
        rows = np.arange(len(self))
        above = np.maximum.accumulate(np.where(written, rows, 0))
        self._raw.columns[self._position(role)] = self._column(role).take(above)
        return int((above != rows).sum())

    def require(self, *roles: str) -> None:
        missing = [role for role in roles if role not in self._roles]
        if missing:
            known = listed(filter(None, self._spellings.get(missing[0], ())), 4)
            raise DataError(
                f"{self.name} has no column for {', '.join(missing)}. Its headers are {listed(self.headers)}. "
                f"Name the column with {columns_option(missing[0])}"
                + (f", or give it a header such as {known}." if known else ".")
            )

    def text(self, role: str) -> np.ndarray:
        """Trimmed strings, "" where blank. Words such as NA stay as they are, since one may be a name."""
        codes, distinct = self.categories(role)
        return np.array(distinct, dtype=object)[codes]

    def examples(self, role: str) -> list[str]:
        """The text of a column's first few cells. Looking at them does not count as reading it."""
        position = self._others[role][0] if role in self._others else self._position(role)
        return texts_of(self._raw.columns[position].cells[:_EXAMPLES])

    def categories(self, role: str) -> tuple[np.ndarray, list[str]]:
        """`text` as positions in a list of its distinct values, which are in order of first appearance."""
        codes, values = self._column(role).distinct()
        positions: dict[str, int] = {}
        texts = texts_of(values)
        if all(re.fullmatch(r"\d+\.0|", text) for text in texts):  # whole numbers that passed through a float
            texts = [text.removesuffix(".0") for text in texts]
        merged = np.array([positions.setdefault(text, len(positions)) for text in texts], dtype=np.intp)
        return merged[codes], list(positions)

    def numbers(self, role: str, unit: str = "") -> np.ndarray:
        """Finite floats, NaN where blank.

        5% is 0.05 and 1.2万 is 12000. A magnitude in the header, as in 成交额(万元) or Weight (%), is applied too,
        with a note. Units that are not a power of ten, such as 手, are left to the caller, who may name one as `unit`
        to have it taken off the end of each cell.
        """
        column = self._column(role)
        if unit and is_string(column.cells.type):
            column = Column(pc.replace_substring_regex(column.cells, rf" *{re.escape(unit)} *$", ""), column.stored)
        has_unit: np.ndarray | bool = False
        if column.is_number:
            values = np.array(to_numpy(column.cells), dtype=float)
        else:
            values, has_unit = self._written_numbers(role, column)
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            raise self._error(role, row, str(values[row]), "is not a finite number. Correct it or leave it empty.")
        power = header_power(self.header(role))
        if power == -2 and self.header(role) in self._raw.shown_as_percent:
            return values
        if not power or np.all(has_unit | np.isnan(values)):
            return values
        if power < 0 and self._raw.is_sheet and column.stored is not None and 0 < np.nanmax(np.abs(values)) <= 1:
            row = int(np.nanargmax(np.abs(values)))
            advice = (
                "may be a percentage or a fraction shown as one. Store fractions, and take the % out of the header."
            )
            raise self._error(role, row, str(values[row]), advice)
        if power > 0:
            self._note(role, say("Values are multiplied by {scale:,}.", scale=10**power))
            return np.where(has_unit, values, values * 10.0**power)
        self._note(role, say("Values are divided by {scale:,}.", scale=10**-power))
        return np.where(has_unit, values, values / 10.0**-power)

    def dates(self, role: str) -> np.ndarray:
        """`datetime64[s]` on the clock that the file uses, NaT where blank. `stamps` keeps the time zones."""
        stamps = self.stamps(role)
        if stamps.is_zoned and not stamps.are_days:
            self._note(role, say("Time zones are dropped, and the clock time is kept as written."))
        return stamps.written

    def stamps(self, role: str, clock: str | None = None) -> Stamps:
        """A column's moments with their time zones, which the cells or the header may name.

        `clock` is the role of a column with the time of day, or with whole moments of which that is taken.
        """
        stamps = self._stamps(role)
        if clock is None:
            return stamps
        try:
            times = self.times(clock)
        except DataError:
            moments = self._stamps(clock).written
            times = moments - moments.astype("datetime64[D]")
        written = np.where(np.isnat(times), stamps.written, stamps.written.astype("datetime64[D]") + times)
        codes, values = self._column(clock).distinct()
        examples = texts_of(values[:_EXAMPLES])
        if not any(map(zone_of, examples)) and not self._header_zone(clock):
            return stamps._replace(written=written)
        # The date beside a whole moment may be that of another clock.
        if any(map(is_date, examples)) and not np.isnat(times).any():
            with suppress(DataError):
                return self._stamps(clock)
        return Stamps(written, codes, [zone_of(text) or self._header_zone(clock) for text in texts_of(values)])

    def _stamps(self, role: str) -> Stamps:
        column = self._column(role)
        cells = column.cells
        zone = self._header_zone(role)
        one_zone = np.zeros(len(cells), np.int8)
        if pa.types.is_timestamp(cells.type) and cells.type.tz:
            written = cells.to_pandas().dt.tz_localize(None).to_numpy().astype("datetime64[s]")
            return Stamps(written, one_zone, [cells.type.tz])
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return Stamps(to_numpy(cells).astype("datetime64[s]"), one_zone, [zone])
        if is_string(cells.type) and len(cells) and _ISO_DATE.fullmatch(cells[0].as_py() or ""):
            with suppress(pa.ArrowInvalid):
                moments = np.array(to_numpy(cells.cast(pa.timestamp("s"))))
                if not (moments < np.datetime64("1800")).any():
                    return Stamps(moments, one_zone, [zone])
        clocks: np.ndarray | int = 0
        codes, values = column.distinct()
        if column.is_text and len(values) > _MANY_MOMENTS:
            days, clocks = without_clocks(column)
            codes, values = days.distinct()
        note = partial(self._note, role)
        with self._locating(role, codes):
            seconds, zones = parse_dates(texts_of(values), self._options.date_order, note, self._raw.is_sheet)
        return Stamps((seconds[codes] + clocks).view("datetime64[s]"), codes, [own or zone for own in zones])

    def _header_zone(self, role: str) -> str:
        found = _IN_UTC.search(self.header(role))
        return found[0] if found else ""

    def times(self, role: str) -> np.ndarray:
        """The time of day as `timedelta64[s]`, NaT where blank."""
        codes, values = self._column(role).distinct()
        if pa.types.is_timestamp(values.type):
            moments = self._stamps(role).written
            return moments - moments.astype("datetime64[D]")
        with self._locating(role, codes):
            return parse_times(texts_of(values), partial(self._note, role))[codes].view("timedelta64[s]")

    def _position(self, role: str) -> int:
        if role not in self._roles and role in self._others:
            first, *rest = self._others[role]
            if rest:
                raise DataError(
                    f"{self.name} has two columns named {shown(role)} ({first + 1} and {rest[0] + 1}). Keep one."
                )
            return first
        self.require(role)
        return self._roles[role]

    def _column(self, role: str) -> Column:
        position = self._position(role)
        self._read.add(position)
        return self._raw.columns[position]

    def _written_numbers(self, role: str, column: Column) -> tuple[np.ndarray, np.ndarray | bool]:
        decimal = self._options.decimal
        if column.stored is None and is_string(column.cells.type):
            quick = plain_numbers(column.cells, decimal, self._raw.commas_possible)
            if quick is not None:
                return quick, False
        codes, values = _written(column).distinct()
        if not is_string(values.type):
            values = pa.array(texts_of(values), pa.string())
        with self._locating(role, codes):
            written = WrittenNumbers(values)
            numbers = written.read(decimal, partial(self._mark_from_file, role))[codes]
        if column.stored is not None:
            numbers = np.where(np.isnan(column.stored), numbers, column.stored)
        return numbers, written.has_unit[codes]

    @cached_property
    def _file_marks(self) -> set[str]:
        columns = (_written(column) for column in self._raw.columns if column.is_text)
        return set().union(*(marks_in(column.distinct()[1]) for column in columns))

    def _mark_from_file(self, role: str, example: str, looks_grouped: bool) -> str | None:
        marks = self._file_marks
        if not marks:
            usual = self._raw.point_is_usual and "," not in example
            if usual or looks_grouped or any(_CHINESE.search(header) for header in self.headers):
                marks = {"."}
        if len(marks) != 1:
            return None
        (mark,) = marks
        if mark not in example:
            self._note(role, say("The mark in {number} is read as a thousands separator.", number=shown(example)))
        return mark

    def _note(self, role: str, sentence: Text) -> None:
        note = say("{file}, column {header}: {note}", file=self.name, header=shown(self.header(role)), note=sentence)
        if note not in self._noted:
            self._noted.add(note)
            self.notes.append(note)

    def _error(self, role: str, row: int, value: str, problem: str) -> DataError:
        return DataError(f"{self.where(row)}: {shown(value)} in column {shown(self.header(role))} {problem}")

    @contextmanager
    def _locating(self, role: str, codes: np.ndarray) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            row = int(np.argmax(codes == error.index))
            value = texts_of(self._column(role).cells.slice(row, 1))[0]
            raise self._error(role, row, value, error.problem) from None


def _written(column: Column) -> Column:
    """The column with its stored numbers blanked."""
    if column.stored is None:
        return column
    return Column(pc.if_else(pa.array(np.isnan(column.stored)), column.cells, ""))
