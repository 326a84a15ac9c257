"""The split of one backtest's return, and a market's factor premia. Neither has a command of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import pandas as pd

from ktdfin.attribution import (
    Attribution,
    against_benchmark,
    benchmark_portfolio,
    decompose,
    factor_model,
    nav_against_benchmark,
    nav_path,
    premia_of,
    regress_nav,
)
from ktdfin.auditing import FEWEST_DAYS, doubts_about
from ktdfin.backtests import Note, how_to_get_prices, rebuild, texts_of
from ktdfin.commands._benchmark import BenchmarkSource, read_benchmark
from ktdfin.commands._flags import Day
from ktdfin.commands._market import MarketSource, load_market
from ktdfin.commands._reading import ReadingKeywords, read_backtest, table_options
from ktdfin.commands._sources import Source
from ktdfin.commands.audit import checked_exposures
from ktdfin.errors import DataError, UsageError
from ktdfin.market import parse_day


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
    >>> market = ktdfin.load_market("simulated")
    >>> weights = pd.DataFrame(0.1, [pd.Timestamp("2025-03-03")], market.symbols[:10])
    >>> found = attribute(weights, market, end="2025-06-30")
    >>> round(sum(found.rows.values()) - found.total, 12)
    0.0
    """
    backtest = read_backtest(source, market, **options)
    if backtest.market is None:
        advice = how_to_get_prices([backtest])
        raise DataError(f"{backtest.name} has no prices to attribute its return with. {advice}")
    own = checked_exposures(exposures)
    choice = read_benchmark(benchmark, backtest.market, table_options(options))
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
    return replace(found, remarks=(*backtest.remarks, *texts_of(doubts), *backtest.market.remarks, *found.remarks))


def factor_premia(
    market: MarketSource,
    start: Day,
    end: Day,
    *,
    factors: str = "extended",
    exposures: Mapping[str, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """Estimate what each style earned in a market, by Fama and MacBeth's regressions from linearmodels.

    Parameters
    ----------
    start, end
        The first and last day.
    factors : {"alpha9", "extended"}
    exposures
        As in `attribute`.

    Returns
    -------
    DataFrame
        A row for each style: its plain `name`; its `premium`, the return a year from an exposure of one standard
        deviation; that figure's standard `error`; `low` and `high`, which bound a 95% interval; and `t`.

    Examples
    --------
    >>> factor_premia("simulated", "2025-01-02", "2025-06-30").loc["MOM_12_1", "name"]
    '12-month momentum'
    """
    daily = load_market(market).daily
    days = daily.periods(parse_day(start, "`--start`"), parse_day(end, "`--end`"))
    if len(days) < FEWEST_DAYS:
        raise UsageError(
            f"{daily.name} has {len(days)} trading days from {start} to {end}. Give {FEWEST_DAYS} or more."
        )
    model = factor_model(daily, days, factors, checked_exposures(exposures))
    if not model.styles:
        raise DataError(
            f"{daily.name} has too few stocks or too little history for any style. Give a wider `--market`."
        )
    return premia_of(model, days)
