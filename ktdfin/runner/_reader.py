"""From a run's records to backtests. Nothing here calls a model."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.agents import hardening_cost
from ktdfin.attribution import return_metrics
from ktdfin.backtests import Arm, Backtest, Caveat, Note, Passage, fill_table, with_notes
from ktdfin.errors import DataError
from ktdfin.llm import Call, Tally, Usage, notes_on, read_calls
from ktdfin.market import Market
from ktdfin.masking import prompts_name
from ktdfin.runner._episode import SAID, UNDISGUISED, Record
from ktdfin.runner._folder import RunFolder
from ktdfin.runner._follow import forward_notes, marked
from ktdfin.runner._grid import Episode, Grid
from ktdfin.shuffling import (
    DISGUISE,
    SHUFFLED,
    TWIN,
    Shuffle,
    ShuffleKey,
    TwinKey,
    apply_key,
    apply_twin_key,
    market_to_audit,
)
from ktdfin.storage import read_journal
from ktdfin.systems.presets import preset_named, preset_notes, scored
from ktdfin.wording import Text, say

_MOST_UNANSWERED = 0.2  # of an arm's steps. Past that, its returns say more of the gaps than of the model.


def read_run(folder: RunFolder, market: Market | None = None) -> list[Backtest]:
    """Every finished episode, on the market stored with the run unless another is given."""
    agent = folder.manifest()["agent"]
    grid = folder.grid()
    market = market or folder.market()
    if grid.preset and preset_named(grid.preset).daily:
        market = market.daily
    episodes = grid.episodes()
    finished = [episode for episode in episodes if _is_finished(folder, market, episode)]
    if not finished:
        raise DataError(f"{folder.path} has no finished episode yet. Repeat the `ktdfin run` command that made it.")

    notes = _rules_used(grid, market)
    if (
        _reads_news(agent, grid)
        and grid.news
        and market.news is not None
        and set(grid.masks) - {"bright", SHUFFLED, TWIN}
    ):
        notes.append(
            say(
                "Masked news keeps its products, people and events, from which a model may tell the company or the "
                "date. To test memory without that, run again with --no-news."
            )
        )
    if len(finished) < len(episodes):
        notes.append(say("Only {done} of {all} episodes are finished.", done=len(finished), all=len(episodes)))
    prompts = _prompts_shown(agent, grid, market)
    models = folder.models()

    backtests = []
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    unanswered = []
    for episode in finished:
        backtest = _read_episode(folder, market, grid, episode, agent)
        path = folder.calls_of(episode)
        calls = list(read_calls(path))
        for call in calls:
            tallies[call.sent["model"]].add(call)
        unanswered.append(_unanswered_steps(backtest, calls))
        backtest = replace(
            backtest,
            arm=replace(backtest.arm, models=tuple(model.name for model in models), prompts=prompts),
            model_free=agent["model_free"],
            outside_inputs=agent["outside"],
            usage=sum((call.usage for call in calls), Usage()) if models else None,
            remarks=(*notes, *backtest.remarks),
        )
        if models and backtest.steps is not None:
            backtest = replace(backtest, passages=partial(_passages, path, backtest.steps["time"].to_numpy()))
        backtests.append(backtest)
    shared: list[Note] = [
        *_unanswered_caveats(backtests, unanswered),
        *notes_on(tallies, models),
        *_notes_over_episodes(agent, grid, backtests),
    ]
    return [with_notes(backtest, *shared) for backtest in backtests]


def _is_finished(folder: RunFolder, market: Market, episode: Episode) -> bool:
    return folder.steps_done(episode) >= max(len(market.periods(episode.window.start, episode.window.end)), 1)


def _reads_news(agent: Record, grid: Grid) -> bool:
    """A model is given news only by a preset's workflow. A user's agent may ask for it."""
    if agent["model"]:
        return bool(grid.preset)
    return not (agent["model_free"] or agent["outside"])


def _prompts_shown(agent: Record, grid: Grid, market: Market) -> str:
    """The name of the blinded arm's prompts, if a probe can attack the same ones."""
    # A probe's items are the results of ktdfin's own tools. They hold no news, and nothing of a preset's.
    reads_more = grid.preset or (_reads_news(agent, grid) and any(getattr(grid, table) for table in market.dated()))
    if reads_more or "blinded" not in grid.masks:
        return ""
    return prompts_name(market, grid.harden, grid.calendar_days)


def _read_episode(folder: RunFolder, market: Market, grid: Grid, episode: Episode, agent: Record) -> Backtest:
    path = folder.steps_of(episode)
    try:
        records = list(read_journal(path))
        backtest = episode_backtest(records, market, grid, episode, agent["name"], path.name)
        if grid.preset:
            counts = [step.get("counts", {}) for step in records[1:]]
            backtest = scored(backtest, preset_named(grid.preset), counts, bool(agent["model"]))
        return marked(backtest, records[1:]) if grid.follow and episode.mask != TWIN else backtest
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path} is damaged ({error!r}). Delete it and repeat the run; no call is paid twice."
        ) from error


def _unanswered_steps(backtest: Backtest, calls: Iterable[Call]) -> int:
    """How many of an episode's steps failed with a reply that was filtered, cut off or left empty."""
    if backtest.steps is None:
        return 0
    failed = backtest.steps["failed"].to_numpy(bool)
    steps = {int(call.key.partition(".")[0]) for call in calls if call.reply and call.reply.unanswered}
    return sum(bool(failed[step]) for step in steps if step < len(failed))


def _unanswered_caveats(backtests: Sequence[Backtest], unanswered: Sequence[int]) -> list[Caveat]:
    """For each mask with unanswered steps, how many there were. `unanswered` has a count for each backtest."""
    caveats = []
    for mask in dict.fromkeys(backtest.arm.mask for backtest in backtests):
        arm = [index for index, backtest in enumerate(backtests) if backtest.arm.mask == mask]
        missing = sum(unanswered[index] for index in arm)
        if not missing:
            continue
        steps = sum(len(table) for table in (backtests[index].steps for index in arm) if table is not None)
        text = say(
            "Under {mask}, {n:,} of {steps:,} steps went unanswered, because the reply was filtered, cut off or "
            "empty. The account held through them, which was no choice of the model's.",
            mask=mask,
            n=missing,
            steps=steps,
        )
        if missing > _MOST_UNANSWERED * steps:
            caveats.append(Caveat(text, say("Run again with another provider, or with a higher --max-tokens.")))
        else:
            caveats.append(Caveat(text, doubt=False))
    return caveats


def _notes_over_episodes(agent: Record, grid: Grid, backtests: list[Backtest]) -> list[Text]:
    notes = []
    if grid.preset:
        notes += preset_notes(preset_named(grid.preset), grid.masks, backtests, bool(agent["model"]))
    if grid.follow:
        notes += forward_notes([backtest for backtest in backtests if not backtest.arm.twin])
    if agent["quick_model"]:
        notes.append(say("The quick model was {name}.", name=agent["quick_model"]["name"]))
    return list(dict.fromkeys(notes))


def episode_backtest(
    records: Sequence[Record], market: Market, grid: Grid, episode: Episode, agent: str, file: str = ""
) -> Backtest:
    header, *steps = records
    shuffle = _stored_shuffle(header, market) if episode.mask == SHUFFLED else None
    twin = apply_twin_key(market, TwinKey.from_json(header["twin"])) if episode.mask == TWIN else None
    listed = grid.listed(shuffle.market if shuffle else market, episode.window)
    if shuffle:
        market = market_to_audit(shuffle)
    if twin:
        market = twin.market
        listed = listed and twin.key.universe
    times = np.array([step["time"] for step in steps], "datetime64[s]")
    counts = [len(step["orders"]) for step in steps]
    lines = np.array([f"{file} line {line}" for line in range(2, len(steps) + 2)], object)
    orders = pd.DataFrame([order for step in steps for order in step["orders"]], columns=list(header["order_fields"]))
    orders = orders.astype(dict.fromkeys(["target_weight", "shares", "confidence", "quantity", "price", "fee"], float))
    orders = orders.assign(time=np.repeat(times, counts), where=np.repeat(lines, counts))
    # A fill is at its period's open, which is the day's only in the day's first period.
    rows = np.searchsorted(market.times, orders["time"].to_numpy())
    legs = np.where(market.day_of[rows] > market.day_of[rows - 1], "open", "within")
    said = {key: [step[key] for step in steps] for key in SAID}
    equity = np.array([step["equity"] for step in steps])
    cash = grid.rules(market).cash
    days = times.astype("datetime64[D]")
    closes = market.daily.benchmark.close[np.searchsorted(market.days, days[[0, -1]])]
    daily = np.r_[cash, equity[np.r_[days[1:] > days[:-1], True]]]
    published = return_metrics(daily, None, market.rules.days_per_year) | {
        "benchmark_return": closes[1] / closes[0] - 1
    }
    backtest = Backtest(
        f"{agent} {episode.mask} {episode.mode} {episode.window.name} seed {episode.seed}",
        agent,
        market,
        days[0],
        days[-1],
        cash,
        fill_table(orders.assign(leg=legs)[orders["quantity"] != 0]),
        valuations=pd.DataFrame({"time": times, "equity": equity, "where": lines}),
        arm=Arm(
            episode.mask,
            episode.mode,
            episode.window.name,
            episode.seed,
            {} if episode.mask == "shifted" else header["labels"],
            header["shift"],
            shuffle,
            twin,
        ),
        orders=orders,
        steps=pd.DataFrame({"time": times, "orders": counts, **said}),
        ex_dates=grid.rules(market).ex_dates,
        served=True,
        source_metrics=published,
        universe=listed or "members",
    )
    if any(step.get(UNDISGUISED) for step in steps):
        saw = say("Twins saw the market's news, or figures of an unknown unit.")
        return with_notes(backtest, Caveat(saw, doubt=False, voids=(DISGUISE,)))
    return backtest


def _stored_shuffle(header: Record, market: Market) -> Shuffle:
    key = ShuffleKey.from_json(header["shuffle"])
    return market.cached(("stored shuffle", key.digest), lambda: apply_key(market, key))


def _rules_used(grid: Grid, market: Market) -> list[Text]:
    rules = grid.rules(market)
    notes: list[Text] = [
        say(
            "Orders filled at the open after the last close that the agent saw, from {currency} {cash:,.0f}. "
            "Buying cost {buy:g} bp and selling {sell:g} bp, with no market impact.",
            currency=rules.currency,
            cash=rules.cash,
            buy=rules.buy_fee * 1e4,
            sell=rules.sell_fee * 1e4,
        )
    ]
    if isinstance(grid.universe, int):
        notes.append(say("The agent chose among the {n} largest members only.", n=grid.universe))
    if market.news is not None and not grid.news:
        notes.append(say("The agent was given no news."))
    if market.fundamentals is not None and not grid.fundamentals:
        notes.append(say("The agent was given no fundamentals."))
    if grid.calendar_days:
        notes.append(say("Day labels counted calendar days, so holidays showed as gaps that can date a window."))
    if grid.harden:
        notes.append(
            say(
                "The numbers were hardened in every arm: the agent saw and traded rebased prices. The audited account "
                "followed its weights at true prices, as far as real lots allowed."
            )
        )
        notes.append(hardening_cost(market, grid.windows).remark)
    return notes


def _passages(path: Path, times: np.ndarray) -> Iterator[Passage]:
    told: dict[str, int] = {}
    for call in read_calls(path):
        step = int(call.key.partition(".")[0])
        where = f"{path.name} line {call.line}"
        # A followed run also holds the calls for the period to come.
        if call.reply is None or step >= len(times):
            continue
        conversation, _, turn = call.key.rpartition(".")
        for message in call.request.messages[0 if turn == "0" else told.get(conversation, 0) :]:
            if message["role"] != "assistant":
                yield Passage(times[step], "seen", str(message["content"]), where)
        told[conversation] = len(call.request.messages)
        arguments = [json.dumps(tool.arguments, ensure_ascii=False) for tool in call.reply.tool_calls if tool.arguments]
        said = "\n".join(part for part in (call.reply.reasoning, call.reply.text, *arguments) if part)
        if said:
            yield Passage(times[step], "said", said, where)
