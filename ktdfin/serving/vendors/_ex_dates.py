"""Splits and dividends, told apart by the size of a change in the adjustment factor.

A twin has nothing but the factor. The real market is read in the same way, so that the two are served alike.
"""

import math

import numpy as np

_LARGEST_DIVIDEND = 0.12  # of the price; an ex-date that adjusts by more holds a split
_DIVIDEND_BESIDE_A_SPLIT = 0.05  # the most that is taken to be paid on the day of a split
_OLD_SHARES = (1, 2, 4, 5, 10)  # as in 3 for 1, 3 for 2, 5 for 4, 6 for 5 and 13 for 10
_ROUNDING = 1e-3  # the relative error of a ratio that was worked out from prices in cents
_NOISE = 1e-9


def splits_and_dividends(ratio: np.ndarray, pre_close: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each day's new shares for an old one, and its cash for each new share, from the `ratio` of its factors."""
    split = np.ones(len(ratio))
    for row in np.flatnonzero(np.abs(1 - 1 / ratio) > _LARGEST_DIVIDEND):
        split[row] = _split_in(float(ratio[row]))
    paid = ratio / split - 1
    smallest = np.where(split == 1, _NOISE, _ROUNDING)
    return split, np.where(paid > smallest, pre_close * paid, 0.0)


def _split_in(ratio: float) -> float:
    """The simplest split that is the ratio, or else one that leaves a dividend of it, or else the ratio itself."""
    if ratio < 1:
        candidates = [1 / round(1 / ratio)]
    else:
        candidates = [math.floor(ratio * (1 + _ROUNDING) * old) / old for old in _OLD_SHARES]
    for remainder in (_ROUNDING, _DIVIDEND_BESIDE_A_SPLIT):
        for split in candidates:
            if -_ROUNDING <= ratio / split - 1 <= remainder:
                return split
    return ratio
