"""The way out of the tunnel: the provider's certificate, and the user's own proxy."""

import asyncio
import socket
import ssl
import sys
import threading
from contextlib import contextmanager

import httpx
import pytest
import trustme
from starlette.responses import JSONResponse
from support.server import ScriptedModel

import ktdfin
from ktdfin.gateway import ORIGIN, Authority, Tunnel

CALL = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.mark.parametrize(("is_trusted", "status"), [(True, 200), (False, 502)])
def test_the_providers_certificate_is_verified(tmp_path, monkeypatch, is_trusted, status):
    issuer = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issuer.issue_cert("127.0.0.1").configure_cert(context)
    (issuer if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "trusted.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    model = ScriptedModel(lambda body: "Hello")
    model.socket = context.wrap_socket(model.socket, server_side=True)
    with model, ktdfin.proxy(None, model.url.replace("http", "https"), mask="bright", out=tmp_path / "rec") as proxy:
        assert httpx.post(f"{proxy.url}/chat/completions", json=CALL, trust_env=False).status_code == status
    assert len(model.requests) == is_trusted


@contextmanager
def users_own_proxy(authority):
    """It answers every request itself, with the origin that was asked for."""

    async def app(scope, receive, send):
        message = {"role": "assistant", "content": scope[ORIGIN]}
        await JSONResponse({"choices": [{"message": message}]})(scope, receive, send)

    async def serve(listener, done):
        tunnel = Tunnel(app, authority)
        accepting = asyncio.create_task(tunnel.accept(listener))
        await asyncio.to_thread(done.wait)
        accepting.cancel()
        await tunnel.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        done = threading.Event()
        thread = threading.Thread(target=asyncio.run, args=(serve(listener, done),))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            done.set()
            thread.join()


def test_model_calls_and_unopened_tunnels_leave_through_the_users_own_proxy(tmp_path, monkeypatch):
    authority = Authority()
    (tmp_path / "trusted.pem").write_bytes(authority.certificate)
    program = (
        "import httpx;"
        f"assert 'provider.invalid' in httpx.post('https://a.invalid/v1/chat/completions', json={CALL}).text;"
        "assert 'stand-in.yahoo.com' in httpx.get('https://stand-in.yahoo.com/').text"
    )
    with users_own_proxy(authority) as url:
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
        options = {"mask": "bright", "price": (1, 1), "out": tmp_path / "rec"}
        with ktdfin.proxy(None, "https://provider.invalid/v1", **options) as proxy:
            assert proxy.run([sys.executable, "-c", program]) == 0
