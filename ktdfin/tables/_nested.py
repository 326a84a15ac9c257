"""The table that lies somewhere within nested JSON: a list of objects, or objects under dates or codes."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from ktdfin.errors import DataError, NoRowsError
from ktdfin.tables._dates import is_date
from ktdfin.tables._headers import Roles, has_header
from ktdfin.tables._raw import cell_text, listed, shown

Row = dict[str, Any]

_CODE = re.compile(r"[A-Z^][A-Z\d./=-]{0,11}|(?:[a-z]{2}\.?)?\d{4,6}(?:\.[A-Za-z]{1,4})?")
_SAMPLE = 20  # keys, which show what an object's keys are


class Nested(NamedTuple):
    """One `account`'s rows at a path of keys, such as ``strategy.Demo.trades``, and its other tables by their paths."""

    account: str
    path: str
    rows: list[Row]
    others: dict[str, list[Row]]


class _Place(NamedTuple):
    account: str = ""
    keys: tuple[str, ...] = ()


def nested_tables(name: str, records: list[Row], roles: Roles, to_beat: int, wanted: str | None) -> list[Nested]:
    """Each account's table that the caller ranks highest, if that is above `to_beat`.

    `wanted` is the path of another table, or the name of the only account to read.
    """
    tables: dict[str, dict[str, list[Row]]] = {}
    for (account, keys), row in _rows(records, _Place(), {}, roles):
        tables.setdefault(".".join(keys), {}).setdefault(account, []).append(row)
    ranks = {
        path: roles.hints.rank(path, list(dict.fromkeys(key for row in chain(*parts.values()) for key in row)))
        for path, parts in tables.items()
    }
    fitting = [path for path, rank in ranks.items() if rank]
    accounts = list(dict.fromkeys(account for path in fitting for account in tables[path] if account))
    if wanted is None or wanted in accounts:
        best = [path for path in fitting if ranks[path] == max(ranks.values()) > to_beat]
    else:
        best = [path for path in tables if f".{path}".endswith(f".{wanted}")]
        if not best:
            choices = listed(accounts or fitting or tables)
            raise DataError(f"{name} has no list {shown(wanted)}. Give `--sheet` one of {choices}.")
    if len(best) > 1:
        raise DataError(f"{name} holds several lists that fit: {listed(best, 6)}. Choose one with `--sheet NAME`.")
    if not best:
        return []
    [path] = best
    found = []
    for account in [wanted] if wanted in accounts else tables[path]:
        if account not in tables[path]:
            raise NoRowsError(f"{name} has no rows under {shown(path)} for {shown(account)}. Check the file.")
        others = {other: tables[other][account] for other in fitting if other != path and account in tables[other]}
        found.append(Nested(account, path, tables[path][account], others))
    return found


def _rows(value: Any, place: _Place, above: Row, roles: Roles) -> Iterator[tuple[_Place, Row]]:
    """Every object within `value`, with the labels that it inherits from those `above` it."""
    if isinstance(value, list):
        accounts = [] if place.account else _accounts(value, above, roles)
        for at, item in enumerate(value):
            yield from _rows(item, place._replace(account=accounts[at]) if accounts else place, above, roles)
    elif isinstance(value, dict) and (label := _label_of(value, roles)):
        for key, item in value.items():
            if isinstance(item, dict | list):
                yield from _rows(item, place, above | {label: key}, roles)
            elif place.keys:
                yield place, above | {label: key, place.keys[-1]: item}
    elif isinstance(value, dict) and value:
        cells = {key: item for key, item in value.items() if not isinstance(item, dict | list)}
        yield place, above | cells
        if len(cells) < len(value):
            labels = above | {key: item for key, item in cells.items() if roles.is_label(key)}
            labels |= settings_in(value, roles)
            for key in value:
                if key not in cells:
                    yield from _rows(value[key], place._replace(keys=(*place.keys, key)), labels, roles)


def settings_in(value: Row, roles: Roles) -> Row:
    """The settings that hold for an object's lists: its own, and those that it keeps under keys such as ``config``."""
    summaries = [
        value[key] for key in value if key.casefold() in roles.hints.summaries and isinstance(value[key], dict)
    ]
    settings = {}
    for part in (*summaries, value):
        for key, item in part.items():
            if not isinstance(item, dict | list) and roles.is_setting(key):
                settings[key] = item
    return settings


def _accounts(items: list[Any], above: Row, roles: Roles) -> list[str]:
    """A name for each item, if the list has an object for each account: one with a name, and no date or symbol."""
    if not items or not all(isinstance(item, dict) for item in items):
        return []
    first = items[0]
    keys = [key for spelling in roles.hints.accounts for key in first if has_header([key], [spelling])]
    if not keys or has_header([*above, *first], roles.hints.row_labels):
        return []
    for key in [*keys, "id"]:  # One model may have an account in each of several markets.
        names = [cell_text(item.get(key)) for item in items if not isinstance(item.get(key), dict | list)]
        if len(set(names) - {""}) == len(items):
            return names
    return []


def _label_of(value: Row, roles: Roles) -> str:
    """The header for an object's keys, if they are dates or codes and not the names of columns."""
    keys = list(value)[:_SAMPLE]
    if not keys:
        return ""
    if all(_CODE.fullmatch(key) for key in keys) and roles.count(keys) <= len(keys) // 2:
        return "code"
    return "date" if all(key[:1].isdigit() and is_date(key) for key in keys) else ""
