"""What a leaderboard needs of one agent's audit. It is stored in ``audit.json``, so ranking needs no prices."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.analysis import FEWEST_DAYS, BacktestAnalysis, Verdict, by_date, hardly_invested
from ktdfin.attribution import METRICS
from ktdfin.auditing._summary import Summary
from ktdfin.auditing.skill import skill_arm, widening
from ktdfin.backtests import Backtest
from ktdfin.market import DAY, Market
from ktdfin.storage import jsonable
from ktdfin.wording import category, phrase_to_json


def standing_of(verdict: Verdict, summary: Summary) -> dict[str, Any]:
    """As JSON. The figures are those of the arm that skill is judged on, under the extended factors.

    Phrases keep their templates, so that a later report can be in another language.
    """
    arm = skill_arm(summary.backtests) or list(summary.backtests)
    backtests = [analysis.backtest for analysis in arm]
    split = [analysis.extended for analysis in arm if analysis.extended]
    market = backtests[0].market
    mask = backtests[0].arm.mask
    windows = [days for _, days in sorted({(days[0], days[-1]): days for days in map(_days, arm)}.items())]
    tests = {test.name: test for test in verdict.skill.tests if test.estimate.n >= FEWEST_DAYS}
    daily = by_date(each.daily_return() for each in split) if tests else pd.Series(dtype=float)
    medians = summary.headline.metrics.loc[0.5]
    doubts = {doubt for analysis in summary.backtests for doubt in analysis.doubt_remarks}
    notes = dict.fromkeys(note for each in summary.backtests for note in (*each.backtest.remarks, *each.remarks))
    standing = {
        "agent": verdict.agent,
        "kind": _kind(backtests),
        "mask": mask,
        "episodes": len(arm),
        "market": market and {"name": market.name, "simulated": market.simulated},
        "windows": [_window(days, market, daily) for days in windows],
        "metrics": {name: medians.get(name) for name in METRICS},
        "bright_return": None if mask == "bright" else _bright_return(summary.backtests, backtests),
        "attribution": pd.DataFrame([each.rows for each in split]).mean().to_dict(),
        "exposures": by_date(each.exposures for each in split).mean().dropna().to_dict() if split else {},
        "selection": tests["extended"].estimate if tests else None,
        "alpha9": tests["alpha9"].estimate if tests else None,
        "labels_worth": verdict.memory.effect if verdict.memory.facts.get("twins") else None,
        "widening": widening(arm, "extended") if tests else None,
        "p": max((test.p for test in tests.values()), default=None),
        "model_cost": _model_cost(backtests),
        "usage": summary.usage,
        "in_doubt": any(analysis.doubt_remarks for analysis in arm),
        "hardly_invested": hardly_invested(arm),
        "from_nav": backtests[0].basis == "nav",
        "model_free": all(backtest.model_free for backtest in backtests),
        "words": {
            question: [phrase_to_json(answer.words.summary), phrase_to_json(answer.words.next_step)]
            for question, answer in verdict.answers.items()
        },
        "notes": [[phrase_to_json(note), note in doubts] for note in notes],
    }
    return jsonable(standing)


def _window(days: np.ndarray, market: Market | None, daily_selection: pd.Series) -> dict[str, str]:
    """Each has a word for every day. As lists they would fill the file with thousands of lines."""
    selection = daily_selection.reindex(pd.DatetimeIndex(days))
    return {
        "days": " ".join(map(str, days)),
        "prices": " ".join(f"{checksum:x}" for checksum in _checksums(market, days)) if market else "",
        "selection": " ".join(f"{value:.9g}" for value in selection),
    }


def _checksums(market: Market, days: np.ndarray) -> np.ndarray:
    """For each day, one of the members and their closes. A market's name would not show whether two are the same."""
    daily = market.daily
    rows = np.minimum(np.searchsorted(daily.days, days), len(daily.days) - 1)
    member = daily.member[rows] | ~daily.member[rows].any(axis=1, keepdims=True)
    closes = np.where(member & daily.traded[rows], daily.close[rows], 0).astype(np.float32).view(np.uint32)
    symbols = np.array([zlib.crc32(symbol.encode()) | 1 for symbol in daily.symbols], np.uint32)
    return (closes * symbols).sum(axis=1, dtype=np.uint32)


def _kind(backtests: Sequence[Backtest]) -> str:
    first = backtests[0]
    if first.usage:
        return category("language models")
    if not first.served:
        return category("imported")

    from ktdfin.agents import REFERENCE
    from ktdfin.agents.baselines import RULES

    name = first.agent.partition(" ")[0].partition(":")[0].partition("@")[0]
    if name == "scores":
        return category("outside scores")
    if name in REFERENCE or name == "memoriser":
        return category("reference agents")
    if not first.model_free:
        return category("own agents")
    return category("technical rules") if name in RULES else category("supervised models")


def _days(analysis: BacktestAnalysis) -> np.ndarray:
    """Trading days, or without prices every day."""
    if analysis.curves is not None and len(analysis.curves):
        return analysis.curves.index.to_numpy().astype("datetime64[D]")
    start, end = np.array([analysis.backtest.start, analysis.backtest.end], "datetime64[D]")
    return np.arange(start, max(start, end) + DAY)


def _bright_return(everything: Sequence[BacktestAnalysis], judged: Sequence[Backtest]) -> float | None:
    cells = {(each.arm.mode, each.arm.window) for each in judged}
    returns = [
        each.metrics["total_return"]
        for each in everything
        if (arm := each.backtest.arm).mask == "bright" and (arm.mode, arm.window) in cells
    ]
    return float(pd.Series(returns, dtype=float).median()) if returns else None


def _model_cost(backtests: Sequence[Backtest]) -> float | None:
    costs = [backtest.usage.cost if backtest.usage else 0.0 if backtest.model_free else None for backtest in backtests]
    return float(np.array(costs, float).mean())
