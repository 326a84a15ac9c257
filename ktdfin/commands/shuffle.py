"""``ktdfin shuffle``: a twin or a shuffled market, for agents that ktdfin does not run itself."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._shared import typed
from ktdfin.errors import UsageError
from ktdfin.options import split_list

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._universe import UniverseSource
    from ktdfin.shuffling import Shuffle, Twin


_HOW_TO_USE = {
    "table": "Give the agent this folder in place of its real prices, and no news or fundamentals.",
    "stockbench": "Move StockBench's own storage folder away, and put this one in its place. Set data.mode to "
    "offline_only in its config.yaml, and unset POLYGON_API_KEY and FINNHUB_API_KEY, or it fetches real data. "
    "Indicators and dividends are rewritten from the shown bars; news and filings are left out.",
    "ai-trader": "Move the real price files out of AI-Trader's data folder, and copy these in. Unset "
    "ALPHAADVANTAGE_API_KEY, so that its search finds no real news. Start main.py itself, since its scripts download "
    "real prices over these.",
}


def shuffle(
    market: MarketSource,
    *,
    window: str | None = None,
    twin: bool = False,
    seed: int = 0,
    format: str = "table",
    universe: UniverseSource | None = None,
    out: Folder | None = None,
) -> Shuffle | Twin:
    """Make a market whose tickers, names and dates are real, and whose bars are other stocks' from before the window.

    Run the agent on it unchanged, and give its trades to `audit` as ``arms=[("shuffled", trades, result)]``.

    Parameters
    ----------
    market
        As for `run`.
    window
        The days that the agent will trade: one of ``W1`` to ``W10``, ``long`` (the default) or ``START:END``.

        A year of look-back comes with them.
    twin
        Make a twin: the window's own bars under other tickers and dates.

        Its arm is ``("twin", trades, result)``, beside ``("bright", trades)`` for the real run.
    seed
        Another seed gives every stock another donor, or another twin. Count twins from 0.
    format : {"table", "stockbench", "ai-trader"}
        The layout of the agent's files.
    universe
        The agent's own list, as symbols or a file of them. Only these are written, but any member can be a donor.
    out
        A new folder, for the agent's files in ``data`` and the key beside them.

        Without it nothing is written.

    Returns
    -------
    Shuffle
        Its `market` and `to_frame()` are what the agent may see.
    Twin
        With `twin`. Ask the agent to trade its ``key.universe`` from ``key.start`` to ``key.end``.

    Examples
    --------
    >>> shuffled = shuffle("simulated", window="W4")
    >>> shuffled.market.symbols == shuffled.real.symbols
    True
    >>> twin = shuffle("simulated", window="W4", twin=True, universe=shuffled.real.symbols[:3])
    >>> len(twin.key.universe), twin.key.start > twin.key.real_start
    (3, np.True_)
    """
    from ktdfin.commands._market import load_market
    from ktdfin.commands._universe import as_listed, check_traded, read_universe
    from ktdfin.market import parse_windows
    from ktdfin.shuffling import shuffle_market, stored_lag_days, twin_market, write_shuffle, write_table
    from ktdfin.systems import SHUFFLE_WRITERS

    writers = {"table": write_table, **SHUFFLE_WRITERS}
    if format not in writers:
        raise UsageError(f"`--format` is {format!r}. Use {', '.join(writers)}.")
    folder = None if out is None else Path(out).expanduser()
    if folder and isinstance(market, str | os.PathLike):
        _refuse_inside(folder, Path(market).expanduser())
    real = load_market(market)
    windows = parse_windows(split_list(window), real)
    if len(windows) > 1:
        raise UsageError("A shuffle has one window. Give one `--window`, and another `--out` for each.")
    listed = "members" if universe is None else read_universe(universe)
    symbols = listed if isinstance(listed, tuple) else None
    if symbols:
        symbols = as_listed(symbols, real)
        check_traded(symbols, real, windows[0])
    result: Shuffle | Twin
    if twin:
        result = twin_market(real, windows[0], seed, symbols, whole_list=symbols is not None)
    else:
        # The same command on a folder of an earlier release must give the shuffle that it holds.
        result = shuffle_market(real, windows[0], seed, stored_lag_days(folder) if folder else None)
        result = replace(result, key=replace(result.key, universe=symbols))
    if folder:
        write_shuffle(result, folder, format, writers[format])
    return result


def _refuse_inside(folder: Path, market: Path) -> None:
    if os.path.isdir(market) and folder.resolve().is_relative_to(market.resolve()):  # noqa: PTH112
        raise UsageError(
            f"{folder} is inside the market's own folder, where it would be read as real. Use another `--out`."
        )


@command(
    shuffle,
    groups={MAIN: ["market", "twin", "window", "universe", "seed", "format", "out"]},
    changes={"out": {"default": "ktdfin-out/shuffle"}},
    extra=TABLE,
)
def shuffle_command(keywords: Values, extra: Values) -> None:
    """Write bars for an outside agent to trade: a twin, or real tickers and dates over other stocks' bars."""
    from ktdfin.report import print_text
    from ktdfin.shuffling import Twin

    market, out = keywords["market"], keywords["out"]
    keywords["market"] = market_from(market, extra)
    result = shuffle(**keywords)
    key = result.key
    print_text(f"Bars from {result.market.days[0]} to {key.end}, to be traded from {key.start}: {out / 'data'}", "bold")
    if isinstance(result, Twin):
        print_text(f"Ask the agent to trade the symbols and days in {out / 'shown.json'}.")
    print_text(_HOW_TO_USE[keywords["format"]])
    print_text(f"Keep the rest of {out} out of the agent's reach. It tells whose bars these are.")
    for note in result.remarks:
        print_text(note, "dim")
    if isinstance(result, Twin):
        audit = typed("audit", "--market", market, "--arm", "bright=PATH", "--arm", f"twin=PATH,{out}")
        print_text(f"Repeat with other seeds. Then: {audit}")
    else:
        print_text(f"Then: {typed('audit', '--arm', f'shuffled=PATH,{out}')}")
