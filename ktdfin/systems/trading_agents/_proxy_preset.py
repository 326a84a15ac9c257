"""TradingAgents behind the proxy."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.market import US, Market, Security
from ktdfin.systems._proxy_preset import ProxyPreset

_INDICES = ("sp500", "nasdaq100")
_DAYS_OF_MOURNING = ["2018-12-05", "2025-01-09"]
_FOLDERS = {
    "TRADINGAGENTS_RESULTS_DIR": "logs",
    "TRADINGAGENTS_CACHE_DIR": "cache",
    "TRADINGAGENTS_MEMORY_LOG_PATH": "memory/trading_memory.md",
}


def _large_us_stocks(command: Sequence[str]) -> Market:
    """TradingAgents keeps no prices, and a mask needs none: only symbols and trading days."""
    import index_constitution

    symbols = sorted({symbol for index in _INDICES for symbol in index_constitution.latest(index)["symbol"]})
    times = _new_york_trading_days()
    ones = np.broadcast_to(1.0, (len(times), len(symbols)))
    arrays: dict[str, Any] = dict.fromkeys(["open", "high", "low", "close", "volume", "amount", "adj_factor"], ones)
    members = np.broadcast_to(True, ones.shape)
    return Market("large US stocks", times, tuple(map(Security, symbols)), member=members, rules=US, **arrays)


def _new_york_trading_days() -> np.ndarray:
    """With weekdays alone, each holiday would show as a label that a table of bars skips."""
    import pandas as pd
    from pandas.tseries import holiday

    rules = [
        holiday.Holiday("New Year", month=1, day=1, observance=holiday.sunday_to_monday),
        holiday.USMartinLutherKingJr,
        holiday.USPresidentsDay,
        holiday.GoodFriday,
        holiday.USMemorialDay,
        holiday.Holiday("Juneteenth", month=6, day=19, start_date="2022-01-01", observance=holiday.nearest_workday),
        holiday.Holiday("Independence Day", month=7, day=4, observance=holiday.nearest_workday),
        holiday.USLaborDay,
        holiday.USThanksgivingDay,
        holiday.Holiday("Christmas", month=12, day=25, observance=holiday.nearest_workday),
    ]
    weekdays = pd.bdate_range("2013-01-01", "2035-12-31")
    closed = holiday.AbstractHolidayCalendar(rules=rules).holidays(weekdays[0], weekdays[-1])
    return weekdays.difference(closed).difference(pd.to_datetime(_DAYS_OF_MOURNING)).to_numpy("datetime64[s]")


def _environment(folder: Path) -> dict[str, str]:
    """Each recording gets folders of its own, or one arm would learn from the memory that another left."""
    home = folder / "trading-agents"
    return {name: str(home / path) for name, path in _FOLDERS.items() if name not in os.environ}


PROXY_PRESET = ProxyPreset(
    name="trading-agents",
    # From v0.3.0, and before it.
    date_pattern=r"(?:Today's|analysis|current) date is (\d{4}-\d\d-\d\d)",
    default_market=_large_us_stocks,
    explain=True,
    # The wall clock would show how long ago day_+0 was. The sentiment and news analysts' prompts have examples.
    fixed_text=r"Data retrieved on: \S+|Distinguish opinion from event\..*|get_prediction_markets\(topic[^\n]*",
    wall_clock=r"Data retrieved on: \d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
    subject=r"to analyze is `([^`]+)`",
    environment=_environment,
)
