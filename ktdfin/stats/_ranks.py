"""The arithmetic of comparing ranks. A row is a period, and NaN is a gap."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ktdfin.stats._estimate import Estimate
from ktdfin.stats._permutation import permutation_p

FEWEST = 5  # pairs for a correlation, and periods for a test
Z_95 = 1.959963984540054  # standard errors on either side of a 95% interval


def centred(values: np.ndarray, usable: np.ndarray, axis: int = 1) -> np.ndarray:
    """The usable values less their mean along `axis`, and 0 elsewhere."""
    values = np.where(usable, values, 0)
    return (values - values.sum(axis, keepdims=True) / np.maximum(usable.sum(axis, keepdims=True), 1)) * usable


def row_means(cells: np.ndarray) -> np.ndarray:
    """Rounded, because scores that a control explains fully leave only floating-point dust, which can be consistent."""
    counts = np.isfinite(cells).sum(axis=1)
    return (np.nansum(cells, axis=1) / np.where(counts > 0, counts, np.nan)).round(10)


def normal_scores(values: np.ndarray) -> np.ndarray:
    r"""Each row's ranks on a normal scale with mean 0 and variance 1. Ties share a score; a row of equals is all 0.

    .. math:: z_i \propto \Phi^{-1}((r_i - 1/2) / n)

    References
    ----------
    Bliss (1967), Statistics in Biology, where they are called rankits.
    """
    from scipy.special import ndtri

    ranks = pd.DataFrame(values.T).rank().to_numpy().T
    return standardised(ndtri((ranks - 0.5) / np.maximum(np.isfinite(ranks).sum(axis=1, keepdims=True), 1)))


def standardised(values: np.ndarray) -> np.ndarray:
    """Each row less its mean, over its standard deviation. A row of equals is all 0."""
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


def rank_correlation(first: np.ndarray, second: np.ndarray) -> tuple[Estimate, float] | None:
    r"""The correlation of two series' normal scores, and its one-sided permutation p-value. None if they have none.

    The interval is Fisher's, so it leans towards zero:

    .. math:: \tanh(\mathrm{atanh}(r) \pm z / \sqrt{n - 3})

    References
    ----------
    Fieller, Hartley and Pearson (1957), "Tests for rank correlation coefficients I", Biometrika 44(3).
    """
    paired = np.isfinite(first) & np.isfinite(second)
    ours, theirs = normal_scores(np.array([first[paired], second[paired]]))
    n = len(ours)
    if n < FEWEST or not ours.any() or not theirs.any():
        return None
    r = float(np.mean(ours * theirs))
    # The transformation is infinite for a perfect correlation.
    transformed = math.atanh(np.clip(r, -1 + 1e-9, 1 - 1e-9))
    low, high = np.tanh(transformed + np.array([-Z_95, Z_95]) / math.sqrt(n - 3)).tolist()
    shift = (low + high) / 2 - r
    estimate = Estimate(r, (high - low) / 2 / Z_95, n, math.inf, (shift, shift))
    return estimate, permutation_p(np.outer(ours, theirs))


def wilcoxon_p(differences: np.ndarray) -> float | None:
    """The one-sided p-value of the sum of the positive differences' ranks. None with under two that are not zero.

    References
    ----------
    Wilcoxon (1945), "Individual comparisons by ranking methods", Biometrics Bulletin 1(6).
    """
    from scipy.stats import wilcoxon

    differences = differences[differences != 0]
    return float(wilcoxon(differences, alternative="greater").pvalue) if len(differences) > 1 else None
