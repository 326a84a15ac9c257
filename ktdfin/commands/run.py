"""``ktdfin run``: an agent played over the grid, and audited."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Day, File, Flag, Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import (
    AS_PRICE,
    CONFIG,
    FAIL_ON,
    FIGURES,
    LANG,
    LIMITS,
    MODEL,
    conclude,
    limits_from,
    model_from,
)
from ktdfin.commands.audit import audit_settings, save_audit
from ktdfin.errors import UsageError
from ktdfin.options import split_list

if TYPE_CHECKING:
    import pandas as pd

    from ktdfin.agents import AgentMaker
    from ktdfin.auditing import Audit
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._universe import UniverseSource
    from ktdfin.llm import Limits, Model, Plan
    from ktdfin.market import Market
    from ktdfin.runner import Grid, Waiting


Names = str | Sequence[str]


@recorded
def run(
    market: MarketSource,
    *,
    model: str | Model | None = None,
    agent: Any = None,
    scores: File | pd.DataFrame | pd.Series | None = None,
    preset: str | None = None,
    mask: Names | None = None,
    mode: Names | None = None,
    window: Names | None = None,
    seeds: int = 1,
    twins: int | None = None,
    out: Folder = "ktdfin-out/run",
    limits: Limits | None = None,
    cash: float | None = None,
    max_weight: float | None = None,
    universe: UniverseSource | int | None = None,
    max_tool_calls: int = 99,
    calendar_days: bool = False,
    harden: bool = False,
    news: bool = True,
    fundamentals: bool = True,
    quick_model: str | Model | None = None,
    rounds: int | None = None,
    follow: bool = False,
    cutoff: Day | None = None,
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
    market
        ``simulated``, a fetched data set such as ``csi300``, a file of bars, or a folder.

        Anything that `load_market` takes will do.
    model
        A litellm name, such as ``deepseek/deepseek-flash`` or ``openai/NAME``.

        Give a `Model` for an API base, a price, a temperature or an effort.
    agent
        Of known behaviour: ``random``, ``buy-and-hold``, ``momentum``, ``favourites``, ``memoriser[:STRENGTH]``,
        ``skilled``. Baselines: ``macd``, ``kdj-rsi``, ``zmr``, ``sma``, ``linear``, ``gradient-boosting``, ``mlp``.
        Or your own agent or estimator, as ``module:object``.

        Anything with ``decide(view)`` may be given as it is.
    scores
        An outside model's predictions by date and symbol, traded as the baselines trade theirs, in ``bright`` alone.
    preset : {"stockbench", "ai-trader", "trading-agents"}
        That system's rules and metrics and, for a model, its workflow.
    mask
        Any of ``bright``, ``stock-blind``, ``date-blind`` and ``blinded``, or ``all`` four; also ``shuffled``,
        ``swapped`` and ``shifted``. By default ``bright,blinded``, or those of the run that `out` holds.

        Like `mode` and `window`, it is a list or comma-separated text.
    mode
        Any of ``memory-only``, ``data-only`` (a model's default, with one call a step) and ``open-research`` (an
        agent's default), or ``all``.
    window
        Any of ``W1`` to ``W10``, ``short`` (all ten), ``long`` and ``START:END``. By default ``long``, if the market
        covers it.
    seeds
        How often each episode is played, each time with other aliases and another order of listing.
    twins
        How many times the same bars are also played under other tickers and dates. A new run with no `mask` plays as
        many as its size needs, from 4 to 16, and a stored run keeps its own number.
    out
        The folder for the report and the record.
    cash
        The starting capital. By default the market's usual one.
    max_weight
        The largest weight that a buy may reach.
    universe
        Offer only these symbols, or those in this file, or this many members, the largest before each window.
    max_tool_calls
        The tool calls a step, after which the agent must act.
    calendar_days
        Count day labels in calendar days, as the paper does.
    harden
        Also hide each stock's price level and size, and coarsen numbers, in every arm. The audit still sees true
        prices.
    news
        The agent sees the market's news unless this turns it off.
    fundamentals
        The agent sees the market's fundamentals unless this turns them off.
    quick_model
        In ``trading-agents``, the model for all but the trader and the manager.
    rounds
        In ``trading-agents``, the rounds of debate. By default there is one.
    follow
        Extend the run to the market's last bar, and decide the next one too. A new run without a `window` begins
        there, and gives its waiting orders in place of an audit until a bar has arrived.
    cutoff, model_free, effect, exposures
        As for `audit`.
    extend
        Allow more masks, modes, windows, seeds or twins than `out` was made with.
    dry_run
        Only estimate the calls, their cost and the chance of detecting a stated memory, and write nothing.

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
    import ktdfin.report  # noqa: F401  It tells a notebook how to draw the result.
    from ktdfin.agents import AgentMaker, load_agent
    from ktdfin.auditing import audit_backtests
    from ktdfin.commands._market import load_market
    from ktdfin.commands._next_steps import run_invocation, with_next_steps
    from ktdfin.commands._universe import check_traded, read_offer
    from ktdfin.llm import Model, check_cutoff
    from ktdfin.market import refuse_hindsight
    from ktdfin.memory.verdict import power_of, twins_for
    from ktdfin.runner import (
        Grid,
        RunFolder,
        agent_sources,
        followed,
        plan_run,
        preset_named,
        read_run,
        run_grid,
        waiting_in,
    )
    from ktdfin.storage import claim_folder

    if [model is not None, agent is not None, scores is not None].count(True) != 1:
        raise UsageError("Give either `--model NAME` or `--agent NAME`, or else `--scores FILE`.")
    if (quick_model is not None or rounds is not None) and (preset != "trading-agents" or model is None):
        raise UsageError("`--quick-model` and `--rounds` belong to `--preset trading-agents` with a `--model`.")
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
    for asked in filter(None, [deep, quick]):
        check_cutoff(asked.name, settings.cutoff)
    source = agent
    if scores is not None:
        source = Path(scores).expanduser() if isinstance(scores, str | os.PathLike) else scores
    folder = RunFolder(Path(out).expanduser())

    prices = folder.as_begun(prices)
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
    for span in grid.windows:
        if not isinstance(offered, tuple):
            refuse_hindsight(prices, span)
        elif not follow:
            check_traded(offered, prices, span)
    if deep and preset and grid.modes != ("open-research",):
        raise UsageError(f"`--preset {preset}` decides what a model is shown. Leave out `--mode`.")
    player = deep or load_agent(source, grid.played(prices), grid.members(prices))
    if mask is None and isinstance(player, AgentMaker) and player.masks:
        grid = replace(grid, masks=player.masks)
    obstacle = _obstacle_to_twins(player, grid, prices)
    if twins and obstacle:
        raise UsageError(f"{obstacle} Leave out `--twins`.")
    if mask is None and twins is None and not stored and not obstacle:
        grid = replace(grid, twins=twins_for(prices, grid))
    if dry_run:
        plan = plan_run(folder, prices, grid, player, quick)
        power = power_of(grid.played(prices), grid)
        return replace(plan, notes=(*plan.notes, str(power.summary)), power=power.chance, detectable=power.effect)
    with claim_folder(folder.path):
        run_grid(folder, prices, grid, player, limits, extend, progress, quick, agent_sources(source))
        if follow and not any(map(folder.steps_done, grid.episodes())):
            return waiting_in(folder)
        invocation = run_invocation(folder, market, deep or agent, _typed_budget(limits), settings)
        result = with_next_steps(audit_backtests(read_run(folder, prices), settings), invocation)
        save_audit(result, folder.path)
    return result


def _typed_budget(limits: Limits | None) -> Any:
    """The value of ``--budget`` for a next step, or None to leave it out."""
    if limits is None or limits.budget == "auto":
        return None
    return "none" if limits.budget is None else limits.budget


def _obstacle_to_twins(player: Model | AgentMaker, grid: Grid, market: Market) -> str:
    """Why this run can play no new twins, if it cannot."""
    from ktdfin.agents import AgentMaker

    if grid.follow:
        return "`--follow` trades the real days to come, which have no twins."
    if len(market.symbols) < 2:
        return f"{market.name} has one security, and a twin shows it under another's ticker."
    if isinstance(player, AgentMaker) and player.masks:
        return "Scores belong to real tickers and dates. Make them again on the bars of `ktdfin shuffle --twin`."
    if isinstance(player, AgentMaker) and player.learns and grid.universe:
        return "A baseline learns from all members, and a twin has only those of `--universe`."
    return ""


def _last_day_of_twins(stored: Grid | None, follow: bool) -> str | None:
    """Following a run stretches its window, and leaves its twins as they are."""
    if stored is None or not stored.twins or not follow:
        return None
    return stored.twins_end or str(stored.windows[0].end)


@command(
    run,
    groups={
        MAIN: ["market", "model", "agent", "window", "budget", "dry_run", "out"],
        "The experiment": ["twins", "mask", "mode", "seeds", "extend", "follow"],
        "The account": ["universe", "cash", "max_weight"],
        "What the agent sees": ["harden", "calendar_days", "news", "fundamentals", "max_tool_calls"],
        "Other systems": ["scores", "preset", "rounds", "quick_model", "quick_price"],
        "The verdict": ["cutoff", "model_free", "effect", "fail_on"],
    },
    extra=[
        *MODEL,
        *LIMITS,
        *TABLE,
        Flag("quick_price", "As `price`, for `quick_model`.", **AS_PRICE),
        FAIL_ON,
        CONFIG,
        FIGURES,
        LANG,
    ],
)
def run_command(keywords: Values, extra: Values) -> None:
    """Run a model or an agent, with twins and under masks, and audit it.

    The same command again resumes.
    """
    from ktdfin.auditing import Audit
    from ktdfin.report import print_text
    from ktdfin.runner import RunFolder, waiting_in

    keywords["market"] = market_from(keywords["market"], extra)
    keywords["model"] = model_from(keywords["model"], extra)
    keywords["quick_model"] = model_from(keywords["quick_model"], extra | {"price": extra["quick_price"]})
    result = run(**keywords, limits=limits_from(extra))
    if not isinstance(result, Audit):
        print_text(result)
        return
    if keywords["follow"]:
        print_text(waiting_in(RunFolder(keywords["out"].expanduser())))
    conclude(result, keywords["out"], extra["fail_on"])
