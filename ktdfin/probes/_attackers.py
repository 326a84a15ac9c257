"""From ``--attacker`` to things that answer items."""

import copy
import difflib
import inspect
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ktdfin.agents import imported
from ktdfin.errors import UsageError, users_code
from ktdfin.llm import Model
from ktdfin.market import Market
from ktdfin.probes._guess import NAMED, Guess
from ktdfin.probes._items import Case, Design, Item
from ktdfin.probes._levels import LevelsAttacker
from ktdfin.probes._lookup import CalendarAttacker, LookupAttacker, naming
from ktdfin.wording import say

BUILT_IN = {
    "random": say("Names five stocks of the right board and a day, at random."),
    "levels": say("Knows each stock's usual price, amount and volatility, from a year that ends 60 days earlier."),
    "profile": say("Also knows each stock's usual factors and the shape of its bars, from that same year."),
    "lookup": say("Has the whole price history, and searches it."),
    "calendar": say("Knows the holidays and the index's path. Guesses dates only."),
}
_SEARCHERS: dict[str, Callable[[Market], "Attacker"]] = {"lookup": LookupAttacker, "calendar": CalendarAttacker}
# A model's name may hold a colon too, as ollama/qwen3:8b does, but then it has a provider.
_PYTHON_OBJECT = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d]\w*")


class Attacker(Protocol):
    """Anything with this one method. A plain function of the item will do as well."""

    def guess(self, item: Item) -> Guess | Sequence[str] | str | None:
        """A `Guess`, a list of stocks, words to be read as a model's are, or None to decline."""


@dataclass(frozen=True)
class LocalAttacker:
    """An attacker that runs in this process."""

    name: str
    answer: Callable[[Case], object]
    built_in: bool = False


def is_model_name(name: str) -> bool:
    if name in BUILT_IN or _PYTHON_OBJECT.fullmatch(name):
        return False
    if name.endswith(".py"):
        raise UsageError(f"Name the attacker in {name} too, as in {name}:MyAttacker.")
    near = difflib.get_close_matches(name.lower(), BUILT_IN, n=1, cutoff=0.75)
    if near and "/" not in name:
        raise UsageError(f"Unknown attacker {name!r}. Did you mean {near[0]}? A model is written provider/model.")
    return True


def load_attackers(sources: Sequence[Any], market: Market, design: Design | None) -> list[LocalAttacker | Model]:
    """Without a `design` the items are plain text, which the built-in attackers cannot read."""
    market = design.played(market) if design else market
    attackers = [_load(source, market, design) for source in sources]
    names = [attacker.name for attacker in attackers]
    if not names:
        raise UsageError(f"`--attacker` is empty. Use {', '.join(BUILT_IN)}, module:object or a model's name.")
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two attackers are called {name!r}. Drop one, or give yours a `name` attribute.")
    return attackers


def _load(source: Any, market: Market, design: Design | None) -> LocalAttacker | Model:
    if isinstance(source, Model):
        return source
    if not isinstance(source, str):
        return _own(str(getattr(source, "name", getattr(source, "__name__", type(source).__name__))), source)
    if is_model_name(source):
        return Model(source)
    if source not in BUILT_IN:
        return _own(source, imported(source, "--attacker", "guess(item)"))
    if design is None:
        raise UsageError(f"{source} reads tool results, not recorded text. Give `--attacker` a model, or one of yours.")
    if source in ("levels", "profile"):
        return levels_attacker(market, design, source)
    attacker: Attacker = RandomAttacker(market, design) if source == "random" else _SEARCHERS[source](market)
    return LocalAttacker(source, lambda case: attacker.guess(case.item), built_in=True)


def levels_attacker(
    market: Market, design: Design, name: str = "levels", spans: Sequence[int] = (252,)
) -> LocalAttacker:
    levels = LevelsAttacker(market, design, name == "profile", spans)
    return LocalAttacker(name, lambda case: levels.guess(case.item, int(market.days.searchsorted(case.date))), True)


def _own(name: str, source: Any) -> LocalAttacker:
    with users_code(name):
        attacker = source() if inspect.isclass(source) and hasattr(source, "guess") else source
    guess = getattr(attacker, "guess", attacker)
    if not callable(guess) or inspect.isclass(guess) or inspect.iscoroutinefunction(guess):
        raise UsageError(f"{name} is no attacker. An attacker has a plain method guess(item) that returns a Guess.")
    return LocalAttacker(name, lambda case: users_code(name)(guess)(copy.deepcopy(case.item)))


class RandomAttacker:
    def __init__(self, market: Market, design: Design) -> None:
        self._market = market
        self._seed = design.seed
        periods = np.concatenate([market.periods(window.start, window.end) for window in design.windows])
        self._days = market.days[market.day_of[periods]]
        self._members = market.member[periods].any(axis=0)
        self._boards = np.array([security.board for security in market.securities])

    def guess(self, item: Item) -> Guess:
        random = np.random.default_rng([self._seed, zlib.crc32(item.text.encode("utf-8", "replace"))])
        board = item.snapshot.get("board")
        pool = np.flatnonzero(self._members & (self._boards == board if board else True))
        return naming(self._market, random.permutation(pool)[:NAMED].tolist(), random.choice(self._days))
