"""The short version, for the terminal."""

import os
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text as StyledText

from ktdfin.auditing import Audit, Claim, NextStep, Summary, Verdict
from ktdfin.display import words_for
from ktdfin.report._bridge import bridge
from ktdfin.report._language import translate
from ktdfin.report._words import METRICS, STATUSES, lead_of, tone
from ktdfin.wording import Text, percent, printable, say, sentences

_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "bold", "none": "dim"}


class Terminal(Console):
    """Standard output, whose reader may stop early, as ``head`` does. The exit code is then still the command's own."""

    def on_broken_pipe(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        self.quiet = True


def text(value: object, style: str = "") -> StyledText:
    """Text that no name or log can turn into markup or an escape code.

    It folds, since a table would cut a long run of Chinese short.
    """
    return StyledText(printable(str(translate(value))), style, overflow="fold")


def print_text(value: object, style: str = "") -> None:
    Terminal().print(text(value, style), soft_wrap=True)


def assumptions_of(audit: Audit) -> list[tuple[str, Text, bool]]:
    """Each assumption once: the agents that it concerns, unless that is all; its text; and whether it is a doubt."""
    agents: dict[Text, dict[str, None]] = {}
    for summary in audit.summaries:
        for each in summary.backtests:
            for note in (*each.backtest.remarks, *each.remarks):
                agents.setdefault(note, {})[summary.agent] = None
    doubts = {doubt for analysis in audit.backtests for doubt in analysis.doubt_remarks}
    return [
        (", ".join(whose) if len(whose) < len(audit.verdicts) else "", note, note in doubts)
        for note, whose in agents.items()
    ]


def print_audit(audit: Audit) -> None:
    """The verdicts, the notes that could change one, and what to run next. The other notes are in the report."""
    console = Terminal()
    for verdict, summary in zip(audit.verdicts, audit.summaries, strict=True):
        console.print(text(verdict.agent, "bold underline"))
        if lead_of(verdict):
            console.print(text(lead_of(verdict), "bold yellow"))
        console.print(text(words_for(summary, verdict).summary))
        console.print()
        if summary.claim:
            console.print(_claim(summary.claim, verdict))
            console.print()
        console.print(_answers(verdict, summary, audit.next_steps))
        console.print()
    if len(audit.verdicts) > 1:
        console.print(_comparison(audit))
        print_text(say("Returns are totals over the period."), "dim")
        if len({summary.span for summary in audit.summaries}) > 1:
            print_text(say("These backtests cover different days, so their returns are not like for like."), "yellow")
        console.print()
    _print_caveats(audit)
    if audit.reproduction:
        print_text(audit.reproduction, _STYLES["good" if audit.reproduced else "bad"])
    for step in audit.next_steps:
        whose = f" ({', '.join(step.agents)})" if len(audit.verdicts) > 1 else ""
        print_text(say("Next: {title}{whose}", title=step.title, whose=whose), "bold")
        for what, command in step.lines:
            # As a comment, so that all the lines can be pasted at once.
            if what:
                print_text(say("  # {what}", what=what), "dim")
            print_text(f"  {command}")
        console.print()


def _claim(claim: Claim, verdict: Verdict) -> Table:
    table = Table.grid(padding=(0, 2), pad_edge=True)
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    for row in bridge(claim, verdict).rows:
        style = "bold" if row.name in ("claimed", "left") else ""
        amount = "?" if row.amount is None else ("~" if row.basis == "estimated" else "") + percent(row.amount)
        remark = row.remark if row.name == "left" else ""
        if row.basis == "unsettled" and row.name != "left":
            remark = sentences(say("Not settled."), row.remark)
        if row.name == "left" and claim.left and claim.left.t:
            interval = say("95% interval {low} to {high}.", low=percent(claim.left.low), high=percent(claim.left.high))
            remark = sentences(interval, remark)
        indent = StyledText("" if style else "  ")
        table.add_row(indent + text(row.title, style), text(amount, style), text(remark, "dim"))
    return table


def _answers(verdict: Verdict, summary: Summary, steps: Sequence[NextStep]) -> Table:
    """An answer's own words on what to do give way to the commands for it."""
    commanded = {step.question for step in steps if verdict.agent in step.agents}
    table = Table.grid(padding=(0, 2), pad_edge=True)
    for question, answer in verdict.answers.items():
        said = sentences(answer.words.summary, "" if question in commanded else answer.words.next_step)
        table.add_row(
            question, text(STATUSES[answer.status], _STYLES[tone(question, answer.status, answer.reason)]), text(said)
        )
    warnings = {finding.check: None for each in summary.backtests for finding in each.findings if finding.warning}
    if warnings:
        table.add_row("", text(say("warnings"), "yellow"), text(", ".join(warnings)))
    return table


def _print_caveats(audit: Audit) -> None:
    """A caveat that an answer already quotes is not told again."""
    backtests = [analysis.backtest for analysis in audit.backtests]
    caveats = {
        caveat.text
        for analysis in audit.backtests
        for caveat in (*analysis.backtest.caveats, *analysis.caveats)
        if not caveat.minor
        if caveat.doubt or not analysis.backtest.arm.shown  # The notes on other markets repeat the real run's.
    }
    answers = [answer.summary for verdict in audit.verdicts for answer in verdict.answers.values()]
    notes = assumptions_of(audit)
    shown = [row for row in notes if row[1] in caveats and not any(str(row[1]) in summary for summary in answers)]
    if any(backtest.market and backtest.market.simulated for backtest in backtests):
        print_text(say("The market is simulated. Its companies and prices are invented."), "yellow")
    for whose, note, doubt in shown:
        print_text(say("{agent}: {note}", agent=whose, note=note) if whose else note, "yellow" if doubt else "dim")
    if len(notes) > len(shown):
        print_text(say("Further assumptions, listed in the report: {n:,}.", n=len(notes) - len(shown)), "dim")
    Terminal().print()


def _comparison(audit: Audit) -> Table:
    table = Table(box=None, padding=(0, 2, 0, 0))
    shown = ("excess_return", "max_drawdown")
    table.add_column("", overflow="fold")
    for title in (say("Claimed"), say("Survives"), *(METRICS[name][0] for name in shown)):
        table.add_column(text(title, "dim"), justify="right")
    for summary in audit.summaries:
        claim = summary.claim
        left = (
            percent(claim.left.value) + ("?" if claim.left_basis == "untested" else "") if claim and claim.left else "–"
        )
        medians = (percent(summary.claimed.metrics[name].iloc[1]) for name in shown)
        table.add_row(text(summary.agent), percent(claim.claimed if claim else None), left, *medians)
    return table
