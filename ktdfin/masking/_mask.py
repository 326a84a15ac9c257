"""One episode's labels for securities and dates."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market import Market, Security, canonical_symbol

LEVELS = ("bright", "stock-blind", "date-blind", "blinded")
EXTRA_LEVELS = ("swapped", "shifted")

_ALIAS = re.compile(r"asset[_ -]?(\d{1,9})", re.IGNORECASE)
_SMALLEST_SHIFT = 21  # days
_HISTORY_SHOWN = 121  # days before the first that an agent can ask for


def seeded_order(items: Sequence[str], *key: object) -> list[int]:
    """Positions of `items` in an order that the key decides, the same on every machine and in every release."""
    prefix = "|".join(map(str, key))
    return sorted(range(len(items)), key=lambda at: hashlib.sha256(f"{prefix}|{items[at]}".encode()).digest())


def prompts_name(market: Market, harden: bool, calendar_days: bool) -> str:
    """A name for the prompts that ktdfin makes from this market, by which a probe is matched to a run."""
    fingerprint = market.cached("fingerprint", market.fingerprint)
    return f"market {fingerprint} harden {harden} calendar-days {calendar_days}"


class Mask:
    """Labels for one episode. Numbers never pass through here, so they are the same at every level.

    Parameters
    ----------
    periods
        The episode's rows of the market. The first one's day is ``day_+0``.
    seed
        With the first day, it decides the listing order, which all levels share.
    salt
        Separates the aliases of episodes that share a seed and a first day.
    calendar_days
        Count offsets in calendar days, as the paper does. Holidays then show as gaps.

    Attributes
    ----------
    order
        Market columns in the order in which they are listed.
    shown
        For each column, the security as the agent sees it. It keeps the name that it had on the first day.
    shift
        In ``shifted``, how many periods the displayed dates lie from the real ones.
    """

    def __init__(
        self, market: Market, level: str, periods: range, seed: int = 0, salt: str = "", calendar_days: bool = False
    ) -> None:
        if level not in LEVELS + EXTRA_LEVELS:
            raise UsageError(f"Unknown mask {level!r}. Use {', '.join(LEVELS + EXTRA_LEVELS)}.")
        self.market = market
        self.level = level
        self.periods = periods
        self.calendar_days = calendar_days
        self.hides_securities = level in ("stock-blind", "blinded")
        self.hides_dates = level in ("date-blind", "blinded")
        self._origin = int(market.day_of[periods.start])
        self._key = (seed, market.days[self._origin])
        self._alias_key = (*self._key, level, salt)
        self.order = np.array(seeded_order(market.symbols, "order", *self._key))
        self.shift = self._choose_shift() if level == "shifted" else 0
        self.shown = self._securities_shown()
        self.labels = tuple(security.symbol for security in self.shown)
        self._columns = {label: column for column, label in enumerate(self.labels)}

    def resolve(self, label: str) -> int | None:
        """The column behind a label as an agent may spell it. A hidden ticker resolves to nothing."""
        if label in self._columns:
            return self._columns[label]
        if self.hides_securities:
            match = _ALIAS.fullmatch(label.strip())
            return self._columns.get(_alias(int(match[1]))) if match else None
        return self._columns.get(canonical_symbol(label), self._by_name.get(label.strip()))

    def date(self, period: int) -> str:
        """The label of a period, with its time of day in a market that has several a day."""
        day, _, clock = str(self.market.times[period + self.shift]).partition("T")
        if self.hides_dates:
            day = f"day_{self._days_from_origin(period):+d}"
        return f"{day} {clock[:5]}" if self.market.intraday else day

    def _days_from_origin(self, period: int) -> int:
        day = self.market.day_of[period]
        if self.calendar_days:
            return int((self.market.days[day] - self.market.days[self._origin]).astype(int))
        return int(day - self._origin)

    def sector(self, column: int) -> str:
        """A security's industry, or an alias for it; empty when unknown."""
        if not self.hides_securities:
            return self.shown[column].industry
        return self._sector_aliases.get(self.market.securities[column].industry, "")

    @property
    def benchmark(self) -> str:
        return "benchmark" if self.hides_securities else self.market.benchmark.name

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {security.name: column for column, security in enumerate(self.shown) if security.name}

    @cached_property
    def _sector_aliases(self) -> dict[str, str]:
        names = sorted({security.industry for security in self.market.securities} - {""})
        order = seeded_order(names, "sector", *self._alias_key)
        return {names[position]: f"sector_{number:02d}" for number, position in enumerate(order, 1)}

    def _securities_shown(self) -> tuple[Security, ...]:
        if self.hides_securities:
            return self._aliased()
        securities = self._swapped() if self.level == "swapped" else self.market.securities
        first_day = self.market.days[self.market.day_of[self.periods.start + min(self.shift, 0)]]
        return tuple(security.on(first_day) for security in securities)

    def _aliased(self) -> tuple[Security, ...]:
        numbers = np.argsort(seeded_order(self.market.symbols, "alias", *self._alias_key)) + 1
        pairs = zip(numbers, self.market.securities, strict=True)
        return tuple(Security(_alias(number), board=security.board) for number, security in pairs)

    def _swapped(self) -> tuple[Security, ...]:
        """Each security under the label of the one before it in a ring of its own board."""
        securities = self.market.securities
        # Members swap with members, so that a displayed ticker has a future to compare with.
        rings: dict[tuple[str, bool], list[int]] = {}
        for column in seeded_order(self.market.symbols, "swap", *self._key):
            is_member = self.market.member[self.periods.start, column]
            rings.setdefault((securities[column].board, is_member), []).append(column)
        partner = {column: ring[at - 1] for ring in rings.values() for at, column in enumerate(ring)}
        return tuple(securities[partner[column]] for column in range(len(securities)))

    def _choose_shift(self) -> int:
        """A shift by whole days that stays inside the data and, where there is room, clear of the real window."""
        market = self.market
        periods = self.periods
        per_day = len(market.times) // len(market.days)
        with_members = np.flatnonzero(market.member.any(axis=1))
        earliest = max(with_members[0], _HISTORY_SHOWN) - periods.start
        latest = with_members[-1] + 1 - periods.stop
        shifts = np.arange(earliest, latest + 1)
        shifts = shifts[shifts % per_day == 0]
        largest = np.abs(shifts).max(initial=0)
        if largest < _SMALLEST_SHIFT * per_day:
            raise UsageError(f"{market.name} has no other dates to show for this window. Use a shorter `--window`.")
        wanted = max(len(periods), _SMALLEST_SHIFT * per_day)
        far_enough = shifts[np.abs(shifts) >= min(wanted, largest)]
        order = seeded_order([str(shift) for shift in far_enough], "shift", *self._key)
        return int(far_enough[order[0]])


def _alias(number: int) -> str:
    return f"asset_{number:04d}"
