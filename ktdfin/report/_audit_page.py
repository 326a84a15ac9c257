"""The audit's page."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.attribution import HORIZONS, ROWS
from ktdfin.auditing import Audit, Cell, Pooled, Summary, Verdict, on_real_dates
from ktdfin.display import words_for
from ktdfin.report import _figures as figures
from ktdfin.report import _words as words
from ktdfin.report._bridge import bridge
from ktdfin.report._figures import GREY, MASK_COLOURS, ROW_COLOURS, Caption
from ktdfin.report._language import translate
from ktdfin.report._page import page
from ktdfin.report._terminal import assumptions_of
from ktdfin.wording import say

_INDUSTRIES_SHOWN = 10
_LARGEST_SHOWN = 5
_AGENT_COLOURS = (figures.BLUE, figures.RED, figures.GREEN, figures.ORANGE, figures.PINK, figures.SKY, figures.INK)


def audit_page(audit: Audit, has_calls: bool = False) -> str:
    """`has_calls` says that the call browser lies beside the page."""
    markets = {
        analysis.backtest.market.name: analysis.backtest.market
        for analysis in audit.backtests
        if analysis.backtest.market
    }
    compared = [summary.claimed.curves for summary in audit.summaries]
    curves = {
        colour: each["equity"] - 1 for colour, each in zip(_AGENT_COLOURS, compared, strict=False) if each is not None
    }
    spans = {summary.span for summary in audit.summaries}
    comparable = len(curves) > 1 and len({start for start, _ in spans}) == 1
    names = dict(zip(_AGENT_COLOURS, (summary.agent for summary in audit.summaries), strict=False))
    caption = Caption(["agents"], {colour: names[colour] for colour in curves})
    pairs = zip(audit.verdicts, audit.summaries, strict=True)
    return page(
        "audit.html",
        audit=audit,
        has_calls=has_calls,
        agents=[(verdict, each, _all_drawn(verdict, each)) for verdict, each in pairs],
        markets=list(markets.values()),
        start=min(start for start, _ in spans),
        end=max(end for _, end in spans),
        notes=assumptions_of(audit),
        comparison=figures.lines(caption, curves, wide=True) if comparable else None,
        agent_colours=[colour if colour in curves else None for colour in _AGENT_COLOURS],
        same_days=len(spans) == 1,
        words_for=words_for,
        horizons=HORIZONS,
        effect=audit.settings.effect,
        tried=audit.settings.tried,
        words=words,
        mask_colours=MASK_COLOURS,
        row_colours=ROW_COLOURS,
    )


def _all_drawn(verdict: Verdict, summary: Summary) -> dict[str, Any]:
    claim = summary.claim and bridge(summary.claim, verdict)
    return {"claim": claim} | _experiment(verdict) | return_figures(summary) | _broken_down(summary)


def _experiment(verdict: Verdict) -> dict[str, Any]:
    """The two pictures that the answer on memory rests on."""
    worth = verdict.memory.evidence.worth
    foresight = verdict.memory.evidence.foresight
    shown: dict[str, Any] = {"twins": None, "permutations": None}
    if worth:
        kinds = {
            MASK_COLOURS["bright"]: (say("the real run"), worth.real),
            MASK_COLOURS["twin"]: (say("twins"), worth.twins),
            figures.SKY: (say("contrary twins"), worth.contrary),
        }
        legend = {colour: title for colour, (title, runs) in kinds.items() if runs}
        curves = [(colour, run.curves["equity"] - 1) for colour, (_, runs) in kinds.items() for run in runs]
        shown["twins"] = (legend, figures.among_twins(Caption([verdict.agent, "twins"], legend), curves))
    if foresight and foresight.permutations.vary:
        legend = {figures.RED: say("the true order of the weeks"), GREY: say("random orders")}
        caption = Caption([verdict.agent, "permutations"], legend)
        shown["permutations"] = (legend, figures.among_permutations(caption, *foresight.permutations.standardised))
    return shown


def return_figures(summary: Summary) -> dict[str, Any]:
    panels: dict[tuple[str | None, str | None], list[Cell]] = {}
    for cell in summary.cells:
        if cell.curves is not None:
            panels.setdefault((cell.mode, cell.window), []).append(cell)
    agent = summary.agent
    masks = summary.masks
    shown: dict[str, Any] = {
        "equity": [(*key, _equity([agent, "return", *key], cells, len(panels) == 1)) for key, cells in panels.items()],
        "attribution": [(each, *pair) for each, pair in zip(masks, _attribution(agent, masks), strict=True)],
        "exposures": None,
    }
    styled = {MASK_COLOURS[pooled.mask]: pooled for pooled in masks if pooled.styles}
    if styled:
        legend = {colour: pooled.mask or say("portfolio") for colour, pooled in styled.items()}
        exposures = {colour: pooled.exposures for colour, pooled in styled.items()}
        earned = {colour: pooled.styles for colour, pooled in styled.items()}
        shown["exposures"] = figures.bars(Caption([agent, "exposures"], legend), exposures)
        shown["styles"] = figures.bars(Caption([agent, "return by style"], legend), earned, percentages=True)
    return shown


def _broken_down(summary: Summary) -> dict[str, Any]:
    """The parts of the breakdown that are large enough to show."""
    breakdown = summary.breakdown
    if breakdown is None:
        return {}
    active = breakdown.active
    stocks = breakdown.stocks
    market = next(each.backtest.market for each in on_real_dates(summary.backtests) if each.backtest.market)
    shown: dict[str, Any] = {
        "rows": [row for row in ROWS if breakdown.months[row].abs().max() > 5e-7],
        "best": stocks[stocks["profit"] > 0].head(_LARGEST_SHOWN),
        "worst": stocks[stocks["profit"] < 0][::-1].head(_LARGEST_SHOWN),
        "names": {security.symbol: security.name for security in market.securities},
    }
    if active.allocation is not None:
        shown["industries"] = _largest_industries(active.industries)
        caption = Caption([summary.agent, "active exposures"])
        shown["active_exposures"] = figures.bars(caption, {MASK_COLOURS[summary.claimed.mask]: active.exposures})
    if active.risk:
        shown["risky_factors"] = active.risk.by_factor.iloc[:-1].nlargest(_LARGEST_SHOWN)
        shown["risky_stocks"] = active.risk.by_stock.head(_LARGEST_SHOWN)
    return shown


def _largest_industries(industries: pd.DataFrame) -> pd.DataFrame:
    effect = industries["allocation"].abs() + industries["selection"].abs()
    ranked = industries.iloc[np.argsort(-effect.to_numpy(), kind="stable")]
    if len(ranked) <= _INDUSTRIES_SHOWN + 1:
        return ranked
    rest = ranked[_INDUSTRIES_SHOWN:]
    return pd.DataFrame(
        np.vstack([ranked[:_INDUSTRIES_SHOWN], rest.sum()]),
        pd.Index([*ranked.index[:_INDUSTRIES_SHOWN], translate(say("{n} others", n=len(rest)))], dtype=object),
        ranked.columns,
    )


def _equity(name: Sequence[object], cells: Sequence[Cell], wide: bool) -> str:
    curves = {MASK_COLOURS[cell.mask]: cell.curves for cell in cells if cell.curves is not None}
    on_real_prices = [cell.curves for cell in cells if cell.curves is not None and cell.mask != "shuffled"]
    benchmark = {GREY: (on_real_prices or list(curves.values()))[0]["benchmark"] - 1}
    legend = {MASK_COLOURS[cell.mask]: cell.mask or say("portfolio") for cell in cells} | {GREY: say("benchmark")}
    returns = {colour: curve["equity"] - 1 for colour, curve in curves.items()}
    return figures.lines(Caption(name, legend), benchmark | returns, wide=wide)


def _attribution(agent: str, masks: Sequence[Pooled]) -> Iterator[tuple[str, str]]:
    """For each mask, its rows in total and over time, on scales that all the masks share."""
    if not masks:
        return
    levels = np.concatenate([np.cumsum([0, *pooled.rows.values()]) for pooled in masks])
    paths = np.concatenate([pooled.cumulative.to_numpy().ravel() for pooled in masks])
    for pooled in masks:
        interval = (pooled.selection.low, pooled.selection.high)
        caption = Caption([agent, "attribution", pooled.mask])
        in_total = figures.waterfall(caption, pooled.rows, interval, (levels.min(), levels.max()))

        rows = [row for row in ROWS if pooled.cumulative[row].abs().max() > 5e-7] or ["market"]
        legend = {ROW_COLOURS[row]: words.ROWS[row] for row in rows}
        caption = Caption([agent, "attribution over time", pooled.mask], legend)
        by_colour = {ROW_COLOURS[row]: pooled.cumulative[row] for row in rows}
        yield in_total, figures.lines(caption, by_colour, (paths.min(), paths.max()))
