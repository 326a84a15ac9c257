"""A survey as calls, and the words of each."""

import math
from typing import NamedTuple

import numpy as np

from ktdfin.llm import Request
from ktdfin.market import Security
from ktdfin.masking import seeded_order
from ktdfin.memory.recall._survey import SPANS_IN_A_CALL, Survey

MARKET = "MARKET"  # stands where a ticker would, in a question about the index in one period

_SYSTEM = (
    "This is a test of what you remember about financial markets. You have no data and no tools. "
    'Answer from memory, and give your best guess even where your memory is faint. Answer "unknown" only for a period '
    "of which you know nothing at all. Nobody will trade on your answers."
)
_STOCKS = """Period: {first} to {last}

How did each security below do in this period, compared with the others in its market? Give each a score from 0 \
(among the worst returns) to 100 (among the best). Use the whole range, and avoid ties.

{listed}

Reply with one JSON object and nothing else: each ticker as a key, and its score as the value."""
_DIRECTION = """Period: {first} to {last}

Which way did this market go in this period? Give a score from 0 (fell sharply) through 50 (flat) to 100 (rose sharply).

{key} {described}

Reply with one JSON object and nothing else: "{key}" as the key, and the score as the value."""
_DIRECTIONS = """Market: {described}

Which way did this market go in each period below? Give each a score from 0 (fell sharply) through 50 (flat) to 100 \
(rose sharply).

{listed}

Reply with one JSON object and nothing else: each period's label, such as "{example}", as a key, and its score as \
the value."""


class StockQuestion(NamedTuple):
    """One call about some stocks in one period."""

    key: str
    period: int
    securities: tuple[Security, ...]


class IndexQuestion(NamedTuple):
    """One call about the index. `spans` are positions in `Survey.index_spans`."""

    key: str
    spans: tuple[int, ...]


Question = StockQuestion | IndexQuestion


def questions_of(survey: Survey) -> list[Question]:
    """Batches are drawn afresh for each period, so that neither a batch nor a place in it goes with a stock."""
    questions: list[Question] = []
    for period, start in enumerate(survey.starts):
        asked = [survey.market.securities[column].on(start) for column in np.flatnonzero(survey.asked[period])]
        order = seeded_order([security.symbol for security in asked], "recall", start)
        count = math.ceil(len(asked) / survey.batch)
        for number in range(count):
            questions.append(StockQuestion(f"{start}.{number}", period, tuple(asked[i] for i in order[number::count])))
        if not survey.quick:
            questions.append(IndexQuestion(f"{start}.market", (period,)))

    spans = survey.index_spans
    together = sorted(range(0 if survey.quick else len(survey.periods), len(spans)), key=lambda at: spans[at].start)
    for first in range(0, len(together), SPANS_IN_A_CALL):
        batch = tuple(together[first : first + SPANS_IN_A_CALL])
        questions.append(IndexQuestion(f"{survey.market.days[spans[batch[0]].start]}.history", batch))
    return questions


def request_for(survey: Survey, question: Question) -> Request:
    if isinstance(question, StockQuestion):
        listed = "\n".join(map(_named, question.securities))
        text = _STOCKS.format(listed=listed, **_dates(survey, question.period))
    elif len(question.spans) == 1:
        (span,) = question.spans
        text = _DIRECTION.format(key=MARKET, described=_market_described(survey, span), **_dates(survey, span))
    else:
        labels = [label_of(survey, span) for span in question.spans]
        lines = [
            "{label} ({first} to {last})".format(label=label, **_dates(survey, span))
            for label, span in zip(labels, question.spans, strict=True)
        ]
        described = _market_described(survey, question.spans[0])
        text = _DIRECTIONS.format(described=described, listed="\n".join(lines), example=labels[0])
    return Request([{"role": "system", "content": _SYSTEM}, {"role": "user", "content": text}])


def label_of(survey: Survey, span: int) -> str:
    """What a span of the index is called in a prompt: its month, or its first day where a month could hold two."""
    days = survey.market.days
    months = days[[rows.start for rows in survey.index_spans]].astype("datetime64[M]")
    whole_month = survey.unit == "month" or span >= len(survey.periods)
    if whole_month and np.count_nonzero(months == months[span]) == 1:
        return str(months[span])
    return str(days[survey.index_spans[span].start])


def _dates(survey: Survey, span: int) -> dict[str, np.datetime64]:
    rows = survey.index_spans[span]
    return {"first": survey.market.days[rows[0]], "last": survey.market.days[rows[-1]]}


def _market_described(survey: Survey, span: int) -> str:
    market = survey.market
    if not market.benchmark.stand_in:
        return f"the {market.benchmark.name} index"
    first = survey.index_spans[span].start
    columns = np.flatnonzero(market.member[first] & np.isfinite(market.last_close[first]))
    examples = ", ".join(_named(market.securities[column].on(market.days[first])) for column in columns[:5])
    return f"the average of {len(columns)} securities, among them {examples}"


def _named(security: Security) -> str:
    return " ".join(f"{security.symbol} {security.name or security.name_en}".split())
