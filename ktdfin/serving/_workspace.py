"""A fresh home and a copy of the working folder for each run, so that no run learns from another."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ktdfin.errors import UsageError

_MOST_FILES = 20_000
_MOST_BYTES = 2**30

_LEFT_OUT = (".git", "__pycache__", "ktdfin-out", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_OUR_MANIFESTS = ("verify.json", "loop.json", "recording.json")
_LOGS = (".log", ".out", ".pyc")
SCRIPTS = (".py", ".js", ".ts", ".sh")
_NAMES_A_VARIABLE = re.compile(rb"[\"'$.{]([A-Z][A-Z\d_]+)")
_CHOOSES_A_MODEL = re.compile("MODEL|LLM|PROVIDER|BASE_URL|API_BASE|TEMPERATURE|TRADINGAGENTS")

Stamps = dict[Path, tuple[int, int]]  # each file's size and time of change


class WorkingFolder:
    """The folder from which the agent is started. `out` is ktdfin's own, and no part of it."""

    def __init__(self, path: Path, out: Path) -> None:
        self.path = path.resolve()
        self._out = out.resolve()
        if self.path.is_relative_to(self._out):
            raise UsageError(f"`--out` is {out}, which holds the folder that the agent starts from. Give a new folder.")
        self._our_output = _files_of_our_output()
        self.files, self.installed = self._listed(self.path)

    def _listed(self, root: Path) -> tuple[Stamps, list[Path]]:
        """The files under `root`, and the folders of installed packages, which are linked and not copied."""
        files: Stamps = {}
        installed = []
        size = 0
        for folder, subfolders, names in os.walk(root):
            here = Path(folder)
            for name in list(subfolders):
                path = here / name
                is_ours = path == self._out or any((path / manifest).is_file() for manifest in _OUR_MANIFESTS)
                is_left_out = is_ours or name in _LEFT_OUT
                if is_left_out or _is_installed(path):
                    subfolders.remove(name)
                    installed += [] if is_left_out else [path.relative_to(root)]
            for path in filter(Path.is_file, (here / name for name in names)):
                status = path.stat()
                if not any(os.path.samestat(status, each) for each in self._our_output):
                    files[path.relative_to(root)] = status.st_size, status.st_mtime_ns
                    size += status.st_size
            if len(files) > _MOST_FILES or size > _MOST_BYTES:
                raise UsageError(
                    f"{root} holds over {_MOST_FILES:,} files or {_MOST_BYTES >> 30} GB, and each run gets a copy of "
                    "it. Start from a folder that holds only the agent."
                )
        return files, installed

    def changed_in(self, root: Path, before: Stamps | None = None) -> Stamps:
        """The files under `root`, this folder or a copy of it, that are new or have been written to. Logs aside.

        `before` has the stamps of files that are known to have changed earlier.
        """
        known = self.files | (before or {})
        now, _ = self._listed(root)
        return {path: stamp for path, stamp in now.items() if stamp != known.get(path) and path.suffix not in _LOGS}

    def digest(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        """What makes an agent the same one: its command, its files, and the variables that they may read."""
        digest = hashlib.sha256(repr(list(command)).encode())
        names = set(filter(_CHOOSES_A_MODEL.search, variables))
        named = [Path(word) for word in command[1:] if os.path.isfile(word)]  # noqa: PTH113  A word may be long.
        beside_scripts = [
            each for path in named if path.suffix in SCRIPTS for each in path.parent.glob(f"*{path.suffix}")
        ]
        for path in sorted({*self.files, *named, *beside_scripts}):
            if path.suffix not in _LOGS:
                with (self.path / path).open("rb") as file:
                    digest.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
            if path.suffix in SCRIPTS:
                names.update(map(bytes.decode, _NAMES_A_VARIABLE.findall((self.path / path).read_bytes())))
        chosen = [name for name in sorted(names & variables.keys()) if not name.endswith(("KEY", "TOKEN", "COST_MAP"))]
        digest.update(repr([(name, variables[name]) for name in chosen]).encode())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Workspace:
    """One run's files. They lie outside `--out`, since a working folder often holds API keys."""

    original: WorkingFolder
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def out(self) -> Path:
        return self.root / "out"

    @property
    def log(self) -> Path:
        return self.root / "agent.log"

    @property
    def certificate(self) -> Path:
        return self.root / "authority.pem"

    @property
    def dialled(self) -> Path:
        """Where the agent's Python notes each address that it tried to reach around the proxy."""
        return self.root / "dialled.txt"

    @property
    def opened(self) -> Path:
        """Where the agent's Python notes each file that it reads, after ``r``, or replaces, after ``w``."""
        return self.root / "opened.txt"

    def moved(self, word: str) -> str:
        """A path to something in the working folder as one to its copy. Installed packages stay where they are."""
        original = self.original.path
        if not word or not os.path.lexists(original / word):
            return word
        path = Path(os.path.normpath(original / word))
        if not path.is_relative_to(original):
            return str(path)
        inside = path.relative_to(original)
        if any(inside.is_relative_to(folder) for folder in self.original.installed) and len(inside.parts) > 1:
            return str(path)
        return str(self.folder / inside) if Path(word).is_absolute() and (self.folder / inside).exists() else word


@contextmanager
def workspace_from(original: WorkingFolder, certificate: bytes) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="ktdfin-", ignore_cleanup_errors=True) as root:
        workspace = Workspace(original, Path(root).resolve())
        for folder in (workspace.folder, workspace.home, workspace.out):
            folder.mkdir()
        workspace.certificate.write_bytes(certificate)
        copy_files(original.files, original.path, workspace.folder)
        for path, (_, changed) in original.files.items():
            with suppress(OSError):
                os.utime(workspace.folder / path, ns=(0, changed))  # A time of access then shows that it was read.
        for path in original.installed:
            with suppress(OSError):  # Windows may not permit a link, and `moved` names the original.
                (workspace.folder / path).parent.mkdir(parents=True, exist_ok=True)
                (workspace.folder / path).symlink_to(original.path / path, target_is_directory=True)
        yield workspace


def copy_files(paths: Iterable[Path], source: Path, target: Path) -> None:
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(source / path, target / path)


def _is_installed(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
    return is_environment or folder.name == "node_modules" or folder.is_symlink()


def _files_of_our_output() -> list[os.stat_result]:
    """The user may have sent ktdfin's own output to a file in the folder, directly or through ``tee``."""
    found = []
    for stream in (1, 2):
        with suppress(OSError):
            found.append(os.fstat(stream))
    for process in psutil.process_iter(["name"]):
        if process.info["name"] == "tee":
            with suppress(OSError, psutil.Error):
                found += [Path(file.path).stat() for file in process.open_files()]
    return found
