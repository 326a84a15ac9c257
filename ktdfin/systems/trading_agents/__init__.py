"""TradingAgents: its logs and ratings, its workflow and presets, and a loop that backtests it."""

from ktdfin.backtests import read_rating
from ktdfin.systems.trading_agents._loop import planned_decisions, run_loop
from ktdfin.systems.trading_agents._preset import PRESET
from ktdfin.systems.trading_agents._proxy_preset import PROXY_PRESET
from ktdfin.systems.trading_agents._reader import read_trading_agents

__all__ = ["PRESET", "PROXY_PRESET", "planned_decisions", "read_rating", "read_trading_agents", "run_loop"]
