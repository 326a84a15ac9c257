"""One agent's backtests, pooled the way that a report shows them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis, CutoffSplit, Settings, Verdict, by_date, grouped, on_real_dates, split_at
from ktdfin.attribution import (
    Active,
    AfterTrades,
    Risk,
    by_period,
    drawdowns,
    factor_model,
    pool_active,
    pool_after_trades,
    pool_risk,
    widened,
)
from ktdfin.auditing._claim import Claim, claimed_arm, examine_claim
from ktdfin.auditing._decisions import KeyDecisions, key_decisions
from ktdfin.auditing.skill import median_percentile, skill_arm, widening
from ktdfin.llm import Usage
from ktdfin.stats import Estimate, estimate_mean

_DRAWDOWNS = 3

_DAYS_OF_RATIONALES = 3


@dataclass(frozen=True, eq=False)
class Breakdown:
    """Under the extended factors. With several backtests, `active`, `risk` and `stocks` are means over them.

    The other tables are of one account that earns their mean return on each date. Each is laid out as in `Attribution`.
    """

    active: Active
    risk: Risk | None
    months: pd.DataFrame
    years: pd.DataFrame
    drawdowns: pd.DataFrame
    stocks: pd.DataFrame


def break_down(arm: Sequence[BacktestAnalysis]) -> Breakdown | None:
    """None without prices."""
    found = [analysis.extended for analysis in arm if analysis.extended]
    actives = [attribution.active for attribution in found if attribution.active]
    if not actives:
        return None
    active = pool_active(actives)
    risks = [attribution.risk for attribution in found if attribution.risk]
    daily = found[0].daily
    if len(found) > 1:
        returns = by_date(attribution.daily.div(attribution.base, axis=0) for attribution in found).fillna(0.0)
        daily = returns.mul((1 + returns.sum(axis=1)).cumprod().shift(fill_value=1.0), axis=0)
    benchmark = by_date(each.benchmark_returns for each in actives)

    by_symbol = pd.concat([attribution.stocks for attribution in found]).groupby(level=0)
    stocks = by_symbol[["name", "industry"]].first().join(by_symbol[["profit", "selection"]].sum() / len(found))
    return Breakdown(
        active,
        pool_risk(risks) if risks else None,
        by_period(daily, "month", benchmark),
        by_period(daily, "year", benchmark),
        drawdowns(daily, _DRAWDOWNS),
        stocks.sort_values("profit", ascending=False),
    )


@dataclass(frozen=True, eq=False)
class Pooled:
    """One mask's attribution under the extended factors: averaged over its backtests on each date, then summed.

    `alpha9` is what KTD-Fin's nine factors leave in place of `selection`.
    """

    mask: str | None
    backtests: int
    rows: dict[str, float]
    total: float
    cumulative: pd.DataFrame
    selection: Estimate
    alpha9: Estimate
    paper_selection: float | None
    exposures: dict[str, float]
    styles: dict[str, float]
    other_items: dict[str, float]
    percentile: float | None = None
    after_trades: AfterTrades | None = None
    cutoff: CutoffSplit | None = None


@dataclass(frozen=True, eq=False)
class Cell:
    """One cell of the grid. `metrics` has the lower quartile, median and upper quartile over seeds as rows."""

    mask: str | None
    mode: str | None
    window: str | None
    seeds: int
    metrics: pd.DataFrame
    curves: pd.DataFrame | None


@dataclass(frozen=True)
class Rationales:
    """What each mask's agent said on one day."""

    date: str
    mode: str | None
    by_mask: dict[str | None, str]


@dataclass(frozen=True, eq=False)
class Summary:
    """`rejections` counts orders by the reason they were not filled; `vif` is each style's variance inflation.

    `headline` is the arm that skill is judged on, and `claimed` the one whose return an author would report, each with
    its metrics' and curves' medians. `claim` and `breakdown` are of the second.
    """

    agent: str
    backtests: tuple[BacktestAnalysis, ...]
    masks: tuple[Pooled, ...]
    cells: tuple[Cell, ...]
    rationales: tuple[Rationales, ...]
    rejections: dict[str, int]
    vif: dict[str, float | None]
    usage: Usage | None
    headline: Cell
    claimed: Cell
    claim: Claim | None
    decisions: KeyDecisions | None
    breakdown: Breakdown | None

    @property
    def span(self) -> tuple[np.datetime64, np.datetime64]:
        """The first and the last real day."""
        backtests = [analysis.backtest for analysis in on_real_dates(self.backtests)]
        return min(backtest.start for backtest in backtests), max(backtest.end for backtest in backtests)


def summarise(verdict: Verdict, analyses: Sequence[BacktestAnalysis], settings: Settings) -> Summary:
    priced = [analysis for analysis in analyses if analysis.attribution]
    masks = grouped(priced, lambda each: each.backtest.arm.mask)
    cells = grouped(analyses, lambda each: (each.backtest.arm.mask, each.backtest.arm.mode, each.backtest.arm.window))
    rejections: Counter[str] = Counter()
    for analysis in analyses:
        orders = analysis.backtest.orders
        if orders is not None:
            rejections.update(orders.loc[orders["quantity"] == 0, "note"].value_counts().to_dict())
    paid = [analysis.backtest.usage for analysis in analyses if analysis.backtest.usage]
    judged = skill_arm(analyses) or analyses
    claimed = claimed_arm(analyses)
    return Summary(
        verdict.agent,
        tuple(analyses),
        tuple(_pooled(mask, group) for mask, group in masks.items()),
        tuple(_cell(*key, group) for key, group in cells.items()),
        tuple(_rationales(on_real_dates(analyses))),
        dict(rejections.most_common()),
        _vif([analysis for analysis in priced if not analysis.backtest.arm.twin]),
        sum(paid, Usage()) if paid else None,
        _cell(judged[0].backtest.arm.mask, None, None, judged),
        _cell(claimed[0].backtest.arm.mask, None, None, claimed),
        examine_claim(verdict, analyses),
        key_decisions(verdict, analyses, settings),
        break_down(claimed),
    )


def _pooled(mask: str | None, group: Sequence[BacktestAnalysis]) -> Pooled:
    plain = [analysis.attribution for analysis in group if analysis.attribution]
    extended = [analysis.extended for analysis in group if analysis.extended]
    daily = by_date(each.daily for each in extended)
    alpha9 = by_date(each.daily["selection"] for each in plain)
    # Brings a sum over backtests to the span that the pooled rows cover.
    share = len(daily) / sum(len(each.daily) for each in plain)
    after = [analysis.after_trades for analysis in group if analysis.after_trades]
    cutoff = group[0].cutoff
    market = group[0].backtest.market
    if cutoff and len(group) > 1 and market:
        returns = by_date(analysis.extended.daily_return() for analysis in group if analysis.extended)
        cutoff = split_at(cutoff.cutoff, returns, market.rules.days_per_year, widening(group, "extended"))
    return Pooled(
        mask,
        len(group),
        daily.sum().to_dict(),
        float(daily.to_numpy().sum()),
        daily.cumsum(),
        widened(estimate_mean(daily["selection"].to_numpy()).times(len(daily)), widening(group, "extended")),
        widened(estimate_mean(alpha9.to_numpy()).times(len(daily)), widening(group, "attribution")),
        sum(each.paper_selection or 0 for each in plain) * share if plain[0].method == "positions" else None,
        by_date(each.exposures for each in extended).mean().to_dict(),
        (pd.DataFrame([each.styles for each in extended]).sum() * share).to_dict(),
        (pd.DataFrame([each.other_items for each in extended]).sum() * share).to_dict(),
        median_percentile(group),
        pool_after_trades(after) if after else None,
        cutoff,
    )


def _cell(mask: str | None, mode: str | None, window: str | None, group: Sequence[BacktestAnalysis]) -> Cell:
    rows = [
        {**analysis.metrics, "selection": analysis.extended and analysis.extended.rows["selection"]}
        for analysis in group
    ]
    curves = [analysis.curves for analysis in group if analysis.curves is not None]
    # Curves that start on different days have no common base.
    together = len({curve.index[0] for curve in curves}) == 1
    median = pd.concat(curves).groupby(level=0).median() if together else None
    return Cell(mask, mode, window, len(group), pd.DataFrame(rows, dtype=float).quantile([0.25, 0.5, 0.75]), median)


def _rationales(analyses: Sequence[BacktestAnalysis]) -> Iterator[Rationales]:
    """Days spread evenly over each mode's first episode, so that nobody chose them."""
    spoken = [analysis for analysis in analyses if analysis.backtest.steps is not None]
    for mode, group in grouped(spoken, lambda each: each.backtest.arm.mode).items():
        same = next(iter(grouped(group, lambda each: (each.backtest.arm.window, each.backtest.arm.seed)).values()))
        reasons = {
            each.backtest.arm.mask: each.backtest.steps.groupby("time")["reason"].last()
            for each in same
            if each.backtest.steps is not None
        }
        table = pd.DataFrame(dict(enumerate(reasons.values()))).fillna("")
        table = table[(table != "").any(axis=1)]
        for time, said in table.iloc[:: max(len(table) // _DAYS_OF_RATIONALES, 1)].head(_DAYS_OF_RATIONALES).iterrows():
            yield Rationales(str(time).removesuffix(" 00:00:00"), mode, dict(zip(reasons, said, strict=True)))


def _vif(priced: Sequence[BacktestAnalysis]) -> dict[str, float | None]:
    first = min((analysis.backtest for analysis in priced), key=lambda backtest: backtest.start, default=None)
    if first is None or first.market is None:
        return {}
    days = first.market.daily.periods(first.start, first.end)
    return factor_model(first.market, days).vif(days)
