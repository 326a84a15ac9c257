"""What is to be fetched, and the command that asks for it."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market._indices import INDICES, Index, is_index
from ktdfin.market._rules import CRYPTO, rules_for
from ktdfin.market._symbols import canonical_symbol, is_a_share
from ktdfin.market._windows import parse_day

FETCHABLE = ("csi300", "csi500", "sse50", "sp500", "nasdaq100", "dow30")
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
MAX_SYMBOLS = 10_000
_US_TICKER = re.compile(r"[A-Z]{1,5}(?:[.-][A-C])?")

Day = str | date | np.datetime64
Wanted = str | Iterable[str]


@dataclass(frozen=True)
class FetchRequest:
    """An index's members, or the `symbols` if there are any. Days are ISO dates, and empty when left open."""

    name: str
    index: Index
    symbols: tuple[str, ...]
    start: str
    end: str

    @property
    def chinese(self) -> bool:
        return not self.index.code.startswith(".")


def parse_request(
    what: Wanted, start: Day | None = None, end: Day | None = None, name: str | None = None
) -> FetchRequest:
    first, last = (
        "" if day is None else str(parse_day(day, f"`{flag}`")) for day, flag in ((start, "--start"), (end, "--end"))
    )
    if first and last and last < first:
        raise UsageError(f"`--end` {last} is before `--start` {first}. Swap them.")
    words = [
        word for part in ([what] if isinstance(what, str) else what) for word in re.split(r"[,，\s]+", part) if word
    ]
    if name is not None and (not NAME.fullmatch(name) or name in (*FETCHABLE, "simulated")):
        advice = "Choose a new name of lower-case letters, digits, - and _."
        raise UsageError(f"`--name` cannot be {name!r}. {advice}")
    if len(words) == 1 and words[0].lower() in FETCHABLE:
        key = words[0].lower()
        return FetchRequest(name or key, INDICES[key], (), first, last)
    symbols = tuple(sorted({canonical_symbol(word) for word in words}))
    if not 0 < len(symbols) <= MAX_SYMBOLS:
        raise UsageError(f"Name one of {', '.join(FETCHABLE)}, or from 1 to {MAX_SYMBOLS:,} symbols.")
    if rules_for(symbols) is CRYPTO:
        raise UsageError("The sources have no price history for crypto. Give `--market` a file of bars.")
    for symbol in symbols:
        if is_index(symbol) or not (is_a_share(symbol) or _US_TICKER.fullmatch(symbol)):
            raise UsageError(
                f"Cannot fetch {symbol[:40]!r}. Name one of {', '.join(FETCHABLE)}, or A-share or US stocks such as "
                f"600519.SH or AAPL. For anything else, give `--market` a file of bars."
            )
    chinese = [is_a_share(symbol) for symbol in symbols]
    if any(chinese) and not all(chinese):
        raise UsageError(
            "A-shares and US stocks trade on different days, so they cannot be one market. Fetch them apart."
        )
    digest = hashlib.sha256(" ".join((*symbols, first, last)).encode()).hexdigest()[:8]
    benchmark = INDICES["csi300" if all(chinese) else "sp500"]
    return FetchRequest(name or f"symbols-{digest}", benchmark, symbols, first, last)


def fetch_command(what: Wanted, start: Day | None = None, end: Day | None = None) -> str:
    """The command that fetches an index or these symbols, safe to paste into any shell.

    Raises `UsageError`, with advice, for symbols that cannot be fetched.

    Examples
    --------
    >>> fetch_command(["600519.SH", "000001"], "2025-10-09", "2025-11-19")
    'ktdfin data fetch SH600519,SZ000001 --start 2025-10-09 --end 2025-11-19'
    """
    request = parse_request(what, start, end)
    options = [f"--{flag} {day}" for flag, day in (("start", request.start), ("end", request.end)) if day]
    return " ".join(["ktdfin data fetch", ",".join(request.symbols) or request.index.key, *options])
