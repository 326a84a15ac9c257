"""The audit's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.attribution import HORIZONS, ROWS
from ktdfin.auditing import Audit, Cell, Pooled, Summary, on_real_dates
from ktdfin.display import words_for
from ktdfin.report import _figures as figures
from ktdfin.report import _words as words
from ktdfin.report._bridge import bridge
from ktdfin.report._figures import GREY, MASK_COLOURS, ROW_COLOURS
from ktdfin.report._language import translate
from ktdfin.report._page import page
from ktdfin.report._terminal import assumptions_of
from ktdfin.wording import say

_INDUSTRIES_SHOWN = 10
_LARGEST_SHOWN = 5
_AGENT_COLOURS = (figures.BLUE, figures.RED, figures.GREEN, figures.ORANGE, figures.PINK, figures.SKY, figures.INK)


def audit_page(audit: Audit) -> str:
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
    return page(
        "audit.html",
        audit=audit,
        agents=[
            (verdict, each, _drawn(each) | _broken_down(each) | {"claim": each.claim and bridge(each.claim, verdict)})
            for verdict, each in zip(audit.verdicts, audit.summaries, strict=True)
        ],
        markets=list(markets.values()),
        start=min(start for start, _ in spans),
        end=max(end for _, end in spans),
        notes=assumptions_of(audit),
        comparison=figures.lines(curves, wide=True) if comparable else None,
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


def _drawn(summary: Summary) -> dict[str, Any]:
    panels: dict[tuple[str | None, str | None], list[Cell]] = {}
    for cell in summary.cells:
        if cell.curves is not None:
            panels.setdefault((cell.mode, cell.window), []).append(cell)
    masks = summary.masks
    styled = [pooled for pooled in masks if pooled.styles]
    return {
        "equity": [(*key, _equity(cells, wide=len(panels) == 1)) for key, cells in panels.items()],
        "attribution": [(each, *pair) for each, pair in zip(masks, _attribution(masks), strict=True)],
        "exposures": styled and figures.bars({MASK_COLOURS[each.mask]: each.exposures for each in styled}),
        "styles": styled and figures.bars({MASK_COLOURS[each.mask]: each.styles for each in styled}, percentages=True),
    }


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
        shown["active_exposures"] = figures.bars({MASK_COLOURS[summary.claimed.mask]: active.exposures})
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


def _equity(cells: Sequence[Cell], wide: bool) -> str:
    curves = {MASK_COLOURS[cell.mask]: cell.curves for cell in cells if cell.curves is not None}
    on_real_prices = [cell.curves for cell in cells if cell.curves is not None and cell.mask != "shuffled"]
    benchmark = {GREY: (on_real_prices or list(curves.values()))[0]["benchmark"] - 1}
    return figures.lines(benchmark | {colour: curve["equity"] - 1 for colour, curve in curves.items()}, wide=wide)


def _attribution(masks: Sequence[Pooled]) -> list[tuple[str, str]]:
    if not masks:
        return []
    levels = np.concatenate([np.cumsum([0, *pooled.rows.values()]) for pooled in masks])
    paths = np.concatenate([pooled.cumulative.to_numpy().ravel() for pooled in masks])
    return [
        (
            figures.waterfall(pooled.rows, (pooled.selection.low, pooled.selection.high), (levels.min(), levels.max())),
            figures.lines(
                {ROW_COLOURS[row]: path for row, path in pooled.cumulative.items() if path.abs().max() > 5e-7}
                or {GREY: pooled.cumulative["market"]},
                (paths.min(), paths.max()),
            ),
        )
        for pooled in masks
    ]
