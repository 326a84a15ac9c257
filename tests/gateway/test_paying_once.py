"""Stored replies, the budget, and calls that hang or break off. The provider's own count is the measure."""

import itertools
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from gateway.traffic import CHAT, HTTP, ask, calls_in, says, user

from ktdfin import DataError, UnfinishedError, UsageError, proxy
from ktdfin.__main__ import main
from ktdfin.gateway import Recording, _proxy, _relay


def numbering():
    """Every reply is another, so a reply that comes twice was stored."""
    numbers = itertools.count(1)
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000}
    return lambda body: says(f"reply {next(numbers)} to {body['messages'][-1]['content']}") | {"usage": usage}


def chunk(text=None, finish=None):
    return {"choices": [{"index": 0, "delta": {"content": text} if text else {}, "finish_reason": finish}]}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("level", ["blinded", "bright"])
def test_a_restarted_agent_gets_each_reply_again_and_pays_for_the_rest(named, provider, tmp_path, level):
    provider.script = numbering()
    prompts = ["NVDA on 2024-05-10", "Vote", "Vote", "Vote", "ON on 2024-05-13"]
    with proxy(named, provider.url, mask=level, out=tmp_path) as server:
        before = [ask(server, prompt) for prompt in prompts[:3]]
    assert before == ["reply 1 to NVDA on 2024-05-10", "reply 2 to Vote", "reply 3 to Vote"]
    with (tmp_path / "calls.jsonl").open("a", encoding="utf-8") as file:
        file.write('{"time": "killed in the middle of a li')
    with proxy(named, provider.url, mask=level, out=tmp_path) as server:
        after = [ask(server, prompt) for prompt in prompts]
    assert after == [*before, "reply 4 to Vote", "reply 5 to ON on 2024-05-13"]
    assert (len(provider.bodies), len(calls_in(tmp_path)), server.usage.calls) == (5, 5, 5)
    assert "3 more got a reply" in server.summary()


def test_only_the_same_question_is_answered_from_the_recording(named, provider, tmp_path):
    provider.script = numbering()
    with proxy(named, provider.url, out=tmp_path) as server:
        HTTP.post(server.url + CHAT, json=user("x", user="first session"), headers={"X-Ktdfin-Date": "2024-05-10"})
        provider.script = lambda body: (500, {}, b"down")
        HTTP.post(server.url + CHAT, json=user("y"))
    provider.script = numbering()
    with proxy(named, provider.url, out=tmp_path) as server:
        for other in (user("x", temperature=1), user("x", model="another"), user("y")):
            assert HTTP.post(server.url + CHAT, json=other).is_success
        ask(server, "x", **{"X-Ktdfin-Date": "2024-05-13"})
        assert len(provider.bodies) == 6
        HTTP.post(server.url + CHAT, json=dict(reversed(user("x", user="second session").items())))
        assert len(provider.bodies) == 6


def test_a_date_pattern_that_was_forgotten_costs_nothing(named, provider, tmp_path):
    provider.script = numbering()
    for pattern, date in ((None, None), (r"Today is (\S+)", "2024-05-10")):
        with proxy(named, provider.url, out=tmp_path, date_pattern=pattern) as server:
            ask(server, "Today is 2024-05-10")
        assert [call["date"] for _, call in Recording(tmp_path).calls()] == [date]
    assert len(provider.bodies) == 1


def test_lines_without_a_digest_an_upstream_or_a_cost_are_reused_and_priced(provider, tmp_path):
    """Release 7f71cb4 wrote such lines. Each call costs 1,000 tokens at $100 and 1,000 at $900 a million."""
    provider.script = numbering()
    with proxy(None, provider.url, mask="bright", out=tmp_path) as server:
        ask(server, "x")
    (line,) = calls_in(tmp_path)
    for key in ("digest", "upstream", "cost"):
        del line[key]
    (tmp_path / "calls.jsonl").write_text(json.dumps(line) + "\n", "utf-8")
    with proxy(None, provider.url, mask="bright", out=tmp_path, price=(100, 900)) as server:
        assert ask(server, "x") == "reply 1 to x"
    assert (len(provider.bodies), server.usage.cost) == (1, pytest.approx(1.0))


def test_an_agent_that_starts_over_under_a_waiting_proxy(start, provider, monkeypatch, caplog):
    provider.script = numbering()
    server = start(date_pattern=r"Today is (\S+)")
    with monkeypatch.context() as patched:
        patched.setattr(_proxy.Proxy, "stopped", True)
        server.wait()
    days = ["Today is 2024-05-09", "Today is 2024-05-09", "Today is 2024-05-10", "Today is 2024-05-13"]
    first = [ask(server, day) for day in days[:3]]
    assert len(set(first)) == 3
    assert [ask(server, day) for day in days][:3] == first
    assert len(provider.bodies) == 4
    assert "went back to 2024-05-09" in caplog.text


def test_a_program_that_loops_over_its_dates_gets_new_replies_each_time(start, provider):
    provider.script = numbering()
    server = start(date_pattern=r"Today is (\S+)")
    assert len({ask(server, f"Today is 2024-05-{day}") for _ in range(3) for day in ("09", "10")}) == 6


def test_a_recording_that_names_its_upstream_only_in_its_calls_refuses_another(named, provider, tmp_path):
    """Release cf8b5ff wrote such recordings."""
    provider.script = numbering()
    with proxy(named, provider.url, out=tmp_path) as server:
        ask(server, "x")
    (tmp_path / "sources.json").unlink()
    moved = provider.url.replace("127.0.0.1", "localhost")
    with pytest.raises(UsageError, match=r"upstream was 127\.0\.0\.1"), proxy(named, moved, out=tmp_path):
        pass
    for anyway in (True, False):
        with proxy(named, moved, out=tmp_path, resume_anyway=anyway) as server:
            assert ask(server, "x") == "reply 1 to x"


def test_the_reply_to_a_prompt_that_leaked_is_never_handed_out_as_masked(named, provider, tmp_path):
    provider.script = numbering()
    with proxy(named, provider.url, out=tmp_path) as server:
        ask(server, "Team Green rose.")
    with proxy(named, provider.url, out=tmp_path, names={"ON": ["Phoenix Chips"]}, resume_anyway=True) as server:
        assert ask(server, "Team Green rose.") == "reply 1 to Team Green rose."
    with (
        pytest.raises(UsageError, match="line 1 showed the model 'Team Green'"),
        proxy(named, provider.url, out=tmp_path, names={"NVDA": ["Team Green"]}, resume_anyway=True),
    ):
        pass


def test_a_key_in_the_upstreams_url_is_lent_only_at_the_proxys_own_url(start, provider):
    provider.script = numbering()
    server = start(provider.url + "?key=url-key-123456")
    assert HTTP.post(f"http://127.0.0.1:{server.port}/v1{CHAT}", json=user("x")).status_code == 403
    assert ask(server, "x") == "reply 1 to x"
    assert provider.paths == ["/v1/chat/completions?key=url-key-123456"]


@pytest.mark.parametrize(
    "error",
    [
        {"choices": []},
        {"code": 1302, "msg": "rate limit"},
        {"choices": None},
        says(" "),
        {"content": [], "stop_reason": "end_turn"},
        [chunk(finish="stop"), "[DONE]"],
        {"choices": [{"finish_reason": "error"}]},
    ],
)
def test_an_error_under_the_status_200_or_an_empty_reply_is_asked_for_again(provider, tmp_path, error):
    provider.script = lambda body: error
    for _ in range(2):
        with proxy(None, provider.url, mask="bright", out=tmp_path) as server:
            HTTP.post(server.url + CHAT, json=user("x"))
    assert len(provider.bodies) == 2


@pytest.mark.parametrize("level", ["blinded", "bright"])
def test_streams_and_embeddings_are_stored_too(named, provider, tmp_path, level):
    def script(body):
        if "input" in body:
            return {"data": [{"embedding": [0.25]}]}
        return [*map(chunk, body["messages"][0]["content"]), chunk(finish="stop"), "[DONE]"]

    provider.script = script
    received = []
    for _ in range(2):
        with proxy(named, provider.url, mask=level, out=tmp_path) as server:
            stream = HTTP.post(server.url + CHAT, json=user("Buy NVDA", stream=True))
            vector = HTTP.post(server.url + "/embeddings", json={"input": "NVDA"})
        received.append((stream.headers["content-type"], stream.content, vector.json()))
    assert received[0] == received[1]
    assert len(provider.bodies) == 2
    assert calls_in(tmp_path)[0]["said"] == ["Buy NVDA"]


def test_a_stream_without_a_finish_is_incomplete_and_is_asked_for_again(named, provider, tmp_path):
    provider.script = lambda body: [chunk("Half")]
    for _ in range(2):
        with proxy(named, provider.url, out=tmp_path) as server:
            assert b"ended without a finish" in HTTP.post(server.url + CHAT, json=user("x", stream=True)).content
    assert [call["complete"] for call in calls_in(tmp_path)] == [False, False]
    assert "without a finish" in server.summary()


@pytest.mark.parametrize("streamed", [False, True])
def test_a_retry_waits_for_the_reply_that_the_agent_gave_up_on(start, provider, streamed):
    slow = threading.Event()
    reply = [chunk("Late"), chunk(finish="stop"), "[DONE]"] if streamed else says("Late")
    provider.script = lambda body: slow.wait(30) and reply
    server = start()
    for _ in range(2):
        with pytest.raises(httpx.ReadTimeout):
            HTTP.post(server.url + CHAT, json=user("x"), timeout=httpx.Timeout(10, read=0.3))
    threading.Timer(0.3, slow.set).start()
    assert b"Late" in HTTP.post(server.url + CHAT, json=user("x")).content
    assert len(provider.bodies) == 1


def test_a_call_that_hangs_is_sent_anew_and_recorded(named, provider, tmp_path, monkeypatch):
    monkeypatch.setattr(_proxy, "_GRACE", 0.2)
    monkeypatch.setattr(_relay, "_RETRIES_WAIT", 0.2)
    never = threading.Event()
    provider.script = lambda body: (len(provider.bodies) > 1 or never.wait(30)) and says("Now")
    with proxy(named, provider.url, out=tmp_path) as server:
        with pytest.raises(httpx.ReadTimeout):
            HTTP.post(server.url + CHAT, json=user("x"), timeout=httpx.Timeout(10, read=0.3))
        wait_until(lambda: provider.bodies)
        assert ask(server, "x") == "Now"
    never.set()
    assert [(call["status"], call.get("hung")) for call in calls_in(tmp_path)] == [(200, None), (504, True)]
    assert "1 hung" in server.summary()


def test_the_budget_covers_the_whole_recording(named, provider, tmp_path):
    """Each call costs 1,000 tokens at $100 and 1,000 at $900 a million, which is $1."""
    provider.script = numbering()
    statuses = []
    for budget in (2.5, 3.5):
        with (
            pytest.raises(UnfinishedError, match="budget"),
            proxy(named, provider.url, out=tmp_path, budget=budget, price=(100, 900)) as server,
        ):
            statuses.append([HTTP.post(server.url + CHAT, json=user(text)).status_code for text in "abcde"])
    assert statuses == [[200, 200, 402, 402, 402], [200, 200, 200, 402, 402]]
    assert (len(provider.bodies), server.usage.cost) == (3, pytest.approx(3.0))


def test_parallel_calls_overrun_the_budget_by_at_most_one(provider, tmp_path):
    """A reply costs $4: it is 50 tokens, and 3,950 of reasoning that only the total counts."""
    usage = {"prompt_tokens": 20, "completion_tokens": 50, "total_tokens": 4020}
    provider.script = lambda body: time.sleep(0.1) or says("Long") | {"usage": usage}
    with (
        pytest.raises(UnfinishedError, match="budget"),
        proxy(None, provider.url, mask="bright", out=tmp_path, budget=10, price=(0, 1000)) as server,
        ThreadPoolExecutor(10) as pool,
    ):
        list(pool.map(lambda n: HTTP.post(server.url + CHAT, json=user(str(n), max_tokens=4000)), range(10)))
    assert server.usage.cost == pytest.approx(4 * len(provider.bodies))
    assert 8 <= server.usage.cost <= 12


def test_a_call_that_fails_gives_back_what_was_set_aside_for_it(provider, tmp_path):
    """The budget has room for one call of $1 at a time, so a reservation that was kept would block the next."""
    replies = iter([(500, {}, b"down"), (429, {}, b"busy"), says("Now")])
    provider.script = lambda body: next(replies)
    with proxy(None, provider.url, mask="bright", out=tmp_path, budget=1.5, price=(0, 1000)) as server:
        answers = [HTTP.post(server.url + CHAT, json=user("x", max_tokens=1000), timeout=10) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [500, 429, 200]


def test_each_of_several_replies_to_one_request_counts_against_the_budget(provider, tmp_path):
    with (
        pytest.raises(UnfinishedError, match=r"may cost \$3\.0000"),
        proxy(None, provider.url, mask="bright", out=tmp_path, budget=2.5, price=(0, 1000)) as server,
    ):
        HTTP.post(server.url + CHAT, json=user("x", max_tokens=1000, n=3))
    assert provider.bodies == []


def test_a_budget_without_a_price_sends_nothing(named, provider, tmp_path):
    with (
        pytest.raises(UsageError, match="needs the price"),
        proxy(named, provider.url, out=tmp_path, budget=1) as server,
    ):
        HTTP.post(server.url + CHAT, json=user("x", model="no-such-model"))
    assert provider.bodies == []


STUBBORN = """
import json, os, sys, urllib.request
for day in range(5):
    body = json.dumps({"messages": [{"role": "user", "content": f"Step {day}"}]}).encode()
    try:
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    except OSError:
        pass  # It holds.
open(sys.argv[1], "w").close()
"""


def test_an_agent_is_stopped_at_the_budget_before_it_takes_errors_for_decisions(provider, tmp_path, capsys):
    provider.script = numbering()
    trades = tmp_path / "trades.csv"
    launcher = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    command = ["--", *launcher, sys.executable, "-c", STUBBORN, str(trades)]
    options = ["proxy", "--mask", "bright", "--upstream", provider.url, "--price", "100,900", "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="3"):
        main([*options, "--budget", "2.5", *command])
    assert not trades.exists()
    assert "2 calls, 2,000 tokens in and 2,000 out, $2.00" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="0"):
        main([*options, "--budget", "9", *command])
    assert trades.exists()
    assert len(provider.bodies) == len({json.dumps(body) for body in provider.bodies}) == 5


def test_the_running_count(start, provider, monkeypatch, capsys):
    monkeypatch.setattr(_proxy, "_COUNT_EVERY", 0.02)
    provider.script = lambda body: says("x") | {"usage": {"prompt_tokens": 7, "completion_tokens": 3, "cost": 0.25}}
    ask(start(), "x")
    wait_until(lambda: "1 calls, 7 tokens in and 3 out, $0.2500" in capsys.readouterr().err)


def test_a_request_for_another_host_is_refused(start, provider):
    reply = HTTP.get(start().url + "/models", headers={"Host": "page.invalid"})
    assert (reply.status_code, provider.paths) == (421, [])


def test_a_recording_that_lost_its_key_draws_no_new_labels(named, provider, tmp_path):
    provider.script = numbering()
    with proxy(named, provider.url, out=tmp_path) as server:
        ask(server, "NVDA")
    (tmp_path / "key.json").unlink()
    with pytest.raises(DataError, match=r"key\.json is missing"), proxy(named, provider.url, out=tmp_path):
        pass


def test_a_server_that_cuts_the_prompt_stops_the_proxy_and_its_reply_is_not_reused(provider, tmp_path):
    provider.script = lambda body: says("Half.") | {"usage": {"prompt_tokens": 4096}}
    with (
        pytest.raises(UsageError, match="read only 4,096 tokens"),
        proxy(None, provider.url, mask="bright", out=tmp_path) as server,
    ):
        ask(server, " word" * 8540)
    provider.script = lambda body: says("Whole.") | {"usage": {"prompt_tokens": 8540}}
    with proxy(None, provider.url, mask="bright", out=tmp_path) as server:
        assert ask(server, " word" * 8540) == "Whole."
