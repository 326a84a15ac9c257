import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linearmodels.panel import PanelOLS
from scipy import stats

from ktdfin.stats import clustered_slope, residuals


def test_residuals_are_those_of_statsmodels_even_with_a_repeated_control():
    values, *controls = np.random.default_rng(0).standard_normal((4, 30))
    theirs = sm.OLS(values, np.column_stack(controls)).fit().resid
    assert residuals(values, np.column_stack([*controls, controls[0]])) == pytest.approx(theirs)


def test_the_clustered_slope_is_that_of_the_whole_panel_regression():
    random = np.random.default_rng(0)
    entity, period = np.nonzero(random.random((40, 12)) < 0.9)
    controls = random.standard_normal((len(entity), 3))
    by_period = random.standard_normal((2, 12))[:, period]
    regressor = controls[:, 0] + by_period[0] + random.standard_normal(len(entity))
    outcome = 0.2 * regressor + controls.sum(axis=1) + entity + by_period[1] + random.standard_normal(len(entity))

    index = pd.MultiIndex.from_arrays([entity, period])
    whole = PanelOLS(pd.Series(outcome, index), pd.DataFrame(np.c_[regressor, controls], index), entity_effects=True)
    theirs = whole.fit(cov_type="clustered", cluster_entity=True, cluster_time=True, group_debias=True)
    ours = clustered_slope(outcome, regressor, controls, entity, period)
    assert (ours.slope, ours.t) == pytest.approx((theirs.params.iloc[0], theirs.tstats.iloc[0]), rel=1e-4)
    assert ours.p == pytest.approx(stats.t.sf(ours.t, 11))
    assert clustered_slope(outcome, controls[:, 0], controls, entity, period) is None
