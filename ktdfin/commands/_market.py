"""From whatever names a market to the market."""

import os
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ktdfin.commands._recorded import note_market
from ktdfin.errors import UsageError
from ktdfin.market import Market, simulate_market
from ktdfin.market.fetching import FETCHABLE, read_fetched, stored_names
from ktdfin.market.files import MarketReading, read_market
from ktdfin.storage import is_run_folder
from ktdfin.systems import system_market, with_system_caches
from ktdfin.tables import TableOptions

MarketSource: TypeAlias = Market | str | os.PathLike[str] | pd.DataFrame


def load_market(source: MarketSource = "simulated", options: TableOptions | None = None) -> Market:
    """Load a market, and put what the cheap checks find in its `notes`. It never uses the network.

    Parameters
    ----------
    source
        ``"simulated"`` (or ``"simulated:SEED"``); a fetched data set such as ``"csi300"`` (or ``"csi300@VERSION"``);
        a file or DataFrame of bars, long or wide; a Qlib directory; or a folder that holds ``bars`` or a file per
        symbol, and optionally ``membership``, ``index``, ``securities``, ``news`` and ``fundamentals`` tables.
        AI-Trader's price files and StockBench's ``storage`` folder are read as they are, and a run's folder gives
        the market that it ran on.
    options
        Settles what cannot be guessed about a table: its columns, date order, decimal mark or encoding.

    Returns
    -------
    Market

    Examples
    --------
    >>> int(load_market("simulated").member[-1].sum())
    300
    """
    found = find_market(source, options, strict=True)
    market = found if isinstance(found, Market) else found.checked()
    note_market(market)
    return market


def find_market(source: MarketSource, options: TableOptions | None, strict: bool) -> Market | MarketReading:
    options = options or TableOptions()
    if isinstance(source, Market):
        return source
    if isinstance(source, pd.DataFrame):
        return read_market(source, options, strict)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"A market must be a name, a path or a pandas DataFrame, not {type(source).__name__}.")
    text = os.fspath(source)
    name, _, seed = text.partition(":")
    if name == "simulated" and (not seed or seed.isdecimal()):
        return simulate_market(int(seed or 0))
    fetched = text.lower() in stored_names() if isinstance(source, str) and Path(text).name == text else False
    if text and os.path.exists(path := Path(text).expanduser()):  # noqa: PTH110  Path.exists raises on a long name.
        if fetched:
            raise UsageError(
                f"{text} is both a fetched data set and a path here. Write ./{text} for the path, "
                f"or {text}@latest for the data set."
            )
        if path.is_dir() and is_run_folder(path):
            from ktdfin.runner import RunFolder

            return RunFolder(path).market()
        return system_market(path, options) or read_market(path, options, strict, cached=with_system_caches)
    reading = read_fetched(text.removesuffix("@latest"))
    if reading is not None:
        return reading
    name = text.lower().partition("@")[0]
    if name in FETCHABLE:
        raise UsageError(
            f"{name} has not been fetched yet. Run `ktdfin data fetch {name}` once; it then works offline."
        )
    known = ", ".join(["simulated", *stored_names()])
    raise UsageError(f"There is no market at {text}. Give `--market` a file of bars, a folder, or one of: {known}.")
