"""A market's own fundamentals and news, for the formats to write."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.market import DAY, Market, published_by


class Filing(NamedTuple):
    period_end: dt.date
    filed: dt.date
    figures: dict[str, float]


class Story(NamedTuple):
    """`published` is in UTC, as in 2024-01-31T21:05:00Z."""

    published: str
    title: str
    text: str


def filings_of(market: Market, symbol: str | None, last_day: dt.date) -> list[Filing]:
    """Each period as it was known on `last_day`, with the latest first. Restatements are left out."""
    rows = _known(market.fundamentals, symbol, last_day)
    rows = rows.assign(period_end=rows["period_end"].fillna(rows["published"].dt.normalize()))
    periods = rows.drop_duplicates(["item", "period_end"]).groupby("period_end")
    filings = [
        Filing(end.date(), own["published"].max().date(), dict(zip(own["item"], own["value"].tolist(), strict=True)))
        for end, own in periods
    ]
    return filings[::-1]


def stories_of(market: Market, symbol: str | None, last_day: dt.date, most: int) -> list[Story]:
    """The latest first. The symbol "" stands for the whole market."""
    rows = _known(market.news, symbol, last_day).iloc[::-1].head(max(most, 0))
    times = rows["published"].dt.tz_localize(market.rules.zone, ambiguous=True, nonexistent="shift_forward")
    stamps = times.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return [Story(*row) for row in zip(stamps, rows["title"], rows["text"], strict=True)]


def plain_name(item: str) -> str:
    """The same for ``TotalRevenue``, ``total_revenue`` and ``Total revenue``."""
    return re.sub(r"[\W_]", "", item).lower()


def _known(table: pd.DataFrame, symbol: str | None, last_day: dt.date) -> pd.DataFrame:
    rows = published_by(table, np.datetime64(last_day) + DAY)
    return rows[rows["symbol"] == symbol]
