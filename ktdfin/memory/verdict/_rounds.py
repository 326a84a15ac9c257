"""How the 5% level is shared, so that adding twins after seeing a result raises no more false alarms.

The test is taken on the runs that are no twins, and on the first 1, 2, 4, 8 twins and so on.
Each such round has a fixed share of the level. The shares of all rounds that could ever be played, and that of the test
for known winners, add up to 1.
"""

import math

WEEK = 5  # trading days
WIDE_LIST = 100  # stocks
KNOWN_WINNERS_SHARE = 0.002  # which is a level of 0.0001

_EITHER_SIDE_SHARE = 0.049  # for all rounds of twins before the planned one, and again for all after it
_MAIN_SHARE = 0.9  # for the planned round and the one without twins together


def share_without_twins(stocks: int) -> float:
    """A shuffled or memory-only run shows each label once, so it has little power on a short list."""
    return 0.45 if stocks >= WIDE_LIST else 0.1


def shares_of_twins(twins: int, planned: int, stocks: int) -> dict[int, float]:
    """For each round that so many twins complete, its number of twins and its share of the level.

    Examples
    --------
    >>> shares_of_twins(9, planned=4, stocks=15)
    {1: 0.01225, 2: 0.0245, 4: 0.8, 8: 0.0245}
    """
    shares = {}
    for doubling in range(twins.bit_length()):
        distance = abs(doubling - math.log2(planned))
        shares[2**doubling] = (
            _EITHER_SIDE_SHARE / 2**distance if distance else _MAIN_SHARE - share_without_twins(stocks)
        )
    return shares
