import itertools

import numpy as np
import pytest
from scipy import stats

from ktdfin.stats import chance_of_at_least, permutation_p


@pytest.mark.parametrize("seed", range(3))
def test_the_p_value_is_the_share_of_all_orders_that_do_as_well(seed):
    scores = np.random.default_rng(seed).standard_normal((7, 7)) + 0.5 * np.eye(7)
    totals = np.array([scores[range(7), order].sum() for order in itertools.permutations(range(7))])
    assert permutation_p(scores) == pytest.approx(np.mean(totals >= totals[0]), abs=0.015)


def test_choices_that_never_change_are_never_significant():
    assert permutation_p(np.tile(np.random.default_rng(0).standard_normal(50), (50, 1))) == 1


def test_trials_with_their_own_chances():
    chances = np.random.default_rng(0).random(20) / 4
    assert chance_of_at_least(6, chances) == pytest.approx(stats.poisson_binom(chances).sf(5))
