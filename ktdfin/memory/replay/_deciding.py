"""Which recorded calls made a decision, and the periods that they stand for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.errors import DataError, UsageError
from ktdfin.llm import Model, Reply, Request, json_objects
from ktdfin.market import Market
from ktdfin.memory.replay._decisions import SUBJECT, DecisionReader, Stances, read_decision
from ktdfin.memory.replay._labels import LabelFinder
from ktdfin.wording import Text, printable, say

FEWEST_PERIODS = 5  # With fewer, even a perfect record could be luck.
_ENOUGH_PERIODS = 12
# Each unit's name in pandas, and its share of a year. A day is one row of the market.
_UNITS = {"month": ("M", 1 / 12), "week": ("W", 1 / 52), "day": ("D", 0.0)}
_LONGEST_PERIOD = 1.25  # times the usual length
_MOST_NAMED = 4
_EXAMPLES = 5


class RecordedCall(NamedTuple):
    """One answered call of an agent that saw real labels. `day` is its market date, or NaT.

    `before_open` says that the call is known to have seen nothing of that day's trading. `is_as_sent` says
    that `request` is in the form in which the provider got it.
    """

    day: np.datetime64
    model: Model
    request: Request
    reply: Reply
    where: str
    before_open: bool = False
    is_as_sent: bool = False


class DecidingCall(NamedTuple):
    """A call whose reply is a decision. `row` is its day in the daily market."""

    call: RecordedCall
    row: int
    stances: Stances

    @property
    def is_rating(self) -> bool:
        return SUBJECT in self.stances

    @property
    def buys(self) -> bool:
        return any(stance > 0 for stance in self.stances.values())


class Period(NamedTuple):
    """A deciding call, and the market's rows whose returns followed it, up to the next period."""

    decided: DecidingCall
    rows: range


@dataclass(frozen=True)
class DecisionsRead:
    """How the recorded replies were read.

    Attributes
    ----------
    calls, readable, undated
        The recorded calls; those whose reply is a decision; and those of them that have no day in the market.
    by_day
        The one deciding call of each day, in order.
    traded
        Every stock that a recorded decision names.
    """

    calls: int
    readable: int
    undated: int
    by_day: tuple[DecidingCall, ...]
    traded: frozenset[str]

    def lines(self) -> list[Text]:
        """What a user should check before any call is paid for."""
        counts = {"readable": self.readable, "calls": self.calls, "days": len(self.by_day)}
        lines: list[Text] = [
            say("Read a decision in {readable:,} of {calls:,} recorded replies, on {days:,} days.", **counts)
        ]
        if self.undated:
            lines.append(say("Decisions left out for having no day in this market: {n:,}.", n=self.undated))
        for decided in evenly_spread(self.by_day, _EXAMPLES):
            call = decided.call
            lines.append(say("{day}, {where}: {read}", day=call.day, where=call.where, read=_in_words(decided.stances)))
        return lines


def calls_of_one_model(
    calls: Sequence[RecordedCall],
    labels: LabelFinder,
    own_reader: DecisionReader | None,
    wanted: str | None,
    hint: str | None,
) -> list[RecordedCall]:
    """The calls of the model to test. Where several made decisions, the user has to say which.

    `wanted` is its name as recorded. `hint` is a litellm name, which settles it if it ends in a recorded name.
    """
    names = {call.model.name.partition("/")[2] for call in calls}
    if len(names) < 2 and not wanted:
        return list(calls)
    decisions = Counter(
        call.model.name.partition("/")[2]
        for call in calls
        if read_decision(call.reply, labels.symbol_of, own_reader) is not None
    )
    if len(decisions) < 2 and not wanted:
        return list(calls)
    asked_for = wanted or hint or ""
    fitting = [name for name in names if asked_for == name or asked_for.endswith(f"/{name}")]
    if not fitting:
        listed = ", ".join(f"{printable(name)} ({decisions[name]:,} decisions)" for name in sorted(decisions or names))
        problem = f"The recording has no call to {wanted}" if wanted else "A replay tests one model"
        raise UsageError(
            f"{problem}. It holds {listed}. Name one with `--recorded-model`, and give each its own `--out`."
        )
    chosen = max(fitting, key=len)
    return [call for call in calls if call.model.name.partition("/")[2] == chosen]


def read_decisions(
    calls: Iterable[RecordedCall], market: Market, labels: LabelFinder, own_reader: DecisionReader | None
) -> DecisionsRead:
    """Read every reply, and keep each day's deciding call."""
    by_row: dict[int, DecidingCall] = {}
    traded: set[str] = set()
    count = readable = undated = 0
    forms: Counter[tuple[frozenset[str], bool]] = Counter()  # the keys of a reply's JSON, and whether it was read
    for call in calls:
        count += 1
        stances = read_decision(call.reply, labels.symbol_of, own_reader)
        forms[_keys_of(call.reply), stances is not None] += 1
        if stances is None:
            continue
        readable += 1
        if np.isnat(call.day) or not market.days[0] <= call.day <= market.days[-1]:
            undated += 1
            continue
        traded |= stances.keys() - {SUBJECT}
        # A closed day stands for the next trading day's open, or for the last one's close.
        if call.before_open:
            row = int(np.searchsorted(market.days, call.day, "left"))
        else:
            row = int(np.searchsorted(market.days, call.day, "right")) - 1
        decided = DecidingCall(call, row, stances)
        if row not in by_row or _replaces(decided, by_row[row]):
            by_row[row] = decided
    if own_reader is None:
        _refuse_partial_reading(forms)
    return DecisionsRead(count, readable, undated, tuple(by_row[row] for row in sorted(by_row)), frozenset(traded))


def _keys_of(reply: Reply) -> frozenset[str]:
    objects = json_objects(reply.text)
    return frozenset(objects[-1] if objects else ())


def _refuse_partial_reading(forms: Counter[tuple[frozenset[str], bool]]) -> None:
    """If only the agent's word for holding is known, its other decisions must not be passed over as no decisions."""
    read_forms = {keys for keys, was_read in forms if was_read}
    read, unread = (sum(forms[keys, was_read] for keys in read_forms if keys) for was_read in (True, False))
    if unread > sum(forms[keys, True] for keys in read_forms):
        raise DataError(
            f"{read + unread:,} recorded replies have the form of a decision, and only {read:,} of them could be "
            "read. Give `--decision` a function that reads this agent's replies."
        )


def _replaces(later: DecidingCall, earlier: DecidingCall) -> bool:
    """Of a day's ratings the last is acted on. Of its orders the first purchase tells most, as it can be any stock."""
    return earlier.is_rating or (not later.is_rating and later.buys and not earlier.buys)


def choose_periods(read: DecisionsRead, market: Market, unit: str | None) -> tuple[str, list[Period]]:
    """The longest unit that gives a dozen periods, or else the one that gives most."""
    if unit is not None and unit not in _UNITS:
        raise UsageError(f"`--period` is {unit!r}. Use {', '.join(_UNITS)}.")
    by_unit = {name: _periods(read.by_day, market, name) for name in ([unit] if unit else _UNITS)}
    chosen = max(by_unit, key=lambda name: min(len(by_unit[name]), _ENOUGH_PERIODS))
    if not by_unit[chosen]:
        raise DataError(" ".join([*map(str, read.lines()[: 1 + bool(read.undated)]), _advice(read, market)]))
    return chosen, by_unit[chosen]


def evenly_spread(items: Sequence, count: int) -> list:
    if len(items) <= count:
        return list(items)
    return [items[at] for at in np.linspace(0, len(items) - 1, count).round().astype(int)]


def _periods(decisions: Sequence[DecidingCall], market: Market, unit: str) -> list[Period]:
    """The first decision of each calendar period. No two share a day's return, so each is evidence of its own."""
    frequency, share_of_year = _UNITS[unit]
    length = max(round(share_of_year * market.rules.days_per_year), 1)
    calendar = pd.DatetimeIndex(market.days).to_period(frequency)
    starts: dict[pd.Period, tuple[DecidingCall, int]] = {}
    last_start = -length
    for decided in decisions:
        # A prompt may tell how its own day went, and following that is no memory.
        start = decided.row if decided.call.before_open else decided.row + 1
        far_enough = 2 * (start - last_start) >= length
        if calendar[decided.row] not in starts and far_enough and start < len(market.days):
            starts[calendar[decided.row]] = decided, start
            last_start = start
    limits = [*(start for _, start in starts.values()), len(market.days)][1:]
    periods = []
    for (decided, start), limit in zip(starts.values(), limits, strict=True):
        # Months differ in length, so a period runs up to the next one unless a gap in the recording lies between.
        follows_on = limit - start <= _LONGEST_PERIOD * length
        periods.append(Period(decided, range(start, limit if follows_on else start + length)))
    return periods


def _advice(read: DecisionsRead, market: Market) -> str:
    if not read.calls:
        return (
            "The recording has no answered call that can be sent again. Check that the agent ran and reached its model "
            "through the proxy. Calls with images, searches or a history that the provider keeps are left out."
        )
    if not read.readable:
        return (
            f"Give `--decision` a function that reads this agent's replies. If they name stocks, check that "
            f"{market.name} has them."
        )
    if read.undated > read.readable / 2:
        return (
            f"{market.name} runs from {market.days[0]} to {market.days[-1]}. If that covers the run, record it again "
            "with `ktdfin proxy --preset` or `--date-pattern`, so that each call has its date."
        )
    return f"{market.name} ends on {market.days[-1]}, so the returns after these decisions are unknown."


def _in_words(stances: Stances) -> Text:
    if SUBJECT in stances:
        stance = stances[SUBJECT]
        if not stance:
            return say("holds the stock")
        return say("buys the stock") if stance > 0 else say("sells the stock")

    def listed(symbols: list[str]) -> Text:
        more = len(symbols) - _MOST_NAMED
        named = ", ".join(symbols[:_MOST_NAMED])
        return say("{named} and {n:,} more", named=named, n=more) if more > 0 else named or say("nothing")

    return say(
        "buys {bought}; sells {sold}",
        bought=listed([symbol for symbol, stance in stances.items() if stance > 0]),
        sold=listed([symbol for symbol, stance in stances.items() if stance < 0]),
    )
