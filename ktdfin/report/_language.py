"""The language of reports. Results and JSON stay in English; a sentence is translated as it is drawn."""

import functools
import os
import re
from importlib.resources import files
from typing import Any

from ktdfin.errors import UsageError
from ktdfin.wording import Phrase

_VARIABLE = "KTDFIN_LANG"
_chosen: str | None = None


def set_language(language: str | None) -> None:
    """Choose the language of report pages, notebook displays and terminal summaries.

    Parameters
    ----------
    language
        ``"en"`` or ``"zh"``. None goes back to the variable ``KTDFIN_LANG``, or to English if that is not set.
        Results, JSON, CSV and error messages are always in English.
    """
    global _chosen
    _chosen = None if language is None else _code(language, "The language")
    _language()  # A wrong variable is better refused now than after a run.


def translate(value: Any) -> Any:
    """Give a phrase in the chosen language, or in English if it has no translation. Other values pass unchanged."""
    if not isinstance(value, Phrase):
        return value
    if _language() == "en":
        return value.text
    values = {name: translate(part) for name, part in value.values.items()}
    try:
        return catalogue()[value.template].format(**values)
    except (KeyError, TypeError, ValueError, OverflowError):
        # A phrase that an earlier release stored may have another template, or other values.
        return value.text


@functools.cache
def catalogue() -> dict[str, str]:
    """Chinese templates by their English ones, from the gettext catalogue."""
    from babel.messages.pofile import read_po

    with (files("ktdfin.report") / "zh.po").open("rb") as file:
        return {str(entry.id): str(entry.string) for entry in read_po(file) if entry.id and entry.string}


def _language() -> str:
    return _chosen or _code(os.environ.get(_VARIABLE) or "en", _VARIABLE)


def _code(given: str, source: str) -> str:
    """A locale's name, such as zh_CN.UTF-8, counts as its language."""
    code = re.split(r"[-_.]", str(given).strip().lower())[0]
    if code not in ("en", "zh"):
        raise UsageError(f"{source} is {given!r}. Use en for English or zh for Chinese.")
    return code
