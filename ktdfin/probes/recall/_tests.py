"""The tests of recall. Each is one-sided, and the period is its unit of evidence."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ktdfin.attribution import Estimate, estimate_mean
from ktdfin.probes.recall._changes import Changes
from ktdfin.probes.recall._comparison import Comparison, net_of_tastes
from ktdfin.probes.recall._outcomes import Outcomes, index_returns
from ktdfin.probes.recall._ranks import FEWEST, agreement, centred, correlation_p, row_means
from ktdfin.probes.recall._shares import QUICK_SHARES, SHARES, leaning_to_industries, with_changes
from ktdfin.probes.recall._survey import Answers
from ktdfin.wording import say

Z_95 = 1.96  # standard errors on either side of a 95% interval

_SHORTEST_STRETCH = 3  # periods
_NOISE_DRAWS = 20_000
_BATCHES = 20  # of those draws, to bound their memory
_PERMUTATIONS = 2000


class RecallTest(NamedTuple):
    """A mean rank correlation with its 95% interval. `p` is one-sided, and corrected for the other tests."""

    name: str
    description: str
    ic: float
    low: float
    high: float
    periods: int
    p: float


def run_tests(answers: Answers, comparison: Comparison, changes: Changes | None) -> tuple[RecallTest, ...]:
    """Those that the answers allow, under a weighted Bonferroni correction."""
    survey = answers.survey
    large = np.where(comparison.outcomes.large, answers.scores, np.nan)
    history = say("The market's direction, over all the history at hand")
    tests = [
        _mean_test("stocks", say("All stocks, net of industry and styles"), row_means(comparison.specific)),
        _whole_test(comparison),
        changes and _test_of("changes", say("All stocks, net of their earlier scores"), whole_ic(changes.comparison)),
        _industry_test(comparison),
        _early_test(comparison, survey.ends),
        _mean_test(
            "large", say("The largest tenth of the stocks"), row_means(agreement(large, comparison.outcomes.standing))
        ),
        index_test("market", say("The market's direction"), answers.direction, comparison.outcomes.index),
    ]
    if np.isfinite(answers.index_scores[len(survey.periods) :]).any():
        tests.append(
            index_test("history", history, answers.index_scores, index_returns(survey.market, survey.index_spans))
        )
    possible = [test for test in tests if test]
    shares = dict(QUICK_SHARES if survey.quick else SHARES)
    if any(test.name == "industries" for test in possible):
        shares = leaning_to_industries(shares, comparison)
    if changes:
        shares = with_changes(shares, changes)
    return tuple(test._replace(p=min(test.p / shares[test.name], 1.0)) for test in possible if test.name in shares)


def index_test(name: str, description: str, scores: np.ndarray, returns: np.ndarray) -> RecallTest | None:
    """The rank correlation of a model's calls on an index with its returns. `p` is not yet corrected."""
    r, p, n = correlation_p(scores, returns)
    if not n:
        return None
    low, high = np.tanh(math.atanh(r) + np.array([-Z_95, Z_95]) / math.sqrt(n - 3))
    return RecallTest(name, description, r, low, high, n, p)


def _mean_test(name: str, description: str, by_period: np.ndarray) -> RecallTest | None:
    mean = estimate_mean(by_period, independent=True)
    return _test_of(name, description, mean) if mean.n >= FEWEST else None


def _test_of(name: str, description: str, mean: Estimate) -> RecallTest:
    # The same correlation in every period leaves no error to divide by. Its sign could still be chance.
    p = 0.5**mean.n if mean.error == 0 and mean.value > 0 else mean.p
    return RecallTest(name, description, mean.value, mean.low, mean.high, mean.n, p)


def whole_ic(comparison: Comparison) -> Estimate:
    return comparison.among_all_members(estimate_mean(comparison.correlations(), independent=True))


def industry_ic(comparison: Comparison) -> Estimate:
    """The part of `whole_ic` that comes from the scores' industry means."""
    by_industry = comparison.industry_means(comparison.opinions) @ comparison.outcomes.industry.T
    return comparison.among_all_members(estimate_mean(comparison.correlations(by_industry), independent=True))


def _whole_test(comparison: Comparison) -> RecallTest | None:
    """A liking for an industry that happened to win is one bet, however many months it pays. That luck adds error."""
    mean = estimate_mean(comparison.correlations(), independent=True)
    if mean.n < FEWEST:
        return None
    industry = comparison.outcomes.industry
    liking = (comparison.opinions @ industry).sum(axis=0) / np.maximum((comparison.usable @ industry).sum(axis=0), 1)
    gains = comparison.returns @ industry / np.maximum(comparison.counts, 1)[:, None]
    bets = liking * gains.sum(axis=0) / mean.n / math.sqrt(comparison.variance_of_returns)
    mean = replace(mean, error=math.hypot(mean.error, *bets))
    return _test_of("whole", say("All stocks, whole returns"), comparison.among_all_members(mean))


def _industry_test(comparison: Comparison) -> RecallTest | None:
    """What the opinions of industries gained, against what comes of dealing them to other industries.

    So neither a fixed liking nor a random bet in each period passes more often than chance allows.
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
    p = _share_of_deals_as_good(lasting - lasting.mean(), passing, returns)

    weighted = opinions * weights
    scale = np.sqrt((weighted**2).sum(axis=1).mean() * (returns**2).sum(axis=1).mean())
    mean = estimate_mean((weighted * returns).sum(axis=1) / max(scale, 1e-9), independent=True)
    return _test_of("industries", say("Industries"), mean)._replace(p=p)


def _industry_returns(outcomes: Outcomes, kept: tuple[np.ndarray, ...]) -> np.ndarray:
    """Among all their members, asked about or not, and weighted by size as the opinions are.

    Tastes come out of the returns here. Taken out of the opinions, they would tie each one to its own industry's
    styles, and the opinions as given would have an edge over any other deal.
    """
    net_returns = net_of_tastes(centred(outcomes.whole, outcomes.known), outcomes.known, outcomes.tastes)
    sizes = (outcomes.known @ outcomes.industry)[kept]
    means = (net_returns @ outcomes.industry)[kept] / np.maximum(sizes, 1)
    return centred(means, sizes > 0) * sizes**0.25


def _share_of_deals_as_good(lasting: np.ndarray, passing: np.ndarray, returns: np.ndarray) -> float:
    """Each deal is judged by its gain over the error of that gain. The last two arrays are periods by industries.

    Opinions that last are one bet, whose luck shows in the spread between deals. Those that pass are a new bet in each
    period, whose luck shows in the deal's own spread between periods.
    """
    as_given = np.arange(len(lasting))
    deals = np.vstack([as_given, np.random.default_rng(0).permuted(np.tile(as_given, (_PERMUTATIONS, 1)), axis=1)])
    lasting_gain = lasting[deals] @ returns.mean(axis=0)
    passing_gains = np.array([opinion[deals] @ actual for opinion, actual in zip(passing, returns, strict=True)])
    error = np.sqrt(lasting_gain.var() + passing_gains.var(axis=0) / len(returns))
    t = (lasting_gain + passing_gains.mean(axis=0)) / np.maximum(error, 1e-9)
    return float(np.mean(t >= t[0] - 1e-9))


def _early_test(comparison: Comparison, ends: np.ndarray) -> RecallTest | None:
    """Recall that stops early in the window could hide in the mean of all periods."""
    answered = np.flatnonzero(comparison.counts)
    if answered.size < FEWEST:
        return None
    by_period = comparison.correlations()
    # On this scale chance gives each period the same variance.
    series = by_period[answered] * np.sqrt(comparison.counts[answered] - 1)
    (count,), (fit,) = _best_stretch(series[None])
    p = float(1 + np.count_nonzero(_by_chance(answered.size) >= fit)) / (1 + _NOISE_DRAWS)
    last = answered[count - 1]
    mean = comparison.among_all_members(estimate_mean(by_period[: last + 1], independent=True))
    description = say("All stocks, in the best run of early periods: to {date}", date=ends[last])
    return _test_of("early", description, mean)._replace(p=p)


def _best_stretch(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many first periods best fit "recall until then and none after", and that fit's correlation."""
    lengths = np.arange(1, series.shape[1] + 1)
    fits = series.cumsum(axis=1) / np.sqrt(lengths * np.maximum((series**2).sum(axis=1, keepdims=True), 1e-300))
    fits = fits[:, _SHORTEST_STRETCH - 1 :]
    return fits.argmax(axis=1) + _SHORTEST_STRETCH, fits.max(axis=1)


@lru_cache(8)
def _by_chance(periods: int) -> np.ndarray:
    """The best fits to pure noise, which allow for having chosen the stretch after seeing the data."""
    rng = np.random.default_rng(0)
    return np.concatenate(
        [_best_stretch(rng.standard_normal((_NOISE_DRAWS // _BATCHES, periods)))[1] for _ in range(_BATCHES)]
    )
