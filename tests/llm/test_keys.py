"""Which key may go to which host. The rule only reads names, so nothing is called and every key is made up."""

import pytest

from ktdfin.llm import KeyRule, model_at

OPENAI = "sk-proj-" + "a" * 20
OPENROUTER = "sk-or-" + "a" * 20
PLAIN = "sk-" + "b" * 32
OTHER = "sk-" + "c" * 32
DEEPSEEK_HOST = "api.deepseek.com"
GATEWAY_HOST = "gateway.example"
GATEWAY = f"https://{GATEWAY_HOST}/v1"

# A user's situation: the upstream, their variables, and the key that their agent sends.
LEAKS = {
    "a key from a file has another's format": (DEEPSEEK_HOST, {}, OPENAI),
    "so has an Anthropic key": ("api.openai.com", {}, "sk-ant-api03-xyz"),
    "the host only begins like the provider's": ("api.openai.com.example", {}, OPENAI),
    "the host only ends like the provider's": ("notopenai.com", {}, OPENAI),
    "a gateway that no variable names": (GATEWAY_HOST, {"OPENAI_API_KEY": OPENAI}, OPENAI),
    "the host is only a URL's user name": (
        GATEWAY_HOST,
        {"OPENAI_BASE_URL": f"https://{GATEWAY_HOST}:x@b.example"},
        OPENAI,
    ),
    "another provider's variable": ("api.openai.com", {"DEEPSEEK_API_KEY": PLAIN}, PLAIN),
    "Azure's variable": (DEEPSEEK_HOST, {"AZURE_OPENAI_API_KEY": PLAIN}, PLAIN),
    "the URL was changed and the key was not": (DEEPSEEK_HOST, {"OPENAI_BASE_URL": f"https://{DEEPSEEK_HOST}"}, OPENAI),
    "a key in the wrong variable": (DEEPSEEK_HOST, {"DEEPSEEK_API_KEY": OPENAI}, OPENAI),
    "the upstream has its own key": (DEEPSEEK_HOST, {"OPENAI_API_KEY": OTHER, "DEEPSEEK_API_KEY": PLAIN}, OTHER),
    "its own key is wrong": (DEEPSEEK_HOST, {"OPENAI_API_KEY": OTHER, "DEEPSEEK_API_KEY": OPENAI}, OTHER),
    "the key is for a gateway": (DEEPSEEK_HOST, {"OPENAI_API_KEY": PLAIN, "OPENAI_BASE_URL": GATEWAY}, PLAIN),
    "the gateway has its own key": (
        GATEWAY_HOST,
        {"OPENAI_API_KEY": PLAIN, "OPENAI_BASE_URL": GATEWAY, "ANTHROPIC_API_KEY": OTHER},
        OTHER,
    ),
    "an unlisted provider beside the upstream": (
        DEEPSEEK_HOST,
        {"ACME_API_KEY": OTHER, "DEEPSEEK_API_KEY": PLAIN},
        OTHER,
    ),
    "an unlisted provider with its URL": (DEEPSEEK_HOST, {"ACME_API_KEY": PLAIN, "ACME_BASE_URL": GATEWAY}, PLAIN),
}
MEANT = {
    "the provider's own": ("api.openai.com", {"OPENAI_API_KEY": OPENAI}, OPENAI),
    "a second key of that provider": ("api.openai.com", {"OPENAI_API_KEY": OPENAI + "2"}, OPENAI),
    "a provider's other domain": ("api.kimi.com", {"MOONSHOT_API_KEY": PLAIN}, PLAIN),
    "OpenAI's client for DeepSeek": (DEEPSEEK_HOST, {"OPENAI_API_KEY": PLAIN}, PLAIN),
    "OpenAI's client for OpenRouter": ("openrouter.ai", {"OPENAI_API_KEY": OPENROUTER}, OPENROUTER),
    "one key in two variables": (DEEPSEEK_HOST, {"OPENAI_API_KEY": PLAIN, "DEEPSEEK_API_KEY": PLAIN}, PLAIN),
    "beside a template's text": (
        DEEPSEEK_HOST,
        {"OPENAI_API_KEY": PLAIN, "DEEPSEEK_API_KEY": "your_deepseek_api_key_here"},
        PLAIN,
    ),
    "a shell that points at the proxy": (
        DEEPSEEK_HOST,
        {"OPENAI_API_KEY": PLAIN, "OPENAI_BASE_URL": "http://127.0.0.1:8787/v1"},
        PLAIN,
    ),
    "a broken URL in a variable": (DEEPSEEK_HOST, {"OPENAI_API_KEY": PLAIN, "OPENAI_BASE_URL": "http://["}, PLAIN),
    "a gateway that a variable names": (GATEWAY_HOST, {"OPENAI_BASE_URL": GATEWAY}, OPENAI),
    "an unlisted provider's own": (GATEWAY_HOST, {"ACME_API_KEY": PLAIN, "FINNHUB_API_KEY": OTHER}, PLAIN),
    "a key that only the agent knows": (DEEPSEEK_HOST, {"DEEPSEEK_API_KEY": OTHER}, PLAIN),
    "a placeholder": (GATEWAY_HOST, {"DEEPSEEK_API_KEY": "EMPTY"}, "EMPTY"),
    "another server on this machine": (
        "localhost",
        {"OPENAI_API_KEY": OPENAI, "DB_API_KEY": PLAIN, "DB_API_URL": "http://localhost:3"},
        OPENAI,
    ),
    "a server on this machine": ("127.0.0.1", {"OPENAI_API_KEY": OPENAI, "DEEPSEEK_API_KEY": PLAIN}, OPENAI),
}


@pytest.mark.parametrize("case", LEAKS)
def test_a_key_for_another_host_is_refused_even_if_it_is_the_first_seen(case):
    host, environment, key = LEAKS[case]
    assert KeyRule(host, environment).other_issuer(key) is not None


@pytest.mark.parametrize("case", MEANT)
def test_a_key_that_is_meant_for_the_host_goes_there(case):
    host, environment, key = MEANT[case]
    rule = KeyRule(host, environment)
    assert [rule.other_issuer(sent) for sent in ("", key, key)] == [None] * 3


def test_a_refused_key_does_not_take_the_place_of_the_first():
    rule = KeyRule(GATEWAY_HOST, {"ACME_API_KEY": PLAIN, "OPENAI_API_KEY": OTHER})
    assert [rule.other_issuer(key) is None for key in (OPENAI, PLAIN, OTHER, PLAIN)] == [False, True, False, True]


@pytest.mark.parametrize(
    ("url", "variables", "name"),
    [
        ("https://api.openai.com/v1", {"OPENAI_API_KEY": OPENAI}, "openai/m"),
        ("http://localhost:8000/v1", {"OPENAI_API_KEY": OPENAI}, "openai/m"),
        (f"https://{DEEPSEEK_HOST}", {"OPENAI_API_KEY": OPENAI}, "deepseek/m"),
        (
            f"https://{DEEPSEEK_HOST}",
            {"OPENAI_API_KEY": PLAIN, "OPENAI_BASE_URL": f"https://{DEEPSEEK_HOST}"},
            "openai/m",
        ),
        (
            f"https://{DEEPSEEK_HOST}",
            {"OPENAI_API_KEY": OPENAI, "OPENAI_BASE_URL": f"https://{DEEPSEEK_HOST}"},
            "deepseek/m",
        ),
        (GATEWAY, {"OPENAI_API_KEY": OPENAI, "OPENAI_BASE_URL": GATEWAY}, "openai/m"),
        (GATEWAY, {"OPENAI_API_KEY": PLAIN}, None),
    ],
)
def test_a_replay_takes_only_a_key_that_is_named_for_its_upstream(url, variables, name, monkeypatch):
    for suffix in ("BASE_URL", "API_BASE", "API_URL"):
        monkeypatch.delenv(f"OPENAI_{suffix}", raising=False)
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert model_at(url, "m", "openai") == name
