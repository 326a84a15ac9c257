"""The tokens and cost of the proxy's calls, read from the JSON of each protocol for the `Account`."""

import json
from collections.abc import Iterable
from typing import Any

from ktdfin.gateway._protocols import MODEL_ROUTES, PAID_ROUTES, dicts_in
from ktdfin.gateway._recording import Recording
from ktdfin.gateway._settings import ProxySettings, host_of
from ktdfin.llm import (
    LOOPBACK,
    Account,
    CallCost,
    CallSize,
    Model,
    ReplyLengths,
    Surcharges,
    Usage,
    cost_of,
    most_input_tokens,
    number_at,
    price_of,
    priced,
    tiers_in,
    uncounted_output,
)

_BYTES_PER_TOKEN = 2.5  # tables of numbers are dense
_FIRST_GUESS_OF_A_REPLY = 1000  # tokens

# The names are those of OpenAI's two protocols, Anthropic's, Gemini's and Ollama's. A dot leads into an object.
_REPLY_LIMITS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "generationConfig.maxOutputTokens",
    "options.num_predict",
)
_REPLIES = ("n", "best_of", "generationConfig.candidateCount")
# The counts in each group add up. A gateway may give several groups, which then count the same tokens.
_INPUT_TOKENS = (
    ("prompt_tokens",),
    ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    ("promptTokenCount", "toolUsePromptTokenCount"),
    ("prompt_eval_count",),
)
_OUTPUT_TOKENS = (
    ("completion_tokens",),
    ("output_tokens",),
    ("candidatesTokenCount", "thoughtsTokenCount"),
    ("eval_count",),
)
_ALL_TOKENS = ("total_tokens", "totalTokenCount")
_CACHE_WRITES = (
    "cache_creation_input_tokens",
    "prompt_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_creation_input_tokens",
    "input_tokens_details.cache_write_tokens",
)


def account_of(settings: ProxySettings, recordings: Iterable[Recording]) -> Account:
    """One account for several recordings, which holds what they have cost so far."""
    meter = Meter(settings)
    account = Account(settings.budget)
    for recording in recordings:
        for _, call in recording.lines():
            account.add(meter.paid_for(call))
    return account


class Meter:
    """Prices each call before it is sent, and again once it is answered."""

    def __init__(self, settings: ProxySettings) -> None:
        self._price = settings.price
        self._prices_every_call = settings.price is not None or settings.budget is not None
        self._lengths = ReplyLengths()
        self._upstream = settings.upstream_address
        # An account may be set to a dearer tier that no request names, which then shows only in the replies.
        self._tiers_billed: frozenset[str] = frozenset()

    def has_price(self, call: dict[str, Any]) -> bool:
        """A server on this machine may call its model anything, so list prices apply to it only under a budget."""
        may_be_listed = self._prices_every_call or host_of(f"//{self._address_of(call)}") not in LOOPBACK
        return may_be_listed and price_of(self._model_of(call)) is not None

    def estimate(self, call: dict[str, Any]) -> CallCost:
        """What a call that is about to be sent may cost."""
        if not self.has_price(call):
            return CallCost(None, None)
        request = call["request"]
        size = CallSize(
            most_input=most_input_tokens(request, bool(request.get("tools"))),
            likely_input=_guess_tokens(request),
            likely_output=_FIRST_GUESS_OF_A_REPLY,
            replies=_replies_to(request),
            tiers=tiers_in(request) | self._tiers_billed,
            asks_for_cache='"cache_control"' in json.dumps(request),
        )
        return cost_of(self._model_of(call), size, self._lengths)

    def paid_for(self, call: dict[str, Any]) -> Usage:
        """What any recorded call has cost. One that got no whole reply may still be billed."""
        if call.get("status") == 200 and call.get("route") in PAID_ROUTES:
            return self._measure(call)
        return Usage(cost=call["charge"]) if "charge" in call else Usage()

    def _measure(self, call: dict[str, Any]) -> Usage:
        """What a recorded call that the provider answered has cost. Later estimates allow for its length."""
        request = call.get("request") or {}
        counts = _counts_in(call)
        counted_input = tokens_read(call)
        input_tokens = counted_input or _guess_tokens(request)
        # Some providers count reasoning in the total alone.
        counted_output = max(_largest_sum(counts, _OUTPUT_TOKENS), _largest(counts, _ALL_TOKENS) - input_tokens)
        output_tokens = counted_output or _guess_tokens(call.get("said") or "")
        # Only the provider's own counts can show that it passed the limit.
        limit = _replies_to(request) * _largest(request, _REPLY_LIMITS) if counted_input and counted_output else None
        self._lengths.add(output_tokens, limit)
        tiers = tiers_in(call.get("reply"), counts)
        self._tiers_billed |= tiers

        # A cost on record stands. Otherwise the user's price goes before the provider's own bill.
        cost = call.get("cost")
        if not isinstance(cost, int | float):
            cost = _billed(counts) if self._price is None else None
        if cost is None and self.has_price(call):
            model = self._model_of(call)
            charged_output = output_tokens
            if not counted_output and call["route"] in MODEL_ROUTES:
                charged_output = _replies_to(request) * uncounted_output(model, output_tokens // _replies_to(request))
            surcharges = _surcharges(request, counts, tiers | tiers_in(request))
            listed = priced(model, 1, input_tokens, charged_output, surcharges).cost
            # A reply that broke off is charged for what it might have come to.
            cost = max(listed or 0.0, call.get("charge", 0.0))
        if cost is None and counts.get("cost") == 0:  # a model that is free, and so has no list price
            cost = 0.0
        return Usage(1, input_tokens, output_tokens, cost)

    def _address_of(self, call: dict[str, Any]) -> str:
        return self._upstream or call.get("upstream") or ""

    def _model_of(self, call: dict[str, Any]) -> Model:
        request = call.get("request") or {}
        limit = _largest(request, _REPLY_LIMITS) or None
        return Model(str(request.get("model")), f"https://{self._address_of(call)}", None, limit, self._price)


def tokens_read(call: dict[str, Any]) -> int:
    """How many tokens the provider says that the prompt had, or 0."""
    return _largest_sum(_counts_in(call), _INPUT_TOKENS)


def _replies_to(request: dict[str, Any]) -> int:
    """The older protocol of completions answers each prompt of a list."""
    prompts = request.get("prompt")
    is_a_batch = isinstance(prompts, list) and prompts and not isinstance(prompts[0], int)
    return (_largest(request, _REPLIES) or 1) * (len(request["prompt"]) if is_a_batch else 1)


def _counts_in(call: dict[str, Any]) -> dict[str, Any]:
    """The provider's own counts of tokens, from a whole reply or from a stream."""
    reply = call.get("reply")
    counts = call.get("usage")
    if dicts_in(reply):  # Gemini streams one JSON array, unless it is asked for events.
        reply = dicts_in(reply)[-1]
    if isinstance(reply, dict):
        counts = reply if "eval_count" in reply else reply.get("usage", reply.get("usageMetadata"))
    return counts if isinstance(counts, dict) else {}


def _surcharges(request: dict[str, Any], counts: dict[str, Any], tiers: frozenset[str]) -> Surcharges:
    written = _largest(counts, _CACHE_WRITES)
    for_an_hour = _largest(counts, ["cache_creation.ephemeral_1h_input_tokens"])
    if written and "cache_creation" not in counts and '"ttl": "1h"' in json.dumps(request):
        for_an_hour = written
    return Surcharges(tiers, max(written - for_an_hour, 0), for_an_hour)


def _billed(counts: dict[str, Any]) -> float | None:
    """The bill in OpenRouter's reply. On the user's own key with a provider, it has that provider's bill apart."""
    on_own_key = number_at(counts, "cost_details.upstream_inference_cost") if counts.get("is_byok") else 0
    return number_at(counts, "cost") + on_own_key or None


def _largest_sum(counts: dict[str, Any], groups: Iterable[Iterable[str]]) -> int:
    return max(sum(int(number_at(counts, name)) for name in group) for group in groups)


def _largest(body: dict[str, Any], names: Iterable[str]) -> int:
    return max(int(number_at(body, name)) for name in names)


def _guess_tokens(value: object) -> int:
    return int(len(str(value).encode("utf-8", "replace")) / _BYTES_PER_TOKEN)
