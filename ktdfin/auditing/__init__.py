"""Checks, tests between arms, and the verdict."""

from ktdfin.answers import Answer, Test
from ktdfin.auditing._audit import Audit, audit_backtests
from ktdfin.auditing._claim import Claim
from ktdfin.auditing._doubts import doubts_about
from ktdfin.auditing._experiments import NextStep, open_experiments
from ktdfin.auditing._fills import rules_of
from ktdfin.auditing._results import QUESTIONS, BacktestAnalysis, Evidence, Finding, Settings, Verdict, on_real_dates
from ktdfin.auditing._summary import Cell, Pooled, Rationales, Summary

__all__ = [
    "QUESTIONS",
    "Answer",
    "Audit",
    "BacktestAnalysis",
    "Cell",
    "Claim",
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
    "doubts_about",
    "on_real_dates",
    "open_experiments",
    "rules_of",
]
