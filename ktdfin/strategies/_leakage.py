"""The fifth gate: what do the orders depend on, besides the bars so far?"""

import hashlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ktdfin.strategies._bars import StrategyFeed
from ktdfin.strategies._results import Dependence, Gate, Observation, Suspect
from ktdfin.strategies._sandbox import Child, PlacedOrder, StrategyRun
from ktdfin.wording import Text, say

_CLOSER_LOOK = 8  # times as many order days are cut once anything hints at a read of later bars
_TOTAL_TIME = 30  # times the limit of one run
_MOST_UNUSABLE = 4  # altered runs that cannot start, after which no more are tried
_PRICE_SCALE = 8.0
_DROPPED_BARS = 11  # a prime, so that it is a whole number of hardly any cycle
_LONGEST_WARM_UP = 300  # bars, for a strategy that counts its own


class _Undecided(Exception):
    """The gate cannot be decided. `gate` says why."""

    def __init__(self, summary: Text, kind: str) -> None:
        super().__init__(summary)
        self.gate = Gate(None, summary, kind)


class _Change(NamedTuple):
    """The first bar at which two runs differ, and each one's order there if it is an order that differs."""

    bar: int
    before: PlacedOrder | None = None
    after: PlacedOrder | None = None


@dataclass
class Leakage:
    """The gate for one strategy. `real` is its run on `bars`, and `hinted` says that its code looks like a peek."""

    child: Child
    bars: StrategyFeed
    real: StrategyRun
    code: str
    most_cuts: int
    hinted: bool
    leaks: list[Observation] = field(default_factory=list)
    warnings: list[Observation] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    cuts: int = 0
    undecided: Text = ""

    def decide(self) -> Gate:
        self._deadline = time.monotonic() + _TOTAL_TIME * self.child.sandbox.seconds
        self._random = np.random.default_rng(list(hashlib.sha256(self.code.encode("utf-8", "replace")).digest()))
        try:
            self._require_repeatable(self.bars.job(), self.real)
            self._test_name_and_dates()
            self._test_level_and_bar_count()
            self._test_future()
        except _Undecided as stop:
            self.undecided = stop.gate.summary
            if stop.gate.kind == "not_repeatable":
                self.leaks.clear()
                self.warnings.clear()
            if not self.leaks:
                return stop.gate
        if self.leaks:
            self.leaks.sort(key=lambda leak: leak.kind not in ("future", "same_bar"))
            return Gate(False, self.leaks[0].summary, self.leaks[0].kind)
        return Gate(
            True,
            say(
                "The orders stayed the same under another name, 28 years on, and with the future altered after "
                "{cuts:,} of {bars:,} bars.",
                cuts=self.cuts,
                bars=len(self.bars),
            ),
        )

    def _run(self, job: dict[str, Any]) -> StrategyRun:
        if time.monotonic() > self._deadline:
            slow = say("The strategy is too slow for all the altered runs. Raise --time-limit, or lower --cuts.")
            raise _Undecided(slow, "too_slow")
        return self.child.run(job)

    def _completed(self, job: dict[str, Any]) -> StrategyRun:
        """A run that no limit ended, so that what it lacks is the strategy's doing."""
        run = self._run(job)
        if run.failure and run.failure.kind not in ("error", "no_strategy"):
            stopped = say("An altered run hit a limit or crashed, so it cannot be compared with the real one.")
            raise _Undecided(stopped, "altered_run_failed")
        return run

    def _require_repeatable(self, job: dict[str, Any], first: StrategyRun) -> None:
        change = _first_change(first, self._completed(job), len(self.bars))
        if change:
            unstable = say(
                "Two seeded runs on the same bars differ on {date}, so a change cannot be traced to its cause.",
                date=self.bars.when(change.bar),
            )
            raise _Undecided(unstable, "not_repeatable")

    def _record_leak(
        self, kind: Dependence, cause: Text, change: _Change, job: dict[str, Any], run: StrategyRun
    ) -> None:
        # Chance that seldom matters can survive the first two runs, and must not be taken for a leak.
        self._require_repeatable(job, run)
        self._require_repeatable(self.bars.job(), self.real)
        date = self.bars.when(change.bar)
        effect = say(
            "On {date}, {before} became {after}.",
            date=date,
            before=_described(change.before),
            after=_described(change.after),
        )
        if not change.before and not change.after:
            effect = say("On {date}, an order was filled or cancelled differently.", date=date)
        self.leaks.append(Observation(kind, say("{cause} {effect}", cause=cause, effect=effect), date))

    def _test_name_and_dates(self) -> None:
        other = self.bars.renamed()
        tests: list[tuple[Dependence, StrategyFeed, Text]] = [
            ("calendar", self.bars.moved(), say("The orders change when the calendar moves by 28 years.")),
            ("symbol", other, say("The orders change when the security is renamed {name}.", name=other.name)),
        ]
        for kind, bars, cause in tests:
            job = bars.job()
            run = self._completed(job)
            change = _first_change(self.real, run, len(bars))
            if change:
                self._record_leak(kind, cause, change, job, run)

    def _test_level_and_bar_count(self) -> None:
        """Honest rules may depend on either, so these give warnings and fail nothing."""
        for scale in (_PRICE_SCALE, 1 / _PRICE_SCALE):
            rescaled = self._run(self.bars.scaled(scale).job())
            bar = _first_other_side(self.real, rescaled)
            if bar is not None:
                level = say(
                    "The orders depend on the price level: with prices and cash times {scale:g} they differ from "
                    "{date} on. A level can be a remembered one.",
                    scale=scale,
                    date=self.bars.when(bar),
                )
                self.warnings.append(Observation("price_level", level, self.bars.when(bar)))
                break
        settled = _DROPPED_BARS + max(3 * self.real.warm_up, min(len(self.bars) // 3, _LONGEST_WARM_UP))
        if settled < len(self.bars):
            late = self._run(self.bars.without_first(_DROPPED_BARS).job())
            bar = _first_other_side(self.real, late, _DROPPED_BARS, settled)
            if bar is not None:
                count = say(
                    "The orders depend on the count of bars: started {count} bars later, they still differ on {date}. "
                    "A fixed rhythm does that, and so does a count that stands in for a date.",
                    count=_DROPPED_BARS,
                    date=self.bars.when(bar),
                )
                self.warnings.append(Observation("bar_count", count, self.bars.when(bar)))

    def _test_future(self) -> None:
        cuts = self._choose_cuts()
        # A new sandbox and rising cuts: no run has been shown a real bar beyond its own cut, so whatever an earlier
        # run managed to leave behind holds no future.
        self.child.stop()
        unusable: list[str] = []
        for cut, same_bar in cuts:
            if len(unusable) >= _MOST_UNUSABLE:
                break
            self.cuts += not same_bar
            for direction in (1, -1):
                job = self.bars.with_future(cut, direction, same_bar).job(cut)
                run = self._completed(job)
                if run.failure and run.reached < 0 and not same_bar:
                    job = self.bars.with_future_scaled(cut, direction).job(cut)
                    run = self._completed(job)
                    self.child.stop()  # It has seen the shape of the real future.
                if run.failure and run.reached < 0:
                    unusable.append(run.failure.exception)
                    continue
                change = self._withdrawn(run, cut) if same_bar else _first_change(self.real, run, cut)
                if change:
                    self._record_leak(*self._cause(cut, direction, same_bar), change, job, run)
                    return
        if unusable:
            failed = say(
                "With altered later bars it fails before its first bar ({error}), so its orders cannot be compared.",
                error=unusable[0],
            )
            raise _Undecided(failed, "altered_run_failed")
        filled_at_once = self._same_bar_orders()
        if filled_at_once:
            date = self.bars.when(min(filled_at_once))
            filled = say("Orders fill on the bar in which they are placed, first on {date}.", date=date)
            self.warnings.append(Observation("same_bar", filled, date))

    def _cause(self, cut: int, direction: int, same_bar: bool) -> tuple[Dependence, Text]:
        date = self.bars.when(cut)
        if same_bar:
            return "same_bar", say("An order is decided on a bar's close and filled at a price of that same bar.")
        if direction > 0:
            return "future", say("Earlier orders change when the bars after {date} rise.", date=date)
        return "future", say("Earlier orders change when the bars after {date} fall.", date=date)

    def _choose_cuts(self) -> list[tuple[int, bool]]:
        """Bars to cut after, in rising order, each with whether the cut is at its open instead."""
        last = len(self.bars) - 1
        pointed, closer = self._scout()
        days = sorted({order.bar for order in self.real.orders} | {cancel.bar for cancel in self.real.cancels})
        quiet = sorted(set(range(last)) - set(days))
        at_orders = max(math.ceil(self.most_cuts * 2 / 3), self.most_cuts - len(quiet))
        ordered = days[:1] + self._sample(days[1:], at_orders * (_CLOSER_LOOK if closer else 1) - 1)
        others = self._sample(quiet, self.most_cuts - min(len(days), at_orders))
        early = self._sample(sorted(self._same_bar_orders()), at_orders)
        cuts = {(bar, False) for bar in (*pointed, *ordered, *others) if 0 <= bar < last}
        cuts |= {(bar, True) for bar in early}
        return sorted(cuts, key=lambda cut: (cut[0], not cut[1]))

    def _scout(self) -> tuple[list[int], bool]:
        """Bars at which a peek seems to matter, and whether anything hints at one. Three runs try every bar at once."""
        pointed: list[int] = []
        jobs = self.bars.job(scout=1), self.bars.job(scout=-1), self.bars.job(preload=False)
        for run in map(self._run, jobs):
            read = sorted({later.bar for later in run.reads})
            pointed += self._sample(read, self.most_cuts // 4)
            change = _first_change(self.real, run, len(self.bars))
            if change:
                pointed += [change.bar, change.bar - 1, *[bar for bar in read if bar < change.bar][-1:]]
            for line, wrapped in dict.fromkeys((later.line, later.wrapped) for later in run.reads):
                reason = say("It was seen to read a later bar.")
                if wrapped:
                    reason = say("An index before the first bar wraps round to the end of the data.")
                self.suspects.append(Suspect(line, "future", reason))
        return pointed, self.hinted or bool(pointed)

    def _sample(self, bars: Sequence[int], count: int) -> list[int]:
        """One from each of `count` equal stretches, so that no part of the history goes untried."""
        if count <= 0:
            return []
        if len(bars) <= count:
            return list(bars)
        return [int(self._random.choice(part)) for part in np.array_split(np.array(bars), count)]

    def _same_bar_orders(self) -> dict[int, list[tuple[PlacedOrder, bool]]]:
        """By bar, the orders filled on the bar that placed them, each with whether that was at its close."""
        found: dict[int, list[tuple[PlacedOrder, bool]]] = {}
        for fill in self.real.fills:
            order = self.real.orders[fill.order]
            if fill.bar <= order.bar:
                found.setdefault(order.bar, []).append((order, fill.during > order.bar))
        return found

    def _withdrawn(self, run: StrategyRun, bar: int) -> _Change | None:
        """An order filled on `bar` that is gone once the rest of that bar is altered. It may be sized by its price."""
        placed = [order for order in run.orders if order.bar == bar]
        for order, at_close in self._same_bar_orders()[bar]:
            if not any(other.size * order.size > 0 if at_close else _same(order, other) for other in placed):
                return _Change(bar, order, next(iter(placed), None))
        return None


def _first_change(real: StrategyRun, other: StrategyRun, until: int) -> _Change | None:
    return min(_changes(real, other, until), key=lambda change: change.bar, default=None)


def _changes(real: StrategyRun, other: StrategyRun, until: int) -> Iterator[_Change]:
    """The first difference in orders, in cancellations and in fills. Each of those begins with its bar."""
    for part in ("orders", "cancels", "fills"):
        real_events = [event for event in getattr(real, part) if event[0] <= until]
        other_events = [event for event in getattr(other, part) if event[0] <= until]
        for pair in zip_longest(real_events, other_events):
            if _same(*pair):
                continue
            bar = min(event[0] for event in pair if event)
            if part == "orders":
                yield _Change(bar, *(order if order and order.bar == bar else None for order in pair))
            else:
                yield _Change(bar)
            break


def _same(one: Any, other: Any) -> bool:
    if one == other:
        return True
    if isinstance(one, tuple) and isinstance(other, tuple):
        return all(map(_same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9) or (math.isnan(one) and math.isnan(other))
    return False


def _first_other_side(real: StrategyRun, other: StrategyRun, offset: int = 0, since: int = 0) -> int | None:
    """The first bar from `since` on at which only one run buys, or only one sells. `other` began `offset` bars late."""
    if other.failure:
        return None
    real_sides = {(order.bar, order.size > 0) for order in real.orders}
    other_sides = {(order.bar + offset, order.size > 0) for order in other.orders}
    return min((bar for bar, _ in real_sides ^ other_sides if bar >= since), default=None)


def _described(order: PlacedOrder | None) -> Text:
    if order is None:
        return say("no order")
    size = f"{abs(order.size):,.10g}"
    price = order.terms[0]
    if price and order.size > 0:
        return say("a buy of {size} at {price:,.6g}", size=size, price=price)
    if price:
        return say("a sale of {size} at {price:,.6g}", size=size, price=price)
    return say("a buy of {size}", size=size) if order.size > 0 else say("a sale of {size}", size=size)
