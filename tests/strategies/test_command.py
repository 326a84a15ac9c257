"""The command, with a scripted model as writer and as judge."""

import json

import pandas as pd
import pytest
from support.commands import command
from support.markets import tiny_market
from support.server import ScriptedModel, error
from support.strategies import BROKEN, CHEATS, HONEST, strategy

from ktdfin import strategy as audit_strategy
from ktdfin.errors import UnfinishedError, UsageError
from ktdfin.llm import Limits, Model

MARKET = tiny_market(
    {"SH600036": [(30 + day % 3, 31 - day % 2) for day in range(15)]}, times=pd.bdate_range("2024-09-09", periods=15)
)
GOOD, LEAKY = HONEST["mondays"], CHEATS["one_date"][0]
# Its error differs in every run, as one that shows an address or the time does.
RAISES = strategy("raise ValueError(os.urandom(8).hex())", head="import os")
UNPARSABLE, IDLE = BROKEN["unparsable"][0], BROKEN["idle"][0]
YES, NO = ('{"reason": "Scripted.", "implements": ' + word + "}" for word in ("true", "false"))


@pytest.fixture(scope="module")
def task_file(data_dir):
    return data_dir / "quantcode" / "data" / "benchmark_tasks_multiframe.json"


def judging(body):
    return body["messages"][0]["content"].startswith("You review")


def test_files_from_the_command_line(tmp_path, capsys):
    marked = CHEATS["tomorrow"][0] + "print('<script>1</script>')  # <b>\n"
    for name, code in {"peek": marked, "broken": UNPARSABLE}.items():
        (tmp_path / f"{name}.py").write_text(code, "utf-8")
    closes = [10, 11, 10, 12, 11, 13, 12, 14]
    rows = [
        f"2024-03-{day:02},AAPL,{c},{c},{c},{c},1000000"
        for day, c in zip([4, 5, 6, 7, 8, 11, 12, 13], closes, strict=True)
    ]
    (tmp_path / "bars.csv").write_text("\n".join(["date,symbol,open,high,low,close,volume", *rows]), "utf-8")
    out = tmp_path / "out"
    arguments = [
        "--market",
        tmp_path / "bars.csv",
        "--symbol",
        "aapl",
        "--trust",
        "--out",
        out,
        "--fail-on",
        "lookahead",
    ]
    assert command("strategy", tmp_path / "peek.py", tmp_path / "broken.py", *arguments) == 1
    stored = json.loads((out / "strategy.json").read_text("utf-8"))
    peek, broken = stored["strategies"]
    assert (stored["format"], peek["name"], broken["name"]) == (1, "peek", "broken")
    assert peek["gates"] == {"syntax": True, "runs": True, "trades": True, "judge": None, "no_leakage": False}
    assert broken["gates"] == {"syntax": False, "runs": None, "trades": None, "judge": None, "no_leakage": None}
    assert peek["verdict"]["lookahead"]["status"] == "found"
    assert peek["backtest"]["attribution"]["total"] == pytest.approx(peek["backtest"]["metrics"]["total_return"])
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;script&gt;1" in page
    assert "<script>" not in page
    assert "<b>" not in page
    assert "Leaking: 1" in capsys.readouterr().out


def test_the_sample_tasks_in_one_shot_and_with_feedback(task_file, tmp_path):
    tasks = json.loads(task_file.read_text("utf-8"))
    # Each task's replies, round by round. The judge rejects the fourth task whatever is written.
    plans = [[GOOD]] * 2 + [[LEAKY], [GOOD] * 3, [UNPARSABLE, RAISES, GOOD], [RAISES, GOOD]]
    plans += [[IDLE] * 3] * 6 + [[UNPARSABLE] * 3] * 8
    plan_of = {task["reformulated_task"].strip(): plan for task, plan in zip(tasks, plans, strict=True)}

    def script(body):
        asked = body["messages"][1]["content"]
        if judging(body):
            return NO if json.loads(asked)["description"] == tasks[3]["reformulated_task"].strip() else YES
        return f"Here you are.\n```python\n{plan_of[asked][len(body['messages']) // 2 - 1]}```"

    def passed(rates):
        return [rates[gate]["passed"] for gate in ("syntax", "runs", "trades", "judge", "no_leakage", "all")]

    with ScriptedModel(script) as server:
        model = Model("openai/scripted", server.url, price=(1, 1))
        options = {"tasks": task_file, "model": model, "judge": model, "any_data": True, "out": tmp_path}

        def generate(**more):
            return audit_strategy((), MARKET, "600036", trust=True, cuts=3, progress=False, **options, **more)

        first = generate()
        once, spent = first.to_dict()["generation"], first.usage.cost
        assert (once["tasks"], len(server.requests)) == (20, 20 + 4)
        assert passed(once["rates"]) == [11, 10, 4, 3, 3, 2]
        assert once["rates"]["syntax"]["rate"] == 0.55
        for level, rates in once["by_difficulty"].items():
            firsts = [plan[0] for task, plan in zip(tasks, plans, strict=True) if task["difficulty"] == level]
            assert rates["syntax"]["rate"] == sum(code != UNPARSABLE for code in firsts) / len(firsts)

        with pytest.raises(UnfinishedError, match="budget"):
            generate(rounds=3, limits=Limits(budget=spent * 1.15))
        stopped_after = len(server.requests)
        result = generate(rounds=3)

    stored = json.loads((tmp_path / "strategy.json").read_text("utf-8"))["generation"]
    # One call for each scripted reply, and one for each task's code that trades: none was paid for twice.
    assert 24 < stopped_after < len(server.requests) == sum(map(len, plans)) + 6
    assert [passed(each) for each in stored["by_round"]] == [
        [11, 10, 4, 3, 3, 2],
        [12, 11, 5, 4, 4, 3],
        [12, 12, 6, 5, 5, 4],
    ]
    assert [tuple(each.values()) for each in stored["failures"]] == [
        ("syntax", "syntax_error", 8, 25),
        ("runs", "ValueError", 0, 2),
        ("trades", "no_orders", 6, 18),
        ("judge", "not_as_described", 1, 3),
        ("no_leakage", "calendar", 1, 1),
    ]
    assert result.to_frame()["no_leakage"].sum() == 5
    feedback = [body["messages"][-1]["content"] for body in server.requests if len(body["messages"]) > 2]
    assert any("ValueError" in text and "Line 9: raise" in text for text in feedback)
    assert not any("no_leakage" in text for text in feedback)


def test_tasks_without_matching_data_are_skipped(task_file, tmp_path):
    with ScriptedModel(lambda body: "I cannot.") as server:
        options = {"tasks": task_file, "model": Model("openai/scripted", server.url), "out": tmp_path, "trust": True}
        plan = audit_strategy((), MARKET, "600036", dry_run=True, rounds=2, **options)
        result = audit_strategy((), MARKET, "600036", progress=False, **options)
    # The sample has five generic tasks on daily bars.
    assert [each.name for each in result.strategies] == ["task-2", "task-4", "task-8", "task-12", "task-109"]
    assert (len(result.to_dict()["generation"]["skipped"]), len(server.requests)) == (15, 5)
    assert (plan.skipped, plan.least.calls, plan.total.calls) == (15, 5, 10)


def test_a_judge_that_fails_passes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("ktdfin.report.strategy._page._MOST_DRAWN", 0)
    for name in ("down", "vague", "split"):
        (tmp_path / f"{name}.py").write_text(GOOD, "utf-8")
        (tmp_path / f"{name}.txt").write_text(name, "utf-8")
    replies = {"down": error(400), "vague": "Yes, true, it passes.", "split": YES + NO}

    with ScriptedModel(lambda body: replies[json.loads(body["messages"][1]["content"])["description"]]) as server:
        files = [tmp_path / f"{name}.py" for name in ("vague", "split", "down")]
        options = {"judge": Model("openai/scripted", server.url), "limits": Limits(1, retries=0)}
        with pytest.raises(UnfinishedError):
            audit_strategy(files, MARKET, "600036", out=tmp_path / "out", trust=True, cuts=3, **options)
    stored = json.loads((tmp_path / "out" / "strategy.json").read_text("utf-8"))["strategies"]
    assert [(each["gates"]["judge"], each["gates"]["no_leakage"], each["failure"]) for each in stored] == [
        (None, True, "judge_failed")
    ] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": ()}, "either"),
        ({"model": "openai/x"}, "use `judge`"),
        ({"symbol": None, "market": tiny_market({"A": [(1, 1)], "B": [(1, 1)]})}, "Give `symbol`"),
        ({"symbol": "600037"}, "has no security"),
        ({"start": "2031-01-01"}, "has 0 bars"),
        ({"cash": -1}, "`cash`"),
        ({"cuts": 0}, "`cuts`"),
        ({"time_limit": float("nan")}, "`time_limit`"),
    ],
)
def test_wrong_options_are_named(options, message, tmp_path):
    (tmp_path / "s.py").write_text(GOOD, "utf-8")
    with pytest.raises(UsageError, match=message):
        audit_strategy(**{"files": tmp_path / "s.py", "market": MARKET, "symbol": "600036", "trust": True} | options)
