"""The chance of so many successes in trials that each have their own."""

from collections.abc import Iterable

import numpy as np

_DIGITS = 12  # so that a chance of exactly 5% is not a hair above it


def chance_of_at_least(successes: int, chances: Iterable[float]) -> float:
    """The upper tail of the Poisson binomial distribution.

    Examples
    --------
    >>> chance_of_at_least(1, [0.5, 0.2])
    0.6
    """
    distribution = np.ones(1)
    for chance in chances:
        distribution = np.convolve(distribution, [1 - chance, chance])
    return round(float(distribution[successes:].sum()), _DIGITS)
