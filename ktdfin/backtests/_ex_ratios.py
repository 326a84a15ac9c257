"""An ex-date's ratio as two parts: the shares that it adds, and the cash that it pays."""

import numpy as np

from ktdfin.market import A_SHARE, Rules

LARGEST_DIVIDEND = 1.12  # a larger ex-date ratio holds a split
_REVERSE_SPLIT = 0.95  # A ratio between this and 1 is a vendor's correction.


def split_part(ratios: np.ndarray, rules: Rules, largest_dividend: float = LARGEST_DIVIDEND) -> np.ndarray:
    """What each ex-date multiplies a holding by. The rest of its ratio is a dividend.

    A-shares give bonus shares in tenths, mostly on the day of a dividend. Elsewhere a split has a day of its own.
    """
    grown = np.floor(ratios * 10 + 0.05) / 10 if rules.name == A_SHARE.name else ratios
    return np.select([ratios > largest_dividend, ratios < _REVERSE_SPLIT], [grown, ratios], 1.0)
