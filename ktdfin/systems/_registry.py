"""The list of outside systems. Each table and function here asks every one of them."""

from pathlib import Path

import numpy as np

from ktdfin.backtests import Backtest
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market
from ktdfin.market.files import with_published
from ktdfin.systems import ai_trader, stockbench, trading_agents
from ktdfin.systems._files import Scope, files_under
from ktdfin.systems._proxy_preset import ProxyPreset
from ktdfin.tables import TableOptions

PROXY_PRESETS = {
    preset.name: preset for preset in (stockbench.PROXY_PRESET, ai_trader.PROXY_PRESET, trading_agents.PROXY_PRESET)
}
SHUFFLE_WRITERS = {"stockbench": stockbench.write_stockbench, "ai-trader": ai_trader.write_ai_trader}
# A reader gets a path, the files under it, and the user's `Scope`, whose `priced` chooses the market and the last day.
# It returns an element for each of its system's runs there: a backtest, or None if the run is outside the scope's days.
_READERS = (ai_trader.read_ai_trader, stockbench.read_stockbench, trading_agents.read_trading_agents)


def with_system_caches(market: Market, folder: Path) -> Market:
    """The market with the news and fundamentals that an outside system has cached in this folder."""
    return stockbench.with_stockbench_cache(market, folder)


def proxy_preset_named(name: str) -> ProxyPreset:
    if name not in PROXY_PRESETS:
        raise UsageError(f"Unknown preset {name!r}. Use {', '.join(PROXY_PRESETS)}.")
    return PROXY_PRESETS[name]


def system_market(path: Path, options: TableOptions) -> Market | None:
    """The market in StockBench's ``storage`` folder or in AI-Trader's price files; None if `path` is neither."""
    storage = stockbench.find_storage(path)
    if storage:
        market = stockbench.stockbench_market(storage)
        return with_published(market, path, options, cached=with_system_caches)
    prices = ai_trader.find_price_file(path)
    if prices:
        market = ai_trader.file_market(prices.resolve())
        return with_published(market, prices.parent, options, cached=with_system_caches)
    return None


def read_system(
    path: Path,
    market: Market | None = None,
    start: np.datetime64 | None = None,
    end: np.datetime64 | None = None,
    cash: float | None = None,
) -> list[Backtest]:
    """The backtests at `path`, or none if no known system wrote it.

    Parameters
    ----------
    path
        One of a run's files, one of its folders, or a folder that holds several runs.
    market
        Takes the place of the prices beside a run, if it covers that run.
    start, end
        Cut each run to these days. Runs that lie outside them are left out.
    cash
        The starting capital, for a source that states none.
    """
    path = Path(path).expanduser().resolve()
    first, last = (None if day is None else day.astype("datetime64[D]") for day in (start, end))
    files = files_under(path)
    scope = Scope(market, first, last, cash)
    runs = [run for read in _READERS for run in read(path, files, scope)]
    if runs and not any(runs):
        raise DataError(f"{path} has no decision from {first or 'its start'} to {last or 'its end'}. Check the dates.")
    return [run for run in runs if run]
