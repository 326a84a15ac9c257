"""A forward proxy that opens HTTPS, so that an application sees the agent's requests to every host."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

ORIGIN = "ktdfin.origin"  # the key, in a request's scope, of the scheme and host that the agent addressed

_TLS_HANDSHAKE = b"\x16"
_LONGEST_HEAD = 2**16
_CHUNK = 2**16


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

    `app` finds the scheme and host of each request under `ORIGIN` in its scope. `on_unread` is told the address of a
    tunnel that carried no HTTP request, as when a client speaks gRPC or does not trust the authority.
    `on_joined` is told, in a list, the address of each connection that is passed on unread.
    """

    def __init__(
        self,
        app: ASGIApp,
        authority: Authority,
        on_unread: Callable[[str], None],
        on_joined: Callable[[list[str]], None],
    ) -> None:
        self._on_joined = on_joined
        self._app = app
        self._authority = authority
        self._on_unread = on_unread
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

    async def accept(self, listener: socket.socket, passed_to: tuple[str, int] | None = None) -> None:
        """Serve until cancelled. With `passed_to`, the connections are joined to that address unread."""
        listener.setblocking(False)
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if passed_to:
                self._on_joined([f"{passed_to[0]}:{passed_to[1]}"])
            task = asyncio.create_task(_join(connection, passed_to) if passed_to else self._open(connection))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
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
                self._on_unread(address)
        except asyncio.CancelledError:
            connection.close()
            raise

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


async def _join(connection: socket.socket, address: tuple[str, int]) -> None:
    async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        writer.write_eof()

    from_agent, to_agent = await asyncio.open_connection(sock=connection)
    with suppress(OSError), closing(to_agent):
        from_server, to_server = await asyncio.open_connection(*address)
        with closing(to_server):
            await asyncio.gather(pass_on(from_agent, to_server), pass_on(from_server, to_agent))
