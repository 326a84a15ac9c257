"""The tests of recall. Each is one-sided, and the period is its unit of evidence."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ktdfin.attribution import Estimate, estimate_mean
from ktdfin.probes.recall._outcomes import Outcomes, index_returns, outcomes_of
from ktdfin.probes.recall._ranks import FEWEST, agreement, centred, correlation_p, normal_scores, row_means
from ktdfin.probes.recall._survey import Answers
from ktdfin.wording import say

Z_95 = 1.96  # standard errors on either side of a 95% interval

# Each test's share of the 5% of false alarms. A quick survey has too few stocks for the tests on specific returns.
SHARES = {
    "whole": 0.35,
    "industries": 0.25,
    "stocks": 0.1,
    "early": 0.08,
    "large": 0.04,
    "market": 0.08,
    "history": 0.1,
}
QUICK_SHARES = {"whole": 0.55, "industries": 0.15, "early": 0.08, "market": 0.08, "history": 0.14}
_MOST_FOR_INDUSTRIES = 0.9  # of what `whole` and `industries` have together

_SHORTEST_STRETCH = 3  # periods
_ANSWERS_PER_TASTE = 30
_BEST_LIKED = (3, 5, 10)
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


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model's scores for stocks beside their returns. Arrays are periods by securities.

    Attributes
    ----------
    usable
        The stock has a score and a return, in a period whose scores differ.
    stated
        The normal scores of the answers. 0 where not usable.
    opinions
        The same, less the model's fixed tastes.
    returns
        The normal scores of the whole returns, less the mean of those that are usable. 0 where not usable.
    specific
        Each score's agreement with the specific return; see `agreement`. All NaN in a quick survey, whose stocks were
        chosen by their whole returns.
    """

    outcomes: Outcomes
    usable: np.ndarray
    stated: np.ndarray
    opinions: np.ndarray
    returns: np.ndarray
    specific: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return self.usable.sum(axis=1)

    def correlations(self, opinions: np.ndarray | None = None) -> np.ndarray:
        """Each period's IC with whole returns, or the part of it that is due to a part of the opinions."""
        products = (self.opinions if opinions is None else opinions) * self.returns
        return row_means(np.where(self.usable, products, np.nan)) / math.sqrt(self.variance_of_returns)

    def among_all_members(self, ic: Estimate) -> Estimate:
        """Thorndike's correction: a correlation is larger among the best and worst stocks than among all."""
        variance = self.variance_of_returns
        return ic.times(1 / math.sqrt(max(variance + ic.value**2 * (1 - variance), 1e-9)))

    def industry_means(self, values: np.ndarray) -> np.ndarray:
        """Periods by industries."""
        return values @ self.outcomes.industry / np.maximum(self.usable @ self.outcomes.industry, 1)

    @cached_property
    def variance_of_returns(self) -> float:
        """1 for all members, and more for the best and worst alone."""
        return float((self.returns**2).sum() / max(self.usable.sum(), 1)) or 1.0


def compare(answers: Answers) -> Comparison:
    outcomes = outcomes_of(answers.survey)
    usable = np.isfinite(agreement(answers.scores, outcomes.whole))
    stated = np.nan_to_num(normal_scores(np.where(usable, answers.scores, np.nan)))
    opinions = _net_of_tastes(stated, usable, outcomes)
    specific = np.full(usable.shape, np.nan) if answers.survey.quick else agreement(answers.scores, outcomes.standing)
    return Comparison(outcomes, usable, stated, opinions, centred(outcomes.whole, usable), specific)


def _net_of_tastes(values: np.ndarray, usable: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """Liking past winners or quiet stocks pays in some windows and is no memory.

    One slope for each taste serves all periods, so knowing in which months a style won is left in.
    """
    net = values.copy()
    tastes = outcomes.tastes[: usable.sum() // _ANSWERS_PER_TASTE]
    if tastes:
        liked = np.column_stack([centred(taste, usable)[usable] for taste in tastes])
        slopes = np.linalg.lstsq(liked.T @ liked, liked.T @ values[usable], rcond=1e-10)[0]
        net[usable] -= liked @ slopes
    return net


def run_tests(answers: Answers, comparison: Comparison) -> tuple[RecallTest, ...]:
    """Those that the answers allow, under a weighted Bonferroni correction."""
    survey = answers.survey
    large = np.where(comparison.outcomes.large, answers.scores, np.nan)
    history = say("The market's direction, over all the history at hand")
    of_industries = _industry_test(comparison)
    tests = [
        _mean_test("stocks", say("All stocks, net of industry and styles"), row_means(comparison.specific)),
        _whole_test(comparison),
        of_industries,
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
    shares = QUICK_SHARES if survey.quick else SHARES
    if of_industries:
        shares = leaning_to_industries(shares, comparison)
    return tuple(
        test._replace(p=min(test.p / shares[test.name], 1.0)) for test in tests if test and test.name in shares
    )


def leaning_to_industries(usual: dict[str, float], comparison: Comparison) -> dict[str, float]:
    """Opinions that go by industry move some of the share of `whole` to `industries`.

    That looks at the scores and not at whether they were right, so the correction still holds.
    """
    together = usual["whole"] + usual["industries"]
    industries = max(usual["industries"], together * min(_industry_reliability(comparison), _MOST_FOR_INDUSTRIES))
    return usual | {"industries": industries, "whole": together - industries}


def _industry_reliability(comparison: Comparison) -> float:
    """The share of the variance of the industries' mean opinions that is more than noise: 1 - 1/F, from an ANOVA."""
    classified = comparison.usable & comparison.outcomes.industry.any(axis=1)
    opinions = centred(comparison.opinions, classified)
    sizes = classified @ comparison.outcomes.industry
    between = (sizes * comparison.industry_means(opinions) ** 2).sum()
    within = (opinions**2).sum() - between
    degrees_between = np.count_nonzero(sizes) - classified.any(axis=1).sum()
    degrees_within = classified.sum() - np.count_nonzero(sizes)
    if min(between, degrees_between, degrees_within) <= 0:
        return 0.0
    return float(1 - (within / degrees_within) / (between / degrees_between))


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
    """The t-statistic over periods, against those that come of dealing the opinions to other industries.

    So neither a fixed liking nor a random bet in each period passes more often than chance allows.
    """
    sizes = comparison.usable @ comparison.outcomes.industry
    present = sizes > 0
    kept = np.ix_(present.sum(axis=1) >= FEWEST, present.any(axis=0))
    # Tastes come out of the returns here. Taken out of the opinions, they would tie each one to its own industry's
    # styles, and the opinions as given would have an edge over any other deal.
    net_returns = _net_of_tastes(comparison.returns, comparison.usable, comparison.outcomes)
    # A large industry's mean is the surer one, but it should not outvote all the others: weights go by root size.
    opinions, returns = (
        (centred(comparison.industry_means(values), present) * sizes**0.25)[kept]
        for values in (comparison.stated, net_returns)
    )
    if len(opinions) < FEWEST:
        return None
    as_given = np.arange(opinions.shape[1])
    deals = np.vstack([as_given, np.random.default_rng(0).permuted(np.tile(as_given, (_PERMUTATIONS, 1)), axis=1)])
    products = np.column_stack([opinion[deals] @ actual for opinion, actual in zip(opinions, returns, strict=True)])
    t = products.mean(axis=1) / np.maximum(products.std(axis=1), 1e-9)
    scale = np.sqrt((opinions**2).sum(axis=1).mean() * (returns**2).sum(axis=1).mean())
    mean = estimate_mean(products[0] / max(scale, 1e-9), independent=True)
    return _test_of("industries", say("Industries"), mean)._replace(p=float(np.mean(t >= t[0] - 1e-9)))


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
    drawn = np.column_stack([rng.choice(ranks[thirds == thirds[at]], _PERMUTATIONS) for at in best_liked])
    sums = np.vstack([ranks[best_liked], drawn]).cumsum(axis=1)[:, np.array(_BEST_LIKED) - 1]
    surprise = (sums - sums.mean(axis=0)) / np.maximum(sums.std(axis=0), 1e-12)
    count = _BEST_LIKED[surprise[0].argmax()]
    return WinningFavourites(stocks[best_liked[:count]], float(np.mean(surprise.max(axis=1) >= surprise[0].max())))
