"""Answers for an agent that is run again, from its recording alone. No model is called."""

import functools
import json
import re
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ktdfin.gateway._dating import CallDates
from ktdfin.gateway._intake import Intake, ProxiedCall
from ktdfin.gateway._protocols import Refusal, texts_seen
from ktdfin.gateway._recording import Recording, can_be_reused, reply_of
from ktdfin.gateway._reply import error_body
from ktdfin.gateway._settings import ProxySettings
from ktdfin.memory.replay import stance_in

_NUMBER = re.compile(r"(\d{4}-\d\d-\d\d|\b\d{6}\b)|[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?")


class NewRequest(NamedTuple):
    """A request that the recording lacks, beside the recorded one whose place it took. Either text may be empty."""

    date: str | None
    text: str
    recorded_text: str
    where: str
    digest: str


class _Stored(NamedTuple):
    where: str
    call: dict[str, Any]
    text: str
    shape: tuple[object, ...]


class RecordedModel:
    """An ASGI application that stands in for the model.

    A request that is on record gets its reply. A new one gets the reply to another request of the same shape, with a
    different decision if there is one. A request seldom says which day it decides. The substitute makes the change
    show in that day's trades, which are dated.
    """

    def __init__(self, settings: ProxySettings, recording: Recording) -> None:
        self._intake = Intake(None, settings, recording, CallDates(settings, None))
        self.new_requests: list[NewRequest] = []
        self._waiting: dict[str, deque[_Stored]] = defaultdict(deque)
        self._stored: list[_Stored] = []
        self._used: set[str] = set()
        for where, call in recording.calls():
            if can_be_reused(call):
                stored = _Stored(where, call, "\n".join(texts_seen(call["request"])), _shape_of(call))
                self._stored.append(stored)
                self._waiting[call["digest"]].append(stored)
        # An agent may try an option that its provider rejects, and then do without it.
        self._rejected = {call["digest"]: call for _, call in recording.lines() if "error" in call}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = self._intake.begin(request)
        with suppress(ClientDisconnect):
            try:
                await self._intake.prepare(request, call)
                response = self._answer(call)
            except Refusal as refusal:
                response = Response(error_body(str(refusal), refusal.status), refusal.status)
            await response(scope, receive, send)

    def _answer(self, call: ProxiedCall) -> Response:
        if not call.digest:
            raise Refusal("a rerun is answered from the recording alone.", status=404)
        if call.digest in self._waiting:
            replies = self._waiting[call.digest]
            stored = replies.popleft() if len(replies) > 1 else replies[0]
            self._used.add(stored.where)
        elif call.digest in self._rejected:
            rejected = self._rejected[call.digest]
            return Response(rejected["error"], rejected["status"], media_type="application/json")
        else:
            stored = self._substitute(call)
        content, is_stream = reply_of(stored.call)
        return Response(content, media_type="text/event-stream" if is_stream else "application/json")

    def _substitute(self, call: ProxiedCall) -> _Stored:
        text = "\n".join(call.texts)
        shape = _shape_of(call.record)
        alike = [stored for stored in self._stored if stored.shape == shape] or self._stored
        unused = [stored for stored in alike if stored.where not in self._used] or alike
        wording = _wording(text)
        replaced = next((stored for stored in unused if _wording(stored.text) == wording), unused[0])
        self._used.add(replaced.where)
        self.new_requests.append(NewRequest(call.record["date"], text, replaced.text, replaced.where, call.digest))

        # A reply may name its stock, so one to a request in the same words fits best.
        subject = _wording(replaced.text, keep_dates=False)
        alike.sort(key=lambda stored: _wording(stored.text, keep_dates=False) != subject)
        said = "\n".join(replaced.call["said"])
        others = [stored for stored in alike if "\n".join(stored.call["said"]) != said]
        stance = stance_in(said)
        contrary = (stored for stored in others if stance_in("\n".join(stored.call["said"])) not in (None, stance))
        return next(contrary, others[0] if others else replaced)


def _shape_of(call: dict[str, Any]) -> tuple[object, ...]:
    """What must be the same for a reply to suit another request."""
    request = call["request"]
    form = [request.get(name) for name in ("model", "stream", "tools", "response_format", "text")]
    return call["path"], len(texts_seen(request)), json.dumps(form, sort_keys=True)


@functools.lru_cache(maxsize=4096)
def _wording(text: str, keep_dates: bool = True) -> str:
    """The text without its figures. Codes of six digits are tickers, and stay."""
    return _NUMBER.sub(lambda match: match[1] if match[1] and (keep_dates or "-" not in match[1]) else "", text)
