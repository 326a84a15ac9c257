"""From one table to a sheet with one trade to a row: its layout, its columns' roles and its kind."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Caveat
from ktdfin.backtests.tabular._actions import RowAction, action_of, actions
from ktdfin.backtests.tabular._decisions import holds_ratings
from ktdfin.backtests.tabular._headers import FEE_PARTS, NAV_ROLES, ROLES, TOTAL_NAMES, WIDE_ROLES
from ktdfin.backtests.tabular._kind import kind_of, rank_of_list
from ktdfin.backtests.tabular._layouts import LAYOUTS, OWN_LAYOUT, Layout, matching
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.backtests.tabular._symbols import is_ticker, looks_like_ticker, symbol_of, symbols_in_name
from ktdfin.backtests.tabular._unused import refuse_unread_symbols
from ktdfin.errors import DataError, NoRowsError, UsageError
from ktdfin.market import Market, rules_for
from ktdfin.tables import SECTION, Hints, Table, TableOptions, Unpacked, is_date, listed, read_table, shown
from ktdfin.wording import say

_NO_TICKERS = frozenset(["DATE", "TIME", "CASH", "NAV", "INDEX", *TOTAL_NAMES])
_NO_SYMBOL = ("0", "Close", "close")  # what vectorbt calls the only column of a Series
_USUAL_HEADERS = frozenset(spelling for spellings in ROLES.values() for spelling in spellings)
_LAYOUT_HEADERS = frozenset(
    header
    for layout in LAYOUTS
    for patterns in (*layout.signature.split(), *layout.columns.values())
    for header in patterns.split("|")
)
_LABELS = frozenset([*ROLES["date"], *ROLES["symbol"], *ROLES["agent"]]) - {"name", "名称", "index"}
_UNHEADED = {frozenset(layout.signature.split()): layout.unheaded_after for layout in LAYOUTS if layout.unheaded_after}

# The sections of an Interactive Brokers statement that move cash, and what each row of them is.
_CASH_SECTIONS = {
    "Deposits & Withdrawals": "transfer",
    "Dividends": "dividend",
    "Payment In Lieu Of Dividends": "dividend",
    "Withholding Tax": "tax",
    "Fees": "fee",
    "Interest": "interest",
}
_SHARE_SECTIONS = ("Corporate Actions", "Transfers")
_TRANSACTION = re.compile(r"\{[^{}]*\}")
_TRANSACTION_FIELDS = {
    "quantity": r"'amount': (?:np\.\w+\()?(-?[\d.]+)",
    "price": r"'price': (?:np\.\w+\()?([\d.e+-]+)",
    "symbol": r"'sid': (\w+\(\d+ \[[^\]]+\]\))",
    "date": r"'dt': Timestamp\('([^']+)'",
}


def open_sheet(source: Path | pd.DataFrame | Unpacked, name: str, options: ReadOptions, market: Market | None) -> Sheet:
    """Find a table's layout, columns and kind. `name` is what the backtest is called, and may hint at all three."""
    known = {*_USUAL_HEADERS, *_LAYOUT_HEADERS, *options.table.columns.values()}
    hints = Hints(known, _UNHEADED, rank_of_list, _LABELS)
    cells = read_table(source, {}, options.table, hints)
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
    for layout in LAYOUTS:
        if options.kind in (None, layout.kind) and layout.fits(cells.headers, f"{name} {cells.name}", is_wide):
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
    return replace(options, table=replace(options.table, columns={**options.table.columns, "side": header}))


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


def from_round_trips(sheet: Sheet) -> Table:
    """An entry and an exit for each row. A position that is still open has no exit."""
    table = sheet.table
    entered = sheet.first("entry_date", "date") or "entry_date"
    table.require(entered, "exit", "exit_price", sheet.first("filled", "quantity") or "quantity")
    bought_at = sheet.first("entry_price", "price") or "entry_price"
    size = sheet.shares(sheet.first("filled", "quantity") or "quantity")
    does = actions(sheet)
    sheet.refuse(does == RowAction.UNKNOWN, "is neither long nor short. Write long or short as its side.")
    short = (size < 0) | np.isin(does, (RowAction.SELL, RowAction.SHORT))
    entry_time, exit_time = (sheet.moments(role) for role in (entered, "exit"))
    exit_price = table.numbers("exit_price")
    is_open = np.isnat(exit_time) & np.isnan(exit_price)
    if table.has("status"):
        is_open |= np.char.lower(table.text("status").astype(str)) == "open"
    sheet.refuse(exit_time < entry_time, "is closed before it is opened. Check its dates.")
    entry_price = table.numbers(bought_at)

    # A fee for the whole trip is shared between its two trades by their worth.
    whole = ["total_fee"] if table.has("total_fee") else list(filter(table.has, ("fee", *FEE_PARTS)))
    fees = sum((np.abs(np.nan_to_num(table.numbers(role))) for role in whole), np.zeros(len(table)))
    with np.errstate(divide="ignore", invalid="ignore"):
        entry_share = np.where(is_open, 1, np.nan_to_num(entry_price / (entry_price + exit_price), nan=0.5))
    entry_fee, exit_fee = (np.abs(np.nan_to_num(sheet.numbers(role))) for role in ("entry_fee", "exit_fee"))
    if sheet.layout.fees_are_rates:
        entry_fee = entry_fee * np.abs(size) * entry_price
        exit_fee = exit_fee * np.abs(size) * np.nan_to_num(exit_price)
    entry_fee = entry_fee + fees * entry_share
    exit_fee = exit_fee + fees * (1 - entry_share)

    # The day on which an open position was last valued only carries the backtest's end.
    exit_side = np.where(is_open, "balance", np.where(short, "buy", "sell"))
    pairs = {
        "date": (entry_time, np.where(np.isnat(exit_time) & is_open, entry_time, exit_time)),
        "side": (np.where(short, "short", "buy"), exit_side),
        "quantity": (np.abs(size), np.where(is_open, np.nan, np.abs(size))),
        "price": (entry_price, exit_price),
        "trip": (np.arange(len(table)),) * 2,
        "profit": (np.full(len(table), np.nan), np.where(is_open, np.nan, sheet.numbers("profit"))),
    }
    fee_headers = [table.header(role) for role in (*whole, "entry_fee", "exit_fee") if table.has(role)]
    if fee_headers:
        pairs["fee"] = (entry_fee, exit_fee)
    for role in filter(table.has, ("symbol", "name", "agent")):
        pairs[role] = (table.text(role),) * 2
    if table.has("reason"):
        pairs["reason"] = (table.text("reason"), np.full(len(table), "", object))
    order = np.argsort(entry_time, kind="stable")
    columns = {role: np.column_stack(pair)[order].ravel() for role, pair in pairs.items()}
    sheet.note(say("Each row is a round trip, and is read as its entry and its exit."))
    return table.derived(np.repeat(order, 2), columns, {"fee": " + ".join(fee_headers)})


def from_legs(sheet: Sheet) -> Table:
    """Numbered entries and exits, in order. The exit of a trade that is still open is only a valuation."""
    table = sheet.table
    table.require("price", "quantity")
    sides = table.text("side")
    exits = np.char.startswith(np.char.lower(sides.astype(str)), "exit")
    trips = table.numbers("trip")
    dated = ~np.isin(table.text("date"), ("Open", ""))
    is_open = exits & ~dated
    if table.has("signal"):
        is_open |= exits & (table.text("signal") == "Open")
    columns = {
        "date": table.text("date"),
        "side": np.where(is_open, "balance", sides),
        "quantity": np.where(is_open, np.nan, table.numbers("quantity")),
        "price": table.numbers("price"),
        "trip": trips,
        "profit": np.where(exits & ~is_open, sheet.numbers("profit"), np.nan),
    }
    if table.has("symbol"):
        columns["symbol"] = table.text("symbol")
    rows = np.lexsort((exits, trips))
    rows = rows[(dated | ~is_open)[rows]]
    return table.derived(rows, {role: values[rows] for role, values in columns.items()}, {"date": table.header("date")})


def from_sections(sheet: Sheet) -> Table:
    """The trades in shares of an Interactive Brokers statement, and its rows that move cash."""
    table = sheet.table.with_roles({})

    def text(header: str) -> np.ndarray:
        return table.text(header) if header in table.headers else np.full(len(table), "", object)

    section = text(SECTION)
    detail = text("DataDiscriminator")
    # An order may be followed by its executions and by the lots that it closed.
    level = "Order" if (detail[section == "Trades"] == "Order").any() else "Trade"
    dealt = (section == "Trades") & np.isin(detail, (level, ""))
    category = pd.Series(text("Asset Category"))
    trades = dealt & category.str.match(r"Stocks|$").to_numpy(bool)
    dates = np.where(dealt, text("Date/Time"), np.where(text("Date") != "", text("Date"), text("Settle Date")))
    cash = np.isin(section, list(_CASH_SECTIONS)) & (dates != "")
    rows = np.flatnonzero(trades | cash)

    def cells(header: str, where: np.ndarray) -> np.ndarray:
        return np.where(where, text(header), "")[rows]

    bought = np.where(np.char.startswith(text("Quantity").astype(str), "-"), "sell", "buy")
    columns = {
        "date": dates[rows],
        "symbol": cells("Symbol", trades),
        "side": np.where(trades, bought, [_CASH_SECTIONS.get(name, "") for name in section])[rows],
        "quantity": cells("Quantity", trades),
        "price": cells("T. Price", trades),
        "value": cells("Proceeds", trades),
        "fee": cells("Comm/Fee", trades),
        "net": cells("Amount", cash),
        "currency": text("Currency")[rows],
    }
    unread = pd.unique(section[~np.isin(section, ("Trades", *_CASH_SECTIONS))])
    sheet.note(say("These sections of the statement are not read: {names}.", names=some(unread, 20)))
    lost = [*category[dealt & ~trades & (category != "Forex")].unique(), *(set(unread) & set(_SHARE_SECTIONS))]
    if lost:
        sheet.doubt(
            say("The statement has rows that change the account and are not read: {names}.", names=some(lost)),
            say("Audit a table of its trades in shares, or its NAV."),
        )
    return table.derived(rows, columns, {"date": "Date/Time", "value": "Proceeds", "fee": "Comm/Fee", "net": "Amount"})


def from_daily_lists(sheet: Sheet) -> Table:
    """The transactions that zipline prints into one cell of each day, and then that day's balance."""
    table = sheet.table
    days = zip(table.text("date"), table.text("lists"), table.numbers("cash"), table.numbers("nav"), strict=True)
    records: list[dict[str, object]] = []
    for row, (date, written, cash, nav) in enumerate(days):
        for transaction in _TRANSACTION.findall(written):
            fields = {role: re.search(pattern, transaction) for role, pattern in _TRANSACTION_FIELDS.items()}
            cells = {role: found[1] for role, found in fields.items() if found}
            if len(cells) < len(fields):
                raise DataError(
                    f"{table.where(row)}: {shown(transaction)} is not a transaction as zipline prints it. Pass "
                    f"`--kind nav` to audit the account's value alone."
                )
            records.append({"row": row, "side": "sell" if cells["quantity"].startswith("-") else "buy", **cells})
        records.append({"row": row, "date": date, "side": "balance", "cash": cash, "nav": nav})
    frame = pd.DataFrame(records, columns=["row", "side", "cash", "nav", *_TRANSACTION_FIELDS])
    columns = {role: frame[role].to_numpy() for role in frame.columns[1:]}
    return table.derived(
        frame["row"].to_numpy(), columns, {role: table.header(role) for role in ("date", "cash", "nav")}
    )


RESHAPERS: dict[str, Callable[[Sheet], Table]] = {
    "round trips": from_round_trips,
    "legs": from_legs,
    "sections": from_sections,
    "daily lists": from_daily_lists,
}
