"""A backtest of TradingAgents itself."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ktdfin.api._market import MarketSource, load_market
from ktdfin.api._universe import check_listed, read_universe
from ktdfin.errors import UsageError
from ktdfin.market import Window, parse_windows
from ktdfin.options import option
from ktdfin.runner import split_list
from ktdfin.shuffling import Shuffle, Twin, read_shuffle, twin_task
from ktdfin.systems.trading_agents import planned_decisions, run_loop


def trading_agents(
    market: MarketSource | Shuffle | Twin,
    *,
    universe: str | os.PathLike[str] | Sequence[str] | None = None,
    window: str | None = None,
    every: int = 5,
    python: str | os.PathLike[str] = "python",
    out: str | os.PathLike[str] = "ktdfin-out/trading-agents",
    dry_run: bool = False,
) -> pd.DataFrame:
    """Run TradingAgents v0.3.0, unchanged, over many days and stocks. `audit` reads `out`, and the same call resumes.

    It takes its provider, models and key from its own environment variables. Only its market analyst is used, and it
    sees no bar after the day of its decision.

    Parameters
    ----------
    market
        Real bars, or a twin or a shuffled market: the result or the folder of `shuffle`.
    universe, window
        The stocks, as symbols or a file, and the days. A twin or a shuffled market has its own.
    every
        Trading days from one decision to the next. Each decision on each stock takes about 11 model calls.
    python
        The interpreter in which TradingAgents is installed.
    dry_run
        Only list the decisions.

    Returns
    -------
    DataFrame
        The ``date`` and ``ticker`` of each decision.
    """
    folder = Path(market).expanduser() if isinstance(market, str | os.PathLike) else None
    task = twin_task(folder) if folder else None
    if task:
        market, universe, window = task.data, universe or task.symbols, window or task.window
    elif folder and (folder / "key.json").is_file():
        market = read_shuffle(folder)
    key = market.key if isinstance(market, Shuffle | Twin) else None
    prices = (market.market if isinstance(market, Shuffle | Twin) else load_market(market)).daily

    if universe is None and key:
        universe = key.universe
    symbols = () if universe is None else read_universe(universe)
    if not isinstance(symbols, tuple) or not symbols:
        raise UsageError(f"TradingAgents decides on one stock at a time. List them in {option('--universe')}.")
    check_listed(symbols, prices)
    windows = [Window("", key.start, key.end)] if key and not window else parse_windows(split_list(window), prices)
    if len(windows) > 1 or (key and windows[0].start < key.start):
        raise UsageError(f"Give one {option('--window')}. On a shuffled market it must lie inside that market's own.")
    if every < 1:
        raise UsageError(f"{option('--every')} is {every}. Give a number of trading days, at least 1.")

    if not dry_run:
        run_loop(prices, symbols, windows[0], every, Path(out).expanduser(), os.fspath(python))
    return pd.DataFrame(planned_decisions(prices, symbols, windows[0], every), columns=["date", "ticker"])
