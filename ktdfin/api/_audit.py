"""ReadingKeywords, attributing and auditing backtests."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import pandas as pd

from ktdfin.api._arms import ArmSource, read_arms, with_list_of_twins
from ktdfin.api._benchmark import BenchmarkSource, read_benchmark
from ktdfin.api._market import MarketSource, load_market
from ktdfin.api._next_steps import Invocation, verdict_options, with_next_steps
from ktdfin.api._probe import load_probe
from ktdfin.api._recall import load_recall
from ktdfin.api._replay import load_replay
from ktdfin.api._sources import Source, read_sources
from ktdfin.api._universe import UniverseSource, read_universe, with_universe
from ktdfin.attribution import (
    Attribution,
    against_benchmark,
    benchmark_portfolio,
    decompose,
    factor_model,
    nav_against_benchmark,
    nav_path,
    regress_nav,
)
from ktdfin.auditing import Audit, Settings, audit_backtests, doubts_about, rules_of
from ktdfin.auditing.lookahead import RationaleJudge
from ktdfin.backtests import Backtest, Note, how_to_get_prices, rebuild, texts_of
from ktdfin.backtests.tabular import ReadOptions
from ktdfin.errors import DataError, UsageError
from ktdfin.llm import Limits, Model
from ktdfin.market import Market, RulesSource, parse_day, stated_rules, with_rules
from ktdfin.options import option
from ktdfin.probes.identity import Probe
from ktdfin.probes.recall import Recall
from ktdfin.probes.replay import Replay
from ktdfin.report import audit_page, save_report
from ktdfin.tables import TableOptions


class ReadingKeywords(TypedDict, total=False):
    """The options of `read_backtest`."""

    kind: str | None
    start: object
    end: object
    cash: float | None
    fill: str | None
    opening: str | Mapping[str, float] | None
    columns: Mapping[str, str] | None
    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal[".", ","] | None
    encoding: str | None
    sheet: str | int | None
    fetch: bool
    symbol: str | None
    ignore: Sequence[str] | None
    rules: RulesSource | None


def read_backtest(source: Source, market: MarketSource | None = None, **options: Unpack[ReadingKeywords]) -> Backtest:
    """Read one backtest. Its `assumptions` list every choice that the reading took.

    Parameters
    ----------
    source
        A file or DataFrame of trades, holdings, target weights or NAV, or what another system's run left behind.
    market
        The prices. Without them, those that come with the run or were fetched for it are used, if any.
    kind : {"trades", "holdings", "weights", "nav"}
        What the table holds, where its headers and numbers leave that open.
    start, end
        The days to audit. Rows before `start` make the opening account.
    cash : float
        The capital at the file's beginning.
    fill : {"next-open", "open", "close"}
        When weights dated D are traded (by default the next open), and trades without a price (by default the close).
    opening : "sold", "none" or mapping
        The shares held before the first trade: those sold but never bought, none, or these.
    columns, date_order, decimal, encoding, sheet
        What cannot be guessed about the table. `columns` maps roles to headers.
    fetch : bool
        Download the prices of the backtest's symbols when none are at hand. Nothing else uses the network.
    symbol : str
        The one security of a table that has no column of symbols.
    ignore : sequence of str
        Headers of columns to leave unread.
    rules : Rules or str
        The trading rules, fees and slippage, as in ``"a-share,fee=3bp,slippage=0.1%"``. By default they are those of
        the market that the symbols belong to.

    Returns
    -------
    Backtest
        Its `fills`, starting `cash` and `market`. `to_frame()` gives the trades.

    Examples
    --------
    >>> trades = pd.DataFrame({"date": ["2025-03-03"], "symbol": "600519", "side": "buy", "quantity": 100, "price": 9})
    >>> read_backtest(trades, cash=10_000).fills["symbol"].tolist()
    ['SH600519']
    """
    found = read_backtests(source, market, **options)
    if len(found) != 1:
        raise UsageError(f"That is {len(found):,} backtests, not one. Use read_backtests, which gives a list.")
    return found[0]


def read_backtests(
    sources: Source | Iterable[Source], market: MarketSource | None = None, **options: Unpack[ReadingKeywords]
) -> list[Backtest]:
    """Every backtest in these sources, such as each episode of a run. The options are those of `read_backtest`.

    Returns
    -------
    list of Backtest
        Each under a name of its own. One that is given twice is there once.
    """
    unknown = [name for name in options if name not in ReadingKeywords.__annotations__]
    if unknown:
        raise UsageError(
            f"There is no option {unknown[0]!r}. Reading takes {', '.join(ReadingKeywords.__annotations__)}."
        )
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    start, end = (parse_day(given[name], option(f"--{name}")) if name in given else None for name in ("start", "end"))
    ignore = given.get("ignore", ())
    reading = ReadOptions(
        start=start,
        end=end,
        table=_table(given),
        ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore),
        **{name: given.get(name) for name in ("kind", "cash", "fill", "opening", "symbol", "rules")},
    )
    backtests = read_sources(sources, _prices(market, given), reading, given.get("fetch", False))
    return backtests if reading.rules is None else _under_rules(backtests, reading.rules)


def _under_rules(backtests: Sequence[Backtest], stated: RulesSource) -> list[Backtest]:
    """Give the stated rules also to backtests that came with prices of their own, or with none."""
    if any(backtest.served for backtest in backtests):
        raise UsageError(
            f"{option('--rules')} applies to other systems' files, and a run has its own. To audit one under other "
            "rules, export its trades with `ktdfin export` and audit those."
        )
    restated = cache(lambda market: market and with_rules(market, stated))
    return [
        replace(backtest, market=restated(backtest.market), rules=stated_rules(stated, rules_of(backtest)))
        for backtest in backtests
    ]


def _table(options: Mapping[str, Any]) -> TableOptions:
    named = {name: options[name] for name in ("columns", "date_order", "decimal", "encoding") if options.get(name)}
    return TableOptions(**named, sheet=None if options.get("sheet") is None else str(options["sheet"]))


def _prices(market: MarketSource | None, options: Mapping[str, Any]) -> Market | None:
    """The table options describe the backtest's file. The market's gets them only if it cannot be read without."""
    if market is None:
        return None
    try:
        prices = load_market(market)
    except DataError:
        table = _table(options)
        if table == TableOptions():
            raise
        prices = load_market(market, table)
    return with_rules(prices, options.get("rules"))


def attribute(
    source: Source,
    market: MarketSource | None = None,
    *,
    factors: str = "alpha9",
    exposures: Mapping[str, pd.DataFrame] | None = None,
    benchmark: BenchmarkSource | None = None,
    **options: Unpack[ReadingKeywords],
) -> Attribution:
    """Split one backtest's return into market, style, industry, selection, timing, costs and other.

    The result's `notes` hold every assumption. The other options are those of `read_backtest`.

    Parameters
    ----------
    factors : {"alpha9", "extended"}
    exposures
        Your own factors by name, each a DataFrame of dates by tickers. A value counts from the day after its date.
    benchmark
        ``"index"`` (the default), ``"equal-weight"``, or a file, DataFrame or Series of weights, levels or returns.

    Returns
    -------
    Attribution
        Its `rows` are fractions of the starting capital, and add up to `total`. It also has the `active`
        return, the `risk`, the daily `returns`, and tables of `stocks`, `by_period()` and `drawdowns()`.

    Examples
    --------
    >>> market = load_market("simulated")
    >>> weights = pd.DataFrame(0.1, [pd.Timestamp("2025-03-03")], market.symbols[:10])
    >>> found = attribute(weights, market, end="2025-06-30")
    >>> round(sum(found.rows.values()) - found.total, 12)
    0.0
    """
    backtest = read_backtest(source, market, **options)
    if backtest.market is None:
        advice = how_to_get_prices([backtest])
        raise DataError(f"{backtest.name} has no prices to attribute its return with. {advice}")
    own = _checked(exposures)
    choice = read_benchmark(benchmark, backtest.market, _table(options))
    daily = backtest.market.daily
    doubts: list[Note] = []
    if backtest.basis == "nav":
        path = nav_path(backtest)
        found = regress_nav(path, factor_model(daily, path.days, factors, own))
        found = nav_against_benchmark(
            found, path, daily, benchmark_portfolio(choice, daily, path.days, True, path.ends)
        )
    else:
        books = rebuild(backtest)
        model = factor_model(daily, books.days, factors, own)
        compared = benchmark_portfolio(choice, daily, books.days, bool(backtest.opening))
        found = against_benchmark(decompose(books, model), books, model, compared)
        doubts = doubts_about(books)
    return replace(found, notes=(*backtest.assumptions, *texts_of(doubts), *backtest.market.notes, *found.notes))


def audit(
    sources: Source | Iterable[Source] = (),
    market: MarketSource | None = None,
    *,
    arms: Iterable[ArmSource] = (),
    name: str = "agent",
    recall: Recall | str | os.PathLike[str] | None = None,
    replay: Replay | str | os.PathLike[str] | None = None,
    probe: Probe | str | os.PathLike[str] | None = None,
    universe: UniverseSource | None = None,
    tried: int | None = None,
    judge: str | Model | None = None,
    limits: Limits | None = None,
    cutoff: object = None,
    model_free: bool = False,
    effect: float = 0.10,
    exposures: Mapping[str, pd.DataFrame] | None = None,
    benchmark: BenchmarkSource | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[ReadingKeywords],
) -> Audit:
    """Answer the four questions for each agent. Several sources give a comparison.

    The other options are those of `read_backtest`.

    Parameters
    ----------
    sources
        Run folders, other systems' runs, tables, or backtests.
    arms, name
        One outside agent's backtests under masks, and what to call it. Each is ``(level, source)`` or ``(level,
        source, recording)``, with the folder that `proxy` recorded. A level given again is another seed. A run on
        a twin or a shuffled market is ``("twin", source, shown)`` or ``("shuffled", source, shown)``, with the result
        of `shuffle` or its folder.
    recall
        The result of `recall` on the backtests' model, or its folder. It is reported, and can make memory
        ``inconclusive``.
    replay
        The result of `replay` on the same agent, or its folder. It can find memory, and never rules it out.
    probe
        The result of `probe` by the same model on the blinded arm's prompts, or its folder. The report says
        whether the mask held.
    universe
        What the agent chose from: ``"members"`` for the index as it stood each day, symbols, or a file of them.
        By default the stocks that it traded stand in for its list.
    tried
        How many backtests you tried in all. Skill is corrected for that many, by default for the agents given.
    judge, limits
        A model that also reads the rationales, and the limits on its calls. They are recorded in `out`.
    cutoff
        The last day that the model was trained on.
    model_free
        No model took part, so memory cannot explain the returns.
    effect
        The yearly return that ``not_found`` must rule out.
    exposures
        As in `attribute`; they are added to both factor sets.
    benchmark
        As in `attribute`. It changes the metrics and the active return, and no verdict.
    out
        A folder for ``report.html`` and ``audit.json``. Without it nothing is written.

    Returns
    -------
    Audit
        Its `verdicts` hold each agent's four answers, and its `backtests` the metrics, attribution and findings.

    Examples
    --------
    >>> market = load_market("simulated")
    >>> sunday = pd.DataFrame({"date": ["2025-03-02"], "symbol": market.symbols[0], "quantity": 100, "price": 9})
    >>> audit(sunday, market, end="2025-03-31").verdicts[0].books.status
    'found'
    """
    settings = audit_settings(cutoff, model_free, effect, exposures)
    folder = None if out is None else Path(out).expanduser()
    if recall is not None:
        settings = replace(settings, recall=load_recall(recall))
    if replay is not None:
        settings = replace(settings, replay=load_replay(replay))
    settings = replace(settings, probe=None if probe is None else load_probe(probe), tried=tried)
    if judge is not None:
        if folder is None:
            raise UsageError("A judge's calls are recorded so that none is paid for twice. Give `out`, a folder.")
        settings = replace(settings, judge=RationaleJudge(judge, folder / "judge", limits))
    # A twin's key fits the market as it was loaded. Each reading applies the user's rules again.
    prices = _prices(market, {**options, "rules": None})
    backtests = []
    arms = [arms] if isinstance(arms, str) else list(arms)
    given_sources: list[Any] = [sources]
    if isinstance(sources, Iterable) and not isinstance(sources, str | pd.DataFrame | pd.Series):
        given_sources = list(sources)
    if arms:
        backtests = read_arms(arms, name, prices, read_backtest, options)
    if given_sources or not backtests:
        backtests += read_backtests(given_sources, prices, **options)
    if universe is not None:
        stated = read_universe(universe)
        backtests = [with_universe(backtest, stated) for backtest in backtests]
    backtests = with_list_of_twins(backtests)
    priced = next((backtest.market for backtest in backtests if backtest.market and not backtest.arm.twin), prices)
    settings = replace(settings, benchmark=read_benchmark(benchmark, priced, _table(options)))
    typed: dict[str, Any] = {"recall": recall, "replay": replay, "probe": probe, "universe": universe, "tried": tried}
    typed |= {"name": name if arms else None, "benchmark": benchmark, **verdict_options(settings), **options}
    result = with_next_steps(audit_backtests(backtests, settings), Invocation(given_sources, market, arms, typed))
    if folder is not None:
        save_audit(result, folder)
    return result


def audit_settings(
    cutoff: object, model_free: bool, effect: float, exposures: Mapping[str, pd.DataFrame] | None = None
) -> Settings:
    return Settings(
        effect, None if cutoff is None else parse_day(cutoff, option("--cutoff")), model_free, _checked(exposures)
    )


def save_audit(result: Audit, folder: Path) -> None:
    save_report(folder, audit_page(result), "audit.json", result.to_dict())


def _checked(exposures: Mapping[str, pd.DataFrame] | None) -> Mapping[str, pd.DataFrame]:
    if exposures is not None and not isinstance(exposures, Mapping):
        raise UsageError('Give exposures by name, as in {"value": table}, each with a row per date.')
    return exposures or {}
