"""The factor model that a market can support over a window, with a leg for each part of the day."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.attribution._exposures import (
    all_rows,
    builtin_exposures,
    estimation_universe,
    known_before,
    own_exposure,
    regression_weights,
    stored_type,
)
from ktdfin.attribution._names import factor_name_with_code
from ktdfin.attribution._regression import FactorReturns, regress
from ktdfin.errors import UsageError
from ktdfin.market import ALPHA9, EXTRA_STYLES, VALUATION_STYLES, Market, indicator
from ktdfin.wording import Text, in_a_list, say

_DAYS_AT_ONCE = 250  # A regression over all days would need a copy of every return.
VARIANCE_DECAY = 0.5 ** (1 / 63)  # In a forecast of risk, a day counts half as much as one a quarter later.
FEWEST_FOR_VARIANCE = 20  # days

FACTOR_SETS = {"alpha9": ALPHA9, "extended": ALPHA9 + EXTRA_STYLES}

# With fewer stocks for each coefficient, the regression explains the stocks' own moves away.
_STOCKS_PER_STYLE, _STOCKS_PER_COEFFICIENT = 5, 3


class Loadings(NamedTuple):
    """Each stock's exposures by day. The factors are the market, the styles, then the industries.

    `beta` is None for an exposure of 1 to the market, and `codes` is None where industries are not modelled.
    """

    beta: np.ndarray | None
    styles: tuple[np.ndarray, ...]
    codes: np.ndarray | None
    industries: int

    def of_portfolio(self, weights: np.ndarray, rows: slice) -> np.ndarray:
        """Days by factors, from `weights` on every security in these rows of the market."""
        on_market = weights.sum(axis=1) if self.beta is None else np.einsum("ij,ij->i", weights, self.beta[rows])
        on_styles = [np.einsum("ij,ij->i", weights, scores[rows]) for scores in self.styles]
        on_industries = [] if self.codes is None else [group_sums(weights, self.codes, self.industries)]
        return np.column_stack([on_market, *on_styles, *on_industries])

    def times(self, by_factor: np.ndarray, rows: slice) -> np.ndarray:
        """For each security in these rows, the sum over factors of its exposure times that day's `by_factor`."""
        total = by_factor[:, :1] if self.beta is None else by_factor[:, :1] * self.beta[rows]
        for at, scores in enumerate(self.styles, 1):
            total = total + scores[rows] * by_factor[:, at, None]
        if self.codes is not None:
            total = total + by_factor[:, 1 + len(self.styles) :].take(self.codes, axis=1)
        return total


def group_sums(values: np.ndarray, codes: np.ndarray, groups: int) -> np.ndarray:
    """Each row's sum over the columns of each group."""
    cells = np.arange(len(values))[:, None] * groups + codes
    return np.bincount(cells.ravel(), values.ravel(), len(values) * groups).reshape(len(values), groups)


@dataclass(frozen=True, eq=False)
class Leg:
    """Close to close, or with `from_open` open to close. Each result is worked out when it is first needed.

    `given` are factor returns that were estimated on another market with the same bars.
    """

    market: Market
    loadings: Loadings
    from_open: bool
    given: FactorReturns | None = None

    def returns(self, at: slice | tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """The stocks' returns in some rows or cells; NaN without a bar."""
        market = self.market
        return market.close[at] / market.open[at] - 1 if self.from_open else market.returns[at]

    @cached_property
    def factors(self) -> FactorReturns:
        if self.given:
            return self.given
        days = len(self.market.times)
        if self.loadings.beta is not None:
            index = self.market.benchmark
            moves = index.close / index.open - 1 if self.from_open else index.returns
            return FactorReturns(np.nan_to_num(moves), np.empty((days, 0)), np.empty((days, 0)))
        weights = regression_weights(self.market)
        parts = []
        for start in range(0, days, _DAYS_AT_ONCE):
            rows = slice(start, start + _DAYS_AT_ONCE)
            styles = [scores[rows] for scores in self.loadings.styles]
            parts.append(regress(self.returns(rows), styles, weights[rows], self.loadings.codes))
        return FactorReturns(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def specific(self) -> np.ndarray:
        """Each stock's own return, which is NaN without a bar."""
        specific: np.ndarray = np.empty(self.market.close.shape, stored_type(self.market))
        for rows in all_rows(self.market):
            specific[rows] = self.specific_in(rows)
        return specific

    @cached_property
    def specific_variance(self) -> np.ndarray:
        """Row t is each stock's decaying mean of squared specific returns before day t.

        A stock with too few of them gets the mean of the others.
        """
        variance: np.ndarray = np.empty(self.market.close.shape, stored_type(self.market))
        squares, weight, days = np.zeros((3, variance.shape[1]))
        for rows in all_rows(self.market):
            for row, specific in enumerate(self.specific_in(rows), rows.start):
                enough = days >= FEWEST_FOR_VARIANCE
                known = squares[enough] / weight[enough]
                variance[row] = known.sum() / max(len(known), 1)
                variance[row, enough] = known
                traded = np.isfinite(specific)
                np.copyto(squares, VARIANCE_DECAY * squares + specific * specific, where=traded)
                np.copyto(weight, VARIANCE_DECAY * weight + 1, where=traded)
                days += traded
        return variance

    def specific_in(self, rows: slice) -> np.ndarray:
        by_factor = np.column_stack([part[rows] for part in self.factors])
        return self.returns(rows) - self.loadings.times(by_factor, rows)


@dataclass(frozen=True, eq=False)
class FactorModel:
    """Exposures and factor returns. Arrays cover every row and column of the daily `market`.

    Attributes
    ----------
    styles
        Z-scores by name. Row t is known at close t - 1.
    industries, industry_codes
        Names, and each security's position among them. Empty and None where industries are not modelled.
    beta
        Each stock's exposure to the market when there are too few stocks for a regression; otherwise None, for 1.
    overnight, intraday
        Close to close, and open to close.
    """

    market: Market
    name: str
    styles: dict[str, np.ndarray]
    industries: tuple[str, ...]
    industry_codes: np.ndarray | None
    beta: np.ndarray | None
    overnight: Leg
    intraday: Leg
    notes: tuple[Text, ...]

    @property
    def factor_names(self) -> list[str]:
        return ["market", *self.styles, *self.industries]

    def carried_to(self, market: Market, rows: range, columns: np.ndarray) -> "FactorModel":
        """The same exposures and factor returns, for a daily `market` that shows the bars of these rows and columns."""
        kept = slice(rows.start, rows.stop)

        def carried(scores: np.ndarray) -> np.ndarray:
            """Made once for all the factor sets that have this style. The real market keeps `scores` alive."""
            return market.cached(
                ("carried", id(scores), rows, columns.tobytes()), lambda: scores[kept].take(columns, axis=1)
            )

        styles = {name: carried(scores) for name, scores in self.styles.items()}
        codes = None if self.industry_codes is None else self.industry_codes[columns]
        beta = None if self.beta is None else self.beta[kept].take(columns, axis=1)
        loadings = Loadings(beta, tuple(styles.values()), codes, len(self.industries))
        overnight, intraday = (
            Leg(market, loadings, leg.from_open, FactorReturns(*(part[kept] for part in leg.factors)))
            for leg in (self.overnight, self.intraday)
        )
        return replace(
            self, market=market, styles=styles, industry_codes=codes, beta=beta, overnight=overnight, intraday=intraday
        )

    def to_frame(self) -> pd.DataFrame:
        """Daily close-to-close factor returns."""
        dates = pd.DatetimeIndex(self.market.times)
        return pd.DataFrame(np.column_stack(self.overnight.factors), dates, self.factor_names)

    def vif(self, days: range) -> dict[str, float | None]:
        """Each style's variance inflation factor, pooled over the year before `days`."""
        before = slice(max(days.start - self.market.rules.days_per_year, 0), days.start)
        counted = estimation_universe(self.market)[before]
        pooled = {name: scores[before][counted] for name, scores in self.styles.items()}
        usable = {name: scores for name, scores in pooled.items() if scores.any()}
        inverse = np.linalg.pinv(np.atleast_2d(np.corrcoef(list(usable.values())))) if usable else np.eye(0)
        return dict.fromkeys(self.styles) | dict(zip(usable, np.diag(inverse).tolist(), strict=True))


def factor_model(
    market: Market, days: range, name: str = "alpha9", exposures: Mapping[str, pd.DataFrame] | None = None
) -> FactorModel:
    """The model for rows `days` of the daily market, with the user's own `exposures` added to the named set."""
    if name not in FACTOR_SETS:
        raise UsageError(f"Unknown factor set {name!r}. Use {' or '.join(FACTOR_SETS)}.")
    market = market.daily
    window = slice(days.start, days.stop)
    stocks = int(np.median(estimation_universe(market)[window].sum(axis=1)))
    own = {label: own_exposure(market, label, table) for label, table in (exposures or {}).items()}
    wanted = own | builtin_exposures(market, [style for style in _styles_in(name, market) if style not in own])
    supported = [style for style, exposure in wanted.items() if np.mean(exposure.coverage[window] >= 0.5) >= 0.5]
    kept = {style: wanted[style] for style in supported[: max(stocks // _STOCKS_PER_STYLE - 1, 0)]}
    known = sorted({security.industry for security in market.securities})
    room = len(known) > 1 and stocks >= _STOCKS_PER_COEFFICIENT * (len(kept) + len(known))
    plain_beta = stocks < 2 * _STOCKS_PER_STYLE
    industries = tuple(known) if name == "extended" and room and not plain_beta else ()

    notes = []
    if plain_beta:
        notes.append(say("With {n} securities, returns are explained by beta against the benchmark alone.", n=stocks))
    else:
        lacking = [style for style in wanted if style not in supported]
        if lacking:
            notes.append(say("Dropped for lack of history or data: {names}.", names=_named(lacking)))
        crowded = supported[len(kept) :]
        if crowded:
            notes.append(say("Dropped because {n} securities are too few: {names}.", n=stocks, names=_named(crowded)))
        if name == "extended" and not industries:
            notes.append(say("Industries are left out: the data name none, or too few securities in each."))
    if not market.member[window].any(axis=1).all():
        notes.append(say("On days for which the data list no members, factors are estimated on all securities."))

    codes = np.searchsorted(known, [security.industry for security in market.securities]) if industries else None
    beta = np.nan_to_num(known_before(indicator(market, "BETA")), nan=1.0) if plain_beta else None

    styles = {style: exposure.scores for style, exposure in kept.items()}

    def fit() -> tuple[Leg, Leg]:
        loadings = Loadings(beta, tuple(styles.values()), codes, len(industries))
        return Leg(market, loadings, from_open=False), Leg(market, loadings, from_open=True)

    # The market keeps every exposure, so their identities can stand for them.
    legs = market.cached(("legs", *map(id, styles.values()), industries, plain_beta), fit)
    labels = tuple(industry or "unclassified" for industry in industries)
    return FactorModel(market, name, styles, labels, codes, beta, *legs, tuple(notes))


def _named(styles: list[str]) -> Text:
    return in_a_list([factor_name_with_code(style) for style in styles])


def _styles_in(name: str, market: Market) -> tuple[str, ...]:
    """The extended set also has value and dividend styles, where the bars carry what they need."""
    if name != "extended":
        return FACTOR_SETS[name]
    return *FACTOR_SETS[name], *(style for style, needs in VALUATION_STYLES.items() if needs in market.arrays())
