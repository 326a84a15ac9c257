"""The correction for several tests."""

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
