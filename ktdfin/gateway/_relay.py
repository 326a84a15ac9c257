"""One call's way through the proxy: checked, masked, answered from the recording or sent on, unmasked and recorded."""

import asyncio
import datetime as dt
import json
import logging
import os
import re
import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ktdfin.errors import DataError, KtdfinError, UsageError
from ktdfin.gateway._api_keys import KeyGuard
from ktdfin.gateway._dating import CallDates, likeliest_day
from ktdfin.gateway._meter import Meter
from ktdfin.gateway._protocols import Refusal, check_maskable, route_of, texts_said, texts_seen, with_note
from ktdfin.gateway._recording import CallWriter, Recording
from ktdfin.gateway._reply import NOT_PASSED_ON, PendingReply, error_body, headers_of
from ktdfin.gateway._settings import DATE_HEADER, ProxySettings
from ktdfin.gateway._stored import StoredReplies, can_be_reused, request_digest
from ktdfin.gateway._streams import EventStream
from ktdfin.gateway._translator import Translator
from ktdfin.llm import Account, CallCost, Usage
from ktdfin.market import Market
from ktdfin.masking import TextMask
from ktdfin.options import option
from ktdfin.wording import printable

LARGEST_REQUEST = 64 * 2**20
_LONGEST_SILENCE = 3600  # seconds, after which the provider is taken to hang
_RETRIES_WAIT = 120  # seconds for which retries wait on a call that the agent gave up, before one is sent anew
_HANG_UP_SEEN_AFTER = 0.05  # seconds
_KEY_SAVED_AFTER = 2  # seconds
_ANSWERED_BY_A_MODEL = ("chat/completions", "completions", "responses", "messages")
_PAID_FOR = (*_ANSWERED_BY_A_MODEL, "embeddings")
_UNPRICED = CallCost(None, None)
_JSON = [(b"content-type", b"application/json")]
_log = logging.getLogger("ktdfin.proxy")


@dataclass(eq=False)
class _ProxiedCall:
    """`record` grows as the call goes on. `content` is what the provider is sent, and `cost` what it may cost."""

    credentials: list[str]
    record: dict[str, Any]
    content: bytes = b""
    translator: Translator | None = None
    cost: CallCost = _UNPRICED
    reply: PendingReply = field(default_factory=PendingReply)

    @property
    def digest(self) -> str:
        return str(self.record.get("digest", ""))


class Relay:
    """The ASGI application. Nothing is sent on unless all of it was read and masked.

    Attributes
    ----------
    failure
        Why no further call is sent on: the budget is spent, or the recording cannot be written. `on_failure` is called
        before the agent hears of it.
    notices_restarts
        Whether an agent that goes back to an earlier date is taken to have been started again. That is a guess, for
        when nothing else tells: a program that loops over its dates for several seeds looks the same.
    """

    def __init__(
        self, market: Market | None, settings: ProxySettings, recording: Recording, on_failure: Callable[[], None]
    ) -> None:
        self._market = market
        self._settings = settings
        self._recording = recording
        self._on_failure = on_failure
        self.counts: Counter[str] = Counter()
        self.failure: KtdfinError | None = None
        self.notices_restarts = False
        self.account = Account(settings.budget, Usage())
        self._meter = Meter(settings)
        self._key_guard = KeyGuard(settings, dict(os.environ))
        self._dates = CallDates(settings, market)
        self._last_stated_date = ""
        self._in_flight: dict[_ProxiedCall, asyncio.Task[None]] = {}
        self._abandoned: dict[str, list[PendingReply]] = {}  # by digest
        self._agents_waiting = 0
        self._translator: Translator | None = None
        self._saving: asyncio.TimerHandle | None = None
        self._seed = secrets.randbelow(10**9) if settings.seed is None else settings.seed
        key = recording.key()
        if key or settings.as_of:
            self._start_mask(key.calendar.origin if key else settings.as_of)
        if market and settings.level != "bright":
            # The finder takes a moment to build, which should not count against the agent's first call.
            TextMask.on(market, settings.level, market.days[-1], names=settings.names).mask("warm 2024-05-10")
        self._writer = CallWriter(recording)
        self._stored = StoredReplies(recording.calls_file)
        self._read_earlier_calls()
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(_LONGEST_SILENCE, connect=30),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
            trust_env=not settings.upstream_is_local,
        )

    def _read_earlier_calls(self) -> None:
        upstream = self._settings.upstream_address
        other_upstreams: Counter[str] = Counter()
        for offset, call in self._stored.recorded():
            try:
                if can_be_reused(call) and call.get("upstream", upstream) != upstream:
                    other_upstreams[str(call["upstream"])] += 1  # One name may be another model there.
                elif can_be_reused(call) and isinstance(call.get("request"), dict):
                    self._stored.add(call.get("digest") or self._digest(call), offset, _stated_date(call))
                if _was_paid_for(call):
                    self.account.add(self._meter.measure(call))
                    self._dates.note_reply(call.get("date"), call.get("said") or ())
                elif "charge" in call:
                    self.account.add(Usage(cost=call["charge"]))
                # An agent that was restarted may send back replies of the earlier session.
                if self._translator and "said_masked" in call:
                    for masked, said in zip(call["said_masked"], call["said"], strict=True):
                        self._translator.remember(masked, said)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise DataError(
                    f"The call at byte {offset:,} of {self._recording.calls_file} is damaged ({error!r}). "
                    "Restore the file, or delete that line."
                ) from error
        for other, count in other_upstreams.items():
            _log.warning(
                f"{count:,} stored replies came from {printable(other)} and are not reused for {upstream}. "
                f"Give that {option('--upstream')} to go on from them, or a new {option('--out')} for another model."
            )
        self._stored.start_over()

    def start_over(self) -> None:
        """The agent begins again, and may have every stored reply once more."""
        self._stored.start_over()
        self._last_stated_date = ""
        # Those that are complete are in the recording now.
        self._abandoned = {
            digest: [reply for reply in replies if not reply.done] for digest, replies in self._abandoned.items()
        }

    @property
    def waits(self) -> list[float]:
        """For how many seconds each call in flight has been at the provider."""
        return [time.monotonic() - call.reply.started_at for call in list(self._in_flight) if not call.reply.done]

    async def close(self) -> None:
        """Calls that are still in flight are recorded as hung."""
        tasks = list(self._in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._client.aclose()
        self._save_key()
        self._writer.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        call = _ProxiedCall(self._credentials(request), {"time": now, "path": scope["path"], "date": None})
        try:
            await self._prepare(request, call)
            if await self._answer_without_paying(call, receive, send):
                return
            await self._admit(call)
            self._in_flight[call] = asyncio.create_task(self._forward(request, call))
        except ClientDisconnect:
            return
        except Refusal as refusal:
            self._refuse(call, refusal)
        await self._deliver(call.reply, call.digest, receive, send)

    # Reading and masking the request.

    async def _prepare(self, request: Request, call: _ProxiedCall) -> None:
        settings = self._settings
        path = request.scope["path"]
        call.content = await _read(request)
        if "origin" in request.headers or ".." in path.split("/") or not path.startswith("/"):
            raise Refusal("it comes from a web page, or its path leaves the provider's base URL.", status=403)
        route = route_of(request.method, path)
        call.record["route"] = route
        masking = settings.level != "bright"
        if route is None and masking and "routes" not in settings.allow:
            raise Refusal(f"{request.method} {path[:200]} is no route whose text it can mask.", "routes", 404)
        self._key_guard.check(call.credentials)
        if route == "models":
            call.content = b""
            return
        try:
            body = json.loads(call.content)
            texts = texts_seen(body) if route else []
        except (ValueError, RecursionError):
            body = None
            texts = []
        if not isinstance(body, dict):
            if masking and route:
                raise Refusal("its body is no JSON object, is compressed, or is nested too deeply.")
            return
        call.record["request"] = body
        call.record["date"] = self._dates.stated(request.headers.get(DATE_HEADER), texts)
        if route in _PAID_FOR:
            call.record["digest"] = self._digest(call.record)
            if call.record["date"] is None:
                inferred = self._dates.inferred(texts)
                call.record |= {"date": inferred, "date_inferred": True} if inferred else {}
            call.record["upstream"] = settings.upstream_address
            if self.notices_restarts:
                self._notice_a_restart(call, texts)
        if masking and route:
            self._mask(call, route, body, texts)

    def _digest(self, record: dict[str, Any]) -> str:
        preset = self._settings.preset
        return request_digest(record["path"], record["request"], preset.wall_clock if preset else "")

    def _notice_a_restart(self, call: _ProxiedCall, texts: list[str]) -> None:
        """An agent that goes back to an earlier date and repeats a request there has been started again."""
        date = call.record["date"]
        if date is None or (call.record.get("date_inferred") and not self._dates.opens_a_decision(texts)):
            return
        if date < self._last_stated_date and call.digest in self._stored and not self._agents_waiting:
            _log.warning(
                f"The agent went back to {date} and repeated a request, so it gets its stored replies again. "
                f"An independent run needs a new {option('--out')}."
            )
            self.start_over()
        self._last_stated_date = date

    def _mask(self, call: _ProxiedCall, route: str, body: dict[str, Any], texts: list[str]) -> None:
        settings = self._settings
        date = call.record["date"]
        today = dt.date.fromisoformat(date[:10]) if date else None
        try:
            check_maskable(route, body, settings.allow)
            call.translator = self._translator or self._start_mask(today or likeliest_day(texts))
            assert call.translator is not None
            sent = call.translator.request(body, today)
            self._check_subject(sent)
            call.record["sent"] = with_note(route, sent, settings.note) if settings.note else sent
            call.content = _as_json(call.record["sent"])
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"masking it failed ({type(error).__name__}). Please report this as a bug.") from error

    def _check_subject(self, sent: dict[str, Any]) -> None:
        """A system that decides on one stock at a time may be asked about one that the mask does not know."""
        settings = self._settings
        if not (settings.preset and settings.preset.subject) or settings.level == "date-blind":
            return
        for text in texts_seen(sent):
            subject = re.search(settings.preset.subject, text)
            if subject and not re.match(r"(?:asset|index)_\d", subject[1]):
                advice = f"Give {option('--market')} a market that holds it, or name it in {option('--names')}."
                raise self._stop(UsageError(f"The mask does not know {subject[1][:40]!r}. {advice}"))

    def _start_mask(self, origin: dt.date | None) -> Translator | None:
        settings = self._settings
        if self._market and settings.level != "bright":
            key = self._recording.key()
            masker = TextMask.on(
                self._market,
                settings.level,
                str(origin or self._market.days[-1]),
                key.seed if key else self._seed,
                settings.names,
                settings.industries,
                key,
                hide_gaps=True,
            )
            masker.key.save(self._recording.key_file)
            self._translator = Translator(masker, settings.preset.fixed_text if settings.preset else "")
        return self._translator

    def _credentials(self, request: Request) -> list[str]:
        upstream = urlsplit(self._settings.upstream)
        named = [*request.headers.items(), *parse_qsl(request.url.query), *parse_qsl(upstream.query)]
        signs = ("key", "auth", "token", "secret", "cookie")
        found = [value.rpartition(" ")[2] for name, value in named if any(sign in name.lower() for sign in signs)]
        return [*found, upstream.password or ""]

    # Answering it.

    async def _answer_without_paying(self, call: _ProxiedCall, receive: Receive, send: Send) -> bool:
        """Give the agent a recorded reply, or one that it stopped waiting for. Say whether there was one."""
        try:
            stored = self._stored.take(call.digest, _stated_date(call.record))
        except DataError as error:
            raise self._stop(error) from error
        if stored:
            content, is_stream = stored
            call.reply.set_whole(200, [(b"content-type", b"text/event-stream")] if is_stream else _JSON, content)
            self._count_reuse(call)
            await self._deliver(call.reply, call.digest, receive, send)
            return True
        if call.digest and any(other.digest == call.digest for other in self._in_flight):
            await asyncio.sleep(_HANG_UP_SEEN_AFTER)  # A retry may overtake the news that its agent hung up.
        while self._abandoned.get(call.digest):
            reply = self._abandoned[call.digest].pop()
            if reply.failed:
                continue
            until = (reply.abandoned_at or 0) + _RETRIES_WAIT
            if reply.done or time.monotonic() < until:
                with suppress(TimeoutError):
                    if await self._deliver(reply, call.digest, receive, send, None if reply.done else until):
                        self._count_reuse(call)
                    return True
        return False

    def _count_reuse(self, call: _ProxiedCall) -> None:
        self.counts["reused"] += 1
        self._dates.note_reply(call.record["date"], ())

    async def _deliver(
        self, reply: PendingReply, digest: str, receive: Receive, send: Send, until: float | None = None
    ) -> bool:
        self._agents_waiting += 1
        try:
            arrived = await reply.deliver(receive, send, until)
        finally:
            self._agents_waiting -= 1
        if digest and not arrived:
            reply.abandoned_at = reply.abandoned_at or time.monotonic()
            self._abandoned.setdefault(digest, []).append(reply)
        return arrived

    async def _admit(self, call: _ProxiedCall) -> None:
        """Wait until the budget has room for this call beside those in flight, or stop."""
        while call.digest and not self.failure:
            request = call.record["request"]
            call.cost = self._meter.estimate(request)
            try:
                if self.account.reserve(str(request.get("model"))[:100], call.cost):
                    return
            except KtdfinError as error:
                raise self._stop(error) from None
            await self.account.next_release()
        if self.failure:
            raise self._stop(self.failure)

    def _stop(self, failure: KtdfinError) -> Refusal:
        self.failure = self.failure or failure
        self._on_failure()
        return Refusal(str(failure), status=402)

    # The call to the provider, which runs as a task of its own.

    async def _forward(self, request: Request, call: _ProxiedCall) -> None:
        headers = [(name, value) for name, value in request.headers.raw if name.decode() not in NOT_PASSED_ON]
        url = self._settings.target(request.scope["raw_path"].decode("latin-1"), request.url.query)
        host = urlsplit(self._settings.upstream).hostname
        try:
            outgoing = httpx.Request(request.method, url, headers=headers, content=call.content or None)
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
        except (asyncio.CancelledError, httpx.ReadTimeout):
            if not call.reply.done:
                waited = self._mark_hung(call)
                _charge(call)
                self._refuse(call, Refusal(f"{host} had not answered after {waited:,} seconds.", status=504))
        except Exception as error:  # A task has no caller to raise to, and the agent must not wait for ever.
            if not call.reply.done:
                if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    _charge(call)
                reason = f"the call to {host} failed ({type(error).__name__}). Check {option('--upstream')}."
                self._refuse(call, Refusal(reason, status=502))
        finally:
            del self._in_flight[call]
            if call.digest:
                self.account.release(call.cost)

    def _mark_hung(self, call: _ProxiedCall) -> int:
        waited = round(time.monotonic() - call.reply.started_at)
        call.record |= {"hung": True, "seconds": waited}
        return waited

    async def _read_whole(self, upstream: httpx.Response, call: _ProxiedCall) -> None:
        content = await upstream.aread()
        if upstream.has_redirect_location and call.translator:
            # The agent's client would follow it, with the unmasked request.
            reason = f"the provider redirects it. Give {option('--upstream')} the final URL."
            self._refuse(call, Refusal(reason, status=502))
            return
        route = call.record["route"]
        if upstream.status_code != 200:
            call.record["error"] = content[:10_000].decode("utf-8", "replace")
        elif route in _PAID_FOR:
            with suppress(ValueError, RecursionError):
                reply = json.loads(content)
                call.record["reply"] = reply
                if route in _ANSWERED_BY_A_MODEL:
                    self._note_said(call, texts_said(reply))
                    if call.translator:
                        call.record["returned"] = call.translator.reply(reply)
                        content = _as_json(call.record["returned"])
            if "reply" not in call.record:
                _charge(call)
        if route != "models":
            self._record(call)
        call.reply.set_whole(upstream.status_code, headers_of(upstream), content)

    async def _read_stream(self, upstream: httpx.Response, call: _ProxiedCall) -> None:
        stream = EventStream(call.translator)
        call.reply.begin(200, headers_of(upstream))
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
            fault = f"it had not ended after {self._mark_hung(call):,} seconds"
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
        self._note_said(call, stream.said())
        self._record(call, None if failed else b"".join([*call.reply.chunks, last_chunk]))
        call.reply.end(last_chunk, failed)
        if not fault:
            # A connection is used again only if it was read to its end.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    async for _ in arriving:
                        pass

    # Recording it.

    def _note_said(self, call: _ProxiedCall, said: list[str]) -> None:
        call.record["said"] = said
        if call.translator:
            real = (mention for text in said for mention in call.translator.real_mentions(text))
            call.record["said"] = [call.translator.masker.key.unmask(text) for text in said]
            call.record["said_masked"] = said
            call.record["real_tickers"] = sorted({mention.text for mention in real if mention.kind == "ticker"})

    def _refuse(self, call: _ProxiedCall, refusal: Refusal) -> None:
        message = printable(str(refusal))
        if not self.failure:  # That one is raised when the proxy closes.
            _log.warning(message)
        call.record |= {"status": refusal.status, "refused": str(refusal)}
        self._record(call)
        call.reply.set_whole(refusal.status, _JSON, error_body(message, refusal.status))

    def _record(self, call: _ProxiedCall, events: bytes | None = None) -> None:
        record = call.record
        if _was_paid_for(record):
            paid = self._meter.measure(record)
            record["cost"] = paid.cost
            self.account.add(paid)
            self._dates.note_reply(record["date"], record.get("said") or ())
        elif "charge" in record:
            self.account.add(Usage(cost=record["charge"]))
        self.counts.update(_outcomes(record))
        try:
            offset = self._writer.write(record, call.credentials, events)
            if call.digest and (events is not None or can_be_reused(record)):
                self._stored.add(call.digest, offset, _stated_date(record))
        except KtdfinError as error:
            # This reply is paid for, so the agent still gets it. Later calls are refused.
            self.failure = error
        if call.translator and self._saving is None:
            self._saving = asyncio.get_running_loop().call_later(_KEY_SAVED_AFTER, self._save_key)

    def _save_key(self) -> None:
        self._saving = None
        try:
            if self._translator:
                self._translator.masker.key.save(self._recording.key_file)
        except KtdfinError as error:
            self.failure = error


def _charge(call: _ProxiedCall) -> None:
    """Note what a call that reached the provider, and got no whole reply, may be billed."""
    if call.cost.needed is not None and call.record.get("status", 200) == 200:
        call.record["charge"] = call.cost.needed


def _stated_date(record: dict[str, Any]) -> str | None:
    return None if record.get("date_inferred") else record.get("date")


def _was_paid_for(record: dict[str, Any]) -> bool:
    return record.get("status") == 200 and record.get("route") in _PAID_FOR


def _outcomes(record: dict[str, Any]) -> list[str]:
    """The counts of the closing summary that a call adds to."""
    if record.get("hung"):
        return ["hung"]
    if "refused" in record:
        return ["refused"]
    if record.get("said") is None:
        return []
    outcomes = ["answered"]
    if not record["date"]:
        outcomes.append("undated")
    if record.get("complete") is False:
        outcomes.append("incomplete")
    return outcomes


async def _read(request: Request) -> bytes:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > LARGEST_REQUEST:
            raise Refusal(f"it is larger than {LARGEST_REQUEST >> 20} MB.", status=413)
    return bytes(content)


def _as_json(body: Any) -> bytes:
    return json.dumps(body, ensure_ascii=False).encode("utf-8", "backslashreplace")
