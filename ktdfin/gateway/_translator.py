"""Masking a conversation's requests and unmasking its replies, so that nothing unmasked finds its way back."""

import datetime as dt
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import cycle
from string import ascii_uppercase
from typing import Any

from ahocorasick_rs import AhoCorasick
from cachetools import FIFOCache, LRUCache

from ktdfin.gateway._protocols import (
    IDS,
    KEYWORDS,
    NAMES_AN_IDENTIFIER,
    REQUEST_OPTIONS,
    SIGNATURES,
    as_data,
    dicts_in,
    is_models,
    rewrite_body,
    texts_said,
)
from ktdfin.masking import TextMask
from ktdfin.masking.text import Mention, Replacement, TextKey, apply_replacements

_MOST_CHARACTERS = 8_000_000
_ENTRY_OVERHEAD = 100  # characters
_MOST_ECHOES = 5000
_MOST_ISSUED = 10_000
_MOST_SEARCHED = 2000
_SIGNATURE = re.compile(r"[\w+/=.:-]{24,}")
# Characters around a spelling by which a piece of a reply is known again: the most on each side, and the least in all.
_AROUND = 10
_LEAST_AROUND = 3
# The same for a real name or date, which the agent's own prompts hold too, and which therefore needs more.
_AROUND_A_GUESS = 16
_LEAST_AROUND_A_GUESS = 8
_EDGE = re.compile(r"[\n\\\ud800-\udfff]")
_UNMISTAKABLE = re.compile(r"\d{4}-\d\d-\d\d|\d{6}\.[A-Z]{2,4}|S[HZ]\d{6}")
_KEYWORD = re.compile(r"[a-z][a-z_.]*(?:bm25)?(?:_20[\d_]+)?")  # as in tool_use and bash_20250124
# These stay even in a market where one of them is a ticker.
_PLAIN_KEYWORDS = frozenset(["text", "user", "tool", "system", "message", "function", "custom", "shell", "auto", "any"])

_WITHHELD = "[withheld]"
_RESULT_WITHHELD = (
    "[This result is withheld, because the call named a real date or security. "
    "Use only the labels that you were given, such as day_-1.]"
)

_ALIAS = re.compile(r"(asset|index)_\d+", re.ASCII)
_OFFSET = re.compile(r"(day|month|quarter|half|year)_[-+]\d+(?:\+\d+d|_closed\d+)?")
_EXAMPLE = re.compile(
    r"(?:\be\.?g\b\.?|\bsuch as|\blike\b|\bfor (?:example|instance)|如(?![果何下])|>>>)(?:(?!\. |[。\n)）]).)*"
    r"|(?:\bexamples?(?: \w+)?|\busage|示例|样例)[:：](?s:.*)"
    r"|[(（][^()（）]*(?:\.\.\.|…|\betc\.?|等)[)）]",
    re.IGNORECASE,
)
_DEFINITIONS = ("tools", "functions", "response_format", "text", "output_format", "output_config")
# In a tool's result, the field that says which call it answers, and the field that holds the answer.
_RESULT_FIELDS = {"tool_call_id": "content", "tool_use_id": "content", "call_id": "output", "name": "content"}


def _cache() -> LRUCache[Any, str]:
    """The texts used last, up to a total length. One that is longer than that pushes out all the others."""
    return LRUCache(_MOST_CHARACTERS, lambda text: min(len(text) + _ENTRY_OVERHEAD, _MOST_CHARACTERS))


class Translator:
    """Agents send a model's replies back to it. "asset_0007 looks cheap" has by then become "ON looks cheap", in which
    nothing marks a ticker. So a reply that returns whole gets the model's own words again, and a piece of one is
    known by the characters around the spelling. Such a piece is called an echo here.
    """

    def __init__(self, masker: TextMask, fixed_text: str = "") -> None:
        """`fixed_text` matches the examples in an agent's prompts, once they are masked."""
        self.masker = masker
        self._fixed_text = re.compile(fixed_text) if fixed_text else None
        self._masked = _cache()  # by the text and its day
        self._model_words = _cache()  # by the unmasked reply
        self._names: dict[str, str] = {}
        self._issued: FIFOCache[str, bool] = FIFOCache(_MOST_ISSUED)  # the provider's own ids and signatures
        self._echoes: FIFOCache[str, Replacement] = FIFOCache(_MOST_ECHOES)
        self._echo_search: tuple[AhoCorasick, list[Replacement]] | None = None
        # The real tickers, names and dates in a text that the model wrote.
        self.real_mentions = lru_cache(_MOST_SEARCHED)(masker.find)

    def request(self, body: dict[str, Any], today: dt.date | None) -> dict[str, Any]:
        """A request's body as the model may see it. Dates without a year are taken to lie near `today`."""
        masking = _Masking(self, today)
        # Messages come first, so that their spellings are the first seen and not some tool description's.
        messages = {key: body[key] for key in ("system", "instructions", "messages", "input") if key in body}
        options = {key: value for key, value in body.items() if key in REQUEST_OPTIONS}
        rest = {key: value for key, value in body.items() if key not in messages and key not in options}
        masked = options | rewrite_body(messages, masking) | rewrite_body(rest, masking)
        masked = _without_answers_to_guesses(_without_examples(masked), self.masker.key, self.real_mentions)
        if masked.keys() != body.keys():
            return masked
        return {key: masked[key] for key in body}

    def reply(self, body: Any) -> Any:
        """A reply's body, or one event of a stream, in real terms."""
        return rewrite_body(body, _Unmasking(self), own=True)

    def mask(self, text: str, today: dt.date | None, own: bool = False) -> str:
        """`own` marks a text that the agent gives as the model's own earlier words."""
        as_written = self._model_words.get(_normal_form(text)) if own else None
        if as_written is not None:
            return as_written
        masked = self._masked.get((text, today))
        if masked is None:
            masked = self.masker.mask(self._with_echoes_labelled(text), today)
            if self._fixed_text:
                masked = _with_dummy_labels(masked, self._fixed_text)
            self._masked[text, today] = masked
        return masked

    def unmask(self, masked: str) -> str:
        if not masked.strip():
            return masked
        replacements = list(self.masker.key.restore(masked))
        text = apply_replacements(masked, replacements)
        # What the model wrote in real terms must not return to it as a label, which would pair the two.
        guesses = [Replacement(real.start, real.end, real.text, _WITHHELD) for real in self.real_mentions(masked)]
        shift = 0
        for replacement in sorted(replacements + guesses):
            if replacement.label == _WITHHELD:
                self._note_guess(text, replacement.start + shift, replacement)
            elif not _UNMISTAKABLE.fullmatch(replacement.text):
                self._note_echo(text, replacement.start + shift, replacement)
            shift += len(replacement.text) - (replacement.end - replacement.start)
        self._model_words[_normal_form(text)] = masked
        return text

    def remember(self, masked: str, returned: str) -> None:
        """Learn a reply of an earlier session, which the agent got in the spellings that the key had then."""
        self.unmask(masked)
        if returned.strip():
            self._model_words[_normal_form(returned)] = masked

    def note_issued(self, token: str) -> None:
        self._issued[token] = True

    def mask_token(self, field: str, token: str, today: dt.date | None) -> str:
        """An id or a signature. The provider's own stay as they are, but an agent may build one from a ticker."""
        if token in self._issued or (field in SIGNATURES and _SIGNATURE.fullmatch(token)):
            return token
        # Gemini's ids carry a signature.
        own_part, mark, signature = token.partition("__thought__")
        return self.mask_name(own_part, today) + mark + signature

    def mask_name(self, name: str, today: dt.date | None) -> str:
        """A tool's name may hold only letters, digits, dashes and underscores."""
        masked = self.mask(name, today)
        if masked != name:
            masked = masked.replace("+", "").replace(" ", "_").replace("~", "_")
            while self._names.setdefault(masked, name) != name:
                masked += "_"
        return masked

    def unmask_name(self, name: str) -> str:
        return self._names.get(name, name)

    def _note_echo(self, text: str, start: int, restored: Replacement) -> None:
        """Remember the words around a spelling that the masker would not find again by itself."""
        end = start + len(restored.text)
        before = _EDGE.split(text[max(start - _AROUND, 0) : start])[-1]
        after = _EDGE.split(text[end : end + _AROUND])[0]
        snippet = before + restored.text + after
        if len(before + after) < _LEAST_AROUND or snippet in self._echoes:
            return
        start = len(before)
        end = start + len(restored.text)
        if any(mention.start < end and start < mention.end for mention in self.masker.find(snippet)):
            return
        # A number that stood in quotes as a label gets them again.
        lost_its_quotes = restored.end - restored.start == len(restored.label) + 2 and restored.text.isdigit()
        label = f'"{restored.label}"' if lost_its_quotes else restored.label
        self._echoes[snippet] = Replacement(start, end, label, "")
        self._echo_search = None

    def _note_guess(self, text: str, start: int, guess: Replacement) -> None:
        end = start + len(guess.text)
        # An agent that takes the words out of a JSON reply keeps nothing beyond their quotes.
        before = _EDGE.split(text[max(start - _AROUND_A_GUESS, 0) : start])[-1].rpartition('"')[2]
        after = _EDGE.split(text[end : end + _AROUND_A_GUESS])[0].partition('"')[0]
        is_whole_reply = (before + guess.text + after).strip() == text.strip()
        least = _LEAST_AROUND if is_whole_reply else _LEAST_AROUND_A_GUESS
        if len(before + after) >= least and not _EDGE.search(guess.text):
            place = Replacement(len(before), len(before + guess.text), _WITHHELD, "")
            self._echoes[before + guess.text + after] = place
            self._echo_search = None

    def _with_echoes_labelled(self, text: str) -> str:
        if not self._echoes:
            return text
        if self._echo_search is None:
            self._echo_search = AhoCorasick(list(self._echoes), store_patterns=False), list(self._echoes.values())
        search, echoes = self._echo_search
        places = set()
        without_surrogates = text.encode(errors="replace").decode()
        for index, offset, _ in search.find_matches_as_indexes(without_surrogates, overlapping=True):
            echo = echoes[index]
            places.add((offset + echo.start, offset + echo.end, echo.text))
        replacements = []
        reached = 0
        for start, end, label in sorted(places):
            if start < reached or _is_inside_a_word(text, start, end):
                continue
            if label.startswith('"') and '\\"' in text[max(start - 40, 0) : start]:  # JSON inside a JSON string
                label = label.replace('"', '\\"')
            replacements.append(Replacement(start, end, label, ""))
            reached = end
        return apply_replacements(text, replacements)


def _normal_form(reply: str) -> str:
    """Agents strip a reply, and write a tool's arguments anew, before they send them back."""
    reply = reply.strip()
    if reply.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(reply), sort_keys=True)
    return reply


def _is_inside_a_word(text: str, start: int, end: int) -> bool:
    before = "" if text.endswith("\\n", 0, start) else text[max(start - 1, 0) : start]
    return bool(re.match("[A-Za-z0-9]", before) or re.match(r"[A-Za-z0-9]|\.\d", text[end : end + 2]))


class _Masking:
    def __init__(self, translator: Translator, today: dt.date | None) -> None:
        self._translator = translator
        self._today = today

    def text(self, text: str, own: bool) -> str:
        return self._translator.mask(text, self._today, own)

    def name(self, name: str) -> str:
        return self._translator.mask_name(name, self._today)

    def key(self, key: str) -> str:
        return self._translator.mask(key, None)

    def protocol_value(self, field: str, value: Any) -> Any:
        """An agent's own data may use the protocol's field names, so only what looks like the protocol's is kept."""
        if isinstance(value, list) and field in SIGNATURES:
            return [self.protocol_value(field, item) for item in value]
        if isinstance(value, str) and field in IDS | SIGNATURES:
            return self._translator.mask_token(field, value, self._today)
        if isinstance(value, str) and field in KEYWORDS and self._is_keyword(value):
            return value
        return as_data({field: value}, self)[field]

    def _is_keyword(self, value: str) -> bool:
        if not _KEYWORD.fullmatch(value):
            return False
        return "_" in value or value in _PLAIN_KEYWORDS or not self._translator.real_mentions(value)

    def schema(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return as_data(schema, self)
        # The dialect's address has a date in it.
        dialect = {key: value for key, value in schema.items() if key == "$schema"}
        return dialect | as_data(_open_to_labels(schema, ""), self)

    def keeps(self, thought: dict[str, Any]) -> bool:
        """A signed thought is the model's own, and the provider refuses it if one character differs."""
        return bool(thought.get("signature") or thought.get("data"))


def _open_to_labels(schema: Any, name: str) -> Any:
    """Without the constraints that would force a model to write a real date or code."""
    if isinstance(schema, list):
        return [_open_to_labels(item, name) for item in schema]
    if not isinstance(schema, dict):
        return schema
    dropped = ["$schema"]
    if schema.get("format") in ("date", "date-time"):
        dropped.append("format")
    if schema.get("type") == "string" and NAMES_AN_IDENTIFIER.search(name):
        dropped += ["pattern", "minLength", "maxLength"]
    return {
        key: _open_to_labels(value, name if key in ("items", "anyOf", "oneOf") else key)
        for key, value in schema.items()
        if key not in dropped
    }


class _Unmasking:
    def __init__(self, translator: Translator) -> None:
        self._translator = translator

    def text(self, text: str, own: bool) -> str:
        return self._translator.unmask(text)

    def name(self, name: str) -> str:
        return self._translator.unmask_name(name)

    def key(self, key: str) -> str:
        return key

    def protocol_value(self, field: str, value: Any) -> Any:
        if isinstance(value, str) and field in IDS | SIGNATURES:
            self._translator.note_issued(value)
        return value

    def schema(self, schema: Any) -> Any:
        return as_data(schema, self)

    def keeps(self, thought: dict[str, Any]) -> bool:
        """The agent gets a thought as it was signed, so that it can send it back."""
        return True


# Taking out of a masked request what would pair a label with its meaning.
#
# A label gives nothing away until it stands where the model knows what belongs: in a fixed example, or in the answer
# to a real date or name that the model wrote itself.


def _with_dummy_labels(masked: str, examples: re.Pattern[str]) -> str:
    """Inside each match of `examples`, aliases become asset_A, asset_B and so on, and every date the present."""

    def with_dummies(example: re.Match[str]) -> str:
        letters = dict(zip(dict.fromkeys(alias[0] for alias in _ALIAS.finditer(example[0])), cycle(ascii_uppercase)))
        text = _ALIAS.sub(lambda alias: f"{alias[1]}_{letters[alias[0]]}", example[0])
        return _OFFSET.sub(r"\1_+0", text)

    return examples.sub(with_dummies, masked)


def _without_examples(body: dict[str, Any]) -> dict[str, Any]:
    """A masked request in whose tool and schema descriptions "such as AAPL" no longer shows AAPL's alias."""
    return body | {field: _described_anew(body[field]) for field in _DEFINITIONS if field in body}


def _described_anew(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _described_anew(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_described_anew(item, field) for item in value]
    if isinstance(value, str) and field == "description":
        return _with_dummy_labels(value, _EXAMPLE)
    if isinstance(value, str) and field in ("example", "examples"):
        return _with_dummy_labels(value, re.compile("(?s).+"))
    return value


def _without_answers_to_guesses(body: dict[str, Any], key: TextKey, find: Callable[[str], list[Mention]]) -> Any:
    """A masked request that does not tell the model the label of a real date or name in its own earlier turns.

    The result of a tool that it called with one is withheld. A date's label is withheld from the rest of the request.
    """
    field = "messages" if "messages" in body else "input"
    if not isinstance(body.get(field), list):
        return body
    guesses: dict[str, list[Mention]] = {}  # in each tool call, by its id
    arguments: dict[str, str] = {}
    date_labels: set[str] = set()

    def is_revealing(call_id: Any, result: Any) -> bool:
        for guess in guesses.get(str(call_id), ()):
            is_whole_argument = f'"{guess.text}"' in arguments[str(call_id)]
            alias = key.aliases.get(guess.symbol)
            if is_whole_argument or (alias and alias in str(result)):
                return True
        return False

    turns = []
    for turn in body[field]:
        if isinstance(turn, dict) and is_models(turn):
            for text in texts_said({"output": [turn]}):
                date_labels |= {_label_of(date, key) for date in find(text) if date.first}
            for call_id, written in _tool_calls(turn):
                arguments[call_id] = written
                guesses[call_id] = [found for found in find(written) if found.first or found.kind in ("ticker", "name")]
        elif isinstance(turn, dict):
            if any(guesses.values()):
                turn = _without_results(turn, is_revealing)
            if date_labels:
                turn = _without_labels(turn, date_labels)
        turns.append(turn)
    return body | {field: turns}


def _label_of(date: Mention, key: TextKey) -> str:
    return key.label_of(date.first, date.precision or "day") if date.first else ""


def _tool_calls(turn: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The id and the arguments of each tool call in a turn of the model, in any of the three protocols."""
    for call in dicts_in(turn.get("tool_calls")):
        yield str(call.get("id")), "\n".join(texts_said({"output": [call]}))
    for block in dicts_in(turn.get("content")):
        if block.get("type") == "tool_use":
            yield str(block.get("id")), json.dumps(block.get("input"), ensure_ascii=False)
    for call in dicts_in([turn.get("function_call")]):  # The oldest form has no id, and its result repeats the name.
        yield str(call.get("name")), str(call.get("arguments"))
    if "call_id" in turn:
        yield str(turn["call_id"]), "\n".join(texts_said({"output": [turn]}))


def _without_results(turn: dict[str, Any], is_revealing: Callable[[Any, Any], bool]) -> dict[str, Any]:
    for id_field, result_field in _RESULT_FIELDS.items():
        # A shell's output has a layout of its own, which plain text would break.
        has_result = id_field in turn and turn.get("type") != "shell_call_output"
        if has_result and is_revealing(turn[id_field], turn.get(result_field)):
            return turn | {result_field: _RESULT_WITHHELD}
    content = turn.get("content")
    if isinstance(content, list) and content == dicts_in(content):
        return turn | {"content": [_without_results(block, is_revealing) for block in content]}
    return turn


def _without_labels(value: Any, labels: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without_labels(item, labels) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_labels(item, labels) for item in value]
    if isinstance(value, str) and value != _RESULT_WITHHELD:
        return _OFFSET.sub(lambda label: _WITHHELD if label[0] in labels else label[0], value)
    return value
