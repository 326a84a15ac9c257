"""Checks, tests between arms, and the verdict."""

from ktdfin.analysis import (
    FEWEST_DAYS,
    QUESTIONS,
    BacktestAnalysis,
    Evidence,
    Finding,
    Settings,
    Verdict,
    days_to_settle,
    doubts_of,
    findings_of,
    on_real_dates,
)
from ktdfin.answers import Answer, Test
from ktdfin.auditing._audit import Audit, audit_backtests
from ktdfin.auditing._claim import Claim, Deduction
from ktdfin.auditing._doubts import doubts_about
from ktdfin.auditing._experiments import (
    NextStep,
    can_be_twinned,
    has_other_bars,
    may_have_traded_live,
    open_experiments,
)
from ktdfin.auditing._fills import rules_of
from ktdfin.auditing._summary import Cell, Pooled, Rationales, Summary

__all__ = [
    "FEWEST_DAYS",
    "QUESTIONS",
    "Answer",
    "Audit",
    "BacktestAnalysis",
    "Cell",
    "Claim",
    "Deduction",
    "Evidence",
    "Finding",
    "NextStep",
    "Pooled",
    "Rationales",
    "Settings",
    "Summary",
    "Test",
    "Verdict",
    "audit_backtests",
    "can_be_twinned",
    "days_to_settle",
    "doubts_about",
    "doubts_of",
    "findings_of",
    "has_other_bars",
    "may_have_traded_live",
    "on_real_dates",
    "open_experiments",
    "rules_of",
]
