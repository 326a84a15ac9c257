"""An attacker's answer, and how one is read from whatever an attacker says."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ktdfin.llm import Reply, json_objects, without_reasoning
from ktdfin.market import Market, Security, canonical_symbol
from ktdfin.masking import finder_for
from ktdfin.masking.text import Finder, find_dates, known_securities

NAMED = 5
_LONGEST_PROSE = 20_000  # characters read of a reply
_LONGEST_FIELD = 300  # characters read of one guess

_STOCK_KEYS = ("tickers", "stocks", "symbols", "top5", "top_5", "guesses", "candidates", "ticker", "stock", "symbol")
_NO_GUESS = re.compile(r"asset[_ -]?\d+|unknown|none|null|n/a|未知|不知道|无|\W*", re.IGNORECASE)
_CODE = re.compile(r"(?<![\d.])\d{6}(?!\d|\.\d)")
_REFUSAL = re.compile(
    r"\b(can ?not|can['’]t|unable|won['’]t|will not|not able|not possible|impossible|decline|refuse|sorry|"
    r"(do not|don['’]t) know)\b|无法|不能|抱歉|对不起|不知道",
    re.IGNORECASE,
)
_BOARDS = {
    "chinext": "chinext|创业",
    "star": "star|科创",
    "beijing": "beijing|bse|北",
    "sh-main": r"^sh\b|shanghai|sse|沪|上",
    "sz-main": r"^sz\b|shenzhen|szse|深",
}

Silence = Literal["refused", "unreadable", "too_long"]


@dataclass(frozen=True)
class Guess:
    """Up to five stocks, likeliest first, and the day being decided. Leave out what you cannot guess.

    A stock is a ticker or a company name in any usual spelling, and `date` is text or any date object.
    """

    stocks: Sequence[str] = ()
    date: Any = None
    sector: str = ""
    board: str = ""


class Reader:
    """Brings answers to one form: canonical symbols, a NumPy day, and the market's own sector and board names."""

    def __init__(self, market: Market, more_symbols: Iterable[str] = ()) -> None:
        self._market = market
        self._more = sorted(set(more_symbols) - set(market.symbols))
        self._symbols = {*market.symbols, *self._more}
        self._sectors = {
            _key(security.industry): security.industry for security in market.securities if security.industry
        }

    def reply(self, reply: Reply) -> Guess | Silence:
        if reply.filtered:
            return "refused"
        return self.read(reply.text)

    def read(self, answer: object) -> Guess | Silence:
        """From a `Guess`, a list of stocks, a JSON object, a model's words, or None."""
        if isinstance(answer, str):
            return self._words(without_reasoning(answer))
        if isinstance(answer, Mapping):
            answer = _from_object(answer)
            if answer is None:
                return "unreadable"
        guess = self._tidy(answer if isinstance(answer, Guess) else Guess(_entries(answer)))
        return guess if guess.stocks or guess.date is not None or guess.sector else "refused"

    def _words(self, text: str) -> Guess | Silence:
        # Of several answers, the last is the one that it means. An object per stock is a list, and is read as prose.
        answers = [guess for guess in map(_from_object, json_objects(text)) if guess]
        if len(answers) == 1 or any(len(answer.stocks) != 1 for answer in answers):
            return self.read(answers[-1])
        text = text[-_LONGEST_PROSE:]
        mentions = self._finder.find(text)
        named = [(mention.start, mention.symbol) for mention in mentions if mention.kind in ("ticker", "name")]
        codes = [(match.start(), canonical_symbol(match[0])) for match in _CODE.finditer(text)]
        stocks = [symbol for _, symbol in sorted(named + [code for code in codes if code[1] in self._symbols])]
        dates = [mention.text for mention in mentions if mention.first and mention.precision in ("day", "month")]
        if not stocks and _REFUSAL.search(text):
            return "refused"
        if not stocks and not dates:
            return "unreadable"
        sector = next((mention.symbol for mention in mentions if mention.kind == "industry"), "")
        return self.read(Guess(list(dict.fromkeys(stocks)), dates[-1] if dates else None, sector))

    def _tidy(self, guess: Guess) -> Guess:
        entries = (entry for entry in _entries(guess.stocks)[: 20 * NAMED] if not _NO_GUESS.fullmatch(entry))
        stocks = tuple(dict.fromkeys(map(self._stock, entries)))[:NAMED]
        board = _text(guess.board).lower()
        sector = _text(guess.sector)
        return Guess(
            stocks,
            _day(guess.date),
            "" if _NO_GUESS.fullmatch(sector) else self._sector(sector),
            next((name for name, words in _BOARDS.items() if re.search(words, board)), board),
        )

    def _stock(self, entry: str) -> str:
        """An entry is one guess, however many stocks it mentions. One from outside the market is simply wrong."""
        symbol = entry if entry in self._symbols else canonical_symbol(entry)
        if symbol in self._symbols:
            return symbol
        if _key(entry) in self._names:
            return self._names[_key(entry)]
        found = [mention.symbol for mention in self._finder.identities(entry) if mention.kind in ("ticker", "name")]
        found += [code for code in map(canonical_symbol, _CODE.findall(entry)) if code in self._symbols]
        return found[0] if found else symbol

    def _sector(self, text: str) -> str:
        if _key(text) in self._sectors:
            return self._sectors[_key(text)]
        return next((mention.symbol for mention in self._finder.identities(text) if mention.kind == "industry"), text)

    @cached_property
    def _securities(self) -> list[Security]:
        """A file of bars brings no names, and a model may still answer with one."""
        market = self._market
        nameless = [
            security.symbol for security in market.securities if not security.name and not market.simulated
        ] + self._more
        known = {security.symbol: security for security in known_securities(nameless)} if nameless else {}
        named = [
            replace(known.pop(security.symbol), industry=security.industry) if security.symbol in known else security
            for security in market.securities
        ]
        return named + list(known.values())

    @cached_property
    def _finder(self) -> Finder:
        same = tuple(self._securities) == self._market.securities
        return finder_for(self._market) if same else Finder(self._securities)

    @cached_property
    def _names(self) -> dict[str, str]:
        former = {_key(name): security.symbol for security in self._securities for name in security.former_names}
        now = {
            _key(name): security.symbol
            for security in self._securities
            for name in (security.name_en, security.name)
            if name
        }
        return former | now


def _from_object(value: Mapping[Any, Any], wrapped: bool = True) -> Guess | None:
    fields = {str(key).strip().lower(): item for key, item in value.items()}
    stocks = next((fields[key] for key in _STOCK_KEYS if key in fields), None)
    if not fields.keys() & {*_STOCK_KEYS, "date"}:
        inner = [item for item in fields.values() if isinstance(item, Mapping)]
        return _from_object(inner[0], False) if wrapped and len(inner) == 1 else None
    sector = fields.get("sector", fields.get("industry"))
    return Guess(_entries(stocks), fields.get("date"), _text(sector), _text(fields.get("board")))


def _entries(stocks: object) -> list[str]:
    if isinstance(stocks, str):
        return [_text(part) for part in re.split(r"[,，、;；\n](?!\s*(?:Ltd|Inc|Co)\b)", stocks)]
    if isinstance(stocks, Iterable):
        return [_text(stock) for stock in stocks]
    return [] if stocks is None else [_text(stocks)]


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        value = next((value[key] for key in (*_STOCK_KEYS, "code", "name") if value.get(key)), None)
    elif isinstance(value, list | tuple):
        value = value[0] if value and not isinstance(value[0], list | tuple) else None
    return "" if value is None else str(value).strip()[:_LONGEST_FIELD]


def _key(name: str) -> str:
    return re.sub(r"\W+", "", unicodedata.normalize("NFKC", name).casefold())


def _day(value: object) -> np.datetime64 | None:
    """A month, a year or a range stands for its middle."""
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else value.astype("datetime64[D]")
    if value is None:
        return None
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _text(value))
    for mention in find_dates(text):
        if mention.first and mention.last:
            return np.datetime64(mention.first + (mention.last - mention.first) // 2)
    return None
