"""A leaderboard, as frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.analysis import Verdict
from ktdfin.attribution import ROWS
from ktdfin.auditing._audit import Audit
from ktdfin.display import latex_tables, notebook_html
from ktdfin.llm import Usage
from ktdfin.stats import Estimate
from ktdfin.storage import jsonable
from ktdfin.wording import Text

_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Entry:
    """One agent, on the arm that its skill is judged on. An unknown value is None.

    Attributes
    ----------
    metrics
        Medians over the arm's `episodes`.
    bright_return
        The same median with real labels, where that is another arm.
    attribution, exposures
        Means over the episodes, and over their dates.
    selection, alpha9
        Selection a year, as in the verdict; and what KTD-Fin's nine factors leave in its place.
    labels_worth
        The real run's lead over its twins, a year.
    p, p_corrected
        One-sided, the larger of the two factor sets'; and after Holm's correction for every agent tried.
    holds
        Skill was found, and is still significant after the correction.
    selection_ranks
        The best and the worst rank that the evidence allows, at 95%.
    model_cost, usage
        US dollars for one episode of the arm; and the calls of the whole run.
    """

    verdict: Verdict
    cohort: str
    mask: str | None
    episodes: int
    start: np.datetime64
    end: np.datetime64
    days: int | None
    metrics: Mapping[str, float | None]
    bright_return: float | None
    attribution: Mapping[str, float]
    exposures: Mapping[str, float]
    selection: Estimate | None
    alpha9: Estimate | None
    labels_worth: Estimate | None
    p: float | None
    model_cost: float | None
    usage: Usage | None
    p_corrected: float | None = None
    holds: bool = False
    return_rank: int | None = None
    selection_rank: int | None = None
    selection_ranks: tuple[int, int] | None = None
    composite: float | None = None
    composite_rank: int | None = None

    @property
    def agent(self) -> str:
        return self.verdict.agent

    @property
    def leaked(self) -> bool:
        """Whether it was shown the future, or has a memory that can reach these figures. They then earn no rank."""
        remembers = self.verdict.memory.status == "found" and self.verdict.skill.facts.get("memory_can_reach", True)
        return remembers or self.verdict.lookahead.status == "found"

    def figures(self) -> dict[str, Any]:
        """Those that the JSON file and the table share."""
        selection, (best, worst) = self.selection, self.selection_ranks or (None, None)
        worth = self.labels_worth
        return {
            **{key: getattr(self, key) for key in ("agent", "cohort", "mask", "episodes", "start", "end", "days")},
            "return_rank": self.return_rank,
            "total_return": self.metrics.get("total_return"),
            "bright_return": self.bright_return,
            "selection_rank": self.selection_rank,
            "selection_rank_best": best,
            "selection_rank_worst": worst,
            "yearly_selection": selection and selection.value,
            "yearly_selection_low": selection and selection.low,
            "yearly_selection_high": selection and selection.high,
            "yearly_alpha9": self.alpha9 and self.alpha9.value,
            "yearly_labels_worth": worth and worth.value,
            "yearly_labels_worth_low": worth and worth.low,
            "yearly_labels_worth_high": worth and worth.high,
            "p": self.p,
            "p_corrected": self.p_corrected,
            "skill_after_correction": self.holds,
            "composite_rank": self.composite_rank,
            "composite": self.composite,
            "model_cost": self.model_cost,
        }

    def to_dict(self) -> dict[str, Any]:
        answers = {question: answer.to_dict() for question, answer in self.verdict.answers.items()}
        parts = {"metrics": self.metrics, "attribution": self.attribution or None, "exposures": self.exposures or None}
        return self.figures() | answers | parts | {"usage": self.usage}


@dataclass(frozen=True)
class Cohort:
    """The mean exposures of a kind of agent, each agent counting once."""

    name: str
    agents: tuple[str, ...]
    exposures: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Board:
    """Agents that faced the same market on the same days, the best selection first. `market` is None without prices."""

    market: str | None
    simulated: bool
    start: np.datetime64
    end: np.datetime64
    windows: int
    benchmark_return: float | None
    entries: tuple[Entry, ...]
    cohorts: tuple[Cohort, ...]
    summary: Text
    notes: tuple[Text, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """One board for each market and set of days. Nothing is ranked across boards.

    Attributes
    ----------
    tried
        The count of agents that the correction allows for.
    audit
        The audit behind the figures. None if they come from several audits, or from a stored one.
    assumptions
        Those of the audits, each once: the agents that it concerns, unless that is all; its text; and whether it is a
        doubt.
    """

    boards: tuple[Board, ...]
    tried: int
    remark: Text
    remarks: tuple[Text, ...]
    assumptions: tuple[tuple[str, Text, bool], ...]
    audit: Audit | None = None

    @property
    def summary(self) -> str:
        """The `remark` in English."""
        return str(self.remark)

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    def __repr__(self) -> str:
        shown = ["board", "return_rank", "total_return", "selection_rank", "yearly_selection", "skill"]
        return f"{self.summary}\n{self.to_frame()[shown].round(4).to_string()}"

    def to_frame(self) -> pd.DataFrame:
        """A row per agent, as in ``leaderboard.csv``."""
        rows = [
            {
                "board": number,
                "market": board.market,
                **entry.figures(),
                **{question: answer.status for question, answer in entry.verdict.answers.items()},
                **entry.metrics,
                **{f"attribution_{row}": entry.attribution.get(row) for row in ROWS},
                **{f"exposure_{name}": value for name, value in entry.exposures.items()},
            }
            for number, board in enumerate(self.boards, 1)
            for entry in board.entries
        ]
        frame = pd.DataFrame(jsonable(rows)).set_index("agent")
        text = ("market", "cohort", "mask", "start", "end", *self.boards[0].entries[0].verdict.answers)
        counts = [name for name in frame if name == "days" or str(name).endswith(("_rank", "_best", "_worst"))]
        blank = [name for name in frame if name not in text and frame[name].isna().all()]
        return frame.astype(dict.fromkeys(blank, float) | dict.fromkeys(counts, "Int64"))

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``leaderboard.json``."""
        boards = [vars(board) | {"entries": [entry.to_dict() for entry in board.entries]} for board in self.boards]
        stated = {"tried": self.tried, "summary": self.summary, "notes": self.notes}
        return jsonable({"format": _FORMAT, **stated, "boards": boards})

    def to_latex(self) -> str:
        """A table for each board. It needs the ``booktabs`` package."""
        return latex_tables(self)

    def _repr_html_(self) -> str | None:
        return notebook_html(self)
