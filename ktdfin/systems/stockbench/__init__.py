"""StockBench: its prices and news, its runs, its workflow and preset, and a shuffled market in its layout."""

from ktdfin.systems.stockbench._proxy_preset import PROXY_PRESET
from ktdfin.systems.stockbench._reader import read_stockbench
from ktdfin.systems.stockbench._storage import find_storage, stockbench_market, with_stockbench_cache, write_stockbench

__all__ = [
    "PROXY_PRESET",
    "find_storage",
    "read_stockbench",
    "stockbench_market",
    "with_stockbench_cache",
    "write_stockbench",
]
