"""Which runs `verify` plays, and in what order."""

import datetime as dt
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.analysis import Verdict
from ktdfin.auditing import Audit, NextStep, Settings, audit_backtests, open_experiments
from ktdfin.commands._run_caveats import NO_TWINS
from ktdfin.commands._served_arms import ServedArms
from ktdfin.commands._served_runs import Player
from ktdfin.commands._verification import Verification
from ktdfin.errors import UsageError
from ktdfin.gateway import ProxySettings
from ktdfin.llm import Plan, ProgressLine
from ktdfin.market import Market, Window
from ktdfin.memory.verdict import power_of
from ktdfin.runner import Grid
from ktdfin.serving import (
    AgentCommand,
    FinishedExperiment,
    Stage,
    VerifyFolder,
    WorkingFolder,
    can_close_network,
)
from ktdfin.shuffling import (
    SHUFFLED,
    TWIN,
)
from ktdfin.storage import claim_folder
from ktdfin.wording import say

_MOST_TWINS = 256


@dataclass(frozen=True, eq=False)
class Experiment:
    """`symbols` is None where the agent chooses its own. `twins` is None for the number that the size needs."""

    command: AgentCommand
    market: Market
    window: Window
    symbols: tuple[str, ...] | None
    twins: int | None
    allowed: tuple[str, ...]
    news: bool
    calls: ProxySettings
    out: Path

    def __post_init__(self) -> None:
        if self.twins is not None and not 0 <= self.twins <= _MOST_TWINS:
            raise UsageError(f"`--twins` is {self.twins}. Give a number from 0 to {_MOST_TWINS}.")
        if self.calls.password and not can_close_network():
            raise UsageError(
                "`--upstream` holds a key, which any program on this machine could use while the agent runs. Give the "
                "key to the agent instead."
            )
        if self.twins and not self.command.takes_twins:
            raise UsageError(
                "A twin has other tickers and dates. Put {tickers} and {start}, or {date}, into the command, or leave "
                "out `--twins`."
            )

    def plan(self) -> Plan:
        """Nothing is written or started."""
        arms = self._arms.first(self._folder.keys(self._settings), self.twins)
        left = [arm for arm in arms if not self._folder.outcome(arm.run)]
        starts = sum(len(arm.run.steps) for arm in left)
        others = f"{len(arms) - 1:,} twins" if self.command.takes_twins else "a shuffled run"
        notes = [f"The real run starts as: {' '.join(arms[0].run.steps[0].command)}"]
        chance = detectable = None
        if self.command.takes_twins and self.symbols:
            grid = Grid(("bright",), ("open-research",), (self.window,), universe=self.symbols, twins=len(arms) - 1)
            power = power_of(self.market, grid)
            chance, detectable = power.chance, power.effect
            notes += [str(power.summary), "One shuffled run is added if selection survives the twins."]
        else:
            notes.append(str(NO_TWINS))
        notes.append(
            "Each run costs about what the agent costs by itself, and `--budget` limits them all together. "
            "The test for look-ahead calls no model."
        )
        if not can_close_network():
            notes.append("This system cannot close the agent's network, so only its clients are held to the proxy.")
        summary = f"The real run and {others}. {len(left):,} runs are left, which start the agent {starts:,} times."
        return Plan(summary, {}, tuple(notes), len(left), power=chance, detectable=detectable)

    def run(self, name: str, settings: Settings, reading: Mapping[str, Any], concurrency: int, progress: bool) -> Audit:
        folder = self._folder
        with claim_folder(self.out):
            keys = folder.keys(self._settings)
            arms = self._arms.first(keys, self.twins)
            today = np.datetime64(keys.setdefault("today", str(dt.date.today())))
            folder.save(self._settings, keys)

            account = folder.account(self.calls)
            if progress and not all(folder.outcome(arm.run) for arm in arms):
                print(f"{len(arms):,} runs, each at the cost of the agent alone. {account.outlook()}", file=sys.stderr)
            line = ProgressLine(name, 0, 0, lambda: account.spent, progress)
            stage = Stage(self._working_folder, self.calls, self.allowed, concurrency, account, line.advance)
            verification = Verification(self.command, Player(folder, stage, line.expect), reading, today)

            def audited() -> Audit:
                verification.play(arms)
                return audit_backtests(verification.backtests(arms, self.market, name), settings)

            with line, stage:
                audit = audited()
                # No fundamentals or news fit a shuffled market's bars.
                if not verification.got_outside_data(arms[0]) and _wants_other_bars(audit):
                    arms.append(self._arms.shuffled(keys))
                    folder.save(self._settings, keys)
                    audit = audited()
            levels = [arm.level for arm in arms]
            finished = FinishedExperiment(
                folder.agent, name, self.command.placeholders, levels.count(TWIN), SHUFFLED in levels, dict(reading)
            )
            folder.save(self._settings, keys, finished)
        return self._with_next_step(audit)

    # The folder

    @cached_property
    def _working_folder(self) -> WorkingFolder:
        return WorkingFolder(Path.cwd(), self.out)

    @cached_property
    def _folder(self) -> VerifyFolder:
        conditions = [*self.command.words, *self.command.spellings, *self.allowed, self.calls.date_pattern or ""]
        conditions.append(f"news={self.news}")
        return VerifyFolder(self.out, self._working_folder.digest(conditions, os.environ))

    @cached_property
    def _arms(self) -> ServedArms:
        return ServedArms(self.command, self.market, self.window, self.symbols, self._folder, self.news)

    @property
    def _settings(self) -> dict[str, Any]:
        return {
            "market": self.market.fingerprint(),
            "universe": self.symbols,
            "window": f"{self.window.start}:{self.window.end}",
            "every": self.command.every if self.command.has("date") else None,
            "upstream": self.calls.upstream_address + self.calls.base_path,
        }

    def _with_next_step(self, audit: Audit) -> Audit:
        verdicts = [each for each in audit.verdicts if "twins" in _open_experiments(audit, each)]
        wanted = max((each.memory.facts.get("twins_wanted") or 0 for each in verdicts), default=0)
        if not (wanted and self.command.takes_twins):
            return audit
        title = say("Repeat this command with --twins {n}. Only the new twins are paid for.", n=wanted)
        return replace(audit, next_steps=(NextStep("memory", title, (), tuple(each.agent for each in verdicts)),))


def _wants_other_bars(audit: Audit) -> bool:
    """Whether a real run has selection left once the labels' worth is out, or its twins have an edge of their own."""
    left = {each.agent: each.claim and each.claim.left for each in audit.summaries}

    def survives(verdict: Verdict) -> bool:
        selection = left.get(verdict.agent)
        return bool(selection and selection.low > 0) or verdict.memory.reason == "own_edge"

    return any("shuffle" in _open_experiments(audit, each) and survives(each) for each in audit.verdicts)


def _open_experiments(audit: Audit, verdict: Verdict) -> list[str]:
    own = [analysis for analysis in audit.backtests if analysis.backtest.agent == verdict.agent]
    return open_experiments(verdict, own, audit.studies)
