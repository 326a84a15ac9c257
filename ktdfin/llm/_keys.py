"""Where a model is called, and which API key may go to which host.

A host gets the keys that are named for it. If none is, it gets the first key seen that is not bound to another host.

The second sentence needs its exception. An agent with two providers may call the wrong one first, so "the first key
seen" alone would hand that key over. To tell whose a key is takes a few facts about each provider, which are in
`ISSUERS`. litellm lists no formats of keys, and lacks hosts such as ``api.moonshot.cn``.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from ktdfin.llm._messages import Model
from ktdfin.llm._secrets import scrub
from ktdfin.storage import endpoint_of

UPSTREAM_VARIABLE = "KTDFIN_UPSTREAM"  # The proxy sets it for its agent, since its own port differs at each start.
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_BASE_URL_SUFFIXES = ("BASE_URL", "API_BASE", "API_URL")
_PLACEHOLDER = re.compile(r"^.{0,19}$|your", re.IGNORECASE)  # such as EMPTY, or what a template leaves
# People put any compatible provider's key in these variables, so as to use that client.
_SHARED_PREFIXES = ("OPENAI", "ANTHROPIC")


class KeyIssuer(NamedTuple):
    """A provider. Its variables are ``PREFIX_API_KEY`` and ``PREFIX_BASE_URL``, and `key_format` tells its keys.

    With `in_litellm`, litellm calls it in OpenAI's protocol, under its prefix in lower case.
    """

    name: str
    prefix: str
    domains: tuple[str, ...] = ()
    key_format: str = ""
    in_litellm: bool = False

    def owns(self, host: str) -> bool:
        return any(host == domain or host.endswith(f".{domain}") for domain in self.domains)

    def key_in(self, environment: Mapping[str, str]) -> str:
        return environment.get(f"{self.prefix}_API_KEY", "")

    def is_called_at(self, host: str, environment: Mapping[str, str]) -> bool:
        """Whether the host is this provider's, or is where the user already sends this provider's calls."""
        return self.owns(host) or any(url.hostname == host for url in self.urls_in(environment).values())

    def urls_in(self, environment: Mapping[str, str]) -> dict[str, SplitResult]:
        """The URL in each of this provider's base-URL variables that is set."""
        urls = {}
        for suffix in _BASE_URL_SUFFIXES:
            name = f"{self.prefix}_{suffix}"
            with suppress(KeyError, ValueError):
                urls[name] = urlsplit(environment[name])
        return urls


ISSUERS = (
    KeyIssuer("OpenAI", "OPENAI", ("openai.com",), r"sk-(?:proj|svcacct|admin)-|sk-\w+T3BlbkFJ"),
    KeyIssuer("Anthropic", "ANTHROPIC", ("anthropic.com",), r"sk-ant-"),
    KeyIssuer("DeepSeek", "DEEPSEEK", ("deepseek.com",), in_litellm=True),
    KeyIssuer("OpenRouter", "OPENROUTER", ("openrouter.ai",), r"sk-or-", in_litellm=True),
    KeyIssuer("Google", "GEMINI", ("googleapis.com",), r"AIza"),
    KeyIssuer("xAI", "XAI", ("x.ai",), r"xai-", in_litellm=True),
    KeyIssuer("Groq", "GROQ", ("groq.com",), r"gsk_", in_litellm=True),
    KeyIssuer("Mistral", "MISTRAL", ("mistral.ai",), in_litellm=True),
    KeyIssuer("Alibaba", "DASHSCOPE", ("aliyuncs.com",), in_litellm=True),
    KeyIssuer("Moonshot", "MOONSHOT", ("moonshot.cn", "moonshot.ai", "kimi.com"), in_litellm=True),
    KeyIssuer("Zhipu", "ZHIPU", ("bigmodel.cn", "z.ai")),
    KeyIssuer("Zhipu", "ZHIPUAI", ("bigmodel.cn", "z.ai")),
    KeyIssuer("Azure", "AZURE_OPENAI", ("azure.com", "azure.cn", "azure.us", "azure-api.net", "microsoft.com")),
    KeyIssuer("MiniMax", "MINIMAX", ("minimax.io", "minimaxi.com", "minimax.chat")),
)


def issuers_in(environment: Mapping[str, str]) -> list[KeyIssuer]:
    """`ISSUERS`, and one for each further key in the environment, which is known by its variables alone."""
    prefixes = {name.removesuffix("_API_KEY") for name in environment if name.endswith("_API_KEY")}
    unlisted = prefixes - {issuer.prefix for issuer in ISSUERS}
    return [*ISSUERS, *(KeyIssuer(prefix, prefix) for prefix in sorted(unlisted))]


class KeyRule:
    """The rule for one host. `environment` is the user's own, before a proxy has pointed its variables at itself."""

    def __init__(self, host: str, environment: Mapping[str, str]) -> None:
        self._host = host
        self._environment = environment
        # The keys in the environment, each with the providers whose variables hold it.
        self._holders: dict[str, list[KeyIssuer]] = {}
        for issuer in issuers_in(environment):
            key = issuer.key_in(environment)
            if not _PLACEHOLDER.search(key):
                self._holders.setdefault(key, []).append(issuer)
        holders = chain.from_iterable(self._holders.values())
        is_named = any(holder.is_called_at(host, environment) for holder in holders)
        # Loopback has many servers, so a key that is named for it may be another one's.
        self._has_named_key = is_named and host not in LOOPBACK
        self._first_key: str | None = None

    def other_issuer(self, key: str) -> KeyIssuer | None:
        """Whose key this is, if it must not go to the host. None if it may.

        Text that has no known format and is in no variable may go, since nothing shows that it is a key at all.
        """
        issuers = self._issuers_of(key)
        if not issuers:
            return None
        if self._is_named(key):
            self._first_key = self._first_key or key
            return None
        if not self._has_named_key and not self._is_bound_elsewhere(key):
            self._first_key = self._first_key or key
        return None if key == self._first_key else issuers[0]

    def _issuers_of(self, key: str) -> list[KeyIssuer]:
        return [*_issuers_by_format(key), *self._holders.get(key, ())]

    def _is_named(self, key: str) -> bool:
        """Whether the host is that of the key's provider, or stands in that provider's base-URL variable."""
        if _is_for_another_provider(key, self._host):
            return False
        return any(issuer.is_called_at(self._host, self._environment) for issuer in self._issuers_of(key))

    def _is_bound_elsewhere(self, key: str) -> bool:
        """Whether a key that is not named for the host is known to be for another. Loopback counts as no other host."""
        if self._host in LOOPBACK:
            return False
        if _issuers_by_format(key):
            return True
        for holder in self._holders[key]:
            if holder.domains and holder.prefix not in _SHARED_PREFIXES:
                return True
            if any(url.hostname not in (None, *LOOPBACK) for url in holder.urls_in(self._environment).values()):
                return True
        return False


def servers_of(models: Iterable[Model]) -> dict[str, str]:
    """Where these models are called, for `keep_sources`. One name may be another model at another server."""
    servers: dict[str, list[str]] = {}
    for model in models:
        server = endpoint_of(model.api_base) if model.api_base else server_in_environment(_provider_of(model))
        own = servers.setdefault(f"the server of {model.name}", [])
        if server not in own:
            own.append(server)
    return {name: scrub(" and ".join(own)) for name, own in servers.items()}


def named_host(model: Model) -> str | None:
    """The host of a model that is called anywhere but at its provider's own service."""
    provider = _provider_of(model)
    urls = [urlsplit(model.api_base or ""), *_urls_of(provider)]
    return next((url.hostname for url in urls if url.hostname), "localhost" if provider.startswith("ollama") else None)


def _provider_of(model: Model) -> str:
    return model.name.partition("/")[0] if "/" in model.name else "openai"


def server_in_environment(provider: str) -> str:
    """Where the environment sends a provider's calls. Behind ktdfin's proxy, that is the proxy's upstream."""
    named = next((endpoint_of(url.geturl()) for url in _urls_of(provider)), "the provider's own")
    return os.environ.get(UPSTREAM_VARIABLE) or named


def _urls_of(provider: str) -> list[SplitResult]:
    prefix = provider.removesuffix("_chat").upper()  # litellm's two routes to Ollama share their variables.
    return [url for url in KeyIssuer(provider, prefix).urls_in(os.environ).values() if url.netloc]


def model_at(url: str, name: str, protocol: str) -> str | None:
    """The litellm name under which the model `name` at `url` gets the key that is named for it, or None if none is.

    `protocol` is ``openai`` or ``anthropic``. Loopback gets that protocol's own key.
    """
    host = urlsplit(url).hostname or ""
    own = next(issuer for issuer in ISSUERS if issuer.prefix == protocol.upper())
    key = own.key_in(os.environ)
    if host in LOOPBACK or (own.is_called_at(host, os.environ) and not _is_for_another_provider(key, host)):
        return f"{protocol}/{name}"
    for issuer in ISSUERS:
        if protocol == "openai" and issuer.in_litellm and issuer.owns(host):
            return f"{issuer.prefix.lower()}/{name}"
    return None


def _is_for_another_provider(key: str, host: str) -> bool:
    """A variable may name a gateway of the user's, but does not make one known provider's key another's."""
    makers = _issuers_by_format(key)
    is_a_known_host = any(issuer.owns(host) for issuer in ISSUERS)
    return is_a_known_host and any(not maker.owns(host) for maker in makers)


def _issuers_by_format(key: str) -> list[KeyIssuer]:
    return [issuer for issuer in ISSUERS if issuer.key_format and re.match(issuer.key_format, key)]
