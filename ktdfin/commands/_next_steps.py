"""The experiments that would bring an audit further, as commands with the user's own paths and options."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ktdfin.auditing import Audit, NextStep, Settings, Summary, Verdict, on_real_dates, open_experiments
from ktdfin.backtests import Backtest
from ktdfin.commands._typed import NotTypeableError, typed_arm, typed_command, typed_value
from ktdfin.commands._universe import read_universe
from ktdfin.llm import Model
from ktdfin.market.fetching import stored_names
from ktdfin.shuffling import planned_twins
from ktdfin.storage import is_run_folder
from ktdfin.systems import ai_trader, stockbench
from ktdfin.wording import Text, say, sentences

if TYPE_CHECKING:
    from ktdfin.runner import Grid, RunFolder

_OUT = Path("ktdfin-out")
_AI_TRADER_FOLDERS = {"a-share": "A_stock", "crypto": "crypto"}
# The fields of a `Grid` that a next step sets itself, or that are no options. The rest are keywords of `run`.
_NOT_REPEATED = ("masks", "modes", "windows", "twins", "twins_end", "lag_days")
_LONGEST_OWN_LIST = 100  # An agent that traded more stocks is taken to have chosen among all members.
_DEEPEST_RUN = 7  # folders between a system's run and its prices


@dataclass(frozen=True)
class Invocation:
    """What the user passed, by the keywords of the Python function.

    Attributes
    ----------
    options
        Those that `audit` would need again.
    run_options
        Those that `run` would need again and that its folder does not store.
    """

    sources: Sequence[object]
    market: object = None
    arms: Sequence[Any] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    run_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Agent:
    """One agent's part of an audit."""

    verdict: Verdict
    summary: Summary
    audit: Audit
    given: Invocation

    @property
    def backtests(self) -> list[Backtest]:
        return [analysis.backtest for analysis in on_real_dates(self.summary.backtests)]

    @property
    def alone(self) -> bool:
        return len(self.audit.backtests) == len(self.summary.backtests)

    @property
    def arms(self) -> list[str]:
        """Its backtests as values of ``--arm``; none if they cannot be told from the other agents'."""
        given = self.given
        if given.arms:
            return list(map(typed_arm, given.arms)) if self.alone else []
        if len(given.sources) != len(self.audit.backtests):
            return []
        own = zip(given.sources, self.audit.backtests, strict=True)
        return [f"bright={typed_value(source)}" for source, analysis in own if analysis in self.summary.backtests]


def with_next_steps(audit: Audit, given: Invocation) -> Audit:
    """Agents that need the same commands share a step. A step that cannot be typed is left to the answer's words."""
    steps: dict[tuple[str, ...], NextStep] = {}
    for verdict, summary in zip(audit.verdicts, audit.summaries, strict=True):
        agent = _Agent(verdict, summary, audit, given)
        for experiment in open_experiments(verdict, summary.backtests, audit.studies):
            try:
                step = _WRITERS[experiment](agent, given)
            except NotTypeableError:
                continue
            earlier = steps.get(step.commands)
            steps[step.commands] = replace(step, agents=(*(earlier.agents if earlier else ()), verdict.agent))
    return replace(audit, next_steps=tuple(steps.values()))


def verdict_options(settings: Settings) -> dict[str, Any]:
    """The options behind `settings`, as far as they are not the usual ones."""
    effect = None if settings.effect == Settings().effect else settings.effect
    return {"cutoff": settings.cutoff, "model_free": settings.model_free, "live": settings.live, "effect": effect}


def run_invocation(
    folder: RunFolder, market: object, player: object, budget: float | None, settings: Settings
) -> Invocation:
    """`player` is the model, or the agent as the user gave it."""
    options: dict[str, Any] = {"agent": player}
    if isinstance(player, Model):
        options = _model_options(player) | {"budget": budget}
    return Invocation([folder.path], market, options=verdict_options(settings), run_options=options)


def _model_options(model: Model) -> dict[str, Any]:
    """Where a model is served and what it costs. An address that may hold a key is left out."""
    address = model.api_base if model.api_base and not {"@", "?"} & set(model.api_base) else None
    return {"api_base": address, "price": model.price}


def _fetch(agent: _Agent, given: Invocation) -> NextStep:
    lines = [(say("Download the prices of its symbols, and audit again."), _audit_again(given, fetch=True))]
    return NextStep("skill", say("Give it prices"), tuple(lines))


def _twins(agent: _Agent, given: Invocation) -> NextStep:
    title = say("Twins can detect memory or rule it out")
    backtests = agent.backtests
    first = backtests[0]
    assert first.market is not None
    played = [twin.key for analysis in agent.summary.backtests if (twin := analysis.backtest.arm.twin)]
    listed = _list_of(backtests)
    days = {row for each in backtests for row in first.market.daily.periods(each.start, each.end)}
    wanted = agent.verdict.memory.details["twins_wanted"] or planned_twins(
        len(listed or first.market.symbols), len(days)
    )
    if all(backtest.served for backtest in backtests):
        return NextStep(
            "memory", title, (_extend_run(first.agent, given, say("Add twins to the run."), ["bright"], wanted),)
        )

    arms = agent.arms
    if not any(arm.startswith("bright=") for arm in arms):
        raise NotTypeableError
    market, layout = _market_of(first, given)
    real = [backtest for backtest in backtests if backtest.arm.has_real_labels]
    window = f"{min(_first_decision(each, given) for each in real)}:{max(each.end for each in real)}"
    if played:
        window = f"{played[0].real_start}:{played[0].real_end}"
        listed = tuple(played[0].labels) if played[0].whole_list else None
    write = say(
        "If the agent downloads its prices, ktdfin verify does all of this. Otherwise write the twins. --window and "
        "--universe must be those that the agent really had."
    )
    lines: list[tuple[Text, str]] = []
    for seed in sorted(set(range(wanted)) - {key.seed for key in played}):
        folder = _folder("twins", backtests, listed) / str(seed)
        options = {"window": window, "format": layout, "universe": _as_typed(listed, given)}
        options |= {"seed": seed, "out": folder}
        lines.append(("" if lines else write, typed_command("shuffle", "--twin", market=market, **options)))
        arms.append(f"twin={typed_value(_result_of(folder, layout))},{typed_value(folder)}")
    if not lines:
        raise NotTypeableError
    rerun = say(
        "Run the agent on each folder's data, for the symbols and days in its shown.json. Save each result as named "
        "here, and audit them."
    )
    return NextStep("memory", title, (*lines, (rerun, _audit_arms(arms, market, given))))


def _shuffle(agent: _Agent, given: Invocation) -> NextStep:
    title = say("A shuffled market tests skill on other bars")
    backtests = agent.backtests
    if all(backtest.served for backtest in backtests):
        extend = _extend_run(backtests[0].agent, given, say("Add the shuffled arm to the run."), ["shuffled"])
        return NextStep("skill", title, (extend,))

    market, layout = _market_of(backtests[0], given)
    universe = backtests[0].universe
    symbols = universe if isinstance(universe, tuple) else None
    folder = _folder("shuffle", backtests, symbols)
    listed = _as_typed(symbols, given)
    write = typed_command(
        "shuffle", market=market, window=_window(backtests), format=layout, universe=listed, out=folder
    )
    result = _result_of(folder, layout)
    rerun = say(
        "Run the agent on {data} in place of its prices, save the result as {result}, and audit it. Skill also needs "
        "look-ahead ruled out, so record the run with ktdfin proxy.",
        data=typed_value(folder / "data"),
        result=typed_value(result),
    )
    audit = _audit_arms([*agent.arms, f"shuffled={typed_value(result)},{typed_value(folder)}"], market, given)
    return NextStep("skill", title, ((say("Write the shuffled bars."), write), (rerun, audit)))


def _first_decision(backtest: Backtest, given: Invocation) -> np.datetime64:
    """Weights and ratings are usually dated a day before their first trade, and a twin must begin on the same bar."""
    assert backtest.market is not None
    if backtest.basis not in ("weights", "ratings") or given.options.get("fill") not in (None, "next-open"):
        return backtest.start
    days = backtest.market.days
    if backtest.ratings is not None:
        return max(np.datetime64(backtest.ratings["date"].min(), "D"), days[1])
    return days[max(int(np.searchsorted(days, backtest.start)) - 1, 1)]


def _list_of(backtests: Sequence[Backtest]) -> tuple[str, ...] | None:
    """The agent's list or, if that is unknown, the few stocks that it traded. None stands for all members."""
    first = backtests[0]
    assert first.market is not None
    if first.universe is not None:
        return first.universe if isinstance(first.universe, tuple) else None
    traded = {symbol for backtest in backtests for symbol in backtest.fills["symbol"].unique()}
    if not traded <= first.market.columns.keys():
        raise NotTypeableError
    return tuple(sorted(traded)) if 0 < len(traded) <= _LONGEST_OWN_LIST else None


def _as_typed(listed: tuple[str, ...] | None, given: Invocation) -> object:
    """The user's file of symbols, if it holds this very list, since that is shorter to read."""
    typed = given.options.get("universe")
    if listed and isinstance(typed, str | os.PathLike) and set(read_universe(typed)) == set(listed):
        return typed
    return listed


def _result_of(folder: Path, layout: str | None) -> Path:
    return Path(f"{folder}-run" if layout else f"{folder}-trades.csv")


def _audit_arms(arms: Sequence[str], market: object, given: Invocation) -> str:
    return typed_command("audit", *(part for arm in arms for part in ("--arm", arm)), market=market, **given.options)


def _extend_run(agent: str, given: Invocation, text: Text, masks: Sequence[str], twins: int = 0) -> tuple[Text, str]:
    """What to do, and the command that adds these masks and twins to a run."""
    folder = _run_of(agent, given)
    stored = folder.manifest()["agent"]
    grid = folder.grid()
    if grid.follow:
        raise NotTypeableError
    model = dict(stored["model"] or {})
    player = {"model": model.pop("name"), **model} if model else {"agent": given.run_options.get("agent", agent)}
    if not model and not ("agent" in given.run_options or _is_loadable(agent)):
        raise NotTypeableError
    settings = {
        "mask": tuple(dict.fromkeys([*grid.masks, *masks])),
        "twins": twins or None,
        "mode": grid.modes,
        "window": [window.name for window in grid.windows],
        "quick_model": stored["quick_model"] and stored["quick_model"]["name"],
        **_unusual_options(grid),
        **{name: given.options.get(name) for name in ("cutoff", "effect")},
    }
    market = _market_of_run(folder, given)
    command = typed_command(
        "run", market=market, **(player | settings | dict(given.run_options)), extend=True, out=folder.path
    )
    if model:
        text = sentences(text, say("Only its calls are paid for, and --dry-run shows their cost."))
    if model and not given.run_options:
        text = sentences(text, say("Add --api-base if the run had one."))
    return text, command


def _unusual_options(grid: Grid) -> dict[str, Any]:
    """The options that made `grid`, as far as they differ from their defaults."""
    options: dict[str, Any] = {}
    for setting in fields(grid):
        value = getattr(grid, setting.name)
        if setting.name in _NOT_REPEATED or value == setting.default:
            continue
        if value is False:
            options[f"no_{setting.name}"] = True
        else:
            options[setting.name] = value
    return options


def _is_loadable(agent: str) -> bool:
    """Whether a stored agent's name is what ``--agent`` takes. That of an object or of a table of scores is not."""
    from ktdfin.agents import BUILT_IN
    from ktdfin.agents.baselines import LEARNERS

    return agent in (*BUILT_IN, *LEARNERS, "memoriser") or (":" in agent and not {"@", "("} & set(agent))


def _recall(agent: _Agent, given: Invocation) -> NextStep:
    if not agent.alone:
        raise NotTypeableError  # One recall test speaks for one model, and the audit would apply it to every agent.
    backtests = agent.backtests
    market, _ = _market_of(backtests[0], given)
    folder = _folder("recall", backtests)
    asked = {"market": market, "window": _window(backtests)}
    questions = Path(f"{folder}-questions.csv")
    lines = (
        (
            say("Write the questions. With --model in place of --questions, ktdfin asks that model itself."),
            typed_command("recall", **asked, questions=questions, out=folder),
        ),
        (
            say("Put the model's answers in that file, and score them."),
            typed_command("recall", **asked, answers=questions, out=folder),
        ),
        (say("Report them beside the backtest."), _audit_again(given, recall=folder)),
    )
    return NextStep("memory", say("Asking the model shows what it remembers, though not what that earned"), lines)


_WRITERS = {"fetch": _fetch, "twins": _twins, "shuffle": _shuffle, "recall": _recall}


def _audit_again(given: Invocation, **more: object) -> str:
    arms = (part for arm in given.arms for part in ("--arm", typed_arm(arm)))
    return typed_command(
        "audit", *map(typed_value, given.sources), *arms, market=given.market, **(dict(given.options) | more)
    )


def _window(backtests: Sequence[Backtest]) -> str:
    return f"{min(backtest.start for backtest in backtests)}:{max(backtest.end for backtest in backtests)}"


def _folder(kind: str, backtests: Sequence[Backtest], symbols: Sequence[str] | None = None) -> Path:
    """Named by its days and its list, so that the steps of another backtest do not meet this one's files."""
    days = _window(backtests).replace("-", "").replace(":", "-")
    return _OUT / (f"{kind}-{days}-{zlib.crc32(' '.join(symbols).encode()):08x}" if symbols else f"{kind}-{days}")


def _paths(given: Invocation) -> list[Path]:
    arms = []
    if given.arms:
        from ktdfin.gateway import parse_arm  # It brings in a web server, which most audits do without.

        arms = [(parse_arm(arm) if isinstance(arm, str) else arm)[1] for arm in given.arms]
    return [Path(each).expanduser() for each in (*given.sources, *arms) if isinstance(each, str | os.PathLike)]


def _run_of(agent: str, given: Invocation) -> RunFolder:
    from ktdfin.runner import RunFolder

    runs = [RunFolder(path) for path in _paths(given) if path.is_dir() and is_run_folder(path)]
    own = [run for run in runs if run.manifest()["agent"]["name"] == agent]
    if len(own) != 1:
        raise NotTypeableError
    return own[0]


def _market_of_run(folder: RunFolder, given: Invocation) -> object:
    """A run's folder holds its prices too."""
    return given.market if isinstance(given.market, str | os.PathLike) else folder.path


def _market_of(backtest: Backtest, given: Invocation) -> tuple[object, str | None]:
    """What ``--market`` takes for the backtest's prices, and the layout of files that its system reads."""
    market = backtest.market
    assert market is not None
    own, layout = _system_prices(backtest, _paths(given))
    if given.market is not None:
        return given.market, layout
    if own is not None:
        return own, layout
    if market.name in stored_names():
        return market.name, None
    raise NotTypeableError


def _system_prices(backtest: Backtest, paths: Sequence[Path]) -> tuple[Path | None, str | None]:
    """The prices that StockBench or AI-Trader keeps in a folder above its runs."""
    assert backtest.market is not None
    if not backtest.fills_at_open:  # Both systems do, and no table is read so.
        return None, None
    within = _AI_TRADER_FOLDERS.get(backtest.market.rules.name, "")
    for path in paths:
        for folder in [path, *path.parents][:_DEEPEST_RUN]:
            if stockbench.find_storage(folder):
                return folder, "stockbench"
            for data in (folder / within, folder / "data" / within):
                hourly = data / "merged_hourly.jsonl"
                prices = ai_trader.find_price_file(hourly if backtest.market.intraday and hourly.exists() else data)
                if prices:
                    return prices, "ai-trader"
    return None, None
