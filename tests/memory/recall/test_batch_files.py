"""The layouts here follow each provider's guide to its batch API."""

import json
import re

import pandas as pd
import pytest
from support.commands import command
from support.recall import CALLS, MARKET, WINDOW, oracle
from support.server import ScriptedModel

from ktdfin import Model, recall
from ktdfin.commands.recall import load_recall
from ktdfin.errors import DataError, UsageError
from ktdfin.market import simulate_market


def ask(out, market=MARKET, **options):
    return recall(market, out=out / "recall", progress=False, **{"window": WINDOW, "batch": 20} | options)


def answer(prompt):
    return oracle({"messages": [{"content": prompt}]})


def openai(line):
    assert (line["method"], line["url"], line["body"]["model"]) == ("POST", "/v1/chat/completions", "gpt-x")
    choice = {"message": {"role": "assistant", "content": oracle(line["body"])}, "finish_reason": "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    return {"id": "batch_req_1", "custom_id": line["custom_id"], "response": {"status_code": 200, "body": body}}


def anthropic(line):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", line["custom_id"]) and line["params"]["max_tokens"] > 0
    content = [{"type": "thinking", "thinking": '{"MARKET": 1}'}, {"type": "text", "text": oracle(line["params"])}]
    message = {"content": content, "stop_reason": "end_turn", "usage": {"input_tokens": 7, "output_tokens": 3}}
    return {"custom_id": line["custom_id"], "result": {"type": "succeeded", "message": message}}


def gemini(line):
    parts = [{"text": answer(line["request"]["contents"][0]["parts"][0]["text"])}]
    candidate = {"content": {"parts": parts, "role": "model"}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 7, "candidatesTokenCount": 3}
    return {"key": line["key"], "response": {"candidates": [candidate], "usageMetadata": usage}}


def run_batch(folder, provider, name="questions.jsonl"):
    lines = [provider(json.loads(line)) for line in (folder / name).read_text("utf-8").splitlines()]
    return lines[::-1]  # A batch's output comes in any order.


def saved(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")
    return path


@pytest.fixture(scope="module")
def by_api(tmp_path_factory):
    with ScriptedModel(oracle) as server:
        return ask(tmp_path_factory.mktemp("api"), model=Model("openai/m", server.url, price=(1.0, 1.0)))


@pytest.mark.parametrize(
    ("model", "provider"), [("openai/gpt-x", openai), ("anthropic/claude-x", anthropic), ("gemini/gemini-x", gemini)]
)
def test_a_batch_gives_what_calls_give(by_api, model, provider, tmp_path):
    assert ask(tmp_path, model=model, questions=tmp_path / "questions.jsonl").total.calls == CALLS
    result = ask(tmp_path, answers=saved(tmp_path / "output.jsonl", run_batch(tmp_path, provider)))
    assert result.to_frame().equals(by_api.to_frame()) and result.tests == by_api.tests
    assert result.model == model and result.answers.usage.input_tokens == 7 * CALLS
    assert load_recall(tmp_path / "recall").tests == by_api.tests


@pytest.mark.parametrize("name", ["filled.csv", "filled.xlsx"])
def test_a_table_is_filled_in_with_no_model(by_api, name, tmp_path):
    ask(tmp_path, questions=tmp_path / "questions.csv")
    table = pd.read_csv(tmp_path / "questions.csv")
    table["answer"] = table["prompt"].map(answer)
    (table.to_csv if name.endswith("csv") else table.to_excel)(tmp_path / name, index=False)
    result = ask(tmp_path, answers=tmp_path / name)
    assert result.tests == by_api.tests and result.model == "an unnamed model"
    with pytest.raises(UsageError, match="may hold answers"):
        ask(tmp_path, questions=tmp_path / "questions.csv")


def test_failed_requests_are_unanswered_and_are_written_again(by_api, tmp_path):
    ask(tmp_path, model="openai/gpt-x", questions=tmp_path / "questions.jsonl")
    lines = run_batch(tmp_path, openai)
    lines[2] |= {"response": None, "error": {"code": "batch_expired"}}
    lines[3]["response"] = {"status_code": 500, "body": {"error": {}}}
    partial = ask(tmp_path, answers=saved(tmp_path / "output.jsonl", lines))
    assert partial.notes[0].startswith(f"2 of the {CALLS} questions have no reply")
    assert ask(tmp_path, questions=tmp_path / "again.jsonl").total.calls == 2
    rest = saved(tmp_path / "rest.jsonl", run_batch(tmp_path, openai, "again.jsonl"))
    assert ask(tmp_path, answers=rest).tests == by_api.tests


def test_answers_still_count_after_the_data_were_updated(by_api, tmp_path):
    ask(tmp_path, model="openai/gpt-x", questions=tmp_path / "questions.jsonl")
    updated = simulate_market(members=40, start="2023-01-03", end="2024-11-29")
    output = saved(tmp_path / "output.jsonl", run_batch(tmp_path, openai))
    assert ask(tmp_path, updated, answers=output).tests == by_api.tests


def test_answers_to_other_questions_and_second_answers_are_refused(tmp_path):
    ask(tmp_path, model="openai/gpt-x", questions=tmp_path / "questions.jsonl")
    lines = run_batch(tmp_path, openai)
    output = saved(tmp_path / "output.jsonl", lines)
    with pytest.raises(DataError, match="to other questions"):
        ask(tmp_path / "elsewhere", answers=output, batch=14)
    with pytest.raises(DataError, match="holds no answers"):
        ask(tmp_path, answers=tmp_path / "questions.jsonl")
    (tmp_path / "renamed.csv").write_text("id,said\nq1,unknown\n")
    with pytest.raises(DataError, match="one headed answer"):
        ask(tmp_path, answers=tmp_path / "renamed.csv")
    other = {"id": lines[0]["custom_id"], "answer": "unknown"}
    with pytest.raises(DataError, match=f"second, different answer .* line {CALLS + 1}"):
        ask(tmp_path, answers=saved(tmp_path / "twice.jsonl", [*lines, other]))
    ask(tmp_path, answers=output)
    with pytest.raises(UsageError, match="already holds other answers to 1 "):
        ask(tmp_path, answers=saved(tmp_path / "other.jsonl", [other]))


def test_the_command_needs_a_model_or_a_file(tmp_path, capsys):
    options = ["recall", "--market", "simulated", "--quick", "--out", tmp_path / "recall"]
    assert command(*options) == 2
    assert command(*options, "--questions", tmp_path / "questions.csv") == 0
    assert "--answers" in capsys.readouterr().out and len(pd.read_csv(tmp_path / "questions.csv")) <= 60


def test_a_folder_that_stores_no_model_writes_no_batch(tmp_path):
    ask(tmp_path, questions=tmp_path / "questions.csv")
    assert '"unnamed"' in next(tmp_path.rglob("settings.json")).read_text("utf-8")
    with pytest.raises(UsageError, match="names its model"):
        ask(tmp_path, questions=tmp_path / "questions.jsonl")


@pytest.mark.parametrize(
    ("name", "effort", "sent"),
    [
        ("openai/gpt-5.4", "none", '"reasoning_effort": "none"'),
        ("anthropic/claude-sonnet-5-5", "low", '"output_config": {"effort": "low"}'),
        ("anthropic/claude-sonnet-5-5", None, '"max_tokens": 128000'),
        ("vertex_ai/gemini-2.5-flash", "none", '"generation_config": {"thinkingConfig": {"thinkingBudget": 0'),
    ],
)
def test_a_batch_reasons_as_a_call_would(name, effort, sent, tmp_path):
    ask(tmp_path, model=Model(name, effort=effort), questions=tmp_path / "questions.jsonl")
    assert all(sent in line for line in (tmp_path / "questions.jsonl").read_text("utf-8").splitlines())
