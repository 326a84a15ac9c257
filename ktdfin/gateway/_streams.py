"""Unmasking a stream of server-sent events, in which a label may be cut anywhere."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ktdfin.gateway._protocols import dicts_in
from ktdfin.gateway._translator import Translator
from ktdfin.masking.text import Unmasker

Event = dict[str, Any]

_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_LONGEST_EVENT = 64 * 2**20
_MOST_PIECES = 256  # of one text, before they are joined to save memory
_CHAT_TEXT = ("reasoning_content", "reasoning", "content", "refusal")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_PLACE = ("item_id", "output_index", "content_index", "summary_index")


class _Piece(NamedTuple):
    """``holder[field]`` continues the text of `channel`. `alone` makes an event that carries other text for it."""

    channel: tuple[Any, ...]
    holder: dict[str, Any]
    field: str
    alone: Callable[[str], Event]


@dataclass
class _Channel:
    unmasker: Unmasker | None
    alone: Callable[[str], Event]
    masked: list[str] = field(default_factory=list)


class EventStream:
    """Turns the provider's bytes into the agent's, and keeps what was said. Without a translator it only listens.

    Attributes
    ----------
    ended
        The protocol's last event has come.
    finished
        The model said why it stopped, so its reply is whole.
    failed
        The provider sent an error in the stream.
    """

    def __init__(self, translator: Translator | None) -> None:
        self._translator = translator
        self._buffer = bytearray()
        self._searched = 0  # how much of the buffer is known to hold no end of an event
        self._inserted = 0  # events of our own, which move the sequence numbers on
        self._open: dict[tuple[Any, ...], _Channel] = {}
        self._channels: list[_Channel] = []
        self.usage: dict[str, Any] = {}
        self.ended = False
        self.finished = False
        self.failed = False

    def feed(self, data: bytes) -> bytes:
        self._buffer += data
        sent = []
        start = 0
        for blank in _BLANK_LINE.finditer(self._buffer, max(self._searched - 3, 0)):
            sent.append(self._pass(bytes(self._buffer[start : blank.end()])))
            start = blank.end()
        if len(self._buffer) - start > _LONGEST_EVENT:
            raise ValueError(f"an event is longer than {_LONGEST_EVENT >> 20} MB")
        self._buffer = self._buffer[start:] if start else self._buffer
        self._searched = len(self._buffer)
        return b"".join(sent) if self._translator else data

    def finish(self) -> bytes:
        """What was held back when the provider stopped."""
        rest = self._pass(bytes(self._buffer)) if self._buffer.strip() else b""
        self._buffer.clear()
        rest += self._close(list(self._open))
        return rest if self._translator else b""

    def said(self) -> list[str]:
        """The model's texts, as it wrote them."""
        texts = ("".join(channel.masked) for channel in self._channels)
        return [text for text in texts if text]

    def _pass(self, block: bytes) -> bytes:
        lines = block.splitlines()
        data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            if data.strip() != b"[DONE]":
                return block
            self.ended = True
            return self._close(list(self._open)) + block
        kind = event.get("type")
        reasons = [choice.get("finish_reason") for choice in dicts_in(event.get("choices"))]
        reasons += [candidate.get("finishReason") for candidate in dicts_in(event.get("candidates"))]
        self.ended |= kind in _LAST_EVENTS
        self.failed |= bool(event.get("error")) or kind in ("error", "response.failed") or "error" in reasons
        self.finished |= kind in _LAST_EVENTS or any(reasons)
        # Groq and Moonshot have places of their own for the counts.
        holders = [event, event.get("message"), event.get("response"), event.get("x_groq")]
        for holder in [*dicts_in(holders), *dicts_in(event.get("choices"))]:
            if isinstance(holder.get("usage"), dict):
                self.usage |= {name: count for name, count in holder["usage"].items() if count is not None}
            if holder.get("service_tier"):
                self.usage["service_tier"] = holder["service_tier"]
        if isinstance(event.get("usageMetadata"), dict):
            self.usage |= event["usageMetadata"]
        pieces = list(_pieces(event))
        texts = [self._continued(piece) for piece in pieces]
        ended = [channel for channel in self._open if _ends(event, channel)]
        for at, piece in enumerate(pieces):
            if piece.channel in ended and piece.channel in self._open:
                texts[at] += self._rest(piece.channel)
        before = self._close([channel for channel in ended if channel in self._open])
        if self._translator is None or event.get("error"):
            return before + block
        for piece in pieces:
            piece.holder[piece.field] = ""
        event = self._translator.reply(event)
        for piece, text in zip(_pieces(event), texts, strict=True):
            piece.holder[piece.field] = text
        head = b"".join(line + b"\n" for line in lines if line and not line.startswith(b"data:"))
        return before + head + self._data(event)

    def _continued(self, piece: _Piece) -> str:
        channel = self._open.get(piece.channel)
        if channel is None:
            signed = piece.field == "thinking"
            unmasker = Unmasker(self._translator.masker.key) if self._translator and not signed else None
            channel = self._open[piece.channel] = _Channel(unmasker, piece.alone)
            self._channels.append(channel)
        text = piece.holder[piece.field]
        channel.alone = piece.alone
        channel.masked.append(text)
        if len(channel.masked) > _MOST_PIECES:
            channel.masked[:] = ["".join(channel.masked)]
        return channel.unmasker.feed(text) if channel.unmasker else text

    def _rest(self, name: tuple[Any, ...]) -> str:
        channel = self._open.pop(name)
        if not (channel.unmasker and self._translator):
            return ""
        self._translator.unmask("".join(channel.masked))  # So that it knows the reply when it comes back.
        return channel.unmasker.finish()

    def _close(self, names: list[tuple[Any, ...]]) -> bytes:
        sent = b""
        for name in names:
            alone = self._open[name].alone
            rest = self._rest(name)
            if rest:
                event = alone(rest)
                self._inserted += 1
                sent += (f"event: {event['type']}\n".encode() if "type" in event else b"") + self._data(event)
        return sent

    def _data(self, event: Event) -> bytes:
        if isinstance(event.get("sequence_number"), int):
            event = event | {"sequence_number": event["sequence_number"] + self._inserted}
        return b"data: " + json.dumps(event, separators=(",", ":")).encode() + b"\n\n"


def _pieces(event: Event) -> Iterator[_Piece]:
    kind = str(event.get("type"))
    delta = event.get("delta")
    if kind.endswith(".delta") and isinstance(delta, str) and "audio" not in kind:
        channel = (kind.removesuffix(".delta"), *(str(event.get(key)) for key in _PLACE))
        yield _Piece(channel, event, "delta", lambda text: event | {"delta": text})
    elif kind == "content_block_delta" and isinstance(delta, dict):
        for name in ("text", "partial_json", "thinking"):
            if isinstance(delta.get(name), str):
                yield _block_piece(event, delta, name)
    for choice in dicts_in(event.get("choices")):
        yield from _choice_pieces(event, choice)
    # Gemini's streams are only listened to, so no event of theirs is ever made anew.
    for candidate in dicts_in(event.get("candidates")):
        content = candidate.get("content")
        for part in dicts_in(content.get("parts") if isinstance(content, dict) else None):
            if isinstance(part.get("text"), str):
                channel = ("candidate", str(candidate.get("index", 0)), str(part.get("thought")))
                yield _Piece(channel, part, "text", lambda text: event)


def _block_piece(event: Event, delta: dict[str, Any], name: str) -> _Piece:
    return _Piece(
        ("block", str(event.get("index")), name), delta, name, lambda text: event | {"delta": delta | {name: text}}
    )


def _choice_pieces(event: Event, choice: dict[str, Any]) -> Iterator[_Piece]:
    index = choice.get("index", 0)

    def piece(place: str, holder: Any, name: str, wrap: Callable[[dict[str, str]], dict[str, Any]]) -> Iterator[_Piece]:
        def alone(text: str) -> Event:
            shared = {key: event[key] for key in ("id", "object", "created", "model") if key in event}
            return shared | {"choices": [{"index": index, **wrap({name: text}), "finish_reason": None}]}

        if isinstance(holder, dict) and isinstance(holder.get(name), str):
            yield _Piece(("choice", str(index), place, name), holder, name, alone)

    def in_call(at: Any, kind: str) -> Callable[[dict[str, str]], dict[str, Any]]:
        return lambda part: {"delta": {"tool_calls": [{"index": at, kind: part}]}}

    yield from piece("", choice, "text", dict)
    delta = choice.get("delta")
    if isinstance(delta, dict):
        for name in _CHAT_TEXT:
            if name in delta:
                yield from piece("", delta, name, lambda part: {"delta": part})
        if "function_call" in delta:
            yield from piece("", delta["function_call"], "arguments", lambda part: {"delta": {"function_call": part}})
        for position, call in enumerate(dicts_in(delta.get("tool_calls"))):
            at = call.get("index", position)
            yield from piece(str(at), call.get("function"), "arguments", in_call(at, "function"))
            yield from piece(str(at), call.get("custom"), "input", in_call(at, "custom"))


def _ends(event: Event, channel: tuple[Any, ...]) -> bool:
    kind = event.get("type")
    if event.get("error") or kind in ("error", *_LAST_EVENTS):
        return True
    if channel[0] == "choice":
        choices = dicts_in(event.get("choices"))
        return any(choice.get("finish_reason") and str(choice.get("index", 0)) == channel[1] for choice in choices)
    if channel[0] == "block":
        return kind == "content_block_stop" and str(event.get("index")) == channel[1]
    return kind == f"{channel[0]}.done" and tuple(str(event.get(key)) for key in _PLACE) == channel[1:]
