"""``ktdfin leaderboard``: agents ranked by return and by selection."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder, flags_of
from ktdfin.commands._reading import READING
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import AS_PATHS, LANG
from ktdfin.commands.audit import audit
from ktdfin.errors import UsageError
from ktdfin.options import flag_for, split_list

if TYPE_CHECKING:
    from ktdfin.auditing import Audit
    from ktdfin.auditing.ranking import Leaderboard
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._sources import Source
    from ktdfin.market import Market


_OWN_FILES = ("leaderboard.json", "leaderboard.csv", "leaderboard.tex", "report.html")
_OTHER_REPORTS = ("run.json", "audit.json", "probe.json", "recall.json", "strategy.json")
_FROM_AUDIT = ("universe", "benchmark", "cutoff", "model_free", "live", "effect")


@recorded
def leaderboard(
    sources: Audit | Source | Iterable[Audit | Source],
    market: MarketSource | None = None,
    *,
    tried: int | None = None,
    cohorts: Mapping[str, str | Sequence[str]] | None = None,
    out: Folder | None = None,
    **options: Any,
) -> Leaderboard:
    """Rank agents by return and by selection, among those that share a market and days.

    Parameters
    ----------
    sources
        The folders that `audit` and `verify` wrote, which keep their verdicts. Runs and other backtests are audited
        first, together.

        An `Audit` keeps its verdicts too.
    market
        As for `audit`.
    tried
        How many agents or backtests you tried, these included. By default it is the sum of what the audits counted.
    cohorts
        Each cohort's agents, by name or by a pattern such as ``deepseek/*``. The rest are grouped by kind.
    out
        The folder for ``report.html`` and ``leaderboard.json``, ``.csv`` and ``.tex``.

        Without it nothing is written.
    **options
        Those of `audit`, such as `benchmark` and `exposures`.

    Returns
    -------
    Leaderboard
        Its `boards` hold the ranked entries, which `to_frame()` and `to_latex()` give as tables.

    Examples
    --------
    >>> for name in ("macd", "linear"):
    ...     _ = ktdfin.run("simulated", agent=name, mask="blinded", window="W4", out=name, progress=False)
    >>> sorted(leaderboard(["macd", "linear"]).to_frame()["cohort"])
    ['supervised models', 'technical rules']
    """
    import pandas as pd

    import ktdfin.report  # noqa: F401  It tells a notebook how to draw the result.
    from ktdfin.auditing import Audit
    from ktdfin.auditing.ranking import AuditedAgents, rank
    from ktdfin.commands._stored_audits import audit_file_of, read_audits

    if not isinstance(cohorts or {}, Mapping):
        raise UsageError('Give cohorts by name, as in {"open models": ["qwen*", "deepseek*"]}.')
    given: list[Any] = [sources]
    if isinstance(sources, Iterable) and not isinstance(sources, str | pd.DataFrame | pd.Series):
        given = list(sources)
    folder = None if out is None else _checked(Path(out).expanduser(), _paths(given))

    audits = list(dict.fromkeys(source for source in given if isinstance(source, Audit)))
    files = [file for file in map(audit_file_of, given) if file]
    backtests = [source for source in given if not isinstance(source, Audit) and not audit_file_of(source)]
    if backtests or not given:
        prices = _common_market(_paths(backtests)) if market is None else market
        audits.append(audit(backtests, prices, tried=tried, **options))
    elif stated := _stated({"market": market, **options}):
        raise UsageError(
            f"An audit is ranked as it stands, and `{flag_for(stated[0])}` would not change it. Audit again."
        )

    agents = [*(AuditedAgents.of(each, str(number)) for number, each in enumerate(audits, 1)), *read_audits(files)]
    patterns = {name: [each] if isinstance(each, str) else list(each) for name, each in (cohorts or {}).items()}
    result = rank(agents, tried, patterns)
    if len(audits) == len(agents) == 1:
        result = replace(result, audit=audits[0])
    if folder is not None:
        _save(result, folder)
    return result


def _paths(sources: Sequence[object]) -> list[Path | None]:
    return [Path(source).expanduser() if isinstance(source, str | os.PathLike) else None for source in sources]


def _stated(options: Mapping[str, Any]) -> list[str]:
    """The options that differ from their defaults, which the command line passes too."""
    defaults = {flag.keyword: flag.default for flag in (*flags_of(audit), *READING)}
    stated = []
    for keyword, value in options.items():
        is_plain = value is None or isinstance(value, str | float | int | list | dict)
        if not is_plain or (value and value != defaults.get(keyword)):
            stated.append(keyword)
    return stated


def _checked(folder: Path, sources: Sequence[Path | None]) -> Path:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give `--out` a folder.")
    other = next((name for name in _OTHER_REPORTS if (folder / name).exists()), None)
    if other:
        raise UsageError(f"{folder} holds {other}, whose report would be replaced. Use another `--out`.")
    written = {os.path.realpath(folder / name) for name in _OWN_FILES}
    lost = [path for path in sources if path and os.path.realpath(path) in written]
    if lost:
        raise UsageError(f"The leaderboard would replace its own source, {lost[0]}. Use another `--out`.")
    return folder


def _common_market(paths: Sequence[Path | None]) -> Market | None:
    """Each run stores its market. Where all stored the same, reading it once saves fitting the factors for each."""
    from ktdfin.runner import RunFolder
    from ktdfin.storage import is_run_folder

    runs = [RunFolder(path) for path in paths if path and os.path.isdir(path) and is_run_folder(path)]  # noqa: PTH112
    if len(runs) == len(paths) > 1 and len({repr(run.manifest().get("market")) for run in runs}) == 1:
        return runs[0].market()
    return None


def _save(result: Leaderboard, folder: Path) -> None:
    from ktdfin.report import csv, latex, leaderboard_page, save_report
    from ktdfin.storage import write_text

    save_report(folder, leaderboard_page(result), "leaderboard.json", result.to_dict())
    write_text(folder / "leaderboard.csv", csv(result))
    write_text(folder / "leaderboard.tex", latex(result))


def _parse_cohorts(texts: list[str], flag: str) -> dict[str, list[str]]:

    cohorts: dict[str, list[str]] = {}
    for text in texts:
        name, _, agents = text.partition("=")
        if not name.strip() or not split_list(agents):
            raise UsageError(f"{flag} is {text!r}. Give a name and its agents, as in open=qwen*,deepseek*.")
        cohorts.setdefault(name.strip(), []).extend(split_list(agents))
    return cohorts


@command(
    leaderboard,
    groups={
        MAIN: ["sources", "market", "cohorts", "universe", "out"],
        "The verdicts": ["cutoff", "model_free", "live", "effect", "tried", "benchmark"],
    },
    changes={
        "sources": AS_PATHS,
        "cohorts": {"metavar": "NAME=AGENT,...", "repeated": True, "parse": _parse_cohorts},
        "out": {"default": "ktdfin-out/leaderboard"},
    },
    passed_on=[*(flag for flag in flags_of(audit) if flag.keyword in _FROM_AUDIT), *READING],
    extra=[LANG],
)
def leaderboard_command(keywords: Values, extra: Values) -> None:
    """Rank audits, runs and imported backtests by return and by selection."""
    from ktdfin.report import print_leaderboard, print_text

    print_leaderboard(leaderboard(**keywords))
    print_text(f"Report: {keywords['out'] / 'report.html'}, with leaderboard.json, .csv and .tex beside it", "bold")
