"""The decisions of a backtest of TradingAgents, which has no loop of its own, and the folder that holds them."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ktdfin.errors import UsageError
from ktdfin.llm import scrub, server_in_environment
from ktdfin.market import Market, Window, is_a_share
from ktdfin.storage import (
    differences,
    digest_of_content,
    endpoint_of,
    keep_sources,
    read_manifest,
    refuse_changes,
    refuse_strays,
    write_json,
)

_FORMAT = 1
_KIND = "TradingAgents loop"
_MANIFEST = "loop.json"
_PLACES = re.compile(r"_(?:dir|path)$")  # among its settings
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
    # As a file, the driver would have its own folder on the import path, where this package's files shadow others.
    driver = Path(__file__).with_name("_driver.py").read_text("utf-8")
    return [interpreter, "-c", driver]


def sources_of(command: Sequence[str]) -> dict[str, str]:
    """The settings that TradingAgents takes from its code, its variables and its ``.env``, for `keep_sources`."""
    asked = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if asked.returncode:
        reason = scrub(asked.stderr.strip().rpartition("\n")[2])
        raise UsageError(
            f"{command[0]} cannot import TradingAgents ({reason}). Give `--python` the interpreter that it is "
            "installed in, or start from its folder."
        )
    config = json.loads(asked.stdout.splitlines()[-1])
    sources = {"server": server_in_environment(str(config.get("llm_provider")))}
    for name, value in config.items():
        if name.endswith("_url") and value:
            sources[name] = endpoint_of(value)
        elif isinstance(value, dict | list):
            sources[f"digest of {name}"] = digest_of_content(value)
        elif not (_PLACES.search(name) or name.endswith("_key")):
            sources[name] = "not set" if value is None else str(value)
    return {f"its {name}": scrub(value) for name, value in sources.items()}


def is_logged(folder: Path, day: str, ticker: str) -> bool:
    """Whether the decision has been made. A kill may have left half a log."""
    try:
        json.loads(
            (folder / "logs" / ticker / "TradingAgentsStrategy_logs" / f"full_states_log_{day}.json").read_bytes()
        )
    except (OSError, ValueError):
        return False
    return True


def start_or_resume(
    folder: Path, settings: dict[str, object], sources: Mapping[str, str], last_day: str, anyway: bool
) -> None:
    """A later `last_day` extends the folder's backtest. `sources` and `anyway` are as for `keep_sources`."""
    manifest = folder / _MANIFEST
    logged_days = [path.stem.rpartition("_")[2] for path in folder.glob("logs/*/*/full_states_log_*.json")]
    if not manifest.exists():
        refuse_strays(folder, _KIND, ["logs", "memory"])
    elif logged_days:
        changes = differences(read_manifest(manifest, _FORMAT).get("settings", {}), settings)
        if max(logged_days) > last_day:
            changes.append(f"its decisions go on to {max(logged_days)}, now to {last_day}")
        refuse_changes(folder, _KIND, changes)
    keep_sources(folder, _KIND, sources, bool(logged_days), anyway)
    write_json(manifest, {"format": _FORMAT, "kind": f"ktdfin {_KIND}", "settings": settings})


def _as_on_yahoo(symbol: str) -> str:
    if is_a_share(symbol):
        return f"{symbol[2:]}.{_YAHOO_SUFFIXES[symbol[:2]]}"
    return symbol
