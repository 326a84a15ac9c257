"""One episode, step by step, and the records that it leaves."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ktdfin.agents import Action, Agent, EpisodeState, View, point_of
from ktdfin.errors import DataError, UsageError, users_code
from ktdfin.exchange import Exchange, Order
from ktdfin.market import Market, with_members
from ktdfin.masking import Mask
from ktdfin.runner._grid import Episode, Grid
from ktdfin.shuffling import Twin, TwinKey
from ktdfin.storage import jsonable

Record = dict[str, Any]

# An order is stored as a list of these. `symbol` is real, or null when the agent's identifier was unknown.
# In a hardened run `shares` is what the agent asked for, in rebased prices; `quantity` and `price` are real.
ORDER_FIELDS = ("symbol", "side", "target_weight", "shares", "confidence", "reason", "quantity", "price", "fee", "note")
SAID = ("reason", "failed", "tool_calls", "bad_tool_calls")
UNDISGUISED = "undisguised"  # marks a twin's steps from the first that showed prose or an unknown figure
_REPLAY_TOLERANCE = 1e-9  # of the equity: rounding, and nothing else


def open_episode(market: Market, grid: Grid, episode: Episode) -> EpisodeState:
    shown = grid.shown(market, episode)
    # A shuffled market or a twin needs no mask: its labels are real ones, over numbers that are not theirs.
    market, level = (shown.market, "bright") if shown else (grid.played(market), episode.mask)
    window = shown.key if shown else episode.window
    periods = market.periods(window.start, window.end)
    universe = None if isinstance(shown, Twin) else grid.universe  # A twin holds only what is offered.
    if isinstance(universe, tuple):
        market = with_members(market, universe)
    mask = Mask(market, level, periods, episode.seed, episode.mode, grid.calendar_days)
    exchange = Exchange(market, rules=grid.rules(market))
    without = [name for name in ("news", "fundamentals") if not getattr(grid, name)]
    return EpisodeState(mask, episode.mode, episode.seed, exchange, universe, grid.harden, without, grid.follow, shown)


class Recorder:
    """Takes an episode through its steps and hands each record to `write`: first a header, then one a step.

    `stored` are the records of an earlier attempt. Their orders are replayed, and the episode goes on from there.
    """

    def __init__(self, state: EpisodeState, write: Callable[[Record], None], stored: Sequence[Record] = ()) -> None:
        self.state = state
        self._write = write
        self.steps = 0
        mask = state.mask
        market = state.mask.market
        if not stored:
            labels = dict(zip(market.symbols, mask.labels, strict=True)) if mask.labels != market.symbols else {}
            shift = int(market.day_of[mask.periods.start + mask.shift] - market.day_of[mask.periods.start])
            header: Record = {"labels": labels, "shift": shift, "order_fields": ORDER_FIELDS}
            if state.key:
                header["twin" if isinstance(state.key, TwinKey) else "shuffle"] = jsonable(state.key)
            write(header)
        for record in stored[1:]:
            self.replay(record)

    @property
    def finished(self) -> bool:
        return self.steps == len(self.state.mask.periods)

    def view(self) -> View:
        return View(self.state, self.state.mask.periods[self.steps])

    def submit(self, view: View, action: Action, **beside: str) -> None:
        self._write(self.trade(view, action) | beside)

    def replay(self, record: Record) -> None:
        if abs(self.trade(self.view(), self.action_in(record))["equity"] / record["equity"] - 1) > _REPLAY_TOLERANCE:
            raise DataError(
                f"The stored orders of {record['time']} no longer give the stored account. Use a new `--out`."
            )

    def action_in(self, record: Record) -> Action:
        mask = self.state.mask
        orders = [
            Order(mask.labels[mask.market.columns[row[0]]] if row[0] else "", *row[1:6]) for row in record["orders"]
        ]
        return Action(orders, **{key: record[key] for key in SAID}, counts=record.get("counts", {}))

    def trade(self, view: View, action: Action) -> Record:
        """Take the step, and return its record without writing it."""
        market = self.state.mask.market
        account = self.state.exchange
        results = point_of(view).submit(action.orders)
        orders = []
        for order, (column, outcome) in zip(action.orders, results, strict=True):
            symbol = None if column is None else market.symbols[column]
            asked = order.side, order.target_weight, order.shares, order.confidence, str(order.reason)
            orders.append((symbol, *asked, *outcome[2:]))
        time = market.times[self.state.mask.periods[self.steps]]
        self.steps += 1
        return {
            "time": str(time),
            "reason": str(action.reason),
            "failed": bool(action.failed),
            "tool_calls": action.tool_calls,
            "bad_tool_calls": action.bad_tool_calls,
            **({"counts": dict(action.counts)} if action.counts else {}),
            **({UNDISGUISED: True} if self.state.saw_undisguised else {}),
            "orders": orders,
            "cash": account.cash,
            "equity": account.equity,
        }


async def play(recorder: Recorder, agent: Agent, on_step: Callable[[], None] = lambda: None) -> None:
    while not recorder.finished:
        view = recorder.view()
        recorder.submit(view, await decision_of(agent, view))
        on_step()


async def decision_of(agent: Agent, view: View) -> Action:
    with users_code("The agent"):
        answer: Any = agent.decide(view)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, Action):
            action = answer
        elif isinstance(answer, Iterable):
            action = Action(list(answer))
        else:
            action = Action([] if answer is None else [answer])
    for order in action.orders:
        if not isinstance(order, Order):
            raise UsageError(f"decide() must return a list of ktdfin.Order, and gave a {type(order).__name__}.")
    return action
