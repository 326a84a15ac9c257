"""The tokens and cost of the proxy's calls, read from the JSON of each protocol for the `Account`."""

from dataclasses import replace
from typing import Any

from ktdfin.gateway._protocols import PAID_ROUTES
from ktdfin.gateway._settings import ProxySettings, host_of
from ktdfin.llm import LOOPBACK, CallCost, CallSize, Model, ReplyLengths, Usage, cost_of, most_input_tokens, priced

_CHARACTERS_PER_TOKEN = 2.5  # tables of numbers are dense
_FIRST_GUESS_OF_A_REPLY = 1000  # tokens
_LARGEST_COUNT = 10**9
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# OpenAI's two protocols, Anthropic's, Gemini's and Ollama's. Cached tokens count at the full price.
_INPUT_TOKENS = (
    "prompt_tokens",
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "promptTokenCount",
    "prompt_eval_count",
)
_OUTPUT_TOKENS = ("completion_tokens", "output_tokens", "candidatesTokenCount", "thoughtsTokenCount", "eval_count")


class Meter:
    """Prices each call before it is sent, and again once it is answered."""

    def __init__(self, settings: ProxySettings) -> None:
        self._price = settings.price
        self._prices_every_call = settings.price is not None or settings.budget is not None
        self._lengths = ReplyLengths()
        self._upstream = settings.upstream_address
        # Loading the list of prices takes seconds, which the agent's first call should not.
        if self._prices_every_call or self._upstream:
            self.estimate({"request": {}})

    def _is_priced(self, call: dict[str, Any]) -> bool:
        """A server on this machine may call its model anything, so list prices apply to it only under a budget."""
        return self._prices_every_call or host_of(f"//{self._upstream or call.get('upstream')}") not in LOOPBACK

    def estimate(self, call: dict[str, Any]) -> CallCost:
        """What a call that is about to be sent may cost."""
        request = call["request"]
        if not self._is_priced(call):
            return CallCost(None, None)
        size = CallSize(
            most_input=most_input_tokens(request, bool(request.get("tools"))),
            likely_input=_guess_tokens(request),
            likely_output=_FIRST_GUESS_OF_A_REPLY,
            replies=_replies_to(request),
        )
        return cost_of(self._model_of(request), size, self._lengths)

    def paid_for(self, call: dict[str, Any]) -> Usage:
        """What any recorded call has cost. One that got no whole reply may still be billed."""
        if call.get("status") == 200 and call.get("route") in PAID_ROUTES:
            return self._measure(call)
        return Usage(cost=call["charge"]) if "charge" in call else Usage()

    def _measure(self, call: dict[str, Any]) -> Usage:
        """What a recorded call that the provider answered has cost. Later estimates allow for its length."""
        request = call.get("request") or {}
        counts = _counts_in(call)
        input_tokens = _sum_of(counts, _INPUT_TOKENS) or _guess_tokens(request)
        output_tokens = _sum_of(counts, _OUTPUT_TOKENS) or _guess_tokens(call.get("said") or "")
        if _sum_of(counts, _INPUT_TOKENS):
            # Some providers count reasoning in the total alone.
            output_tokens = max(output_tokens, _as_count(counts.get("total_tokens")) - input_tokens)
        # Only the provider's own count can show that it passed the limit.
        limit = _replies_to(request) * _reply_limit(request) if _sum_of(counts, _OUTPUT_TOKENS) else None
        self._lengths.add(output_tokens, limit)

        # A cost on record stands. Otherwise the user's price goes before the provider's own bill, as OpenRouter sends.
        stated = call.get("cost")
        if stated is None and self._price is None:
            stated = counts.get("cost")
        if isinstance(stated, int | float) and stated >= 0:
            return Usage(1, input_tokens, output_tokens, stated)
        usage = self._priced(call, input_tokens, output_tokens)
        if usage.cost is None:
            return usage
        # A reply that broke off is charged for what it might have come to.
        return replace(usage, cost=max(usage.cost, call.get("charge", 0.0)))

    def _priced(self, call: dict[str, Any], input_tokens: int, output_tokens: int) -> Usage:
        if not self._is_priced(call):
            return Usage(1, input_tokens, output_tokens, None)
        return priced(self._model_of(call.get("request") or {}), 1, input_tokens, output_tokens)

    def _model_of(self, request: dict[str, Any]) -> Model:
        return Model(str(request.get("model")), price=self._price, max_tokens=_reply_limit(request) or None)


def _reply_limit(request: dict[str, Any]) -> int:
    """The most tokens that a request allows each of its replies, or 0 if it sets no limit."""
    return max((request[name] for name in _REPLY_LIMITS if _is_count(request.get(name))), default=0)


def _replies_to(request: dict[str, Any]) -> int:
    return request["n"] if _is_count(request.get("n")) else 1


def _is_count(value: object) -> bool:
    return isinstance(value, int) and 0 < value < _LARGEST_COUNT


def _counts_in(call: dict[str, Any]) -> dict[str, Any]:
    """The provider's own counts of tokens, from a whole reply or from a stream."""
    reply = call.get("reply")
    counts = call.get("usage")
    if isinstance(reply, dict):
        counts = reply if "eval_count" in reply else reply.get("usage", reply.get("usageMetadata"))
    return counts if isinstance(counts, dict) else {}


def _sum_of(counts: dict[str, Any], names: tuple[str, ...]) -> int:
    # A gateway may give one count under both OpenAI's and Anthropic's names.
    if names[0] in counts:
        names = names[:1]
    return sum(_as_count(counts.get(name)) for name in names)


def _as_count(value: Any) -> int:
    """Some gateways write a count as 12.0 or "12". Anything else counts as not stated."""
    try:
        return max(int(float(value)), 0)
    except (TypeError, ValueError, OverflowError):
        return 0


def _guess_tokens(value: object) -> int:
    return int(len(str(value)) / _CHARACTERS_PER_TOKEN)
