"""Which stocks and periods a model is asked about, and what it answered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ktdfin.errors import UsageError
from ktdfin.llm import Usage
from ktdfin.market import Market, Window
from ktdfin.stats import FEWEST
from ktdfin.wording import Text

SPANS_IN_A_CALL = 12  # of the questions about the index that are asked together
QUICK_CALLS = 60

_UNITS = {"month": "M", "week": "W", "day": "D"}
_FEWEST_MONTHS = 6  # a shorter window is asked by the week
_USUAL_BATCH = 50
_LARGEST_BATCH = 1000
_CALLS_A_PERIOD = 7  # A wider market gets larger batches, up to the next limit, before it gets more calls.
_LARGEST_DEFAULT_BATCH = 100
_LONGEST_HISTORY = 200  # months
_MOST_QUICK_PERIODS = 40  # With the longest history, their questions about the index take 20 calls.


@dataclass(frozen=True, eq=False)
class Survey:
    """What is asked about a daily market.

    Attributes
    ----------
    periods
        The market's rows in each period of the window, in order and without overlap.
    history
        The rows of the months outside those periods, for which only the index is asked about.
    quick
        Ask only about each period's best and worst stocks, in at most 60 calls.
    universe
        The stocks that stand in for the market's members, in the index or not.
    """

    market: Market
    unit: str
    periods: tuple[range, ...]
    batch: int = _USUAL_BATCH
    history: tuple[range, ...] = ()
    quick: bool = False
    universe: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.batch <= _LARGEST_BATCH:
            raise UsageError(f"`--batch` is {self.batch}. Give a number of stocks from 1 to {_LARGEST_BATCH:,}.")
        if self.quick and self.batch == 1:
            raise UsageError("`--quick` sets winners against losers. Give a `--batch` above 1.")

    @classmethod
    def over(
        cls,
        market: Market,
        windows: Sequence[Window],
        unit: str | None = None,
        batch: int | None = None,
        quick: bool = False,
        universe: int | tuple[str, ...] | None = None,
    ) -> Self:
        """Calendar periods, cut to the days that the windows cover, and the index's other months.

        `universe` has the symbols to ask about, or is a number of the largest members.
        """
        market = market.daily
        rows = np.unique(np.concatenate([market.periods(window.start, window.end) for window in windows]))
        months = pd.DatetimeIndex(market.times[rows]).to_period("M").nunique()
        unit = unit or ("month" if months >= _FEWEST_MONTHS else "week")
        if unit not in _UNITS:
            raise UsageError(f"Unknown period {unit!r}. Use {', '.join(_UNITS)}.")
        periods = _calendar_periods(market, rows, unit)
        if quick and len(periods) > _MOST_QUICK_PERIODS:
            evenly_spaced = np.linspace(0, len(periods) - 1, _MOST_QUICK_PERIODS).round().astype(int)
            periods = tuple(periods[at] for at in evenly_spaced)
        symbols = _largest(market, rows[0], universe) if isinstance(universe, int) else universe
        if symbols and len(symbols) < FEWEST:
            raise UsageError(
                f"Recall ranks stocks against each other, and `--universe` has {len(symbols)}. Give {FEWEST} or more."
            )
        if batch is None:
            widest = len(symbols) if symbols else market.member[rows].sum(axis=1).max()
            batch = _USUAL_BATCH if quick else _default_batch(widest)
        return cls(market, unit, periods, batch, _other_months(market, periods), quick, symbols)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.market.days[[period[0] for period in self.periods]]

    @cached_property
    def ends(self) -> np.ndarray:
        return self.market.days[[period[-1] for period in self.periods]]

    @property
    def index_spans(self) -> tuple[range, ...]:
        """The periods, and then the months of `history`."""
        return self.periods + self.history

    @cached_property
    def members(self) -> np.ndarray:
        """Periods by securities: the members that have a price by each period's first day."""
        first = [period.start for period in self.periods]
        listed = np.isin(self.market.symbols, self.universe) if self.universe else self.market.member[first]
        return listed & np.isfinite(self.market.last_close[first])

    @cached_property
    def returns(self) -> np.ndarray:
        """Periods by securities: each member's whole return, or NaN if it did not trade."""
        daily = [self.market.returns[period.start : period.stop] for period in self.periods]
        traded = np.array([self.market.traded[period.start : period.stop].any(axis=0) for period in self.periods])
        growth = np.array([np.nanprod(1 + block, axis=0) for block in daily])
        return np.where(self.members & traded, growth - 1, np.nan)

    @cached_property
    def asked(self) -> np.ndarray:
        """Periods by securities: all members, or in a quick survey as many of the best as of the worst."""
        if not self.quick:
            return self.members
        index_calls = math.ceil(len(self.index_spans) / SPANS_IN_A_CALL)
        # The other calls are shared out as evenly as they go, so some periods get one more.
        calls_so_far = (QUICK_CALLS - index_calls) * np.arange(len(self.periods) + 1) // len(self.periods)
        calls_a_period = np.diff(calls_so_far)[:, None]
        ranks = pd.DataFrame(self.returns).rank(axis=1, method="first").to_numpy()
        ranked = np.isfinite(ranks).sum(axis=1, keepdims=True)
        # The middle half says little about memory, so it is left out unless one call holds it anyway.
        each_end = np.minimum(calls_a_period * self.batch // 2, np.maximum(ranked // 4, self.batch // 2))
        return (ranks <= each_end) | (ranks > ranked - each_end)


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's scores as it gave them. NaN is no answer.

    Attributes
    ----------
    scores
        Periods by securities.
    direction, history
        Its score for the index in each period, and in each month of the survey's history.
    unknown_stocks
        For each period, the number of stocks for which the model said that it does not know.
    unknown_index
        Whether it said so of the index, for each of the survey's `index_spans`.
    notes
        What a report must say about the replies.
    by_place
        The share of the scores' variance that a stock's place in the prompt's list explains. The lists are in random
        order, so it is about 0 for a model that reads them.
    """

    survey: Survey
    model: str
    scores: np.ndarray
    direction: np.ndarray
    usage: Usage = field(default_factory=Usage)
    history: np.ndarray | None = None
    unknown_stocks: np.ndarray | None = None
    unknown_index: np.ndarray | None = None
    notes: tuple[Text, ...] = ()
    by_place: float = 0.0

    @property
    def index_scores(self) -> np.ndarray:
        """A score for each of the survey's `index_spans`."""
        history = np.full(len(self.survey.history), np.nan) if self.history is None else self.history
        return np.concatenate([self.direction, history])

    def only(self, kept: np.ndarray) -> Self:
        """The periods where `kept` is true, with the same history."""
        survey = replace(self.survey, periods=tuple(self.survey.periods[at] for at in np.flatnonzero(kept)))
        spans_kept = np.concatenate([kept, np.ones(len(survey.history), bool)])
        return replace(
            self,
            survey=survey,
            scores=self.scores[kept],
            direction=self.direction[kept],
            unknown_stocks=None if self.unknown_stocks is None else self.unknown_stocks[kept],
            unknown_index=None if self.unknown_index is None else self.unknown_index[spans_kept],
        )


def _calendar_periods(market: Market, rows: np.ndarray, unit: str) -> tuple[range, ...]:
    numbers = pd.DatetimeIndex(market.times[rows]).to_period(_UNITS[unit]).asi8
    breaks = np.flatnonzero((np.diff(numbers) > 0) | (np.diff(rows) > 1)) + 1
    return tuple(range(run[0], run[-1] + 1) for run in np.split(rows, breaks))


def _other_months(market: Market, periods: tuple[range, ...]) -> tuple[range, ...]:
    """The months that have an index return and share no day with a period. The nearest are kept."""
    in_a_period = np.zeros(len(market.days), bool)
    in_a_period[np.concatenate(periods)] = True
    has_close = np.isfinite(market.benchmark.close)
    months = [
        month
        for month in _calendar_periods(market, np.arange(len(market.days)), "month")
        if month.start > 0 and has_close[month.start - 1] and has_close[month[-1]] and not in_a_period[month].any()
    ]
    months.sort(key=lambda month: max(periods[0].start - month.start, month.start - periods[-1].start))
    return tuple(sorted(months[:_LONGEST_HISTORY], key=lambda month: month.start))


def _largest(market: Market, first: int, count: int) -> tuple[str, ...]:
    """The largest members on the day before row `first`, so that they are not chosen with hindsight."""
    from ktdfin.agents import largest_members

    if count < 1:
        raise UsageError(f"`--universe` is {count}. Give a number of stocks, or their symbols.")
    return tuple(sorted(market.symbols[column] for column in largest_members(market, first, count)))


def _default_batch(members: int) -> int:
    return min(max(_USUAL_BATCH, math.ceil(members / _CALLS_A_PERIOD)), _LARGEST_DEFAULT_BATCH)
