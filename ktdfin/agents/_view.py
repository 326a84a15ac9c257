"""The public face of a decision: what an agent is handed, and the one method that it needs."""

from collections.abc import Awaitable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ktdfin.agents._action import Action
from ktdfin.agents._decision_point import BAR, METRICS, Article, DecisionPoint, Figure, Holding
from ktdfin.agents._episode_state import EpisodeState
from ktdfin.agents._prompts import opening_message
from ktdfin.agents._tools import call_tool, render
from ktdfin.errors import UsageError
from ktdfin.exchange import Order, Outcome
from ktdfin.market import Security

_OLDEST_NEWS = 1_000_000  # hours


class View:
    """The masked market up to the previous close, and the agent's own account.

    Securities and dates are labels: real or aliases, as the mask decides. In ``memory-only`` there is no market data,
    and in ``data-only`` there is only the last bar and the factors of the `candidates`. A run makes the views.

    Attributes
    ----------
    date, previous_date
        Labels of the period being decided, and of the last one with data.
    step, seed, mode
        The count of earlier decisions in the episode, and the episode's seed and mode.
    universe
        Today's members, in an order that says nothing about them.
    cash, equity
        At the previous close.
    last_orders
        What became of the previous step's orders.
    hardened
        Whether prices, volume and amount are relative, and ``ILLIQ`` unknown. Share counts, fills and the account
        are then in those prices too.
    """

    def __init__(self, state: EpisodeState, period: int) -> None:
        point = DecisionPoint(state, period)
        self._point = point
        self.date = point.date
        self.previous_date = point.previous_date
        self.step = point.step
        self.seed = state.seed
        self.mode = point.mode
        self.universe: tuple[str, ...] = point.universe
        self.cash = point.cash
        self.equity = point.equity
        self.rules = point.rules
        self.last_orders: tuple[Outcome, ...] = point.last_orders
        self.hardened = point.hardened

    def __repr__(self) -> str:
        return f"<View {self.date}: {self.mode}, {len(self.universe)} securities>"

    @property
    def has_data(self) -> bool:
        """False in ``memory-only``."""
        return self._point.has_data

    @property
    def candidates(self) -> tuple[str, ...]:
        """What may be bought: the universe, or in ``data-only`` the pool and the holdings."""
        return self._point.candidates

    @property
    def holdings(self) -> dict[str, Holding]:
        """Each position by its label, with its `shares`, `price`, `weight`, `gain` and `locked` shares."""
        return self._point.holdings

    @property
    def portfolio_return(self) -> float:
        """The account's return from the episode's first open to the previous close."""
        return self._point.portfolio_return

    @property
    def benchmark_return(self) -> float:
        """The benchmark's return from the episode's first open to the previous close."""
        return self._point.benchmark_return

    def knows(self, stock_id: str) -> bool:
        """Whether this is the label of a member, or of a former one."""
        return self._point.knows(stock_id)

    def describe(self, stock_id: str) -> Security:
        """The label and board, and the name and industry unless they are hidden."""
        return self._point.describe(stock_id)

    def metric(self, name: str, stock_ids: Sequence[str] | None = None) -> np.ndarray:
        """One figure at the previous close for `stock_ids`, by default the `candidates`. NaN is unknown.

        `name` is a field of the last bar, ``prev_close``, ``ret_1d``, ``ret_5d``, ``ret_20d``, ``vol_20d``,
        ``drawdown_20d``, or one of the nine factors.
        """
        return self._point.metric(name, stock_ids)

    def table(self) -> pd.DataFrame:
        """Every `metric`, with a row per candidate."""
        return pd.DataFrame({name: self.metric(name) for name in BAR + METRICS}, pd.Index(self.candidates))

    def history(self, field: str = "close", lookback: int = 20, stock_ids: Sequence[str] | None = None) -> pd.DataFrame:
        """A bar field over up to 120 periods, oldest first, with prices adjusted to the previous close's basis."""
        labels = self.universe if stock_ids is None else stock_ids
        dates, bars = self._point.bars(self._point.columns(labels), lookback, [field])
        return pd.DataFrame(bars[field], dates, list(labels))

    def news(self, stock_ids: Sequence[str] | None = None, hours: float = 48, limit: int = 20) -> list[Article]:
        """The newest articles of the `hours` before this period's open, masked. Empty if the market has no news."""
        if not (0 <= hours <= _OLDEST_NEWS and limit >= 0):
            raise UsageError(f"News goes back from 0 to {_OLDEST_NEWS:,} hours, and its limit cannot be negative.")
        return self._point.news(stock_ids, hours, limit)

    def fundamentals(self, stock_id: str) -> dict[str, Figure]:
        """The latest figures published before this period's open, by item. Empty if the market has none."""
        return self._point.fundamentals(stock_id)

    def prompt(self) -> str:
        """The message that a model gets for this step, for an agent that calls a model of its own."""
        return self._point.guard.check(opening_message(self._point))

    def tool(self, name: str, **arguments: Any) -> str:
        """The text that a model gets from one of the six tools."""
        return self._point.guard.check(render(call_tool(self._point, name, arguments)))


def point_of(view: View) -> DecisionPoint:
    """What lies behind a view, for ktdfin's own agents and its runner. It reaches past the mask."""
    return view._point  # noqa: SLF001  The one way in, so that no agent takes it by accident.


class Agent(Protocol):
    """Anything with this one method. Each episode gets its own copy, so nothing carries over between masks.

    An interrupted episode starts again from its first day, since the agent's state is not stored. An agent that
    keeps none can say ``stateless = True``, and is then not asked again for the days that it has decided.
    """

    def decide(self, view: View) -> Sequence[Order] | Action | Awaitable[Sequence[Order] | Action]:
        """Orders for the next open. An empty list means hold."""
