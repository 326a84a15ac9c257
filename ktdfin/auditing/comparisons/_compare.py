"""The comparisons that an agent's backtests allow, in words and as keys of ``audit.json``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ktdfin.auditing._results import BacktestAnalysis, Settings
from ktdfin.auditing.comparisons._arms import ArmPair, arm, best_pair, gap_between
from ktdfin.auditing.comparisons._behaviour import identity_dependence, paper_test
from ktdfin.auditing.comparisons._mask_check import MaskCheck, check_mask
from ktdfin.auditing.comparisons._recall_link import RecallLink, link_to_recall
from ktdfin.stats import Estimate
from ktdfin.wording import percent, say, sentences

_LEAST_COVERED = 0.8  # of a backtest, by a recall test that is to speak for it


@dataclass(frozen=True, eq=False)
class Comparisons:
    """`gap` is the return of the `pair`'s real arm less that of its masked one, over the whole window."""

    priced: Sequence[BacktestAnalysis]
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

    @property
    def gap_in_words(self) -> str:
        if not self.pair or not self.gap:
            return ""
        return say(
            "The return of the {real} arm less that of the {masked} arm is {value} (95% interval {low} to {high}). "
            "A mask can distract an agent or fail to blind it, so that is no measure of memory.",
            real=self.pair.levels[0],
            masked=self.pair.levels[1],
            **{name: percent(getattr(self.gap, name)) for name in ("value", "low", "high")},
        )

    @property
    def recall_in_words(self) -> str:
        """What a recall test says that shows no recall of these periods."""
        if not self.recall or not self.recall.recall:
            return ""
        if self.recall.recall.status != "not_found":
            return sentences(say("The recall test does not settle these periods."), self.recall.recall.summary)
        if self.recall.covered < _LEAST_COVERED:
            share = percent(self.recall.covered, False, 0)
            return say("The recall test covers only {share} of the days or holdings.", share=share)
        return say(
            "Asked directly, the model shows no recall of these periods. It may know more than it says, or know "
            "days, industries or a few winners."
        )

    def described(self) -> dict[str, Any]:
        details: dict[str, Any] = dict.fromkeys(["compared", "mask_gap", "wilcoxon", "identity", "probe", "recall"])
        notes = []
        if self.pair and self.gap:
            details["compared"] = list(self.pair.levels)
            details["mask_gap"] = {"estimate": self.gap.value, "low": self.gap.low, "high": self.gap.high}
            details["wilcoxon"] = paper_test(self.pair)
            details["identity"] = identity_dependence(self.pair)

        if self.probe:
            details["probe"] = self.probe._asdict()
        elif self.settings.probe:
            notes.append(say("The probe is not used: there is no blinded arm."))

        recall = self.settings.recall
        if self.recall:
            details["recall"] = {
                "model": recall.model,
                "status": recall.status,
                "summary": recall.summary,
                "status_in_these_periods": self.recall.recall and self.recall.recall.status,
                "covered": self.recall.covered,
                "same_model_assumed": True,
                "regression": self.recall.regression,
            }
        if self.recall and not self.recall.recall:
            notes.append(say("The recall test covers other days or securities than these."))
        if recall and not self.recall:
            notes.append(say("The recall test is not used: no backtest here has both prices and real labels."))
        if any(analysis.backtest.arm.shown and analysis.positions is None for analysis in self.priced):
            notes.append(say("A NAV has no positions to score at real returns, so it cannot be tested for memory."))
        return details | {"notes": notes}


def compare(priced: Sequence[BacktestAnalysis], settings: Settings) -> Comparisons:
    pair = best_pair(priced)
    real = arm(priced, None, "bright")
    recall = link_to_recall(real, settings.recall, settings.effect) if settings.recall and real else None
    blinded = arm(priced, "blinded")
    probe = check_mask(blinded, settings.probe) if settings.probe and blinded else None
    return Comparisons(priced, settings, pair, gap_between(pair) if pair else None, probe, recall)
