import json
import re
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from support.commands import audit_json, command
from support.recall import CALLS, MARKET, WINDOW, oracle
from support.server import ScriptedModel, error

from ktdfin import recall
from ktdfin.__main__ import main
from ktdfin.commands.recall import load_recall
from ktdfin.errors import DataError, UnfinishedError, UsageError
from ktdfin.llm import Limits, Model


def ask(server, out, name="openai/<b>oracle", **options):
    model = Model(name, server.url, price=(1.0, 1.0))
    return recall(MARKET, model=model, out=out, progress=False, **{"window": WINDOW, "batch": 20} | options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("recall")
    with ScriptedModel(oracle) as server:
        return out, ask(server, out), server.requests


def test_an_oracle_is_caught_and_its_omissions_are_counted(finished):
    out, _, requests = finished
    stored = json.loads((out / "recall.json").read_bytes())
    assert (stored["format"], stored["calls"], stored["memory"]["status"]) == (1, CALLS, "found")
    assert len(requests) == CALLS
    assert (stored["asked"], stored["unanswered"], stored["unanswered_market"]) == (8 * 40, 8 * 2, 0)
    ics = {test["name"]: test["ic"] for test in stored["memory"]["tests"]}
    assert ics["history"] == pytest.approx(1) and len(stored["index"]) == 8 + 12
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;oracle" in page and "<b>" not in page and page.count("<svg") == 4


def test_prompts_hold_no_market_data(finished):
    for body in finished[2]:
        text = re.sub(r"\d{4}-\d\d(-\d\d)?|[A-Z]{2}\d{6}|SIM300", "", body["messages"][-1]["content"])
        assert set(re.findall(r"[\d.]*\d", text)) <= {"0", "50", "100"}


def test_a_moved_folder_is_scored_again_without_market_or_model(finished, tmp_path):
    out, result, _ = finished
    shutil.copytree(out, tmp_path / "moved")
    (tmp_path / "moved" / "recall.json").unlink()
    assert load_recall(tmp_path / "moved").to_dict() == result.to_dict()
    settings = tmp_path / "moved" / "settings.json"
    stored = json.loads(settings.read_bytes())
    for changed, message in (
        ({"format": 2}, "Upgrade"),
        ({"settings": {}}, "damaged"),
        ({"kind": "x"}, "not a recall"),
    ):
        settings.write_text(json.dumps(stored | changed), "utf-8")
        with pytest.raises(DataError, match=message):
            load_recall(settings.parent)


def test_a_budget_stops_it_and_the_same_call_resumes_without_paying_twice(finished, tmp_path):
    with ScriptedModel(oracle) as server:
        assert ask(server, tmp_path / "out", dry_run=True).total.calls == CALLS
        assert not server.requests and not (tmp_path / "out").exists()
        with pytest.raises(UnfinishedError, match="budget"):
            ask(server, tmp_path, limits=Limits(budget=0.003))
        assert 0 < len(server.answered) == CALLS - ask(server, tmp_path, dry_run=True).total.calls < CALLS
        with pytest.raises(DataError, match="lacks"):
            load_recall(tmp_path)
        with pytest.raises(UsageError, match="batch was 20, now 10"):
            ask(server, tmp_path, batch=10)
        assert ask(server, tmp_path).to_frame().equals(finished[1].to_frame())
        assert len(server.answered) == CALLS


def test_an_outage_is_not_scored_as_silence(tmp_path):
    with ScriptedModel(lambda _: error(503)) as server, pytest.raises(UnfinishedError):
        ask(server, tmp_path, limits=Limits(retries=0))
    assert not (tmp_path / "recall.json").exists()


@pytest.mark.parametrize("options", [{"batch": 0}, {"period": "year"}, {"effect": 10}, {"window": "W9"}])
def test_bad_options_are_refused_before_any_call(options, tmp_path):
    with ScriptedModel(oracle) as server, pytest.raises(UsageError):
        ask(server, tmp_path, **options)
    assert not server.requests


def test_a_run_folder_is_left_alone(tmp_path):
    (tmp_path / "market.parquet").write_bytes(b"theirs")
    with ScriptedModel(oracle) as server, pytest.raises(UsageError, match="not from a ktdfin recall"):
        ask(server, tmp_path)
    assert (tmp_path / "market.parquet").read_bytes() == b"theirs"


def test_the_command_reports_a_model_that_refuses(tmp_path, capsys):
    MARKET.to_frame().to_parquet(tmp_path / "bars.parquet")
    options = ["--market", str(tmp_path / "bars.parquet"), "--window", "2024-03-04:2024-03-15", "--out", str(tmp_path)]
    with ScriptedModel(lambda _: "I cannot say.") as server, pytest.raises(SystemExit) as stop:
        main(["recall", "--model", "openai/shy", "--api-base", server.url, "--fail-on", "memory", *options])
    assert stop.value.code == 0
    assert "memory inconclusive" in capsys.readouterr().out
    assert json.loads((tmp_path / "recall.json").read_bytes())["unanswered"] == 2 * 44


def scoring_by(scores_of):
    """A model that knows nothing. `scores_of` takes the tickers as the prompt lists them."""

    def reply(body):
        tickers = re.findall(r"^(\w\w\d{6}) ", body["messages"][-1]["content"], re.MULTILINE)
        return json.dumps(dict(sorted(zip(tickers, scores_of(tickers), strict=False))))

    return reply


@pytest.mark.parametrize(
    ("batch", "scores_of", "status"),
    [
        (20, lambda tickers: [max(80 - 10 * place, 0) for place in range(len(tickers))], "inconclusive"),
        (20, lambda tickers: [1, 0, *range(2, len(tickers))], "inconclusive"),
        (20, lambda _: [80, 70, 60, *[50] * 17], "inconclusive"),
        (20, lambda _: [100, 75, 50, 25, 0] * 4, "inconclusive"),
        (4, lambda _: [80, 70, 60, 50], "inconclusive"),
        (5, lambda tickers: [zlib.crc32(f"{each} {tickers}".encode()) % 100 for each in tickers], "not_found"),
    ],
    ids=["down to zero", "up, with a slip", "then flat", "again and again", "short lists", "guesses"],
)
def test_counting_down_the_list_is_no_pass(batch, scores_of, status, tmp_path):
    with ScriptedModel(scoring_by(scores_of)) as server:
        result = ask(server, tmp_path, batch=batch, effect=1.0)
    assert result.status == result.levels["stock"].status == status
    assert ("place in the list" in result.summary) == (status == "inconclusive")


def test_the_audit_command_takes_a_recall_folder(finished, tmp_path):
    """The oracle has recall, but a basket bought once does not follow it."""
    MARKET.to_frame().to_parquet(bars := tmp_path / "bars.parquet")
    pd.DataFrame(0.09, pd.Index(["2024-01-02"], name="date"), MARKET.symbols[:10]).to_csv(tmp_path / "weights.csv")
    arguments = ["audit", tmp_path / "weights.csv", "--market", bars, "--end", "2024-08-30", "--out", tmp_path / "out"]
    assert command(*arguments, "--recall", finished[0], "--fail-on", "memory") == 0
    memory = audit_json(tmp_path / "out")["verdicts"][0]["memory"]
    assert memory["status"] in ("not_found", "inconclusive") and memory["recall"]["status"] == "found"
    assert command(*arguments, "--recall", tmp_path) == 2


def test_a_universe_is_all_that_is_asked_about_and_scored(tmp_path):
    """The last of these stocks is no member for a part of the window."""
    always = MARKET.member.all(axis=0)
    listed = sorted([*np.array(MARKET.symbols)[always][:9], *np.array(MARKET.symbols)[~always][:1]])
    with ScriptedModel(oracle) as server:
        result = ask(server, tmp_path, universe=listed)
        with pytest.raises(UsageError, match="Give 5 or more"):
            ask(server, tmp_path / "few", universe=listed[:3])
    asked = [re.findall(r"^(\w\w\d{6}) ", body["messages"][-1]["content"], re.MULTILINE) for body in server.requests]
    assert [sorted(symbols) for symbols in asked if symbols] == [listed] * 8
    assert result.status == "found"
    assert load_recall(tmp_path).to_dict() == result.to_dict()
