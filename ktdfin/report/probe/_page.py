"""The attacker probe's page, and its short version for the terminal."""

from markupsafe import Markup
from rich.table import Table

from ktdfin.probes import BUILT_IN, CHANNELS, MARGIN, PAPER, Conclusion, Probe, Score
from ktdfin.report._figures import GREY, INK, RED, Caption, as_percent, drawing
from ktdfin.report._page import page
from ktdfin.report._terminal import Terminal, print_text, text
from ktdfin.report.probe._answers import SCORE_NAMES
from ktdfin.wording import Text, percent, printable, say

_QUESTIONS = {"identity": say("Stock"), "date": say("Date")}
# Each status as words, as a tone of the page, and as a style of the terminal.
_STATUSES = {
    "found": (say("recovered"), "bad", "bold red"),
    "not_found": (say("not found"), "good", "bold green"),
    "inconclusive": (say("inconclusive"), "unsure", "bold yellow"),
    "untested": (say("untested"), "none", "dim"),
    "shown": (say("not hidden"), "plain", "bold"),
}
_LONGEST_LABEL = 24


def probe_page(probe: Probe) -> str:
    return page(
        "probe.html",
        probe=probe,
        figures={"top5": _against_chance(probe, "top5", "identity"), "date7": _against_chance(probe, "date7", "date")},
        headlines=_headlines(probe),
        questions=_QUESTIONS,
        statuses=_STATUSES,
        score_names=SCORE_NAMES,
        channel_names=CHANNELS,
        built_in=BUILT_IN,
        paper=PAPER,
        margin=MARGIN,
        colours={"found": RED, "other": INK, "chance": GREY},
    )


def print_probe(probe: Probe) -> None:
    console = Terminal()
    for heading, rows in _headlines(probe).items():
        answers = Table.grid(padding=(0, 2))
        for title, conclusion in rows.items():
            words, _, style = _STATUSES[conclusion.status]
            answers.add_row(text(title), text(words, style), text(conclusion.words.summary))
        console.print(text(heading, "bold"), answers, "")
    table = Table(box=None, padding=(0, 2, 0, 0))
    table.add_column(overflow="fold")
    for title in (SCORE_NAMES["top5"], say("Chance"), SCORE_NAMES["date7"], say("Chance"), say("Unanswered")):
        table.add_column(text(title, "dim"), justify="right")
    for each in probe.attackers:
        cells = [*_cells(each.top5, each.identity.status), *_cells(each.date7, each.date.status)]
        table.add_row(text(each.name), *(text(*cell) for cell in cells), f"{each.unanswered}/{each.items}")
    console.print(table, "")
    for each in probe.attackers:
        if each.channel_summary:
            print_text(say("{name}: {summary}", name=each.name, summary=each.channel_summary))
    if probe.hardening:
        print_text(probe.hardening.remark)
    for note in probe.remarks:
        print_text(note, "dim")


def _headlines(probe: Probe) -> dict[Text, dict[Text, Conclusion]]:
    """The conclusions of the first screen, by their heading and title. Those about models come first."""
    models: dict[Text, Conclusion]
    if probe.model_identity.reason == "no_model":
        models = {say("Models"): probe.model_identity}
    else:
        models = {_QUESTIONS["identity"]: probe.model_identity, _QUESTIONS["date"]: probe.model_date}
    headlines: dict[Text, dict[Text, Conclusion]] = {say("Does a model see through the mask?"): models}
    if any(attacker.kind == "built-in" for attacker in probe.attackers):
        heading = say("Does any attacker, counting programs that were given past prices?")
        headlines[heading] = {_QUESTIONS["identity"]: probe.identity, _QUESTIONS["date"]: probe.date}
    return headlines


def _cells(score: Score, status: str) -> list[tuple[str, str]]:
    rate, chance = (percent(value if score.answered.items else None, False) for value in (score.rate, score.chance))
    return [(rate, "bold red" if status == "found" else ""), (chance, "dim")]


def _against_chance(probe: Probe, name: str, question: str) -> Markup:
    """A row per attacker: its rate and interval, and a bar up to its own chance level."""
    labels = [printable(each.name) for each in probe.attackers]
    labels = [each if len(each) <= _LONGEST_LABEL else f"…{each[1 - _LONGEST_LABEL :]}" for each in labels]
    with drawing(
        Caption([name], {GREY: say("chance")}),
        height=0.55 + 0.3 * len(labels),
        left=0.25 + 0.07 * max(map(len, labels)),
    ) as drawn:
        axes = drawn.axes
        reach = 0.1
        for row, attacker in enumerate(probe.attackers):
            score = attacker.scores[name]
            if not score.answered.items:
                axes.annotate("–", (0, row), (4, 0), textcoords="offset points", va="center", color=GREY)
                continue
            colour = RED if getattr(attacker, question).status == "found" else INK
            axes.barh(row, score.chance or 0, 0.62, color=GREY, alpha=0.45)
            axes.plot([score.low, score.high], [row, row], color=colour)
            axes.plot(score.rate, row, "o", color=colour, markersize=4.5, clip_on=False)
            label = percent(score.rate, False)
            axes.annotate(label, (score.high, row), (6, 0), textcoords="offset points", va="center", color=colour)
            reach = max(reach, score.high or 0, score.chance or 0)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlim=(0, reach * 1.14), ylim=(len(labels) - 0.4, -0.6))
        as_percent(axes.xaxis)
    return drawn.svg
