"""The real baostock, yfinance and akshare, in their child process, against stand-in sites on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from market.sites.server import Sites, Stock

from ktdfin import audit, check_market, load_market, run
from ktdfin.__main__ import main
from ktdfin.errors import DataError, UnfinishedError, UsageError
from ktdfin.market import Security, fetch, fetch_command, fetch_market, find_fetched
from ktdfin.market._indices import INDICES
from ktdfin.market._names import bundled_names, with_names
from ktdfin.market.fetching import _client, _downloads, _fetch, _members, _store
from ktdfin.market.fetching._client import Worker

DAYS = pd.bdate_range("2024-03-01", "2024-03-29")
EX_DAY, SUSPENDED = DAYS[10], DAYS[4:6]
CODES = ("sh609991", "sh689991", "sz000994", "sz309991", "sh609992", "sh609993")
PAIR = ["609991.SH", "000994.SZ"]
NO_BAOSTOCK = {"baostock": "banned"}


def bars(seed, days=DAYS, level=20.0):
    random = np.random.default_rng(seed)
    close = (level * np.cumprod(1 + random.uniform(-0.03, 0.03, len(days)))).round(2)
    volume = random.integers(10_000, 90_000, len(days)) * 100
    prices = {"open": close - 0.05, "high": close + 0.1, "low": close - 0.1, "close": close}
    return pd.DataFrame(prices | {"volume": volume, "amount": (volume * close).round()}, days).round(2)


def stock(seed, us=False):
    """Two days suspended, and later a dividend of 0.5."""
    table = bars(seed).drop(SUSPENDED)
    table["pre_close"] = table["close"].shift().bfill() - 0.5 * (table.index == EX_DAY)
    table["dividend"] = 0.5 * (table.index == EX_DAY)
    ratio = 1 + 0.5 / table.loc[EX_DAY, "pre_close"]
    steps = [{"f": "1", "c": "-0.5"}, {"f": "1", "c": "0"}] if us else [{"f": "3.0"}, {"f": str(3 * ratio)}]
    factors = [{"d": day, **step} for day, step in zip(("1900-01-01", f"{EX_DAY:%Y-%m-%d}"), steps, strict=True)]
    return Stock(table, factors, (f"旧名{seed}", f"新名{seed}"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sites, worker = Sites(), Worker(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in sites.environment.items():
            patch.setenv(name, value)
        # One child serves every test, since importing akshare is slow.
        patch.setattr(_client, "Worker", lambda cache: worker)
        patch.setattr(_client.DataClient, "close", lambda client: None)
        yield sites
    worker.stop()
    sites.close()


@pytest.fixture
def sites(server, tmp_path, monkeypatch):
    monkeypatch.setenv("KTDFIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    index = bars(99, level=3000)
    server.reset({code: stock(seed) for seed, code in enumerate(CODES)}, {"sh000300": index, "sh000016": index})
    server.members = {code: (f"新名{seed}", f"New Name {seed}") for seed, code in enumerate(CODES[:2])}
    server.rosters = {"2020-01-06": CODES[:2]}
    server.industries = {CODES[0]: {"2021-07-30": "340501", "2010-01-04": "480301", "2025-07-30": "270101"}}
    return server


def get(what=PAIR, end="2024-03-29", **options):
    return fetch(what, "2024-03-01", end, **{"pause": 0} | options)


def with_members(monkeypatch, spells):
    table = pd.DataFrame(spells, columns=["symbol", "start", "end"]).astype({"start": "M8[s]", "end": "M8[s]"})
    monkeypatch.setattr(_members, "past_members", lambda key: table)


def many(sites, count):
    codes = [f"sh6098{number:02}" for number in range(count)]
    sites.stocks = {code: stock(seed) for seed, code in enumerate(codes)}
    return codes


def assert_true_to(sites, market):
    for column, symbol in enumerate(market.symbols):
        truth = (sites.stocks.get(symbol) or sites.stocks[symbol.lower()]).bars.reindex(market.times)
        for field in ("open", "high", "low", "close", "volume"):
            np.testing.assert_allclose(getattr(market, field)[:, column], truth[field], rtol=1e-12)
        returns = (truth["close"] / truth["pre_close"] - 1)[1:]
        np.testing.assert_allclose(market.returns[1:, column], returns, atol=1e-9)
        assert market.times[market.ex_ratio[:, column] != 1].tolist() == [EX_DAY]


def test_an_index_arrives_whole_and_then_loads_offline(sites):
    result = get("sse50")
    sites.requests.clear()
    market = load_market("sse50")
    assert not sites.requests
    assert market.fingerprint() == result.market.fingerprint()
    assert market.symbols == ("SH609991", "SH689991")
    assert_true_to(sites, market)
    np.testing.assert_allclose(
        market.amount[0], [sites.stocks[code].bars["amount"].iloc[0] for code in CODES[:2]], atol=1
    )
    np.testing.assert_allclose(market.market_value[0], market.close[0] * 1e9)
    assert market.benchmark.name == "SSE50"
    np.testing.assert_array_equal(market.benchmark.close, sites.indices["sh000016"]["close"])
    first = market.securities[0]
    assert (first.name, first.name_en, first.former_names) == ("新名0", "New Name 0", ("旧名0",))
    assert first.industry == "食品饮料"  # that of the start, and not the one given in 2025
    assert set(result.sources.values()) == {"Baostock"}


def test_baostock_gives_st_flags_and_valuations_in_one_request(sites):
    truth = sites.stocks["sh609991"].bars
    truth["is_st"] = (truth.index >= EX_DAY).astype(int)
    market = get("609991").market
    assert len(sites.asked("baostock.*609991")) == 1
    assert not sites.asked("company/|eastmoney|qq.com")
    traded = market.traded[:, 0]
    np.testing.assert_array_equal(market.is_st[traded, 0], truth["is_st"])
    for field, per_share in {"pe_ttm": 2, "pb": 10, "ps_ttm": 5, "pcf_ttm": -4}.items():
        np.testing.assert_allclose(getattr(market, field)[traded, 0], truth["close"] / per_share)


def test_a_second_page_is_read_and_a_lost_one_is_not_taken_for_the_end(sites):
    days = pd.bdate_range(end="2024-03-29", periods=2050)
    table = bars(5, days)
    table["pre_close"] = table["close"].shift().bfill()
    sites.reset({"sh609991": Stock(table, [])}, {"sh000300": table})
    np.testing.assert_array_equal(fetch("609991", days[0], pause=0).market.close[:, 0], table["close"])
    sites.faults = {"plus 2 .*609991": "dropped", "sina": "banned"}
    assert fetch("609991", days[0], pause=0, refresh=True).sources == {"SH609991": "Eastmoney"}


@pytest.mark.parametrize("fault", ["expired", "dropped"])
def test_a_session_that_baostock_ended_is_opened_again(sites, fault):
    faults = iter([fault])
    sites.faults = {"sz.000994": lambda: next(faults, None)}
    assert set(get().sources.values()) == {"Baostock"}


def test_beijing_stocks_come_from_sina(sites):
    sites.stocks["bj920991"] = stock(7)
    result = get("920991.BJ,609991.SH")
    assert result.sources == {"BJ920991": "Sina", "SH609991": "Baostock"}
    assert "Bars of BJ920991 did not come from Baostock" in str(result.market.notes)
    assert get("920991.BJ,609991.SH").downloaded == 0


@pytest.mark.parametrize(
    ("down", "source"),
    [
        ("baostock", "Sina"),
        ("sina|eastmoney|qq.com|gtimg", "Baostock"),
        ("baostock|sina", "Eastmoney"),
        ("baostock|klc|eastmoney", "Tencent"),
    ],
)
def test_sources_that_are_down_are_left_alone_and_the_next_gives_the_same(sites, down, source):
    sites.faults = {down: "dropped"}
    result = get(CODES[:5])  # akshare leaves Tencent's sz000 in lots, and multiplies its sh689 once too often.
    assert set(result.sources.values()) == {source}
    assert_true_to(sites, result.market)
    np.testing.assert_allclose(result.market.market_value[0], result.market.close[0] * 1e9)
    assert sorted(each.name for each in result.market.securities) == [f"新名{seed}" for seed in range(5)]
    assert source == "Baostock" or len(sites.asked("baostock")) <= 5
    assert not sites.asked("eastmoney.*000994") or source == "Eastmoney"


def test_many_members_take_a_request_each_and_an_update_one_a_day(sites, monkeypatch):
    monkeypatch.setattr(_members, "_FEW", 5)
    codes = many(sites, 12)
    with_members(monkeypatch, [(code.upper(), "2020-01-01", None) for code in codes])
    sites.today = "2024-03-13"
    first = get("csi300")
    assert len(sites.asked("6098")) == 12
    assert first.market.securities[3].former_names == ("旧名3",)
    sites.today, sites.requests = "2024-03-15", []
    second = get("csi300")
    assert [request.split()[1] for request in sites.requests] == [
        "query_history_k_data_plus",
        *["query_daily_history_k_AStock"] * 2,
    ]
    assert second.revised == {}
    assert_true_to(sites, second.market)
    assert np.isfinite(second.market.is_st[-1]).all()


def test_yearly_lists_without_a_renaming_are_made_up_for_by_sina(sites, monkeypatch):
    monkeypatch.setattr(_members, "_FEW", 2)
    for each in sites.stocks.values():
        each.renamed = 1990
    assert "former company names" in str(get(CODES[:3]).market.notes)
    market = get(CODES[:3]).market
    assert "former company names" not in str(market.notes)
    assert sorted(each.former_names for each in market.securities) == [("旧名0",), ("旧名1",), ("旧名2",)]


def test_dated_rosters_give_the_sse50_its_past_members(sites):
    sites.rosters = {"2020-01-06": CODES[:2], "2024-03-11": CODES[1:3]}
    market = get("sse50").market
    assert market.symbols == ("SH609991", "SH689991", "SZ000994")
    changed = market.times >= np.datetime64("2024-03-11")
    np.testing.assert_array_equal(market.member.T, [~changed, changed | ~changed, changed])
    sites.requests.clear()
    assert (get("sse50").changed, sites.asked("sz50")) == (False, [])


@pytest.mark.parametrize(("faults", "members"), [({}, [False, True, True]), ({"hs300": "banned"}, [True, True])])
def test_changes_since_the_bundled_list_come_from_baostock_or_are_said_to_be_missing(
    sites, monkeypatch, faults, members
):
    with_members(monkeypatch, [(code.upper(), "2020-01-01", None) for code in CODES[:2]])
    monkeypatch.setattr(_members, "_known_through", lambda: pd.Timestamp("2024-03-05"))
    sites.rosters = {"2020-01-06": CODES[:2], "2024-03-18": CODES[1:3]}
    sites.members = dict.fromkeys(CODES[1:3], ("名", "Name"))
    sites.faults = faults
    market = get("csi300").market
    assert market.member[-1].tolist() == members
    assert ("Changes of members after 2024-03-05 may be missing" in str(market.notes)) == bool(faults)


@pytest.mark.parametrize(("index", "code"), [("sp500", ".INX"), ("nasdaq100", ".NDX"), ("dow30", ".DJI")])
def test_stale_us_membership_is_said(sites, monkeypatch, index, code):
    with_members(monkeypatch, [("AAA", "2020-01-01", None)])
    monkeypatch.setattr(_members, "_known_through", lambda: pd.Timestamp("2024-03-20"))
    sites.reset({"AAA": stock(1, us=True)}, {code: bars(9, level=5000)})
    assert "Changes of members" not in str(get(index, end="2024-03-20").market.notes)
    assert "Changes of members after 2024-03-20 may be missing" in str(get(index).market.notes)


def test_later_members_never_stand_in_for_the_starts(sites):
    sites.rosters = {}
    with pytest.raises(UnfinishedError, match="members of SSE50 on 2024-03-01"):
        get("sse50")
    sites.reset({}, {".INX": bars(9, pd.bdate_range("2005-01-03", periods=20))})
    with pytest.raises(UsageError, match="2010-01-01"):
        fetch("sp500", "2005-01-03", "2005-01-20", pause=0)


def test_the_csi500s_early_members_come_from_baostock(sites, monkeypatch):
    monkeypatch.setitem(INDICES, "csi500", replace(INDICES["csi500"], members_from="2024-03-26"))
    with_members(monkeypatch, [(code.upper(), "2007-01-15", None) for code in CODES[2:4]])
    sites.indices["sh000905"] = sites.indices["sh000300"]
    sites.faults = {"zz500": "banned"}
    with pytest.raises(UnfinishedError, match="2024-03-26"):
        get("csi500")
    sites.faults, sites.rosters = {}, {"2020-01-06": CODES[:2], "2024-03-11": CODES[1:3]}
    market = get("csi500").market
    spans = [(str(days[0])[5:], str(days[-1])[5:]) for days in (market.days[each] for each in market.member.T)]
    assert spans == [("03-01", "03-08"), ("03-01", "03-25"), ("03-11", "03-29"), ("03-26", "03-29")]
    assert market.hindsight_until is None


def test_members_that_an_earlier_release_dated_back_open_and_start_no_run(sites, tmp_path):
    fingerprint = get("sse50").market.fingerprint()
    path = _store.market_folder("sse50") / "manifest.json"
    manifest = json.loads(path.read_text("utf-8"))
    del manifest["versions"][0]["hindsight_until"]
    manifest["versions"][0]["lacking"] = ["past_members"]
    path.write_text(json.dumps(manifest), "utf-8")
    market = load_market("sse50")
    assert market.fingerprint() == fingerprint
    with pytest.raises(UsageError, match="data fetch sse50"):
        run(market, agent="momentum", out=tmp_path / "run")
    assert get("sse50").market.hindsight_until is None


@pytest.mark.parametrize(("key", "size"), [("csi300", 300), ("csi500", 500), ("sp500", 500), ("nasdaq100", 100)])
def test_the_bundled_members_are_whole_and_keep_changing_from_the_day_that_they_are_trusted(key, size):
    spells, first = _members.past_members(key), pd.Timestamp(INDICES[key].members_from)
    assert ((spells["start"] <= first) & ~(spells["end"] < first)).sum() >= 0.98 * size
    assert set(range(first.year + 1, 2027)) <= set(spells["start"].dt.year)


def test_a_company_has_the_name_of_the_day(sites, monkeypatch):
    sites.stocks["sh609991"] = replace(stock(0), names=("联创光电", "ST联光"), renamed=2025)
    sites.stocks["sz000994"].renamed = 2025
    sites.members = {}
    for few in (50, 1):  # With a few stocks the names come from Sina, and only their dates from the yearly lists.
        monkeypatch.setattr(_members, "_FEW", few)
        troubled, renamed = get().market.securities
        assert [troubled.on(day).name for day in ("2024-03-01", "2026-03-01")] == ["联创光电"] * 2
        assert [renamed.on(day).name for day in ("2020-03-01", "2025-12-31", "2026-01-01")] == [
            "旧名2",
            "旧名2",
            "新名2",
        ]


def test_the_bundled_names_follow_renamings_and_no_mergers():
    meta = with_names(Security("META"), bundled_names("META"))
    assert (meta.on("2021-06-01").name, meta.on("2023-01-03").name[:4]) == ("Facebook", "Meta")
    assert "中国重工" not in [name for _, name in bundled_names("SH600150")]
    assert {"GAP", "FBIN"} <= set(_members.past_members("sp500")["symbol"])


def test_the_sp500_has_its_past_members():
    spells = _members.past_members("sp500").set_index("symbol")
    # Uber joined on 2023-12-18, and Twitter had been taken private by November 2022.
    assert (spells.loc["UBER", "start"], spells.loc["TWTR", "end"].year) == (pd.Timestamp("2023-12-18"), 2022)
    assert fetch_command("sp500") == "ktdfin data fetch sp500"


def test_a_late_bar_holds_its_day_back_and_is_fetched_again(sites):
    sites.late = {"sz000994": ["2024-03-29"]}
    first = get()
    assert str(first.market.days[-1]) == "2024-03-28"
    assert "2024-03-29 is left out" in repr(first)
    sites.late = {}
    second = get()
    assert (second.downloaded, second.revised, str(second.market.days[-1])) == (1, {}, "2024-03-29")
    assert_true_to(sites, second.market)


def test_a_suspension_on_the_last_day_holds_nothing_back(sites):
    sites.stocks["sz000994"].bars = stock(2).bars.drop(DAYS[-2])
    sites.today = "2024-03-28"
    assert str(get().market.days[-1]) == "2024-03-28"
    assert get().downloaded == 0


@pytest.mark.parametrize("faults", [{}, NO_BAOSTOCK])
def test_a_bar_that_comes_after_the_next_is_no_dividend_and_is_fetched_again(sites, faults):
    sites.late, sites.faults = {"sz000994": ["2024-03-28"]}, faults | {"eastmoney": "dropped"}
    market = get().market
    assert market.times[market.ex_ratio[:, 1] != 1].tolist() == [EX_DAY]
    sites.late = {}
    assert_true_to(sites, get().market)


def test_bars_that_stop_days_early_are_named(sites):
    sites.late = {"sz000994": DAYS[-4:]}
    assert "on the last day for SZ000994" in str(get().market.notes)
    sites.late = {}
    market = get().market
    assert "on the last day for" not in str(market.notes)
    assert_true_to(sites, market)


def test_refused_symbols_are_named_and_the_rest_is_usable(sites):
    sites.faults = {"60999[123]": "banned"}  # Three in a row, and the first in order.
    for _ in range(2):
        result = get(CODES)
        assert result.missing == tuple(result.refused) == ("SH609991", "SH609992", "SH609993")
        assert set(result.sources.values()) == {"Baostock"}
    assert "again later: SH609991, SH609992, SH609993 (Baostock: error 10001011" in repr(result)
    assert "No source gave bars for SH609991, SH609992, SH609993" in str(load_market(result.name).notes)
    sites.faults = {}
    result = get(CODES)
    assert (result.downloaded, result.missing, result.refused) == (3, (), {})


def test_data_of_the_first_release_update_with_their_past_unchanged(sites):
    shutil.copytree(Path(__file__).parents[1] / "releases" / "7f71cb4" / "cache", _store.cache_folder())
    before = load_market("pinned")
    later = pd.bdate_range("2024-04-01", periods=3)
    sites.indices["sh000300"] = pd.concat([sites.indices["sh000300"], bars(98, later, 3000)])
    for each in sites.stocks.values():
        each.bars = pd.concat([each.bars, bars(8, later, each.bars["close"].iloc[-1])])
        each.bars["pre_close"] = each.bars["pre_close"].fillna(each.bars["close"].shift())
    result = fetch("pinned", pause=0)
    assert (result.version, result.revised, len(result.market.days)) == (2, {}, len(DAYS) + 3)
    assert result.market.fingerprint(len(DAYS)) == before.fingerprint() == load_market("pinned@1").fingerprint()
    assert (result.market.is_st[result.market.traded] == 0).all()
    assert_true_to(sites, result.market)


def test_st_flags_are_added_once_baostock_is_back(sites):
    sites.faults = NO_BAOSTOCK
    first = get()
    assert (first.market.is_st, get().downloaded) == (None, 0)
    sites.faults = {}
    second = get()
    assert (second.version, second.revised, second.market.fingerprint()) == (2, {}, first.market.fingerprint())
    assert (second.market.is_st[second.market.traded] == 0).all()


def test_an_earlier_start_adds_to_what_is_stored(sites):
    days = pd.bdate_range("2021-12-01", "2024-03-29")
    table = bars(5, days)
    table["pre_close"] = table["close"].shift().bfill()
    sites.reset({"sh609991": Stock(table, [])}, {"sh000300": table})
    assert str(get("609991").market.days[0]) == "2022-03-01"
    market = fetch("609991", "2023-06-01", pause=0).market
    np.testing.assert_array_equal(market.close[:, 0], table["close"])
    assert (market.ex_ratio == 1).all()


def test_names_and_the_index_have_second_sources(sites, monkeypatch):
    with_members(monkeypatch, [(code.upper(), "2020-01-01", None) for code in CODES[:2]])
    sites.faults = NO_BAOSTOCK | {"csindex|sh000300/": "dropped", "Classify|CorpInfo": "banned"}
    market = get("csi300").market
    assert [each.name for each in market.securities] == ["新名0", "新名1"]
    np.testing.assert_array_equal(market.benchmark.close, sites.indices["sh000300"]["close"])
    assert "former company names" in str(market.notes)
    assert "no industries" in str(market.notes)
    sites.faults = {"Classify": "banned"}
    assert get("csi300").market.securities[0].industry == "酒类制造业"


def test_bars_without_factors_are_said_and_completed_later(sites):
    sites.faults = NO_BAOSTOCK | {"sina|eastmoney": "dropped"}
    first = get()
    assert set(first.sources.values()) == {"Tencent"}
    assert "Bars of SH609991, SZ000994 came without adjustment factors" in str(first.market.notes)
    sites.faults = {}
    result = get()
    assert result.revised == {"SH609991": "2024-03-15", "SZ000994": "2024-03-15"}
    assert_true_to(sites, result.market)


def test_a_return_on_bars_without_factors_is_in_doubt(sites, tmp_path):
    settings = {"agent": "buy-and-hold", "mask": "bright", "window": "2024-03-11:2024-03-22", "progress": False}
    sites.faults = NO_BAOSTOCK | {"sina|eastmoney": "dropped"}
    lacking = run(get().market, out=tmp_path / "lacking", **settings)
    sites.faults = {}
    whole = run(get().market, out=tmp_path / "whole", **settings)
    assert lacking.backtests[0].metrics["total_return"] < whole.backtests[0].metrics["total_return"]
    for result in (lacking, audit(tmp_path / "lacking")):
        assert "held SH609991, SZ000994, whose bars lack adjustment factors" in str(result.backtests[0].doubts)
        assert result.verdicts[0].books.reason == "doubt"
    assert whole.backtests[0].doubts == ()


@pytest.mark.parametrize(("count", "is_in_doubt"), [(1, False), (60, True)])
def test_other_members_without_factors_are_a_doubt_if_they_are_many(simulated, tmp_path, count, is_in_doubt):
    own, *others = np.array(simulated.symbols)[simulated.member.all(axis=0)].tolist()
    market = replace(simulated, unadjusted=tuple(others[:count]))
    settings = {"agent": "buy-and-hold", "mask": "bright", "window": "2024-03-11:2024-03-15", "progress": False}
    (bought,) = run(market, universe=[own], out=tmp_path, **settings).backtests
    assert ("lack adjustment factors: 60" in str(bought.doubts)) == bool(bought.doubts) == is_in_doubt


def test_a_delisted_member_is_listed_with_its_share_of_the_index(sites, monkeypatch):
    with_members(monkeypatch, [("SH609991", "2020-01-01", None), ("SH609999", "2020-01-01", "2024-03-11")])
    result = get("csi300")
    assert result.missing == ("SH609999",)
    assert "No bars: SH609999" in repr(result)
    assert "Members with no bars at all: 1, or 25.0% of" in str(load_market("csi300").notes)  # 7 of 7 + 21 days
    assert "SH609999" in check_market("csi300").to_frame().query("check == 'missing_member'")["symbol"].tolist()
    assert get("csi300").downloaded == 0


def test_us_dividends_become_ratios_from_every_source(sites):
    names = ("AAA.B", "BBB", "CCC")
    sites.reset({name: stock(seed, us=True) for seed, name in enumerate(names)}, {".INX": bars(9, level=5000)})
    sites.faults = {"chart/BBB": "banned", "chart/CCC": (503, "<html>Will be right back</html>"), "us/CCC": "empty"}
    result = get([*names, "DDD"])
    assert result.sources == {"AAA.B": "Yahoo", "BBB": "Sina", "CCC": "Eastmoney"}
    assert (result.missing, result.refused) == (("DDD",), {})
    assert (result.market.rules.name, result.market.benchmark.name) == ("us", "S&P 500")
    assert_true_to(sites, result.market)


@pytest.mark.parametrize("fault", ["banned", "dropped", "empty", (401, '{"finance": {"error": {}}}')])
def test_a_block_at_yahoo_is_not_taken_for_a_delisting(sites, fault):
    sites.reset({"AAA": stock(1, us=True), "BBB": stock(2, us=True)}, {".INX": bars(9, level=5000)})
    sites.faults = {"chart/BBB": fault, "us/BBB|eastmoney": "empty"}
    assert get("AAA,BBB").refused["BBB"].startswith("Yahoo: ")


def test_yahoos_splits_are_undone_even_when_they_come_later(sites):
    aaa = stock(1, us=True)
    before_split = aaa.bars.index < "2024-03-25"
    aaa.bars["split"] = np.where(aaa.bars.index == "2024-03-25", 3, 1)
    aaa.bars.loc[~before_split, ["open", "high", "low", "close", "pre_close"]] /= 3
    aaa.bars = aaa.bars.round({"open": 2, "high": 2, "low": 2, "close": 2})
    sites.reset({"AAA": aaa}, {".INX": bars(9, level=5000)})
    sites.today = "2024-03-20"
    first = get("AAA", name="mine")
    sites.today = "2024-03-29"
    again = get("AAA", end="2024-03-20", name="again", refresh=True)
    assert_true_to(sites, again.market)
    assert again.market.fingerprint() == first.market.fingerprint()
    second = get("AAA", name="mine")
    assert second.revised == {}
    assert second.market.ex_ratio[DAYS.get_loc("2024-03-25"), 0] == pytest.approx(3)
    assert second.market.dividend[DAYS.get_loc(EX_DAY), 0] == 0.5


def test_a_ticker_that_another_company_took_over_is_missing(sites, monkeypatch):
    with_members(monkeypatch, [("AAA", "2020-01-01", None), ("BBB", "2020-01-01", "2024-03-08")])
    sites.reset({"AAA": stock(1, us=True), "BBB": stock(2, us=True)}, {".INX": bars(9, level=5000)})
    sites.late = {"BBB": DAYS[:12]}
    assert get("sp500").missing == ("BBB",)


def test_a_member_whose_ticker_yahoo_gave_to_another_comes_from_sina(sites, monkeypatch):
    with_members(monkeypatch, [("AAA", "2020-01-01", None), ("BBB", "2020-01-01", "2024-03-08")])
    sites.reset({"AAA": stock(1, us=True), "BBB": stock(2, us=True)}, {".INX": bars(9, level=5000)})
    sites.late = {"BBB": DAYS[:12]}
    get("BBB", name="newcomer")
    sites.late = {}
    result = get("sp500")
    assert (result.missing, result.sources["BBB"]) == ((), "Sina")
    assert result.market.times[result.market.traded[:, 1]].tolist() == DAYS[:12].drop(SUSPENDED).tolist()
    sites.requests.clear()
    assert (get("sp500").changed, sites.asked("BBB")) == (False, [])


def test_the_dow_has_its_past_members_and_their_names(sites, monkeypatch):
    spells = _members.past_members("dow30").query("symbol in ('AMZN', 'WBA', 'NVDA', 'INTC')")
    monkeypatch.setattr(_members, "past_members", lambda key: spells)
    sites.reset({"AMZN": stock(1, us=True), "INTC": stock(2, us=True)}, {".DJI": bars(9, level=39000)})
    sites.faults = {r"[.^]DJI\?": "banned"}
    result = get("dow30")  # Amazon replaced Walgreens in February 2024, and Nvidia replaced Intel in November.
    assert (result.market.symbols, result.missing) == (("AMZN", "INTC"), ())
    assert result.market.securities[0].name_en.startswith("Amazon")
    assert result.market.benchmark.name == "Dow Jones Industrial Average"


def test_a_block_stops_the_fetch_and_the_same_call_resumes(sites):
    def block_from_here():
        sites.faults = {"eastmoney": "dropped", "": "banned"}
        return "banned"

    sites.faults = {"sh.609992": block_from_here}
    with pytest.raises(UnfinishedError, match=r"blocking.*10001011.*HTTP 456.*dropped.*5 of 6 symbols.*same command"):
        get(CODES)
    assert len(sites.asked("eastmoney")) == 4
    assert _store.stored_names() == []
    sites.faults, sites.requests = {}, []
    assert_true_to(sites, get(CODES).market)
    assert not sites.asked("sh.609991")


def test_empty_replies_for_current_members_are_a_block_too(sites, monkeypatch):
    monkeypatch.setattr(_downloads, "_MAX_UNANSWERED", 2)
    sites.faults = {"9991": "empty"}
    with pytest.raises(UnfinishedError, match="empty replies"):
        get("sse50")
    sites.faults = {}
    assert get("sse50").missing == ()


def test_symbols_that_no_source_knows(sites):
    with pytest.raises(DataError, match="No source has bars for SH609999"):
        get("609999")


def test_a_silent_source_is_given_up_at_the_deadline(sites):
    sites.faults = {"sh.609991|klc2": "silent"}
    assert get(CODES[0], timeout=0.5).sources == {"SH609991": "Eastmoney"}


def test_requests_are_spaced_by_the_pause(sites):
    times = []
    sites.faults = {"plus|klc_kl|hfq|Amount": lambda: times.append(time.monotonic())}
    sites.stocks["bj920991"] = stock(7)
    get([CODES[0], "bj920991"], pause=0.05)
    assert len(times) == 5
    assert np.diff(times).min() >= 0.05


def test_a_reply_is_never_run_as_code(sites, tmp_path):
    marker = tmp_path / "ran"
    sites.faults = NO_BAOSTOCK | {"hfq.js": f"var x=open({str(marker)!r}, 'w')"}
    assert_true_to(sites, get(CODES[0]).market)
    assert not marker.exists()


def test_a_killed_fetch_resumes_with_nothing_lost(sites):
    reached = threading.Event()
    sites.faults = {"sz.000994": lambda: reached.set() or "silent"}
    script = f"from ktdfin.market import fetch; fetch({PAIR}, '2024-03-01', '2024-03-29', pause=0, timeout=2)"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as process:
        try:
            assert reached.wait(120)
        finally:
            process.kill()
    sites.faults, sites.requests = {}, []
    result = get()
    assert result.downloaded == 1
    assert not sites.asked("sh.609991")
    assert_true_to(sites, result.market)


@pytest.mark.parametrize("faults", [{}, NO_BAOSTOCK, NO_BAOSTOCK | {"sina.*(hfq.js|klc2)": "empty"}])
def test_an_update_fetches_only_what_is_needed_and_keeps_the_past(sites, faults):
    sites.today = "2024-03-14"
    first = get(end=sites.today, name="mine")
    sites.requests.clear()
    assert (get(end=sites.today, name="mine").changed, sites.asked("609991|000994")) == (False, [])
    sites.today, sites.faults = "2024-03-29", faults
    second = fetch("mine", pause=0)
    assert (second.version, second.revised) == (2, {})
    assert second.market.fingerprint(10) == first.market.fingerprint() == load_market("mine@1").fingerprint()
    assert_true_to(sites, second.market)
    assert not sites.asked("CorpInfo|Classify")
    assert all("beg=20240314" in request for request in sites.asked("eastmoney"))


def test_an_update_says_what_it_revised(sites):
    first = get(name="mine")
    sites.stocks["sz000994"].bars.loc["2024-03-20", "close"] += 0.03
    second = get(name="mine", refresh=True)
    assert second.revised == {"SZ000994": "2024-03-20"}
    assert "Revised: SZ000994 from 2024-03-20" in repr(second)
    assert "revised the past of 1 series, first SZ000994 from 2024-03-20" in str(load_market("mine").notes)
    assert load_market("mine@1").fingerprint() == first.market.fingerprint() != second.market.fingerprint()
    with pytest.raises(UsageError, match="no version 7"):
        load_market("mine@7")


def test_an_unfinished_day_and_a_damaged_download_do_no_harm(sites, monkeypatch):
    monkeypatch.setattr(_fetch, "_last_finished_day", lambda chinese: "2024-03-28")
    assert str(get().market.days[-1]) == "2024-03-28"
    (_store.cache_folder() / "downloads" / "_SZ000994.parquet").write_bytes(b"PAR1")
    assert (get().downloaded, get().version) == (1, 1)


def test_the_command_for_missing_prices_stores_what_is_then_found(sites, capsys):
    command = fetch_command(PAIR, np.datetime64("2024-03-01"), pd.Timestamp("2024-03-29"))
    assert command == "ktdfin data fetch SH609991,SZ000994 --start 2024-03-01 --end 2024-03-29"
    assert find_fetched(PAIR, "2024-03-01", "2024-03-29") is None
    with pytest.raises(SystemExit) as stop:
        main([*command.split()[1:], "--pause", "0"])
    printed = capsys.readouterr()
    assert (stop.value.code, "Bars: 2 of 2" in printed.err) == (0, True)
    found = find_fetched(PAIR[::-1], "2024-03-01", "2024-03-29")
    assert_true_to(sites, found)
    assert load_market(printed.out.split()[-1]).fingerprint() == found.fingerprint()
    assert fetch_market(PAIR, "2024-03-01", "2024-03-29").fingerprint() == found.fingerprint()


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ("csi999", {}, "Cannot fetch 'CSI999'"),
        ("AAPL;ls", {}, "Cannot fetch"),
        ("BTC-USDT,ETH", {}, "no price history for crypto"),
        ("AAPL,600519", {}, "cannot be one market"),
        ("", {}, "Name one of"),
        ("csi300", {"name": "../x"}, "`name` cannot"),
        ("csi300", {"end": "2024-02-01"}, "before `start`"),
        ("csi300", {"pause": float("nan")}, "`pause` must"),
    ],
)
def test_bad_requests_are_refused_before_any_is_sent(sites, what, options, message):
    with pytest.raises(UsageError, match=message):
        get(what, **options)
    assert not sites.requests


def test_two_fetches_do_not_run_at_once(sites):
    with FileLock(_store.cache_folder() / ".lock"), pytest.raises(UsageError, match="Another fetch"):
        get()


def test_an_unfetched_name_gives_its_command(sites):
    with pytest.raises(UsageError, match="ktdfin data fetch csi300"):
        load_market("csi300")


def test_past_members_are_those_of_the_real_data(data_dir):
    real, spells = load_market(data_dir / "csi300"), _members.past_members("csi300")
    member = np.zeros_like(real.member)
    days = real.times >= np.datetime64("2022-01-04")
    for spell in spells.fillna({"end": pd.Timestamp("2100")}).itertuples():
        if (inside := days & (real.times >= spell.start) & (real.times <= spell.end)).any():
            member[inside, real.columns[spell.symbol]] = True
    np.testing.assert_array_equal(member, real.member)


def test_a_crash_costs_one_call(sites, tmp_path, monkeypatch):
    """This one test replaces akshare, whose JavaScript engine cannot be made to abort at will."""
    (tmp_path / "akshare.py").write_text("import os\ncrash = lambda: os._exit(134)\nempty = list\n", "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    worker = Worker(tmp_path)
    with pytest.raises(_client.RefusedError, match="crashed"):
        worker.call("akshare", "crash", {}, 0, 30)
    assert worker.call("akshare", "empty", {}, 0, 30).empty
    worker.stop()


def test_a_reply_that_never_ends_is_cut_off(sites, monkeypatch):
    """Last, because it costs the shared child its life."""
    monkeypatch.setattr(_client, "_GRACE_SECONDS", 0.1)
    sites.faults = {"hfq.js": "trickle"}
    with pytest.raises(_client.RefusedError, match=r"no reply in 0\.4 s"):
        client = _client.DataClient(0, 0.4, Path())
        client.ask(_client.DataSource("Sina"), "stock_zh_a_daily", symbol=CODES[0], adjust="hfq-factor")


@pytest.mark.parametrize("down", ["baostock", "sina", "eastmoney", "qq.com|gtimg"])
def test_twenty_symbols_arrive_with_any_one_source_down(sites, down):
    sites.faults = {down: "dropped"}
    result = get(many(sites, 20))
    assert len(result.sources) == 20
    assert_true_to(sites, result.market)
