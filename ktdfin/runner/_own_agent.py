"""What tells one version of a user's own agent from another, since both have the same name."""

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from modulefinder import ModuleFinder
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import pandas as pd

from ktdfin.storage import digest_of_content

_NAME = "the digest of the agent's code and parameters"


def agent_sources(agent: Any) -> dict[str, str]:
    """For `keep_sources`. `agent` is as the user gave it, and has been loaded. The files that it reads are not seen."""
    if agent is None or isinstance(agent, Path | pd.DataFrame | pd.Series):
        return {}
    if not isinstance(agent, str):
        return {_NAME: digest_of_content(_described(agent, set()))}
    where = agent.rpartition(":")[0]
    file = where if where.endswith(".py") else getattr(sys.modules.get(where), "__file__", None)
    if not file:  # It is one of ktdfin's own.
        return {}
    folder = Path(file).parent if where.endswith(".py") else Path.cwd()
    return {_NAME: digest_of_content(_code_in(file, folder))}


def _code_in(file: str, folder: Path) -> list[str]:
    """The text of a file, and of the modules in `folder` that it imports."""
    finder = ModuleFinder([str(folder)], excludes=["ktdfin"])
    # It cannot follow every kind of package, and then has found a part of the modules.
    with suppress(AttributeError, ImportError, SyntaxError):
        finder.run_script(file)
    imported = (getattr(module, "__file__", None) for module in finder.modules.values())
    return sorted({Path(each).read_text("utf-8", "replace") for each in (file, *imported) if each})


def _described(agent: Any, seen: set[FunctionType]) -> list[object]:
    """Only its own definition and its helpers count, since the file around it is mostly the script of the run."""
    if isinstance(agent, partial):
        return [_described(agent.func, seen), _settings(dict(enumerate(agent.args))), _settings(agent.keywords)]
    if isinstance(agent, FunctionType):
        return _described_function(agent, seen)
    if inspect.isclass(agent):
        members = {name: member for base in reversed(agent.__mro__) for name, member in vars(base).items()}
        methods = [_described(member, seen) for member in members.values() if isinstance(member, FunctionType)]
        return [_constants(members), *methods]
    return [_described(type(agent), seen), _settings(getattr(agent, "__dict__", {}))]


def _described_function(function: FunctionType, seen: set[FunctionType]) -> list[object]:
    if function in seen:
        return []
    seen.add(function)
    names = inspect.getclosurevars(function)
    used = {**names.globals, **names.nonlocals}
    helpers = [
        _described(each, seen)
        for _, each in sorted(used.items())
        if isinstance(each, FunctionType) and each.__module__ == function.__module__
    ]
    defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
    return [_text_of(function), _constants(defaults), _constants(used), *helpers]


def _text_of(function: FunctionType) -> str:
    with suppress(OSError):
        return inspect.getsource(function)
    # It was typed at Python's prompt.
    code = function.__code__
    return repr([code.co_code, code.co_names, [each for each in code.co_consts if not isinstance(each, CodeType)]])


def _settings(values: Mapping[Any, Any]) -> dict[str, str]:
    """An agent's own plain data. Each episode plays a copy of the agent, so a run leaves these as they were."""
    return {str(name): repr(value) for name, value in values.items() if _is_plain(value)}


def _constants(values: Mapping[Any, Any]) -> dict[str, str]:
    """A list or a dict that all episodes share mostly holds state, which a run changes."""
    fixed = {name: value for name, value in values.items() if not isinstance(value, list | dict)}
    return _settings({name: value for name, value in fixed.items() if not str(name).startswith("__")})


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)
