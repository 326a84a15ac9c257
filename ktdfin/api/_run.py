"""Running an agent over the grid."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ktdfin.agents import AgentMaker, load_agent
from ktdfin.api._audit import audit_settings, save_audit
from ktdfin.api._market import MarketSource, load_market
from ktdfin.api._next_steps import run_invocation, with_next_steps
from ktdfin.api._universe import UniverseSource, check_traded, read_offer
from ktdfin.auditing import Audit, audit_backtests
from ktdfin.auditing.memory import power_of, twins_for
from ktdfin.errors import UsageError
from ktdfin.llm import Limits, Model, Plan
from ktdfin.market import Market
from ktdfin.options import option
from ktdfin.runner import (
    Grid,
    RunFolder,
    Waiting,
    followed,
    plan_run,
    preset_named,
    read_run,
    run_grid,
    split_list,
    waiting_in,
)
from ktdfin.storage import claim_folder

Names = str | Sequence[str]


def run(
    market: MarketSource,
    *,
    model: str | Model | None = None,
    agent: Any = None,
    scores: str | os.PathLike[str] | pd.DataFrame | pd.Series | None = None,
    preset: str | None = None,
    mask: Names | None = None,
    mode: Names | None = None,
    window: Names | None = None,
    seeds: int = 1,
    twins: int | None = None,
    out: str | os.PathLike[str] = "ktdfin-out/run",
    limits: Limits | None = None,
    cash: float | None = None,
    max_weight: float | None = None,
    universe: int | UniverseSource | None = None,
    max_tool_calls: int = 99,
    calendar_days: bool = False,
    harden: bool = False,
    news: bool = True,
    fundamentals: bool = True,
    quick_model: str | Model | None = None,
    rounds: int | None = None,
    follow: bool = False,
    cutoff: object = None,
    model_free: bool = False,
    effect: float = 0.10,
    exposures: Mapping[str, pd.DataFrame] | None = None,
    extend: bool = False,
    dry_run: bool = False,
    progress: bool = True,
) -> Audit | Plan | Waiting:
    """Run a model or an agent in every mask, mode, window and seed, record it in `out`, and audit it.

    The same call again resumes, and pays only for calls that were in flight.

    Parameters
    ----------
    model
        A litellm name, or a `Model` for an API base, a price, a temperature or an effort.
    agent
        A built-in name, ``module:object``, or anything with ``decide(view)``.
    scores
        An outside model's predictions by date and symbol, traded as the baselines trade theirs, in ``bright`` alone.
    preset : {"stockbench", "ai-trader", "trading-agents"}
        That system's rules and metrics and, for a model, its workflow.
    mask, mode, window
        Lists or comma-separated text; ``all`` for the first two. By default the masks are ``bright`` and ``blinded``,
        or those of the run that `out` holds. A model runs ``data-only``, which takes one call a step, and an agent
        ``open-research``, on ``long`` if the market covers it.
    seeds
        How often each episode is played, each time with other aliases and another order of listing.
    twins
        How many times the same bars are also played under other tickers and dates. A new run with no `mask` plays as
        many as its size needs, from 4 to 16, and a stored run keeps its own number.
    cash, max_weight
        The starting capital, by default the market's usual one, and the largest weight that a buy may reach.
    max_tool_calls
        The tool calls a step, after which the agent must act.
    universe
        Offer only these symbols, given as a list, text or a file; or this many members, the largest before each window.
    calendar_days
        Count day labels in calendar days, as the paper does.
    harden
        Also hide each stock's price level and size, in every arm. The audit still sees true prices.
    news, fundamentals
        False keeps the market's news, or its fundamentals, from the agent.
    quick_model, rounds
        In ``trading-agents``, the model for all but the trader and the manager, and the rounds of debate (one).
    follow
        Extend the run to the market's last bar, and decide the next one too. A new run without a `window` begins
        there, and returns its waiting orders in place of an audit until a bar has arrived.
    cutoff, model_free, effect, exposures
        As for `audit`.
    extend
        Allow more masks, modes, windows, seeds or twins than `out` was made with.
    dry_run
        Return an estimate of calls and cost, with the chance of detecting a stated memory, and write nothing.

    Returns
    -------
    Audit
        The verdicts on the agent, and each episode's backtest.
    Plan
        With `dry_run`, the calls that are left and their cost.
    Waiting
        With `follow`, the first orders, as long as no bar has arrived to fill them.

    Raises
    ------
    UnfinishedError
        The budget or the provider stopped the run. Everything paid for is in `out`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     result = run("simulated", agent="memoriser:0.5", window="W4", out=folder, progress=False)
    >>> result.verdicts[0].memory.status
    'found'
    """
    if [model is not None, agent is not None, scores is not None].count(True) != 1:
        raise UsageError(
            f"Give either {option('--model NAME', '`model`')} or {option('--agent NAME', '`agent`')}, "
            f"or else {option('--scores FILE', '`scores`')}."
        )
    if (quick_model is not None or rounds is not None) and (preset != "trading-agents" or model is None):
        raise UsageError(
            f"{option('--quick-model')} and {option('--rounds')} belong to {option('--preset trading-agents')} "
            f"with a {option('--model')}."
        )
    chosen = None if preset is None else preset_named(preset)
    settings = audit_settings(cutoff, model_free, effect, exposures)
    prices = load_market(market)
    if chosen and chosen.daily:
        prices = prices.daily
    offered = read_offer(universe, prices)
    if universe is None and chosen and chosen.universe and chosen.universe < len(prices.symbols):
        offered = chosen.universe
    deep = Model(model) if isinstance(model, str) else model
    quick = Model(quick_model) if isinstance(quick_model, str) else quick_model
    source = agent
    if scores is not None:
        source = Path(scores).expanduser() if isinstance(scores, str | os.PathLike) else scores
    folder = RunFolder(Path(out).expanduser())

    prices, windows = followed(folder, prices, split_list(window)) if follow else (prices, window)
    stored = folder.stored_grid()
    usual_masks = stored.masks if stored else ("bright", "blinded")
    grid = Grid.parse(
        prices,
        usual_masks if mask is None else mask,
        mode or ("data-only" if deep and not preset else "open-research"),
        windows,
        seeds=seeds,
        cash=cash,
        max_weight=max_weight,
        universe=offered,
        max_tool_calls=max_tool_calls,
        calendar_days=calendar_days,
        harden=harden,
        preset=preset,
        rounds=1 if rounds is None else rounds,
        news=news,
        fundamentals=fundamentals,
        follow=follow,
        twins=(stored.twins if stored else 0) if twins is None else twins,
        twins_end=_last_day_of_twins(stored, follow),
        lag_days=stored.lag_days if stored else None,
    )
    if isinstance(offered, tuple) and not follow:
        for each in grid.windows:
            check_traded(offered, prices, each)
    if deep and preset and grid.modes != ("open-research",):
        raise UsageError(f"{option(f'--preset {preset}')} decides what a model is shown. Leave out {option('--mode')}.")
    player = deep or load_agent(source, grid.played(prices), grid.members(prices))
    if mask is None and isinstance(player, AgentMaker) and player.masks:
        grid = replace(grid, masks=player.masks)
    obstacle = _obstacle_to_twins(player, grid, prices)
    if twins and obstacle:
        raise UsageError(f"{obstacle} Leave out {option('--twins')}.")
    if mask is None and twins is None and not stored and not obstacle:
        grid = replace(grid, twins=twins_for(prices, grid))
    if dry_run:
        plan = plan_run(folder, prices, grid, player, quick)
        power = power_of(grid.played(prices), grid)
        return replace(plan, notes=(*plan.notes, power.summary), power=power.chance, detectable=power.effect)
    with claim_folder(folder.path):
        run_grid(folder, prices, grid, player, limits, extend, progress, quick)
        if follow and not any(map(folder.steps_done, grid.episodes())):
            return waiting_in(folder)
        invocation = run_invocation(folder, market, deep or agent, limits.budget if limits else None, settings)
        result = with_next_steps(audit_backtests(read_run(folder, prices), settings), invocation)
        save_audit(result, folder.path)
    return result


def _obstacle_to_twins(player: Model | AgentMaker, grid: Grid, market: Market) -> str:
    """Why this run can play no new twins, if it cannot."""
    if grid.follow:
        return f"{option('--follow')} trades the real days to come, which have no twins."
    if len(market.symbols) < 2:
        return f"{market.name} has one security, and a twin shows it under another's ticker."
    if isinstance(player, AgentMaker) and player.masks:
        return "Scores belong to real tickers and dates. Make them again on the bars of `ktdfin shuffle --twin`."
    if isinstance(player, AgentMaker) and player.learns and grid.universe:
        return f"A baseline learns from all members, and a twin has only those of {option('--universe')}."
    return ""


def _last_day_of_twins(stored: Grid | None, follow: bool) -> str | None:
    """Following a run stretches its window, and leaves its twins as they are."""
    if stored is None or not stored.twins or not follow:
        return None
    return stored.twins_end or str(stored.windows[0].end)
