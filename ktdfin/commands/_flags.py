"""A function's parameters as flags, read from its signature and its NumPy docstring."""

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

import ktdfin
from ktdfin.options import flag_for

if TYPE_CHECKING:
    from datetime import date

    import numpy as np

File: TypeAlias = str | os.PathLike[str]
Folder: TypeAlias = str | os.PathLike[str]
Day: TypeAlias = "str | date | np.datetime64"

PATH = click.Path(path_type=Path)

# By the first type in an annotation: what the typed value becomes, and its name in the help. Other types stay text.
_KINDS: dict[str, tuple[Any, str]] = {
    "bool": (bool, ""),
    "int": (int, "N"),
    "float": (float, "NUMBER"),
    "File": (PATH, "FILE"),
    "Folder": (PATH, "DIR"),
    "Day": (str, "DATE"),
}

_PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+$|\Z)", re.MULTILINE | re.DOTALL)
_REFERENCE = re.compile(r"As for `(\w+)`\.")


@dataclass(frozen=True)
class Flag:
    """One option on the command line.

    Attributes
    ----------
    keyword
        Its name in Python.
    kind
        A type that click knows. A `bool` takes no value, and if it is on by default the flag is ``--no-NAME``.
    metavar
        What the help calls its value. By default that is the keyword in capitals.
    heading
        The group that the help lists it in.
    positional
        It is typed without its name.
    repeated
        It may be given several times, and becomes a list.
    parse
        Takes the typed value and the flag, and returns what the command gets. None is passed on unparsed.
    eager
        It is parsed before the other flags.
    """

    keyword: str
    help: str
    kind: Any = str
    default: Any = None
    metavar: str = ""
    heading: str = "More options"
    required: bool = False
    positional: bool = False
    repeated: bool = False
    parse: Callable[[Any, str], Any] | None = None
    eager: bool = False

    @property
    def spelling(self) -> str:
        return flag_for(f"no_{self.keyword}" if self.default is True else self.keyword)


def flags_of(function: Callable[..., Any]) -> list[Flag]:
    """A flag for each named parameter. The function's module must postpone annotations, so that they are text."""
    flags = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        flag = described_flag(function, parameter.name, parameter.annotation)
        if parameter.default is parameter.empty:
            flags.append(replace(flag, required=True))
        elif isinstance(parameter.default, tuple):
            flags.append(replace(flag, default=",".join(parameter.default) or None))
        else:
            flags.append(replace(flag, default=parameter.default))
    return flags


def described_flag(function: Callable[..., Any], keyword: str, annotation: str) -> Flag:
    """The flag for a keyword of this type, with the help that the function's docstring gives it."""
    kind, metavar = _KINDS.get(annotation.partition(" | ")[0], (str, ""))
    values, help = _descriptions(function).get(keyword, ("", ""))
    if values.startswith("{"):
        metavar = "|".join(re.findall(r'"(.+?)"', values))
    return Flag(keyword, help, kind, metavar=metavar)


def help_of(flag: Flag) -> str:
    """The flag's help, or that of the function which it refers to."""
    help = flag.help
    while reference := _REFERENCE.fullmatch(help):
        _, help = _descriptions(getattr(ktdfin, reference[1]))[flag.keyword]
    return help


@cache
def _descriptions(function: Callable[..., Any]) -> dict[str, tuple[str, str]]:
    """For each name under ``Parameters``, what follows its colon, and the first paragraph below it."""
    section = _PARAMETERS.search(inspect.getdoc(function) or "")
    if section is None:
        return {}
    descriptions = {}
    for entry in re.split(r"\n(?=\S)", section[1].strip()):
        title, _, text = entry.partition("\n")
        names, _, values = title.partition(" : ")
        first_paragraph = text.partition("\n\n")[0]
        for name in names.split(", "):
            descriptions[name] = (values, " ".join(first_paragraph.split()))
    return descriptions
