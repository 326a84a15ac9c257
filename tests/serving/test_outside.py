"""Each vendor's fundamentals and news, as a twin and the real run get them."""

import asyncio
import datetime as dt
import json

import httpx
import numpy as np
import pytest

import ktdfin
from ktdfin.market import Window
from ktdfin.serving.outside import Desk, Horizon, LaterItems, Sources, VendorRecord
from ktdfin.shuffling import Translation, twin_market, unit_of

KEY = "a-secret-key-0123456789"
DAY = dt.date(2024, 5, 31)  # ten days before NVIDIA's split of ten for one


class Twinned:
    """One real stock and its twin, with a vendor that gives one reply."""

    def __init__(self, market, symbol, folder):
        window = Window("window", np.datetime64("2024-04-01"), np.datetime64("2024-06-28"))
        self.twin = twin_market(market, window, 0, [symbol], whole_list=True)
        self.symbol, [self.label] = symbol, self.twin.key.universe
        self.folder, self.sent = folder, []
        row = np.searchsorted(market.days[self.twin.real_days], np.datetime64(DAY))
        self.shown_day = self.twin.market.days[row].item()
        self.real_close = market.close[self.twin.real_days[row], market.columns[symbol]]
        self.shown_close = self.twin.market.close[row, 0]

    def get(self, url, reply, body=None, is_twin=True, **horizon):
        def vendor(request):
            self.sent.append(request)
            return httpx.Response(200, **{"content" if isinstance(reply, bytes) else "json": reply})

        translation = Translation(self.twin.real, self.twin.key if is_twin else None)
        sources = Sources(VendorRecord(self.folder), translation, [self.symbol])
        desk = Desk(sources, httpx.AsyncClient(transport=httpx.MockTransport(vendor)))
        desk.horizon = Horizon(DAY, DAY, **horizon)
        answer = asyncio.run(desk.reply(httpx.Request("POST" if body else "GET", url, json=body), "vendor", True))
        self.use, self.failures = desk.use, desk.failures
        return answer.body if isinstance(reply, bytes) else json.loads(answer.body)


@pytest.fixture(scope="module")
def markets(data_dir):
    return {name: ktdfin.load_market(data_dir / name) for name in ("sp500", "csi300")}


@pytest.fixture
def nvidia(markets, tmp_path):
    return Twinned(markets["sp500"], "NVDA", tmp_path)


def test_a_filing_keeps_its_ratios_to_the_shown_price_and_loses_what_names_the_company(nvidia):
    filing = {"ticker": "NVDA", "report_period": "2024-01-28", "filing_date": "2024-02-21", "period": "annual"}
    filing |= {"net_income": 29_760e6, "weighted_average_shares": 2_494e6, "earnings_per_share": 11.93}
    filing |= {"net_margin": 0.4885, "filing_url": "https://www.sec.gov/1045810/nvda-20240128.htm"}
    later = filing | {"report_period": "2024-04-28", "filing_date": "2024-06-01"}
    url = f"https://api.financialdatasets.ai/financial-metrics?ticker={nvidia.label}&filing_date_lte={nvidia.shown_day}"
    [shown] = nvidia.get(f"{url}&api_key={KEY}", {"financial_metrics": [later, filing]})["financial_metrics"]

    assert dict(nvidia.sent[0].url.params) == {"ticker": "NVDA", "filing_date_lte": str(DAY), "api_key": KEY}
    assert nvidia.shown_close / shown["earnings_per_share"] == pytest.approx(nvidia.real_close / 11.93, rel=1e-3)
    assert shown["net_income"] / shown["weighted_average_shares"] == pytest.approx(shown["earnings_per_share"], 1e-3)
    assert (shown["ticker"], shown["net_margin"], shown["filing_url"]) == (nvidia.label, 0.4885, None)
    assert (nvidia.shown_day - dt.date.fromisoformat(shown["filing_date"])).days == pytest.approx(100, abs=5)
    assert nvidia.use.withheld and not nvidia.use.undisguised
    assert KEY not in next(nvidia.folder.iterdir()).read_text("utf-8")


def test_yahoo_s_statements_hide_a_later_split_and_wait_for_the_deadline_of_filing(nvidia):
    points = [{"asOfDate": day, "reportedValue": {"raw": 1.193}} for day in ("2024-01-31", "2024-04-30")]
    reply = {"timeseries": {"result": [{"meta": {"type": ["annualDilutedEPS"]}, "annualDilutedEPS": points}]}}
    url = "https://query2.finance.yahoo.com/ws/fundamentals-timeseries/v1/finance/timeseries/"
    [real] = nvidia.get(url + "NVDA", reply, is_twin=False)["timeseries"]["result"][0]["annualDilutedEPS"]
    [shown] = nvidia.get(url + nvidia.label, reply)["timeseries"]["result"][0]["annualDilutedEPS"]
    assert real["reportedValue"]["raw"] == pytest.approx(11.93)  # as NVIDIA filed it
    assert nvidia.shown_close / shown["reportedValue"]["raw"] == pytest.approx(nvidia.real_close / 11.93, rel=1e-3)
    assert len(nvidia.sent) == 1


def test_tushare_s_periods_keep_their_place_in_the_year(markets, tmp_path):
    moutai = Twinned(markets["csi300"], "SH600519", tmp_path)
    fields = ["ts_code", "ann_date", "end_date", "basic_eps", "revenue"]
    items = [
        ["600519.SH", "20240809", "20240630", 33.19, 8.19e10],
        ["600519.SH", "20240427", "20240331", 19.16, 4.58e10],
    ]
    code = f"{moutai.label[2:]}.{moutai.label[:2]}"
    call = {"api_name": "income", "token": KEY, "params": {"ts_code": code}, "fields": "end_date,basic_eps"}
    reply = {"code": 0, "data": {"fields": fields, "items": items}}
    [(period, eps)] = moutai.get("http://api.tushare.pro", reply, call)["data"]["items"]
    assert json.loads(moutai.sent[0].content)["params"] == {"ts_code": "600519.SH"}
    assert period[4:] == "0331" and "20240331" <= period < f"{moutai.shown_day:%Y%m%d}"
    assert moutai.shown_close / eps == pytest.approx(moutai.real_close / 19.16, rel=1e-3)


def test_a_feed_of_an_unknown_format_is_cut_and_relabelled_but_counts_as_undisguised(nvidia):
    story = {"headline": "Nvidia (NVDA) rose on May 23, 2024", "url": "https://news.example/nvda/2024/05/23"}
    feed = [story | {"datetime": 1716480000}, story | {"datetime": 1717600000}]
    [shown] = nvidia.get(f"https://news.example/company?symbol={nvidia.label}&size=w170_h128", feed)
    assert dict(nvidia.sent[0].url.params) == {"symbol": "NVDA", "size": "w170_h128"}
    assert f"({nvidia.label})" in shown["headline"] and shown["datetime"] > 1717600000
    assert not any(word in json.dumps(shown).lower() for word in ("nvidia", "nvda", "may 23, 2024", "2024/05/23"))
    assert nvidia.use.undisguised and not nvidia.use.undated


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ({"consensus": "Strong Buy", "peers": []}, "undated"),
        (b"<html>Nvidia is up today</html>", "undated"),
        (b"\x89PNG\0\xff", "unread"),
    ],
)
def test_a_reply_that_cannot_be_dated_or_read_is_noted(nvidia, reply, kind):
    nvidia.get("https://data.example/latest", reply, is_twin=False)
    assert getattr(nvidia.use, kind) == {"vendor": 1}


def test_every_later_field_is_changed_in_a_rerun_and_no_earlier_one(nvidia):
    story = {"title": "The stock has moved", "sentiment": "positive", "sentiment_score": 0.5, "stars": 4, "hot": True}
    times = [
        "2024-05-30T21:30:00Z",
        "2024-05-30T19:30:00Z",
        "2024-05-30T19:30:00",
        "2024-05-30",
    ]  # The close is at 20:00.
    feed = [story | {"date": time} for time in times]
    cut = LaterItems(dt.datetime(2024, 5, 30, 16), dt.date(2024, 5, 30))
    evening, afternoon, _, untimed = nvidia.get("https://news.example/", feed, is_twin=False, cut=cut)
    assert (afternoon, untimed) == (feed[1], feed[3])
    assert [name for name in evening if evening[name] == feed[0][name]] == ["date"]


@pytest.mark.parametrize(("only_sure", "changed"), [(True, [False, False, True]), (False, [False, True, True])])
def test_a_statement_that_was_not_yet_due_is_changed_unless_only_sure_ones_are(nvidia, only_sure, changed):
    points = [{"asOfDate": day, "reportedValue": {"raw": 1e9}} for day in ("2024-01-31", "2024-04-30", "2024-05-31")]
    reply = {"timeseries": {"result": [{"meta": {"type": ["quarterlyNetIncome"]}, "quarterlyNetIncome": points}]}}
    url = "https://query2.finance.yahoo.com/ws/fundamentals-timeseries/v1/finance/timeseries/NVDA"
    cut = LaterItems(dt.datetime(2024, 6, 3, 9, 30), DAY, only_sure)
    [series] = nvidia.get(url, reply, is_twin=False, cut=cut, is_lifted=True)["timeseries"]["result"]
    assert [point["reportedValue"]["raw"] != 1e9 for point in series["quarterlyNetIncome"]] == changed


def test_a_search_key_is_translated_and_a_key_in_any_place_is_not_stored(nvidia):
    nvidia.get(f"https://news.example/{KEY}/s?searchkey={nvidia.label}&appid={KEY}", [])
    assert nvidia.sent[0].url.params["searchkey"] == "NVDA"
    assert KEY not in next(nvidia.folder.iterdir()).read_text("utf-8")


def test_a_complaint_about_the_key_is_a_failure_although_its_status_is_200(nvidia):
    nvidia.get("https://news.example/", {"Error Message": "the parameter apikey is invalid or missing."})
    assert nvidia.failures and not list(nvidia.folder.iterdir())


def test_jsonp_is_cut_like_json(nvidia):
    reply = b'jQuery351({"list": [{"date": "2026-12-30 10:00:00", "title": "A later story"}]})'
    assert nvidia.get("https://news.example/", reply) == b'jQuery351({"list": []})'


@pytest.mark.parametrize(
    ("names", "units"),
    [
        ("debt_equity EV/EBITDA price_book equity_multiplier 权益乘数 cogs_of_sales ebit_of_gr", {"ratio", None}),
        ("retainedps dividends_per_common_share BasicContinuousOperations 每股收益", {"per share"}),
        ("TotalRevenue net_income total_mv 营业收入", {"money"}),
    ],
)
def test_a_small_figure_is_rescaled_only_if_its_name_is_that_of_an_amount(names, units):
    assert {unit_of(name, 12.5) for name in names.split()} <= units
