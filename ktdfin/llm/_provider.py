"""One attempt at a call, and the options that it is sent with."""

import asyncio
import json
import os
from dataclasses import replace
from typing import Any

from ktdfin.llm import _litellm
from ktdfin.llm._budget import CallSize
from ktdfin.llm._catalogue import (
    expected_output,
    most_input_tokens,
    settings_not_sent,
    tool_options_not_sent,
    uncounted_output,
)
from ktdfin.llm._failures import Failure, failure_of
from ktdfin.llm._messages import BROKE_OFF, Model, Reply, Request, Usage
from ktdfin.llm._prices import Surcharges, priced, tiers_in
from ktdfin.llm._secrets import scrub

_CHARACTERS_PER_TOKEN = 2.0  # tables of numbers are dense
_TYPICAL_ANSWER = 500  # tokens
_PREPARING = 1.0  # seconds that litellm may take before it sends
# How DeepSeek, Zhipu, Cohere and Gemini say that they gave up in the middle of a reply. litellm reports "stop".
GAVE_UP = ("insufficient_system_resource", "network_error", "error", "ERROR", "MALFORMED_RESPONSE")


def options_for(model: Model, request: Request) -> dict[str, Any]:
    """The options that litellm lets this model have, in the order in which they are given up if it refuses them."""
    options = {
        "tool_choice": request.force and {"type": "function", "function": {"name": request.force}},
        "temperature": model.temperature,
        "extra_body": request.extra_body,
        "reasoning_effort": model.effort,
        "tools": list(request.tools) or None,
    }
    not_sent = settings_not_sent(model)
    if request.tools:
        not_sent |= tool_options_not_sent(model)
    return {name: value for name, value in options.items() if value is not None and name not in not_sent}


class OptionTrials:
    """What one model's server has accepted and refused, of the options that litellm's tables allow it.

    Those tables allow everything for a model that they do not list, such as any on a local server.
    """

    def __init__(self) -> None:
        self._accepted: set[str] = set()
        self._refused: set[str] = set()

    def without(self, options: dict[str, Any], suspects: set[str]) -> dict[str, Any]:
        """The options less those known to be refused, and less the `suspects` of the call in hand."""
        dropped = suspects | self._refused
        if "tools" in dropped:
            dropped.add("tool_choice")
        return {name: value for name, value in options.items() if name not in dropped}

    def next_suspect(self, options: dict[str, Any], failure: Failure) -> str | None:
        """The option to go without next, of those that have never worked.

        That is the one in the error's `param`, or else one that its text names, or else the first.
        """
        unproven = [name for name in options if name not in self._accepted]
        if failure.param in unproven:
            return failure.param
        named = [name for name in unproven if name in failure.text.lower()]
        return next(iter(named + unproven), None)

    def note_answer(self, options: dict[str, Any], suspects: set[str]) -> None:
        """A call was answered with these options, once it went without the `suspects`."""
        self._accepted.update(options)
        if "tools" in suspects:  # They go last, or because the error named them.
            self._refused |= {"tools"} - self._accepted
        elif len(suspects) == 1:  # Of several, any may be at fault, so the next call tries them again.
            self._refused |= suspects - self._accepted


def size_of(model: Model, request: Request) -> CallSize:
    return CallSize(
        most_input=most_input_tokens([request.messages, request.tools, request.extra_body], bool(request.tools)),
        likely_input=_guess_input_tokens(request),
        likely_output=expected_output(model, _TYPICAL_ANSWER),
        tiers=tiers_in(request.extra_body),
    )


def _guess_input_tokens(request: Request) -> int:
    return int(sum(len(str(message.get("content") or "")) for message in request.messages) / _CHARACTERS_PER_TOKEN)


async def send(model: Model, request: Request, options: dict[str, Any], timeout: float) -> Reply | Failure:
    litellm = _litellm.load()
    # A local server needs no key, but OpenAI's client will not start without one.
    keyless = model.api_base and model.name.startswith("openai/") and not os.environ.get("OPENAI_API_KEY")
    try:
        # litellm's own timeout starts again with every byte, and a busy provider sends blank lines for minutes.
        async with asyncio.timeout(timeout + _PREPARING):
            response = await litellm.acompletion(
                model=model.name,
                # litellm edits messages in place on some routes, which would change the next request's digest.
                messages=json.loads(json.dumps(request.messages, ensure_ascii=False).encode("utf-8", "replace")),
                api_base=model.api_base,
                api_key="none" if keyless else None,
                max_tokens=model.max_tokens,
                timeout=timeout,
                max_retries=0,
                **json.loads(json.dumps(options)),
            )
    except Exception as error:  # providers' failures have no common class
        return failure_of(error, model)
    choice = response.choices[0] if response.choices else None
    message = scrub(choice.message.model_dump(exclude_none=True)) if choice else {"role": "assistant"}
    details = getattr(getattr(response, "usage", None), "completion_tokens_details", None)
    reasoning_tokens = getattr(details, "reasoning_tokens", None) or 0
    return Reply(
        message, choice and _finish_reason(choice), _usage(model, request, response, message), reasoning_tokens
    )


def _finish_reason(choice: Any) -> str:
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    return BROKE_OFF if native in GAVE_UP else choice.finish_reason


def _usage(model: Model, request: Request, response: Any, message: dict[str, Any]) -> Usage:
    counted = getattr(response, "usage", None)
    input_tokens = getattr(counted, "prompt_tokens", 0) or _guess_input_tokens(request)
    # Some providers count reasoning in the total alone.
    beyond_the_prompt = (getattr(counted, "total_tokens", 0) or 0) - input_tokens
    output_tokens = max(getattr(counted, "completion_tokens", 0) or 0, beyond_the_prompt)
    if output_tokens <= 0:
        guessed = int(len(str(message)) / _CHARACTERS_PER_TOKEN)
        visible = min(guessed, model.max_tokens or guessed)
        charged = priced(model, 1, input_tokens, uncounted_output(model, visible))
        return replace(charged, output_tokens=visible)
    reported = response._hidden_params  # noqa: SLF001 (where litellm documents the cost of a call)
    is_billed_in_full = output_tokens == getattr(counted, "completion_tokens", 0) and not model.price
    if is_billed_in_full and reported.get("response_cost"):
        return Usage(1, input_tokens, output_tokens, reported["response_cost"])
    return priced(model, 1, input_tokens, output_tokens, Surcharges(tiers_in(request.extra_body)))
