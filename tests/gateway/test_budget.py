"""No route, encoding or form of usage gets a call past the proxy's budget. The bills are worked by hand."""

import gzip
import json
import sys
from contextlib import suppress

import pytest
from gateway.traffic import CHAT, HTTP, says, user

from ktdfin import Model, UnfinishedError, UsageError, proxy
from ktdfin.llm import priced

GEMINI = "/models/m:generateContent"
LIMITED = user("x", max_tokens=1000)
TO_GEMINI = {"contents": [{"parts": [{"text": "x"}]}], "generationConfig": {"maxOutputTokens": 1000}}
FROM_GEMINI = {
    "candidates": [{"content": {"parts": [{"text": "Yes."}]}, "finishReason": "STOP"}],
    "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 1009},
}


def counted(**usage):
    return says("Yes.") | {"usage": usage}


def streamed(**last):
    return [{"choices": [{"index": 0, "delta": {"content": "Yes."}, "finish_reason": "stop"}]} | last, "[DONE]"]


def whole(status, reply):
    return status, {"Content-Type": "application/json"}, json.dumps(reply).encode()


# The provider bills each of these for 1,000 tokens of output, whatever it tells.
BILLED_ALIKE = {
    "floats": (CHAT, LIMITED, counted(prompt_tokens=9.0, completion_tokens=1000.0)),
    "strings": (CHAT, LIMITED, counted(prompt_tokens="9", completion_tokens="1000")),
    "only a total": (CHAT, LIMITED, counted(total_tokens=1009)),
    "only the input": (CHAT, LIMITED, counted(prompt_tokens=9)),
    "nonsense": (CHAT, LIMITED, counted(prompt_tokens=-9, completion_tokens="NaN")),
    "two names": (CHAT, LIMITED, counted(completion_tokens=0, input_tokens=9, output_tokens=1000)),
    "no usage": (CHAT, LIMITED, says("Yes.")),
    "a stream without usage": (CHAT, LIMITED, streamed()),
    "Groq's stream": (CHAT, user("x"), streamed(x_groq={"usage": {"prompt_tokens": 9, "completion_tokens": 1000}})),
    "accepted": (CHAT, LIMITED, whole(202, {})),
    "in the background": ("/responses", {"input": "x", "max_output_tokens": 1000}, {"status": "queued"}),
    "Gemini": (GEMINI, TO_GEMINI, FROM_GEMINI),
    "Gemini's array": (GEMINI, TO_GEMINI, whole(200, [{}, FROM_GEMINI])),
}


@pytest.mark.parametrize("case", BILLED_ALIKE)
def test_no_form_of_usage_passes_the_default_budget(provider, tmp_path, case):
    path, request, reply = BILLED_ALIKE[case]
    provider.script = lambda body: reply
    with (
        pytest.raises(UnfinishedError, match=r"default \$20 budget"),
        proxy(None, provider.url, mask="bright", out=tmp_path, price=(0, 6000)) as server,
    ):
        for _ in range(5):
            HTTP.post(server.url + path, json=request)
    assert len(provider.bodies) == 3  # at $6 each


@pytest.mark.parametrize(
    ("request_", "usage", "dollars"),
    [
        # $2 a million, and 1.25 or 2 times that for what is written to the cache.
        ({"model": "claude-sonnet-5-5"}, {"cache_creation_input_tokens": 100_000}, 0.25),
        (
            {"model": "claude-sonnet-5-5"},
            {"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}},
            0.40,
        ),
        ({"model": "claude-sonnet-5-5", "inference_geo": "us"}, {"input_tokens": 100_000}, 0.22),
        # $2.50 a million, and twice that over 272,000 tokens or with priority.
        ({"model": "gpt-5.4"}, {"prompt_tokens": 200_000}, 0.50),
        ({"model": "gpt-5.4"}, {"prompt_tokens": 300_000}, 1.50),
        ({"model": "gpt-5.4", "service_tier": "priority"}, {"prompt_tokens": 200_000}, 1.00),
        ({"model": "gpt-5.4"}, {"prompt_tokens": 200_000, "service_tier": "priority"}, 1.00),
        ({"model": "gpt-5.4"}, {"prompt_tokens": 200_000, "cost": 0}, 0.50),
        ({"model": "m"}, {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
    ],
)
def test_surcharges_are_booked(start, provider, request_, usage, dollars):
    provider.script = lambda body: counted(completion_tokens=1, **usage)
    server = start(mask="bright")
    HTTP.post(server.url + CHAT, json=user("x") | request_)
    assert server.usage.cost == pytest.approx(dollars, abs=1e-4)


def test_a_price_is_found_by_the_host_and_by_the_length_of_the_prompt():
    """Alibaba lists $1.20 a million up to 32,000 tokens, and $2.40 up to 128,000."""
    model = Model("openai/qwen3-max", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1")
    assert [priced(model, 1, tokens, 0).cost for tokens in (10_000, 100_000)] == pytest.approx([0.012, 0.24])
    assert priced(Model("openai/qwen3-max"), 1, 10_000, 0).cost is None


@pytest.mark.parametrize(
    ("budget", "model", "statuses"),
    [
        (1, "m", [400, 404, 402]),
        ("auto", "gpt-5.4", [400, 404, 502]),
        ("auto", "m", [400, 307, 307]),
        (None, "m", [307, 307, 307]),
    ],
)
def test_what_cannot_be_counted_does_not_pass_under_a_budget(provider, tmp_path, budget, model, statuses):
    provider.script = lambda body: (307, {"Location": provider.url}, b"")
    with suppress(UsageError), proxy(None, provider.url, mask="bright", out=tmp_path, budget=budget) as server:
        packed = HTTP.post(server.url + CHAT, content=gzip.compress(json.dumps(user("x", model=model)).encode()))
        image = HTTP.post(server.url + "/images/generations", json={"model": model})
        redirected = HTTP.post(server.url + CHAT, json=user("x", model=model))
    assert [packed.status_code, image.status_code, redirected.status_code] == statuses


def test_a_model_without_a_price_does_not_lift_the_default_budget_of_one_with_a_price(provider, tmp_path):
    provider.script = lambda body: counted(prompt_tokens=9, completion_tokens=400_000)  # $6 at gpt-5.4's price
    for _ in range(2):
        with pytest.raises(UnfinishedError), proxy(None, provider.url, mask="bright", out=tmp_path) as server:
            for model in ["m", *["gpt-5.4"] * 5]:
                HTTP.post(server.url + CHAT, json=user("x", model=model))
    assert len(provider.bodies) == 1 + 3


def test_an_unknown_route_at_the_providers_own_address_does_not_pass_a_budget(provider, tmp_path):
    agent = f"import urllib.request; urllib.request.urlopen('{provider.url}/images/generations', b'{{}}')"
    for budget, code, sent in ((1, 1, 0), (None, 0, 1)):
        with proxy(None, provider.url, mask="bright", out=tmp_path, budget=budget) as server:
            assert server.run([sys.executable, "-c", agent]) == code
        assert len(provider.bodies) == sent
