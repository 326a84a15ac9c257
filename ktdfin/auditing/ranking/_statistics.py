"""Ranks, how sure they are, and StockBench's composite."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ktdfin.attribution import widened
from ktdfin.auditing.skill import SKILL_LEVEL
from ktdfin.stats import estimate_mean

_DIGITS = 10  # beyond these, two figures differ only by rounding


def ranks(values: Sequence[float | None]) -> list[int | None]:
    """1 for the highest. Equals share the better rank."""
    found = pd.Series(values, dtype=float).round(_DIGITS).rank(method="min", ascending=False)
    return [None if np.isnan(each) else int(each) for each in found]


def composites(rows: Sequence[Sequence[float | None]]) -> list[float | None]:
    """The mean z-score of each row's figures, among the rows that have them all. Higher must be better in each."""
    table = pd.DataFrame(rows, dtype=float).round(_DIGITS).dropna()
    if len(table) < 2:
        return [None] * len(rows)
    spread = table.std(ddof=0)
    means = ((table - table.mean()) / spread.where(spread > 1e-12, np.inf)).mean(axis=1).to_dict()
    return [means.get(at) for at in range(len(rows))]


def rank_ranges(daily: Sequence[pd.Series], widenings: Sequence[float]) -> list[tuple[int, int]]:
    """For each series, the ranks that its mean may truly have.

    Only a significant difference from another series, on their common dates, rules a rank out. Each series'
    comparisons are corrected together (Bonferroni), so its range holds the true rank at least 95% of the time.
    """
    n = len(daily)
    best = [1] * n
    worst = [n] * n
    table = pd.DataFrame(dict(enumerate(daily))).to_numpy()
    for one, other in itertools.combinations(range(n), 2):
        gap = widened(estimate_mean(table[:, one] - table[:, other]), max(widenings[one], widenings[other]))
        if gap.t is not None and min(gap.p, 1 - gap.p) < SKILL_LEVEL / (n - 1):
            higher, lower = (one, other) if gap.value > 0 else (other, one)
            worst[higher] -= 1
            best[lower] += 1
    return list(zip(best, worst, strict=True))
