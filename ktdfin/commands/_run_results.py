"""What an agent wrote in the runs of `verify`, read as backtests."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ktdfin.backtests import Backtest
from ktdfin.commands._arms import read_arms
from ktdfin.commands._reading import read_backtest, read_backtests
from ktdfin.commands._run_caveats import listed
from ktdfin.commands._served_runs import Player, ServedArm
from ktdfin.errors import DataError, NoRowsError
from ktdfin.market import Market
from ktdfin.serving import AgentCommand, DailyDecisions, Run, RunOutcome
from ktdfin.storage import write_text


class Results:
    """`reading` has the user's options for the agent's files.

    An agent with its own loop may write several accounts, such as one for each of its models.
    """

    def __init__(self, command: AgentCommand, player: Player, reading: Mapping[str, Any]) -> None:
        self._command = command
        self._player = player
        self._reading = reading
        self._decisions = DailyDecisions()
        self._read: dict[object, list[Backtest]] = {}

    def by_account(self, arms: Sequence[ServedArm], market: Market, name: str) -> list[list[Backtest]]:
        """For each account, its backtests in the order of `arms`, in which twins come last."""
        given: list[Any] = [
            (arm.level, self._source(arm), *([arm.shown] if arm.shown else []), arm.run.recording.path) for arm in arms
        ]
        window = arms[0].start, arms[0].end
        if self._command.has("date"):  # Its last decision holds to the end of the window.
            return [read_arms(given, name, market, read_backtest, {"end": arms[0].end, **self._reading}, window)]
        names = list(self.accounts(arms[0], arms[0].run))
        if len(names) < 2:
            return [read_arms(given, name, market, read_backtest, self._reading, window)]
        return [
            read_arms(given, each, market, partial(self._account, each, names), self._reading, window) for each in names
        ]

    def accounts(self, arm: ServedArm, run: Run) -> dict[str, Backtest]:
        """By name, what an agent with its own loop wrote in the arm's run or in a rerun of it."""
        options = {"start": arm.start, "end": arm.end, **self._reading}
        try:
            found = self._all_in(self._folder_of(run), run.market, options)
        except NoRowsError:
            return {}
        return {backtest.name: backtest for backtest in found}

    def _account(self, name: str, names: Sequence[str], folder: Path, market: Market, **options: Any) -> Backtest:
        found = {backtest.name: backtest for backtest in self._all_in(folder, market, options)}
        if not found.keys() <= set(names):
            raise DataError(
                f"The agent wrote {listed(found)} in {folder}, and {listed(names)} in the real run. Let it write one "
                "table, or several whose names hold no ticker or date."
            )
        if name not in found:
            raise NoRowsError(f"{folder} has no rows of {name}.")
        return found[name]

    def _all_in(self, folder: Path, market: Market, options: Mapping[str, Any]) -> list[Backtest]:
        key = (folder, market, repr(options))
        if key not in self._read:
            self._read[key] = read_backtests(folder, market, **options)
        return self._read[key]

    def _source(self, arm: ServedArm) -> Path:
        run = arm.run
        if not self._command.has("date"):
            return self._folder_of(run)
        decisions = self._command.decisions(run.market, arm.symbols, arm.start, arm.end)
        table = self._decisions.table(run, decisions, self._player.outcome(run).asked)
        path = run.folder / "decisions.csv"
        write_text(path, table.to_csv(index=False))
        return path

    def _folder_of(self, run: Run) -> Path:
        self._player.finish([run])
        if not any(run.results.iterdir()):
            raise DataError(
                f"In {run.name}, the agent wrote no results. Let it write its trades, weights or ratings into the "
                f"folder {{out}}. Its output is in {run.log}."
            )
        return run.results


def unserved(backtest: Backtest, outcome: RunOutcome) -> list[str]:
    """The stocks that it traded on prices from elsewhere."""
    return sorted(set(backtest.fills["symbol"]) - outcome.traffic.served)
