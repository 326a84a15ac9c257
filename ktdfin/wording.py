"""Sentences that reach a report, kept as template and values so that the report can translate them."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Sentence(str):
    """English text that remembers the template and values that made it."""

    template: str
    values: Mapping[str, Any]


def say(template: str, /, **values: Any) -> str:
    """Fill a literal `str.format` template. Values may be sentences themselves."""
    sentence = Sentence(template.format(**values))
    sentence.template, sentence.values = template, values
    return sentence


def sentences(*parts: str) -> str:
    """Whole sentences, one after another, each still open to translation. Empty ones are left out."""
    first, *rest = filter(None, parts)
    return say("{first} {rest}", first=first, rest=sentences(*rest)) if rest else first


def in_a_list(names: Sequence[str]) -> str:
    """As in "a, b and c", still open to translation."""
    listed = names[0]
    for name in names[1:-1]:
        listed = say("{first}, {second}", first=listed, second=name)
    return say("{first} and {second}", first=listed, second=names[-1]) if len(names) > 1 else listed


class StoredSentence(Sentence):
    """A sentence read back from a file. Its template is input, so it may be looked up but never formatted."""


def sentence_to_json(value: object) -> Any:
    """Write a sentence with its template and values. Any other value stays a number or becomes its text."""
    if isinstance(value, Sentence):
        values = {name: sentence_to_json(part) for name, part in value.values.items()}
        return {"text": str(value), "template": value.template, "values": values}
    return value if isinstance(value, Real) else str(value)


def sentence_from_json(stored: object) -> Any:
    """Read what `sentence_to_json` wrote. Anything of another shape gives None."""
    match stored:
        case {"text": str(text), "template": str(template), "values": dict(values)}:
            sentence = StoredSentence(text)
            sentence.template = template
            sentence.values = {name: sentence_from_json(part) for name, part in values.items()}
            return text if None in sentence.values.values() else sentence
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


Text = str
Message = str


def in_english(value: Any) -> Any:
    """The value with every message in it, at any depth of dictionaries and lists, as plain text."""
    if isinstance(value, Mapping):
        return {key: in_english(item) for key, item in value.items()}
    if isinstance(value, list):
        return [in_english(item) for item in value]
    return str(value) if isinstance(value, Sentence) else value
