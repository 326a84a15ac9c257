"""Statistics as pure functions on arrays. They know nothing of markets, and are tested against other software."""

from ktdfin.stats._chance import chance_of_at_least
from ktdfin.stats._estimate import Estimate, estimate_mean
from ktdfin.stats._holm import holm_adjust
from ktdfin.stats._permutation import monte_carlo_p, permutation_p

__all__ = ["Estimate", "chance_of_at_least", "estimate_mean", "holm_adjust", "monte_carlo_p", "permutation_p"]
