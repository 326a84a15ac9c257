"""One attempt at a call, and the options that it is sent with."""

import asyncio
import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from ktdfin.llm import _litellm
from ktdfin.llm._budget import CallSize
from ktdfin.llm._catalogue import (
    effort_to_send,
    expected_output,
    most_input_tokens,
    settings_not_sent,
    tool_options_not_sent,
    uncounted_output,
)
from ktdfin.llm._direct import DirectCalls
from ktdfin.llm._failures import Failure, failure_of
from ktdfin.llm._messages import BROKE_OFF, Message, Model, Reply, Request, Usage, is_direct
from ktdfin.llm._prices import Surcharges, number_at, priced, tiers_in
from ktdfin.llm._secrets import scrub

_CHARACTERS_PER_TOKEN = 2.0  # tables of numbers are dense
_TYPICAL_ANSWER = 500  # tokens
_PREPARING = 1.0  # seconds that litellm may take before it sends
# How DeepSeek, Zhipu, Cohere and Gemini say that they gave up in the middle of a reply. litellm reports "stop".
GAVE_UP = ("insufficient_system_resource", "network_error", "error", "ERROR", "MALFORMED_RESPONSE")
# litellm raises this as it does an outage, but the model did the work, and left its reply empty.
_NO_OUTPUT = re.compile(r"finished with MALFORMED_\w+ and returned no output")


def options_for(model: Model, request: Request) -> dict[str, Any]:
    """The options that litellm lets this model have, in the order in which they are given up if it refuses them."""
    # Claude caches only on request. A model that chooses among tools will be sent this whole conversation again.
    goes_on_with_claude = model.name.startswith(("anthropic/", "claude")) and request.tools and not request.force
    options = {
        "cache_control": {"type": "ephemeral"} if goes_on_with_claude else None,
        "tool_choice": request.force and {"type": "function", "function": {"name": request.force}},
        "temperature": model.temperature,
        "extra_body": request.extra_body,
        "reasoning_effort": effort_to_send(model),
        "tools": list(request.tools) or None,
    }
    not_sent = settings_not_sent(model)
    if request.tools:
        not_sent |= tool_options_not_sent(model)
    return {name: value for name, value in options.items() if value is not None and name not in not_sent}


class OptionTrials:
    """What one model's server has accepted and refused, of the options that litellm's tables allow it.

    Those tables allow everything for a model that they do not list, such as any on a local server. The `required`
    options are never given up.
    """

    def __init__(self, required: Iterable[str] = ()) -> None:
        self._accepted = set(required)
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


async def send(
    model: Model, request: Request, options: dict[str, Any], timeout: float, direct: DirectCalls
) -> Reply | Failure:
    # litellm edits these in place on some routes, which would change the next request's digest.
    messages, options = json.loads(json.dumps([request.messages, options], ensure_ascii=False).encode(errors="replace"))
    if not is_direct(model):
        _litellm.load()  # Its import must not count against the timeout.
    try:
        # A client's own timeout starts again with every byte, and a busy provider sends blank lines for minutes.
        async with asyncio.timeout(timeout + _PREPARING):
            if is_direct(model):
                return _reply_in(await direct.complete(model, messages, options), model, request)
            response = await _through_litellm(model, messages, options, timeout)
    except Exception as error:  # providers' failures have no common class
        if _NO_OUTPUT.search(str(error)):
            return _reply_in({}, model, request)
        return failure_of(error, model)
    billed = response._hidden_params.get("response_cost")  # noqa: SLF001 (where litellm documents the cost of a call)
    return _reply_in(response.model_dump(exclude_none=True, warnings=False), model, request, billed)


async def _through_litellm(model: Model, messages: list[Message], options: dict[str, Any], timeout: float) -> Any:
    litellm = _litellm.load()
    provider, _, name = model.name.partition("/")
    # A local server needs no key, but OpenAI's client will not start without one.
    keyless = model.api_base and provider == "openai" and not os.environ.get("OPENAI_API_KEY")
    complete = partial(
        litellm.acompletion,
        messages=messages,
        api_base=model.api_base,
        api_key="none" if keyless else None,
        max_tokens=model.max_tokens,
        timeout=timeout,
        max_retries=0,
        **options,
    )
    try:
        return await complete(model=model.name)
    except litellm.BadRequestError as error:
        # OpenAI's newer models take tools only on that route, and litellm knows this only at OpenAI's own host.
        if provider != "openai" or "/v1/responses" not in str(error):
            raise
    return await complete(model=f"openai/responses/{name}")


def _reply_in(completion: dict[str, Any], model: Model, request: Request, billed: float | None = None) -> Reply:
    """Read a chat completion. `billed` is its cost by litellm's reckoning."""
    choice = (completion.get("choices") or [{}])[0]
    message = scrub({field: value for field, value in (choice.get("message") or {}).items() if value is not None})
    if isinstance(message.get("content"), list):
        message["content"] = "".join(part.get("text", "") for part in message["content"])
    finish = choice.get("finish_reason")
    native = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    counts = completion.get("usage")
    return Reply(
        {"role": "assistant"} | message,
        BROKE_OFF if finish in GAVE_UP or native in GAVE_UP else finish,
        _usage(model, request, counts, message, billed),
        int(number_at(counts, "completion_tokens_details.reasoning_tokens")),
        int(number_at(counts, "prompt_tokens")),
    )


def _usage(model: Model, request: Request, counts: object, message: Message, billed: float | None) -> Usage:
    input_tokens = int(number_at(counts, "prompt_tokens")) or _guess_input_tokens(request)
    completion_tokens = int(number_at(counts, "completion_tokens"))
    # Some providers count reasoning in the total alone.
    output_tokens = max(completion_tokens, int(number_at(counts, "total_tokens")) - input_tokens)
    if output_tokens <= 0:
        guessed = int(len(str(message)) / _CHARACTERS_PER_TOKEN)
        visible = min(guessed, model.max_tokens or guessed)
        charged = priced(model, 1, input_tokens, uncounted_output(model, visible))
        return replace(charged, output_tokens=visible)
    billed = billed or number_at(counts, "cost")
    if billed and output_tokens == completion_tokens and not model.price:
        return Usage(1, input_tokens, output_tokens, billed)
    surcharges = Surcharges(tiers_in(request.extra_body), int(number_at(counts, "cache_creation_input_tokens")))
    return priced(model, 1, input_tokens, output_tokens, surcharges)
