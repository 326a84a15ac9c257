"""``ktdfin pack``: a result and what it was made from, as one archive for a reviewer."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import File, Folder

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource


def pack(
    folder: Folder, market: MarketSource | None = None, *, prices: bool = False, out: File = "ktdfin-out/pack.zip"
) -> Path:
    """Pack a result with its inputs, so that a reviewer can read it and audit it again.

    API keys are left out. The result of `audit`, `verify`, `run` or `demo` is audited again from the pack, which is
    written only if the numbers are the same.

    Parameters
    ----------
    folder
        The `out` folder of an audit, a run or any other command that wrote a report.
    market
        The prices, if they were given as an object or have been moved.
    prices
        Include the prices. They may belong to a vendor, so check that you may share them.
    out
        The zip archive to write.

    Returns
    -------
    Path
        The archive, which `audit` takes as its source.

    Examples
    --------
    >>> _ = ktdfin.run("simulated", agent="macd", mask="bright", window="W4", out="macd", progress=False)
    >>> ktdfin.audit(pack("macd", out="macd.zip")).reproduced
    True
    """
    from ktdfin.commands._packing import write_pack

    target = Path(out).expanduser()
    write_pack(Path(folder).expanduser(), target, market, prices)
    return target


@command(
    pack,
    groups={MAIN: ["folder", "out", "prices", "market"]},
    changes={"folder": {"positional": True, "metavar": "DIR"}},
)
def pack_command(keywords: Values, extra: Values) -> None:
    """Pack a result and its inputs for a reviewer, without keys or prices."""
    from ktdfin.report import print_text

    archive = pack(**keywords)
    with zipfile.ZipFile(archive) as opened:
        print_text(opened.read("README.txt").decode())
    print_text(f"Pack: {archive}", "bold")
