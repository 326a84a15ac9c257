"""A call in Python, as the command that would be typed for it."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import numpy as np

from ktdfin.options import flag_for

# An item of these may hold commas, so each gets the flag again.
_REPEATED = ("ignore", "arms", "cohorts", "columns")


class NotTypeableError(Exception):
    """A value, such as a DataFrame, that no command line can hold."""


def typed_command(name: str, /, *arguments: str, **keywords: object) -> str:
    words = ["ktdfin", name, *arguments]
    for keyword, value in keywords.items():
        flag = flag_for(keyword)
        if value is True:
            words.append(flag)
        elif keyword in _REPEATED and isinstance(value, list | tuple):
            words += [word for item in value for word in (flag, typed_value(item))]
        elif value is not None and value is not False and (text := typed_value(value)):
            words += [flag, text]
    return joined(words)


def joined(words: list[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def typed_value(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        text = str(Path(value).expanduser()) if os.fspath(value).startswith("~") else os.fspath(value)
        return f".{os.sep}{text}" if text.startswith("-") else text
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Mapping):
        return ",".join(f"{key}={typed_value(item)}" for key, item in value.items())
    if isinstance(value, tuple | list):
        return ",".join(map(typed_value, value))
    if isinstance(value, date | np.datetime64):
        return str(value)[:10]
    raise NotTypeableError


def typed_arm(arm: object) -> str:
    if isinstance(arm, tuple | list):
        return f"{arm[0]}={typed_value([part for part in arm[1:] if part is not None])}"
    return typed_value(arm)
