"""The tests of recall. Each is one-sided, and the period is its unit of evidence."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ktdfin.answers import Test
from ktdfin.memory.recall._comparison import Comparison, net_of_tilts
from ktdfin.memory.recall._outcomes import Outcomes, index_returns
from ktdfin.memory.recall._survey import Answers
from ktdfin.stats import (
    FEWEST,
    Estimate,
    agreement,
    bonferroni_adjust,
    centred,
    estimate_mean,
    monte_carlo_p,
    rank_correlation,
    residuals,
    row_means,
    studentised_permutation_p,
)

_SHORTEST_STRETCH = 3  # periods
_NOISE_DRAWS = 9_999

_BEST_LIKED = (3, 5, 10)
_RANDOM_LISTS = 2000


def run_tests(answers: Answers, comparison: Comparison, changes: Comparison | None) -> dict[str, Test]:
    """The tests that the answers allow, by name, under Bonferroni's correction.

    Which tests exist depends on the pattern of the scores, and never on whether they were right.
    """
    survey = answers.survey
    tests = [
        _mean_test("stocks", row_means(comparison.specific)),
        _whole_test(comparison),
        changes and _test_of("changes", whole_ic(changes)),
        _industry_test(comparison),
        # A tilt that drifts can pay in the first periods, and `changes` is net of it.
        _early_test(changes or comparison, survey.ends),
        None if survey.quick else _large_test(answers, comparison.outcomes),
        index_test(answers.index_scores, index_returns(survey.market, survey.index_spans)),
    ]
    made = [test for test in tests if test]
    return {test.name: replace(test, p=bonferroni_adjust(test.p, len(made))) for test in made}


def index_test(scores: np.ndarray, returns: np.ndarray) -> Test | None:
    """The rank correlation of a model's calls on an index with its returns. `p` is not yet corrected."""
    correlation = rank_correlation(scores, returns)
    return Test("history", *correlation) if correlation else None


def _large_test(answers: Answers, outcomes: Outcomes) -> Test | None:
    cells = agreement(np.where(outcomes.large, answers.scores, np.nan), outcomes.standing)
    return _mean_test("large", row_means(cells))


def _mean_test(name: str, by_period: np.ndarray) -> Test | None:
    mean = estimate_mean(by_period, independent=True)
    return _test_of(name, mean) if mean.n >= FEWEST else None


def _test_of(name: str, mean: Estimate) -> Test:
    # The same correlation in every period leaves no error to divide by. Its sign could still be chance.
    p = 0.5**mean.n if mean.error == 0 and mean.value > 0 else mean.p
    return Test(name, mean, p)


def whole_ic(comparison: Comparison) -> Estimate:
    return comparison.among_all_members(estimate_mean(comparison.correlations(), independent=True))


def industry_ic(comparison: Comparison) -> Estimate:
    """The part of `whole_ic` that comes from the scores' industry means."""
    by_industry = comparison.industry_means(comparison.opinions) @ comparison.outcomes.industry.T
    return comparison.among_all_members(estimate_mean(comparison.correlations(by_industry), independent=True))


def _whole_test(comparison: Comparison) -> Test | None:
    mean = estimate_mean(comparison.correlations(), independent=True)
    if mean.n < FEWEST:
        return None
    mean = replace(mean, error=math.sqrt(mean.error**2 + _industry_tilt_variance(comparison)))
    return _test_of("whole", comparison.among_all_members(mean))


def _industry_tilt_variance(comparison: Comparison) -> float:
    r"""The variance that a fixed tilt to some industries adds to the mean IC.

    A tilt is one draw for the whole window, so its error does not shrink with more periods:

    .. math:: \sum_g (s_g c_g)^2 / \sigma^2

    For industry g, s is its mean score, and c its summed return over the number of stocks scored, averaged over
    periods. The denominator is the variance of the returns.
    """
    industry = comparison.outcomes.industry
    scored = np.maximum((comparison.usable @ industry).sum(axis=0), 1)
    mean_score = (comparison.opinions @ industry).sum(axis=0) / scored
    answered = comparison.counts > 0
    mean_contribution = (comparison.returns[answered] @ industry / comparison.counts[answered, None]).mean(axis=0)
    return float(np.sum((mean_score * mean_contribution) ** 2) / comparison.variance_of_returns)


def _industry_test(comparison: Comparison) -> Test | None:
    """What the opinions of industries gained, against the same opinions permuted among the industries.

    So neither a fixed tilt nor a random bet in each period passes more often than chance allows.
    """
    sizes = comparison.usable @ comparison.outcomes.industry
    kept = np.ix_(np.count_nonzero(sizes, axis=1) >= FEWEST, sizes.any(axis=0))
    sizes = sizes[kept]
    if len(sizes) < FEWEST:
        return None
    present = sizes > 0
    # A large industry's mean is the surer one, but it should not outvote all the others.
    weights = sizes**0.25
    returns = _industry_returns(comparison.outcomes, kept)
    opinions = centred(comparison.industry_means(comparison.stated)[kept], present)
    # Lasting opinions carry no weights, which in a quick survey go by the returns and would give the same edge.
    lasting = opinions.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    passing = (opinions - lasting) * weights / weights[present].mean()
    p = studentised_permutation_p(lasting - lasting.mean(), passing, returns)

    weighted = opinions * weights
    scale = np.sqrt((weighted**2).sum(axis=1).mean() * (returns**2).sum(axis=1).mean())
    mean = estimate_mean((weighted * returns).sum(axis=1) / max(scale, 1e-9), independent=True)
    return Test("industries", mean, p)


def _industry_returns(outcomes: Outcomes, kept: tuple[np.ndarray, ...]) -> np.ndarray:
    """Among all their members, asked about or not, and weighted by size as the opinions are.

    Traits come out of the returns here. Taken out of the opinions, they would tie each one to its own industry's
    styles, and the opinions as given would have an edge over any permutation.
    """
    net_returns = net_of_tilts(centred(outcomes.whole, outcomes.known), outcomes.known, outcomes.traits)
    sizes = (outcomes.known @ outcomes.industry)[kept]
    means = (net_returns @ outcomes.industry)[kept] / np.maximum(sizes, 1)
    return centred(means, sizes > 0) * sizes**0.25


def _early_test(comparison: Comparison, ends: np.ndarray) -> Test | None:
    """Recall that stops early in the window could hide in the mean of all periods."""
    answered = np.flatnonzero(comparison.counts)
    if answered.size < FEWEST:
        return None
    by_period = comparison.correlations()
    # On this scale chance gives each period the same variance.
    series = by_period[answered] * np.sqrt(comparison.counts[answered] - 1)
    (count,), (fit,) = _best_stretch(series[None])
    p = monte_carlo_p(fit, _by_chance(answered.size))
    last = answered[count - 1]
    mean = comparison.among_all_members(estimate_mean(by_period[: last + 1], independent=True))
    return Test("early", mean, p, {"until": ends[last]})


def _best_stretch(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many first periods best fit "recall until then and none after", and that fit's correlation."""
    lengths = np.arange(1, series.shape[1] + 1)
    fits = series.cumsum(axis=1) / np.sqrt(lengths * np.maximum((series**2).sum(axis=1, keepdims=True), 1e-300))
    fits = fits[:, _SHORTEST_STRETCH - 1 :]
    return fits.argmax(axis=1) + _SHORTEST_STRETCH, fits.max(axis=1)


@lru_cache(8)
def _by_chance(periods: int) -> np.ndarray:
    """The best fits to pure noise, which allow for having chosen the stretch after seeing the data."""
    return _best_stretch(np.random.default_rng(0).standard_normal((_NOISE_DRAWS, periods)))[1]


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
    gains = residuals(gains, controls)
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
    largest = surprise.max(axis=1)
    return WinningFavourites(stocks[best_liked[:count]], monte_carlo_p(largest[0], largest[1:]))
