"""The proxy's server, and the agent that it starts."""

import asyncio
import logging
import math
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import certifi
import psutil
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from ktdfin.errors import UsageError
from ktdfin.gateway._protocols import is_for_a_model
from ktdfin.gateway._recording import Recording
from ktdfin.gateway._relay import Relay
from ktdfin.gateway._reply import error_body
from ktdfin.gateway._settings import ProxySettings, host_of
from ktdfin.gateway._tunnel import ORIGIN, Authority, Tunnel, tunnel_variables
from ktdfin.gateway._upstream import passed_on
from ktdfin.llm import LOOPBACK, UPSTREAM_VARIABLE, Usage, outgoing_client
from ktdfin.market import Market
from ktdfin.storage import claim_folder, digest_of_content, has_sources, keep_sources, names_of

# These sites turn away any client but a browser's, so the agent's own connections to them are left unopened.
_PARTICULAR_VENDORS = (".yahoo.com", ".eastmoney.com")
_GRACE = 20  # seconds for calls in flight, once the proxy is told to stop
_COUNT_EVERY = 15  # seconds
_log = logging.getLogger("ktdfin.proxy")


class Proxy:
    """Serves on loopback, in a thread of its own, while it is open as a context manager."""

    def __init__(
        self, market: Market | None, settings: ProxySettings, out: Path, port: int = 0, progress: bool = False
    ) -> None:
        self._market = market
        self._settings = settings
        self.out = out
        self.port = port
        self._progress = progress
        self._stack = ExitStack()
        self._agents: list[subprocess.Popen[bytes]] = []
        self._deadline = math.inf

    @property
    def url(self) -> str:
        """The base URL for an OpenAI client. Anthropic's takes it without ``/v1``."""
        return f"http://127.0.0.1:{self.port}{self._settings.password}/v1"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point OpenAI's and Anthropic's clients at this proxy. `run` reaches other clients too."""
        variables = dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], self.url)
        variables["ANTHROPIC_BASE_URL"] = self.url.removesuffix("/v1")
        variables[UPSTREAM_VARIABLE] = self._settings.upstream_address + self._settings.base_path
        direct = ",".join(filter(None, [os.environ.get("NO_PROXY") or os.environ.get("no_proxy"), "127.0.0.1"]))
        variables |= dict.fromkeys(["NO_PROXY"] if os.name == "nt" else ["NO_PROXY", "no_proxy"], direct)
        if self._settings.preset:
            variables |= self._settings.preset.environment(self.out.resolve())
        return variables

    @property
    def usage(self) -> Usage:
        """The paid calls of the whole recording, with their tokens and cost."""
        return self._relay.account.spent

    @property
    def stopped(self) -> bool:
        """Whether it sends no further call, as when the budget is spent. Closing it then raises the reason."""
        return self._relay.failure is not None

    def run(self, command: Sequence[str]) -> int:
        """Run a program, and return its exit code. No shell reads the command.

        Its requests come through the proxy. A model call goes to the upstream, whichever host it addresses. Any other
        request is passed on unread.

        Each run is a new start of the agent, which gets the recording's replies to the requests that it repeats.
        """
        # On Windows only this look-up finds npm.cmd and its like.
        program = shutil.which(command[0]) if command and not isinstance(command, str) else None
        if program is None:
            raise UsageError(
                f"There is no program {command[:1]}. Give it and its arguments apart, as in python agent.py."
            )
        if not self._agents:
            self._loop.call_soon_threadsafe(self._relay.start_over)
        variables = tunnel_variables(os.environ | self.environment, self.port, self._certificates())
        try:
            agent = subprocess.Popen([program, *command[1:]], env=variables)
        except OSError as error:
            raise UsageError(f"Cannot start {program}: {error.strerror}. Put its interpreter before it.") from error
        self._agents.append(agent)
        try:
            while agent.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    agent.wait(0.5)  # Windows delivers Ctrl+C only between waits.
        finally:
            _terminate(agent)
            self._agents.remove(agent)
        if self._relay.failure:
            raise self._relay.failure
        return agent.returncode

    def wait(self) -> None:
        """Serve an agent that the user starts, until Ctrl+C or until the proxy has `stopped`.

        Nothing says when that agent is started again, so one that goes back to an earlier date is taken to have been.
        """
        self._relay.notices_restarts = True
        with suppress(KeyboardInterrupt):
            while not self.stopped:
                time.sleep(0.5)

    def summary(self) -> str:
        """What became of this session's calls, and what the recording has cost."""
        counts = self._relay.counts
        lines = [f"{counts['answered']:,} model calls are recorded in {self.out}."]
        if counts["reused"]:
            lines.append(f"{counts['reused']:,} more got a reply that was already paid for.")
        if self.usage.calls:
            lines.append(f"In all: {self.usage}.")
        if not (counts.total() or self.stopped):
            lines.append(
                f"If the agent reached its model all the same, it was not masked: set its base URL to {self.url}."
            )
        if counts["refused"]:
            lines.append(f"{counts['refused']:,} were refused or got no answer; the recording has the reasons.")
        if counts["hung"]:
            lines.append(f"{counts['hung']:,} hung at the provider, which may still bill them.")
        if counts["incomplete"]:
            lines.append(f"{counts['incomplete']:,} were streams that ended without a finish.")
        if counts["undated"]:
            lines.append(f"{counts['undated']:,} have no market date, which look-ahead needs. See `--date-pattern`.")
        return " ".join(lines)

    def __enter__(self) -> Self:
        settings = self._settings
        recording = Recording(self.out)
        with ExitStack() as stack:
            listener = stack.enter_context(_listen(self.port))
            self.port = listener.getsockname()[1]
            stack.enter_context(claim_folder(self.out))
            self._start_or_resume(recording)
            self._relay = Relay(self._market, settings, recording, self._stop_agents)
            if self._progress:
                _tell(self._relay.account.outlook())
            self._authority = Authority()
            self._client = outgoing_client()
            self._tunnel = Tunnel(self._sort, self._authority, self._opens)
            self._is_closing = False
            self._deadline = math.inf
            self._closed = threading.Event()
            self._loop = asyncio.SelectorEventLoop()
            thread = threading.Thread(target=self._serve_in_thread, args=(listener,), daemon=True)
            thread.start()
            stack.callback(self._shut_down, thread)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._stack.close()
        if self._relay.failure and kind is None:
            raise self._relay.failure

    async def _sort(self, scope: Scope, receive: Receive, send: Send) -> None:
        origin = urlsplit(scope[ORIGIN])
        is_for_us = origin.hostname in LOOPBACK and (origin.netloc.endswith(f":{self.port}") or not self._agents)
        if not (is_for_us or self._agents):
            # A web page can give its own host this machine's address, and so reach a server on loopback.
            await PlainTextResponse("This proxy answers at its own address alone.", 421)(scope, receive, send)
            return
        # The provider may bill a route that ktdfin does not know, so the relay has to decide on it.
        is_for_the_upstream = origin.netloc.removesuffix(":443") == self._settings.upstream_address
        may_be_billed = is_for_the_upstream and scope["method"] != "GET"
        if is_for_us or may_be_billed or is_for_a_model(scope["method"], origin.hostname or "", scope["path"]):
            await self._relay_if_entitled(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            response = await passed_on(Request(scope, receive), self._client)
            await response(scope, receive, send)

    async def _relay_if_entitled(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Any program on this machine can reach the port, and only the user's may call with the upstream's own key."""
        password = self._settings.password
        if not secrets.compare_digest(scope["raw_path"][: len(password)], password.encode()):
            reason = "The upstream's URL holds a key, so this proxy answers only at the base URL that it printed."
            _log.warning(reason)
            await Response(error_body(reason, 403), 403, media_type="application/json")(scope, receive, send)
            return
        inner = {"path": scope["path"][len(password) :], "raw_path": scope["raw_path"][len(password) :]}
        await self._relay({**scope, **inner}, receive, send)

    def _opens(self, address: str) -> bool:
        """Whether a tunnel may lead to a model. One to this machine is mostly a WebSocket between the agent's parts."""
        host = host_of(f"//{address}")
        if not self._agents or address == self._settings.upstream_address:
            return True
        return host not in LOOPBACK and not host.endswith(_PARTICULAR_VENDORS)

    def _certificates(self) -> Path:
        """A file of the usual authorities and the proxy's own, which lasts while the proxy is open."""
        path = Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "authorities.pem")
        usual = Path(os.environ.get("SSL_CERT_FILE") or certifi.where())
        path.write_bytes(usual.read_bytes() + b"\n" + self._authority.certificate)
        return path

    def _start_or_resume(self, recording: Recording) -> None:
        settings = self._settings
        preset = settings.preset.name if settings.preset else None
        sources = {"the upstream": settings.upstream_address + settings.base_path}
        if self._market and settings.level != "bright":
            sources["the preset"] = preset or "not set"
            sources |= names_of(self._market.securities)
            sources["the digest of the further names"] = digest_of_content(
                {symbol: sorted(own) for symbol, own in settings.names.items()}
            )
        holds_work = next(recording.calls(), None) is not None
        recording.start(self._settings_on_record(), {})
        if holds_work and not has_sources(self.out) and (earlier := recording.last_upstream()):
            address, path = earlier
            as_before = {"the upstream": address + (settings.base_path if path is None else path)}
            keep_sources(self.out, "recording", as_before, holds_work=False)
        keep_sources(self.out, "recording", sources, holds_work, settings.resume_anyway)
        recording.start(self._settings_on_record(), {"preset": preset, "date_pattern": settings.pattern_of_dates})

    def _settings_on_record(self) -> dict[str, object]:
        settings = self._settings
        return {
            "mask": settings.level,
            "market": self._market.name if self._market else None,
            "as_of": str(settings.as_of) if settings.as_of else None,
            "seed": settings.seed,
            "allow": settings.allow,
            "explain": settings.explain,
            "industries": settings.industries,
        }

    def _stop_agents(self) -> None:
        """Many agents take a failed call for a decision to hold, and would finish a backtest that looks whole."""
        for agent in list(self._agents):
            _terminate(agent)

    def _shut_down(self, thread: threading.Thread) -> None:
        """Replies that are on their way are paid for, so they get a while to arrive. A second Ctrl+C ends the wait."""
        if self._progress and self._relay.waits:
            _tell(f"waiting up to {_GRACE} seconds for {len(self._relay.waits):,} calls in flight")
        self._deadline = time.monotonic() + _GRACE
        self._is_closing = True
        try:
            while not self._closed.wait(0.5):
                pass
        finally:
            self._deadline = 0
            self._closed.wait()
            thread.join()

    def _serve_in_thread(self, listener: socket.socket) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve(listener))
        finally:
            self._closed.set()

    async def _serve(self, listener: socket.socket) -> None:
        serving = asyncio.create_task(self._tunnel.accept(listener))
        counting = asyncio.create_task(self._keep_count())
        try:
            while not self._is_closing and not serving.done():
                await asyncio.wait([serving], timeout=0.05)
            serving.cancel()
            while time.monotonic() < self._deadline and self._relay.waits:
                await asyncio.sleep(0.05)
        finally:
            counting.cancel()
            await self._relay.close()
            await self._tunnel.close(patience=1)  # Agents that still wait are told that their calls hung.
            await self._client.aclose()

    async def _keep_count(self) -> None:
        shown = ""
        while self._progress:
            await asyncio.sleep(_COUNT_EVERY)
            line = str(self.usage)
            if self._agents and not (self._relay.counts.total() or self._relay.waits):
                line = f"no call has come yet. If the agent is calling its model, stop it and point it at {self.url}"
            if self._relay.counts["reused"]:
                line += f"; {self._relay.counts['reused']:,} replies reused"
            waits = self._relay.waits
            if waits:
                line += f"; {len(waits):,} waiting, the longest for {max(waits):,.0f} seconds"
            if line != shown:
                _tell(line)
                shown = line


def _tell(line: str) -> None:
    print(f"ktdfin proxy: {line}", file=sys.stderr, flush=True)


def _terminate(agent: subprocess.Popen[bytes]) -> None:
    """End an agent that still runs, with the programs that it started: its command may be a shell script."""
    if agent.poll() is not None:
        return
    with suppress(psutil.Error):
        parent = psutil.Process(agent.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.Error):
                process.terminate()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=2048)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on port {port} ({error}). Give another `--port`, or 0 for any.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
