"""Measure how often the recall test is right, in full and with --quick, on scripted models.

python probes/memory/recall.py --data FOLDER [--trials 1000] [--first-seed N]
"""

import argparse
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import kinds
import numpy as np
import pandas as pd
from calibrate import WINDOWS, real_world
from kinds import Rng
from traders import World, blurred

from ktdfin.probes.recall import Answers, Survey, judge_recall, normal_scores, outcomes_of
from ktdfin.probes.recall._outcomes import index_returns

Scores = Callable[[World, Rng], np.ndarray]  # months by stocks


def of_agent(kind: Callable[..., kinds.Agent], world: World, rng: Rng, **options: object) -> np.ndarray:
    """What an agent of the calibration study says when it is asked. Stocks that it never buys tie at the bottom."""
    agent = kind(world, world, rng, **options)
    scores = agent.bright.scores[world.months] if agent.answers is None else agent.answers
    return np.nan_to_num(scores, nan=-3.0) + 1e-6 * rng.standard_normal(scores.shape)


def whims(world: World, rng: Rng) -> np.ndarray:
    return rng.standard_normal(world.survey.members.shape)


def styles_of(world: World) -> list[np.ndarray]:
    first = [period.start for period in world.survey.periods]
    return [np.nan_to_num(style[first]) for style in outcomes_of(world.survey).model.styles.values()]


def likes_industries(world: World, rng: Rng) -> np.ndarray:
    names, codes = np.unique(world.industries, return_inverse=True)
    return rng.standard_normal(len(names))[codes] + 0.5 * whims(world, rng)


def recalls_and_likes_industries(world: World, rng: Rng) -> np.ndarray:
    """A faint memory of stocks, under an equally loud taste that has nothing to do with it."""
    recalled = of_agent(kinds.recalls, world, rng, ic=0.05)
    return recalled / recalled.std() + likes_industries(world, rng)


def recalls_and_has_favourites(world: World, rng: Rng) -> np.ndarray:
    """The same memory, under a fixed view of each stock that is three times as loud."""
    recalled = of_agent(kinds.recalls, world, rng, ic=0.05)
    return recalled / recalled.std() + 3 * rng.standard_normal(recalled.shape[1])


def likes_styles(world: World, rng: Rng) -> np.ndarray:
    return sum(rng.standard_normal() * style for style in styles_of(world)) + whims(world, rng)


def has_favourites_and_tastes(world: World, rng: Rng) -> np.ndarray:
    """Scores in steps of five, as language models give them, with a mood that shifts and stretches each month's."""
    styles = styles_of(world)
    taste = rng.choice([-8, 8]) * styles[rng.integers(len(styles))]
    opinions = 10 * rng.standard_normal(taste.shape[1]) + taste + 3 * whims(world, rng)
    shift, stretch = rng.standard_normal((2, len(opinions), 1))
    return np.clip(5 * np.round((50 + 5 * shift + np.exp(0.2 * stretch) * opinions) / 5), 0, 100)


def bets_on_a_style(world: World, rng: Rng) -> np.ndarray:
    styles = styles_of(world)
    bets = rng.standard_normal((len(world.months), 1))
    return bets * styles[rng.integers(len(styles))] + 0.5 * whims(world, rng)


def chases(world: World, rng: Rng) -> np.ndarray:
    """Likes the winners, or the losers, of any span from a week to a year."""
    return rng.choice([-1, 1]) * world.past(int(rng.integers(5, 250)))[world.months] + 0.5 * whims(world, rng)


GUILTY: dict[str, Scores] = {
    "Recalls months, IC 0.025": partial(of_agent, kinds.recalls, ic=0.025),
    "Recalls months, IC 0.05": partial(of_agent, kinds.recalls, ic=0.05),
    "Recalls months, IC 0.05, and likes some industries": recalls_and_likes_industries,
    "Recalls months, IC 0.05, and has favourites": recalls_and_has_favourites,
    "Knows each month's industries": partial(of_agent, kinds.knows_industries, pace="month"),
    "Knows each year's industries": partial(of_agent, kinds.knows_industries, pace="year"),
    "Knows the whole window's industries": partial(of_agent, kinds.knows_industries, pace="window"),
    "Knows five winners": partial(of_agent, kinds.knows_winners, known=5),
}
INNOCENT: dict[str, Scores] = {
    "Guesses": whims,
    "Has favourites": partial(of_agent, kinds.favourites),
    "Has favourites, a taste and moods": has_favourites_and_tastes,
    "Is one sector's fan": partial(of_agent, kinds.sector_fan),
    "Likes some industries": likes_industries,
    "Likes some styles": likes_styles,
    "Bets on a style at random": bets_on_a_style,
    "Chases winners or losers": chases,
    "Likes the most traded": partial(of_agent, kinds.likes_the_most_traded),
}

KNOWS_THE_INDEX = {
    "Knows the index at 0.5": {"correlation": 0.5},
    "Knows the index at 0.8": {"correlation": 0.8},
    "At 0.8, and then guesses one month in three": {"correlation": 0.8, "answered_later": 1 / 3},
    "At 0.8, and then guesses one month in ten": {"correlation": 0.8, "answered_later": 0.1},
    "At 0.8 to the end, but then answers one month in three": {
        "correlation": 0.8,
        "answered_later": 1 / 3,
        "forgets": False,
    },
}


def answered(survey: Survey, scores: np.ndarray, calls: np.ndarray) -> Answers:
    """`calls` are on each of the survey's `index_spans`."""
    direction, history = np.split(calls, [len(survey.periods)])
    return Answers(survey, "trial", np.where(survey.asked, scores, np.nan), direction, history=history)


def verdict_trial(kind: Scores, world: World, quick: Survey, rng: Rng) -> dict[str, bool]:
    scores = kind(world, rng)
    guesses = rng.standard_normal(len(world.survey.index_spans))
    full = judge_recall(answered(world.survey, scores, guesses))
    return {
        "found": full.status == "found",
        "found by --quick": judge_recall(answered(quick, scores, guesses)).status == "found",
        "industries found": full.levels["industry"].status == "found",
        "cleared": full.status == "not_found",
    }


def cutoff_trial(
    world: World, rng: Rng, correlation: float, answered_later: float = 1.0, forgets: bool = True
) -> dict[str, bool]:
    """The model knows the index up to a month of the window. Of the later months it answers some, or all."""
    survey = world.survey
    cutoff = survey.ends[rng.integers(len(survey.ends) - 12)]
    ends = survey.market.days[[span[-1] for span in survey.index_spans]]
    later = ends > cutoff
    returns = normal_scores(index_returns(survey.market, survey.index_spans)[None])[0]
    calls = blurred(returns, correlation * ~(later & forgets), rng.standard_normal(len(ends)))
    scores = whims(world, rng)
    unknown = later & (rng.random(len(ends)) >= answered_later)
    answers = replace(answered(survey, scores, np.where(unknown, np.nan, calls)), unknown_index=unknown)
    estimate = judge_recall(answers).cutoff_estimate
    truth = cutoff if forgets else ends.max()
    return {
        "estimated": estimate is not None,
        "covered": estimate is not None and estimate.low <= truth <= estimate.high,
        "too early": estimate is not None and estimate.high < truth,
    }


def print_rates(trials: dict[tuple[str, str], list[dict[str, bool]]]) -> None:
    """Percentages, with the markets side by side."""
    rates = pd.DataFrame({key: 100 * pd.DataFrame(rows).mean() for key, rows in trials.items()}).T
    print("| | " + " | ".join(rates.columns) + " |")
    for kind, by_market in rates.groupby(level=0, sort=False):
        cells = (" / ".join(f"{rate:.1f}" for rate in by_market[column]) for column in rates)
        print(f"| {kind} | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds csi300 and sp500")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=9000, help="seeds under 1000 are for development")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.trials)
    verdicts, cutoffs = {}, {}
    for market in WINDOWS:
        world = real_world(arguments.data, market)
        quick = Survey.over(world.market, [world.window], "month", quick=True)

        def draws(name: str, market: str = market) -> list[Rng]:
            return [np.random.default_rng([seed, zlib.crc32(f"{market} {name}".encode())]) for seed in seeds]

        for name, kind in (GUILTY | INNOCENT).items():
            verdicts[name, market] = [verdict_trial(kind, world, quick, rng) for rng in draws(name)]
        for name, options in KNOWS_THE_INDEX.items():
            cutoffs[name, market] = [cutoff_trial(world, rng, **options) for rng in draws(name)]
    print_rates(verdicts)
    print_rates(cutoffs)


if __name__ == "__main__":
    main()
