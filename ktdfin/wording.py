"""Phrases that reach a report, kept as template and values so that the report can translate them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Phrase:
    """English text, with the template and values that made it. Phrases with the same text are equal."""

    text: str
    template: str = field(compare=False, repr=False)
    values: Mapping[str, Any] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.text


# A plain string, such as a file's name or a model's words, is shown as it is in every language.
Text = Phrase | str


def say(template: str, /, **values: Any) -> Phrase:
    """Fill a literal `str.format` template. Values may be phrases themselves."""
    return Phrase(template.format(**values), template, values)


def category(name: str) -> str:
    """Mark for translation a name that results use as a key, such as ``dividends``. It stays a plain string."""
    return name


def category_phrase(name: str) -> Phrase:
    """A `category` for the report. Any other name is shown as it is."""
    return Phrase(name, name, {})


def sentences(*parts: Text) -> Text:
    """Whole sentences, one after another, each still open to translation. Empty ones are left out."""
    first, *rest = filter(None, parts)
    return say("{first} {rest}", first=first, rest=sentences(*rest)) if rest else first


def in_a_list(names: Sequence[Text]) -> Text:
    """As in "a, b and c", still open to translation."""
    listed = names[0]
    for name in names[1:-1]:
        listed = say("{first}, {second}", first=listed, second=name)
    return say("{first} and {second}", first=listed, second=names[-1]) if len(names) > 1 else listed


def in_english(value: Any) -> Any:
    """The value with every phrase in it, at any depth of dictionaries, lists and tuples, as a plain string."""
    if isinstance(value, Mapping):
        return {key: in_english(item) for key, item in value.items()}
    if isinstance(value, list):
        return [in_english(item) for item in value]
    if isinstance(value, tuple):
        return tuple(in_english(item) for item in value)
    return value.text if isinstance(value, Phrase) else value


def phrase_to_json(value: object) -> Any:
    """Write a phrase with its template and values. Any other value stays a number or becomes its text."""
    if isinstance(value, Phrase):
        values = {name: phrase_to_json(part) for name, part in value.values.items()}
        return {"text": value.text, "template": value.template, "values": values}
    return value if isinstance(value, Real) else str(value)


def phrase_from_json(stored: object) -> Any:
    """Read what `phrase_to_json` wrote. Anything of another shape gives None.

    The template is input. The report only looks it up in its catalogue, and never formats it.
    """
    match stored:
        case {"text": str(text), "template": str(template), "values": dict(values)}:
            parts = {name: phrase_from_json(part) for name, part in values.items()}
            return text if None in parts.values() else Phrase(text, template, parts)
        case str() | int() | float():
            return stored
    return None


def percent(value: float | None, signed: bool = True, digits: int = 1) -> str:
    """A fraction as ``+12.3%``, or a dash when unknown."""
    if value is None or not math.isfinite(value):
        return "–"
    rounded = round(value * 100, digits) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''},.{digits}f}%"


def p_value(value: float | None) -> str:
    """A p-value to the precision that it deserves."""
    if value is None:
        return "–"
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def printable(text: str) -> str:
    """Text with the characters that could steer a terminal written out as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
