"""One security's bars, and the restatements and periods that vendors offer."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime, time
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

Period = Literal["day", "week", "month"]
LOT = 100  # shares
_PRICES = ("open", "high", "low", "close", "pre_close")
_FIRST_MONDAY = np.datetime64("1970-01-05")


@dataclass(frozen=True)
class Bars:
    """Arrays with one entry for each day that has a bar. Prices are the traded ones until they are `scaled`.

    Attributes
    ----------
    volume, amount
        In shares, and in the market's currency.
    shares
        The shares outstanding, or NaN where the market has no market values.
    pre_close
        The previous close, lowered for any dividend or split. The first bar has its own open.
    factor, split_factor
        The running products of all adjustments, and of the splits alone. Both are 1 at the first bar.
    split, dividend
        New shares for each old one, and cash for each new share. They are 1 and 0 except on ex-dates.
    """

    days: np.ndarray
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    pre_close: np.ndarray
    volume: np.ndarray
    amount: np.ndarray
    shares: np.ndarray
    factor: np.ndarray
    split_factor: np.ndarray
    split: np.ndarray
    dividend: np.ndarray

    def __len__(self) -> int:
        return len(self.days)

    def __getitem__(self, rows: slice | np.ndarray) -> "Bars":
        return Bars(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def change(self) -> np.ndarray:
        return self.close - self.pre_close

    @property
    def percent_change(self) -> np.ndarray:
        return 100 * self.change / self.pre_close

    @property
    def amplitude(self) -> np.ndarray:
        """The range of each bar, in percent of the previous close."""
        return 100 * (self.high - self.low) / self.pre_close

    @property
    def turnover(self) -> np.ndarray:
        """The volume, in percent of the shares outstanding."""
        return 100 * self.volume / self.shares

    def dates(self, separator: str = "-") -> list[str]:
        dates = np.datetime_as_string(self.days).tolist()
        return dates if separator == "-" else [day.replace("-", separator) for day in dates]

    def between(self, start: np.datetime64 | None, end: np.datetime64 | None) -> "Bars":
        """The bars from `start` to `end`, both included. None is no bound."""
        first = 0 if start is None else np.searchsorted(self.days, start)
        stop = len(self) if end is None else np.searchsorted(self.days, end, side="right")
        return self[first:stop]

    def scaled(self, scale: np.ndarray) -> "Bars":
        """The bars with each day's prices multiplied by its `scale`. Volumes stay as they are."""
        return replace(self, **{name: getattr(self, name) * scale for name in _PRICES})

    def by(self, period: Period) -> "Bars":
        """One bar for each week or month, dated by its last trading day."""
        if period == "day" or not len(self):
            return self
        starts = period_starts(self.days, period)
        first = np.flatnonzero(np.r_[True, starts[1:] != starts[:-1]])
        last = np.r_[first[1:], len(self)] - 1
        return replace(
            self[last],
            open=self.open[first],
            high=np.maximum.reduceat(self.high, first),
            low=np.minimum.reduceat(self.low, first),
            pre_close=self.pre_close[first],
            volume=np.add.reduceat(self.volume, first),
            amount=np.add.reduceat(self.amount, first),
            split=np.multiply.reduceat(self.split, first),
            dividend=np.add.reduceat(self.dividend, first),
        )


def period_starts(days: np.ndarray, period: Period) -> np.ndarray:
    """The Monday of each day's week, or the first day of its month."""
    if period == "week":
        return days - (days - _FIRST_MONDAY) % np.timedelta64(7, "D")
    return days.astype("datetime64[M]").astype("datetime64[D]") if period == "month" else days


def numbers(values: np.ndarray, decimals: int = 6) -> list[float]:
    return (values.round(decimals) + 0.0).tolist()  # Adding zero turns -0.0 into 0.0.


def whole_numbers(values: np.ndarray) -> list[int]:
    return values.round().astype(np.int64).tolist()


def formatted(template: str, columns: Sequence[Sequence[Any]]) -> list[str]:
    """Each row of the columns, put into a %-style template."""
    return [template % row for row in zip(*columns, strict=True)]


def timestamps(days: np.ndarray, clock: str, zone: str) -> list[int]:
    """Seconds since 1970 at this time of each day on the exchange's clock."""
    local = time.fromisoformat(clock).replace(tzinfo=ZoneInfo(zone))
    return [int(datetime.combine(day, local).timestamp()) for day in days.tolist()]
