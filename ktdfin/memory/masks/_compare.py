"""The comparisons that an agent's backtests allow, and their keys in ``audit.json``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ktdfin.analysis import BacktestAnalysis
from ktdfin.memory.masks._arms import ArmPair, arm, best_pair, gap_between
from ktdfin.memory.masks._behaviour import identity_dependence, paper_test
from ktdfin.memory.masks._mask_check import MaskCheck, check_mask
from ktdfin.memory.masks._recall_link import RecallLink, link_to_recall
from ktdfin.memory.studies import Studies
from ktdfin.stats import Estimate


@dataclass(frozen=True, eq=False)
class Comparisons:
    """`gap` is the return of the `pair`'s real arm less that of its masked one, over the whole window."""

    studies: Studies
    pair: ArmPair | None
    gap: Estimate | None
    probe: MaskCheck | None
    recall: RecallLink | None

    @property
    def recalls_these_periods(self) -> bool:
        """The model has recall both overall and in the backtests' own periods."""
        overall = self.studies.recall
        in_these_periods = self.recall and self.recall.recall
        return bool(overall and in_these_periods and overall.status == in_these_periods.status == "found")

    @property
    def yearly_gap(self) -> Estimate | None:
        if not self.pair or not self.gap:
            return None
        first = self.pair.real[0]
        assert first.backtest.market is not None
        days = [len(analysis.extended.daily) for analysis in self.pair.real if analysis.extended]
        return self.gap.times(first.backtest.market.rules.days_per_year * len(days) / sum(days))

    def facts(self) -> dict[str, Any]:
        details: dict[str, Any] = dict.fromkeys(["compared", "mask_gap", "wilcoxon", "identity", "probe", "recall"])
        if self.pair and self.gap:
            details["compared"] = list(self.pair.levels)
            details["mask_gap"] = {"estimate": self.gap.value, "low": self.gap.low, "high": self.gap.high}
            details["wilcoxon"] = paper_test(self.pair)
            details["identity"] = identity_dependence(self.pair)

        if self.probe:
            details["probe"] = {"holds": self.probe.holds, "reason": self.probe.reason}

        recall = self.studies.recall
        if recall and self.recall:
            details["recall"] = {
                "model": recall.model,
                "status": recall.status,
                "status_in_these_periods": self.recall.recall and self.recall.recall.status,
                "covered": self.recall.covered,
                "same_model_assumed": True,
                "regression": self.recall.regression,
            }
        return details


def compare(priced: Sequence[BacktestAnalysis], studies: Studies, effect: float) -> Comparisons:
    pair = best_pair(priced)
    real = arm(priced, None, "bright")
    recall = link_to_recall(real, studies.recall, effect) if studies.recall and real else None
    blinded = arm(priced, "blinded")
    probe = check_mask(blinded, studies.probe) if studies.probe and blinded else None
    return Comparisons(studies, pair, gap_between(pair) if pair else None, probe, recall)
