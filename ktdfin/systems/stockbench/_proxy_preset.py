"""StockBench behind the proxy."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from ktdfin.market import Market, canonical_symbol
from ktdfin.systems._proxy_preset import ProxyPreset

_OPEN = re.compile(r'"ticker":\s*"([^"]+)",\s*"open":\s*(\d+\.?\d*)')
_CENT = 0.0051  # The prompt rounds to cents.


def _day_of_opens(text: str, market: Market) -> str | None:
    """The one day on which most of the prompt's stocks opened at the prices that it gives."""
    daily = market.daily
    opens = [(canonical_symbol(ticker), float(price)) for ticker, price in _OPEN.findall(text)]
    matches: Counter[int] = Counter()
    for symbol, price in opens:
        if symbol in daily.columns:
            matches.update(np.flatnonzero(np.abs(daily.open[:, daily.columns[symbol]] - price) < _CENT).tolist())
    rows = [row for row, count in matches.items() if 2 * count > len(opens)]
    return str(daily.days[rows[0]]) if len(rows) == 1 else None


PROXY_PRESET = ProxyPreset(
    name="stockbench",
    decides_before_open=True,
    date_pattern=r'"market_data":\s*\{[^{}]*?"date":\s*"(\d{4}-\d\d-\d\d)',
    default_market=lambda command: Path("storage"),
    # Each day opens with the filter's call, which has the day's prices but not its date.
    undated_opening=r'"market_data":\s*\{',
    date_from_prices=_day_of_opens,
    # The filter's example names four stocks, and the summary's example two dates.
    fixed_text=r'(?s)Filter JSON Example:.*?</FILTER_RESULT>|\{"report": "This backtest covers[^"]*',
)
