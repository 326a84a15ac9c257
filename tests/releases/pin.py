"""Store what a release writes, for `test_releases.py` to open with every later one.

Run it once for each release, with that release's code first on the path:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE:tests python tests/releases/pin.py NAME

The folder keeps the commands that made it, so this script can change with the product. `.ci/doc_examples.py` adds the
release's examples.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from market.sites.server import Sites
from market.test_fetch import CODES, PAIR, bars, stock
from releases.jobs import DATE_PATTERN, FETCHED, ask, commands_in, record_a_call, script
from support.server import ScriptedModel, error

import ktdfin
from ktdfin.market import simulate_market

MODEL = "openai/scripted --api-base {url} --price 1,1"
WEEK = "--market bars.csv --window 2024-06-03:2024-06-07"
# Over 63 days after a long history, so that the lag of a shuffled market shows which release drew it.
MONTHS = "--market history.csv --window 2024-03-01:2024-06-07"
FINISHED = f"""\
ktdfin run {WEEK} --model {MODEL} --mask bright,blinded,shuffled --out run
ktdfin recall --market bars.csv --window 2024-04-15:2024-06-07 --model {MODEL} --out recall
ktdfin probe {WEEK} --attacker {MODEL} --items 4 --out probe
ktdfin replay bright-recording --market bars.csv --upstream {{url}} --price 1,1 --calls 12 --out replay
ktdfin shuffle {MONTHS} --out shuffle
ktdfin audit --arm shuffled=weights.csv,shuffle --out shuffle-audit
"""
STOPPED = f"ktdfin run {MONTHS} --model {MODEL} --mask shuffled --out stopped-run\n"
CORRECTED = f"ktdfin probe --market marked --mask date-blind --attacker {MODEL} --items 8 --out marked-probe\n"
# Later releases show these otherwise: two funds of growth stocks, and a stock under special treatment.
MARKED = {
    "SH588000": "甲基金",
    "SZ159915": "乙基金",
    "SH609991": "*ST丙丁",
    "SZ000994": "戊己实业",
    "SZ309995": "庚辛科技",
}
CALLS_BEFORE_THE_STOP = 3


def write_bars(path, members, start):
    market = simulate_market(members=members, start=start, end="2024-06-07")
    market.to_frame().drop(columns=["market_value", "amount"]).to_csv(path, index=False)
    return market


def run_commands(path, url, exit_code=0):
    for arguments in commands_in(path, url):
        finished = subprocess.run([sys.executable, "-m", "ktdfin", *arguments], cwd=path.parent)
        assert finished.returncode == exit_code, arguments


def record_weekly_picks(folder, market, url):
    with ktdfin.proxy(None, url, mask="bright", out=folder / "bright-recording", date_pattern=DATE_PATTERN) as proxy:
        for day in market.days[1:61:5]:
            ask(proxy, f"Today is {day} and the market is open. Buy one of {market.symbols[0]} and {market.symbols[1]}")


def run_out_of_money(folder):
    calls = itertools.count()

    def until_the_money_ends(body):
        return script(body) if next(calls) < CALLS_BEFORE_THE_STOP else error(402, "Insufficient Balance")

    (folder / "stopped.txt").write_text(STOPPED, "utf-8")
    with ScriptedModel(until_the_money_ends) as server:
        run_commands(folder / "stopped.txt", server.url, exit_code=3)


def probe_what_was_corrected(folder):
    market = simulate_market(members=len(MARKED), start="2024-05-06", end="2024-06-07")
    bars = market.to_frame().drop(columns=["market_value", "amount"])
    bars["symbol"] = bars["symbol"].map(dict(zip(market.symbols, MARKED, strict=False)))
    bars["is_st"] = (bars["symbol"] == "SH609991").astype(int)
    (folder / "marked").mkdir()
    bars.dropna(subset="symbol").to_csv(folder / "marked" / "bars.csv", index=False)
    names = "".join(f"{symbol},{name}\n" for symbol, name in MARKED.items())
    (folder / "marked" / "securities.csv").write_text(f"symbol,name\n{names}", "utf-8")
    (folder / "corrected.txt").write_text(CORRECTED, "utf-8")
    with ScriptedModel(reads_the_ticker) as server:
        run_commands(folder / "corrected.txt", server.url)


def reads_the_ticker(body):
    return json.dumps({"tickers": re.findall(r"Which security is (\w+)", body["messages"][-1]["content"])})


def fetch_from_stand_in_sites(cache):
    sites = Sites()
    sites.reset({code: stock(seed) for seed, code in enumerate(CODES)}, {"sh000300": bars(99, level=3000)})
    os.environ.update(sites.environment, KTDFIN_CACHE=str(cache))
    ktdfin.fetch_data(PAIR, "2024-03-01", "2024-03-29", name=FETCHED, pause=0, progress=False)
    sites.close()


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        market = write_bars(folder / "bars.csv", members=11, start="2024-02-29")
        first, second = write_bars(folder / "history.csv", members=5, start="2023-05-04").symbols[:2]
        weights = f"date,{first},{second}\n2024-03-01,0.6,0.3\n2024-04-15,0.2,0.7\n2024-06-06,0,0\n"
        (folder / "weights.csv").write_text(weights, "utf-8")
        (folder / "finished.txt").write_text(FINISHED, "utf-8")
        with ScriptedModel(script) as server:
            record_a_call(folder, server.url)
            record_weekly_picks(folder, market, server.url)
            run_commands(folder / "finished.txt", server.url)
        run_out_of_money(folder)
        probe_what_was_corrected(folder)
        masked = ktdfin.mask(f"{market.symbols[0]} on 2024-06-04", folder / "bars.csv", key=folder / "key.json")
        (folder / "masked.txt").write_text(masked, "utf-8")
        fetch_from_stand_in_sites(folder / "cache")
        derived = shutil.ignore_patterns("*.html", "*.lock")
        shutil.copytree(folder, Path(__file__).parent / name, ignore=derived, dirs_exist_ok=True)


if __name__ == "__main__":
    main(sys.argv[1])
