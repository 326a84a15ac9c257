"""Securities, and the one spelling that every ticker is brought to."""

import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

_EXCHANGES = {
    "SH": "SH", "SS": "SH", "SHH": "SH", "SSE": "SH", "SHSE": "SH", "XSHG": "SH",
    "SZ": "SZ", "SHZ": "SZ", "SZSE": "SZ", "XSHE": "SZ",
    "BJ": "BJ", "BSE": "BJ", "BJSE": "BJ", "XBEI": "BJ",
}  # fmt: skip
_A_SHARE = re.compile(
    r"(?:(?P<before>[A-Z]{2,4})[.:_ -]?)?(?P<code>\d{1,6})(?:\.0+)?(?:[.:_ -]?(?P<after>[A-Z]{2,4}))?"
)
_CANONICAL_A_SHARE = re.compile(r"(SH|SZ|BJ)\d{6}")
# Funds of STAR and ChiNext stocks share those boards' wider limit. STAR's have codes of their own. ChiNext's have none,
# so only the largest are here.
_GROWTH_FUNDS = ("SH588", "SH589", "SZ159915", "SZ159948", "SZ159949", "SZ159952", "SZ159967", "SZ159977")
_FOREIGN_AFFIX = re.compile(
    r"^(?:NASDAQ|NYSE|AMEX|BATS|CRYPTO):|^(?:10[567]|US)\.(?=[A-Z])|\.(?:US|OQ|O|N|SMART)$|[-/]USDT?$"
)
# An A-share's code has six digits or has lost all its leading zeros, so 02601 and 0700 are Hong Kong's.
_HONG_KONG = re.compile(r"(0\d{3,4})|(?:HK|HKEX|SEHK)[.:]?(\d{1,5})|(\d{1,5})[. ](?:HK|XHKG|SEHK)")
_WRAPPERS = (
    re.compile(r"EQUITY\(\d+ \[(.+)\]\)"),  # zipline
    re.compile(r"(\S+) (?:CH|C[12GS]|U[SNWQ])(?: EQUITY)?|(\d+ HK) EQUITY"),  # Bloomberg
    re.compile(r"([A-Z.]{1,6}) (?=[A-Z]*\d)[A-Z\d]{12}"),  # QuantConnect
)


@dataclass(frozen=True)
class Security:
    """What is known about one security besides its bars. Unknown text is empty.

    Attributes
    ----------
    name
        Its latest name, without the marks that an exchange adds, such as ST.
    renamings
        Each ISO day from which it had a new name, with the name that it had until then, in order.
    """

    symbol: str
    name: str = ""
    name_en: str = ""
    industry: str = ""
    board: str = ""
    former_names: tuple[str, ...] = ()
    former_symbols: tuple[str, ...] = ()
    renamings: tuple[tuple[str, str], ...] = ()

    def on(self, day: np.datetime64 | str) -> "Security":
        """The security under the name that it had on a day, as an agent is to see it."""
        for renamed, name in self.renamings:
            if str(day) < renamed:
                return replace(self, name=name, name_en="" if is_a_share(self.symbol) else name)
        return self


def canonical_symbol(text: str) -> str:
    """Bring a ticker to one spelling: ``SH600519`` for A-shares, ``NVDA`` and ``BTC`` elsewhere.

    ``600519.SH``, ``sh.600519``, ``600519.XSHG``, ``SHSE.600519``, ``="000001"`` and a code that lost its leading
    zeros are all understood. ``00700`` and ``HK.00700`` give ``0700.HK``. Anything else comes back trimmed and in
    upper case.
    """
    plain = unicodedata.normalize("NFKC", text).strip().lstrip("='`\"$").rstrip("'`\"").strip().upper()
    for wrapper in _WRAPPERS:
        wrapped = wrapper.fullmatch(plain)
        if wrapped:
            plain = wrapped[wrapped.lastindex or 0]
    hong_kong = _HONG_KONG.fullmatch(plain)
    if hong_kong:
        return f"{int(hong_kong[hong_kong.lastindex or 0]):04}.HK"
    match = _A_SHARE.fullmatch(plain)
    if match:
        code = match["code"].zfill(6)
        marks = [mark for mark in (match["before"], match["after"]) if mark]
        if not marks:
            return _exchange_of(code) + code
        # Zeros are lost only from a bare number, so SSE 50 is no ticker.
        if len(marks) == 1 and marks[0] in _EXCHANGES and (len(match["code"]) == 6 or match["after"]):
            return _EXCHANGES[marks[0]] + code
    return _FOREIGN_AFFIX.sub("", plain)


def is_a_share(symbol: str) -> bool:
    """Whether a canonical symbol is listed in Shanghai, Shenzhen or Beijing."""
    return _CANONICAL_A_SHARE.fullmatch(symbol) is not None


def is_fund(symbol: str) -> bool:
    """Whether a canonical symbol is a fund that is listed in Shanghai or Shenzhen."""
    return is_a_share(symbol) and symbol.startswith(("SH5", "SZ15", "SZ16", "SZ18"))


def board_of(symbol: str) -> str:
    """The board that sets a canonical symbol's price limit and lot size; empty outside the A-share market."""
    if not is_a_share(symbol):
        return ""
    if symbol.startswith("BJ"):
        return "beijing"
    if symbol.startswith(_GROWTH_FUNDS):
        return "growth-fund"
    if symbol.startswith("SH"):
        return "star" if symbol[2:5] in ("688", "689") else "sh-main"
    return "chinext" if symbol[2:5] in ("300", "301", "302") else "sz-main"


def _exchange_of(code: str) -> str:
    if code.startswith(("4", "8", "92")):
        return "BJ"
    return "SH" if code.startswith(("5", "6", "9")) else "SZ"
