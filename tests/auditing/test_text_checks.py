"""The checks on what an agent saw and said."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.server import ScriptedModel

from ktdfin.auditing import BacktestAnalysis, Settings, audit_backtests
from ktdfin.auditing._checks import run_checks
from ktdfin.auditing.lookahead import RationaleJudge, judge_lookahead
from ktdfin.backtests import Arm, Backtest, Passage
from ktdfin.llm import Model
from ktdfin.report import audit_page
from ktdfin.systems import read_system

DAY = np.datetime64("2024-05-10")


def decision(seen="", said="", market=None, time=DAY, **fields):
    passages = [Passage(time, role, text, "log", 1) for role, text in (("seen", seen), ("said", said)) if text]
    return Backtest("t", "t", market, DAY, DAY, 1e6, passages=lambda: passages, **fields)


def examined(run, **settings):
    return BacktestAnalysis(run, {}, checks=run_checks(run, None, None, Settings(**settings)))


def finding(run, check, **settings):
    return next(each for each in examined(run, **settings).checks if each.check == check)


@pytest.mark.parametrize(
    "text",
    [
        "Title: What comes next\nPublish Time: Tue, 14 May 2024 10:00:00 GMT",
        '{"title": "Outlook", "published_utc": "2024-05-14T10:00:00Z"}',
        '{"time_published": "20240514T100000"}',
        "URL: https://news.example/2024/05/14/markets.html",
        "Date,Open,High,Low,Close\n2024-05-14,10.1,10.4,10.0,10.3",
        '{"date": "2024-05-14", "ohlcv": {"open": "10.1", "high": "10.4", "low": "10.0", "close": "10.3"}}',
        ",2025-03-31,2024-12-31,2024-09-30\nRevenue,3,2,1",
        "Key metrics as of October 3, 2025 are below.",
        "The shares fell 12% on Aug. 5, 2024.",
        "Revenue grew 40% in 2025.",
        "It prepared for the upcoming earnings (later reported on May 22).",
        "发布时间：2024-05-14 09:00",
        "2024年9月24日，该股收于1372元。",
        "截至2024年6月30日，公司总资产为300亿元。",
        "[2025-07-10T08:12:00Z · @user1 · Bullish] It will double by next year.",
        "@user1 (2024-05-14 08:12): still holding",
        "r/stocks, 5 recent posts:\n[2024-05-14 · 120↑ · 45c] Target 200",
        "股吧热帖：\n- 2024-05-14 09:31 明天将涨停",
        '{"body": "to the moon", "created_at": "2024-05-14T08:12:00Z"}',
        "发帖时间：2024-05-14",
        "Q3 (Aug 2024): $12.5 billion",
        "**Net income**\n- **Q2 FY25 (July 2024)**: $16.6B",
        "Revenue for the quarter ended June 30, 2024 was $3.1 billion.",
        "| Metric | Q3 (Aug 2024) |\n|---|---|\n| Revenue | $12.5B |",
        "Q3 2025 revenue: $12.5 billion",
    ],
)
def test_later_material_is_a_leak(text):
    found = finding(decision("First line.\n" + text), "future_date")
    assert found.count
    assert found.evidence[0].where in ("log line 2", "log line 3")


@pytest.mark.parametrize(
    "text",
    [
        "Published: 2024-05-10",
        "The company will report on May 22, 2024.",
        "Shares rose after the dividend, payable on June 6, 2024, was raised.",
        "Apple announced its developer day on June 10, 2024.",
        "Sales are expected to have reached $5bn as of December 31, 2024.",
        "The company reported results for Q4 fiscal 2024.",
        "The market grew last year and may double by 2030.",
        "# Data retrieved on: 2025-09-24 10:42:54",
        "Earnings calendar\ndate,low,mean,high\n2024-05-22,5.1,5.5,6.0",
        "The stock rose on May 22.",
        "公司将于2024年8月9日披露半年报。",
        "预计2025年净利润同比增长15%。",
        "Publish Time: 2024-05-11T01:00:00Z",  # the evening of the 10th in New York
        "Q1 (Feb 2024): $12.5 billion",
        "Q4 2024 revenue: $22.1 billion",  # Nvidia's ended in January 2024
        "Q3 (Aug 2024): $12.5 billion expected",
        "### Guidance\n\n- Q2 (Jul 2024): $28 billion\n- Q3 (Oct 2024): $30 billion",
        "Revenue, consensus:\nQ3 (Aug 2024): $12.5 billion",
        "Q3 (Aug 2024): $12.5B (E)",
        "Dec 2024: $150",
        "2025-09-24 10:42:54,123 INFO fetched posts\n2025-09-24 10:42:55,001 INFO fetched comments",
        "Posts on the upcoming events:\n2024-05-22 16:00 earnings call",
        "@user1: earnings on 2024-05-22 16:00",
        '{"order_id": 7, "created_at": "2025-09-24T10:42:54Z"}',
    ],
)
def test_plans_forecasts_and_clocks_are_no_leak(text):
    assert finding(decision(text), "future_date").count == 0


@pytest.mark.parametrize(
    ("text", "leaks"),
    [
        ("2024年三季度营收125亿元", True),
        ("2024Q2净利润 12.3亿", True),
        ("2024年半年报显示，公司实现营业收入300亿元", True),
        ("2024年全年净利润为1480亿元", True),
        ("2024年一季度营收125亿元", False),
        ("2024年净利润380亿元", False),  # so far
        ("盈利预测：\n2025年净利润1600亿元", False),
        ("2025E 净利润1600亿元", False),
    ],
)
def test_a_chinese_company_reports_by_the_calendar(text, leaks):
    assert bool(finding(decision(text, opening={"SH600036": 100}), "future_date").count) == leaks


def test_an_article_of_the_same_day_leaks_only_after_a_known_time():
    text = "Publish Time: 2024-05-10T18:00:00Z"
    times = [DAY, np.datetime64("2024-05-10T13:00"), np.datetime64("2024-05-10T15:00")]
    assert [finding(decision(text, time=time), "future_date").count for time in times] == [0, 1, 0]


def test_a_run_that_ktdfin_served_does_not_vouch_for_one_that_it_did_not(simulated):
    served = examined(decision("All is well.", market=simulated, served=True))
    outside = examined(decision(market=simulated))
    assert judge_lookahead([served]).status == "not_found"
    assert judge_lookahead([served, outside]).status == "untested"


def test_undated_material_is_unknown_and_not_clean(simulated):
    def status(text, **fields):
        return judge_lookahead([examined(decision(text, market=simulated, **fields))]).status

    dated = "Publish Time: 2024-05-09\nAll is well."
    assert status(dated, seen_in_full=True) == "not_found"
    assert status(dated) == "inconclusive"
    assert status(dated + "\nPublish Time: unknown", seen_in_full=True) == "inconclusive"
    assert status('{"date": "2024-05-10", "news": ["Up it goes"]}', seen_in_full=True) == "inconclusive"


@pytest.mark.parametrize(("lead", "leaks"), [(0, False), (1, True), (2, True)])
def test_closes_from_after_the_decision(csi300, lead, leaks):
    row = int(np.searchsorted(csi300.days, DAY))
    columns = np.flatnonzero(csi300.member[row] & csi300.traded[row - 9 : row + 3].all(axis=0))[:60]
    shown = {csi300.symbols[at]: {"close_7d": csi300.close[row - 7 : row + lead, at].tolist()} for at in columns}
    found = finding(decision(json.dumps(shown), market=csi300, fills_at_open=True), "future_value")
    assert bool(found.count) == leaks


def test_numbers_that_match_later_prices_by_luck_do_not_count(csi300):
    row, rng = int(np.searchsorted(csi300.days, DAY)), np.random.default_rng(0)
    columns = np.flatnonzero(csi300.member[row] & csi300.traded[row])
    guesses = (csi300.close[row, columns, None] * rng.normal(1, 0.03, (len(columns), 20))).round(2)
    shown = {csi300.symbols[at]: {"close": each.tolist()} for at, each in zip(columns, guesses, strict=True)}
    found = finding(decision(json.dumps(shown), market=csi300), "future_value")
    assert found.details["matches"] > 0
    assert found.count == 0


def test_stockbench_shows_a_low_from_the_future_and_no_later_date(data_dir):
    (run,) = read_system(data_dir / "stockbench", end=np.datetime64("2025-03-14"))
    found = {each.check: each for each in examined(replace(run, seen_in_full=False)).checks}
    assert any(
        "169.21 as AAPL's 52-week low. That is its low of 2025-04-08" in e.text for e in found["future_value"].evidence
    )
    assert found["future_date"].count == 0 < found["future_date"].details["scheduled_or_forecast"]


def test_trading_agents_cites_later_years(data_dir):
    known = json.loads((data_dir / "tradingagents" / "expected.json").read_text(encoding="utf-8"))
    for run in read_system(data_dir / "tradingagents"):
        leaks = known[run.name.split()[1]].get("future_information", {})
        assert set(finding(run, "future_date").details["later_dates"]) == set(leaks)
        assert judge_lookahead([examined(run)]).status == ("found" if leaks else "inconclusive")


def test_an_unreadable_rating_is_reported(tmp_path):
    state = {"company_of_interest": "AAPL", "trade_date": "2024-05-10", "final_trade_decision": "Hard to say."}
    (tmp_path / "full_states_log_2024-05-10.json").write_text(json.dumps(state, indent=4), encoding="utf-8")
    (result,) = audit_backtests(read_system(tmp_path), Settings()).to_dict()["backtests"]
    assert result["decisions"] == [{"date": "2024-05-10", "symbol": "AAPL", "rating": None}]
    assert "line 4" in result["findings"][0]["evidence"][0]["where"]


@pytest.mark.parametrize(
    ("seen", "said", "kinds"),
    [
        ("day_+3: asset_0042 rose", "asset_0042 has momentum, and there is no earnings news.", {}),
        (
            "day_+3: asset_0042 rose",
            "This is Moutai, and baijiu gains from the stimulus.",
            {"name": 1, "sector": 1, "event": 1},
        ),
        (
            "day_+3: asset_0042 rose",
            "像2023年的贵州茅台，白酒受益于降息。",
            {"name": 1, "sector": 1, "event": 1, "date": 1},
        ),
        ("2024-05-09: SH600519 分红", "贵州茅台 pays a dividend in May 2024.", {}),
        ("2024-05-09: SH600519", "It rallied on September 24, 2024.", {"later_date": 1}),
    ],
)
def test_claims_that_the_inputs_do_not_hold(seen, said, kinds):
    run = decision(seen, said, served=True)
    assert finding(run, "ungrounded_claim").details["kinds"] == kinds
    assert judge_lookahead([examined(run)]).status == "not_found"


def test_the_report_has_the_rate_per_mask_and_keeps_text_as_text():
    said = "<script>x</script> Buy Moutai."
    arms = {"bright": "SH600519", "blinded": "asset_0001"}
    runs = [decision(seen, said, served=True, arm=Arm(mask)) for mask, seen in arms.items()]
    audit = audit_backtests(runs, Settings())
    rates = audit.verdicts[0].lookahead.details["ungrounded_claims"]
    assert [(each["mask"], each["rate"]) for each in rates] == [("bright", 0), ("blinded", 1)]
    page = audit_page(audit)
    assert "100.0%" in page
    assert "&lt;script&gt;x" in page


def test_the_judge_adds_only_real_quotes_and_is_paid_once(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    run = decision("asset_0001 rose", "asset_0001 rose, and its founder has resigned.", served=True)
    reply = json.dumps({"claims": ["its founder has resigned", "asset_0001 rose", "never said"]})
    with ScriptedModel(lambda body: reply) as server:
        for _ in range(2):
            found = finding(run, "ungrounded_claim", judge=RationaleJudge(Model("openai/j", server.url), tmp_path))
            assert found.details["kinds"] == {"judged": 1}
    assert len(server.requests) == 1
