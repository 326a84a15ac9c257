"""P-values from random draws."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_PERMUTATIONS = 9_999
_SIGN_FLIPS = 20_000
_STUDENTISED_PERMUTATIONS = 2000
_ROUNDING = 1e-9  # so that a draw which repeats the data counts as a tie


def monte_carlo_p(observed: float, drawn: np.ndarray, tolerance: float = 0.0) -> float:
    r"""The one-sided p-value of a statistic, from B draws of it under the null hypothesis.

    .. math:: p = \frac{1 + \#\{b : T_b \ge T\}}{1 + B}

    A draw within `tolerance` of the observed value counts as a tie.

    References
    ----------
    Phipson and Smyth (2010), "Permutation p-values should never be zero", Statistical Applications in Genetics and
    Molecular Biology 9(1).

    Examples
    --------
    >>> monte_carlo_p(3, np.array([1, 2, 3]))
    0.5
    """
    return (1 + int(np.count_nonzero(drawn >= observed - tolerance))) / (1 + len(drawn))


def permutation_p(scores: np.ndarray) -> float:
    r"""The share of orders of the periods that score at least as well as the true order.

    .. math:: T(\pi) = \sum_t S_{t,\pi(t)}

    Choices that never change score the same in every order, and get a p-value of 1.

    Parameters
    ----------
    scores
        Square. Row t and column s hold what the choices of period t earn at the outcomes of period s.

    References
    ----------
    Hoeffding (1951), "A combinatorial central limit theorem", Annals of Mathematical Statistics 22(4).

    Examples
    --------
    >>> permutation_p(np.eye(12))
    0.0001
    >>> permutation_p(np.ones((12, 12)))
    1.0
    """
    return Permutations.of(scores).p


@dataclass(frozen=True, eq=False)
class Permutations:
    """What `permutation_p` compares: the `score` of the true order, and those of the `permuted` orders."""

    score: float
    permuted: np.ndarray
    tolerance: float

    @classmethod
    def of(cls, scores: np.ndarray) -> "Permutations":
        permuted = scores.take(_permuted_cells(len(scores))).sum(axis=1)
        return cls(np.trace(scores), permuted, _ROUNDING * np.abs(scores).max(initial=0))

    @property
    def p(self) -> float:
        return monte_carlo_p(self.score, self.permuted, self.tolerance)

    @property
    def as_good(self) -> int:
        """How many permuted orders score at least as well as the true one."""
        return round(self.p * (1 + len(self.permuted))) - 1

    @property
    def vary(self) -> bool:
        return bool(np.ptp(self.permuted) > self.tolerance)

    @property
    def standardised(self) -> tuple[float, np.ndarray]:
        """The score and the permuted scores, in standard deviations of the latter from their mean."""
        mean, spread = self.permuted.mean(), self.permuted.std()
        return (self.score - mean) / spread, (self.permuted - mean) / spread


def sign_flip_p(evidence: np.ndarray) -> float:
    r"""The share of random signs under which the units of evidence add up to as much as they do.

    .. math:: T(s) = \sum_i s_i x_i, \quad s_i = \pm 1

    References
    ----------
    Fisher (1935), The Design of Experiments, section 21.
    """
    evidence = evidence[evidence != 0]
    signs = np.random.default_rng(0).choice([-1, 1], (_SIGN_FLIPS, len(evidence)))
    return monte_carlo_p(evidence.sum(), signs @ evidence, _ROUNDING)


def studentised_permutation_p(lasting: np.ndarray, passing: np.ndarray, returns: np.ndarray) -> float:
    r"""The share of orders of the groups in which opinions of them gain as much, over the error of that gain.

    .. math:: T(\pi) = (L_\pi + \bar P_\pi) / \sqrt{\mathrm{Var}_\pi(L) + \mathrm{Var}_t(P_{\pi t}) / n}

    Opinions that last are one bet, whose gain L shows its luck in the spread between orders. Those that pass are a new
    bet in each of n periods, whose gain P shows its luck in the order's own spread between periods. Plain gains would
    accuse a bet on a trait that several groups share: its true order varies more than any other.

    Parameters
    ----------
    lasting
        The mean opinion of each group.
    passing, returns
        Periods by groups: the rest of each opinion, and the outcome.

    References
    ----------
    Chung and Romano (2013), "Exact and asymptotically robust permutation tests", Annals of Statistics 41(2).
    """
    as_given = np.arange(len(lasting))
    permuted = np.random.default_rng(0).permuted(np.tile(as_given, (_STUDENTISED_PERMUTATIONS, 1)), axis=1)
    orders = np.vstack([as_given, permuted])
    lasting_gain = lasting[orders] @ returns.mean(axis=0)
    passing_gains = np.array([opinion[orders] @ actual for opinion, actual in zip(passing, returns, strict=True)])
    error = np.sqrt(lasting_gain.var() + passing_gains.var(axis=0) / len(returns))
    t = (lasting_gain + passing_gains.mean(axis=0)) / np.maximum(error, _ROUNDING)
    return monte_carlo_p(t[0], t[1:], _ROUNDING)


@lru_cache(maxsize=8)
def _permuted_cells(periods: int) -> np.ndarray:
    """A row for each permutation, with the flat positions of its cells in a square of this size."""
    # RandomState's stream is frozen, so a published p-value is the same under any NumPy.
    orders = np.random.RandomState(0).random_sample((_PERMUTATIONS, periods)).argsort(axis=1)
    return orders + periods * np.arange(periods)
