"""A system's run that comes as a zip archive."""

import atexit
import re
import shutil
import tempfile
from pathlib import Path

from ktdfin.errors import DataError
from ktdfin.tables import members_of

# A file that only a run of AI-Trader, StockBench or TradingAgents has.
_SIGNS = re.compile(
    r"position/position\.jsonl|daily_nav\.parquet|full_states_log.*\.json"
    r"|(?:trading_memory|final_trade_decision|complete_report|5_portfolio/decision)\.md"
)
_READ = (".json", ".jsonl", ".parquet", ".csv", ".md", "summary.txt", "message_tool.log", ".yaml", ".yml")
_MOST_BYTES = 4 << 30


def unpacked_run(path: Path) -> Path | None:
    """The run in a temporary folder of the archive's name, or None if `path` is no archive of a known system.

    The folder lasts until the program ends, since an agent's texts are read only when they are audited.
    """
    members = members_of(path) if path.suffix.lower() == ".zip" else None
    if not members or not any(_SIGNS.search(str(member.path)) for member in members):
        return None
    needed = [member for member in members if member.name.lower().endswith(_READ)]
    if sum(member.entry.file_size for member in needed) > _MOST_BYTES:
        raise DataError(f"{path} unpacks to more than {_MOST_BYTES >> 30} GiB, the limit. Unpack it yourself.")
    temporary = Path(tempfile.mkdtemp(prefix="ktdfin-"))
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    folder = temporary / path.stem
    for member in needed:
        target = folder / member.path
        if not target.resolve().is_relative_to(temporary.resolve()):
            raise DataError(f"{path} names a file outside itself. Pack it again.")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(member.read())
        except OSError as error:
            raise DataError(f"{path} cannot be unpacked ({error.strerror}). Unpack it, and give the folder.") from None
    return folder
