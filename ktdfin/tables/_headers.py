"""Which row is the header, and which column plays which role."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ktdfin.errors import DataError
from ktdfin.tables._raw import clean_text, listed, shown

_LONGEST_PREAMBLE = 8  # full-width rows, such as a summary, above a header that names only one role
_IGNORED = re.compile(r"[\s_.\-\ufeff\u200b]+|^#(?=.)|[:*]$")
_UNNAMED = re.compile(r"unnamed:\d+|indexlevel\d+")
_MAGNITUDES = {"%": -2, "‰": -3, "千万": 7, "百万": 6, "万亿": 12, "千": 3, "万": 4, "亿": 8}
_MAGNITUDES |= {"thousands": 3, "'000": 3, "000s": 3, "millions": 6, "mn": 6, "billions": 9, "bn": 9}
_MEASURES = "元|股|手|份|美元|港元|[$¥€£]|usd|cny|rmb|eur|hkd|gbp|shares|lots"
_POWERS = "|".join(_MAGNITUDES)
_UNIT = re.compile(rf"(?:{_POWERS})(?:{_MEASURES})?|(?:{_MEASURES})(?:/股)?|pcs|units?|kg", re.IGNORECASE)
_MAGNITUDE = re.compile(rf"(?:[(\[【/](?:单位:?|in|{_MEASURES})?|(?=%$))({_POWERS})(?:{_MEASURES})?(?:[)\]】]|$)")
_BRACKETED = re.compile(rf"[(\[【][^()\[\]【】]*[)\]】]|(?<=.)%$|/(?:{_POWERS})?(?:{_MEASURES})$")


@lru_cache(maxsize=65536)
def _keys(header: str) -> tuple[str, str]:
    """The header as it is compared: whole, and without its bracketed parts."""
    whole = _IGNORED.sub("", unicodedata.normalize("NFKC", clean_text(header)).casefold())
    if not whole or _UNNAMED.fullmatch(whole):
        return "", ""
    return whole, _BRACKETED.sub("", whole).strip("<>") or whole.strip("()[]【】") or whole


def header_power(header: str) -> int:
    """The power of ten that a header such as 成交额(万元) or Weight (%) puts on its cells."""
    found = _MAGNITUDE.search(_keys(header)[0])
    return _MAGNITUDES[found[1]] if found else 0


def has_header(headers: Sequence[str], spellings: Collection[str]) -> bool:
    """Whether any of these headers has one of these spellings."""
    return not {key for header in headers for key in _keys(header)}.isdisjoint(_keys(name)[0] for name in spellings)


def columns_option(role: str) -> str:
    """Say how the user names a role's column."""
    return f"`--columns {role}=HEADER`"


def is_unnamed(header: str) -> bool:
    return not _keys(header)[0]


def _has_figures(cells: Sequence[str]) -> bool:
    """Whether a row is data that happens to hold a known word, such as CASH for a symbol."""
    return cells[0].strip()[:1].isdigit() or any(re.fullmatch(r" *-?\d+[.,]\d+%? *", cell) for cell in cells)


def _are_units(cells: Sequence[str]) -> bool:
    """Whether a row holds only units. USD in the first cell may be a holding, so that cell must be blank."""
    units = [cell for cell in cells[1:] if cell.strip("-")]
    return not cells[0].strip("-") and bool(units) and all(map(_UNIT.fullmatch, units))


def _is_second_level(cells: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row names each column again, as pandas writes two levels of columns beside a column of dates."""
    are_names = all(re.fullmatch(r"[A-Z\d.^=-]*[A-Z][A-Z\d.^=-]*", cell) for cell in cells[1:])
    return not cells[0].strip() and are_names and bool(below) and all(cell[:1] in "-0123456789" for cell in below)


@dataclass(frozen=True)
class Header:
    """A header found among a file's first rows. The body starts at row `body`."""

    row: int
    body: int
    cells: list[str]
    matches: int


@dataclass(frozen=True)
class Hints:
    """What a caller knows of the files that it may be given, before it chooses roles for their columns.

    Attributes
    ----------
    headers
        Spellings that help to tell the header from the rows above it.
    unheaded_after
        Some programs write cells that their header does not name. This maps headers that identify such a file to the
        one that those cells follow.
    rank
        How well a list within nested JSON fits, from its path of keys and its headers. 0 is not at all.
    row_labels, settings
        Spellings of the keys that such a list's rows inherit from the objects around it: those that tell rows apart,
        such as a date, and those that hold for all of them.
    accounts
        Spellings of the key that names each object of a list, where each holds the tables of one account.
    summaries
        The keys of objects beside such a list whose settings it inherits too.
    """

    headers: Collection[str] = ()
    unheaded_after: Mapping[frozenset[str], str] = field(default_factory=dict)
    rank: Callable[[str, Sequence[str]], int] = lambda path, headers: 0
    row_labels: Collection[str] = ()
    settings: Collection[str] = ()
    accounts: Sequence[str] = ()
    summaries: Collection[str] = ()


NO_HINTS = Hints()


class Roles:
    """The roles that a caller wants, with the user's own choices of column."""

    def __init__(
        self, spellings: Mapping[str, Sequence[str]], chosen: Mapping[str, str], hints: Hints = NO_HINTS
    ) -> None:
        self.hints = hints
        self.chosen = {role: header for role, header in chosen.items() if role in spellings}
        self.spellings = spellings
        self._keys = {
            role: [_keys(name)[0] for name in ([self.chosen[role]] if role in self.chosen else names)]
            for role, names in spellings.items()
        }
        self._known = {key for keys in self._keys.values() for key in keys}
        self._known |= {_keys(name)[0] for name in hints.headers}
        self._named = {*self.chosen.values(), *hints.headers}
        self._labels = {_keys(name)[0] for name in hints.row_labels} - {""}
        self._settings = {_keys(name)[0] for name in hints.settings}

    def is_label(self, header: str) -> bool:
        return _keys(header)[0] in self._labels

    def is_setting(self, header: str) -> bool:
        return _keys(header)[0] in self._settings

    def count(self, cells: Sequence[str]) -> int:
        """How many different known spellings a row holds."""
        words = (_keys(c) for c in cells if 0 < len(c) < 200 and (not c[0].isdigit() or c in self._named))
        return len({whole for whole, bare in words if whole and (whole in self._known or bare in self._known)})

    def find_header(self, rows: Sequence[Sequence[str]]) -> Header | None:
        """Find the row that names the most roles; failing that, the first that is as wide as the table."""
        filled = [sum(1 for cell in row if cell.strip()) for row in rows]
        if not any(filled):
            return None
        counts = [self.count(row) for row in rows]
        at = self._header_row(rows, filled, counts)
        cells = [clean_text(cell) for cell in rows[at]]
        below = rows[at + 1 : at + 3]
        units = [cell.strip().strip("()[]（）") for cell in below[0]] if below else []
        if len(units) == len(cells) > 1 and _are_units(units):
            cells = [
                f"{cell} ({unit})" if cell and unit.strip("-") else cell
                for cell, unit in zip(cells, units, strict=True)
            ]
            return Header(at, at + 2, cells, counts[at])
        # pandas writes columns with two levels (yfinance does) as three rows, with the index's name alone on the last.
        if len(below) == 2 and filled[at + 2] == 1 and counts[at + 2] and len(below[1]) == len(cells) > 1:
            level = {cell for cell in below[0][1:] if cell}
            index_name = below[1][0]
            if index_name and level and not any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in level):
                return Header(at, at + 3, [clean_text(index_name), *cells[1:]], counts[at] + 1)
        if len(below) == 2 and len(below[0]) == len(cells) > 1 and _is_second_level(*below):
            if len(set(below[0][1:])) > 1:
                cells = [f"{cell} {clean_text(name)}".strip() for cell, name in zip(cells, below[0], strict=True)]
            return Header(at, at + 2, cells, counts[at])
        return Header(at, at + 1, cells, counts[at])

    def _header_row(self, rows: Sequence[Sequence[str]], filled: Sequence[int], counts: Sequence[int]) -> int:
        """Choose a row, given how many cells each fills and how many known spellings each holds."""
        widths = sorted(width for width in filled if width)
        usual_width = widths[len(widths) * 3 // 4]
        comment = [bool(row) and row[0].lstrip().startswith("#") for row in rows]
        unnamed = [bool(row) and not row[0].strip() for row in rows]
        wide = [i for i, width in enumerate(filled) if width and width + unnamed[i] >= usual_width and not comment[i]]
        first = wide[0] if wide else next(i for i, width in enumerate(filled) if width)
        starts_with_unnamed_index = "" in self._known and unnamed[first] and counts[first] == 0

        def may_be_header(i: int) -> bool:
            if counts[i] != 1:
                return counts[i] > 1
            # One known word makes a header only above the data, and only in a row that is not a narrow title.
            if starts_with_unnamed_index or filled[i] < usual_width or i > first + _LONGEST_PREAMBLE:
                return False
            return i <= first or not _has_figures(rows[i])

        candidates = list(filter(may_be_header, range(len(rows))))
        best = max(candidates, key=lambda i: (counts[i], not comment[i], filled[i], -i), default=first)
        # Where a later part of the same table adds columns, the rows before it are still data.
        best_cells = {"", *map(clean_text, rows[best])}
        for i in candidates:
            is_earlier_header = i < best and counts[i] > 1 and not comment[i] and filled[i] * 2 > filled[best]
            if is_earlier_header and set(map(clean_text, rows[i])) <= best_cells:
                return i
        return best

    def assign(self, name: str, headers: Sequence[str], hidden: Collection[str] = ()) -> dict[str, int]:
        """Each role's column. The user's choices come first, then roles pick in the order given; none share.

        Only the user can give a role to one of the `hidden` headers.
        """
        whole: dict[str, list[int]] = {}
        bare: dict[str, list[int]] = {}
        for position, header in enumerate(headers):
            keys = _keys(header)
            if keys[0] or position == 0:
                whole.setdefault(keys[0], []).append(position)
                bare.setdefault(keys[1], []).append(position)
        found: dict[str, int] = {}
        for role, header in self.chosen.items():
            key = self._keys[role][0]
            fits = [i for i, cell in enumerate(headers) if cell == header and key] or whole.get(key) or bare.get(key)
            if not fits:
                raise DataError(
                    f"{name} has no column {shown(header)}, which `--columns` gives for {role}. "
                    f"Its headers are {listed(headers)}."
                )
            found[role] = _only(name, role, fits, headers)
        taken = {*found.values(), *(i for i, header in enumerate(headers) if header in hidden)}
        for role, spellings in self._keys.items():
            if role in found:
                continue
            for key in spellings:
                fits = [i for i in whole.get(key, ()) if i not in taken]
                fits = fits or [i for i in bare.get(key, ()) if i not in taken]
                if fits:
                    found[role] = _only(name, role, fits, headers)
                    taken.add(found[role])
                    break
        return found


def _only(name: str, role: str, fits: Sequence[int], headers: Sequence[str]) -> int:
    if len(fits) == 1:
        return fits[0]
    first, second = fits[:2]
    rename = "Rename one, then choose" if headers[first] == headers[second] else "Choose"
    raise DataError(
        f"{name} has two columns that could be the {role}: {shown(headers[first])} (column {first + 1}) and "
        f"{shown(headers[second])} (column {second + 1}). {rename} with {columns_option(role)}."
    )
