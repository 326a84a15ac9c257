"""Where the protocols keep text, what must stay as it is, and what cannot be masked.

One walk serves them all. A string is text unless it is known to be something else, so a field that a provider adds
tomorrow is masked too, and a kind of content that is not listed here is refused.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, Protocol

from ktdfin.llm import ISSUERS, LOOPBACK
from ktdfin.masking.text import distinct_keys

ALLOWABLE = ("media", "search", "routes")
GEMINI = "generateContent"
OLLAMA = "ollama"
UNMASKED_ROUTES = (GEMINI, OLLAMA)  # These are recorded, but no mask has been tried on them.
# A model answers these in words.
MODEL_ROUTES = ("chat/completions", "completions", "responses", "messages", *UNMASKED_ROUTES)
PAID_ROUTES = (*MODEL_ROUTES, "embeddings")

_ROUTES = re.compile(
    r"/(chat/completions|completions|responses|messages/count_tokens|embeddings)/?$|(?:^|/v1)/(messages)/?$"
)
_GEMINI_CALL = re.compile(r"/models/([^/:]+):(?:g|streamG)enerateContent$")
_OLLAMA_CALL = re.compile(r"/api/(?:chat|generate)")
_MODEL_LIST = re.compile(r"/models(?:/[\w.:@/-]+)?/?$")

# The protocols' own fields. Their values are no prose, and a `Rewriter` decides what to do with each.
IDS = frozenset(["id", "tool_call_id", "tool_use_id", "call_id", "item_id", "response_id", "approval_request_id"])
SIGNATURES = frozenset(["signature", "thought_signature", "thought_signatures", "encrypted_content", "encrypted_index"])
KEYWORDS = frozenset(["type", "object", "role", "status", "finish_reason", "stop_reason"])
_ONLY_IN_REPLIES = frozenset(
    ["model", "provider", "system_fingerprint", "service_tier", "logprobs", "usage", "obfuscation"]
)
_PROTOCOL_FIELDS = IDS | SIGNATURES | KEYWORDS | _ONLY_IN_REPLIES
# At the top of a request these choose the model and its options, often by names with a date in them.
REQUEST_OPTIONS = frozenset(
    [
        "model",
        "models",
        "provider",
        "anthropic_version",
        "anthropic_beta",
        "betas",
        "logit_bias",
        "previous_response_id",
    ]
)
NAMES_AN_IDENTIFIER = re.compile(r"symbol|ticker|code|stock|security|date|day|time|as_?of", re.IGNORECASE)
_DATA = frozenset(["metadata", "arguments"])
_SCHEMAS = frozenset(["parameters", "input_schema", "schema", "output_schema"])
_THOUGHTS = frozenset(["thinking", "redacted_thinking", "reasoning.text", "reasoning.encrypted", "reasoning.summary"])
_CALLS = frozenset(
    [
        "tool_use",
        "function_call",
        "custom_tool_call",
        "local_shell_call",
        "shell_call",
        "apply_patch_call",
        "tool_search_call",
    ]
)
_TEXT = _CALLS | _THOUGHTS | {f"{call}_output" for call in _CALLS}
_TEXT |= {"text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text", "message", "reasoning"}
_TEXT |= {"tool_result", "search_result", "item_reference", "compaction", "tool_reference"}
# A search among the tools' definitions finds only what was masked on its way there, wherever it runs.
_TEXT |= {"tool_search_output", "tool_search_tool_result", "tool_search_tool_search_result"}
_MEDIA = re.compile("(?<![a-z])(?:image|audio|video|file|document|screenshot|computer|upload)s?(?![a-z])")
_OWN_TOOLS = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|(?:bash|text_editor|memory)_\d+|tool_search(?:_tool_\w+)?"
)
_SEARCH_OPTIONS = "web_search_options enable_search search_parameters plugins mcp_servers data_sources container"
_SEARCH_MODEL = re.compile(r"search|:online$|(?:^|/)sonar")
_HOLDS_CONTENT = frozenset(["content", "input", "output", "system", "messages", "instructions"])
_SEEN = ("system", "instructions", "systemInstruction", "prompt", "messages", "input", "contents")


class Refusal(Exception):
    """A request that is not sent on, or got no answer. `allow` is the value of --allow that would let it pass."""

    def __init__(self, reason: str, allow: str = "", status: int = 400) -> None:
        advice = f" Remove it, or start the proxy with --allow {allow} to send it unmasked." if allow else ""
        lead = "got no usable answer" if status >= 500 else "did not send this request"
        super().__init__(f"ktdfin proxy {lead}: {reason}{advice}")
        self.status = status


class Rewriter(Protocol):
    """What to do with each kind of string. `own` marks the model's own words."""

    def text(self, text: str, own: bool) -> str: ...
    def name(self, name: str) -> str: ...
    def key(self, key: str) -> str: ...
    def protocol_value(self, field: str, value: Any) -> Any: ...
    def schema(self, schema: Any) -> Any: ...
    def keeps(self, thought: dict[str, Any]) -> bool: ...


def route_of(method: str, path: str) -> str | None:
    """``chat/completions``, ``responses`` and so on, or None for a route that is not understood."""
    if method in ("GET", "HEAD"):
        return "models" if _MODEL_LIST.search(path) else None
    if method != "POST":
        return None
    if _GEMINI_CALL.search(path):
        return GEMINI
    if _OLLAMA_CALL.fullmatch(path):
        return OLLAMA
    match = _ROUTES.search(path)
    return match[1] or match[2] if match else None


def is_for_a_model(method: str, host: str, path: str) -> bool:
    route = route_of(method, path)
    if route == "models":  # Any site may have such a path.
        return host in LOOPBACK or any(issuer.owns(host) for issuer in ISSUERS)
    return route is not None


def with_model(path: str, body: dict[str, Any]) -> dict[str, Any]:
    """The request with its model's name, which Gemini's protocol has in the path alone."""
    named = _GEMINI_CALL.search(path)
    return body | {"model": named[1]} if named else body


def rewrite_body(value: Any, rewriter: Rewriter, own: bool = False, field: str = "") -> Any:
    """A copy of a request, a reply or an event, with its text rewritten."""
    if isinstance(value, str):
        return rewriter.name(value) if field == "name" else rewriter.text(value, own)
    if isinstance(value, list):
        return [rewrite_body(item, rewriter, own, field) for item in value]
    if not isinstance(value, dict):
        return value
    kind = _kind(value)
    if (kind in _THOUGHTS and rewriter.keeps(value)) or (field in _HOLDS_CONTENT and _is_media(value)):
        return value
    if field == "content" and not kind and "parts" not in value and "role" not in value:
        return as_data(value, rewriter, own)
    own = own or is_models(value)
    copy = {}
    for key, item in value.items():
        if key in _PROTOCOL_FIELDS:
            copy[key] = rewriter.protocol_value(key, item)
        elif isinstance(item, int | list) and NAMES_AN_IDENTIFIER.search(key) and _is_numbers(item):
            copy |= as_data({key: item}, rewriter, own)
        elif key in _SCHEMAS:
            copy[key] = rewriter.schema(item)
        elif _is_data(kind, key, item):
            copy[key] = as_data(item, rewriter, own)
        else:
            copy[rewriter.key(key)] = rewrite_body(item, rewriter, own, key)
    return copy


def as_data(value: Any, rewriter: Rewriter, own: bool = False) -> Any:
    """JSON of the agent's own design is rewritten as one text, keys and numbers included."""
    text = json.dumps(value, ensure_ascii=False)
    new = rewriter.text(text, own)
    return value if new == text else json.loads(new, object_pairs_hook=distinct_keys)


def as_json(body: Any) -> bytes:
    return json.dumps(body, ensure_ascii=False).encode("utf-8", "backslashreplace")


def dicts_in(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _is_numbers(value: int | list[Any]) -> bool:
    numbers = value if isinstance(value, list) else [value]
    return bool(numbers) and all(type(number) is int for number in numbers)


def _kind(value: dict[str, Any]) -> str:
    kind = value.get("type")
    return kind if isinstance(kind, str) else ""


def is_models(value: dict[str, Any]) -> bool:
    """Whether a message or an item is the model's own."""
    return value.get("role") in ("assistant", "model") or _kind(value) in _CALLS or _kind(value) == "reasoning"


def _is_data(kind: str, key: str, item: Any) -> bool:
    if not isinstance(item, dict | list):
        return False
    if key in ("content", "output") and isinstance(item, list):
        return any(not isinstance(block, str) and not (isinstance(block, dict) and _kind(block)) for block in item)
    return (
        key in _DATA
        or key == "input_examples"
        or (key in ("input", "output") and isinstance(item, dict) and bool(kind))
    )


def _is_media(block: dict[str, Any]) -> bool:
    source = block.get("source")
    plain = _kind(block) == "document" and isinstance(source, dict) and _kind(source) in ("text", "content")
    return not plain and (_MEDIA.search(_kind(block)) is not None or (not _kind(block) and any(map(_is_medium, block))))


def _is_medium(key: str) -> bool:
    return key in ("image", "image_url", "images", "audio", "video", "inline_data", "file_data")


def check_maskable(route: str, body: dict[str, Any], allowed: Collection[str]) -> None:
    """Raise a `Refusal` for the first thing that would reach the model unmasked."""
    for reason, allow in _unmaskable(route, body):
        if allow not in allowed:
            raise Refusal(reason, allow)


def is_all_text(route: str, body: dict[str, Any]) -> bool:
    return next(_unmaskable(route, body), None) is None


def _unmaskable(route: str, body: dict[str, Any]) -> Iterator[tuple[str, str]]:
    unseen = "runs at the provider, where its results cannot be masked."
    for option in _SEARCH_OPTIONS.split():
        if body.get(option) not in (None, False, []):
            yield f"{option} {unseen}", "search"
    if route != "embeddings" and _SEARCH_MODEL.search(str(body.get("model", "")).lower().replace("research/", "")):
        yield f"the model's own search {unseen}", "search"
    for tool in body["tools"] if isinstance(body.get("tools"), list) else ():
        if not (isinstance(tool, dict) and _runs_at_the_agent(tool)):
            kind = _kind(tool) if isinstance(tool, dict) else ""
            yield f"the tool {kind[:60]!r} {unseen}", "search"
    if route == "responses" and body.get("prompt"):
        yield "a prompt that is stored at the provider cannot be masked.", "search"
    if body.get("audio"):
        yield "a spoken reply cannot be unmasked.", "media"
    given = body.get("input" if route == "embeddings" else "prompt")
    if isinstance(given, list) and not all(isinstance(item, str) for item in given):
        yield "it holds token numbers, not text. In LangChain, set check_embedding_ctx_length=False.", "media"
    for field in _SEEN:
        yield from _unmaskable_content(body.get(field))
    for field in body.keys() - {*_SEEN, "tools"}:
        if _holds_media(body[field], field):
            yield f"an image, a sound or a file in {field[:60]!r} cannot be masked.", "media"


def _holds_media(value: Any, field: str) -> bool:
    """Whether `rewrite_body` would leave some block in it as it is."""
    if isinstance(value, list):
        return any(_holds_media(item, field) for item in value)
    if not isinstance(value, dict) or field in _SCHEMAS or field in _DATA:
        return False
    return (field in _HOLDS_CONTENT and _is_media(value)) or any(_holds_media(item, key) for key, item in value.items())


def _runs_at_the_agent(tool: dict[str, Any]) -> bool:
    kind = _kind(tool)
    if kind == "shell":  # It runs at the provider when it is given a container there.
        environment = tool.get("environment")
        return not environment or (isinstance(environment, dict) and _kind(environment) == "local")
    return _OWN_TOOLS.fullmatch(kind) is not None or (not kind and _declares_functions(tool))


def _declares_functions(tool: dict[str, Any]) -> bool:
    return "name" in tool or tool.keys() <= {"functionDeclarations", "function_declarations"}


def _unmaskable_content(value: Any) -> Iterator[tuple[str, str]]:
    for block in value if isinstance(value, list) else [value]:
        if not isinstance(block, dict):
            continue
        kind = _kind(block)
        if _is_media(block) and not ("role" in block and not any(block[key] for key in block if _is_medium(key))):
            yield f"an image, a sound or a file ({kind[:60] or 'in a message'}) cannot be masked.", "media"
        elif kind == "server_tool_use" and str(block.get("name")).startswith("tool_search"):
            continue
        elif kind and kind not in _TEXT and kind not in ("document", "content"):
            yield f"content of the type {kind[:60]!r} is not known to be text.", "search"
        for field in ("content", "output", "source"):
            if not _is_data(kind, field, block.get(field)):
                yield from _unmaskable_content(block.get(field))


class _Collector:
    def __init__(self) -> None:
        self.texts: dict[bool, list[str]] = {False: [], True: []}

    def text(self, text: str, own: bool) -> str:
        if text:
            self.texts[own].append(text)
        return text

    def name(self, name: str) -> str:
        return name

    def key(self, key: str) -> str:
        return key

    def protocol_value(self, field: str, value: Any) -> Any:
        return value

    def schema(self, schema: Any) -> Any:
        return schema

    def keeps(self, thought: dict[str, Any]) -> bool:
        return "data" in thought


def texts_seen(body: Any) -> list[str]:
    """What a request tells the model, in order, without tool definitions and the model's own earlier words."""
    collector = _Collector()
    for field in _SEEN if isinstance(body, dict) else ():
        rewrite_body(body.get(field), collector, field=field)
    return collector.texts[False]


def texts_said(reply: Any) -> list[str]:
    """A whole reply's reasoning, text and tool arguments."""
    collector = _Collector()
    if not isinstance(reply, dict):
        return []
    for field in ("choices", "output", "content", "message", "response"):
        rewrite_body(reply.get(field), collector, True, field)
    for candidate in dicts_in(reply.get("candidates")):
        rewrite_body(candidate.get("content"), collector, True, "content")
    return collector.texts[True]


def with_note(route: str, body: dict[str, Any], note: str) -> dict[str, Any]:
    """The request with a note before its instructions."""
    messages = body.get("messages")
    if route == "chat/completions" and isinstance(messages, list):
        first = messages[0] if messages and isinstance(messages[0], dict) else {}
        if first.get("role") in ("system", "developer"):
            return body | {"messages": [first | {"content": _after(note, first.get("content"))}, *messages[1:]]}
        return body | {"messages": [{"role": "system", "content": note}, *messages]}
    field = {"responses": "instructions", "messages": "system"}.get(route)
    return body | {field: _after(note, body.get(field))} if field else body


def _after(note: str, content: Any) -> Any:
    if isinstance(content, list):
        return [{"type": "text", "text": note}, *content]
    return f"{note}\n\n{content}" if content else note
