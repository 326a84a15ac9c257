"""Writing the call browser for 30,000 recorded calls, and opening it in Chromium beside an empty page."""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import best, peak_megabytes

import ktdfin
from ktdfin.report import write_call_browser

STOCKS, DAYS = 60, 250
BARS_IN_A_PROMPT = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the result")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as name:
        measure(keep or Path(name))


def measure(folder: Path) -> None:
    market = ktdfin.load_market("simulated")
    symbols = [symbol for at, symbol in enumerate(market.symbols) if market.member[:, at].all()][:STOCKS]
    days = market.days[market.days >= np.datetime64("2024-06-03")][:DAYS]
    twin = ktdfin.shuffle(market, twin=True, universe=symbols, window=f"{days[0]}:{days[-1]}")
    real = played(market, symbols, days[0], folder / "real")
    other = played(twin.market, list(twin.key.universe), twin.key.start, folder / "twin")

    start = time.process_time()
    audit = ktdfin.audit(
        market=market, arms=[("bright", real, folder / "real"), ("twin", other, twin, folder / "twin")]
    )
    auditing = time.process_time() - start
    write_call_browser(audit, folder)
    writing = time.process_time() - start - auditing
    recorded, written = (megabytes(folder.glob(pattern)) for pattern in ("*/calls.jsonl", "calls-viewer/*"))
    print(f"{2 * STOCKS * DAYS:,} calls, {recorded:.0f} MB recorded: audited in {auditing:.0f} s")
    print(f"the browser: {written:.0f} MB, written in {writing:.0f} s; peak {peak_megabytes():.0f} MB")

    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser:
        address = f"{(folder / 'calls.html').resolve().as_uri()}#date={days[200]}&stock={symbols[7]}"
        assert f"<mark>{symbols[7]}</mark>" in opened(browser, address)
        ours, empty = (best(lambda page=page: opened(browser, page), 3) for page in (address, "about:blank"))
        print(f"starting Chromium on a day and a stock: {ours:.1f} s; on an empty page: {empty:.1f} s")


def played(market: ktdfin.Market, symbols: list[str], start: np.datetime64, folder: Path) -> pd.DataFrame:
    """Write a recording with a call for each stock and day, as the proxy would, and return the weights held."""
    first = int(np.searchsorted(market.days, start))
    folder.mkdir(parents=True)
    manifest = {"format": 1, "kind": "ktdfin recording", "settings": {"mask": "bright"}}
    (folder / "recording.json").write_text(json.dumps(manifest), "utf-8")
    with (folder / "calls.jsonl").open("w", encoding="utf-8") as file:
        for symbol in symbols:
            prices = (getattr(market, name)[:, market.columns[symbol]] for name in ("open", "close", "volume"))
            bars = [",".join(map(str, bar)) for bar in zip(market.days, *prices, strict=True)]
            for row in range(first, first + DAYS):
                table = "\n".join(bars[row - BARS_IN_A_PROMPT : row])
                messages = [{"role": "user", "content": f"Today is {market.days[row]}. Rate {symbol}.\n{table}"}]
                call = {"date": str(market.days[row]), "path": "/v1/chat/completions", "route": "chat/completions"}
                call |= {"status": 200, "request": {"model": "scripted", "messages": messages}, "said": ["Hold."]}
                file.write(json.dumps(call) + "\n")
    return pd.DataFrame(1 / len(symbols), pd.DatetimeIndex(market.days[first : first + DAYS - 1 : 5]), symbols)


def megabytes(paths: Iterable[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 1e6


def opened(browser: str, address: str) -> str:
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--virtual-time-budget=20000"]
    return subprocess.run([browser, *flags, "--dump-dom", address], capture_output=True, encoding="utf-8").stdout


if __name__ == "__main__":
    main()
