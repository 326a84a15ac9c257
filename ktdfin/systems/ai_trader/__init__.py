"""AI-Trader: its prices, its runs, its workflow and preset, and a shuffled market in its layout."""

from ktdfin.systems.ai_trader._prices import ai_trader_market, file_market, find_price_file, write_ai_trader
from ktdfin.systems.ai_trader._proxy_preset import PROXY_PRESET
from ktdfin.systems.ai_trader._reader import read_ai_trader

__all__ = [
    "PROXY_PRESET",
    "ai_trader_market",
    "file_market",
    "find_price_file",
    "read_ai_trader",
    "write_ai_trader",
]
