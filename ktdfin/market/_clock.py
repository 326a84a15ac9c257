"""When each period begins and ends, on the market's own clock."""

import datetime as dt

import numpy as np
import pandas as pd

from ktdfin.market._market import Market
from ktdfin.market._rules import Rules

DAY = np.timedelta64(1, "D")


def period_bounds(market: Market) -> tuple[np.ndarray, np.ndarray]:
    """The moment of each period's open and of its close.

    Chinese vendors label an intraday bar by its end, and most others by its start. A label at the session's close,
    and none at its open, shows the first kind.
    """

    def make() -> tuple[np.ndarray, np.ndarray]:
        days = market.times.astype("datetime64[D]").astype("datetime64[s]")
        opens = clock(market.rules.opens)
        closes = clock(market.rules.closes)
        if not market.intraday:
            return days + opens, days + closes
        clocks = market.times - days
        length = np.diff(market.times).min()
        if clocks.max() >= closes and opens not in clocks:
            return market.times - length, market.times
        return market.times, market.times + length

    return market.cached("bounds", make)


def next_time(market: Market) -> np.datetime64:
    """The earliest label that the next period can be expected to have. Holidays are not known in advance."""
    days = market.times.astype("datetime64[D]")
    clocks = np.unique(market.times - days)
    later_today = clocks[days[-1] + clocks > market.times[-1]]
    if market.intraday and later_today.size:
        return days[-1] + later_today[0]
    week = "1111111" if market.rules.days_per_year >= 365 else "1111100"
    return np.busday_offset(days[-1] + DAY, 0, "forward", week) + clocks[0 if market.intraday else -1]


def from_utc(moments: np.ndarray, rules: Rules) -> np.ndarray:
    """Moments in UTC, on the market's clock."""
    return pd.DatetimeIndex(moments, tz=dt.UTC).tz_convert(rules.zone).tz_localize(None).to_numpy("datetime64[s]")


def is_local_already(written: np.ndarray, converted: np.ndarray, rules: Rules) -> bool:
    """Whether times lie in trading hours only as they are written. pandas writes a time with no zone as if in UTC."""
    return bool(_in_session(written, rules).all() and not _in_session(converted, rules).any())


def _in_session(times: np.ndarray, rules: Rules) -> np.ndarray:
    known = times[~np.isnat(times)]
    time_of_day = known - known.astype("datetime64[D]")
    return (time_of_day >= clock(rules.opens)) & (time_of_day <= clock(rules.closes))


def clock(text: str) -> np.timedelta64:
    """The time from midnight to ``HH:MM``."""
    hours, minutes = map(int, text.split(":"))
    return np.timedelta64(3600 * hours + 60 * minutes, "s")
