"""From ``--agent`` to a fresh agent for each episode."""

import copy
import importlib
import inspect
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from ktdfin.agents._reference import BuyAndHold, Favourites, Memoriser, Momentum, Random, Skilled, TopScores
from ktdfin.agents._view import Agent
from ktdfin.agents.baselines import (
    LEARNERS,
    RULES,
    OutsideScores,
    Supervised,
    Trainer,
    estimator_learner,
    estimator_name,
    is_estimator,
    read_scores,
)
from ktdfin.errors import UsageError, users_code
from ktdfin.market import Market

REFERENCE: dict[str, Callable[[], Any]] = {
    "random": Random,
    "buy-and-hold": BuyAndHold,
    "momentum": Momentum,
    "favourites": Favourites,
    "skilled": Skilled,
}
BUILT_IN: dict[str, Callable[[], Any]] = {**REFERENCE, **RULES}


@dataclass(frozen=True)
class AgentMaker:
    """A source of fresh agents.

    Attributes
    ----------
    name
        What a resumed run must match, so it covers an estimator's parameters and the contents of a table of scores.
    model_free
        The agent is known to hold no memory of the market.
    masks
        The only levels that it can play, if it cannot play all.
    outside
        It trades on a table that was made elsewhere. A followed run lets that table grow.
    learns
        It is trained on all the members of the market that it plays.
    """

    name: str
    make: Callable[[], Agent]
    model_free: bool = False
    masks: tuple[str, ...] | None = None
    outside: bool = False
    learns: bool = False


def load_agent(source: Any, market: Market, members: int) -> AgentMaker:
    """From a built-in name, ``scores:FILE``, ``module:object`` or ``file.py:object``, or from the object itself.

    The object is an agent, its class or a function; a scikit-learn estimator or its class; or a table of scores.
    """

    def sized(make: Callable[[], Any]) -> Callable[[], Agent]:
        def made() -> Agent:
            agent = make()
            if isinstance(agent, TopScores):
                agent.fit_to(members)
            return agent

        return made

    label = source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)
    if isinstance(source, str):
        name, _, detail = source.partition(":")
        if source in BUILT_IN:
            return AgentMaker(source, sized(BUILT_IN[source]), model_free=True)
        if source in LEARNERS:
            return AgentMaker(
                source, sized(partial(Supervised, Trainer(LEARNERS[source]))), model_free=True, learns=True
            )
        if name == "memoriser":
            return AgentMaker(source, sized(partial(Memoriser, market, *([_strength(detail)] if detail else []))))
        if name == "scores" and not detail:
            raise UsageError("Name the table of scores, as in scores:predictions.csv.")
        source = Path(detail).expanduser() if name == "scores" else imported(source)
    if isinstance(source, Path | pd.DataFrame | pd.Series):
        scores = read_scores(source, market)
        label = f"scores:{source.name}" if isinstance(source, Path) else "scores"
        make = sized(partial(OutsideScores, scores, market))
        return AgentMaker(f"{label}@{scores.digest}", make, masks=OutsideScores.masks, outside=True)
    if is_estimator(source):
        trainer = Trainer(estimator_learner(source))
        return AgentMaker(estimator_name(source), sized(partial(Supervised, trainer)), model_free=True, learns=True)
    return AgentMaker(label, _maker(source))


def _strength(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"The memoriser's strength is a number from 0 to 1, as in memoriser:0.1, not {text!r}.")


def imported(source: str, flag: str = "--agent", method: str = "decide(view)") -> Any:
    """What ``module:object`` or ``file.py:object`` names. Errors name the option `flag` and the wanted `method`."""
    where, _, name = source.rpartition(":")
    if not where:
        names = ", ".join([*BUILT_IN, *LEARNERS, "memoriser[:STRENGTH]", "scores:FILE"])
        raise UsageError(f"Unknown agent {source!r}. Use {names}, or your own as module:object or file.py:object.")
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise UsageError(f"There is no file {where}. Check the path in `{flag}`.")
    # As `python file.py` and `python -m module` do, so that the agent can import what lies beside it.
    folder = str(Path(where).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        with users_code(where):
            namespace = runpy.run_path(where) if is_file else vars(importlib.import_module(where))
    except ModuleNotFoundError as error:
        raise UsageError(f"Cannot import {where}: {error}. Run from its folder, or give file.py:{name}.") from error
    if name not in namespace:
        raise UsageError(f"{where} has nothing named {name!r}. Name a class or object with a {method} method.")
    return namespace[name]


def _maker(source: Any) -> Callable[[], Any]:
    if inspect.isclass(source) and hasattr(source, "decide"):
        return source
    if hasattr(source, "decide"):
        return lambda: _copied(source)
    if callable(source) and not inspect.isclass(source):
        try:
            inspect.signature(source).bind()
        except TypeError:
            return lambda: SimpleNamespace(decide=_copied(source), stateless=getattr(source, "stateless", False))
        return partial(_made_by, source)
    raise UsageError(f"{source!r} is no agent. An agent has a method decide(view) that returns a list of orders.")


def _made_by(function: Callable[[], Any]) -> Any:
    agent = function()
    if is_estimator(agent):
        raise UsageError(
            f"The function gave a {type(agent).__name__}. Pass the estimator itself, or name it in `--agent`."
        )
    return agent


def _copied(agent: Any) -> Any:
    """An agent that was shared between episodes could carry real names into a blinded one."""
    try:
        return copy.deepcopy(agent)
    except (TypeError, copy.Error) as error:
        raise UsageError(
            f"Each episode needs its own copy of the agent, and this one cannot be copied ({error}). "
            "Pass its class, or a function without arguments that makes one."
        ) from error
