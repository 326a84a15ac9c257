"""The arithmetic of comparing ranks. A row is a period, and NaN is a gap."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ktdfin.stats import permutation_p

FEWEST = 5  # stocks for a correlation, and periods for a test


def centred(values: np.ndarray, usable: np.ndarray, axis: int = 1) -> np.ndarray:
    """The usable values less their mean along `axis`, and 0 elsewhere."""
    values = np.where(usable, values, 0)
    return (values - values.sum(axis, keepdims=True) / np.maximum(usable.sum(axis, keepdims=True), 1)) * usable


def row_means(cells: np.ndarray) -> np.ndarray:
    """Rounded, because scores that a control explains fully leave only floating-point dust, which can be consistent."""
    counts = np.isfinite(cells).sum(axis=1)
    return (np.nansum(cells, axis=1) / np.where(counts > 0, counts, np.nan)).round(10)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each row's ranks on a normal scale with mean 0 and variance 1. Ties share a score; a row of equals is all 0."""
    from scipy.special import ndtri

    ranks = pd.DataFrame(values.T).rank().to_numpy().T
    return standardised(ndtri((ranks - 0.5) / np.maximum(np.isfinite(ranks).sum(axis=1, keepdims=True), 1)))


def standardised(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    n = np.maximum(known.sum(axis=1, keepdims=True), 1)
    scores = np.where(known, values - np.nansum(values, axis=1, keepdims=True) / n, 0)
    spread = np.sqrt((scores**2).sum(axis=1, keepdims=True) / n)
    return np.where(known, scores / np.where(spread > 1e-9, spread, np.inf), np.nan)


def agreement(scores: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Each cell's share in its row's correlation of the scores' normal scores with the outcomes, which is their mean.

    A row with too few pairs, or with no differences, has no correlation and is all NaN.
    """
    paired = np.isfinite(scores) & np.isfinite(outcomes)
    ours = normal_scores(np.where(paired, scores, np.nan))
    theirs = standardised(np.where(paired, outcomes, np.nan))
    varied = np.nan_to_num(ours).any(axis=1) & np.nan_to_num(theirs).any(axis=1)
    return np.where((varied & (paired.sum(axis=1) >= FEWEST))[:, None], ours * theirs, np.nan)


def share_by_place(lists: Sequence[np.ndarray]) -> float:
    """How much of the variance of the ranks within lists their place in the list explains: an adjusted R²."""
    ranks = normal_scores(pd.DataFrame(lists).to_numpy(float))
    ranks = ranks[np.nan_to_num(ranks).any(axis=1)]
    known = np.isfinite(ranks)
    degrees_left = known.sum() - known.any(axis=0).sum()
    if degrees_left <= 0:
        return 0.0
    return float(1 - (centred(ranks, known, axis=0) ** 2).sum() / degrees_left)


def correlation_p(first: np.ndarray, second: np.ndarray) -> tuple[float, float, int]:
    """The rank correlation of two series, its one-sided permutation p-value, and the number of pairs.

    Series that have no correlation give NaN, 1 and 0.
    """
    paired = np.isfinite(first) & np.isfinite(second)
    ours, theirs = normal_scores(np.array([first[paired], second[paired]]))
    if len(ours) < FEWEST or not ours.any() or not theirs.any():
        return math.nan, 1.0, 0
    return float(np.mean(ours * theirs)), permutation_p(np.outer(ours, theirs)), len(ours)
