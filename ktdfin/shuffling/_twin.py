"""A twin: a backtest's own bars under other tickers and dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from ktdfin.errors import DataError, UsageError
from ktdfin.market import DAY, Market, Rules, Window, narrowed
from ktdfin.shuffling._bars import Scales, digest_of, shown_market, usual_amount
from ktdfin.shuffling._disguise import calendar_of, contrary_shift, draw_labels, later_shift, year_moves
from ktdfin.shuffling._key import random_stream
from ktdfin.wording import Text, say

TWIN = "twin"
DISGUISE = "disguise"  # A caveat voids this if its run saw prose or figures that still name the company.
SAME_STOCKS = "same_stocks"  # A caveat voids this if the real run and a twin got the bars of different stocks.

_BARS_KEPT = 2_000_000  # about 200 MB
_USUAL_NUMBERS = (4, 8, 16)
_STOCK_DAYS_WANTED = 2500  # which is 500 weeks


def planned_twins(stocks: int, days: int) -> int:
    """The number of twins that a backtest of this size needs: 4, 8 or 16.

    Examples
    --------
    >>> planned_twins(1, 63), planned_twins(5, 63), planned_twins(300, 500)
    (16, 8, 4)
    """
    enough = (twins for twins in _USUAL_NUMBERS if twins * stocks * days >= _STOCK_DAYS_WANTED)
    return next(enough, _USUAL_NUMBERS[-1])


@dataclass(frozen=True, repr=False)
class TwinKey:
    """Under which tickers and dates the bars are shown. With the real market, it gives the twin again.

    Attributes
    ----------
    start, end
        The first and last day of the window, as they are shown.
    real_first, real_start, real_end
        The real day of the first bar of the look-back, and of the window's first and last bar.
    data_end
        The last day of the real data when the twin was drawn. Shown days after it are weekdays.
    shift
        The trading days from the real dates to the shown ones.
    contrary
        It is a year or more away, under labels whose real moves contradict its bars.
    labels
        For each real symbol, the symbol under which it is shown.
    whole_list
        The stocks are a list that can be traded throughout. Otherwise each is a member when the real stock was.
    digest
        Of the shown closes, to tell whether a market is the one that the twin was made from.
    """

    seed: int
    start: np.datetime64
    end: np.datetime64
    real_first: np.datetime64
    real_start: np.datetime64
    real_end: np.datetime64
    data_end: np.datetime64
    shift: int
    contrary: bool
    labels: dict[str, str]
    whole_list: bool
    digest: str = ""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        names = ("start", "end", "real_first", "real_start", "real_end", "data_end")
        fields: dict[str, Any] = stored | {name: np.datetime64(stored[name], "D") for name in names}
        fields |= {"seed": int(stored["seed"]), "shift": int(stored["shift"]), "labels": dict(stored["labels"])}
        return cls(**fields)

    @property
    def universe(self) -> tuple[str, ...]:
        """The symbols that are shown."""
        return tuple(sorted(self.labels.values()))


@dataclass(frozen=True, eq=False, repr=False)
class Twin:
    """A backtest's own bars under other tickers and dates. Give an agent `market`, and nothing else from here.

    Attributes
    ----------
    market
        The bars, at the price level and size that each shown stock really had. It has no news or fundamentals.
    real
        The market that they come from.
    key
        Its `universe`, `start` and `end` are what the agent is to be asked to trade.
    """

    market: Market
    real: Market
    key: TwinKey

    def __repr__(self) -> str:
        return f"<Twin of {self.real.name}: {self.key.real_start} to {self.key.real_end}, seed {self.key.seed}>"

    def to_frame(self) -> pd.DataFrame:
        """The bars that the agent is shown, one to a row."""
        return self.market.to_frame()

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=20, index=False)

    @property
    def real_days(self) -> range:
        """The row of the real daily market behind each row of the shown one."""
        return self.real.daily.periods(self.key.real_first, self.key.real_end)

    @cached_property
    def real_columns(self) -> np.ndarray:
        """The column of the real market whose bars each shown security has."""
        return _columns(self.real, self.key)[0]

    @property
    def reverses_a_year(self) -> bool:
        """Whether any day of the window is shown in a calendar year in which the market went the other way."""
        daily = self.real.daily
        real = np.array(daily.periods(self.key.real_start, self.key.real_end))
        real = real[real + self.key.shift < len(daily.days)]
        return bool((year_moves(daily, real) * year_moves(daily, real + self.key.shift) < 0).any())

    @property
    def remarks(self) -> tuple[Text, ...]:
        """What a report on this market must say about it."""
        return (
            say(
                "Twins show the backtest's own bars under other tickers, dates and price levels. They assume that the "
                "agent cannot recognise a path of returns or a company's ratios, and they say nothing about how its "
                "list was chosen."
            ),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))


def twin_market(
    real: Market,
    window: Window,
    seed: int = 0,
    symbols: Sequence[str] | None = None,
    whole_list: bool = False,
    members_only: bool = False,
) -> Twin:
    """The twin of `symbols`, or of every security. The same arguments always give the same twin.

    `whole_list` is as in `TwinKey`. `members_only` says that the agent will be able to buy only members of the index.
    """
    daily = real.daily
    days = daily.periods(window.start, window.end)
    random = random_stream(seed, days.start)
    if daily.traded.any(axis=0).sum() < 2:
        raise UsageError(
            f"{real.name} has one security, and a twin shows it under another's ticker. Give a wider "
            f"`--market`, and name the agent's own stocks with `--universe`."
        )
    columns = np.arange(len(real.symbols)) if symbols is None else np.array([real.columns[name] for name in symbols])
    columns = np.sort(columns[daily.traded[: days.stop, columns].any(axis=0)])
    # Any planned number of seeds in a row holds one contrary twin, and so do the first two.
    contrary = bool(seed % planned_twins(len(columns), len(days)) == 1)
    draw_shift = contrary_shift if contrary else later_shift
    shift = draw_shift(daily, days, random)
    labels = draw_labels(daily, columns, days, shift, random, contrary, members_only)
    calendar = calendar_of(daily, daily.days[-1], days.stop + shift)
    key = TwinKey(
        seed=int(seed),
        start=calendar[days.start + shift],
        end=calendar[days[-1] + shift],
        real_first=daily.days[max(-shift, 0)],
        real_start=daily.days[days.start],
        real_end=daily.days[days[-1]],
        data_end=daily.days[-1],
        shift=shift,
        contrary=contrary,
        labels={real.symbols[column]: real.symbols[label] for column, label in zip(columns, labels, strict=True)},
        whole_list=whole_list,
    )
    shown = _disguised(real, key)
    return Twin(shown, real, replace(key, digest=digest_of(shown)))


def apply_twin_key(real: Market, key: TwinKey) -> Twin:
    """The twin that a stored key describes. Raises DataError unless `real` holds the bars that it was made from."""
    has_symbols = {*key.labels, *key.labels.values()} <= real.columns.keys()
    has_days = np.isin([key.real_first, key.real_start, key.real_end, key.data_end], real.days).all()
    shift_fits = -np.searchsorted(real.days, key.real_first) <= key.shift <= abs(key.start - key.real_start) / DAY
    if has_symbols and has_days and shift_fits:
        shown = _disguised(real, key)
        if digest_of(shown) == key.digest and shown.days[-1] == key.end:
            return Twin(shown, real, key)
    raise DataError(
        f"The twin of seed {key.seed} was not made from these prices of {real.name}. Give the `--market` "
        "that it was made from."
    )


def _columns(real: Market, key: TwinKey) -> tuple[np.ndarray, np.ndarray]:
    """The real columns of the bars and of their labels. They are in the labels' order, which gives nothing away."""
    symbols = sorted(key.labels, key=key.labels.__getitem__)
    bars = [real.columns[symbol] for symbol in symbols]
    return np.array(bars), np.array([real.columns[key.labels[symbol]] for symbol in symbols])


def _disguised(real: Market, key: TwinKey) -> Market:
    """A twin is played in each mode and then audited, so the latest ones are kept."""
    recent: LRUCache = real.cached("recent twins", lambda: LRUCache(_BARS_KEPT, lambda shown: shown.close.size))
    kept = cached(recent, lambda: repr(vars(replace(key, digest=""))))
    return kept(lambda: _with_other_labels(real, key))()


def _with_other_labels(real: Market, key: TwinKey) -> Market:
    columns, labels = _columns(real, key)
    rows = real.periods(key.real_first, key.real_end)
    start = real.periods(key.real_start, key.real_end).start
    real_day = real.day_of[rows.start : rows.stop]
    shown_day = calendar_of(real, key.data_end, real_day[-1] + key.shift + 1)[real_day + key.shift]

    own = narrowed(real, columns)
    own_donors = np.broadcast_to(np.arange(len(columns)), (len(rows), len(columns)))
    shown = shown_market(own, rows, start, 0, own_donors, scales_of(real, key, columns, labels))

    index = shown.benchmark
    real_eve, shown_eve = _eves(real, key)
    index_scale = real.daily.benchmark.close[shown_eve] / real.daily.benchmark.close[real_eve]
    # A stock keeps its board, and so its limits, even in the rare case that its label is from another.
    securities = [
        replace(real.securities[label], board=real.securities[column].board)
        for column, label in zip(columns, labels, strict=True)
    ]
    return replace(
        shown,
        times=shown.times + (shown_day - real.days[real_day]),
        securities=tuple(securities),
        member=np.isfinite(shown.last_close) if key.whole_list else shown.member,
        index=replace(index, open=index.open * index_scale, close=index.close * index_scale),
        rules=_redated(real.rules, real.days[real_day], shown_day),
        remarks=real.remarks if real.simulated else (),
    )


def scales_of(real: Market, key: TwinKey, columns: np.ndarray, labels: np.ndarray) -> Scales:
    """What brings each of the real `columns` to the price and size of its one of `labels`."""
    daily = real.daily
    real_eve, shown_eve = _eves(real, key)

    def scale(values: np.ndarray) -> np.ndarray:
        ratio = _nearest_known(values[:, labels], shown_eve) / _nearest_known(values[:, columns], real_eve)
        return np.where(np.isfinite(ratio) & (ratio > 0), ratio, 1.0)

    value_scale = 1.0 if daily.market_value is None else scale(daily.market_value)
    return Scales(scale(daily.last_close), scale(usual_amount(daily)), value_scale)


def _eves(real: Market, key: TwinKey) -> tuple[int, int]:
    """Levels are matched at the last close before each window, or at the last one of the data."""
    real_eve = int(real.day_of[real.periods(key.real_start, key.real_end).start]) - 1
    return real_eve, min(real_eve + key.shift, int(np.searchsorted(real.days, key.data_end)))


def _nearest_known(values: np.ndarray, row: int) -> np.ndarray:
    """Each column's last number up to this row, or else its first one after it."""
    known = np.isfinite(values)
    last_so_far = row - known[row::-1].argmax(axis=0)
    rows = np.where(known[: row + 1].any(axis=0), last_so_far, known.argmax(axis=0))
    return values[rows, np.arange(values.shape[1])]


def _redated(rules: Rules, real_days: np.ndarray, shown_days: np.ndarray) -> Rules:
    """The rules with each change on the day that shows it, so that a twin pays the backtest's own fees."""
    days = np.append(shown_days, shown_days[-1] + DAY)

    def shown(date: str) -> str:
        return date and str(days[np.searchsorted(real_days, np.datetime64(date))])

    moved = [replace(each, since=shown(each.since), until=shown(each.until)) for each in rules.amendments]
    return replace(rules, amendments=tuple(moved))
