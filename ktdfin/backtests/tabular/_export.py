"""A backtest as a statement that reads back whole."""

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest
from ktdfin.backtests._books import rebuild_account
from ktdfin.errors import UsageError

_COLUMNS = ["date", "symbol", "side", "quantity", "price", "fee", "net_amount", "cash", "note", "reason"]
_FORMULA = r"^(?=\s*[=+\-@＝＋－＠]|[\t\r])"


def statement(backtest: Backtest) -> pd.DataFrame:
    """The trades between two ``balance`` rows, which carry the first and last day and the cash.

    Text that a spreadsheet would run as a formula starts with an apostrophe.
    """
    if backtest.basis == "nav" or (backtest.market is None and backtest.basis != "trades"):
        raise UsageError(
            f"{backtest.name} has no trades to export. It needs positions, and a `--market` to price them."
        )
    fills = backtest.fills
    changes = backtest.adjustments
    trades = fills.assign(side=np.where(fills["quantity"] > 0, "buy", "sell"), quantity=fills["quantity"].abs())
    orders = backtest.orders
    if orders is not None and len(filled := orders[orders["quantity"] != 0]) == len(fills):
        trades["reason"] = filled["reason"].to_numpy()
    others = changes.assign(side=np.where(changes["quantity"] != 0, "bonus", "dividend"), net_amount=changes["cash"])
    others["note"] = changes["kind"]
    opening = pd.DataFrame({"symbol": list(backtest.opening), "quantity": list(backtest.opening.values())})
    first = backtest.start
    last = backtest.end
    cash = np.nan
    first_cash = backtest.cash
    transfers = pd.DataFrame()
    if backtest.market:
        books = rebuild_account(backtest)
        first = books.dates[0]
        last = books.dates[-1]
        first_cash -= books.paid_out[0]
        cash = books.cash[-1] - books.paid_out[-1]
        paid_in = pd.DataFrame({"time": books.dates, "side": "transfer", "net_amount": -np.diff(books.paid_out)})
        transfers = paid_in[paid_in["net_amount"] != 0]
    events = [each for each in (transfers, trades, others.drop(columns="cash")) if len(each)]
    parts = [
        pd.DataFrame({"time": [first], "side": "balance", "cash": first_cash}),
        opening.assign(time=first, side="opening"),
        *([pd.concat(events).sort_values("time", kind="stable")] if events else []),
        pd.DataFrame({"time": [last], "side": "balance", "cash": cash}),
    ]
    table = pd.concat([part for part in parts if len(part)], ignore_index=True)
    table = table.assign(date=table["time"].cummax()).reindex(columns=_COLUMNS)
    for name in ("symbol", "note", "reason"):
        table[name] = table[name].astype(object).fillna("").str.replace(_FORMULA, "'", regex=True)
    optional = ("net_amount", "note", "reason")
    return table.drop(columns=[name for name in optional if table[name].isin(["", np.nan]).all()])
