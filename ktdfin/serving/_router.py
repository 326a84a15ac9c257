"""Where each request of the agent's goes: to the served bars, to its model, to fundamentals and news, or nowhere."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ktdfin.gateway import DATE_HEADER, ORIGIN, host_of, is_for_a_model, passed_on
from ktdfin.llm import LOOPBACK
from ktdfin.serving.outside import Desk
from ktdfin.serving.vendors import ServedPrices, VendorRequest, is_vendor, serve

# tiktoken downloads its vocabulary from here, and fails without it. The host holds no market's data.
_VOCABULARIES = "openaipublic.blob.core.windows.net"
_ABOUT_LOCAL_MODELS = ("/api/tags", "/api/show", "/api/version")  # Ollama's
# Yahoo gives its statements only for a cookie and a token, which these routes hand out. They hold no market's data.
_YAHOO_SESSION = re.compile(r"(fc|guce|consent)\.yahoo\.com/.*|.*\.yahoo\.com/v1/test/getcrumb")
_NOT_FOR_VENDORS = ("connection", "proxy-", "transfer-encoding", "accept-encoding", "expect", "if-", "range")
_PARTS_OF_A_ROUTE = 3  # Later parts of a path tend to be tickers and ids.
_MAY_BE_A_KEY = re.compile(r"(?=[\w-]*\d)[\w-]{16,}")
_MOST_LISTED = 100


@dataclass
class Traffic:
    """What one run asked of the world.

    Attributes
    ----------
    served, unknown
        The symbols whose bars it got, and those that it asked for in vain.
    refused, passed_on
        The number of requests for each address that got nothing, or went to a service on this machine unread.
    """

    served: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    refused: Counter[str] = field(default_factory=Counter)
    passed_on: Counter[str] = field(default_factory=Counter)

    def refuse(self, address: str) -> None:
        if address in self.refused or len(self.refused) < _MOST_LISTED:
            self.refused[address[:120]] += 1


class Router:
    """The ASGI application for one run. `prices`, `date` and what it has done are set anew for each start."""

    prices: ServedPrices

    def __init__(self, model: ASGIApp, desk: Desk | None, allowed: Collection[str], client: httpx.AsyncClient) -> None:
        self._model = model
        self.desk = desk
        self._allowed = allowed
        self._client = client
        self.date: str | None = None
        self.traffic = Traffic()
        self.has_called_model = False
        self.stocks_served: set[str] = set()
        self.counts_stocks: Callable[[], bool] = lambda: True
        self._addresses: set[tuple[str, int]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        origin = urlsplit(scope[ORIGIN])
        host = host_of(scope[ORIGIN])
        with suppress(ValueError):
            self._addresses.add((_plain(host), origin.port or (443 if origin.scheme == "https" else 80)))
        if is_for_a_model(request.method, host, scope["path"]):
            self.has_called_model = True
            dated = [(DATE_HEADER.encode(), self.date.encode())] if self.date else []
            await self._model({**scope, "headers": [*dated, *scope["headers"]]}, receive, send)
            return
        with suppress(ClientDisconnect):
            response = await self._respond(request, host, origin.netloc)
            await response(scope, receive, send)

    def note_unread(self, address: str) -> None:
        """List a connection that carried no HTTP, unless other connections to that address did."""
        host, _, port = address.rpartition(":")
        if not (port.isdigit() and (_plain(host), int(port)) in self._addresses):
            self.traffic.refuse(address)

    async def _respond(self, request: Request, host: str, address: str) -> Response:
        path = request.scope["path"]
        route = address + _MAY_BE_A_KEY.sub("…", "/".join(path.split("/")[: _PARTS_OF_A_ROUTE + 1]))
        is_allowed = self._is_allowed(host, address)
        is_harmless = host == _VOCABULARIES or (host in LOOPBACK and path in _ABOUT_LOCAL_MODELS)
        if is_harmless or (is_allowed and _YAHOO_SESSION.fullmatch(host + path)):
            return await passed_on(request, self._client)
        # A local service may keep what it is sent, so a stored reply cannot stand in for it.
        if is_allowed and host in LOOPBACK and request.method != "GET":
            self.traffic.passed_on[address] += 1
            return await passed_on(request, self._client)

        # Yahoo's search gives both tickers, which the bars can answer, and news.
        wants_news = request.query_params.get("newsCount", "0") != "0"
        response = None if wants_news else await self._bars(request, host)
        response = response or await self._outside(request, route, is_allowed) or await self._bars(request, host)
        if response:
            return response
        self.traffic.refuse(route)
        # Clients tend to take 404 for "no data", and to retry or stop on other errors.
        return JSONResponse({"error": f"ktdfin serves only bars and model calls, and refused {address}."}, 404)

    async def _bars(self, request: Request, host: str) -> Response | None:
        asked = VendorRequest(
            request.method, host, request.scope["path"], dict(request.query_params), await request.body()
        )
        reply = serve(asked, self.prices) if is_vendor(host) else None
        if reply is None:
            return None
        if self.counts_stocks():
            self.stocks_served.update(each for each in reply.served if each in self.prices.market.columns)
        self.traffic.served.update(reply.served)
        self.traffic.unknown.update(reply.unknown)
        return Response(reply.body, reply.status, reply.headers, reply.content_type)

    async def _outside(self, request: Request, route: str, is_allowed: bool) -> Response | None:
        scope = request.scope
        headers = [(name, value) for name, value in scope["headers"] if not name.decode().startswith(_NOT_FOR_VENDORS)]
        try:
            url = httpx.URL(scope[ORIGIN] + scope["raw_path"].decode("latin-1"), query=scope["query_string"] or None)
        except httpx.InvalidURL:
            return None
        asked = httpx.Request(request.method, url, headers=headers, content=await request.body())
        reply = await self.desk.reply(asked, route[:120], is_allowed) if self.desk else None
        if reply is None:
            return None
        response = Response(reply.body, reply.status, {"content-type": reply.content_type or "text/plain"})
        if reply.location:
            response.headers["location"] = reply.location
        for cookie in reply.cookies:
            response.headers.append("set-cookie", cookie)
        return response

    def _is_allowed(self, host: str, address: str) -> bool:
        with_port = address.replace(host, _plain(host), 1)
        return with_port in self._allowed or any(f".{host}".endswith(f".{name}") for name in self._allowed)


def _plain(host: str) -> str:
    return "127.0.0.1" if host in LOOPBACK else host
