"""What the proxy refuses, remembers and records."""

import json
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gateway.traffic import CHAT, HTTP, ask, echo, says, user
from support.server import Raw, ScriptedModel

from ktdfin import probe, proxy
from ktdfin.__main__ import main
from ktdfin.backtests import Backtest, fill_table
from ktdfin.errors import DataError, UsageError
from ktdfin.gateway import ProxySettings, Recording, as_arm, parse_arm
from ktdfin.masking import TextMask
from ktdfin.probes import Guess

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,NVDA/AAPL"}}
UNMASKABLE = [
    (CHAT, user([IMAGE]), "media"),
    (CHAT, user([{"type": "input_audio", "input_audio": {"data": "x"}}]), "media"),
    (CHAT, {"messages": [{"role": "user", "content": "x", "images": ["abc"]}]}, "media"),
    (CHAT, user([{"type": "hologram", "bytes": "x"}]), "search"),
    (CHAT, user("x", web_search_options={}), "search"),
    (CHAT, user("x", enable_search=True), "search"),
    (CHAT, user("x", model="gpt-4o-search-preview"), "search"),
    ("/responses", {"input": "x", "tools": [{"type": "web_search_preview"}]}, "search"),
    ("/responses", {"input": [{"type": "function_call_output", "output": [{"type": "input_file"}]}]}, "media"),
    ("/messages", user([{"type": "tool_result", "content": [{"type": "image", "source": {}}]}]), "media"),
    ("/messages", user([{"type": "document", "source": {"type": "base64", "data": "x"}}]), "media"),
    ("/messages", user("x", tools=[{"type": "web_search_20250305", "name": "web_search"}]), "search"),
    ("/threads/t/messages", {"content": "NVDA"}, "routes"),
    ("/batches", {}, "routes"),
]


def test_what_cannot_be_masked_is_refused_unless_allowed(start, provider, tmp_path):
    strict, lenient = start(), start(allow="media,search,routes", out=tmp_path / "lenient")
    for path, body, allow in UNMASKABLE:
        response = HTTP.post(strict.url + path, json=body)
        assert response.is_client_error, body
        assert f"--allow {allow}" in response.json()["error"]["message"], body
    assert provider.bodies == []
    assert all(HTTP.post(lenient.url + path, json=body).is_success for path, body, _ in UNMASKABLE)
    assert provider.bodies == [body for _, body, _ in UNMASKABLE]


def test_what_cannot_be_read_or_masked_is_never_sent(start, provider, monkeypatch):
    server = start(allow="media,search,routes")
    deep = b'{"messages":' + b"[" * 1500 + b'"NVDA"' + b"]" * 1500 + b"}"
    for content in (b'{"messages": "NVDA"', b'["NVDA"]', b"\x1f\x8b\x08NVDA", b"", b"[" * 10**5, deep):
        assert HTTP.post(server.url + CHAT, content=content).status_code == 400
    assert HTTP.post(server.url + CHAT, json=user("x"), headers={"X-Ktdfin-Date": "soon"}).status_code == 400
    assert HTTP.post(server.url + CHAT, json=user("x"), headers={"Origin": "null"}).status_code == 403
    monkeypatch.setattr(TextMask, "mask", lambda *_: 1 / 0)
    assert "masking it failed" in HTTP.post(server.url + CHAT, json=user("NVDA")).text
    assert provider.bodies == []


def test_text_in_unforeseen_places_is_masked(start, provider):
    server = start()
    document = {"type": "document", "title": "NVDA", "source": {"type": "text", "data": "NVDA in 2024"}}
    bodies = [
        user("x", novel={"hint": ["NVDA"]}, stop=["NVDA"], metadata={"NVDA": "2024-05-10"}),
        user({"NVDA": {"id": "NVDA", "type": "NVDA", "code": 600519}}),
        user([{"stock_id": "NVDA", "model": "Nvidia"}]),
        user([document]),
        user(
            [{"type": "tool_use", "id": "t", "input": {"id": "NVDA", "stock_id": "600519.SH", "status": "2024-05-10"}}]
        ),
        user([{"type": "thinking", "thinking": "NVDA, and no signature"}]),
        user("x", tools=[{"type": "function", "function": {"name": "get_NVDA_price"}}]),
        user("\ud83d NVDA"),
    ]
    for body in bodies:
        assert HTTP.post(server.url + CHAT, content=json.dumps(body)).is_success
    assert not re.search(b"NVDA|Nvidia|600519|2024", b"".join(provider.raw))
    name = provider.bodies[6]["tools"][0]["function"]["name"]
    provider.script = lambda body: {"choices": [{"message": {"tool_calls": [{"function": {"name": name}}]}}]}
    assert "get_NVDA_price" in HTTP.post(server.url + CHAT, json=bodies[6]).text


def test_a_reply_quoted_in_a_later_prompt_is_masked_again(start, provider):
    """Nothing in "we like ON a lot" marks a ticker, nor in "about 2023 or so" a year."""
    provider.script = echo
    server = start()
    ask(server, "Prices: {'ON': 70}")
    alias = re.search(r"asset_\d+", provider.raw[0].decode())[0]
    provider.script = lambda body: says(f"So very {alias} TODAY, priced at year_-1 or so.")
    reply = ask(server, "Well?")
    assert reply == "So very ON TODAY, priced at 2023 or so."
    ask(server, f"Your colleague said: {reply} Do you agree? RISK ON")
    assert provider.bodies[-1]["messages"][0]["content"] == (
        f"Your colleague said: So very {alias} TODAY, priced at year_-1 or so. Do you agree? RISK ON"
    )


def test_a_guess_is_not_confirmed_and_does_not_unmask_the_agents_words(start, provider):
    provider.script = lambda body: says("NVDA")
    server = start()
    ask(server, "Guess")
    history = [{"role": "assistant", "content": "NVDA"}, {"role": "user", "content": "NVDA"}]
    HTTP.post(server.url + CHAT, json={"messages": history})
    own, agents = (message["content"] for message in provider.bodies[1]["messages"])
    assert own == "NVDA"
    assert agents.startswith("asset_")
    assert next(Recording(server.out).calls())[1]["real_tickers"] == ["NVDA"]


def test_bright_only_records(start, provider):
    provider.script = lambda body: (200, {}, b'{"choices": [{"message": {"content":  "asset_0001 day_+1"}}]}')
    server, content = start(mask="bright"), json.dumps(user([IMAGE, {"type": "text", "text": "NVDA"}]), indent=3)
    assert HTTP.post(server.url + CHAT, content=content).content == provider.script(None)[2]
    assert provider.raw == [content.encode()]
    assert [each.text for each in Recording(server.out).passages()] == ["NVDA", "asset_0001 day_+1"]


def test_no_key_is_recorded(start, provider, monkeypatch):
    keys = ["header-key-123456", "query-key-123456", "environment-key-123456", "body-key-123456", "url-key-123456"]
    monkeypatch.setenv("NEWS_API_KEY", keys[2])
    provider.script = lambda body: (401, {}, f"Wrong key {keys[0]}, {keys[1]} or {keys[4]}".encode())
    server = start(f"{provider.url}?token={keys[4]}")
    body = user(f"The tool failed with {keys[2]}", api_key=keys[3])
    HTTP.post(f"{server.url}{CHAT}?api-key={keys[1]}", json=body, headers={"Authorization": f"Bearer {keys[0]}"})
    stored = "".join(path.read_text("utf-8") for path in server.out.iterdir())
    assert "Wrong key" in stored
    assert [key for key in keys if key in stored] == []


def test_a_redirect_is_not_handed_to_the_agent(start, provider):
    provider.script = lambda body: (307, {"Location": provider.url + "/elsewhere"}, b"")
    response = HTTP.post(start().url + CHAT, json=user("NVDA"), follow_redirects=True)
    assert (response.status_code, len(provider.paths)) == (502, 1)


def test_a_provider_that_is_down(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        response = HTTP.post(start(f"http://127.0.0.1:{closed.getsockname()[1]}").url + CHAT, json=user("x"))
    assert response.status_code == 502
    assert "Check `--upstream`" in response.text


@pytest.mark.parametrize(
    ("upstream", "path", "target"),
    [
        ("/v1/", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("", "/v1/messages", "/v1/messages"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1beta/openai", "/v1/embeddings", "/v1beta/openai/embeddings"),
        ("/v1/chat/completions", "/v1/chat/completions", "/v1/chat/completions"),
    ],
)
def test_base_urls(upstream, path, target):
    assert ProxySettings("http://127.0.0.1" + upstream).target("", path, "") == "http://127.0.0.1" + target


def test_market_dates_and_passages(start, provider):
    provider.script = echo
    server = start(as_of=None, date_pattern="（(.+?)）", explain=True)
    ask(server, "请分析今日（2025年10月9日 10:30）的NVDA")
    ask(server, "今日（2025-10-09）", **{"X-Ktdfin-Date": "20251010"})
    ask(server, "No date")
    assert provider.bodies[0]["messages"][1]["content"].startswith("请分析今日（day_+0 10:30）")
    assert "day_-N" in provider.bodies[0]["messages"][0]["content"]
    assert "x-ktdfin-date" not in provider.headers[1]
    passages = list(Recording(server.out).passages())
    assert [str(each.time) for each in passages[::2]] == ["2025-10-09T10:30:00", "2025-10-10T00:00:00", "NaT"]
    assert [(each.role, each.text[-4:]) for each in passages[:2]] == [("seen", "NVDA"), ("said", "NVDA")]


def test_calls_at_once_keep_their_own_replies(start, provider):
    provider.script = echo
    server, prompts = start(), [f"NVDA on 2024-03-{day:02d}" for day in range(1, 31)]
    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(lambda prompt: ask(server, prompt), prompts)) == prompts
    assert len(list(Recording(server.out).calls())) == 30


def test_a_recording_goes_on_with_the_same_labels(named, provider, tmp_path):
    provider.script = echo
    for times in (1, 2):  # The second time, the first of them is answered from the recording.
        with proxy(named, provider.url, out=tmp_path) as server:
            for _ in range(times):
                ask(server, "NVDA and Tesla, 2024-05-10")
    assert provider.bodies[0] == provider.bodies[1]
    with (
        pytest.raises(UsageError, match="mask was blinded, now bright"),
        proxy(named, provider.url, mask="bright", out=tmp_path),
    ):
        pass


def test_the_command_gets_the_base_urls_and_gives_its_exit_code(provider, tmp_path, capsys):
    provider.script = echo
    agent = (
        "import os, sys, urllib.request as r; body = sys.argv[1].encode();"
        "assert os.environ['OPENAI_API_BASE'] == os.environ['ANTHROPIC_BASE_URL'] + '/v1';"
        "r.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', body); sys.exit(7)"
    )
    options = ["proxy", "--market", "simulated", "--upstream", provider.url, "--out", str(tmp_path), "--"]
    with pytest.raises(SystemExit, match="7"):
        main([*options, sys.executable, "-c", agent, json.dumps(user("2024-05-10 & $HOME")), "--mask"])
    assert provider.bodies == [user("day_+0 & $HOME")]
    assert "1 model calls" in capsys.readouterr().err


def test_arms(start, provider, tmp_path):
    provider.script = echo
    server = start(out=tmp_path / "a,b")
    trades = tmp_path / "x=1, y.csv"
    trades.touch()
    assert parse_arm(f"Blinded={trades},{server.out}") == ("blinded", trades, server.out)
    assert parse_arm(f"bright={trades}") == ("bright", trades)
    for value, complaint in (
        ("trades.csv", "LEVEL=PATH"),
        ("dark=x", "level"),
        (r"bright=C:\no\t.csv,D:\r", r"C:\\no"),
    ):
        with pytest.raises(UsageError, match=complaint):
            parse_arm(value)

    backtest = Backtest("x", "x", None, np.datetime64("2024-05-10"), np.datetime64("2024-06-10"), 1.0)
    with pytest.raises(DataError, match="did not go through the proxy"):
        as_arm(backtest, "agent", "blinded", 0, server.out)
    ask(server, "NVDA", **{"X-Ktdfin-Date": "2023-01-05"})
    with pytest.raises(DataError, match="this run's own recording"):
        as_arm(backtest, "agent", "blinded", 0, server.out)
    ask(server, "NVDA", **{"X-Ktdfin-Date": "2024-05-10"})
    arm = as_arm(backtest, "agent", "blinded", 2, server.out)
    assert (arm.agent, arm.arm.mask, arm.arm.seed, len(list(arm.passages()))) == ("agent", "blinded", 2, 4)
    with pytest.raises(UsageError, match="recorded with mask='blinded'"):
        as_arm(backtest, "agent", "bright", 0, server.out)
    with pytest.raises(DataError, match="no recording"):
        as_arm(backtest, "agent", "bright", 0, tmp_path)


def test_a_recording_is_whole_only_if_it_covers_the_trades_and_is_all_text(start, provider):
    provider.script = echo
    server = start(mask="bright")

    def arm(*days):
        fills = fill_table([{"time": day, "symbol": "NVDA", "quantity": 1, "price": 1} for day in days])
        backtest = Backtest("x", "x", None, np.datetime64("2024-05-10"), np.datetime64("2024-06-10"), 1.0, fills)
        return as_arm(backtest, "agent", "bright", 0, server.out)

    for text, day in (("a", "2024-05-10"), ("b", "2024-05-13"), ("c", "2024-05-10")):
        ask(server, text, **{"X-Ktdfin-Date": day})
    whole, partial = arm("2024-05-10", "2024-05-14"), arm("2024-05-10", "2024-06-03")
    assert whole.seen_in_full and "".join(each.text for each in whole.passages()) == "aaccbb"
    assert not partial.seen_in_full and "The first is 2024-06-03" in partial.assumptions[-1]
    HTTP.post(server.url + CHAT, json=user("x", web_search_options={}), headers={"X-Ktdfin-Date": "2024-05-10"})
    assert not arm("2024-05-10").seen_in_full


@pytest.mark.parametrize("level", ["blinded", "stock-blind", "date-blind"])
def test_a_recording_is_attacked_as_the_model_got_it(named, start, provider, level):
    provider.script = echo
    server, shown = start(mask=level), []
    ask(server, "Nvidia sells GPUs, and 贵州茅台 sells baijiu.", **{"X-Ktdfin-Date": "2024-05-13"})
    for prompt in ("On 2024-05-08 and 2024-03-01, NVDA sells GPUs.",) * 2 + ("Nothing of note.",):
        ask(server, prompt)
    server.__exit__(None)

    def knows_gpus(item):
        shown.append(item.text)
        return Guess(["Nvidia" if "GPUs" in item.text else "Apple"], "2024-05-13")

    [result] = probe(named, knows_gpus, recording=server.out).attackers
    assert (result.items, result.top1.hits) == (3, 2)
    assert all(any(text.startswith(body["messages"][0]["content"]) for body in provider.bodies) for text in shown)
    days = ("2024-05-13.", "2024-05-08.") if level == "stock-blind" else ("day_+1.", "day_-2.")
    assert {text.split()[-1] for text in shown} == set(days)
    assert probe(named, knows_gpus, recording=server.out, items=2).attackers[0].items == 2
    with pytest.raises(UsageError, match="not recorded text"):
        probe(named, recording=server.out)


@pytest.mark.parametrize("base_url", ["https://models.invalid/api/v3", "the upstream itself"])
def test_an_agent_with_a_url_of_its_own_is_masked_and_its_other_requests_pass(start, provider, base_url):
    provider.script = echo
    server = start()
    program = (
        "import sys, httpx;"
        "body = {'model': 'm', 'messages': [{'role': 'user', 'content': 'Buy NVDA?'}]};"
        "assert 'NVDA' in httpx.post(sys.argv[1] + '/chat/completions', json=body).text;"
        "assert httpx.post(sys.argv[2] + '/quotes', json={'symbol': 'NVDA'}).json() == {'close': 1}"
    )
    with ScriptedModel(lambda body: Raw(200, {"close": 1})) as vendor:
        url = base_url if "://" in base_url else provider.url
        assert server.run([sys.executable, "-c", program, url, vendor.url]) == 0
    [sent] = provider.bodies
    assert "NVDA" not in str(sent) and vendor.requests == [{"symbol": "NVDA"}]
