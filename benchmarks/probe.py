"""The default probe (200 items, five attackers, the channel table, the report): time and peak memory.

The peer is the obvious way to do one attacker's share of it: finding each item's returns in the whole history with
SciPy's FFT convolution. Exits with 1 if the probe takes over 30 seconds of CPU time or 2 GB. It needs Linux or macOS,
for the peak memory.

    python benchmarks/probe.py [MARKET]
"""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from scipy.signal import fftconvolve

from ktdfin import load_market
from ktdfin.market import parse_windows
from ktdfin.probes import Design, draw_cases, load_attackers

MAX_SECONDS, MAX_GB, COMPARED = 30.0, 2.0, 200


def whole_command(source: str) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU time, and peak gigabytes."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command = [sys.executable, "-m", "ktdfin", "probe", "--market", source, "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def searches(source: str) -> dict[str, tuple[float, int]]:
    """CPU seconds and first guesses right, for `lookup` and for the peer."""
    market = load_market(source)
    design = Design(tuple(parse_windows(["short"], market)), COMPARED)
    cases, start = draw_cases(market, design), time.process_time()
    [lookup] = load_attackers(["lookup"], market, design)
    ours = sum(lookup.answer(case).stocks[0] == case.symbol for case in cases)
    middle, theirs = time.process_time(), 0
    returns = np.nan_to_num(np.log1p(market.returns)).T
    energy = fftconvolve(returns**2, np.ones((1, design.lookback - 1)), "valid", axes=1)
    for case in cases:
        shown = np.diff(np.log(case.item.snapshot["bars"]["close"]))
        shown = np.r_[np.zeros(design.lookback - 1 - len(shown)), shown]
        distance = energy - 2 * fftconvolve(returns, shown[None, ::-1], "valid", axes=1)
        theirs += market.symbols[distance.min(axis=1).argmin()] == case.symbol
    return {"lookup": (middle - start, ours), "FFT search": (time.process_time() - middle, theirs)}


if __name__ == "__main__":
    name = sys.argv[1] if sys.argv[1:] else "simulated"
    clock, cpu, peak = whole_command(name)
    timed = searches(name)
    for who, (taken, right) in timed.items():
        print(f"{who}: {taken:.2f} s, {right} of {COMPARED} right")
    peer = timed["FFT search"][0]
    print(f"lookup takes {timed['lookup'][0] / peer:.2f}x the FFT search")
    print(f"ktdfin probe: {clock:.1f} s, {cpu:.1f} s of CPU ({cpu / peer:.1f}x the FFT search), {peak:.2f} GB")
    sys.exit(cpu > MAX_SECONDS or peak > MAX_GB)
