"""The paid calls of one command: its folder, its record, what it has cost so far, and its progress.

A command with a fixed list of prompts needs only this::

    if dry_run:
        return plan_calls(folder, prompts, "40 recorded calls", reply_length="replies as long as the recorded ones")
    with open_session(folder, "replay", settings, limits, show_progress) as session:
        replies = session.ask_all("replay", prompts)

One whose next prompt depends on the last reply gives `Session.run` its jobs, and each job asks through
`Session.recording`.
"""

import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ktdfin.errors import UsageError
from ktdfin.llm._client import Client, ContextFull
from ktdfin.llm._limits import Limits
from ktdfin.llm._loop import run_jobs
from ktdfin.llm._messages import Model, Prompt, Reply, Request, Usage
from ktdfin.llm._progress import ProgressLine
from ktdfin.llm._record import CallLog, calls_in, has_replies, log_path, stored_replies
from ktdfin.llm._tally import Tally, notes_on, tally_calls
from ktdfin.options import option
from ktdfin.storage import claim_folder, differences, read_manifest, refuse_changes, write_json
from ktdfin.wording import printable

Job = TypeVar("Job")

# Gives the reply to a request. The text is the call's key, under which the reply is stored and found again.
AskModel = Callable[[Model, Request, str], Awaitable[Reply]]

_FORMAT = 1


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
        tallies = {} if spent else tally_calls(calls_in(folder))
        spent = spent or sum((tally.usage for tally in tallies.values()), Usage())
        self._client = Client(limits or Limits(), spent, tallies, self._warn)

    @property
    def usage(self) -> Usage:
        """Everything that the folder has paid for, earlier attempts included."""
        return self._client.account.spent

    def tally(self, model: Model) -> Tally:
        """How this model's calls have gone in the folder."""
        return self._client.tallies[model.name]

    def notes(self, models: Iterable[Model]) -> list[str]:
        """Sentences for a report: which of these models' prompts went unanswered, and which settings were ignored."""
        return notes_on(self._client.tallies, models)

    @contextmanager
    def recording(self, log: str, retry_empty: bool = True) -> Iterator[AskModel]:
        """Open the call log of this name, and yield a function that asks through it. See `Client.ask`."""
        with CallLog(log_path(self.folder, log)) as call_log:
            yield lambda model, request, key: self._client.ask(model, request, call_log, key, retry_empty)

    def progress(self, title: str, total: int, done: int = 0) -> ProgressLine:
        """A line that shows the steps done and the cost, for as long as it is entered."""
        return ProgressLine(title, done, total, lambda: self.usage, self._show_progress)

    def run(self, jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]]) -> None:
        """Do every job, several at a time. See `run_jobs` for what an error stops."""
        try:
            run_jobs(self._client, jobs, work)
        finally:
            for note in self.notes(self._client.called):
                self._warn(note)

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
        replies = stored_replies(self.folder, prompts)
        missing = [index for index, reply in enumerate(replies) if reply is None]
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
                raise UsageError(f"{folder} holds the calls of another command. Use a new {option('--out')}.")
            refuse_changes(folder, kind, differences(stored, settings))
        write_json(folder / "settings.json", {"format": _FORMAT, "kind": kind, "settings": settings})
        yield Session(folder, limits, show_progress, spent)


def call_notes(folder: Path, *models: Model) -> list[str]:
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
    return stored.get("settings", {}) if stored.get("kind") == kind else None
