"""What the gates find, as frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ktdfin.auditing import Answer, Audit
from ktdfin.strategies._source import Source
from ktdfin.wording import Text

GATES = ("syntax", "runs", "trades", "judge", "no_leakage")

# What orders can depend on. The first four fail the fifth gate; the others are warnings.
Dependence = Literal["future", "same_bar", "calendar", "symbol", "price_level", "bar_count"]


@dataclass(frozen=True)
class Gate:
    """`passed` is None when the gate was not run or could not decide. `kind` names a failure, or why it could not."""

    passed: bool | None
    summary: Text
    kind: str | None = None


@dataclass(frozen=True)
class Observation:
    """One thing that the orders were seen to depend on, and the first order that shows it."""

    kind: Dependence | Literal["classes"]
    summary: Text
    date: str | None = None


@dataclass(frozen=True)
class Suspect:
    """A line that may be the cause. Lines explain a result and never decide one."""

    line: int
    kind: Dependence | Literal["random", "error"]
    reason: Text


@dataclass(frozen=True, eq=False)
class Checked:
    """One strategy after the gates.

    Attributes
    ----------
    gates
        Only those that were reached.
    cuts
        At how many bars the future was altered.
    undecided
        Why the test of later bars reached no result, if it did not.
    output
        The end of what the strategy printed.
    audit
        The usual audit of its trades, if it made any.
    """

    source: Source
    symbol: str
    gates: Mapping[str, Gate]
    leaks: tuple[Observation, ...] = ()
    warnings: tuple[Observation, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    cuts: int = 0
    undecided: Text = ""
    output: str = ""
    audit: Audit | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def outcomes(self) -> dict[str, bool | None]:
        return {name: self.gates[name].passed if name in self.gates else None for name in GATES}

    @property
    def peeks(self) -> list[Observation]:
        """The leaks from bars that had not closed."""
        return [leak for leak in self.leaks if leak.kind in ("future", "same_bar")]

    @property
    def label_leaks(self) -> list[Observation]:
        """The leaks from dates and tickers."""
        return [leak for leak in self.leaks if leak.kind in ("calendar", "symbol")]

    @property
    def answers(self) -> dict[str, Answer]:
        """The audit's four answers; none if it did not trade."""
        return self.audit.verdicts[0].answers if self.audit else {}

    @property
    def stopped_at(self) -> str | None:
        """The gate that it failed, else the first that could not decide. None: it passed all that were asked for."""
        open_gates = [name for name, gate in self.gates.items() if gate.kind]
        return min(open_gates, key=lambda name: self.gates[name].passed is None, default=None)

    @property
    def failure(self) -> str | None:
        return self.gates[self.stopped_at].kind if self.stopped_at else None

    def to_dict(self) -> dict[str, Any]:
        audit = self.audit.to_dict() if self.audit else {}
        return {
            "name": self.name,
            "file": self.source.file,
            "symbol": self.symbol,
            "gates": self.outcomes,
            "stopped_at": self.stopped_at,
            "failure": self.failure,
            "reasons": {name: gate.summary for name, gate in self.gates.items()},
            **{name: getattr(self, name) for name in ("leaks", "warnings", "suspects", "cuts", "output")},
            "verdict": audit["verdicts"][0] if audit else None,
            "backtest": audit["backtests"][0] if audit else None,
        }
