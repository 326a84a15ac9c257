"""``ktdfin export``: backtests' trades as tables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._reading import READING, ReadingKeywords, read_backtests
from ktdfin.commands._shared import AS_PATHS
from ktdfin.errors import UsageError

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._sources import Source


_LONGEST_NAME = 70  # characters, which keeps a Chinese name within 255 bytes


def export_trades(
    sources: Source | Iterable[Source],
    out: Folder,
    market: MarketSource | None = None,
    **options: Unpack[ReadingKeywords],
) -> list[Path]:
    """Write each backtest's trades as a CSV file that `audit` reads back.

    Twins are left out, since their tickers, dates and prices are not real ones.

    Parameters
    ----------
    sources, market
        As for `audit`.
    out
        A folder or, for a single backtest, a name that ends in ``.csv``.
    **options
        Those of `read_backtest`.

    Returns
    -------
    list of Path
        The files that were written.
    """
    from ktdfin.backtests.tabular import statement
    from ktdfin.storage import write_text

    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    inputs = [each for each in given if isinstance(each, str | os.PathLike)] if isinstance(given, list | tuple) else []
    backtests = [backtest for backtest in read_backtests(given, market, **options) if not backtest.arm.twin]
    target = Path(out).expanduser()
    if target.suffix.lower() == ".csv" and len(backtests) > 1:
        raise UsageError(f"There are {len(backtests):,} backtests, and {target} names one file. Give `--out` a folder.")
    paths = [target] if target.suffix.lower() == ".csv" else _files(target, [backtest.name for backtest in backtests])
    lost = {os.path.realpath(path) for path in paths} & {os.path.realpath(each) for each in inputs}
    if lost:
        raise UsageError(f"The export would replace its own source, {min(lost)}. Use another `--out`.")
    for path, table in zip(paths, list(map(statement, backtests)), strict=True):
        # The mark tells Excel that the file is UTF-8.
        write_text(path, "\ufeff" + table.to_csv(index=False, lineterminator="\r\n"))
    return paths


def _files(folder: Path, names: list[str]) -> list[Path]:
    """Names that every file system takes, and that differ even where it ignores case."""
    taken: dict[str, Path] = {}
    for number, name in enumerate(names, 1):
        stem = re.sub(r"[^\w-]+", "_", name).strip("_-")
        if len(stem) > _LONGEST_NAME:
            stem = f"{stem[:20]}_{stem[21 - _LONGEST_NAME :]}"
        while stem.casefold() in taken or not stem:
            stem += f"_{number}"
        taken[stem.casefold()] = folder / f"{stem}_trades.csv"
    return list(taken.values())


@command(
    export_trades,
    groups={MAIN: ["sources", "market", "out"]},
    changes={"sources": AS_PATHS, "out": {"required": False, "default": "ktdfin-out/trades"}},
    passed_on=READING,
)
def export_command(keywords: Values, extra: Values) -> None:
    """Write each backtest's trades as a CSV file that ktdfin audit reads back."""
    from ktdfin.report import print_text

    for path in export_trades(**keywords):
        print_text(path)
