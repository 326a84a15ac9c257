"""One decision by TradingAgents, unchanged: ``_driver.py TICKER DAY FOLDER``.

This runs in TradingAgents' own environment, so it imports nothing from ktdfin.
"""

import sys
from pathlib import Path


def main(ticker: str, day: str, folder: str) -> None:
    from tradingagents.default_config import DEFAULT_CONFIG
    from tradingagents.graph.trading_graph import TradingAgentsGraph

    config = DEFAULT_CONFIG | {
        "results_dir": str(Path(folder, "logs")),
        "memory_log_path": str(Path(folder, "memory", "trading_memory.md")),
        "benchmark_ticker": "000300.SS" if ticker[0].isdigit() else "SPY",
        "checkpoint_enabled": False,
    }
    # The other three analysts read news, posts and company data, which are not served.
    TradingAgentsGraph(selected_analysts=["market"], config=config).propagate(ticker, day)


if __name__ == "__main__":
    main(*sys.argv[1:])
