"""The result of a replay."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ktdfin.answers import Answer, Test
from ktdfin.display import notebook_html
from ktdfin.errors import DataError
from ktdfin.llm import Usage, cutoff_notes
from ktdfin.stats import Estimate
from ktdfin.storage import jsonable, read_manifest
from ktdfin.wording import Text, say

_FORMAT = 1


def replay_test(name: str, right: int, compared: int, periods: int, p: float, own_stocks: bool = False) -> Test:
    """One test: ``tickers``, ``month`` or ``dates``. Its pairs are not independent, so their share has no interval.

    Parameters
    ----------
    right, compared
        Of the pairs that the model treated differently, those in which it preferred the label that went on to do
        better, and all of them. For dates, every two calls are a pair.
    periods
        The periods that got a readable answer.
    own_stocks
        The prompt's own stocks changed places, for lack of others.
    """
    share = Estimate(right / compared if compared else math.nan, math.inf, compared, df=1)
    counts = {"right": right, "compared": compared, "periods": periods}
    return Test(name, share, p, counts | ({"own_stocks": True} if own_stocks else {}))


@dataclass(frozen=True)
class ReplayFinding:
    """What an audit needs of a replay: whose decisions followed the future of their labels, and on which days."""

    model: str
    start: str
    end: str
    tests: tuple[Test, ...]

    @property
    def significant(self) -> list[Test]:
        return detecting_memory(self.tests)


def detecting_memory(tests: Iterable[Test]) -> list[Test]:
    """Where a prompt's own stocks changed places, their data were in it, so skill could do what memory does."""
    return [test for test in tests if test.significant and not test.facts.get("own_stocks")]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Replay(Answer):
    """Whether an agent's model goes by the future of the tickers and dates that it is shown.

    Attributes
    ----------
    status
        ``found`` or ``inconclusive``. A replay never rules memory out.
    tests
        Those of ``tickers``, ``month`` and ``dates`` that the recording allowed, each with its `p`.
    pairs
        A row for each pair of tickers: the day, both labels, the returns that followed, and the model's stance on each.
    dates
        A row for each date shown: the return that followed, and the model's net buying.
    unanswered
        The calls whose reply held no readable decision. They count for nothing.
    reading_remarks
        How the recorded replies were read.
    """

    model: str
    market: str
    simulated: bool
    period: str
    start: str
    end: str
    pairs: pd.DataFrame
    dates: pd.DataFrame
    asked: int
    unanswered: int
    usage: Usage
    reading_remarks: tuple[Text, ...]

    @property
    def reading(self) -> tuple[str, ...]:
        """The `reading_remarks` in English."""
        return tuple(map(str, self.reading_remarks))

    def __repr__(self) -> str:
        return f"{self.model}: memory {self.status}. {self.summary}"

    @property
    def remarks(self) -> list[Text]:
        """What a replay assumes, and what it cannot show."""
        notes: list[Text] = [
            say(
                "One call is replayed for each decision, with everything before it as it was recorded. In a chain of "
                "calls, that one is not the whole agent: memory may enter in the others."
            ),
            say(
                "A replay assumes that the model goes by labels when they contradict the numbers and the news. "
                "One that notices the contradiction may ignore its memory here, and use it in a real run."
            ),
        ]
        if any(test.name == "month" for test in self.tests):
            few = say(
                "The recording is short, so a month's pairs count one by one. A tilt to a theme that cuts across "
                "industries and styles, and happened to win that month, could pass for memory."
            )
            notes.append(few)
        return [*notes, *cutoff_notes(self.model)]

    @property
    def notes(self) -> list[str]:
        """The `remarks` in English."""
        return list(map(str, self.remarks))

    def to_frame(self) -> pd.DataFrame:
        """The `pairs`."""
        return self.pairs

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``replay.json``."""
        tests = [{"name": test.name, **test.facts, "p": test.p} for test in self.tests]
        memory = {
            "status": self.status,
            "reason": self.reason,
            "summary": self.summary,
            "next_step": self.next_step or None,
        }
        return jsonable(
            {
                "format": _FORMAT,
                "calls": self.usage.calls,
                "memory": memory | {"tests": tests},
                "model": self.model,
                "market": self.market,
                "period": self.period,
                "start": self.start,
                "end": self.end,
                "usage": self.usage,
                "asked": self.asked,
                "unanswered": self.unanswered,
                "reading": self.reading_remarks,
                "assumptions": self.remarks,
                "pairs": self.pairs.to_dict("records"),
                "dates": self.dates.to_dict("records"),
            }
        )

    def _repr_html_(self) -> str | None:
        return notebook_html(self)


def finding_of(replay: Replay) -> ReplayFinding:
    return ReplayFinding(replay.model, replay.start, replay.end, replay.tests)


def read_finding(path: Path) -> ReplayFinding:
    """From a stored ``replay.json``."""
    from pydantic import TypeAdapter, ValidationError, validate_call

    stored = read_manifest(path, _FORMAT)
    try:
        model, start, end = TypeAdapter(list[str]).validate_python([stored[key] for key in ("model", "start", "end")])
        tests = tuple(validate_call(replay_test)(**test) for test in stored["memory"]["tests"])
        pd.to_datetime([start, end], format="%Y-%m-%d")
    except (KeyError, TypeError, ValidationError, ValueError):
        raise DataError(
            f"{path} is not as `ktdfin replay` writes it. Repeat that command; no call is paid twice."
        ) from None
    return ReplayFinding(model, start, end, tests)
