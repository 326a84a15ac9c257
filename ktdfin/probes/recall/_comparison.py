"""A model's scores and the stocks' returns, on one scale and with its tilts taken out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ktdfin.probes.recall._outcomes import Outcomes, outcomes_of
from ktdfin.probes.recall._ranks import agreement, centred, normal_scores, row_means
from ktdfin.probes.recall._survey import Answers
from ktdfin.stats import Estimate

_ANSWERS_PER_TRAIT = 30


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
