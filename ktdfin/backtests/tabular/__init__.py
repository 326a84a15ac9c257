"""Users' tables of trades, holdings, target weights and NAV."""

from ktdfin.backtests.tabular._basis import RESTATED_FOR_SPLITS, price_basis
from ktdfin.backtests.tabular._ex_dates import DIVIDENDS, SPLITS
from ktdfin.backtests.tabular._export import statement
from ktdfin.backtests.tabular._headers import ROLES
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._prices import locate
from ktdfin.backtests.tabular._read import TableSource, open_tables, table_backtest
from ktdfin.backtests.tabular._sheet import Sheet, symbol_of

__all__ = [
    "DIVIDENDS",
    "RESTATED_FOR_SPLITS",
    "ROLES",
    "SPLITS",
    "ReadOptions",
    "Sheet",
    "TableSource",
    "locate",
    "open_tables",
    "price_basis",
    "statement",
    "symbol_of",
    "table_backtest",
]
