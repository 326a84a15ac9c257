"""The runs of `verify`: each is played once, checked and kept."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ktdfin.errors import DataError, UsageError
from ktdfin.serving import Run, RunOutcome, Stage, VerifyFolder, refusals_of
from ktdfin.shuffling import Shuffle, Twin


@dataclass(frozen=True, eq=False)
class ServedArm:
    """A run, and what it is asked to trade. `level` is ``bright``, ``twin`` or ``shuffled``."""

    level: str
    run: Run
    symbols: tuple[str, ...]
    start: np.datetime64
    end: np.datetime64
    shown: Twin | Shuffle | None = None


class Player:
    """Plays what `folder` does not hold yet. `on_start` is told the number of steps in each such run.

    With no `stage`, it only reads.
    """

    def __init__(
        self, folder: VerifyFolder, stage: Stage | None = None, on_start: Callable[[int], None] = lambda steps: None
    ) -> None:
        self.folder = folder
        self._stage = stage
        self._on_start = on_start
        self._futures: dict[Path, Future[RunOutcome]] = {}

    def start(self, run: Run, arm: ServedArm | None = None) -> None:
        """A rerun has no `arm`."""
        if run.folder in self._futures:
            return
        stored = self.folder.outcome(run)
        if stored:
            self._futures[run.folder] = Future()
            self._futures[run.folder].set_result(stored)
            return
        if self._stage is None:
            raise DataError(f"{run.folder} is missing or unfinished. Repeat the `ktdfin verify` command that made it.")
        self.folder.forget(run)
        self._on_start(len(run.steps))
        self._futures[run.folder] = self._stage.start(run, partial(self._keep, run, arm))

    def outcome(self, run: Run) -> RunOutcome:
        return self.finish([run])[0]

    def finish(self, runs: Iterable[Run]) -> list[RunOutcome]:
        """Wait for these runs. The failure of any run is raised at once, since the others would be paid for in vain."""
        wanted = [self._futures[run.folder] for run in runs]
        patience = 0.0
        while True:
            done, _ = wait(self._futures.values(), timeout=patience, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            if done.issuperset(wanted):
                return [future.result() for future in wanted]
            patience = 0.05  # Windows delivers Ctrl+C only between waits.

    def _keep(self, run: Run, arm: ServedArm | None, outcome: RunOutcome) -> None:
        """A run without our bars or without a model would give a verdict on some other agent."""
        where = f"{refusals_of(outcome.traffic)}Its output is in {run.log}."
        if arm and outcome.traffic.served.isdisjoint(arm.symbols):
            raise UsageError(
                f"In {run.name}, the agent was served no bars of its stocks. If it reads prices from a file or a "
                f"cache, let it download them, or write its files with ktdfin shuffle. {where}"
            )
        if arm and not any(outcome.asked):
            raise UsageError(
                f"In {run.name}, the agent made no model call. It may lack data that it needs, or keep replies in a "
                f"cache. {where}"
            )
        if arm and outcome.starts_without_bars > sum(map(bool, outcome.asked)) / 2:
            raise UsageError(
                f"In {run.name}, the agent was served no bars for {outcome.starts_without_bars:,} of its decisions. A "
                f"cache from an earlier day ends on that day, so let it download them each time. {where}"
            )
        self.folder.keep(run, outcome)
