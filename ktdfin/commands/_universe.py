"""What the user says that an agent chose from."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from ktdfin.backtests import Backtest, Universe
from ktdfin.errors import UsageError
from ktdfin.market import Market, Window, canonical_symbol, renamed_symbols
from ktdfin.market.files import read_symbols
from ktdfin.options import split_list
from ktdfin.tables import TABLE_SUFFIXES

UniverseSource: TypeAlias = str | os.PathLike[str] | Iterable[str]

_NAMED = 5
_COUNT = re.compile(r"0|-?[1-9]\d{0,4}")  # Six digits, or a leading zero, are a ticker.


def read_universe(source: UniverseSource) -> Universe:
    """From ``members``, symbols as a list or as comma-separated text, or a file of symbols."""
    if isinstance(source, str) and source.strip().lower() == "members":
        return "members"
    if isinstance(source, os.PathLike) or (isinstance(source, str) and source.lower().endswith(TABLE_SUFFIXES)):
        spellings = read_symbols(Path(source).expanduser())
    elif isinstance(source, Iterable):
        spellings = split_list(source if isinstance(source, str) else list(source))
    else:
        spellings = []
    if not spellings:
        raise UsageError(
            f"`--universe` is {source!r}. Give members, symbols separated by commas, or a file of symbols."
        )
    return tuple(sorted({canonical_symbol(spelling) for spelling in spellings}))


def read_offer(source: int | UniverseSource | None, market: Market) -> int | tuple[str, ...] | None:
    """What a run offers its agent: so many of the largest members, these symbols, or with None every member."""
    if source is None:
        return None
    if isinstance(source, Integral) or (isinstance(source, str) and _COUNT.fullmatch(source.strip())):
        return int(source)
    listed = read_universe(source)  # type: ignore[arg-type]
    if not isinstance(listed, tuple):
        return None
    return as_listed(listed, market)


def check_traded(universe: tuple[str, ...], market: Market, window: Window) -> None:
    traded = market.traded[market.periods(window.start, window.end)]
    idle = [symbol for symbol in universe if not traded[:, market.columns[symbol]].any()]
    if idle:
        raise UsageError(
            f"{market.name} has no bar of {idle[0]} from {window.start} to {window.end}. Take it out of `--universe`."
        )


def as_listed(universe: tuple[str, ...], market: Market) -> tuple[str, ...]:
    """The universe under the market's own symbols, such as META for FB. A stock that it lacks is refused."""
    listed = _under_own_symbols(universe, market)
    unknown = [symbol for symbol in listed if symbol not in market.columns]
    if unknown:
        raise UsageError(
            f"`--universe` has {len(unknown):,} symbols that {market.name} lacks, such as "
            f"{', '.join(unknown[:_NAMED])}. Correct them, or give a `--market` that has them."
        )
    return listed


def _under_own_symbols(universe: tuple[str, ...], market: Market) -> tuple[str, ...]:
    if set(universe) <= market.columns.keys():
        return universe
    renamed = renamed_symbols(market)
    return tuple(sorted({renamed.get(symbol, symbol) for symbol in universe}))


def with_universe(backtest: Backtest, universe: Universe) -> Backtest:
    """The backtest with the universe that the user states, unless it knows its own."""
    twin = backtest.arm.twin
    if backtest.universe is not None:
        return backtest
    if twin and isinstance(universe, tuple):
        universe = _under_own_symbols(universe, twin.real)
        universe = tuple(sorted(twin.key.labels[symbol] for symbol in universe if symbol in twin.key.labels))
    if isinstance(universe, tuple):
        if backtest.market:
            universe = as_listed(universe, backtest.market)
        outside = sorted(set(backtest.fills["symbol"].unique()) - set(universe))
        if outside:
            raise UsageError(
                f"{backtest.name} trades {', '.join(outside[:_NAMED])}, which `--universe` lacks. Give all "
                "the stocks that the agent could choose from."
            )
    return replace(backtest, universe=universe)
