"""How a result is worded and drawn by `report`, which sits above it and registers its functions here."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import singledispatch
from importlib import import_module
from typing import Any

from ktdfin.wording import Text

# What made the result that is being saved. A command sets it while it runs, and `report` reads it.
current_provenance: ContextVar[Callable[[], dict[str, Any]] | None] = ContextVar("provenance", default=None)


@dataclass(frozen=True)
class Words:
    """What the report says of an answer.

    Attributes
    ----------
    tests
        What each test measures, by its name.
    details
        The answer's keys in JSON that hold sentences.
    """

    summary: Text
    next_step: Text = ""
    tests: Mapping[str, Text] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)


@singledispatch
def words_for(evidence: object, answer: Any) -> Words:
    """The sentences of an answer, which are chosen by the type of its evidence."""
    for report in ("ktdfin.report", "ktdfin.report.probe", "ktdfin.report.strategy"):
        import_module(report)
        if type(evidence) in words_for.registry:
            return words_for(evidence, answer)
    raise NotImplementedError(f"ktdfin.report has no words for {type(evidence).__name__}.")


@words_for.register
def _stored_words(evidence: Words, answer: Any) -> Words:
    """An answer that was read from a file has its sentences in place of its evidence."""
    return evidence


@singledispatch
def notebook_html(result: object) -> str | None:
    """The result's report, for a notebook. None makes the notebook show its plain text instead."""
    return None


@singledispatch
def latex_tables(result: object) -> str:
    raise NotImplementedError(f"No LaTeX is registered for {type(result).__name__}. Import ktdfin.report first.")
