"""Statistics as pure functions on arrays. They know nothing of markets, and are tested against other software."""

from ktdfin.stats._corrections import bonferroni_adjust, holm_adjust
from ktdfin.stats._counts import chance_of_at_least, poisson_p, wilson_interval
from ktdfin.stats._estimate import Estimate, estimate_mean, sharpe_p
from ktdfin.stats._permutation import Permutations, monte_carlo_p, permutation_p, sign_flip_p, studentised_permutation_p
from ktdfin.stats._ranks import (
    FEWEST,
    Z_95,
    agreement,
    centred,
    normal_scores,
    rank_correlation,
    row_means,
    share_by_place,
    standardised,
    wilcoxon_p,
)
from ktdfin.stats._regression import Slope, clustered_slope, residuals

__all__ = [
    "FEWEST",
    "Z_95",
    "Estimate",
    "Permutations",
    "Slope",
    "agreement",
    "bonferroni_adjust",
    "centred",
    "chance_of_at_least",
    "clustered_slope",
    "estimate_mean",
    "holm_adjust",
    "monte_carlo_p",
    "normal_scores",
    "permutation_p",
    "poisson_p",
    "rank_correlation",
    "residuals",
    "row_means",
    "share_by_place",
    "sharpe_p",
    "sign_flip_p",
    "standardised",
    "studentised_permutation_p",
    "wilcoxon_p",
    "wilson_interval",
]
