"""Whether a model's few best-liked stocks were the window's winners."""

from typing import NamedTuple

import numpy as np

from ktdfin.probes.recall._comparison import Comparison
from ktdfin.probes.recall._survey import Answers

_BEST_LIKED = (3, 5, 10)
_RANDOM_LISTS = 2000


class WinningFavourites(NamedTuple):
    """The best-liked stocks that gained most surely, and the chance that as many drawn at random would."""

    columns: np.ndarray
    p: float


def favourites_test(answers: Answers, comparison: Comparison) -> WinningFavourites | None:
    """Did the 3, 5 or 10 best-liked stocks win over the whole window? A mean over all stocks would not show it.

    Gains are ranked net of industry and volatility, and a stock is set against others from its third by volatility.
    """
    outcomes = comparison.outcomes
    periods = comparison.usable.sum(axis=0)
    stocks = np.flatnonzero(2 * periods >= max(np.count_nonzero(comparison.counts), 1))
    if len(stocks) < 3 * max(_BEST_LIKED):
        return None
    survey = answers.survey
    volatility = np.nanstd(survey.market.returns[np.concatenate(survey.periods)][:, stocks], axis=0)
    controls = np.column_stack([np.ones(len(stocks)), outcomes.industry[stocks], volatility])
    gains = np.where(comparison.usable, outcomes.excess, 0)[:, stocks].sum(axis=0)
    gains -= controls @ np.linalg.lstsq(controls, gains, rcond=None)[0]
    # By the gains themselves, a random list with one huge winner in it would outweigh five stocks that all won.
    ranks = gains.argsort().argsort()

    scores = comparison.stated[:, stocks]
    best_liked = np.argsort(-scores.sum(axis=0) / periods[stocks], kind="stable")[: max(_BEST_LIKED)]
    thirds = volatility.argsort().argsort() * 3 // len(stocks)
    rng = np.random.default_rng(0)
    drawn = np.column_stack([rng.choice(ranks[thirds == thirds[at]], _RANDOM_LISTS) for at in best_liked])
    sums = np.vstack([ranks[best_liked], drawn]).cumsum(axis=1)[:, np.array(_BEST_LIKED) - 1]
    surprise = (sums - sums.mean(axis=0)) / np.maximum(sums.std(axis=0), 1e-12)
    count = _BEST_LIKED[surprise[0].argmax()]
    return WinningFavourites(stocks[best_liked[:count]], float(np.mean(surprise.max(axis=1) >= surprise[0].max())))
