"""The command line: its commands by the user's job, and the one place where errors become messages and exit codes."""

import atexit
import errno
import gc
import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from ktdfin.commands.audit import audit_command
from ktdfin.commands.data import data_command
from ktdfin.commands.demo import demo_command
from ktdfin.commands.export import export_command
from ktdfin.commands.leaderboard import leaderboard_command
from ktdfin.commands.mask import mask_command, unmask_command
from ktdfin.commands.mcp import mcp_command
from ktdfin.commands.pack import pack_command
from ktdfin.commands.probe import probe_command
from ktdfin.commands.proxy import proxy_command
from ktdfin.commands.recall import recall_command
from ktdfin.commands.replay import replay_command
from ktdfin.commands.run import run_command
from ktdfin.commands.shuffle import shuffle_command
from ktdfin.commands.strategy import strategy_command
from ktdfin.commands.trading_agents import trading_agents_command
from ktdfin.commands.verify import verify_command
from ktdfin.errors import DISK_FULL, KtdfinError, LeakError, UnfinishedError, is_from_users_code
from ktdfin.wording import printable

_JOBS: dict[str, dict[str, click.Command]] = {
    "Get started": {"verify": verify_command, "demo": demo_command, "data": data_command},
    "Audit backtests that you have": {
        "audit": audit_command,
        "leaderboard": leaderboard_command,
        "export": export_command,
        "pack": pack_command,
    },
    "Run an agent in ktdfin": {"run": run_command, "mcp": mcp_command, "strategy": strategy_command},
    "Test an agent that runs elsewhere": {
        "shuffle": shuffle_command,
        "proxy": proxy_command,
        "replay": replay_command,
        "trading-agents": trading_agents_command,
    },
    "Test a model or a mask": {"recall": recall_command, "probe": probe_command},
    "Mask your own files": {"mask": mask_command, "unmask": unmask_command},
}

_BAD_INPUT = 2
_UNFINISHED = 3
_BUG = 4
_CTRL_C = 130  # what `proxy` exits with when Ctrl-C ends its agent

_INTERRUPTED = "Interrupted. What was finished is stored; run the same command to go on."
_OUT_OF_MEMORY = (
    "There is not enough memory. What was finished is stored. Close other programs, or give fewer stocks, days or "
    "backtests, and run it again."
)


@contextmanager
def _own_exit_on_broken_pipe() -> Iterator[None]:
    """click would exit with 1, the code of a finding."""
    try:
        yield
    except BrokenPipeError as error:
        _crashed(error)


class _CommandsByJob(click.Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        with _own_exit_on_broken_pipe():
            return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        with _own_exit_on_broken_pipe():
            return super().invoke(context)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """Each command with the whole first paragraph of its help, which click would cut off."""
        width = max(map(len, self.commands))
        for job, commands in _JOBS.items():
            rows = [(name.ljust(width), (each.help or "").partition("\n\n")[0]) for name, each in commands.items()]
            with formatter.section(job):
                formatter.write_dl(rows)


@click.group(
    cls=_CommandsByJob,
    commands={name: each for commands in _JOBS.values() for name, each in commands.items()},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="For a command's options, run: ktdfin COMMAND --help",
)
@click.version_option(package_name="ktdfin", message="ktdfin %(version)s")
def app() -> None:
    """Audit LLM trading agents for memory leakage."""


def main(arguments: list[str] | None = None) -> NoReturn:
    """Exit with 0 when done, 1 when a --fail-on key was found, 2 on bad input, 3 when unfinished and 4 on a bug."""
    if arguments is None:
        _collect_garbage_rarely()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        try:
            app.main(arguments, prog_name="ktdfin", standalone_mode=False)
        finally:
            if not sys.stdout.closed:
                sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(_BAD_INPUT)
    except KtdfinError as error:
        unfinished = isinstance(error, UnfinishedError | LeakError)
        _exit(f"{type(error).__name__}: {error.message}", _UNFINISHED if unfinished else _BAD_INPUT)
    except click.Abort as stop:
        if isinstance(stop.__cause__, EOFError):  # click takes it for Ctrl-D, but ktdfin never prompts.
            _crashed(stop.__cause__)
        _exit(_INTERRUPTED, _UNFINISHED)
    except SystemExit as stop:
        if stop.code != _CTRL_C:
            raise
        _exit(_INTERRUPTED, _UNFINISHED)
    except Exception as error:
        _crashed(error)
    sys.exit(0)


def _collect_garbage_rarely() -> None:
    """Imports make many objects that last. Searching those for garbage, also at exit, slows a short command."""
    gc.set_threshold(5_000)
    atexit.register(gc.freeze)


def _crashed(error: Exception) -> NoReturn:
    """Python itself would exit with 1, which a pipeline would read as a finding."""
    if isinstance(error, MemoryError):
        _exit(_OUT_OF_MEMORY, _UNFINISHED)
    if is_from_users_code(error):
        _exit("".join(traceback.format_exception(error)).rstrip(), _BAD_INPUT)
    if isinstance(error, OSError) and error.errno in (*DISK_FULL, errno.EPIPE):
        # Python flushes standard output again as it exits, which would fail in the same way.
        with suppress(OSError):
            sys.stdout.close()
        remedy = " Free some space, then run the same command again." if error.errno in DISK_FULL else ""
        _exit(f"Cannot write {error.filename or 'the output'}: {error.strerror}.{remedy}", _UNFINISHED)
    _exit("".join(traceback.format_exception(error)) + "This is a bug in ktdfin. Please report it.", _BUG)


def _exit(message: str, code: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(code)


if __name__ == "__main__":
    main()
