"""What goes to a model and what comes back."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ktdfin.errors import UsageError

Message = dict[str, Any]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# Reasons why a reply ended. The first two are OpenAI's, and the others ours.
CUT_OFF = "length"
FILTERED = "content_filter"
BROKE_OFF = "broke_off"  # the provider gave up halfway, so the call is sent again
LEFT_EMPTY = "left_empty"  # nothing came back, and the call is not sent again


@dataclass(frozen=True)
class Model:
    """A model as litellm names it, such as ``deepseek/deepseek-flash`` or ``openai/NAME`` with an `api_base`.

    The key comes from the provider's usual environment variable.

    Parameters
    ----------
    temperature
        Left out for a model that refuses it.
    max_tokens
        The longest reply, hidden reasoning included. With it, a budget is never passed.
    price
        US dollars per million input and output tokens, for a model whose price litellm does not know.
    effort : {"none", "minimal", "low", "medium", "high", "xhigh", "max"}
        How long the model reasons before it answers. By default the provider decides.
    """

    name: str
    api_base: str | None = field(default=None, repr=False)
    temperature: float | None = 0.0
    max_tokens: int | None = None
    price: tuple[float, float] | None = None
    effort: str | None = None

    def __post_init__(self) -> None:
        if self.api_base and not self.api_base.startswith(("http://", "https://")):
            raise UsageError("`--api-base` must be a URL such as http://127.0.0.1:8000/v1.")
        if self.max_tokens is not None and self.max_tokens < 1:
            raise UsageError(f"`--max-tokens` is {self.max_tokens}. Give a number above 0, or leave it out.")
        if self.temperature is not None and not 0 <= self.temperature < math.inf:
            raise UsageError(f"`--temperature` is {self.temperature}. Give a number from 0.")
        if self.price is not None and not all(0 <= rate < math.inf for rate in self.price):
            raise UsageError(f"`--price` is {self.price}. Give two numbers from 0.")
        if self.effort is not None and self.effort not in EFFORTS:
            raise UsageError(f"`--effort` is {self.effort!r}. Use {', '.join(EFFORTS)}.")

    def settings(self) -> dict[str, Any]:
        """What decides the replies, apart from the server, which `servers_of` tells."""
        return {
            "name": self.name,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            "effort": self.effort,
        }


@dataclass(frozen=True)
class AgentsModel(Model):
    """A model that is sent an agent's recorded requests again. They keep their tools, whatever the server says.

    With `direct` they were recorded as chat completions to this very server, so they need no translation.
    """

    direct: bool = False


def is_direct(model: Model) -> bool:
    return isinstance(model, AgentsModel) and model.direct


@dataclass(frozen=True)
class Request:
    """Messages and tools in OpenAI's layout. `force` names the tool that must be called.

    `extra_body` holds further fields, which the provider gets as they are.
    """

    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]] = ()
    force: str | None = None
    extra_body: dict[str, Any] | None = None


class Prompt(NamedTuple):
    """A request to a model that is known in advance, and where its reply is stored.

    Attributes
    ----------
    log
        The name of the call log, fit for a file name.
    key
        Tells this call from the others in that log. A stored reply is used if the key, model and request all match.
    reply_tokens
        How long a dry run takes the visible reply to be. It adds the hidden reasoning itself.
    """

    model: Model
    request: Request
    log: str
    key: str
    reply_tokens: int = 0


@dataclass(frozen=True)
class Usage:
    """Paid calls so far. `cost` is in US dollars, and None if any call's price is unknown."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0

    def __str__(self) -> str:
        cost = "cost unknown"
        if self.cost is not None:
            cost = f"${self.cost:,.2f}" if self.cost >= 1 else f"${self.cost:.4f}"
        return f"{self.calls:,} calls, {self.input_tokens:,} tokens in and {self.output_tokens:,} out, {cost}"

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class ToolCall(NamedTuple):
    """`arguments` is None when they are not a JSON object, and `id` when the call was written out as text."""

    id: str | None
    name: str
    arguments: dict[str, Any] | None


@dataclass(frozen=True)
class Reply:
    """A model's message, exactly as litellm gave it.

    `reasoning_tokens` are part of the output in `usage`. `tokens_read` is the server's own count of the prompt, if it
    gave one, and is not stored.
    """

    message: Message
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    reasoning_tokens: int = 0
    tokens_read: int = field(default=0, compare=False)

    @property
    def filtered(self) -> bool:
        """A content filter or the model refused. There is no `text` and no tool call, whatever had been written."""
        return self.finish_reason == FILTERED or bool(self.message.get("refusal"))

    @property
    def cut_off(self) -> bool:
        """It ended at the limit of its length."""
        return self.finish_reason == CUT_OFF

    @property
    def unanswered(self) -> bool:
        """The model did not get to give its answer: the reply was filtered, cut off or left empty."""
        return self.filtered or self.finish_reason in (CUT_OFF, LEFT_EMPTY)

    @property
    def text(self) -> str:
        return "" if self.filtered else str(self.message.get("content") or "")

    @property
    def reasoning(self) -> str:
        return str(self.message.get("reasoning_content") or "")

    @property
    def tool_calls(self) -> list[ToolCall]:
        if self.filtered:
            return []
        calls = []
        for call in self.message.get("tool_calls") or ():
            function = call.get("function") or {}
            arguments = _arguments(function.get("arguments"))
            calls.append(ToolCall(call.get("id") or "", function.get("name") or "", arguments))
        return calls

    @property
    def empty(self) -> bool:
        """Nothing usable came back, so the call is worth sending again. A refusal or a cut-off reply is final."""
        if self.unanswered:
            return False
        answered = self.text.strip() or self.message.get("tool_calls") or self.reasoning.strip()
        return not answered or self.finish_reason == BROKE_OFF

    def for_history(self) -> Message:
        """The message to append, with its reasoning and signatures, less what providers refuse to take back."""
        message: Message = {"role": "assistant"} if self.filtered else dict(self.message)
        calls = message.pop("tool_calls", None)
        if calls:
            message["tool_calls"] = [
                call if parsed.arguments else call | {"function": {"name": parsed.name or "unnamed", "arguments": "{}"}}
                for call, parsed in zip(calls, self.tool_calls, strict=True)
            ]
        elif not self.text.strip():
            message["content"] = "(no answer)"
        return message


def without_signed_thinking(message: Message) -> Message:
    """A message without signed thinking, whose signature holds only while all that came before it is unchanged."""
    signed = ("thinking_blocks", "reasoning_details")  # as litellm and as OpenRouter return it
    if not any(map(message.get, signed)):
        return message
    thinking = (*signed, "reasoning", "reasoning_content", "provider_specific_fields")
    return {key: value for key, value in message.items() if key not in thinking}


def _arguments(text: object) -> dict[str, Any] | None:
    try:
        value = json.loads(text or "{}", strict=False) if isinstance(text, str | None) else text
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
