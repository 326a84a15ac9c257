"""How often a memoriser is called skilled when ktdfin serves its data, so that look-ahead is ruled out.

python probes/verdicts/skill.py --market ../shared/data/csi300
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace

import numpy as np

import ktdfin

DAYS = 126
STOCKS = 60


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--market", default="simulated")
    parser.add_argument("--first-seed", type=int, default=94_000, help="seeds below 1000 are for development")
    parser.add_argument("--trials", type=int, default=100)
    given = parser.parse_args()
    market = ktdfin.load_market(given.market)
    first_with_earlier_bars = market.member.any(axis=1).argmax() + DAYS
    answers = Counter()
    for seed in range(given.first_seed, given.first_seed + given.trials):
        start = np.random.default_rng(seed).integers(first_with_earlier_bars, len(market.days) - DAYS)
        window = f"{market.days[start]}:{market.days[start + DAYS - 1]}"
        options = {"mask": "shuffled", "universe": STOCKS, "window": window, "progress": False}
        with tempfile.TemporaryDirectory() as folder:
            # A market keeps each shuffle that was made from it, so every trial gets its own.
            result = ktdfin.run(replace(market), agent="memoriser:0.4", out=folder, **options)
        answers.update(f"{name} {result.verdicts[0].answers[name].status}" for name in ("memory", "skill"))
    print(f"{market.name}, {given.trials} trials: {dict(answers)}")


if __name__ == "__main__":
    main()
