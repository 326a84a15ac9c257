"""``ktdfin trading-agents``: a backtest of TradingAgents itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._shared import AS_BUDGET, AS_PRICE, CONFIG, typed
from ktdfin.errors import UsageError
from ktdfin.options import split_list
from ktdfin.wording import printable

if TYPE_CHECKING:
    import pandas as pd

    from ktdfin.commands._market import MarketSource
    from ktdfin.gateway import ProxySettings
    from ktdfin.llm import Budget
    from ktdfin.market import Market
    from ktdfin.shuffling import Shuffle, Twin


_CALLS_A_DECISION = 11


def trading_agents(
    market: MarketSource | Shuffle | Twin,
    *,
    universe: str | os.PathLike[str] | Sequence[str] | None = None,
    window: str | None = None,
    every: int = 5,
    python: str | os.PathLike[str] = "python",
    budget: Budget = "auto",
    price: tuple[float, float] | None = None,
    out: Folder = "ktdfin-out/trading-agents",
    resume_anyway: bool = False,
    dry_run: bool = False,
) -> pd.DataFrame:
    """Run TradingAgents, unchanged, over many days and stocks. `audit` reads `out`, and the same call resumes.

    It takes its provider, models and key from its own environment variables. Only its market analyst is used, and it
    sees no bar after the day of its decision.

    Parameters
    ----------
    market
        Real bars, or the folder that ``ktdfin shuffle`` wrote for a twin or a shuffled market.

        The result of `shuffle` serves as well as its folder.
    universe
        The stocks, as symbols or a file of them. A twin or a shuffled market has its own.
    window
        One of ``W1`` to ``W10``, ``long`` or ``START:END``. A twin or a shuffled market has its own.
    every
        Trading days from one decision to the next. Each decision on each stock takes about 11 model calls.
    python
        The interpreter in which TradingAgents is installed.
    budget, price
        As for `proxy`.
    out
        The folder for its logs and memory.
    resume_anyway
        Keep the stored decisions although a setting of TradingAgents, such as its server's URL, has changed.
    dry_run
        Only plan the decisions, and run nothing.

    Returns
    -------
    DataFrame
        The ``date`` and ``ticker`` of each decision.
    """
    import pandas as pd

    from ktdfin.commands._market import load_market
    from ktdfin.commands._universe import as_listed, read_universe
    from ktdfin.gateway import ProxySettings
    from ktdfin.market import Window, parse_windows
    from ktdfin.shuffling import Shuffle, Twin, read_shuffle, twin_task
    from ktdfin.storage import claim_folder
    from ktdfin.systems.trading_agents import decision_command, planned_decisions, sources_of, start_or_resume

    folder = Path(market).expanduser() if isinstance(market, str | os.PathLike) else None
    task = twin_task(folder) if folder else None
    if task:
        market, universe, window = task.data, universe or task.symbols, window or task.window
    elif folder and (folder / "key.json").is_file():
        market = read_shuffle(folder)
    key = market.key if isinstance(market, Shuffle | Twin) else None
    prices = (market.market if isinstance(market, Shuffle | Twin) else load_market(market)).daily

    if universe is None and key:
        universe = key.universe
    symbols = () if universe is None else read_universe(universe)
    if not isinstance(symbols, tuple) or not symbols:
        raise UsageError("TradingAgents decides on one stock at a time. List them in `--universe`.")
    symbols = as_listed(symbols, prices)
    windows = [Window("", key.start, key.end)] if key and not window else parse_windows(split_list(window), prices)
    if len(windows) > 1 or (key and windows[0].start < key.start):
        raise UsageError("Give one `--window`. On a shuffled market it must lie inside that market's own.")
    if every < 1:
        raise UsageError(f"`--every` is {every}. Give a number of trading days, at least 1.")

    decisions = planned_decisions(prices, symbols, windows[0], every)
    if not dry_run:
        settings = {"market": prices.fingerprint(), "symbols": symbols, "start": str(windows[0].start), "every": every}
        calls = ProxySettings(None, "bright", budget=budget, price=price, sets_clock=True)
        program = decision_command(os.fspath(python))
        sources = sources_of(program)
        results = Path(out).expanduser()
        with claim_folder(results):
            start_or_resume(results, settings, sources, str(windows[0].end), resume_anyway)
            _decide(decisions, prices, calls, results, program)
    return pd.DataFrame(decisions, columns=["date", "ticker"])


def _decide(
    decisions: Sequence[tuple[str, str]], prices: Market, calls: ProxySettings, folder: Path, program: Sequence[str]
) -> None:
    """Make the decisions that `folder` does not hold yet, on bars that are served as `verify` serves them."""
    import numpy as np

    from ktdfin.gateway import account_of
    from ktdfin.llm import ProgressLine
    from ktdfin.serving import AgentStart, Run, Stage, WorkingFolder
    from ktdfin.systems.trading_agents import is_logged

    steps = [
        AgentStart.deciding([*program, ticker, day, str(folder.resolve())], np.datetime64(day))
        for day, ticker in decisions
        if not is_logged(folder, day, ticker)
    ]
    backtest = Run("the backtest", folder / "served", prices, steps)
    account = account_of(calls, [backtest.recording])
    if steps:
        print(f"Estimate: about {len(steps) * _CALLS_A_DECISION:,} calls. {account.outlook()}", file=sys.stderr)
    line = ProgressLine("TradingAgents", len(decisions) - len(steps), len(decisions), lambda: account.spent, True)
    with line, Stage(WorkingFolder(Path.cwd(), folder), calls, account=account, on_step=line.advance) as stage:
        stage.start(backtest).result()


@command(
    trading_agents,
    groups={MAIN: ["market", "universe", "window", "every", "budget", "out", "dry_run"]},
    changes={"budget": AS_BUDGET, "price": AS_PRICE},
    extra=[CONFIG],
)
def trading_agents_command(keywords: Values, extra: Values) -> None:
    """Backtest TradingAgents itself, on real bars, a twin or a shuffled market.

    The same command again resumes.
    """
    from ktdfin.shuffling import twin_task

    market, out = keywords["market"], keywords["out"]
    decisions = trading_agents(**keywords)
    if keywords["dry_run"]:
        print(f"{len(decisions):,} decisions, of about {len(decisions) * _CALLS_A_DECISION:,} model calls in all.")
        return
    folder = Path(market).expanduser()
    if twin_task(folder):
        audit = typed("audit", "--market", "MARKET", "--arm", "bright=PATH", "--arm", f"twin={out},{folder}")
    elif (folder / "key.json").is_file():
        audit = typed("audit", "--arm", f"shuffled={out},{folder}")
    else:
        audit = typed("audit", out, "--market", folder)
    print(printable(f"{len(decisions):,} decisions are in {out}. Then: {audit}"))
