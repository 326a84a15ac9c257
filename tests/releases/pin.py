"""Store what a release writes, for `test_releases.py` to check every later release against.

Run it once for each release, with that release's code first on the path:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE:tests python tests/releases/pin.py NAME
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from market.sites.server import Sites
from market.test_fetch import CODES, PAIR, bars, stock
from releases.jobs import FETCHED, paid_jobs, record_a_call, script
from support.server import ScriptedModel

import ktdfin
from ktdfin.market import simulate_market


def fetch_from_stand_in_sites(cache):
    sites = Sites()
    sites.reset({code: stock(seed) for seed, code in enumerate(CODES)}, {"sh000300": bars(99, level=3000)})
    os.environ.update(sites.environment, KTDFIN_CACHE=str(cache))
    ktdfin.fetch_data(PAIR, "2024-03-01", "2024-03-29", name=FETCHED, pause=0, progress=False)
    sites.close()


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        market = simulate_market(members=11, start="2024-03-01", end="2024-06-07")
        market.to_frame().drop(columns="market_value").to_csv(folder / "bars.csv", index=False)
        with ScriptedModel(script) as server:
            paid_jobs(folder, server.url)
            record_a_call(folder, server.url)
        masked = ktdfin.mask(f"{market.symbols[0]} on 2024-06-04", folder / "bars.csv", key=folder / "key.json")
        (folder / "masked.txt").write_text(masked, "utf-8")
        fetch_from_stand_in_sites(folder / "cache")
        derived = shutil.ignore_patterns("*.html", "*.lock")
        shutil.copytree(folder, Path(__file__).parent / name, ignore=derived)


if __name__ == "__main__":
    main(sys.argv[1])
