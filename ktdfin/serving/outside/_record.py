"""The vendors' replies, each asked for once and kept without the key that paid for it."""

import asyncio
import base64
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import httpx

from ktdfin.errors import DataError
from ktdfin.storage import read_manifest, write_json

_FORMAT = 1
_PATIENCE = 120  # seconds
_LARGEST_REPLY = 2**26  # bytes
_SHORTEST_SECRET = 8
_IS_SECRET = re.compile(r"(api[-_]?key|secret|password|authorization|crumb)$", re.IGNORECASE)
_MAY_BE_SECRET = re.compile(r"(?<!page)(?<!page_)(key|token|auth|app_?(id|code)|licen[cs]e)$", re.IGNORECASE)
_OPAQUE = re.compile(r"(?=.*\d)[!-~]{12,}|[!-~]{20,}")
_MAY_CHANGE = (401, 402, 403, 407, 408, 429)  # once the key is mended or the limit has passed


class VendorFailure(Exception):
    """A vendor gave no reply that holds for good. `reply` is what the agent is told."""

    def __init__(self, reason: str, reply: "StoredReply") -> None:
        super().__init__(reason)
        self.reply = reply


@dataclass(frozen=True)
class StoredReply:
    """`cookies` come only with a reply that has just arrived."""

    status: int
    content_type: str
    body: bytes
    location: str = ""
    cookies: list[str] = field(default_factory=list)


class VendorRecord:
    """A folder with one file for each request, which all runs share. Requests and replies are in real terms."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def reply(
        self, request: httpx.Request, client: httpx.AsyncClient, complaint_in: Callable[[bytes], str]
    ) -> StoredReply:
        """From the record, or else from the vendor. `complaint_in` finds an error that came with the status 200."""
        _, secrets = _without_secrets(request)
        digest = digest_of(request)
        path = self._path / f"{digest}.json"
        async with self._locks[digest]:
            if path.exists():
                return _read(path)
            reply = await _fetched(request, client, secrets)
            if reply.status >= 500 or reply.status in _MAY_CHANGE:
                raise VendorFailure(f"status {reply.status}", reply)
            if complaint := complaint_in(reply.body):
                raise VendorFailure(complaint[:200], reply)
            stored = {"status": reply.status, "content_type": reply.content_type, "location": reply.location}
            body = base64.b64encode(reply.body).decode()
            # A key can stand anywhere in a request, so only its digest is kept.
            write_json(path, {"format": _FORMAT, "host": request.url.host, **stored, "body": body})
            return reply


def is_secret(name: str, value: object) -> bool:
    """A field such as ``searchkey`` may hold a key or a ticker, and its value tells which."""
    may_be = _MAY_BE_SECRET.search(name) and _OPAQUE.fullmatch(str(value))
    return bool(_IS_SECRET.search(name) or may_be)


def digest_of(request: httpx.Request) -> str:
    """The same for two requests that differ only in their keys."""
    return hashlib.sha256(json.dumps(_without_secrets(request)[0], sort_keys=True).encode()).hexdigest()[:24]


def _without_secrets(request: httpx.Request) -> tuple[dict[str, Any], list[str]]:
    secrets = [value.split()[-1] for name, value in request.headers.items() if is_secret(name, value) and value.strip()]

    def public(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        every = list(pairs)
        secrets.extend(value for name, value in every if is_secret(name, value) and isinstance(value, str))
        return sorted(((name, value) for name, value in every if not is_secret(name, value)), key=lambda pair: pair[0])

    body: Any = hashlib.sha256(request.content).hexdigest() if request.content else None
    if "x-www-form-urlencoded" in request.headers.get("content-type", ""):
        body = public(parse_qsl(request.content.decode("utf-8", "replace")))
    with suppress(ValueError, RecursionError):
        body = json.loads(request.content, object_pairs_hook=lambda pairs: dict(public(pairs)))
    url = request.url
    address = f"{url.scheme}://{url.netloc.decode()}{url.path}"
    return {"method": request.method, "url": address, "query": public(url.params.multi_items()), "body": body}, secrets


async def _fetched(request: httpx.Request, client: httpx.AsyncClient, secrets: list[str]) -> StoredReply:
    request.extensions["timeout"] = httpx.Timeout(_PATIENCE).as_dict()
    body = bytearray()
    try:
        reply = await client.send(request, stream=True)
        try:
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise _unreachable(f"a reply of over {_LARGEST_REPLY >> 20} MB")
        finally:
            await reply.aclose()
    except httpx.HTTPError as error:
        raise _unreachable(type(error).__name__) from error
    location = reply.headers.get("location", "")
    location = location and str(request.url.join(location))
    # Some vendors repeat the key in their replies.
    for secret in (each for each in secrets if len(each) >= _SHORTEST_SECRET):
        body = body.replace(secret.encode(), b"hidden")
        location = location.replace(secret, "hidden")
    content_type = reply.headers.get("content-type", "")
    return StoredReply(reply.status_code, content_type, bytes(body), location, reply.headers.get_list("set-cookie"))


def _unreachable(reason: str) -> VendorFailure:
    body = json.dumps({"error": f"ktdfin got no reply from the vendor ({reason})."}).encode()
    return VendorFailure(reason, StoredReply(502, "application/json", body))


def _read(path: Path) -> StoredReply:
    stored = read_manifest(path, _FORMAT)
    try:
        body = base64.b64decode(stored["body"], validate=True)
        return StoredReply(int(stored["status"]), str(stored["content_type"]), body, str(stored["location"]))
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is damaged ({error!r}). Delete it, and the vendor is asked again.") from error
