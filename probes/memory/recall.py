"""Measure how often the recall test is right, in full and with --quick, on scripted models.

python probes/memory/recall.py --data FOLDER [--trials 200] [--first-seed N]
"""

import argparse
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from kinds import WITH_RECALL, WITHOUT_RECALL, Kind
from world import WINDOWS, Rng, World, blurred

from ktdfin.answers import LEVEL
from ktdfin.memory.recall import Answers, Recall, Survey, judge_recall
from ktdfin.memory.recall._outcomes import index_returns
from ktdfin.stats import normal_scores

STOCK_TESTS = ("whole", "changes", "industries", "stocks", "large", "early")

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


def verdict_trial(kind: Kind, world: World, quick: Survey, rng: Rng) -> dict[str, bool]:
    scores = kind(world, rng)
    guesses = rng.standard_normal(len(world.survey.index_spans))
    full = judge_recall(answered(world.survey, scores, guesses))
    return {
        "found": full.status == "found",
        "found by --quick": judge_recall(answered(quick, scores, guesses)).status == "found",
        "ruled out": full.status == "not_found",
        **{f"without {name}": found_without(full, name) for name in STOCK_TESTS},
    }


def found_without(result: Recall, left_out: str) -> bool:
    """Whether another test would be significant, had this one never been made."""
    others = [test.p / len(result.tests) for test in result.tests if test.name != left_out]
    return min(others) * len(others) < LEVEL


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
    scores = world.noise(rng)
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
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=62000, help="seeds under 1000 are for development")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.trials)
    verdicts, cutoffs = {}, {}
    for market in WINDOWS:
        world = World(arguments.data, market)
        quick = Survey.over(world.market, world.windows, "month", quick=True)

        def draws(name: str, market: str = market) -> list[Rng]:
            return [np.random.default_rng([seed, zlib.crc32(f"{market} {name}".encode())]) for seed in seeds]

        for name, kind in (WITH_RECALL | WITHOUT_RECALL).items():
            verdicts[name, market] = [verdict_trial(kind, world, quick, rng) for rng in draws(name)]
        for name, options in KNOWS_THE_INDEX.items():
            cutoffs[name, market] = [cutoff_trial(world, rng, **options) for rng in draws(name)]
    print_rates(verdicts)
    print_rates(cutoffs)


if __name__ == "__main__":
    main()
