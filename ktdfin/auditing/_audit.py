"""Backtests in, verdicts out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import pandas as pd

from ktdfin.analysis import BacktestAnalysis, Settings, Verdict, grouped, on_real_dates
from ktdfin.auditing._analysis import analyse
from ktdfin.auditing._experiments import NextStep
from ktdfin.auditing._standing import standing_of
from ktdfin.auditing._summary import Summary, summarise
from ktdfin.auditing.books import judge_books
from ktdfin.auditing.lookahead import judge_lookahead
from ktdfin.auditing.skill import judge_skill, selection_tests, skill_arm
from ktdfin.backtests import Backtest
from ktdfin.display import notebook_html, words_for
from ktdfin.errors import UsageError
from ktdfin.llm import check_cutoff
from ktdfin.memory.studies import NO_STUDIES, Studies
from ktdfin.memory.verdict import judge_memory
from ktdfin.stats import holm_adjust
from ktdfin.storage import jsonable
from ktdfin.wording import Text

_FORMAT = 1
_MOST_TRIED = 10**12
_UNITS = {
    "verdicts": "Each effect, estimate, low and high is a return a year. That of skill is selection.",
    "claims": "Totals over the period, as shares of the starting capital. What a step earned is minus its change.",
    "backtests": "Attribution is in totals over the period. Selection is that of attribution_extended.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The verdict on each agent, and all that was measured on each backtest.

    Attributes
    ----------
    verdicts
        One for each agent, with its `books`, `lookahead`, `memory` and `skill` answers.
    backtests
        One for each backtest, with its `metrics`, `attribution` and `findings`.
    next_steps
        The experiments that bear on the open answers, each with `commands` that hold your own paths.
    reproduced
        For the audit of a pack, whether it has the author's verdicts and figures. Otherwise None.
    summaries, settings, studies, reproduction
        What the report draws. Their contents are internal, and may change in any release.
    """

    verdicts: tuple[Verdict, ...]
    backtests: tuple[BacktestAnalysis, ...]
    summaries: tuple[Summary, ...]
    settings: Settings
    studies: Studies
    next_steps: tuple[NextStep, ...] = ()
    reproduced: bool | None = None
    reproduction: Text = ""

    def __repr__(self) -> str:
        return "\n".join(
            f"{verdict.agent}: " + ", ".join(f"{name} {answer.status}" for name, answer in verdict.answers.items())
            for verdict in self.verdicts
        )

    @property
    def paragraphs(self) -> dict[str, str]:
        """By agent, a paragraph for a review: the claim, what survives, and what the evidence cannot show."""
        pairs = zip(self.summaries, self.verdicts, strict=True)
        return {verdict.agent: str(words_for(summary, verdict).summary) for summary, verdict in pairs}

    def to_frame(self) -> pd.DataFrame:
        """A row per backtest: its place in the grid, its metrics and its attribution."""
        rows = [
            {key: getattr(analysis.backtest.arm, key) for key in ("mask", "mode", "window", "seed")}
            | {"agent": analysis.backtest.agent, **analysis.metrics}
            | (analysis.attribution.rows if analysis.attribution else {})
            for analysis in self.backtests
        ]
        return pd.DataFrame(rows, pd.Index([analysis.backtest.name for analysis in self.backtests], name="name"))

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``audit.json``."""
        verdicts = [
            {"agent": verdict.agent} | {name: answer.to_dict() for name, answer in verdict.answers.items()}
            for verdict in self.verdicts
        ]
        claims = [{"agent": summary.agent} | summary.claim.to_dict() for summary in self.summaries if summary.claim]
        # A run's audit.json lies in its folder, which may be moved or copied, so it names no path.
        imported = not any(analysis.backtest.served for analysis in self.backtests)
        steps = [
            {"question": step.question, "agents": step.agents, "title": step.title, "commands": step.commands}
            for step in self.next_steps
            if imported
        ]
        backtests = [analysis.to_dict() for analysis in self.backtests]
        return jsonable(
            {
                "format": _FORMAT,
                "paragraphs": self.paragraphs,
                "units": _UNITS,
                "verdicts": verdicts,
                "claims": claims,
                "next_steps": steps,
                **({} if self.reproduced is None else {"reproduced": self.reproduced}),
                "backtests": backtests,
                "tried": self.settings.tried,
                "standings": [standing_of(*pair) for pair in zip(self.verdicts, self.summaries, strict=True)],
            }
        )

    def _repr_html_(self) -> str | None:
        return notebook_html(self)


def audit_backtests(backtests: Sequence[Backtest], settings: Settings, studies: Studies = NO_STUDIES) -> Audit:
    for model in sorted({model for backtest in backtests for model in backtest.arm.models}):
        check_cutoff(model, settings.cutoff)
    analyses = tuple(analyse(backtest, settings) for backtest in backtests)
    # Evidence from two markets is never pooled, even for one agent.
    groups = grouped(analyses, lambda each: (each.backtest.agent, each.backtest.market and each.backtest.market.name))
    markets = Counter(agent for agent, _ in groups)
    named = {f"{agent} ({market})" if markets[agent] > 1 else agent: group for (agent, market), group in groups.items()}
    settings = replace(settings, tried=count_tries(settings.tried, len(named)))
    alone = [max((test.p for test in selection_tests(skill_arm(group))), default=None) for group in named.values()]
    adjusted = holm_adjust(alone, settings.tried)
    verdicts = tuple(
        judge(agent, group, settings, studies, p) for (agent, group), p in zip(named.items(), adjusted, strict=True)
    )
    summaries = tuple(summarise(verdict, named[verdict.agent], settings) for verdict in verdicts)
    return Audit(verdicts, analyses, summaries, settings, studies)


def judge(
    agent: str, analyses: Sequence[BacktestAnalysis], settings: Settings, studies: Studies, selection_p: float | None
) -> Verdict:
    """`selection_p` is corrected for all the backtests that were tried."""
    memory = judge_memory(analyses, settings, studies)
    skill = judge_skill(analyses, memory, judge_lookahead(skill_arm(analyses) or analyses), settings, selection_p)
    own = on_real_dates(analyses)
    return Verdict(agent, judge_books(own), judge_lookahead(own), memory, skill)


def count_tries(tried: int | None, given: int) -> int:
    """The number that the user states, or else the number of agents `given`."""
    if tried is None:
        return given
    if not isinstance(tried, Integral):
        raise UsageError(f"`--tried` is {tried!r}. Give a whole number.")
    if not given <= tried <= _MOST_TRIED:
        raise UsageError(f"`--tried` is {tried}. Count every agent that you tried, these {given} included.")
    return int(tried)
