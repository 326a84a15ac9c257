"""Every gate that needs no model."""

import ast
import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

from ktdfin.errors import UsageError
from ktdfin.llm import Session, scrub
from ktdfin.strategies._bars import StrategyFeed
from ktdfin.strategies._leakage import Leakage
from ktdfin.strategies._results import Checked, Gate, Observation, Suspect
from ktdfin.strategies._sandbox import Child, RunFailure, Sandbox, StrategyRun
from ktdfin.strategies._source import Source, heavy_imports, parse
from ktdfin.wording import Text, printable, say

_FEWEST_CUTS = 3
_MOST_WORKERS = 4  # each may use the whole memory limit

_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-/.年]\d\d?(?!\d)|[01]\d[0-3]\d(?!\d))|^(?:19|20)\d\d$")
_WHOLE_SERIES = frozenset(["array", "dataname", "_dataname", "getzero", "getzeroval", "plotrange"])
_CHEATS = frozenset(["set_coc", "set_coo", "coc", "coo", "cheat_on_open", "cheat", "next_open"])
_CHANCE = frozenset(["urandom", "default_rng", "SystemRandom", "uuid4", "now", "today", "perf_counter", "time_ns"])
_PRICES = frozenset(["open", "high", "low", "close", "price", "dataclose"])
_LONG_COUNT = 60  # bars
_LARGEST_DATE = 10**9  # A larger number is neither a date nor a ticker, and may be too long to print.


@dataclass(frozen=True)
class Trial:
    """A strategy's gates so far, and its run on the real bars if it traded."""

    checked: Checked
    bars: StrategyFeed
    run: StrategyRun | None = None

    def changed(self, **changes: object) -> "Trial":
        return replace(self, checked=replace(self.checked, **changes))  # type: ignore[arg-type]


class Checker:
    """Checks strategies side by side, and the same code on the same bars only once. It leaves no child behind."""

    def __init__(self, sandbox: Sandbox, cuts: int) -> None:
        if not _FEWEST_CUTS <= cuts <= 1_000_000:
            raise UsageError(
                f"`--cuts` is {cuts}. Give the number of bars to alter the future after, at least {_FEWEST_CUTS}."
            )
        self._cuts = cuts
        self._children = [Child(sandbox) for _ in range(min(os.cpu_count() or 1, _MOST_WORKERS))]
        self._own = threading.local()
        idle = list(self._children)
        self._pool = ThreadPoolExecutor(len(idle), initializer=lambda: setattr(self._own, "child", idle.pop()))
        self._started: dict[tuple[str, StrategyFeed], Future[Trial]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.cancel()
        self._pool.shutdown(cancel_futures=True)
        for child in self._children:
            child.stop()

    def submit(self, code: str, bars: StrategyFeed) -> Future[Trial]:
        if (code, bars) not in self._started:
            self._started[code, bars] = self._pool.submit(lambda: _check(code, bars, self._own.child, self._cuts))
        return self._started[code, bars]


def check_sources(sources: Sequence[Source], bars: StrategyFeed, checker: Checker, session: Session) -> list[Trial]:
    """Each strategy after every gate but the judge."""
    trials = []
    with session.progress("Strategies", len(sources)) as progress:
        started = [checker.submit(source.code, bars) for source in sources]
        for source, checking in zip(sources, started, strict=True):
            trials.append(checking.result().changed(source=source))
            progress.advance()
    return trials


def _check(code: str, bars: StrategyFeed, child: Child, cuts: int) -> Trial:
    tree = parse(code)
    if isinstance(tree, SyntaxError):
        gate = _failed(say("It does not parse: {error}.", error=tree.msg), "syntax_error", tree.lineno)
        at_fault = [Suspect(tree.lineno, "error", tree.msg)] if tree.lineno else []
        return Trial(Checked(Source("", code), bars.symbol, {"syntax": gate}, suspects=tuple(at_fault)), bars)
    gates = {"syntax": Gate(True, say("It parses."))}
    child.load(code, heavy_imports(code, tree))
    run = child.run(bars.job())
    checked = Checked(Source("", code), bars.symbol, gates, output=printable(scrub(run.output)))
    if run.failure:
        gates["runs"] = _run_failure(run.failure, child.sandbox)
        at_fault = [Suspect(run.failure.line, "error", run.failure.exception)] if run.failure.line else []
        return Trial(replace(checked, suspects=tuple(at_fault)), bars)
    gates["runs"] = Gate(True, say("It ran on {bars:,} bars.", bars=run.reached + 1))
    gates["trades"] = _trades(run, bars)
    if not run.fills:
        return Trial(checked, bars)
    suspects = find_suspects(tree, bars)
    leakage = Leakage(child, bars, run, code, cuts, hinted=any(suspect.kind == "future" for suspect in suspects))
    return Trial(_with_leakage_gate(checked, leakage, suspects), bars, run)


def _with_leakage_gate(checked: Checked, leakage: Leakage, suspects: list[Suspect]) -> Checked:
    """Decide the fifth gate, and keep those of the syntax tree's `suspects` that explain what it found."""
    gate = leakage.decide()
    warnings = leakage.warnings
    classes = leakage.real.classes
    if len(classes) > 1:
        several = say("The code has {n} strategies, and only {name} was run.", n=len(classes), name=classes[-1])
        warnings.append(Observation("classes", several))
    # Only what was seen to matter is pointed at: a date in an honest strategy is no suspect.
    kinds: set[str] = {observation.kind for observation in (*leakage.leaks, *warnings)}
    if gate.passed is None:
        kinds.add("random" if gate.kind == "not_repeatable" else "future")
    lines = {
        (suspect.line, suspect.kind): suspect for suspect in (*suspects, *leakage.suspects) if suspect.kind in kinds
    }
    return replace(
        checked,
        gates={**checked.gates, "no_leakage": gate},
        leaks=tuple(leakage.leaks),
        warnings=tuple(warnings),
        suspects=tuple(lines[key] for key in sorted(lines)),
        cuts=leakage.cuts,
        undecided=leakage.undecided,
    )


def _failed(summary: Text, kind: str, line: int | None) -> Gate:
    return Gate(False, say("{summary} See line {line}.", summary=summary, line=line) if line else summary, kind)


def _run_failure(failure: RunFailure, sandbox: Sandbox) -> Gate:
    text = printable(scrub(failure.text))
    exception = printable(scrub(failure.exception))
    summaries = {
        "error": say("It raised {exception}: {text}.", exception=exception, text=text.rstrip(".") or "–"),
        "no_strategy": say("It defines no subclass of backtrader.Strategy."),
        "time": say("It was stopped at the time limit of {seconds:g} seconds.", seconds=sandbox.seconds),
        "memory": say("It was stopped at the memory limit of {megabytes:,} MB.", megabytes=sandbox.megabytes),
        "output": say("It was stopped for printing too much."),
        "crash": say("Its process ended without a usable result: {text}.", text=text),
    }
    kinds = {"error": exception or "error", "time": "time_limit", "memory": "memory_limit", "output": "output_limit"}
    return _failed(summaries[failure.kind], kinds.get(failure.kind, failure.kind), failure.line)


def _trades(run: StrategyRun, bars: StrategyFeed) -> Gate:
    if run.fills:
        return Gate(
            True, say("Orders placed: {orders:,}. Fills: {fills:,}.", orders=len(run.orders), fills=len(run.fills))
        )
    if not run.orders:
        return Gate(False, say("It placed no order."), "no_orders")
    if run.refused:
        costly = say(
            "None of its {orders:,} orders was filled: the broker refused {refused:,}, as it does when they cost more "
            "than the cash of {cash:,.0f}.",
            orders=len(run.orders),
            refused=run.refused,
            cash=run.cash or bars.cash,
        )
        return Gate(False, costly, "orders_refused")
    return Gate(False, say("None of its {orders:,} orders was filled.", orders=len(run.orders)), "no_fills")


def find_suspects(tree: ast.Module, bars: StrategyFeed) -> list[Suspect]:
    nodes = list(ast.walk(tree))
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    code = [node for node in nodes if not (isinstance(node, ast.Constant) and node in prose)]
    distinct = {(suspect.line, suspect.kind): suspect for node in code for suspect in _at(node, bars)}
    return sorted(distinct.values(), key=lambda suspect: suspect.line)


def _at(node: ast.AST, bars: StrategyFeed) -> Iterator[Suspect]:
    line = getattr(node, "lineno", 0)
    name = node.name if isinstance(node, ast.FunctionDef) else _name(node)
    if name in _WHOLE_SERIES and isinstance(node, ast.Attribute) and _name(node.value) not in ("np", "numpy"):
        yield Suspect(line, "future", say("It reaches the whole preloaded series, later bars included."))
    if name in _CHEATS:
        yield Suspect(line, "same_bar", say("It lets an order fill on the bar in which it is placed."))
    if name in _CHANCE:
        yield Suspect(line, "random", say("It reads the clock or unseeded chance."))
    if name in ("_name", "getdatabyname", "getdatanames"):
        yield Suspect(line, "symbol", say("It reads the security's name."))
    if isinstance(node, ast.Subscript) and _is_line(node.value) and (_number(node.slice) or 0) > 0:
        yield Suspect(line, "future", say("A positive index on a line is a later bar."))
    if isinstance(node, ast.Call):
        yield from _in_call(node)
    if isinstance(node, ast.Compare):
        yield from _in_comparison(node, bars)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and _is_count(node.left):
        yield Suspect(line, "bar_count", say("It acts on the count of bars."))
    if isinstance(node, ast.Constant) and type(node.value) in (str, int):
        yield from _in_constant(node, bars)


def _in_constant(node: ast.Constant, bars: StrategyFeed) -> Iterator[Suspect]:
    if isinstance(node.value, int) and node.value >= _LARGEST_DATE:
        return
    text = str(node.value)
    if _DATE.search(text):
        yield Suspect(node.lineno, "calendar", say("It names a date or a year."))
    code = bars.symbol.removeprefix("SH").removeprefix("SZ")
    if len(code) > 1 and code in text.upper():
        yield Suspect(node.lineno, "symbol", say("It names the security."))


def _in_call(node: ast.Call) -> Iterator[Suspect]:
    called = _name(node.func)
    keywords = {keyword.arg: keyword.value for keyword in node.keywords}
    first = _number(node.args[0] if node.args else keywords.get("ago") or keywords.get("periods")) or 0
    delayed = called in _PRICES and isinstance(node.func, ast.Attribute) and _name(node.func.value) != "self"
    if first > 0 and (delayed or called == "get"):
        yield Suspect(node.lineno, "future", say("A positive offset on a line is a later bar."))
    if (first < 0 and called in ("shift", "pct_change", "diff")) or "center" in keywords or called == "bfill":
        yield Suspect(node.lineno, "future", say("It moves later rows onto earlier ones."))
    if called == "seed" and not node.args:
        yield Suspect(node.lineno, "random", say("It reads the clock or unseeded chance."))


def _in_comparison(node: ast.Compare, bars: StrategyFeed) -> Iterator[Suspect]:
    sides = [node.left, *node.comparators]
    parts = [
        part for side in sides for part in (side.elts if isinstance(side, ast.Tuple | ast.List | ast.Set) else [side])
    ]
    numbers = [number for number in map(_number, parts) if number is not None]
    prices = any(_name(side.value if isinstance(side, ast.Subscript) else side) in _PRICES for side in sides)
    if prices and any(bars.low.min() / 2 < number < bars.high.max() * 2 for number in numbers):
        yield Suspect(node.lineno, "price_level", say("It compares a price with a fixed level."))
    if any(map(_is_count, sides)) and any(number >= _LONG_COUNT for number in numbers):
        yield Suspect(node.lineno, "bar_count", say("It acts on the count of bars."))


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.keyword):
        return node.arg or ""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _number(node: ast.AST | None) -> float | None:
    sign = 1
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        sign = -1 if isinstance(node.op, ast.USub) else 1
        node = node.operand
    return sign * node.value if isinstance(node, ast.Constant) and isinstance(node.value, int | float) else None


def _is_line(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in (*_PRICES, "volume", "data", "data0")


def _is_count(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _name(node.func) == "len" and any(_name(argument) in ("self", "data", "data0") for argument in node.args)
    return re.search(r"count|bars?$|days?$", _name(node)) is not None and _name(node) not in ("day", "weekday")
