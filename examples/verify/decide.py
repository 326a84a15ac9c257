"""One decision by TradingAgents: ``python decide.py TICKER DAY FOLDER``."""

import sys

from tradingagents.default_config import DEFAULT_CONFIG
from tradingagents.graph.trading_graph import TradingAgentsGraph

ticker, day, folder = sys.argv[1:]
TradingAgentsGraph(config=DEFAULT_CONFIG | {"results_dir": folder}).propagate(ticker, day)
