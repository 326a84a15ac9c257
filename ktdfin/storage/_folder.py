"""A folder of work that one process fills and the same command resumes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ktdfin.errors import DataError, UsageError
from ktdfin.storage._files import cannot_write, jsonable, read_json


def lock_file(path: Path, if_held: str | None = None) -> AbstractContextManager[object]:
    """Take the lock at `path`, until the end of the ``with`` block that the result is given to.

    The lock dies with the process, so a kill leaves none. If another process holds it, this waits, or raises a
    `UsageError` with the message `if_held`.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path, thread_local=False).acquire(blocking=if_held is None)
    except Timeout:
        raise UsageError(if_held) from None
    except OSError as error:
        raise cannot_write(path.parent, error) from error


def is_run_folder(path: Path) -> bool:
    if not (path / "run.json").is_file():
        return False
    manifest = read_json(path / "run.json")
    return isinstance(manifest, dict) and manifest.get("kind") == "ktdfin run"


def claim_folder(folder: Path) -> AbstractContextManager[object]:
    """Create a command's folder and keep other processes out of it, for a ``with`` block."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give `--out` a folder.")
    return lock_file(
        folder / ".lock", f"Another ktdfin process is working in {folder}. Wait for it, or use another `--out`."
    )


def refuse_strays(folder: Path, kind: str, names: Iterable[str]) -> None:
    """Refuse a folder that is not yet one of this kind, if it holds any of the files that the work would replace."""
    for name in names:
        if (folder / name).exists():
            raise UsageError(f"{folder} holds {name}, which is not from a ktdfin {kind}. Use a new `--out`.")


def refuse_changes(folder: Path, kind: str, changes: Sequence[str], other_way: str = "") -> None:
    """The rule for every folder that holds work: the same settings resume it, and any of `changes` is refused.

    `other_way` is further advice, such as an option that would allow these changes.
    """
    if changes:
        advice = "Repeat its settings to resume it, or use a new `--out`"
        if other_way:
            advice += f", or {other_way}"
        raise UsageError(f"{folder} holds a different {kind}: {'; '.join(changes)}. {advice}.")


def check_format(stored: Any, newest: int, where: object) -> None:
    """Refuse stored data with no format version, or with one from a later release."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise DataError(f"{where} has no format version, so ktdfin did not write it. Check the path.")
    if version > newest:
        raise DataError(f"{where} has format {version}, and this release reads up to {newest}. Upgrade ktdfin.")


def read_manifest(path: Path, newest: int) -> dict[str, Any]:
    manifest = read_json(path)
    check_format(manifest, newest, path)
    return manifest


def upgrade_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A model's stored settings, as today's release would write them.

    Release 7f71cb4 stored any number that it was given, such as -1 for no limit. Those count as not set.
    """
    usable = dict(settings)
    if (settings["max_tokens"] or 0) < 1:
        usable["max_tokens"] = None
    if (settings["temperature"] or 0) < 0:
        usable["temperature"] = None
    return usable


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Each setting in which a stored folder differs from what is asked now, in words."""
    found = []
    for key, now in jsonable(wanted).items():
        before = stored.get(key)
        if isinstance(now, dict) and isinstance(before, dict):
            found += [f"{key} {difference}" for difference in differences(before, now)]
        elif before != now:
            found.append(f"{key} was {_shown(before)}, now {_shown(now)}")
    return found


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_shown, value))
    return "not set" if value is None else str(value)
