"""Serving one masked episode to an MCP client."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktdfin.api._market import MarketSource, load_market
from ktdfin.api._universe import UniverseSource, read_offer
from ktdfin.errors import UsageError
from ktdfin.options import option
from ktdfin.runner import RUN_LEVELS, Grid, Recorder, RunFolder, open_episode
from ktdfin.storage import Journal, claim_folder, read_journal

if TYPE_CHECKING:
    from mcp.server import Server


@contextmanager
def mcp_server(
    market: MarketSource,
    *,
    mask: str = "blinded",
    window: str | None = None,
    seed: int = 0,
    name: str = "mcp-agent",
    out: str | os.PathLike[str] = "ktdfin-out/mcp",
    cash: float | None = None,
    max_weight: float | None = None,
    universe: int | UniverseSource | None = None,
    max_tool_calls: int = 99,
    harden: bool = False,
) -> Iterator["Server"]:
    """The MCP SDK's server for one episode, for a ``with`` block. `out` becomes a run folder.

    The same call again resumes. Another mask or seed adds its episode to the folder.

    Parameters
    ----------
    name
        The agent's name. Folders that share it get one verdict from `audit`.
    seed
        Another seed gives other aliases and another order.
    mask, window, cash, max_weight, universe, max_tool_calls, harden
        As for `run`, with one mask and one window.

    Returns
    -------
    context manager of mcp.server.Server
        The server, to run on a transport of your choice. Each step is stored as it is submitted.
    """
    if find_spec("mcp") is None:
        raise UsageError("The MCP server needs the mcp package. Install it with: pip install mcp")
    from ktdfin.gateway._mcp import McpEpisode, server_for

    if not 0 <= seed < 10_000:
        raise UsageError(f"{option('--seed')} is {seed}. Give a number from 0 to 9999.")
    prices = load_market(market)
    limits: dict[str, Any] = {
        "cash": cash,
        "max_weight": max_weight,
        "universe": read_offer(universe, prices),
        "max_tool_calls": max_tool_calls,
    }
    grid = Grid.parse(prices, mask, "open-research", window, seeds=seed + 1, harden=harden, **limits)
    if len(grid.masks) * len(grid.windows) > 1:
        raise UsageError(f"An MCP server has one episode. Give one {option('--mask')} and one {option('--window')}.")
    episode = grid.episodes()[-1]
    folder = RunFolder(Path(out).expanduser())
    before = folder.stored_grid()
    grid = replace(grid, lag_days=before.lag_days if before else None)
    state = open_episode(prices, grid, episode)
    with claim_folder(folder.path):
        if before:
            # One folder can take the same agent's other masks and seeds, and then holds the whole comparison.
            masks = tuple(level for level in RUN_LEVELS if level in before.masks + grid.masks)
            grid = replace(grid, masks=masks, seeds=max(before.seeds, grid.seeds))
        folder.prepare(prices, grid, {"name": name, "model": None, "model_free": False}, extend=True)
        stored = list(read_journal(folder.steps_of(episode)))
        with Journal(folder.steps_of(episode)) as journal:
            served = McpEpisode(Recorder(state, journal.append, stored), max_tool_calls)
            yield server_for(served)
    if served.failure:
        raise served.failure
