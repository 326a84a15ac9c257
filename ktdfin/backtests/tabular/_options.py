"""What a user can say about a table of a backtest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from ktdfin.backtests._weights import check_fill
from ktdfin.backtests.tabular._headers import ROLES
from ktdfin.errors import UsageError
from ktdfin.market import RulesSource
from ktdfin.tables import TableOptions

KINDS = ("trades", "holdings", "weights", "ratings", "nav")


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a setting to the file. `ktdfin.read_backtest` describes each."""

    kind: str | None = None
    start: np.datetime64 | None = None
    end: np.datetime64 | None = None
    cash: float | None = None
    fill: str | None = None
    opening: str | Mapping[str, float] | None = None
    table: TableOptions = field(default_factory=TableOptions)
    symbol: str | None = None
    ignore: Sequence[str] = ()
    rules: RulesSource | None = None

    def ignored(self, headers: Sequence[str]) -> list[str]:
        """Those of these headers that the user wants left unread."""
        named = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        wanted = {str(header).strip().casefold() for header in named}
        return [header for header in headers if header.casefold() in wanted]

    def for_other_tables(self) -> "ReadOptions":
        """Without the options that describe the main table of a file or a folder."""
        return replace(self, kind=None, table=replace(self.table, columns={}, sheet=None))

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise UsageError(f"`--kind` is {self.kind!r}. Use {', '.join(KINDS)}.")
        if self.start is not None and self.end is not None and self.end < self.start:
            raise UsageError(f"`--end` {self.end} is before `--start` {self.start}. Swap them.")
        if self.cash is not None and not (isinstance(self.cash, int | float | np.number) and 0 < self.cash < 1e15):
            raise UsageError(f"`--cash` is {self.cash!r}. Give the starting capital as a positive number.")
        if self.fill is not None:
            check_fill(self.fill)
        if isinstance(self.opening, Mapping):
            if not all(isinstance(n, int | float | np.number) and math.isfinite(n) for n in self.opening.values()):
                raise UsageError("`--opening` needs a number of shares for each symbol.")
        elif self.opening not in (None, "sold", "none"):
            raise UsageError(f"`--opening` is {self.opening!r}. Use sold, none, or a list like 600519=100,000001=2000.")
        for role in self.table.columns:
            if role not in ROLES:
                known = get_close_matches(str(role), ROLES) or list(ROLES)
                raise UsageError(f"`--columns` names the role {role!r}, which is unknown. Use {', '.join(known)}.")
