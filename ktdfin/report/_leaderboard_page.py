"""The leaderboard as a page, for the terminal, for a spreadsheet and for a paper."""

import math
import re
from collections.abc import Callable, Iterator

from rich.table import Table

from ktdfin.auditing.ranking import Board, Entry, Leaderboard
from ktdfin.report import _words as words
from ktdfin.report._language import translate
from ktdfin.report._page import _number, page
from ktdfin.report._terminal import _STYLES, Terminal, print_text, text
from ktdfin.report._words import QUESTIONS, STATUSES
from ktdfin.wording import Text, p_value, percent, printable, say

_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠])|(?<=[;\t])(?=[\s\"]*[=+\-@])")
_LATEX = {
    **{mark: rf"\{mark}" for mark in "&%$#_{}"},
    # A bracket or a star at the start of a row would be read as an argument of the line break before it.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}", '"': "''", "’": "'", "–": "--",
}  # fmt: skip
_HEADINGS = (
    say("Agent"), say("Return"), say("Rank"), say("Sharpe"), say("Drawdown"), say("Selection"), say("95% interval"),
    say("Rank"), say("p"), say("Labels’ worth"), say("Composite"), say("Cost"), *QUESTIONS.values(),
)  # fmt: skip


def leaderboard_page(leaderboard: Leaderboard) -> str:
    return page(
        "leaderboard.html",
        leaderboard=leaderboard,
        notes=leaderboard.assumptions,
        heading=heading,
        rank_range=rank_range,
        skill_of=_skill,
        scale_of=_scale,
        factors_of=lambda board: list(dict.fromkeys(name for each in board.cohorts for name in each.exposures)),
        shade=_shade,
        words=words,
    )


def print_leaderboard(leaderboard: Leaderboard) -> None:
    console = Terminal()
    for board in leaderboard.boards:
        print_text(heading(board), "bold underline")
        table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False)
        table.add_column("", overflow="fold")
        for title in (say("Return"), "#", say("Selection"), "±", "#", say("p"), say("Memory"), say("Skill")):
            table.add_column(text(title, "dim"), justify="right", no_wrap=True)
        for entry in board.entries:
            found, (status, tone) = entry.selection, _skill(entry)
            figures = [
                percent(entry.metrics["total_return"]),
                entry.return_rank or "–",
                percent(found.value if found else None),
                percent(found.margin if found else None, False),
                entry.selection_rank or "–",
                p_value(entry.p_corrected),
            ]
            memory = entry.verdict.memory.status
            answers = text(STATUSES[memory], _STYLES[words.tone("memory", memory)]), text(status, _STYLES[tone])
            table.add_row(text(entry.agent), *map(text, figures), *answers)
        console.print(table)
        print_text(board.summary)
        for note in board.notes:
            print_text(note, "yellow")
        console.print()
    for note in leaderboard.remarks:
        print_text(note, "yellow")
    for whose, note, doubt in leaderboard.assumptions:
        if doubt:
            print_text(say("{agent}: {note}", agent=whose, note=note) if whose else note, "yellow")
    print_text(
        say(
            "Returns are totals. Selection is yearly, ± gives its 95% interval, and p is corrected for {n:,} tried.",
            n=leaderboard.tried,
        ),
        "dim",
    )
    print_text(leaderboard.remark, "bold")


def heading(board: Board) -> Text:
    market = board.market or say("No prices")
    if board.windows > 1:
        span = {"start": board.start, "end": board.end, "n": board.windows}
        return say("{market}, {n} windows from {start} to {end}", market=market, **span)
    return say("{market}, {start} to {end}", market=market, start=board.start, end=board.end)


def rank_range(entry: Entry) -> str:
    return "–".join(map(str, dict.fromkeys(entry.selection_ranks or ())))


def _skill(entry: Entry) -> tuple[Text, str]:
    """The word and its tone. Skill that the correction takes away must not read as a pass."""
    status = entry.verdict.skill.status
    if status == "found" and not entry.holds:
        return say("found alone"), "unsure"
    return words.STATUSES[status], words.tone("skill", status)


def _scale(board: Board) -> Callable[[float], float]:
    """From yearly selection to a position, in percent, on an axis that holds zero and every interval."""
    ends = [end for entry in board.entries if entry.selection for end in (entry.selection.low, entry.selection.high)]
    finite = [0.0, *filter(math.isfinite, ends)]
    low = min(finite)
    width = max(finite) - min(finite) or 1.0
    return lambda value: round(4 + 92 * min(max((value - low) / width, 0), 1), 1)


def _shade(exposure: float | None) -> str:
    """Blue above zero and orange below, at full strength from one standard deviation."""
    strength = 0.5 * min(abs(exposure or 0), 1)
    return f"rgba({'86,180,233' if (exposure or 0) > 0 else '230,159,0'},{strength:.2f})"


def csv(leaderboard: Leaderboard) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, also after a semicolon, where some split."""
    frame = leaderboard.to_frame().reset_index()
    for name in ("agent", "market", "cohort"):
        frame[name] = [_inert(cell) for cell in frame[name].astype(object).fillna("")]
    # The mark tells Excel that the file is UTF-8.
    return "\ufeff" + frame.rename(columns=_inert).to_csv(index=False, lineterminator="\r\n", float_format="%.10g")


def latex(leaderboard: Leaderboard) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}. For Chinese names, also \usepackage{ctex} and XeLaTeX."]
    for board in leaderboard.boards:
        lines += _table(board, leaderboard.tried)
    return "\n".join(lines) + "\n"


def _inert(text: str) -> str:
    return _FORMULA.sub("'", printable(" ".join(text.split())))


def _escaped(text: Text) -> str:
    plain = printable(" ".join(str(translate(text)).split()))
    return re.sub(r"-(?=-)", "-{}", plain).translate(str.maketrans(_LATEX))


def _figure(text: str) -> str:
    """With a true minus sign."""
    return re.sub(r"(?<![-\d])-(?=\d)", "$-$", _escaped(text))


def _table(board: Board, tried: int) -> Iterator[str]:
    meaning = say(
        "The return is a total. Selection is the yearly return after the market, styles and industries, and its rank "
        "is followed by the ranks that the evidence allows. p is one-sided, with Holm’s correction for {tried:,} "
        "tried. The labels’ worth is the yearly lead of the real run over its twins, with its 95% interval. The "
        "composite is the mean z-score of return, drawdown and Sortino ratio. Cost is of model calls, in US dollars "
        "an episode.",
        tried=tried,
    )
    invented = [say("The market is simulated.")] if board.simulated else []
    caption = " ".join(map(_escaped, [say("{title}.", title=heading(board)), *invented, meaning, *board.notes]))
    yield from (r"\begin{table}[htbp]", r"\centering", rf"\caption{{{caption}}}", r"\resizebox{\linewidth}{!}{%")
    yield from (r"\begin{tabular}{lrrrrrrrrrrrllll}", r"\toprule", " & ".join(map(_escaped, _HEADINGS)) + r" \\")
    yield r"\midrule"
    for entry in board.entries:
        statuses = {question: STATUSES[answer.status] for question, answer in entry.verdict.answers.items()}
        answers = map(_escaped, (statuses | {"skill": _skill(entry)[0]}).values())
        yield " & ".join([_escaped(entry.agent), *map(_figure, _figures(entry)), *answers]) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}")


def _figures(entry: Entry) -> list[str]:
    selection = entry.selection
    worth = entry.labels_worth
    return [
        percent(entry.metrics["total_return"]),
        str(entry.return_rank or "–"),
        _number(entry.metrics["sharpe"]),
        percent(entry.metrics["max_drawdown"]),
        percent(selection.value if selection else None),
        f"[{percent(selection.low)}, {percent(selection.high)}]" if selection else "–",
        f"{entry.selection_rank} ({rank_range(entry)})" if entry.selection_rank else "–",
        p_value(entry.p_corrected),
        f"{percent(worth.value)} [{percent(worth.low)}, {percent(worth.high)}]" if worth else "–",
        _number(entry.composite),
        _number(entry.model_cost),
    ]
