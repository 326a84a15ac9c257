"""The return over a benchmark, and its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.attribution._risk import Risk, pool_risk
from ktdfin.wording import Text, category

CASH = category("cash")
INDUSTRY_COLUMNS = ("weight", "benchmark_weight", "allocation", "selection")


@dataclass(frozen=True, eq=False)
class Active:
    """A backtest against its benchmark. `total` is `allocation` + `selection` + `other`.

    Attributes
    ----------
    benchmark, benchmark_return, benchmark_returns
        Its name, its compounded return, and its return on each day.
    total
        The backtest's compounded return less the benchmark's.
    allocation
        From holding more or less of each industry, and of cash, than the benchmark. None for a NAV.
    selection
        From holding other stocks than the benchmark within each industry. Unlike the selection of a factor model, it
        includes what styles earned. None for a NAV.
    other, other_items
        The rest, and its causes.
    tracking_error
        The yearly standard deviation of the difference in returns.
    industries
        A row for each industry and for cash: mean ``weight`` and ``benchmark_weight``, ``allocation``, ``selection``.
    exposures
        The mean exposure to the market and to each style, less the benchmark's.
    risk
        The forecast risk of the difference in weights.
    price_index
        Whether the benchmark leaves dividends out. None where that is unknown.
    remarks
        What was assumed.
    """

    benchmark: str
    benchmark_return: float
    total: float
    allocation: float | None
    selection: float | None
    other: float
    tracking_error: float | None
    benchmark_returns: pd.Series = field(repr=False)
    price_index: bool | None = field(repr=False)
    remarks: tuple[Text, ...] = field(repr=False)
    industries: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=INDUSTRY_COLUMNS), repr=False)
    other_items: dict[str, float] = field(default_factory=dict, repr=False)
    exposures: dict[str, float] = field(default_factory=dict, repr=False)
    risk: Risk | None = field(default=None, repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    def to_frame(self) -> pd.DataFrame:
        """The table of `industries`."""
        return self.industries.copy()

    def to_dict(self) -> dict[str, Any]:
        return {
            "benchmark": self.benchmark,
            "benchmark_return": self.benchmark_return,
            "return": self.total,
            **{name: getattr(self, name) for name in ("allocation", "selection", "other", "tracking_error")},
            "industries": self.industries.rename_axis("name").reset_index().to_dict("records"),
            "other_items": self.other_items,
            "exposures": self.exposures,
            "risk": self.risk and self.risk.to_dict(),
            "price_index": self.price_index,
            "notes": self.remarks,
        }

    def _repr_html_(self) -> str:
        return self.industries.to_html(float_format="{:.4f}".format)


def pool_active(group: Sequence[Active]) -> Active:
    """The mean over backtests. A NAV among them is left out, unless all are NAVs."""
    group = [active for active in group if active.allocation is not None] or group
    if len(group) == 1:
        return group[0]

    def mean(name: str) -> Any:
        known = [getattr(active, name) for active in group if getattr(active, name) is not None]
        return float(np.mean(known)) if known else None

    def mean_by_key(name: str) -> dict[str, float]:
        return pd.DataFrame([getattr(active, name) for active in group]).fillna(0.0).mean().to_dict()

    risks = [active.risk for active in group if active.risk]
    return Active(
        group[0].benchmark,
        benchmark_return=mean("benchmark_return"),
        total=mean("total"),
        allocation=mean("allocation"),
        selection=mean("selection"),
        other=mean("other"),
        tracking_error=mean("tracking_error"),
        benchmark_returns=pd.concat([active.benchmark_returns for active in group]).groupby(level=0).mean(),
        price_index=group[0].price_index,
        remarks=group[0].remarks,
        industries=pd.concat([active.industries for active in group]).groupby(level=0, sort=False).sum() / len(group),
        other_items=mean_by_key("other_items"),
        exposures=mean_by_key("exposures"),
        risk=pool_risk(risks) if risks else None,
    )
