"""Times that name a zone, on the clock of their own exchange."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ktdfin.market._abroad import session_of
from ktdfin.market._clock import DAY, is_local_already
from ktdfin.market._rules import Rules, rules_for
from ktdfin.market._symbols import is_a_share
from ktdfin.market.files._rows import Rows
from ktdfin.tables import Stamps
from ktdfin.wording import Text, say

_WEEKEND_SHARE = 0.2  # A market that never closes has two bars in seven on weekends. Stray ones are far fewer.
_EVERY_DAY = 7


def trades_on_weekends(times: np.ndarray) -> bool:
    return bool(np.mean(pd.DatetimeIndex(times).day_of_week >= 5) > _WEEKEND_SHARE)


def clock_of(bars: Sequence[Rows]) -> Rules:
    """The rules whose clock these bars follow, told before their days are known."""
    symbols = sorted({symbol for part in bars for symbol in part.symbols})
    times = np.concatenate([pd.unique(part.times) for part in bars])
    # A zone can move the working week onto a Saturday or a Sunday, but not onto both.
    never_closes = pd.DatetimeIndex(times).day_of_week.nunique() == _EVERY_DAY and trades_on_weekends(times)
    return rules_for(symbols, never_closes)


def put_on_clock(part: Rows, rules: Rules) -> list[Text]:
    """Convert the rows' times to each symbol's own exchange, or else to that of `rules`. Returns notes on that."""
    stamps = part.stamps
    if stamps is None or stamps.are_days:
        return []
    homes = [rules_for([symbol]) if is_a_share(symbol) or session_of(symbol) else rules for symbol in part.symbols]
    # In one table of several exchanges, each symbol is blank at the others' times.
    is_filled = _is_filled(part)
    notes: list[Text] = []
    part.times = np.full_like(stamps.written, "NaT")
    for zone, home in {home.zone: home for home in homes}.items():
        own = np.array([each.zone == zone for each in homes])[part.codes] & is_filled
        part.times[own] = local_times(Stamps(stamps.written[own], stamps.codes[own], stamps.zones), home)
        if not np.array_equal(part.times[own], stamps.written[own], equal_nan=True):
            notes.append(say("The bars’ times are converted to {zone}.", zone=zone))
    return notes


def _is_filled(part: Rows) -> np.ndarray:
    """Marks the rows that hold any number. A field is made only once, so its numbers are kept for later."""
    numbers = {name: make() for name, make in part.fields.items()}
    part.fields = {name: partial(np.asarray, values) for name, values in numbers.items()}
    return np.any([np.isfinite(values) for values in numbers.values()], axis=0)


def local_times(stamps: Stamps, rules: Rules) -> np.ndarray:
    """The times on the exchange's clock. A column of midnights holds plain days, in whatever zone."""
    if not stamps.is_zoned or stamps.are_days:
        return stamps.written
    converted = stamps.on_clock(rules.zone)
    distinct = pd.unique(converted[~np.isnat(converted)])
    is_daily = len(distinct) < 2 * len(np.unique(distinct.astype("datetime64[D]")))
    if not is_daily:
        return stamps.written if is_local_already(stamps.written, converted, rules) else converted
    # A day may be stamped with the midnight of the downloader's zone, or with a local close that is marked as UTC.
    # Converting those moves the week onto a weekend.
    for times in (converted, stamps.written, converted + DAY):
        if not (pd.DatetimeIndex(pd.unique(times)).day_of_week >= 5).any():
            return times
    return converted
