"""The permutation test that asks whether choices fit their own period's outcomes better than other periods'."""

from functools import lru_cache

import numpy as np

_PERMUTATIONS = 9_999
_ROUNDING = 1e-9  # of the largest score


def permutation_p(scores: np.ndarray) -> float:
    r"""The share of orders of the periods that score at least as well as the true order.

    .. math:: p = \frac{1 + \#\{\pi : \sum_t S_{t,\pi(t)} \ge \sum_t S_{t,t}\}}{1 + B}

    Choices that never change score the same in every order, and get a p-value of 1.

    Parameters
    ----------
    scores
        Square. Row t and column s hold what the choices of period t earn at the outcomes of period s.

    References
    ----------
    Phipson and Smyth (2010), "Permutation p-values should never be zero", Statistical Applications in Genetics and
    Molecular Biology 9(1).

    Examples
    --------
    >>> permutation_p(np.eye(12))
    0.0001
    >>> permutation_p(np.ones((12, 12)))
    1.0
    """
    permuted = scores.take(_permuted_cells(len(scores))).sum(axis=1)
    tolerance = _ROUNDING * np.abs(scores).max(initial=0)
    as_good = np.count_nonzero(permuted >= np.trace(scores) - tolerance)
    return float((as_good + 1) / (_PERMUTATIONS + 1))


@lru_cache(maxsize=8)
def _permuted_cells(periods: int) -> np.ndarray:
    """A row for each permutation, with the flat positions of its cells in a square of this size."""
    # RandomState's stream is frozen, so a published p-value is the same under any NumPy.
    orders = np.random.RandomState(0).random_sample((_PERMUTATIONS, periods)).argsort(axis=1)
    return orders + periods * np.arange(periods)
