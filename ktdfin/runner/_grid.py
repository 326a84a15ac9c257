"""The grid of masks, modes, windows and seeds, and the settings that all its episodes share."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from ktdfin.agents import MODES, largest_members, parse_mode
from ktdfin.errors import UsageError
from ktdfin.market import Market, Rules, Window, one_ahead, parse_windows
from ktdfin.masking import EXTRA_LEVELS, LEVELS
from ktdfin.options import split_list
from ktdfin.shuffling import SHUFFLED, TWIN, Shuffle, Twin, shuffle_market, twin_market
from ktdfin.systems.presets import preset_named

RUN_LEVELS = (*LEVELS, *EXTRA_LEVELS, SHUFFLED)
_MOST_SEEDS = 10_000
_MOST_TWINS = 1_000


class Episode(NamedTuple):
    mask: str
    mode: str
    window: Window
    seed: int

    @property
    def name(self) -> str:
        """Fit for a file name on every system."""
        return f"{self.mask}_{self.mode}_{self.window.name.replace(':', '_')}_seed{self.seed}"


@dataclass(frozen=True)
class Grid:
    """Everything besides the agent and the market that decides a run's results.

    Attributes
    ----------
    universe
        The symbols that are offered, or how many of the largest members are. None offers all members.
    twins
        How many twins are played in each mode and window, whatever the number of seeds.
    twins_end
        In a run that was followed after its twins were played, the last day of their window.
    lag_days
        Set only in a run of format 2, whose shuffled markets all had the shortest lag.
    """

    masks: tuple[str, ...]
    modes: tuple[str, ...]
    windows: tuple[Window, ...]
    seeds: int = 1
    cash: float | None = None
    max_weight: float | None = None
    universe: int | tuple[str, ...] | None = None
    max_tool_calls: int = 99
    calendar_days: bool = False
    harden: bool = False
    preset: str | None = None
    rounds: int = 1
    news: bool = True
    fundamentals: bool = True
    follow: bool = False
    twins: int = 0
    twins_end: str | None = None
    lag_days: int | None = None

    def __post_init__(self) -> None:
        bounds = {
            "seeds": (1, _MOST_SEEDS),
            "cash": (1, 1e15),
            "max_weight": (1e-6, 1),
            "universe": (1, 1e6),
            "max_tool_calls": (0, 1000),
            "rounds": (0, 20),
            "twins": (0, _MOST_TWINS),
        }
        for name, (low, high) in bounds.items():
            value = getattr(self, name)
            if not isinstance(value, tuple | None) and not low <= value <= high:
                flag = "--" + name.replace("_", "-")
                raise UsageError(f"`{flag}` is {value}. Give a number from {low:g} to {high:g}.")
        if self.follow and SHUFFLED in self.masks:
            raise UsageError("`--follow` trades the real days to come, so it cannot go with `--mask shuffled`.")
        if self.twins and "bright" not in self.masks:
            raise UsageError("Twins are compared with the real run. Add bright to `--mask`.")
        if self.follow and (self.harden or "shifted" in self.masks):
            other = "`--harden`" if self.harden else "`--mask shifted`"
            raise UsageError(f"What {other} shows depends on where the data end, so it cannot go with `--follow`.")

    @classmethod
    def parse(
        cls,
        market: Market,
        mask: str | Sequence[str],
        mode: str | Sequence[str],
        window: str | Sequence[str] | Window | None,
        **settings: Any,
    ) -> Self:
        """From lists as users write them. Their order makes no difference."""
        masks = {level for name in split_list(mask) for level in (LEVELS if name == "all" else [name])}
        if not masks or masks - set(RUN_LEVELS):
            wrong = ",".join(sorted(masks - set(RUN_LEVELS)))
            raise UsageError(f"Unknown mask {wrong!r}. Use {', '.join(RUN_LEVELS)}, or all for the first four.")
        modes = {
            parse_mode(chosen) for name in split_list(mode) or [""] for chosen in (MODES if name == "all" else [name])
        }
        windows = [window] if isinstance(window, Window) else parse_windows(split_list(window), market)
        return cls(
            tuple(level for level in RUN_LEVELS if level in masks),
            tuple(name for name in MODES if name in modes),
            tuple(sorted(windows, key=attrgetter("start", "end"))),
            **settings,
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        windows = [Window(w["name"], np.datetime64(w["start"]), np.datetime64(w["end"])) for w in stored["windows"]]
        lists = {"masks": tuple(stored["masks"]), "modes": tuple(stored["modes"]), "windows": tuple(windows)}
        settings: dict[str, Any] = stored | lists
        if isinstance(stored["universe"], list):
            settings["universe"] = tuple(stored["universe"])
        return cls(**settings)

    def episodes(self) -> list[Episode]:
        """Arms that are compared with each other come together, so a run that stops early is still balanced."""
        cells = itertools.product(range(self.seeds), self.windows, self.modes, self.masks)
        windows = [replace(window, end=np.datetime64(self.twins_end or window.end)) for window in self.windows]
        twins = itertools.product(range(self.twins), windows, self.modes, [TWIN])
        return [Episode(mask, mode, window, seed) for seed, window, mode, mask in (*cells, *twins)]

    def listed(self, market: Market, window: Window) -> tuple[str, ...] | None:
        """The symbols that are offered in a window, unless all members are."""
        if isinstance(self.universe, tuple | None):
            return self.universe
        start = market.periods(window.start, window.end).start
        return tuple(market.symbols[column] for column in largest_members(market, start, self.universe))

    def shown(self, market: Market, episode: Episode) -> Shuffle | Twin | None:
        """The shuffled market or the twin that an episode is played on, if it is on one."""
        window, seed = episode.window, episode.seed
        if episode.mask == TWIN:
            is_list = isinstance(self.universe, tuple)
            return twin_market(market, window, seed, self.listed(market, window), is_list, members_only=not is_list)
        if episode.mask == SHUFFLED:
            key = ("shuffle", window, seed, self.lag_days)
            return market.cached(key, lambda: shuffle_market(market, window, seed, self.lag_days))
        return None

    def rules(self, market: Market) -> Rules:
        rules = preset_named(self.preset).rules(market.rules) if self.preset else market.rules
        return replace(rules, cash=self.cash or rules.cash, max_weight=self.max_weight)

    def played(self, market: Market) -> Market:
        """The market that episodes step through: when following, with a stand-in for the period to come."""
        return one_ahead(market) if self.follow else market

    def steps_in(self, market: Market, episode: Episode) -> int:
        return len(self.played(market).periods(episode.window.start, episode.window.end))

    def members(self, market: Market) -> int:
        if isinstance(self.universe, tuple):
            return len(self.universe)
        market = self.played(market)
        first = market.periods(self.windows[0].start, self.windows[0].end).start
        return min(int(market.member[first].sum()), self.universe or len(market.symbols))
