"""A backtest's days against the model's training cutoff."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.attribution import widened
from ktdfin.stats import Estimate, estimate_mean


@dataclass(frozen=True)
class CutoffSplit:
    """The yearly selection up to the cutoff and after it; None for a side without days. A gap is no proof of memory."""

    cutoff: np.datetime64
    before: Estimate | None
    after: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {"date": self.cutoff}
        for name, side in (("before", self.before), ("after", self.after)):
            numbers = {key: side and getattr(side, key) for key in ("low", "high")}
            found[name] = {"days": side.n if side else 0, "selection": side and side.value, **numbers}
        return found


def split_at(cutoff: np.datetime64, selection: pd.Series, per_year: int, widening: float) -> CutoffSplit:
    known = selection.index.to_numpy().astype("datetime64[D]") <= cutoff
    before, after = (
        widened(estimate_mean(part.to_numpy()).times(per_year), widening) if len(part) else None
        for part in (selection[known], selection[~known])
    )
    return CutoffSplit(cutoff, before, after)
