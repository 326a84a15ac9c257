"""Runs of one agent, side by side and under one budget."""

import asyncio
import datetime as dt
import os
import shutil
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ktdfin.errors import KtdfinError, UnfinishedError, UsageError
from ktdfin.gateway import (
    Authority,
    NewRequest,
    ProxySettings,
    RecordedModel,
    Recording,
    Relay,
    Tunnel,
    outgoing_client,
)
from ktdfin.llm import Account, Usage, scrub
from ktdfin.market import DAY, Market, period_bounds
from ktdfin.serving._own_files import files_read, may_hold_later_data, stamp_of
from ktdfin.serving._process import Launch, can_close_network, run_agent
from ktdfin.serving._router import Router, Traffic
from ktdfin.serving._workspace import Stamps, WorkingFolder, Workspace, copy_files, workspace_from
from ktdfin.serving.outside import Desk, Horizon, LaterItems, OutsideUse, Sources
from ktdfin.serving.vendors import ServedPrices
from ktdfin.storage import write_text

OUT = "{out}"

_AFTER_THE_CLOSE = "17:00"
_GRACE = 20  # seconds for calls in flight, which are paid for, once the agent has ended
_LONGEST_START = 10  # seconds, after which an agent is taken to be waiting for something
_MOST_PLAYS = 3  # of a run whose downloads fail
_LOG_KEPT = 2**20  # bytes
_LOG_LINES_SHOWN = 12
_REJECTED_OPTION = (400, 422)  # An agent may try an option that its provider rejects, and then do without it.
_WRONG_KEY_OR_NAME = (401, 403, 404)


@dataclass(frozen=True)
class AgentStart:
    """One start of the agent.

    Attributes
    ----------
    command
        With every placeholder filled in but ``{out}``.
    last_day, adjusted_to
        The last bar that is served, and the day whose adjusted prices are the traded ones.
    today
        The day on its clock.
    decides
        Whether it decides `last_day` alone, which then dates its calls.
    folder
        Where its ``{out}`` lies among the run's results.
    symbols
        The stocks that it is given to trade.
    """

    command: Sequence[str]
    last_day: np.datetime64
    adjusted_to: np.datetime64
    today: np.datetime64
    decides: bool = False
    folder: str = ""
    symbols: Sequence[str] = ()

    @classmethod
    def deciding(
        cls, command: Sequence[str], day: np.datetime64, folder: str = "", symbols: Sequence[str] = ()
    ) -> Self:
        """A start after the close of one day, which sees no later bar."""
        return cls(command, last_day=day, adjusted_to=day, today=day, decides=True, folder=folder, symbols=symbols)


@dataclass(frozen=True, eq=False)
class Run:
    """The agent on one market, from a fresh home.

    Attributes
    ----------
    sources
        Of its fundamentals and news. With none, it gets bars alone.
    replays
        For a rerun, the recording that answers its model calls.
    cut, is_lifted
        For a rerun, as in `Horizon`. Where nothing is withheld, each step is cut after its own last day.
    """

    name: str
    folder: Path
    market: Market
    steps: Sequence[AgentStart]
    sources: Sources | None = None
    replays: Path | None = None
    cut: LaterItems | None = None
    is_lifted: bool = False

    def horizon(self, step: AgentStart) -> Horizon:
        def real_day(shown: np.datetime64) -> dt.date:
            assert self.sources is not None
            return self.sources.translation.real_day(shown.astype(dt.date))

        cut = self.cut
        if cut and self.is_lifted:
            # A decision is filled at the next open, so it may know all that has a time before that.
            opens = period_bounds(self.market)[0]
            next_open = np.append(opens[opens >= step.last_day + DAY], step.last_day + DAY)[0]
            cut = replace(cut, moment=next_open.astype(dt.datetime), day=real_day(step.last_day))
        return Horizon(real_day(step.last_day), real_day(step.adjusted_to), cut, self.is_lifted)

    def rerun(self, folder_name: str, **changes: Any) -> Self:
        """The same again, answered from this run's recording."""
        folder = self.folder / "reruns" / folder_name
        replays = self.replays or self.recording.path
        return replace(self, name=f"a rerun of {self.name}", folder=folder, replays=replays, **changes)

    @property
    def results(self) -> Path:
        return self.folder / "out"

    @property
    def recording(self) -> Recording:
        return Recording(self.folder / "recording")

    @property
    def log(self) -> Path:
        return self.folder / "agent.log"


@dataclass
class RunOutcome:
    """What a run did.

    Attributes
    ----------
    outside
        The fundamentals and news that it got.
    asked
        For each step, the digests of its model calls.
    new_requests
        In a rerun, those that the recording lacks.
    shared_files
        Files in the original working folder that changed meanwhile.
    own_data
        The files that it read which may hold data from inside its window or after it.
    read_elsewhere
        The stamp of each file that it read outside the working folder, by its path from there.
    starts_without_bars
        The number of steps in which it called its model and was served no bars.
    code
        The exit code of a rerun that failed. Any other run that fails raises an error.
    """

    traffic: Traffic
    outside: OutsideUse
    asked: list[list[str]] = field(default_factory=list)
    new_requests: list[NewRequest] = field(default_factory=list)
    shared_files: list[str] = field(default_factory=list)
    own_data: list[str] = field(default_factory=list)
    read_elsewhere: dict[str, list[int] | None] = field(default_factory=dict)
    starts_without_bars: int = 0
    code: int = 0
    was_enclosed: bool = field(default_factory=can_close_network)

    @property
    def is_current(self) -> bool:
        """Whether the files that it read outside the working folder are still the same."""
        return all(stamp_of(path) == stamp for path, stamp in self.read_elsewhere.items())


class Stage:
    """Plays runs in a thread of its own, while it is open as a context manager. Closing it ends those unfinished.

    `allowed` are the hosts that the agent may reach. All runs pay from `account`. `on_step` is called
    after each start of the agent.
    """

    def __init__(
        self,
        folder: WorkingFolder,
        settings: ProxySettings,
        allowed: Sequence[str] = (),
        concurrency: int = 1,
        account: Account | None = None,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self._folder = folder
        self._settings = settings
        self._allowed = allowed
        self._on_step = on_step
        self._grace = _GRACE
        self._variables = dict(os.environ)
        self._places = asyncio.Semaphore(concurrency)
        self._processors = asyncio.Semaphore(os.cpu_count() or 1)
        self._playing: set[asyncio.Task[object]] = set()
        self._account = account or Account(settings.budget, Usage())

    def __enter__(self) -> Self:
        self._authority = Authority()
        self._client = outgoing_client()
        self._loop = asyncio.SelectorEventLoop()  # Windows' own loop cannot wait for a socket without reading it.
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Replies that are on their way are paid for, so they get a while to arrive. A second Ctrl+C ends the wait."""
        ending = asyncio.run_coroutine_threadsafe(self._end_all(), self._loop)
        try:
            if not wait([ending], timeout=1).done:
                print(f"Waiting up to {_GRACE} seconds for the model calls in flight.", file=sys.stderr)
            ending.result()
        finally:
            self._grace = 0
            wait([ending])
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def start(self, run: Run, keep: Callable[[RunOutcome], None] = lambda outcome: None) -> Future[RunOutcome]:
        """Begin a run. `keep` checks and stores its outcome as soon as it ends."""
        return asyncio.run_coroutine_threadsafe(self._play(run, keep), self._loop)

    async def _end_all(self) -> None:
        for task in self._playing:
            task.cancel()
        await asyncio.gather(*self._playing, return_exceptions=True)
        await self._client.aclose()
        await self._loop.shutdown_default_executor()

    async def _play(self, run: Run, keep: Callable[[RunOutcome], None]) -> RunOutcome:
        task = asyncio.current_task()
        assert task is not None
        self._playing.add(task)
        async with self._places:
            outcome = await self._play_with_all_downloads(run)
        keep(outcome)
        return outcome

    async def _play_with_all_downloads(self, run: Run) -> RunOutcome:
        """Clients drop a stock whose download fails, and the agent goes on without it.

        An agent that leaves a stock out by choice does so again in a rerun, which calls no model.
        """
        outcome, unserved = await self._play_once(run, self._on_step)
        if not unserved or not (run.replays or any(outcome.asked)):
            return outcome
        _, by_choice = await self._play_once(run.rerun("same-downloads"), until_a_new_request=True)
        plays = 1
        while lost := unserved - by_choice:
            if plays == _MOST_PLAYS:
                raise UnfinishedError(
                    f"In {run.name}, the agent went on without the bars of {min(lost)[1]}, which it got at another "
                    f"start. It lost a stock in each of {plays} tries. Let it repeat a download that fails, and run "
                    f"the same command again; no reply is paid for twice. Its output is in {run.log}."
                )
            by_choice &= unserved
            outcome, unserved = await self._play_once(run)
            plays += 1
        return outcome

    async def _play_once(
        self, run: Run, on_step: Callable[[], None] = lambda: None, until_a_new_request: bool = False
    ) -> tuple[RunOutcome, set[tuple[int, str]]]:
        """Its outcome, and each stock that a step was given and got no bars of, after the step's number.

        A rerun's new request gets some other reply, which may lead it to other stocks. With `until_a_new_request`, bars
        that are served from then on do not count.
        """
        unserved: set[tuple[int, str]] = set()
        async with self._model_for(run) as model:
            desk = Desk(run.sources, self._client) if run.sources else None
            router = Router(model, desk, self._allowed, self._client)
            if until_a_new_request and isinstance(model, RecordedModel):
                router.counts_stocks = lambda: not model.new_requests
            outcome = RunOutcome(router.traffic, desk.use if desk else OutsideUse())
            shutil.rmtree(run.results, ignore_errors=True)
            with workspace_from(self._folder, self._authority.certificate) as workspace:
                written: Stamps = {}
                try:
                    for number, step in enumerate(run.steps):
                        code = await self._take(step, run, workspace, router, model)
                        outcome.code = outcome.code or code
                        written |= self._collect(step, workspace, written)
                        unserved |= {(number, each) for each in step.symbols if each not in router.stocks_served}
                        _check_vendors(run, desk)
                        if isinstance(model, Relay):
                            _check(run, step, code, model, workspace, router.traffic)
                            outcome.asked.append(list(model.statuses))
                            outcome.starts_without_bars += router.has_called_model and not router.stocks_served
                            model.statuses.clear()
                        on_step()
                finally:
                    write_text(run.log, _log_of(workspace))
                await asyncio.to_thread(_note_files, run, workspace, outcome)
                shutil.copytree(workspace.out, run.results, copy_function=_copy_without_keys)
        outcome.new_requests = model.new_requests if isinstance(model, RecordedModel) else []
        outcome.shared_files = sorted(path.as_posix() for path in self._folder.changed_in(self._folder.path))
        return outcome, unserved

    @asynccontextmanager
    async def _model_for(self, run: Run) -> AsyncIterator[Relay | RecordedModel]:
        if run.replays:
            yield RecordedModel(self._settings, Recording(run.replays))
            return
        run.recording.start({"mask": "bright"}, {"date_pattern": self._settings.date_pattern})
        relay = Relay(None, self._settings, run.recording, lambda: None, self._account)
        try:
            yield relay
        finally:
            ended = time.monotonic()
            while relay.waits and time.monotonic() < ended + self._grace:
                await asyncio.sleep(0.05)
            await relay.close()

    async def _take(
        self, step: AgentStart, run: Run, workspace: Workspace, router: Router, model: Relay | RecordedModel
    ) -> int:
        out = workspace.out / step.folder
        out.mkdir(exist_ok=True)
        router.prices = ServedPrices(run.market, step.last_day, adjusted_to=step.adjusted_to)
        router.date = str(step.last_day) if step.decides else None
        if router.desk:
            router.desk.horizon = run.horizon(step)
        command = [word.replace(OUT, str(out)) for word in step.command]
        clock = dt.datetime.fromisoformat(f"{step.today}T{_AFTER_THE_CLOSE}")
        ports = [int(name.rpartition(":")[2]) for name in self._allowed if name.startswith("127.0.0.1:")]

        tunnel = Tunnel(router, self._authority)
        launch = Launch(command, clock, run.market.rules.zone)
        router.has_called_model = False
        router.stocks_served = set()
        # Starting up takes a processor, and waiting for a model does not. If all started at once, the first run would
        # end as late as the last, and its reruns could not use the time in which the others wait.
        await self._processors.acquire()
        agent = asyncio.create_task(run_agent(launch, workspace, tunnel, ports, self._variables))
        try:
            await self._release_processor_once_started(agent, router)
            # Many agents take a failed call for a decision to hold, and would finish a backtest that looks whole.
            while not agent.done() and not (isinstance(model, Relay) and model.failure):
                await asyncio.wait([agent], timeout=0.1)
        finally:
            agent.cancel()
            await asyncio.wait([agent])
            await tunnel.close()
        if isinstance(model, Relay) and model.failure:
            raise model.failure
        router.traffic.passed_on.update(tunnel.joined)
        unread = tunnel.unread
        if workspace.dialled.exists():
            unread += workspace.dialled.read_text("utf-8", "replace").split()
            workspace.dialled.unlink()
        for address in unread:
            router.note_unread(address)
        return agent.result()

    async def _release_processor_once_started(self, agent: asyncio.Task[int], router: Router) -> None:
        """An agent has started when it first calls its model."""
        deadline = time.monotonic() + _LONGEST_START
        try:
            while not (agent.done() or router.has_called_model) and time.monotonic() < deadline:
                await asyncio.wait([agent], timeout=0.02)
        finally:
            self._processors.release()

    def _collect(self, step: AgentStart, workspace: Workspace, earlier: Stamps) -> Stamps:
        """An agent that is told of no ``{out}`` writes its results into its working folder."""
        if any(OUT in word for word in step.command):
            return {}
        written = self._folder.changed_in(workspace.folder, earlier)
        shown = [path for path in written if not any(part.startswith(".") for part in path.parts)]
        copy_files(shown, workspace.folder, workspace.out / step.folder)
        return written


def _note_files(run: Run, workspace: Workspace, outcome: RunOutcome) -> None:
    eve = run.steps[0].adjusted_to.astype(dt.date) if run.steps else dt.date.max
    for path in files_read(workspace):
        name = str(path)
        with suppress(ValueError):  # On Windows it may lie on another drive.
            name = os.path.relpath(path, workspace.original.path)
        if may_hold_later_data(path, eve):
            outcome.own_data.append(name)
        if Path(name) not in workspace.original.files:
            outcome.read_elsewhere[name] = stamp_of(path)


def _copy_without_keys(source: str, target: str) -> None:
    """Agents often save their settings beside their results."""
    content = Path(source).read_bytes()
    if b"\0" not in content:  # It is text.
        content = scrub(content.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")
    Path(target).write_bytes(content)


def _check_vendors(run: Run, desk: Desk | None) -> None:
    """Many agents take a vendor's error for an absence of news, and runs that differ in that cannot be compared."""
    if desk and desk.failures:
        raise UnfinishedError(
            f"In {run.name}, {len(desk.failures):,} requests to vendors got no answer, such as "
            f"{scrub(next(iter(desk.failures.values())))}. Check the agent's key or wait for the vendor's limit, and "
            "run the same command again, or take the host out of `--allow`. No reply is paid for twice."
        )


def _check(run: Run, step: AgentStart, code: int, relay: Relay, workspace: Workspace, traffic: Traffic) -> None:
    """Raise if a model call was never answered, or if the agent failed."""
    who = f"{run.name} on {step.last_day}" if step.decides else run.name
    failed = [status for status in relay.statuses.values() if status != 200]
    if 200 in relay.statuses.values():
        failed = [status for status in failed if status not in _REJECTED_OPTION]
    error: type[KtdfinError]
    if failed:
        is_mistake = failed[0] in (*_WRONG_KEY_OR_NAME, *_REJECTED_OPTION)
        error = UsageError if is_mistake else UnfinishedError
        advice = "Check the agent's key and model." if is_mistake else "Run the same command again to go on."
        raise error(
            f"In {who}, {len(failed):,} model calls got no answer (status {failed[0]}), which the agent may have taken "
            f"for decisions. {run.recording.calls_file} has the reasons. {advice}"
        )
    if code:
        last_lines = "\n".join(_log_of(workspace).splitlines()[-_LOG_LINES_SHOWN:])
        started_as = scrub(" ".join(step.command))[-300:]
        raise UnfinishedError(
            f"In {who}, the agent exited with the code {code}. It was started as: {started_as}\n"
            f"{refusals_of(traffic)}Mend that and run the same command again; no reply is paid for twice. "
            f"Its output, which is in {run.log}, ends:\n{last_lines}"
        )


def refusals_of(traffic: Traffic) -> str:
    """For an error: what the agent asked for and did not get. It is empty, or ends in a space."""
    said = ""
    if traffic.refused:
        said += f"It was refused {', '.join(sorted(traffic.refused)[:5])}, which `--allow` can open. "
    if traffic.unknown:
        said += f"It asked for {', '.join(sorted(traffic.unknown)[:5])}, which it was not given to trade. "
    return said


def _log_of(workspace: Workspace) -> str:
    if not workspace.log.exists():
        return ""
    with workspace.log.open("rb") as file:
        file.seek(max(workspace.log.stat().st_size - _LOG_KEPT, 0))
        return scrub(file.read().decode("utf-8", "replace"))
