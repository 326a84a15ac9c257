"""Brinson and Fachler's split of the active return by industry, linked over time, and the risk of the same weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.attribution._active import CASH, INDUSTRY_COLUMNS, Active
from ktdfin.attribution._benchmark import BenchmarkPortfolio
from ktdfin.attribution._decompose import Attribution, money_at_work
from ktdfin.attribution._exposures import row_blocks
from ktdfin.attribution._model import FactorModel, group_sums
from ktdfin.attribution._nav import NavPath
from ktdfin.attribution._risk import forecast_risk
from ktdfin.backtests import Books
from ktdfin.backtests.tabular import DIVIDENDS, SPLITS
from ktdfin.market import Market
from ktdfin.wording import Text, category, percent, say, sentences

_LARGEST_DIVIDEND = 0.12  # of the price; an ex-date that adjusts by more holds a split
_ROUNDING = 1e-12


class _Effects(NamedTuple):
    """Money by day and industry, with cash last; and by day what the portfolio and the benchmark's weights made."""

    allocation: np.ndarray
    selection: np.ndarray
    earned: np.ndarray
    benchmark_earned: np.ndarray


def against_benchmark(
    found: Attribution, books: Books, model: FactorModel, benchmark: BenchmarkPortfolio
) -> Attribution:
    """The attribution with its `active` and `risk`."""
    market = books.market
    days = books.days
    names, codes = np.unique([security.industry for security in market.securities], return_inverse=True)
    held, bought = money_at_work(books)
    # The benchmark is given the account's own money each day. On the first it may buy at the open, as the account does.
    stake = books.equity[:-1]
    buys = (np.arange(len(days)) == 0) & benchmark.from_open
    legs = (model.overnight, held, stake * ~buys), (model.intraday, bought, stake * buys)

    def spread(values: np.ndarray, rows: slice) -> np.ndarray:
        """The books' values for these rows of the market, in its columns."""
        priced = books.columns >= 0
        wide = np.zeros((rows.stop - rows.start, len(market.symbols)))
        wide[:, books.columns[priced]] = values[rows.start - days.start : rows.stop - days.start, priced]
        return wide

    own_weights = np.nan_to_num((held + bought) / books.base[:, None])
    blocks = []
    mean_weights = np.zeros((2, len(names)))
    exposures = np.zeros(1 + len(model.styles))
    dividends = 0.0
    for block, rows in row_blocks(days, len(market.symbols)):
        weights = benchmark.weights(rows)
        overnight, intraday = (
            _effects(spread(money, rows), weights, theirs[block], np.nan_to_num(leg.returns(rows)), codes)
            for leg, money, theirs in legs
        )
        blocks.append([first + second for first, second in zip(overnight, intraday, strict=True)])
        both = np.array([spread(own_weights, rows), weights])
        mean_weights += group_sums(both.sum(axis=1), codes, len(names)) / len(days)
        exposures += model.overnight.loadings.of_portfolio(both[0] - both[1], rows).sum(axis=0)[: len(exposures)]
        dividends += _dividends(market, weights, rows)
    effects = _Effects(*map(np.concatenate, zip(*blocks, strict=True)))

    # Money gained over the benchmark on one day grows with the benchmark from then on. So the days add up exactly.
    link = benchmark.path[-1] / benchmark.path[1:] / books.equity[0]
    industries = pd.DataFrame(
        np.column_stack(
            [*np.c_[mean_weights, 1 - mean_weights.sum(axis=1)], link @ effects.allocation, link @ effects.selection]
        ),
        pd.Index([*(name or category("unclassified") for name in names.tolist()), CASH], dtype=object),
        INDUSTRY_COLUMNS,
    )
    shortfall = effects.benchmark_earned - stake * (benchmark.path[1:] / benchmark.path[:-1] - 1)
    other = {row: books.equity[0] * link @ found.daily[row].to_numpy() for row in ("costs", "timing", "other")}
    other_items = {
        category("costs"): other["costs"],
        category("timing"): other["timing"],
        category("ledger entries that are no trade"): other["other"],
        category("the members against the benchmark"): link @ shortfall,
    }

    def active_weights(rows: slice) -> np.ndarray:
        return spread(own_weights, rows) - benchmark.weights(rows)

    gets_dividends = books.backtest.ex_dates or not books.adjustments.keys().isdisjoint((DIVIDENDS, SPLITS))
    active = replace(
        _compared(books.equity, benchmark.path, market.rules.days_per_year, benchmark, books.dates),
        allocation=float(industries["allocation"].sum()),
        selection=float(industries["selection"].sum()),
        other=float(sum(other_items.values())),
        industries=industries[(industries.abs() > _ROUNDING).any(axis=1)],
        other_items={cause: float(value) for cause, value in other_items.items() if abs(value) > _ROUNDING},
        exposures=dict(zip(["market", *model.styles], (exposures / len(days)).tolist(), strict=True)),
        risk=forecast_risk(model, days, active_weights, (effects.earned - effects.benchmark_earned) / books.base),
        remarks=(
            *(_price_index_note(benchmark, market, dividends / len(days)) if gets_dividends else ()),
            *_weights_notes(benchmark, market, len(names)),
            *benchmark.notes,
        ),
    )
    risk = forecast_risk(model, days, lambda rows: spread(own_weights, rows), effects.earned / books.base)
    return replace(found, active=active, risk=risk)


def nav_against_benchmark(
    found: Attribution, path: NavPath, market: Market, benchmark: BenchmarkPortfolio
) -> Attribution:
    """A NAV has no weights, so all of its active return is ``other``."""
    per_year = market.rules.days_per_year * len(path.ends) / len(path.days)
    active = _compared(path.equity, benchmark.path[np.r_[0, path.ends + 1]], per_year, benchmark, found.daily.index)
    blocks = row_blocks(path.days, len(market.symbols))
    dividends = sum(_dividends(market, benchmark.weights(rows), rows) for _, rows in blocks)
    notes = (
        *_price_index_note(benchmark, market, dividends / len(path.days)),
        say("A NAV has no holdings, so its active return cannot be split by industry."),
        *benchmark.notes,
    )
    return replace(found, active=replace(active, remarks=notes))


def _effects(
    money: np.ndarray, weights: np.ndarray, stake: np.ndarray, returns: np.ndarray, codes: np.ndarray
) -> _Effects:
    """One part of the day. The portfolio has `money` in each stock, and the benchmark `stake` times its `weights`."""
    groups = codes.max() + 1
    invested, earned, weight, contribution = (
        group_sums(values, codes, groups) for values in (money, money * returns, weights, weights * returns)
    )
    overall = contribution.sum(axis=1, keepdims=True)
    # In an industry that the benchmark lacks there is no stock to beat, so the whole bet is allocation.
    at_benchmark_returns = np.divide(
        invested * contribution, weight, out=earned.copy(), where=np.abs(weight) > _ROUNDING
    )
    overweight = invested - stake[:, None] * weight
    allocation = at_benchmark_returns - stake[:, None] * contribution - overweight * overall
    from_cash = overweight.sum(axis=1) * overall[:, 0]
    return _Effects(
        np.c_[allocation, from_cash],
        np.c_[earned - at_benchmark_returns, np.zeros(len(money))],
        earned.sum(axis=1),
        stake * overall[:, 0],
    )


def _compared(
    equity: np.ndarray, levels: np.ndarray, per_year: float, benchmark: BenchmarkPortfolio, dates: pd.Index
) -> Active:
    """What two series of values give by themselves. `levels` are the benchmark's at the times of `equity`."""
    total = float(equity[-1] / equity[0] - levels[-1])
    gaps = pd.Series(equity[1:] / np.where(equity[:-1] > 0, equity[:-1], np.nan) - levels[1:] / levels[:-1])
    return Active(
        benchmark.name,
        float(levels[-1] - 1),
        total,
        allocation=None,
        selection=None,
        other=total,
        tracking_error=float(gaps.std() * np.sqrt(per_year)) if gaps.count() > 1 else None,
        benchmark_returns=pd.Series(benchmark.path[1:] / benchmark.path[:-1] - 1, dates, name="benchmark"),
        price_index=benchmark.price_index,
        remarks=(),
    )


def _dividends(market: Market, weights: np.ndarray, rows: slice) -> float:
    """The yield of `weights` in these rows, from the adjustment factors."""
    paid = market.ex_ratio[rows] - 1
    return float((weights * paid)[np.abs(paid) < _LARGEST_DIVIDEND].sum())


def _price_index_note(benchmark: BenchmarkPortfolio, market: Market, daily_yield: float) -> list[Text]:
    if benchmark.price_index is False:
        return []
    if benchmark.price_index:
        index = say("{name} is a price index, which leaves dividends out.", name=benchmark.name)
    else:
        index = say("{name} may be a price index, which leaves dividends out.", name=benchmark.name)
    if daily_yield <= _ROUNDING:
        return [sentences(index, say("Any that this return includes flatter the comparison."))]
    yearly = percent(daily_yield * market.rules.days_per_year, False)
    return [sentences(index, say("This is a total return, and the members paid about {rate} a year.", rate=yearly))]


def _weights_notes(benchmark: BenchmarkPortfolio, market: Market, industries: int) -> list[Text]:
    notes: list[Text] = []
    if not benchmark.own_weights:
        size = say("market value") if market.market_value is not None else say("amount traded over volatility")
        notes.append(
            say(
                "The weights of {name} are unknown, so industries, exposures and forecasts are set against the members "
                "of {market}, weighted by {size}. What those earned over it is under “other”. --benchmark takes true "
                "weights.",
                name=benchmark.name,
                market=market.name,
                size=size,
            )
        )
    if industries == 1:
        notes.append(say("The data name no industries, so the only allocation is between stocks and cash."))
    return notes
