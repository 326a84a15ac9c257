"""``ktdfin shuffle``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ktdfin.cli import _options as shared
from ktdfin.cli import _reading as reading
from ktdfin.cli._group import with_option_groups

app = typer.Typer()

_HOW_TO_USE = {
    "table": "Give the agent this folder in place of its real prices, and no news or fundamentals.",
    "stockbench": "Move StockBench's own storage folder away, put this one in its place, and run it with --offline. "
    "Indicators and dividends are rewritten from the shown bars; news and filings are left out.",
    "ai-trader": "Move the real price files out of AI-Trader's data folder, copy these in, and turn off its news and "
    "search tools.",
}


@app.command()
@with_option_groups
def shuffle(
    market: shared.MarketName,
    window: shared.OneWindow = None,
    twin: Annotated[
        bool, Option("--twin", help="Write a twin: the window's own bars under other tickers and dates.")
    ] = False,
    seed: Annotated[int, Option(help="Another seed gives another shuffle, or another twin.")] = 0,
    format: Annotated[str, Option(metavar="table|stockbench|ai-trader", help="The layout of the files.")] = "table",
    universe: Annotated[
        str | None, Option(metavar="SYMBOLS|FILE", help="Write only the agent's own list of stocks.")
    ] = None,
    out: Annotated[Path, Option(help="A new folder for the bars and their key.")] = Path("ktdfin-out/shuffle"),
    *,
    table: reading.TableFlags,
) -> None:
    """Write bars for an outside agent to trade: a twin, or real tickers and dates over other stocks' bars."""
    from ktdfin.api import _shuffle
    from ktdfin.report import print_text
    from ktdfin.shuffling import Twin

    result = _shuffle.shuffle(
        table.market(market), window=window, twin=twin, seed=seed, format=format, universe=universe, out=out
    )
    key = result.key
    print_text(f"Bars from {result.market.days[0]} to {key.end}, to be traded from {key.start}: {out / 'data'}", "bold")
    if isinstance(result, Twin):
        print_text(f"Ask the agent to trade the symbols and days in {out / 'shown.json'}.")
    print_text(_HOW_TO_USE[format])
    print_text(f"Keep the rest of {out} out of the agent's reach. It tells whose bars these are.")
    for note in result.notes:
        print_text(note, "dim")
    if isinstance(result, Twin):
        print_text(
            f"Repeat with other seeds. Then: ktdfin audit --market {market} --arm bright=PATH --arm twin=PATH,{out}"
        )
    else:
        print_text(f"Then: ktdfin audit --arm shuffled=PATH,{out}")
