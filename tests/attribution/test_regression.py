import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

from ktdfin.attribution import factor_model, regress
from ktdfin.market import ALPHA9, indicator, simulate_market

LONG = np.datetime64("2024-01-01"), np.datetime64("2026-04-10")


@pytest.fixture(scope="module")
def days(csi300):
    return csi300.periods(*LONG)


@pytest.fixture(scope="module")
def weights(csi300):
    """The root of the mean amount over the 60 days before, for traded members."""
    amount = pd.DataFrame(csi300.amount).rolling(60, min_periods=30).mean().shift()
    return (np.sqrt(amount) * (csi300.member & csi300.traded)).to_numpy()


def test_exposures_are_clipped_z_scores_of_the_day_before(csi300, days):
    day, model = days[200], factor_model(csi300, days)
    counted = csi300.member[day] & csi300.traded[day]
    for name in ALPHA9:
        raw = pd.Series(indicator(csi300, name)[day - 1])
        reach = 3 * 1.4826 * stats.median_abs_deviation(raw[counted], nan_policy="omit")
        clipped = raw.clip(raw[counted].median() - reach, raw[counted].median() + reach)
        expected = ((clipped - clipped[counted].mean()) / clipped[counted].std(ddof=0)).fillna(0)
        np.testing.assert_allclose(model.styles[name][day], expected, atol=1e-12)


@pytest.mark.parametrize("leg", ["overnight", "intraday"])
def test_factor_returns_match_statsmodels_on_every_day(csi300, days, weights, leg):
    model = factor_model(csi300, days)
    returns = csi300.returns if leg == "overnight" else csi300.close / csi300.open - 1
    ours = np.column_stack(getattr(model, leg).factors)
    for day in days:
        used = weights[day] > 0
        design = sm.add_constant(np.column_stack([scores[day, used] for scores in model.styles.values()]))
        fitted = sm.WLS(returns[day, used], design, weights[day, used]).fit()
        np.testing.assert_allclose(ours[day], fitted.params, atol=1e-10, rtol=0)
        np.testing.assert_allclose(getattr(model, leg).specific[day, used], fitted.resid, atol=1e-10, rtol=0)


def test_factor_returns_match_skfolio(csi300, days, weights):
    CSLinearRegression = pytest.importorskip("skfolio.linear_model").CSLinearRegression

    model = factor_model(csi300, days)
    design = np.stack([scores[days] for scores in model.styles.values()], axis=2)
    theirs = CSLinearRegression(fit_intercept=True).fit(design, csi300.returns[days], np.nan_to_num(weights[days]))
    np.testing.assert_allclose(model.overnight.factors.style[days], theirs.coef_, atol=1e-10, rtol=0)
    np.testing.assert_allclose(model.overnight.factors.market[days], theirs.intercept_, atol=1e-10, rtol=0)


def test_industries_match_a_regression_with_the_constraint_written_in(csi300, days, weights):
    model = factor_model(csi300, days, "extended")
    assert len(model.industries) == 29
    for day in days[::25]:
        used = weights[day] > 0
        dummies = pd.get_dummies(model.industry_codes[used], dtype=float)
        mass = weights[day, used] @ dummies.to_numpy()
        # The last industry's return is minus the weighted sum of the others'.
        substitution = np.vstack([np.eye(len(mass) - 1), -mass[:-1] / mass[-1]])
        styles = [scores[day, used] for scores in model.styles.values()]
        design = np.column_stack([np.ones(used.sum()), *styles, dummies.to_numpy() @ substitution])
        theirs = sm.WLS(csi300.returns[day, used], design, weights[day, used]).fit().params
        market, style, industry = (part[day] for part in model.overnight.factors)
        np.testing.assert_allclose([market, *style], theirs[:13], atol=1e-10, rtol=0)
        np.testing.assert_allclose(industry[dummies.columns], substitution @ theirs[13:], atol=1e-10, rtol=0)


def test_an_empty_day_an_empty_industry_and_a_repeated_exposure_break_nothing():
    rng = np.random.default_rng(0)
    style, industries = rng.standard_normal((3, 40)), np.arange(40) % 2 * 2
    returns = 0.01 + 0.02 * style + np.where(industries == 0, 0.005, -0.005)
    returns[1] = np.nan
    found = regress(returns, [style, style, np.zeros((3, 40))], np.ones((3, 40)), industries)
    expected = [0.01, 0.01, 0.01, 0, 0.005, 0, -0.005]
    np.testing.assert_allclose(np.column_stack(found), [expected, [0] * 7, expected], atol=1e-12)


def test_variance_inflation_matches_statsmodels(csi300, days):
    model, year = factor_model(csi300, days), slice(days.start - 252, days.start)
    pooled = np.column_stack([scores[year][(csi300.member & csi300.traded)[year]] for scores in model.styles.values()])
    assert model.vif(days)["RV_60"] == pytest.approx(variance_inflation_factor(sm.add_constant(pooled), 2))


def test_factors_that_the_data_cannot_support_are_dropped_by_name():
    young = factor_model(simulate_market(1, 100, end="2022-06-30"), range(70, 110))
    assert set(ALPHA9) - set(young.styles) == {"MOM_12_1", "HIGH_52W"}
    dropped = "12-month momentum (MOM_12_1) and nearness to the yearly high (HIGH_52W)"
    assert tuple(map(str, young.notes)) == (f"Dropped for lack of history or data: {dropped}.",)
    small = factor_model(simulate_market(1, 22, end="2023-06-30"), range(300, 340), "extended")
    assert (list(small.styles), small.industries) == (["MOM_12_1", "RV_60", "ILLIQ"], ())
    few = factor_model(simulate_market(1, 4, end="2023-06-30"), range(300, 340))
    index = few.market.benchmark.returns[48:300]
    assert few.beta[300, 0] == pytest.approx(stats.linregress(index, few.market.returns[48:300, 0]).slope)
    assert few.styles == {}
