"""What tells one version of a user's own agent from another, since both have the same name."""

import inspect
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import pandas as pd

from ktdfin.storage import digest_of_content

_NAME = "the digest of the agent's code and parameters"


def agent_sources(agent: Any) -> dict[str, str]:
    """For `keep_sources`. `agent` is as the user gave it, and has been loaded. What it imports or reads is not seen."""
    if agent is None or isinstance(agent, Path | pd.DataFrame | pd.Series):
        return {}
    if not isinstance(agent, str):
        return {_NAME: digest_of_content(_described(agent))}
    where = agent.rpartition(":")[0]
    file = where if where.endswith(".py") else getattr(sys.modules.get(where), "__file__", None)
    if not file:  # It is one of ktdfin's own.
        return {}
    return {_NAME: digest_of_content(Path(file).read_text("utf-8", "replace"))}


def _described(agent: Any) -> list[object]:
    """Only its own definition counts, since the file around it is mostly the script that starts the run."""
    if isinstance(agent, partial):
        return [_described(agent.func), _plain(dict(enumerate(agent.args))), _plain(agent.keywords)]
    if isinstance(agent, FunctionType):
        names = inspect.getclosurevars(agent)
        defaults = dict(enumerate(agent.__defaults__ or ()))
        return [_text_of(agent), _plain(defaults), _plain({**names.globals, **names.nonlocals})]
    if inspect.isclass(agent):
        methods = [_described(member) for member in vars(agent).values() if isinstance(member, FunctionType)]
        return [_plain(vars(agent)), *methods]
    return [_described(type(agent)), _plain(getattr(agent, "__dict__", {}))]


def _text_of(function: FunctionType) -> str:
    with suppress(OSError):
        return inspect.getsource(function)
    # It was typed at Python's prompt.
    code = function.__code__
    return repr([code.co_code, code.co_names, [each for each in code.co_consts if not isinstance(each, CodeType)]])


def _plain(values: Any) -> dict[str, object]:
    """Those that are settings. Lists and other objects mostly hold an agent's state, or its clients."""
    return {
        str(name): value
        for name, value in values.items()
        if isinstance(value, str | int | float) and not str(name).startswith("__")
    }
