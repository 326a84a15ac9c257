"""``ktdfin demo`` and ``ktdfin run``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ktdfin.cli import _options as shared
from ktdfin.cli import _reading as reading
from ktdfin.cli._group import with_option_groups

app = typer.Typer()


@app.command()
def demo(out: shared.Out = Path("ktdfin-out/demo"), lang: shared.Language = None) -> None:
    """Audit three agents on a simulated market, with no key or network."""
    from ktdfin.api import _demo

    shared.conclude(_demo.demo(out), out, [])


@app.command()
@with_option_groups
def run(
    market: shared.MarketName,
    model: shared.ModelName = None,
    agent: Annotated[
        str | None,
        Option(
            help="Of known behaviour: random, buy-and-hold, momentum, favourites, memoriser[:STRENGTH], skilled. "
            "Baselines: macd, kdj-rsi, zmr, sma, linear, gradient-boosting, mlp. "
            "Or your own agent or estimator, as module:object."
        ),
    ] = None,
    scores: Annotated[Path | None, Option(help="Trade an outside model's predictions: date, symbol, score.")] = None,
    preset: Annotated[
        str | None, Option(help="stockbench, ai-trader or trading-agents: that system's workflow, rules and metrics.")
    ] = None,
    mask: Annotated[
        str | None,
        Option(
            help="bright, stock-blind, date-blind and blinded, or all four; also shuffled, swapped and shifted.",
            show_default="bright,blinded",
        ),
    ] = None,
    mode: Annotated[
        str | None, Option(help="memory-only, data-only (a model's default), open-research (an agent's), or all.")
    ] = None,
    window: shared.Windows = None,
    seeds: Annotated[int, Option(help="Repeats of each episode, with other aliases and another order.")] = 1,
    twins: Annotated[
        int | None,
        Option(
            help="Also play the same bars under other tickers and dates, this many times.",
            show_default="4 to 16 without --mask",
        ),
    ] = None,
    out: shared.Out = Path("ktdfin-out/run"),
    config: shared.Config = None,
    dry_run: shared.DryRun = False,
    extend: Annotated[bool, Option("--extend", help="Add masks, modes, windows, seeds or twins to a run.")] = False,
    follow: Annotated[bool, Option("--follow", help="Go on to the newest bar, and decide the next one.")] = False,
    calendar_days: shared.CalendarDays = False,
    no_news: Annotated[bool, Option("--no-news", help="Keep the market's news from the agent.")] = False,
    no_fundamentals: Annotated[bool, Option("--no-fundamentals", help="Keep its fundamentals from the agent.")] = False,
    quick_model: Annotated[
        str | None, Option(help="In trading-agents, the model for all but the trader and the manager.")
    ] = None,
    quick_price: Annotated[str | None, Option(metavar="IN,OUT", help="As --price, for the quick model.")] = None,
    rounds: Annotated[int | None, Option(help="In trading-agents, the rounds of debate.", show_default="1")] = None,
    fail_on: shared.FailOn = "",
    *,
    episode: shared.EpisodeOptions,
    calls: shared.CallOptions,
    verdict: shared.VerdictOptions,
    table: reading.TableFlags,
    lang: shared.Language = None,
) -> None:
    """Run a model or an agent, with twins and under masks, and audit it. The same command again resumes."""
    from ktdfin.api import _run
    from ktdfin.auditing import Audit
    from ktdfin.report import print_text
    from ktdfin.runner import RunFolder, waiting_in

    keys = shared.failing_keys(fail_on)
    result = _run.run(
        table.market(market),
        model=calls.model(model) if model else None,
        agent=agent,
        scores=scores,
        preset=preset,
        mask=mask,
        mode=mode,
        window=window,
        seeds=seeds,
        twins=twins,
        out=out,
        limits=calls.limits(),
        calendar_days=calendar_days,
        news=not no_news,
        fundamentals=not no_fundamentals,
        quick_model=replace(calls, price=quick_price).model(quick_model) if quick_model else None,
        rounds=rounds,
        follow=follow,
        extend=extend,
        dry_run=dry_run,
        **episode.keywords(),
        **verdict.keywords(),
    )
    if not isinstance(result, Audit):
        print_text(result)
        return
    if follow:
        print_text(waiting_in(RunFolder(out.expanduser())))
    shared.conclude(result, out, keys)
