"""The loop around a stand-in for TradingAgents."""

import json
import os
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from support.commands import command
from support.server import ScriptedModel
from support.trading_agents import check_out

import ktdfin
from ktdfin.errors import UnfinishedError, UsageError


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    check_out(tmp_path, monkeypatch)
    return tmp_path


def test_it_sees_shuffled_bars_up_to_each_day_resumes_and_is_one_backtest(simulated, checkout, monkeypatch):
    always = simulated.member.all(axis=0) & simulated.traded.all(axis=0)
    symbols = [symbol for symbol in np.array(simulated.symbols)[always] if symbol.startswith("SH")][:2]
    shuffled = ktdfin.shuffle(simulated, window="2024-06-03:2024-06-21", universe=symbols)
    options = {"python": sys.executable, "out": checkout / "run"}
    monkeypatch.setenv("CRASH_ON", "2024-06-10")
    with pytest.raises(UnfinishedError, match="same command"):
        ktdfin.trading_agents(shuffled, **options)
    monkeypatch.delenv("CRASH_ON")
    planned = ktdfin.trading_agents(shuffled, **options)

    asked = [json.loads(line) for line in (checkout / "asked.jsonl").read_bytes().splitlines()]
    assert [row[:2] for row in asked] == planned.to_numpy().tolist()
    assert sorted(set(planned["date"])) == ["2024-06-03", "2024-06-10", "2024-06-17"]
    closes = shuffled.to_frame().set_index(["date", "symbol"])["close"]
    for day, ticker, last_bar, close in asked:
        assert (last_bar, close) == (day, pytest.approx(closes[pd.Timestamp(day), "SH" + ticker.removesuffix(".SS")]))

    [analysis] = ktdfin.audit(arms=[("shuffled", checkout / "run", shuffled)]).backtests
    assert sorted(set(analysis.backtest.fills["symbol"])) == sorted(symbols)
    assert len(analysis.backtest.ratings) == 6
    with pytest.raises(UsageError, match="every was 5, now 2"):
        ktdfin.trading_agents(shuffled, every=2, **options)


def test_what_is_missing_is_named(simulated, tmp_path):
    with pytest.raises(UsageError, match="List them"):
        ktdfin.trading_agents(simulated, out=tmp_path)
    with pytest.raises(UsageError, match="cannot import TradingAgents"):
        ktdfin.trading_agents(simulated, universe=simulated.symbols[:1], python=sys.executable, out=tmp_path)


def test_a_kill_ends_its_child_and_no_reply_is_paid_for_twice(checkout, monkeypatch, capsys):
    root = Path(ktdfin.__file__).parents[1]
    heartbeat = checkout.with_name("heartbeat")
    options = ["--market", root / "tests" / "releases" / "7f71cb4" / "bars.csv", "--universe", "SH609000"]
    options += ["--window", "2024-06-07:2024-06-07", "--python", sys.executable, "--out", "my run"]
    with ScriptedModel(lambda _: "It will rise.") as server:
        monkeypatch.setenv("TRADINGAGENTS_LLM_BACKEND_URL", server.url)
        variables = os.environ | {"HANG_AND_TOUCH": str(heartbeat), "PYTHONPATH": f"{root}{os.pathsep}{checkout}"}
        loop = psutil.Popen([sys.executable, "-m", "ktdfin", "trading-agents", *options], env=variables)
        while not heartbeat.exists():
            assert loop.poll() is None
            time.sleep(0.05)
        children = loop.children(recursive=True)
        loop.kill()
        loop.wait()
        _, left = psutil.wait_procs(children, timeout=10)
        assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in left)
        assert command("trading-agents", *options) == 0
    assert len(server.requests) == 1
    assert "my run" in shlex.split(capsys.readouterr().out.partition("Then: ")[2])
