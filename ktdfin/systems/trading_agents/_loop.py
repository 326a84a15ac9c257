"""The backtest loop that TradingAgents lacks: its own code, asked about each stock on each decision day."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ktdfin.errors import UnfinishedError, UsageError
from ktdfin.market import Market, Window, is_a_share
from ktdfin.storage import claim_folder, differences, read_manifest, refuse_changes, refuse_strays, write_json

_FORMAT = 1
_MANIFEST = "loop.json"
_BENCHMARK = "BENCHMARK"
_NOT_INSTALLED = 2  # the driver's exit code
_YAHOO_SUFFIXES = {"SH": "SS", "SZ": "SZ", "BJ": "BJ"}


def planned_decisions(market: Market, symbols: Sequence[str], window: Window, every: int) -> list[tuple[str, str]]:
    """Each decision's day and ticker, in the order of the days, so that no lesson comes from a later one."""
    rows = market.periods(window.start, window.end)[::every]
    return [
        (str(market.days[row]), _as_on_yahoo(symbol))
        for row in rows
        for symbol in symbols
        if market.traded[row, market.columns[symbol]]
    ]


def run_loop(market: Market, symbols: Sequence[str], window: Window, every: int, folder: Path, python: str) -> None:
    """Make the decisions that `folder` does not hold yet. `market` has daily bars."""
    interpreter = shutil.which(python)
    if interpreter is None:
        raise UsageError(f"There is no program {python}. Give `--python` TradingAgents' own interpreter.")
    with claim_folder(folder), tempfile.TemporaryDirectory() as scratch:
        settings = {"market": market.fingerprint(), "symbols": symbols, "start": str(window.start), "every": every}
        _start_or_resume(folder, settings)
        bars = Path(scratch, "bars.csv")
        _write_bars(market, symbols, bars)
        securities = [market.securities[market.columns[symbol]] for symbol in symbols]
        job = {
            "folder": str(folder.resolve()),
            "bars": str(bars),
            "benchmark": _BENCHMARK,
            "names": {_as_on_yahoo(security.symbol): security.name_en or security.name for security in securities},
            "decisions": planned_decisions(market, symbols, window, every),
        }
        job_file = Path(scratch, "job.json")
        job_file.write_text(json.dumps(job), "utf-8")
        # A script has its own folder on the import path, where this package's files would shadow others.
        driver = shutil.copy(Path(__file__).with_name("_driver.py"), scratch)
        code = subprocess.run([interpreter, driver, job_file], check=False).returncode
    if code == _NOT_INSTALLED:
        raise UsageError(
            f"{interpreter} cannot import TradingAgents v0.3.0. Give `--python` the interpreter that it is "
            "installed in, or start from its folder."
        )
    if code:
        raise UnfinishedError(f"TradingAgents stopped with the code {code}. The same command goes on from there.")


def _start_or_resume(folder: Path, settings: dict[str, object]) -> None:
    manifest = folder / _MANIFEST
    if not manifest.exists():
        refuse_strays(folder, "TradingAgents loop", ["logs", "memory"])
    elif any(folder.glob("logs/*")):
        stored = read_manifest(manifest, _FORMAT).get("settings", {})
        refuse_changes(folder, "TradingAgents loop", differences(stored, settings))
    write_json(manifest, {"format": _FORMAT, "kind": "ktdfin TradingAgents loop", "settings": settings})


def _write_bars(market: Market, symbols: Sequence[str], path: Path) -> None:
    import pandas as pd

    bars = market.to_frame()
    bars = bars[bars["symbol"].isin(symbols)]
    bars = bars.assign(symbol=bars["symbol"].map(_as_on_yahoo))
    levels = dict.fromkeys(["open", "high", "low", "close"], market.benchmark.close)
    benchmark = pd.DataFrame({"date": market.times, "symbol": _BENCHMARK, **levels, "volume": 0, "adj_factor": 1.0})
    pd.concat([bars, benchmark])[benchmark.columns].dropna(subset="close").to_csv(path, index=False)


def _as_on_yahoo(symbol: str) -> str:
    if is_a_share(symbol):
        return f"{symbol[2:]}.{_YAHOO_SUFFIXES[symbol[:2]]}"
    return symbol
