"""``ktdfin mcp``: one masked episode, served to an MCP client."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._shared import CONFIG, typed
from ktdfin.errors import UsageError
from ktdfin.wording import printable

if TYPE_CHECKING:
    from mcp.server import Server

    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._universe import UniverseSource


@contextmanager
def mcp_server(
    market: MarketSource = "simulated",
    *,
    mask: str = "blinded",
    window: str | None = None,
    seed: int = 0,
    name: str = "mcp-agent",
    out: Folder = "ktdfin-out/mcp",
    cash: float | None = None,
    max_weight: float | None = None,
    universe: UniverseSource | int | None = None,
    max_tool_calls: int = 99,
    harden: bool = False,
    resume_anyway: bool = False,
) -> Iterator[Server]:
    """The MCP SDK's server for one episode, for a ``with`` block. `out` becomes a run folder.

    The same call again resumes. Another mask or seed adds its episode to the folder.

    Parameters
    ----------
    mask
        ``bright``, ``stock-blind``, ``date-blind``, ``blinded``, ``swapped``, ``shifted`` or ``shuffled``.
    window
        As for `shuffle`.
    seed
        Another seed gives other aliases and another order.
    name
        The agent's name. Folders that share it get one verdict from ``ktdfin audit``.
    out
        The run folder. Other masks and seeds may share it.
    market, cash, max_weight, universe, max_tool_calls, harden
        As for `run`.
    resume_anyway
        Keep the stored steps although the market's names or rules have changed.

    Returns
    -------
    context manager of mcp.server.Server
        The server, to run on a transport of your choice. Each step is stored as it is submitted.
    """
    from ktdfin.commands._market import load_market
    from ktdfin.commands._universe import read_offer
    from ktdfin.market import refuse_hindsight
    from ktdfin.runner import RUN_LEVELS, Grid, Recorder, RunFolder, open_episode
    from ktdfin.storage import Journal, claim_folder, read_journal

    if find_spec("mcp") is None or int(version("mcp").partition(".")[0]) < 2:
        raise UsageError('The MCP server needs version 2 of the mcp package. Install it with: pip install "mcp>=2"')
    from ktdfin.gateway._mcp import McpEpisode, server_for

    if not 0 <= seed < 10_000:
        raise UsageError(f"`--seed` is {seed}. Give a number from 0 to 9999.")
    prices = load_market(market)
    limits: dict[str, Any] = {
        "cash": cash,
        "max_weight": max_weight,
        "universe": read_offer(universe, prices),
        "max_tool_calls": max_tool_calls,
    }
    grid = Grid.parse(prices, mask, "open-research", window, seeds=seed + 1, harden=harden, **limits)
    if len(grid.masks) * len(grid.windows) > 1:
        raise UsageError("An MCP server has one episode. Give one `--mask` and one `--window`.")
    episode = grid.episodes()[-1]
    folder = RunFolder(Path(out).expanduser())
    prices = folder.as_begun(prices)
    refuse_hindsight(prices, episode.window)
    before = folder.stored_grid()
    grid = replace(grid, lag_days=before.lag_days if before else None)
    state = open_episode(prices, grid, episode)
    with claim_folder(folder.path):
        if before:
            # One folder can take the same agent's other masks and seeds, and then holds the whole comparison.
            masks = tuple(level for level in RUN_LEVELS if level in before.masks + grid.masks)
            grid = replace(grid, masks=masks, seeds=max(before.seeds, grid.seeds))
        folder.prepare(
            prices, grid, {"name": name, "model": None, "model_free": False}, extend=True, anyway=resume_anyway
        )
        stored = list(read_journal(folder.steps_of(episode)))
        with Journal(folder.steps_of(episode)) as journal:
            served = McpEpisode(Recorder(state, journal.append, stored), max_tool_calls)
            yield server_for(served)
    if served.failure:
        raise served.failure


@command(
    mcp_server,
    groups={
        MAIN: ["market", "mask", "window", "seed", "name", "out"],
        "The account, and what the agent sees": ["cash", "max_weight", "universe", "max_tool_calls", "harden"],
    },
    extra=[*TABLE, CONFIG],
)
def mcp_command(keywords: Values, extra: Values) -> None:
    """Serve one masked episode to an MCP client on standard input and output.

    The same command again resumes.
    """
    import asyncio

    keywords["market"] = market_from(keywords["market"], extra)
    with mcp_server(**keywords) as server:
        from ktdfin.gateway._mcp import serve_on_stdio

        asyncio.run(serve_on_stdio(server))
    advice = f"The steps taken are stored. For the verdict, run: {typed('audit', keywords['out'])}"
    print(printable(advice), file=sys.stderr)
