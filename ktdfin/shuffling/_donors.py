"""Dealing donors. A stock's donor is the other stock whose bars it shows.

Every donor is a member of the index on the day that its bar was traded. The other stocks in a data set are there
because they joined the index later, so their returns would reward any agent that happened to hold them. The deal
never looks ahead: a donor is replaced on the day that it leaves the index or does not trade, and no sooner.
"""

import numpy as np

from ktdfin.market import Market

NO_DONOR = -1
_ATTEMPTS = 20


def deal_donors(market: Market, rows: range, start: int, lag: int, random: np.random.RandomState) -> np.ndarray:
    """The column of each security's donor in each of `rows`. `start` is the window's first row."""
    boards = np.unique([security.board for security in market.securities], return_inverse=True)[1]
    members = market.member[start]
    available = _available(market, start - lag)
    everyone = np.ones(len(boards), bool)

    # The last member to be dealt may find only itself left, and must then share. Another attempt mends that.
    for _ in range(_ATTEMPTS):
        first = _Deal(np.full(len(boards), NO_DONOR), np.zeros(len(boards), bool), boards, random)
        first.update(everyone, members, available)
        if not first.shares_needlessly(members, available).any():
            break

    donors = np.empty((len(rows), len(boards)), int)
    forward = first.copy()
    for row in range(start, rows.stop):
        forward.update(market.traded[row], market.member[row], _available(market, row - lag))
        donors[row - rows.start] = forward.donors
    # The look-back is the history of the first day's donors, whether or not they were members then.
    backward = first.copy()
    for row in reversed(range(rows.start, start)):
        traded = market.traded[row - lag]
        backward.update(market.traded[row], members, _enough(available & traded, traded))
        donors[row - rows.start] = backward.donors
    return donors


def _available(market: Market, row: int) -> np.ndarray:
    return _enough(market.member[row] & market.traded[row], market.traded[row])


def _enough(preferred: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """It takes two donors for each stock to have one that is not itself."""
    return preferred if np.count_nonzero(preferred) >= 2 else fallback


class _Deal:
    """Each security's donor in one period. A `guest` took a donor that a member may already have had."""

    def __init__(
        self, donors: np.ndarray, guest: np.ndarray, boards: np.ndarray, random: np.random.RandomState
    ) -> None:
        self.donors = donors
        self._guest = guest
        self._boards = boards
        self._random = random

    def copy(self) -> "_Deal":
        return _Deal(self.donors.copy(), self._guest.copy(), self._boards, self._random)

    def update(self, trading: np.ndarray, members: np.ndarray, available: np.ndarray) -> None:
        """Deal again to the stocks that have lost their donor, and to members that share one while another is free."""
        lost = trading & ((self.donors == NO_DONOR) | ~available[self.donors])
        needy = lost | self.shares_needlessly(members, available)
        if not needy.any():
            return
        uses = self._uses(members & ~needy)
        for stock in self._random.permutation(np.flatnonzero(needy & members)):
            self._give(stock, available, uses)
        for stock in self._random.permutation(np.flatnonzero(needy & ~members)):
            self._give(stock, available, uses)
            self._guest[stock] = True

    def shares_needlessly(self, members: np.ndarray, available: np.ndarray) -> np.ndarray:
        """The guests among the members that share a donor while their board has a free one."""
        uses = self._uses(members)
        has_free = np.isin(self._boards, self._boards[available & (uses == 0)])
        return self._guest & members & (uses[self.donors] > 1) & has_free

    def _uses(self, stocks: np.ndarray) -> np.ndarray:
        """How many of `stocks` show each security's bars."""
        return np.bincount(self.donors[stocks & (self.donors != NO_DONOR)], minlength=len(self.donors))

    def _give(self, stock: int, available: np.ndarray, uses: np.ndarray) -> None:
        """Give a stock the least used donor of its board, or of any board if it is alone on its own."""
        others = np.flatnonzero(available)
        others = others[others != stock]
        same_board = others[self._boards[others] == self._boards[stock]]
        candidates = same_board if len(same_board) else others
        if not len(candidates):
            return
        least_used = candidates[uses[candidates] == uses[candidates].min()]
        donor = self.donors[stock]
        if donor not in least_used:
            donor = least_used[self._random.randint(len(least_used))]
        self.donors[stock] = donor
        self._guest[stock] = uses[donor] > 0
        uses[donor] += 1
