"""Corrections for several tests."""

from collections.abc import Sequence


def holm_adjust(p_values: Sequence[float | None], tried: int | None = None) -> list[float | None]:
    """Holm's correction, which holds however the tests are correlated. Tries that are not shown count as failures.

    The k-th smallest of m p-values is multiplied by m - k + 1, and none is left below an earlier one.

    References
    ----------
    Holm (1979), "A simple sequentially rejective multiple test procedure", Scandinavian Journal of Statistics 6(2).
    """
    # statsmodels' version collects garbage on every call, which takes longer than all the tests.
    tried = tried or len(p_values)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for step, (p, at) in enumerate(sorted((p, at) for at, p in enumerate(p_values) if p is not None)):
        highest = max(highest, min((tried - step) * p, 1.0))
        adjusted[at] = highest
    return adjusted


def bonferroni_adjust(p: float, tests: int = 1, share: float = 1.0) -> float:
    r"""The p-value of one of several `tests`, which divide this `share` of the level equally.

    .. math:: \tilde p = \min(m p / w, 1)

    References
    ----------
    Rosenthal and Rubin (1983), "Ensemble-adjusted p values", Psychological Bulletin 94(3).
    """
    return min(p * tests / share, 1.0)
