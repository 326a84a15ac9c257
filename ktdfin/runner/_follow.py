"""A run that goes on as bars arrive. Each call also decides the period to come, which the next call fills."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ktdfin.agents import Agent
from ktdfin.backtests import Backtest
from ktdfin.errors import UsageError
from ktdfin.market import Market, Window, continued, cut, from_utc, one_ahead, parse_windows, period_bounds
from ktdfin.runner._episode import ORDER_FIELDS, Record, Recorder, decision_of
from ktdfin.runner._folder import RunFolder
from ktdfin.runner._grid import Episode
from ktdfin.wording import Text, say


@dataclass(frozen=True, eq=False)
class Waiting:
    """The orders that wait for the next bar, under real symbols, with a row for each order of each episode.

    `forward` says that they were decided before that bar closed.
    """

    orders: pd.DataFrame
    time: str
    forward: bool

    def to_frame(self) -> pd.DataFrame:
        return self.orders

    def __str__(self) -> str:
        return (
            f"Decided for {self.time}, or the first bar after it. Orders waiting: {len(self.orders):,}. "
            "Repeat the command when the data hold that bar."
        ) + ("" if self.forward else " It had closed already, so this decision is not free of memory.")

    def _repr_html_(self) -> str:
        return self.orders.to_html(index=False)


def waiting_in(folder: RunFolder) -> Waiting:
    stored = {episode.name: folder.waiting(episode) for episode in folder.grid().episodes()}
    records = {name: record for name, record in stored.items() if record}
    rows = [(name, record["decided"], *order[:6]) for name, record in records.items() for order in record["orders"]]
    time = max(record["time"] for record in records.values()).removesuffix("T00:00:00").replace("T", " ")
    return Waiting(
        pd.DataFrame(rows, columns=["episode", "decided", *ORDER_FIELDS[:6]]),
        time,
        all(record["forward"] for record in records.values()),
    )


def followed(folder: RunFolder, market: Market, windows: Sequence[str]) -> tuple[Market, Window]:
    """The stored market with what has arrived since, and the run's window stretched to the period to come.

    A new run without a window begins with the period to come.
    """
    now = from_utc(np.array([_now()]), market.rules)[0]
    opens, closes = period_bounds(market)
    if opens[-1] <= now < closes[-1] and len(market.times) > 1:
        # A bar that is still being traded would be revised by the next download.
        market = cut(market, range(len(market.times) - 1))
    resuming = folder.holds_work()
    if resuming:
        market = continued(folder.market(), market)
    if resuming and set(windows) <= {window.name for window in folder.grid().windows}:
        chosen = list(folder.grid().windows)
    elif windows:
        chosen = parse_windows(windows, market)
    else:
        first = one_ahead(market).days[-1]
        chosen = [Window(f"from-{first}", first, first)]
    if len(chosen) > 1:
        raise UsageError(
            "`--follow` extends one window, and this run has several. Give one `--window`, and a new `--out`."
        )
    return market, replace(chosen[0], end=one_ahead(market).days[-1])


async def follow(
    recorder: Recorder,
    agent: Agent,
    stored: Sequence[Record],
    folder: RunFolder,
    episode: Episode,
    on_step: Callable[[], None],
) -> None:
    """Play an episode whose last period is the one to come. `stored` are its steps so far, which always stand."""
    market = recorder.state.mask.market
    waiting = folder.waiting(episode)
    times = market.times
    while not recorder.finished:
        view = recorder.view()
        period = recorder.state.mask.periods[recorder.steps]
        made = stored[recorder.steps] if recorder.steps < len(stored) else None
        # A decision for a later period than the one that came could have read news from after that one's open.
        is_due = waiting and waiting["after"] == str(times[period - 1]) and waiting["time"] <= str(times[period])
        due = waiting if is_due else None
        if (made or due) and not getattr(agent, "stateless", False):
            await decision_of(agent, view)  # to bring its state up to date
        if made:
            recorder.replay(made)
            continue
        action = recorder.action_in(due) if due else await decision_of(agent, view)
        decided = due["decided"] if due else f"{_now()}Z"
        if recorder.state.has_opened(period):
            recorder.submit(view, action, decided=decided)
        else:
            record = recorder.trade(view, action) | {"after": str(times[period - 1]), "decided": decided}
            early = _on_its_clock([decided], market)[0] < period_bounds(market)[1][period]
            folder.keep_waiting(episode, record | {"forward": bool(early)})
        on_step()


def marked(backtest: Backtest, steps: Sequence[Record]) -> Backtest:
    """With when each decision was made, and whether that was before its period closed."""
    market = backtest.market
    assert market is not None and backtest.steps is not None
    decided = [step.get("decided", "NaT") for step in steps]
    rows = np.searchsorted(market.times, backtest.steps["time"].to_numpy())
    local = _on_its_clock(decided, market)
    opens, closes = period_bounds(market)
    forward = local < closes[rows]
    counts = {
        "forward_decisions": int(forward.sum()),
        "forward_after_open": int((forward & (local > opens[rows])).sum()),
    }
    return replace(
        backtest,
        steps=backtest.steps.assign(decided=pd.to_datetime(decided, utc=True), forward=forward),
        source_metrics={**backtest.source_metrics, **counts},
    )


def forward_notes(backtests: Sequence[Backtest]) -> list[Text]:
    steps = pd.concat([backtest.steps for backtest in backtests])
    forward = steps[steps["forward"]]
    if forward.empty:
        return [say("No decision so far was made before its outcome existed.")]
    notes: list[Text] = [
        say(
            "{n:,} of the {all:,} decisions, the first for {first}, were made before their outcome existed, by this "
            "computer's clock. They are free of memory by construction.",
            n=len(forward),
            all=len(steps),
            first=forward["time"].min().date(),
        )
    ]
    late = sum(int(backtest.source_metrics["forward_after_open"] or 0) for backtest in backtests)
    if late:
        notes.append(say("Decisions among them that came after the open at which they were filled: {n:,}.", n=late))
    return notes


def _on_its_clock(stamps: Sequence[str], market: Market) -> np.ndarray:
    return from_utc(np.array([stamp.removesuffix("Z") for stamp in stamps], "datetime64[s]"), market.rules)


def _now() -> np.datetime64:
    return np.datetime64(dt.datetime.now(dt.UTC).replace(tzinfo=None), "s")
