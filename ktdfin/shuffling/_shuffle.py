"""From a real market to a shuffled one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market, Window
from ktdfin.shuffling._bars import LOOK_BACK_DAYS, digest_of, shown_market
from ktdfin.shuffling._donors import deal_donors
from ktdfin.shuffling._key import ShuffleKey, donor_spells, random_stream
from ktdfin.wording import Text, say

SHUFFLED = "shuffled"

SHORTEST_LAG_DAYS = 63
_WANTED_LOOK_BACK_DAYS = 126
_LEAST_LOOK_BACK_DAYS = 21
_FEWEST_SECURITIES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle:
    """A shuffled market with the real one behind it. Give an agent `market`, and nothing else from here.

    Attributes
    ----------
    market
        Real tickers, names, dates and membership, over the bars of other stocks. It has no news or fundamentals.
    real
        The market that was shuffled.
    key
        Whose bars each stock shows.
    """

    market: Market
    real: Market
    key: ShuffleKey

    def __repr__(self) -> str:
        return f"<Shuffle of {self.real.name}: {self.key.start} to {self.key.end}, seed {self.key.seed}>"

    def to_frame(self) -> pd.DataFrame:
        """The bars that the agent is shown, one to a row."""
        bars = self.market.to_frame()
        if self.key.universe is None:
            return bars
        return bars[bars["symbol"].isin(self.key.universe)].reset_index(drop=True)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=20, index=False)

    @property
    def outside_window(self) -> bool:
        """Whether every bar that is traded comes from before the window, so that no rule was fitted to it."""
        return self.key.lag >= len(self.real.periods(self.key.start, self.key.end))

    @property
    def remarks(self) -> tuple[Text, ...]:
        """What a report on this market must say about it."""
        notes = [
            say(
                "The shuffled market shows real tickers and dates over the bars of other stocks. An agent that "
                "searches a price history for the shown path would defeat it, and only trading forward stops that."
            ),
            say("The shuffled market has no news or fundamentals, so skill that needs them is not tested on it."),
        ]
        if self.key.lag and not self.outside_window:
            notes.append(say("Some of the shuffled bars are the window's own, so they cannot show skill."))
        if not self.key.lag:
            notes.append(
                say(
                    "The history is too short to show earlier days, so the shuffled market moves as the real one did. "
                    "Memory of dates, such as of the market's direction, is untested."
                )
            )
        return tuple(notes)

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))


def market_to_audit(shuffle: Shuffle) -> Market:
    """The shown market with each stock in its main donor's industry, since that is what its returns follow."""

    def make() -> Market:
        real = shuffle.real
        window = shuffle.market.periods(shuffle.key.start, shuffle.key.end)
        donors = shuffle.key.donor_columns(real)[window.start :]
        securities = []
        for column, security in enumerate(real.securities):
            dealt, periods = np.unique(donors[:, column], return_counts=True)
            securities.append(replace(security, industry=real.securities[dealt[periods.argmax()]].industry))
        return replace(shuffle.market, securities=tuple(securities))

    return shuffle.market.cached("market to audit", make)


def shuffle_market(real: Market, window: Window, seed: int = 0, lag_days: int | None = None) -> Shuffle:
    """Shuffle the window and a year before it. The same arguments always give the same result.

    The bars come from just before the window where the history allows, unless `lag_days` says how long before.
    """
    periods = real.periods(window.start, window.end)
    random = random_stream(seed, periods.start)
    members = int(real.member[periods.start].sum())
    if members < _FEWEST_SECURITIES:
        raise UsageError(
            f"{real.name} has {members} members on the window's first day, and a shuffle needs {_FEWEST_SECURITIES}. "
            f"Give a wider `--market`, and name the agent's own stocks with `--universe`."
        )
    # Every seed has the same lag, so a day of history has one date under all of them and is never counted twice.
    lag = _lag(real, periods.start, lag_days) if lag_days else lag_outside(real, window)
    lag = lag or _lag(real, periods.start, SHORTEST_LAG_DAYS)
    first_day = max(real.day_of[periods.start] - LOOK_BACK_DAYS, real.day_of[lag] + (lag > 0))
    first, start, end = real.days[[first_day, real.day_of[periods[0]], real.day_of[periods[-1]]]]
    rows = real.periods(first, end)
    donors = deal_donors(real, rows, periods.start, lag, random)
    shown = shown_market(real, rows, periods.start, lag, donors)
    key = ShuffleKey(int(seed), first, start, end, lag, donor_spells(donors, real.symbols), digest_of(shown))
    return Shuffle(_noted(shown), real, key)


def apply_key(real: Market, key: ShuffleKey) -> Shuffle:
    """The shuffled market that a stored key describes. Raises DataError unless `real` is the market it was made on."""
    wrong = DataError(
        f"The key of the shuffled market does not fit {real.name}. "
        "Leave out --market, or restore the key and the market.parquet beside it from a copy."
    )
    rows = real.periods(key.first, key.end)
    window = real.periods(key.start, key.end)
    if not window or not 0 <= key.lag <= rows.start < window.start:
        raise wrong
    try:
        donors = key.donor_columns(real)
    except KeyError:
        raise wrong from None
    shown = shown_market(real, rows, window.start, key.lag, donors)
    if digest_of(shown) != key.digest:
        raise wrong
    return Shuffle(_noted(shown), real, key)


def lag_outside(real: Market, window: Window) -> int:
    """The shortest lag, in periods, that takes every bar from before the window; 0 if the history is too short."""
    days = max(len(real.daily.periods(window.start, window.end)), SHORTEST_LAG_DAYS)
    start = real.periods(window.start, window.end).start
    # The lag uses up history, and must not leave the agent with much less look-back than the shortest lag would.
    history = real.day_of[start]
    if history - days < min(_WANTED_LOOK_BACK_DAYS, history - SHORTEST_LAG_DAYS):
        return 0
    return _lag(real, start, days)


def _lag(real: Market, start: int, days: int) -> int:
    """In periods; 0 if the bars, or the list of members, do not reach back far enough."""
    day = real.day_of[start]
    if day < days + _LEAST_LOOK_BACK_DAYS:
        return 0
    source = int(np.searchsorted(real.day_of, day - days))
    has_donors = (real.member & real.traded)[source].sum() >= _FEWEST_SECURITIES
    return start - source if has_donors else 0


def _noted(shown: Market) -> Market:
    """The real market's notes are about its own files, and most would be false of these bars."""
    return shown if shown.simulated else replace(shown, remarks=())
