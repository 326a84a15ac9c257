"""Companies beyond the market's own data: those that the shipped lists name, and tickers with an exchange."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from ktdfin.market import Security, board_of, canonical_symbol, is_a_share, other_tickers, unmarked
from ktdfin.masking.text._mention import Mention
from ktdfin.masking.text._spellings import short_forms
from ktdfin.masking.text._vocabulary import WORDS

# Each starts with a fixed character, which a search finds at little cost.
_EXCHANGE_SUFFIX = re.compile(r"\.(?:(?<=\d{6}\.)(?:SH[HZ]?|SZ|SS|BJ|XSH[GE])|(?<=\d{4}\.)HK)(?![A-Za-z])", re.ASCII)
_CODE = re.compile(r"(?:(?<!\d)|(?<=\\u[0-9a-f]{4}))\d{4,6}\Z", re.ASCII)
_US_LISTING = re.compile(r"N(?:YSE|ASDAQ|asdaq)(?:GS|GM|CM|MKT|ARCA)? ?: ?([A-Z]{1,5}(?:\.[AB])?)(?= ?[),;])")


def known_securities(symbols: Iterable[str]) -> list[Security]:
    """Give each distinct symbol the names and other tickers that index-constitution and the shipped list know.

    A symbol that neither knows comes back with empty names. Nothing is downloaded.

    Examples
    --------
    >>> [security.name for security in known_securities(["600519.SH", "BTC-USDT"])]
    ['贵州茅台', 'Bitcoin']
    """
    return [_security(symbol) for symbol in dict.fromkeys(map(canonical_symbol, symbols))]


@cache
def listed_securities() -> tuple[Security, ...]:
    """Every security that the shipped list or index-constitution has a name for."""
    return tuple(known_securities(sorted({*short_forms(), *_listed_names()})))


def is_unmistakable(symbol: str) -> bool:
    """Whether a ticker is a code, a famous one, or too long to be some abbreviation."""
    return is_a_share(symbol) or symbol in short_forms() or (len(symbol) > 3 and symbol.lower() not in WORDS)


def unlisted_tickers(text: str) -> Iterator[Mention]:
    """Tickers that no list needs to know, as their exchange is beside them: ``0700.HK``, ``(NYSE: KFS)``."""
    for suffix in _EXCHANGE_SUFFIX.finditer(text):
        code = _CODE.search(text, max(suffix.start() - 6, 0), suffix.start())
        if code is None:
            continue
        written = text[code.start() : suffix.end()]
        symbol = written.lstrip("0").zfill(len("0700.HK")) if written.endswith("HK") else canonical_symbol(written)
        yield Mention("ticker", code.start(), suffix.end(), written, symbol)
    for match in _US_LISTING.finditer(text):
        yield Mention("ticker", *match.span(1), match[1], match[1])


def _security(symbol: str) -> Security:
    forms = list(short_forms().get(symbol, ()))
    listed = _listed_names().get(symbol.replace("-", "."), [])
    tickers = other_tickers(symbol)
    renamed = [name for ticker in tickers for name in _listed_names().get(ticker, ())]
    if is_a_share(symbol):
        english = next((form for form in forms if form.isascii()), "")
        name, *former = listed or [english]
        return unmarked(Security(symbol, name, english, "", board_of(symbol), (*former, *renamed), tickers))
    # Elsewhere tickers are reused: an older name may be another company's, and a coin may share a stock's ticker.
    same = [name for name in listed[:1] if any(form.lower() in name.lower() for form in forms)]
    name = (same or forms or listed or [""])[0]
    return Security(symbol, name, name, former_names=tuple(renamed), former_symbols=tickers)


@cache
def _listed_names() -> dict[str, list[str]]:
    """The names that each past or present index member has had, latest first."""
    import index_constitution
    import pandas as pd

    members = pd.concat([index_constitution.history(index) for index in index_constitution.INDICES])
    members = members.dropna(subset="name").sort_values("opt-out", ascending=False, na_position="first", kind="stable")
    names: dict[str, list[str]] = {}
    for symbol, name in members[["symbol", "name"]].drop_duplicates().itertuples(index=False):
        names.setdefault(symbol.replace("-", "."), []).append(name)
    return names
