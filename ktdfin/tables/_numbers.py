"""Numbers written as text, in either decimal convention."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktdfin.tables._raw import NULLS, CellError, clean_text, shown, to_numpy

_CODES = "USD|CNY|CNH|RMB|HKD|EUR|GBP|JPY|CHF|CAD|AUD|SGD|TWD|USDT"
_CURRENCY = re.compile(rf"(?:US|HK|NT|CN|[ACSR])?[$¥€£₹₩]|(?<![A-Z])(?:{_CODES})(?![A-Z])|人民币|(?:美|港|欧)?元|股$")
_DECORATED = re.compile(
    r"([+-]?) *([\d.,](?:[\d.,' _]*[\d.,])?)(?:[eE]([+-]?\d{1,3}))? *(%|‰|万亿|[千百]?万|亿|千|[kKMB])?(-?)", re.ASCII
)
_POWERS = {None: 0, "%": -2, "‰": -3, "千": 3, "万": 4, "百万": 6, "千万": 7, "亿": 8, "万亿": 12}
_POWERS |= {"k": 3, "K": 3, "M": 6, "B": 9}
_SIGNS = str.maketrans("−–—‐‑’", "-----'")
_SPACED = re.compile(r"\d{1,3}(?:[ '_]\d{3})+(?:[.,]\d*)?")
_BARE = r"^-?[0-9][0-9.,]*$"
# Groups of three, or India's twos before a last three.
_VALID = {
    ".": r"^-?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?|\.\d+)(?:e-?\d+)?$",
    ",": r"^-?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e-?\d+)?$",
}
_SURELY_POINT = re.compile(r"\.(?!\d{3}$)|^-?0\.|\d{4}\.")


def plain_numbers(cells: pa.Array, decimal: str | None, commas_possible: bool) -> np.ndarray | None:
    """The quick way, for a column that a program wrote. None when the column needs a closer look."""
    if decimal == ",":
        return None
    with suppress(pa.ArrowInvalid):
        values = np.array(to_numpy(cells.cast(pa.float64())))
        if np.isinf(values).any():
            return None
        if decimal or not commas_possible or any(_SURELY_POINT.search(c or "") for c in cells[:50].to_pylist()):
            return values
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return values
    return None


def _undecorated(text: str) -> tuple[str | None, bool]:
    """Sign, digits, marks and exponent alone (None for a blank, "?" for a non-number), and whether it had a unit."""
    text = clean_text(unicodedata.normalize("NFKC", text))
    if text.lower() in NULLS:
        return None, False
    pieces = _CURRENCY.split(text.translate(_SIGNS))
    if len(pieces) > 1 and sum(any(map(str.isdigit, piece)) for piece in pieces) > 1:
        return "?", False
    text = "".join(pieces).strip()
    if text == "-":  # zero in Excel's accounting format is "$ -"; a bare dash is blank, and so is this
        return None, False
    bracketed = text.startswith("(") and text.endswith((")", ")%"))
    found = _DECORATED.fullmatch(text[1:].replace(")", "", 1).strip() if bracketed else text)
    if not found:
        return "?", False
    sign, digits, exponent, unit, trailing = found.groups()
    if bracketed + bool(sign) + bool(trailing) > 1:
        return "?", False
    if _SPACED.fullmatch(digits):
        digits = re.sub(r"[ '_]", "", digits)
    power = f"e{int(exponent or 0) + _POWERS[unit]}" if exponent or unit else ""
    return ("-" if bracketed or trailing or sign == "-" else "") + digits + power, bool(unit)


class WrittenNumbers:
    """The distinct texts of one column, sorted by which decimal mark could have written them."""

    def __init__(self, texts: pa.Array) -> None:
        self._texts = texts = texts.cast(pa.string()).fill_null("")
        self.has_unit = np.zeros(len(texts), dtype=bool)
        decorated = pc.invert(pc.match_substring_regex(texts, _BARE))
        stripped = [_undecorated(text) for text in texts.filter(decorated).to_pylist()]
        if stripped:
            digits, had_unit = zip(*stripped, strict=True)
            texts = pc.replace_with_mask(texts, decorated, pa.array(digits, pa.string()))
            self.has_unit[to_numpy(decorated)] = had_unit
        self._digits = texts
        self._fits = {mark: self._match(pattern, blank=True) for mark, pattern in _VALID.items()}
        self._is_number = self._fits["."] | self._fits[","]

    def _match(self, pattern: str, blank: bool = False) -> np.ndarray:
        return to_numpy(pc.match_substring_regex(self._digits, pattern).fill_null(blank))

    def marks(self) -> set[str]:
        """The decimal marks that this column proves; none if it is not a column of numbers."""
        if not self._is_number.all():
            return set()
        return {mark for mark, other in ((".", ","), (",", ".")) if not self._fits[other].all()}

    def read(self, decimal: str | None, ask_file: Callable[[str, bool], str | None]) -> np.ndarray:
        """The values. `ask_file(example, looks_grouped)` gives the mark when the column does not settle it."""
        if not self._is_number.all():
            raise CellError(int(np.argmin(self._is_number)), "is not a number. Correct it or leave the cell empty.")
        if decimal and not self._fits[decimal].all():
            given = f"`--decimal {decimal}`"
            raise CellError(int(np.argmin(self._fits[decimal])), f"is not a number under {given}.")
        mark = decimal or self._decide(ask_file)
        digits = pc.replace_substring(self._digits, "," if mark == "." else ".", "")
        values = np.array(to_numpy(pc.replace_substring(digits, ",", ".").cast(pa.float64())))
        if np.isinf(values).any():
            raise CellError(int(np.argmax(np.isinf(values))), "is too large to be a number. Correct it.")
        return values

    def _decide(self, ask_file: Callable[[str, bool], str | None]) -> str:
        marks = self.marks()
        if len(marks) == 2:
            earlier, later = sorted(int(np.argmin(fits)) for fits in self._fits.values())
            other = shown(self._texts[earlier].as_py())
            raise CellError(later, f"has another decimal mark than {other} above it. Use one mark in the column.")
        if marks:
            return marks.pop()
        marked = self._match("[.,]")
        if not marked.any():
            return "."
        # Decimals padded to 1,500 would also pad 300 to 300,000; beside a bare 300, the comma groups thousands.
        grouped = bool(self._match(r",\d\d0$").any() and self._match(r"^-?\d{2,3}$").any())
        with_comma = self._match(",")
        first = int(np.argmax(with_comma if with_comma.any() else marked))
        mark = ask_file(self._texts[first].as_py(), grouped)
        if mark:
            return mark
        raise CellError(
            first,
            "could have a decimal mark or a thousands separator, and the rest of the file does not settle which. "
            "Give the decimal mark with `--decimal .` or `--decimal ,`",
        )


def marks_in(texts: pa.Array) -> set[str]:
    """The decimal marks that some other column proves."""
    if any(_undecorated(text or "")[0] == "?" for text in texts[:20].to_pylist()):
        return set()
    return WrittenNumbers(texts).marks()
