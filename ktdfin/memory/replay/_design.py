"""What a replay sends, and what its replies are scored by. It is stored as ``design.json``."""

from dataclasses import dataclass, field

from ktdfin.llm import Model, Request


@dataclass(frozen=True)
class ReplayCall:
    """One request. `subject` is the label of a prompt about one stock, and `where` the recorded call behind it."""

    request: Request
    subject: str
    where: str
    reply_tokens: int


@dataclass(frozen=True)
class ShownLabel:
    """A ticker, the number of the call that shows it, and the return that followed."""

    symbol: str
    call: int
    future_return: float


@dataclass(frozen=True)
class LabelPair:
    """`gap` is the winner's lead over the loser, in normal scores of the period's returns.

    `test` is ``tickers``, or ``month`` for a pair that is judged by itself on a month's specific returns.
    """

    day: str
    winner: ShownLabel
    loser: ShownLabel
    gap: float
    test: str


@dataclass(frozen=True)
class ShownDate:
    """A date that one call shows, and what the index returned in the period after it."""

    day: str
    call: int
    future_return: float


@dataclass
class ReplayDesign:
    """All that is needed to send a replay's calls and to score their replies."""

    model: Model
    unit: str
    start: str
    end: str
    calls: list[ReplayCall] = field(default_factory=list)
    pairs: list[LabelPair] = field(default_factory=list)
    dates: list[ShownDate] = field(default_factory=list)
    deals_own_stocks: bool = False
