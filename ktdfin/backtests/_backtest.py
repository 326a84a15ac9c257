"""What a backtest left behind, whoever ran it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ktdfin.llm import Usage
from ktdfin.market import Market, Rules
from ktdfin.shuffling import Shuffle, Twin
from ktdfin.wording import Text, category, say

# The kind of an adjustment by which a ledger departs from its own trades.
LEDGER_BREAK = category("ledger breaks")

# What an agent chose from: the market's members as they stood each day, or a list of symbols.
Universe: TypeAlias = Literal["members"] | tuple[str, ...]


@dataclass(frozen=True)
class Caveat:
    """An assumption that the audit must act on, and not only print.

    Attributes
    ----------
    text
        What was assumed.
    remedy
        What the user can do about it.
    doubt
        The reading could be wrong in a way that changes selection, so ``memory`` and ``skill`` cannot be settled.
    voids
        The checks and metrics that mean nothing under this reading.
    on_books
        The return itself could be wrong, so ``books`` cannot pass.
    minor
        It cannot change a verdict, so only the report lists it.
    """

    text: Text
    remedy: Text = ""
    doubt: bool = True
    voids: tuple[str, ...] = ()
    on_books: bool = False
    minor: bool = False


# What a reader gathers as it goes. A result keeps the text of all notes, and the caveats apart.
Note: TypeAlias = Text | Caveat


def texts_of(notes: Iterable[Note]) -> tuple[Text, ...]:
    return tuple(note.text if isinstance(note, Caveat) else note for note in notes)


def caveats_in(notes: Iterable[Note]) -> tuple[Caveat, ...]:
    return tuple(note for note in notes if isinstance(note, Caveat))


@dataclass(frozen=True)
class Arm:
    """Where a backtest stands in an experiment. All None for one that was simply imported.

    Attributes
    ----------
    displayed
        In ``swapped``, the ticker under which each real symbol was shown.
    shift
        In ``shifted``, the trading days from the real dates to the displayed ones.
    shuffle, twin
        In ``shuffled`` and in ``twin``, the market that was shown and the real one behind it.
    models, prompts
        The models that were called, and a name for the set of prompts that they got. Both are empty where that is
        unknown. A probe speaks for the arm only if it had the same ones.
    seen_through
        How the masked model's own replies show that the mask failed. Empty if they do not.
    recording
        The folder in which the proxy recorded its calls.
    """

    mask: str | None = None
    mode: str | None = None
    window: str | None = None
    seed: int | None = None
    displayed: Mapping[str, str] = field(default_factory=dict, repr=False)
    shift: int = 0
    shuffle: Shuffle | None = field(default=None, repr=False)
    twin: Twin | None = field(default=None, repr=False)
    models: tuple[str, ...] = ()
    prompts: str = field(default="", repr=False)
    seen_through: Text = field(default="", repr=False)
    recording: Path | None = field(default=None, repr=False)

    @property
    def has_real_labels(self) -> bool:
        """Whether the agent saw the real tickers and dates over their own bars."""
        return self.mask in (None, "bright")

    @property
    def shown(self) -> Shuffle | Twin | None:
        """The market whose labels and bars do not belong together, if it ran on one."""
        return self.shuffle or self.twin


class Passage(NamedTuple):
    """Text that the agent saw or said for the decision at `time`, and the file and line that hold it.

    `time` is on the market's clock, and midnight when only the day is known. Where the text's lines are the file's own,
    `where` is the file alone and `line` is the line on which the text begins.
    """

    time: np.datetime64
    role: Literal["seen", "said"]
    text: str
    where: str
    line: int = 0

    def place(self, offset: int) -> str:
        """The file and line of a position in the text."""
        line = self.line and self.line + self.text.count("\n", 0, offset)
        return f"{self.where} line {line}" if line else self.where


class Contradiction(NamedTuple):
    """Something that a source states and its own trades deny, such as an amount or a holding.

    `worth` is the size of the difference in money, or 0 where no price is known. `in_return` says that the
    source's own return holds that money, and the books do not.
    """

    time: np.datetime64
    where: str
    text: Text
    worth: float
    in_return: bool = False


class ServingTest(NamedTuple):
    """What `verify` knows of an outside agent's look-ahead.

    Attributes
    ----------
    outcome
        ``each_day``: it was served no bar after each decision. ``unchanged`` or ``changed``: what became of its
        earlier decisions when later data were changed. ``unrepeatable``, ``sampled``, ``no_trades``,
        ``undated_request`` and ``rerun_failed``: why that test could not be made. ``other_sources``: it had data that
        ktdfin could not date. ``maybe_unpublished``: it used items that may not have been out yet. ``untimed``: its
        trades, at no open or close, depend on that day's later prices.
    cuts
        The number of days after which the bars were changed, each in a rerun of its own.
    differences
        What changed, or for ``unrepeatable`` what differed on the very same data.
    """

    outcome: str
    cuts: int = 0
    differences: tuple[Contradiction, ...] = ()


def fill_table(rows: Any = None) -> pd.DataFrame:
    """Fills in the layout of `Backtest.fills`, from columns by name or rows of dictionaries."""
    return _table(rows, symbol="", quantity=np.nan, price=np.nan, fee=0.0, leg="", where="")


def adjustment_table(rows: Any = None) -> pd.DataFrame:
    """Adjustments in the layout of `Backtest.adjustments`."""
    return _table(rows, symbol="", quantity=0.0, cash=0.0, kind="", where="")


def _table(rows: Any, **defaults: str | float) -> pd.DataFrame:
    given = pd.DataFrame(rows)
    columns: dict[str, Any] = {"time": np.asarray(given.get("time", []), "datetime64[s]")}
    for name, default in defaults.items():
        values = given[name].array if name in given else default
        columns[name] = values if isinstance(default, str) else np.broadcast_to(np.asarray(values, float), len(given))
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Fills and starting capital, with what the agent saw and said where that is known.

    Attributes
    ----------
    agent
        Backtests of one agent share a verdict.
    market
        None when no prices are at hand.
    rules
        The trading rules that the user stated, if any. A `market` carries them too.
    start, end
        The first and last day.
    cash, opening
        The cash and the shares held before the first day's open.
    paid_out
        Where there are deposits or withdrawals, `cash` holds the most that was ever paid in. This is the part of it
        that was outside the account: at first, and after each day with a transfer.
    fills
        ``time``, canonical ``symbol``, ``quantity`` (negative for a sale), ``price``, ``fee``, ``leg`` (``open``,
        ``close``, ``within``, or empty to tell from the time and price) and ``where`` (file and line), in the order
        in which they happened.
    adjustments
        Changes that are no trade, applied at the day's close: ``time``, ``symbol``, ``quantity``, ``cash``, ``kind``
        and ``where``. Attribution lists them by kind under ``other``.
    ex_dates
        Whether holdings grow by the adjustment factor on ex-dates.
    basis
        What the source gave. Unless that is ``trades``, the fills are ktdfin's own reading; ``nav`` has none.
    cash_stated
        False when the starting capital had to be inferred.
    valuations
        The account as the source states it: ``time``, ``equity`` and ``where``, and ``cash`` if given. NaN is unstated.
        ``leeway``, if given, is how far the equity may be from the close's because it was valued at another moment.
        ``price_leeway`` is the part of that which is no allowance for dividends or fees.
    contradictions
        What else the source states that its trades deny.
    partial_fills
        A row of `fills` may be only a part of an order, as in a broker's statement.
    orders
        Every order: ``time``, ``symbol``, ``side``, ``confidence``, ``reason``, the ``quantity`` filled, and a ``note``
        on why it was rejected or cut.
    steps
        Every decision: ``time``, ``reason``, ``orders``, ``failed`` (no readable action), ``tool_calls`` and
        ``bad_tool_calls``; for an imported run also ``where``. A followed run adds when it was ``decided``, in UTC,
        and whether that was ``forward``: before its bar had closed.
    ratings
        Where the source gives ratings: ``date``, ``symbol`` and ``rating``, which is None if it cannot be read.
    passages
        Yields the text seen and said, one decision after another. It reads files, so call it once.
    seen_in_full
        The passages hold everything that the agent was shown. Implied by `served`.
    quotes
        Bars that came with the source's files, beginning with those that it traded on.
    fills_at_open
        The source's own rule is to decide before, and fill at, the open of the bar that a fill is labelled with.
    valued_at
        The price of the day at which `valuations` mark the holdings.
    served
        ktdfin itself served the agent's data, which therefore held nothing from after the open that it traded at.
    outside_inputs
        Though served, it traded on something that was made elsewhere, such as another model's scores.
    model_free
        The agent is known to hold no model's memory.
    usage
        The model calls that it took, where they were recorded.
    source_metrics
        Metrics under the source system's own conventions.
    assumptions, caveats
        Every choice that the reading made, and those of them that the audit must act on.
    universe
        What the agent chose from: ``"members"``, or a list of symbols. None where that is unknown.
    """

    name: str
    agent: str
    market: Market | None
    start: np.datetime64
    end: np.datetime64
    cash: float
    fills: pd.DataFrame = field(default_factory=fill_table)
    opening: Mapping[str, float] = field(default_factory=dict)
    adjustments: pd.DataFrame = field(default_factory=adjustment_table)
    ex_dates: bool = True
    basis: Literal["trades", "holdings", "weights", "ratings", "nav"] = "trades"
    cash_stated: bool = True
    valuations: pd.DataFrame | None = None
    arm: Arm = field(default_factory=Arm)
    orders: pd.DataFrame | None = None
    steps: pd.DataFrame | None = None
    ratings: pd.DataFrame | None = None
    passages: Callable[[], Iterable[Passage]] = tuple
    served: bool = False
    model_free: bool = False
    usage: Usage | None = None
    source_metrics: Mapping[str, float | None] = field(default_factory=dict)
    remarks: tuple[Text, ...] = ()
    seen_in_full: bool = False
    quotes: tuple[Market, ...] = ()
    fills_at_open: bool = False
    valued_at: Literal["open", "close"] = "close"
    outside_inputs: bool = False
    universe: Universe | None = None
    caveats: tuple[Caveat, ...] = ()
    contradictions: tuple[Contradiction, ...] = ()
    partial_fills: bool = False
    rules: Rules | None = None
    serving_test: ServingTest | None = None
    paid_out: pd.Series | None = None

    @property
    def assumptions(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    def __repr__(self) -> str:
        return f"<Backtest {self.name}: {len(self.fills):,} fills, {self.start} to {self.end}>"

    @property
    def forward(self) -> bool:
        """Whether every decision was made before its outcome existed."""
        return self.steps is not None and "forward" in self.steps and bool(self.steps["forward"].all())

    def to_frame(self) -> pd.DataFrame:
        """The trades, as a table that `read_backtest` reads back."""
        return self.fills[["time", "symbol", "quantity", "price", "fee"]].rename(columns={"time": "date"})

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=20, index=False)


def with_notes(backtest: Backtest, *notes: Note) -> Backtest:
    """The backtest with further assumptions."""
    assumptions = (*backtest.remarks, *texts_of(notes))
    return replace(backtest, remarks=assumptions, caveats=(*backtest.caveats, *caveats_in(notes)))


def voided(backtest: Backtest) -> set[str]:
    """The checks and metrics that mean nothing under the backtest's reading."""
    return {name for caveat in backtest.caveats for name in caveat.voids}


def how_to_get_prices(backtests: Iterable[Backtest]) -> Text:
    """The advice for backtests that have no market. A reader that looked for prices leaves it as its last remedy."""
    remedies = [caveat.remedy for backtest in backtests for caveat in backtest.caveats if caveat.remedy]
    return remedies[-1] if remedies else say("Pass --market.")
