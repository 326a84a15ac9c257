"""The MCP SDK's own client against the server."""

import asyncio
import re
import sys
from dataclasses import replace

import pytest
from mcp import Client, StdioServerParameters

from ktdfin import LeakError, Order, UsageError, audit, run
from ktdfin.commands.mcp import mcp_server
from ktdfin.gateway import _mcp

WINDOW = "2024-05-06:2024-05-10"
TOOLS = "get_market_context screen_candidates get_stock_snapshot compare_candidates portfolio_state risk_check"


def action(*labels):
    order = {"side": "BUY", "target_weight": 0.2, "confidence": 0.6, "reason": "It has risen the most."}
    return {"orders": [order | {"stock_id": each} for each in labels], "overall_reason": "The strongest is bought."}


async def trade(server, steps):
    """Buys the first stock of a screen at each step. Returns all the text received."""
    texts = []
    async with Client(server) as client:

        async def call(name, arguments):
            result = await client.call_tool(name, arguments)
            texts.append(result.content[0].text)
            return result

        assert [tool.name for tool in (await client.list_tools()).tools] == [
            *TOOLS.split(),
            "submit_action",
            "get_today",
        ]
        texts.append((await client.read_resource("ktdfin://today")).contents[0].text)
        assert (await client.get_prompt("trade")).messages[0].content.text == texts[0]
        assert (await client.call_tool("get_today", {})).content[0].text == texts[0]
        assert "get_today" in client.instructions
        assert len(client.instructions) <= 2048
        for _ in range(steps):
            assert (await call("submit_action", action("NVDA on 2024-05-10"))).is_error
            assert (await call("get_stock_snapshot", {"stock_id": "NVDA"})).is_error
            await call("get_market_context", None)
            await call("screen_candidates", {"top_k": 1})
            best = re.search(r"asset_\d+|S[HZ]\d{6}", texts[-1])[0]
            assert not (await call("submit_action", action(best))).is_error
    return texts


class Same:
    def decide(self, view):
        best = re.search(r"asset_\d+|S[HZ]\d{6}", view.tool("screen_candidates", top_k=1))[0]
        return [Order(best, "BUY", 0.2)]


def test_a_resumed_episode_equals_the_runners_own(simulated, tmp_path):
    out = tmp_path / "mcp"
    command = ["-m", "ktdfin", "mcp", "--market", "simulated", "--window", WINDOW, "--out", str(out)]
    texts = asyncio.run(trade(StdioServerParameters(command=sys.executable, args=command), 2))
    with mcp_server(simulated, window=WINDOW, out=out) as server:
        later = asyncio.run(trade(server, 3))
    assert "Date: day_+0" in texts[0]
    assert "Date: day_+2" in later[0]
    assert "episode is over" in later[-1]
    assert not re.search(r"S[HZ]\d{6}|2024-|NVDA", "".join(texts + later))

    with mcp_server(simulated, mask="bright", window=WINDOW, out=out) as server:
        asyncio.run(trade(server, 5))
    served = audit(out).backtests
    (own,) = run(simulated, agent=Same(), mask="blinded", window=WINDOW, out=tmp_path / "run", progress=False).backtests
    assert [each.backtest.arm.mask for each in served] == ["bright", "blinded"]
    assert len(own.backtest.fills) > 0
    assert served[1].backtest.to_frame().equals(own.backtest.to_frame())
    assert served[1].backtest.steps[["tool_calls", "bad_tool_calls"]].to_numpy().tolist() == [[3, 1]] * 5


def test_a_leak_stops_the_episode_and_is_not_shown(simulated, tmp_path, monkeypatch):
    async def ask(server):
        async with Client(server) as client:
            return await client.call_tool("portfolio_state", {})

    monkeypatch.setattr(_mcp, "render", lambda sheet: f"You hold {simulated.symbols[0]}")
    with pytest.raises(LeakError), mcp_server(simulated, window=WINDOW, out=tmp_path) as server:
        result = asyncio.run(ask(server))
    assert result.is_error
    assert simulated.symbols[0] not in result.content[0].text


def test_one_episode_only(simulated, tmp_path):
    with pytest.raises(UsageError, match="one episode"), mcp_server(simulated, mask="all", out=tmp_path):
        pass


@pytest.mark.parametrize("change", ["rules", "renamings"])
def test_other_names_or_rules_do_not_resume(simulated, tmp_path, change):
    with mcp_server(simulated, window=WINDOW, out=tmp_path) as server:
        asyncio.run(trade(server, 1))
    if change == "rules":
        changed = replace(simulated, rules=replace(simulated.rules, sell_fee=0.01))
    else:
        renamed = (replace(each, renamings=(("2100-01-01", "黄河机械"),)) for each in simulated.securities)
        changed = replace(simulated, securities=tuple(renamed))
    with pytest.raises(UsageError, match="names and rules"), mcp_server(changed, window=WINDOW, out=tmp_path):
        pass
    with mcp_server(changed, window=WINDOW, out=tmp_path, resume_anyway=True) as server:
        assert "Date: day_+1" in asyncio.run(trade(server, 0))[0]
