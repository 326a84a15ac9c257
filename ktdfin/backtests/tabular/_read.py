"""From a user's table, or a folder or zip archive of tables, to a backtest of the days asked for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, Caveat, Passage, fill_table, with_notes
from ktdfin.backtests._books import rebuild_account
from ktdfin.backtests.tabular._decisions import read_decisions
from ktdfin.backtests.tabular._folders import open_folder, stem_of, tables_in
from ktdfin.backtests.tabular._layouts import OWN_LAYOUT
from ktdfin.backtests.tabular._nav import compare_values, read_nav
from ktdfin.backtests.tabular._open import open_sheet
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._positions import read_holdings, read_weights
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.backtests.tabular._symbols import name_in, plain_name, symbol_of, symbols_by_name
from ktdfin.backtests.tabular._trades import read_trades
from ktdfin.backtests.tabular._unused import note_unused
from ktdfin.errors import DataError
from ktdfin.market import DAY, Market, is_a_share, renamed_symbols
from ktdfin.tables import shown
from ktdfin.wording import Text, say

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series

_READERS = {
    "trades": read_trades,
    "holdings": read_holdings,
    "weights": read_weights,
    "ratings": read_decisions,
    "nav": read_nav,
}
_READ_AS = {
    "trades": say("trades"),
    "holdings": say("holdings"),
    "weights": say("target weights"),
    "ratings": say("ratings"),
    "nav": say("a NAV series"),
}
_LONGEST_CLOSURE = 10  # days

_CHINESE = re.compile(r"[\u4e00-\u9fff]")


def open_tables(source: TableSource, options: ReadOptions, market: Market | None = None) -> list[Sheet]:
    """A sheet for each backtest, with its columns and its kind. Of a folder's tables, the most detailed one is read."""
    if isinstance(source, pd.Series):
        source = source.to_frame("Series" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return [open_sheet(source, "backtest", options, market)]
    path = Path(source)
    tree = tables_in(path)
    if tree is None:
        sheets = [open_sheet(path, stem_of(path), options, market)]
    else:
        sheets = open_folder(path, tree, options, market)
    accounts = []
    for sheet in sheets:
        prefix = f"{sheet.name}/" if len(sheets) > 1 else ""
        for account in (sheet, *sheet.peers):
            if account.table.account:
                account.name = prefix + account.table.account
            accounts.append(account)
    return accounts


def table_backtest(sheet: Sheet, market: Market | None, options: ReadOptions) -> Backtest:
    """The backtest, with every assumption that its reading took."""
    first, last = sheet.span
    if market and (first > market.days[-1] or last < market.days[0]):
        raise DataError(
            f"{sheet.table.name} runs from {first} to {last}, and {market.name} from "
            f"{market.days[0]} to {market.days[-1]}. Pass a `--market` that covers the backtest."
        )
    if options.fill and sheet.kind in ("holdings", "nav"):
        sheet.note(say("--fill does not apply to this kind of table."))
    if market:
        check_names(sheet, market)
        _note_renamed(sheet, market)
    if options.cash is None and sheet.kind != "nav":
        options = replace(options, cash=_stated_capital(sheet))
    backtest = _READERS[sheet.kind](sheet, market, options)
    backtest = replace(backtest, contradictions=tuple(sheet.contradictions))
    note_unused(sheet, options)
    if sheet.kind == "nav":
        compare_values(sheet, sheet, sheet.companions)
    backtest = cut(backtest, *_span(sheet, backtest, options))
    if market and sheet.kind in ("holdings", "nav"):
        backtest = replace(backtest, start=market.days[np.searchsorted(market.days, backtest.start)])
    return with_notes(backtest, _how_it_is_read(sheet, options), *sheet.table.notes, *sheet.notes)


def _stated_capital(sheet: Sheet) -> float | None:
    """The one amount that a column or a key such as initial_cash gives."""
    stated = sheet.one_amount("capital")
    if stated is None:
        return None
    capital, _, header = stated
    sheet.note(say("The starting cash is taken from {header}.", header=shown(header)))
    return capital


def _how_it_is_read(sheet: Sheet, options: ReadOptions) -> Text:
    file = sheet.table.name
    kind = _READ_AS[sheet.kind]
    if sheet.layout is not OWN_LAYOUT:
        return say("{file} is read as {kind} in the layout of {maker}.", file=file, kind=kind, maker=sheet.layout.maker)
    if options.kind:
        return say("{file} is read as {kind}.", file=file, kind=kind)
    return say("{file} is read as {kind}; --kind says otherwise.", file=file, kind=kind)


def _note_renamed(sheet: Sheet, market: Market) -> None:
    written = sheet.table.categories("symbol")[1] if sheet.table.has("symbol") else sheet.tickers
    others = [symbol for text in written if (symbol := symbol_of(text, None)) and symbol not in market.columns]
    pairs = [f"{other} = {renamed_symbols(market)[other]}" for other in others if other in renamed_symbols(market)]
    if pairs:
        sheet.note(
            Caveat(say("These tickers were renamed, and are one security: {names}.", names=some(pairs)), doubt=False)
        )


def _span(sheet: Sheet, backtest: Backtest, options: ReadOptions) -> tuple[np.datetime64, np.datetime64]:
    market = backtest.market
    # Holdings earn nothing before their first close, and the benchmark must not either.
    own = backtest.start + (1 if sheet.kind == "holdings" and market else 0) * DAY
    start = own if options.start is None else options.start
    end = backtest.end if options.end is None else options.end
    if sheet.kind == "nav":
        start = max(start, own)
        end = min(end, backtest.end)
    elif start > own:
        sheet.note(say("The audit starts on {day}, from the account that the earlier rows leave.", day=start))
    if options.end is None:
        sheet.note(say("The audit ends with the file’s last trade or date, {day}. --end changes that.", day=end))
    if market:
        first = market.days[0]
        last = market.days[-1]
        # The first bar has no previous close to value earlier holdings with.
        if start < first - (0 if own < first else _LONGEST_CLOSURE) * DAY or (start <= first and own < first):
            start = market.days[min(1, len(market.days) - 1)] if own < first else first
            sheet.note(say("The prices begin on {day}, so the days before it are not audited.", day=first))
        if end > last:
            end = last
            sheet.note(say("The prices end on {day}, so the days after it are not audited.", day=last))
    if end < start or (market and not market.periods(start, end)):
        raise DataError(
            f"{sheet.table.name} leaves no trading day to audit from {start} to {end}. Its dates run from "
            f"{sheet.days.min()} to {sheet.days.max()}. Pass a later `--end`, or check `--start`."
        )
    return start, end


def check_names(sheet: Sheet, market: Market) -> None:
    """Doubt a code whose name is another company's. If the code has also lost digits, it is refused.

    Companies change their names, so one that the market has never heard of is only noted.
    """
    table = sheet.table
    if not table.has("symbol"):
        return
    codes, texts = table.categories("symbol")
    name_codes, names = table.categories("name") if table.has("name") else (codes, [name_in(text) for text in texts])
    if not any(names):
        return
    symbols = sheet.symbols(market)
    _, firsts = np.unique(codes * len(names) + name_codes, return_index=True)
    renamed = []
    for row in np.sort(firsts).tolist():
        symbol = symbols[row]
        name = plain_name(names[name_codes[row]])
        if not name or symbol not in market.columns:
            continue
        security = market.securities[market.columns[symbol]]
        own = [plain_name(each) for each in (security.name, security.name_en, *security.former_names) if each]
        # A name is cut short on days when it carries a mark such as XD.
        if not own or any(each.startswith(name) for each in own):
            continue
        other = symbols_by_name(market).get(name)
        shares_nothing = bool(_CHINESE.search(name) and _CHINESE.search(own[0])) and set(name).isdisjoint("".join(own))
        text = texts[codes[row]]
        if (other or shares_nothing) and is_a_share(symbol_of(text, None)) and re.fullmatch(r"\d{1,5}", text):
            raise DataError(
                f"{table.where(row)}: the code {shown(text)} would be {symbol}, which is {shown(security.name)} and "
                f"not {shown(name)}. Write the code in full, as in 002601 or, for Hong Kong, 02601."
            )
        if other:
            note = say(
                "{where} calls {symbol} {name}, which is the name of {other}. It is priced by its code.",
                where=table.where(row),
                symbol=symbol,
                name=shown(name),
                other=other,
            )
            sheet.note(Caveat(note, say("Correct the code or the name.")))
            return
        if shares_nothing:
            renamed.append(f"{symbol} {name}")
    if renamed:
        note = say("The market knows these codes by other names: {names}.", names=some(renamed))
        sheet.note(Caveat(note, say("Correct the code or the name."), doubt=False))


def cut(backtest: Backtest, start: np.datetime64, end: np.datetime64) -> Backtest:
    """What happened before `start` becomes the opening cash and holdings. What happened after `end` is dropped."""

    def within(table: pd.DataFrame | None, since: np.datetime64 | None, column: str = "time") -> pd.DataFrame | None:
        if table is None:
            return None
        days = table[column].to_numpy().astype("datetime64[D]")
        return table[(days <= end) & (days >= since if since is not None else True)].reset_index(drop=True)

    fills = within(backtest.fills, start)
    changes = within(backtest.adjustments, start)
    cash = backtest.cash
    opening = dict(backtest.opening)
    stated = backtest.valuations
    if backtest.basis == "nav" and stated is not None:
        earlier = stated[stated["time"] < start]
        if len(earlier):
            cash = float(earlier["equity"].iloc[-1])
            start = np.datetime64(earlier["time"].iloc[-1], "D") + DAY
    elif backtest.market and _begins_before(backtest, start):
        cash, opening, unpriced = _state_before(backtest, start)
        fills = pd.concat([unpriced, fills], ignore_index=True) if len(unpriced) else fills
    return replace(
        backtest,
        start=start,
        end=end,
        cash=cash,
        opening=opening,
        fills=fills,
        adjustments=changes,
        contradictions=tuple(each for each in backtest.contradictions if start <= each.time < end + DAY),
        valuations=within(backtest.valuations, start),
        steps=within(backtest.steps, _decided_from(backtest, start)),
        ratings=within(backtest.ratings, _decided_from(backtest, start), "date"),
        passages=partial(_passages, backtest.passages, _decided_from(backtest, start), end),
    )


def _decided_from(backtest: Backtest, start: np.datetime64) -> np.datetime64 | None:
    """The decision that opens a backtest may be dated before its first day."""
    return start if start > backtest.start + DAY else None


def _begins_before(backtest: Backtest, start: np.datetime64) -> bool:
    earlier = (bool((table["time"] < start).any()) for table in (backtest.fills, backtest.adjustments))
    return bool(backtest.opening) or any(earlier)


def _state_before(backtest: Backtest, start: np.datetime64) -> tuple[float, dict[str, float], pd.DataFrame]:
    """Cash and shares before `start`. A holding that the market cannot value is bought again at its last price."""
    assert backtest.market is not None
    fills, changes = (table[table["time"] < start] for table in (backtest.fills, backtest.adjustments))
    before = replace(backtest, end=start - DAY, fills=fills, adjustments=changes)
    if backtest.market.periods(before.start, before.end):
        books = rebuild_account(before)
        cash = float(books.cash[-1])
        shares = pd.Series(books.shares[-1], books.symbols)
    else:
        cash = backtest.cash + changes["cash"].sum() - (fills["quantity"] * fills["price"] + fills["fee"]).sum()
        moves = [
            pd.Series(backtest.opening, dtype=float),
            *(t.set_index("symbol")["quantity"] for t in (fills, changes)),
        ]
        shares = pd.concat(moves).groupby(level=0).sum()
    shares = shares[shares.abs() > 1e-9]
    last = fills.groupby("symbol")[["price", "where"]].last()
    last = last[last.index.isin(shares.index) & ~last.index.isin(backtest.market.symbols)]
    again = fill_table(last.assign(time=start, quantity=shares.reindex(last.index)).reset_index())
    return float(cash + (again["quantity"] * again["price"]).sum()), shares.drop(last.index).to_dict(), again


def _passages(
    source: Callable[[], Iterable[Passage]], start: np.datetime64 | None, end: np.datetime64
) -> Iterator[Passage]:
    return (each for each in source() if each.time < end + DAY and (start is None or each.time >= start))
