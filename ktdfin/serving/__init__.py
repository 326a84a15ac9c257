"""Running an unchanged agent on bars that ktdfin serves in its vendors' own formats."""

from ktdfin.serving._changed_bars import (
    Cut,
    changed_after,
    changed_request,
    changed_trades,
    cuts_for,
    earlier_requests,
    other_requests,
)
from ktdfin.serving._command import AgentCommand
from ktdfin.serving._decisions import DailyDecisions, changed_decisions
from ktdfin.serving._folder import FinishedExperiment, VerifyFolder, read_finished
from ktdfin.serving._process import can_close_network
from ktdfin.serving._stage import AgentStart, Run, RunOutcome, Stage, refusals_of
from ktdfin.serving._workspace import WorkingFolder
from ktdfin.serving.outside import Sources, VendorRecord

__all__ = [
    "AgentCommand",
    "AgentStart",
    "Cut",
    "DailyDecisions",
    "FinishedExperiment",
    "Run",
    "RunOutcome",
    "Sources",
    "Stage",
    "VendorRecord",
    "VerifyFolder",
    "WorkingFolder",
    "can_close_network",
    "changed_after",
    "changed_decisions",
    "changed_request",
    "changed_trades",
    "cuts_for",
    "earlier_requests",
    "other_requests",
    "read_finished",
    "refusals_of",
]
