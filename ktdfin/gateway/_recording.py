"""The proxy's record of calls: reading it, adding to it, and finding its replies again.

`docs/formats.md` describes the format.
"""

import base64
import hashlib
import json
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.backtests import Passage
from ktdfin.errors import DataError
from ktdfin.gateway._dating import matched_date
from ktdfin.gateway._protocols import dicts_in, is_all_text, texts_seen
from ktdfin.llm import GAVE_UP, scrub
from ktdfin.masking.text import TextKey
from ktdfin.storage import Journal, differences, read_journal, read_manifest, refuse_changes, refuse_strays, write_json

_FORMAT = 1
_KIND = "ktdfin recording"
_SIGNS_OF_A_KEY = ("sk-", "Bearer ", "key=", "@")
_SECRET_FIELDS = ("api_key", "apikey", "authorization", "authorization_token", "access_token")
_SHORTEST_SECRET = 8

# A tool's name, a picture or a sound, or a reason that the same request would meet again.
_NOT_EMPTY = re.compile(
    r'"name": ?"|"(?:b64_json|inlineData|audio)": ?["{]'
    r'|"(?:length|max_tokens|max_output_tokens|content_filter|safety)"[,}]|: ?"refusal"',
    re.IGNORECASE,
)

# These label a request for the provider's own books, often with a new session's id, and do not change the reply.
_NO_PART_OF_THE_QUESTION = ("user", "metadata", "prompt_cache_key", "safety_identifier", "api_key")


@dataclass(frozen=True)
class Recording:
    """A folder that ``ktdfin proxy`` fills."""

    path: Path

    @property
    def key_file(self) -> Path:
        return self.path / "key.json"

    @property
    def calls_file(self) -> Path:
        return self.path / "calls.jsonl"

    def settings(self) -> dict[str, Any]:
        path = self.path / "recording.json"
        manifest = read_manifest(path, _FORMAT) if path.is_file() else {}
        if manifest.get("kind") != _KIND:
            raise DataError(f"{self.path} is no recording. Give the --out folder of `ktdfin proxy`.")
        settings = manifest.get("settings")
        if not isinstance(settings, dict) or "mask" not in settings:
            raise DataError(f"{path} is damaged. Restore it from a copy.")
        return settings

    def key(self) -> TextKey | None:
        return TextKey.load(self.key_file) if self.key_file.exists() else None

    def lines(self, wall_clock: str = "") -> Iterator[tuple[int, dict[str, Any]]]:
        """Every call in today's format, after the offset of its line. `wall_clock` is as for `request_digest`."""
        if not self.calls_file.exists():
            return
        offset = 0
        with self.calls_file.open("rb") as file:
            for call, line in zip(read_journal(self.calls_file), file, strict=False):
                yield offset, upgrade(call, wall_clock)
                offset += len(line)

    def calls(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each call that a model answered, with its file and line.

        A pattern of dates that was given only in a later session also dates the calls that were stored without one.
        Where the settings list what was ``asked`` in the last session, the calls of earlier agents are left out.
        """
        settings = self.settings() if (self.path / "recording.json").exists() else {}
        pattern = settings.get("date_pattern")
        asked = set(settings.get("asked") or ())
        for line, (_, call) in enumerate(self.lines(), 1):
            if asked and call["digest"] not in asked:
                continue
            if call.get("status") == 200 and call.get("said") is not None:
                if pattern and not call.get("date"):
                    call["date"] = matched_date(pattern, texts_seen(call.get("request")))
                yield f"{self.path.name}/{self.calls_file.name} line {line}", call

    def prompts_name(self) -> str:
        """A name for this recording's prompts, by which a probe is matched to it. Later calls do not change it."""
        _, first = next(self.calls(), ("", {}))
        sent = json.dumps([first.get("time"), first.get("sent")], sort_keys=True)
        return f"recording {hashlib.sha256(sent.encode()).hexdigest()[:16]}"

    def passages(self) -> Iterator[Passage]:
        """What the model saw and said, in real terms. History that is sent again counts once for each market date.

        An agent may work on several dates at once, so each date's passages are brought together.
        """
        told: set[tuple[str | None, str]] = set()
        by_date: dict[str | None, list[Passage]] = {}
        for where, call in self.calls():
            try:
                time = np.datetime64(call["date"] or "NaT", "s")
                passages = by_date.setdefault(call["date"], [])
                for text in texts_seen(call["request"]):
                    if (call["date"], text) not in told:
                        told.add((call["date"], text))
                        passages.append(Passage(time, "seen", text, where))
                if call["said"]:
                    passages.append(Passage(time, "said", "\n".join(call["said"]), where))
            except (KeyError, TypeError, ValueError) as error:
                raise DataError(f"{where} is damaged ({error!r}). Restore the file, or delete that line.") from error
        return chain.from_iterable(by_date.values())

    def last_upstream(self) -> tuple[str, str | None] | None:
        """The host and the path that the latest answered call went to, as far as its line tells."""
        answered = [(call["upstream"], call["base_path"]) for _, call in self.calls() if call["upstream"]]
        return answered[-1] if answered else None

    def given_up(self, asked: Collection[str]) -> int:
        """How many of these requests were rejected, and were not answered in the same words with other options."""
        questions: dict[str, object] = {}
        answered: set[str] = set()
        for _, call in self.lines():
            name = call.get("digest") or call.get("path", "")
            if name in asked and name not in answered:
                request = call.get("request") or {}
                questions[name] = (request.get("model"), *texts_seen(request)[-1:])
                answered.update([name] if call.get("status") == 200 else [])
        return len(set(questions.values()) - {questions[name] for name in answered})

    def unread(self) -> int:
        """How many calls showed a model something that is not text on record: an image, a search, an unknown route."""
        return sum(
            call.get("status") == 200
            and not (call.get("route") and is_all_text(call["route"], call.get("request") or {}))
            for _, call in self.lines()
            if call.get("route") != "embeddings"
        )

    def start(self, settings: dict[str, Any], changeable: dict[str, Any]) -> None:
        """Begin a recording, or make sure that the one here was made the same way. None matches any value.

        The settings in `changeable` may differ from one session to the next, and the last that were given stand.
        """
        manifest = self.path / "recording.json"
        if not manifest.exists():
            refuse_strays(self.path, "recording", [self.calls_file.name, self.key_file.name])
        elif next(self.calls(), None):
            wanted = {name: value for name, value in settings.items() if value is not None}
            refuse_changes(self.path, "recording", differences(self.settings(), wanted))
            settings = self.settings()
        else:
            self.settings()
            self.key_file.unlink(missing_ok=True)
        given = {name: value for name, value in changeable.items() if value is not None}
        write_json(manifest, {"format": _FORMAT, "kind": _KIND, "settings": settings | given})


def upgrade(call: dict[str, Any], wall_clock: str = "") -> dict[str, Any]:
    """A line of any release, with the keys that today's readers expect. The file stays as it is.

    Lines of 7f71cb4 lack three:

    - `digest` is worked out from the request. It is None where there is no reply to reuse.
    - `upstream` is None.
    - `cost` is None, so the call is priced from its tokens.

    Those of cf8b5ff lack `base_path` too.

    The streams of 7f71cb4 have no `events`. Like a stream that broke off, they keep their words and are not reused.
    """
    upgraded = {"digest": None, "upstream": None, "base_path": None, "cost": None} | call
    is_whole = isinstance(call.get("path"), str) and isinstance(call.get("request"), dict)
    if not upgraded["digest"] and is_whole and can_be_reused(call):
        upgraded["digest"] = request_digest(call["path"], call["request"], wall_clock)
    return upgraded


class CallWriter:
    """Appends calls without their credentials. Headers and query strings are never given to it."""

    def __init__(self, recording: Recording) -> None:
        self._journal = Journal(recording.calls_file)
        self._signs = [*_SIGNS_OF_A_KEY, *(value for value in os.environ.values() if scrub(value) == "[hidden]")]
        self._signs += [f'"{name}"' for name in _SECRET_FIELDS]

    def write(self, call: dict[str, Any], credentials: Iterable[str], events: bytes | None = None) -> int:
        """Append a call, with the `events` of its stream if it had one, and return the offset of its line."""
        secrets = [secret for secret in credentials if len(secret) >= _SHORTEST_SECRET]
        offset = self._journal.path.stat().st_size
        try:
            call = self._scrubbed(call, json.dumps(call, ensure_ascii=False), secrets)
            if events is not None:
                text = events.decode("utf-8", "replace")
                call = call | {"events": _packed(self._scrubbed(text, text, secrets).encode())}
            self._journal.append(call)
        except RecursionError:
            self._journal.append({key: call.get(key) for key in ("time", "path", "status", "refused")})
        return offset

    def _scrubbed(self, value: Any, text: str, secrets: list[str]) -> Any:
        # Scrubbing reads every character, and few calls need it.
        if any(sign in text for sign in (*self._signs, *secrets)):
            return scrub(_without(value, secrets))
        return value

    def close(self) -> None:
        self._journal.close()


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {
            key: "[hidden]" if key.lower() in _SECRET_FIELDS else _without(item, secrets) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, "[hidden]")
    return value


# Replies that were paid for once, kept for an agent that asks again


def request_digest(path: str, body: dict[str, Any], wall_clock: str = "") -> str:
    """What makes two requests the same. `wall_clock` matches stamps that differ from one start to the next."""
    asked = {field: value for field, value in body.items() if field not in _NO_PART_OF_THE_QUESTION}
    text = json.dumps([re.sub(r"^(?:/v1)+", "", path), asked], sort_keys=True)
    if wall_clock:
        text = re.sub(wall_clock, "", text)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _packed(events: bytes) -> str:
    """A stream's events for the record. They repeat so much that they shrink to about a twentieth."""
    return base64.b64encode(zlib.compress(events)).decode()


def unpacked(stored: str) -> bytes:
    return zlib.decompress(base64.b64decode(stored))


def reply_of(call: dict[str, Any]) -> tuple[bytes, bool]:
    """What the agent got, and whether it was a stream."""
    if "events" in call:
        return unpacked(call["events"]), True
    return json.dumps(call.get("returned", call["reply"])).encode(), False


def can_be_reused(call: dict[str, Any]) -> bool:
    """Whether the record holds all that the agent got, and that was no error."""
    if call.get("status") != 200:
        return False
    reply = call.get("reply")
    return "events" in call or (isinstance(reply, dict) and _is_an_answer(reply))


def is_empty(call: dict[str, Any], events: bytes | None = None) -> bool:
    """Whether a model's whole reply has no word, tool call or reason for stopping, so that it is worth asking again."""
    if "said" not in call or "".join(call["said"]).strip():
        return False
    if events is not None or "events" in call:
        return not _NOT_EMPTY.search((events or unpacked(call["events"])).decode("utf-8", "replace"))
    return not _NOT_EMPTY.search(
        json.dumps({field: call["reply"][field] for field in call["reply"].keys() - {"tools"}})
    )


def _is_an_answer(reply: dict[str, Any]) -> bool:
    """Some providers send an error, such as a rate limit, with the status 200."""
    if reply.get("error") or reply.get("status") == "failed":
        return False
    if any(choice.get("finish_reason") in GAVE_UP for choice in dicts_in(reply.get("choices"))):
        return False
    has_payload = any(dicts_in(reply.get(field)) for field in ("choices", "output", "content", "data", "candidates"))
    return has_payload or "stop_reason" in reply or reply.get("done") is True


class StoredReplies:
    """Finds recorded replies by their request. Only their places in the file are kept in memory.

    Each reply is handed out once. An agent that sends a request three times, to take a vote or because it could not
    read the answer, gets three different replies, and after a restart the same three in the same order.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        # For each request, the offset and the market date of each of its replies.
        self._offsets: dict[str, list[tuple[int, str | None]]] = {}
        self._unused: dict[str, list[tuple[int, str | None]]] = {}

    def __contains__(self, digest: str) -> bool:
        return digest in self._offsets

    def add(self, digest: str, offset: int, date: str | None) -> None:
        self._offsets.setdefault(digest, []).append((offset, date))

    def start_over(self) -> None:
        """Offer every reply again, as to an agent that has not had any."""
        self._unused = {digest: list(offsets) for digest, offsets in self._offsets.items()}

    def take(self, digest: str, date: str | None) -> tuple[bytes, bool] | None:
        """The next reply to this request that the agent has not had, and whether it is a stream.

        The same words on another `date` are a new question. A call that has no date matches any.
        """
        unused = self._unused.get(digest, [])
        fitting = (position for position, (_, own) in enumerate(unused) if not (own and date) or own == date)
        position = next(fitting, None)
        if position is None:
            return None
        offset, _ = unused.pop(position)
        try:
            with self._path.open("rb") as file:
                file.seek(offset)
                return reply_of(json.loads(file.readline()))
        except (OSError, ValueError, TypeError, KeyError, zlib.error) as error:
            raise DataError(
                f"The reply at byte {offset:,} of {self._path} is damaged. Restore the file, or delete that line."
            ) from error
