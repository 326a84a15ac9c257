"""The speed of `ktdfin audit` on tables: a million trades, and the whole command on a backtest of 548 days.

Each measurement runs in a process of its own, in CPU time. Exits with 1 if a million trades peak above 2 GB, if a trade
costs over 1.5 times what it does in a quarter of the file, or if the command takes over 3 times as long as importing
pandas and statsmodels. It needs Linux or macOS, for the peak memory.

    python benchmarks/large_audit.py [TRADES]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import peak_megabytes
from large_market import apart

import ktdfin.report  # noqa: F401  The first audit would import these three, inside the timings.
from ktdfin import audit, export_trades, load_market, read_backtest

MAX_GB, MAX_GROWTH, MAX_IMPORTS = 2.0, 1.5, 3.0
DAYS = 548


def write_trades(path: Path, count: int) -> None:
    """A broker's file in GBK: purchases at random moments, each sold on the next day."""
    market, random = load_market("simulated"), np.random.default_rng(0)
    cells = np.argwhere(market.traded[-DAYS:-1] & market.traded[1 - DAYS :])
    day, column = cells[random.integers(len(cells), size=count // 2)].T
    day, column = np.r_[day, day + 1] + len(market.days) - DAYS, np.tile(column, 2)
    times = market.times[day] + random.integers(9 * 3600 + 1800, 11 * 3600 + 1800, len(day)).astype("timedelta64[s]")
    trades = {
        "成交时间": times,
        "证券代码": np.array([symbol[2:] for symbol in market.symbols])[column],
        "买卖标志": np.repeat(["证券买入", "证券卖出"], count // 2),
        "成交数量": 200,
        "成交价格": market.close[day, column],
        "手续费": 5.0,
    }
    pd.DataFrame(trades).sort_values("成交时间").to_csv(path, index=False, encoding="gbk")


def measure(path: Path) -> tuple[float, float, float, float]:
    """Seconds for pandas to read the file, to load it and to audit it, and the peak in GB."""
    market, marks = load_market("simulated"), [time.process_time()]
    backtest = read_backtest(path, market)
    marks.append(time.process_time())
    audit(backtest)
    marks.append(time.process_time())
    peak = peak_megabytes() * 2**20
    pd.read_csv(path, encoding="gbk", dtype={"证券代码": str}, parse_dates=["成交时间"])
    return time.process_time() - marks[2], marks[1] - marks[0], marks[2] - marks[1], peak / 1e9


def cpu_time(*arguments: str | Path) -> float:
    """The least of three runs of Python."""
    found = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        found.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(found)


def command_against_imports(folder: Path) -> float:
    """Twenty names, chosen again every five days."""
    market, random = load_market("simulated"), np.random.default_rng(0)
    scores = pd.DataFrame(random.random(market.member.shape) * market.member, market.days, market.symbols)
    weights = (scores.iloc[-DAYS - 1 :: 5].rank(axis=1, ascending=False) <= 20) / 20
    (path,) = export_trades(weights, folder / "trades.csv", market, end=market.days[-1])
    ours = cpu_time("-m", "ktdfin", "audit", path, "--market", "simulated", "--out", folder)
    peer = cpu_time("-c", "import pandas, statsmodels.api")
    print(f"ktdfin audit of {DAYS} days: {ours:.1f} s, {ours / peer:.2f} times the imports (limit {MAX_IMPORTS:g}).")
    return ours / peer


def main() -> int:
    trades, costs = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, []
    with tempfile.TemporaryDirectory() as folder:
        print("   trades  load s  x pandas  audit s  µs a trade  peak GB")
        for count in (trades // 4, trades):
            apart(write_trades, Path(folder, "large.csv"), count)
            peer, load, audited, peak = apart(measure, Path(folder, "large.csv"))
            costs.append(load / count * 1e6)
            print(f"{count:9,} {load:7.1f} {load / peer:9.1f} {audited:8.1f} {costs[-1]:11.1f} {peak:8.2f}", flush=True)
        growth = costs[1] / costs[0]
        print(
            f"Peak {peak:.2f} GB (limit {MAX_GB:g}); a trade costs {growth:.2f} times as much (limit {MAX_GROWTH:g})."
        )
        slowdown = command_against_imports(Path(folder))
    return int(peak > MAX_GB or growth > MAX_GROWTH or slowdown > MAX_IMPORTS)


if __name__ == "__main__":
    sys.exit(main())
