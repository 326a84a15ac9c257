import numpy as np
import pytest
import statsmodels.api as sm
from scipy import linalg, signal, stats
from statsmodels.stats.multitest import multipletests

from ktdfin.stats import bonferroni_adjust, estimate_mean, holm_adjust, sharpe_p


def autoregressive(correlation, shape):
    return signal.lfilter([1], [1, -correlation], np.random.default_rng(0).standard_normal(shape))


@pytest.mark.parametrize(("n", "lags"), [(60, 3), (250, 4), (1000, 6)])
def test_the_error_is_statsmodels_hac_error_with_a_correction_for_the_mean(n, lags):
    series = autoregressive(0.5, n)
    theirs = sm.OLS(series, np.ones(n)).fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})
    ours = estimate_mean(series)
    assert (ours.value, ours.error) == pytest.approx((theirs.params[0], theirs.bse[0] * np.sqrt(n / (n - lags - 1))))


def test_the_interval_covers_the_mean_of_a_serially_correlated_series():
    """With a correlation of 0.3 the long-run variance is 1.86. Four lags catch 1.61 of it and cover 93%; none, 85%."""
    series = autoregressive(0.3, (1000, 250))
    ours, plain = (
        np.mean([abs(estimate.value) < estimate.margin for estimate in (estimate_mean(row, flag) for row in series)])
        for flag in (False, True)
    )
    assert (ours, plain) == pytest.approx((0.93, 0.85), abs=0.025)


@pytest.mark.parametrize(("n", "lags"), [(60, 3), (500, 5)])
def test_the_degrees_of_freedom_are_satterthwaites_for_the_bartlett_kernel(n, lags):
    """The variance is a quadratic form x'Ax, which for white noise has tr(A)² / tr(A²) degrees of freedom."""
    centring = np.eye(n) - 1 / n
    form = centring @ linalg.toeplitz(np.maximum(1 - np.arange(n) / (lags + 1), 0)) @ centring
    satterthwaite = np.trace(form) ** 2 / np.trace(form @ form)
    assert estimate_mean(autoregressive(0, n)).df == pytest.approx(satterthwaite, rel=0.1)


def test_independent_periods_get_students_test():
    series = autoregressive(0, 12) + 0.5
    ours, theirs = estimate_mean(np.r_[series, np.nan], independent=True), stats.ttest_1samp(series, 0)
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue / 2, *theirs.confidence_interval()))


def test_holms_correction_counts_tries_that_are_not_shown():
    p_values = [0.04, 0.001, 0.012, 0.011]
    assert holm_adjust(p_values, tried=6) == pytest.approx(multipletests([*p_values, 1, 1], method="holm")[1][:4])


def test_bonferronis_correction_divides_a_share_of_the_level():
    assert bonferroni_adjust(0.01, 3) == pytest.approx(multipletests([0.01, 1, 1], method="bonferroni")[1][0])
    assert (bonferroni_adjust(0.01, 2, share=0.5), bonferroni_adjust(0.4, 3)) == (0.04, 1)


def test_the_chance_of_a_sharpe_ratio_is_its_share_of_simulated_years():
    returns = np.random.default_rng(0).standard_normal((20_000, 52)) + 1 / np.sqrt(52)
    ratios = returns.mean(axis=1) / returns.std(axis=1, ddof=1) * np.sqrt(52)
    assert sharpe_p(2.5, true_sharpe=1, returns=52, years=1) == pytest.approx(np.mean(ratios >= 2.5), abs=0.006)
