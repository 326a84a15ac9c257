"""``ktdfin replay``: an agent's recorded decisions, asked again under other labels."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import (
    AS_PRICE,
    CONFIG,
    FAIL_ON_MEMORY,
    FIGURES,
    LANG,
    LIMITS,
    MODEL_HEADING,
    limits_from,
    print_report_path,
)
from ktdfin.errors import DataError, UsageError, users_code
from ktdfin.wording import printable

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.llm import Limits, Model, Plan
    from ktdfin.market import Market
    from ktdfin.memory.replay import DecisionReader, RecordedCall, Replay, ReplayFinding
    from ktdfin.runner import RunFolder


@recorded
def replay(
    recording: Folder,
    market: MarketSource | None = None,
    *,
    upstream: str | None = None,
    recorded_model: str | None = None,
    model: str | None = None,
    price: tuple[float, float] | None = None,
    max_tokens: int | None = None,
    decision: str | DecisionReader | None = None,
    calls: int = 60,
    period: str | None = None,
    before_open: bool = False,
    seed: int = 0,
    out: Folder = "ktdfin-out/replay",
    limits: Limits | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Replay | Plan:
    """Send recorded prompts again under the tickers and dates of winners and losers, and see which the model buys.

    The same call again resumes, and pays only for calls that were in flight.

    Parameters
    ----------
    recording
        The folder of ``ktdfin proxy --mask bright``, or of ``ktdfin run`` with a model and a ``bright`` arm.
    market
        The prices, whose members supply the labels. A wider market has more extreme ones. A run brings its own.
    upstream
        The provider's URL, as it was given to the proxy. A run needs it for an ``openai/`` or ``anthropic/`` model.
    recorded_model
        Whose calls to replay, where several models made decisions in the recording.
    model
        A litellm name to use in place of the recorded one, such as where only that tells which key to send.
    price
        As for `proxy`.
    max_tokens
        The longest reply, in place of the recorded limit. Under either, a budget is never passed.
    decision
        Your own reader of the decision in a reply, as ``module:function``.

        Or give the function itself. It gets a message in OpenAI's layout. It returns a number or a word such as
        ``buy``, or a dict of those by ticker, or None for a reply without a decision.
    calls
        The most calls to make.
    period : {"month", "week", "day"}
        By default the longest of which the recording has a dozen.
    before_open
        The agent decides before the open of a call's date, so that day's return counts too. This is known of a run,
        and of the presets for StockBench and AI-Trader. Otherwise returns count from the next day.
    seed
        Another seed draws other labels.
    out
        The folder for ``report.html``, ``replay.json`` and the calls.
    dry_run
        Only tell how the recorded replies were read and what the calls would cost, and write nothing.

    Returns
    -------
    Replay
        Whether the decisions followed the future of the labels. That can find memory, and never rules it out.
    Plan
        With `dry_run`, the calls that are left and their cost.

    Raises
    ------
    UnfinishedError
        The budget or the provider stopped it. Everything paid for is in `out`.
    """
    from ktdfin.llm import AgentsModel
    from ktdfin.memory.replay import (
        LabelFinder,
        calls_of_one_model,
        design_replay,
        judge_replay,
        plan_replay,
        read_decision,
        read_decisions,
        refuse_other_recording,
        send_replay,
        stored_design,
    )
    from ktdfin.report import replay_page, save_report, translate
    from ktdfin.storage import names_of

    source = Path(recording).expanduser()
    folder = Path(out).expanduser()
    prices, recorded, is_one_agent = _read_source(source, market, before_open)
    own_reader = _own_reader(decision)
    labels = LabelFinder(prices)

    settings = {
        "recording": _name_of(recorded),
        "market": prices.fingerprint(),
        "model": model,
        "calls": calls,
        "period": period,
        "before_open": before_open,
        "seed": seed,
        "max_tokens": max_tokens,
        "recorded_model": recorded_model,
    }
    sources = {"the digest of the recorded calls": _digest_of_calls(recorded), **names_of(prices.securities)}
    anyway = bool(limits and limits.resume_anyway)
    design = stored_design(folder, settings, sources, anyway)
    if design and not anyway:
        refuse_other_recording(folder, design, recorded)
    if recorded_model or not is_one_agent:
        # A stored design has its model already.
        hint = design.model.name if design else model
        recorded = calls_of_one_model(recorded, labels, own_reader, recorded_model, hint)
    read = read_decisions(recorded, prices, labels, own_reader)
    design = design or design_replay(read, prices, labels, calls, period, seed)
    is_direct = all(call.is_as_sent for call in recorded) and (model or "openai/").startswith("openai/")
    # These two prefixes name a protocol, which many providers speak, and no folder stores where its calls went.
    if model is None and design.model.name.startswith(("openai/", "anthropic/")):
        model = _name_at(design.model, upstream)
    asked = AgentsModel(**design.model.settings(), api_base=upstream, price=price, direct=is_direct and bool(upstream))
    asked = replace(asked, name=model or asked.name, max_tokens=asked.max_tokens if max_tokens is None else max_tokens)
    if dry_run:
        return plan_replay(folder, design, asked, settings, read.lines())
    if progress:
        for line in read.lines():
            print(printable(translate(line)), file=sys.stderr)

    replies, usage = send_replay(folder, design, asked, settings, sources, limits, progress)
    if not any(replies):
        raise UsageError(f"Every recorded prompt is too long for {asked.name}. Check that it is the agent's own model.")
    decisions = [read_decision(reply, labels.symbol_of, own_reader) if reply else None for reply in replies]
    result = judge_replay(replace(design, model=asked), decisions, prices, usage, read.lines())
    save_report(folder, replay_page(result), "replay.json", result.to_dict())
    return result


def load_replay(source: Replay | Folder) -> ReplayFinding:
    """What `audit` needs of a result, or of its folder. No model is called."""
    from ktdfin.memory.replay import Replay, finding_of, read_finding

    if isinstance(source, Replay):
        return finding_of(source)
    path = Path(source).expanduser()
    path = path if path.is_file() else path / "replay.json"
    if not path.is_file():
        raise DataError(f"{source} has no replay.json. Give `--replay` the folder of a finished `ktdfin replay`.")
    return read_finding(path)


def _read_source(
    source: Path, market: MarketSource | None, before_open: bool
) -> tuple[Market, list[RecordedCall], bool]:
    """The prices, the calls, and whether all their models are known to work on one decision together."""
    from ktdfin.commands._market import load_market
    from ktdfin.runner import RunFolder
    from ktdfin.storage import is_run_folder
    from ktdfin.systems import proxy_preset_named

    if is_run_folder(source):
        run = RunFolder(source)
        prices = run.market() if market is None else load_market(market)
        return prices.daily, list(_calls_of_run(run)), True
    from ktdfin.gateway import Recording, replayable_calls  # slow to import, and `audit` has no need of it

    recording = Recording(source)
    level = recording.settings()["mask"]
    if level != "bright":
        raise UsageError(
            f"{source} was recorded at the level {level}, and a replay needs the real labels. "
            "Record the agent with `ktdfin proxy --mask bright`."
        )
    if market is None:
        raise UsageError("A recording holds no prices. Give the `--market` that the agent traded in.")
    preset = recording.settings().get("preset")
    before_open = before_open or bool(preset and proxy_preset_named(preset).decides_before_open)
    return load_market(market).daily, list(replayable_calls(recording, before_open)), preset == "trading-agents"


def _calls_of_run(run: RunFolder) -> Iterator[RecordedCall]:
    """The bright arm's calls, for one seed and mode: others would decide the same days again."""
    import numpy as np

    from ktdfin.llm import read_calls
    from ktdfin.memory.replay import RecordedCall

    grid = run.grid()
    agent = run.manifest()["agent"]
    bright = [episode for episode in grid.episodes() if episode.mask == "bright"]
    if not agent["model"] or not bright:
        raise UsageError(f"{run.path} holds no run of a model with real labels. Run one with `--mask bright`.")
    models = {model.name: model for model in reversed(run.models())}
    market = grid.played(run.market())
    for episode in bright:
        if (episode.mode, episode.seed) != (bright[0].mode, bright[0].seed):
            continue
        periods = market.periods(episode.window.start, episode.window.end)
        path = run.calls_of(episode)
        for call in read_calls(path):
            step = int(call.key.partition(".")[0])
            # A followed run also holds the calls for the period to come.
            if call.reply and step < len(periods):
                day = np.datetime64(market.times[periods[step]], "D")
                where = f"{path.name} line {call.line}"
                yield RecordedCall(
                    day, models[call.sent["model"]], call.request, call.reply, where, not market.intraday
                )


def _own_reader(decision: str | DecisionReader | None) -> DecisionReader | None:
    from ktdfin.agents import imported

    if isinstance(decision, str) and ":" not in decision:
        raise UsageError(f"`--decision` is {decision!r}. Write module:function or file.py:function.")
    reader = imported(decision, "--decision", "__call__(message)") if isinstance(decision, str) else decision
    if reader is not None and not callable(reader):
        raise UsageError(f"`--decision` must be a function of one reply, and is a {type(reader).__name__}.")
    return reader and users_code("`--decision`")(reader)


def _name_of(recorded: list[RecordedCall]) -> str:
    """Only this is known of the recording behind a folder of release cf8b5ff."""
    first = repr(recorded[0].request.messages) if recorded else ""
    return hashlib.sha256(first.encode("utf-8", "replace")).hexdigest()[:16]


def _digest_of_calls(recorded: list[RecordedCall]) -> str:
    """Tells a recording from another, wherever it is moved."""
    from ktdfin.storage import digest_of_content

    parts = ([call.day, call.model.name, call.request.messages, call.reply.text] for call in recorded)
    return digest_of_content([digest_of_content(part) for part in parts])


def _name_at(recorded: Model, upstream: str | None) -> str:
    from ktdfin.llm import model_at

    if upstream is None:
        raise UsageError(f"The folder does not say where {recorded.name} was called. Give its `--upstream`.")
    protocol, _, name = recorded.name.partition("/")
    known = model_at(upstream, name, protocol)
    if known is None:
        raise UsageError(
            f"ktdfin cannot tell which key belongs to that `--upstream`, and sends none by guess. Pass "
            f"`--model {recorded.name}` to send {protocol.upper()}_API_KEY there, "
            "or give the model's own litellm name."
        )
    return known


@command(
    replay,
    groups={
        MAIN: ["recording", "market", "upstream", "calls", "out", "dry_run"],
        "The decisions": ["decision", "period", "before_open", "seed"],
        MODEL_HEADING: ["recorded_model", "model", "price", "max_tokens"],
    },
    changes={
        "recording": {"positional": True, "metavar": "RECORDING"},
        "upstream": {"metavar": "URL"},
        "price": AS_PRICE,
    },
    extra=[*LIMITS, *TABLE, FAIL_ON_MEMORY, CONFIG, FIGURES, LANG],
)
def replay_command(keywords: Values, extra: Values) -> None:
    """Ask an agent's recorded decisions again under other tickers and dates.

    The same command again resumes.
    """
    from ktdfin.llm import Plan
    from ktdfin.report import print_replay, print_text

    keywords["market"] = market_from(keywords["market"], extra)
    result = replay(**keywords, limits=limits_from(extra))
    if isinstance(result, Plan):
        print_text(result)
        return
    print_replay(result)
    print_report_path(result, keywords["out"])
    if "memory" in extra["fail_on"] and result.status == "found":
        sys.exit(1)
