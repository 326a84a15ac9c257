"""P-values from random draws."""

from functools import lru_cache

import numpy as np

_PERMUTATIONS = 9_999
_ROUNDING = 1e-9  # of the largest score


def monte_carlo_p(observed: float, drawn: np.ndarray, tolerance: float = 0.0) -> float:
    r"""The one-sided p-value of a statistic, from B draws of it under the null hypothesis.

    .. math:: p = \frac{1 + \#\{b : T_b \ge T\}}{1 + B}

    A draw within `tolerance` of the observed value counts as a tie.

    References
    ----------
    Phipson and Smyth (2010), "Permutation p-values should never be zero", Statistical Applications in Genetics and
    Molecular Biology 9(1).

    Examples
    --------
    >>> monte_carlo_p(3, np.array([1, 2, 3]))
    0.5
    """
    return (1 + int(np.count_nonzero(drawn >= observed - tolerance))) / (1 + len(drawn))


def permutation_p(scores: np.ndarray) -> float:
    r"""The share of orders of the periods that score at least as well as the true order.

    .. math:: T(\pi) = \sum_t S_{t,\pi(t)}

    Choices that never change score the same in every order, and get a p-value of 1.

    Parameters
    ----------
    scores
        Square. Row t and column s hold what the choices of period t earn at the outcomes of period s.

    Examples
    --------
    >>> permutation_p(np.eye(12))
    0.0001
    >>> permutation_p(np.ones((12, 12)))
    1.0
    """
    permuted = scores.take(_permuted_cells(len(scores))).sum(axis=1)
    return monte_carlo_p(np.trace(scores), permuted, _ROUNDING * np.abs(scores).max(initial=0))


@lru_cache(maxsize=8)
def _permuted_cells(periods: int) -> np.ndarray:
    """A row for each permutation, with the flat positions of its cells in a square of this size."""
    # RandomState's stream is frozen, so a published p-value is the same under any NumPy.
    orders = np.random.RandomState(0).random_sample((_PERMUTATIONS, periods)).argsort(axis=1)
    return orders + periods * np.arange(periods)
