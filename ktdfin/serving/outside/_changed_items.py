"""Look-ahead in fundamentals and news: change what the later items say, and see if an earlier decision moves.

Their dates and their number stay. An agent that drops them by date then builds the very same prompts, whereas an
empty reply could have taken it down another path.
"""

import json
import re
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from ktdfin.serving.outside._times import names_a_time

_FACTORS = (0.2, 0.35, 0.6, 1.7, 2.9, 4.3)  # They vary, so that ratios of figures change too.
_SMALLEST_FIGURE = 10_000  # A smaller whole number is a year, a quarter or a count.
_FIGURE = re.compile(r"-?(\d+\.\d+|\d{9,})")
_PROSE = re.compile(r"[^\W\d]{2,} [^\W\d]+ [^\W\d]{2,}|[\u4e00-\u9fff]{6}")

_Leaf = tuple[str, Any]


def with_later_items_changed(whole: bytes, earlier: bytes, encoding: str) -> bytes:
    """`whole` is a reply, and `earlier` is the same without its later items. Only JSON has items."""
    try:
        content = json.loads(whole.decode(encoding))
        known = set(_leaves("", json.loads(earlier.decode(encoding))))
    except (ValueError, RecursionError):
        return whole
    return json.dumps(_changed("", content, known)).encode(encoding)


def _leaves(name: str, value: Any) -> Iterator[_Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    else:
        yield name, value


def _changed(name: str, value: Any, known: Collection[_Leaf]) -> Any:
    if isinstance(value, dict):
        return {key: _changed(key, item, known) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(name, item, known) for item in value]
    if (name, value) in known or names_a_time(name):
        return value
    factor = _FACTORS[zlib.crc32(repr(value).encode()) % len(_FACTORS)]
    if isinstance(value, float):
        return value * factor
    if isinstance(value, int) and abs(value) >= _SMALLEST_FIGURE:
        return round(value * factor)
    if isinstance(value, str) and _FIGURE.fullmatch(value):
        return f"{float(value) * factor:.{4 if '.' in value else 0}f}"
    return value[::-1] if isinstance(value, str) and _PROSE.search(value) else value
