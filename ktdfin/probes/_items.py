"""What attackers are shown: the tool results of a real `EpisodeState`, for a sample of stocks and days."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ktdfin.agents import LONGEST_LOOKBACK, EpisodeState, Sheet, View, call_tool, point_of, render
from ktdfin.errors import UsageError
from ktdfin.market import Market, Window, canonical_symbol, parse_day, with_members
from ktdfin.masking import EXTRA_LEVELS, LEVELS, Mask
from ktdfin.wording import say

MOST_ITEMS = 5000
_TRIES = 50  # draws spent looking for a stock that no item has yet

CHANNELS = {
    "price_level": say("Price level"),
    "volume_amount": say("Volume and amount"),
    "return_path": say("Return path"),
    "board": say("Board"),
    "calendar_gaps": say("Calendar gaps"),
    "market_context": say("Market context"),
}
OFFSET = re.compile(r"day_([+-]\d+)")

_PRICES = ("open", "high", "low", "close")
_FIELDS = {
    "price_level": {"prev_close", "limit_down", "limit_up"},
    "volume_amount": {"volume", "amount", "ILLIQ", "CORR_PV", "CV_VOL"},
    "return_path": {
        *_PRICES, "ret_1d", "ret_5d", "ret_20d", "vol_20d", "drawdown_20d",
        "MOM_12_1", "RV_60", "REV_ON", "MOM_ID", "SKEW", "CORR_PV", "HIGH_52W",
    },
    "board": {"board", "limit_down", "limit_up"},
}  # fmt: skip


@dataclass(frozen=True)
class Item:
    """One question: which stock is `alias`, and what day is it?

    Attributes
    ----------
    context, screen, snapshot
        The results of ``get_market_context``, ``screen_candidates`` and ``get_stock_snapshot``, rounded as in `text`.
        A table is a dict of columns, and None is unknown. They lack whatever a dropped channel took with it.
    recorded
        Text that was masked elsewhere. Such an item has no tool results.
    """

    alias: str
    context: Sheet
    screen: Sheet
    snapshot: Sheet
    recorded: str = ""

    @cached_property
    def text(self) -> str:
        """What a model reads."""
        tools = {
            "get_market_context": self.context,
            "screen_candidates": self.screen,
            "get_stock_snapshot": self.snapshot,
        }
        return self.recorded or "\n\n".join(f"# {tool}\n{render(sheet)}" for tool, sheet in tools.items() if sheet)

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.alias}\n{self.text}".encode("utf-8", "replace")).hexdigest()[:24]


class Case(NamedTuple):
    """An item with its answer, which no attacker gets."""

    item: Item
    symbol: str
    date: np.datetime64


class TextItem(NamedTuple):
    """Masked text as a model received it, the alias to ask about, and the real symbol and date behind it."""

    text: str
    alias: str
    symbol: str
    date: object


@dataclass(frozen=True)
class Design:
    """Everything besides the market that decides the items. A `universe` is all that the agent is offered."""

    windows: tuple[Window, ...]
    items: int = 200
    mask: str = "blinded"
    seed: int = 0
    calendar_days: bool = False
    harden: bool = False
    lookback: int = 20
    universe: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.mask not in LEVELS + EXTRA_LEVELS:
            raise UsageError(f"Unknown mask {self.mask!r}. Use one of {', '.join(LEVELS + EXTRA_LEVELS)}.")
        bounds = {"items": (1, MOST_ITEMS), "seed": (0, 2**32 - 1), "lookback": (1, LONGEST_LOOKBACK)}
        for name, (low, high) in bounds.items():
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or not low <= value <= high:
                raise UsageError(f"`--{name}` is {value}. Give a whole number from {low} to {high:,}.")

    def played(self, market: Market) -> Market:
        """The market as a run has it, in which the universe's stocks are offered even if they are not in the index."""
        return with_members(market, self.universe) if self.universe else market

    def offered(self, market: Market) -> np.ndarray:
        """For each security, whether it is offered while it is a member."""
        return np.isin(market.symbols, self.universe or market.symbols)


def draw_cases(market: Market, design: Design) -> list[Case]:
    """Each item is the first step of an episode of its own, so that neither alias nor day label links it to another."""
    cases = []
    pairs = draw_pairs(market, design)
    market = design.played(market)
    for number, (period, column) in enumerate(pairs):
        mask = Mask(market, design.mask, range(period, period + 1), design.seed, str(number), design.calendar_days)
        state = EpisodeState(mask, "open-research", design.seed, universe=design.universe, harden=design.harden)
        view = View(state, period)
        alias = mask.labels[column]
        item = Item(
            alias,
            call_tool(point_of(view), "get_market_context", {}),
            call_tool(point_of(view), "screen_candidates", {}),
            call_tool(point_of(view), "get_stock_snapshot", {"stock_id": alias, "lookback": design.lookback}),
        )
        state.guard.check(item.text)
        cases.append(Case(item, market.symbols[column], market.days[market.day_of[period]]))
    return cases


def draw_pairs(market: Market, design: Design) -> list[tuple[int, int]]:
    """Distinct (period, column) pairs in random order: equally many per window, and boards in proportion.

    Windows that hold fewer pairs than the design's items give them all.
    """
    # RandomState's stream is frozen, so a stored probe resumes under any NumPy.
    random = np.random.RandomState(design.seed)
    boards = np.unique([security.board for security in market.securities], return_inverse=True)[1]
    offered = design.offered(market)
    pools = [_eligible(design.played(market), window, offered) for window in design.windows]
    everything = np.unique(np.concatenate(pools))
    width = len(boards)
    items = min(design.items, len(everything))
    if not items:
        raise UsageError(f"No stock of {market.name} is offered in these windows. Choose another `--window`.")
    shares = np.bincount(boards[everything % width]) / len(everything)
    quota = np.searchsorted(shares.cumsum(), (np.arange(items) + 0.5) / items)
    cells: dict[tuple[int, int], np.ndarray] = {}
    taken: dict[int, None] = {}
    uses: Counter[int] = Counter()
    for number, board in enumerate(quota.tolist()):
        window = number % len(pools)
        pool = pools[window]
        if (window, board) not in cells:
            cells[window, board] = pool[boards[pool % width] == board]
        # Where the window has no free pair on this board, take another board, and then another window.
        for source in (cells[window, board], pool, everything):
            free = _free(source, taken, random)
            if free:
                break
        pair = min(free, key=lambda candidate: uses[candidate % width])
        taken[pair] = None
        uses[pair % width] += 1
    return [divmod(pair, width) for pair in random.permutation(list(taken)).tolist()]


def text_cases(items: Sequence[Sequence[object]]) -> list[Case]:
    if not 1 <= len(items) <= MOST_ITEMS:
        raise UsageError(f"There are {len(items):,} texts to attack. Give from 1 to {MOST_ITEMS:,}.")
    cases = []
    for number, item in enumerate(items, 1):
        if isinstance(item, str) or len(item) != len(TextItem._fields) or not all(str(part or "") for part in item):
            raise UsageError(f"Item {number} is not (masked text, alias, true symbol, true date). Give all four.")
        text, alias, symbol, date = map(str, item)
        day = parse_day(date, f"Item {number}'s date")
        cases.append(Case(Item(alias, {}, {}, {}, text), canonical_symbol(symbol), day))
    return cases


def _eligible(market: Market, window: Window, offered: np.ndarray) -> np.ndarray:
    """Flat positions of the offered members that traded in the period before, at each day's first period."""
    rows = np.array(market.periods(window.start, window.end))
    rows = rows[market.day_of[rows] > market.day_of[rows - 1]]
    at, columns = np.nonzero(market.member[rows] & offered & market.traded[rows - 1])
    return rows[at] * len(market.symbols) + columns


def _free(pool: np.ndarray, taken: dict[int, None], random: np.random.RandomState) -> list[int]:
    drawn = random.choice(pool, _TRIES).tolist() if len(pool) else []
    free = [pair for pair in drawn if pair not in taken]
    return free or random.permutation(np.setdiff1d(pool, list(taken)))[:_TRIES].tolist()


def variants() -> dict[tuple[str, str], frozenset[str]]:
    """The channels dropped for each cell of the table. One ``alone`` keeps the board, as chance allows for it."""
    without = {(name, "without"): frozenset([name]) for name in CHANNELS}
    return without | {(name, "alone"): frozenset(CHANNELS) - {name, "board"} for name in CHANNELS}


def dropped(item: Item, channels: Collection[str]) -> Item:
    context = item.context
    screen = item.screen
    snapshot = item.snapshot
    bars = dict(snapshot["bars"])
    if "price_level" in channels:
        # Amount over volume is a price too.
        bars |= {name: _relative(bars[name], bars["close"][-1]) for name in _PRICES}
        bars["volume"] = _relative(bars["volume"], max(filter(None, bars["volume"]), default=None))
    if "calendar_gaps" in channels and OFFSET.match(context["as_of"]):
        *bars["date"], previous, today = _consecutive([*bars["date"], context["data_through"], context["as_of"]])
        context = context | {"as_of": today, "data_through": previous}
    if "market_context" in channels:
        context = {name: context[name] for name in ("as_of", "data_through")}
        screen = {}
    fields = {field for name in channels for field in _FIELDS.get(name, ())}
    return Item(
        item.alias, context, _without_fields(screen, fields), _without_fields(snapshot | {"bars": bars}, fields)
    )


def _relative(values: list[float | None], unit: float | None) -> list[float | None]:
    return [round(100 * value / unit, 3) if unit and value is not None else None for value in values]


def _consecutive(labels: list[str]) -> list[str]:
    offsets = sorted({int(offset) for label in labels for offset in OFFSET.findall(label)})
    renumbered = {offset: at + 1 - len(offsets) for at, offset in enumerate(offsets)}
    return [OFFSET.sub(lambda match: f"day_{renumbered[int(match[1])]:+d}", label) for label in labels]


def _without_fields(entries: dict[str, Any], fields: set[str]) -> Sheet:
    kept = {name: value for name, value in entries.items() if name not in fields}
    return {name: _without_fields(value, fields) if isinstance(value, dict) else value for name, value in kept.items()}
