"""A result's figures as files. On the command line this is ``--figures``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._flags import Folder
from ktdfin.errors import UsageError

if TYPE_CHECKING:
    from ktdfin.auditing import Audit
    from ktdfin.memory.recall import Recall
    from ktdfin.memory.replay import Replay
    from ktdfin.probes import Probe


def save_figures(result: Audit | Probe | Recall | Replay, out: Folder, format: str = "pdf") -> list[Path]:
    """Save each figure of a result's report as a file, with its legend.

    Parameters
    ----------
    result
        What `audit`, `run`, `verify`, `probe`, `recall` or `replay` returned.
    out
        The folder to write to. A figure of the same name is replaced.
    format : {"pdf", "svg"}
        Both are vector graphics, in which text stays text.

    Returns
    -------
    list of Path
        The files, each named after its agent and what it shows.

    Examples
    --------
    >>> result = ktdfin.run("simulated", agent="macd", mask="bright", window="W4", out="macd", progress=False)
    >>> save_figures(result, "figures")[0].name
    'macd-what-survives.pdf'
    """
    from ktdfin.display import notebook_html
    from ktdfin.report import write_figures

    if type(result) not in notebook_html.registry:
        raise UsageError(f"A {type(result).__name__} has no report. Give what `audit` or another command returned.")
    return write_figures(result, Path(out).expanduser(), checked_format(format, "`format`"))


def checked_format(text: str, name: str) -> str:
    if str(text).lower() not in ("svg", "pdf"):
        raise UsageError(f"{name} is {text!r}. Use svg or pdf.")
    return text.lower()
