"""A forward proxy that opens HTTPS, so that an application sees the agent's requests to every host."""

import asyncio
import base64
import os
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from ktdfin.llm import LOOPBACK

ORIGIN = "ktdfin.origin"  # the key, in a request's scope, of the scheme and host that the agent addressed

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_TLS_HANDSHAKE = b"\x16"
_LONGEST_HEAD = 2**16
_CHUNK = 2**16


def tunnel_variables(variables: Mapping[str, str], port: int, certificates: Path) -> dict[str, str]:
    """The `variables`, changed so that clients send everything through the tunnel and trust `certificates` alone."""
    dropped = ("NO_PROXY", "SSL_CERT_DIR", *_PROXIES)
    kept = {name: value for name, value in variables.items() if name.upper() not in dropped}
    proxies = _PROXIES if os.name == "nt" else (*_PROXIES, *map(str.lower, _PROXIES))
    kept |= dict.fromkeys(proxies, f"http://127.0.0.1:{port}")
    return kept | dict.fromkeys(_TRUST, str(certificates)) | {"NODE_USE_ENV_PROXY": "1"}


class Authority:
    """A certificate authority that only the agent is told to trust. Its key is never written to a file."""

    def __init__(self) -> None:
        import trustme

        self._authority = trustme.CA(organization_name="ktdfin")
        self._contexts: dict[str, ssl.SSLContext] = {}

    @property
    def certificate(self) -> bytes:
        return self._authority.cert_pem.bytes()

    def context(self, host: str) -> ssl.SSLContext:
        """For a connection to `host`, or to whichever host the client names in its handshake."""
        if host not in self._contexts:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.set_alpn_protocols(["http/1.1"])
            context.sni_callback = self._follow_name
            self._authority.issue_cert(host).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]

    def _follow_name(self, connection: Any, name: str | None, _: object) -> None:
        if name:
            with suppress(ValueError):  # It is no host's name, so the handshake fails.
                connection.context = self.context(name)


class Tunnel:
    """Serves `app` on the connections that it accepts, which may be proxied or direct, and plain or in TLS.

    `app` finds the scheme and host of each request under `ORIGIN` in its scope. A tunnel to an address that `opens`
    declines is joined to that address unread.

    Attributes
    ----------
    unread
        The address of each tunnel that carried no HTTP, as when a client speaks gRPC or does not trust the authority.
    joined
        The address of each connection that was passed on unread.
    """

    def __init__(self, app: ASGIApp, authority: Authority, opens: Callable[[str], bool] = lambda address: True) -> None:
        self._app = app
        self._authority = authority
        self._opens = opens
        self.unread: list[str] = []
        self.joined: list[str] = []
        self._state = ServerState()
        self._tasks: set[asyncio.Task[None]] = set()
        self._config = uvicorn.Config(
            self._with_origin,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=600,
        )
        self._config.load()

    async def accept(self, listener: socket.socket, joined_to: str = "") -> None:
        """Serve until cancelled. With `joined_to`, every connection is joined to that address unread."""
        listener.setblocking(False)
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            task = asyncio.create_task(self._join(connection, joined_to) if joined_to else self._open(connection))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def close(self, patience: float = 0.0) -> None:
        """End every connection. Replies that are being sent get `patience` seconds."""
        for task in self._tasks:
            task.cancel()
        if patience and self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=patience)
        for connection in list(self._state.connections):
            connection.transport.abort()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _open(self, connection: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        address = ""
        try:
            first = await _peek(connection)
            if first.startswith(b"CONNECT "):
                address = await _read_connect(connection)
                await loop.sock_sendall(connection, b"HTTP/1.1 200 OK\r\n\r\n")
                if not self._opens(address):
                    await self._join(connection, address)
                    return
                first = await _peek(connection)
            if not first:
                raise ConnectionError
            context = None
            if first.startswith(_TLS_HANDSHAKE):
                context = self._authority.context(urlsplit(f"//{address}").hostname or "127.0.0.1")
            await loop.connect_accepted_socket(self._protocol, connection, ssl=context)
        except (OSError, ValueError):
            connection.close()
            if address:
                self.unread.append(address)
        except asyncio.CancelledError:
            connection.close()
            raise

    async def _join(self, connection: socket.socket, address: str) -> None:
        self.joined.append(address)
        from_agent, to_agent = await asyncio.open_connection(sock=connection)
        with suppress(OSError, EOFError, asyncio.LimitOverrunError), closing(to_agent):
            from_server, to_server = await _connect(address)
            with closing(to_server):
                await asyncio.gather(_pass_on(from_agent, to_server), _pass_on(from_server, to_agent))

    def _protocol(self) -> asyncio.Protocol:
        return H11Protocol(self._config, self._state, {})

    async def _with_origin(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A request to a proxy has the whole URL in place of its path. Any other names its host in a header."""
        target = scope["raw_path"].decode("latin-1")
        if target.startswith(("http://", "https://")):
            url = urlsplit(target)
            scheme, address, path = url.scheme, url.netloc.rpartition("@")[2], url.path or "/"
        else:
            scheme, address, path = scope["scheme"], dict(scope["headers"]).get(b"host", b"").decode("latin-1"), target
        address = address.lower().removesuffix(":443" if scheme == "https" else ":80")
        scope = {**scope, ORIGIN: f"{scheme}://{address}", "path": unquote(path), "raw_path": path.encode("latin-1")}
        await self._app(scope, receive, send)


async def _peek(connection: socket.socket) -> bytes:
    """The first bytes that are waiting, which stay unread. It is empty if the client has hung up."""
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(len("CONNECT "), socket.MSG_PEEK)


async def _read_connect(connection: socket.socket) -> str:
    """The host and port that a CONNECT asks for. The client sends nothing more until it is answered."""
    head = b""
    while b"\r\n\r\n" not in head:
        data = await asyncio.get_running_loop().sock_recv(connection, _CHUNK)
        if not data or len(head) > _LONGEST_HEAD:
            raise ConnectionError
        head += data
    return head.split()[1].decode("ascii").lower()


async def _connect(address: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """A connection to a host and port, through the user's own HTTP proxy if that serves the host."""
    target = urlsplit(f"//{address}")
    proxy = urlsplit(getproxies().get("https", ""))
    if proxy.scheme != "http" or target.hostname in LOOPBACK or proxy_bypass(target.hostname or ""):
        return await asyncio.open_connection(target.hostname, target.port)
    reader, writer = await asyncio.open_connection(proxy.hostname, proxy.port or 80)
    head = f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n"
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        head += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
    writer.write(f"{head}\r\n".encode())
    if (await reader.readuntil(b"\r\n\r\n")).split()[1:2] != [b"200"]:
        writer.close()
        raise ConnectionRefusedError
    return reader, writer


async def _pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
