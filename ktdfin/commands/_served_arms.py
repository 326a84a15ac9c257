"""The arms of `verify`: the real run, its twins and a shuffled run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ktdfin.commands._served_runs import ServedArm
from ktdfin.errors import UsageError
from ktdfin.market import Market, Window, narrowed
from ktdfin.serving import AgentCommand, Run, Sources, VendorRecord, VerifyFolder
from ktdfin.shuffling import (
    SHUFFLED,
    TWIN,
    Shuffle,
    Translation,
    Twin,
    TwinKey,
    apply_twin_key,
    planned_twins,
    shuffle_market,
    twin_market,
)
from ktdfin.storage import jsonable


@dataclass(frozen=True, eq=False)
class ServedArms:
    """`symbols` is None where the agent chooses its own.

    Each arm adds what it draws to `keys`, so that a later release plays the same markets.
    """

    command: AgentCommand
    market: Market
    window: Window
    symbols: tuple[str, ...] | None
    folder: VerifyFolder
    news: bool = True

    def first(self, keys: dict[str, Any], twins: int | None) -> list[ServedArm]:
        """`twins` is None for the number that the size needs."""
        days = self.market.days[self.market.periods(self.window.start, self.window.end)]
        real = self._arm("bright", "real", "the real run", self._real_bars(), self.symbols, days[0], days[-1])
        if not self.command.takes_twins:
            return [real, self.shuffled(keys)]
        assert self.symbols is not None
        # Twins that were played stay in the test. Dropping some after seeing them would bias it.
        seeds = [key["seed"] for name, key in keys.items() if name.startswith(TWIN) and self.folder.has_calls(name)]
        played = max(seeds, default=-1) + 1
        count = planned_twins(len(self.symbols), len(days)) if twins is None else twins
        return [real, *(self._twin(seed, keys) for seed in range(max(count, played)))]

    def _real_bars(self) -> Market:
        """A twin has only the agent's own stocks, so the real run is served no others either."""
        market = self.market
        if not self.command.takes_twins or self.symbols is None:
            return market
        columns = [market.columns[symbol] for symbol in self.symbols]
        return replace(narrowed(market, columns), news=None, fundamentals=None)

    def _twin(self, seed: int, keys: dict[str, Any]) -> ServedArm:
        name = f"{TWIN}-{seed}"
        if name in keys:
            twin = apply_twin_key(self.market, TwinKey.from_json(keys[name]))
        else:
            twin = twin_market(self.market, self.window, seed, self.symbols, whole_list=True)
        key = twin.key
        keys[name] = jsonable(key)
        return self._arm(TWIN, name, f"twin {seed}", twin.market, key.universe, key.start, key.end, twin)

    def shuffled(self, keys: dict[str, Any]) -> ServedArm:
        shuffle = shuffle_market(self.market, self.window, 0, keys.get(SHUFFLED, {}).get("lag"))
        shuffle = replace(shuffle, key=replace(shuffle.key, universe=self.symbols))
        key = shuffle.key
        keys[SHUFFLED] = {"lag": key.lag}
        return self._arm(
            SHUFFLED, SHUFFLED, "the shuffled run", shuffle.market, self.symbols, key.start, key.end, shuffle
        )

    def _arm(
        self,
        level: str,
        folder: str,
        title: str,
        market: Market,
        symbols: tuple[str, ...] | None,
        start: np.datetime64,
        end: np.datetime64,
        shown: Twin | Shuffle | None = None,
    ) -> ServedArm:
        symbols = symbols or market.symbols
        steps = self.command.steps(market, symbols, start, end)
        if not steps:
            raise UsageError("The `--window` has no day to decide on, since no open follows it. Give a longer one.")
        sources = Sources(
            self._vendor_record,
            Translation(self.market, shown.key if isinstance(shown, Twin) else None),
            self.symbols or self.market.symbols,
            serves_market_rows=self.command.takes_twins and level != SHUFFLED,
            serves_undisguised=self.news,
        )
        run = Run(title, self.folder.run_folder(folder), market, steps, sources)
        return ServedArm(level, run, symbols, start, end, shown)

    @cached_property
    def _vendor_record(self) -> VendorRecord:
        return VendorRecord(self.folder.path / "vendors")
