"""The mean of a series in time, with an interval that allows for serial correlation."""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error, from `n` observations. The error is infinite when they are too few.

    Attributes
    ----------
    df
        The degrees of freedom of its t distribution.
    shifts
        How far the lower and the upper end of the interval lie above those of a symmetric one.
    """

    value: float
    error: float
    n: int
    df: float
    shifts: tuple[float, float] = (0.0, 0.0)

    @property
    def t(self) -> float | None:
        return self.value / self.error if 0 < self.error < math.inf else None

    @property
    def p(self) -> float:
        """One-sided, against a true value of zero or less."""
        from scipy.special import stdtr

        return 1.0 if self.t is None else float(stdtr(self.df, -self.t))

    @property
    def low(self) -> float:
        """The lower end of the 95% interval."""
        return self.value - self.margin + self.shifts[0]

    @property
    def high(self) -> float:
        return self.value + self.margin + self.shifts[1]

    @property
    def margin(self) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.df, 0.975)) * self.error

    def times(self, factor: float) -> "Estimate":
        error = self.error * factor if factor else math.inf
        shifts = self.shifts[0] * factor, self.shifts[1] * factor
        return replace(self, value=self.value * factor, error=error, shifts=shifts)


def estimate_mean(series: np.ndarray, independent: bool = False) -> Estimate:
    r"""Newey and West's estimate, made honest for short series. NaNs are left out.

    The textbook version rejects a true zero too often over a few dozen days. So the variance is corrected for having
    estimated the mean, and the t distribution gets the degrees of freedom of the Bartlett kernel, not of the sample.
    With `independent` it is Student's test, for periods so long that one says nothing about the next.

    .. math:: \mathrm{Var}(\bar x) = \frac{1}{n (n - w)} \sum_{|k| < w} (1 - |k| / w) \sum_t e_t e_{t+k}

    Here e is the series less its mean, and the width is :math:`w = \lfloor 4 (n / 100)^{2/9} \rfloor + 1`.

    References
    ----------
    Newey and West (1987), "A simple, positive semi-definite, heteroskedasticity and autocorrelation consistent
    covariance matrix", Econometrica 55(3).
    """
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    values = np.asarray(series, float)
    values = values[np.isfinite(values)]
    n = len(values)
    mean = float(values.mean()) if n else 0.0
    if n < 5:
        return Estimate(mean, math.inf, n, 1)
    width = 1 if independent else int(4 * (n / 100) ** (2 / 9)) + 1
    variance = float(S_hac_simple(values - mean, nlags=width - 1)[0, 0]) / (n * (n - width))
    error = math.sqrt(max(variance, 0))
    # Below this it is rounding, and two equal series must not look significantly different.
    return Estimate(mean, error if error > 1e-14 else 0.0, n, n - 1 if independent else 1.5 * n / width)


def sharpe_p(sharpe: float, true_sharpe: float, returns: int, years: float) -> float:
    r"""The chance of a yearly Sharpe ratio this high, from so many normal returns whose true ratio is given.

    .. math:: \hat S \sqrt{Y} \sim t_{n - 1}(S \sqrt{Y})

    That is a noncentral t distribution, where Y is the number of years.

    References
    ----------
    Miller and Gehr (1978), "Sample size bias and Sharpe's performance measure", Journal of Financial and Quantitative
    Analysis 13(5).
    """
    from scipy.special import nctdtr

    return float(1 - nctdtr(returns - 1, true_sharpe * np.sqrt(years), sharpe * np.sqrt(years)))
