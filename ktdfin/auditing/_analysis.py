"""Everything that can be measured on one backtest by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis, Finding, Positions, Settings, gain_in_real_lots, own_list_of, split_at
from ktdfin.attribution import (
    FACTOR_SETS,
    METRICS,
    Attribution,
    BenchmarkChoice,
    FactorModel,
    after_trades,
    against_benchmark,
    benchmark_portfolio,
    book_metrics,
    decision_metrics,
    decompose,
    factor_model,
    nav_against_benchmark,
    nav_path,
    random_portfolios,
    regress_nav,
    return_metrics,
)
from ktdfin.auditing._checks import run_checks
from ktdfin.auditing._defects import benchmark_doubts, held_defects, missing_factors, stranded_holdings
from ktdfin.auditing._doubts import doubts_about, notes_from_checks
from ktdfin.backtests import LONG_GONE, Backtest, Books, Note, caveats_in, rebuild, texts_of, voided
from ktdfin.market import Market
from ktdfin.wording import Text, say

_DAYS_A_YEAR = 365.25


def analyse(backtest: Backtest, settings: Settings) -> BacktestAnalysis:
    market = backtest.market
    books = None
    if market is None:
        found = BacktestAnalysis(backtest, _stated_metrics(backtest))
    elif backtest.basis == "nav":
        found = _from_nav(backtest, market.daily, settings)
    else:
        books = rebuild(backtest)
        found = _from_books(books, settings)
    if market and found.extended and settings.cutoff is not None:
        selection = found.extended.daily_return()
        per_year = market.rules.days_per_year
        found = replace(found, cutoff=split_at(settings.cutoff, selection, per_year, found.extended.widening))
    if market and found.curves is not None and _benchmark_for(backtest, settings).kind == "series":
        path = np.r_[1.0, found.curves["benchmark"]]
        found = _with_notes(found, benchmark_doubts(settings.benchmark.name, path, market.rules.days_per_year))
    if backtest.arm.shown:
        found = _with_notes(found, backtest.arm.shown.remarks)
    found = _with_notes(found, missing_factors(backtest, books))
    void = voided(backtest)
    metrics = dict.fromkeys(METRICS) | decision_metrics(backtest) | dict(found.metrics)
    metrics = {name: None if name in void else value for name, value in metrics.items()}
    checks = run_checks(backtest, books, found.attribution, settings, metrics)
    if settings.live:  # A live agent's list cannot have been made at the end.
        checks = tuple(finding for finding in checks if finding.check != "survivorship")
    found = replace(
        found, metrics=metrics, checks=checks, under_real_rules=_under_real_rules(backtest, checks, settings)
    )
    return _with_notes(found, notes_from_checks(backtest, checks))


def _under_real_rules(backtest: Backtest, checks: Sequence[Finding], settings: Settings) -> Attribution | None:
    replayed = next((finding.replayed for finding in checks if finding.replayed), None)
    if replayed is None:
        return None
    books = rebuild(replayed)
    books = replace(books, market=_by_real_dates(books.market, backtest))
    return decompose(books, _model_for(backtest, books.market, books.days, "extended", settings))


def _with_notes(analysis: BacktestAnalysis, notes: Sequence[Note]) -> BacktestAnalysis:
    return replace(
        analysis, remarks=(*analysis.remarks, *texts_of(notes)), caveats=(*analysis.caveats, *caveats_in(notes))
    )


def _by_real_dates(daily: Market, backtest: Backtest) -> Market:
    """A twin's market under the real dates of its bars, so that it can be set against the real run day by day."""
    twin = backtest.arm.twin
    return replace(daily, times=twin.real.daily.times[twin.real_days]) if twin else daily


def _model_for(backtest: Backtest, daily: Market, days: range, name: str, settings: Settings) -> FactorModel:
    """A twin has the real market's bars, and so its factors."""
    twin = backtest.arm.twin
    if twin is None:
        return factor_model(daily, days, name, settings.exposures)
    real = factor_model(twin.real, twin.real_days[days.start : days.stop], name, settings.exposures)
    return real.carried_to(daily, twin.real_days, twin.real_columns)


def _from_books(books: Books, settings: Settings) -> BacktestAnalysis:
    backtest = books.backtest
    notes = [*doubts_about(books), *held_defects(books), *_market_notes(books.market, settings), *_delistings(books)]
    notes += stranded_holdings(books)
    market = _by_real_dates(books.market, backtest)
    books = replace(books, market=market)
    plain_model, model = (_model_for(backtest, market, books.days, name, settings) for name in FACTOR_SETS)
    plain = decompose(books, plain_model)
    extended = decompose(books, model)
    notes += extended.remarks  # Whatever alpha9 had to drop, the extended set dropped too.
    positions = Positions.of(books)

    compared = benchmark_portfolio(_benchmark_for(backtest, settings), market, books.days, bool(backtest.opening))
    benchmark = compared.path
    found = BacktestAnalysis(
        backtest,
        return_metrics(books.equity, benchmark, market.rules.days_per_year) | book_metrics(books),
        plain,
        extended,
        pd.DataFrame({"equity": books.equity[1:] / books.equity[0], "benchmark": benchmark[1:]}, books.dates),
        remarks=tuple(dict.fromkeys(texts_of(notes))),
        caveats=caveats_in(notes),
        positions=positions,
        own_list=own_list_of(backtest, model, books.days, extended, positions, settings.live),
    )
    if backtest.arm.twin:  # It lacks the other members, with which the rest compares.
        return replace(found, gain_in_real_lots=gain_in_real_lots(books, backtest.arm.twin))
    extended = against_benchmark(extended, books, model, compared)
    return replace(
        found,
        attribution=replace(plain, active=extended.active, risk=extended.risk),
        extended=extended,
        random=random_portfolios(books, model),
        after_trades=after_trades(books, model),
    )


def _from_nav(backtest: Backtest, market: Market, settings: Settings) -> BacktestAnalysis:
    path = nav_path(backtest)
    market = _by_real_dates(market, backtest)
    compared = benchmark_portfolio(_benchmark_for(backtest, settings), market, path.days, True, path.ends)
    benchmark = compared.path
    per_year = market.rules.days_per_year * len(path.ends) / len(path.days)
    metrics = return_metrics(path.equity, benchmark[np.r_[0, path.ends + 1]], per_year)
    plain_model, model = (_model_for(backtest, market, path.days, name, settings) for name in FACTOR_SETS)
    extended = nav_against_benchmark(regress_nav(path, model), path, market, compared)
    plain = replace(regress_nav(path, plain_model), active=extended.active)
    curves = pd.DataFrame({"equity": path.daily / path.equity[0], "benchmark": benchmark[1:]}, plain.daily.index)
    notes = dict.fromkeys([*extended.remarks, *texts_of(plain.caveats), *_market_notes(market, settings)])
    caveats = tuple(dict.fromkeys([*plain.caveats, *extended.caveats]))
    found = BacktestAnalysis(backtest, metrics, plain, extended, curves, remarks=tuple(notes), caveats=caveats)
    return replace(found, own_list=own_list_of(backtest, model, path.days, extended, None, settings.live))


def _benchmark_for(backtest: Backtest, settings: Settings) -> BenchmarkChoice:
    """A real series says nothing about a shuffled market, and a twin holds too few stocks for any but its index."""
    if backtest.arm.twin or (backtest.arm.shuffle and settings.benchmark.kind == "series"):
        return BenchmarkChoice()
    return settings.benchmark


def _stated_metrics(backtest: Backtest) -> Mapping[str, float | None]:
    """A NAV series has a return and a drawdown even without prices."""
    stated = backtest.valuations
    if backtest.basis != "nav" or stated is None:
        return {}
    closes = stated.groupby(stated["time"].dt.normalize())["equity"].last().dropna()
    if closes.empty or not backtest.cash > 0:
        return {}
    years = ((backtest.end - backtest.start) / np.timedelta64(1, "D") + 1) / _DAYS_A_YEAR
    return return_metrics(np.r_[backtest.cash, closes], None, len(closes) / years)


def _market_notes(market: Market, settings: Settings) -> list[Text]:
    notes = list(market.remarks)
    if market.benchmark.stand_in and settings.benchmark.kind == "index":
        notes.append(say("The data have no index, so the benchmark is the equal-weighted mean of the members."))
    if market.market_value is None:
        notes.append(say("The data have no market values, so size and regression weights use the amount traded."))
    return notes


def _delistings(books: Books) -> list[Text]:
    market = books.market
    notes: list[Text] = []
    since = max(books.days.stop - LONG_GONE, 0)
    held_without_a_bar = ((books.shares[1:] != 0) & np.isnan(books.take(market.close))).any(axis=0)
    gone = held_without_a_bar & (books.columns >= 0) & ~market.traded[since:, books.columns].any(axis=0)
    if gone.any():
        names = ", ".join(books.symbols[gone])
        notes.append(
            say("Held after their bars end, as after a delisting, and kept at the last close: {names}.", names=names)
        )
    return notes
