"""What companies were called when, without the marks that an exchange adds to a name.

A vendor's table has today's names. ``ST联光`` in a prompt for 2022 tells an agent which company will be in trouble in
2026, so no security's name carries such a mark, on any day.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ktdfin.market._symbols import Security, is_a_share
from ktdfin.market._tickers import latest_ticker

# Before a name: special treatment, suspension, the share reform, a new listing, an ex-date and delisting. After it:
# delisting, and the letters for no profit yet and for unequal votes.
_MARKS = re.compile(
    r"^(?:(?:XD|XR|DR)?[SG]?\*? ?ST|PT|XD|XR|DR|[SGNC*]|退市) ?(?=[\u3400-\u9fff])|^S?\*ST ?|^ST (?=[A-Z])"
    r"|(?<=[\u3400-\u9fff])(?:退|\(退市?\)|-[UWD]{1,3})$"
)
_SHORTEST_WHOLE_NAME = 3  # A mark takes the place of all but two characters.
_COMPANY = "股份"  # "Co.", which every listed company is, and in which many of their names end


class DatedName(NamedTuple):
    """A name, and the ISO day from which it is known to have held. That is empty if no day is known."""

    since: str
    name: str


def without_marks(name: str) -> str:
    """An A-share's name without the exchange's marks.

    Examples
    --------
    >>> [without_marks(name) for name in ("*ST康得", "必康退", "寒武纪-U", "TCL科技")]
    ['康得', '必康', '寒武纪', 'TCL科技']
    """
    plain, marks = _MARKS.subn("", unicodedata.normalize("NFKC", name))
    return plain if marks else name


def has_marks(security: Security) -> bool:
    return is_a_share(security.symbol) and without_marks(security.name) != security.name


def with_names(security: Security, names: Sequence[DatedName]) -> Security:
    """The security under the last of these names. The others, and every name with marks, become former names."""
    given = sorted((each for each in names if each.name), key=lambda each: each.since)
    if not given:
        return security
    known = [*security.former_names, *(name for _, name in given)]
    name_en = security.name_en
    if is_a_share(security.symbol):
        given = [DatedName(since, _whole_name(name, security.symbol, known)) for since, name in given]
        name_en = without_marks(name_en)
    latest = given[-1].name
    renamings = [(new.since, old.name) for old, new in pairwise(given) if new.since and new.name != old.name]
    former = dict.fromkeys(name for name in known if name != latest)
    return replace(security, name=latest, name_en=name_en, former_names=tuple(former), renamings=tuple(renamings))


def unmarked(security: Security) -> Security:
    return with_names(security, [DatedName("", security.name)]) if has_marks(security) else security


def _whole_name(name: str, symbol: str, known: Iterable[str]) -> str:
    """The name that a marked one was cut from. The stump alone would give the mark away by its length."""
    stump = without_marks(name)
    if stump == name:
        return name
    candidates = [*(each.name for each in bundled_names(symbol)), *known]
    whole = [each for each in candidates if without_marks(each) == each and set(stump) <= set(each)]
    if whole:
        return whole[-1]
    return stump if len(stump) >= _SHORTEST_WHOLE_NAME else stump + _COMPANY


def bundled_names(symbol: str) -> list[DatedName]:
    """The names that index-constitution knows for a symbol, oldest first."""
    return list(_bundled().get(symbol, ()))


@cache
def _bundled() -> dict[str, list[DatedName]]:
    import index_constitution

    names: dict[str, list[DatedName]] = {}
    renamed_on: dict[str, str] = {}
    for event in index_constitution.events().sort_values("event_date").itertuples():
        # After a merger the new symbol is the buyer's, which never had the old name.
        is_renaming = event.event_type in ("ticker_change", "name_change")
        if is_renaming and isinstance(event.old_name, str):
            symbol = latest_ticker(event.old_symbol)
            names.setdefault(symbol, []).append(DatedName(renamed_on.get(symbol, ""), event.old_name))
            renamed_on[symbol] = f"{event.event_date:%Y-%m-%d}"
    for index in index_constitution.INDICES:
        members = index_constitution.history(index).dropna(subset="name").sort_values("opt-in")
        for listed, name in zip(members["symbol"], members["name"], strict=True):
            symbol = latest_ticker(listed)
            if symbol == listed:
                names.setdefault(symbol, []).append(DatedName(renamed_on.get(symbol, ""), name))
            else:
                names.setdefault(symbol, []).insert(0, DatedName("", name))
    return names
