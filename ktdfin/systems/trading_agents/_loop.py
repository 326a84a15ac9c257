"""The decisions of a backtest of TradingAgents, which has no loop of its own, and the folder that holds them."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ktdfin.errors import UsageError
from ktdfin.market import Market, Window, is_a_share
from ktdfin.storage import differences, read_manifest, refuse_changes, refuse_strays, write_json

_FORMAT = 1
_MANIFEST = "loop.json"
_FINDS_IT = "import importlib.util, sys; sys.exit(importlib.util.find_spec('tradingagents') is None)"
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


def decision_command(python: str) -> list[str]:
    """The command for one decision, which takes the ticker, the day and the folder after it."""
    interpreter = shutil.which(python)
    if interpreter is None:
        raise UsageError(f"There is no program {python}. Give `--python` TradingAgents' own interpreter.")
    if subprocess.run([interpreter, "-c", _FINDS_IT], check=False).returncode:
        raise UsageError(
            f"{interpreter} cannot import TradingAgents. Give `--python` the interpreter that it is installed in, or "
            "start from its folder."
        )
    # As a file, the driver would have its own folder on the import path, where this package's files shadow others.
    driver = Path(__file__).with_name("_driver.py").read_text("utf-8")
    return [interpreter, "-c", driver]


def is_logged(folder: Path, day: str, ticker: str) -> bool:
    """Whether the decision has been made. A kill may have left half a log."""
    try:
        json.loads(
            (folder / "logs" / ticker / "TradingAgentsStrategy_logs" / f"full_states_log_{day}.json").read_bytes()
        )
    except (OSError, ValueError):
        return False
    return True


def start_or_resume(folder: Path, settings: dict[str, object]) -> None:
    manifest = folder / _MANIFEST
    if not manifest.exists():
        refuse_strays(folder, "TradingAgents loop", ["logs", "memory"])
    elif any(folder.glob("logs/*")):
        stored = read_manifest(manifest, _FORMAT).get("settings", {})
        refuse_changes(folder, "TradingAgents loop", differences(stored, settings))
    write_json(manifest, {"format": _FORMAT, "kind": "ktdfin TradingAgents loop", "settings": settings})


def _as_on_yahoo(symbol: str) -> str:
    if is_a_share(symbol):
        return f"{symbol[2:]}.{_YAHOO_SUFFIXES[symbol[:2]]}"
    return symbol
