"""A recording's calls in the layout of chat completions, whichever of the three protocols the agent spoke.

litellm's adapters do not serve here. They keep the model's earlier reasoning, which names the real stocks, and they
write Chinese in a tool's arguments as escapes, in which no name would be found and replaced.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ktdfin.errors import DataError
from ktdfin.gateway._protocols import dicts_in, is_all_text
from ktdfin.gateway._recording import Recording, unpacked
from ktdfin.llm import Message, Model, Reply, Request, Usage
from ktdfin.memory.replay import RecordedCall

Body = dict[str, Any]

_CHARACTERS_PER_TOKEN = 3
_SENT_OTHERWISE = frozenset(
    [
        "model",
        "messages",
        "tools",
        "temperature",
        "max_tokens",
        "max_completion_tokens",
        "stream",
        "stream_options",
        "n",
    ]
)
_ANTHROPIC_SETTINGS = ("output_config", "stop_sequences", "thinking", "top_k", "top_p")
_CUT_OFF = ("length", "max_tokens", "incomplete")


def replayable_calls(recording: Recording, before_open: bool = False) -> Iterator[RecordedCall]:
    """The calls that can be sent again by themselves: all text, with no history kept at the provider.

    A model is named as litellm names its protocol, ``openai/NAME`` or ``anthropic/NAME``.
    """
    for where, call in recording.calls():
        route = call.get("route")
        body = call.get("request") or {}
        if route not in _PROTOCOLS or not is_all_text(route, body) or _has_history_elsewhere(body):
            continue
        provider, read_request, read_reply = _PROTOCOLS[route]
        try:
            said = "\n".join(call["said"])
            if call.get("reply"):
                message, finish = read_reply(call["reply"])
            elif "events" in call:
                message, finish = _streamed_reply(unpacked(call["events"]))
            else:  # A stream without its events has only its words on record.
                message, finish = {"content": said}, None
            cut_off = finish in _CUT_OFF or call.get("complete") is False
            usage = Usage(output_tokens=len(said) // _CHARACTERS_PER_TOKEN)
            yield RecordedCall(
                np.datetime64((call["date"] or "NaT")[:10], "D"),
                _model(provider, body),
                read_request(body),
                Reply(message, "length" if cut_off else finish, usage),
                where,
                # A call with a time of day may have seen some of that day.
                before_open and str(call["date"])[11:].strip("0:") == "",
                is_as_sent=route == "chat/completions",
            )
        except (AttributeError, IndexError, KeyError, TypeError, ValueError, zlib.error) as error:
            raise DataError(f"{where} is damaged ({error!r}). Restore the file, or delete that line.") from error


def _has_history_elsewhere(body: Body) -> bool:
    """The Responses API can keep earlier turns at the provider. An item with an id alone refers to one."""
    items = dicts_in(body.get("input"))
    refers = any(item.get("type") == "item_reference" or item.keys() == {"id"} for item in items)
    return bool(refers or body.get("previous_response_id") or body.get("conversation"))


def _model(provider: str, body: Body) -> Model:
    """Local servers take a number below zero to mean their own default."""
    temperature = body.get("temperature")
    longest = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
    return Model(
        f"{provider}/{body['model']}",
        temperature=temperature if isinstance(temperature, int | float) and temperature >= 0 else None,
        max_tokens=longest if isinstance(longest, int) and longest > 0 else None,
    )


def _chat_request(body: Body) -> Request:
    tools = body.get("tools") or ()
    forced = _forced(body.get("tool_choice"), tools)
    settings = {key: value for key, value in body.items() if key not in _SENT_OTHERWISE and value != "[hidden]"}
    if forced or not tools:
        settings.pop("tool_choice", None)
    return Request(body["messages"], tools, forced, settings or None)


def _chat_reply(reply: Body) -> tuple[Message, str | None]:
    choice = reply["choices"][0] if reply.get("choices") else {}
    message = choice.get("message") or {}
    return message | {"content": _text(message.get("content"))}, choice.get("finish_reason")


def _anthropic_request(body: Body) -> Request:
    messages = [{"role": "system", "content": _text(body["system"])}] if body.get("system") else []
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        results = [block for block in blocks if block.get("type") == "tool_result"]
        messages += [_tool_result(block["tool_use_id"], block.get("content")) for block in results]
        if len(results) < len(blocks) or not blocks:
            messages.append(_anthropic_message(message))
    tools = [_tool(tool, tool.get("input_schema")) for tool in body.get("tools") or ()]
    settings = {name: body[name] for name in _ANTHROPIC_SETTINGS if name in body}
    is_mid_turn = any(message["role"] == "tool" for message in messages)
    if is_mid_turn and settings.get("thinking", {}).get("type") == "enabled":
        del settings["thinking"]  # That kind needs the turn's signed thinking back, which names the real stocks.
    return Request(messages, tools, _forced(body.get("tool_choice"), tools), settings or None)


def _anthropic_message(message: Body) -> Message:
    blocks = message["content"] if isinstance(message["content"], list) else []
    calls = [
        _tool_call(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))
        for block in blocks
        if block.get("type") == "tool_use"
    ]
    converted = {"role": message.get("role", "assistant"), "content": _text(message["content"])}
    return converted | {"tool_calls": calls} if calls else converted


def _anthropic_reply(reply: Body) -> tuple[Message, str | None]:
    return _anthropic_message(reply), reply.get("stop_reason")


def _responses_request(body: Body) -> Request:
    messages = [{"role": "system", "content": _text(body["instructions"])}] if body.get("instructions") else []
    items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
    tools = [_tool(tool, tool.get("parameters")) for tool in body.get("tools") or () if tool["type"] == "function"]
    layout = dict((body.get("text") or {}).get("format") or {"type": "text"})
    kind = layout.pop("type")
    response_format = {"json_schema": {"type": kind, "json_schema": layout}, "json_object": {"type": kind}}.get(kind)
    settings = {"response_format": response_format, "reasoning_effort": (body.get("reasoning") or {}).get("effort")}
    given = {key: value for key, value in settings.items() if value}
    return Request(
        [*messages, *_responses_messages(items)], tools, _forced(body.get("tool_choice"), tools), given or None
    )


def _responses_messages(items: list[Body]) -> list[Message]:
    """A turn's text and its calls are separate items there, and one message here. Reasoning items are left out."""
    messages: list[Message] = []
    for item in items:
        if item.get("type") == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append(
                _tool_call(item["call_id"], item["name"], item["arguments"])
            )
        elif item.get("type") == "function_call_output":
            messages.append(_tool_result(item["call_id"], item["output"]))
        elif "role" in item:
            messages.append({"role": item["role"], "content": _text(item.get("content"))})
    return messages


def _responses_reply(reply: Body) -> tuple[Message, str | None]:
    messages = _responses_messages(reply.get("output") or [])
    return (messages[-1] if messages else {}), reply.get("status")


def _streamed_reply(stream: bytes) -> tuple[Message, str | None]:
    """The message that a stream's pieces add up to, in any of the three protocols."""
    payloads = (line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:"))
    text = ""
    finish = None
    functions: dict[int, dict[str, str]] = defaultdict(lambda: {"name": "", "arguments": ""})
    for event in (json.loads(payload) for payload in payloads if payload.startswith(b"{")):
        if event.get("type") in ("response.completed", "response.incomplete"):
            return _responses_reply(event["response"])
        for choice in (event.get("choices") or [])[:1]:
            delta = choice.get("delta") or {}
            text += delta.get("content") or ""
            finish = choice.get("finish_reason") or finish
            for piece in delta.get("tool_calls") or ():
                for field in ("name", "arguments"):
                    functions[piece.get("index", 0)][field] += (piece.get("function") or {}).get(field) or ""
        if event.get("content_block", {}).get("type") == "tool_use":
            functions[event["index"]]["name"] = event["content_block"]["name"]
        if event.get("type") in ("content_block_delta", "message_delta"):
            delta = event["delta"]
            text += delta.get("text", "")
            finish = delta.get("stop_reason") or finish
            if "partial_json" in delta:
                functions[event["index"]]["arguments"] += delta["partial_json"]
    calls = [_tool_call(f"call_{number}", **function) for number, function in functions.items()]
    return {"role": "assistant", "content": text, "tool_calls": calls}, finish


def _forced(choice: Any, tools: Any) -> str | None:
    """The tool that must be called: the one that is named, or the only one where some tool is required."""
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind in ("required", "any") and len(tools) == 1:
        return tools[0].get("function", {}).get("name")
    return choice.get("function", choice).get("name") if isinstance(choice, dict) else None


def _tool(declared: Body, schema: Any) -> Body:
    function = {"name": declared["name"], "description": declared.get("description") or "", "parameters": schema or {}}
    return {"type": "function", "function": function}


def _tool_call(call_id: str, name: str, arguments: str) -> Body:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _tool_result(call_id: str, content: Any) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": _text(content)}


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return content or ""
    return "\n".join(block["text"] for block in content if "text" in block)


_PROTOCOLS = {
    "chat/completions": ("openai", _chat_request, _chat_reply),
    "responses": ("openai", _responses_request, _responses_reply),
    "messages": ("anthropic", _anthropic_request, _anthropic_reply),
}
