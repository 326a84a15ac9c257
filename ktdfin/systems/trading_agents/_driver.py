"""One decision by TradingAgents, unchanged: ``_driver.py TICKER DAY FOLDER``. With no argument, print its settings.

This runs in TradingAgents' own environment, so it imports nothing from ktdfin.
"""

import json
import sys
from functools import partialmethod
from pathlib import Path


def print_settings() -> None:
    from tradingagents.default_config import DEFAULT_CONFIG

    print(json.dumps(DEFAULT_CONFIG, default=str))


def tell_the_model_of_other_symbols(ticker: str) -> None:
    """TradingAgents ends if its model asks for a symbol without bars. Any other failure of a tool must still end it."""
    from langgraph.prebuilt import ToolNode

    def told(error: Exception) -> str:
        if getattr(error, "symbol", ticker) == ticker:
            raise error
        return f"{error}. Use only the data of {ticker}."

    ToolNode.__init__ = partialmethod(ToolNode.__init__, handle_tool_errors=told)


def decide(ticker: str, day: str, folder: str) -> None:
    from tradingagents.default_config import DEFAULT_CONFIG
    from tradingagents.graph.trading_graph import TradingAgentsGraph

    tell_the_model_of_other_symbols(ticker)
    config = DEFAULT_CONFIG | {
        "results_dir": str(Path(folder, "logs")),
        "memory_log_path": str(Path(folder, "memory", "trading_memory.md")),
        "benchmark_ticker": "000300.SS" if ticker[0].isdigit() else "SPY",
        "checkpoint_enabled": False,
    }
    # The other three analysts read news, posts and company data, which are not served.
    TradingAgentsGraph(selected_analysts=["market"], config=config).propagate(ticker, day)


if __name__ == "__main__":
    if sys.argv[1:]:
        decide(*sys.argv[1:])
    else:
        print_settings()
