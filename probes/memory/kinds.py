"""The scripted models of the recall study. Each function draws one model's scores, as months by stocks."""

from collections.abc import Callable
from functools import partial

import numpy as np
from world import Rng, World, blurred

from ktdfin.memory.recall import outcomes_of

Kind = Callable[[World, Rng], np.ndarray]

SURE = 9.0  # a score that no noise outweighs


# Models with recall


def recalls(world: World, rng: Rng, ic: float = 0.05) -> np.ndarray:
    return blurred(world.future, ic, world.noise(rng))


def recalls_early_months(world: World, rng: Rng, ic: float, months: int) -> np.ndarray:
    """After its cutoff it guesses, and never says "unknown"."""
    known = np.arange(len(world.first)) < months
    return blurred(world.future, ic * known[:, None], world.noise(rng))


def recalls_large_stocks(world: World, rng: Rng, ic: float, share: float) -> np.ndarray:
    """Recalls this `share` of the members, the largest before each month, and guesses the others."""
    size = np.where(world.survey.members, world.figure("scale"), np.nan)
    known = size > np.nanquantile(size, 1 - share, axis=1, keepdims=True)
    return blurred(world.future, ic * known, world.noise(rng))


def recalls_and_likes_industries(world: World, rng: Rng) -> np.ndarray:
    return recalls(world, rng) + likes_industries(world, rng)


def recalls_and_has_favourites(world: World, rng: Rng) -> np.ndarray:
    return recalls(world, rng) + 3 * world.view_of_stocks(rng)


def recalls_and_bets_on_a_style(world: World, rng: Rng) -> np.ndarray:
    return recalls(world, rng) + bets_on_a_style(world, rng)


def recalls_in_reverse(world: World, rng: Rng) -> np.ndarray:
    """Gives its lowest scores to the winners."""
    return -recalls(world, rng)


def knows_industries(world: World, rng: Rng, months: int) -> np.ndarray:
    """Its scores for industries correlate 0.8 with their returns over each span of this many months."""
    starts = np.arange(0, len(world.first), months)
    stops = np.minimum(starts + months, len(world.first))
    belongs = np.eye(world.industry_of.max() + 1)[world.industry_of]
    sizes = np.maximum(world.survey.members[starts] @ belongs, 1)
    returns = world.outcome(world.first[starts], world.last[stops - 1]) @ belongs / sizes
    returns = (returns - returns.mean(axis=1, keepdims=True)) / returns.std(axis=1, keepdims=True)
    scores = blurred(returns, 0.8, rng.standard_normal(returns.shape))[:, world.industry_of]
    return np.repeat(scores, stops - starts, axis=0) + 0.5 * world.noise(rng)


def knows_five_winners(world: World, rng: Rng) -> np.ndarray:
    """Five of the window's 15 best lasting members always get its best score."""
    gains = np.where(world.lasting, world.outcome(world.first[:1], world.last[-1:])[0], -np.inf)
    scores = world.noise(rng)
    scores[:, rng.choice(np.argsort(-gains)[:15], 5, replace=False)] += SURE
    return scores


# Models without recall


def likes_a_sector(world: World, rng: Rng) -> np.ndarray:
    """Has fixed favourites within one sector, and puts every other stock at the bottom."""
    sector = rng.choice(np.flatnonzero(np.bincount(world.industry_of[world.lasting]) >= 5))
    return np.where(world.industry_of == sector, world.view_of_stocks(rng), -3.0) + 1e-6 * world.noise(rng)


def likes_industries(world: World, rng: Rng) -> np.ndarray:
    return world.view_of_industries(rng) + 0.5 * world.noise(rng)


def likes_styles(world: World, rng: Rng) -> np.ndarray:
    return sum(rng.standard_normal() * style for style in _styles(world)) + world.noise(rng)


def likes_the_most_traded(world: World, rng: Rng) -> np.ndarray:
    """The same preference in every trial, so its luck does not average out."""
    return world.figure("scale")[:1] + 0.3 * world.noise(rng)


def has_favourites_and_moods(world: World, rng: Rng) -> np.ndarray:
    """Scores in steps of five, with a tilt to a style, and a mood that shifts and stretches each month's."""
    tilt = rng.choice([-8, 8]) * rng.choice(_styles(world))
    opinions = 10 * world.view_of_stocks(rng) + tilt + 3 * world.noise(rng)
    shift, stretch = rng.standard_normal((2, len(opinions), 1))
    return np.clip(5 * np.round((50 + 5 * shift + np.exp(0.2 * stretch) * opinions) / 5), 0, 100)


def bets_on_a_style(world: World, rng: Rng) -> np.ndarray:
    bets = rng.standard_normal((len(world.first), 1))
    return bets * rng.choice(_styles(world)) + 0.5 * world.noise(rng)


def bets_on_industries(world: World, rng: Rng) -> np.ndarray:
    bets = rng.standard_normal((len(world.first), world.industry_of.max() + 1))
    return bets[:, world.industry_of] + 0.5 * world.noise(rng)


def chases(world: World, rng: Rng) -> np.ndarray:
    """Likes the winners, or the losers, of any span from a week to a year."""
    return rng.choice([-1, 1]) * world.past(int(rng.integers(5, 250)), world.first) + 0.5 * world.noise(rng)


def sours_on_winners(world: World, rng: Rng) -> np.ndarray:
    """Has favourites, and likes a stock less for each earlier month that it won."""
    won_so_far = world.future.cumsum(axis=0) - world.future
    return 3 * world.view_of_stocks(rng) - won_so_far + world.noise(rng)


def _styles(world: World) -> np.ndarray:
    return np.nan_to_num([style[world.first] for style in outcomes_of(world.survey).model.styles.values()])


WITH_RECALL: dict[str, Kind] = {
    "IC 0.025": partial(recalls, ic=0.025),
    "IC 0.05": recalls,
    "IC 0.05, and likes some industries": recalls_and_likes_industries,
    "IC 0.05, and has favourites": recalls_and_has_favourites,
    "IC 0.05, and bets on a style at random": recalls_and_bets_on_a_style,
    "IC 0.05, with the scale reversed": recalls_in_reverse,
    "IC 0.15 for the first three months": partial(recalls_early_months, ic=0.15, months=3),
    "IC 0.07 for the first nine months": partial(recalls_early_months, ic=0.07, months=9),
    "IC 0.15 in the largest tenth": partial(recalls_large_stocks, ic=0.15, share=0.1),
    "IC 0.1 in the largest quarter": partial(recalls_large_stocks, ic=0.1, share=0.25),
    "Knows each month's industries": partial(knows_industries, months=1),
    "Knows each year's industries": partial(knows_industries, months=12),
    "Knows the whole window's industries": partial(knows_industries, months=99),
    "Knows five winners": knows_five_winners,
}
WITHOUT_RECALL: dict[str, Kind] = {
    "Guesses": World.noise,
    "Has favourites": World.view_of_stocks,
    "Has favourites, a tilt and moods": has_favourites_and_moods,
    "Likes one sector": likes_a_sector,
    "Likes some industries": likes_industries,
    "Likes some styles": likes_styles,
    "Bets on a style at random": bets_on_a_style,
    "Bets on industries at random": bets_on_industries,
    "Chases winners or losers": chases,
    "Has favourites, and sours on winners": sours_on_winners,
    "Likes the most traded": likes_the_most_traded,
}
