"""From paths, tables and objects to backtests, each counted once and under a name of its own."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ktdfin.backtests import Backtest, Caveat, Note, with_notes
from ktdfin.backtests.tabular import ReadOptions, Sheet, TableSource, open_tables, table_backtest
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market, fetch_command, fetch_market, find_fetched, with_rules
from ktdfin.storage import is_run_folder
from ktdfin.systems import read_system, unpacked_run
from ktdfin.wording import say

Source: TypeAlias = TableSource | Backtest

_FEWEST_FOR_FACTORS = 10


def read_sources(
    sources: Source | Iterable[Source], market: Market | None, options: ReadOptions, fetch: bool = False
) -> list[Backtest]:
    single = isinstance(sources, str | os.PathLike | pd.DataFrame | pd.Series | Backtest)
    given = list(sources) if isinstance(sources, Iterable) and not single else [sources]
    if not given:
        raise UsageError("There is nothing to audit. Give a path, a DataFrame or a backtest.")
    read = []
    for source in given:
        if isinstance(source, Backtest):
            read.append(("", [source]))
        elif isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            read.append((os.path.realpath(path), _read_path(path, market, options, fetch)))
        elif isinstance(source, pd.DataFrame | pd.Series):
            read.append(("", _read_table(source, market, options, fetch)))
        else:
            raise UsageError(f"A backtest must be a path, a DataFrame or a Backtest, not {type(source).__name__}.")
    if any(value is not None for value in (options.start, options.end, options.cash)):
        fixed = [isinstance(source, Backtest) or each[0].served for source, (_, each) in zip(given, read, strict=True)]
        if all(fixed):
            raise UsageError(
                "`--start`, `--end` and `--cash` apply to other systems' files, and a "
                "run has its own. To audit a part of one, export its trades with `ktdfin export` and audit those."
            )
        whole = say("--start, --end and --cash do not apply to this run, which is audited whole.")
        read = [(path, _noted(each, whole) if own else each) for (path, each), own in zip(read, fixed, strict=True)]
    return _told_apart(_once(read))


def _read_path(path: Path, market: Market | None, options: ReadOptions, fetch: bool) -> list[Backtest]:
    if not os.path.exists(path):  # noqa: PTH110  Path.exists raises on a long name.
        raise DataError(f"There is no file or folder {path}. Check the path.")
    if (path / "verify.json").is_file():
        raise UsageError(f"{path} holds the runs of `ktdfin verify`. Give that folder to `ktdfin audit`.")
    if path.is_dir() and is_run_folder(path):
        from ktdfin.runner import RunFolder, read_run

        return read_run(RunFolder(path), market)

    unpacked = None if options.kind else unpacked_run(path)

    def system(prices: Market | None) -> list[Backtest]:
        prices = prices and with_rules(prices, options.rules)
        return read_system(unpacked or path, prices, options.start, options.end, options.cash)

    found = [] if options.kind else system(market)
    if not found:
        return _read_table(path, market, options, fetch)
    if any(each.market for each in found):
        return found
    tables = [table for each in found for table in (each.fills, each.ratings) if table is not None]
    symbols = {symbol for table in tables for symbol in table["symbol"]}
    start = min(each.start for each in found)
    end = max(each.end for each in found)
    return _with_prices(lambda prices: system(prices) if prices else found, symbols, start, end, fetch)


def _read_table(source: TableSource, market: Market | None, options: ReadOptions, fetch: bool) -> list[Backtest]:
    sheets = open_tables(source, options, market)
    return [backtest for sheet in sheets for backtest in _read_sheet(sheet, market, options, fetch)]


def _read_sheet(sheet: Sheet, market: Market | None, options: ReadOptions, fetch: bool) -> list[Backtest]:
    tables = [] if sheet.kind == "nav" else [sheet, *sheet.parts]
    symbols = {symbol for table in tables for symbol in set(table.symbols(market))} - {""}

    def read(prices: Market | None) -> list[Backtest]:
        return [table_backtest(sheet, prices and with_rules(prices, options.rules), options)]

    if market and (not symbols or symbols & market.columns.keys()):
        return read(market)
    if market:
        sheet.note(say("{market} has none of the file’s symbols, so it is not used.", market=market.name))
    first, last = sheet.span
    start = first if options.start is None else min(options.start, first)
    return _with_prices(read, symbols, start, last if options.end is None else options.end, fetch)


def _with_prices(
    read: Callable[[Market | None], list[Backtest]],
    symbols: set[str],
    start: np.datetime64,
    end: np.datetime64,
    fetch: bool,
) -> list[Backtest]:
    """Read on prices fetched for these symbols, now or earlier; failing that, say how to fetch them."""
    lacking = say("No prices are at hand, so what needs them is untested.")
    if not symbols:
        if fetch:
            raise UsageError("The backtest names no symbols for `--fetch`. Pass the `--market` that it traded in.")
        index = say("Pass the --market that it traded in, such as csi300 after: ktdfin data fetch csi300")
        return _noted(read(None), Caveat(lacking, index))
    wanted = sorted(symbols), start, end
    market = fetch_market(*wanted) if fetch else find_fetched(*wanted)
    if market is None:
        try:
            remedy = say("Pass --market, or --fetch, or audit again after: {command}", command=fetch_command(*wanted))
        except UsageError:
            remedy = say("Pass --market with a file of bars; these symbols cannot be fetched.")
        return _noted(read(None), Caveat(lacking, remedy))
    own = say("Prices were fetched for the backtest’s own symbols, so selection is measured among those alone.")
    wider = say("Pass the universe that it chose from as --market, such as csi300.")
    return _noted(read(market), Caveat(own, wider, doubt=len(market.symbols) >= _FEWEST_FOR_FACTORS))


def _noted(backtests: Sequence[Backtest], note: Note) -> list[Backtest]:
    return [with_notes(backtest, note) for backtest in backtests]


def _once(read: list[tuple[str, list[Backtest]]]) -> list[tuple[str, list[Backtest]]]:
    """Without the backtests that an earlier source gave too: the same path twice, a copy, or a folder and its part."""
    names = Counter(backtest.name for _, backtests in read for backtest in backtests)
    seen: dict[Hashable, tuple[int, int]] = {}
    kept: list[tuple[str, list[Backtest]]] = []
    again = say("The same backtest was given more than once, and counts once.")
    for at, (path, backtests) in enumerate(read):
        kept.append((path, []))
        for backtest in backtests:
            source, position = seen.setdefault(
                _content(backtest) if names[backtest.name] > 1 else backtest.name, (at, len(kept[at][1]))
            )
            if source == at:
                kept[at][1].append(backtest)
            else:
                kept[source][1][position] = _noted([kept[source][1][position]], again)[0]
    return [pair for pair in kept if pair[1]]


def _content(backtest: Backtest) -> Hashable:
    tables = (backtest.fills, backtest.valuations, backtest.ratings, backtest.steps)
    digests = (
        None if table is None else int(pd.util.hash_pandas_object(table.drop(columns="where", errors="ignore")).sum())
        for table in tables
    )
    market = backtest.market and backtest.market.name
    return backtest.name, market, backtest.start, backtest.end, str(backtest.cash), *backtest.opening.items(), *digests


def _told_apart(read: list[tuple[str, list[Backtest]]]) -> list[Backtest]:
    """Sources share an agent only as different episodes of one grid, or as objects that the caller named so."""
    sources: dict[str, dict[int, list[Backtest]]] = {}
    for at, (_, backtests) in enumerate(read):
        for backtest in backtests:
            sources.setdefault(backtest.agent, {}).setdefault(at, []).append(backtest)
    result = []
    for agent, parts in sources.items():
        backtests = [each for part in parts.values() for each in part]
        names = Counter(name for part in parts.values() for name in {each.name for each in part})
        objects = not any(read[at][0] for at in parts)
        if len(parts) == 1 or (
            max(names.values()) == 1 and (objects or all(backtest.arm.mask for backtest in backtests))
        ):
            pooled = say("Episodes from several folders name one agent, and share its verdict.")
            result += backtests if len(parts) == 1 or objects else _noted(backtests, pooled)
        elif objects:
            met: Counter[str] = Counter()
            for each in backtests:
                met[each.name] += 1
                result.append(_renamed(each, f"{agent} ({met[each.name]})"))
        else:
            for label, part in zip(_labels([read[at][0] for at in parts], agent), parts.values(), strict=True):
                result += [_renamed(each, label) for each in part]
    return result


def _renamed(backtest: Backtest, agent: str) -> Backtest:
    name = backtest.name.replace(backtest.agent, agent, 1) if backtest.agent in backtest.name else backtest.name
    return replace(backtest, agent=agent, name=name)


def _labels(paths: list[str], agent: str) -> list[str]:
    """The shortest ends of these paths that differ."""
    parts = [Path(path).parts for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        ends = ["/".join(each[-depth:]) for each in parts]
        if len(set(ends)) == len(ends):
            return [end if agent in end else f"{agent} ({end})" if end else agent for end in ends]
    return [f"{agent} ({number})" for number in range(1, len(paths) + 1)]
