"""Least squares."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

_FEWEST_DF = 5
_LEAST_VARIANCE = 1e-6  # of the regressor, once the controls are out of it


class Slope(NamedTuple):
    """A coefficient, its t-statistic, and its one-sided p-value against zero or less."""

    slope: float
    t: float
    p: float


def residuals(values: np.ndarray, controls: np.ndarray) -> np.ndarray:
    r"""What least squares on the columns of `controls` leaves of `values`. The columns may be collinear.

    .. math:: e = y - X X^+ y
    """
    return values - controls @ np.linalg.lstsq(controls, values, rcond=None)[0]


def clustered_slope(
    outcome: np.ndarray, regressor: np.ndarray, controls: np.ndarray, entity: np.ndarray, period: np.ndarray
) -> Slope | None:
    r"""The slope in a panel with an effect for each entity, and errors clustered by both entity and period.

    .. math:: y_{it} = \alpha_i + \beta x_{it} + \gamma' z_{it} + \epsilon_{it}

    Each array has a row for each observation. The t distribution has one degree of freedom fewer than there are
    entities or periods, whichever are fewer. None if the controls leave nothing of the regressor, or too few rows.

    References
    ----------
    Cameron, Gelbach and Miller (2011), "Robust inference with multiway clustering", Journal of Business and Economic
    Statistics 29(2).
    """
    from linearmodels.panel import PanelOLS
    from scipy.special import stdtr

    table = pd.DataFrame(np.column_stack([outcome, regressor, controls]))
    within = (table - table.groupby(entity).transform("mean")).to_numpy()
    # By Frisch, Waugh and Lovell, the controls can come out of both sides first. That is much faster, and leaves the
    # slope and its error as they are, but for the degrees of freedom that the controls used.
    sides = within[:, :2]
    fixed = within[:, 2:]
    fitted, _, rank, _ = np.linalg.lstsq(fixed.T @ fixed, fixed.T @ sides, rcond=1e-10)
    left, right = (sides - fixed @ fitted).T
    entities = len(np.unique(entity))
    df = len(within) - entities
    if right.var() < _LEAST_VARIANCE or df < rank + _FEWEST_DF:
        return None

    index = pd.MultiIndex.from_arrays([entity, period])
    model = PanelOLS(pd.Series(left, index), pd.Series(right, index, name="regressor"), entity_effects=True)
    fit = model.fit(cov_type="clustered", cluster_entity=True, cluster_time=True, group_debias=True)
    slope = float(fit.params.iloc[0])
    variance = float(fit.cov.iloc[0, 0]) * df / (df - rank)
    t = slope / math.sqrt(variance) if variance > 0 else 0.0
    clusters = min(entities, len(np.unique(period)))
    return Slope(slope, t, float(stdtr(clusters - 1, -t)))
