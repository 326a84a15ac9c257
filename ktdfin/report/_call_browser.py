"""The call browser: ``calls.html``, and the scripts in ``calls-viewer/`` that hold its data.

A page that is opened from the disk may load scripts and may not fetch files. So each run's days are cut into parts, and
each part is a script with compressed JSON. The page loads only the parts that it shows.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from ktdfin.auditing import Audit
from ktdfin.backtests import Backtest
from ktdfin.report._browsed_calls import BrowsedDay, days_of, spellings_of, stocks_of
from ktdfin.report._language import translate
from ktdfin.report._page import page
from ktdfin.storage import jsonable, write_text, writing
from ktdfin.wording import say

_PAGE = "calls.html"
_FOLDER = "calls-viewer"
_PART_SIZE = 1 << 21  # characters; a part holds whole days, and ends with the one that takes it past this
_FASTEST = 1  # of zlib's levels
_OWN_FILE = re.compile(r"(?:\d+-\d+|index|viewer)\.js")
_WORDS = {
    "seen": say("Prompt"),
    "said": say("Reply"),
    "decision": say("Decision"),
    "none": say("None"),
    "all_stocks": say("All stocks"),
    "no_call": say("No call matches."),
    "no_decision": say("No trade or rating followed."),
    "shown_as": say("Shown as"),
    "inferred": say("the latest date in its prompt"),
    "undated": say("Without a date"),
    "more": say("Show more calls"),
}


def write_call_browser(audit: Audit, folder: Path) -> bool:
    """Return whether there are any calls. Where there are none, the folder is left without a browser."""
    _remove_earlier(folder)
    runs: list[dict[str, Any]] = []
    stocks: dict[str, dict[str, str]] = {}
    for summary in audit.summaries:
        backtests = [analysis.backtest for analysis in summary.backtests]
        if not any(backtest.arm.recording or backtest.passages is not tuple for backtest in backtests):
            continue
        names = {symbol: name for backtest in backtests for symbol, name in stocks_of(backtest).items()}
        stocks[summary.agent] = dict(sorted(names.items()))
        for backtest in backtests:
            days = days_of(backtest)
            if days:
                parts = _write_parts(folder / _FOLDER, len(runs), days, spellings_of(backtest, list(names)))
                runs.append(_described(backtest, summary.agent) | {"parts": parts})
    if runs:
        words = {key: translate(phrase) for key, phrase in _WORDS.items()}
        _write_script(folder / _FOLDER, "index", {"runs": runs, "stocks": stocks, "words": words})
        write_text(folder / _FOLDER / "viewer.js", (files("ktdfin.report") / "templates/viewer.js").read_text("utf-8"))
        write_text(folder / _PAGE, page("calls.html"))
    return bool(runs)


def _remove_earlier(folder: Path) -> None:
    if (folder / _FOLDER / "index.js").is_file():
        (folder / _PAGE).unlink(missing_ok=True)
    for path in folder.glob(f"{_FOLDER}/*.js"):
        if _OWN_FILE.fullmatch(path.name):
            path.unlink()


def _described(backtest: Backtest, agent: str) -> dict[str, Any]:
    arm = backtest.arm
    return {
        "name": backtest.name,
        "agent": agent,
        "episode": f"{arm.mode} {arm.window}",
        "real": arm.has_real_labels,
        "twin": bool(arm.twin),
    }


def _write_parts(folder: Path, run: int, days: Mapping[str, BrowsedDay], spellings: Any) -> dict[str, int]:
    """Return the number of the part that holds each day."""
    parts: dict[str, int] = {}
    for number, part in enumerate(_in_parts(days)):
        _write_script(folder, f"{run}-{number}", part | {"spellings": spellings})
        parts |= dict.fromkeys(part["days"], number)
    return parts


def _in_parts(days: Mapping[str, BrowsedDay]) -> Iterator[dict[str, Any]]:
    """A part has each distinct text once, and its calls give their texts by number."""
    numbers: dict[str, int] = {}
    kept: dict[str, Any] = {}
    for name, day in days.items():
        calls = []
        for call in day.calls:
            texts = [(role, numbers.setdefault(text, len(numbers))) for role, text in call.texts]
            calls.append(call._replace(texts=texts)._asdict())  # type: ignore[arg-type]
        kept[name] = {"calls": calls, "decisions": jsonable(day.decisions)}
        if sum(map(len, numbers)) > _PART_SIZE:
            yield {"texts": list(numbers), "days": kept}
            numbers, kept = {}, {}
    if kept:
        yield {"texts": list(numbers), "days": kept}


def _write_script(folder: Path, name: str, data: Any) -> None:
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str)
    packed = base64.b64encode(zlib.compress(text.encode(errors="replace"), _FASTEST))
    with writing(folder / f"{name}.js") as file:
        file.write(b'received("%s", "%s");\n' % (name.encode(), packed))
