"""Every spelling to search for, and how far each can be trusted without context."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from ktdfin.market import Security, canonical_symbol, is_a_share
from ktdfin.masking.text._mention import Kind
from ktdfin.masking.text._normalized import NormalizedText
from ktdfin.masking.text._vocabulary import (
    CHINESE_WORDS,
    INDICES,
    PLACES,
    SECTORS,
    SMALL_WORDS,
    TRADITIONAL,
    WORDS,
    WORDS_ONCE_TICKERS,
)


class Requirement(IntEnum):
    """What a spelling needs before it counts."""

    NOTHING = 0
    CAPITAL = 1
    CONTEXT = 2


class Meaning(NamedTuple):
    """One thing that a spelling can mean."""

    kind: Kind
    symbol: str
    needs: Requirement = Requirement.NOTHING


_SHORTEST_SAFE_NAME = 3  # A name of fewer characters is too often something else.
_MOST_LEGAL_SUFFIXES = 4
_MOST_GENERIC_SUFFIXES = 3
_MARKS = {"^": Requirement.CAPITAL, "?": Requirement.CONTEXT}
_SHARE_CLASS = re.compile(
    r" ?\([^()]*\)|,? (?:(?:class|series) [a-c]\b|common (?:stock|shares)|ordinary shares|american depositary"
    r"|new york registry|ad[rs]$).*|^the "
)
_LEGAL = re.compile(
    r"(?:[ ,.]{1,3}| & | and )(?:inc|incorporated|corp|corporation|co|company|companies|ltd|limited|plc|llc|l\.?p|n\.?v"
    r"|s\.?a|se|ag)\.?$"
)
_GENERIC = re.compile(
    r" (?:group|holdings?|international|technolog(?:y|ies)|platforms|systems|industr(?:y|ies|ial)|enterprises?"
    r"|pharmaceuticals?|communications|laboratories|brands|worldwide|software|stock)$"
)
_STATUS = re.compile(r"^(?:s?\*?st|xd|xr|dr|退市)(?=[\u3400-\u9fff])|(?<=[\u3400-\u9fff])(?: [uwd]{1,3}|[ab]|退)$")
_CHINESE_LEGAL = re.compile(r"(?:\(集团\))?(?:股份)?有限(?:责任)?公司$")
_CHINESE_GENERIC = re.compile(r"(?:股份|集团|控股|科技)$")
_SPACE_BY_HAN = re.compile(r"(?<=[\u3400-\u9fff]) (?![uwd]{1,3}$)| (?=[\u3400-\u9fff])")
_HAN_THEN_DIGIT = re.compile(r"(?<=[\u3400-\u9fff])(?=\d)")


def searchable(lower: str) -> str:
    """Lower-case text with everything that can join a name's words as a space. The length stays."""
    return lower.replace("-", " ").replace("_", " ").replace("\n", " ")


def search_key(name: str) -> str:
    """A name as it is searched for."""
    key = " ".join(searchable(NormalizedText(name).lower).split())
    return key if key.isascii() else _SPACE_BY_HAN.sub("", key)


@cache
def short_forms() -> dict[str, dict[str, Requirement]]:
    """The shipped forms of each symbol."""
    lines = files(__package__).joinpath("short_forms.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.split("|") for line in lines if not line.startswith("#"))
    return {symbol: dict(map(_unmarked, forms)) for symbol, *forms in rows}


@cache
def everyday_names() -> frozenset[str]:
    """The shipped names that are known to be ordinary words in lower case."""
    return frozenset(form.lower() for forms in short_forms().values() for form, needs in forms.items() if needs)


def _unmarked(form: str) -> tuple[str, Requirement]:
    return (form[1:], _MARKS[form[0]]) if form[0] in _MARKS else (form, Requirement.NOTHING)


class Spellings:
    """What each spelling can mean, likeliest first: ``words`` by search key, ``tickers`` as written in capitals."""

    def __init__(
        self, securities: Sequence[Security], index_names: Iterable[str], names: Mapping[str, Sequence[str]]
    ) -> None:
        self.words: dict[str, list[Meaning]] = {}
        self.tickers: dict[str, list[Meaning]] = {}
        self._add_names(securities, names)
        for security in securities:
            self._add_ticker(security.symbol)
        for security in securities:
            for ticker in security.former_symbols:
                self._add_former_ticker(ticker, security.symbol)
        self._add_indices(index_names)
        for industry in dict.fromkeys(security.industry for security in securities):
            self._add(search_key(industry), Meaning("industry", industry, _needs_of_industry(search_key(industry))))
        for industry in dict.fromkeys(security.industry for security in securities):
            for form in _sector_forms(search_key(industry)):
                self._add(search_key(form), Meaning("industry", industry, _needs_of_industry(form)))

    def _add(self, key: str, meaning: Meaning) -> None:
        if len(key) > 1 and not key.replace(" ", "").replace(".", "").isdigit():
            for variant in _variants(key):
                meanings = self.words.setdefault(variant, [])
                if all(known[:2] != meaning[:2] for known in meanings):
                    meanings.append(meaning)

    def _add_ticker(self, symbol: str, meaning: Meaning | None = None) -> None:
        code = NormalizedText(canonical_symbol(symbol)).text
        if is_a_share(code):
            self.tickers.setdefault(code[2:], []).append(meaning or Meaning("ticker", symbol))
        elif code:
            is_word = len(code) == 1 or code.lower() in WORDS or code.isdigit()
            meaning = Meaning("ticker", symbol, Requirement.CONTEXT if is_word else Requirement.NOTHING)
            for spelling in {code, *(re.sub(r"[-./]", joint, code) for joint in (".", "-", "/", "_", ""))} - {""}:
                self.tickers.setdefault(spelling, []).append(meaning)
            if len(code) > 2 and code.lower() not in self.words:
                # Only for tickers that we know can we tell that the lower case is no word.
                is_known = code in short_forms() or not re.search("[AEIOUY]", code)
                never_a_word = is_known and not is_word and code.lower() not in SMALL_WORDS
                needs = Requirement.NOTHING if never_a_word else Requirement.CONTEXT
                self.words.setdefault(searchable(code.lower()), []).append(Meaning("ticker", symbol, needs))

    def _add_former_ticker(self, ticker: str, symbol: str) -> None:
        """It counts only in capitals, and only if it is not another security's ticker or name now."""
        code = ticker[2:] if is_a_share(ticker) else ticker
        if any(meaning.kind == "name" and meaning.symbol != symbol for meaning in self.words.get(code.lower(), ())):
            return
        is_word = len(code) == 1 or code.lower() in WORDS or code.lower() in WORDS_ONCE_TICKERS
        needs = Requirement.CONTEXT if is_word else Requirement.NOTHING
        self.tickers.setdefault(code, [Meaning("ticker", symbol, needs)])

    def _add_names(self, securities: Sequence[Security], names: Mapping[str, Sequence[str]]) -> None:
        listed = {canonical_symbol(security.symbol): security.symbol for security in securities}
        for symbol, own in names.items():
            code = canonical_symbol(symbol)
            for name in [own] if isinstance(own, str) else own:
                self._add(search_key(name), Meaning("name", listed.get(code, code)))
        former = []
        guesses = []
        for security in securities:
            forms = short_forms().get(canonical_symbol(security.symbol), {})
            known = {search_key(form): needs for form, needs in forms.items()}
            for name in (security.name, security.name_en, *security.former_names):
                for rank, (key, needs) in enumerate(_shortened(search_key(name))):
                    meaning = Meaning("name", security.symbol, known.get(key, needs))
                    if rank:
                        guesses.append((key, meaning))
                    elif name in (security.name, security.name_en):
                        self._add(key, meaning)
                    else:
                        former.append((key, meaning))
            guesses += [(key, Meaning("name", security.symbol, needs)) for key, needs in known.items()]
        # A listed name belongs to its own company, before any other's former name or short form.
        for key, meaning in [*former, *sorted(guesses, key=lambda guess: guess[1].needs)]:
            self._add(key, meaning)

    def _add_indices(self, index_names: Iterable[str]) -> None:
        given = {_index_key(name): name for name in index_names if name}
        for name, marked in [*INDICES.items(), *((name, ()) for name in given.values())]:
            forms = dict(map(_unmarked, marked)) | {name: Requirement.NOTHING}
            symbol = next((given[key] for key in map(_index_key, forms) if key in given), name)
            for form, needs in forms.items():
                code = _index_key(form)
                if is_a_share(code):
                    self._add_ticker(code, Meaning("index", symbol))
                elif form.isascii() and form.isupper() and len(form) == 3:
                    self.tickers.setdefault(form, []).append(Meaning("index", symbol))
                elif marked or not _needs_of_word(search_key(form)):
                    self._add(search_key(form), Meaning("index", symbol, needs))


def _index_key(name: str) -> str:
    """One spelling of an index's code or name. "SSE 50" is a name, though it reads as a code that lost its zeros."""
    return canonical_symbol(name) if re.search(r"\d{6}", name) else search_key(name).replace(" ", "").lstrip("^.")


def _needs_of_word(key: str) -> Requirement:
    is_word = key in WORDS or key in CHINESE_WORDS or key in ("index", "benchmark", "指数", "基准")
    return Requirement.CONTEXT if is_word else Requirement.NOTHING


def _needs_of_industry(key: str) -> Requirement:
    vague = key in ("综合", "其他", "other", "others", "unknown", "none", "n/a") or key in WORDS
    return Requirement.CONTEXT if vague else Requirement.NOTHING


def _sector_forms(key: str) -> tuple[str, ...]:
    key = key.replace("&", "and")
    return next(((name, *forms) for name, forms in SECTORS.items() if key == name or key in forms), ())


def _shortened(key: str) -> Iterator[tuple[str, Requirement]]:
    """A listed name, then what is left as its suffixes are dropped."""
    if not key.isascii():
        yield from _shortened_chinese(key)
    elif key:
        yield from _shortened_english(key)


def _shortened_chinese(key: str) -> Iterator[tuple[str, Requirement]]:
    yield key, _needs_of_word(key)
    for suffix in (_STATUS, _CHINESE_LEGAL, _CHINESE_GENERIC):
        shorter = suffix.sub("", key)
        if shorter == key or (suffix is _CHINESE_GENERIC and shorter in CHINESE_WORDS):
            continue
        key = shorter
        yield key, Requirement.CONTEXT if len(key) < _SHORTEST_SAFE_NAME else _needs_of_word(key)


def _shortened_english(key: str) -> Iterator[tuple[str, Requirement]]:
    yield key, max(Requirement.CAPITAL, _needs_of_word(key))
    key = _SHARE_CLASS.sub("", key)
    for _ in range(_MOST_LEGAL_SUFFIXES):
        key = _LEGAL.sub("", key)
    yield key, Requirement.CONTEXT if len(key) < _SHORTEST_SAFE_NAME else max(Requirement.CAPITAL, _needs_of_word(key))
    for _ in range(_MOST_GENERIC_SUFFIXES):
        place, _space, rest = key.partition(" ")
        if place in PLACES and " " in rest and rest.split()[0] not in WORDS:
            yield rest, Requirement.CAPITAL
        shorter = _GENERIC.sub("", key)
        if shorter == key or shorter in PLACES or shorter in WORDS:
            break
        key = shorter
        yield key, Requirement.CAPITAL if " " in key else Requirement.CONTEXT


def _variants(key: str) -> set[str]:
    if not key.isascii():
        return {key, key.translate(TRADITIONAL), _HAN_THEN_DIGIT.sub(" ", key), " ".join(key) if len(key) == 3 else key}
    variants = {key, key.replace(" & ", " and "), key.replace(" and ", " & "), key.replace(" & ", " ")}
    variants |= {key.replace("'", ""), key.replace(". ", " "), key.replace(" & ", "&")}
    if key.count(" ") <= 2:
        variants.add(key.replace(" ", ""))
    return variants
