"""A call to the provider, and its reply on the way back: read to its end, unmasked, and recorded before it is whole."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress

import httpx
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from ktdfin.gateway._intake import ProxiedCall
from ktdfin.gateway._protocols import MODEL_ROUTES, OLLAMA, PAID_ROUTES, Refusal, as_json, dicts_in, texts_said
from ktdfin.gateway._reply import Headers, error_body
from ktdfin.gateway._settings import DATE_HEADER
from ktdfin.gateway._streams import EventStream
from ktdfin.gateway._tunnel import ORIGIN
from ktdfin.llm import outgoing_client

_NOT_PASSED_ON = frozenset(
    "host connection keep-alive proxy-connection proxy-authorization transfer-encoding te upgrade trailer expect "
    f"content-length accept-encoding content-md5 {DATE_HEADER}".split()
)
_NOT_PASSED_BACK = _NOT_PASSED_ON | {"content-encoding", "date", "server"}


async def passed_on(request: Request, client: httpx.AsyncClient) -> Response:
    """The reply of the host that the agent addressed, as it arrives. Nothing is read or recorded."""
    scope = request.scope
    url = httpx.URL(scope[ORIGIN] + scope["raw_path"].decode("latin-1"), query=scope["query_string"] or None)
    outgoing = httpx.Request(request.method, url, headers=_headers_sent(request), content=await request.body() or None)
    outgoing.extensions["timeout"] = client.timeout.as_dict()
    try:
        reply = await client.send(outgoing, stream=True)
    except httpx.HTTPError as error:
        return JSONResponse({"error": f"ktdfin could not reach {url.host} ({type(error).__name__})."}, 502)
    response = StreamingResponse(reply.aiter_bytes(), reply.status_code, background=BackgroundTask(reply.aclose))
    response.raw_headers += _headers_returned(reply)
    return response


def _headers_sent(request: Request) -> Headers:
    return [(name, value) for name, value in request.headers.raw if name.decode() not in _NOT_PASSED_ON]


class Upstream:
    """`record` stores a call, with the events of its stream if it had a whole one."""

    def __init__(self, record: Callable[[ProxiedCall, bytes | None], None]) -> None:
        self._record = record
        self._client = outgoing_client()

    async def close(self) -> None:
        await self._client.aclose()

    async def forward(self, request: Request, call: ProxiedCall) -> None:
        """Send the call, and fill its `reply`. If this is cancelled, the call counts as hung.

        Raises
        ------
        Refusal
            Nothing came that the agent can be given. The call has not been recorded.
        """
        headers = _headers_sent(request)
        host = call.host
        try:
            outgoing = httpx.Request(request.method, call.url, headers=headers, content=call.content or None)
            outgoing.extensions["timeout"] = self._client.timeout.as_dict()
            upstream = await self._client.send(outgoing, stream=True)
            try:
                call.record["status"] = upstream.status_code
                if upstream.status_code == 200 and "text/event-stream" in upstream.headers.get("content-type", ""):
                    await self._read_stream(upstream, call)
                else:
                    await self._read_whole(upstream, call)
            finally:
                await upstream.aclose()
        except Refusal:
            raise
        except (asyncio.CancelledError, httpx.ReadTimeout):
            if not call.reply.done:
                waited = _mark_hung(call)
                _charge(call)
                raise Refusal(f"{host} had not answered after {waited:,} seconds.", status=504) from None
        except Exception as error:  # Whatever it is, the agent must not wait for ever.
            if not call.reply.done:
                if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    _charge(call)
                reason = f"the call to {host} failed ({type(error).__name__}). Check `--upstream`."
                raise Refusal(reason, status=502) from None

    async def _read_whole(self, upstream: httpx.Response, call: ProxiedCall) -> None:
        content = await upstream.aread()
        if upstream.has_redirect_location and (call.translator or call.cost.most):
            # The agent's client would follow it, with the unmasked request and past the budget.
            reason = "the provider redirects it. Give `--upstream` the final URL."
            raise Refusal(reason, status=502)
        route = call.record["route"]
        events = None
        if upstream.status_code != 200:
            call.record["error"] = content[:10_000].decode("utf-8", "replace")
            _charge(call)
        elif route == OLLAMA and b"\n" in content.strip():
            events = _read_lines(content, call)
        elif route in PAID_ROUTES:
            with suppress(ValueError, RecursionError):
                reply = json.loads(content)
                call.record["reply"] = reply
                if route in MODEL_ROUTES:
                    _note_said(call, texts_said(reply))
                    if call.translator:
                        call.record["returned"] = call.translator.reply(reply)
                        content = as_json(call.record["returned"])
            if "reply" not in call.record:
                _charge(call)
        if route != "models":
            self._record(call, events)
        call.reply.set_whole(upstream.status_code, _headers_returned(upstream), content)

    async def _read_stream(self, upstream: httpx.Response, call: ProxiedCall) -> None:
        stream = EventStream(call.translator)
        call.reply.begin(200, _headers_returned(upstream))
        arriving = upstream.aiter_bytes()
        last_chunk = b""
        fault = ""
        try:
            async for data in arriving:
                passed = stream.feed(data)
                if stream.ended:  # It is recorded before the agent sees its end.
                    last_chunk = passed
                    break
                call.reply.add(passed)
            last_chunk += stream.finish()
            if not (stream.ended or stream.finished or stream.failed):
                fault = "it ended without a finish"
        except (asyncio.CancelledError, httpx.ReadTimeout):
            fault = f"it had not ended after {_mark_hung(call):,} seconds"
        except Exception as error:
            fault = type(error).__name__
        if fault:
            # Ending quietly would pass half a reply off as a whole one.
            event = error_body(f"The provider's stream broke off ({fault}).", 502)
            last_chunk += b"\n\nevent: error\ndata: " + event + b"\n\n"
        failed = bool(fault) or stream.failed
        call.record |= {"streamed": True, "complete": stream.finished and not failed, "usage": stream.usage}
        if failed:  # What came through is not all that the provider wrote, and bills.
            _charge(call)
        _note_said(call, stream.said())
        self._record(call, None if failed else b"".join([*call.reply.chunks, last_chunk]))
        call.reply.end(last_chunk, failed)
        if not fault:
            # A connection is used again only if it was read to its end.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    async for _ in arriving:
                        pass


def _read_lines(content: bytes, call: ProxiedCall) -> bytes | None:
    """Record Ollama's stream, which is a JSON object to a line. Return it if it is whole."""
    lines = dicts_in([json.loads(line) for line in content.splitlines() if line])
    last = lines[-1]
    counts = {name: last.get(name) for name in ("prompt_eval_count", "eval_count")}
    call.record |= {"streamed": True, "complete": bool(last.get("done")), "usage": counts}
    _note_said(call, ["".join(text for line in lines for text in texts_said(line))])
    return content if last.get("done") else None


def _note_said(call: ProxiedCall, said: list[str]) -> None:
    call.record["said"] = said
    if call.translator:
        real = (mention for text in said for mention in call.translator.real_mentions(text))
        call.record["said"] = [call.translator.masker.key.unmask(text) for text in said]
        call.record["said_masked"] = said
        call.record["real_tickers"] = sorted({mention.text for mention in real if mention.kind == "ticker"})


def _mark_hung(call: ProxiedCall) -> int:
    waited = round(time.monotonic() - call.reply.started_at)
    call.record |= {"hung": True, "seconds": waited}
    return waited


def _charge(call: ProxiedCall) -> None:
    """Note what a call that reached the provider, and got no whole reply, may be billed."""
    if call.cost.needed is not None and call.record.get("status", 200) < 300:
        call.record["charge"] = call.cost.needed


def _headers_returned(upstream: httpx.Response) -> Headers:
    headers = ((name.lower(), value) for name, value in upstream.headers.raw)
    return [(name, value) for name, value in headers if name.decode("latin-1") not in _NOT_PASSED_BACK]
