"""A chat completion that is in its server's own form already, and so needs nothing of litellm."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

from ktdfin.llm._messages import Model
from ktdfin.llm._prices import entry_of

if TYPE_CHECKING:
    import ssl

    import httpx

_LONGEST_SILENCE = 3600  # seconds, after which the provider is taken to hang


def outgoing_client() -> httpx.AsyncClient:
    """A client that verifies certificates, and goes through the user's own proxy to every host but this machine."""
    import httpx  # Commands that call no model do without it.

    return httpx.AsyncClient(
        timeout=httpx.Timeout(_LONGEST_SILENCE, connect=30),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        mounts={"all://127.0.0.1": None, "all://localhost": None, "all://[::1]": None},
        verify=_trusted_authorities(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
    )


@functools.cache
def _trusted_authorities(*variables: str | None) -> ssl.SSLContext:
    """Loading them takes as long as many calls. httpx reads the `variables` itself."""
    import httpx

    return httpx.create_ssl_context()


class DirectCalls:
    """Posts requests over connections that last until `close`."""

    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None

    async def complete(self, model: Model, messages: list[Any], options: dict[str, Any]) -> Any:
        """The server's JSON. Failures are raised as httpx raises them."""
        import httpx

        provider, _, name = model.name.partition("/")
        body = {"model": name, "messages": messages, **options, **options.get("extra_body", {})}
        body.pop("extra_body", None)
        if model.max_tokens:
            is_openais = entry_of(model).get("litellm_provider") in ("openai", "azure")
            body["max_completion_tokens" if is_openais else "max_tokens"] = model.max_tokens
        url = httpx.URL(model.api_base or "")
        path = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        key = os.environ.get(f"{provider.upper()}_API_KEY", "").strip()
        self._client = self._client or outgoing_client()
        reply = await self._client.post(
            url.copy_with(path=path), json=body, headers={"Authorization": f"Bearer {key}"} if key else {}
        )
        reply.raise_for_status()
        completion = reply.json()
        if not (isinstance(completion, dict) and completion.get("choices")):
            raise httpx.HTTPStatusError("The reply has no choices.", request=reply.request, response=reply)
        return completion

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
            self._client = None
