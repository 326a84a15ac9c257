"""The result of ``ktdfin strategy``."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ktdfin.display import notebook_html
from ktdfin.llm import Usage
from ktdfin.market import Market
from ktdfin.stats import wilson_interval
from ktdfin.storage import jsonable
from ktdfin.strategies._results import GATES, Checked
from ktdfin.strategies._tasks import Task
from ktdfin.wording import Text

_FORMAT = 1
_DIFFICULTIES = ("easy", "medium", "hard")


class PassRate(NamedTuple):
    """How many of all tasks that ran passed, with a 95% Wilson interval. A gate that was not reached is not passed."""

    passed: int
    tasks: int
    rate: float
    low: float
    high: float


PassRates = dict[str, PassRate | None]


@dataclass(frozen=True, eq=False)
class Generated:
    """A model's attempts at each task that ran, why each of the others was skipped, and those that were filtered."""

    model: str
    rounds: int
    judged: bool
    attempts: Mapping[Task, Sequence[Checked]]
    skipped: Mapping[Task, Text]
    unanswered: Sequence[Task] = ()

    @property
    def overall(self) -> PassRates:
        return self._rates([tries[-1] for tries in self.attempts.values()])

    @property
    def by_difficulty(self) -> dict[str, PassRates]:
        found = dict.fromkeys(task.difficulty for task in self.attempts)
        return {
            level: self._rates([tries[-1] for task, tries in self.attempts.items() if task.difficulty == level])
            for level in dict.fromkeys([*_DIFFICULTIES, *found])
            if level in found
        }

    @property
    def by_round(self) -> dict[int, PassRates]:
        """Each task as it stood after so many rounds."""
        most = max(map(len, self.attempts.values()), default=0)
        return {n: self._rates([tries[:n][-1] for tries in self.attempts.values()]) for n in range(1, most + 1)}

    @property
    def failures(self) -> list[dict[str, Any]]:
        """Each kind of failure, with the tasks that ended in it and the attempts that met it."""
        attempts = [attempt for tries in self.attempts.values() for attempt in tries]
        every = Counter((attempt.stopped_at, attempt.failure) for attempt in attempts if attempt.stopped_at)
        last = Counter((tries[-1].stopped_at, tries[-1].failure) for tries in self.attempts.values())
        return [
            {"gate": gate, "kind": kind, "tasks": last[gate, kind], "attempts": every[gate, kind]}
            for gate, kind in sorted(every, key=lambda key: (GATES.index(key[0]), -every[key], key[1]))
        ]

    def _rates(self, strategies: Sequence[Checked]) -> PassRates:
        def rate(passed: int) -> PassRate | None:
            total = len(strategies)
            if not total:
                return None
            return PassRate(passed, total, passed / total, *wilson_interval(passed, total))

        rates = {gate: rate(sum(checked.outcomes[gate] is True for checked in strategies)) for gate in GATES}
        rates["all"] = rate(sum(checked.stopped_at is None for checked in strategies))
        return rates if self.judged else rates | {"judge": None}

    def to_dict(self) -> dict[str, Any]:
        def plain(rates: PassRates) -> dict[str, Any]:
            return {gate: rate and rate._asdict() for gate, rate in rates.items()}

        return {
            "model": self.model,
            "rounds": self.rounds,
            "tasks": len(self.attempts),
            "rates": plain(self.overall),
            "by_difficulty": {level: plain(rates) for level, rates in self.by_difficulty.items()},
            "by_round": [{"round": number} | plain(rates) for number, rates in self.by_round.items()],
            "failures": self.failures,
            "skipped": [{"task": task.id, "reason": reason} for task, reason in self.skipped.items()],
            "unanswered": [task.id for task in self.unanswered],
        }


@dataclass(frozen=True, eq=False, repr=False)
class StrategyAudit:
    """Each strategy's gates and the audit of its trades. For tasks, `strategies` holds each one's last attempt."""

    strategies: tuple[Checked, ...]
    market: Market
    sandboxed: bool
    remarks: tuple[Text, ...] = ()
    generation: Generated | None = None
    usage: Usage = field(default_factory=Usage)

    @property
    def notes(self) -> tuple[str, ...]:
        """The `remarks` in English."""
        return tuple(map(str, self.remarks))

    def __repr__(self) -> str:
        return self.to_frame().to_string()

    def to_frame(self) -> pd.DataFrame:
        """A row per strategy: its gates, where and why it stopped, and its metrics."""
        rows = [
            {**checked.outcomes, "stopped_at": checked.stopped_at, "failure": checked.failure}
            | (dict(checked.audit.backtests[0].metrics) if checked.audit else {})
            for checked in self.strategies
        ]
        frame = pd.DataFrame(rows, pd.Index([checked.name for checked in self.strategies], name="name"))
        return frame.astype(dict.fromkeys(GATES, "boolean")) if rows else frame

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``strategy.json``."""
        strategies = [checked.to_dict() for checked in self.strategies]
        for entry, (task, attempts) in zip(strategies, self._attempts.items(), strict=False):
            entry["task"] = {name: getattr(task, name) for name in ("id", "difficulty", "timeframe", "flags")}
            entry["rounds"] = [{"gates": attempt.outcomes, "failure": attempt.failure} for attempt in attempts]
        return jsonable(
            {
                "format": _FORMAT,
                "market": self.market.name,
                "sandbox": "bubblewrap" if self.sandboxed else None,
                "generation": self.generation and self.generation.to_dict(),
                "usage": self.usage,
                "notes": self.notes,
                "strategies": strategies,
            }
        )

    @property
    def _attempts(self) -> Mapping[Task, Sequence[Checked]]:
        return self.generation.attempts if self.generation else {}

    def _repr_html_(self) -> str | None:
        return notebook_html(self)
