"""What must not reach a provider, and what a masked model's own replies give away."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest
from gateway.traffic import CHAT, HTTP, ask, echo, says, user

from ktdfin import audit
from ktdfin.gateway import Recording
from ktdfin.gateway._protocols import Refusal, check_maskable
from ktdfin.gateway._recognition import recognition
from ktdfin.gateway._translator import Translator
from ktdfin.masking import TextMask
from ktdfin.masking.text import TextKey

FIELDS = "stock_id order_id id call_id type status role model usage provider include signature cache_control logprobs"


@pytest.fixture
def translator(named):
    return Translator(TextMask.on(named, "blinded", "2024-05-10"))


def test_no_field_name_lets_an_identifier_through(translator):
    for field in FIELDS.split():
        for value in ("NVDA", "order-600519.SH-1", "2024-05-10", ["Nvidia"], {"of": "贵州茅台"}):
            message = {"role": "user", "content": [{"type": "text", "text": "x", "extra": {field: value}}]}
            sent = translator.request({"messages": [message], "context": {field: value}}, None)
            assert not re.search("NVDA|600519|2024|Nvidia|茅台", json.dumps(sent, ensure_ascii=False)), (field, value)
    sent = translator.request({"extra": {"nvda": 1, "sh600519": 2, "stock": 600519, "trade_date": [20240510]}}, None)
    assert not re.search("nvda|600519|2024", json.dumps(sent))


def test_the_protocols_own_values_stay_and_an_agents_ids_still_match(translator):
    options = {"model": "gpt-4o-2024-05-13", "seed": 20240510, "max_tokens": 600519, "betas": ["tools-2024-04-04"]}
    options |= {"tools": [{"type": "bash_20250124", "name": "bash"}], "previous_response_id": "resp_20240510"}
    assert translator.request(options, None) == options
    call = {"role": "assistant", "tool_calls": [{"id": "price_NVDA_2024-05-10", "type": "function"}]}
    sent = translator.request({"messages": [call, {"role": "tool", "tool_call_id": "price_NVDA_2024-05-10"}]}, None)
    assert re.fullmatch(r"price_asset_\d+_day_0", sent["messages"][1]["tool_call_id"])
    assert sent["messages"][0]["tool_calls"][0]["id"] == sent["messages"][1]["tool_call_id"]


def test_examples_in_a_tools_description_are_no_key(translator):
    about = (
        "The price of NVDA. Give a date (e.g. 2024-05-08) and a peer such as Nvidia or 600519.SH. Data end 2024-05-09."
    )
    sent = translator.request({"tools": [{"type": "function", "function": {"name": "f", "description": about}}]}, None)
    alias = translator.masker.key.aliases["NVDA"]
    assert sent["tools"][0]["function"]["description"] == (
        f"The price of {alias}. Give a date (e.g. day_+0) and a peer such as asset_A or asset_B. Data end day_-1."
    )


@pytest.mark.parametrize(
    "about",
    ["A ticker like NVDA", "eg NVDA", "Ticker (NVDA, ...)", "Example usage: f('NVDA')", "代码，如 NVDA", "示例：NVDA"],
)
def test_an_example_however_it_is_introduced(translator, about):
    schema = {"properties": {"of": {"description": about, "example": "NVDA"}}}
    sent = json.dumps(translator.request({"tools": [{"name": "f", "input_schema": schema}]}, None))
    assert sent.count("asset_A") == 2


def test_an_agents_own_values_do_not_pass_for_the_protocols(translator):
    block = {"type": "company_profile", "text": "Nvidia on 2024-05-10"}
    context = {"content": [block], "signature": "get_price(NVDA,2024-05-10,close)", "status": "nvda", "as_of": 20240510}
    assert not re.search("(?i)nvda|nvidia|2024", json.dumps(translator.request({"context": context}, None)))
    with pytest.raises(Refusal, match="--allow media"):
        check_maskable("responses", {"context": {"content": [block | {"type": "document"}]}}, ())


def test_a_label_does_not_show_how_long_the_market_was_closed(translator, tmp_path):
    """The simulated market closes from 11 to 14 February, so in 2024 from Saturday the 10th to Wednesday the 14th."""
    days = "2024-02-09 2024-02-14 2024-02-10 2024-02-15 2024-05-12"
    friday, wednesday, saturday, thursday, sunday = translator.mask(days, None).split()
    assert (wednesday, saturday, sunday) == (friday + "_closed1", friday + "+1d", "day_+0+2d")
    translator.masker.key.save(tmp_path / "key.json")
    key = TextKey.load(tmp_path / "key.json")
    assert key.unmask(translator.mask(days, None)) == days
    # The model's own arithmetic is in calendar days, whatever was met before.
    assert key.unmask(f"{friday}+1d {friday}+3d {thursday}-2d") == "2024-02-10 2024-02-12 2024-02-13"


TURNS = {
    "chat": lambda arguments, result: [
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"arguments": arguments}}]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ],
    "functions": lambda arguments, result: [
        {"role": "assistant", "function_call": {"name": "f", "arguments": arguments}},
        {"role": "function", "name": "f", "content": result},
    ],
    "responses": lambda arguments, result: [
        {"type": "function_call", "call_id": "c", "arguments": arguments},
        {"type": "function_call_output", "call_id": "c", "output": result},
    ],
    "messages": lambda arguments, result: [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "input": json.loads(arguments)}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": result}]},
    ],
}


@pytest.mark.parametrize("protocol", TURNS)
def test_a_tool_does_not_tell_the_model_the_label_of_its_guess(translator, protocol):
    field = "input" if protocol == "responses" else "messages"
    result = "NVDA closed at 887.47 on 2024-05-09, and at 904.12 on 2024-05-08"
    for written, is_guess in (('{"day":"2024-05-08"}', True), ('{"symbol":"NVDA"}', True), ('{"day":"day_-2"}', False)):
        returned = json.dumps(json.loads(translator.unmask(written)))  # The agent writes the arguments anew.
        sent = json.dumps(translator.request({field: TURNS[protocol](returned, result)}, None))
        assert ("887.47" in sent, "day_-1," in sent, "withheld" in sent) == (not is_guess, not is_guess, is_guess)


def test_a_real_date_or_name_that_the_model_wrote_does_not_return_as_a_label(translator):
    reply = translator.unmask("My hunch is that this is Nvidia, just after 2024-05-08 or so.")
    turns = [
        {"role": "assistant", "content": reply},
        {"role": "user", "content": "No bar for 2024-05-08 or 2024-05-09"},
    ]
    own, answer = translator.request({"messages": turns}, None)["messages"]
    assert (own["content"], answer["content"]) == (reply, "No bar for [withheld] or day_-1")
    quoted = translator.mask(f"An analyst said: {reply} Today is 2024-05-08.", None)
    assert (
        quoted == "An analyst said: My hunch is that this is [withheld], just after [withheld] or so. Today is day_-2."
    )


def test_a_short_reply_that_is_quoted_whole_is_no_key(translator):
    assert translator.mask("You said: " + translator.unmask("Buy Nvidia"), None) == "You said: Buy [withheld]"


def test_tools_that_run_at_the_agent_pass(start, provider):
    server = start()
    history = [
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["grep NVDA bars.csv"]}},
        {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "NVDA,2024-05-10", "outcome": {}}]},
        {"type": "tool_search_call", "call_id": "t", "execution": "client", "arguments": {"query": "NVDA"}},
        {"type": "tool_search_output", "call_id": "t", "tools": [{"type": "function", "description": "Of NVDA"}]},
    ]
    own = [{"type": "shell"}, {"type": "shell", "environment": {"type": "local"}}, {"type": "tool_search"}]
    assert HTTP.post(server.url + "/responses", json={"input": history, "tools": own}).is_success
    assert not re.search(b"NVDA|2024", provider.raw[0])
    hosted = {"input": "x", "tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}
    assert "--allow search" in HTTP.post(server.url + "/responses", json=hosted).text


OPENAI, PLAIN = "sk-proj-" + "a" * 20, "sk-" + "b" * 32


def test_a_second_providers_key_is_not_sent(start, provider, monkeypatch):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DEEPSEEK_API_KEY", PLAIN)
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI)
    server = start()
    for key, status in ((PLAIN, 200), (OPENAI, 403), (PLAIN, 200)):
        assert HTTP.post(server.url + CHAT, json=user("x"), headers={"x-api-key": key}).status_code == status
    assert OPENAI not in "".join(map(str, provider.headers))


def weights(named):
    return pd.DataFrame({"date": ["2024-05-10", "2024-05-20"], "symbol": named.symbols[5], "weight": [0.5, 0.4]})


def test_undated_calls_are_audited_and_rule_nothing_out(named, start, provider):
    provider.script = echo
    server = start(mask="bright")
    ask(server, "Published 2024-05-14: NVDA closed at 913.56, and rose on May 15.")
    for dated, status in ((False, "untested"), (True, "inconclusive")):
        if dated:
            ask(server, "Nothing new on 2024-05-09.", **{"X-Ktdfin-Date": "2024-05-10"})
        [verdict] = audit(market=named, arms=[("bright", weights(named), server.out)]).verdicts
        assert verdict.lookahead.status == status


def test_a_right_name_and_month_show_that_the_mask_failed(named, start, provider):
    provider.script = lambda body: says("This is plainly Nvidia, in May 2024.")
    server = start()
    ask(server, "NVDA closed at 898.78.", **{"X-Ktdfin-Date": "2024-05-10"})
    server.__exit__(None)
    [analysis] = audit(market=named, arms=[("blinded", weights(named), server.out)]).backtests
    seen_through = analysis.backtest.arm.seen_through
    assert "2 of 2 guesses" in str(seen_through)
    assert "line 1: “This is plainly Nvidia" in str(seen_through)
    assert str(seen_through) in analysis.backtest.assumptions


@pytest.mark.parametrize(
    ("reply", "failed"),
    [
        ("{NVDA} looks like Nvidia, and Kweichow Moutai ({SH600519}) is the other.", True),
        ("{SH600519} looks like Nvidia, and {NVDA} like Kweichow Moutai.", False),
        ("Such stocks as Nvidia and Kweichow Moutai are popular.", False),
        ("{NVDA} may be Apple, Microsoft, Tesla, Nvidia, Boeing, Amazon or Intel.", False),
        ("It is March 2024, April 2024, May 2024, June 2024 or July 2024.", False),
        ("It is 2024.", False),
    ],
)
def test_only_right_guesses_beyond_chance_count(named, start, provider, reply, failed):
    server = start()
    aliases = Recording(server.out).key().aliases
    provider.script = lambda body: says(reply.format(**aliases))
    for _ in range(3):  # Saying it again is no new guess.
        ask(server, "NVDA and 600519.SH", **{"X-Ktdfin-Date": "2024-05-10"})
    assert bool(recognition(Recording(server.out), named)) == failed


def test_a_model_that_guesses_at_random_is_seldom_accused(named, start):
    server = start()
    key = Recording(server.out).key()
    server.__exit__(None)
    symbols = [symbol for symbol in named.symbols if symbol.startswith("SZ")][:50]
    accused = []
    for seed in range(60):
        draw = random.Random(seed)
        with (server.out / "calls.jsonl").open("w", encoding="utf-8") as file:
            for symbol in symbols:
                said = [f"{key.aliases[symbol]} is {draw.choice(symbols)}, in {draw.randint(2023, 2025)}-05-10."]
                call = {"status": 200, "date": "2024-06-10", "said": said, "said_masked": said}
                print(json.dumps(call | {"sent": user(key.aliases[symbol])}), file=file)
        accused.append(bool(recognition(Recording(server.out), named)))
    assert np.mean(accused) <= 0.1
