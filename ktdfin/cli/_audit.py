"""``ktdfin audit`` and ``ktdfin export``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ktdfin.cli import _options as shared
from ktdfin.cli import _reading as reading
from ktdfin.cli._group import with_option_groups

app = typer.Typer()

Benchmark = Annotated[
    str | None,
    Option(metavar="index|equal-weight|FILE", help="What to compare returns with. A file has weights or levels."),
]


@app.command()
@with_option_groups
def audit(
    paths: Annotated[list[Path] | None, Argument(help=reading.PATHS_HELP)] = None,
    market: reading.Prices = None,
    out: shared.Out = Path("ktdfin-out/audit"),
    arm: Annotated[
        list[str] | None,
        Option(
            metavar="LEVEL=PATH,RECORDING",
            help="One agent's backtest: bright=PATH for the real run, twin=PATH,DIR or shuffled=PATH,DIR on the bars "
            "that ktdfin shuffle wrote to DIR, or under a mask. Repeat for each.",
        ),
    ] = None,
    name: Annotated[str, Option(help="What to call the agent of the arms.")] = "agent",
    recall: Annotated[Path | None, Option(metavar="DIR", help="What ktdfin recall found in the same model.")] = None,
    replay: Annotated[Path | None, Option(metavar="DIR", help="What ktdfin replay found in the same agent.")] = None,
    probe: Annotated[
        Path | None, Option(metavar="DIR", help="A probe by the same model on the blinded arm's prompts.")
    ] = None,
    universe: reading.Universe = None,
    rules: Annotated[
        str | None,
        Option(
            metavar="NAME,SETTING=VALUE,...",
            help="The trading rules: a-share, us, crypto or none, and changes such as fee=3bp,slippage=0.1%.",
        ),
    ] = None,
    benchmark: Benchmark = None,
    tried: shared.Tried = None,
    judge: Annotated[str | None, Option(metavar="MODEL", help="Have this model read the rationales too.")] = None,
    api_base: shared.ApiBase = None,
    price: shared.Price = None,
    budget: shared.Budget = None,
    fail_on: shared.FailOn = "",
    *,
    verdict: shared.VerdictOptions,
    backtest: reading.BacktestFlags,
    table: reading.TableFlags,
    lang: shared.Language = None,
) -> None:
    """Audit finished backtests. Several give a comparison."""
    from ktdfin.api import _audit

    keys = shared.failing_keys(fail_on)
    calls = shared.CallOptions(api_base=api_base, price=price, budget=budget)
    result = _audit.audit(
        paths or [],
        market,
        arms=arm or [],
        name=name,
        recall=recall,
        replay=replay,
        probe=probe,
        universe=universe,
        rules=rules,
        benchmark=benchmark,
        tried=tried,
        judge=calls.model(judge) if judge else None,
        limits=calls.limits(),
        out=out,
        **verdict.keywords(),
        **table.keywords(),
        **backtest.keywords(),
    )
    shared.conclude(result, out, keys)


@app.command()
def export(
    paths: reading.Paths,
    market: reading.Prices = None,
    out: Annotated[Path, Option(help="A folder, or for one backtest a .csv file.")] = Path("ktdfin-out/trades"),
) -> None:
    """Write each backtest's trades as a CSV file that ktdfin audit reads back."""
    from ktdfin.api._export import export_trades
    from ktdfin.report import print_text

    for path in export_trades(paths, out, market):
        print_text(path)
