"""Each vendor's real client, joined to `serve` in this process, against a market worked out by hand."""

import io
import json
import os
import runpy
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import curl_cffi.requests
import numpy as np
import pandas as pd
import pytest
import requests
import yfinance as yf
from hypothesis import given
from hypothesis import strategies as st
from support.markets import tiny_market
from support.vendor_agents import CLOSES

import ktdfin.serving
from ktdfin.market import Benchmark
from ktdfin.serving.vendors import ServedPrices, VendorReply, VendorRequest, is_vendor, serve, ticker_for

pytestmark = pytest.mark.filterwarnings("ignore::Warning:akshare.*", "ignore::DeprecationWarning:yfinance.*")

STARTUP = Path(ktdfin.serving.__file__).parent / "startup"

# From Monday 8 January: a dividend of 4 on the 10th, no bar on the 11th, two shares for one on the 15th, and four for
# one on the 18th, which is after the last day.
DAYS = pd.bdate_range("2024-01-08", periods=10)
TRADED = [100, 104, 102, None, 108, 55, 56, 58, 15, 16]
FACTORS = [1, 1, 1.04, 1.04, 1.04, 2.08, 2.08, 2.08, 8.32, 8.32]
LAST_DAY = np.datetime64("2024-01-17")
SERVED_DAYS = DAYS[[0, 1, 2, 4, 5, 6, 7]]
RAW = [100, 104, 102, 108, 55, 56, 58]
SPLIT_ADJUSTED = [50, 52, 51, 54, 55, 56, 58]
FORWARD = [50 / 1.04, 50, 51, 54, 55, 56, 58]
BACKWARD = [100, 104, 106.08, 112.32, 114.4, 116.48, 120.64]
INDEX = 3000.0 + 10 * np.arange(10)


def market_of(stock, other, unlisted, **fields):
    bars = {
        stock: [close and (close - 1, close) for close in TRADED],
        other: [(10, 11)] * 7 + [None] * 3,
        unlisted: [None] * 8 + [(20, 21)] * 2,
    }
    # The factor's level is arbitrary, as when it comes from closes that were adjusted up to a later day.
    factors = {stock: np.array(FACTORS) / FACTORS[-1]}
    return tiny_market(bars, factors, index=Benchmark("index", INDEX - 5, INDEX), **fields)


CHINA = market_of("SH600519", "SZ000001", "SZ300750")
US = market_of("AAPL", "BRK.B", "ARM")


def request_for(url, body=b""):
    parts = urlsplit(url)
    return VendorRequest("POST" if body else "GET", parts.hostname, parts.path, dict(parse_qsl(parts.query)), body)


class Vendors:
    """What the clients reach. It keeps what was served, what was unknown and what was refused."""

    def __init__(self):
        self.show(CHINA)

    def show(self, market, last_day=LAST_DAY):
        self.prices = ServedPrices(market, last_day)
        self.served, self.unknown, self.refused = set(), set(), set()

    def answer(self, url, body=None):
        request = request_for(url, body or b"")
        reply = serve(request, self.prices)
        if reply is None:
            self.refused.add(request.path)
            return VendorReply(b'{"error": "refused"}', status=403)
        assert is_vendor(request.host)
        self.served.update(reply.served)
        self.unknown.update(reply.unknown)
        return reply


@pytest.fixture
def vendors(monkeypatch, tmp_path):
    """Answers requests and curl_cffi in this process, and urllib through a proxy on loopback."""
    vendors = Vendors()

    def send(adapter, request, **options):
        reply, response = vendors.answer(request.url, request.body), requests.Response()
        response.status_code, response.raw, response.encoding = reply.status, io.BytesIO(reply.body), "utf-8"
        return response

    def curl(session, method, url, params=None, **options):
        url = requests.Request(method, url, params=dict(params or {})).prepare().url
        reply, response = vendors.answer(url), curl_cffi.requests.Response()
        response.status_code, response.content, response.url = reply.status, reply.body, url
        response.ok = reply.status < 400
        return response

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = vendors.answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(reply.status)
            self.end_headers()
            self.wfile.write(reply.body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    monkeypatch.setattr(curl_cffi.requests.Session, "request", curl)
    yf.set_tz_cache_location(str(tmp_path))
    yf.data.YfData.cache_get.cache_clear()
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "")
        yield vendors
        server.shutdown()


@pytest.fixture
def started(vendors, monkeypatch):
    """The start-up file's changes, made to clients that are already imported and undone after the test."""
    import akshare
    from baostock.common import context
    from baostock.util import socketutil

    decoder = akshare.stock.cons.hk_js_decode
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(akshare.stock.cons, "hk_js_decode", decoder)
    monkeypatch.setattr(socketutil, "send_msg", socketutil.send_msg)
    monkeypatch.setattr(socketutil.SocketUtil, "connect", socketutil.SocketUtil.connect)
    monkeypatch.setattr(context, "user_id", "anonymous", raising=False)
    runpy.run_path(str(STARTUP / "_ktdfin_clients.py"))["install"]()
    for name, module in list(sys.modules.items()):
        if name.startswith("akshare.") and vars(module).get("hk_js_decode") is decoder:
            monkeypatch.setattr(module, "hk_js_decode", akshare.stock.cons.hk_js_decode)


@pytest.fixture
def ak(started):
    return sys.modules["akshare"]


@pytest.fixture
def bs(started):
    return sys.modules["baostock"]


@pytest.fixture
def pro(vendors):
    return pytest.importorskip("tushare").pro_api("token")


def closes_of(vendor):
    if vendor == "tushare":
        pytest.importorskip("tushare")
    names = {}
    exec(CLOSES[vendor], names)
    return names["closes"]


def in_cents(expected):
    return pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("vendor", CLOSES)
def test_closes_end_at_the_last_day_and_know_no_later_split(vendor, vendors, started):
    closes = closes_of(vendor)(ticker_for("SH600519"), "2024-01-01", "2024-12-31")
    assert list(closes.index) == list(SERVED_DAYS)
    assert closes.tolist() == in_cents(SPLIT_ADJUSTED if vendor == "financial_datasets" else FORWARD)
    assert (vendors.served, vendors.unknown, vendors.refused) == ({"SH600519"}, set(), set())


@pytest.mark.parametrize("vendor", CLOSES)
def test_both_ends_of_a_range_are_included(vendor, vendors, started):
    assert list(closes_of(vendor)("600519", "2024-01-09", "2024-01-15").index) == list(SERVED_DAYS[1:5])


@pytest.mark.parametrize("vendor", CLOSES)
def test_a_fund_is_served_from_the_benchmark(vendor, vendors, started):
    assert closes_of(vendor)("510300", "2024-01-01", "2024-12-31").tolist() == INDEX[:8].tolist()
    assert vendors.served == {"SH510300"}


@pytest.mark.parametrize("code", ["600000", "300750"], ids=["not in the market", "listed later"])
@pytest.mark.parametrize("vendor", CLOSES)
def test_an_unknown_symbol_gets_no_bars_and_is_named(vendor, code, vendors, started):
    closes, found = closes_of(vendor), []
    with suppress(LookupError, TypeError, ValueError):  # Each client has its own way to fail on no data.
        found = closes(code, "2024-01-01", "2024-12-31")
    assert len(found) == 0
    assert not vendors.served
    assert [code in spelling for spelling in vendors.unknown] == [True]


@pytest.mark.parametrize("vendor", ["yahoo", "alpha_vantage", "financial_datasets"])
def test_us_symbols_on_dates_that_are_yet_to_come(vendor, vendors):
    shift = np.timedelta64(7 * 2000, "D")
    vendors.show(replace(US, times=US.times + shift), LAST_DAY + shift)
    closes = closes_of(vendor)
    assert list(closes("AAPL", "2060-01-01", "2069-01-01").index) == list(SERVED_DAYS + shift)
    assert closes("BRK-B", "2060-01-01", "2069-01-01").tolist() == [11] * 7
    assert closes("SPY", "2060-01-01", "2069-01-01").tolist() == INDEX[:8].tolist()


def test_which_symbols_stand_for_the_benchmark():
    def close(market, spelling):
        listing = ServedPrices(market, LAST_DAY).find(spelling)
        return listing and listing.bars.close[0]

    assert [close(US, name) for name in ("^GSPC", "VOO", "QQQ", "000300")] == [3000, 3000, None, None]
    assert [close(CHINA, name) for name in ("000300", "000001.SH", "000001", "SPY")] == [3000, 3000, 11, None]
    assert close(replace(US, index=replace(US.index, name="NASDAQ-100")), "QQQ") == 3000
    assert close(market_of("SPY", "A", "B"), "SPY") == 100


@pytest.mark.parametrize(
    ("ratio", "split", "dividend"),
    [(1.02, 1, 2), (10, 10, 0), (1.5 * 1.02, 1.5, 2 / 1.5), (1.3, 1.3, 0), (1.9999, 2, 0), (1 / 8, 1 / 8, 0)],
)
def test_an_ex_date_is_read_as_a_split_and_a_dividend(ratio, split, dividend):
    market = tiny_market({"A": [(102, 102), (50, 50)]}, {"A": [1, ratio]})
    bars = ServedPrices(market, LAST_DAY).find("A").bars
    assert (bars.split[1], bars.dividend[1]) == pytest.approx((split, dividend))


def test_yahoo_restates_for_splits_and_lists_the_events(vendors):
    vendors.show(US)
    bars = yf.download(["AAPL", "SPY"], start="2024-01-01", auto_adjust=False, actions=True, progress=False)
    apple = bars.xs("AAPL", axis=1, level="Ticker").dropna()
    assert apple["Close"].tolist() == SPLIT_ADJUSTED
    assert apple["Open"].tolist() == [49.5, 51.5, 50.5, 53.5, 54, 55, 57]
    assert apple["Adj Close"].tolist() == pytest.approx(FORWARD)
    assert apple["Volume"].tolist() == [2e7] * 4 + [1e7] * 3
    assert apple["Dividends"].tolist() == [0, 0, 2, 0, 0, 0, 0]
    assert apple["Stock Splits"].tolist() == [0, 0, 0, 0, 2, 0, 0]


def test_yahoo_counts_back_from_the_last_day(vendors, simulated):
    vendors.show(simulated, np.datetime64("2024-06-28"))
    ticker = yf.Ticker("000300.SS")
    firsts = {span: str(ticker.history(period=span).index[0].date()) for span in ("5d", "1mo", "ytd", "1y")}
    assert firsts == {"5d": "2024-06-24", "1mo": "2024-05-29", "ytd": "2024-01-02", "1y": "2023-06-29"}


def test_yahoo_weeks_quotes_and_refusals(vendors):
    vendors.show(US)
    ticker = yf.Ticker("AAPL")
    weeks = ticker.history(start="2024-01-08", end="2024-02-01", interval="1wk", auto_adjust=False)
    assert weeks.index.day.tolist() == [8, 15]
    assert weeks[["Open", "High", "Low", "Close"]].to_numpy().tolist() == [[49.5, 54, 49.5, 54], [54, 58, 54, 58]]
    assert ticker.history(period="5d", interval="1h").empty
    quick = ticker.fast_info
    assert (quick["currency"], quick["lastPrice"], quick["quoteType"]) == ("USD", 58, "EQUITY")
    assert [quote["symbol"] for quote in yf.Search("aapl").quotes] == ["AAPL"]
    assert not vendors.refused
    assert ticker.info["currentPrice"] == 58
    assert "/v10/finance/quoteSummary/AAPL" in vendors.refused


@pytest.mark.parametrize(("adjust", "expected"), [("", RAW), ("qfq", FORWARD), ("hfq", BACKWARD)])
def test_each_adjustment_of_chinas_vendors(adjust, expected, ak, bs):
    assert ak.stock_zh_a_hist("600519", adjust=adjust)["收盘"].tolist() == in_cents(expected)
    assert ak.stock_zh_a_daily("sh600519", adjust=adjust)["close"].tolist() == in_cents(expected)
    flag = {"": "3", "qfq": "2", "hfq": "1"}[adjust]
    rows = bs.query_history_k_data_plus("sh.600519", "close", "2024-01-01", adjustflag=flag).get_data()
    assert rows["close"].astype(float).tolist() == in_cents(expected)


def test_eastmoney_and_sina_give_their_own_columns_and_units(vendors, ak):
    vendors.show(replace(CHINA, market_value=CHINA.close * 5e8))
    ex_date = ak.stock_zh_a_hist("600519", start_date="20240110", end_date="20240110").iloc[0, 2:]
    assert ex_date.tolist() == [101, 102, 102, 101, 1e5, 102e7, 1, 2, 2, 2]
    ex_date = ak.stock_zh_a_daily("sh600519", "20240110", "20240110").iloc[0, 1:]
    assert ex_date.tolist() == [101, 102, 101, 102, 1e7, 102e7, 5e8, 0.02]
    assert ak.stock_zh_a_hist("600519", "weekly")["收盘"].tolist() == [108, 58]
    assert not vendors.refused


def test_akshare_reads_indices_funds_and_the_calendar(vendors, ak):
    levels = INDEX[:8].tolist()
    assert ak.index_zh_a_hist("000300")["收盘"].tolist() == levels
    assert ak.stock_zh_index_daily_em("sh000300")["close"].tolist() == levels
    assert ak.fund_etf_hist_em("510300")["收盘"].tolist() == levels
    assert ak.stock_zh_index_daily("sh000300")["close"].tolist() == levels
    assert ak.tool_trade_date_hist_sina()["trade_date"].tolist()[1:11] == list(DAYS.date)
    assert not vendors.unknown and not vendors.refused


def test_spot_quotes_are_those_of_the_last_day(ak):
    spot = ak.stock_zh_a_spot_em().set_index("代码")
    assert spot.index.tolist() == ["600519", "000001"]
    columns = ["最新价", "今开", "最高", "最低", "昨收", "涨跌额", "成交量"]
    assert spot.loc["600519", columns].tolist() == [58, 57, 58, 57, 56, 2, 1e5]
    assert np.isnan(spot.loc["000001", "最新价"])


def test_efinance(vendors, started, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    stock = pytest.importorskip("efinance").stock
    assert stock.get_quote_history("600519")["收盘"].tolist() == in_cents(FORWARD)
    assert stock.get_quote_history("000300")["收盘"].tolist() == INDEX[:8].tolist()
    assert stock.get_quote_history("600000").empty
    assert stock.get_latest_quote("600519")["最新价"].tolist() == [58]
    assert stock.get_realtime_quotes()["股票代码"].tolist() == ["600519", "000001"]
    assert (vendors.unknown, vendors.refused) == ({"600000"}, set())
    assert "600519" in (tmp_path / ".efinance-search-cache.json").read_text(encoding="utf-8")


def test_tushare_gives_traded_prices_in_its_own_units(vendors, pro):
    bars = pro.daily(ts_code="600519.SH")
    assert bars["close"].tolist() == RAW[::-1]
    assert bars.iloc[4].tolist() == ["600519.SH", "20240110", 101, 102, 101, 102, 100, 2, 2, 1e5, 102e4]
    assert pro.adj_factor(ts_code="600519.SH")["adj_factor"].tolist() == [2.08, 2.08, 2.08, 1.04, 1.04, 1, 1]
    one_day = pro.daily(trade_date="20240109", fields="ts_code,close")
    assert one_day.to_numpy().tolist() == [["600519.SH", 104], ["000001.SZ", 11]]
    assert pro.daily(trade_date="20240118").empty
    assert pro.index_daily(ts_code="000300.SH", limit=2, offset=1)["close"].tolist() == [3060, 3050]
    assert pro.stock_basic(list_status="L")["ts_code"].tolist() == ["600519.SH", "000001.SZ"]
    calendar = pro.trade_cal(start_date="20240112", end_date="20240115", is_open=1)
    assert calendar[["cal_date", "pretrade_date"]].to_numpy().tolist() == [
        ["20240115", "20240112"],
        ["20240112", "20240111"],
    ]
    with pytest.raises(Exception, match="权限"):
        pro.stk_mins(ts_code="600519.SH", freq="5min")
    assert pro.income(ts_code="600519.SH").empty
    assert vendors.refused == {"/dataapi/income"}


def test_baostock_keeps_its_own_results_and_errors(vendors, bs):
    assert bs.login().error_code == "0"
    fields = "date, code, preclose, volume, pctChg, turn"
    result = bs.query_history_k_data_plus("sh.600519", fields, "2024-01-10", "2024-01-10")
    assert result.next()
    assert result.get_row_data() == ["2024-01-10", "sh.600519", "100.0000", "10000000", "2.0000", ""]
    assert not result.next()
    assert bs.query_trade_dates("2024-01-12", "2024-01-15").get_data()["is_trading_day"].tolist() == list("1001")
    assert bs.query_history_k_data_plus("sh.600519", "close", frequency="5").error_code != "0"
    assert bs.query_history_k_data_plus("sh.600519", "clsoe").error_code != "0"
    assert bs.query_profit_data("sh.600519", 2023, 4).error_code != "0"
    assert vendors.refused == {"/baostock/query_profit_data"}
    assert bs.logout().error_code == "0"


def test_alpha_vantage_in_json(vendors, simulated):
    def ask(function, symbol="AAPL"):
        return requests.get(f"https://www.alphavantage.co/query?function={function}&symbol={symbol}").json()

    vendors.show(US)
    assert ask("TIME_SERIES_DAILY_ADJUSTED")["Time Series (Daily)"]["2024-01-10"] == {
        "1. open": "101.0000",
        "2. high": "102.0000",
        "3. low": "101.0000",
        "4. close": "102.0000",
        "5. adjusted close": "51.0000",
        "6. volume": "10000000",
        "7. dividend amount": "4.0000",
        "8. split coefficient": "1.0000",
    }
    assert ask("GLOBAL_QUOTE")["Global Quote"]["05. price"] == "58.0000"
    assert list(ask("TIME_SERIES_INTRADAY")) == ["Information"]
    vendors.show(simulated, simulated.days[500])
    compact = ask("TIME_SERIES_DAILY", "000300.SHH")["Time Series (Daily)"]
    assert list(compact) == [str(day) for day in simulated.days[500:400:-1]]


def test_the_start_up_file_changes_clients_as_they_are_imported(vendors):
    """The child asks for each https address over http, since this proxy has no certificate."""
    program = f"""
import sys
before = set(sys.modules)
import _ktdfin_clients
_ktdfin_clients.install()
assert set(sys.modules) - before <= {{"_ktdfin_clients", "__future__"}}
import requests
get = requests.get
requests.get = lambda url, **options: get(url.replace("https:", "http:"), **options)
for source in {[CLOSES["sina"], CLOSES["baostock"]]!a}:
    exec(source)
    print(closes("600519", "2024-01-01", "2024-12-31").round(2).tolist(), file=sys.stderr)
"""
    environment = os.environ | {"PYTHONPATH": str(STARTUP), "PYTHONWARNINGS": "ignore"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert run.stderr.splitlines() == ["[48.08, 50.0, 51.0, 54.0, 55.0, 56.0, 58.0]"] * 2


def tushare_call(name, **parameters):
    return request_for("http://api.waditu.com/dataapi", json.dumps({"api_name": name, "params": parameters}).encode())


def baostock_call(method, *arguments):
    body = "0" * 21 + "\1".join([method, "anonymous", "1", "2000", *arguments, "0"])
    return request_for(f"http://prices.ktdfin.invalid/baostock/{method}", body.encode())


YAHOO = "https://query2.finance.yahoo.com"
EASTMONEY = "https://push2his.eastmoney.com/api/qt"
KLINES = f"{EASTMONEY}/stock/kline/get?secid=1.600519&fields2=f51,f52,f53,f56,f58,f59,f60,f61"
ALPHA_VANTAGE = "https://www.alphavantage.co/query?symbol=600519&function="
FINANCIAL_DATASETS = "https://api.financialdatasets.ai/prices/?ticker=600519"
# Requests for the bars up to 12 January.
RANGES = [
    request_for(f"{KLINES}&fqt=1&beg=0&end=20240112&klt=101&lmt=9"),
    request_for(f"{KLINES}&fqt=2&end=20240112&klt=102"),
    request_for(f"{FINANCIAL_DATASETS}&start_date=2024-01-01&end_date=2024-01-12&interval=day&interval_multiplier=1"),
    tushare_call("daily", ts_code="600519.SH", end_date="20240112"),
    tushare_call("adj_factor", ts_code="600519.SH", end_date="20240112"),
    baostock_call("query_history_k_data_plus", "sh.600519", "close,preclose", "2024-01-01", "2024-01-12", "d", "2"),
]
CHART = request_for(f"{YAHOO}/v8/finance/chart/600519.SS?period1=0&period2=1705100000&events=div&interval=1d")
REQUESTS = [
    *RANGES,
    CHART,
    request_for(f"{YAHOO}/v8/finance/chart/510300.SS?range=1y"),
    request_for(f"{YAHOO}/v7/finance/quote?symbols=600519.SS,300750.SZ"),
    request_for(f"{EASTMONEY}/clist/get?fs=m:1+t:2,m:0+t:80&fields=f2,f3,f12&pn=1&pz=20&fid=f3"),
    request_for(f"{EASTMONEY}/ulist.np/get?secids=1.600519&fields=f2"),
    request_for(f"{ALPHA_VANTAGE}TIME_SERIES_DAILY_ADJUSTED"),
    request_for(f"{ALPHA_VANTAGE}TIME_SERIES_WEEKLY_ADJUSTED&datatype=csv"),
    *(request_for(f"https://finance.sina.com.cn/realstock/company/sh600519/{name}.js") for name in ("klc_kl", "qfq")),
    tushare_call("stock_basic"),
    tushare_call("trade_cal", start_date="20240101"),
    baostock_call("query_trade_dates", "2024-01-01", "2024-02-01"),
]


def changed_after(market, row):
    """The market with other prices, volumes, factors and benchmark levels after this row."""
    scale = np.where(np.arange(len(market.times)) > row, 3.0, 1.0)
    arrays = {name: array * scale[:, None] for name, array in market.arrays().items() if name != "member"}
    return replace(market, index=Benchmark("index", market.index.open * scale, market.index.close * scale), **arrays)


@pytest.mark.parametrize("asked", REQUESTS, ids=lambda asked: asked.host)
def test_no_reply_depends_on_a_later_bar(asked):
    reply = serve(asked, ServedPrices(CHINA, LAST_DAY))
    assert reply.status == 200
    assert reply == serve(asked, ServedPrices(changed_after(CHINA, 7), LAST_DAY))


def test_bars_up_to_the_anchor_do_not_depend_on_those_served_after_it():
    anchor = np.datetime64("2024-01-12")
    first, second = (ServedPrices(market, LAST_DAY, adjusted_to=anchor) for market in (CHINA, changed_after(CHINA, 4)))
    assert [serve(asked, first) for asked in RANGES] == [serve(asked, second) for asked in RANGES]
    charts = [
        json.loads(serve(CHART, prices).body)["chart"]["result"][0] | {"meta": None} for prices in (first, second)
    ]
    assert charts[0] == charts[1]
    assert charts[0]["indicators"]["quote"][0]["close"] == RAW[:4]
    assert first.find("600519").adjusted("forward").close[-3:].tolist() == pytest.approx([110, 112, 116])


@pytest.mark.parametrize(
    "asked",
    [
        request_for("https://example.com/v8/finance/chart/AAPL"),
        request_for("https://query2.finance.yahoo.com.example.com/v8/finance/chart/AAPL"),
        request_for(f"{YAHOO}/ws/fundamentals-timeseries/v1/finance/timeseries/AAPL"),
        request_for(f"{EASTMONEY}/clist/get?fs=m:90+t:2&fields=f2"),
        request_for(f"{ALPHA_VANTAGE}NEWS_SENTIMENT"),
        request_for("https://api.financialdatasets.ai/financial-metrics/?ticker=AAPL"),
        request_for("https://finance.sina.com.cn/stock/"),
        tushare_call("daily_basic", ts_code="600519.SH"),
    ],
    ids=lambda asked: asked.host,
)
def test_what_is_not_a_price_is_not_served(asked):
    assert serve(asked, ServedPrices(CHINA, LAST_DAY)) is None


@pytest.mark.parametrize(
    "asked",
    [
        request_for(f"{YAHOO}/v8/finance/chart/600519.SS?period1=yesterday"),
        request_for(f"{KLINES}&fqt=7"),
        request_for(f"{FINANCIAL_DATASETS}&start_date=2024-02-30"),
        request_for("https://www.alphavantage.co/query"),
        request_for("http://api.waditu.com/dataapi", b"[1]"),
        request_for("http://prices.ktdfin.invalid/baostock/query_trade_dates", b"\xff"),
    ],
    ids=lambda asked: asked.host,
)
def test_a_malformed_request_gets_a_400(asked):
    assert serve(asked, ServedPrices(CHINA, LAST_DAY)).status == 400


ODD_TEXT = st.text(max_size=8) | st.sampled_from(["-1", "0", "9" * 15, "99999999", "00000000", "9999mo", "99y", "nan"])


@pytest.mark.parametrize("asked", REQUESTS, ids=lambda asked: asked.host)
@given(data=st.data())
def test_no_value_of_a_parameter_raises(asked, data):
    if asked.query:
        asked = replace(
            asked, query={**asked.query, data.draw(st.sampled_from(list(asked.query))): data.draw(ODD_TEXT)}
        )
    elif asked.host == "api.waditu.com":
        name = data.draw(st.sampled_from(["ts_code", "trade_date", "end_date", "limit", "offset", "is_open"]))
        call = json.loads(asked.body)
        asked = tushare_call(call["api_name"], **call["params"] | {name: data.draw(ODD_TEXT)})
    elif asked.body:
        fields = asked.body.split(b"\1")
        fields[data.draw(st.integers(0, len(fields) - 1))] = data.draw(ODD_TEXT).encode()
        asked = replace(asked, body=b"\1".join(fields))
    last_day = data.draw(st.sampled_from([LAST_DAY, LAST_DAY - 9, LAST_DAY - 30]))
    reply = serve(asked, ServedPrices(CHINA, last_day))
    assert reply is None or reply.status in (200, 400, 404, 422)
