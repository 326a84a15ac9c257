import itertools
import json
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from support.commands import audit_json, command
from support.server import Completion, Raw, ScriptedModel, error, trader

import ktdfin
from ktdfin import Limits, Model, Order, UnfinishedError, UsageError
from ktdfin.agents._loading import BUILT_IN, LEARNERS
from ktdfin.llm import read_calls
from ktdfin.market import simulate_market

WEEK = "2024-09-23:2024-09-27"


@pytest.fixture(scope="module")
def small():
    return simulate_market(3, 40, start="2024-06-03", end="2024-10-31")


def trades(result):
    return [each.backtest.to_frame().to_csv() for each in result.backtests]


def test_the_whole_grid_over_a_failing_server_leaks_nothing(csi300, data_dir, tmp_path):
    faults, count = [error(429), error(504), Raw(200, {"choices": []}), "", "{not JSON"], itertools.count()

    def script(body):
        number = next(count)
        return faults[number // 9 % 5] if number % 9 == 4 else trader(body)

    with ScriptedModel(script) as server:
        model = ["--model", "openai/scripted", "--api-base", server.url]
        grid = ["--mask", "all", "--mode", "all", "--window", WEEK]
        assert command("run", "--market", data_dir / "csi300", *model, *grid, "--out", tmp_path) == 0
    backtests = audit_json(tmp_path)["backtests"]
    assert len(backtests) == 12
    for each in backtests:
        assert (each["metrics"]["parse_failure_rate"], each["attribution"]["other"]) == (0, 0)
        assert each["attribution"]["total"] == pytest.approx(each["metrics"]["total_return"], abs=1e-10)
        assert each["metrics"]["turnover"] > 0

    words = {word for each in csi300.securities for word in (each.name, each.name_en, each.industry) if word}
    identity = re.compile("|".join([r"S[HZ]\d{6}|\d{6}\.S[HZ]|CSI ?300|沪深", *map(re.escape, words)]), re.IGNORECASE)
    date = re.compile(r"20\d\d-\d\d|Sep|年")
    stored = {path.stem: list(read_calls(path)) for path in (tmp_path / "calls").iterdir()}
    assert sorted(json.dumps(call.request.messages[1]) for calls in stored.values() for call in calls) == sorted(
        json.dumps(body["messages"][1]) for body in server.requests
    )
    for name, calls in stored.items():
        text = json.dumps([calls[-1].request.messages, calls[-1].request.tools], ensure_ascii=False)
        level = name.partition("_")[0]
        assert bool(identity.search(text)) == (level in ("bright", "date-blind"))
        assert bool(date.search(text)) == (level in ("bright", "stock-blind"))


def test_after_a_kill_the_same_command_pays_only_for_calls_in_flight(small, tmp_path):
    small.to_frame().to_parquet(tmp_path / "bars.parquet")
    reached, killed = threading.Event(), threading.Event()

    def script(body):
        if len(server.requests) > 13 and not killed.is_set():
            reached.set()
            killed.wait(60)
        return trader(body)

    with ScriptedModel(script) as server:
        arguments = ["run", "--market", str(tmp_path / "bars.parquet"), "--model", "openai/scripted"]
        arguments += ["--api-base", server.url, "--mode", "open-research", "--window", WEEK, "--concurrency", "2"]
        arguments += ["--twins", "0"]
        with subprocess.Popen([sys.executable, "-m", "ktdfin", *arguments, "--out", tmp_path / "killed"]) as process:
            assert reached.wait(120)
            process.kill()
        killed.set()
        assert command(*arguments, "--out", tmp_path / "killed") == 0
        paid = len(server.requests)
        assert command(*arguments, "--out", tmp_path / "whole") == 0
    assert len(server.requests) - paid == 20
    assert 20 < paid <= 22
    assert audit_json(tmp_path / "killed") == audit_json(tmp_path / "whole")


def test_an_outage_is_no_hold_and_a_moved_folder_is_rescored_without_a_model(small, tmp_path):
    def run(server, out):
        model, limits = Model("openai/scripted", server.url), Limits(retries=1, backoff=0.001, resume_anyway=True)
        return ktdfin.run(small, model=model, window=WEEK, twins=0, limits=limits, out=tmp_path / out)

    with ScriptedModel(lambda body: error(503) if len(down.answered) >= 5 else trader(body)) as down:
        with pytest.raises(UnfinishedError):
            run(down, "paused")
        assert not (tmp_path / "paused" / "audit.json").exists()
    with ScriptedModel() as back:
        resumed = run(back, "paused")
        assert len(down.answered) + len(back.answered) == 10
        assert trades(resumed) == trades(run(back, "whole"))
    shutil.move(tmp_path / "paused", tmp_path / "moved")
    assert ktdfin.audit(tmp_path / "moved").to_dict() == resumed.to_dict()


def test_a_misspelt_model_does_not_spoil_the_folder(small, tmp_path):
    with ScriptedModel(
        lambda body: trader(body) if body["model"] == "right" else error(404, "No such model")
    ) as server:
        with pytest.raises(UsageError, match="No such model"):
            ktdfin.run(small, model=Model("openai/wrong", server.url), window=WEEK, twins=1, out=tmp_path)
        result = ktdfin.run(small, model=Model("openai/right", server.url), window=WEEK, twins=1, out=tmp_path)
    assert result.verdicts[0].agent == "openai/right"


def test_other_settings_or_data_are_refused_with_the_difference_named(small, tmp_path):
    first = {"market": small, "agent": "random", "window": WEEK, "mask": "bright", "out": tmp_path}
    before = trades(ktdfin.run(**first))
    changes = {
        "name was random, now momentum": {"agent": "momentum"},
        "masks was bright, now blinded": {"mask": "blinded"},
        "cash was not set, now 5000": {"cash": 5000, "extend": True},
        "seeds was 1, now 2.*extend=True": {"seeds": 2},
        "market data was": {"market": replace(small, volume=small.volume + 1)},
    }
    for complaint, change in changes.items():
        with pytest.raises(UsageError, match=complaint):
            ktdfin.run(**first | change)
    grown = trades(ktdfin.run(**first, seeds=2, extend=True))
    assert grown[0] == before[0] != grown[1]


def test_a_dry_run_counts_calls_and_writes_nothing(small, tmp_path):
    with ScriptedModel() as server:
        model = Model("openai/scripted", server.url, price=(2, 10))
        plan = ktdfin.run(small, model=model, window=WEEK, seeds=3, twins=2, dry_run=True, out=tmp_path / "new")
    assert (plan.episodes, plan.total.calls, server.requests) == (8, 40, [])
    assert plan.total.cost == pytest.approx((2 * plan.total.input_tokens + 10 * plan.total.output_tokens) / 1e6)
    assert not (tmp_path / "new").exists()


def test_a_dry_run_states_what_it_could_detect(small, tmp_path):
    options = {"agent": "random", "dry_run": True, "out": tmp_path}
    short, long = (ktdfin.run(small, window=f"{start}:2024-10-31", **options) for start in ("2024-09-23", "2024-07-01"))
    assert short.detectable > long.detectable > 0
    assert short.power < long.power and f"is about {long.power:.0%}" in str(long)
    assert ktdfin.run(small, mask="bright", **options).detectable is None


def test_the_help_names_every_built_in_agent(capsys):
    assert command("run", "--help") == 0
    assert {*BUILT_IN, *LEARNERS} <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


class Notetaker:
    def __init__(self):
        self.seen = set()

    def decide(self, view):
        self.seen.update(view.universe)
        assert len({label[:5] == "asset" for label in self.seen}) == 1, "labels came over from another episode"
        return [Order(view.universe[view.step], "BUY", 0.1)]


async def coroutine_agent(view):
    return [Order(view.universe[view.step], "BUY", 0.1)]


@pytest.mark.parametrize(
    "agent", [Notetaker(), lambda: Notetaker(), coroutine_agent, f"{__file__}:Notetaker"], ids=type
)
def test_ones_own_agent_starts_fresh_in_each_episode(small, tmp_path, agent):
    bright, blinded = trades(ktdfin.run(small, agent=agent, window=WEEK, twins=0, out=tmp_path))
    assert bright == blinded
    assert bright.count("\n") == 6


def test_a_toml_file_gives_the_options_and_flags_override_it(small, tmp_path):
    small.to_frame().to_parquet(tmp_path / "bars.parquet")
    settings = f"market = '{tmp_path / 'bars.parquet'}'\nagent = 'random'\nwindow = '{WEEK}'\n"
    (tmp_path / "run.toml").write_text(settings + "mask = ['blinded', 'date-blind']\nseeds = 5\n", "utf-8-sig")
    assert command("run", "--config", tmp_path / "run.toml", "--seeds", 1, "--out", tmp_path / "out") == 0
    assert [each["mask"] for each in audit_json(tmp_path / "out")["backtests"]] == ["date-blind", "blinded"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "either `--model NAME` or `--agent"),
        (["--agent", "oracle"], "Unknown agent 'oracle'"),
        (["--agent", "nowhere:Agent"], "Cannot import nowhere"),
        (["--agent", "memoriser:2"], "from 0 to 1"),
        (["--agent", "random", "--mask", "blind"], "Unknown mask 'blind'"),
        (["--agent", "random", "--mode", "research"], "Unknown mode"),
        (["--agent", "random", "--seeds", "0"], "`--seeds` is 0"),
        (["--agent", "random", "--fail-on", "alpha"], "--fail-on has 'alpha'"),
        (["--agent", "random", "--config", "missing.toml"], "Cannot read missing.toml"),
        (["--model", "openai/x", "--price", "3"], "--price"),
        (["--model", "no-such-provider-or-model", "--window", WEEK], "cannot be called"),
    ],
)
def test_a_mistake_gets_a_message_and_exit_code_2(tmp_path, capsys, arguments, complaint):
    assert command("run", "--market", "simulated", *arguments, "--out", tmp_path) == 2
    assert complaint in capsys.readouterr().err


def test_a_model_that_is_cut_off_whenever_it_decides_is_stopped_early(small, tmp_path):
    def script(body):
        return trader(body) if len(body["messages"]) == 2 else Completion('{"orders": [{"stock_id": "a', "length")

    with ScriptedModel(script) as server:
        options = {"model": Model("openai/scripted", server.url), "mode": "open-research", "mask": "bright"}
        for _ in range(2):
            with pytest.raises(UnfinishedError, match="No step has been decided"):
                ktdfin.run(small, **options, window="2024-09-02:2024-10-31", out=tmp_path)
    assert len(server.requests) == 3 * 5  # three steps, each with its research, a summons and three tries


def test_an_arm_that_is_filtered_settles_neither_memory_nor_skill(small, tmp_path):
    with ScriptedModel(lambda body: error(400, "Content Exists Risk")) as server:
        model = Model("openai/scripted", server.url)
        result = ktdfin.run(small, model=model, mask="blinded", window=WEEK, out=tmp_path)
    assert {result.verdicts[0].memory.status, result.verdicts[0].skill.status} <= {"inconclusive", "untested"}
    assert any("5 of 5 steps went unanswered" in doubt for doubt in result.backtests[0].doubts)
    assert result.backtests[0].metrics["abstention_rate"] == 0


@pytest.mark.parametrize("code", ["def agent(view): 1 / 0", "def agent(view): raise SystemExit(1)", "1 / 0"])
def test_an_agent_that_crashes_is_not_taken_for_a_finding(code, tmp_path, capsys):
    (tmp_path / "own.py").write_text(code, "utf-8")
    bars = Path(__file__).parents[1] / "releases" / "7f71cb4" / "bars.csv"
    agent = ["--agent", f"{tmp_path / 'own.py'}:agent", "--window", "2024-06-03:2024-06-07"]
    assert command("run", "--market", bars, *agent, "--out", tmp_path / "out") == 2
    assert ("sys.exit(1)" if "Exit" in code else 'own.py", line 1') in capsys.readouterr().err


class Picker:
    def __init__(self, places):
        self.places = places

    def decide(self, view):
        return [Order(view.universe[place], "BUY", 0.1) for place in self.places]


def test_an_agent_with_other_parameters_or_another_helper_is_not_resumed(small, tmp_path):
    options = {"window": WEEK, "mask": "bright", "progress": False}
    ktdfin.run(small, agent=Picker([0]), out=tmp_path / "object", **options)
    with pytest.raises(UsageError, match="agent's code and parameters"):
        ktdfin.run(small, agent=Picker([1]), out=tmp_path / "object", **options)

    (tmp_path / "agent.py").write_text("from its_rules import decide", "utf-8")
    (tmp_path / "its_rules.py").write_text("def decide(view): return []", "utf-8")
    ktdfin.run(small, agent=f"{tmp_path / 'agent.py'}:decide", out=tmp_path / "file", **options)
    (tmp_path / "its_rules.py").write_text("def decide(view): return ()", "utf-8")
    with pytest.raises(UsageError, match="agent's code and parameters"):
        ktdfin.run(small, agent=f"{tmp_path / 'agent.py'}:decide", out=tmp_path / "file", **options)
