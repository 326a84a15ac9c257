"""Where untrusted code runs: a child process, inside bubblewrap where that works."""

import compileall
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ktdfin.errors import UnfinishedError, UsageError
from ktdfin.wording import Text, say

Index = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(gt=-1e18, lt=1e18)]
Short = Annotated[str, Field(max_length=1000)]

_CHILD = Path(__file__).resolve().with_name("_child")
_START = "import sys; sys.path += sys.argv[1:]; from _child.serve import main; main()"
_SYSTEM = (
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/etc/ld.so.cache",
    "/nix/store",
)  # fmt: skip
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
    "MPLBACKEND": "Agg",
    "JOBLIB_MULTIPROCESSING": "0",
    # Threads and allocators reserve address space, which the memory limit counts.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_ARENA_MAX"], "1"),
}
_SCRATCH_BYTES = 64 << 20
_MOST_OUTPUT = 16 << 20  # characters that one run may print
_LONGEST_REPLY = 64 << 20  # bytes
_STARTING_SECONDS = 120


class PlacedOrder(NamedTuple):
    """`size` is negative for a sale. `terms` are the price, limit, trailing amount and share, and days of validity."""

    bar: Index
    size: float
    kind: Short
    terms: tuple[float, float, float, float, float]


class Fill(NamedTuple):
    """Made while the run was at bar `during`, and dated at `bar`. `order` is a position in `StrategyRun.orders`."""

    during: Index
    bar: Index
    order: Index
    size: Amount
    price: Amount
    fee: Amount


class Cancel(NamedTuple):
    bar: Index
    order: Index


class Read(NamedTuple):
    """A later bar was read at this bar and source line. `wrapped`: through an index before the first bar."""

    bar: Index
    line: Index
    wrapped: bool


class RunFailure(BaseModel):
    kind: Literal["error", "no_strategy", "time", "memory", "output", "crash"]
    exception: Short = ""
    text: Short = ""
    line: Index | None = None


class StrategyRun(BaseModel):
    """`reached` is the last bar begun, `refused` counts orders that the cash did not cover, and `cash` is the start."""

    model_config = ConfigDict(frozen=True)

    orders: tuple[PlacedOrder, ...] = ()
    fills: tuple[Fill, ...] = ()
    cancels: tuple[Cancel, ...] = ()
    reads: tuple[Read, ...] = ()
    classes: Annotated[tuple[Short, ...], Field(max_length=20)] = ()
    refused: Index = 0
    reached: Annotated[int, Field(ge=-1)] = -1
    warm_up: Index = 1
    cash: Amount | None = None
    value: float | None = None
    output: Annotated[str, Field(max_length=10_000)] = ""
    failure: RunFailure | None = None


def parse_run(reply: bytes, bars: int) -> StrategyRun:
    """A reply about so many bars, or a failed run if it is anything else."""
    try:
        run = StrategyRun.model_validate_json(reply)
    except ValidationError:
        return _UNREADABLE
    places = [
        run.reached,
        *(event.bar for events in (run.orders, run.fills, run.cancels, run.reads) for event in events),
    ]
    numbers = [fill.order for fill in run.fills] + [cancel.order for cancel in run.cancels]
    dated = [fill.during for fill in run.fills]
    if max(places + dated) >= bars or max(numbers, default=-1) >= len(run.orders) or dated != sorted(dated):
        return _UNREADABLE
    return run


_UNREADABLE = StrategyRun(failure=RunFailure(kind="crash", text="its orders or fills are not valid numbers"))


@dataclass(frozen=True)
class Sandbox:
    """How strategies are run. `seconds` of processor time and `megabytes` of address space hold for each run.

    Attributes
    ----------
    wrapper
        The bubblewrap command; empty when the code runs without a sandbox.
    fork
        Whether one interpreter can serve many runs.
    """

    wrapper: tuple[str, ...]
    seconds: float
    megabytes: int
    fork: bool = hasattr(os, "fork")

    @property
    def notes(self) -> tuple[Text, ...]:
        """What the user must know about code that ran unprotected."""
        if self.wrapper:
            return ()
        notes = [say("There is no sandbox here, so under --trust the code could read your files and use the network.")]
        if sys.platform == "win32":
            notes.append(
                say("Windows has no limits on memory or processor time. Only the clock and output limit a run.")
            )
        elif sys.platform == "darwin":
            notes.append(say("macOS does not enforce the memory limit."))
        return tuple(notes)


def find_sandbox(trust: bool, seconds: float, megabytes: int) -> Sandbox:
    """Bubblewrap if it works here, with or without `trust`; else a bare child process, but only with `trust`."""
    if not 0 < seconds <= 86_400:
        raise UsageError(f"`--time-limit` is {seconds}. Give the seconds that one run may take, up to 86400.")
    if not 128 <= megabytes <= 1 << 24:
        raise UsageError(f"`--memory-limit` is {megabytes}. Give the megabytes that one run may use, at least 128.")
    _backtrader()
    program = shutil.which("bwrap")
    wrapper, fault = _bubblewrap(program) if program else ((), "bubblewrap (bwrap) is not installed")
    if fault and not trust:
        raise UsageError(
            f"A strategy is untrusted code, and there is no sandbox to run it in: {fault}. On Linux, install "
            f"bubblewrap and allow user namespaces. Or read the code, and pass `--trust` to "
            "run it with your own rights."
        )
    return Sandbox(wrapper, seconds, megabytes)


@functools.cache
def _backtrader() -> Path:
    spec = find_spec("backtrader")
    if spec is None or spec.origin is None:
        raise UsageError("Strategies need backtrader. Install it with: pip install backtrader")
    folder = Path(spec.origin).resolve().parent
    # The child cannot store bytecode, and would compile the package at every start.
    if not (folder / "__pycache__").exists() and os.access(folder, os.W_OK):
        compileall.compile_dir(folder, quiet=2)
    return folder


def _libraries() -> list[Path]:
    """The folders of installed packages, and none of the user's own that are on the path."""
    installed = [Path(entry).resolve() for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    return [folder for folder in installed if folder.is_dir()]


def _python() -> str:
    # On Windows a virtual environment's interpreter is a launcher, whose own child would survive a kill.
    return str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())


@functools.cache
def _bubblewrap(program: str, writable: bool = True) -> tuple[tuple[str, ...], str]:
    """The command that confines a child, or why there is none."""
    python = Path(_python())
    own = [python, python.parents[1] / "lib", Path(sys.base_prefix, "lib"), Path(sysconfig.get_path("stdlib"))]
    command = [program, "--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]
    command += ["--dev", "/dev", "--remount-ro", "/dev"]
    command += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/scratch"] if writable else ["--dir", "/scratch"]
    for path in dict.fromkeys(map(str, [*_SYSTEM, *own, *_libraries(), _backtrader(), _CHILD])):
        command += ["--ro-bind-try", path, path]
    command += ["--remount-ro", "/", "--chdir", "/scratch"]
    try:
        tried = subprocess.run([*command, str(python), "-S", "-c", ""], capture_output=True, env={}, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return (), f"bubblewrap does not start ({type(error).__name__})"
    if writable and b"--size" in tried.stderr:
        # An old bubblewrap cannot limit a folder's size, so the strategy gets none to write in.
        return _bubblewrap(program, writable=False)
    if tried.returncode:
        return (), f"bubblewrap does not work here ({tried.stderr.decode(errors='replace').strip()[:300]})"
    return tuple(command), ""


class Child:
    """An interpreter that runs strategies. It starts when it is first needed, and again after `stop`.

    Bubblewrap ends it with the thread that started it, so each thread needs its own.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._source = ""
        self._cancelled = False
        self._setup: dict[str, Any] = {
            "preload": [],
            "fork": sandbox.fork,
            "seconds": sandbox.seconds,
            "memory": sandbox.megabytes << 20,
            "output": _MOST_OUTPUT,
            "longest_reply": _LONGEST_REPLY,
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def load(self, source: str, preload: list[str]) -> None:
        """Choose the code for the next runs, and the libraries to import ahead of them."""
        if preload != self._setup["preload"]:
            self.stop()
        self._source = source
        self._setup["preload"] = preload

    def run(self, job: dict[str, Any]) -> StrategyRun:
        if self._process is None or self._process.poll() is not None:
            self._start()
        # The clock catches a run that sleeps. It is generous, so that a busy machine fails no honest run.
        seconds = self.sandbox.seconds * 3 + 5 if self.sandbox.fork else self.sandbox.seconds
        reply = self._ask(job | {"source": self._source}, seconds)
        if reply:
            run = parse_run(reply, len(job["times"]))
        elif reply is None:
            run = StrategyRun(failure=RunFailure(kind="time"))
        else:
            run = StrategyRun(failure=RunFailure(kind="crash", text="no result"))
        if not self.sandbox.fork or (run.failure and run.failure.kind in ("time", "crash")):
            self.stop()
        return run

    def cancel(self) -> None:
        """From any thread: end the run in progress, and make no more."""
        self._cancelled = True
        self._kill()

    def _kill(self) -> None:
        process = self._process  # Another thread may clear the attribute.
        if process and process.poll() is None:
            with suppress(OSError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)

    def stop(self) -> None:
        self._kill()
        if self._process:
            with suppress(OSError), self._process:
                self._process = None
        if self._scratch:
            self._scratch.cleanup()

    def _start(self) -> None:
        self.stop()
        if self.sandbox.wrapper:
            home = "/scratch"
        else:
            self._scratch = tempfile.TemporaryDirectory(prefix="ktdfin-", ignore_cleanup_errors=True)
            home = self._scratch.name
        needed = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
        paths = dict.fromkeys(map(str, [*_libraries(), _backtrader().parent, _CHILD.parent]))
        self._process = subprocess.Popen(
            [*self.sandbox.wrapper, _python(), "-S", "-P", "-B", "-W", "ignore", "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=None if self.sandbox.wrapper else home,
            env=_ENVIRONMENT | needed | dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"], home),
            start_new_session=True,
        )
        reply = self._ask(self._setup, _STARTING_SECONDS) or b""
        if reply.strip() != b'{"ready": true}':
            said = reply + (self._process.stdout.read(4000) if self._process.stdout else b"")
            raise UsageError(
                f"The process that runs strategies did not start: {said.decode(errors='replace').strip()[-600:]} "
                "Check that backtrader is installed in this environment."
            )

    def _ask(self, message: dict[str, Any], seconds: float) -> bytes | None:
        """One line back; empty if the child ended, and None if the time ran out."""
        process = self._process
        late = threading.Event()
        assert process and process.stdin and process.stdout

        def give_up() -> None:
            late.set()
            self._kill()

        timer = threading.Timer(seconds, give_up)
        timer.start()
        reply = b""
        try:
            if not self._cancelled:
                with suppress(OSError):
                    process.stdin.write(json.dumps(message).encode() + b"\n")
                    process.stdin.flush()
                reply = process.stdout.readline(_LONGEST_REPLY)
        finally:
            timer.cancel()
        if self._cancelled:
            raise UnfinishedError("The strategy was stopped before it finished.")
        return None if late.is_set() else reply
