"""Where each request of the agent's goes: to the served bars, to its model, to an allowed host, or nowhere."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ktdfin.gateway import DATE_HEADER, ORIGIN, host_of, is_for_a_model, passed_on
from ktdfin.llm import LOOPBACK
from ktdfin.serving.vendors import ServedPrices, VendorRequest, is_vendor, serve

# tiktoken downloads its vocabulary from here, and fails without it. The host holds no market's data.
_VOCABULARIES = "openaipublic.blob.core.windows.net"
_ABOUT_LOCAL_MODELS = ("/api/tags", "/api/show", "/api/version")  # Ollama's
_PARTS_OF_A_ROUTE = 3  # Later parts of a path tend to be tickers and ids.
_MOST_LISTED = 100


@dataclass
class Traffic:
    """What one run asked of the world.

    Attributes
    ----------
    served, unknown
        The symbols whose bars it got, and those that it asked for in vain.
    refused, allowed
        The number of requests for each address.
    """

    served: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    refused: Counter[str] = field(default_factory=Counter)
    allowed: Counter[str] = field(default_factory=Counter)

    def refuse(self, address: str) -> None:
        if address in self.refused or len(self.refused) < _MOST_LISTED:
            self.refused[address[:120]] += 1


class Router:
    """The ASGI application for one run. `prices`, `date` and `has_called_model` are set anew for each start."""

    prices: ServedPrices

    def __init__(self, model: ASGIApp, allowed: Collection[str], client: httpx.AsyncClient) -> None:
        self._model = model
        self._allowed = allowed
        self._client = client
        self.date: str | None = None
        self.traffic = Traffic()
        self.has_called_model = False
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
        if is_vendor(host):
            asked = VendorRequest(request.method, host, path, dict(request.query_params), await request.body())
            reply = serve(asked, self.prices)
            if reply:
                self.traffic.served.update(reply.served)
                self.traffic.unknown.update(reply.unknown)
                return Response(reply.body, reply.status, reply.headers, reply.content_type)
        if host == _VOCABULARIES or (host in LOOPBACK and path in _ABOUT_LOCAL_MODELS):
            return await passed_on(request, self._client)
        if self._is_allowed(host, address):
            self.traffic.allowed[address] += 1
            return await passed_on(request, self._client)
        self.traffic.refuse(address + "/".join(path.split("/")[: _PARTS_OF_A_ROUTE + 1]))
        # Clients tend to take 404 for "no data", and to retry or stop on other errors.
        return JSONResponse({"error": f"ktdfin serves only bars and model calls, and refused {address}."}, 404)

    def _is_allowed(self, host: str, address: str) -> bool:
        with_port = address.replace(host, _plain(host), 1)
        return with_port in self._allowed or any(f".{host}".endswith(f".{name}") for name in self._allowed)


def _plain(host: str) -> str:
    return "127.0.0.1" if host in LOOPBACK else host
