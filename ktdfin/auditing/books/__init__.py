"""Does the backtest add up, and could its trades have been made? `_verdict` decides, from the checks beside it.

A check returns a `Finding`, or None where the files do not allow it.
"""

from ktdfin.auditing.books._claimed_holdings import ClaimedHoldings
from ktdfin.auditing.books._execution import (
    fill_price,
    lot_size,
    non_trading_day,
    price_limit,
    suspended,
    t_plus_1,
    volume,
)
from ktdfin.auditing.books._ledger import claim_against_trades, ledger_break, negative_cash
from ktdfin.auditing.books._plausibility import implausible_return, is_implausible, leverage, unexplained_costs
from ktdfin.auditing.books._real_rules import real_rules
from ktdfin.auditing.books._reconciliation import reconciliation
from ktdfin.auditing.books._verdict import BooksEvidence, Fault, judge_books

__all__ = [
    "BooksEvidence",
    "ClaimedHoldings",
    "Fault",
    "claim_against_trades",
    "fill_price",
    "implausible_return",
    "is_implausible",
    "judge_books",
    "ledger_break",
    "leverage",
    "lot_size",
    "negative_cash",
    "non_trading_day",
    "price_limit",
    "real_rules",
    "reconciliation",
    "suspended",
    "t_plus_1",
    "unexplained_costs",
    "volume",
]
