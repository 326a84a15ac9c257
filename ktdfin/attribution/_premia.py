"""What each style earned in the market, whoever held it."""

import numpy as np
import pandas as pd

from ktdfin.attribution._exposures import regression_weights
from ktdfin.attribution._model import FactorModel
from ktdfin.attribution._names import factor_name


def premia_of(model: FactorModel, days: range) -> pd.DataFrame:
    """Each style's mean return a year, with Fama and MacBeth's errors, which allow for serial correlation.

    Industries are taken out by demeaning within each day and industry, which leaves the styles' slopes as they are.

    References
    ----------
    Fama and MacBeth (1973), "Risk, return, and equilibrium: empirical tests", Journal of Political Economy 81(3).
    """
    from linearmodels.panel import FamaMacBeth

    market = model.market
    rows = slice(days.start, days.stop)
    weights = regression_weights(market)[rows]
    day, stock = np.nonzero((weights > 0) & np.isfinite(market.returns[rows]))
    index = pd.MultiIndex.from_arrays([stock, pd.DatetimeIndex(market.times[rows][day])])
    weight = pd.Series(weights[day, stock], index, float)
    arrays = [market.returns, *model.styles.values()]
    panel = pd.DataFrame(np.column_stack([array[rows][day, stock] for array in arrays]), index, dtype=float)

    groups = [day, np.zeros_like(stock) if model.industry_codes is None else model.industry_codes[stock]]
    weighted_sums = panel.mul(weight, axis=0).groupby(groups).transform("sum")
    panel -= weighted_sums.div(weight.groupby(groups).transform("sum"), axis=0)
    styles = panel.iloc[:, 1:].set_axis(list(model.styles), axis=1)
    fit = FamaMacBeth(panel[0].rename("return"), styles, weights=weight).fit(cov_type="kernel")

    per_year = market.rules.days_per_year
    interval = fit.conf_int() * per_year
    table = {
        "name": [str(factor_name(style)) for style in model.styles],
        "premium": fit.params * per_year,
        "error": fit.std_errors * per_year,
        "low": interval["lower"],
        "high": interval["upper"],
        "t": fit.tstats,
    }
    return pd.DataFrame(table).rename_axis("style")
