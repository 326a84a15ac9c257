"""How the tests of recall share the 5% of false alarms.

Shares may go by the pattern of the scores. They never go by whether those were right, so the correction still holds.
"""

import numpy as np

from ktdfin.probes.recall._changes import Changes
from ktdfin.probes.recall._comparison import Comparison
from ktdfin.probes.recall._ranks import centred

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
_MOST_FOR_CHANGES = 0.75  # of what `whole` then has left


def leaning_to_industries(usual: dict[str, float], comparison: Comparison) -> dict[str, float]:
    """Opinions that go by industry move some of the share of `whole` to `industries`."""
    together = usual["whole"] + usual["industries"]
    industries = max(usual["industries"], together * min(_industry_reliability(comparison), _MOST_FOR_INDUSTRIES))
    return usual | {"industries": industries, "whole": together - industries}


def with_changes(usual: dict[str, float], changes: Changes) -> dict[str, float]:
    """The more foreseeable the scores, the more of the share of `whole` goes to their changes."""
    moved = usual["whole"] * min(changes.foreseeable, _MOST_FOR_CHANGES)
    return usual | {"changes": moved, "whole": usual["whole"] - moved}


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
