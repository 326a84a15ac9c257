"""Backtests, our own and imported ones alike, and their books rebuilt from prices."""

from ktdfin.backtests._backtest import (
    LEDGER_BREAK,
    Arm,
    Backtest,
    Caveat,
    Contradiction,
    Note,
    Passage,
    ServingTest,
    Universe,
    adjustment_table,
    caveats_in,
    fill_table,
    how_to_get_prices,
    texts_of,
    voided,
    with_notes,
)
from ktdfin.backtests._books import Books
from ktdfin.backtests._delistings import LONG_GONE, after_delisting, last_bars
from ktdfin.backtests._ex_ratios import SMALL_SPLITS, declared_split, dividends_due
from ktdfin.backtests._performance import rebuild, total_return
from ktdfin.backtests._ratings import rated_backtest, read_rating
from ktdfin.backtests._shuffled import on_shown_market, same_closes

__all__ = [
    "LEDGER_BREAK",
    "LONG_GONE",
    "SMALL_SPLITS",
    "Arm",
    "Backtest",
    "Books",
    "Caveat",
    "Contradiction",
    "Note",
    "Passage",
    "ServingTest",
    "Universe",
    "adjustment_table",
    "after_delisting",
    "caveats_in",
    "declared_split",
    "dividends_due",
    "fill_table",
    "how_to_get_prices",
    "last_bars",
    "on_shown_market",
    "rated_backtest",
    "read_rating",
    "rebuild",
    "same_closes",
    "texts_of",
    "total_return",
    "voided",
    "with_notes",
]
