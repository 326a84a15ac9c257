"""Finished audits on the disk, for a leaderboard."""

import os
from collections.abc import Sequence
from pathlib import Path

from ktdfin.auditing.ranking import AuditedAgents
from ktdfin.errors import DataError
from ktdfin.storage import is_run_folder, read_manifest

_FORMAT = 1
_NAME = "audit.json"


def audit_file_of(source: object) -> Path | None:
    """The ``audit.json`` that a source stands for. A run's folder stands for the run, which may have grown since."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    if path.name == _NAME:
        return path
    is_audit = os.path.isfile(path / _NAME) and not is_run_folder(path)  # noqa: PTH113  Path's raises on a long name.
    return path / _NAME if is_audit else None


def read_audits(files: Sequence[Path]) -> list[AuditedAgents]:
    """Each once, labelled by its folder's name, or by its path if two folders have one name."""
    distinct = list(dict.fromkeys(file.resolve() for file in files))
    names = {file.parent.name for file in distinct}
    return [_read(file, file.parent.name if len(names) == len(distinct) else str(file.parent)) for file in distinct]


def _read(file: Path, label: str) -> AuditedAgents:
    stored = read_manifest(file, _FORMAT)
    again = "Repeat the command that made it; no call is paid for twice."
    if "standings" not in stored:
        raise DataError(f"{file} is from an earlier release, and lacks what a leaderboard needs. {again}")
    try:
        return AuditedAgents.from_json(stored, label)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{file} is damaged ({error!r}). {again}") from error
