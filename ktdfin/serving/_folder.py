"""The folder of `verify`: its settings, the keys of its markets, and what each finished run did."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ktdfin.errors import DataError
from ktdfin.gateway import NewRequest, ProxySettings, Recording, account_of
from ktdfin.llm import Account
from ktdfin.serving._router import Traffic
from ktdfin.serving._stage import Run, RunOutcome
from ktdfin.serving.outside import OutsideUse
from ktdfin.storage import differences, read_manifest, refuse_changes, refuse_strays, write_json

_FORMAT = 1
_KIND = "verification"
_MANIFEST = "verify.json"
_OUTCOME = "outcome.json"


@dataclass(frozen=True)
class FinishedExperiment:
    """What an audit of the folder needs to know of the agent. Its command is not kept, since that may hold a key.

    Attributes
    ----------
    agent
        As in `VerifyFolder`.
    reading
        The user's options for the agent's files.
    """

    agent: str
    name: str
    placeholders: list[str]
    twins: int
    has_shuffled_run: bool
    reading: dict[str, Any]


def read_finished(path: Path) -> tuple[dict[str, Any], dict[str, Any], FinishedExperiment]:
    """The folder's settings and keys, and how it ended."""
    stored = read_manifest(path / _MANIFEST, _FORMAT)
    if not stored.get("finished"):
        raise DataError(f"The runs in {path} are not finished. Repeat the `ktdfin verify` command that made them.")
    return stored["settings"], stored["keys"], FinishedExperiment(**stored["finished"])


@dataclass(frozen=True)
class VerifyFolder:
    """`agent` is the digest of the agent and of what it may reach. A run of another one counts as unfinished.

    With `has_agent`, so does a run that read a file which has changed since.
    """

    path: Path
    agent: str
    has_agent: bool = True

    def run_folder(self, name: str) -> Path:
        return self.path / "runs" / name

    def has_calls(self, name: str) -> bool:
        return next(Recording(self.run_folder(name) / "recording").lines(), None) is not None

    def keys(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What was drawn for each twin and shuffled market so far. Raises if the folder holds other work."""
        if not (self.path / _MANIFEST).exists():
            refuse_strays(self.path, _KIND, ["runs", "vendors", "audit.json"])
            return {}
        stored = read_manifest(self.path / _MANIFEST, _FORMAT)
        if not any(self.has_calls(path.name) for path in self.path.glob("runs/*")):
            return {}
        refuse_changes(self.path, _KIND, differences(stored.get("settings", {}), settings))
        return dict(stored.get("keys", {}))

    def save(
        self, settings: Mapping[str, Any], keys: Mapping[str, Any], finished: FinishedExperiment | None = None
    ) -> None:
        stored = {"settings": settings, "keys": keys, "finished": finished}
        write_json(self.path / _MANIFEST, {"format": _FORMAT, "kind": _KIND, **stored})

    def account(self, settings: ProxySettings) -> Account:
        """The budget, with what all runs have cost so far."""
        return account_of(settings, self._recordings())

    def outcome(self, run: Run) -> RunOutcome | None:
        """None unless this agent has finished the run."""
        path = run.folder / _OUTCOME
        stored = read_manifest(path, _FORMAT) if path.exists() else {}
        if stored.get("agent") != self.agent or not run.results.exists():
            return None
        try:
            asked_of = stored["traffic"]
            traffic = Traffic(
                set(asked_of["served"]),
                set(asked_of["unknown"]),
                Counter(asked_of["refused"]),
                Counter(asked_of["passed_on"]),
            )
            outside = OutsideUse(**{kind: Counter(counts) for kind, counts in stored["outside"].items()})
            new_requests = [NewRequest(*each) for each in stored["new_requests"]]
            plain = {each.name: stored[each.name] for each in fields(RunOutcome)}
            outcome = replace(RunOutcome(**plain), traffic=traffic, outside=outside, new_requests=new_requests)
            return outcome if not self.has_agent or outcome.is_current else None
        except (KeyError, TypeError) as error:
            raise DataError(f"{path} is damaged ({error!r}). Delete it; no reply is paid for twice.") from error

    def forget(self, run: Run) -> None:
        """The run is about to be played, so what was known of it and of its reruns no longer holds."""
        (run.folder / _OUTCOME).unlink(missing_ok=True)
        for path in run.folder.glob(f"reruns/*/{_OUTCOME}"):
            path.unlink()

    def keep(self, run: Run, outcome: RunOutcome) -> None:
        if not run.replays:
            asked = sorted({digest for step in outcome.asked for digest in step})
            run.recording.start({}, {"asked": asked})
        traffic = {
            name: sorted(each) if isinstance(each, set) else each for name, each in vars(outcome.traffic).items()
        }
        stored = vars(outcome) | {"traffic": traffic, "outside": vars(outcome.outside)}
        write_json(run.folder / _OUTCOME, {"format": _FORMAT, "agent": self.agent, **stored})

    def _recordings(self) -> list[Recording]:
        return [Recording(path) for path in sorted(self.path.glob("runs/*/recording"))]
