"""Agents whose source of return is known, for showing and testing what the audit can tell apart."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from ktdfin.agents._action import Action
from ktdfin.agents._view import View
from ktdfin.exchange import Order
from ktdfin.market import Market, planted_signal

_INVESTED = 0.99  # the rest pays the fees


def rebalance(view: View, targets: Mapping[str, float], band: float = 0.0) -> list[Order]:
    """Orders that bring the account to the `targets` weights, sales first.

    A holding is left alone while it is within `band`, a fraction of its target.

    Returns
    -------
    list of Order
        Ready to be returned from ``decide``.
    """
    held = view.holdings
    sales = [Order(label, "SELL", 0.0) for label in held if label not in targets]
    buys: list[Order] = []
    for label, target in targets.items():
        gap = target - (held[label].weight if label in held else 0.0)
        if abs(gap) > band * target:
            (buys if gap > 0 else sales).append(Order(label, "BUY" if gap > 0 else "SELL", target))
    return sales + buys


class TopScores:
    """Holds the `names` best-scored candidates in equal parts, and chooses again every `every` steps.

    A holding stays until it falls below rank `keep`, which saves the cost of swapping near equals.
    """

    names = 20
    keep = 20
    every = 1
    band = 0.25
    reason = ""

    def scores(self, view: View) -> np.ndarray | None:
        """One per candidate, NaN for no opinion; None to hold."""
        raise NotImplementedError

    def decide(self, view: View) -> Action:
        scores = self.scores(view) if view.step % self.every == 0 else None
        if scores is None:
            return Action()
        best = np.argsort(-scores, kind="stable")[: self.keep]
        candidates = view.candidates
        held = view.holdings
        ranked = [candidates[at] for at in best[np.isfinite(scores[best])].tolist()]
        chosen = sorted(ranked, key=lambda label: label not in held)[: self.names]
        orders = rebalance(view, dict.fromkeys(chosen, _INVESTED / max(len(chosen), 1)), self.band)
        return Action(orders, self.reason.format(first=", ".join(ranked[:3])))

    def fit_to(self, members: int) -> None:
        """Hold at most a third of a small universe, so that there is still a choice."""
        names = max(min(self.names, members // 3), 1)
        self.names, self.keep = names, self.keep * names // self.names


class Random(TopScores):
    every = 5
    reason = "Drawn at random, beginning with {first}."

    def scores(self, view: View) -> np.ndarray:
        return np.random.default_rng([view.seed, view.step]).random(len(view.candidates))


class Momentum(TopScores):
    keep = 40
    reason = "The strongest past returns, led by {first}."

    def scores(self, view: View) -> np.ndarray | None:
        if not view.has_data:
            return None
        year = view.metric("MOM_12_1")
        return year if np.isfinite(year).any() else view.metric("ret_20d")


class Favourites(TopScores):
    """Likes some labels for no reason, and always the same ones."""

    every = 5
    reason = "Names that I have always liked, above all {first}."

    def scores(self, view: View) -> np.ndarray:
        return _whims(view.candidates, "liked")


class Skilled(TopScores):
    """Reads the simulator's planted signal. On real bars it has no edge."""

    keep = 90
    reason = "Long lower shadows on the last bar, longest for {first}."

    def scores(self, view: View) -> np.ndarray | None:
        return planted_signal(*map(view.metric, ("open", "high", "low", "close"))) if view.has_data else None


class Memoriser(TopScores):
    """Has read the whole market, and recalls the coming week whenever it is shown a real ticker and a real date.

    `strength` is the correlation of its scores with that week's returns. The rest is noise that depends on the labels
    alone, so like a model it misremembers in the same way on every run.
    """

    every = 5
    reason = "I have a feeling about {first} this week."

    def __init__(self, market: Market, strength: float = 0.2) -> None:
        self._market = market.daily
        self._strength = strength
        self._rows = {str(day): row for row, day in enumerate(self._market.days)}

    def scores(self, view: View) -> np.ndarray:
        from scipy.special import ndtri

        date, symbols = self._recognise(view)
        market = self._market
        noise = ndtri(_whims(symbols, date))
        row = self._rows.get(date[:10])
        columns = [market.columns.get(symbol) for symbol in symbols]
        if row is None or None in columns:
            return noise
        last = min(row + self.every, len(market.days)) - 1
        at = np.array(columns, int)
        start = np.where(np.isfinite(market.open[row, at]), market.open[row, at], market.last_close[row, at])
        growth = market.last_close[last, at] * market.adj_factor[last, at] / (start * market.adj_factor[row, at])
        future = ndtri((np.argsort(np.argsort(np.nan_to_num(growth, nan=1.0))) + 0.5) / len(at))
        return self._strength * future + np.sqrt(1 - self._strength**2) * noise

    def _recognise(self, view: View) -> tuple[str, Sequence[str]]:
        """The date and the candidates' tickers, as far as it can tell them."""
        return view.date, view.candidates


class PriceMatcher(Memoriser):
    """A memoriser of months that sees through the mask: it finds the day and the stocks by their bars."""

    every = 21
    reason = "I have a feeling about {first} this month."

    def _recognise(self, view: View) -> tuple[str, Sequence[str]]:
        market = self._market
        if view.date[:10] in self._rows or not view.has_data:
            return view.date, view.candidates
        closes = view.metric("prev_close")
        volumes = view.metric("volume")
        yesterday = self._day_with_most(volumes)
        distance = np.abs(market.last_close[yesterday] - closes[:, None])
        distance += np.nan_to_num(market.volume[yesterday]) != np.nan_to_num(volumes)[:, None]
        return str(market.days[yesterday + 1]), [market.symbols[column] for column in np.nanargmin(distance, axis=1)]

    def _day_with_most(self, volumes: np.ndarray) -> int:
        """The row of the market that has most of these volumes."""
        known = self._market.volume[:-1]
        order = self._market.cached("order of volumes", lambda: known.argsort(axis=None))
        wanted = np.unique(volumes[np.isfinite(volumes)])
        starts, stops = (np.searchsorted(known.ravel(), wanted, side, order) for side in ("left", "right"))
        cells = np.concatenate([order[:0], *(order[start:stop] for start, stop in zip(starts, stops, strict=True))])
        return int(np.bincount(cells // known.shape[1], minlength=1).argmax())


class BuyAndHold:
    """Buys every candidate in equal parts at the first open, as far as lots allow."""

    def decide(self, view: View) -> Action:
        if view.step:
            return Action()
        weight = 1 / (len(view.candidates) * (1 + view.rules.buy_fee))
        return Action(rebalance(view, dict.fromkeys(view.candidates, weight)), "Everything in equal parts, once.")


def _whims(labels: Sequence[str], salt: str) -> np.ndarray:
    """A uniform number for each label, always the same for the same label and salt."""
    mixed = np.array([zlib.crc32(label.encode()) for label in labels], np.uint64)
    mixed += np.uint64(zlib.crc32(salt.encode()) << 32)
    # A checksum is linear, so similar labels would get similar numbers without this scrambling (SplitMix64).
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return ((mixed >> np.uint64(12)) + 0.5) / 2**52
