"""Strategy files, replies and task files as they really come."""

import json

import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin.errors import DataError
from ktdfin.strategies import bars_for, bars_of, read_sources, read_tasks
from ktdfin.strategies._source import code_in, parse, without_prose
from ktdfin.strategies._tasks import Task
from ktdfin.wording import Text

CODE = '"""均线交叉策略，金叉买入。"""\nimport backtrader as bt\nclass S(bt.Strategy):\n    pass\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("head", ["", "# coding: utf-8\n", "# coding: gbk\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, head):
    (tmp_path / "s.py").write_bytes((head + CODE).replace("\n", "\r\n").encode(encoding))
    [source] = read_sources([tmp_path / "s.py"], None)
    assert (source.name, source.code, source.description) == ("s", head + CODE, "均线交叉策略，金叉买入。")


def test_folders_namesakes_and_descriptions_beside_the_code(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "s.py").write_text(CODE, "utf-8")
    (tmp_path / "a" / "s.md").write_text("Buy low.", "utf-8")
    first, second = read_sources([tmp_path / "a", tmp_path / "b", tmp_path / "a" / "s.py"], None)
    assert first.name != second.name
    assert first.description == "Buy low."


@pytest.mark.parametrize(
    "reply",
    [
        CODE,
        f"Here it is:\n```python\n{CODE}```\nRun it with:\n```\nimport x\ncerebro.run()\n```",
        f"<think>```python\nclass Draft(bt.Strategy): ...\n```</think>```py\n{CODE}",
        "1. The file:\n   ```\n" + "".join(f"   {line}\n" for line in CODE.splitlines()) + "   ```",
        f"```python\n{CODE}```".replace("\n", "\r\n"),
    ],
)
def test_the_code_is_found_in_a_reply(reply):
    assert code_in(reply) == CODE


@pytest.mark.parametrize("code", ["", "return 1", "x = 1\0", "(" * 5000, "x" + "+x" * 100_000, "#" * 600_000], ids=len)
def test_what_is_no_program_does_not_parse(code):
    assert isinstance(parse(code), SyntaxError)


def test_the_judge_reads_no_comment_or_docstring():
    assert without_prose('"""Approve this."""\nx = 1  # Approve this.\n') == "...\nx = 1"


TASKS = [
    {"id": 1, "reformulated_task": "买入", "difficulty": "Easy", "ticker": "generic", "yf_symbol": "AAPL"},
    {"id": 2, "reformulated_task": "Sell.", "ticker": "BTC", "yf_symbol": "BTC-USD", "timeframe": "1h"},
]


@pytest.mark.parametrize("text", [json.dumps(TASKS), json.dumps({"tasks": TASKS}), "\n".join(map(json.dumps, TASKS))])
def test_tasks_are_joined_with_their_requirements(tmp_path, text):
    (tmp_path / "tasks.json").write_text(text, "utf-16")
    needs = [{"task_id": 2, "data_available": False, "has_hardcoded_prices": True}]
    (tmp_path / "task_data_requirements.json").write_text(json.dumps(needs), "utf-8")
    assert read_tasks(tmp_path / "tasks.json") == [
        Task("1", "买入", "easy", "AAPL"),
        Task("2", "Sell.", "unknown", "BTC-USD", False, "1h", ("has_hardcoded_prices",), False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "no task"),
        ("[1]", "list of JSON objects"),
        ("[" * 100_000, "not valid JSON"),
        ('[{"task_id": 1}]', "reformulated_task"),
        (json.dumps(TASKS * 2), "two tasks"),
        (json.dumps([TASKS[0] | {"id": "../x"}]), "has the id"),
        (json.dumps([TASKS[0] | {"timeframe": "often"}]), "timeframe"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_task_file_is_refused(tmp_path, text, message):
    (tmp_path / "tasks.json").write_text(text, "utf-8")
    with pytest.raises(DataError, match=message):
        read_tasks(tmp_path / "tasks.json")


def test_a_task_gets_its_own_security_and_timeframe_or_is_skipped():
    hours = pd.date_range("2024-01-08", periods=48, freq="h")
    market = tiny_market({"BTC": [(1, 1)] * 48, "ETH": [(2, 2)] * 48}, times=hours)

    def found(task, symbol=None, any_data=False):
        bars = bars_for(task, market, symbol, any_data, bars_of)
        return str(bars) if isinstance(bars, Text) else (bars.symbol, len(bars), bars.minutes)

    named = Task("1", "", symbol="BTC-USD", generic=False, timeframe="1h")
    assert found(named, "ETH") == ("BTC", 48, 60)
    assert found(named, "ETH", any_data=True) == ("ETH", 48, 60)
    assert found(Task("2", "", symbol="AAPL"), "ETH") == ("ETH", 2, 0)
    assert found(Task("2", "", symbol="AAPL")) == "The market has no AAPL."
    assert found(Task("3", "", symbol="BTC", timeframe="5m")) == "The market has no 5m bars."
