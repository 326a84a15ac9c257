"""What tokens cost, by litellm's list of models. Surcharges count and discounts do not, so a cost is never too low."""

import functools
import json
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ktdfin.llm._messages import Model, Usage

_LIST = "model_prices_and_context_window_backup.json"

# A request names its model without the provider, under which most are listed. The host tells the provider.
_PROVIDERS_BY_DOMAIN = {
    "aliyuncs.com": "dashscope",
    "azure.com": "azure",
    "bigmodel.cn": "bigmodel",
    "deepseek.com": "deepseek",
    "fireworks.ai": "fireworks_ai",
    "googleapis.com": "gemini",
    "groq.com": "groq",
    "minimax.io": "minimax",
    "minimaxi.com": "minimax",
    "mistral.ai": "mistral",
    "moonshot.ai": "moonshot",
    "moonshot.cn": "moonshot",
    "openrouter.ai": "openrouter",
    "together.xyz": "together_ai",
    "volces.com": "volcengine",
    "x.ai": "xai",
    "z.ai": "zai",
}

# A rate's name says what it is for, then from how long a prompt it applies, then in which tier of service.
_CONDITIONS = r"(?:_above_(?P<thousands>\d+)k_tokens)?(?:_(?P<tier>[a-z]+))?"
_INPUT = re.compile("input_cost_per_token" + _CONDITIONS)
_OUTPUT = re.compile("output_cost_per_(?:reasoning_)?token" + _CONDITIONS)
_CACHE_WRITE = re.compile("cache_creation_input_token_cost" + _CONDITIONS)
_LONG_CACHE_WRITE = re.compile(r"cache_creation_input_token_cost(?:_above_\d+hr)?" + _CONDITIONS)

_LARGEST_COUNT = 10**9

_TIER_FIELDS = ("service_tier", "serviceTier", "speed", "inference_geo")

# Anthropic's multiples of the input's price, for a model whose own are not listed.
_USUAL_CACHE_WRITE = 1.25
_USUAL_LONG_CACHE_WRITE = 2.0


class Surcharges(NamedTuple):
    """What makes a call dearer than its model's base price.

    Attributes
    ----------
    tiers
        The kinds of service that it got, such as ``priority`` or ``fast``.
    cache_writes, long_cache_writes
        How many of its input tokens were written to the provider's cache: for minutes, and for an hour or more.
    """

    tiers: frozenset[str] = frozenset()
    cache_writes: int = 0
    long_cache_writes: int = 0


_NO_SURCHARGES = Surcharges()


def entry_of(model: Model) -> Mapping[str, Any]:
    """The model's entry in litellm's list, which is empty for an unknown model."""
    without_protocol = model.name.partition("/")[2]
    domain = ".".join((urlsplit(model.api_base or "").hostname or "").split(".")[-2:])
    provider = _PROVIDERS_BY_DOMAIN.get(domain)
    names = [f"{provider}/{model.name}", f"{provider}/{without_protocol}"] if provider else []
    listed = _listed_models()
    return next((listed[name] for name in (*names, model.name, without_protocol) if name in listed), {})


@functools.cache
def _listed_models() -> dict[str, Any]:
    """Reading the file takes a hundredth of the time that importing litellm does."""
    package = find_spec("litellm")
    assert package is not None and package.origin is not None
    return json.loads(Path(package.origin).with_name(_LIST).read_bytes())


def price_of(model: Model) -> tuple[float, float] | None:
    """The base price in US dollars per million input and output tokens, or None when unknown."""
    return model.price or _listed_price(entry_of(model))


def priced(
    model: Model, calls: int, input_tokens: int, output_tokens: int, surcharges: Surcharges = _NO_SURCHARGES
) -> Usage:
    """The usage of so many calls of one size. The tokens are those of them all."""
    price = price_of(model)
    if price is None:
        return Usage(calls, input_tokens, output_tokens, None)
    entry = entry_of(model)
    prompt_tokens = input_tokens // max(calls, 1)
    listed_input, listed_output = _listed_price(entry) or (0, 0)

    def multiple(rate_name: re.Pattern[str], base: float) -> float:
        """How many times the base price a rate is, or 0 if it is not listed. It holds for a user's own price too."""
        return _dearest_rate(entry, rate_name, prompt_tokens, surcharges.tiers) * 1e6 / base if base else 0

    for_input = multiple(_INPUT, listed_input) or 1
    for_writes = multiple(_CACHE_WRITE, listed_input) or for_input * _USUAL_CACHE_WRITE
    for_long_writes = multiple(_LONG_CACHE_WRITE, listed_input) or for_input * _USUAL_LONG_CACHE_WRITE
    weighted_input = (
        input_tokens * for_input
        + surcharges.cache_writes * max(for_writes - for_input, 0)
        + surcharges.long_cache_writes * max(for_long_writes - for_input, 0)
    )
    weighted_output = output_tokens * (multiple(_OUTPUT, listed_output) or 1)
    cost = (weighted_input * price[0] + weighted_output * price[1]) / 1e6
    # Anthropic's fast mode and its choice of region multiply the whole bill.
    for tier in surcharges.tiers:
        cost *= entry.get("provider_specific_entry", {}).get(tier, 1)
    return Usage(calls, input_tokens, output_tokens, cost)


def tiers_in(*bodies: object) -> frozenset[str]:
    """The kinds of service that these requests, replies or counts of tokens name."""
    named = (body.get(field) for body in bodies if isinstance(body, dict) for field in _TIER_FIELDS)
    return frozenset(tier.lower() for tier in named if isinstance(tier, str))


def number_at(body: Any, name: str) -> float:
    """The count under a dotted name, or 0 if none is stated. Some gateways write it as 12.0 or "12"."""
    try:
        for part in name.split("."):
            body = body[part]
        number = float(body)
    except (KeyError, TypeError, ValueError, OverflowError):
        return 0
    return number if 0 < number < _LARGEST_COUNT else 0


def bills_cache_writes(model: Model) -> bool:
    return bool(entry_of(model).get("cache_creation_input_token_cost"))


def _listed_price(entry: Mapping[str, Any]) -> tuple[float, float] | None:
    rates = _rates_for(entry, 0)
    price = (rates.get("input_cost_per_token") or 0) * 1e6, (rates.get("output_cost_per_token") or 0) * 1e6
    return price if any(price) else None


def _rates_for(entry: Mapping[str, Any], prompt_tokens: int) -> Mapping[str, Any]:
    """Qwen's and Doubao's rates are listed in bands, by the length of the prompt."""
    bands = [band for band in entry.get("tiered_pricing", ()) if "range" in band]
    reached = [band for band in bands if band["range"][0] < prompt_tokens] or bands[:1]
    return {**entry, **reached[-1]} if reached else entry


def _dearest_rate(
    entry: Mapping[str, Any], rate_name: re.Pattern[str], prompt_tokens: int, tiers: frozenset[str]
) -> float:
    """In US dollars a token, of the rates whose conditions the call meets."""
    applying = [0.0]
    for name, rate in _rates_for(entry, prompt_tokens).items():
        conditions = rate_name.fullmatch(name)
        if conditions is None or conditions["tier"] not in (None, *tiers):
            continue
        if prompt_tokens >= 1000 * int(conditions["thousands"] or 0):
            applying.append(rate)
    return max(applying)
