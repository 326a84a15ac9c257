"""Where a model's recall ends, from where its answers stop being right and from where it stops giving them.

Each sign is a change point. Recall holds at some strength, fades over up to a year, and is gone after the cutoff.
The estimate and its interval are the mode and the central 95% of the cutoff's posterior, from a flat prior.
"""

import math
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np

from ktdfin.attribution import estimate_mean
from ktdfin.probes.recall._comparison import Comparison
from ktdfin.probes.recall._outcomes import index_returns
from ktdfin.probes.recall._ranks import FEWEST, correlation_p, normal_scores
from ktdfin.probes.recall._survey import Answers

_FADES = (0, 91, 182, 365)  # days
_CORRELATIONS = (0.15, 0.3, 0.45, 0.6, 0.75, 0.9)  # of calls on the index with its returns
_ANSWERED_BEFORE = (0.35, 0.5, 0.7, 0.85, 0.95, 0.99)
_ANSWERED_AFTER = (0.01, 0.1)
_FEW_ANSWERS = 0.25  # A model that goes on answering more than this share may only have grown more careful.
_FEWEST_BEFORE = 3  # periods, to show that it once answered more
_STILL_RIGHT_LEVEL = 0.01
_MOST_CANDIDATES = 260
_LEAST_ODDS = 5.0  # for an end, against recall throughout
_YEAR = np.timedelta64(365, "D")

# Takes the share of the recall that is left, as candidate cutoffs by periods. Gives, for each strength that the recall
# may have had, the log-likelihood of each candidate.
Likelihood = Callable[[np.ndarray], Iterable[np.ndarray]]


class Cutoff(NamedTuple):
    """The last day that a model recalls, with its 95% interval, and the sign that places it."""

    day: np.datetime64
    low: np.datetime64
    high: np.datetime64
    basis: Literal["accuracy", "abstentions"]


class _Posterior(NamedTuple):
    """`odds` are those of an end inside the data against none."""

    days: np.ndarray
    weights: np.ndarray
    odds: float

    def quantile(self, share: float, up_to: np.datetime64 | None = None) -> np.datetime64:
        weights = self.weights if up_to is None else self.weights * (self.days <= up_to)
        return self.days[np.searchsorted(weights.cumsum(), share * weights.sum())]

    def cutoff(self, basis: Literal["accuracy", "abstentions"]) -> Cutoff | None:
        if self.odds < _LEAST_ODDS:
            return None
        day = self.days[self.weights.argmax()]
        return Cutoff(day, min(self.quantile(0.025), day), max(self.quantile(0.975), day), basis)


class _Accuracy(NamedTuple):
    """The last days of the periods that were answered, and how well a recall fits those answers."""

    ends: np.ndarray
    likelihood: Likelihood

    def log_odds_of_guessing(self, after: np.datetime64) -> float:
        """That the later answers are guesses, against their being as right as the earlier ones."""
        from scipy.special import logsumexp

        left = np.array([self.ends <= after, np.ones(len(self.ends))])
        ended, throughout = logsumexp(list(self.likelihood(left)), axis=0)
        return float(ended - throughout)


def estimate_cutoff(
    answers: Answers, comparison: Comparison, recalls_index: bool, recalls_stocks: bool
) -> Cutoff | None:
    """The later of the ends that the answers about the index and about stocks show, or None if recall shows no end."""
    survey = answers.survey
    of_index = index_cutoff(
        survey.market.days[[span[-1] for span in survey.index_spans]],
        answers.index_scores,
        index_returns(survey.market, survey.index_spans),
        _unknown_share(answers.unknown_index, np.isfinite(answers.index_scores)),
        recalls_index,
    )
    if recalls_index and of_index is None:
        return None

    # Giving every stock the same score is a way of saying "unknown".
    scored = np.isfinite(answers.scores).sum(axis=1)
    alike = np.where((comparison.counts == 0) & (scored >= FEWEST), scored, 0)
    unknown = alike if answers.unknown_stocks is None else alike + answers.unknown_stocks
    correlations = comparison.correlations()
    of_stocks = _stock_cutoff(survey.ends, correlations, _unknown_share(unknown, scored - alike), recalls_stocks)

    cutoff = max(filter(None, (of_index, of_stocks)), key=lambda found: found.day, default=None)
    if cutoff and estimate_mean(correlations[survey.starts > cutoff.high], independent=True).low > 0:
        return None  # It still knows the stocks after that.
    return cutoff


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

    cutoff = _from_both_signs(_Accuracy(ends[paired], likelihood) if recalls else None, ends, abstained)
    if cutoff:
        later = ends > cutoff.high
        _, p, _ = correlation_p(scores[later], returns[later])
        if p < _STILL_RIGHT_LEVEL:
            return None  # It still knows the index after that, if less well.
    return cutoff


def _stock_cutoff(ends: np.ndarray, correlations: np.ndarray, abstained: np.ndarray, recalls: bool) -> Cutoff | None:
    """The same from each period's IC for stocks."""
    known = np.isfinite(correlations)
    ics = correlations[known]

    def likelihood(left: np.ndarray) -> Iterable[np.ndarray]:
        # The noise has an unknown size, which is integrated out.
        for strength in np.linspace(0.05, 1, 20) * np.abs(ics).max():
            yield -0.5 * len(ics) * np.log(((ics - strength * left) ** 2).sum(axis=1) + 1e-12)

    return _from_both_signs(_Accuracy(ends[known], likelihood) if recalls else None, ends, abstained)


def _from_both_signs(answers: _Accuracy | None, ends: np.ndarray, abstained: np.ndarray) -> Cutoff | None:
    accuracy = _posterior(answers.ends, answers.likelihood) if answers else None
    by_accuracy = accuracy.cutoff("accuracy") if accuracy else None
    by_abstentions = _end_of_answers(ends, abstained)
    if by_abstentions is None or _recalls_on(by_abstentions, answers, ends, abstained):
        return by_accuracy
    if by_accuracy and by_accuracy.high < by_abstentions.low - _YEAR // 2:
        return by_accuracy  # It goes on answering long after it stops being right.
    if accuracy is None:
        return by_abstentions
    # Its last answers may be guesses already, so the interval reaches back as far as their accuracy allows.
    still_right = max(accuracy.quantile(0.025, by_abstentions.high), by_abstentions.day - _YEAR)
    return by_abstentions._replace(low=min(by_abstentions.low, still_right))


def _recalls_on(drop: Cutoff, answers: _Accuracy | None, ends: np.ndarray, abstained: np.ndarray) -> bool:
    """A drop to few answers is an end unless those prove right. A lesser drop is none unless they prove guesses."""
    answered_later = 1 - abstained[np.isfinite(abstained) & (ends > drop.day)]
    guessing = answers.log_odds_of_guessing(drop.high) if answers else 0.0
    if answered_later.sum() <= _FEW_ANSWERS * len(answered_later):
        return guessing < -math.log(_LEAST_ODDS)
    return guessing < math.log(_LEAST_ODDS)


def _end_of_answers(ends: np.ndarray, abstained: np.ndarray) -> Cutoff | None:
    known = np.isfinite(abstained)
    silent = abstained[known]
    if not silent.any() or (silent == 1).all():
        return None

    def likelihood(left: np.ndarray) -> Iterable[np.ndarray]:
        for before in _ANSWERED_BEFORE:
            for after in _ANSWERED_AFTER:
                answers = after + (before - after) * left
                yield np.log(answers) @ (1 - silent) + np.log(1 - answers) @ silent

    posterior = _posterior(ends[known], likelihood)
    cutoff = posterior.cutoff("abstentions") if posterior else None
    if cutoff is None:
        return None
    # A model that seldom answers anything also fits an end, at the very start.
    before = ends[known] <= cutoff.day
    if before.sum() < _FEWEST_BEFORE or silent[before].mean() >= silent.mean():
        return None
    return cutoff


def _posterior(ends: np.ndarray, likelihood: Likelihood) -> _Posterior | None:
    from scipy.special import logsumexp

    if len(ends) < FEWEST:
        return None
    days = np.unique(ends)
    days = days[np.linspace(0, len(days) - 1, min(len(days), _MOST_CANDIDATES)).round().astype(int)]
    days_left = (days[:, None] - ends).astype("timedelta64[D]").astype(float)
    step = np.median(np.diff(days)).astype("timedelta64[D]").astype(float)
    fits = [
        fit
        for fade in _FADES
        for fit in likelihood(np.where(days_left >= 0, np.minimum((days_left + step) / (fade + step), 1), 0))
    ]
    by_day = logsumexp(fits, axis=0) - np.log(len(_FADES))
    throughout = logsumexp(list(likelihood(np.ones((1, len(ends))))))
    # The odds are those of the best-supported stretch of a year, so that a long history does not dilute them.
    log_odds = logsumexp(by_day[:-1]) - np.log(min(len(days) - 1, 365 / step)) - throughout
    return _Posterior(days, np.exp(by_day - by_day.max()), float(np.exp(min(log_odds, 700))))


def _unknown_share(unknown: np.ndarray | None, scored: np.ndarray) -> np.ndarray:
    """Of each period's readable answers, or NaN where there are none."""
    unknown = np.zeros(len(scored)) if unknown is None else unknown.astype(float)
    readable = unknown + scored
    return unknown / np.where(readable > 0, readable, np.nan)
