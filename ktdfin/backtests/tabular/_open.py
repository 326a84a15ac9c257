"""From one table to a sheet: its layout, its columns' roles and its kind."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Caveat
from ktdfin.backtests.tabular._actions import RowAction, action_of
from ktdfin.backtests.tabular._decisions import holds_ratings
from ktdfin.backtests.tabular._headers import NAV_ROLES, ROLES, TOTAL_NAMES, WIDE_ROLES
from ktdfin.backtests.tabular._kind import kind_of, kinds_named, rank_of_list
from ktdfin.backtests.tabular._layouts import LAYOUTS, OWN_LAYOUT, Layout, matching
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._reshape import RESHAPERS
from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.backtests.tabular._symbols import is_ticker, looks_like_ticker, symbol_of, symbols_in_name
from ktdfin.backtests.tabular._unused import refuse_unread_symbols
from ktdfin.errors import DataError, NoRowsError, UsageError
from ktdfin.market import Market, rules_for
from ktdfin.tables import Hints, Table, TableOptions, Unpacked, is_date, listed, read_table, shown
from ktdfin.wording import say

_NO_TICKERS = frozenset(["DATE", "TIME", "CASH", "NAV", "INDEX", *TOTAL_NAMES])
_SAMPLE = 2_000  # rows
_NO_SYMBOL = ("0", "Close", "close")  # what vectorbt calls the only column of a Series
_USUAL_HEADERS = frozenset(spelling for spellings in ROLES.values() for spelling in spellings)
_LAYOUT_HEADERS = frozenset(
    header
    for layout in LAYOUTS
    for patterns in (*layout.signature.split(), *layout.columns.values())
    for header in patterns.split("|")
)
_ROW_LABELS = frozenset([*ROLES["date"], "session", *ROLES["symbol"]]) - {"name", "名称", "index", ""}
_SETTINGS = (*ROLES["agent"], *ROLES["capital"], *ROLES["final_value"])
_SUMMARIES = ("summary", "metrics", "stats", "statistics", "performance", "config", "settings", "params", "parameters")
_ACCOUNTS = (*ROLES["agent"], "model_name", "strategy", "name")
SUMMARY_HINTS = Hints(settings=_SETTINGS, summaries=_SUMMARIES)
NOT_THE_ACCOUNT = re.compile(r"bench|index|baseline|buy_?(?:and_?)?hold|基准|指数", re.IGNORECASE)
_UNHEADED = {frozenset(layout.signature.split()): layout.unheaded_after for layout in LAYOUTS if layout.unheaded_after}


def open_sheet(source: Path | pd.DataFrame | Unpacked, name: str, options: ReadOptions, market: Market | None) -> Sheet:
    """Find a table's layout, columns and kind. `name` is what the backtest is called, and may hint at all three."""
    known = {*_USUAL_HEADERS, *_LAYOUT_HEADERS, *options.table.columns.values()}
    hints = Hints(known, _UNHEADED, rank_of_list, _ROW_LABELS, _SETTINGS, _ACCOUNTS, _SUMMARIES)
    cells = read_table(source, {}, options.table, hints)
    sheet, *sheet.peers = (_with_values(each, name, options, market) for each in (cells, *cells.peers()))
    return sheet


def is_of_the_account(sheet: Sheet) -> bool:
    """Whether its name or its headers say so. Bare numbers could as well be an index's closes, or volumes."""
    if NOT_THE_ACCOUNT.search(sheet.name):
        return False
    if sheet.layout is not OWN_LAYOUT or sheet.kind in kinds_named(sheet.name):
        return True
    return sheet.table.has("nav") if sheet.kind == "nav" else not sheet.tickers


def _with_values(cells: Table, name: str, options: ReadOptions, market: Market | None) -> Sheet:
    """The sheet, with the tables of the account's value that its workbook or its JSON also holds."""
    sheet = _sheet_of(cells, name, options, market)
    if sheet.layout.shape == "sessions":
        return sheet
    unread = []
    for title in cells.beside:
        try:
            other = _sheet_of(cells.other(title), title, options.for_other_tables(), market)
        except (DataError, UsageError):
            other = None
        if other and other.kind == "nav" and is_of_the_account(other):
            sheet.companions.append(other)
        else:
            unread.append(title)
    sheet.companions.sort(key=lambda other: -len(other.table))
    if unread and cells.path:
        sheet.note(say("{file}: these keys are not read: {keys}.", file=cells.name, keys=listed(unread, 8)))
    return sheet


def _sheet_of(cells: Table, name: str, options: ReadOptions, market: Market | None) -> Sheet:
    if not len(cells):
        raise NoRowsError(f"{cells.name} has headers and no rows. Check the file.")
    if len(cells.headers) > 1 and all(map(_is_day, cells.headers[1:])):
        cells = cells.transposed()
    layout = _layout_of(cells, name, False, options)
    # A known layout's headers are no tickers, though SL and TP look like some.
    tickers = _tickers(cells, market, options) if layout is OWN_LAYOUT else ()
    if tickers and all(_holds_numbers(cells, header) for header in tickers):
        layout = _layout_of(cells, name, True, options)
    options = _with_decisions_as_sides(_with_roles(cells, layout, tickers, options), options)
    if layout is OWN_LAYOUT:
        options = _with_whole_value(_with_roles(cells, layout, tickers, options), options)
    sheet = Sheet(_with_roles(cells, layout, tickers, options), name, tickers=tickers, layout=layout)
    is_round_trips = layout.shape == "round trips" or _holds_round_trips(sheet, options)
    if not is_round_trips and layout.shape != "sections":
        sheet.table.require("date")
    _refuse_bars(sheet, options)
    for role in filter(sheet.table.has, layout.filled_down):
        sheet.table.fill_down(role)
    if sheet.table.has("symbol") and sheet.table.categories("symbol")[1] in [[word] for word in _NO_SYMBOL]:
        sheet.table.set_aside("symbol")
    if not is_round_trips and not sheet.first("side", "business", "price") and sheet.first("weight", "held"):
        _repeat_dates(sheet)
    sheet.rules = market.rules if market else rules_for(_distinct_symbols(sheet, options))

    if layout is not OWN_LAYOUT:
        sheet.kind = layout.kind
    elif is_round_trips or options.kind:
        sheet.kind = options.kind or "trades"
    else:
        # Deciding looks at columns that the reading may then not use, so it gets a view of its own.
        sheet.kind = kind_of(replace(sheet, table=_with_roles(cells, layout, tickers, options)))
    if sheet.kind == "nav" and tickers:
        sheet = replace(sheet, table=_with_roles(cells, layout, (), options), tickers=())
    if is_round_trips or layout.shape:
        sheet.written = sheet.table
        sheet.table = RESHAPERS[layout.shape or "round trips"](sheet)
    if sheet.kind != "nav" and not tickers and not sheet.table.has("symbol"):
        sheet.symbol = _only_symbol(sheet, market, options)
    elif options.symbol and sheet.kind != "nav":
        raise UsageError(f"{cells.name} names its own symbols, so `--symbol` does not apply. Leave it out.")
    sheet.refuse_several_agents()
    return sheet


def _is_day(text: str) -> bool:
    """Whether a text is a date, other than a count of days or seconds, which any number might be."""
    is_count = text.replace(".", "", 1).isdigit() and not re.fullmatch(r"(19|20)\d{6}", text)
    return not is_count and is_date(text)


def _layout_of(cells: Table, name: str, is_wide: bool, options: ReadOptions) -> Layout:
    names = f"{name} {cells.name}"
    for layout in LAYOUTS:
        if options.kind in (None, layout.kind) and layout.fits(cells.headers, names, is_wide, cells.path):
            return layout
    return OWN_LAYOUT


def _with_roles(cells: Table, layout: Layout, tickers: tuple[str, ...], options: ReadOptions) -> Table:
    """The layout's own columns choose first, and the usual spellings after them."""
    usual = WIDE_ROLES if tickers else ROLES
    roles = {role: [*headers, *usual.get(role, ())] for role, headers in layout.roles(cells.headers).items()}
    roles |= {role: spellings for role, spellings in usual.items() if role not in roles}
    hidden = {*tickers, *layout.unused_of(cells.headers), *options.ignored(cells.headers)}
    table_options: TableOptions = replace(options.table, date_order=options.table.date_order or layout.date_order)
    return cells.with_roles(roles, hidden, table_options)


def _with_decisions_as_sides(table: Table, options: ReadOptions) -> ReadOptions:
    """Beside quantities, a plain decision is the trade's side. A signal or a rating need not have been followed."""
    if table.has("side") or not table.has("rating") or not (table.has("quantity") or table.has("filled")):
        return options
    header = table.header("rating")
    are_sides = all(len(word.split()) < 3 and action_of(word) != RowAction.UNKNOWN for word in table.examples("rating"))
    if not (are_sides and re.search("decision|决策", header.casefold())) or "rating" in options.table.columns:
        return options
    return _with_column(options, "side", header)


def _with_whole_value(table: Table, options: ReadOptions) -> ReadOptions:
    """Equity may mean the stocks alone. The account's value is then the column that adds the cash to it."""
    if not (table.has("nav") and table.has("cash")) or "nav" in options.table.columns:
        return options
    sample = table.sample(np.arange(min(len(table), _SAMPLE)))
    taken = [table.header(role) for role in ("worth", "value") if table.has(role)]
    for header in (*table.others, *taken):
        with suppress(DataError):
            stocks, cash, whole = map(sample.numbers, (table.header("nav"), table.header("cash"), header))
            adds_up = (np.abs(stocks + cash - whole) <= 1) & (np.fmin(np.abs(stocks), np.abs(cash)) > 1)
            if adds_up.sum() > 1 and header not in (*options.ignored([header]), *options.table.columns.values()):
                return _with_column(options, "nav", header)
    return options


def _with_column(options: ReadOptions, role: str, header: str) -> ReadOptions:
    return replace(options, table=replace(options.table, columns={**options.table.columns, role: header}))


def _tickers(cells: Table, market: Market | None, options: ReadOptions) -> tuple[str, ...]:
    """The columns of a wide table, or none if the table is long.

    COST, DAY and COIN are tickers as well as the names of roles. They are tickers where most other headers are.
    """
    chosen = options.table.columns
    if options.kind == "nav" or options.symbol or not chosen.keys().isdisjoint(("symbol", "side", *NAV_ROLES)):
        return ()
    left_out = {*chosen.values(), *options.ignored(cells.headers)}
    headers = [header for header in cells.others if header not in left_out and header.upper() not in _NO_TICKERS]
    known = market.columns if market else {}
    is_role = {header: header.casefold() in _USUAL_HEADERS for header in headers}
    sure = [
        header
        for header in headers
        if (header in known if is_role[header] else is_ticker(header, market))
        and (_holds_numbers(cells, header) or (not is_role[header] and holds_ratings(cells.examples(header))))
    ]
    if not sure:
        return ()
    plain = cells.with_roles({role: ROLES[role] for role in ("symbol", "side", "price", *NAV_ROLES)}, sure)
    for role in filter(plain.has, ("symbol", "side", "price")):
        if not _holds_numbers(cells, plain.header(role)) or 2 * len(sure) <= len(headers):
            return ()
    # Beside a NAV, one ticker is its benchmark.
    if len(sure) == 1 and not options.kind and any(map(plain.has, NAV_ROLES)):
        return ()
    if any(map(is_role.get, sure)) and 2 * len(sure) <= len(headers):
        return ()
    dates = cells.with_roles({"date": ROLES["date"], "time": ROLES["time"]}, sure)
    return tuple(
        header
        for header in headers
        if header in sure
        or (header in dates.others and looks_like_ticker(header.upper()) and _holds_numbers(cells, header))
    )


def _holds_numbers(cells: Table, header: str) -> bool:
    """Whether a column begins like one of numbers, and not of words or dates."""
    first = next((text for text in cells.examples(header) if any(map(str.isalnum, text))), "")
    return first.casefold() in ("", "nan", "n/a", "null") or not (first[0].isalpha() or _is_day(first))


def _holds_round_trips(sheet: Sheet, options: ReadOptions) -> bool:
    table = sheet.table
    if sheet.layout is not OWN_LAYOUT or options.kind not in (None, "trades"):
        return False
    if not sheet.first("filled", "quantity") or table.has("weight"):
        return False
    if table.has("exit") and table.has("exit_price"):
        return True
    # A close is only an exit price beside an exit date.
    lone = sheet.first("exit", "exit_price")
    if lone and not matching("closeprice", [table.header(lone)]):
        missing = "exit_price" if lone == "exit" else "exit"
        raise DataError(
            f"{table.name} has the column {shown(table.header(lone))}, so a row seems to hold both a purchase and its "
            f"sale. Name the sale's {'price' if lone == 'exit' else 'date'} with "
            f"`--columns {missing}=HEADER`, or pass `--ignore {table.header(lone)}` if each "
            "row is one trade."
        )
    return False


def _refuse_bars(sheet: Sheet, options: ReadOptions) -> None:
    if sheet.has_bars and not (options.kind or sheet.first("side", "rating", "weight", "held", *NAV_ROLES)):
        raise DataError(f"{sheet.table.name} holds bars, not a backtest. Pass it as `--market`.")


def _repeat_dates(sheet: Sheet) -> None:
    """People write a date once, above the positions that it covers."""
    filled = sheet.table.fill_down("date")
    if filled:
        sheet.note(say("{n:,} rows without a date take the date above them.", n=filled))


def _distinct_symbols(sheet: Sheet, options: ReadOptions) -> list[str]:
    texts = sheet.table.categories("symbol")[1] if sheet.table.has("symbol") else sheet.tickers
    named = [options.symbol] if options.symbol else symbols_in_name(sheet.name, None)
    return list(filter(None, (symbol_of(text, None) for text in texts or named)))


def _only_symbol(sheet: Sheet, market: Market | None, options: ReadOptions) -> str:
    """The one security of a table without symbols: the user's, the one in the file's name, or the market's only."""
    table = sheet.written or sheet.table
    refuse_unread_symbols(table, market, options)
    if options.symbol:
        return options.symbol
    named = symbols_in_name(f"{sheet.name} {table.name}", market)
    if len(named) == 1:
        (symbol,) = named
        note = say("The table has no symbols, so every row is taken for {symbol}, as its name says.", symbol=symbol)
    elif market and len(market.symbols) == 1:
        (symbol,) = market.symbols
        note = say(
            "The table has no symbols, so every row is taken for the market’s only one, {symbol}.", symbol=symbol
        )
    else:
        raise DataError(
            f"{table.name} has no column for symbol. Its headers are {listed(table.headers)}. Name the column with "
            f"`--columns symbol=HEADER`, or the one security that it trades with `--symbol CODE`."
        )
    sheet.note(Caveat(note, say("--symbol names another."), doubt=False))
    return symbol
