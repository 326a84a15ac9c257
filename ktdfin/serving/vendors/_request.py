"""What a vendor's module is asked, and what it answers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

T = TypeVar("T")

_DATE = re.compile(r"([0-9]{4})(?:([0-9]{2})([0-9]{2})|[-/]([0-9]{1,2})[-/]([0-9]{1,2}))(?![0-9])")
# This writes numbers several times as fast as the json module does, and NaN as null.
to_json = TypeAdapter[Any](Any).dump_json


@dataclass(frozen=True)
class VendorRequest:
    """One HTTP request of the agent's. `host` is in lower case, without a port."""

    method: str
    host: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""


@dataclass(frozen=True)
class VendorReply:
    """The reply in the vendor's own format.

    Attributes
    ----------
    served
        The canonical symbols whose bars or quotes the reply holds.
    unknown
        The symbols that were asked for and that the market lacks, as the agent spelled them.
    """

    body: bytes
    content_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    served: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()


class BadRequest(ValueError):
    """A request that its vendor would not understand. The message says what is wrong with it."""


def json_reply(
    content: object, *, status: int = 200, served: Iterable[str] = (), unknown: Iterable[str] = ()
) -> VendorReply:
    return VendorReply(
        to_json(content), "application/json; charset=utf-8", status, served=tuple(served), unknown=tuple(unknown)
    )


def required(parameters: Mapping[str, str], name: str) -> str:
    if not parameters.get(name):
        raise BadRequest(f"The parameter {name} is missing.")
    return parameters[name]


def day_in(parameters: Mapping[str, str], name: str) -> np.datetime64 | None:
    """A parameter's date, written as 2024-01-31 or 20240131 with or without a time. None if it is not given."""
    text = parameters.get(name)
    if not text:
        return None
    match = _DATE.match(text)
    try:
        if match:
            return np.datetime64(date(*(int(part) for part in match.groups() if part)))
    except ValueError:
        pass
    raise BadRequest(f"The parameter {name} is not a date: {text[:40]!r}.")


def choice_in(parameters: Mapping[str, str], name: str, choices: Mapping[str, T], default: str) -> T:
    text = parameters.get(name) or default
    if text not in choices:
        raise BadRequest(f"The parameter {name} is {text[:40]!r}, and must be one of {', '.join(choices)}.")
    return choices[text]


def whole_number_in(parameters: Mapping[str, str], name: str, default: int) -> int:
    text = parameters.get(name)
    if not text:
        return default
    if not re.fullmatch(r"-?[0-9]{1,15}", text):
        raise BadRequest(f"The parameter {name} is not a whole number: {text[:40]!r}.")
    return int(text)
