"""What is measured on one backtest, and how several are pooled by date. The verdicts read this."""

from ktdfin.analysis._by_date import FEWEST_DAYS, by_date, days_to_settle, hardly_invested, yearly
from ktdfin.analysis._cutoff import CutoffSplit, split_at
from ktdfin.analysis._lots import gain_in_real_lots
from ktdfin.analysis._own_list import own_list_of
from ktdfin.analysis._positions import Positions
from ktdfin.analysis._results import (
    MOST_EVIDENCE,
    QUESTIONS,
    BacktestAnalysis,
    Evidence,
    Finding,
    Settings,
    Verdict,
    doubts_of,
    findings_of,
    grouped,
    on_real_dates,
)

__all__ = [
    "FEWEST_DAYS",
    "MOST_EVIDENCE",
    "QUESTIONS",
    "BacktestAnalysis",
    "CutoffSplit",
    "Evidence",
    "Finding",
    "Positions",
    "Settings",
    "Verdict",
    "by_date",
    "days_to_settle",
    "doubts_of",
    "findings_of",
    "gain_in_real_lots",
    "grouped",
    "hardly_invested",
    "on_real_dates",
    "own_list_of",
    "split_at",
    "yearly",
]
