"""The presets on the sample data of the systems that they follow."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest
from support.commands import audit_json, command
from support.markets import tiny_market
from support.server import ScriptedModel, calls, error

import ktdfin
from ktdfin import Limits, Model, Order, UnfinishedError
from ktdfin.exchange import Exchange
from ktdfin.llm import read_calls
from ktdfin.market import canonical_symbol
from ktdfin.market._dated import with_dated
from ktdfin.runner import preset_named

AI_TRADER_RULES = preset_named("ai-trader").rules
DAYS = "2025-03-04:2025-03-05"
DOW = "Apple|Goldman|UnitedHealth|Visa|Microsoft|Amazon|Boeing|Caterpillar"


@pytest.fixture(scope="module")
def dow(data_dir):
    return ktdfin.load_market(data_dir / "stockbench" / "djia20_daily.parquet")


def test_buy_and_hold_gives_stockbench_s_published_figures(data_dir, tmp_path, capsys):
    market = data_dir / "stockbench" / "djia20_daily.parquet"
    arguments = ["--market", market, "--agent", "buy-and-hold", "--window", "2025-03-03:2025-06-30"]
    assert command("run", "--preset", "stockbench", *arguments, "--out", tmp_path) == 0
    for backtest in audit_json(tmp_path)["backtests"]:
        found = backtest["source_metrics"]
        assert (round(found["total_return"], 3), round(found["max_drawdown"], 3)) == (0.004, -0.152)
        assert round(found["sortino"], 4) == 0.0155
    assert "return +0.4%, drawdown -15.2%, Sortino 0.0155" in (tmp_path / "report.html").read_text("utf-8")


def ledger(data_dir, folder, model):
    path = data_dir / "ai-trader" / "data" / folder / model / "position" / "position.jsonl"
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def replayed(market, rows):
    """From the first row's account, each later row with its outcome, and whether the account then equals the row's."""

    def held(row):
        sizes = {symbol: size for symbol, size in row["positions"].items() if size and symbol != "CASH"}
        return {market.columns[canonical_symbol(symbol)]: size for symbol, size in sizes.items()}

    exchange = Exchange(market, rows[0]["positions"]["CASH"], AI_TRADER_RULES(market.rules))
    exchange.shares = held(rows[0])
    for time, same in groupby(rows[1:], lambda row: np.datetime64(row["date"][: None if market.intraday else 10])):
        exchange.begin(int(np.flatnonzero(market.times == time)[0]))
        for row in same:
            action, outcome = row["this_action"], None
            if action["amount"]:
                order = Order(
                    canonical_symbol(action["symbol"]), action["action"][:4].strip("_").upper(), None, action["amount"]
                )
                outcome = exchange.execute(market.columns[order.stock_id], order)
            # The crypto ledgers round to four decimals after each order.
            shares = {column: round(size, 4) for column, size in exchange.shares.items() if size > 1e-9}
            yield outcome, shares == pytest.approx(held(row)) and abs(exchange.cash - row["positions"]["CASH"]) < 2e-3
        exchange.end()


@pytest.mark.parametrize(
    ("folder", "prices"),
    [("agent_data", "merged.jsonl"), ("agent_data_astock", "A_stock"), ("agent_data_crypto", "crypto")],
)
def test_ai_trader_s_orders_give_its_ledgers(data_dir, folder, prices):
    root = data_dir / "ai-trader"
    market, known = ktdfin.load_market(root / "data" / prices), json.loads((root / "expected.json").read_bytes())
    for model, facts in known[folder].items():
        rows, breaks = ledger(data_dir, folder, model), facts["checks"]["continuity_break_lines"]
        # A crypto ledger that restarts from an older state is replayed up to that row, and on from it.
        edges = [0, *(line - 1 for line in breaks), len(rows)]
        parts = [(market, rows[start:stop]) for start, stop in pairwise(edges)]
        if folder == "agent_data":  # which was filled at the daily open up to 30 October
            last = sum(row["date"] < "2025-10-31" for row in rows)
            parts = [(ktdfin.load_market(root / "us_daily"), rows[:last]), (market, rows[last - 1 :])]
        results = [each for bars, part in parts for each in replayed(bars, part)]
        assert len(results) == len(rows) - 1 - len(breaks)
        assert all(equal for _, equal in results), model
        assert sum(outcome is not None for outcome, _ in results) > 20


def test_t_plus_1_holds_across_hours_where_ai_trader_broke_it(data_dir):
    market = ktdfin.load_market(data_dir / "ai-trader" / "data" / "A_stock" / "merged_hourly.jsonl")
    rows = ledger(data_dir, "agent_data_astock_hour", "gpt-5-astock-hour")
    line, outcome = next((line, each) for line, (each, equal) in enumerate(replayed(market, rows), 2) if not equal)
    assert (line, rows[line - 1]["date"], outcome.note) == (17, "2025-10-09 11:30:00", "t_plus_1")


def test_a_model_that_repeats_a_ledger_gets_ai_trader_s_published_figures(data_dir, tmp_path):
    orders = defaultdict(list)
    for row in ledger(data_dir, "agent_data_astock", "deepseek-chat-v3.1")[1:]:
        if (action := row["this_action"])["amount"]:
            orders[row["date"]].append((action["action"], {"stock_id": action["symbol"], "amount": action["amount"]}))

    def script(body):
        today = orders[body["messages"][1]["content"][6:16]]
        return calls(*today) if today and len(body["messages"]) == 2 else "Done."

    root = data_dir / "ai-trader"
    with ScriptedModel(script) as server:
        model, window = Model("openai/scripted", server.url), "2025-10-09:2025-11-07"
        result = ktdfin.run(
            root / "data/A_stock", model=model, preset="ai-trader", mask="bright", window=window, out=tmp_path
        )
    found = result.backtests[0].backtest.source_metrics
    known = json.loads((root / "expected.json").read_bytes())["agent_data_astock"]["deepseek-chat-v3.1"]["upstream"]
    # One of the ledger's 113 rows sells no shares. It is no order here, and there a period without a return.
    sortino, volatility = found["sortino"] * 112 / 113, found["volatility"] * (112 / 113) ** 0.5
    figures = [100 * found["total_return"], sortino, 100 * volatility, 100 * found["max_drawdown"]]
    assert figures == pytest.approx([known[key] for key in ("cr", "sortino", "vol", "mdd")], abs=1e-4)
    trades = [len(each) for day, each in orders.items() if day <= "2025-11-07"]
    assert len(trades) == 22
    assert (found["no_trade_rate"], found["trades_per_step"]) == (trades.count(0) / 22, sum(trades) / 22)


def table(prompt, name):
    rows = re.split(r"\n(?:\n|\w+:)", prompt.split(f"\n{name}:\n")[1])[0].splitlines()
    return [dict(zip(rows[0].split(","), row.split(","), strict=True)) for row in rows[1:]]


def workflows(body):
    """Plays every role of the three workflows, and asks for all the data that it can."""
    system, prompt = (message["content"] for message in body["messages"][:2])
    if '"analyse"' in system:
        return json.dumps({"analyse": [row["stock_id"] for row in table(prompt, "stocks")], "reason": "All."})
    if '"decisions"' in system:
        first = table(prompt, "stocks")[0]
        decision = {"stock_id": first["stock_id"], "action": "increase", "target_value": float(first["value"]) + 5000}
        return json.dumps({"decisions": [decision]})
    if "search_news" in system or "get_price" in system:
        first = table(prompt, "prices")[0]
        order = {
            "stock_id": first["stock_id"],
            "amount": 100 if "lots of 100" in prompt else 0.25 if "fraction" in prompt else 1,
        }
        research = [("get_price", {"stock_id": first["stock_id"], "lookback": 120}), ("search_news", {"days": 90})]
        turns = [[*research, ("buy", order | {"amount": 1e9})], [("buy", order)]]
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return calls(*turns[turn]) if turn < len(turns) else "Done."
    if '"stance"' in system:
        return json.dumps({"stance": "bullish", "confidence": 0.6, "findings": "It looks sound."})
    return json.dumps({"rating": "Overweight", "reason": "Agreed."}) if '"rating"' in system else "I have my doubts."


def shown(market, out, preset, **options):
    """Each mask's requests, as a text for each step, and the audit."""
    with ScriptedModel(workflows) as server:
        result = ktdfin.run(market, model=Model("openai/scripted", server.url), preset=preset, out=out, **options)
    texts, stored = defaultdict(lambda: defaultdict(list)), 0
    for path in (out / "calls").iterdir():
        for call in read_calls(path):
            parts = [message.get("content") or "" for message in call.request.messages]
            texts[path.name.partition("_")[0]][int(call.key.partition(".")[0])] += [
                *parts,
                json.dumps(call.request.tools),
            ]
            stored += 1
    assert stored == len(server.requests)
    return {mask: ["\n".join(sorted(steps[at])) for at in sorted(steps)] for mask, steps in texts.items()}, result


def another_future(market, period):
    """The same up to that period's open, and different in all that came after it."""
    arrays = {name: getattr(market, name).copy() for name in ("open", "high", "low", "close", "volume", "amount")}
    for name, array in arrays.items():
        array[period + (name == "open") :] *= 1.01
    moment = market.times[period] + np.timedelta64(0 if market.intraday else 570, "m")
    dated = {name: rows.copy() for name, rows in market.dated().items()}
    for name, rows in dated.items():
        later = rows["published"] >= moment
        rows.loc[later, "title" if name == "news" else "value"] = "Tomorrow's paper" if name == "news" else 7.0
    return replace(market, **arrays, **dated)


@pytest.mark.parametrize(
    ("preset", "prices", "window", "names"),
    [
        ("stockbench", "stockbench/djia20_daily.parquet", DAYS, DOW),
        ("trading-agents", "stockbench/djia20_daily.parquet", DAYS, DOW),
        ("ai-trader", "stockbench/djia20_daily.parquet", DAYS, DOW),
        ("ai-trader", "ai-trader/data/merged.jsonl", "2025-11-04:2025-11-04", "QQQ|Nasdaq"),
        ("ai-trader", "ai-trader/data/A_stock", "2025-10-09:2025-10-10", r"SSE ?50|[一-龥]|\d{6}\.SH"),
        ("ai-trader", "ai-trader/data/crypto", "2025-11-02:2025-11-03", "CD5|Bitcoin"),
    ],
    ids=["stockbench", "trading-agents", "ai-trader", "ai-trader hourly", "ai-trader a-share", "ai-trader crypto"],
)
def test_a_workflow_shows_no_hidden_identifier_and_nothing_later(data_dir, tmp_path, preset, prices, window, names):
    market = ktdfin.load_market(data_dir / prices)
    options = {"window": window, "mask": "all", "universe": 2 if preset == "trading-agents" else None}
    texts, result = shown(market, tmp_path / "real", preset, **options)
    identity = re.compile(rf"\b(?:{'|'.join(market.symbols)})\b|{names}")
    date = re.compile(r"\b20[12]\d-\d\d|(?<![,.])\b202\d\b(?![.,]\d)|January|February|March|October|November")
    for mask, steps in texts.items():
        text = "\n".join(steps)
        assert bool(identity.search(text)) == (mask in ("bright", "date-blind")), (mask, identity.search(text))
        assert bool(date.search(text)) == (mask in ("bright", "stock-blind")), (mask, date.search(text))
        assert ("h old] " in text) == (market.news is not None)
    fills = {each.backtest.to_frame().to_csv() for each in result.backtests}
    assert len(texts) == 4
    assert ("Masked news keeps its products" in str(result.to_dict())) == (market.news is not None)
    assert len(fills) == 1
    assert len(result.backtests[0].backtest.fills) > 0
    assert (result.verdicts[0].books.status, result.verdicts[0].lookahead.status) == ("not_found", "not_found")

    first = market.periods(*map(np.datetime64, window.split(":"))).start
    other, _ = shown(another_future(market, first), tmp_path / "other", preset, **options | {"mask": "bright"})
    assert other["bright"][0] == texts["bright"][0]
    assert other["bright"][1] != texts["bright"][1]


@pytest.fixture
def two_stocks():
    market = tiny_market({"AAPL": [(100, 100)] * 5, "MSFT": [(50, 50)] * 5})
    times = ["2024-01-08 09:29", *(f"2024-01-09 1{hour}:00" for hour in range(6)), "2024-01-10 09:30"]
    titles = ["Too old", *(f"Story {number}" for number in range(6)), "Too late"]
    news = pd.DataFrame({"published": pd.to_datetime(times), "symbol": "AAPL", "title": titles, "text": ""})
    filed = {"published": pd.to_datetime(["2024-01-09", "2024-01-11"]), "value": [111.0, 222.0]}
    ends = pd.to_datetime(["2023-09-30", "2023-12-31"])
    return with_dated(market, [news], [pd.DataFrame(filed).assign(symbol="AAPL", period_end=ends, item="revenue")])


WEDNESDAY = {"window": "2024-01-10:2024-01-10", "mask": "bright"}


def test_stockbench_shows_five_recent_articles_and_its_switches_drop_them(two_stocks, tmp_path):
    (text,) = shown(two_stocks, tmp_path / "all", "stockbench", **WEDNESDAY)[0]["bright"]
    assert set(re.findall(r"Story \d|Too \w+|revenue: \d+", text)) == {
        *(f"Story {n}" for n in range(1, 6)),
        "revenue: 111",
    }
    for switch, kept in {"news": "revenue", "fundamentals": "Story"}.items():
        (text,) = shown(two_stocks, tmp_path / switch, "stockbench", **WEDNESDAY, **{switch: False})[0]["bright"]
        assert set(re.findall("Story|revenue", text)) == {kept}


def test_stockbench_counts_arithmetic_and_format_errors_apart(two_stocks, tmp_path):
    def increase(value):
        return json.dumps({"decisions": [{"stock_id": "AAPL", "action": "increase", "target_value": value}]})

    replies = iter(["No JSON.", '{"analyse": ["AAPL"]}', increase(100_100), increase("much"), increase(30_050)])
    with ScriptedModel(lambda _: next(replies)) as server:
        model = Model("openai/scripted", server.url)
        result = ktdfin.run(two_stocks, model=model, preset="stockbench", out=tmp_path, **WEDNESDAY)
    backtest = result.backtests[0].backtest
    assert "by 100.00" in server.requests[3]["messages"][-1]["content"]
    assert (backtest.source_metrics["arithmetic_errors"], backtest.source_metrics["format_errors"]) == (1, 2)
    assert backtest.fills["quantity"].tolist() == pytest.approx([300.5])


def test_ai_trader_hears_of_a_rejection_and_corrects_it(two_stocks, tmp_path):
    texts, result = shown(two_stocks, tmp_path, "ai-trader", **WEDNESDAY)
    backtest = result.backtests[0].backtest
    assert "Rejected, because it costs more than your cash" in texts["bright"][0]
    assert "Too late" not in texts["bright"][0]
    assert (backtest.cash, backtest.source_metrics["rejected_orders"]) == (10_000, 1)
    assert backtest.fills[["quantity", "fee"]].to_numpy().tolist() == [[1, 0]]


def test_trading_agents_takes_two_models_and_says_who_sat_out(two_stocks, tmp_path):
    def run(server, **options):
        deep, quick = (Model(f"openai/{name}", server.url) for name in ("deep", "quick"))
        limits = Limits(retries=0, resume_anyway=True)
        options |= {"model": deep, "quick_model": quick, "rounds": 2, "limits": limits, **WEDNESDAY}
        return ktdfin.run(two_stocks, preset="trading-agents", out=tmp_path, **options)

    with ScriptedModel(lambda body: error(503) if body["model"] == "deep" else workflows(body)) as down:
        assert run(down, dry_run=True).total.calls == 23
        with pytest.raises(UnfinishedError):
            run(down)
    with ScriptedModel(workflows) as back:
        result = run(back)
    models = [body["model"] for body in down.answered + back.answered]
    # Four analysts and one; then for each stock four speeches and three reviews, and the trader and the manager.
    assert (models.count("quick"), models.count("deep")) == (4 + 1 + 2 * (4 + 3), 2 * 2)
    fills = result.backtests[0].backtest.fills
    assert (fills["quantity"] * fills["price"]).tolist() == pytest.approx([37_500, 37_500])
    assert "the news analyst sat out 1 of 2 analyses" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--agent", "random", "--preset", "finmem"], "Use stockbench, ai-trader, trading-agents"),
        (["--agent", "random", "--rounds", "2"], "belong to `--preset trading-agents"),
        (["--agent", "random", "--scores", "scores.csv"], "Give either"),
        (["--agent", "random", "--follow", "--harden"], "cannot go with `--follow"),
        (["--model", "openai/x", "--preset", "stockbench", "--mode", "all", "--dry-run"], "Leave out `--mode"),
    ],
)
def test_a_mistake_gets_a_message_and_exit_code_2(tmp_path, capsys, arguments, complaint):
    assert command("run", "--market", "simulated", *arguments, "--out", tmp_path) == 2
    assert complaint in " ".join(capsys.readouterr().err.split())
