"""A model's scores and the stocks' returns on one scale: with its tilts taken out, and then its favourites too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ktdfin.memory.recall._outcomes import Outcomes, outcomes_of
from ktdfin.memory.recall._survey import Answers
from ktdfin.stats import FEWEST, Estimate, agreement, centred, normal_scores, residuals, row_means

_ANSWERS_PER_TRAIT = 30

_LEAST_FORESEEABLE = 0.1  # Below this the changes are nearly the scores themselves, and need no test of their own.
_MOST_FORESEEABLE = 0.999  # Above this the scores are fixed, and their changes only rounding errors.
_STRAY_SHARE = 0.005  # of the scores at either end, which may be no scores at all
_SWEEPS = 20  # over stocks and periods in turn, to tell the effects of one from those of the other
_RECENT_WEIGHT = 0.5  # of a stock's latest value, in its moving average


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
        The same, less the model's fixed tilts to the traits.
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
    opinions = net_of_tilts(stated, usable, outcomes.traits)
    specific = np.full(usable.shape, np.nan) if answers.survey.quick else agreement(answers.scores, outcomes.standing)
    return Comparison(outcomes, usable, stated, opinions, centred(outcomes.whole, usable), specific)


def net_of_tilts(values: np.ndarray, usable: np.ndarray, traits: Sequence[np.ndarray]) -> np.ndarray:
    """Liking past winners or quiet stocks pays in some windows and is no memory.

    One slope for each trait serves all periods, so knowing in which months a style won is left in.
    """
    net = values.copy()
    traits = traits_that_fit(traits, usable)
    if traits:
        liked = np.column_stack([centred(trait, usable)[usable] for trait in traits])
        slopes = np.linalg.lstsq(liked.T @ liked, liked.T @ values[usable], rcond=1e-10)[0]
        net[usable] -= liked @ slopes
    return net


def traits_that_fit(traits: Sequence[np.ndarray], usable: np.ndarray) -> Sequence[np.ndarray]:
    """The first ones, as many as there are answers enough to estimate."""
    return traits[: usable.sum() // _ANSWERS_PER_TRAIT]


def changes_in(answers: Answers, comparison: Comparison) -> Comparison | None:
    """The scores, less what the stock's earlier scores and the model's tilts foretell.

    A stock is never set against its own later scores: a contrarian's are low because of the very return in question.
    """
    usable = comparison.usable
    if not usable.any():
        return None
    scores = _net_of_moving_tilts(_net_of_moods(_without_strays(answers.scores, usable), usable), comparison)
    earlier = np.stack([np.ones(scores.shape), *_earlier(scores, usable)], axis=-1)
    known = usable & np.isfinite(earlier).all(axis=-1)
    known &= known.sum(axis=1, keepdims=True) >= FEWEST + earlier.shape[-1]
    periods = np.flatnonzero(known.any(axis=1))
    if len(periods) < FEWEST:
        return None

    # Each period has slopes of its own, since a model's mood may shift or stretch all its scores.
    changes = np.zeros(scores.shape)
    for at in periods:
        foretold_by, given = earlier[at, known[at]], scores[at, known[at]]
        changes[at, known[at]] = residuals(given, foretold_by)

    # Earlier scores bring the traits of their time with them. Left in, those would be a lasting bet on a style.
    traits = [each for trait in comparison.outcomes.traits for each in (trait, *_earlier(trait, usable))]
    changes = net_of_tilts(changes, known, traits).round(9)

    # The scores began with a variance of 1, so this is an adjusted R².
    degrees_left = known.sum() - len(periods) * earlier.shape[-1] - len(traits_that_fit(traits, known))
    foreseeable = 1 - (changes**2).sum() / degrees_left
    if not _LEAST_FORESEEABLE <= foreseeable <= _MOST_FORESEEABLE:
        return None
    of_changes = compare(replace(answers, scores=np.where(known, changes, np.nan)))
    return of_changes if np.count_nonzero(of_changes.counts) >= FEWEST else None


def _without_strays(scores: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """A year or a ticker given as a score would swamp all the others, so it counts as one at the end of their range."""
    low, high = np.quantile(scores[usable], [_STRAY_SHARE, 1 - _STRAY_SHARE])
    stray = (high > low) & (np.abs(scores - (low + high) / 2) > 2 * (high - low))
    return np.where(stray, np.clip(scores, low, high), scores)


def _net_of_moods(scores: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Less an effect for each period, and with a variance of 1 within periods.

    A period's plain mean would not do: in a quick survey it goes by which stocks were asked about, and so by returns.
    """
    net = np.where(usable, scores, 0)
    for _ in range(_SWEEPS):
        within_stocks = centred(net, usable, axis=0)
        net -= within_stocks - centred(within_stocks, usable)
    return net / np.sqrt((centred(net, usable) ** 2).sum() / usable.sum())


def _net_of_moving_tilts(scores: np.ndarray, comparison: Comparison) -> np.ndarray:
    """The slopes come from how each stock's own score moves, so fixed favourites are not mistaken for a tilt."""
    usable = comparison.usable
    traits = [centred(trait, usable) for trait in traits_that_fit(comparison.outcomes.traits, usable)]
    if not traits:
        return scores
    moves = np.column_stack([centred(trait, usable, axis=0)[usable] for trait in traits])
    slopes = np.linalg.lstsq(moves.T @ moves, moves.T @ scores[usable], rcond=1e-10)[0]
    return scores - np.tensordot(slopes, traits, axes=1)


def _earlier(values: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stock's mean over its earlier usable periods, and its moving average. NaN until it has had one."""
    given = np.where(usable, values, 0)
    counts = usable.cumsum(axis=0) - usable
    mean = (given.cumsum(axis=0) - given) / np.where(counts > 0, counts, np.nan)
    recent = np.full(values.shape, np.nan)
    for at in range(1, len(values)):
        before, latest = recent[at - 1], given[at - 1]
        moved = np.where(np.isnan(before), latest, before + _RECENT_WEIGHT * (latest - before))
        recent[at] = np.where(usable[at - 1], moved, before)
    return mean, recent
