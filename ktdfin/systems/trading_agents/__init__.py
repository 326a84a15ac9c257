"""TradingAgents: its logs and ratings, its workflow and presets, and a loop that backtests it."""

from ktdfin.backtests import read_rating
from ktdfin.systems.trading_agents._loop import (
    decision_command,
    is_logged,
    planned_decisions,
    sources_of,
    start_or_resume,
)
from ktdfin.systems.trading_agents._proxy_preset import PROXY_PRESET
from ktdfin.systems.trading_agents._reader import read_trading_agents

__all__ = [
    "PROXY_PRESET",
    "decision_command",
    "is_logged",
    "planned_decisions",
    "read_rating",
    "read_trading_agents",
    "sources_of",
    "start_or_resume",
]
