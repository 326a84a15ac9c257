"""Which of a row's numbers is the score, in a reply that also gives ranks, returns or confidences."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

# What a line says of each stock or period in it: its name, and the numbers beside that, in order.
RowReader = Callable[[str], Iterable[tuple[str, list[float]]]]

# These are whole words, since companies are called Franklin or Operating Systems.
_SCORE = re.compile(r"(?<![a-z])(?:scores?|ratings?)(?![a-z])|分数|评分|得分", re.IGNORECASE)
_OTHER_FIGURE = re.compile(
    r"(?<![a-z])(?:rank(?:ing)?s?|confidence|certainty)(?![a-z])|排名|名次|排序|序号|置信度|^(?:#|no\.?|position)$",
    re.IGNORECASE,
)
_BETWEEN_CELLS = re.compile(r"[|,;\t]| {2,}")
_LONGEST_HEADING = 30  # characters
_FEWEST_ROWS = 3  # that can show what a column is


def names_the_score(heading: str) -> bool:
    return bool(_SCORE.search(heading)) and not names_another_figure(heading)


def names_another_figure(heading: str) -> bool:
    return bool(_OTHER_FIGURE.search(heading.strip("*` ")))


def scores_in_lines(
    lines: Iterable[str], read_row: RowReader, read_cell: Callable[[str], float | None]
) -> dict[str, float]:
    """The score of each stock or period that the lines give one for. Of two lists, the later counts."""
    # A column is one place in the rows of one list.
    columns: dict[tuple[int, int], dict[str, float]] = defaultdict(dict)
    times_listed: Counter[str] = Counter()
    for name, numbers in _rows(lines, read_row, read_cell):
        # A cell such as "N/A" beside a number is about something else.
        known = [number for number in numbers if not math.isnan(number)] or numbers[:1]
        for place, number in enumerate(known):
            columns[times_listed[name], place][name] = number
        times_listed[name] += bool(known)

    scores: dict[str, float] = {}
    for listing in sorted({listing for listing, _ in columns}):
        found = [column for (own, _), column in sorted(columns.items()) if own == listing]
        if scores or len(found) > 1:
            found = [column for column in found if not _are_ranks(column)]
        if found and not _is_ambiguous(found):
            scores |= found[0]
    return scores


def _rows(
    lines: Iterable[str], read_row: RowReader, read_cell: Callable[[str], float | None]
) -> Iterator[tuple[str, list[float]]]:
    """Under a table's header, a row has only the number that is headed as the score."""
    headings: list[str] = []
    for line in lines:
        cells = [cell.strip("\"'*` ") for cell in _BETWEEN_CELLS.split(_unpadded(line))]
        rows = list(read_row(line))
        if not rows and _is_a_header(cells):
            headings = cells
        elif len(rows) != 1 or len(cells) != len(headings):
            yield from rows
        elif any(map(names_the_score, headings)):
            score = read_cell(
                next(cell for cell, heading in zip(cells, headings, strict=True) if names_the_score(heading))
            )
            yield rows[0][0], [] if score is None else [score]
        else:
            kept = [cell for cell, heading in zip(cells, headings, strict=True) if not names_another_figure(heading)]
            yield from read_row("|".join(kept))


def _unpadded(line: str) -> str:
    """Between bars, other separators are part of a cell's text."""
    if "|" not in line:
        return line.strip()
    return " ".join(re.sub(r"[,;]", " ", line).split()).strip("|")


def _is_a_header(cells: list[str]) -> bool:
    is_short = len(cells) > 1 and max(map(len, cells)) <= _LONGEST_HEADING
    return is_short and any(names_the_score(cell) or names_another_figure(cell) for cell in cells)


def _are_ranks(column: dict[str, float]) -> bool:
    return len(column) >= _FEWEST_ROWS and sorted(column.values()) == list(range(1, len(column) + 1))


def _is_ambiguous(columns: list[dict[str, float]]) -> bool:
    """Most rows have two numbers, and nothing tells which is the score. A wrong guess could rule memory out."""
    return len(columns) > 1 and len(columns[1]) >= max(_FEWEST_ROWS, len(columns[0]) / 2)
