"""Running an unchanged agent on bars that ktdfin serves in its vendors' own formats."""

from ktdfin.serving._changed_bars import Cut, changed_after, changed_request, changed_trades, cuts_for, earlier_requests
from ktdfin.serving._command import AgentCommand
from ktdfin.serving._decisions import DecisionReader
from ktdfin.serving._folder import VerifyFolder
from ktdfin.serving._process import can_close_network
from ktdfin.serving._stage import Outcome, Run, Stage, Step, refusals_of
from ktdfin.serving._workspace import WorkingFolder

__all__ = [
    "AgentCommand",
    "Cut",
    "DecisionReader",
    "Outcome",
    "Run",
    "Stage",
    "Step",
    "VerifyFolder",
    "WorkingFolder",
    "can_close_network",
    "changed_after",
    "changed_request",
    "changed_trades",
    "cuts_for",
    "earlier_requests",
    "refusals_of",
]
