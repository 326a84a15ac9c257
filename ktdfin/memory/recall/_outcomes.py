"""What really happened in each period, and what was known before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.attribution import FactorModel, factor_model
from ktdfin.market import Market, indicator
from ktdfin.memory.recall._survey import Survey
from ktdfin.stats import centred, normal_scores, residuals, standardised

_LOOKBACKS = (5, 63, 126, 252)  # days
_TRAIT_LOOKBACKS = (5, 10, 21, 42, 63, 126, 252)
_STOCKS_PER_CONTROL = 3
_LARGE = 0.9  # the rank by size above which a stock counts as large


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Arrays are periods by securities, NaN where a stock was no member or never traded.

    Attributes
    ----------
    whole
        The normal score of the period's return, among the members.
    excess
        The period's return, less the members' mean.
    specific
        The sum of the period's daily specific returns under ``extended``.
    standing
        `whole`, less the part that the styles, the industry and `past` explain. Ranking `specific` would not do:
        returns are skewed, so a quiet sector's rank high.
    large
        The largest tenth of the members before the period began.
    past
        Normal scores of the returns over the week, quarter, half-year and year before the period; 0 if unknown.
    traits
        What a model could like without remembering the period: past returns and styles, as normal scores.
    industry
        Securities by industries, 1 where it belongs. There are no columns if the market has no industries.
    index
        The benchmark's return, one a period.
    """

    model: FactorModel
    whole: np.ndarray
    excess: np.ndarray
    specific: np.ndarray
    standing: np.ndarray
    large: np.ndarray
    past: tuple[np.ndarray, ...]
    traits: tuple[np.ndarray, ...]
    industry: np.ndarray
    index: np.ndarray
    per_year: float
    members: int

    def specific_worth(self, names: float) -> float:
        """The yearly specific return, for each unit of IC, of holding the `names` best-scored stocks each period."""
        return self._worth(self.specific, self.standing, names)

    def whole_worth(self, names: float) -> float:
        """The same for whole returns, over those of the members."""
        return self._worth(self.excess, self.whole, names)

    def _worth(self, returns: np.ndarray, ranks: np.ndarray, names: float) -> float:
        spread = np.nansum(returns * standardised(ranks)) / max(self.known.sum(), 1)
        return float(_top_share_mean(names, self.members) * spread * self.per_year)

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.specific)


def outcomes_of(survey: Survey) -> Outcomes:
    return survey.market.cached(("recall outcomes", survey.periods, survey.universe), lambda: _measure(survey))


def index_returns(market: Market, spans: Sequence[range]) -> np.ndarray:
    """From the close before each span to its last."""
    closes = market.benchmark.close
    return np.array([closes[span[-1]] / closes[span.start - 1] - 1 if span.start else np.nan for span in spans])


def _measure(survey: Survey) -> Outcomes:
    market = survey.market
    periods = survey.periods
    members = survey.members
    first = np.array([period.start for period in periods])
    model = factor_model(market, range(periods[0].start, periods[-1].stop), "extended")
    blocks = [model.overnight.specific[period.start : period.stop] for period in periods]
    known = members & np.array([np.isfinite(block).any(axis=0) for block in blocks])
    specific = np.where(known, [np.nansum(block, axis=0) for block in blocks], np.nan)
    returns = np.where(known, np.nan_to_num(survey.returns), np.nan)
    whole = normal_scores(returns)
    level = market.last_close * market.adj_factor

    def scored(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(normal_scores(np.where(members, values, np.nan)))

    def past_returns(lookbacks: Sequence[int]) -> tuple[np.ndarray, ...]:
        return tuple(scored(level[first - 1] / level[np.maximum(first - 1 - days, 0)]) for days in lookbacks)

    past = past_returns(_LOOKBACKS)
    # Too few stocks for a regression have had their beta taken out instead.
    standing = _unexplained(whole, model, first, past) if model.beta is None else normal_scores(specific)
    size = pd.DataFrame(np.where(members, indicator(market, "scale")[first - 1], np.nan))
    industries = pd.Series([security.industry or None for security in market.securities], dtype=object)
    return Outcomes(
        model=model,
        whole=whole,
        excess=np.where(known, centred(returns, known), np.nan),
        specific=specific,
        standing=standing,
        large=size.rank(axis=1, pct=True).to_numpy() > _LARGE,
        past=past,
        traits=(*past_returns(_TRAIT_LOOKBACKS), *(scored(style[first]) for style in model.styles.values())),
        industry=pd.get_dummies(industries.where(members.any(axis=0))).to_numpy(float),
        index=index_returns(market, periods),
        per_year=market.rules.days_per_year / float(np.mean([len(period) for period in periods])),
        members=int(np.median(members.sum(axis=1))),
    )


def _unexplained(ranks: np.ndarray, model: FactorModel, rows: np.ndarray, past: tuple[np.ndarray, ...]) -> np.ndarray:
    """Each row's residuals on what was known when its period began."""
    codes = np.zeros(ranks.shape[1], int) if model.industry_codes is None else model.industry_codes
    groups = np.eye(codes.max() + 1)[codes]
    left = ranks.copy()
    for at, row in enumerate(rows):
        known = np.isfinite(ranks[at])
        room = max(known.sum() // _STOCKS_PER_CONTROL - groups.shape[1] - len(model.styles), 0)
        styles = (style[row] for style in model.styles.values())
        controls = np.column_stack([groups, *styles, *(returns[at] for returns in past[:room])])[known]
        left[at, known] = residuals(ranks[at, known], controls)
    return left


def _top_share_mean(names: float, members: int) -> float:
    """The mean normal score of the best `names` of `members`, holding at most a third of them."""
    from scipy.special import ndtri

    share = min(max(names, 1) / max(members, 1), 1 / 3)
    return float(math.exp(-(ndtri(share) ** 2) / 2) / math.sqrt(2 * math.pi) / share)
