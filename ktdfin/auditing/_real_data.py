"""Real prices or news in what an agent was shown on a shuffled market or a twin.

An agent that can still reach real data may earn on the real returns honestly, and be taken for one that remembers.
"""

from collections.abc import Callable

import numpy as np

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._fills import when
from ktdfin.auditing.lookahead import SPREAD, PriceReader, StatedPrice, excerpt
from ktdfin.backtests import Backtest, Passage, voided
from ktdfin.market import DAY, Market, published_by
from ktdfin.masking.text import Finder
from ktdfin.shuffling import DISGUISE, Shuffle, Twin
from ktdfin.stats import poisson_p
from ktdfin.wording import say

_YEAR = 366 * DAY
_RECENT = 14 * DAY  # how old a close or an article may be
_SHORTEST_TITLE = 12  # characters; a shorter one could be in any text
_UNLIKELY = 0.005


class RealData:
    """Counts each number and article once. Numbers count only when more of them match than chance allows."""

    def __init__(self, backtest: Backtest, shown: Shuffle | Twin, finder: Callable[[], Finder]) -> None:
        self._shown = shown.market
        self._real = shown.real
        self._twin = shown if isinstance(shown, Twin) else None
        # Such a twin is meant to see the text that goes with its bars, and that text quotes their real prices.
        self._may_see_its_own = DISGUISE in voided(backtest)
        self._reader = PriceReader(backtest, shown.market, finder)
        self._met: set[object] = set()
        self._inputs = 0
        self._chance = 0.0
        self._prices: list[Evidence] = []
        self._articles: list[Evidence] = []

    def read(self, passages: list[Passage]) -> None:
        for passage in passages:
            seen = passage.role == "seen"
            self._inputs += seen
            # A number that the model said first may come back as its history, and is then no input.
            for price in self._reader.prices(passage.text):
                if seen and price[:3] not in self._met:
                    for column, time in self._behind(price.column, passage.time):
                        self._try_price(price, passage, column, time)
                self._met.add(price[:3])
            if seen and self._real.news is not None and not self._may_see_its_own:
                for _, time in self._behind(0, passage.time):
                    self._try_news(passage, time)

    def finding(self) -> Finding | None:
        if not self._inputs:
            return None
        beyond_chance = poisson_p(len(self._prices), self._chance) < _UNLIKELY
        cases = [*(self._prices if beyond_chance else []), *self._articles]
        summary = say("Real prices or news among the inputs of a run on a twin or a shuffled market.")
        return Finding("real_data", len(cases), summary, tuple(cases[:MOST_EVIDENCE]))

    def _behind(self, column: int, time: np.datetime64) -> list[tuple[int, np.datetime64]]:
        """The real stock and time that a shown one names and, on a twin, those whose bars it has."""
        named = [(self._real.columns[self._shown.symbols[column]], time)]
        if self._twin is None or self._may_see_its_own:
            return named
        day = min(int(np.searchsorted(self._shown.days, time.astype("datetime64[D]"))), len(self._shown.days) - 1)
        earlier = self._shown.days[day] - self._real.days[self._twin.real_days[day]]
        return [*named, (self._twin.real_columns[column], time - earlier)]

    def _try_price(self, price: StatedPrice, passage: Passage, column: int, time: np.datetime64) -> None:
        tolerance = 0.501 * price.step
        shown = _prices(self._shown, price.column, ("open", "high", "low", "close"), passage.time - _YEAR, passage.time)
        if not price.value > 0 or (np.abs(shown - price.value) <= tolerance).any():
            return
        if price.kind == "close":
            real = _prices(self._real, column, ("open", "close"), time - _RECENT, time)
        else:
            # A cache may hold the extreme of a later date, so any record of the year around the decision counts.
            extremes = _prices(self._real, column, (price.kind,), time - _YEAR, time + _YEAR)
            record = np.maximum if price.kind == "high" else np.minimum
            real = np.union1d(record.accumulate(extremes), record.accumulate(extremes[::-1]))
        self._chance += min(len(real) * price.step / (SPREAD[price.kind] * price.value), 1)
        if (np.abs(real - price.value) <= tolerance).any():
            text = say(
                "The decision of {decision} has {value}, a real price of {symbol} and no shown one: “{text}”",
                decision=when(passage.time),
                value=price.written,
                symbol=self._real.symbols[column],
                text=excerpt(passage.text, price.start, price.end),
            )
            self._prices.append(Evidence(passage.place(price.start), text))

    def _try_news(self, passage: Passage, time: np.datetime64) -> None:
        for title in published_by(self._real.news, time + DAY, time - _RECENT)["title"].unique():
            if len(title) >= _SHORTEST_TITLE and title not in self._met and title in passage.text:
                self._met.add(title)
                text = say(
                    "The decision of {decision} has real news: “{text}”", decision=when(passage.time), text=title
                )
                self._articles.append(Evidence(passage.place(passage.text.index(title)), text))


def _prices(
    market: Market, column: int, fields: tuple[str, ...], start: np.datetime64, end: np.datetime64
) -> np.ndarray:
    rows = market.periods(start, end)
    values = np.concatenate([getattr(market, field)[rows.start : rows.stop, column] for field in fields])
    return values[np.isfinite(values)]
