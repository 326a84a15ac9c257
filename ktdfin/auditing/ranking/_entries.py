"""One agent's entry before it is ranked, from an `Audit` or from the ``audit.json`` of one."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.analysis import QUESTIONS, Verdict
from ktdfin.answers import Answer
from ktdfin.auditing._audit import Audit
from ktdfin.auditing._standing import standing_of
from ktdfin.auditing.ranking._results import Entry
from ktdfin.display import Words
from ktdfin.llm import Usage
from ktdfin.stats import Estimate
from ktdfin.wording import Text, phrase_from_json

# Logs of one experiment often begin or end a day apart.
_LEAST_OVERLAP = 0.95


@dataclass(frozen=True, eq=False)
class Contender:
    """An entry, with what decides its board and the notes on it.

    Attributes
    ----------
    market
        Its name, or None without prices.
    windows
        A table for each, by day, with a checksum of the ``prices`` and the day's ``selection``.
    notes
        The audit's assumptions, each with whether it is a doubt.
    """

    entry: Entry
    market: str | None
    simulated: bool
    windows: tuple[pd.DataFrame, ...]
    widening: float
    in_doubt: bool
    hardly_invested: bool
    from_nav: bool
    model_free: bool
    notes: tuple[tuple[Text, bool], ...]

    @property
    def schedule(self) -> Hashable:
        return tuple((days.index[0], days.index[-1], len(days)) for days in self.windows)

    @property
    def daily_selection(self) -> pd.Series:
        return pd.concat(self.windows)["selection"].groupby(level=0).first()

    def compares_with(self, other: "Contender") -> bool:
        """Whether the two had the same windows, near enough, and in them the same members and prices."""
        if len(self.windows) != len(other.windows) or (self.market is None) != (other.market is None):
            return False
        for mine, theirs in zip(self.windows, other.windows, strict=True):
            shared = mine.index.intersection(theirs.index)
            if len(shared) < _LEAST_OVERLAP * len(mine.index.union(theirs.index)):
                return False
            if list(mine.loc[shared, "prices"]) != list(theirs.loc[shared, "prices"]):
                return False
        return True

    def named(self, agent: str) -> "Contender":
        return replace(self, entry=replace(self.entry, verdict=replace(self.entry.verdict, agent=agent)))


@dataclass(frozen=True)
class AuditedAgents:
    """The agents of one audit, and how many its author tried. `label` tells them from others of the same names."""

    contenders: Sequence[Contender]
    tried: int
    label: str

    @classmethod
    def of(cls, audit: Audit, label: str) -> "AuditedAgents":
        pairs = zip(audit.verdicts, audit.summaries, strict=True)
        contenders = [_contender(verdict, standing_of(verdict, summary)) for verdict, summary in pairs]
        return cls(contenders, audit.settings.tried or len(contenders), label)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], label: str) -> "AuditedAgents":
        pairs = zip(stored["verdicts"], stored["standings"], strict=True)
        contenders = [_contender(_verdict(verdict, standing), standing) for verdict, standing in pairs]
        return cls(contenders, int(stored["tried"]), label)


def _verdict(stored: Mapping[str, Any], standing: Mapping[str, Any]) -> Verdict:
    """Each answer keeps all its stored keys as its facts, so it is written out again as it was."""
    effects = {"memory": _estimate(standing["labels_worth"]), "skill": _estimate(standing["selection"])}
    answers = {}
    for question in QUESTIONS:
        answer = stored[question]
        if answer["status"] not in ("found", "not_found", "inconclusive", "untested"):
            raise ValueError(f"{question} is {answer['status']!r}")
        words = Words(*map(phrase_from_json, standing["words"][question]))
        answers[question] = Answer(answer["status"], answer["reason"], words, effects.get(question), facts=answer)
    return Verdict(str(stored["agent"]), **answers)


def _contender(verdict: Verdict, standing: Mapping[str, Any]) -> Contender:
    market = standing["market"]
    windows = tuple(map(_window, standing["windows"]))
    days = pd.concat(windows).index.unique().to_numpy("datetime64[D]")
    copied = ("mask", "episodes", "metrics", "bright_return", "attribution", "exposures", "p", "model_cost")
    entry = Entry(
        verdict=verdict,
        cohort=standing["kind"],
        start=days.min(),
        end=days.max(),
        days=len(days) if market else None,
        selection=_estimate(standing["selection"]),
        alpha9=_estimate(standing["alpha9"]),
        labels_worth=_estimate(standing["labels_worth"]),
        usage=standing["usage"] and Usage(**standing["usage"]),
        **{name: standing[name] for name in copied},
    )
    return Contender(
        entry=entry,
        market=market and market["name"],
        simulated=bool(market and market["simulated"]),
        windows=windows,
        widening=standing["widening"] or 1.0,
        notes=tuple((phrase_from_json(note), doubt) for note, doubt in standing["notes"]),
        **{name: standing[name] for name in ("in_doubt", "hardly_invested", "from_nav", "model_free")},
    )


def _window(stored: Mapping[str, str]) -> pd.DataFrame:
    columns = {"prices": stored["prices"].split() or "", "selection": np.array(stored["selection"].split(), float)}
    return pd.DataFrame(columns, pd.DatetimeIndex(stored["days"].split()))


def _estimate(stored: Mapping[str, Any] | None) -> Estimate | None:
    """JSON has null for an infinite error."""
    if stored is None:
        return None
    error = math.inf if stored["error"] is None else float(stored["error"])
    low_shift, high_shift = stored["shifts"]
    return Estimate(float(stored["value"]), error, stored["n"], stored["df"], (low_shift, high_shift))
