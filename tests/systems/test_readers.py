"""Other systems' runs: small ones written out by hand, and real ones against their published figures."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin.attribution import return_metrics
from ktdfin.backtests import read_rating, rebuild
from ktdfin.errors import DataError
from ktdfin.systems import read_system
from ktdfin.systems.ai_trader import ai_trader_market
from ktdfin.systems.stockbench import stockbench_market

day = np.datetime64
KEYS = {
    "cr": ("total_return", 100),
    "sortino": ("sortino", 1),
    "vol": ("volatility", 100),
    "mdd": ("max_drawdown", 100),
}


def expected(data_dir, system):
    return json.loads((data_dir / system / "expected.json").read_text(encoding="utf-8"))


def assert_figures(metrics, figures):
    for key, (name, scale) in KEYS.items():
        assert metrics[name] * scale == pytest.approx(figures[key], abs=1e-4), key


def daily_metrics(backtest):
    return return_metrics(rebuild(backtest).equity, None, backtest.market.rules.days_per_year)


@pytest.mark.parametrize(
    ("folder", "end", "index"),
    [
        ("agent_data", "2025-11-07", "QQQ 2025-10-01..11-07"),
        ("agent_data_astock", "2025-11-07", "SSE50 2025-10-09..11-07"),
        ("agent_data_crypto", "2025-11-15", "CD5 2025-11-01..11-15"),
    ],
)
def test_ai_trader_figures_are_reproduced(data_dir, folder, end, index):
    known = expected(data_dir, "ai-trader")
    runs = read_system(data_dir / "ai-trader" / "data" / folder, end=day(end))
    assert {run.name for run in runs} == set(known[folder])
    for run in runs:
        assert_figures(run.source_metrics, known[folder][run.name]["upstream"])
        assert_figures(daily_metrics(run), known[folder][run.name]["daily"])
        assert run.source_metrics["benchmark_return"] * 100 == pytest.approx(
            known["benchmarks_close_to_close"][index]["cr"], abs=1e-4
        )


@pytest.mark.parametrize("folder", ["agent_data_astock", "agent_data_astock_hour"])
def test_a_share_runs_reproduce_on_daily_closes(data_dir, folder):
    root, known = data_dir / "ai-trader" / "data", expected(data_dir, "ai-trader")[folder]
    for run in read_system(root / folder, ai_trader_market(root, "a-share")):
        figures = known[run.name]["daily_to_2025-11-19_csv_closes"]
        assert_figures(daily_metrics(run), figures)
        assert run.source_metrics["total_return"] * 100 == pytest.approx(figures["cr"], abs=1e-4)


def ledger(folder, *rows):
    path = folder / "agent_data" / "model" / "position" / "position.jsonl"
    path.parent.mkdir(parents=True)
    records = [
        {"date": date, "positions": positions}
        | ({"this_action": dict(zip(("action", "symbol", "amount"), action, strict=True))} if action else {})
        for date, action, positions in rows
    ]
    path.write_text("".join(json.dumps(each) + "\n" for each in records), encoding="utf-8")
    return path


RESTARTED = (
    ("2024-01-05", None, {"CASH": 1000}),
    ("2024-01-08", ("buy", "AAPL", 10), {"AAPL": 10, "CASH": 900}),
    ("2024-01-09", ("buy", "AAPL", 5), {"AAPL": 15, "CASH": 845}),
    ("2024-01-10", ("sell", "AAPL", 4), {"AAPL": 6, "CASH": 948}),
)
APPLE = {"AAPL": [(10, 10.5), (11, 11.5), (12, 13), (14, 15)]}


def test_a_restart_is_priced_from_the_state_it_went_back_to(tmp_path):
    (run,) = read_system(ledger(tmp_path, *RESTARTED), tiny_market(APPLE))
    assert run.fills["price"].tolist() == [10, 11, 12]
    assert run.adjustments[["symbol", "quantity", "cash"]].to_numpy().tolist() == [["AAPL", -5, 0], ["", 0, 55]]
    assert rebuild(run).equity[-1] == 948 + 6 * 13
    assert run.source_metrics["total_return"] == pytest.approx(0.026)


def test_a_rounded_quantity_is_booked_under_a_plain_name(tmp_path):
    rounded = ("2024-01-08", ("buy", "AAPL", 10.00004), {"AAPL": 10, "CASH": 900})
    (run,) = read_system(ledger(tmp_path, RESTARTED[0], rounded, *RESTARTED[2:]), tiny_market(APPLE))
    assert set(run.adjustments["kind"]) == {"rounded quantities", "ledger breaks"}
    assert rebuild(run).equity[-1] == pytest.approx(948 + 6 * 13)


def test_a_later_start_opens_with_the_holdings_of_that_time(tmp_path):
    path = ledger(tmp_path, *RESTARTED)
    (run,) = read_system(path, tiny_market(APPLE), start=day("2024-01-09"), end=day("2024-01-09"))
    assert (run.cash, run.opening, run.fills["quantity"].tolist()) == (900, {"AAPL": 10}, [5])
    with pytest.raises(DataError, match="no decision from 2024-02-01"):
        read_system(path, start=day("2024-02-01"))


def test_every_level_finds_the_run_and_logs_may_have_windows_names(tmp_path):
    path = ledger(tmp_path, *RESTARTED)
    log = path.parents[1] / "log" / "2024-01-08 15_00_00" / "log.jsonl"
    log.parent.mkdir(parents=True)
    log.write_text(json.dumps({"new_messages": {"role": "assistant", "content": "买入"}}), encoding="utf-16")
    for level in (path, *path.parents[:4], log, log.parent):
        (run,) = read_system(level)
        assert run.market is None
        assert [each[:3] for each in run.passages()] == [(day("2024-01-08T15:00"), "said", "买入")]


def test_a_market_that_lacks_the_run_is_not_used(tmp_path):
    (run,) = read_system(ledger(tmp_path, *RESTARTED), tiny_market({"MSFT": APPLE["AAPL"]}))
    assert run.market is None
    assert "tiny is not used" in run.assumptions[0]


@pytest.mark.parametrize(
    "line",
    [
        '{"date": "2024-01-11", "posi',
        '{"date": "2024-01-11"}',
        '{"date": "01/11/2024", "positions": {"CASH": 1}}',
        '{"date": "2024-01-11", "positions": {"CASH": NaN}}',
        '{"date": "2024-01-11", "this_action": {"action": "short"}, "positions": {"CASH": 1}}',
        "[" * 100_000,
    ],
    ids=range(6),
)
def test_a_damaged_row_is_named(tmp_path, line):
    path = ledger(tmp_path, *RESTARTED)
    path.write_text(path.read_text(encoding="utf-8") + line, encoding="utf-8")
    with pytest.raises(DataError, match="line 5"):
        read_system(path)


def test_other_files_are_left_to_other_readers(tmp_path):
    (tmp_path / "trades.jsonl").write_text('{"date": "2024-01-08", "symbol": "AAPL", "quantity": 1}', encoding="utf-8")
    pd.DataFrame({"symbol": ["AAPL"]}).to_parquet(tmp_path / "trades.parquet")
    assert [read_system(path) for path in (tmp_path, *tmp_path.iterdir())] == [[], [], []]


def assert_stockbench(metrics, figures):
    assert metrics["total_return"] == pytest.approx(figures["cum_return"], abs=1e-9)
    for name in ("max_drawdown", "sortino", "volatility"):
        assert metrics[name] == pytest.approx(figures[name], abs=1e-9)


def test_stockbench_figures_are_reproduced_from_either_folder(data_dir):
    known = expected(data_dir, "stockbench")
    for folder in (data_dir / "stockbench" / "storage" / "reports" / "backtest").iterdir():
        (run,) = read_system(folder)
        assert (run.name, len(run.fills), run.seen_in_full) == ("ZHIPUAI_1", known["ZHIPUAI_1"]["trades"], True)
        assert_stockbench(run.source_metrics, known["ZHIPUAI_1"]["as_reported"])
        assert run.source_metrics["benchmark_return"] == pytest.approx(
            known["passive_baseline"]["no_fee"]["cum_return"]
        )


def test_a_stockbench_folder_alone_gives_the_same_books(data_dir, tmp_path):
    storage = data_dir / "stockbench" / "storage"
    market, (whole,) = stockbench_market(storage), read_system(storage)
    for folder in sorted((storage / "reports" / "backtest").iterdir()):
        copy = shutil.copytree(folder, tmp_path / str(len(folder.name)) / folder.name)
        (run,) = read_system(copy, market)
        assert run.cash == 100_000
        assert rebuild(run).equity == pytest.approx(rebuild(whole).equity)
        kind = "holiday_rows_dropped" if folder.name == "ZHIPUAI_1" else "as_reported"
        assert_stockbench(run.source_metrics, expected(data_dir, "stockbench")["ZHIPUAI_1"][kind])


def test_trading_agents_decisions_in_every_layout(data_dir):
    for sample, known in expected(data_dir, "tradingagents").items():
        if sample != "note":
            (run,) = read_system(data_dir / "tradingagents" / sample)
            read = {(symbol, str(date)[:10]): rating for date, symbol, rating in run.ratings.itertuples(index=False)}
            stated = {(s, date[-10:]): each for s, days in known["decisions"].items() for date, each in days.items()}
            assert read == stated


def test_any_file_of_a_trading_agents_decision_leads_to_it(data_dir, tmp_path):
    root = data_dir / "tradingagents"
    whole = next(root.rglob("complete_report.md"))
    (tmp_path / whole.parent.name).mkdir()
    alone = shutil.copy(whole, tmp_path / whole.parent.name)
    paths = {next(root.rglob(name)): "Buy" for name in ("message_tool.log", "news_report.md")}
    paths |= dict.fromkeys(
        [whole, alone, next(root.rglob("bear.md")), next(root.rglob("trading_memory.md"))], "Overweight"
    )
    for path, rating in paths.items():
        assert read_system(path)[0].ratings["rating"].tolist() == [rating], path


@pytest.mark.parametrize(
    ("text", "rating"),
    [
        ("The bull says buy, buy, buy.\n\n**Rating**: Underweight", "Underweight"),
        ("Risky's recommendation: Buy.\nSafe's recommendation: Hold.\nFINAL TRANSACTION PROPOSAL: **SELL**", "Sell"),
        ("<think>Recommendation: Buy</think>\n### Recommendation\n\n**Hold** for now", "Hold"),
        ("Recommendation: Buy\n...\nFinal Decision: Sell", "Sell"),
        ("After the debate, I recommend a **Hold** position.", "Hold"),
        ('{"Rating":"Buy","Summary":"do not sell"}', "Buy"),
        ("**最终决策：卖出**", "Sell"),
        ("## 评级：增持", "Overweight"),
        ("BUY", "Buy"),
        ("UNDERWEIGHT. Sell half of the position.\nAction: Sell 50% today.", "Underweight"),
        ("**Overweight** — the bull's case is stronger.", "Overweight"),
        ("SELL NVDA. The bull says to buy.", "Sell"),
        ("Hold, with a stop at 90.", "Hold"),
        ("The analysts disagree.\n\n**Your Recommendation:** Sell", "Sell"),
        ("### 2. Your Recommendation: **Buy**", "Buy"),
        ("# 600036 最终投资决策\n\n## 投资建议\n\n**行动**: 买入\n\n**置信度**: 70.0%", "Buy"),
        ("## 🎯 操作建议：继续持有", "Hold"),
        ("| 项目 | 内容 |\n|---|---|\n| 投资建议 | 卖出 |", "Sell"),
        ("减持。估值偏高，激进分析师建议买入。", "Underweight"),
        ("保守分析师建议卖出。综上所述，建议买入。", "Buy"),
        ("我们维持“增持”评级。", "Overweight"),
        ("最終決策：賣出", "Sell"),
        ("Buy: the bull sees growth.\nSell: the bear sees debt.", None),
        ("Buy the dip, says the bull.", None),
        ("Sell-side analysts are split.", None),
        ("激进分析师认为估值低，建议买入。", None),
        ("建议：买入时机未到", None),
        ("结论：中性分析师的看法更有道理", None),
        ("Recommendation: Buy/Hold/Sell", None),
        ("Recommendation: Buy or Sell, depending on earnings", None),
        ("Decision: hold off on selling", None),
        ("Recommendation: do not buy", None),
        ("Recommendation: Buy\nRecommendation: Sell", None),
        ("The bears want to sell and the bulls to hold.", None),
        ("", None),
    ],
)
def test_ratings_in_prose(text, rating):
    assert read_rating(text) == rating


def test_ratings_become_positions_at_the_next_open(tmp_path):
    texts = {"2024-01-08": "Rating: Buy", "2024-01-09": "Who knows?", "2024-01-10": "Rating: Sell"}
    states = {d: {"company_of_interest": "AAPL", "trade_date": d, "final_trade_decision": t} for d, t in texts.items()}
    (tmp_path / "full_states_log.json").write_text(json.dumps(states), encoding="utf-8")
    (run,) = read_system(tmp_path, tiny_market(APPLE), cash=1100)
    assert run.ratings["rating"].tolist() == ["Buy", None, "Sell"]
    assert run.fills["price"].tolist() == [11, 14]
    assert rebuild(run).equity[-1] == pytest.approx(1400 * 0.9999 / 1.0001)


@pytest.mark.parametrize(("ending", "shown_on"), [("", "2024-01-09"), (" | resolved:2024-01-16", "2024-01-17")])
def test_a_resolved_lesson_is_withheld_until_its_day(tmp_path, ending, shown_on):
    entries = {"2024-01-08": f"+5.0% | +2.0% | 5d{ending}", "2024-01-09": "pending", "2024-01-17": "pending"}
    (tmp_path / "trading_memory.md").write_text(
        "".join(
            f"[{date} | AAPL | Buy | {outcome}]\n\nDECISION:\nRating: Buy\n\n<!-- ENTRY_END -->\n\n"
            for date, outcome in entries.items()
        )
    )
    # Its backtest command keeps the state logs beside the memory.
    logs = tmp_path / "AAPL" / "TradingAgentsStrategy_logs"
    logs.mkdir(parents=True)
    for date in entries:
        state = {"company_of_interest": "AAPL", "trade_date": date, "final_trade_decision": "Trim a little."}
        state |= {"final_rating": "Underweight", "run_settings": {"deep_think_llm": "gpt-2026-01-01"}}
        (logs / f"full_states_log_{date}.json").write_text(json.dumps(state))
    [backtest] = read_system(tmp_path)
    assert backtest.ratings["rating"].tolist() == ["Underweight"] * 3
    assert [each.time for each in backtest.passages() if each.role == "seen"] == [day(shown_on)]
    assert not any("2026" in each.text for each in backtest.passages())


def test_a_saved_report_is_dated_by_its_analysis(tmp_path):
    folder = tmp_path / "AAPL_20261101_120000"
    folder.mkdir()
    (folder / "complete_report.md").write_text(
        "# Trading Analysis Report: AAPL\n\n- Analysis date: 2024-01-08\n- Rating: Sell\n"
        "- Generated: 2026-11-01 12:00:00\n\n## V. Portfolio Manager Decision\n\n**Rating**: Sell\n"
    )
    [backtest] = read_system(tmp_path)
    assert backtest.ratings.to_numpy().tolist() == [[pd.Timestamp("2024-01-08"), "AAPL", "Sell"]]
    assert not any("2026" in each.text for each in backtest.passages())
