"""What a vendor's module is asked, and what it answers."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np

_DATE = re.compile(r"([0-9]{4})[-/]?([0-9]{1,2})[-/]?([0-9]{1,2})(?![0-9])")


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
    body = json.dumps(content, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()
    return VendorReply(body, "application/json; charset=utf-8", status, served=tuple(served), unknown=tuple(unknown))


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
            return np.datetime64(date(*map(int, match.groups())))
    except ValueError:
        pass
    raise BadRequest(f"The parameter {name} is not a date: {text[:40]!r}.")


def whole_number_in(parameters: Mapping[str, str], name: str, default: int) -> int:
    text = parameters.get(name)
    if not text:
        return default
    if not re.fullmatch(r"-?[0-9]{1,15}", text):
        raise BadRequest(f"The parameter {name} is not a whole number: {text[:40]!r}.")
    return int(text)
