"""The paid calls of one command: its folder, its record, what it has cost so far, and its progress.

A command with a fixed list of prompts needs only this::

    if dry_run:
        return plan_calls(folder, prompts, "40 recorded calls", reply_length="replies as long as the recorded ones")
    with open_session(folder, "replay", settings, limits, show_progress) as session:
        replies = session.ask_all("replay", prompts)

One whose next prompt depends on the last reply gives `Session.run` its jobs, and each job asks through
`Session.recording`.
"""

import asyncio
import gc
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from ktdfin.errors import UnfinishedError, UsageError, WriteError
from ktdfin.llm._budget import Account
from ktdfin.llm._client import Client, ContextFull, Limits
from ktdfin.llm._keys import servers_of
from ktdfin.llm._messages import Model, Prompt, Reply, Request, Usage
from ktdfin.llm._plan import plan_calls
from ktdfin.llm._record import CallLog, calls_in, has_replies, log_path, stored_replies
from ktdfin.llm._tally import Tally, notes_on, tally_calls
from ktdfin.storage import (
    claim_folder,
    differences,
    keep_sources,
    read_manifest,
    refuse_changes,
    upgrade_model,
    write_json,
)
from ktdfin.wording import Text, printable

Job = TypeVar("Job")

# Gives the reply to a request. The text is the call's key, under which the reply is stored and found again.
AskModel = Callable[[Model, Request, str], Awaitable[Reply]]

_FORMAT = 1

_LOG_EVERY = 30.0  # seconds, where there is no terminal to redraw

_ALLOCATIONS_PER_COLLECTION = 50_000


class Session:
    """Makes a command's calls within its limits, and stores each reply before it is used.

    Parameters
    ----------
    folder
        The command's folder, which the caller has claimed. Calls are recorded in its ``calls`` folder.
    spent
        What that folder has cost so far, if the caller knows. Otherwise the record is read for it.
    """

    def __init__(
        self, folder: Path, limits: Limits | None = None, show_progress: bool = False, spent: Usage | None = None
    ) -> None:
        self.folder = folder
        self._show_progress = show_progress
        self._warnings: set[str] = set()
        limits = limits or Limits()
        account = Account(limits.budget, spent)
        tallies: dict[str, Tally] = defaultdict(Tally)
        for call in () if spent else calls_in(folder):
            account.add(call.usage)
            tallies[call.sent["model"]].add(call)
        self._client = Client(limits, account, tallies, self._warn)

    @property
    def usage(self) -> Usage:
        """Everything that the folder has paid for, earlier attempts included."""
        return self._client.account.spent

    def tally(self, model: Model) -> Tally:
        """How this model's calls have gone in the folder."""
        return self._client.tallies[model.name]

    def notes(self, models: Iterable[Model]) -> list[Text]:
        """Sentences for a report: which of these models' prompts went unanswered, and which settings were ignored."""
        return notes_on(self._client.tallies, models)

    def check_servers(self, models: Iterable[Model]) -> None:
        """Refuse a model whose stored replies came from another server. `ask_all` does this itself."""
        named = list(dict.fromkeys(models))
        anyway = self._client.limits.resume_anyway
        for name in dict.fromkeys(model.name for model in named):
            servers = servers_of(model for model in named if model.name == name)
            keep_sources(self.folder, "job", servers, self._client.tallies[name].replies > 0, anyway)

    def announce(self, estimate: Usage) -> None:
        """Before the first call, tell the user what the calls are likely to cost, and where the budget stands."""
        if estimate.calls:
            self._warn(f"Estimate: about {estimate}. {self._client.account.outlook(estimate)}")

    def announce_prompts(self, prompts: Sequence[Prompt]) -> None:
        """As `announce`, for those of these prompts that have no stored reply."""
        if self._show_progress:
            self.announce(plan_calls(self.folder, prompts, scope="", reply_length="").total)

    @contextmanager
    def recording(self, log: str, retry_empty: bool = True) -> Iterator[AskModel]:
        """Open the call log of this name, and yield a function that asks through it. See `Client.ask`."""
        with CallLog(log_path(self.folder, log)) as call_log:
            yield lambda model, request, key: self._client.ask(model, request, call_log, key, retry_empty)

    def progress(self, title: str, total: int, done: int = 0) -> "ProgressLine":
        """A line that shows the steps done and the cost, for as long as it is entered."""
        return ProgressLine(title, done, total, lambda: self.usage, self._show_progress)

    def run(self, jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]]) -> None:
        """Do every job, several at a time. See `run_jobs` for what an error stops."""
        try:
            run_jobs(self._client, jobs, work)
        finally:
            for note in self.notes(self._client.called):
                self._warn(str(note))

    def ask_all(
        self, title: str, prompts: Sequence[Prompt], skip_too_long: bool = True, retry_empty: bool = True
    ) -> list[Reply | None]:
        """The reply to each prompt, in order. Only those without a stored reply are sent.

        A prompt that is too long for its model gets None, or without `skip_too_long` stops all with `ContextFull`.
        One that is filtered gets a reply without text. So does an empty reply without `retry_empty`, so that no
        prompt is answered twice.

        Raises
        ------
        UnfinishedError
            The budget or the provider stopped it. The same prompts again go on from there.
        """
        self.check_servers(prompt.model for prompt in prompts)
        replies = stored_replies(self.folder, prompts)
        missing = [index for index, reply in enumerate(replies) if reply is None]
        self.announce_prompts([prompts[index] for index in missing])
        with ExitStack() as stack:
            logs = dict.fromkeys(prompt.log for prompt in prompts)
            ask_through = {log: stack.enter_context(self.recording(log, retry_empty)) for log in logs}
            progress = stack.enter_context(self.progress(title, len(prompts), len(prompts) - len(missing)))

            async def ask(index: int) -> None:
                prompt = prompts[index]
                try:
                    replies[index] = await ask_through[prompt.log](prompt.model, prompt.request, prompt.key)
                except ContextFull:
                    if not skip_too_long:
                        raise
                progress.advance()

            self.run(missing, ask)
        return replies

    def store(self, answers: Iterable[tuple[Prompt, Reply]]) -> int:
        """Record replies that were obtained elsewhere, such as from a provider's batch file, at no cost.

        Later asks of their prompts find them. An empty reply is passed over, and so is a prompt that has a reply.

        Returns
        -------
        int
            How many were stored.
        """
        stored = 0
        logs: dict[str, CallLog] = {}
        with ExitStack() as stack:
            for prompt, reply in answers:
                if prompt.log not in logs:
                    logs[prompt.log] = stack.enter_context(CallLog(log_path(self.folder, prompt.log)))
                stored += self._client.adopt(prompt.model, prompt.request, logs[prompt.log], prompt.key, reply)
        return stored

    def _warn(self, text: str) -> None:
        """Tell the user once."""
        if text and self._show_progress and text not in self._warnings:
            self._warnings.add(text)
            print(printable(text), file=sys.stderr)


@contextmanager
def open_session(
    folder: Path,
    kind: str,
    settings: Mapping[str, Any],
    limits: Limits | None = None,
    show_progress: bool = False,
    spent: Usage | None = None,
) -> Iterator[Session]:
    """Claim `folder` for one kind of work, and start or resume its session.

    `settings` are whatever decides the replies. Once one has been paid for, other settings are refused.
    """
    with claim_folder(folder):
        if has_replies(folder):
            stored = read_settings(folder, kind)
            if stored is None:
                raise UsageError(f"{folder} holds the calls of another command. Use a new `--out`.")
            refuse_changes(folder, kind, differences(stored, settings))
        write_json(folder / "settings.json", {"format": _FORMAT, "kind": kind, "settings": settings})
        yield Session(folder, limits, show_progress, spent)


def call_notes(folder: Path, *models: Model) -> list[Text]:
    """As `Session.notes`, for a folder that is only read."""
    return notes_on(tally_calls(calls_in(folder)), models)


def resumes(folder: Path, kind: str, settings: Mapping[str, Any]) -> bool:
    """Whether the folder holds this very work. A setting that is newer than the folder counts as not set there."""
    stored = read_settings(folder, kind)
    return stored is not None and not differences(stored, settings)


def read_settings(folder: Path, kind: str) -> dict[str, Any] | None:
    """The settings that `open_session` stored, or None if the folder holds no work of this kind."""
    path = folder / "settings.json"
    stored = read_manifest(path, _FORMAT) if path.is_file() else {}
    return upgrade(stored.get("settings", {})) if stored.get("kind") == kind else None


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """A session's settings from any release, with its models' as today's release would write them."""
    upgraded = dict(stored)
    with suppress(KeyError, TypeError):
        upgraded["model"] = upgrade_model(stored["model"])
    with suppress(KeyError, TypeError):
        # A probe stores each model's settings as one line of text, in which a negative number counts as not set too.
        upgraded["sampling"] = sorted({re.sub(r"(?<= )-[\d.]+", "None", line) for line in stored["sampling"]})
    return upgraded


# The line of progress


class ProgressLine:
    """Counts finished steps on standard error. `usage` gives what has been paid so far."""

    def __init__(self, title: str, done: int, total: int, usage: Callable[[], Usage], shown: bool) -> None:
        from rich.console import Console
        from rich.live import Live

        self._title = title
        self._done = done
        self._total = total
        self._usage = usage
        self._shown = shown
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._redrawn = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._live = Live(console=self._console, get_renderable=self._line, transient=True, redirect_stdout=False)
        self._last_logged = time.monotonic()

    def __enter__(self) -> Self:
        if self._redrawn:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._redrawn:
            self._live.stop()
        if self._shown and self._usage().calls:
            self._console.print(self._line(), soft_wrap=True)

    def expect(self, steps: int) -> None:
        """Add steps to the total."""
        self._total += steps

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._shown and not self._redrawn and time.monotonic() - self._last_logged > _LOG_EVERY:
            self._last_logged = time.monotonic()
            self._console.print(self._line(), soft_wrap=True)

    def _line(self) -> str:
        line = f"{self._title}: {self._done:,} of {self._total:,} steps ({self._done / max(self._total, 1):.0%})"
        usage = self._usage()
        return f"{line}, {usage}" if usage.calls else line


# Running many jobs, from a script or from inside a notebook's event loop


def run_jobs(client: Client, jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]]) -> None:
    """Do every job, as many at a time as the client has calls in flight.

    A job that raises `UnfinishedError` is left for the next attempt and the others go on. A failed write or any other
    error stops them all. Either way the calls in flight are awaited and stored before the error is raised.
    """
    queue = iter(jobs)
    paused: list[UnfinishedError] = []

    async def worker() -> None:
        for job in queue:
            if client.stopped:
                return
            try:
                await work(job)
            except Exception as error:
                if isinstance(error, UnfinishedError) and not isinstance(error, WriteError):
                    paused.append(error)
                else:
                    client.stopped = client.stopped or error
            # A job that calls no model never yields, and Ctrl-C would wait for all of them.
            await asyncio.sleep(0)

    async def main() -> None:
        try:
            # Spare workers keep the line full while others prepare a prompt or store a reply.
            await asyncio.gather(*(worker() for _ in range(2 * client.limits.concurrency)))
        finally:
            await client.close()

    # At the usual threshold, collections over litellm's large heap stall every call in flight.
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], _ALLOCATIONS_PER_COLLECTION) if usual[0] else 0, *usual[1:])
    try:
        run_blocking(main())
    finally:
        gc.set_threshold(*usual)
    if client.stopped:
        raise client.stopped
    if paused:
        raise paused[0]


def run_blocking(main: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine to its end, whether or not this thread has an event loop running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_beside(main)
    return asyncio.run(main)


def _run_beside(main: Coroutine[Any, Any, None]) -> None:
    """Use a second thread, because a notebook's loop is already running in this one."""
    started: Future[asyncio.Task[Any]] = Future()
    finished: Future[None] = Future()

    async def announced() -> None:
        task = asyncio.ensure_future(main)
        started.set_result(task)
        await task

    def target() -> None:
        try:
            finished.set_result(asyncio.run(announced()))
        except BaseException as error:
            finished.set_exception(error)

    thread = threading.Thread(target=target)
    thread.start()
    try:
        while thread.is_alive():
            thread.join(0.2)
    except KeyboardInterrupt:
        task = started.result()
        task.get_loop().call_soon_threadsafe(task.cancel)
        finished.exception()
        raise
    finished.result()
