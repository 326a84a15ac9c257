"""``ktdfin verify``: anyone's agent, unchanged, from one command to a verdict."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Day, Folder
from ktdfin.commands._reading import READING
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import AS_BUDGET, AS_PRICE, CONFIG, FAIL_ON, FIGURES, LANG, conclude
from ktdfin.errors import UsageError
from ktdfin.options import split_list
from ktdfin.wording import printable

if TYPE_CHECKING:
    from ktdfin.auditing import Audit
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._reading import ReadingKeywords
    from ktdfin.commands._universe import UniverseSource
    from ktdfin.llm import Budget, Plan


@recorded
def verify(
    command: Sequence[str],
    market: MarketSource,
    *,
    window: str,
    universe: UniverseSource | None = None,
    twins: int | None = None,
    every: int = 5,
    upstream: str | None = None,
    allow: str | Sequence[str] = (),
    news: bool = True,
    date_pattern: str | None = None,
    budget: Budget = "auto",
    price: tuple[float, float] | None = None,
    concurrency: int = 17,
    name: str | None = None,
    cutoff: Day | None = None,
    effect: float = 0.10,
    out: Folder = "ktdfin-out/verify",
    dry_run: bool = False,
    progress: bool = True,
    **options: Unpack[ReadingKeywords],
) -> Audit | Plan:
    """Run an agent, unchanged, on the real bars and on their twins, and audit the runs. The same call resumes.

    The agent gets the market's bars, fundamentals and news in its vendor's own format. Its model calls are recorded,
    and everything else is refused. The other options are those of `read_backtest`, for the files that the agent writes.

    Parameters
    ----------
    command
        The agent's program and its arguments. ``{tickers}``, ``{start}``, ``{end}`` and ``{out}`` are filled in for
        each run. With ``{date}``, and perhaps ``{ticker}``, it is started once for each decision.
    market
        As for `run`.
    window
        The days of the backtest: ``START:END``, or one of ``W1`` to ``W10``.
    universe
        The agent's stocks, as symbols or a file of them. It gets A-shares spelled as you type them.
    twins
        How many twins are played. By default that is 4, 8 or 16, as the backtest's size needs.
    every
        With ``{date}``, the trading days from one decision to the next.
    upstream
        A base URL that gets every model call. By default each goes to the host that the agent addresses.
    allow
        The hosts of its fundamentals and news, or ``localhost:PORT``. Each request is made once, with the agent's own
        key and the real tickers and dates, and twins get the reply under theirs.
    news
        The agent gets prose and figures of unknown formats unless this turns it off. Twins that see those cannot rule
        memory out.
    date_pattern
        As for `proxy`.
    budget
        Stop before all the runs together have cost this many US dollars. ``auto`` is 20 where the price is known, and
        ``none`` is no limit.
    price
        As for `proxy`.
    concurrency
        Runs at once.
    name
        The agent's name in the report. By default it is that of its script.
    cutoff, effect
        As for `audit`.
    out
        The folder for the runs and the report.
    dry_run
        Only say what would be run, and what it could show.
    progress
        Print the running count of steps and cost to standard error.

    Returns
    -------
    Audit
        It is also written to `out`, as ``report.html`` and ``audit.json``.
    Plan
        With `dry_run`.
    """
    from ktdfin.commands._experiment import Experiment
    from ktdfin.commands._reading import read_prices
    from ktdfin.commands._universe import as_listed, check_traded, read_universe
    from ktdfin.commands.audit import audit_settings, save_audit
    from ktdfin.gateway import ProxySettings
    from ktdfin.market import parse_windows
    from ktdfin.serving import AgentCommand

    if isinstance(command, str):
        raise UsageError("Give the command as a list of words, as in ['python', 'agent.py', '{tickers}'].")
    if concurrency < 1:
        raise UsageError(f"The concurrency is {concurrency}. Give a number above 0.")
    typed = split_list(universe) if isinstance(universe, str | list | tuple) else []
    agent = AgentCommand(tuple(map(os.fspath, command)), every, tuple(typed))
    agent.check_program()
    settings = audit_settings(cutoff, False, effect, None)
    calls = ProxySettings(upstream, "bright", date_pattern=date_pattern, budget=budget, price=price, sets_clock=True)

    prices = read_prices(market, {**options, "rules": None})
    if prices is None:
        raise UsageError("Give the `--market` whose bars the agent is served.")
    windows = parse_windows(split_list(window), prices.daily)
    if len(windows) > 1:
        raise UsageError("Give one `--window`, and another `--out` for each.")
    symbols = None if universe is None else read_universe(universe)
    if isinstance(symbols, tuple):
        symbols = as_listed(symbols, prices)
        check_traded(symbols, prices, windows[0])
    elif agent.has("tickers", "ticker", "date"):
        raise UsageError("List the agent's stocks in `--universe`, as symbols or a file of them.")

    experiment = Experiment(
        agent,
        prices.daily,
        windows[0],
        symbols if isinstance(symbols, tuple) else None,
        twins,
        allowed=tuple(sorted(map(_address, split_list(allow)))),
        news=news,
        calls=calls,
        out=Path(out).expanduser(),
    )
    if dry_run:
        return experiment.plan()
    reading = {key: value for key, value in options.items() if value is not None}
    result = experiment.run(name or _name_of(agent.words), settings, reading, concurrency, progress)
    save_audit(result, experiment.out)
    return result


def _address(allowed: str) -> str:
    """A host in lower case. A service on this machine is written as 127.0.0.1:PORT."""
    from ktdfin.llm import LOOPBACK

    address = allowed.lower().rpartition("://")[2].partition("/")[0]
    host, _, port = address.rpartition(":")
    if host in LOOPBACK and port.isdigit() and 0 < int(port) < 2**16:
        return f"127.0.0.1:{port}"
    if not address or host in LOOPBACK or address in LOOPBACK:
        raise UsageError(f"`--allow` has {allowed!r}. Give a host, or localhost:PORT for a service on this machine.")
    return address


def _name_of(words: Sequence[str]) -> str:
    scripts = [word for word in words if word.endswith((".py", ".js", ".sh"))]
    return Path(scripts[0] if scripts else words[0]).stem


@command(
    verify,
    groups={
        MAIN: ["command", "market", "universe", "window", "budget", "out", "dry_run"],
        "The experiment": ["twins", "every", "allow", "news", "date_pattern", "concurrency"],
        "The model": ["upstream", "price"],
        "The verdict": ["name", "cutoff", "effect", "fail_on"],
    },
    changes={
        "command": {"metavar": "-- COMMAND...", "positional": True, "repeated": True},
        "upstream": {"metavar": "URL"},
        "allow": {"metavar": "HOSTS"},
        "date_pattern": {"metavar": "REGEX"},
        "budget": AS_BUDGET,
        "price": AS_PRICE,
    },
    passed_on=[flag for flag in READING if flag.keyword not in ("start", "end", "fetch")],
    extra=[FAIL_ON, FIGURES, LANG, CONFIG],
)
def verify_command(keywords: Values, extra: Values) -> None:
    """Run your agent, unchanged, on real bars and their twins, and give a verdict.

    The same command again resumes.
    """
    from ktdfin.llm import Plan

    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = verify(**keywords)
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
    if isinstance(result, Plan):
        print(printable(str(result)))
    else:
        conclude(result, keywords["out"], extra["fail_on"])
