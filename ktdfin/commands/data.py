"""``ktdfin data``: fetching and checking market data."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import PATH, Day, Flag
from ktdfin.commands._reading import TABLE, table_options
from ktdfin.commands._shared import FAIL_ON
from ktdfin.errors import UsageError
from ktdfin.wording import printable

if TYPE_CHECKING:
    from rich.progress import TaskID

    from ktdfin.commands._market import MarketSource
    from ktdfin.market import Fetched, FetchProgress
    from ktdfin.market.checks import DataCheck
    from ktdfin.tables import TableOptions


_PLAIN_LINES = 10


def fetch_data(
    what: str | Iterable[str],
    start: Day | None = None,
    end: Day | None = None,
    *,
    name: str | None = None,
    pause: float = 1.0,
    timeout: float = 30.0,
    refresh: bool = False,
    progress: bool = True,
) -> Fetched:
    """Fetch daily bars into the cache folder. The same call resumes a stopped fetch or updates one.

    Parameters
    ----------
    what
        ``csi300``, ``csi500``, ``sse50``, ``sp500``, ``nasdaq100``, ``dow30``, A-share or US symbols, or a stored
        data set.
    start
        The first day: by default 2022-01-01, or the stored start. The two years before it are fetched too, for
        factors to look back on.
    end
        The last day: by default the last finished one.
    name
        The name by which it is then given as a market.
    pause
        Seconds between requests.
    timeout
        Seconds that one request may take.
    refresh
        Ask again for symbols that are already up to date.

    Returns
    -------
    Fetched
        What was stored, with the data set as its `market`.

    Raises
    ------
    UnfinishedError
        When the sources block the address or cannot be reached. What arrived is kept.
    """
    from ktdfin.market import fetch

    with _shown(progress) as show:
        return fetch(what, start, end, name=name, pause=pause, timeout=timeout, refresh=refresh, progress=show)


@contextmanager
def _shown(wanted: bool) -> Iterator[FetchProgress]:
    """A bar for each stage on a terminal, and a few plain lines in a log or a notebook."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True, force_jupyter=False)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=console, disable=not (wanted and console.is_terminal)) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if not (wanted and total):
                return
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done)
            if not console.is_terminal and (done == total or done % max(total // _PLAIN_LINES, _PLAIN_LINES) == 0):
                console.print(f"{stage}: {done:,} of {total:,}")

        yield show


def check_market(source: MarketSource, options: TableOptions | None = None) -> DataCheck:
    """Name the symbol and date of every defect. Unlike `load_market`, it reads on past rows that contradict each other.

    Give it the files rather than a loaded market, from which duplicates and wrong units are already gone.

    Parameters
    ----------
    source
        The market: ``simulated``, a fetched data set such as ``csi300``, a file of bars, or a folder.
    options
        As for `load_market`.

    Returns
    -------
    DataCheck
        Its `defects`, with their cases in `to_frame()`.
    """
    from ktdfin.commands._market import find_market
    from ktdfin.market import Market
    from ktdfin.market.files import MarketReading

    found = find_market(source, options, strict=False)
    return (MarketReading(found) if isinstance(found, Market) else found).check()


@command(
    fetch_data,
    groups={MAIN: ["what", "start", "end", "name"]},
    changes={"what": {"positional": True, "repeated": True, "metavar": "WHAT..."}},
)
def fetch_command(keywords: Values, extra: Values) -> None:
    """Fetch real daily bars for offline use.

    The same command resumes or updates them.
    """
    print(printable(repr(fetch_data(**keywords))))


def _failing_checks(text: str, flag: str) -> list[str]:
    from ktdfin.market import CHECKS

    checks = text.replace(",", " ").split()
    for check in checks:
        if check not in (*CHECKS, "any"):
            raise UsageError(f"{flag} has {check!r}. Use any, or from: {', '.join(CHECKS)}.")
    return checks


@command(
    check_market,
    groups={MAIN: ["source", "cases", "out", "fail_on"]},
    changes={"source": {"positional": True, "metavar": "MARKET"}},
    without=["options"],
    extra=[
        Flag("cases", "How many cases of each defect to print.", click.IntRange(min=0), default=5, metavar="N"),
        Flag("out", "A folder for check.json, which lists the cases in full.", PATH, metavar="DIR"),
        replace(FAIL_ON, help="Exit with 1 if one is found; 'any' for all.", metavar="CHECKS", parse=_failing_checks),
        *TABLE,
    ],
)
def check_command(keywords: Values, extra: Values) -> None:
    """Name the symbol and date of each defect in a market's data."""
    from ktdfin.storage import write_json

    out, fail_on = extra["out"], extra["fail_on"]
    if out is not None and out.is_file():
        raise UsageError(f"{out} is a file. Give --out a folder.")
    result = check_market(**keywords, options=table_options(extra))
    print(result.to_text(extra["cases"]))
    if out is not None:
        write_json(out / "check.json", result.to_dict())
    if any(defect.check in fail_on or "any" in fail_on for defect in result.defects):
        sys.exit(1)


data_command = click.Group(
    "data", help="Fetch real market data, or check your own.", commands={"fetch": fetch_command, "check": check_command}
)
