"""What a probe found. Reports draw this and calculate nothing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, PositiveInt, ValidationError

from ktdfin.agents import HardeningCost
from ktdfin.answers import Answer, Status
from ktdfin.display import notebook_html
from ktdfin.errors import DataError
from ktdfin.llm import Usage
from ktdfin.probes._scores import Score
from ktdfin.storage import jsonable, read_manifest
from ktdfin.wording import Text

_FORMAT = 1

# The best of ten models in KTD-Fin (Zhu et al., arXiv 2605.28359), and its unconditional chance levels.
PAPER = {"top1": (0.030, 0.003), "top5": (0.102, 0.014), "date7": (0.160, 0.019), "joint": (0.015, 0.0)}


@dataclass(frozen=True, repr=False, kw_only=True)
class Conclusion(Answer):
    """Whether something hidden is recovered. ``shown`` means that the mask does not hide it.

    Attributes
    ----------
    score
        The score that decides.
    p
        Its p-value after Holm's correction over all of the probe's conclusions.
    at_most
        How far above chance the top of the interval lies, among the answered items.
    """

    score: str | None = None
    p: float | None = None
    at_most: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("status", "reason", "summary", "score", "p", "at_most")}


@dataclass(frozen=True)
class Example:
    """An item that an attacker got right. `rank` is the true stock's place among its guesses, if it is there."""

    alias: str
    text: str
    symbol: str
    name: str
    date: str
    guessed: tuple[str, ...]
    guessed_date: str | None
    rank: int | None


@dataclass(frozen=True)
class Channel:
    """One attacker's deciding score without one channel, and with only that channel and the board."""

    channel: str
    score: str
    without: Score
    alone: Score


@dataclass(frozen=True)
class AttackerResult:
    """One attacker's scores. `unanswered` is the sum of `refused`, `unreadable` and `too_long`.

    `by_stock` has, for each true symbol, its ``items`` and how many of them were ``named`` under the deciding score.
    """

    name: str
    kind: Literal["built-in", "model", "own"]
    items: int
    unanswered: int
    refused: int
    unreadable: int
    too_long: int
    top1: Score
    top5: Score
    date7: Score
    date30: Score
    date90: Score
    sector: Score
    board: Score
    joint: Score
    identity: Conclusion
    date: Conclusion
    channels: tuple[Channel, ...] = ()
    channel_summary: Text = ""
    examples: tuple[Example, ...] = ()
    usage: Usage | None = None
    by_stock: dict[str, dict[str, int]] = field(default_factory=dict, repr=False, hash=False)

    @property
    def scores(self) -> dict[str, Score]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Score)}


@dataclass(frozen=True, repr=False)
class Probe:
    """How much of a mask each attacker undid. ``probe["levels"]`` is one attacker's result.

    Attributes
    ----------
    model_identity, model_date
        The headline: the conclusions over models and attackers of your own. They are ``untested`` if there was none.
    identity, date
        The conclusions over all attackers, including the built-in programs that hold the price history.
    hardening
        What hardening costs an honest agent, if the numbers were hardened.
    source
        A name for the ``prompts`` that were attacked, the ``start`` and ``end`` of their days, and their
        ``universe`` if they had one. An audit matches these to its blinded arm.
    """

    market: str
    simulated: bool
    settings: dict[str, Any]
    identity: Conclusion
    date: Conclusion
    model_identity: Conclusion
    model_date: Conclusion
    attackers: tuple[AttackerResult, ...]
    hardening: HardeningCost | None = None
    remarks: tuple[Text, ...] = field(default=())
    source: dict[str, Any] = field(default_factory=dict)

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    def __getitem__(self, name: str) -> AttackerResult:
        return {attacker.name: attacker for attacker in self.attackers}[name]

    def __repr__(self) -> str:
        headline = dict.fromkeys([self.model_identity.summary, self.model_date.summary])
        return f"<Probe of {self.market}: {' '.join(headline)}>"

    def to_dict(self) -> dict[str, Any]:
        """The content of ``probe.json``."""
        attackers = [_with_conclusions(attacker) for attacker in self.attackers]
        fields = _with_conclusions(self) | {"attackers": attackers}
        fields["notes"] = fields.pop("remarks")
        return {"format": _FORMAT} | fields

    def to_frame(self) -> pd.DataFrame:
        """A row per attacker and score."""
        rows = [
            {"attacker": attacker.name, "score": name} | _row(score)
            for attacker in self.attackers
            for name, score in attacker.scores.items()
        ]
        return pd.DataFrame(rows).set_index(["attacker", "score"])

    def channel_frame(self) -> pd.DataFrame:
        """A row per attacker and channel: the rate with everything, without the channel, and with it alone."""
        rows = [
            (attacker.name, row.channel, row.score, attacker.scores[row.score].rate, row.without.rate, row.alone.rate)
            for attacker in self.attackers
            for row in attacker.channels
        ]
        columns = ["attacker", "channel", "score", "everything", "without", "alone"]
        return pd.DataFrame(rows, columns=columns).set_index(columns[:2])

    def _repr_html_(self) -> str | None:
        return notebook_html(self)


class _StoredConclusion(BaseModel):
    status: Status
    score: Literal["top1", "top5", "date7"] | None = None


class _StoredAttacker(BaseModel):
    name: str
    kind: str
    items: PositiveInt
    top1: Score
    top5: Score
    date7: Score
    identity: _StoredConclusion
    date: _StoredConclusion
    by_stock: dict[str, dict[str, int]] = {}


class _StoredProbe(BaseModel):
    settings: dict[str, Any]
    attackers: list[_StoredAttacker]
    source: dict[str, Any] = {}


def read_probe(path: Path) -> dict[str, Any]:
    """What an audit reads of a stored ``probe.json``."""
    stored = read_manifest(path, _FORMAT)
    try:
        return _StoredProbe.model_validate(stored).model_dump()
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise DataError(
            f"{path} is not as `ktdfin probe` writes it: see {place}. Repeat that command; no call is paid twice."
        ) from None


def _with_conclusions(result: Probe | AttackerResult) -> dict[str, Any]:
    conclusions = {name: value.to_dict() for name, value in vars(result).items() if isinstance(value, Conclusion)}
    return jsonable(result) | jsonable(conclusions)


def _row(score: Score) -> dict[str, Any]:
    return vars(score) | {"answered": score.answered.items, "answered_rate": score.answered.rate}
