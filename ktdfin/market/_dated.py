"""News and fundamentals: tables in order of publication, which ride along with a market."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.market._market import Market
from ktdfin.wording import Text, say

_LAST_SECOND = np.timedelta64(24 * 3600 - 1, "s")
NEWS = ("published", "symbol", "title", "text")
FUNDAMENTALS = ("published", "symbol", "period_end", "item", "value")


def with_dated(market: Market, news: Sequence[pd.DataFrame] = (), fundamentals: Sequence[pd.DataFrame] = ()) -> Market:
    """The market with these rows added to its own. Rows about securities that it lacks are left out."""
    if not news and not fundamentals:
        return market
    return replace(
        market,
        news=_joined([market.news, *news], NEWS, {"", *market.symbols}),
        fundamentals=_joined([market.fundamentals, *fundamentals], FUNDAMENTALS, set(market.symbols)),
    )


def published_by(table: pd.DataFrame, moment: np.datetime64, since: np.datetime64 | None = None) -> pd.DataFrame:
    """The rows published before `moment`, and not before `since`."""
    times = table["published"].to_numpy()
    return table.iloc[0 if since is None else times.searchsorted(since) : times.searchsorted(moment)]


def end_of_day(moments: np.ndarray) -> np.ndarray:
    """A day without a time of day could mean any hour, so it counts as that day's last second."""
    moments = moments.astype("datetime64[s]")
    return np.where(moments == moments.astype("datetime64[D]"), moments + _LAST_SECOND, moments)


def coverage_notes(market: Market) -> list[Text]:
    """What a market holds beside its bars."""
    notes: list[Text] = []
    news = market.news
    if news is not None:
        notes.append(
            say(
                "News: {n:,} articles on {covered:,} of {all:,} securities, from {first} to {last}.",
                n=len(news),
                covered=len(set(news["symbol"]) - {""}),
                all=len(market.symbols),
                first=news["published"].iloc[0].date(),
                last=news["published"].iloc[-1].date(),
            )
        )
    if market.fundamentals is not None:
        notes.append(
            say(
                "Fundamentals: {covered:,} of {all:,} securities. A figure that its vendor restated under the first "
                "date of publication cannot be told from the original.",
                covered=market.fundamentals["symbol"].nunique(),
                all=len(market.symbols),
            )
        )
    return notes


def _joined(tables: Sequence[pd.DataFrame | None], columns: Sequence[str], symbols: set[str]) -> pd.DataFrame | None:
    parts = [table[list(columns)] for table in tables if table is not None and len(table)]
    if not parts:
        return None
    times = {name: "datetime64[s]" for name in ("published", "period_end") if name in columns}
    table = pd.concat([part.astype(times) for part in parts])
    # The symbol sorts last, so that the order of what was published together does not follow the tickers.
    order = [name for name in columns if name != "symbol"] + ["symbol"]
    table = table[table["symbol"].isin(symbols)].drop_duplicates().sort_values(order, ignore_index=True)
    return table if len(table) else None
