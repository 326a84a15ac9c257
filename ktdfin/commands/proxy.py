"""``ktdfin proxy``: an agent's model calls, masked and recorded on their way to the provider."""

from __future__ import annotations

import datetime as dt
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Day, File, Flag, Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._shared import AS_BUDGET, AS_PRICE, CONFIG
from ktdfin.errors import UsageError
from ktdfin.options import split_list
from ktdfin.wording import printable

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._texts import Names
    from ktdfin.gateway import Proxy
    from ktdfin.llm import Budget


_USUAL_PORT = 8787
_KILLED = 128  # A shell reports death by a signal as this plus the signal's number.


def proxy(
    market: MarketSource | None,
    upstream: str,
    *,
    mask: str = "blinded",
    out: Folder = "ktdfin-out/recording",
    port: int = 0,
    as_of: Day | None = None,
    date_pattern: str | None = None,
    allow: str | Sequence[str] = (),
    explain: bool = False,
    names: File | Names | None = None,
    industries: bool = False,
    seed: int | None = None,
    preset: str | None = None,
    budget: Budget = "auto",
    price: tuple[float, float] | None = None,
    resume_anyway: bool = False,
    progress: bool = True,
) -> Proxy:
    """A loopback server, for a ``with`` block, that masks calls to `upstream`, unmasks the replies and records both.

    The agent's own API key is passed on and never stored. A request that `out` already holds gets its stored reply,
    so an agent that is started again pays only for what is new.

    Parameters
    ----------
    market
        The agent's market, whose symbols, names and trading days make the mask. A preset has its own, and ``bright``
        needs none.
    upstream
        The provider's base URL.
    mask
        ``blinded``, ``stock-blind``, ``date-blind``, or ``bright``, which only records.
    out
        The folder for the recording.
    port
        The port on loopback. 0 takes any free one.
    as_of
        The day that becomes ``day_+0``. By default it is taken from the first call.
    date_pattern
        A regular expression whose group is the call's market date. An ``X-Ktdfin-Date`` header overrides it.
    allow
        What may pass although it cannot be masked: ``media``, ``search``, ``routes``.
    explain
        Tell the model, in a few sentences before its instructions, what the labels are.
    names, industries
        As for `mask`.
    seed
        Decides the aliases. By default each recording draws its own.
    preset : {"stockbench", "ai-trader", "trading-agents"}
        How that system dates its calls and finds its model.
    budget
        Stop before the recording has cost this many US dollars. ``auto`` is 20 where the price is known, and ``none``
        is no limit.

        In Python, None is no limit. Closing a proxy that has stopped raises `UnfinishedError`.
    price
        US dollars per million input and output tokens, for a model whose price litellm does not know.
    resume_anyway
        Keep the stored replies although `upstream`, `names` or the market's list of stocks has changed.
    progress
        Print the running count of calls and cost to standard error.

    Returns
    -------
    Proxy
        It serves while it is open. It has `url`, `environment` (the variables that point an agent at it),
        ``run(command)``, `usage` and ``summary()``.

    Examples
    --------
    >>> with proxy("simulated", "http://127.0.0.1:8080/v1", out="blinded") as server:
    ...     server.environment["OPENAI_BASE_URL"].startswith(server.url)
    True
    """
    from ktdfin.commands._market import load_market
    from ktdfin.commands._texts import read_names
    from ktdfin.gateway import Proxy, ProxySettings
    from ktdfin.market import parse_day
    from ktdfin.systems import proxy_preset_named

    day = None if as_of is None else dt.date.fromisoformat(str(parse_day(as_of, "`--as-of`")))
    system = proxy_preset_named(preset) if preset else None
    settings = ProxySettings(
        upstream.strip(),
        level=mask,
        as_of=day,
        seed=seed,
        date_pattern=date_pattern,
        allow=tuple(sorted(split_list(allow))),
        explain=explain or bool(system and system.explain and mask != "bright"),
        industries=industries,
        names=read_names(names),
        preset=system,
        budget=budget,
        price=price,
        resume_anyway=resume_anyway,
    )
    if market is None:
        market = default_market(preset, mask)
    return Proxy(None if market is None else load_market(market), settings, Path(out).expanduser(), port, progress)


def default_market(preset: str | None, mask: str, command: Sequence[str] = ()) -> MarketSource | None:
    """The market of the system that `command` starts from this folder, if the mask or the dating of calls needs one."""
    from ktdfin.systems import proxy_preset_named

    system = proxy_preset_named(preset) if preset else None
    if mask == "bright" and not (system and system.date_from_prices):
        return None
    if system is None:
        raise UsageError("A mask needs the agent's stocks and days. Give `--market` or `--preset`.")
    market = system.default_market(command)
    if isinstance(market, Path) and not market.exists():
        raise UsageError(f"There is no {market} here. Start from the folder of {preset}, or give `--market`.")
    return market


@command(
    proxy,
    groups={
        MAIN: ["command", "upstream", "market", "preset", "mask", "out"],
        "The mask": ["as_of", "date_pattern", "names", "industries", "allow", "explain", "seed"],
        "Cost": ["budget", "price"],
    },
    changes={
        "upstream": {"metavar": "URL"},
        "market": {"required": False},
        "port": {"default": None, "help": f"By default {_USUAL_PORT}, or any free one with a COMMAND."},
        "date_pattern": {"metavar": "REGEX"},
        "allow": {"default": ""},
        "budget": AS_BUDGET,
        "price": AS_PRICE,
    },
    extra=[
        Flag("command", "The agent to start.", metavar="[-- COMMAND...]", positional=True, repeated=True),
        *TABLE,
        CONFIG,
    ],
)
def proxy_command(keywords: Values, extra: Values) -> None:
    """Mask and record an agent's model calls.

    With a COMMAND, start it and exit with its code.
    """
    agent, mask = extra["command"], keywords["mask"]
    if keywords["port"] is None:
        keywords["port"] = 0 if agent else _USUAL_PORT
    if keywords["market"]:
        keywords["market"] = market_from(keywords["market"], extra)
    else:
        keywords["market"] = default_market(keywords["preset"], mask, agent)
    server = proxy(**keywords)
    code = 0
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = False
    try:
        with server:
            started = True
            print(f"ktdfin proxy ({mask}) is at {server.url}", file=sys.stderr if agent else sys.stdout, flush=True)
            if agent:
                code = server.run(agent)
            else:
                server.wait()
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
        if started:
            print(printable(server.summary()), file=sys.stderr)
    sys.exit(code if code >= 0 else _KILLED - code)
