"""The loop around a stand-in for TradingAgents, which asks Yahoo for bars as it does and writes its files."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import ktdfin
from ktdfin.errors import UnfinishedError, UsageError

GRAPH = """
import datetime, json, os, pathlib, urllib.request

class TradingAgentsGraph:
    def __init__(self, selected_analysts, config):
        self.config = config

    def propagate(self, ticker, day):
        if day == os.environ.get("CRASH_ON"):
            os._exit(9)
        url = f"https://query2.finance.yahoo.com/v8/finance/chart/{ticker}?period1=0&period2=9999999999&interval=1d"
        bars = json.load(urllib.request.urlopen(url))["chart"]["result"][0]
        last_bar = str(datetime.date.fromtimestamp(bars["timestamp"][-1]))
        with open(os.environ["ASKED"], "a") as file:
            print(json.dumps([day, ticker, last_bar, bars["indicators"]["quote"][0]["close"][-1]]), file=file)
        folder = pathlib.Path(self.config["results_dir"], ticker, "TradingAgentsStrategy_logs")
        folder.mkdir(parents=True, exist_ok=True)
        state = {"company_of_interest": ticker, "trade_date": day, "final_trade_decision": "**Rating**: Buy"}
        (folder / f"full_states_log_{day}.json").write_text(json.dumps(state))
        memory = pathlib.Path(self.config["memory_log_path"])
        memory.parent.mkdir(exist_ok=True)
        with memory.open("a") as file:
            print(f"[{day} | {ticker} | Buy | pending]", file=file)
            file.write("\\nDECISION:\\n**Rating**: Buy\\n\\n<!-- ENTRY_END -->\\n\\n")
        return state, "Buy"
"""
MODULES = {
    "tradingagents/default_config.py": "DEFAULT_CONFIG = {}",
    "tradingagents/graph/trading_graph.py": GRAPH,
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name, source in MODULES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKED", str(tmp_path / "asked.jsonl"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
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
