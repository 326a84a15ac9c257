"""Fills in a security that had been delisted. Bars also end where only the data stop, so that alone proves nothing."""

import numpy as np
import pandas as pd

from ktdfin.backtests._books import Books
from ktdfin.market import Market

LONG_GONE = 20  # trading days after the last bar
_FEWEST_LISTED = 20  # securities that still have bars
_PAYOUT_PREMIUM = 0.1  # over the last close, which a takeover may pay
_NEAR_THE_LAST_BAR = np.timedelta64(130, "D")  # Vendors drop a delisted stock's last months.
_LAST_DAYS = np.timedelta64(14, "D")
_SAME_PRICE = 1e-4
_DUST = 1e-6  # shares


def last_bars(market: Market) -> np.ndarray:
    """Each security's last row with a bar."""
    return market.cached("last bars", lambda: len(market.traded) - 1 - market.traded[::-1].argmax(axis=0))


def after_delisting(books: Books) -> np.ndarray:
    """Marks the fills after a delisted security's last bar, but for the payout of an earlier holding.

    A security counts as delisted if the exchanges' events say so, or if a position was opened at its last close long
    afterwards, as a backtester that carries prices forward does.
    """
    market = books.market
    trades = books.trades
    last = last_bars(market)
    rows = trades.day + books.days.start
    columns = books.columns[trades.position]
    gone = (columns >= 0) & (rows > last[columns])
    for position in np.unique(trades.position[gone]).tolist():
        own = np.flatnonzero(gone & (trades.position == position))
        column = books.columns[position]
        quantity = trades.quantity[own]
        held = books.shares[trades.day[own[0]], position] + np.cumsum(quantity)
        opens = held * quantity > _DUST * np.abs(quantity)
        gain = np.sign(quantity) * (1 - trades.price[own] / market.close[last[column], column])
        is_long_after = rows[own] - last[column] > LONG_GONE
        # In a file of a few securities, or where most have ended too, it is only the data that stop.
        goes_on = np.count_nonzero(last >= rows[own[0]]) >= max(_FEWEST_LISTED, len(last) / 2)
        is_stale = goes_on and (opens & is_long_after & (np.abs(gain) < _SAME_PRICE)).any()
        delisted_on = _delisted_on(market, column)
        is_delisted = is_stale | (market.days[rows[own]] > delisted_on)
        # The last close says what a takeover paid only if the bars reach up to it.
        is_overpaid = (gain > _PAYOUT_PREMIUM) & (delisted_on - market.days[last[column]] <= _LAST_DAYS)
        gone[own] = is_delisted & ((opens & is_delisted).any() | is_overpaid)
    return gone


def _delisted_on(market: Market, column: int) -> np.datetime64:
    """NaT if no delisting or merger is known near the security's last bar."""
    last_day = market.days[last_bars(market)[column]]
    if market.simulated:
        return last_day
    import index_constitution

    events = index_constitution.events()
    own = events[events["event_type"].isin(("delisting", "merger")) & (events["old_symbol"] == market.symbols[column])]
    days = pd.to_datetime(own["event_date"]).to_numpy().astype("datetime64[D]")
    near = days[np.abs(days - last_day) <= _NEAR_THE_LAST_BAR]
    return near[0] if len(near) else np.datetime64("NaT", "D")
