"""The proxy's application, which sees to it that each call is paid for once, within the budget, and recorded.

`Intake` masks a request. It is then answered from the recording, or `Upstream` sends it on and unmasks the reply.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ktdfin.errors import DataError, KtdfinError, UsageError
from ktdfin.gateway._dating import CallDates
from ktdfin.gateway._intake import Intake, ProxiedCall
from ktdfin.gateway._meter import Meter, tokens_read
from ktdfin.gateway._protocols import Refusal, dicts_in
from ktdfin.gateway._recording import CallWriter, Recording, StoredReplies, can_be_reused, is_empty
from ktdfin.gateway._reply import PendingReply, error_body
from ktdfin.gateway._settings import ProxySettings
from ktdfin.gateway._upstream import Upstream
from ktdfin.llm import LOOPBACK, Account, CutPrompts
from ktdfin.market import Market
from ktdfin.wording import printable

_RETRIES_WAIT = 120  # seconds for which retries wait on a call that the agent gave up, before one is sent anew
_HANG_UP_SEEN_AFTER = 0.05  # seconds
_KEY_SAVED_AFTER = 2  # seconds
_JSON = [(b"content-type", b"application/json")]
_log = logging.getLogger("ktdfin.proxy")


class Relay:
    """The ASGI application.

    Attributes
    ----------
    failure
        Why no further call is sent on: the budget is spent, or the recording cannot be written. `on_failure` is called
        before the agent hears of it.
    statuses
        By digest, how each paid request of this session was last answered.
    notices_restarts
        Whether an agent that goes back to an earlier date is taken to have been started again. That is a guess, for
        when nothing else tells: a program that loops over its dates for several seeds looks the same.
    """

    def __init__(
        self,
        market: Market | None,
        settings: ProxySettings,
        recording: Recording,
        on_failure: Callable[[], None],
        account: Account | None = None,
    ) -> None:
        """Several relays keep to one budget if they share an `account`, which already holds what they have spent."""
        self._settings = settings
        self._recording = recording
        self._on_failure = on_failure
        self.counts: Counter[str] = Counter()
        self.failure: KtdfinError | None = None
        self.notices_restarts = False
        self.statuses: dict[str, int] = {}
        self.account = Account(settings.budget)
        self._meter = Meter(settings)
        self._cut_prompts = CutPrompts()
        self._dates = CallDates(settings, market)
        self._intake = Intake(market, settings, recording, self._dates)
        self._last_stated_date = ""
        self._in_flight: dict[ProxiedCall, asyncio.Task[None]] = {}
        self._abandoned: dict[str, list[PendingReply]] = {}  # by digest
        self._agents_waiting = 0
        self._unpriced_models: set[str] = set()
        self._saving: asyncio.TimerHandle | None = None
        self._writer = CallWriter(recording)
        self._stored = StoredReplies(recording.calls_file)
        self._resume()
        self.account = account or self.account
        self._upstream = Upstream(self._record)

    def _resume(self) -> None:
        """Take up the replies, the spending and the dates of the recording's earlier sessions."""
        translator = self._intake.translator
        for offset, call in self._recording.lines(self._settings.wall_clock):
            try:
                if call["digest"] and can_be_reused(call) and _is_worth_keeping(call):
                    self._stored.add(call["digest"], offset, _stated_date(call))
                self._count_cost_and_date(call)
                # An agent that was restarted may send back replies of the earlier session.
                if translator and "said_masked" in call:
                    for masked, said in zip(call["said_masked"], call["said"], strict=True):
                        translator.remember(masked, said)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise DataError(
                    f"The call at byte {offset:,} of {self._recording.calls_file} is damaged ({error!r}). "
                    "Restore the file, or delete that line."
                ) from error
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
        await self._upstream.close()
        self._save_key()
        self._writer.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        call = self._intake.begin(request)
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

    async def _prepare(self, request: Request, call: ProxiedCall) -> None:
        try:
            await self._intake.prepare(request, call)
        except UsageError as error:
            raise self._stop(error) from error
        if self.notices_restarts and call.digest:
            self._notice_a_restart(call)

    # Answering without paying

    def _notice_a_restart(self, call: ProxiedCall) -> None:
        """An agent that goes back to an earlier date and repeats a request there has been started again."""
        date = call.record["date"]
        if date is None or (call.record.get("date_inferred") and not self._dates.opens_a_decision(call.texts)):
            return
        if date < self._last_stated_date and call.digest in self._stored and not self._agents_waiting:
            _log.warning(
                f"The agent went back to {date} and repeated a request, so it gets its stored replies again. "
                f"An independent run needs a new `--out`."
            )
            self.start_over()
        self._last_stated_date = date

    async def _answer_without_paying(self, call: ProxiedCall, receive: Receive, send: Send) -> bool:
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

    def _count_reuse(self, call: ProxiedCall) -> None:
        self.counts["reused"] += 1
        self.statuses[call.digest] = 200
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

    # Paying

    async def _admit(self, call: ProxiedCall) -> None:
        """Wait until the budget has room for this call beside those in flight, or stop."""
        while call.digest and not self.failure:
            model = str(call.record["request"].get("model"))[:100]
            call.cost = self._meter.estimate(call.record)
            try:
                if self.account.reserve(model, call.cost):
                    self._warn_if_unlimited(model, call)
                    return
            except KtdfinError as error:
                raise self._stop(error) from None
            await self.account.next_release()
        if self.failure:
            raise self._stop(self.failure)

    def _warn_if_unlimited(self, model: str, call: ProxiedCall) -> None:
        is_unlimited = self._settings.budget == "auto" and call.cost.most is None and call.host not in LOOPBACK
        if is_unlimited and model not in self._unpriced_models:
            self._unpriced_models.add(model)
            _log.warning(f"The price of {printable(model)} is unknown, so no budget limits it. Give it a `--price`.")

    def _stop(self, failure: KtdfinError) -> Refusal:
        self.failure = self.failure or failure
        self._on_failure()
        return Refusal(failure.message, status=402)

    async def _forward(self, request: Request, call: ProxiedCall) -> None:
        """This is a task of its own, so that the reply is read and stored even if the agent hangs up."""
        try:
            await self._upstream.forward(request, call)
        except Refusal as refusal:
            self._refuse(call, refusal)
        finally:
            del self._in_flight[call]
            if call.digest:
                self.account.release(call.cost)

    # Recording

    def _refuse(self, call: ProxiedCall, refusal: Refusal) -> None:
        message = printable(str(refusal))
        if not self.failure:  # That one is raised when the proxy closes.
            _log.warning(message)
        call.record |= {"status": refusal.status, "refused": str(refusal)}
        self._record(call)
        call.reply.set_whole(refusal.status, _JSON, error_body(message, refusal.status))

    def _record(self, call: ProxiedCall, events: bytes | None = None) -> None:
        record = call.record
        self._count_cost_and_date(record)
        self.counts.update(_outcomes(record))
        self._stop_if_cut(call)
        if call.digest:
            is_broken = record.get("status") == 200 and events is None and not can_be_reused(record)
            self.statuses[call.digest] = 502 if is_broken else record.get("status", 502)
        try:
            offset = self._writer.write(record, call.credentials, events)
            if call.digest and (events is not None or can_be_reused(record)) and _is_worth_keeping(record, events):
                self._stored.add(call.digest, offset, _stated_date(record))
        except KtdfinError as error:
            # This reply is paid for, so the agent still gets it. Later calls are refused.
            self.failure = error
        if call.translator and self._saving is None:
            self._saving = asyncio.get_running_loop().call_later(_KEY_SAVED_AFTER, self._save_key)

    def _stop_if_cut(self, call: ProxiedCall) -> None:
        """A model that saw a part of each prompt is not the agent that is to be tested."""
        sent = call.record.get("sent") or call.record.get("request") or {}
        complaint = self._cut_prompts.complaint(call.host, dicts_in(sent.get("messages")), tokens_read(call.record))
        if complaint:
            call.record["prompt_cut"] = True
            self._stop(UsageError(complaint))

    def _count_cost_and_date(self, record: dict[str, Any]) -> None:
        """Add a call to the account, and its `cost` to its record. Later calls may take their date from its reply."""
        paid = self._meter.paid_for(record)
        self.account.add(paid)
        if paid.calls:
            record["cost"] = paid.cost
            self._dates.note_reply(record.get("date"), record.get("said") or ())

    def _save_key(self) -> None:
        self._saving = None
        try:
            if self._intake.translator:
                self._intake.translator.masker.key.save(self._recording.key_file)
        except KtdfinError as error:
            self.failure = error


def _is_worth_keeping(record: dict[str, Any], events: bytes | None = None) -> bool:
    return not (record.get("prompt_cut") or is_empty(record, events))


def _stated_date(record: dict[str, Any]) -> str | None:
    return None if record.get("date_inferred") else record.get("date")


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
