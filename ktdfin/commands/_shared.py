"""Flags that several commands share and that are no keywords in Python, and what a command makes of them."""

from __future__ import annotations

import os
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ktdfin.commands._command import Values
from ktdfin.commands._flags import PATH, Flag
from ktdfin.commands._save_figures import checked_format, save_figures
from ktdfin.errors import UsageError
from ktdfin.options import split_list

if TYPE_CHECKING:
    from ktdfin.auditing import Audit
    from ktdfin.llm import Budget, Limits, Model


_HIGHEST_PRICE = 1e6  # US dollars per million tokens

MODEL_HEADING = "The model"


def _parse_price(text: str, flag: str) -> tuple[float, float] | None:
    if not text:
        return None
    advice = f"{flag} is {text!r}. Give US dollars per million tokens in and out, as in 0.27,1.1."
    try:
        per_input, per_output = map(float, text.split(","))
    except ValueError:
        raise UsageError(advice) from None
    if not (0 <= per_input < _HIGHEST_PRICE and 0 <= per_output < _HIGHEST_PRICE):
        raise UsageError(advice)
    return per_input, per_output


def _parse_budget(text: str, flag: str) -> Budget:
    words: dict[str, Budget] = {"auto": "auto", "none": None}
    try:
        return words[text.lower()] if text.lower() in words else float(text)
    except ValueError:
        raise UsageError(f"{flag} is {text!r}. Give a number of US dollars, or none for no limit.") from None


# Fields of a `Flag`, for a command's `changes`.
AS_PATHS: Values = {"kind": PATH, "metavar": "PATH...", "positional": True, "repeated": True}
AS_PRICE: Values = {"metavar": "IN,OUT", "parse": _parse_price}
AS_BUDGET: Values = {"metavar": "USD|none", "parse": _parse_budget}

# In Python these are the fields of `Model`.
_model_flag = partial(Flag, heading=MODEL_HEADING)
API_BASE = _model_flag("api_base", "The URL of an OpenAI-compatible server.", metavar="URL")
PRICE = _model_flag("price", "US dollars per million tokens, if litellm has no price.", **AS_PRICE)
MODEL = (
    API_BASE,
    PRICE,
    _model_flag("temperature", "Left out for a model that refuses it.", float, default=0.0, metavar="NUMBER"),
    _model_flag("max_tokens", "The longest reply, with its reasoning. Makes `budget` exact.", int, metavar="N"),
    _model_flag("effort", "How long it reasons: none, minimal, low, medium, high, xhigh or max."),
)

# In Python these are the fields of `Limits`.
_limit_flag = partial(Flag, heading="Limits on calls")
BUDGET = _limit_flag(
    "budget",
    "Stop before the folder has cost this many US dollars. auto is 20 where the price is known, and none is no limit.",
    default="auto",
    **AS_BUDGET,
)
RESUME_ANYWAY = _limit_flag(
    "resume_anyway",
    "Keep the stored work although the model's URL, the agent's code or a company's name has changed.",
    bool,
)
LIMITS = (
    BUDGET,
    _limit_flag("concurrency", "Calls in flight at once.", int, default=8, metavar="N"),
    _limit_flag("rate", "The most calls a minute.", float, metavar="NUMBER"),
    _limit_flag("timeout", "Seconds to wait for the whole of a reply.", float, default=600.0, metavar="SECONDS"),
    _limit_flag("retries", "How often a failed call is sent again.", int, default=10, metavar="N"),
    _limit_flag("skip_refused", "Count a prompt that the provider keeps rejecting as unanswered.", bool),
    RESUME_ANYWAY,
)


def values_of(flags: Sequence[Flag], given: Values) -> Values:
    """The values of those among `flags` that the command has."""
    return {flag.keyword: given[flag.keyword] for flag in flags if flag.keyword in given}


def model_from(name: str | None, extra: Values) -> Model | None:
    from ktdfin.llm import Model

    return Model(name, **values_of(MODEL, extra)) if name else None


def limits_from(extra: Values) -> Limits:
    from ktdfin.llm import Limits

    return Limits(**values_of(LIMITS, extra))


def _read_config(path: Path, flag: str) -> None:
    """Make the file's values the defaults of the other flags."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path} as TOML in UTF-8: {error}") from error
    context = click.get_current_context()
    parameters = {each.opts[0].lstrip("-"): each for each in context.command.params if each.opts != [flag]}
    defaults: Values = {}
    for key, value in given.items():
        parameter = parameters.get(key.replace("_", "-"))
        if parameter is None or isinstance(value, dict):
            known = ", ".join(parameters)
            raise UsageError(f"{path} sets {key!r}, which is no option. Use top-level keys from: {known}.")
        items = [str(item) for item in (value if isinstance(value, list) else [value])]
        is_repeated = parameter.multiple or parameter.nargs == -1
        defaults[str(parameter.name)] = items if is_repeated else ",".join(items)
    context.default_map = defaults


def _use_language(language: str, flag: str) -> None:
    if language or os.environ.get("KTDFIN_LANG"):
        from ktdfin.report import set_language

        set_language(language or None)
        click.get_current_context().call_on_close(lambda: set_language(None))


# These two take effect as they are parsed, so a command only has to list them.
CONFIG = Flag(
    "config", "A TOML file of these options. Flags override it.", PATH, metavar="FILE", parse=_read_config, eager=True
)
LANG = Flag(
    "lang",
    "The report's language. By default that of KTDFIN_LANG, or English.",
    default="",
    metavar="en|zh",
    parse=_use_language,
)


def failing_keys(text: str, flag: str, gates: Sequence[str] = ()) -> list[str]:
    """The keys in --fail-on, which may be the audit's questions and any of `gates`."""
    from ktdfin.auditing import QUESTIONS

    keys = split_list(text)
    known = (*gates, *QUESTIONS)
    for key in keys:
        if key not in known:
            raise UsageError(f"{flag} has {key!r}. Use {', '.join(known)}.")
    return keys


FAIL_ON = Flag(
    "fail_on",
    "Exit with 1 if one of these is found: books, lookahead, memory, skill.",
    default="",
    metavar="KEYS",
    parse=failing_keys,
)
FAIL_ON_MEMORY = replace(FAIL_ON, help="Exit with 1 if memory is found.", metavar="memory")


FIGURES = Flag(
    "figures", "Also save the report's figures as files, in figures/.", metavar="svg|pdf", parse=checked_format
)


def typed(*arguments: object) -> str:
    """A ktdfin command that can be pasted into this system's shell."""
    from ktdfin.commands._typed import joined

    return joined(["ktdfin", *map(str, arguments)])


def print_report_path(result: Any, out: Path) -> None:
    """Also save the result's figures, if the command was given --figures."""
    from ktdfin.report import print_text

    suffix = click.get_current_context().params.get(FIGURES.keyword)
    if suffix:
        print_text(f"Figures: {len(save_figures(result, out / 'figures', suffix))} in {out / 'figures'}")
    print_text(f"Report: {out / 'report.html'}", "bold")


def conclude(audit: Audit, out: Path, fail_on: Sequence[str] = ()) -> None:
    """Print an audit and where its report is, and exit with 1 if a key in `fail_on` was found."""
    from ktdfin.report import print_audit

    print_audit(audit)
    print_report_path(audit, out)
    if any(verdict.answers[key].status == "found" for verdict in audit.verdicts for key in fail_on):
        sys.exit(1)
