"""A run that goes on as bars arrive."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.commands import audit_json, command
from support.server import ScriptedModel

import ktdfin
from ktdfin import DataError, Model, Order, UsageError
from ktdfin.market import cut, simulate_market
from ktdfin.runner import _follow


@pytest.fixture(scope="module")
def market():
    return simulate_market(3, 30, start="2024-06-03", end="2024-08-30")


@pytest.fixture
def evening(market, monkeypatch):
    """Sets the clock to some time of a day in Shanghai, and gives the bars up to that day."""

    def on(day, clock="20:00"):
        monkeypatch.setattr(_follow, "_now", lambda: np.datetime64(f"{day}T{clock}", "s") - np.timedelta64(8, "h"))
        return cut(market, range(np.searchsorted(market.days, np.datetime64(day), "right")))

    return on


def trades(result):
    return [each.backtest.to_frame().to_csv() for each in result.backtests]


def test_a_model_followed_from_today_is_free_of_memory_and_pays_once(market, evening, tmp_path):
    with ScriptedModel() as server:
        model = Model("openai/scripted", server.url)
        waiting = ktdfin.run(evening("2024-08-08"), model=model, follow=True, out=tmp_path)
        assert (waiting.time, len(waiting.to_frame()), waiting.forward) == ("2024-08-09", 2, True)
        for day in ("2024-08-08", "2024-08-09", "2024-08-10", "2024-08-12"):
            result = ktdfin.run(evening(day), model=model, follow=True, out=tmp_path)
        assert len(server.requests) == 2 * 3
        hindsight = ktdfin.run(market, model=model, window="2024-08-09:2024-08-12", twins=0, out=tmp_path / "hindsight")
    assert trades(result) == trades(hindsight)
    assert (result.verdicts[0].memory.status, hindsight.verdicts[0].memory.status) == ("not_found", "inconclusive")
    assert audit_json(tmp_path)["backtests"][0]["followed"] == [
        {"time": "2024-08-09T00:00:00", "decided": "2024-08-08T12:00:00+00:00", "free_of_memory": True},
        {"time": "2024-08-12T00:00:00", "decided": "2024-08-09T12:00:00+00:00", "free_of_memory": True},
    ]
    assert ktdfin.audit(tmp_path).to_dict() == result.to_dict()


class Counting:
    def __init__(self):
        self.days = 0

    def decide(self, view):
        self.days += 1
        return [Order(view.universe[self.days], "BUY", 0.05)]


def test_a_stored_run_is_extended_and_only_early_decisions_are_marked(market, evening, tmp_path):
    options = {"agent": Counting, "mask": "blinded", "out": tmp_path}
    ktdfin.run(evening("2024-08-06"), window="2024-08-05:2024-08-06", **options)
    ktdfin.run(evening("2024-08-07"), follow=True, **options)
    # The bar of a day that is still being traded is left for later, and decided after its open.
    ktdfin.run(evening("2024-08-12", "11:00"), follow=True, **options)
    result = ktdfin.run(evening("2024-08-12"), follow=True, **options)
    backtest = result.backtests[0].backtest
    assert backtest.steps["forward"].tolist() == [False, False, False, True, False, True]
    assert backtest.source_metrics["forward_after_open"] == 1
    assert result.verdicts[0].memory.status == "untested"
    whole = ktdfin.run(market, window="2024-08-05:2024-08-12", **options | {"out": tmp_path / "whole"})
    assert trades(result) == trades(whole)
    with pytest.raises(UsageError, match="follow was True"):
        ktdfin.run(evening("2024-08-12"), window="2024-08-05:2024-08-06", **options)


def test_revised_history_is_refused_and_the_folder_is_kept(evening, tmp_path):
    options = {"agent": "momentum", "window": "2024-08-05:2024-08-06", "follow": True, "out": tmp_path}
    ktdfin.run(evening("2024-08-06"), **options)
    before, newer = (tmp_path / "market.parquet").read_bytes(), evening("2024-08-08")
    closes = newer.close.copy()
    closes[-4, 2] += 0.01
    with pytest.raises(DataError, match=f"the close of {newer.symbols[2]} on 2024-08-05"):
        ktdfin.run(replace(newer, close=closes), **options)
    assert (tmp_path / "market.parquet").read_bytes() == before
    assert len(ktdfin.run(newer, **options).backtests[0].backtest.steps) == 4


def test_scores_may_grow_with_a_followed_run_and_their_look_ahead_is_untested(evening, tmp_path):
    for day in ("2024-08-06", "2024-08-08"):
        bars = evening(day)
        bars.to_frame().rename(columns={"volume": "score"})[["date", "symbol", "score"]].to_csv(
            tmp_path / "scores.csv", index=False
        )
        result = ktdfin.run(
            bars, scores=tmp_path / "scores.csv", window="2024-08-05:2024-08-06", follow=True, out=tmp_path / "out"
        )
    (examined,) = result.backtests
    assert (examined.backtest.arm.mask, len(examined.backtest.steps)) == ("bright", 4)
    assert result.verdicts[0].lookahead.status == "untested"


def test_the_command_follows_a_file_across_a_holiday(evening, tmp_path, capsys):
    path, out = tmp_path / "bars.parquet", tmp_path / "out"
    for day in ("2024-08-06", "2024-08-08"):
        bars = evening(day).to_frame()
        bars[bars["date"] != "2024-08-07"].to_parquet(path)
        assert command("run", "--market", path, "--agent", "momentum", "--follow", "--out", out) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Decided for 2024-08-07" in said
    assert "free of memory by construction" in said
    for backtest in audit_json(out)["backtests"]:
        assert [each["time"][:10] for each in backtest["followed"]] == ["2024-08-08"]
    assert {json.loads(each.read_bytes())["time"][:10] for each in out.glob("episodes/*.next.json")} == {"2024-08-09"}
