"""Where a model's recall ends, from where its answers stop being right and from where it stops giving them.

Recall holds at some strength, fades over up to a year, and is gone after the cutoff. Both signs go into one posterior
for that day, from a flat prior. The estimate and its interval are its mode and its central 95%.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ktdfin.memory.recall._comparison import Comparison
from ktdfin.memory.recall._outcomes import index_returns
from ktdfin.memory.recall._survey import Answers
from ktdfin.stats import FEWEST, normal_scores, rank_correlation

_FADES = np.array([0, 91, 182, 365], "timedelta64[D]")
_CORRELATIONS = (0.15, 0.3, 0.45, 0.6, 0.75, 0.9)  # of calls on the index with its returns

# The shares of the questions that a model may answer, each as likely as the next.
_ANSWERED_BEFORE = (0.35, 0.5, 0.7, 0.85, 0.95, 0.99)
_ANSWERED_AFTER = (0.005, 0.01, 0.03, 0.1, 0.35)
_ANSWERED_CAREFULLY = (0.1, 0.2, 0.35, 0.5, 0.7, 0.85)
_ANSWERED_STEADILY = (0.01, 0.03, 0.1, 0.2, *_ANSWERED_BEFORE)
_CAREFUL_ODDS = 0.25  # Real models far more often stop answering than merely answer less.

_FEWEST_BEFORE = 3  # answered periods: a model that seldom answers anything also fits an end at the very start

_STILL_RIGHT_LEVEL = 0.01
_MOST_CANDIDATES = 260
_LEAST_ODDS = 5.0  # for an end, against recall throughout
_YEAR = np.timedelta64(365, "D")

# Takes the share of the recall that is left, as candidate cutoffs by periods. Gives, for each strength that the recall
# may have had, the log-likelihood of each candidate.
Likelihood = Callable[[np.ndarray], Iterable[np.ndarray]]

Basis = Literal["accuracy", "abstentions"]


class Cutoff(NamedTuple):
    """The last day that a model recalls, with its 95% interval, and the sign that places it."""

    day: np.datetime64
    low: np.datetime64
    high: np.datetime64
    basis: Basis


class _Fit(NamedTuple):
    """Log-likelihoods: if the recall ends on each candidate day, and if it has no end."""

    ends_on: np.ndarray
    no_end: float


def end_of_index_recall(answers: Answers, recalls: bool, right_in_window: bool) -> Cutoff | None:
    """The flags say whether the calls on the index show recall, and whether those in the window beat chance."""
    survey = answers.survey
    scores = answers.index_scores
    abstained = _unknown_share(answers.unknown_index, np.isfinite(scores))
    if survey.unit != "month" and recalls and not right_in_window:
        # A model may know months and not single weeks. Those are many, and would place the end where they begin.
        scores[: len(survey.periods)] = abstained[: len(survey.periods)] = np.nan
    ends = survey.market.days[[span[-1] for span in survey.index_spans]]
    returns = index_returns(survey.market, survey.index_spans)
    return index_cutoff(ends, scores, returns, abstained, recalls)


def end_of_stock_recall(answers: Answers, comparison: Comparison, ics: np.ndarray, recalls: bool) -> Cutoff | None:
    """`ics` has each period's IC, or NaN."""
    known = np.isfinite(ics)

    def likelihood(left: np.ndarray) -> Iterable[np.ndarray]:
        # The noise has an unknown size, which is integrated out.
        for strength in np.linspace(0.05, 1, 20) * np.abs(ics[known]).max():
            yield -0.5 * known.sum() * np.log(((ics[known] - strength * left) ** 2).sum(axis=1) + 1e-12)

    # Giving every stock the same score is a way of saying "unknown".
    scored = np.isfinite(answers.scores).sum(axis=1)
    alike = np.where((comparison.counts == 0) & (scored >= FEWEST), scored, 0)
    unknown = alike if answers.unknown_stocks is None else alike + answers.unknown_stocks
    abstained = _unknown_share(unknown, scored - alike)
    return _from_both_signs(answers.survey.ends, known, likelihood if recalls else None, abstained)


def index_cutoff(
    ends: np.ndarray, scores: np.ndarray, returns: np.ndarray, abstained: np.ndarray, recalls: bool
) -> Cutoff | None:
    """From calls on an index, or None if no end shows.

    Parameters
    ----------
    ends
        Each period's last day.
    abstained
        The share of each period's answers that are "unknown", or NaN if there are none to read.
    recalls
        Whether the scores show any recall. Without it, their accuracy has no end to look for.
    """
    paired = np.isfinite(scores) & np.isfinite(returns)
    called, actual = normal_scores(np.array([scores[paired], returns[paired]]))

    def likelihood(left: np.ndarray) -> Iterable[np.ndarray]:
        for correlation in _CORRELATIONS:
            variance = 1 - (correlation * left) ** 2
            yield -0.5 * (np.log(variance) + (called - correlation * left * actual) ** 2 / variance).sum(axis=1)

    cutoff = _from_both_signs(ends, paired, likelihood if recalls else None, abstained)
    if cutoff:
        later = ends > cutoff.high
        still_right = rank_correlation(scores[later], returns[later])
        if still_right and still_right[1] < _STILL_RIGHT_LEVEL:
            return None  # It still knows the index after that, if less well.
    return cutoff


def _from_both_signs(
    ends: np.ndarray, answered: np.ndarray, accuracy: Likelihood | None, abstained: np.ndarray
) -> Cutoff | None:
    """`accuracy` is the likelihood of the periods that were `answered`, or None if those show no recall."""
    from scipy.special import logsumexp

    if np.count_nonzero(answered) < _FEWEST_BEFORE:
        return None
    # Not knowing the distant past says nothing of where the recall ends.
    asked = np.isfinite(abstained) & (ends >= ends[answered | (abstained < 1)].min())
    days = np.unique(ends[(ends >= ends[answered | asked].min()) & (ends <= ends[answered | asked].max())])
    if len(days) < FEWEST:
        return None
    days = days[np.linspace(0, len(days) - 1, min(len(days), _MOST_CANDIDATES)).round().astype(int)]
    silence = _fit_of_abstentions(days, ends[asked], abstained[asked])

    # Without any recall, only its abstentions can show an end.
    by_abstentions = silence.ends_on
    by_accuracy = np.full(len(days), -np.inf)
    no_end = silence.no_end
    if accuracy:
        right_until = _fits(days, ends[answered], accuracy)
        # Its answers may stop with its recall, or go on as guesses: to the end, or to some later day.
        by_abstentions = right_until + silence.ends_on
        by_accuracy = right_until + np.logaddexp(silence.no_end, _after_guessing(days, silence.ends_on))
        no_end += _fit_throughout(ends[answered], accuracy)

    by_day = np.logaddexp(by_abstentions, by_accuracy)
    if _within_the_data(days, by_day) - no_end < math.log(_LEAST_ODDS):
        return None
    best = by_day.argmax()
    if np.count_nonzero(answered & (ends <= days[best])) < _FEWEST_BEFORE:
        return None
    low, high = days[np.searchsorted(np.exp(by_day - logsumexp(by_day)).cumsum(), [0.025, 0.975])]
    basis: Basis = "abstentions" if by_abstentions[best] > by_accuracy[best] else "accuracy"
    return Cutoff(days[best], min(low, days[best]), max(high, days[best]), basis)


def _fit_of_abstentions(days: np.ndarray, ends: np.ndarray, abstained: np.ndarray) -> _Fit:
    """With no end, a model answers at one rate throughout, or grows more careful on some day."""
    if not abstained.any():
        return _Fit(np.full(len(days), -np.inf), 0.0)

    def answering(rates: Sequence[tuple[float, float]]) -> Likelihood:
        def likelihood(left: np.ndarray) -> Iterable[np.ndarray]:
            for before, after in rates:
                answers = after + (before - after) * left
                yield np.log(answers) @ (1 - abstained) + np.log(1 - answers) @ abstained

        return likelihood

    def dropping_to(later_rates: Sequence[float]) -> np.ndarray:
        rates = [(before, after) for before in _ANSWERED_BEFORE for after in later_rates if after < before]
        return _fits(days, ends, answering(rates))

    steady = _fit_throughout(ends, answering([(rate, rate) for rate in _ANSWERED_STEADILY]))
    more_careful = math.log(_CAREFUL_ODDS) + _within_the_data(days, dropping_to(_ANSWERED_CAREFULLY))
    return _Fit(dropping_to(_ANSWERED_AFTER), float(np.logaddexp(steady, more_careful)))


def _after_guessing(days: np.ndarray, stops_on: np.ndarray) -> np.ndarray:
    """For each day, the log-likelihood that the answers go on and stop later. A longer lag is less likely."""
    from scipy.special import logsumexp

    years_later = (days - days[:, None]) / _YEAR
    prior = np.where(years_later > 0, np.exp(-np.abs(years_later)) * (_step(days) / _YEAR), 0)
    with np.errstate(divide="ignore"):
        return logsumexp(stops_on + np.log(prior), axis=1)


def _fits(days: np.ndarray, ends: np.ndarray, likelihood: Likelihood) -> np.ndarray:
    """The log-likelihood of an end on each day, averaged over the strengths and fades that the recall may have had."""
    step = _step(days)
    time_left = days[:, None] - ends
    shares_left = (
        np.where(days[:, None] >= ends, np.minimum((time_left + step) / (fade + step), 1), 0) for fade in _FADES
    )
    return _log_mean([fit for left in shares_left for fit in likelihood(left)])


def _fit_throughout(ends: np.ndarray, likelihood: Likelihood) -> float:
    return float(_log_mean(list(likelihood(np.ones((1, len(ends))))))[0])


def _within_the_data(days: np.ndarray, by_day: np.ndarray) -> float:
    """Of a change before the last day. Each year weighs as much as no change, so a long history does not dilute it."""
    from scipy.special import logsumexp

    return float(logsumexp(by_day[:-1]) - np.log(min(len(days) - 1, _YEAR / _step(days))))


def _log_mean(fits: Sequence[np.ndarray]) -> np.ndarray:
    from scipy.special import logsumexp

    return logsumexp(fits, axis=0) - np.log(len(fits))


def _step(days: np.ndarray) -> np.timedelta64:
    return np.median(np.diff(days))


def _unknown_share(unknown: np.ndarray | None, scored: np.ndarray) -> np.ndarray:
    """Of each period's readable answers, or NaN where there are none."""
    unknown = np.zeros(len(scored)) if unknown is None else unknown.astype(float)
    readable = unknown + scored
    return unknown / np.where(readable > 0, readable, np.nan)
