"""The decorator by which a command's result file comes to say what made it. It imports nothing heavy."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from ktdfin.commands._command_call import CommandCall
from ktdfin.display import current_provenance

if TYPE_CHECKING:
    from ktdfin.market import Market

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


_call: ContextVar[CommandCall | None] = ContextVar("call", default=None)


def recorded(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """While the command runs, every result that is saved gets its provenance. The outermost command counts."""
    signature = inspect.signature(function)
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}

    @functools.wraps(function)
    def recording(*positional: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if _call.get():
            return function(*positional, **keywords)
        signature.bind(*positional, **keywords)  # Raises as the function would on arguments that do not fit.
        given = dict(zip(defaults, positional, strict=False)) | keywords
        # The command would use up an iterator, such as that of `Path.glob`, before its files were hashed.
        arguments = {name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()}
        call = CommandCall(function.__name__, arguments, defaults)

        @functools.cache
        def described() -> dict[str, Any]:
            from ktdfin.commands._provenance import provenance_of

            return provenance_of(call)

        no_call = _call.set(call)
        no_provenance = current_provenance.set(described)
        try:
            return cast(Callable[..., Result], function)(**arguments)
        finally:
            current_provenance.reset(no_provenance)
            _call.reset(no_call)

    return recording


def note_market(market: Market) -> None:
    call = _call.get()
    if call:
        call.markets.setdefault(market.name, market)
