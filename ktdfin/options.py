"""How an option is spelled: as a flag on the command line, and as a keyword in Python.

A message names an option by its flag, in backticks, with or without a value: ``Pass `--fill close`.``
The command line prints that as it stands, and `in_python` respells it for a Python caller.
"""

import re
from collections.abc import Sequence

_FLAGS = {"arms": "--arm", "cohorts": "--cohort", "model_free": "--no-model"}
_KEYWORDS = {flag: keyword for keyword, flag in _FLAGS.items()}

# Options that a Python caller passes inside an object.
_HOLDERS = {
    "Model": ("api_base", "effort", "max_tokens", "price", "temperature"),
    "Limits": ("budget", "concurrency", "rate", "resume_anyway", "retries", "skip_refused", "timeout"),
}
_SWITCHES = ("extend", "model_free", "resume_anyway", "skip_refused", "trust")
_OPTION = re.compile(r"`(--[a-z][a-z-]*)(?: ([^`]+))?`")


def flag_for(keyword: str) -> str:
    """How a keyword is typed, as ``--as-of`` for `as_of`."""
    return _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def split_list(value: str | Sequence[str] | None) -> list[str]:
    """The distinct items of a list, or of comma-separated text."""
    items = [value] if isinstance(value, str) else value or []
    parts = (part.strip() for item in items for part in str(item).replace("，", ",").split(","))
    return list(dict.fromkeys(part for part in parts if part))


def in_python(message: str) -> str:
    """The message with its flags spelled as keywords.

    Examples
    --------
    >>> in_python("Pass `--fill close`, `--as-of` or `--budget`.")
    "Pass fill='close', `as_of` or Limits(budget=...)."
    """
    return _OPTION.sub(lambda match: _as_keyword(match[1], match[2]), message)


def _as_keyword(flag: str, value: str | None) -> str:
    keyword = _KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_"))
    if keyword.startswith("no_"):
        return f"{keyword.removeprefix('no_')}=False"
    placeholder = "True" if keyword in _SWITCHES else "..."
    if (keyword, value) == ("budget", "none"):
        placeholder = "None"
    for holder, keywords in _HOLDERS.items():
        if keyword in keywords:
            return f"{holder}({keyword}={placeholder})"
    if keyword in _SWITCHES:
        return f"{keyword}=True"
    if value is None:
        return f"`{keyword}`"
    if keyword == "columns":
        pairs = (pair.partition("=") for pair in re.split(r",(?=\w+=)", value))
        return f"columns={ {role: header for role, _, header in pairs} }"
    return f"{keyword}={value}" if value.isdigit() else f"{keyword}={value!r}"
