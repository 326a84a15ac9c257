"""The leaderboard: agents ranked by return and by selection, among those that faced the same market and days."""

from ktdfin.auditing.ranking._entries import AuditedAgents
from ktdfin.auditing.ranking._rank import rank
from ktdfin.auditing.ranking._results import Board, Cohort, Entry, Leaderboard

__all__ = ["AuditedAgents", "Board", "Cohort", "Entry", "Leaderboard", "rank"]
