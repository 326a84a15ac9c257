"""An ex-date's ratio as two parts: the shares that it adds, and the cash that it pays."""

import numpy as np

from ktdfin.backtests._books import Books
from ktdfin.market import A_SHARE, Rules

LARGEST_DIVIDEND = 1.12  # a larger ex-date ratio holds a split
_REVERSE_SPLIT = 0.95  # A ratio between this and 1 is a vendor's correction.
_ONE_FOR_TEN = 1.098  # An A-share's smallest usual bonus, less rounding. Few pay a dividend that large.
_TWO_FOR_ONE = 1.99
SMALL_SPLITS = (6 / 5, 5 / 4, 4 / 3, 3 / 2)
_FACTOR_ROUNDING = 0.002


def split_part(ratios: np.ndarray, rules: Rules, largest_dividend: float | None = None) -> np.ndarray:
    """What each ex-date multiplies a holding by. The rest of its ratio is a dividend.

    A-shares give bonus shares in tenths, mostly on the day of a dividend. Elsewhere a split has a day of its own.
    """
    in_tenths = rules.name == A_SHARE.name
    largest_dividend = largest_dividend or (_ONE_FOR_TEN if in_tenths else LARGEST_DIVIDEND)
    grown = np.floor(ratios * 10 + 0.05) / 10 if in_tenths else ratios
    return np.select([ratios > largest_dividend, ratios < _REVERSE_SPLIT], [grown, ratios], 1.0)


def declared_split(ratios: np.ndarray, rules: Rules) -> np.ndarray:
    """`split_part` without spin-offs and special dividends, which leave the count of shares as it was."""
    splits = split_part(ratios, rules)
    if rules.name == A_SHARE.name:
        return splits
    is_declared = (splits < 1) | (splits > _TWO_FOR_ONE)
    for usual in SMALL_SPLITS:
        is_declared |= np.abs(splits / usual - 1) < _FACTOR_ROUNDING
    return np.where(is_declared, splits, 1.0)


def dividends_due(books: Books) -> np.ndarray:
    """By day and symbol, what the holdings earn on ex-dates beyond any split. A short position owes it."""
    ratios = books.take(books.market.ex_ratio, 1.0)
    cells = np.nonzero(ratios != 1)
    due = np.zeros(ratios.shape)
    paid_out = 1 - declared_split(ratios[cells], books.market.rules) / ratios[cells]
    due[cells] = books.shares[cells] * books.marks[cells] * paid_out
    return due
