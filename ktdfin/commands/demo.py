"""``ktdfin demo``: the offline demonstration."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import FIGURES, LANG, conclude
from ktdfin.commands.audit import audit

if TYPE_CHECKING:
    from ktdfin.auditing import Audit


DEMO_RUNS = ("price-matcher", "momentum", "skilled")
_RECALL = 0.15  # the correlation of the memoriser's scores with the coming month's returns


@recorded
def demo(out: Folder = "ktdfin-out/demo", progress: bool = True) -> Audit:
    """Run three agents on the simulator: one remembers and sees through the mask, one rides a style, one has skill.

    Parameters
    ----------
    out
        The folder for the report and the three runs.

    Returns
    -------
    Audit
        The three verdicts. Its report is ``report.html`` in `out`.
    """
    from ktdfin.agents import AgentMaker, PriceMatcher, load_agent
    from ktdfin.commands._market import load_market
    from ktdfin.llm import Limits
    from ktdfin.runner import Grid, RunFolder, read_run, run_grid
    from ktdfin.storage import claim_folder

    folder = Path(out).expanduser()
    market = load_market("simulated")
    grid = Grid.parse(market, "bright,blinded,shuffled", "open-research", "2024-09-02:2026-04-30", twins=4)
    agents = {DEMO_RUNS[0]: AgentMaker("memoriser", partial(PriceMatcher, market, _RECALL))}
    for name in DEMO_RUNS[1:]:
        # The audit is not told that these hold no model, so that they too must be judged on the evidence.
        agents[name] = replace(load_agent(name, market, grid.members(market)), model_free=False)
    backtests = []
    with claim_folder(folder):
        for name, agent in agents.items():
            run = RunFolder(folder / name)
            run_grid(run, market, grid, agent, Limits(), extend=True, show_progress=progress)
            backtests += read_run(run, market)
        return audit(backtests, out=folder)


@command(demo, groups={MAIN: ["out", "figures", "lang"]}, extra=[FIGURES, LANG])
def demo_command(keywords: Values, extra: Values) -> None:
    """Audit three agents on a simulated market, with no key or network."""
    conclude(demo(**keywords), keywords["out"])
