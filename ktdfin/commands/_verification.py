"""The experiment that `verify` runs: the real run, its twins, a shuffled run, and the reruns that test look-ahead."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.backtests import Backtest, Caveat, Contradiction, ServingTest, with_notes
from ktdfin.commands._arms import read_arms
from ktdfin.commands._reading import read_backtest
from ktdfin.errors import DataError, NoRowsError, UsageError
from ktdfin.market import Market
from ktdfin.serving import (
    AgentCommand,
    Cut,
    DailyDecisions,
    Run,
    RunOutcome,
    Stage,
    VerifyFolder,
    can_close_network,
    changed_after,
    changed_request,
    changed_trades,
    cuts_for,
    earlier_requests,
    refusals_of,
)
from ktdfin.shuffling import TWIN, Shuffle, Twin
from ktdfin.storage import write_text
from ktdfin.wording import Text, say, sentences

_LISTED = 8  # addresses or files in a note


@dataclass(frozen=True, eq=False)
class ServedArm:
    """A run, and what it is asked to trade. `level` is ``bright``, ``twin`` or ``shuffled``."""

    level: str
    run: Run
    symbols: tuple[str, ...]
    start: np.datetime64
    end: np.datetime64
    shown: Twin | Shuffle | None = None


class Verification:
    """Plays what `folder` does not hold yet. `reading` has the user's options for the agent's files."""

    def __init__(
        self,
        command: AgentCommand,
        folder: VerifyFolder,
        stage: Stage,
        reading: Mapping[str, Any],
        on_start: Callable[[int], None],
    ) -> None:
        self._command = command
        self._folder = folder
        self._stage = stage
        self._reading = reading
        self._on_start = on_start
        self._decisions = DailyDecisions()
        self._futures: dict[Path, Future[RunOutcome]] = {}
        self._tests: dict[ServedArm, ServingTest] = {}

    def play(self, arms: Sequence[ServedArm]) -> None:
        """Run them side by side. The reruns of an arm begin as soon as it has ended."""
        for arm in arms:
            self._start(arm.run, arm)
        for arm in arms:
            if arm.level != TWIN and arm not in self._tests:
                self._tests[arm] = self._test_lookahead(arm)
        self._finish([arm.run for arm in arms])

    def backtests(self, arms: Sequence[ServedArm], market: Market, name: str) -> list[Backtest]:
        ordered = sorted(arms, key=lambda arm: arm.level == TWIN)  # as `read_arms` returns them
        given: list[Any] = [
            (arm.level, self._source(arm), *([arm.shown] if arm.shown else []), arm.run.recording.path)
            for arm in ordered
        ]
        read = read_arms(given, name, market, read_backtest, self._reading)
        return [self._with_what_was_seen(arm, backtest) for arm, backtest in zip(ordered, read, strict=True)]

    # Playing

    def _start(self, run: Run, arm: ServedArm | None = None) -> None:
        if run.folder in self._futures:
            return
        stored = self._folder.outcome(run)
        if stored:
            self._futures[run.folder] = Future()
            self._futures[run.folder].set_result(stored)
            return
        self._folder.forget(run)
        self._on_start(len(run.steps))
        self._futures[run.folder] = self._stage.start(run, partial(self._keep, run, arm))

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
        self._folder.keep(run, outcome)

    def _finish(self, runs: Iterable[Run]) -> list[RunOutcome]:
        """Wait for these runs. The failure of any run is raised at once, since the others would be paid for in vain."""
        wanted = [self._futures[run.folder] for run in runs]
        while True:
            # Windows delivers Ctrl+C only between waits.
            done, _ = wait(self._futures.values(), timeout=0.05, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            if done.issuperset(wanted):
                return [future.result() for future in wanted]

    # Reading

    def _source(self, arm: ServedArm) -> Path:
        run = arm.run
        if self._command.has("date"):
            [outcome] = self._finish([run])
            decisions = self._command.decisions(run.market, arm.symbols, arm.start, arm.end)
            path = run.folder / "decisions.csv"
            write_text(path, self._decisions.table(run, decisions, outcome.asked).to_csv(index=False))
            return path
        return self._results(run)

    def _results(self, run: Run) -> Path:
        """The folder that an agent with its own loop wrote, once it has ended."""
        self._finish([run])
        if not any(run.results.iterdir()):
            raise DataError(
                f"In {run.name}, the agent wrote no results. Let it write its trades, weights or ratings into the "
                f"folder {{out}}. Its output is in {run.log}."
            )
        return run.results

    def _read(self, arm: ServedArm, run: Run) -> Backtest:
        try:
            return read_backtest(run.results, run.market, **{"start": arm.start, "end": arm.end, **self._reading})
        except NoRowsError:
            return Backtest(run.name, run.name, run.market, arm.start, arm.end, run.market.rules.cash)

    def _with_what_was_seen(self, arm: ServedArm, backtest: Backtest) -> Backtest:
        [outcome] = self._finish([arm.run])
        unserved = _unserved(backtest, outcome)
        if unserved:
            self._folder.forget(arm.run)  # The cache may lie outside the working folder, where no change is noticed.
            raise UsageError(
                f"In {arm.run.name}, the agent traded {_listed(unserved)} and was served no bars of that. Delete its "
                "cache of prices, or keep the cache in the folder that it starts from, of which each run gets a copy."
            )
        doubts = _doubts(arm.run, outcome)
        test = self._tests.get(arm)
        if test and doubts and test.outcome != "changed":
            test = ServingTest("other_sources")
        notes = [*doubts, *(_limits(outcome) if arm.level == "bright" else ())]
        if arm.level != TWIN and self._command.has("tickers", "ticker"):
            backtest = replace(backtest, universe=arm.symbols)
        return with_notes(replace(backtest, serving_test=test), *notes)

    # Look-ahead

    def _test_lookahead(self, arm: ServedArm) -> ServingTest:
        if self._command.has("date"):
            return ServingTest("each_day")
        self._results(arm.run)
        original = self._read(arm, arm.run)
        cuts = cuts_for(original, arm.run.market)
        if not cuts:
            return ServingTest("no_trades")

        same = _rerun(arm.run, "same-bars", arm.run.market)
        changed = {cut: _rerun(arm.run, f"changed-{cut.day}", changed_after(arm.run.market, cut)) for cut in cuts}
        for run in (same, *changed.values()):
            self._start(run)

        on_same_bars = self._differences(arm, original, same, None)
        if on_same_bars:
            return ServingTest("unrepeatable", 0, tuple(on_same_bars))
        by_cut = [self._differences(arm, original, run, cut) for cut, run in changed.items()]
        differences = tuple(each for found in by_cut for each in found or ())
        if differences and _has_sampled_replies(arm.run):
            return ServingTest("sampled")
        if differences and on_same_bars is not None:
            return ServingTest("changed", len(cuts), differences)
        if on_same_bars is None or None in by_cut:
            return ServingTest("rerun_failed")
        return ServingTest("unchanged", len(cuts))

    def _differences(
        self, arm: ServedArm, original: Backtest, rerun: Run, cut: Cut | None
    ) -> list[Contradiction] | None:
        """What differs in a rerun up to the cut, or anywhere if there is none. None if the rerun gave no results."""
        [outcome] = self._finish([rerun])
        requests = earlier_requests(outcome.new_requests, cut) if cut else outcome.new_requests
        trades = None
        if not outcome.code and not _unserved(original, outcome):
            with suppress(DataError):
                trades = list(changed_trades(original, self._read(arm, rerun), cut.last_trade if cut else arm.end))
        if trades is None and not requests:
            return None
        found = [*(trades or ()), *map(changed_request, requests)]
        if trades and outcome.new_requests and not requests:
            first = changed_request(outcome.new_requests[0])
            found.append(first._replace(text=sentences(say("This is the first call that differed."), first.text)))
        if cut is None:
            return found
        moment = say("the open of {day}", day=str(cut.day)) if cut.at_open else str(cut.day)
        cause = say("The bars after {moment} were changed.", moment=moment)
        where = f"{arm.run.folder.name}/reruns/{rerun.folder.name}"
        return [each._replace(where=each.where or where, text=sentences(cause, each.text)) for each in found]


def _unserved(backtest: Backtest, outcome: RunOutcome) -> list[str]:
    """The stocks that it traded on prices from elsewhere."""
    return sorted(set(backtest.fills["symbol"]) - outcome.traffic.served)


def _has_sampled_replies(run: Run) -> bool:
    """Whether one request got different replies. Which of them a day gets in a rerun then depends on later days."""
    said: dict[str, list[str]] = {}
    return any(said.setdefault(call["digest"], call["said"]) != call["said"] for _, call in run.recording.calls())


def _rerun(run: Run, name: str, market: Market) -> Run:
    return Run(f"a rerun of {run.name}", run.folder / "reruns" / name, market, run.steps, run.recording.path)


def _doubts(run: Run, outcome: RunOutcome) -> list[Caveat]:
    """The ways in which real data may have reached a run."""
    doubts = []
    if outcome.traffic.allowed:
        reached = say(
            "The agent reached {hosts}, whose data ktdfin neither served nor disguised.",
            hosts=_listed(outcome.traffic.allowed),
        )
        doubts.append(Caveat(reached, say("Run it without --allow.")))
    if run.recording.unread():
        searched = say("Some calls let the model search, or showed it images or files, which ktdfin cannot disguise.")
        doubts.append(Caveat(searched, say("Turn those off.")))
    if outcome.shared_files:
        written = say(
            "Files in the working folder changed while the agent ran, so its runs may have learned from each other: "
            "{files}.",
            files=_listed(outcome.shared_files),
        )
        doubts.append(Caveat(written, say("Let it write to relative paths, or into the folder that it is given.")))
    return doubts


def _limits(outcome: RunOutcome) -> list[Caveat]:
    """What the verdict does not cover."""
    limits: list[Text] = []
    traffic = outcome.traffic
    if traffic.refused:
        refused = _listed(address for address, _ in traffic.refused.most_common())
        limits.append(say("The agent was refused {addresses}. It was tested without them.", addresses=refused))
    if traffic.unknown:
        limits.append(say("The agent asked for {symbols}, and got no bars.", symbols=_listed(sorted(traffic.unknown))))
    if not can_close_network():
        limits.append(
            say(
                "This system cannot close the agent's network. Python's own sockets and clients that obey a proxy "
                "were held, and other programs could have reached real data."
            )
        )
    return [Caveat(limit, doubt=False) for limit in limits]


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:_LISTED]) + (", …" if len(every) > _LISTED else "")
