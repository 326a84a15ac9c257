"""The key to a shuffled market. With the real market, it gives the shown one again."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market import Market
from ktdfin.shuffling._donors import NO_DONOR

Spells = dict[str, list[tuple[int, str]]]

_LARGEST_SEED = 2**32 - 1


def random_stream(seed: int, start: int) -> np.random.RandomState:
    """The draws for a window that begins in row `start`. RandomState's stream is the same under any NumPy."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= _LARGEST_SEED:
        raise UsageError(f"`--seed` is {seed}. Give a whole number from 0 to {_LARGEST_SEED:,}.")
    return np.random.RandomState([seed, start])


@dataclass(frozen=True, repr=False)
class ShuffleKey:
    """Whose bars each stock shows, and from how long before.

    Attributes
    ----------
    first, start, end
        The first day of the look-back, and the first and last day of the window.
    lag
        How many periods earlier the shown bars were traded. It is 0 where the history is too short for a lag.
    donors
        For each symbol, its donors in order, each with the period from which it is shown. `first` is period 0.
    digest
        Of the shown closes, to tell whether a market is the one that was shuffled.
    universe
        The only symbols that were written for the agent, if not all were.
    """

    seed: int
    first: np.datetime64
    start: np.datetime64
    end: np.datetime64
    lag: int
    donors: Spells
    digest: str = ""
    universe: tuple[str, ...] | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        first, start, end = (np.datetime64(stored[name], "D") for name in ("first", "start", "end"))
        donors = {
            symbol: [(int(period), str(donor)) for period, donor in spells]
            for symbol, spells in stored["donors"].items()
        }
        universe = tuple(stored["universe"]) if stored["universe"] else None
        return cls(int(stored["seed"]), first, start, end, int(stored["lag"]), donors, stored["digest"], universe)

    def donor_columns(self, market: Market) -> np.ndarray:
        """The market column of each security's donor, in each period from `first` to `end`."""
        columns = np.full((len(market.periods(self.first, self.end)), len(market.symbols)), NO_DONOR)
        for symbol, spells in self.donors.items():
            for period, donor in spells:
                columns[period:, market.columns[symbol]] = market.columns[donor]
        return columns


def donor_spells(donor_columns: np.ndarray, symbols: tuple[str, ...]) -> Spells:
    """The inverse of `ShuffleKey.donor_columns`."""
    changes = np.diff(donor_columns, axis=0, prepend=NO_DONOR) != 0
    spells: Spells = {}
    for column, period in np.argwhere(changes.T).tolist():
        spells.setdefault(symbols[column], []).append((period, symbols[donor_columns[period, column]]))
    return spells
