import asyncio
import itertools
import os
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.server import Broken, Completion, Raw, ScriptedModel, error

from ktdfin import Limits, Model, UnfinishedError, UsageError
from ktdfin.llm import (
    AgentsModel,
    ContextFull,
    Prompt,
    Reply,
    Request,
    Session,
    _litellm,
    _provider,
    call_notes,
    count_tokens,
    log_path,
    open_session,
    plan_calls,
    read_calls,
    usage_in,
)
from ktdfin.llm._direct import DirectCalls


def prompts_to(server, count, price=None):
    model = Model("openai/scripted", server.url, price=price)
    requests = [Request([{"role": "user", "content": f"question {job}"}]) for job in range(count)]
    return [Prompt(model, request, str(job), "0", reply_tokens=50) for job, request in enumerate(requests)]


def ask_all(server, folder, jobs=1, price=None, **limits):
    session = Session(folder, Limits(**{"backoff": 0.001} | limits))
    return {job: reply.text for job, reply in enumerate(session.ask_all("test", prompts_to(server, jobs, price)))}


def in_turn(*replies):
    queue = iter(replies)
    return ScriptedModel(lambda _: reply() if callable(reply := next(queue)) else reply)


def test_every_transient_failure_is_retried_and_recorded(tmp_path):
    empty, null, page = Raw(200, {"choices": []}), Raw(200, {"choices": None}), Raw(200, b"<html>busy</html>")
    failures = [
        error(429),
        error(500),
        error(503),
        error(408),
        error(529),
        empty,
        null,
        page,
        "",
        lambda: time.sleep(2),
    ]
    with in_turn("warm") as server:
        ask_all(server, tmp_path / "warm")
    with in_turn(*failures, "at last") as server:
        assert ask_all(server, tmp_path, retries=10, timeout=1, backoff=1e-5) == {0: "at last"}
    assert len(server.requests) == len(list(read_calls(log_path(tmp_path, "0")))) == 11


def test_a_stored_reply_is_not_asked_for_again(tmp_path):
    with in_turn("first \ud83d", "second") as server:
        assert ask_all(server, tmp_path) == ask_all(server, tmp_path)
    assert len(server.requests) == 1


def test_retry_after_and_the_rate_limit_are_respected(tmp_path):
    arrivals = []

    def script(_):
        arrivals.append(time.monotonic())
        return error(429, retry_after="0.4") if len(arrivals) == 1 else "fine"

    with ScriptedModel(script) as server:
        ask_all(server, tmp_path / "retry")
        start = time.monotonic()
        ask_all(server, tmp_path / "rate", jobs=4, rate=600)
    assert arrivals[1] - arrivals[0] >= 0.4
    assert arrivals[-1] - start >= 0.3


def test_calls_overlap_up_to_the_concurrency(tmp_path):
    together, running, peaks = threading.Barrier(3, timeout=20), [], []

    def script(_):
        running.append(1)
        together.wait()
        peaks.append(len(running))
        running.pop()
        return "fine"

    with ScriptedModel(script) as server:
        assert len(ask_all(server, tmp_path, jobs=9, concurrency=3)) == 9
    assert max(peaks) == 3


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_wrong_key_or_name_fails_at_once_and_the_key_is_stored_nowhere(tmp_path, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", "very-secret-key-123")
    with ScriptedModel(lambda _: error(status, "Bad key very-secret-key-123")) as server:
        with pytest.raises(UsageError, match="cannot be called") as caught:
            ask_all(server, tmp_path, jobs=50, concurrency=1)
        assert len(server.requests) == 1
    assert "very-secret" not in str(caught.value) + log_path(tmp_path, "0").read_text("utf-8")


def test_an_outage_stops_everything_and_one_bad_request_only_its_job(tmp_path):
    with ScriptedModel(lambda _: error(503)) as server, pytest.raises(UnfinishedError, match="same command"):
        ask_all(server, tmp_path, jobs=50, concurrency=1, retries=2)
    assert len(server.requests) == 3
    with ScriptedModel(lambda body: error(400, "filtered") if "question 3" in str(body) else "fine") as server:
        with pytest.raises(UnfinishedError, match="filtered"):
            ask_all(server, tmp_path, jobs=8, concurrency=1)
        assert usage_in(tmp_path).calls == 7


def test_an_empty_account_is_not_retried(tmp_path):
    with in_turn(error(429, "insufficient_quota")) as server, pytest.raises(UnfinishedError):
        ask_all(server, tmp_path)
    assert len(server.requests) == 1


def test_the_budget_counts_earlier_attempts_and_is_never_passed(tmp_path):
    # Every reply has 50 tokens, which at this price is one dollar.
    with ScriptedModel(lambda _: "fine") as server:
        for budget in (12.5, 25):
            with pytest.raises(UnfinishedError, match=r"higher Limits\(budget="):
                ask_all(server, tmp_path, jobs=40, price=(0, 20_000), budget=budget)
            assert usage_in(tmp_path).cost == len(server.requests) == int(budget)
        with pytest.raises(UsageError, match="price="):
            ask_all(server, tmp_path / "unpriced", budget=1)


def test_a_refused_temperature_is_dropped_once_and_the_record_says_so(tmp_path):
    with ScriptedModel(lambda body: error(400, "temperature must be 1") if "temperature" in body else "fine") as server:
        ask_all(server, tmp_path, jobs=3, concurrency=1)
    assert len(server.requests) == 4
    assert ["temperature" in call.sent for call in read_calls(log_path(tmp_path, "0"))] == [True, False]


def test_it_works_inside_a_running_event_loop(tmp_path):
    async def notebook_cell():
        with in_turn("fine") as server:
            return ask_all(server, tmp_path)

    assert asyncio.run(notebook_cell()) == {0: "fine"}


def test_a_folder_with_paid_replies_refuses_other_settings(tmp_path):
    with open_session(tmp_path, "probe", {"items": 1}):
        pass
    with open_session(tmp_path, "probe", {"items": 2}) as session, in_turn("fine") as server:
        session.ask_all("test", prompts_to(server, 1))
    with pytest.raises(UsageError, match="items was 2, now 3"), open_session(tmp_path, "probe", {"items": 3}):
        pass


def test_a_plan_counts_the_calls_that_the_session_then_makes(tmp_path):
    with ScriptedModel(lambda _: "fine") as server:
        prompts = prompts_to(server, 5, price=(0, 20_000))  # a dollar for each reply of 50 tokens
        assert plan_calls(tmp_path, prompts, "5 questions", "50 tokens").total.cost == 5
        assert not list(tmp_path.iterdir())
        Session(tmp_path).ask_all("test", prompts[:2])
        left = plan_calls(tmp_path, prompts, "5 questions", "50 tokens").total
        session = Session(tmp_path)
        session.ask_all("test", prompts)
    assert (left.calls, left.cost) == (3, 3)
    assert session.usage.cost == len(server.requests) == 5


def test_a_prompt_that_is_too_long_is_unanswered_or_stops_all(tmp_path):
    with ScriptedModel(
        lambda body: error(400, "prompt is too long") if "question 1" in str(body) else "fine"
    ) as server:
        replies = Session(tmp_path).ask_all("test", prompts_to(server, 3))
        assert [reply and reply.text for reply in replies] == ["fine", None, "fine"]
        with pytest.raises(ContextFull):
            Session(tmp_path).ask_all("test", prompts_to(server, 3), skip_too_long=False)


def test_a_reply_from_elsewhere_is_found_later_and_costs_nothing(tmp_path):
    with ScriptedModel(lambda _: "paid") as server:
        prompts = prompts_to(server, 3, price=(0, 20_000))
        given = [Reply({"role": "assistant", "content": text}, "stop") for text in ("batch", "", "again")]
        assert Session(tmp_path).store(zip([*prompts[:2], prompts[0]], given, strict=True)) == 1
        assert [reply.text for reply in Session(tmp_path).ask_all("test", prompts)] == ["batch", "paid", "paid"]
    assert usage_in(tmp_path).cost == len(server.requests) == 2


def attempt(reply, name="openai/scripted", request=None, kind=Model, **settings):
    """What one attempt makes of a provider's reply, and the request that was sent."""
    with ScriptedModel(lambda _: reply) as server:
        model = kind(name, server.url, **settings)
        direct = DirectCalls()
        request = request or Request([{"role": "user", "content": "question"}])

        async def send():
            try:
                return await _provider.send(model, request, _provider.options_for(model, request), 20, direct)
            finally:
                await direct.close()
                await _litellm.load().close_litellm_async_clients()

        return asyncio.run(send()), server.requests[0]


def gemini_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "34s"}]
    return {"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}


AT_NOON = {"Retry-After": "Fri, 01 Jan 2100 12:00:00 GMT"}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("openai/scripted", {}),
        ("deepseek/deepseek-flash", {}),
        ("gemini/gemini-2.5-flash", {}),
        ("deepseek/deepseek-flash", {"kind": AgentsModel, "direct": True}),
    ],
)
def test_each_providers_errors_are_understood_on_every_route(name, settings, monkeypatch):
    for provider in ("DEEPSEEK", "GEMINI"):
        monkeypatch.setenv(f"{provider}_API_KEY", "not-a-real-key")
    expected = [
        (error(400, "Content Exists Risk"), "filtered", 0),
        (Raw(400, {"error": {"code": "data_inspection_failed", "message": "No."}}), "filtered", 0),
        (error(400, "系统检测到输入或生成内容可能包含不安全或敏感内容"), "filtered", 0),
        (error(403, "Your input was flagged by moderation."), "filtered", 0),
        (error(400, "Range of input length should be [1, 30720]"), "too_long", 0),
        (error(400, "This model's maximum prompt length is 131072"), "too_long", 0),
        (error(400, "The prompt is longer than the maximum model length of 4096."), "too_long", 0),
        (error(400, "Prompt exceeds max length"), "too_long", 0),
        (error(503, "The moderation service is down."), "transient", 0),
        (error(403, "Country, region, or territory not supported"), "setup", 0),
        (error(429, "You exceeded your current quota, please check your plan."), "funds", 0),
        (Raw(429, gemini_quota("GenerateRequestsPerDayPerProjectPerModel")), "funds", 0),
        (Raw(429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")), "transient", 34),
        (Raw(429, [gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")]), "transient", 34),
        (Raw(429, {"error": {"code": "insufficient_quota", "message": "Allocated quota exceeded"}}), "transient", 0),
        (Raw(503, {}, AT_NOON), "transient", pytest.approx(4_102_488_000 - time.time(), abs=600)),
        (Broken("dropped"), "broken", 0),
        (Broken("half"), "broken", 0),
        (Raw(200, b'{"choices": [{"mess'), "broken", 0),
    ]
    failures = [attempt(reply, name, **settings)[0] for reply, _, _ in expected]
    assert [(failure.kind, failure.retry_after) for failure in failures] == [each[1:] for each in expected]


@pytest.mark.parametrize(
    ("name", "reply", "litellms_class", "kind"),
    [
        ("openai/scripted", error(400, "API key not valid. Please pass a valid API key."), "BadRequestError", "setup"),
        ("openrouter/a/b", error(404, "No endpoints found that support tool use."), "NotFoundError", "refused"),
        ("openai/scripted", error(500, "tools param requires --jinja flag"), "InternalServerError", "refused"),
        ("openrouter/a/b", error(400, "The maximum context length is 8192 tokens."), "BadRequestError", "too_long"),
        ("moonshot/kimi-k2.5", error(400, "Your request exceeded model token limit"), "BadRequestError", "too_long"),
    ],
)
def test_words_are_read_where_litellms_class_means_something_else(name, reply, litellms_class, kind, monkeypatch):
    """Once litellm raises a class that tells one of these, its pattern can go."""
    for provider in ("OPENROUTER", "MOONSHOT"):
        monkeypatch.setenv(f"{provider}_API_KEY", "not-a-real-key")
    failure, _ = attempt(reply, name)
    assert failure.text.startswith(f"litellm.{litellms_class}")
    assert failure.kind == kind


@pytest.mark.parametrize(
    "name", ["moonshot/kimi-k2.5", "gemini/gemini-2.5-flash", "anthropic/claude-haiku-4-5", "nobody/nothing"]
)
def test_a_missing_key_or_an_unknown_provider_stops_before_anything_is_sent(name, tmp_path, monkeypatch):
    for variable in list(os.environ):
        if variable.endswith(("_API_KEY", "_AUTH_TOKEN")):
            monkeypatch.delenv(variable)
    with ScriptedModel(lambda _: "fine") as server, pytest.raises(UsageError, match="cannot be called"):
        prompt = prompts_to(server, 1)[0]._replace(model=Model(name, server.url))
        Session(tmp_path).ask_all("test", [prompt])
    assert server.requests == []


def ask_with_a_tool(server, folder, name):
    tool = {"type": "function", "function": {"name": "buy", "parameters": {"type": "object", "properties": {}}}}
    request = Request([{"role": "user", "content": "question"}], [tool], force="buy")
    Session(folder).ask_all("test", [Prompt(Model(name, server.url), request, "0", "0")])


def test_tools_that_litellm_rules_out_take_no_attempt_and_the_report_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("MOONSHOT_API_KEY", "not-a-real-key")
    name = "moonshot/kimi-thinking-preview"
    with ScriptedModel(lambda _: "fine") as server:
        ask_with_a_tool(server, tmp_path, name)
    assert len(list(read_calls(log_path(tmp_path, "0")))) == 1
    assert not {"tools", "tool_choice"} & server.requests[0].keys()
    assert "refused function calls" in " ".join(map(str, call_notes(tmp_path, Model(name))))


def test_the_option_in_an_errors_param_is_dropped_first(tmp_path):
    refusal = Raw(400, {"error": {"message": "Not with a tool_choice.", "param": "temperature"}})
    with ScriptedModel(lambda body: refusal if "temperature" in body else "fine") as server:
        ask_with_a_tool(server, tmp_path, "openai/scripted")
    assert [("temperature" in body, "tool_choice" in body) for body in server.requests] == [(True, True), (False, True)]


@pytest.mark.parametrize("finish", ["insufficient_system_resource", "ERROR"])
def test_a_reply_that_the_provider_gave_up_on_is_paid_for_and_asked_again(finish, tmp_path):
    with in_turn(Completion("SH600519: 7", finish), "SH600519: 70") as server:
        assert ask_all(server, tmp_path, price=(0, 20_000)) == {0: "SH600519: 70"}
    assert usage_in(tmp_path).cost == 2


def test_what_a_filter_interrupted_is_no_answer(tmp_path):
    with in_turn(Completion("SH600519: 7", "content_filter")) as server:
        assert ask_all(server, tmp_path) == {0: ""}


def test_the_timeout_fires_while_the_provider_sends_blank_lines(tmp_path):
    with in_turn(Broken("stalled")) as server, pytest.raises(UnfinishedError, match="if the model is slow"):
        ask_all(server, tmp_path, timeout=0.5, retries=0)


def test_the_default_retries_outlast_an_outage_of_three_minutes(tmp_path, monkeypatch):
    waits = []

    async def pause(_, seconds):
        waits.append(max(seconds, 0))

    monkeypatch.setattr("ktdfin.llm._client.Client._pause", pause)
    with ScriptedModel(lambda _: error(503) if sum(waits) < 180 else "fine") as server:
        assert Session(tmp_path).ask_all("test", prompts_to(server, 1))[0].text == "fine"
    with in_turn(error(429, retry_after="3600")) as server, pytest.raises(UnfinishedError, match="in 60 minutes"):
        ask_all(server, tmp_path / "later")


def test_a_prompt_that_is_always_rejected_can_be_skipped(tmp_path):
    def script(body):
        return {"question 1": error(400, "Code 7."), "question 2": ""}.get(body["messages"][0]["content"], "fine")

    with ScriptedModel(script) as server:
        with pytest.raises(UnfinishedError, match="skip_refused=True"):
            ask_all(server, tmp_path, jobs=3, concurrency=1, retries=1)
        for skip in (True, False):
            assert ask_all(server, tmp_path, jobs=3, retries=1, skip_refused=skip) == {0: "fine", 1: "", 2: ""}


def test_without_a_limit_on_replies_only_the_last_one_can_pass_the_budget(tmp_path):
    lengths = itertools.chain([50], itertools.repeat(500))
    with ScriptedModel(lambda _: Completion("fine", tokens=next(lengths))) as server, pytest.raises(UnfinishedError):
        ask_all(server, tmp_path, jobs=40, price=(0, 100), budget=0.05, concurrency=16)
    assert [tokens for _, tokens in server.billed] == [50, 500]


def test_the_effort_reaches_the_provider_in_its_own_terms(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "not-a-real-key")
    assert attempt("fine", effort="low")[1]["reasoning_effort"] == "low"
    assert attempt("fine", "deepseek/deepseek-flash", effort="none")[1]["thinking"] == {"type": "disabled"}
    assert "reasoning_effort" not in attempt("fine", "openai/gpt-4o", effort="low")[1]
    assert attempt("fine", "ollama_chat/qwen3", effort="max")[1]["think"] is True


def test_gemini_3_is_not_sent_a_temperature_of_0_and_cannot_stop_reasoning(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "not-a-real-key")
    name = "gemini/gemini-3.1-pro-preview"
    assert attempt("fine", name)[1].get("generationConfig", {}).get("temperature") != 0
    prompt = Prompt(Model(name, effort="none"), Request([{"role": "user", "content": "question"}]), "log", "0", 50)
    assert plan_calls(None, [prompt], "", "").total.output_tokens == 1050


def test_a_malformed_call_by_gemini_is_an_empty_reply_that_is_paid_for(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "not-a-real-key")
    malformed = Raw(200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}], "usageMetadata": {}})
    reply, _ = attempt(malformed, "gemini/gemini-2.5-flash", max_tokens=1000, price=(0, 1000))
    assert reply.empty and reply.usage.cost == 1


TOOL = {"type": "function", "function": {"name": "buy", "parameters": {"type": "object", "properties": {}}}}


def test_claude_caches_a_conversation_that_goes_on_and_gets_an_agents_own_settings(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
    settings = {"output_config": {"effort": "low"}, "stop_sequences": ["END"], "thinking": {"type": "disabled"}}
    messages = [{"role": "user", "content": "question"}]
    _, researching = attempt("fine", "anthropic/claude-haiku-4-5", Request(messages, [TOOL]))
    _, deciding = attempt("fine", "anthropic/claude-haiku-4-5", Request(messages, [TOOL], "buy", settings))
    assert researching["cache_control"] == {"type": "ephemeral"} and "cache_control" not in str(deciding)
    assert deciding.items() >= settings.items()


def test_tools_that_need_the_responses_api_are_sent_there_and_an_agents_are_never_dropped(tmp_path):
    refusal = error(400, "Function tools are not supported in /v1/chat/completions. Please use /v1/responses.")
    text = {"type": "output_text", "text": "fine", "annotations": []}
    message = {"type": "message", "id": "m", "status": "completed", "role": "assistant", "content": [text]}
    response = {"id": "r", "created_at": 0, "model": "scripted", "status": "completed", "output": [message]}
    request = Request([{"role": "user", "content": "question"}], [TOOL])
    with ScriptedModel(lambda body: Raw(200, response) if "input" in body else refusal) as server:
        prompt = Prompt(Model("openai/scripted", server.url), request, "0", "0")
        assert Session(tmp_path / "bridged").ask_all("test", [prompt])[0].text == "fine"
    with ScriptedModel(lambda body: error(400, "No tools.") if "tools" in body else "fine") as refusing:
        prompt = Prompt(AgentsModel("openai/scripted", refusing.url), request, "0", "0")
        with pytest.raises(UsageError, match="No tools"):
            Session(tmp_path / "kept").ask_all("test", [prompt])
    assert all(body["tools"] for body in server.requests + refusing.requests)


def counting(tokens):
    choice = {"message": {"role": "assistant", "content": "fine"}, "finish_reason": "stop"}
    return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 1}})


@pytest.mark.parametrize(
    ("words", "counts", "answered"),
    [
        ([8540], [4096], 0),
        ([8540], [2050], 0),
        ([5000], [4096], 0),
        ([3000, 3500], [4096, 4096], 1),  # as with a tokenizer that takes each digit apart
        ([4000, 4010, 5000], [4096, 4096, 4400], 3),
        ([8540], [10], 1),
        ([8540], [3000], 0),
        ([5900, 6000], [4030, 4096], 2),  # a thrifty count that is round by chance
    ],
)
def test_a_server_that_cuts_the_prompt_stops_the_job(tmp_path, words, counts, answered):
    with in_turn(*map(counting, counts)) as server:
        model = Model("openai/scripted", server.url)
        requests = [Request([{"role": "user", "content": " word" * count}]) for count in words]
        prompts = [Prompt(model, request, "0", str(key)) for key, request in enumerate(requests)]
        is_cut = answered < len(words)
        with pytest.raises(UsageError, match="OLLAMA_CONTEXT_LENGTH") if is_cut else nullcontext():
            Session(tmp_path, Limits(concurrency=1)).ask_all("test", prompts)
    assert sum(call.reply is not None for call in read_calls(log_path(tmp_path, "0"))) == answered


def test_the_count_of_tokens_is_near_that_of_openais_tokenizer():
    root = Path(__file__).parents[2]
    for path in ("README.md", "README.zh.md", "tests/releases/7f71cb4/bars.csv", "ktdfin/llm/_client.py"):
        text = (root / path).read_text("utf-8")
        exact = _litellm.load().token_counter(model="", text=text)
        assert count_tokens(Request([{"content": text}])) == pytest.approx(exact, rel=0.15)


@pytest.mark.parametrize("settings", [{}, {"kind": AgentsModel, "direct": True}])
@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 9.0, "completion_tokens": 1000.0},
        {"prompt_tokens": "9", "completion_tokens": "1000"},
        {"prompt_tokens": 9, "total_tokens": 1009},
        {"prompt_tokens": 9, "completion_tokens": -1},
        None,
    ],
)
def test_every_form_of_usage_is_charged_in_full(usage, settings):
    reply = counting(0)
    reply.body["usage"] = usage
    assert attempt(reply, max_tokens=1000, price=(0, 1000), **settings)[0].usage.cost == 1


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("openai/scripted", {}, "ignore the temperature"),
        ("openai/scripted", {"effort": "none"}, "ignored the effort none"),
        ("openai/scripted", {"max_tokens": 49}, "ignored the limit"),
        ("openai/gpt-4o", {"effort": "low"}, "refused the effort low"),
        ("moonshot/kimi-k2.5", {}, "refused a temperature"),  # which litellm drops without a word
    ],
)
def test_a_setting_that_took_no_effect_is_told_and_kept(name, settings, said, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MOONSHOT_API_KEY", "not-a-real-key")
    with in_turn({"role": "assistant", "content": "fine", "reasoning_content": "Let me see."}) as server:
        prompt = prompts_to(server, 1)[0]._replace(model=Model(name, server.url, **settings))
        Session(tmp_path, show_progress=True).ask_all("test", [prompt])
    assert capsys.readouterr().err.count(said) == 1
    assert said in " ".join(map(str, call_notes(tmp_path, prompt.model)))


def test_a_plan_warns_of_a_retired_model_first_and_counts_reasoning():
    def plan(name, **settings):
        prompt = Prompt(Model(name, **settings), Request([{"role": "user", "content": "question"}]), "log", "0", 50)
        return plan_calls(None, [prompt], "1 question", "50 tokens")

    assert str(plan("deepseek/deepseek-chat")).startswith(
        "litellm lists deepseek/deepseek-chat as retired on 2026-07-24"
    )
    current = "deepseek/deepseek-flash"
    assert not plan(current).warnings
    settings = [{"effort": "none"}, {"max_tokens": 300}, {"effort": "low"}, {}]
    assert [plan(current, **each).total.output_tokens for each in settings] == [50, 300, 1050, 2050]


@pytest.mark.parametrize("setting", [{"max_tokens": -5}, {"max_tokens": 0}, {"temperature": -1}, {"effort": "hard"}])
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(UsageError, match=next(iter(setting))):
        Model("openai/scripted", **setting)
