"""The table that lies somewhere within nested JSON: a list of objects, or objects under dates or codes."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from ktdfin.errors import DataError
from ktdfin.tables._dates import is_date
from ktdfin.tables._headers import Roles
from ktdfin.tables._raw import listed, shown

Row = dict[str, Any]

_CODE = re.compile(r"[A-Z^][A-Z\d./=-]{0,11}|(?:[a-z]{2}\.?)?\d{4,6}(?:\.[A-Za-z]{1,4})?")
_SAMPLE = 20  # keys, which show what an object's keys are


class Nested(NamedTuple):
    """The rows at one path of keys, such as ``strategy.Demo.trades``, and the paths of the other tables."""

    path: str
    rows: list[Row]
    others: list[str]


def nested_table(name: str, records: list[Row], roles: Roles, to_beat: int, wanted: str | None) -> Nested | None:
    """The table that the caller ranks highest, if that is above `to_beat`; or the one at the `wanted` path."""
    tables: dict[str, list[Row]] = {}
    for path, row in _rows(records, (), {}, roles):
        tables.setdefault(".".join(path), []).append(row)
    ranks = {path: roles.hints.rank(path, list(dict.fromkeys(chain(*rows)))) for path, rows in tables.items()}
    fitting = [path for path, rank in ranks.items() if rank]
    if wanted is not None:
        best = [path for path in tables if f".{path}".endswith(f".{wanted}")]
        if not best:
            raise DataError(f"{name} has no list {shown(wanted)}. Give `--sheet` one of {listed(fitting or tables)}.")
    else:
        best = [path for path in fitting if ranks[path] == max(ranks.values()) > to_beat]
    if len(best) > 1:
        raise DataError(f"{name} holds several lists that fit: {listed(best, 6)}. Choose one with `--sheet NAME`.")
    if not best:
        return None
    return Nested(best[0], tables[best[0]], [path for path in fitting if path and path != best[0]])


def _rows(value: Any, path: tuple[str, ...], above: Row, roles: Roles) -> Iterator[tuple[tuple[str, ...], Row]]:
    """Every object within `value`, with the labels that it inherits from those `above` it."""
    if isinstance(value, list):
        for item in value:
            yield from _rows(item, path, above, roles)
    elif isinstance(value, dict) and (label := _label_of(value, roles)):
        for key, item in value.items():
            if isinstance(item, dict | list):
                yield from _rows(item, path, above | {label: key}, roles)
            elif path:
                yield path, above | {label: key, path[-1]: item}
    elif isinstance(value, dict) and value:
        cells = {key: item for key, item in value.items() if not isinstance(item, dict | list)}
        yield path, above | cells
        if len(cells) < len(value):
            labels = above | {key: item for key, item in cells.items() if roles.is_label(key)}
            for key in value:
                if key not in cells:
                    yield from _rows(value[key], (*path, key), labels, roles)


def _label_of(value: Row, roles: Roles) -> str:
    """The header for an object's keys, if they are dates or codes and not the names of columns."""
    keys = list(value)[:_SAMPLE]
    if not keys:
        return ""
    if all(_CODE.fullmatch(key) for key in keys) and roles.count(keys) <= len(keys) // 2:
        return "code"
    return "date" if all(key[:1].isdigit() and is_date(key) for key in keys) else ""
