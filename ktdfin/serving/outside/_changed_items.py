"""Look-ahead in fundamentals and news: change what the later items say, and see if an earlier decision moves.

Their dates and their number stay. An agent that drops them by date then builds the very same prompts, whereas an
empty reply could have taken it down another path.
"""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from ktdfin.serving.outside._times import is_a_time

_FACTORS = (0.2, 0.35, 0.6, 1.7, 2.9, 4.3)  # They vary, so that ratios of figures change too.
_LARGEST_GRADE = 100
_FIGURE = re.compile(r"-?(\d+\.\d+|\d{9,})")
_PROSE = re.compile(r"[^\W\d]{2,} [^\W\d]+ [^\W\d]{2,}|[\u4e00-\u9fff]{6}")
# An agent may sort items by these fields before it looks at their dates.
_SORTED_BY = re.compile(r"ticker|symbol|code|type|period|quarter|year|currency|source|url|link|flag|id$", re.IGNORECASE)
_PAIRS = (
    ("positive", "negative"), ("bullish", "bearish"), ("buy", "sell"), ("beat", "miss"), ("up", "down"),
    ("strong_buy", "sell"), ("hold", "sell"), ("neutral", "negative"), ("利好", "利空"), ("买入", "卖出"),
)  # fmt: skip
_OPPOSITES = {second: first for first, second in reversed(_PAIRS)} | dict(_PAIRS)

_Leaf = tuple[str, Any]


def with_later_items_changed(whole: Any, earlier: Any) -> Any:
    """`whole` is a reply's content, and `earlier` is the same without its later items."""
    return _Changer(whole).beside("", whole, earlier)


class _Changer:
    def __init__(self, whole: Any) -> None:
        self._values: defaultdict[str, dict[Any, None]] = defaultdict(dict)
        for name, value in _leaves("", whole):
            self._values[name][value] = None

    def beside(self, name: str, whole: Any, earlier: Any) -> Any:
        if whole == earlier:
            return whole
        if isinstance(whole, dict) and isinstance(earlier, dict):
            return {key: self.beside(key, item, earlier.get(key)) for key, item in whole.items()}
        if not (isinstance(whole, list) and isinstance(earlier, list)):
            return self._changed(name, whole, ())
        if len(whole) == len(earlier):
            return [self.beside(name, *pair) for pair in zip(whole, earlier, strict=True)]
        kept, every = set(map(json.dumps, earlier)), set(map(json.dumps, whole))
        # An earlier item may hold later ones, and then has no exact match.
        spared = {leaf for item in earlier if json.dumps(item) not in every for leaf in _leaves(name, item)}
        return [item if json.dumps(item) in kept else self._changed(name, item, spared) for item in whole]

    def _changed(self, name: str, value: Any, spared: Collection[_Leaf]) -> Any:
        if isinstance(value, dict):
            return {key: self._changed(key, item, spared) for key, item in value.items()}
        if isinstance(value, list):
            return [self._changed(name, item, spared) for item in value]
        if value is None or (name, value) in spared or is_a_time(name, value):
            return value
        if isinstance(value, float):
            return value * self._factor(name, value)
        if isinstance(value, str) and _FIGURE.fullmatch(value) and not _SORTED_BY.search(name):
            return f"{float(value) * self._factor(name, value):.{4 if '.' in value else 0}f}"
        if isinstance(value, str) and _PROSE.search(value):
            return value[::-1]
        return value if _SORTED_BY.search(name) else self._another(name, value)

    def _factor(self, name: str, value: Any) -> float:
        """A field that takes both signs has its sign reversed."""
        can_be_negative = any(str(each).startswith("-") for each in self._values[name])
        return _FACTORS[zlib.crc32(repr(value).encode()) % len(_FACTORS)] * (-1 if can_be_negative else 1)

    def _another(self, name: str, value: bool | int | str) -> Any:
        if isinstance(value, bool):
            return not value
        if isinstance(value, int) and abs(value) > _LARGEST_GRADE:
            return round(value * self._factor(name, value))
        if isinstance(value, str) and (opposite := _OPPOSITES.get(value.lower())):
            return opposite.upper() if value.isupper() else opposite.title() if value.istitle() else opposite
        others = (each for each in self._values[name] if type(each) is type(value) and each != value)
        # Tushare's rows are lists of all fields, so another value there may be of another field.
        fallback = value + 1 if isinstance(value, int) else value
        return fallback if name == "items" else next(others, fallback)


def _leaves(name: str, value: Any) -> Iterator[_Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    else:
        yield name, value
