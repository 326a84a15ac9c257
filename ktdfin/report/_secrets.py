"""Keeping API keys out of what is handed to a reviewer: a recorded command, the calls, and a pack."""

import os
import re
from collections.abc import Sequence

from ktdfin.llm import scrub

_HIDDEN = "[hidden]"
_SHORTEST_KEY = 16
_SECRET_NAME = r"(?:key|token|secret|password|passwd|credentials?|auth|authorization)"
_SECRET_FLAG = re.compile(rf"-*[\w.-]*{_SECRET_NAME}", re.IGNORECASE)
# A key may stand in a URL's user, path, query or fragment.
_URL = re.compile(r"(\w+://)(?:\S*@)?([^\s/?#]*)\S*")
_HARMLESS = re.compile(
    r"--?[A-Za-z][a-z_-]*|[^{}]{0,15}(?:\{[\w:%-]+\}[^{}]{0,15})+|[\d:-]{10,21}|(?:[\w.-]{1,9},)+[\w.-]{1,9}"
)
_SETTING = re.compile(
    r"""((?:api[_-]?key|access[_-]?key|token|secret|secret[_-]?key|password)\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?)"""
    r"(?=[\w+/.-]*[A-Za-z])[\w+/.-]{12,}",
    re.IGNORECASE,
)


def without_keys(option: str) -> str:
    """One of ktdfin's own options. Of a URL, only the host is kept."""
    return scrub(_URL.sub(r"\1\2", option))


def words_without_keys(words: Sequence[str]) -> list[str]:
    """Another program's command, whose options are unknown. A word is hidden unless it cannot be a key."""
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if (
            equals
            and re.fullmatch(r"-*[A-Za-z][\w.-]*", name)
            and len(name.lstrip("-")) < 2 * _SHORTEST_KEY
            and value.strip("=")
        ):
            kept.append(f"{name}={_HIDDEN if _SECRET_FLAG.fullmatch(name) else _value(value)}")
        elif before.startswith("-") and _SECRET_FLAG.fullmatch(before) and not word.startswith("--"):
            kept.append(_HIDDEN)
        else:
            kept.append(_value(word))
    return kept


def _value(word: str) -> str:
    if _URL.fullmatch(word):
        return without_keys(word)
    is_safe = len(word) < _SHORTEST_KEY or os.path.exists(word) or _HARMLESS.fullmatch(word)  # noqa: PTH110
    return scrub(word) if is_safe else _HIDDEN


def text_without_keys(text: str) -> str:
    """A file's text without the keys of the environment, and without what is set under a name such as ``api_key``."""
    # `scrub` passes over text without a blank.
    return _SETTING.sub(rf"\1{_HIDDEN}", scrub(f" {text}")[1:])
