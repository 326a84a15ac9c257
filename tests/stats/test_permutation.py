import itertools

import numpy as np
import pytest
from scipy import stats

from ktdfin.stats import monte_carlo_p, permutation_p, sign_flip_p, studentised_permutation_p


@pytest.mark.parametrize("seed", range(3))
def test_the_p_value_is_the_share_of_all_orders_that_do_as_well(seed):
    scores = np.random.default_rng(seed).standard_normal((7, 7)) + 0.5 * np.eye(7)
    totals = np.array([scores[range(7), order].sum() for order in itertools.permutations(range(7))])
    assert permutation_p(scores) == pytest.approx(np.mean(totals >= totals[0]), abs=0.015)


def test_choices_that_never_change_are_never_significant():
    assert permutation_p(np.tile(np.random.default_rng(0).standard_normal(50), (50, 1))) == 1


def test_flipped_signs_agree_with_all_their_combinations():
    evidence = np.random.default_rng(0).standard_normal(10) + 0.4
    exact = stats.permutation_test([evidence], np.sum, permutation_type="samples", alternative="greater")
    assert sign_flip_p(np.r_[evidence, 0]) == pytest.approx(exact.pvalue, abs=0.01)


def test_a_monte_carlo_p_value_counts_the_data_as_one_draw():
    assert monte_carlo_p(5, np.arange(4)) == 1 / 5


def test_studentising_keeps_the_level_for_bets_on_a_shared_trait_and_finds_knowledge():
    """Opinions and returns both follow one trait, with signs that have nothing to do with each other."""
    random = np.random.default_rng(0)
    trait = np.linspace(-1, 1, 12)

    def p(knowledge):
        returns, opinions = random.standard_normal((2, 30, 1)) * trait + 0.2 * random.standard_normal((2, 30, 12))
        opinions = opinions + knowledge * returns
        return studentised_permutation_p(opinions.mean(axis=0), opinions - opinions.mean(axis=0), returns)

    assert np.mean([p(0) < 0.05 for _ in range(150)]) < 0.1  # 5%, and three standard errors
    assert np.mean([p(1) < 0.05 for _ in range(20)]) > 0.7
