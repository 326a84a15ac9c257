"""Strategies written as code: five gates, a sandbox, and generation from QuantCode-Bench's tasks."""

from ktdfin.strategies._audit import Generated, StrategyAudit
from ktdfin.strategies._bars import StrategyFeed, bars_of
from ktdfin.strategies._gates import Checker, check_sources
from ktdfin.strategies._generate import MOST_ROUNDS, Generation, plan_tasks
from ktdfin.strategies._judge import judge_trials
from ktdfin.strategies._results import GATES, Checked
from ktdfin.strategies._sandbox import find_sandbox
from ktdfin.strategies._source import read_description, read_sources
from ktdfin.strategies._tasks import bars_for, read_tasks
from ktdfin.strategies._verdict import GateEvidence, audited

__all__ = [
    "GATES",
    "MOST_ROUNDS",
    "Checked",
    "Checker",
    "GateEvidence",
    "Generated",
    "Generation",
    "StrategyAudit",
    "StrategyFeed",
    "audited",
    "bars_for",
    "bars_of",
    "check_sources",
    "find_sandbox",
    "judge_trials",
    "plan_tasks",
    "read_description",
    "read_sources",
    "read_tasks",
]
