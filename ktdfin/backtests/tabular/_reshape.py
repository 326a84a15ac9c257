"""Tables whose rows are not one trade each, rewritten so that they are."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from ktdfin.backtests.tabular._actions import RowAction, actions
from ktdfin.backtests.tabular._headers import FEE_PARTS
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.errors import DataError
from ktdfin.tables import SECTION, Table, shown
from ktdfin.wording import say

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
# Where ai-hedge-fund nests a session's fills and its analysts' views, and the header of each role there.
_WITHIN_SESSIONS = {
    "records.executed.fills": {"symbol": "ticker", "side": "side", "quantity": "quantity", "price": "price"},
    "records.decision.strategies.signals": {"reason": "reasoning"},
}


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


def from_sessions(sheet: Sheet) -> Table:
    """The fills and the rationales that ai-hedge-fund nests within each session, and then that session's balance."""
    table = sheet.table
    sessions = table.text("date")
    parts = []
    for path, headers in _WITHIN_SESSIONS.items():
        if path in table.beside:
            inner = table.other(path).with_roles({role: [header] for role, header in headers.items()})
            inner.require(*headers)
            cells = {role: inner.text(role) for role in headers}
            parts.append(pd.DataFrame({"date": inner.text("session"), "side": "balance"} | cells))
    balances = {role: table.numbers(role) for role in ("cash", "nav")}
    parts.append(pd.DataFrame({"date": sessions, "side": "balance"} | balances))
    frame = pd.concat(parts).reindex(columns=["date", "symbol", "side", "quantity", "price", "cash", "nav", "reason"])
    sheet.refuse(pd.Index(sessions).duplicated(), "repeats a session. Restore the file as the program wrote it.")
    rows = pd.Index(sessions).get_indexer(frame["date"])
    order = np.argsort(rows, kind="stable")
    columns = {role: frame[role].to_numpy()[order] for role in frame.columns}
    return table.derived(rows[order], columns, {"date": "session", "reason": "reasoning"})


RESHAPERS: dict[str, Callable[[Sheet], Table]] = {
    "round trips": from_round_trips,
    "legs": from_legs,
    "sections": from_sections,
    "daily lists": from_daily_lists,
    "sessions": from_sessions,
}
