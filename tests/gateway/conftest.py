"""A loopback provider that speaks the three protocols, and a proxy before it."""

import json
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ktdfin import proxy
from ktdfin.market import Security


class Provider(ThreadingHTTPServer):
    """`script` gets a body and returns JSON, a list of events to stream, or (status, headers, bytes)."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.paths, self.headers, self.raw, self.bodies = lambda body: {}, [], [], [], []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw, server = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        body = json.loads(raw) if raw.startswith(b"{") else None
        for kept, value in zip((server.paths, server.headers, server.raw), (self.path, self.headers, raw), strict=True):
            kept.append(value)
        server.bodies.append(body)
        reply = server.script(body)
        if isinstance(reply, list):
            reply = 200, {"Content-Type": "text/event-stream"}, b"".join(map(_event, reply))
        elif isinstance(reply, dict):
            reply = 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()
        status, headers, content = reply
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection = "Content-Length" in headers
        with suppress(ConnectionError):
            for start in range(0, len(content), 97):  # Events and characters are cut anywhere.
                self.wfile.write(content[start : start + 97])

    do_GET = do_POST

    def log_message(self, *_):
        pass


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


@pytest.fixture(scope="session")
def named(simulated):
    """The simulated market under a few real names."""
    real = [Security("SH600519", "贵州茅台", "Kweichow Moutai"), Security("NVDA", "Nvidia"), Security("ON", "onsemi")]
    others = [each for each in simulated.securities if each.symbol != "SH600519"][: len(simulated.securities) - 3]
    return replace(simulated, securities=(*real, *others))


@pytest.fixture
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(named, provider, tmp_path):
    """Starts a proxy whose day_+0 is Friday, 10 May 2024."""
    with ExitStack() as stack:

        def started(upstream=None, **options):
            options = {"as_of": "2024-05-10", "out": tmp_path / "recording"} | options
            return stack.enter_context(proxy(named, upstream or provider.url, **options))

        yield started
