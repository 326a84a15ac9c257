"""The command line: thin commands over `ktdfin.api`, which they import only when they run."""

import errno
import io
import sys
import traceback
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from ktdfin.cli import (
    _audit,
    _data,
    _leaderboard,
    _mask,
    _mcp,
    _probe,
    _proxy,
    _recall,
    _replay,
    _run,
    _shuffle,
    _strategy,
    _trading_agents,
)
from ktdfin.errors import DISK_FULL, KtdfinError, LeakError, UnfinishedError, is_from_users_code
from ktdfin.options import command_line
from ktdfin.wording import printable

app = typer.Typer(
    help="Audit LLM trading agents for memory leakage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in (
    _run,
    _audit,
    _replay,
    _shuffle,
    _probe,
    _recall,
    _leaderboard,
    _strategy,
    _mask,
    _proxy,
    _trading_agents,
    _mcp,
    _data,
):
    app.add_typer(_module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("ktdfin", version("ktdfin"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that stand before any command. Each takes effect in its callback."""


_BAD_INPUT = 2
_UNFINISHED = 3
_BUG = 4
_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 when a --fail-on key was found, 2 on bad input, 3 when unfinished and 4 on a bug."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with command_line():
            try:
                app(arguments, prog_name="ktdfin")
            finally:
                sys.stdout.flush()
    except KtdfinError as error:
        unfinished = isinstance(error, UnfinishedError | LeakError)
        _exit(f"{type(error).__name__}: {error}", _UNFINISHED if unfinished else _BAD_INPUT)
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        _exit("Interrupted. What was finished is stored; run the same command to go on.", _UNFINISHED)
    except Exception as error:
        _crashed(error)


def _crashed(error: Exception) -> NoReturn:
    """Python itself would exit with 1, which a pipeline would read as a finding."""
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
