import numpy as np
import pandas as pd
import pytest

from ktdfin.stats import rolling


@pytest.mark.parametrize(
    ("ours", "theirs"), [("mean", "mean"), ("std", "std"), ("skewness", "skew"), ("highest", "max")]
)
def test_trailing_statistics_are_those_of_pandas(ours, theirs):
    random = np.random.default_rng(0)
    values = np.where(random.random((80, 3)) < 0.2, np.nan, random.standard_normal((80, 3)))
    expected = getattr(pd.DataFrame(values).rolling(20, min_periods=10), theirs)().to_numpy()
    assert getattr(rolling, ours)(values, 20) == pytest.approx(expected, nan_ok=True)
