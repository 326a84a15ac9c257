"""An agent's request on its way in: read, checked, dated and masked. Nothing is sent on unless all of that worked."""

import datetime as dt
import json
import os
import re
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import Request

from ktdfin.errors import DataError, UsageError
from ktdfin.gateway._dating import CallDates, likeliest_day
from ktdfin.gateway._meter import Meter
from ktdfin.gateway._protocols import (
    PAID_ROUTES,
    UNMASKED_ROUTES,
    Refusal,
    as_json,
    check_maskable,
    route_of,
    texts_seen,
    with_model,
    with_note,
)
from ktdfin.gateway._recording import Recording, request_digest
from ktdfin.gateway._reply import PendingReply
from ktdfin.gateway._settings import DATE_HEADER, ProxySettings, address_of, host_of
from ktdfin.gateway._translator import Translator
from ktdfin.gateway._tunnel import ORIGIN
from ktdfin.llm import CallCost, KeyRule
from ktdfin.market import Market
from ktdfin.masking import TextMask
from ktdfin.storage import is_credential

LARGEST_REQUEST = 64 * 2**20
_UNPRICED = CallCost(None, None)


@dataclass(eq=False)
class ProxiedCall:
    """One call on its way through the proxy.

    Attributes
    ----------
    url
        Where it is sent.
    record
        Its line in the recording, which grows as the call goes on.
    texts
        What the request tells the model, before it is masked.
    content
        What the provider is sent.
    cost
        What it may cost.
    """

    url: str
    credentials: list[str]
    record: dict[str, Any]
    texts: list[str] = field(default_factory=list)
    content: bytes = b""
    translator: Translator | None = None
    cost: CallCost = _UNPRICED
    reply: PendingReply = field(default_factory=PendingReply)

    @property
    def digest(self) -> str:
        """Empty unless the call is one that the provider bills."""
        return str(self.record.get("digest", ""))

    @property
    def host(self) -> str:
        return host_of(self.url)


class Intake:
    """Holds the recording's mask. `translator` is None under ``bright``, and until the mask's first day is known."""

    def __init__(self, market: Market | None, settings: ProxySettings, recording: Recording, dates: CallDates) -> None:
        self._market = market
        self._settings = settings
        self._recording = recording
        self._dates = dates
        self._key_rule = KeyRule(host_of(settings.upstream or ""), dict(os.environ))
        self._is_masking = settings.level != "bright"
        self._seed = secrets.randbelow(10**9) if settings.seed is None else settings.seed
        self.translator: Translator | None = None
        key = recording.key()
        if not key and self._is_masking and any("sent" in call for _, call in recording.calls()):
            raise DataError(
                f"{recording.key_file} is missing, and the stored calls need its labels. "
                "Restore it, or use a new `--out`."
            )
        if key or settings.as_of:
            self._start_mask(key.calendar.origin if key else settings.as_of)
        if self.translator and settings.names:
            self._refuse_names_that_were_sent(self.translator)
        if market and self._is_masking:
            # The finder takes a moment to build, which should not count against the agent's first call.
            TextMask.on(market, settings.level, market.days[-1], names=settings.names).mask("warm 2024-05-10")

    def _refuse_names_that_were_sent(self, translator: Translator) -> None:
        """A reply to a prompt that showed a real name must not be handed out as one to the masked prompt."""
        names = {name.casefold() for own in self._settings.names.values() for name in own}
        for where, call in self._recording.calls():
            for text in texts_seen(call.get("sent")):
                folded = text.casefold()
                found = translator.masker.find(text) if any(name in folded for name in names) else ()
                leaked = next((mention.text for mention in found if mention.text.casefold() in names), None)
                if leaked:
                    raise UsageError(
                        f"{where} showed the model {leaked!r}, which `--names` now hides. Its replies may rest on that "
                        "name, so use a new `--out`."
                    )

    def begin(self, request: Request) -> ProxiedCall:
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        scope = request.scope
        query = scope["query_string"].decode("latin-1")
        url = self._settings.target(scope.get(ORIGIN, ""), scope["raw_path"].decode("latin-1"), query)
        return ProxiedCall(url, _credentials(request, url), {"time": now, "path": scope["path"], "date": None})

    async def prepare(self, request: Request, call: ProxiedCall) -> None:
        """Fill in the call up to what the provider is to be sent.

        Raises
        ------
        Refusal
            This request must not be sent on.
        UsageError
            No further request must be.
        """
        call.content = await _read(request)
        route = self._check_route(request, call)
        self._check_keys(call, request.scope.get(ORIGIN, ""))
        if route == "models":
            call.content = b""
            return
        try:
            body = json.loads(call.content)
            call.texts = texts_seen(body) if route else []
        except (ValueError, RecursionError):
            body = None
        if route is None and request.method not in ("GET", "HEAD"):
            self._check_uncounted(call, request.method, body)
        if not isinstance(body, dict):
            unreadable = "its body is no JSON object, is compressed, or is nested too deeply."
            if route and self._is_masking:
                raise Refusal(unreadable)
            if route and self._settings.budget is not None:
                raise Refusal(f"{unreadable} Its cost cannot be counted, so it passes only with --budget none.")
            return
        body = with_model(call.record["path"], body)
        call.record["request"] = body
        call.record["date"] = self._dates.stated(request.headers.get(DATE_HEADER), call.texts)
        if route in PAID_ROUTES:
            call.record["digest"] = request_digest(self._place(call), body, self._settings.wall_clock)
            inferred = None if call.record["date"] else self._dates.inferred(call.texts)
            if inferred:
                call.record |= {"date": inferred, "date_inferred": True}
            call.record |= {"upstream": address_of(call.url), "base_path": self._settings.base_path}
        if self._is_masking and route:
            self._mask(call, route, body)

    def _place(self, call: ProxiedCall) -> str:
        """Where calls may go to several hosts, one name can be several models."""
        return str(call.record["path"] if self._settings.upstream else address_of(call.url) + call.record["path"])

    def _check_route(self, request: Request, call: ProxiedCall) -> str | None:
        path = request.scope["path"]
        if "origin" in request.headers or ".." in path.split("/") or not path.startswith("/"):
            raise Refusal("it comes from a web page, or its path leaves the provider's base URL.", status=403)
        route = route_of(request.method, path)
        if self._is_masking and route in UNMASKED_ROUTES:
            route = None
        call.record["route"] = route
        if route is None and self._is_masking and "routes" not in self._settings.allow:
            raise Refusal(f"{request.method} {path[:200]} is no route whose text it can mask.", "routes", 404)
        return route

    def _check_uncounted(self, call: ProxiedCall, method: str, body: object) -> None:
        """An unknown route may cost anything. The default budget refuses it only for a model with a known price."""
        settings = self._settings
        if settings.budget is None:
            return
        if settings.budget == "auto":
            named = {"request": body if isinstance(body, dict) else {}, "upstream": address_of(call.url)}
            if "routes" in settings.allow or not Meter(settings).has_price(named):
                return
        what = f"{method} {call.record['path'][:200]}"
        raise Refusal(f"the cost of {what} cannot be counted, so it passes only with --budget none.", status=404)

    def _check_keys(self, call: ProxiedCall, origin: str) -> None:
        """An agent with two providers sends both keys here. One that addressed this very host meant its key for it."""
        if origin and address_of(origin) == address_of(call.url):
            return
        for key in call.credentials:
            issuer = self._key_rule.other_issuer(key)
            if issuer:
                raise Refusal(
                    f"it carries a key for {issuer.name}, and the upstream is {call.host}. One "
                    f"proxy serves one provider. If that key is meant for this upstream, set {issuer.prefix}_BASE_URL "
                    "to the upstream's URL before you start the proxy.",
                    status=403,
                )

    def _mask(self, call: ProxiedCall, route: str, body: dict[str, Any]) -> None:
        settings = self._settings
        date = call.record["date"]
        today = dt.date.fromisoformat(date[:10]) if date else None
        try:
            check_maskable(route, body, settings.allow)
            call.translator = self.translator or self._start_mask(today or likeliest_day(call.texts))
            assert call.translator is not None
            sent = call.translator.request(body, today)
            noted = with_note(route, sent, settings.note) if settings.note else sent
            call.content = as_json(noted)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"masking it failed ({type(error).__name__}). Please report this as a bug.") from error
        self._check_subject(sent)
        call.record["sent"] = noted

    def _check_subject(self, sent: dict[str, Any]) -> None:
        """A system that decides on one stock at a time may be asked about one that the mask does not know."""
        settings = self._settings
        if not (settings.preset and settings.preset.subject) or settings.level == "date-blind":
            return
        for text in texts_seen(sent):
            subject = re.search(settings.preset.subject, text)
            if subject and not re.match(r"(?:asset|index)_\d", subject[1]):
                advice = "Give `--market` a market that holds it, or name it in `--names`."
                raise UsageError(f"The mask does not know {subject[1][:40]!r}. {advice}")

    def _start_mask(self, origin: dt.date | None) -> Translator | None:
        settings = self._settings
        if self._market and self._is_masking:
            key = self._recording.key()
            masker = TextMask.on(
                self._market,
                settings.level,
                str(origin or self._market.days[-1]),
                key.seed if key else self._seed,
                settings.names,
                settings.industries,
                key,
            )
            masker.key.save(self._recording.key_file)
            self.translator = Translator(masker, settings.preset.fixed_text if settings.preset else "")
        return self.translator


def _credentials(request: Request, url: str) -> list[str]:
    target = urlsplit(url)
    found = [target.password or ""]
    for name, value in [*request.headers.items(), *parse_qsl(target.query)]:
        if is_credential(name):
            found.append(value.rpartition(" ")[2])
    return found


async def _read(request: Request) -> bytes:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > LARGEST_REQUEST:
            raise Refusal(f"it is larger than {LARGEST_REQUEST >> 20} MB.", status=413)
    return bytes(content)
