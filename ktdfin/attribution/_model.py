"""The factor model that a market can support over a window."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ktdfin.attribution._exposures import (
    builtin_exposures,
    estimation_universe,
    known_before,
    own_exposure,
)
from ktdfin.attribution._leg import Leg, Loadings
from ktdfin.attribution._regression import FactorReturns
from ktdfin.errors import UsageError
from ktdfin.market import ALPHA9, EXTRA_STYLES, VALUATION_STYLES, Market, indicator
from ktdfin.wording import say

FACTOR_SETS = {"alpha9": ALPHA9, "extended": ALPHA9 + EXTRA_STYLES}

# With fewer stocks for each coefficient, the regression explains the stocks' own moves away.
_STOCKS_PER_STYLE, _STOCKS_PER_COEFFICIENT = 5, 3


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
    notes: tuple[str, ...]

    @property
    def factor_names(self) -> list[str]:
        return ["market", *self.styles, *self.industries]

    def carried_to(self, market: Market, rows: range, columns: np.ndarray) -> "FactorModel":
        """The same exposures and factor returns, for a daily `market` that shows the bars of these rows and columns."""
        kept = slice(rows.start, rows.stop)
        styles = {name: scores[kept].take(columns, axis=1) for name, scores in self.styles.items()}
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
            notes.append(say("Dropped for lack of history or data: {names}.", names=", ".join(lacking)))
        crowded = supported[len(kept) :]
        if crowded:
            notes.append(
                say("Dropped because {n} securities are too few: {names}.", n=stocks, names=", ".join(crowded))
            )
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


def _styles_in(name: str, market: Market) -> tuple[str, ...]:
    """The extended set also has value and dividend styles, where the bars carry what they need."""
    if name != "extended":
        return FACTOR_SETS[name]
    return *FACTOR_SETS[name], *(style for style, needs in VALUATION_STYLES.items() if needs in market.arrays())
