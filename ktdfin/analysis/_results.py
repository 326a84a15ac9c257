"""What an audit finds, as frozen values."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from ktdfin.analysis._cutoff import CutoffSplit
from ktdfin.analysis._own_list import OwnList
from ktdfin.analysis._positions import Positions
from ktdfin.answers import Answer
from ktdfin.attribution import Active, AfterTrades, Attribution, BenchmarkChoice, RandomPortfolios, Risk
from ktdfin.backtests import Backtest, Caveat, Passage
from ktdfin.errors import UsageError
from ktdfin.wording import Text, in_english

Key = TypeVar("Key", bound=Hashable)

QUESTIONS = ("books", "lookahead", "memory", "skill")
MOST_EVIDENCE = 20  # items kept for each finding; its count covers all


class Judge(Protocol):
    """A model that reads an agent's reasons."""

    def review(self, name: str, decisions: Sequence[Sequence[Passage]]) -> list[list[tuple[Passage, str]] | None]:
        """For each decision, the claims that its inputs do not support. None where the judge gave no answer."""


@dataclass(frozen=True)
class Settings:
    """What the user tells the audit.

    Attributes
    ----------
    effect
        The yearly return that must be ruled out before ``memory`` or ``skill`` is ``not_found``.
    cutoff
        The last day that the model was trained on.
    model_free
        No model took part in the decisions.
    live
        Every decision was made before its outcome existed.
    exposures
        The user's own factors, added to both sets.
    judge
        A model that reads rationales for claims that the inputs do not support.
    tried
        How many backtests were tried to get those given. None counts only those given.
    benchmark
        What returns are compared with. No verdict depends on it.
    """

    effect: float = 0.10
    cutoff: np.datetime64 | None = None
    model_free: bool = False
    exposures: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    judge: Judge | None = None
    tried: int | None = None
    benchmark: BenchmarkChoice = field(default_factory=BenchmarkChoice)
    live: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.effect <= 1:
            raise UsageError(f"`--effect` is {self.effect}. Give a yearly return as a fraction: 0.1 is ten percent.")


@dataclass(frozen=True)
class Evidence:
    """One case: the file and line, and what is wrong there."""

    where: str
    remark: Text

    @property
    def text(self) -> str:
        """The `remark` in English."""
        return str(self.remark)


@dataclass(frozen=True)
class Finding:
    """The result of one check that could be run. A count of 0 is a pass.

    Attributes
    ----------
    worth
        What the fault added to the return, as a share of the starting capital. None where that cannot be measured.
    warning
        It decides no verdict.
    replayed
        For ``real_rules``, the backtest that the exchange made of the same orders.
    """

    check: str
    count: int
    remark: Text
    evidence: tuple[Evidence, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    worth: float | None = None
    warning: bool = False
    replayed: Backtest | None = field(default=None, repr=False, compare=False)

    @property
    def summary(self) -> str:
        """The `remark` in English."""
        return str(self.remark)

    def to_dict(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "count": self.count,
            "summary": self.summary,
            "evidence": [{"where": case.where, "text": case.text} for case in self.evidence],
            "details": in_english(self.details),
            "worth": self.worth,
            "warning": self.warning,
        }


@dataclass(frozen=True)
class Verdict:
    """One agent's four answers. Each of `books`, `lookahead`, `memory` and `skill` is an `Answer`."""

    agent: str
    books: Answer
    lookahead: Answer
    memory: Answer
    skill: Answer

    @property
    def answers(self) -> dict[str, Answer]:
        """The four, by their names."""
        return {question: getattr(self, question) for question in QUESTIONS}


@dataclass(frozen=True, eq=False)
class BacktestAnalysis:
    """One backtest with all that was measured on it. What needs prices is None without them.

    Attributes
    ----------
    attribution, extended
        Under ``alpha9`` and under ``extended``. A twin's are by the real dates of its bars, as are its `curves`.
    curves
        The account (``equity``) and the ``benchmark`` at each close, as multiples of their start.
    checks
        Every check that could be run, passes included.
    remarks, caveats
        What was assumed beyond the backtest's own assumptions, and those of them that a verdict must act on.
    random, after_trades, cutoff
        Selection among matched random portfolios, specific returns after buys and sells, and selection on either side
        of the model's cutoff. All are under ``extended``; the first two need positions.
    positions
        Its holdings as weights. None for a NAV.
    own_list
        Selection against the agent's own list. None where it needs no such test, or there are no prices.
    under_real_rules
        The attribution, under ``extended``, of the same orders sent through the exchange. None if they were not.
    gain_in_real_lots
        For a twin, what the sum of its daily returns would have gained in the real stocks' lots.
    """

    backtest: Backtest
    metrics: Mapping[str, float | None]
    attribution: Attribution | None = None
    extended: Attribution | None = None
    curves: pd.DataFrame | None = field(default=None, repr=False)
    checks: tuple[Finding, ...] = ()
    remarks: tuple[Text, ...] = ()
    random: RandomPortfolios | None = None
    after_trades: AfterTrades | None = field(default=None, repr=False)
    cutoff: CutoffSplit | None = None
    positions: Positions | None = field(default=None, repr=False)
    own_list: OwnList | None = field(default=None, repr=False)
    caveats: tuple[Caveat, ...] = field(default=(), repr=False)
    under_real_rules: Attribution | None = field(default=None, repr=False)
    gain_in_real_lots: float = field(default=0.0, repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    @property
    def doubt_remarks(self) -> tuple[Text, ...]:
        """The assumptions that keep ``memory`` and ``skill`` from being settled."""
        return tuple(caveat.text for caveat in doubts_of([self]))

    @property
    def doubts(self) -> tuple[str, ...]:
        """The `doubt_remarks` in English."""
        return tuple(map(str, self.doubt_remarks))

    @property
    def active(self) -> Active | None:
        """The return over the benchmark, split by industry, with its tracking error."""
        return self.extended.active if self.extended else None

    @property
    def risk(self) -> Risk | None:
        """The volatility that the positions carried under ``extended``, by factor and by stock."""
        return self.extended.risk if self.extended else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The checks that found something."""
        return tuple(check for check in self.checks if check.count)

    def to_dict(self) -> dict[str, Any]:
        backtest = self.backtest
        arm = self.backtest.arm
        ratings = [] if backtest.ratings is None else backtest.ratings.to_dict("records")
        steps = pd.DataFrame() if backtest.steps is None else backtest.steps
        followed = steps[["time", "decided", "forward"]].itertuples(index=False) if "forward" in steps else ()
        stamps = [
            {"time": time.isoformat(), "decided": None if pd.isna(at) else at.isoformat(), "free_of_memory": forward}
            for time, at, forward in followed
        ]
        return {
            "name": backtest.name,
            "agent": backtest.agent,
            **{key: getattr(arm, key) for key in ("mask", "mode", "window", "seed")},
            "start": backtest.start,
            "end": backtest.end,
            "basis": backtest.basis,
            "cash_stated": backtest.cash_stated,
            "metrics": self.metrics,
            "source_metrics": dict.fromkeys(self.metrics) | dict(backtest.source_metrics),
            "attribution": self.attribution and self.attribution.to_dict(),
            "attribution_extended": self.extended and self.extended.to_dict(),
            "active": self.active and self.active.to_dict(),
            "risk": self.risk and self.risk.to_dict(),
            "random_portfolios": self.random,
            "after_trades": self.after_trades and self.after_trades.to_records(),
            "cutoff": self.cutoff and self.cutoff.to_dict(),
            **({"decisions": [row | {"date": str(row["date"])[:10]} for row in ratings]} if ratings else {}),
            **({"followed": stamps} if stamps else {}),
            "findings": [finding.to_dict() for finding in self.findings],
            "checked": [check.check for check in self.checks],
            "usage": backtest.usage,
            "assumptions": [*backtest.remarks, *self.remarks],
            "doubts": self.doubt_remarks,
        }


def grouped(
    analyses: Sequence[BacktestAnalysis], key: Callable[[BacktestAnalysis], Key]
) -> dict[Key, list[BacktestAnalysis]]:
    groups: dict[Key, list[BacktestAnalysis]] = {}
    for analysis in analyses:
        groups.setdefault(key(analysis), []).append(analysis)
    return groups


def on_real_dates(analyses: Sequence[BacktestAnalysis]) -> list[BacktestAnalysis]:
    """The backtests other than twins, unless there are only twins."""
    return [analysis for analysis in analyses if not analysis.backtest.arm.twin] or list(analyses)


def findings_of(analyses: Sequence[BacktestAnalysis], check: str) -> list[Finding]:
    """One check's result on each backtest that allowed it."""
    return [finding for analysis in analyses for finding in analysis.checks if finding.check == check]


def doubts_of(analyses: Sequence[BacktestAnalysis]) -> list[Caveat]:
    """The caveats that could change selection."""
    caveats = (caveat for analysis in analyses for caveat in (*analysis.backtest.caveats, *analysis.caveats))
    return [caveat for caveat in caveats if caveat.doubt]
