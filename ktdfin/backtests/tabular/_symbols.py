"""Which security a cell, a header or a file's name stands for."""

import re
from functools import partial

import pandas as pd

from ktdfin.backtests.tabular._headers import CASH_NAMES
from ktdfin.market import Market, canonical_symbol, is_a_share, renamed_symbols

_NAME_AND_CODE = re.compile(
    r"(?P<name>.*)[(（]\s*(?P<code>[A-Za-z0-9.]{1,12})\s*[)）]|(?P<first>\d{6}(?:\.[A-Za-z]{2,4})?)\s*[^\x00-\x7f].*"
)
_NO_CODE = "SZ000000"  # what the 0 that pandas puts over an unnamed column would be
# What exchanges add to a name around ex-dates, listings and special treatment.
_NAME_MARKS = re.compile(r"^(?:XD|XR|DR|S?\*?ST|[NCS*])+(?=[^\x00-\x7f])|(?<=[^\x00-\x7f])(?:-?[UWD]+|[AB]|退)$")


def symbol_of(text: str, market: Market | None) -> str:
    """A ticker in any spelling, 贵州茅台(600519.XSHG), or a name that the market knows. "" stands for cash."""
    known = market.columns if market else {}
    match = _NAME_AND_CODE.fullmatch(text)
    symbol = canonical_symbol(match["code"] or match["first"] if match else text)
    if symbol in known:
        return symbol
    if symbol in CASH_NAMES or not symbol.strip("-") or symbol in ("NAN", "NONE", "NULL"):
        return ""
    if market is None:
        return symbol
    # A coin is quoted against a currency, and a share class is written BRK.B, BRK-B or BRK B.
    classes = (re.sub(r"[-./ ](?=[A-Z]$)", mark, symbol) for mark in ".-")
    for spelling in (symbol.removesuffix("USDT"), symbol.removesuffix("."), *classes):
        if spelling in known:
            return spelling
    return symbols_by_name(market).get(plain_name(symbol)) or renamed_symbols(market).get(symbol, symbol)


def name_in(text: str) -> str:
    """The name in a cell such as 贵州茅台(600519.XSHG), or "" if it holds none."""
    match = _NAME_AND_CODE.fullmatch(text)
    return (match and match["name"]) or ""


def plain_name(name: str) -> str:
    """A company's name as it is compared."""
    return _NAME_MARKS.sub("", canonical_symbol(name).replace(" ", ""))


def symbols_by_name(market: Market) -> dict[str, str]:
    """The symbol of each `plain_name` that only one of the market's securities has had."""
    return market.cached("symbols by name", partial(_by_name, market))


def _by_name(market: Market) -> dict[str, str]:
    pairs = pd.DataFrame(
        [
            (plain_name(name), security.symbol)
            for security in market.securities
            for name in (security.name, security.name_en, *security.former_names)
        ]
    )
    return dict(pairs.drop_duplicates().drop_duplicates(0, keep=False).to_numpy().tolist())


def looks_like_ticker(text: str) -> bool:
    symbol = symbol_of(text, None)
    if is_a_share(symbol):
        return symbol != _NO_CODE
    is_wrapped = text.startswith("Equity(")
    return is_wrapped or bool(re.fullmatch(r"[A-Z]{1,5}(?:[./-][A-Z]{1,4})?|\d{4,6}\.[A-Z]{1,2}", text))


def is_ticker(text: str, market: Market | None) -> bool:
    return looks_like_ticker(text) or (market is not None and symbol_of(text, market) in market.columns)


def symbols_in_name(name: str, market: Market | None) -> set[str]:
    """The symbols in a file's name, such as SMA_SSE_600036_2024-04-01: six-digit codes, and the market's tickers."""
    codes = {symbol_of(code, market) for code in re.findall(r"(?<!\d)[03468]\d{5}(?!\d)", name)}
    if market is None:
        return codes
    words = re.findall(r"(?<![A-Za-z\d])(?:\d{4,5}\.HK|[A-Z]{2,8}(?:[.-][A-Z])?)(?![A-Za-z\d])", name)
    return codes | ({symbol_of(word, market) for word in words} & market.columns.keys())
