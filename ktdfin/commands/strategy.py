"""``ktdfin strategy``: strategies that are written as code, checked and audited."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Day, File, Flag, Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import (
    AS_PATHS,
    AS_PRICE,
    CONFIG,
    FAIL_ON,
    LANG,
    LIMITS,
    MODEL,
    failing_keys,
    limits_from,
    model_from,
    print_report_path,
)
from ktdfin.commands.audit import audit_settings
from ktdfin.errors import UsageError
from ktdfin.wording import Text, say

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.llm import Limits, Model, Plan
    from ktdfin.market import Market
    from ktdfin.strategies import StrategyAudit, StrategyFeed


_DEFAULT_OUT = "ktdfin-out/strategy"


@recorded
def strategy(
    files: File | Iterable[File] = (),
    market: MarketSource = "simulated",
    symbol: str | None = None,
    *,
    out: Folder | None = None,
    trust: bool = False,
    start: Day | None = None,
    end: Day | None = None,
    cash: float | None = None,
    judge: str | Model | None = None,
    description: str | File | None = None,
    tasks: File | None = None,
    model: str | Model | None = None,
    rounds: int = 1,
    any_data: bool = False,
    cuts: int = 24,
    time_limit: float = 30.0,
    memory_limit: int = 2048,
    limits: Limits | None = None,
    cutoff: Day | None = None,
    model_free: bool = False,
    effect: float = 0.10,
    dry_run: bool = False,
    progress: bool = True,
) -> StrategyAudit | Plan:
    """Put Backtrader strategies through the five gates and audit their trades; or have a model write them first.

    Parameters
    ----------
    files
        Python files, or folders of them. Each defines a subclass of ``backtrader.Strategy``.
    market, cash
        As for `run`.
    symbol
        The security to trade. With `tasks`, it serves those that name none.
    out
        The folder for the report and the record.

        Without it nothing is written, except that model calls are always recorded, by default in
        ``ktdfin-out/strategy``.
    trust
        Run the code even where there is no sandbox. Where there is one, it is used regardless.
    start
        The first day. By default that of the first bar.
    end
        The last day. By default that of the last bar.
    judge
        A model that compares the code with its description, which is the fourth gate.
    description
        That description, as text or a file. By default it is a ``.md`` or ``.txt`` file of the same name as the code,
        or the docstring.
    tasks
        A task file of QuantCode-Bench, for `model` to write code for.
    model
        As for `run`.
    rounds
        The model's attempts at each task, with feedback between them: 1 to 10.
    any_data
        Run every task on the bars of `symbol`, whatever security and timeframe it asks for.
    cuts
        After how many sampled bars the future is altered. More are added where anything hints at a peek.
    time_limit
        Seconds of processor time for each run.
    memory_limit
        Megabytes for each run.
    cutoff, model_free, effect
        As for `audit`.
    dry_run
        With `tasks`, only estimate the calls and their cost, and run nothing.

    Returns
    -------
    StrategyAudit
        Each strategy's gates and the audit of its trades. With `tasks`, also the model's pass rates.
    Plan
        With `dry_run`, the cost if every task passed at once (``least``), and if all took every round (``total``).

    Raises
    ------
    UnfinishedError
        The budget or the provider stopped it. The same call resumes, and pays for no reply twice.

    Examples
    --------
    >>> result = strategy("crossover.py", "csi300", "600519.SH")  # doctest: +SKIP
    >>> result.strategies[0].outcomes  # doctest: +SKIP
    {'syntax': True, 'runs': True, 'trades': True, 'judge': None, 'no_leakage': True}
    """
    import ktdfin.report.strategy  # noqa: F401  It tells a notebook how to draw the result.
    from ktdfin import strategies as parts
    from ktdfin.commands._market import load_market
    from ktdfin.llm import Model, Session, Usage, check_cutoff, open_session
    from ktdfin.market import parse_day
    from ktdfin.storage import claim_folder
    from ktdfin.strategies import StrategyAudit, StrategyFeed

    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    writer = Model(model) if isinstance(model, str) else model
    reader = Model(judge) if isinstance(judge, str) else judge
    for_tasks = {"--model": model, "--rounds": rounds != 1, "--any-data": any_data, "--dry-run": dry_run}
    _check_usage(paths, tasks, for_tasks, {"--description": description, "--no-model": model_free})
    if not 1 <= rounds <= parts.MOST_ROUNDS:
        raise UsageError(f"`--rounds` is {rounds}. Give 1 for one shot, or up to {parts.MOST_ROUNDS}.")
    if description and not judge:
        raise UsageError("`--description` is read only by a judge. Name one with `--judge`.")
    sources = parts.read_sources(paths, parts.read_description(description))
    wanted = parts.read_tasks(Path(tasks).expanduser()) if tasks else []
    settings = audit_settings(cutoff, model_free, effect)
    if writer:
        check_cutoff(writer.name, settings.cutoff)
    prices = load_market(market)
    first = None if start is None else parse_day(start, "`--start`")
    last = None if end is None else parse_day(end, "`--end`")
    if symbol is None and len(prices.symbols) == 1:
        symbol = prices.symbols[0]
    if symbol is None and (sources or any_data):
        raise UsageError(f"Give `--symbol`: the security of {prices.name} to trade, such as {prices.symbols[0]}.")

    @functools.cache
    def bars_in(source: Market, name: str) -> StrategyFeed:
        return parts.bars_of(source, name, first, last, cash)

    bars = None if symbol is None else bars_in(prices, symbol)
    matched = {task: parts.bars_for(task, prices, symbol, any_data, bars_in) for task in wanted}
    jobs = {task: feed for task, feed in matched.items() if isinstance(feed, StrategyFeed)}
    skipped = {task: reason for task, reason in matched.items() if isinstance(reason, Text)}
    if writer and dry_run:
        return parts.plan_tasks(jobs, len(skipped), writer, reader, rounds)

    sandbox = parts.find_sandbox(trust, time_limit, memory_limit)
    folder = Path(out or _DEFAULT_OUT).expanduser()
    notes = list(sandbox.notes)
    generated = None
    stopped = None
    with ExitStack() as stack:
        checker = stack.enter_context(parts.Checker(sandbox, cuts))
        if writer or reader:
            fixed = {"model": writer and writer.settings(), "judge": reader and _judge_settings(reader, folder)}
            if writer:
                # These reach the prompts or the feedback. The rounds do not, so a one-shot folder can be carried on.
                fixed |= {"data": {"market": prices.fingerprint(), "start": first, "end": last, "cash": cash}}
                fixed |= {"feed": {"symbol": bars and bars.symbol, "any_data": any_data}}
            session = stack.enter_context(open_session(folder, "strategy", fixed, limits, progress))
            session.check_servers(filter(None, [writer, reader]))
        else:
            if out is not None:
                stack.enter_context(claim_folder(folder))
            session = Session(folder, show_progress=progress, spent=Usage())
        if writer:
            if progress and not session.usage.calls:  # The estimate cannot tell which rounds a folder has behind it.
                session.announce(parts.plan_tasks(jobs, len(skipped), writer, reader, rounds).total)
            generation = parts.Generation(session, checker, writer, reader, rounds)
            attempts = generation.run(jobs)
            trials = [tries[-1] for tries in attempts.values() if tries]
            history = {task: [trial.checked for trial in tries] for task, tries in attempts.items() if tries}
            unanswered = tuple(task for task in jobs if task not in history)
            generated = parts.Generated(writer.name, rounds, reader is not None, history, skipped, unanswered)
            if unanswered:
                names = ", ".join(task.name for task in unanswered)
                notes.append(say("These tasks were filtered or refused, and count in no rate: {names}.", names=names))
            if any_data:
                notes.append(say("Every task ran on {symbol}, whatever data it asks for.", symbol=symbol))
            elif skipped:
                notes.append(say("To run skipped tasks on the bars of one security, pass --symbol and --any-data."))
        else:
            assert bars is not None
            trials = parts.check_sources(sources, bars, checker, session)
            if reader:
                trials, stopped = parts.judge_trials(trials, session, reader)
        notes += session.notes(filter(None, [writer, reader]))
        checked = tuple(parts.audited(trial, settings) for trial in trials)
        result = StrategyAudit(checked, prices, bool(sandbox.wrapper), tuple(notes), generated, session.usage)
        if out is not None or writer or reader:
            _save(result, folder)
    if stopped:
        raise stopped
    return result


def _check_usage(
    paths: list[Path], tasks: File | None, for_tasks: Mapping[str, object], for_files: Mapping[str, object]
) -> None:
    """`for_tasks` and `for_files` are the options that only one way of using the command takes, by flag."""
    if bool(paths) == bool(tasks):
        raise UsageError("Give either the strategies' files, or `--tasks` with `--model`.")
    if tasks and not for_tasks["--model"]:
        raise UsageError("`--tasks` needs `--model`, the model that writes the strategies.")
    for flag, given in (for_files if tasks else for_tasks).items():
        if given:
            hint = " To name the model that judges the code, use `--judge`." if flag == "--model" else ""
            raise UsageError(f"`{flag}` applies only {'without' if tasks else 'with'} `--tasks`.{hint}")


def _judge_settings(judge: Model, folder: Path) -> dict[str, object]:
    """A judge that began without a limit on its replies may be given one, since what it has said stays whole."""
    from ktdfin.llm import has_replies, read_settings

    stored = (read_settings(folder, "strategy") or {}).get("judge")
    if stored and stored["max_tokens"] is None and has_replies(folder):
        return judge.settings() | {"max_tokens": None}
    return judge.settings()


def _save(result: StrategyAudit, folder: Path) -> None:
    from ktdfin.report import save_report
    from ktdfin.report.strategy import strategy_page

    save_report(folder, strategy_page(result), "strategy.json", result.to_dict())


def _failing_gates_and_keys(text: str, flag: str) -> list[str]:
    from ktdfin.strategies import GATES

    return failing_keys(text, flag, GATES)


_JUDGE = (
    Flag("judge_api_base", "The judge's server. By default `api_base`.", metavar="URL"),
    Flag("judge_price", "The judge's price. By default `price`.", **AS_PRICE),
    Flag("judge_max_tokens", "The judge's longest reply. By default `max_tokens`.", int, metavar="N"),
    Flag("judge_effort", "As `effort`, for the judge of a model's code.", metavar="EFFORT"),
)


@command(
    strategy,
    groups={
        MAIN: ["files", "market", "symbol", "out"],
        "The backtest": ["start", "end", "cash", "cuts"],
        "The sandbox": ["trust", "time_limit", "memory_limit"],
        "Have a model write the code": ["tasks", "model", "rounds", "any_data", "dry_run"],
        "The judge": ["judge", "description", *(flag.keyword for flag in _JUDGE)],
        "The verdict": ["cutoff", "model_free", "effect", "fail_on"],
    },
    changes={
        "files": AS_PATHS | {"metavar": "[FILE]..."},
        "market": {"required": True, "default": None},
        "judge": {"metavar": "MODEL"},
        "out": {"default": _DEFAULT_OUT},
        "fail_on": {
            "help": "Exit with 1 if a gate is not passed (syntax, runs, trades, judge, no_leakage), or if books, "
            "lookahead, memory or skill is found.",
            "parse": _failing_gates_and_keys,
        },
    },
    extra=[*_JUDGE, *MODEL, *LIMITS, *TABLE, FAIL_ON, CONFIG, LANG],
)
def strategy_command(keywords: Values, extra: Values) -> None:
    """Check that Backtrader strategies run, trade and do not leak, and audit their trades.

    With --tasks, a model writes them.
    """
    from ktdfin.llm import Plan
    from ktdfin.report import print_text
    from ktdfin.report.strategy import print_strategies
    from ktdfin.strategies import GATES

    # The judge shares the writer's server, price and longest reply unless it has its own, but not its sampling.
    for_judge = {
        "api_base": extra["judge_api_base"] or extra["api_base"],
        "price": extra["judge_price"] or extra["price"],
        "max_tokens": extra["max_tokens"] if extra["judge_max_tokens"] is None else extra["judge_max_tokens"],
        "effort": extra["judge_effort"] or (None if keywords["model"] else extra["effort"]),
    }
    keywords["market"] = market_from(keywords["market"], extra)
    keywords["judge"] = model_from(keywords["judge"], for_judge)
    keywords["model"] = model_from(keywords["model"], extra)
    result = strategy(**keywords, limits=limits_from(extra))
    if isinstance(result, Plan):
        print_text(result)
        return
    print_strategies(result)
    print_report_path(result, keywords["out"])
    for checked in result.strategies:
        found = [key for key, answer in checked.answers.items() if answer.status == "found"]
        if any(key in found or (key in GATES and not checked.outcomes[key]) for key in extra["fail_on"]):
            sys.exit(1)
