"""The run folder. `docs/formats.md` describes it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ktdfin.agents import AgentMaker
from ktdfin.errors import DataError, UsageError
from ktdfin.llm import Model, has_replies, log_path
from ktdfin.market import Market, as_first_stored, read_snapshot, write_snapshot
from ktdfin.runner._grid import Episode, Grid
from ktdfin.shuffling import SHORTEST_LAG_DAYS, SHUFFLED, TWIN
from ktdfin.storage import (
    differences,
    digest_of_content,
    is_run_folder,
    jsonable,
    keep_sources,
    names_of,
    read_manifest,
    refuse_changes,
    refuse_strays,
    upgrade_model,
    write_json,
)

_FORMAT = 1
# A release that knows only format 1 would score a shuffled episode at real prices, so it must refuse such a folder.
_FORMAT_WITH_SHUFFLE = 2
# Twins, a list of symbols, and shuffled bars from before the window.
_FORMAT_WITH_TWINS = 3
_AXES = ("masks", "modes", "windows", "seeds", "twins")


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of ``run.json`` from any release, with every key that today's reads."""
    # An MCP server's agent has neither of these.
    agent: dict[str, Any] = {"quick_model": None, "outside": False} | stored["agent"]
    for role in ("model", "quick_model"):
        if agent[role]:
            agent[role] = upgrade_model(agent[role])
    grid = {"twins": 0, "twins_end": None, "lag_days": None} | stored["grid"]
    if stored["format"] == _FORMAT_WITH_SHUFFLE:
        grid["lag_days"] = SHORTEST_LAG_DAYS
    return stored | {"agent": agent, "grid": grid}


def described_agent(player: Model | AgentMaker, quick: Model | None) -> dict[str, Any]:
    """Who plays, as ``run.json`` stores it."""
    return {
        "name": player.name,
        "model": player.settings() if isinstance(player, Model) else None,
        "quick_model": quick and quick.settings(),
        "model_free": isinstance(player, AgentMaker) and player.model_free,
        "outside": isinstance(player, AgentMaker) and player.outside,
    }


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def calls_of(self, episode: Episode) -> Path:
        return log_path(self.path, episode.name)

    def steps_of(self, episode: Episode) -> Path:
        return self.path / "episodes" / f"{episode.name}.jsonl"

    def waiting(self, episode: Episode) -> dict[str, Any] | None:
        """The decision for the period to come, in a run that is followed."""
        path = self._waiting_of(episode)
        return read_manifest(path, _FORMAT) if path.exists() else None

    def keep_waiting(self, episode: Episode, record: dict[str, Any]) -> None:
        write_json(self._waiting_of(episode), {"format": _FORMAT} | record)

    def _waiting_of(self, episode: Episode) -> Path:
        return self.steps_of(episode).with_suffix(".next.json")

    def manifest(self) -> dict[str, Any]:
        with self._reading_manifest():
            return upgrade(read_manifest(self.path / "run.json", _FORMAT_WITH_TWINS))

    def grid(self) -> Grid:
        stored = self.manifest()["grid"]
        with self._reading_manifest():
            return Grid.from_json(stored)

    @contextmanager
    def _reading_manifest(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(f"{self.path / 'run.json'} is damaged ({error!r}). Restore it from a copy.") from error

    def models(self) -> list[Model]:
        """The model that was run, and the quick one if there was one."""
        agent = self.manifest()["agent"]
        return [Model(**settings) for settings in (agent["model"], agent["quick_model"]) if settings]

    def market(self) -> Market:
        return read_snapshot(self.path / "market.parquet")

    def as_begun(self, market: Market) -> Market:
        """The market with which the folder's run goes on. An earlier release's run keeps its names and rules."""
        return as_first_stored(market, self.path / "market.parquet") if self.stored_grid() else market

    def steps_done(self, episode: Episode) -> int:
        path = self.steps_of(episode)
        return max(path.read_bytes().count(b"\n") - 1, 0) if path.exists() else 0

    def prepare(
        self,
        market: Market,
        grid: Grid,
        agent: dict[str, Any],
        extend: bool = False,
        sources: Mapping[str, str] | None = None,
        anyway: bool = False,
    ) -> None:
        """Start the folder, or make sure that it holds this very run. `extend` lets the grid grow.

        When the grid follows, `market` must be the stored one continued, and takes its place. `sources` and `anyway`
        are as for `keep_sources`.
        """
        described = _described_market(market)
        resuming = self.holds_work()
        if resuming:
            self._refuse_changes(described, grid, agent, extend)
            described = described if grid.follow else self.manifest()["market"]
        # Companies are renamed while a run follows the market.
        names = {} if grid.follow else names_of(market.securities)
        names_and_rules = digest_of_content(jsonable([market.securities, market.rules]))
        listed = {"the market's list of names and rules": names_and_rules}
        keep_sources(self.path, "run", {**(sources or {}), **listed, **names}, resuming, anyway)
        if not resuming or grid.follow or not (self.path / "market.parquet").exists():
            write_snapshot(market, self.path / "market.parquet")
        if not resuming and (self.path / "run.json").exists():
            for path in self.path.glob("episodes/*.jsonl"):
                path.unlink()
        version, stored = _stored(grid)
        manifest = {"format": version, "kind": "ktdfin run", "agent": agent, "market": described, "grid": stored}
        write_json(self.path / "run.json", manifest)

    def stored_grid(self) -> Grid | None:
        """The grid of the run that the folder holds, if it holds any work."""
        return self.grid() if is_run_folder(self.path) and self.holds_work() else None

    def holds_work(self) -> bool:
        """False also after a first attempt that got nowhere, such as one with a misspelt model."""
        if not is_run_folder(self.path):
            refuse_strays(self.path, "run", ["run.json", "episodes", "calls"])
            # A kill between the snapshot and the manifest leaves the snapshot alone.
            if not _is_snapshot(self.path / "market.parquet"):
                refuse_strays(self.path, "run", ["market.parquet"])
            return False
        played = any(self.steps_done(episode) or self.waiting(episode) for episode in self.grid().episodes())
        return played or has_replies(self.path)

    def _refuse_unfinished_twins(self, grid: Grid) -> None:
        """Newer data would draw other twins, and the calls made so far would be paid for again."""
        twins = [episode for episode in grid.episodes() if episode.mask == TWIN]
        market = self.market() if twins else None
        if market and any(self.steps_done(episode) < grid.steps_in(market, episode) for episode in twins):
            raise UsageError(f"{self.path} has unfinished twins. Repeat the command without `--follow` first.")

    def _refuse_changes(self, market: dict[str, Any], grid: Grid, agent: dict[str, Any], extend: bool) -> None:
        """The grid's axes may grow if `extend` allows it. Nothing else may change."""
        if grid.follow:
            self._refuse_unfinished_twins(self.grid())
        changes, only_grows = self._changes(market, grid, agent)
        if not (only_grows and extend):
            other_way = "pass `--extend` to add the new episodes to it" if only_grows else ""
            refuse_changes(self.path, "run", changes, other_way)

    def obstacles(self, market: Market, grid: Grid, agent: dict[str, Any]) -> list[str]:
        """Why the work in this folder cannot be part of that run, even with ``--extend``."""
        changes, only_grows = self._changes(_described_market(market), grid, agent)
        return [] if only_grows else changes

    def _changes(self, market: dict[str, Any], grid: Grid, agent: dict[str, Any]) -> tuple[list[str], bool]:
        """How that run differs from the stored one, and whether it only adds episodes."""
        stored = self.manifest()
        before = self.grid()
        if grid.follow:
            stretched = [replace(window, end=grid.windows[0].end) for window in before.windows]
            before = replace(before, windows=tuple(stretched), follow=True, twins_end=grid.twins_end)
            if agent.get("outside") and stored["agent"]["outside"]:
                agent = agent | {"name": stored["agent"]["name"]}  # which ends in a digest of the table

        changes = differences(stored["agent"], {key: agent.get(key) for key in ("name", "model", "quick_model")})
        if stored["market"]["fingerprint"] != market["fingerprint"] and not grid.follow:
            changes.append(f"the market data was {_named(stored['market'])}, now {_named(market)}")
        settings = _described(grid)
        axes = {axis: settings.pop(axis) for axis in _AXES}
        changes += differences(_described(before), settings)

        only_grows = not changes and set(before.episodes()) <= set(grid.episodes())
        return changes + differences(_described(before), axes), only_grows


def _stored(grid: Grid) -> tuple[int, dict[str, Any]]:
    """The earliest format that can hold the grid, and the grid in it."""
    stored = jsonable(grid)
    if grid.twins or isinstance(grid.universe, tuple) or (SHUFFLED in grid.masks and not grid.lag_days):
        return _FORMAT_WITH_TWINS, stored
    del stored["twins"], stored["twins_end"], stored["lag_days"]
    return _FORMAT_WITH_SHUFFLE if SHUFFLED in grid.masks else _FORMAT, stored


def _described_market(market: Market) -> dict[str, Any]:
    return {"name": market.name, "fingerprint": market.fingerprint(), "periods": len(market.times)}


def _named(market: dict[str, Any]) -> str:
    return f"{market['name']} ({market['periods']} periods, {market['fingerprint']})"


def _described(grid: Grid) -> dict[str, Any]:
    return jsonable(grid) | {"windows": [window.name for window in grid.windows]}


def _is_snapshot(path: Path) -> bool:
    try:
        return path.is_file() and read_snapshot(path) is not None
    except DataError:
        return False
