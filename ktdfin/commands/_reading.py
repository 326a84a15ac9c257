"""Reading backtests, and the options for it and for tables, which most commands share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from ktdfin.commands._command import Values
from ktdfin.commands._flags import Day, Flag, described_flag
from ktdfin.commands._shared import values_of
from ktdfin.errors import DataError, UsageError

if TYPE_CHECKING:
    from ktdfin.backtests import Backtest
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._sources import Source
    from ktdfin.market import Market, RulesSource
    from ktdfin.tables import TableOptions


class TableKeywords(TypedDict, total=False):
    """What cannot always be guessed about a table. `read_backtest` describes each."""

    columns: Mapping[str, str] | None
    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal[".", ","] | None
    encoding: str | None
    sheet: str | int | None


class ReadingKeywords(TableKeywords, total=False):
    """The options of `read_backtest`, which describes each."""

    fetch: bool
    start: Day | None
    end: Day | None
    cash: float | None
    fill: str | None
    kind: str | None
    opening: str | Mapping[str, float] | None
    symbol: str | None
    ignore: Sequence[str] | None
    rules: RulesSource | None


def read_backtest(source: Source, market: MarketSource | None = None, **options: Unpack[ReadingKeywords]) -> Backtest:
    """Read one backtest. Its `assumptions` list every choice that the reading took.

    Parameters
    ----------
    source
        A file or DataFrame of trades, holdings, target weights, ratings or NAV, or another system's run.
    market
        The prices. Without them, those that come with the run or were fetched for it are used, if any.
    fetch : bool
        Download the prices of the backtest's symbols when none are at hand.

        Nothing else uses the network.
    start
        The first day to audit. Earlier rows make the opening account.
    end
        The last day to audit. By default the file's last trade or date.
    cash : float
        The capital at the file's beginning.
    fill : {"next-open", "open", "close"}
        When weights and ratings are traded (by default at the next open), and trades without a price (at the close).
    kind : {"trades", "holdings", "weights", "ratings", "nav"}
        What the table holds, where its headers and numbers leave that open.
    opening : "sold", "none" or mapping
        The shares held before the first trade: those ``sold`` but never bought, ``none``, or a number for each symbol.
    symbol : str
        The one security of a table that has no column of symbols.
    ignore : sequence of str
        The headers of columns to leave unread.
    rules : Rules or str
        The trading rules (``a-share``, ``us``, ``crypto`` or ``none``) and changes to them, as in
        ``a-share,fee=3bp,slippage=0.1%``. By default they are those of the market that the symbols belong to.
    columns : mapping
        By its role, the header of each column that is not recognised.
    date_order : {"dmy", "mdy"}
        How to read 01/02/2024.
    decimal : {".", ","}
        The decimal mark.
    encoding : str
        The text's encoding, such as ``gbk``.
    sheet : str or int
        A workbook's sheet, by name or number.

    Returns
    -------
    Backtest
        Its `fills`, starting `cash` and `market`. `to_frame()` gives the trades.

    Examples
    --------
    >>> import pandas as pd
    >>> trades = pd.DataFrame({"date": ["2025-03-03"], "symbol": "600519", "side": "buy", "quantity": 100, "price": 9})
    >>> read_backtest(trades, cash=10_000).fills["symbol"].tolist()
    ['SH600519']
    """
    found = read_backtests(source, market, **options)
    if len(found) != 1:
        raise UsageError(f"That is {len(found):,} backtests, not one. Use read_backtests, which gives a list.")
    return found[0]


def read_backtests(
    sources: Source | Iterable[Source], market: MarketSource | None = None, **options: Unpack[ReadingKeywords]
) -> list[Backtest]:
    """Every backtest in these sources, such as each episode of a run. The options are those of `read_backtest`.

    Returns
    -------
    list of Backtest
        Each under a name of its own. One that is given twice is there once.
    """
    from ktdfin.backtests.tabular import ReadOptions
    from ktdfin.commands._sources import read_sources
    from ktdfin.market import parse_day

    unknown = [name for name in options if name not in ReadingKeywords.__annotations__]
    if unknown:
        raise UsageError(
            f"There is no option {unknown[0]!r}. Reading takes {', '.join(ReadingKeywords.__annotations__)}."
        )
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    start, end = (parse_day(given[name], f"`--{name}`") if name in given else None for name in ("start", "end"))
    ignore = given.get("ignore", ())
    reading = ReadOptions(
        start=start,
        end=end,
        table=table_options(given),
        ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore),
        **{name: given.get(name) for name in ("kind", "cash", "fill", "opening", "symbol", "rules")},
    )
    backtests = read_sources(sources, read_prices(market, given), reading, given.get("fetch", False))
    return backtests if reading.rules is None else _under_rules(backtests, reading.rules)


def _under_rules(backtests: Sequence[Backtest], stated: RulesSource) -> list[Backtest]:
    """Give the stated rules also to backtests that came with prices of their own, or with none."""
    from ktdfin.auditing import rules_of
    from ktdfin.market import stated_rules, with_rules

    if any(backtest.served for backtest in backtests):
        raise UsageError(
            "`--rules` applies to other systems' files, and a run has its own. To audit one under other "
            "rules, export its trades with `ktdfin export` and audit those."
        )
    restated = cache(lambda market: market and with_rules(market, stated))
    return [
        replace(backtest, market=restated(backtest.market), rules=stated_rules(stated, rules_of(backtest)))
        for backtest in backtests
    ]


def table_options(options: Mapping[str, Any]) -> TableOptions:
    from ktdfin.tables import TableOptions

    named = {name: options[name] for name in ("columns", "date_order", "decimal", "encoding") if options.get(name)}
    return TableOptions(**named, sheet=None if options.get("sheet") is None else str(options["sheet"]))


def read_prices(market: MarketSource | None, options: Mapping[str, Any]) -> Market | None:
    """The table options describe the backtest's file. The market's gets them only if it cannot be read without."""
    from ktdfin.commands._market import load_market
    from ktdfin.market import with_rules
    from ktdfin.tables import TableOptions

    if market is None:
        return None
    try:
        prices = load_market(market)
    except DataError:
        table = table_options(options)
        if table == TableOptions():
            raise
        prices = load_market(market, table)
    return with_rules(prices, options.get("rules"))


def market_from(source: str | None, extra: Values) -> str | Market | None:
    """The market as the table flags describe it. Without any, its name is left for the function to load."""
    from ktdfin.commands._market import load_market

    if source is None or not any(values_of(TABLE, extra).values()):
        return source
    return load_market(source, table_options(extra))


def _parse_columns(texts: list[str], flag: str) -> dict[str, str]:
    return _parse_pairs(",".join(texts), flag) if texts else {}


def _parse_opening(text: str, flag: str) -> str | dict[str, float]:
    if "=" not in text:
        return text
    return {symbol: _parse_number(shares, flag) for symbol, shares in _parse_pairs(text, flag).items()}


def _parse_pairs(text: str, flag: str) -> dict[str, str]:
    """A comma starts a new pair only before a name and its equals sign, since a header may hold commas."""
    pairs = [part.partition("=") for part in re.split(r"[,，](?=[^,，=]*=)", text)]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise UsageError(f"{flag} is {text!r}. Give pairs such as NAME=VALUE,NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _parse_number(text: str, flag: str) -> float:
    try:
        return float(text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", text) else text)
    except ValueError:
        raise UsageError(f"{flag} has {text!r}, which is no number. Write it like 1000000 or 1e6.") from None


_CHANGES: dict[str, Values] = {
    "cash": {"kind": str, "metavar": "AMOUNT", "parse": _parse_number},
    "columns": {"metavar": "ROLE=HEADER,...", "repeated": True, "parse": _parse_columns},
    "ignore": {"metavar": "HEADER", "repeated": True},
    "opening": {"metavar": "sold|none|SYMBOL=SHARES,...", "parse": _parse_opening},
    "rules": {"metavar": "NAME,SETTING=VALUE,..."},
}


def _flags(keywords: type, heading: str) -> dict[str, Flag]:
    flags = {}
    for keyword, annotation in keywords.__annotations__.items():
        flag = described_flag(read_backtest, keyword, annotation.__forward_arg__)
        flags[keyword] = replace(flag, heading=heading, **_CHANGES.get(keyword, {}))
    return flags


_TABLE = _flags(TableKeywords, "Tables that cannot be guessed")

TABLE = tuple(_TABLE.values())
READING = tuple((_flags(ReadingKeywords, "What a backtest's file leaves unsaid") | _TABLE).values())
