"""The page and the terminal text of ``ktdfin strategy``."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text as StyledText

from ktdfin.report import _words as words
from ktdfin.report._audit_page import return_figures
from ktdfin.report._figures import MASK_COLOURS, ROW_COLOURS
from ktdfin.report._page import page
from ktdfin.report._terminal import Terminal, print_text, text
from ktdfin.strategies import Checked, Generated, StrategyAudit
from ktdfin.wording import Text, percent, printable, say

_MOST_DRAWN = 12  # strategies; beyond that, figures would bury the page
_GATES = {
    "syntax": say("Parses"),
    "runs": say("Runs"),
    "trades": say("Trades"),
    "judge": say("As described"),
    "no_leakage": say("No leakage"),
}
_COLUMNS = _GATES | {"all": say("All")}
_STYLES = {"good": "green", "bad": "bold red", "unsure": "bold yellow", "none": "dim"}


def strategy_page(result: StrategyAudit) -> str:
    analyses = [each.audit.backtests[0] for each in result.strategies if each.audit]
    drawn = len(result.strategies) <= _MOST_DRAWN
    return page(
        "strategy.html",
        result=result,
        headline=_headline(result),
        strategies=[_shown(each, drawn) for each in result.strategies],
        drawn_all=drawn,
        span=analyses and (min(e.backtest.start for e in analyses), max(e.backtest.end for e in analyses)),
        notes=list(
            dict.fromkeys(note for analysis in analyses for note in (*analysis.backtest.remarks, *analysis.remarks))
        ),
        rate_tables=_rate_tables(result.generation) if result.generation else [],
        gates=_GATES,
        columns=_COLUMNS,
        status=_status,
        words=words,
        mask_colours=MASK_COLOURS,
        row_colours=ROW_COLOURS,
    )


def print_strategies(result: StrategyAudit) -> None:
    console = Terminal()
    generation = result.generation
    if generation:
        rows = [row for _, table in _rate_tables(generation) for row in table]
        cells = [
            [text(label), *(text(percent(rates[key] and rates[key].rate, False, 0)) for key in _COLUMNS)]
            for label, rates in rows
        ]
        console.print(_table(_COLUMNS, cells))
        for each in generation.failures:
            print_text(say("{gate}: {kind}. Tasks: {tasks}. Attempts: {attempts}.", **each))
    else:
        cells = [
            [text(each.name), *(text(word, _STYLES[tone]) for tone, word in (_status(each, key) for key in _GATES))]
            for each in result.strategies
        ]
        console.print(_table(_GATES, cells))
        for checked in result.strategies:
            _print_details(checked)
    console.print()
    print_text(_headline(result), "bold")
    for note in result.remarks:
        print_text(note, "yellow")


def _table(headings: Mapping[str, Text], rows: list[list[StyledText]]) -> Table:
    table = Table(box=None, padding=(0, 2, 0, 0))
    table.add_column(overflow="fold")
    for heading in headings.values():
        table.add_column(text(heading, "dim"), no_wrap=True)
    for row in rows:
        table.add_row(*row)
    return table


def _print_details(checked: Checked) -> None:
    lines = [
        gate.summary
        for name, gate in checked.gates.items()
        if gate.kind and not (name == "no_leakage" and checked.leaks)
    ]
    lines += [leak.summary for leak in checked.leaks]
    lines += [say("Warning: {text}", text=each.summary) for each in checked.warnings]
    lines += [say("Line {line}: {text}", line=s.line, text=s.reason) for s in checked.suspects if s.kind != "error"]
    if checked.audit:
        statuses = {key: words.STATUSES[answer.status] for key, answer in checked.answers.items()}
        lines.append(
            say(
                "Return {value}. Broken books: {books}. Look-ahead: {lookahead}. Memory: {memory}. Skill: {skill}.",
                value=percent(checked.audit.backtests[0].metrics["total_return"]),
                **statuses,
            )
        )
    console = Terminal()
    console.print()
    console.print(text(checked.name, "bold underline"))
    for line in lines:
        console.print(StyledText("  ") + text(line), soft_wrap=True)


def _status(checked: Checked, gate: str) -> tuple[str, Text]:
    if gate not in checked.gates:
        return "none", say("not run")
    passed = checked.gates[gate].passed
    return ("unsure", say("undecided")) if passed is None else ("good", say("pass")) if passed else ("bad", say("fail"))


def _headline(result: StrategyAudit) -> Text:
    all_ = result.strategies
    counts = say(
        "Passed: {passed:,} of {total:,}. Leaking: {leaks:,}. Failed another gate: {failed:,}. Undecided: {open:,}.",
        passed=sum(each.stopped_at is None for each in all_),
        total=len(all_),
        leaks=sum(bool(each.leaks) for each in all_),
        failed=sum(False in each.outcomes.values() and not each.leaks for each in all_),
        open=sum(bool(each.stopped_at) and False not in each.outcomes.values() for each in all_),
    )
    if result.generation and result.generation.skipped:
        return say("{counts} Skipped for want of data: {n:,}.", counts=counts, n=len(result.generation.skipped))
    return counts


def _rate_tables(generation: Generated) -> Sequence[tuple[Text, Any]]:
    if not generation.attempts:
        return []
    tables = [(say("By difficulty"), [(say("all tasks"), generation.overall), *generation.by_difficulty.items()])]
    if generation.rounds > 1:
        tables.append((say("By round"), [(say("round {n}", n=n), rates) for n, rates in generation.by_round.items()]))
    return tables


def _shown(checked: Checked, drawn: bool) -> dict[str, Any]:
    lines = printable(checked.source.code).split("\n")
    summary = checked.audit.summaries[0] if checked.audit else None
    return {
        "checked": checked,
        "lines": lines,
        "suspects": [(each, lines[each.line - 1].strip()) for each in checked.suspects if 0 < each.line <= len(lines)],
        "marked": {each.line for each in checked.suspects},
        "analysis": checked.audit and checked.audit.backtests[0],
        "verdict": checked.audit and checked.audit.verdicts[0],
        "summary": summary,
        "drawn": return_figures(summary) if summary and drawn else None,
    }
