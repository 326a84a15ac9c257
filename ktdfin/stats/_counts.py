"""Counts of successes: their chance under a null hypothesis, and the interval of their rate."""

from collections.abc import Iterable

import numpy as np

_DIGITS = 12  # so that a chance of exactly 5% is not a hair above it


def chance_of_at_least(successes: int, chances: Iterable[float]) -> float:
    """The upper tail of the Poisson binomial distribution, in which each trial has its own chance.

    References
    ----------
    Hong (2013), "On computing the distribution function for the Poisson binomial distribution", Computational
    Statistics and Data Analysis 59.

    Examples
    --------
    >>> chance_of_at_least(1, [0.5, 0.2])
    0.6
    """
    distribution = np.ones(1)
    for chance in chances:
        distribution = np.convolve(distribution, [1 - chance, chance])
    return round(float(distribution[successes:].sum()), _DIGITS)


def poisson_p(count: int, expected: float) -> float:
    r"""The chance of at least `count` rare coincidences, when `expected` is the sum of their chances.

    .. math:: p = \sum_{k \ge n} e^{-\lambda} \lambda^k / k!

    References
    ----------
    Le Cam (1960), "An approximation theorem for the Poisson binomial distribution", Pacific Journal of Mathematics 10.
    """
    from scipy.special import pdtrc

    return float(pdtrc(count - 1, expected)) if count else 1.0


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    r"""The 95% score interval of a rate: every q that the observed rate is not significantly far from.

    .. math:: |\hat q - q| \le z \sqrt{q (1 - q) / n}

    References
    ----------
    Wilson (1927), "Probable inference, the law of succession, and statistical inference", Journal of the American
    Statistical Association 22(158).
    """
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(successes, trials, method="wilson")
    # Rounding can leave an end of the interval just short of 0 or 1.
    return float(low) if successes else 0.0, float(high) if successes < trials else 1.0
