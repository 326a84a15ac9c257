"""``ktdfin audit``: the four questions, asked of finished backtests."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Day, Folder
from ktdfin.commands._reading import READING, ReadingKeywords, read_backtest, read_backtests, read_prices, table_options
from ktdfin.commands._recorded import note_market, recorded
from ktdfin.commands._shared import (
    API_BASE,
    AS_PATHS,
    BUDGET,
    FAIL_ON,
    FIGURES,
    LANG,
    PRICE,
    RESUME_ANYWAY,
    conclude,
    limits_from,
    model_from,
)
from ktdfin.commands.probe import load_probe
from ktdfin.commands.recall import load_recall
from ktdfin.commands.replay import load_replay
from ktdfin.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

    from ktdfin.auditing import Audit, Settings
    from ktdfin.backtests import Backtest
    from ktdfin.commands._arms import ArmSource
    from ktdfin.commands._benchmark import BenchmarkSource
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._sources import Source
    from ktdfin.commands._universe import UniverseSource
    from ktdfin.llm import Limits, Model
    from ktdfin.market import Market
    from ktdfin.memory.recall import Recall
    from ktdfin.memory.replay import Replay
    from ktdfin.probes import Probe

_UNNAMED = "agent"


@recorded
def audit(
    sources: Source | Iterable[Source] = (),
    market: MarketSource | None = None,
    *,
    arms: Iterable[ArmSource] = (),
    name: str = "agent",
    recall: Folder | Recall | None = None,
    replay: Folder | Replay | None = None,
    probe: Folder | Probe | None = None,
    universe: UniverseSource | None = None,
    tried: int | None = None,
    judge: str | Model | None = None,
    limits: Limits | None = None,
    cutoff: Day | None = None,
    model_free: bool = False,
    live: bool = False,
    effect: float = 0.10,
    exposures: Mapping[str, pd.DataFrame] | None = None,
    benchmark: BenchmarkSource | None = None,
    out: Folder | None = None,
    **options: Unpack[ReadingKeywords],
) -> Audit:
    """Answer the four questions for each agent. Several sources give a comparison.

    Parameters
    ----------
    sources
        Run folders, other systems' runs, or tables of trades, holdings, weights or NAV. Or one pack, which is audited
        again with its author's options.

        A table may be a DataFrame, and a `Backtest` is taken as it is.
    market
        The prices: ``simulated``, a fetched data set such as ``csi300``, a file of bars, or a folder. By default they
        are those that come with a run or were fetched for it.
    arms
        One outside agent's backtests: ``bright=PATH`` for the real run, ``twin=PATH,DIR`` or ``shuffled=PATH,DIR``
        on the bars that ``ktdfin shuffle`` wrote to DIR, or ``LEVEL=PATH,RECORDING`` under a mask. Give one for each
        run. A level given again is another seed.

        An arm may also be ``(level, source)`` or ``(level, source, recording)``, with the folder that `proxy`
        recorded; or ``("twin", source, shown)`` or ``("shuffled", source, shown)``, with the result of `shuffle` or
        its folder.
    name
        What to call the agent of the arms, or that of a single source.
    recall
        What ``ktdfin recall`` found in the same model. It is reported, and can make memory ``inconclusive``.

        Give the result or its folder, as for `replay` and `probe`.
    replay
        What ``ktdfin replay`` found in the same agent. It can find memory, and never rules it out.
    probe
        A probe by the same model on the blinded arm's prompts. The report says whether the mask held.
    universe
        What the agent chose from: ``members`` for the index as it stood each day, symbols, or a file of them.
        By default the stocks that it traded stand in for its list.
    tried
        How many agents or backtests you tried, these included. Skill is corrected for that many, by default for the
        agents given.
    judge
        A model that also reads the rationales. Its calls are recorded in `out`.
    limits
        The limits on the judge's calls.
    cutoff
        The last day that the model was trained on.
    model_free
        No model took part, so memory cannot explain the returns.
    live
        The agent traded live: every decision was made before its outcome existed. This is taken on your word.
    effect
        The yearly return that ``not_found`` must rule out.
    exposures
        As in `attribute`; they are added to both factor sets.
    benchmark
        What to compare returns with: ``index`` (the default), ``equal-weight``, or a file of weights, levels or
        returns. It changes the metrics and the active return, and no verdict.

        A DataFrame or a Series serves as well as a file.
    out
        The folder for ``report.html`` and ``audit.json``.

        Without it nothing is written.
    **options
        Those of `read_backtest`.

    Returns
    -------
    Audit
        Its `verdicts` hold each agent's four answers, and its `backtests` the metrics, attribution and findings.

    Examples
    --------
    >>> import pandas as pd
    >>> market = ktdfin.load_market("simulated")
    >>> sunday = pd.DataFrame({"date": ["2025-03-02"], "symbol": market.symbols[0], "quantity": 100, "price": 9})
    >>> audit(sunday, market, end="2025-03-31").verdicts[0].books.status
    'found'
    """
    import pandas as pd

    import ktdfin.report  # noqa: F401  It tells a notebook how to draw the result.
    from ktdfin.auditing import audit_backtests
    from ktdfin.auditing.lookahead import RationaleJudge
    from ktdfin.commands._arms import read_arms, with_list_of_twins
    from ktdfin.commands._benchmark import read_benchmark
    from ktdfin.commands._next_steps import Invocation, verdict_options, with_next_steps
    from ktdfin.commands._universe import read_universe, with_universe
    from ktdfin.commands._unpacking import is_pack
    from ktdfin.memory.studies import Studies

    settings = audit_settings(cutoff, model_free, effect, exposures)
    folder = None if out is None else Path(out).expanduser()
    arms = [arms] if isinstance(arms, str) else list(arms)
    given_sources: list[Any] = [sources]
    if isinstance(sources, Iterable) and not isinstance(sources, str | pd.DataFrame | pd.Series):
        given_sources = list(sources)
    # The commands in the report's next steps repeat these.
    typed: dict[str, Any] = {"recall": recall, "replay": replay, "probe": probe, "universe": universe, "tried": tried}
    typed |= {"name": name if arms or name != _UNNAMED else None, "benchmark": benchmark}
    settings = replace(settings, tried=tried, live=live)
    typed |= verdict_options(settings) | options

    paths = [Path(source).expanduser() for source in given_sources if isinstance(source, str | os.PathLike)]
    if any(map(is_pack, paths)):
        beside = [*given_sources[1:], arms, judge, exposures, *typed.values()]
        if not all(value is None or (isinstance(value, bool | list | dict) and not value) for value in beside):
            raise UsageError("A pack is audited alone, with its author's options. Give only `--market` and `--out`.")
        return _audit_pack(paths[0], market, folder)

    studies = Studies(
        recall=None if recall is None else load_recall(recall),
        replay=None if replay is None else load_replay(replay),
        probe=None if probe is None else load_probe(probe),
    )
    if judge is not None:
        if folder is None:
            raise UsageError("A judge's calls are recorded so that none is paid for twice. Give `out`, a folder.")
        settings = replace(settings, judge=RationaleJudge(judge, folder / "judge", limits))
    # A twin's key fits the market as it was loaded. Each reading applies the user's rules again.
    prices = read_prices(market, {**options, "rules": None})
    backtests = []
    if arms:
        backtests = read_arms(arms, name, prices, read_backtest, options)
    verified = [source for source in given_sources if _was_verified(source)]
    for source in verified:
        backtests += _read_verified(source, prices, options)
    others = [source for source in given_sources if not _was_verified(source)]
    if others or not backtests:
        backtests += read_backtests(others, prices, **options)
    if name != _UNNAMED and not arms:
        backtests = _named(backtests, name)
    _check_live(backtests, settings)
    if universe is not None:
        stated = read_universe(universe)
        backtests = [with_universe(backtest, stated) for backtest in backtests]
    backtests = with_list_of_twins(backtests)
    priced = next((backtest.market for backtest in backtests if backtest.market and not backtest.arm.twin), prices)
    settings = replace(settings, benchmark=read_benchmark(benchmark, priced, table_options(options)))
    result = audit_backtests(backtests, settings, studies)
    if not verified:
        result = with_next_steps(result, Invocation(given_sources, market, arms, typed))
    if folder is not None:
        save_audit(result, folder)
    return result


def _was_verified(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isfile(Path(source, "verify.json").expanduser())  # noqa: PTH113


def _read_verified(folder: Folder, market: Market | None, options: Mapping[str, Any]) -> list[Backtest]:
    from ktdfin.commands._verified_folder import read_verified

    if market is None:
        raise UsageError(f"{folder} holds the runs of `ktdfin verify`. Give the `--market` that they were served.")
    return read_verified(Path(folder).expanduser(), market, options)


def _audit_pack(path: Path, market: MarketSource | None, folder: Path | None) -> Audit:
    from ktdfin.commands._unpacking import opened_pack

    with opened_pack(path, market) as pack:
        result = audit(**pack.keywords)
        reproduced, sentence = pack.compare(result.to_dict())
        # The next steps are the author's to take, and would name temporary files.
        result = replace(result, next_steps=(), reproduced=reproduced, reproduction=sentence)
        if folder is not None:
            save_audit(result, folder)
    return result


def _named(backtests: list[Backtest], name: str) -> list[Backtest]:
    if len({backtest.agent for backtest in backtests}) > 1:
        raise UsageError("`--name` names one agent, and these sources hold several. Leave it out.")
    return [replace(each, agent=name, name=each.name.replace(each.agent, name, 1)) for each in backtests]


def _check_live(backtests: list[Backtest], settings: Settings) -> None:
    if not settings.live:
        return
    if any(backtest.served and not backtest.forward for backtest in backtests):
        raise UsageError("`--live` is given, but ktdfin played this run on past days. Leave it out.")
    start = min(backtest.start for backtest in backtests)
    if settings.cutoff is not None and settings.cutoff > start:
        raise UsageError(
            f"A model that was trained up to {settings.cutoff} cannot have traded live on {start}. "
            "Correct `--cutoff`, or leave out `--live`."
        )


def audit_settings(
    cutoff: Day | None, model_free: bool, effect: float, exposures: Mapping[str, pd.DataFrame] | None = None
) -> Settings:
    from ktdfin.auditing import Settings
    from ktdfin.market import parse_day

    return Settings(
        effect,
        None if cutoff is None else parse_day(cutoff, "`--cutoff`"),
        model_free,
        checked_exposures(exposures),
    )


def save_audit(result: Audit, folder: Path) -> None:
    from ktdfin.report import audit_page, save_report, write_call_browser

    for backtest in (analysis.backtest for analysis in result.backtests):
        market = backtest.arm.shown.real if backtest.arm.shown else backtest.market
        if market:
            note_market(market)
    has_calls = write_call_browser(result, folder)
    save_report(folder, audit_page(result, has_calls), "audit.json", result.to_dict())


def checked_exposures(exposures: Mapping[str, pd.DataFrame] | None) -> Mapping[str, pd.DataFrame]:
    if exposures is not None and not isinstance(exposures, Mapping):
        raise UsageError('Give exposures by name, as in {"value": table}, each with a row per date.')
    return exposures or {}


@command(
    audit,
    groups={
        MAIN: ["sources", "market", "arms", "name", "universe", "out"],
        "The verdict": ["cutoff", "model_free", "live", "effect", "tried", "benchmark", "fail_on"],
        "Further evidence": ["recall", "replay", "probe"],
        "A judge of the rationales": ["judge", "api_base", "price", "budget", "resume_anyway"],
    },
    changes={
        "sources": AS_PATHS | {"metavar": "[PATH]..."},
        "arms": {"metavar": "LEVEL=PATH,DIR", "repeated": True},
        "judge": {"metavar": "MODEL"},
        "out": {"default": "ktdfin-out/audit"},
    },
    passed_on=READING,
    extra=[API_BASE, PRICE, BUDGET, RESUME_ANYWAY, FAIL_ON, FIGURES, LANG],
)
def audit_command(keywords: Values, extra: Values) -> None:
    """Audit finished backtests. Several give a comparison."""
    keywords["judge"] = model_from(keywords["judge"], extra)
    result = audit(**keywords, limits=limits_from(extra))
    conclude(result, keywords["out"], extra["fail_on"])
