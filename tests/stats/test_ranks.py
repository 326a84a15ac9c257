import numpy as np
import pytest
from scipy import stats

from ktdfin.stats import agreement, normal_scores, rank_correlation, share_by_place, wilcoxon_p


def test_normal_scores_are_standardised_rankits_and_ties_share_one():
    values = np.array([3, 1, 4, 1, 5, 9, 2.0])
    rankits = stats.norm.ppf((stats.rankdata(values) - 0.5) / 7)
    assert normal_scores(np.array([[*values, np.nan]]))[0] == pytest.approx(
        [*stats.zscore(rankits), np.nan], nan_ok=True
    )


def test_a_row_of_agreement_averages_to_pearsons_correlation():
    scores, outcomes = np.random.default_rng(0).standard_normal((2, 1, 40))
    assert agreement(scores, outcomes).mean() == pytest.approx(stats.pearsonr(normal_scores(scores)[0], outcomes[0])[0])


def test_a_rank_correlation_has_fishers_interval_and_the_p_value_of_all_orders():
    calls, returns = normal_scores(np.array([[1, 3, 2, 2, 6, 4, 7], [2, 1, 4, 3, 5, 7, 6.0]]))
    exact = stats.permutation_test([calls], lambda x: x @ returns, permutation_type="pairings", alternative="greater")
    pearson = stats.pearsonr(calls, returns)
    estimate, p = rank_correlation(calls, returns)
    assert p == pytest.approx(exact.pvalue, abs=0.009)  # three standard errors
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((pearson[0], *pearson.confidence_interval()))
    assert estimate.times(3).high == pytest.approx(3 * pearson.confidence_interval().high)


def test_one_lucky_call_in_six_has_a_chance_of_one_in_six():
    one_call = np.array([0, 0, 0, 0, 0, 1.0])
    assert rank_correlation(one_call, one_call)[1] == pytest.approx(1 / 6, abs=0.01)
    assert rank_correlation(np.ones(6), one_call) is None


def test_counting_down_a_list_explains_all_and_noise_nothing():
    assert share_by_place([np.arange(10.0)] * 5) == pytest.approx(1)
    assert share_by_place(list(np.random.default_rng(0).random((300, 10)))) == pytest.approx(0, abs=0.02)


def test_five_gains_and_a_tie_have_a_chance_of_one_in_32():
    assert wilcoxon_p(np.array([0, 1, 2, 3, 4, 5.0])) == pytest.approx(1 / 32)
    assert wilcoxon_p(np.array([0, 1.0])) is None
