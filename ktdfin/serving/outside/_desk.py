"""A run's requests for fundamentals and news: translated back, answered, cut at the decision, translated forward."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import httpx

from ktdfin.serving.outside import _financial_datasets, _tushare, _yahoo
from ktdfin.serving.outside._any_format import delivered_json, delivered_text
from ktdfin.serving.outside._breakpoints import delivered_breakpoints, is_for_breakpoints
from ktdfin.serving.outside._changed_items import with_later_items_changed
from ktdfin.serving.outside._delivery import LINKS, Delivery, Horizon
from ktdfin.serving.outside._record import StoredReply, VendorFailure, VendorRecord, digest_of
from ktdfin.serving.outside._requests import RequestTranslator, UntranslatableRequest
from ktdfin.shuffling import Translation

_FORMATS = (_financial_datasets, _yahoo, _tushare)
# What reading raises when a request or a reply is not laid out as its vendor's usually are.
_ANOTHER_LAYOUT = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_JSONP = re.compile(r"(\s*[\w.$]+\s*\()(.*)(\)\s*;?\s*)", re.DOTALL)
_OF_AN_ERROR = re.compile(r"error|message|msg|note|information|detail|status|code|success", re.IGNORECASE)
_KEY_OR_LIMIT = re.compile(r"key\b|token|limit|quota|frequency|premium|subscri|权限|频率", re.IGNORECASE)
_JSON = "application/json; charset=utf-8"


@dataclass(frozen=True, eq=False)
class Sources:
    """Where one run's fundamentals and news come from.

    Attributes
    ----------
    symbols
        The run's real stocks.
    serves_market_rows
        Whether the market's own tables answer for a vendor that is not allowed.
    serves_undisguised
        Otherwise a reply with prose or figures of an unknown format is refused.
    """

    record: VendorRecord
    translation: Translation
    symbols: Collection[str]
    serves_market_rows: bool = True
    serves_undisguised: bool = True


@dataclass
class OutsideUse:
    """By address, the number of replies of each kind that a run got.

    Attributes
    ----------
    answered
        All of them.
    withheld
        Those from which something after the decision was left out.
    undisguised, undated
        Those with prose or figures of an unknown format, and those of them that may come from after the decision.
    unread
        Those that were no text, and were passed on as they came.
    """

    answered: Counter[str] = field(default_factory=Counter)
    withheld: Counter[str] = field(default_factory=Counter)
    undisguised: Counter[str] = field(default_factory=Counter)
    undated: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)


class Desk:
    """`horizon` is set anew for each start of the agent.

    Attributes
    ----------
    failures
        For each request that its vendor has not answered yet, the address and the reason.
    """

    horizon: Horizon

    def __init__(self, sources: Sources, client: httpx.AsyncClient) -> None:
        self._sources = sources
        self._client = client
        self._links: dict[str, str] = {}
        self.use = OutsideUse()
        self.failures: dict[str, str] = {}

    async def reply(self, shown: httpx.Request, address: str, is_allowed: bool) -> StoredReply | None:
        """None if neither an allowed vendor nor the market answers. `address` names the request in reports."""
        sources = self._sources
        vendor = next((each for each in _FORMATS if re.fullmatch(each.HOSTS, shown.url.host)), None)
        if not (is_allowed or (vendor and sources.serves_market_rows and sources.translation.real.dated())):
            return None
        delivery = Delivery(sources.translation, self.horizon, sources.symbols, self._links, not is_allowed)
        try:
            request = self._real(shown)
        except UntranslatableRequest:
            return None
        asked = request
        if vendor is _tushare:
            asked = _tried(_tushare.for_vendor, request, shown, delivery) or request

        if is_allowed:
            reply = await self._from_vendor(asked, address, vendor)
        elif vendor and (content := _tried(vendor.from_market, asked, delivery)) is not None:
            reply = StoredReply(200, _JSON, json.dumps(content).encode())
        else:
            return None
        return self._delivered(request, reply, vendor, delivery, address)

    def _real(self, shown: httpx.Request) -> httpx.Request:
        link = self._links.get(shown.url.path.removeprefix(LINKS))
        if link:
            return httpx.Request(shown.method, link, headers=shown.headers, content=shown.content)
        return RequestTranslator(self._sources.translation, self.horizon.last_day).real(shown)

    async def _from_vendor(self, request: httpx.Request, address: str, vendor: ModuleType | None) -> StoredReply:
        def complaint_in(body: bytes) -> str:
            find = _tushare.complaint_in if vendor is _tushare else _complaint_in
            return _tried(lambda: find(json.loads(body))) or ""

        try:
            reply = await self._sources.record.reply(request, self._client, complaint_in)
        except VendorFailure as failure:
            self.failures[digest_of(request)] = f"{address} ({failure})"
            return failure.reply
        self.failures.pop(digest_of(request), None)
        return reply

    def _delivered(
        self, request: httpx.Request, reply: StoredReply, vendor: ModuleType | None, delivery: Delivery, address: str
    ) -> StoredReply | None:
        body = _body_shown(request, reply, vendor, delivery)
        if reply.status == 200:
            if (delivery.is_undisguised or body is None) and not self._sources.serves_undisguised:
                return None
            use = self.use
            use.answered[address] += 1
            flags = (delivery.withheld, delivery.is_undisguised, delivery.is_undated, body is None)
            for counts, flag in zip((use.withheld, use.undisguised, use.undated, use.unread), flags, strict=True):
                counts.update([address] if flag else [])
        return replace(reply, body=reply.body if body is None else body, location=delivery.text(reply.location))


def _body_shown(
    request: httpx.Request, reply: StoredReply, vendor: ModuleType | None, delivery: Delivery
) -> bytes | None:
    """None if it cannot be read."""
    if is_for_breakpoints(request):
        with suppress(zipfile.BadZipFile, ValueError):
            return delivered_breakpoints(reply.body, delivery)
    encoding = httpx.Response(200, headers={"content-type": reply.content_type}).encoding or "utf-8"
    try:
        text = reply.body.decode(encoding)
    except UnicodeDecodeError:
        return None
    wrapped = _JSONP.fullmatch(text)
    before, inside, after = wrapped.groups() if wrapped else ("", text, "")

    def shown(content: Any, delivery: Delivery) -> Any:
        known = _tried(vendor.delivered, request, content, delivery) if vendor and reply.status == 200 else None
        return delivered_json(content, delivery) if known is None else known

    try:
        content = json.loads(inside)
        whole = shown(content, delivery)
        if delivery.horizon.cut:
            whole = with_later_items_changed(whole, shown(content, delivery.up_to_the_cut()))
        return (before + json.dumps(whole) + after).encode(encoding)
    except (ValueError, RecursionError):
        return None if "\0" in text else delivered_text(text, delivery).encode(encoding, "replace")


def _complaint_in(content: Any) -> str:
    """Some vendors tell of a wrong key or a limit with the status 200 or 400, in a reply that holds nothing else."""
    if not all(map(_OF_AN_ERROR.search, content)):
        return ""
    said = " ".join(map(str, content.values()))
    return said if _KEY_OR_LIMIT.search(said) else ""


def _tried(read: Callable[..., Any], *arguments: Any) -> Any | None:
    with suppress(*_ANOTHER_LAYOUT):
        return read(*arguments)
    return None
