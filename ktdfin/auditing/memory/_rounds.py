"""How the 5% level is shared, so that adding twins after seeing a result raises no more false alarms.

The test is taken on the runs that are no twins, and on the first 1, 2, 4, 8 twins and so on.
Each such round has a fixed share of the level. The shares of all rounds that could ever be played, and that of the test
for known winners, add up to 1.
"""

import math

WEEK = 5  # trading days
KNOWN_WINNERS_SHARE = 0.002  # which is a level of 0.0001

_PLANNED_SHARE = 0.7
_NO_TWINS_SHARE = 0.2
_EITHER_SIDE_SHARE = 0.049  # for all rounds before the planned one, and again for all after it
_USUAL_NUMBERS = (4, 8, 16)
_STOCK_WEEKS_WANTED = 500


def planned_twins(stocks: int, days: int) -> int:
    """The number of twins that a backtest of this size needs: 4, 8 or 16.

    Examples
    --------
    >>> planned_twins(1, 63), planned_twins(5, 63), planned_twins(300, 500)
    (16, 8, 4)
    """
    enough = (twins for twins in _USUAL_NUMBERS if twins * stocks * days / WEEK >= _STOCK_WEEKS_WANTED)
    return next(enough, _USUAL_NUMBERS[-1])


def shares_of_rounds(twins: int, planned: int) -> dict[int, float]:
    """For each round that so many twins complete, its number of twins and its share of the level.

    Examples
    --------
    >>> shares_of_rounds(9, planned=4)
    {0: 0.2, 1: 0.01225, 2: 0.0245, 4: 0.7, 8: 0.0245}
    """
    shares = {0: _NO_TWINS_SHARE}
    for doubling in range(twins.bit_length()):
        distance = abs(doubling - math.log2(planned))
        shares[2**doubling] = _EITHER_SIDE_SHARE / 2**distance if distance else _PLANNED_SHARE
    return shares
