"""What litellm's tables say of a model before it is called: what it takes, and how long its replies may be."""

import datetime as dt
import functools
import json
import re
from typing import Any

from ktdfin.llm import _litellm
from ktdfin.llm._messages import Model, is_direct
from ktdfin.llm._prices import entry_of

# Assumed tokens of hidden reasoning in one call, by effort. No provider promises a length.
_REASONING_TOKENS = {"none": 200, "minimal": 200, "low": 1000, "medium": 2000, "high": 4000, "xhigh": 8000, "max": 8000}
_LOOPS_WHEN_COLD = re.compile(r"gemini-(?:[3-9]|\d\d)")  # Google warns that these may loop at a temperature of 0.
_LONGEST_UNLISTED_REPLY = 131_072  # tokens, for a model that litellm does not list
_FRAMING_TOKENS = 100  # that a provider puts around the messages
_TOOL_FRAMING_TOKENS = 1000  # and around the tools, with its instructions for calling them


# What the model is, and which settings it takes


def retirement_of(model: Model) -> str:
    """A warning if the model's last day has passed, and otherwise nothing."""
    entry = entry_of(model)
    last_day = entry.get("deprecation_date")
    if not last_day or last_day > dt.datetime.now(dt.UTC).date().isoformat():
        return ""
    warning = f"litellm lists {model.name} as retired on {last_day}, so it may fail or be another model by now."
    successor = entry.get("successor_model")
    return f"{warning} Its successor is {successor}." if successor else warning


def reasons(model: Model) -> bool:
    """Whether the model is expected to write hidden reasoning, which is billed as output."""
    entry = entry_of(model)
    if model.effort is not None and "reasoning_effort" not in settings_not_sent(model):
        return model.effort != "none" or bool(entry.get("thinking_always_on") or _lowest_level(model))
    if entry.get("thinking_on_by_default") or entry.get("thinking_always_on"):
        return True
    # The other Claude models can reason, and do so only when they are asked to.
    off_by_default = "claude" in model.name.lower() or entry.get("default_reasoning_effort") == "none"
    return bool(entry.get("supports_reasoning")) and not off_by_default


def _lowest_level(model: Model) -> str | None:
    """Gemini 3 cannot stop reasoning, so litellm turns the effort none into its lowest level."""
    if model.effort != "none":
        return None
    return effort_in_own_terms(model).get("thinkingConfig", {}).get("thinkingLevel")


@functools.cache
def effort_to_send(model: Model) -> str | None:
    """For most of Ollama's models reasoning is on or off, and litellm takes an effort that it does not know for off."""
    if model.effort in (None, "none"):
        return model.effort
    translated = _translated(model, {"reasoning_effort": model.effort}) or {}
    return "high" if translated.get("think") is False else model.effort


@functools.cache
def effort_in_own_terms(model: Model) -> dict[str, Any]:
    """The fields by which the provider's own API is told the model's effort."""
    translated = _translated(model, {"reasoning_effort": effort_to_send(model)}) if model.effort else None
    others = ("stream", "extra_body", "max_tokens")
    return {field: value for field, value in (translated or {}).items() if field not in others}


@functools.cache
def settings_not_sent(model: Model) -> frozenset[str]:
    """Those of ``reasoning_effort`` and ``temperature`` that litellm would refuse or drop, or that do harm."""
    effort = {} if model.effort is None else {"reasoning_effort": model.effort}
    not_sent = set()
    if effort and _translated(model, effort) is None:
        not_sent.add("reasoning_effort")
        effort = {}
    # Some models take a temperature only while they do not reason.
    if model.temperature is not None:
        translated = _translated(model, effort | {"temperature": model.temperature})
        if "temperature" not in json.dumps(translated, default=str):
            not_sent.add("temperature")
    if model.temperature == 0 and _LOOPS_WHEN_COLD.search(model.name) and not is_direct(model):
        not_sent.add("temperature")
    return frozenset(not_sent)


@functools.cache
def tool_options_not_sent(model: Model) -> frozenset[str]:
    """Those of ``tools`` and ``tool_choice`` that litellm would refuse."""
    function = {"name": "any", "parameters": {"type": "object", "properties": {}}}
    tools = {"tools": [{"type": "function", "function": function}]}
    forced = {"tool_choice": {"type": "function", "function": {"name": "any"}}}
    if _translated(model, tools) is None:
        return frozenset(["tools", "tool_choice"])
    if _translated(model, tools | forced) is None:
        return frozenset(["tool_choice"])
    return frozenset()


def _translated(model: Model, settings: dict[str, Any]) -> dict[str, Any] | None:
    """The settings in the provider's own terms, or None if litellm refuses them.

    This sees more than `get_supported_openai_params`, which lists a temperature for models that take only one value.
    With `drop_params`, litellm would leave a setting out unseen, and the report could not say so.
    """
    if is_direct(model):
        return settings
    litellm = _litellm.load()
    provider, _, name = model.name.partition("/")
    if not name:
        provider, name = entry_of(model).get("litellm_provider", ""), model.name
    if provider not in litellm.provider_list:
        return settings
    try:
        return litellm.get_optional_params(model=name, custom_llm_provider=provider, **settings)
    except litellm.BadRequestError:
        return None


# Tokens


def reasoning_tokens(model: Model) -> int:
    """How much hidden reasoning an estimate assumes for one call."""
    return _REASONING_TOKENS[_lowest_level(model) or model.effort or "medium"] if reasons(model) else 0


def expected_output(model: Model, answer_tokens: int) -> int:
    """The output tokens of a call whose visible answer is this long."""
    tokens = answer_tokens + reasoning_tokens(model)
    return min(tokens, model.max_tokens or tokens)


def uncounted_output(model: Model, visible_tokens: int) -> int:
    """The output tokens to charge for a reply that the provider did not count.

    Hidden reasoning may have filled it up to its limit, unless the model is listed as one that cannot reason.
    """
    entry = entry_of(model)
    if entry and not entry.get("supports_reasoning"):
        return visible_tokens
    return model.max_tokens or visible_tokens + (_REASONING_TOKENS["medium"] if entry else 0)


def longest_possible_reply(model: Model) -> int:
    """The model's own limit in tokens, which holds where a request sets none."""
    return int(entry_of(model).get("max_output_tokens") or _LONGEST_UNLISTED_REPLY)


def most_input_tokens(content: object, has_tools: bool) -> int:
    """A bound on the tokens in a request's JSON `content`. No tokenizer makes more than one token of a byte."""
    size = len(json.dumps(content, ensure_ascii=False).encode("utf-8", "replace"))
    return size + (_TOOL_FRAMING_TOKENS if has_tools else _FRAMING_TOKENS)
