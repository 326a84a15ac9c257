"""A reply on its way to the agent. It goes on arriving if the agent hangs up, since it is paid for either way."""

import asyncio
import json
import time

from starlette.types import Receive, Send

Headers = list[tuple[bytes, bytes]]


class PendingReply:
    """The status, headers and body that have come so far.

    Attributes
    ----------
    failed
        It is an error or was cut short, so an agent that asks again should not get it.
    abandoned_at
        When an agent first stopped waiting for it, by `time.monotonic`.
    """

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.done = False
        self.failed = False
        self.started_at = time.monotonic()
        self.abandoned_at: float | None = None
        self._head: tuple[int, Headers] | None = None
        self._changed = asyncio.Event()

    def begin(self, status: int, headers: Headers) -> None:
        self._head = status, headers
        self._changed.set()

    def add(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        self._changed.set()

    def end(self, last_chunk: bytes, failed: bool) -> None:
        self.done = True
        self.failed = failed
        self.add(last_chunk)

    def set_whole(self, status: int, headers: Headers, content: bytes) -> None:
        self.begin(status, [*headers, (b"content-length", str(len(content)).encode())])
        self.end(content, failed=status != 200)

    async def deliver(self, receive: Receive, send: Send, until: float | None = None) -> bool:
        """Pass it to the agent, and say whether all of it arrived. Give up at `until` if it has not begun by then."""
        sending = asyncio.create_task(self._send(send, until))
        hanging_up = asyncio.create_task(_hung_up(receive))
        try:
            await asyncio.wait([sending, hanging_up], return_when=asyncio.FIRST_COMPLETED)
            return sending.done() and sending.result()
        finally:
            sending.cancel()
            hanging_up.cancel()

    async def _send(self, send: Send, until: float | None) -> bool:
        async with asyncio.timeout(None if until is None else until - time.monotonic()):
            while self._head is None:
                await self._next_change()
        status, headers = self._head
        await send({"type": "http.response.start", "status": status, "headers": headers})
        sent = 0
        while True:
            is_last = self.done
            body = b"".join(self.chunks[sent:])
            sent = len(self.chunks)
            await send({"type": "http.response.body", "body": body, "more_body": not is_last})
            if is_last:
                return True
            if sent == len(self.chunks):
                await self._next_change()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


async def _hung_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def error_body(message: str, status: int) -> bytes:
    """In a shape that both OpenAI's and Anthropic's clients read."""
    kind = "api_error" if status >= 500 else "invalid_request_error"
    return json.dumps({"type": "error", "error": {"type": kind, "code": "ktdfin_proxy", "message": message}}).encode()
