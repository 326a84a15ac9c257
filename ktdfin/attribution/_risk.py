"""The risk that a portfolio's weights carried, as the factor model would have forecast it each morning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.attribution._exposures import row_blocks
from ktdfin.attribution._model import FEWEST_FOR_VARIANCE, VARIANCE_DECAY, FactorModel

_STOCKS_IN_JSON = 10
_NO_RISK = 1e-16  # a daily variance below this is rounding


@dataclass(frozen=True, eq=False)
class Risk:
    """Forecast risk, averaged over a backtest's days. Volatilities are yearly, and each day's uses only earlier days.

    Attributes
    ----------
    volatility
        The root of the mean forecast variance. For active weights, it is the forecast tracking error.
    factor, specific
        The same for the factors alone, and for the stocks' own returns. Their squares add up to that of `volatility`.
    by_factor
        What the market, each style, each industry and ``specific`` contribute. It adds up to `volatility`.
    by_stock
        What each symbol contributes, through factors and by itself. It too adds up to `volatility`.
    daily
        Each day's ``forecast`` of its own standard deviation, and the ``return`` that the weights then earned.
    realised
        The root mean square of those returns.
    """

    volatility: float
    factor: float
    specific: float
    realised: float
    by_factor: pd.Series = field(repr=False)
    by_stock: pd.Series = field(repr=False)
    daily: pd.DataFrame = field(repr=False)
    styles: tuple[str, ...] = field(repr=False)

    @property
    def bias(self) -> float:
        """The root mean square of return over forecast. It is near 1 for a good forecast, and above for a low one."""
        at_risk = self.daily[self.daily["forecast"] ** 2 > _NO_RISK]
        return float(np.sqrt(((at_risk["return"] / at_risk["forecast"]) ** 2).mean()))

    @property
    def by_group(self) -> dict[str, float]:
        """`by_factor` summed into ``market``, ``style``, ``industry`` and ``specific``."""
        parts = self.by_factor.to_numpy()
        split = 1 + len(self.styles)
        sums = parts[0], parts[1:split].sum(), parts[split:-1].sum(), parts[-1]
        return dict(zip(("market", "style", "industry", "specific"), map(float, sums), strict=True))

    def to_frame(self) -> pd.DataFrame:
        """Each factor's ``contribution`` to the volatility, and its ``share`` of it."""
        return pd.DataFrame({"contribution": self.by_factor, "share": self.by_factor / self.volatility})

    def to_dict(self) -> dict[str, Any]:
        largest = self.by_stock[self.by_stock.abs().nlargest(_STOCKS_IN_JSON).index]
        return {
            **{name: getattr(self, name) for name in ("volatility", "factor", "specific", "realised", "bias")},
            "days": len(self.daily),
            "by_factor": self.by_factor.to_dict(),
            "by_stock": largest.to_dict() | {"others": self.by_stock.drop(largest.index).sum()},
        }

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(float_format="{:.4f}".format)


def forecast_risk(
    model: FactorModel, days: range, weights: Callable[[slice], np.ndarray], returns: np.ndarray
) -> Risk | None:
    """The risk of `weights`, which gives every security's weight for some rows of the market.

    `returns` are what they earned on each of `days`. Days with too little history before them are left out, and the
    result is None if no day with any risk is left.
    """
    market = model.market
    leg = model.overnight
    covered = range(max(days.start, FEWEST_FOR_VARIANCE + 1), days.stop)
    factor_returns = np.column_stack(leg.factors)
    by_factor = np.zeros(factor_returns.shape[1] + 1)
    by_stock = np.zeros(len(market.symbols))
    variances = np.empty(len(covered))
    for block, rows in row_blocks(covered, len(market.symbols)):
        held = weights(rows)
        exposures = leg.loadings.of_portfolio(held, rows)
        with_factors = _covariances(factor_returns, exposures, rows)
        own = held * held * leg.specific_variance[rows]
        parts = np.column_stack([exposures * with_factors, own.sum(axis=1)])
        variances[block] = parts.sum(axis=1)
        by_factor += parts.sum(axis=0)
        by_stock += (held * leg.loadings.times(with_factors, rows) + own).sum(axis=0)
    if not (variances > _NO_RISK).any():
        return None

    yearly = market.rules.days_per_year / len(covered)
    volatility = math.sqrt(variances.sum() * yearly)
    earned = np.nan_to_num(returns[len(days) - len(covered) :])
    dates = pd.DatetimeIndex(market.times[covered.start : covered.stop], name="date")
    stocks = pd.Series(by_stock * yearly / volatility, market.symbols)
    return Risk(
        volatility,
        math.sqrt(max(by_factor[:-1].sum(), 0) * yearly),
        math.sqrt(by_factor[-1] * yearly),
        math.sqrt(earned @ earned * yearly),
        pd.Series(by_factor * yearly / volatility, [*model.factor_names, "specific"]),
        stocks[stocks != 0].sort_values(ascending=False),
        pd.DataFrame({"forecast": np.sqrt(np.maximum(variances, 0)), "return": earned}, dates),
        tuple(model.styles),
    )


def _covariances(factor_returns: np.ndarray, exposures: np.ndarray, rows: slice) -> np.ndarray:
    """Each factor's covariance with the portfolio, for each of `rows`, from the days before it.

    This is the covariance matrix times the exposures, without a matrix for every day. Row 0 has no return.
    """
    past = factor_returns[1 : rows.stop]
    age = np.arange(rows.start, rows.stop)[:, None] - np.arange(1, rows.stop)
    decay = np.r_[0.0, VARIANCE_DECAY ** np.arange(rows.stop)][np.maximum(age, 0)]
    return (exposures @ past.T * decay) @ past / decay.sum(axis=1, keepdims=True)


def pool_risk(group: Sequence[Risk]) -> Risk:
    """The mean over backtests, taken of variances."""
    if len(group) == 1:
        return group[0]

    def root_mean_square(name: str) -> float:
        return math.sqrt(np.mean([getattr(risk, name) ** 2 for risk in group]))

    volatility = root_mean_square("volatility")

    def contributions(name: str) -> pd.Series:
        variances = pd.concat([getattr(risk, name) * risk.volatility for risk in group])
        return variances.groupby(level=0, sort=False).sum() / len(group) / volatility

    # A style that one window lacks must still come before the industries.
    styles = tuple(dict.fromkeys(style for risk in group for style in risk.styles))
    by_factor = contributions("by_factor")
    industries = by_factor.index.difference(["market", *styles, "specific"], sort=False)
    return Risk(
        volatility,
        root_mean_square("factor"),
        root_mean_square("specific"),
        root_mean_square("realised"),
        by_factor=by_factor[["market", *styles, *industries, "specific"]],
        by_stock=contributions("by_stock").sort_values(ascending=False),
        daily=pd.concat([risk.daily for risk in group]),
        styles=styles,
    )
