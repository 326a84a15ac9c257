"""The result of asking a model what it remembers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.answers import Answer, Test
from ktdfin.display import notebook_html
from ktdfin.memory.recall._comparison import Comparison
from ktdfin.memory.recall._cutoff import Cutoff
from ktdfin.memory.recall._outcomes import index_returns, outcomes_of
from ktdfin.memory.recall._survey import Answers
from ktdfin.stats import FEWEST, Z_95, Estimate
from ktdfin.storage import jsonable
from ktdfin.wording import Text

_FORMAT = 1
_BEST_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recall(Answer):
    """Whether a model's scores, given from names and dates alone, knew the returns that followed.

    Attributes
    ----------
    status
        ``found``, ``not_found`` or ``inconclusive``.
    whole_ic, ic
        The mean over periods of the rank correlation between scores and whole returns, and between scores and specific
        returns. A quick test does not measure the second.
    effect
        What `whole_ic` is worth: the yearly return of the 20 best-scored stocks over all members, before costs.
    levels
        An answer of its own for each of ``market``, ``industry``, ``stock`` and ``winners``.
    covers
        The levels that a ``not_found`` holds for.
    cutoff_estimate
        Where the recall ends, as ``day``, ``low``, ``high`` and ``basis``; None if no end shows.
    answers
        The questions, and the scores as the model gave them.
    """

    effect: Estimate
    ic: Estimate
    whole_ic: Estimate
    levels: Mapping[str, Answer]
    covers: tuple[str, ...]
    cutoff_estimate: Cutoff | None
    answers: Answers
    _comparison: Comparison

    def __repr__(self) -> str:
        return f"{self.answers.model}: memory {self.status}. {self.summary}"

    @property
    def model(self) -> str:
        return self.answers.model

    @property
    def cutoff(self) -> np.datetime64 | None:
        """The last day of the recall, if an end shows."""
        return self.cutoff_estimate.day if self.cutoff_estimate else None

    def to_frame(self) -> pd.DataFrame:
        """A row per question about a stock: its period, the score (NaN if unanswered), and its two returns."""
        survey = self.answers.survey
        cell = period, column = np.nonzero(survey.asked)
        table = {"start": survey.starts[period], "end": survey.ends[period]}
        table |= {"symbol": np.array(survey.market.symbols)[column], "score": self.answers.scores[cell]}
        return pd.DataFrame(
            table | {"specific_return": outcomes_of(survey).specific[cell], "whole_return": survey.returns[cell]}
        )

    @cached_property
    def by_period(self) -> pd.DataFrame:
        """Each period's ICs, the size that chance stays under 95% of the time, and the call on the market."""
        answers = self.answers
        survey = self.answers.survey
        pairs = pd.Series(self._comparison.counts)
        table = {
            "start": survey.starts,
            "end": survey.ends,
            "asked": survey.asked.sum(axis=1),
            "answered": np.isfinite(answers.scores).sum(axis=1),
            "ic": pd.DataFrame(self._comparison.specific).mean(axis=1),
            "chance": Z_95 / np.sqrt(pairs.where(pairs > 0) - 1),
            "market_score": answers.direction,
            "market_return": outcomes_of(survey).index,
            "whole_ic": self._comparison.correlations(),
            "unknown": 0 if answers.unknown_stocks is None else answers.unknown_stocks,
        }
        return pd.DataFrame(table)

    @cached_property
    def index_calls(self) -> pd.DataFrame:
        """Every question about the index in order of time, with the score, the return, and whether it was "unknown"."""
        answers = self.answers
        survey = self.answers.survey
        table = {
            "start": survey.market.days[[span[0] for span in survey.index_spans]],
            "end": survey.market.days[[span[-1] for span in survey.index_spans]],
            "in_window": np.arange(len(survey.index_spans)) < len(survey.periods),
            "score": answers.index_scores,
            "return": index_returns(survey.market, survey.index_spans),
            "unknown": False if answers.unknown_index is None else answers.unknown_index,
        }
        return pd.DataFrame(table).sort_values("start", ignore_index=True)

    @cached_property
    def by_stock(self) -> pd.DataFrame:
        """Each stock's mean agreement of ranks, and its t-statistic over periods. The best remembered come first."""
        market = self.answers.survey.market
        cells = self.agreement
        periods = cells.count()
        table = {
            "name": [market.securities[market.columns[symbol]].name for symbol in cells],
            "periods": periods,
            "agreement": cells.mean(),
            "t": (cells.sum() / np.sqrt((cells**2).sum())).where(periods >= FEWEST),
        }
        return pd.DataFrame(table).rename_axis("symbol").sort_values("t", ascending=False, kind="stable")

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """Periods by symbols: how far each score's rank agrees with the specific return's. A row's mean is its IC."""
        survey = self.answers.survey
        cells = pd.DataFrame(self._comparison.specific, survey.starts, list(survey.market.symbols))
        return cells.loc[:, survey.asked.any(axis=0)]

    @property
    def remarks(self) -> list[Text]:
        """What there is to say of the replies, and what was assumed about the market and its factors."""
        survey = self.answers.survey
        return [*self.answers.notes, *survey.market.remarks, *outcomes_of(survey).model.notes]

    @property
    def notes(self) -> list[str]:
        """The `remarks` in English."""
        return list(map(str, self.remarks))

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``recall.json``."""
        answers = self.answers
        survey = self.answers.survey
        periods = self.by_period
        cutoff = self.cutoff_estimate
        best = self.by_stock.dropna().head(_BEST_SHOWN).reset_index()
        memory = {
            "status": self.status,
            "reason": self.reason,
            "summary": self.summary,
            "next_step": self.next_step or None,
            **_bounded("ic", self.ic, "ic_low", "ic_high"),
            **_bounded("effect", self.effect, "low", "high"),
            **_bounded("whole_ic", self.whole_ic, "whole_ic_low", "whole_ic_high"),
            "covers": self.covers,
            "levels": {name: _level_to_dict(level) for name, level in self.levels.items()},
            "cutoff": self.cutoff,
            "cutoff_low": cutoff and cutoff.low,
            "cutoff_high": cutoff and cutoff.high,
            "cutoff_basis": cutoff and cutoff.basis,
            "tests": [self._test_to_dict(test) for test in self.tests],
        }
        return jsonable(
            {
                "format": _FORMAT,
                "calls": answers.usage.calls,
                "memory": memory,
                "model": answers.model,
                "market": survey.market.name,
                "period": survey.unit,
                "quick": survey.quick,
                "universe": survey.universe,
                "usage": answers.usage,
                "asked": periods["asked"].sum(),
                "unanswered": (periods["asked"] - periods["answered"]).sum(),
                "unanswered_market": periods["market_score"].isna().sum(),
                "unknown": periods["unknown"].sum(),
                "assumptions": self.remarks,
                "periods": periods.astype({"start": str, "end": str}).to_dict("records"),
                "index": self.index_calls.astype({"start": str, "end": str}).to_dict("records"),
                "best_remembered": best.to_dict("records"),
                "map": {
                    "periods": survey.starts,
                    "symbols": list(self.agreement),
                    "agreement": self.agreement.round(2).values,
                },
            }
        )

    def _test_to_dict(self, test: Test) -> dict[str, Any]:
        ic = test.estimate
        numbers = {"ic": ic.value, "low": ic.low, "high": ic.high, "periods": ic.n, "p": test.p}
        return {"name": test.name, "description": str(self.words.tests[test.name]), **numbers}

    def _repr_html_(self) -> str | None:
        return notebook_html(self)


def _level_to_dict(level: Answer) -> dict[str, Any]:
    return {key: value for key, value in level.to_dict().items() if key not in ("next_step", "tests")}


def _bounded(name: str, estimate: Estimate, low: str, high: str) -> dict[str, float | None]:
    return {name: estimate.value if estimate.n else None, low: estimate.low, high: estimate.high}
