"""Making a twin against loading its market, and auditing a run with its twins against auditing it alone.

Each is timed in processor seconds.
"""

import argparse
import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

from _timing import best

import ktdfin

timed = partial(best, clock=time.process_time)
RUNS = (
    ("one stock, 13 weeks", 1, "2025-01-02:2025-04-09"),
    ("five stocks, half a year", 5, "2025-01-06:2025-06-16"),
    ("the index", None, "long"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", nargs="?", default="simulated")
    source = parser.parse_args().market
    loading = timed(lambda: ktdfin.load_market(source))
    print(f"loading: {loading:.2f} s")
    for title, stocks, window in RUNS:
        with tempfile.TemporaryDirectory() as name:
            measure(title, source, stocks, window, Path(name), loading)


def measure(title: str, source: str, stocks: int | None, window: str, folder: Path, loading: float) -> None:
    market = ktdfin.load_market(source)
    options = {"agent": "random", "universe": stocks, "window": window, "mask": "bright", "progress": False}
    ktdfin.run(market, **options, out=folder / "alone")
    result = ktdfin.run(market, **options, twins=16 if stocks else 4, out=folder / "twins")
    listed = result.backtests[0].backtest.universe
    seeds = itertools.count(100)  # A market keeps its latest twins.
    making = timed(lambda: ktdfin.shuffle(market, twin=True, universe=listed, window=window, seed=next(seeds)))
    alone, with_twins = (timed(lambda run=run: ktdfin.audit(folder / run)) for run in ("alone", "twins"))
    print(f"{title}: making a twin {making:.3f} s, {making / loading:.2f}x loading")
    print(f"  auditing alone {alone:.2f} s; with {len(result.backtests) - 1} twins {with_twins / alone:.1f}x")


if __name__ == "__main__":
    main()
