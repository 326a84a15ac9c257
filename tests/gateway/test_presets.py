"""Requests laid out as the three systems send them."""

import json

import numpy as np
import pytest
from gateway.traffic import CHAT, HTTP, ask, calls_in, echo, says

from ktdfin import UsageError, proxy
from ktdfin.commands.proxy import default_market


def stockbench_prompt(market, day, dated):
    row = int(np.searchsorted(market.days, np.datetime64(day)))
    stocks = {}
    for column, symbol in enumerate(market.symbols[:3]):
        data = {"ticker": symbol, "open": round(market.open[row, column], 2), "close_7d": [1.0]}
        news = {"top_k_events": ["Filed on January 5, 2024"]}
        stocks[symbol] = {"features": {"market_data": data | ({"date": day} if dated else {}), "news_events": news}}
    return json.dumps({"symbols": stocks})


def test_stockbench_s_undated_first_call_is_dated_by_its_prices(named, start, provider):
    provider.script = lambda body: says("Noted.")
    server = start(preset="stockbench", as_of=None)
    for day in ("2024-05-09", "2024-05-10"):
        ask(server, stockbench_prompt(named, day, dated=False))
        ask(server, stockbench_prompt(named, day, dated=True))
    ask(server, "Please write a summary.")
    ask(server, '{"market_data": {"ticker": "NVDA", "open": 0.001}}')
    assert [call["date"] for call in calls_in(server.out)] == [*["2024-05-09"] * 2, *["2024-05-10"] * 3, None]
    assert '"date": "day_+0"' in provider.bodies[1]["messages"][0]["content"]
    ask(server, 'Filter JSON Example: <FILTER_RESULT>{"NVDA": 1}</FILTER_RESULT>')
    assert '{"asset_A": 1}' in provider.bodies[-1]["messages"][0]["content"]


def test_trading_agents_undated_calls_take_the_date_of_the_report_that_they_quote(start, provider):
    provider.script = lambda body: says(
        f"Report {len(provider.bodies)} finds the trend to be steady and the volume thin."
    )
    server = start(preset="trading-agents")
    reports = [ask(server, f"Today's date is {day}; treat it as 'now'.") for day in ("2024-05-10", "2024-05-17")]
    for prompt in (f"Argue from: {reports[0]}", f"Argue from: {reports[1]}", "Go on."):
        ask(server, prompt)
    dates = [call["date"][-2:] for call in calls_in(server.out)]
    assert dates == ["10", "17", "10", "17", "17"]


def test_trading_agents_needs_no_market_and_its_wall_clock_costs_nothing(provider, tmp_path):
    provider.script = echo
    for clock in ("2026-01-05 09:00:00", "2026-01-06 17:30:00"):
        with proxy(None, provider.url, preset="trading-agents", out=tmp_path) as server:
            ask(server, f"Today's date is 2025-04-21; `NVDA` closed on 2025-04-17. Data retrieved on: {clock}")
    [sent] = (body["messages"][-1]["content"] for body in provider.bodies)
    assert sent.endswith("closed on day_-1. Data retrieved on: day_+0 09:00:00")  # 18 April was Good Friday.
    assert server.environment["TRADINGAGENTS_MEMORY_LOG_PATH"].startswith(str(tmp_path))

    with (
        pytest.raises(UsageError, match="does not know 'QZX'"),
        proxy(None, provider.url, preset="trading-agents", out=tmp_path) as server,
    ):
        HTTP.post(
            server.url + CHAT, json={"messages": [{"content": "The instrument to analyze is `QZX`.", "role": "user"}]}
        )
    assert len(provider.bodies) == 1


def test_ai_trader_s_config_names_the_market(start, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"name": "m", "openai_base_url": "http://127.0.0.1:1/v1"}
    (tmp_path / "a.json").write_text(json.dumps({"agent_type": "BaseAgentAStock", "models": [model]}), "utf-8")
    (tmp_path / "go.sh").write_text("# python main.py b.json\npython main.py a.json  # A-shares\n", "utf-8")
    with pytest.raises(UsageError, match=r"no data.A_stock.merged\.jsonl here"):
        default_market("ai-trader", "blinded", ["bash", "go.sh"])
    server = start(preset="ai-trader")
    provider.script = echo
    ask(server, "请分析并更新今日（2024-05-10 10:30:00）的持仓。")
    ask(server, "Please analyze and update today's (2024-05-13) positions.")
    assert [call["date"] for call in calls_in(server.out)] == ["2024-05-10T10:30:00", "2024-05-13"]
