import numpy as np
import pytest
from scipy import stats

from ktdfin.stats import chance_of_at_least, poisson_p, wilson_interval


def test_trials_with_their_own_chances():
    chances = np.random.default_rng(0).random(20) / 4
    assert chance_of_at_least(6, chances) == pytest.approx(stats.poisson_binom(chances).sf(5))


def test_the_poisson_tail_includes_the_count():
    assert (poisson_p(0, 0.3), poisson_p(2, 0.3)) == pytest.approx((1, 1 - np.exp(-0.3) * 1.3))


def test_wilsons_interval_is_newcombes_published_one():
    """Newcombe (1998), Statistics in Medicine 17, table I."""
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=5e-5)
    assert wilson_interval(0, 20) == (0, pytest.approx(0.1611, abs=5e-5))
