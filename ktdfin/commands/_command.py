"""The click command for a Python function, with its help in groups."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import click

from ktdfin.commands._flags import Flag, flags_of, help_of

Values: TypeAlias = dict[str, Any]
Handler: TypeAlias = Callable[[Values, Values], None]

MAIN = "Main options"

_ONLY_IN_PYTHON = ("exposures", "limits", "progress")
_KEYWORD = re.compile(r"(?<!`)`(\w+)`")
_WIDEST_FLAG = 26  # characters; the help of a wider one starts on the next line


def command(
    function: Callable[..., Any],
    *,
    groups: Mapping[str, Sequence[str]],
    changes: Mapping[str, Mapping[str, Any]] | None = None,
    without: Sequence[str] = (),
    passed_on: Sequence[Flag] = (),
    extra: Sequence[Flag] = (),
) -> Callable[[Handler], click.Command]:
    """Make a handler into a command that has a flag for each parameter of `function`.

    The handler gets two dicts: the keywords for `function`, and the values of the `extra` flags. Its docstring is
    the command's help.

    Parameters
    ----------
    groups
        The help's first headings, each with its keywords. Other flags follow under their own `Flag.heading`.
    changes
        By keyword, the fields of a `Flag` that the signature cannot tell or that differ on the command line.
    without
        Parameters that get no flag.
    passed_on
        The flags that `function` takes as ``**options``.
    extra
        The flags that `function` does not take.
    """
    own = [flag for flag in (*flags_of(function), *passed_on) if flag.keyword not in (*_ONLY_IN_PYTHON, *without)]
    flags = {flag.keyword: flag for flag in (*own, *extra)}
    for keyword, fields in (changes or {}).items():
        flags[keyword] = replace(flags[keyword], **fields)

    listed = []
    for heading, keywords in groups.items():
        listed += [replace(flags.pop(keyword), heading=heading) for keyword in keywords]
    listed += sorted(flags.values(), key=lambda flag: flag.heading == Flag.heading)

    def decorate(handler: Handler) -> click.Command:
        def call(**given: Any) -> None:
            keywords = {flag.keyword: given.pop(flag.keyword) for flag in own}
            handler(keywords, given)

        name = handler.__name__.removesuffix("_command").replace("_", "-")
        return _GroupedCommand(name, listed, call, inspect.getdoc(handler))

    return decorate


class _GroupedCommand(click.Command):
    def __init__(self, name: str, flags: Sequence[Flag], callback: Callable[..., None], help: str | None) -> None:
        super().__init__(name, params=[_parameter(flag) for flag in flags], callback=callback, help=help)
        self.flags = flags

    def format_arguments(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """`format_options` lists them."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for flag in self.flags:
            sections.setdefault(flag.heading, []).append((_usage(flag), self.describe(flag)))
        last_section = list(sections.values())[-1]
        last_section.append(("-h, --help", "Show this message and exit."))
        for heading, rows in sections.items():
            with formatter.section(heading):
                # Padding gives every section the same columns.
                formatter.write_dl([(usage.ljust(_WIDEST_FLAG), text) for usage, text in rows], col_max=_WIDEST_FLAG)

    def describe(self, flag: Flag) -> str:
        """The description without its markup. A keyword in single backticks is spelled as its flag."""
        spellings = {each.keyword: each.spelling for each in self.flags if not each.positional}
        text = _KEYWORD.sub(lambda name: spellings.get(name[1], name[1]), help_of(flag)).replace("`", "")
        if flag.required:
            return f"{text} [required]"
        if flag.repeated and not flag.positional:
            return f"{text} [may be repeated]"
        if flag.kind is bool or flag.default in (None, ""):
            return text
        return f"{text} [default: {flag.default}]"


class _DescribedOption(click.Option):
    def get_help_record(self, context: click.Context) -> tuple[str, str]:
        """Its row in the grouped help, for tools that ask click's options one by one, as the docs site does."""
        assert isinstance(context.command, _GroupedCommand)
        (flag,) = (each for each in context.command.flags if each.keyword == self.name)
        return _usage(flag), context.command.describe(flag)


def _usage(flag: Flag) -> str:
    if flag.kind is bool:
        return flag.spelling
    value = flag.metavar or flag.keyword.upper()
    return value if flag.positional else f"{flag.spelling} {value}"


def _parameter(flag: Flag) -> click.Parameter:
    def convert(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        if flag.default is True:
            return not value
        if flag.repeated:
            value = list(value)
        if flag.parse is None or value is None:
            return value
        return flag.parse(value, flag.spelling)

    settings: Values = {"required": flag.required, "callback": convert, "is_eager": flag.eager}
    if flag.positional:
        count = -1 if flag.repeated else 1
        return click.Argument([flag.keyword], type=flag.kind, nargs=count, metavar=_usage(flag), **settings)
    names = [flag.spelling, flag.keyword]
    if flag.kind is bool:
        return _DescribedOption(names, is_flag=True, **settings)
    if flag.default is not None:  # To click, a default of None would satisfy a required flag.
        settings["default"] = flag.default
    return _DescribedOption(names, type=flag.kind, multiple=flag.repeated, **settings)
