"""TradingAgents' ratings, in any of its four layouts, as a backtest under a stated rule."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.backtests import Backtest, Passage, rated_backtest, read_rating, with_notes
from ktdfin.market import canonical_symbol
from ktdfin.systems._files import Scope, expecting, label, message_text, moment, parse_json, read_text
from ktdfin.wording import say

_STATE_LOG = re.compile(r"full_states_log.*\.json")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SAVED = re.compile(r"(?P<symbol>.+)_(?P<day>\d{8})_\d{6}")
_ENTRY = re.compile(r"^\[(\d{4}-\d\d-\d\d) *\| *([^|\n]+?) *\| *([^|\n]*?) *\| *([^\n]*)\] *$", re.MULTILINE)
_DECISION_KEYS = ("final_trade_decision", "final_decision", "final_trading_decision", "portfolio_manager_decision")
_FINAL_SECTION = re.compile(r"^#+ .*Portfolio Manage", re.MULTILINE)
_DEEPEST_STATE = 4
_NO_TEXT = ("trade_date", "company_of_interest", "final_rating", "run_settings")
_REPORT_TITLE = re.compile(r"Report: (?P<symbol>\S+)\s+(?:- .*\s+)*?(?:- )?Generated: (?P<day>[\d-]{10})")
_ANALYSIS_DATE = re.compile(r"\A.*\s+- Analysis date: (\d{4}-\d\d-\d\d)")
_GENERATED = re.compile(r"^(?:- )?Generated: \d{4}-.*$", re.MULTILINE)
_OUTCOME = re.compile(r"(?P<days>\d{1,4})d(?: *\| *resolved: *(?P<resolved>\d{4}-\d\d-\d\d))?$")

_USUAL_FOLDERS = frozenset(["eval_results", "results", "reports", "logs", "memory"])


class LoggedDecision(NamedTuple):
    """One ticker on one day. `root` is the folder of the run, and `dated` is false if `time` is only the writing's."""

    root: Path
    time: np.datetime64
    symbol: str
    rating: str | None
    text: str
    where: str
    passages: list[Passage]
    dated: bool = True
    lessons: Sequence[Passage] = ()


class _Lesson(NamedTuple):
    """A remembered outcome. Since v0.4.0 it has the day on which it was `resolved`, and is withheld until then."""

    text: str
    line: int
    resolved: np.datetime64 | None

    def is_shown_at(self, time: np.datetime64) -> bool:
        return self.resolved is None or bool(self.resolved <= time)


def decisions_in(path: Path, files: Sequence[Path], day: np.datetime64 | None) -> Iterator[LoggedDecision]:
    """Every decision, the layouts that hold more coming later. `day` dates a saved report that does not."""
    for file in files:
        if file.name == "trading_memory.md" or (
            file == path and file.suffix == ".md" and _ENTRY.match(read_text(file))
        ):
            yield from _remembered(file)
    texts = [file for file in files if file.suffix == ".md" or file.name == "message_tool.log"]
    for folder in dict.fromkeys(folder for file in texts for folder in file.parents[:2]):
        if _DAY.fullmatch(folder.name) and _is_command_line(folder):
            yield _command_line(folder)
        elif (folder / "5_portfolio").is_dir() or (
            _SAVED.fullmatch(folder.name) and (folder / "complete_report.md").is_file()
        ):
            yield _saved(folder, day)
    for file in files:
        if _STATE_LOG.fullmatch(file.name) or (file == path and _is_renamed_log(file)):
            yield from _states(file)


def _is_renamed_log(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        return b'"company_of_interest"' in file.read(10_000).replace(b"\0", b"")


def _is_command_line(folder: Path) -> bool:
    names = ("message_tool.log", "reports/final_trade_decision.md", "reports/market_report.md")
    return any((folder / name).is_file() for name in names)


def _role(name: str) -> Literal["seen", "said"]:
    """The analysts' reports are what the later agents decide on."""
    return "seen" if re.search(r"(?<!complete)_report|analysts|\.log", name) else "said"


def _states(path: Path) -> Iterator[LoggedDecision]:
    raw = read_text(path)
    logged = parse_json(raw, path)
    root = path.parents[2] if path.parent.name.endswith("_logs") and len(path.parents) > 2 else path.parent
    name = label(path, root)
    at = 0
    line = 1
    with expecting(path, "a TradingAgents state log"):
        bare = not all(_DAY.match(key) for key in logged)
        for key, state in [(path.stem[-10:], logged)] if bare else logged.items():
            time = moment(state.get("trade_date") or key)
            symbol = state.get("company_of_interest") or state.get("ticker") or path.parents[1].name
            fields: dict[str, Passage] = {}
            distinct: dict[str, Passage] = {}
            for field, text in _fields(state):
                found = raw.find(json.dumps(field.rpartition(".")[2]) + ":", at)
                if found >= 0:
                    at, line = found + 1, line + raw.count("\n", at, found)
                fields[field] = Passage(time, _role(field), text, f"{name} line {line} ({field})")
                distinct.setdefault(text, fields[field])
            stated = [fields[each] for each in (*_DECISION_KEYS, "risk_debate_state.judge_decision") if each in fields]
            text, where = (stated[0].text, stated[0].where) if stated else ("", f"{name} line {line}")
            # Later versions record the rating itself, or REVIEW where they found none.
            rating = read_rating(str(state.get("final_rating") or "")) or read_rating(text)
            yield LoggedDecision(root, time, canonical_symbol(symbol), rating, text, where, list(distinct.values()))


def _fields(state: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in state.items():
        if key in _NO_TEXT:
            continue
        if isinstance(value, dict) and key not in _DECISION_KEYS and prefix.count(".") < _DEEPEST_STATE:
            yield from _fields(value, f"{prefix}{key}.")
        elif value:
            yield prefix + key, message_text(value)


def _from_files(root: Path, time: np.datetime64, symbol: str, files: Sequence[Path], final: Path) -> LoggedDecision:
    passages = {
        file: Passage(time, _role(f"{file.parent.name}/{file.name}"), read_text(file), label(file, root), 1)
        for file in files
        if file.is_file() and file.name[0] != "."
    }
    text = passages[final].text if final in passages else ""
    offset = 0
    if final.name == "complete_report.md" and final in passages:
        text = _GENERATED.sub("", text, count=1)  # The day of its writing is nothing that the agent knew.
        passages[final] = passages[final]._replace(text=text)
        offset = next((match.end() for match in _FINAL_SECTION.finditer(text)), len(text))
    where = passages[final].place(offset) if final in passages else label(final, root)
    rating = read_rating(text[offset:])
    return LoggedDecision(root, time, canonical_symbol(symbol), rating, text[offset:], where, list(passages.values()))


def _command_line(folder: Path) -> LoggedDecision:
    with expecting(folder, "named after a day"):
        time = moment(folder.name)
    files = [*sorted(folder.glob("reports/*.md")), folder / "message_tool.log"]
    return _from_files(
        folder.parent.parent, time, folder.parent.name, files, folder / "reports" / "final_trade_decision.md"
    )


def _saved(folder: Path, day: np.datetime64 | None) -> LoggedDecision:
    whole = folder / "complete_report.md"
    parts = sorted(folder.glob("[1-5]_*/*.md"))
    with expecting(folder, "a saved TradingAgents report, named <TICKER>_<YYYYMMDD>_<HHMMSS>"):
        report = read_text(whole) if whole.is_file() else ""
        named = _SAVED.fullmatch(folder.name) or _REPORT_TITLE.search(report)
        if named is None:
            raise ValueError("it names no ticker and day")
        if stated := _ANALYSIS_DATE.match(report):
            day = moment(stated[1])
        time = moment(named["day"] if day is None else day)
    final = folder / "5_portfolio" / "decision.md" if parts else whole
    return _from_files(folder.parent, time, named["symbol"], parts or [whole], final)._replace(dated=day is not None)


def _remembered(path: Path) -> Iterator[LoggedDecision]:
    text = read_text(path)
    name = label(path, path.parent)
    line = 1
    at = 0
    headers = list(_ENTRY.finditer(text))
    lessons: dict[str, list[_Lesson]] = {}
    for header, end in zip(headers, [*(each.start() for each in headers[1:]), len(text)], strict=False):
        line = line + text.count("\n", at, header.start())
        at = header.start()
        with expecting(f"{path} line {line}", "an entry of a TradingAgents memory"):
            time = moment(header[1])
            symbol = canonical_symbol(header[2])
        # The reflection is written once the outcome is known, and is no part of its own decision.
        body = re.split(r"\nREFLECTION:|<!-- ENTRY_END", text[header.end() : end])[0]
        passages = [Passage(time, "said", body, name, line)]
        # An outcome is looked up when its ticker is next run, and goes into that run's prompts.
        waiting = lessons.get(symbol, [])
        seen = [Passage(time, "seen", each.text, name, each.line) for each in waiting if each.is_shown_at(time)]
        lessons[symbol] = [each for each in waiting if not each.is_shown_at(time)]
        if outcome := _OUTCOME.search(header[4]):
            with expecting(f"{path} line {line}", "an entry of a TradingAgents memory"):
                resolved = moment(outcome["resolved"]) if outcome["resolved"] else None
            known = np.busday_offset(time.astype("datetime64[D]"), int(outcome["days"]), "forward")
            lesson = f"{header[0]} (outcome as of {known})" if resolved is None else header[0]
            lessons[symbol].append(_Lesson(lesson, line, resolved))
        # The header says Hold wherever TradingAgents found no rating, so that word needs the text behind it.
        fallback = None if header[3].lower() == "hold" else read_rating(header[3])
        rating = read_rating(body.replace("DECISION:\n", "", 1)) or fallback
        yield LoggedDecision(path.parent, time, symbol, rating, body, f"{name} line {line}", passages, lessons=seen)


def read_trading_agents(path: Path, files: Sequence[Path], scope: Scope) -> list[Backtest | None]:
    """One backtest for all the tickers and days under each results folder."""
    roots: dict[Path, dict[tuple[np.datetime64, str], LoggedDecision]] = {}
    for each in decisions_in(path, files, scope.start if scope.start == scope.end else None):
        known = roots.setdefault(each.root, {})
        # State logs are cumulative, and the last file's copy of a day stands.
        key = each.time, each.symbol
        known[key] = _with_lessons(each, known.get(key))
    _join_home_folders(roots)
    names = {root: root.parent.name if root.name in _USUAL_FOLDERS else root.name for root in roots}
    if len(set(names.values())) < len(names):
        names = {root: f"{root.parent.name}/{root.name}" for root in roots}
    return [
        _backtest(f"TradingAgents {names[root]}".strip(), [known[key] for key in sorted(known)], scope)
        for root, known in roots.items()
    ]


def _with_lessons(decision: LoggedDecision, other_copy: LoggedDecision | None) -> LoggedDecision:
    """Only the memory tells which lessons went into the prompts."""
    lessons = other_copy.lessons if other_copy and not decision.lessons else ()
    return decision._replace(lessons=lessons) if lessons else decision


def _join_home_folders(roots: dict[Path, dict[tuple[np.datetime64, str], LoggedDecision]]) -> None:
    """A home folder holds one run up to three times: in ``logs``, in ``memory``, and as saved in ``logs/reports``."""
    for logs in [root for root in roots if root.name == "logs"]:
        logged = roots[logs]
        for key, remembered in roots.pop(logs.with_name("memory"), {}).items():
            logged[key] = _with_lessons(logged[key], remembered) if key in logged else remembered
        texts = {(decision.symbol, decision.text.strip()) for decision in logged.values()}
        saved = roots.get(logs / "reports", {}).values()
        if all((report.symbol, report.text.strip()) in texts for report in saved):
            roots.pop(logs / "reports", None)


def _backtest(name: str, decisions: Sequence[LoggedDecision], scope: Scope) -> Backtest | None:
    inside = scope.includes(np.array([decision.time for decision in decisions]))
    decisions = [each for each, kept in zip(decisions, inside, strict=True) if kept]
    if not decisions:
        return None
    rows = [
        (decision.time, decision.symbol, decision.rating, decision.text.strip(), decision.where)
        for decision in decisions
    ]
    table = pd.DataFrame(rows, columns=["time", "symbol", "rating", "reason", "where"], dtype=object)
    table["time"] = times = np.array([decision.time for decision in decisions])
    priced, notes = scope.priced(None, sorted(set(table["symbol"])), times)
    backtest, rule = rated_backtest(name, table, priced.market, scope.cash, until=scope.end)
    if priced.market:
        notes.append(rule)
    if not all(decision.dated for decision in decisions):
        notes.append(
            say(
                "A saved report does not record its trade date, so the day on which it was written stands in, and "
                "look-ahead cannot show. If it was about an earlier day, give that day as both --start and --end."
            )
        )

    def passages() -> list[Passage]:
        return [passage for decision in decisions for passage in (*decision.lessons, *decision.passages)]

    return with_notes(replace(backtest, passages=passages), *notes)
