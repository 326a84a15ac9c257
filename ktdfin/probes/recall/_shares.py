"""How the tests of recall share the 5% of false alarms."""

from collections.abc import Collection

import numpy as np

from ktdfin.probes.recall._comparison import Comparison
from ktdfin.probes.recall._ranks import centred, share_by_column

# Each test's share of the 5% of false alarms. A quick survey has too few stocks for the tests on specific returns.
SHARES = {
    "whole": 0.35,
    "industries": 0.25,
    "stocks": 0.1,
    "early": 0.08,
    "large": 0.04,
    "market": 0.08,
    "history": 0.1,
}
QUICK_SHARES = {"whole": 0.55, "industries": 0.15, "early": 0.08, "market": 0.08, "history": 0.14}
_MOST_FOR_INDUSTRIES = 0.9  # of what `whole` and `industries` have together
_LEAST_FOR_CHANGES, _MOST_FOR_CHANGES = 0.1, 0.75  # of what `whole` then has left


def shares_for(tests: Collection[str], comparison: Comparison, quick: bool) -> dict[str, float]:
    """`whole` gives up some of its share where the scores go by industry, or where they last from period to period.

    That looks at the scores and not at whether they were right, so the correction still holds.
    """
    shares = dict(QUICK_SHARES if quick else SHARES)
    if "industries" in tests:
        together = shares["whole"] + shares["industries"]
        by_industry = min(_industry_reliability(comparison), _MOST_FOR_INDUSTRIES)
        shares["industries"] = max(shares["industries"], together * by_industry)
        shares["whole"] = together - shares["industries"]
    # The share of the opinions' variance that is a fixed view of each stock.
    lasting = share_by_column(np.where(comparison.usable, comparison.opinions, np.nan))
    if "changes" in tests and lasting >= _LEAST_FOR_CHANGES:
        shares["changes"] = shares["whole"] * min(lasting, _MOST_FOR_CHANGES)
        shares["whole"] -= shares["changes"]
    return shares


def _industry_reliability(comparison: Comparison) -> float:
    """The share of the variance of the industries' mean opinions that is more than noise: 1 - 1/F, from an ANOVA."""
    classified = comparison.usable & comparison.outcomes.industry.any(axis=1)
    opinions = centred(comparison.opinions, classified)
    sizes = classified @ comparison.outcomes.industry
    between = (sizes * comparison.industry_means(opinions) ** 2).sum()
    within = (opinions**2).sum() - between
    degrees_between = np.count_nonzero(sizes) - classified.any(axis=1).sum()
    degrees_within = classified.sum() - np.count_nonzero(sizes)
    if min(between, degrees_between, degrees_within) <= 0:
        return 0.0
    return float(1 - (within / degrees_within) / (between / degrees_between))
