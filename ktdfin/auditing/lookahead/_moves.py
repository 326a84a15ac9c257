"""Signs of look-ahead in the trades themselves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ktdfin.analysis import Finding
from ktdfin.attribution import Attribution
from ktdfin.auditing._fills import Fills
from ktdfin.stats import estimate_mean
from ktdfin.wording import Text, percent, say

SIGNIFICANT = 0.005  # one-sided, for each of the two tests
_FEWEST_DAYS = 10
_DAYS_AFTER = 3
# An honest signal fades over days, so the trade day must beat the later ones by this factor.
_FADING = 2.0
# One of the many episodes of a run is singled out only on evidence that their number cannot explain.
_SIGNIFICANT_IN_A_RUN = 1e-6


def timing(fills: Fills, attribution: Attribution) -> Finding | None:
    """Whether fills during the day beat that day's close."""
    books = fills.books
    assert books is not None
    within = ~(books.trades.at_open | books.trades.at_close)
    days = np.unique(fills.day[within])
    if len(days) < _FEWEST_DAYS:
        return None
    close = books.marks[fills.day + 1, fills.position]
    gains = np.where(within, fills.quantity * (close - fills.price), 0)
    series = (attribution.daily["timing"].to_numpy() / attribution.base.to_numpy())[days]
    summary = say(
        "Trades during the day beat that day's close by more than chance allows, for {total} of the capital.",
        total=percent(gains.sum() / books.equity[0]),
    )
    return _finding("timing", fills, summary, days, [series], gains, close)


def same_day_move(fills: Fills) -> Finding | None:
    """Whether trades at the open foretell that day's move far better than the moves of the days after it."""
    books = fills.books
    assert books is not None
    market = books.market
    bars = fills.daily
    moves = market.cached("open to close", lambda: np.nan_to_num(market.close / market.open - 1))
    counted = books.trades.at_open & bars.listed & (bars.rows + _DAYS_AFTER < len(market.times))
    money = np.where(counted, fills.quantity * fills.price, 0)
    gross = np.bincount(fills.day, np.abs(money), len(books.days))
    days = np.flatnonzero(gross)
    if len(days) < _FEWEST_DAYS:
        return None
    gains = [money * moves[np.where(counted, bars.rows + lag, 0), bars.columns] for lag in range(_DAYS_AFTER + 1)]
    today, *later = (np.bincount(fills.day, each, len(gross))[days] / gross[days] for each in gains)
    after = np.mean(later, axis=0)
    summary = say(
        "Trades at the open track that day's move: they gain {today} by its close, and {after} a day after that.",
        today=percent(today.mean(), digits=2),
        after=percent(after.mean(), digits=2),
    )
    close = books.marks[fills.day + 1, fills.position]
    return _finding("same_day_move", fills, summary, days, [today, today - _FADING * after], gains[0], close)


def pooled_p(findings: Sequence[Finding]) -> float:
    """One check's p-value over several backtests, averaged on each date."""
    if len(findings) == 1:
        return float(findings[0].details["p"])
    dates = np.concatenate([finding.details["dates"] for finding in findings])
    series = np.concatenate([finding.details["series"] for finding in findings], axis=1)
    return _p(pd.DataFrame(series.T).groupby(dates).mean().to_numpy().T)


def _p(series: np.ndarray) -> float:
    """Every series must be above zero."""
    return max(estimate_mean(each).p for each in series)


def _finding(
    check: str,
    fills: Fills,
    summary: Text,
    days: np.ndarray,
    series: list[np.ndarray],
    gains: np.ndarray,
    close: np.ndarray,
) -> Finding:
    assert fills.books is not None
    dates = fills.books.market.days[fills.books.days.start + days]
    p = _p(np.array(series))
    details = {"p": p, "dates": dates, "series": np.array(series)}
    if p >= (_SIGNIFICANT_IN_A_RUN if fills.backtest.served else SIGNIFICANT):
        return Finding(check, 0, summary, details=details)
    evidence = fills.evidence(np.argsort(-gains), lambda at: say("It closed at {close:,.7g}.", close=close[at]))
    count = int((gains > 0).sum())
    return Finding(check, count, summary, evidence[:count], details)
