"""One agent's figures, and the ground on which it earned them."""

import hashlib
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from ktdfin.agents import REFERENCE
from ktdfin.agents.baselines import RULES
from ktdfin.analysis import FEWEST_DAYS, BacktestAnalysis, Verdict, by_date
from ktdfin.attribution import METRICS
from ktdfin.auditing._summary import Summary
from ktdfin.auditing.ranking._results import Entry
from ktdfin.auditing.skill import skill_arm
from ktdfin.backtests import Backtest
from ktdfin.market import DAY, Market
from ktdfin.wording import category

# Logs of one experiment often begin or end a day apart.
_LEAST_OVERLAP = 0.95


@dataclass(frozen=True, eq=False)
class Contender:
    """An entry before it is ranked, with its arm, its market and each of its windows' days."""

    entry: Entry
    arm: Sequence[BacktestAnalysis]
    market: Market | None
    windows: tuple[np.ndarray, ...]

    @property
    def schedule(self) -> Hashable:
        return tuple((str(days[0]), str(days[-1]), len(days)) for days in self.windows)

    def compares_with(self, other: "Contender") -> bool:
        """Whether the two had the same windows, near enough, and in them the same members and prices."""
        if len(self.windows) != len(other.windows) or (self.market is None) != (other.market is None):
            return False
        for mine, theirs in zip(self.windows, other.windows, strict=True):
            shared = np.intersect1d(mine, theirs)
            if len(shared) < _LEAST_OVERLAP * len(np.union1d(mine, theirs)):
                return False
            if self.market and other.market and _ground(self.market, shared) != _ground(other.market, shared):
                return False
        return True


def contender(verdict: Verdict, summary: Summary, cohorts: Mapping[str, Sequence[str]]) -> Contender:
    arm = skill_arm(summary.backtests) or list(summary.backtests)
    backtests = [each.backtest for each in arm]
    split = [each.attribution for each in arm if each.attribution]
    market = backtests[0].market
    mask = backtests[0].arm.mask
    windows = tuple(days for _, days in sorted({(days[0], days[-1]): days for days in map(_days, arm)}.items()))
    tests = {test.name: test for test in verdict.skill.tests if test.estimate.n >= FEWEST_DAYS}
    medians = summary.headline.metrics.loc[0.5]
    entry = Entry(
        verdict=verdict,
        cohort=next((name for name, patterns in cohorts.items() if matches(verdict.agent, patterns)), _kind(backtests)),
        mask=mask,
        episodes=len(arm),
        start=min(days[0] for days in windows),
        end=max(days[-1] for days in windows),
        days=len(np.unique(np.concatenate(windows))) if market else None,
        metrics={name: _known(medians.get(name)) for name in METRICS},
        bright_return=None if mask == "bright" else _bright_return(summary.backtests, backtests),
        attribution=pd.DataFrame([each.rows for each in split]).mean().to_dict(),
        exposures=by_date(each.exposures for each in split).mean().dropna().to_dict() if split else {},
        selection=tests["alpha9"].estimate if tests else None,
        extended=tests["extended"].estimate if tests else None,
        p=max((test.p for test in tests.values()), default=None),
        model_cost=_model_cost(backtests),
        usage=summary.usage,
    )
    return Contender(entry, arm, market, windows)


def matches(agent: str, patterns: Sequence[str]) -> bool:
    return any(agent == pattern or fnmatchcase(agent, pattern) for pattern in patterns)


def _kind(backtests: Sequence[Backtest]) -> str:
    first = backtests[0]
    name = first.agent.partition(" ")[0].partition(":")[0].partition("@")[0]
    if first.usage:
        return category("language models")
    if not first.served:
        return category("imported")
    if name == "scores":
        return category("outside scores")
    if name in REFERENCE or name == "memoriser":
        return category("reference agents")
    if not first.model_free:
        return category("own agents")
    return category("technical rules") if name in RULES else category("supervised models")


def _days(analyses: BacktestAnalysis) -> np.ndarray:
    """Trading days, or without prices every day."""
    if analyses.curves is not None and len(analyses.curves):
        return analyses.curves.index.to_numpy().astype("datetime64[D]")
    start, end = np.array([analyses.backtest.start, analyses.backtest.end], "datetime64[D]")
    return np.arange(start, max(start, end) + DAY)


def _ground(market: Market, days: np.ndarray) -> str:
    """A digest of the members and their closes on these days. Names mislead, and so does data beyond the days."""
    daily = market.daily

    def digest() -> str:
        rows = daily.periods(days[0], days[-1])
        member = daily.member[rows] | ~daily.member[rows].any(axis=1, keepdims=True)
        closes = np.where(member & daily.traded[rows], daily.close[rows], 0).astype("<f4")
        used = sorted(np.flatnonzero(closes.any(axis=0)), key=daily.symbols.__getitem__)
        symbols = " ".join(daily.symbols[at] for at in used)
        return hashlib.sha256(symbols.encode() + closes[:, used].tobytes()).hexdigest()

    return daily.cached(("ground", str(days[0]), str(days[-1])), digest)


def _bright_return(everything: Sequence[BacktestAnalysis], judged: Sequence[Backtest]) -> float | None:
    cells = {(each.arm.mode, each.arm.window) for each in judged}
    returns = [
        each.metrics["total_return"]
        for each in everything
        if (arm := each.backtest.arm).mask == "bright" and (arm.mode, arm.window) in cells
    ]
    return _known(pd.Series(returns, dtype=float).median()) if returns else None


def _model_cost(backtests: Sequence[Backtest]) -> float | None:
    costs = [backtest.usage.cost if backtest.usage else 0.0 if backtest.model_free else None for backtest in backtests]
    return _known(np.array(costs, float).mean())


def _known(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
