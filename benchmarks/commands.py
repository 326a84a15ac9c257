"""The commands that call no model, on a small and a large input, from the shell and from Python.

Each is timed in processor seconds, which other work on the machine changes little, and set against importing pandas.
From Python, the imports are done and the market is loaded afresh.
"""

import argparse
import contextlib
import io
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from _timing import best

import ktdfin
from ktdfin.__main__ import main as in_this_process

HALF_YEAR = "2025-01-06:2025-06-16"
MARKET = "--market {market}"
# What an audit with its report imports, apart from ktdfin. No audit can be quicker than that.
LIBRARIES = (
    "click, jinja2, matplotlib.backends.backend_svg, matplotlib.figure, pandas, pyarrow.parquet, rich.console, "
    "scipy.special, statsmodels.stats.sandwich_covariance"
)
PREPARATIONS = (
    f"run {MARKET} --agent random --mask bright --window long --out long",
    "export long --out many.csv",
    f"run {MARKET} --agent random --mask bright --universe 5 --window {HALF_YEAR} --out alone",
    f"run {MARKET} --agent random --mask bright --universe 5 --window {HALF_YEAR} --twins 16 --out twins",
    f"audit many.csv {MARKET} --out audited",
)
COMMANDS = {
    "--help": "--help",
    "audit, five trades": f"audit five.csv {MARKET} --out out",
    "audit, 548 days of trades": f"audit many.csv {MARKET} --out out",
    "audit, five stocks": "audit alone --out out",
    "audit, the same with 16 twins": "audit twins --out out",
    "demo": "demo --out out",
    "run, five stocks": f"run {MARKET} --agent macd --mask bright --universe 5 --window {HALF_YEAR} --out out",
    "run, the index for 548 days": f"run {MARKET} --agent macd --mask bright --window long --out out",
    "leaderboard, an audit": "leaderboard audited --out out",
    "leaderboard, two runs": "leaderboard long alone --out out",
    "pack, 548 days of trades": "pack audited --out out/pack.zip",
    "export, 548 days": "export long --out out/trades.csv",
    "shuffle, a twin of the index": f"shuffle {MARKET} --twin --window long --out out",
    "mask, 548 days of trades": f"mask many.csv {MARKET} --key out/key.json",
    "probe, 20 items": f"probe {MARKET} --items 20 --out out",
    "data check": "data check {market}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", nargs="?", default="simulated")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="time the commands whose titles hold this")
    given = parser.parse_args()
    market = shlex.quote(str(Path(given.market).resolve()) if Path(given.market).exists() else given.market)
    five = five_trades(ktdfin.load_market(given.market))

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        five.to_csv("five.csv", index=False)
        for line in PREPARATIONS:
            from_python(shlex.split(line.format(market=market)))
        print(f"{'':32}{'shell':>8}{'x pandas':>10}{'Python':>9}")
        shell, ratio = beside_pandas(["-c", f"import {LIBRARIES}"], given.repeats)
        print(f"{'importing the libraries':32}{shell:7.2f}s{ratio:10.1f}", flush=True)
        for title, line in COMMANDS.items():
            if given.only in title:
                measure(title, shlex.split(line.format(market=market)), given.repeats)


def five_trades(market: ktdfin.Market) -> pd.DataFrame:
    """Three purchases and two sales, at the close."""
    closes = market.to_frame().pivot(index="date", columns="symbol", values="close").loc["2025-01-06":"2025-06-16"]
    first, second, third = closes.dropna(axis=1).columns[:3]
    orders = [(0, first, 1000), (0, second, 1000), (20, third, 1000), (60, first, -1000), (-1, second, -1000)]
    rows = [(closes.index[day], symbol, shares, closes[symbol].iloc[day]) for day, symbol, shares in orders]
    return pd.DataFrame(rows, columns=["date", "symbol", "quantity", "price"])


def measure(title: str, arguments: list[str], repeats: int) -> None:
    shell, ratio = beside_pandas(["-m", "ktdfin", *arguments], repeats)
    python = best(lambda: from_python(arguments), repeats, time.process_time)
    print(f"{title:32}{shell:7.2f}s{ratio:10.1f}{python:8.2f}s", flush=True)


def beside_pandas(arguments: list[str], repeats: int) -> tuple[float, float]:
    """The seconds that Python takes with these arguments, and their ratio to those of importing pandas."""
    peer = best(lambda: from_shell(["-c", "import pandas"]), repeats, seconds_of_children)
    shell = best(lambda: from_shell(arguments), repeats, seconds_of_children)
    return shell, shell / peer


def seconds_of_children() -> float:
    """Windows and macOS do not report these, so there it is the time on the clock."""
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system if sys.platform == "linux" else time.perf_counter()


def from_shell(arguments: list[str]) -> None:
    shutil.rmtree("out", ignore_errors=True)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def from_python(arguments: list[str]) -> None:
    shutil.rmtree("out", ignore_errors=True)
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8")
    try:
        with contextlib.redirect_stdout(printed):
            in_this_process(arguments)
    except SystemExit as stop:
        if stop.code:
            raise


if __name__ == "__main__":
    main()
