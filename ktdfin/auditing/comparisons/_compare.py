"""The comparisons that an agent's backtests allow, and their keys in ``audit.json``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ktdfin.auditing._results import BacktestAnalysis, Settings
from ktdfin.auditing.comparisons._arms import ArmPair, arm, best_pair, gap_between
from ktdfin.auditing.comparisons._behaviour import identity_dependence, paper_test
from ktdfin.auditing.comparisons._mask_check import MaskCheck, check_mask
from ktdfin.auditing.comparisons._recall_link import RecallLink, link_to_recall
from ktdfin.stats import Estimate


@dataclass(frozen=True, eq=False)
class Comparisons:
    """`gap` is the return of the `pair`'s real arm less that of its masked one, over the whole window."""

    settings: Settings
    pair: ArmPair | None
    gap: Estimate | None
    probe: MaskCheck | None
    recall: RecallLink | None

    @property
    def recalls_these_periods(self) -> bool:
        """The model has recall both overall and in the backtests' own periods."""
        recall = self.recall and self.recall.recall
        return bool(recall and recall.status == self.settings.recall.status == "found")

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

        recall = self.settings.recall
        if self.recall:
            details["recall"] = {
                "model": recall.model,
                "status": recall.status,
                "status_in_these_periods": self.recall.recall and self.recall.recall.status,
                "covered": self.recall.covered,
                "same_model_assumed": True,
                "regression": self.recall.regression,
            }
        return details


def compare(priced: Sequence[BacktestAnalysis], settings: Settings) -> Comparisons:
    pair = best_pair(priced)
    real = arm(priced, None, "bright")
    recall = link_to_recall(real, settings.recall, settings.effect) if settings.recall and real else None
    blinded = arm(priced, "blinded")
    probe = check_mask(blinded, settings.probe) if settings.probe and blinded else None
    return Comparisons(settings, pair, gap_between(pair) if pair else None, probe, recall)
