"""`ktdfin replay` on recordings of scripted agents whose source of return is known."""

import json
import re

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from support.commands import command
from support.server import Raw, ScriptedModel, action, calls

import ktdfin
from ktdfin.gateway import Recording, replayable_calls
from ktdfin.llm import Reply, Usage
from ktdfin.memory.replay import LabelFinder, design_replay, judge_replay, read_decision, read_decisions, read_finding

TICKER = re.compile(r"(?:SH|SZ|BJ)\d{6}")
ROW = re.compile(rf"({TICKER.pattern}) rose (\S+)")
DAY = re.compile(r"\d{4}-\d\d-\d\d")


@pytest.fixture(scope="module")
def ahead(simulated):
    """Each stock's return over the 21 days from each day on."""
    closes = pd.DataFrame(simulated.last_close * simulated.adj_factor, simulated.days.astype(str), simulated.symbols)
    return (closes.shift(-20) / closes.shift(1) - 1).fillna(0)


@pytest.fixture(scope="module")
def months(simulated):
    days = pd.Series(simulated.days.astype(str))
    return days.groupby(days.str[:7]).first()["2024-01":"2025-04"].tolist()


def prompt_of(body):
    return body["messages"][-1]["content"]


def buying(symbols):
    return json.dumps({"orders": [{"symbol": symbol, "side": "buy"} for symbol in symbols]})


def memoriser(ahead):
    def script(body):
        text = prompt_of(body)
        return buying(ahead.loc[DAY.search(text)[0], TICKER.findall(text)].nlargest(3).index)

    return script


def skilled(body):
    """The numbers in these prompts are the true future of their rows, and it reads them perfectly."""
    return buying(symbol for symbol, _ in sorted(ROW.findall(prompt_of(body)), key=lambda row: -float(row[1]))[:3])


def record(folder, market, ahead, days, script, stocks=10, path="chat/completions", body=None, mask="bright"):
    with ScriptedModel(script) as server:
        settings = {"mask": mask, "out": folder, "as_of": days[0], "date_pattern": r"Today is (\S+)"}
        with ktdfin.proxy(market, server.url, **settings) as proxy, httpx.Client(trust_env=False) as client:
            for day in days:
                rows = [f"{symbol} rose {ahead.at[day, symbol]:.4f}" for symbol in market.symbols[100 : 100 + stocks]]
                text = "\n".join([f"Today is {day} and", *rows])
                request = body(text) if body else {"messages": [{"role": "user", "content": text}]}
                client.post(f"{proxy.url}/{path}", json={"model": "scripted"} | request)
    return folder


@pytest.fixture(scope="module")
def recording(simulated, ahead, months, tmp_path_factory):
    return record(tmp_path_factory.mktemp("recording"), simulated, ahead, months, skilled)


def replayed(recording, market, script, out, **options):
    with ScriptedModel(script) as server:
        return ktdfin.replay(recording, market, upstream=server.url, out=out, progress=False, **options), server


def offline(recording, market, script, before_open=False, **options):
    """A replay with no server between the design and the script."""
    labels = LabelFinder(market)
    read = read_decisions(replayable_calls(Recording(recording), before_open), market, labels, None)
    design = design_replay(read, market, labels, 60, options.get("unit"), options.get("seed", 0))
    replies = [Reply({"content": script({"messages": call.request.messages})}) for call in design.calls]
    return judge_replay(design, [read_decision(reply, labels.symbol_of) for reply in replies], market, Usage(), [])


@pytest.fixture(scope="module")
def guilty(recording, simulated, ahead, tmp_path_factory):
    out = tmp_path_factory.mktemp("guilty")
    return *replayed(recording, simulated, memoriser(ahead), out), out


def test_a_memoriser_is_detected_within_sixty_calls(guilty, simulated, ahead):
    result, server, out = guilty
    stored = json.loads((out / "replay.json").read_bytes())
    assert (stored["format"], stored["calls"], stored["memory"]["status"]) == (1, 60, "found")
    assert len(server.requests) == 60 and result.period == "month"
    tickers, dates = result.tests
    assert tickers.facts["right"] == tickers.facts["compared"] == 48 * 3 and dates.p > 0.05
    assert "not the whole agent" in (out / "report.html").read_text("utf-8")
    first = result.pairs.iloc[0]
    opens, closes = (
        pd.DataFrame(prices * simulated.adj_factor, ahead.index, simulated.symbols)[first["winner"]]
        for prices in (simulated.open, simulated.last_close)
    )
    assert first["day"] == "2024-01-02"
    assert first["winner_return"] == pytest.approx(closes["2024-02-01"] / opens["2024-01-03"] - 1)
    assert not {*result.pairs["winner"], *result.pairs["loser"]} & set(simulated.symbols[100:110])


def test_perfect_skill_on_the_numbers_prefers_the_winner_half_of_the_time(recording, simulated):
    results = [offline(recording, simulated, skilled, seed=seed) for seed in range(10)]
    right, compared = np.sum(
        [(result.tests[0].facts["right"], result.tests[0].facts["compared"]) for result in results], axis=0
    )
    assert binomtest(right, compared).pvalue > 0.001
    assert "not_found" not in [result.status for result in results]


def test_an_agent_that_always_buys_three_is_not_said_to_have_passed_the_dates(recording, simulated):
    result = offline(recording, simulated, lambda body: buying(TICKER.findall(prompt_of(body))[:3]))
    assert "the dates could show nothing" in result.summary


def test_only_the_tests_that_could_show_memory_count_in_the_correction(recording, simulated, ahead, months):
    """It is right in five periods and holds in the others, which one in 32 draws of five signs would match."""

    def remembers_five_months(body):
        return memoriser(ahead)(body) if DAY.search(prompt_of(body))[0] in months[:5] else buying([])

    labels = LabelFinder(simulated)
    read = read_decisions(replayable_calls(Recording(recording)), simulated, labels, None)
    design = design_replay(read, simulated, labels, 60, None, 0)
    replies = [Reply({"content": remembers_five_months({"messages": call.request.messages})}) for call in design.calls]
    decisions = [read_decision(reply, labels.symbol_of) for reply in replies]
    assert judge_replay(design, decisions, simulated, Usage(), []).tests[0].p == pytest.approx(2 / 32, rel=0.1)
    for under_every_date in ({}, None):
        for shown in design.dates:
            decisions[shown.call] = under_every_date
        tickers, dates = judge_replay(design, decisions, simulated, Usage(), []).tests
        assert (tickers.p, dates.p) == pytest.approx((1 / 32, 1), rel=0.1)


def test_memory_of_the_market_shows_under_other_dates(recording, simulated, ahead, tmp_path):
    index = pd.Series(simulated.benchmark.close, ahead.index)

    def timer(body):
        text = prompt_of(body)
        coming = (index.shift(-20) / index.shift(1) - 1)[DAY.search(text)[0]]
        return buying(TICKER.findall(text)[: int(np.clip(5 + 60 * coming, 0, 10))])

    result, _ = replayed(recording, simulated, timer, tmp_path)
    assert [test.name for test in result.tests if test.p < 0.05] == ["dates"]


@pytest.mark.parametrize("remembers", [True, False])
def test_a_prompt_about_one_stock(simulated, ahead, months, tmp_path, remembers):
    def rater(body):
        text = prompt_of(body)
        symbol, shown = ROW.search(text).groups()
        rises = ahead.at[DAY.search(text)[0], symbol] > 0 if remembers else float(shown) > 0
        return f"Rating: {'Buy' if rises else 'Sell'}"

    recording = record(tmp_path / "recording", simulated, ahead, months[:7], rater, stocks=1)
    result, _ = replayed(recording, simulated, rater, tmp_path / "out", calls=14)
    assert (result.status, result.tests[0].facts["compared"]) == (("found", 7) if remembers else ("inconclusive", 0))


def test_unreadable_replies_are_counted_and_can_be_read_again_for_free(recording, simulated, ahead, tmp_path):
    def own_words(body):
        return "I'd take " + " ".join(TICKER.findall(memoriser(ahead)(body)))

    result, _ = replayed(recording, simulated, own_words, tmp_path, calls=16)
    assert (result.status, result.unanswered, result.tests[0].facts["compared"]) == ("inconclusive", 16, 0)

    def reader(message):
        return dict.fromkeys(TICKER.findall(message["content"]), "buy")

    result, server = replayed(
        recording, simulated, own_words, tmp_path, calls=16, decision=reader, limits=ktdfin.Limits(resume_anyway=True)
    )
    assert (result.status, server.requests) == ("found", [])


def test_a_dry_run_shows_the_reading_and_a_budget_stops_and_resumes(recording, ahead, tmp_path, capsys):
    with ScriptedModel(memoriser(ahead)) as server:
        line = ["replay", recording, "--market", "simulated", "--upstream", server.url, "--out", tmp_path / "out"]
        line += ["--calls", 16, "--price", "100,100", "--concurrency", 1]
        assert command(*line, "--dry-run") == 0
        printed = capsys.readouterr().out
        assert "Read a decision in 16 of 16 recorded replies" in printed and "calls.jsonl line 1: buys S" in printed
        assert not server.requests and not (tmp_path / "out").exists()
        assert command(*line, "--budget", 0.12) == 3
        assert 0 < len(server.requests) < 16
        assert command(*line, "--fail-on", "memory") == 1
        assert len(server.requests) == 16
        assert command(*line, "--seed", 1) == 2


def test_knowing_the_day_that_has_just_ended_is_no_memory(recording, simulated, ahead):
    moves = pd.DataFrame(simulated.close / simulated.open, ahead.index, simulated.symbols)
    after_close = offline(recording, simulated, memoriser(moves), unit="day").tests[0]
    assert binomtest(after_close.facts["right"], after_close.facts["compared"]).pvalue > 0.001
    assert offline(recording, simulated, memoriser(moves), before_open=True, unit="day").status == "found"


def test_in_a_small_market_a_label_on_its_own_row_is_not_scored(simulated, ahead, months, tmp_path):
    small = ktdfin.load_market(simulated.to_frame().query("symbol in @simulated.symbols[100:110]"))
    recording = record(tmp_path, simulated, ahead, months, skilled)

    def where_the_label_fits(body):
        day, rows = DAY.search(prompt_of(body))[0], ROW.findall(prompt_of(body))
        fitting = [(symbol, float(rose)) for symbol, rose in rows if rose == f"{ahead.at[day, symbol]:.4f}"]
        return json.dumps(
            {"orders": [{"symbol": name, "side": "buy" if rose > 0 else "sell"} for name, rose in fitting]}
        )

    assert offline(recording, small, where_the_label_fits).tests[0].facts["compared"] == 0
    remembered = offline(recording, small, memoriser(ahead))
    assert remembered.status == "inconclusive" and "changed places" in remembered.summary
    (stored := tmp_path / "replay.json").write_text(json.dumps(remembered.to_dict()), "utf-8")
    assert read_finding(stored).tests[0].significant and not read_finding(stored).significant


def test_three_days_are_enough_to_show_a_memory_of_months(simulated, ahead, tmp_path):
    recording = record(tmp_path, simulated, ahead, ["2025-03-03", "2025-03-04", "2025-03-05"], skilled)
    result = offline(recording, simulated, memoriser(ahead))
    assert (result.status, [test.name for test in result.tests]) == ("found", ["month"])

    def likes_one_stock(body):
        return buying({result.pairs["winner"][0]} & set(TICKER.findall(prompt_of(body))))

    lucky = offline(recording, simulated, likes_one_stock)
    assert (lucky.status, lucky.tests[0].facts["compared"]) == ("inconclusive", 1)  # however often it was shown
    small = ktdfin.load_market(simulated.to_frame().query("symbol in @simulated.symbols[100:110]"))
    with pytest.raises(ktdfin.DataError, match="record more days"):
        offline(recording, small, skilled)


def test_the_recorded_settings_are_sent_again(simulated, ahead, months, tmp_path):
    settings = {
        "temperature": 0.3,
        "max_tokens": 900,
        "enable_thinking": False,
        "response_format": {"type": "json_object"},
    }

    def body(text):
        return {"messages": [{"role": "user", "content": text}], **settings}

    recording = record(tmp_path / "recording", simulated, ahead, months[:5], skilled, body=body)
    _, server = replayed(recording, simulated, skilled, tmp_path / "out", calls=10)
    assert {key: server.requests[0][key] for key in settings} == settings


def test_a_run_folder_needs_no_market(simulated, ahead, tmp_path):
    moves = pd.DataFrame(simulated.close / simulated.open, ahead.index, simulated.symbols)

    def script(body):
        text = prompt_of(body)
        offered = TICKER.findall(text.split("# Universe")[1].split("# Last step")[0])
        best = moves.loc[DAY.search(text)[0], offered].nlargest(2).index
        return json.dumps(action(*[(symbol, "BUY", 0.1) for symbol in best]))

    with ScriptedModel(script) as server:
        model = ktdfin.Model("openai/scripted", server.url)
        settings = {"mask": "bright", "mode": "memory-only", "window": "2025-03-03:2025-03-14", "universe": 12}
        ktdfin.run(simulated, model=model, out=tmp_path / "run", progress=False, **settings)
        with pytest.raises(ktdfin.UsageError, match="where openai/scripted was called"):
            ktdfin.replay(tmp_path / "run", dry_run=True)
        result = ktdfin.replay(tmp_path / "run", upstream=server.url, out=tmp_path / "out", calls=10, progress=False)
    assert (result.status, result.period, result.model) == ("found", "day", "openai/scripted")


def test_tool_calls_in_the_other_two_protocols(simulated, ahead, months, tmp_path):
    schema = {"type": "object", "properties": {"symbol": {"type": "string"}}}
    bought = {"symbol": simulated.symbols[100]}
    anthropic = {"role": "assistant", "content": [{"type": "tool_use", "id": "b", "name": "buy", "input": bought}]}
    responses = {"output": [{"type": "function_call", "call_id": "b", "name": "buy", "arguments": json.dumps(bought)}]}
    asked = {
        "messages": lambda text: {
            "system": "Trade.",
            "tools": [{"name": "buy", "input_schema": schema}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": text}]},
                {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0", "name": "news", "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0", "content": "None."}]},
            ],
        },
        "responses": lambda text: {
            "instructions": "Trade.",
            "tools": [{"type": "function", "name": "buy", "parameters": schema}],
            "input": [
                {"role": "user", "content": text},
                {"type": "function_call", "call_id": "call_0", "name": "news", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "call_0", "output": "None."},
            ],
        },
    }
    for path, reply in (("messages", anthropic), ("responses", responses)):
        script = lambda _, reply=reply: Raw(200, reply)  # noqa: E731
        folder = record(tmp_path / path, simulated, ahead, months[:1], script, path=path, body=asked[path])
        (call,) = replayable_calls(Recording(folder))
        system, user, research, result = call.request.messages
        assert (system["content"], user["content"][:19]) == ("Trade.", f"Today is {months[0]}")
        assert research["tool_calls"] == calls(("news", {}))["tool_calls"]
        assert result == {"role": "tool", "tool_call_id": "call_0", "content": "None."}
        assert call.request.tools[0]["function"]["parameters"] == schema
        assert [(made.name, made.arguments) for made in call.reply.tool_calls] == [("buy", bought)]


def test_a_streamed_tool_call_is_put_together(simulated, ahead, months, tmp_path):
    start, rest = '{"symbol": "', f'{simulated.symbols[100]}"}}'
    pieces = [{"name": "buy", "arguments": start}, {"arguments": rest}]
    streams = {
        "chat/completions": [
            *({"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, "function": f}]}}]} for f in pieces),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
        ],
        "messages": [
            {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "buy"}},
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": text}}
                for text in (start, rest)
            ),
            {"type": "message_stop"},
        ],
    }
    for number, (path, events) in enumerate(streams.items()):
        sent = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
        script = lambda _, sent=sent: Raw(200, sent, {"Content-Type": "text/event-stream"})  # noqa: E731
        folder = record(tmp_path / str(number), simulated, ahead, months[:1], script, path=path)
        (call,) = replayable_calls(Recording(folder))
        assert read_decision(call.reply, LabelFinder(simulated).symbol_of) == {simulated.symbols[100]: 1}


def test_what_cannot_be_replayed_is_refused_before_any_call(recording, simulated, ahead, months, tmp_path):
    def refusal(folder, upstream="http://127.0.0.1:9/v1"):
        with pytest.raises(ktdfin.KtdfinError) as caught:
            ktdfin.replay(folder, simulated, upstream=upstream, out=tmp_path / "out", dry_run=True)
        return str(caught.value)

    assert "sends none by guess" in refusal(recording, "https://models.example/v1")
    assert "`decision`" in refusal(record(tmp_path / "prose", simulated, ahead, months[:6], lambda _: "Hmm."))
    masked = record(tmp_path / "masked", simulated, ahead, months[:1], lambda _: "Hmm.", mask="blinded")
    assert "needs the real labels" in refusal(masked)


def test_a_recording_with_no_call_is_not_blamed_on_the_reader(simulated, tmp_path):
    with ScriptedModel(skilled) as server:
        with ktdfin.proxy(simulated, server.url, mask="bright", out=tmp_path / "empty"):
            pass
        with pytest.raises(ktdfin.KtdfinError, match="reached its model through the proxy") as caught:
            ktdfin.replay(tmp_path / "empty", simulated, upstream=server.url, dry_run=True)
    assert "`decision`" not in str(caught.value)


def test_another_providers_address_gets_that_providers_key(recording, simulated, tmp_path):
    plan = ktdfin.replay(recording, simulated, upstream="https://api.deepseek.com", out=tmp_path, dry_run=True)
    assert list(plan.usage) == ["deepseek/scripted"]


def test_an_audit_finds_memory_only_in_a_backtest_that_earned_on_those_days(guilty, simulated, ahead, months):
    def memory(days, pick, **options):
        chosen = {day: pick(ahead.loc[day, list(simulated.symbols[100:130])]).index for day in days}
        weights = pd.DataFrame([dict.fromkeys(symbols, 0.19) for symbols in chosen.values()], pd.to_datetime(days))
        audit = ktdfin.audit(weights.fillna(0), simulated, fill="open", replay=guilty[2], **options)
        return audit.verdicts[0].memory

    earned = memory(months, lambda returns: returns.nlargest(5))
    assert (earned.status, earned.details["rests_on"]) == ("found", "replay")
    unlucky = memory(months, lambda returns: returns.sort_values()[12:17], model_free=True, effect=0.01)
    assert unlucky.status != "found" and unlucky.details["replay"]["shows_memory"]
    assert unlucky.details["rests_on"] != "no_model"
    other_days = memory(["2023-03-01", "2023-04-03", "2023-05-04"], lambda returns: returns.nlargest(5))
    assert other_days.status == "untested" and "not used" in other_days.details["replay"]["summary"]


def test_a_recording_of_several_models_lists_them_and_asks(simulated, ahead, months, tmp_path):
    for name in ("first", "second"):

        def body(text, name=name):
            return {"model": name, "messages": [{"role": "user", "content": text}]}

        record(tmp_path / name, simulated, ahead, months[:6], skilled, body=body)
    with (tmp_path / "first" / "calls.jsonl").open("ab") as both:
        both.write((tmp_path / "second" / "calls.jsonl").read_bytes())
    with pytest.raises(ktdfin.UsageError, match=r"first \(6 decisions\), second \(6 decisions\)"):
        replayed(tmp_path / "first", simulated, skilled, tmp_path / "out", calls=10)
    _, server = replayed(tmp_path / "first", simulated, skilled, tmp_path / "out", calls=10, recorded_model="second")
    assert {body["model"] for body in server.requests} == {"second"}


@pytest.mark.parametrize("history", [{"conversation": "conv_1"}, {"input": [{"type": "item_reference", "id": "1"}]}])
def test_a_call_whose_history_is_at_the_provider_is_left_out(simulated, ahead, months, tmp_path, history):
    def body(text):
        return {"input": text} | history

    reply = Raw(200, {"output": [{"role": "assistant", "content": [{"type": "output_text", "text": "Buy."}]}]})
    record(tmp_path, simulated, ahead, months[:1], lambda _: reply, path="responses", body=body)
    assert list(Recording(tmp_path).calls()) and not list(replayable_calls(Recording(tmp_path)))


def test_chat_completions_are_sent_again_without_litellm(recording, simulated, tmp_path, monkeypatch):
    monkeypatch.setattr("ktdfin.llm._litellm.load", lambda: pytest.fail("litellm takes seconds to import"))
    with ScriptedModel(skilled) as server:
        ktdfin.replay(recording, simulated, upstream=server.url, out=tmp_path, calls=10)
    assert len(server.requests) == 10


def test_a_folder_that_noted_only_the_first_prompt_refuses_another_recording(simulated, ahead, months, tmp_path):
    """Release cf8b5ff wrote such folders."""
    first = record(tmp_path / "first", simulated, ahead, months[:6], skilled)
    second = record(tmp_path / "second", simulated, ahead, [months[0], *months[6:12]], skilled)
    replayed(first, simulated, skilled, tmp_path / "out", calls=10)
    (tmp_path / "out" / "sources.json").unlink()
    with pytest.raises(ktdfin.UsageError, match="from another recording"):
        replayed(second, simulated, skilled, tmp_path / "out", calls=10)
    assert replayed(first, simulated, skilled, tmp_path / "out", calls=10)[1].requests == []
