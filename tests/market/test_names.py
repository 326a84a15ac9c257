"""No agent sees a name, or a mark in one, that the company got later."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import UsageError, load_market, recall, run, shuffle
from ktdfin.agents import EpisodeState, View
from ktdfin.market import as_first_stored, read_snapshot, simulate_market, write_snapshot
from ktdfin.masking import Mask, TextMask
from ktdfin.masking.text import known_securities
from ktdfin.serving.vendors._prices import ServedPrices

DAYS = ["2022-03-01", "2022-03-02", "2022-03-03", "2022-03-04"]


def market_with(folder, securities):
    symbols = dict.fromkeys(row.partition(",")[0] for row in securities.splitlines()[1:])
    rows = [(day, symbol, 10.0, 10.0) for day in DAYS for symbol in symbols]
    pd.DataFrame(rows, columns=["date", "symbol", "open", "close"]).to_csv(folder / "bars.csv", index=False)
    (folder / "securities.csv").write_text(securities, "utf-8")
    return load_market(folder)


def view_of(market, period):
    return View(EpisodeState(Mask(market, "bright", range(period, period + 1)), "open-research"), period)


@pytest.mark.parametrize(
    ("symbol", "today", "former", "shown"),
    [
        ("SH600079", "ST人福", "", "人福医药"),  # index-constitution knows these two
        ("SH600363", "ST联光", "", "联创光电"),
        ("SH609001", "*ST青禾", "黄河机械;青禾农业;ST青禾", "青禾农业"),
        ("SH609001", "＊ＳＴ 青禾", "", "青禾股份"),
        ("SH609001", "退市青禾", "", "青禾股份"),
        ("SZ009001", "青禾退", "", "青禾股份"),
        ("SH689001", "青禾微电-U", "", "青禾微电"),
        ("SZ000100", "TCL科技", "", "TCL科技"),
        ("STX", "ST Engineering", "", "ST Engineering"),
    ],
)
def test_a_mark_is_never_shown_and_the_mask_still_finds_it(tmp_path, symbol, today, former, shown):
    market = market_with(tmp_path, f"symbol,name,former_names\n{symbol},{today},{former}")
    view = view_of(market, 1)
    assert f"{symbol} {shown}\n" in view.prompt()
    assert f"name: {shown}\n" in view.tool("get_stock_snapshot", stock_id=symbol)
    assert TextMask.on(market, "blinded", DAYS[1]).mask(today) == "asset_0001"


def test_a_name_counts_from_its_day_in_the_table_or_beside_the_bars(tmp_path):
    listed = market_with(tmp_path, "symbol,name,name_since\n609001,青禾科技,2022/3/3\n609001,黄河机械,")
    rows = {"date": DAYS, "symbol": "609001", "close": 10.0, "name": ["黄河机械", "XD黄河机", "青禾科技", "ST青禾"]}
    for market in (listed, load_market(pd.DataFrame(rows)[::-1])):
        write_snapshot(market, tmp_path / "market.parquet")
        for each in (market, read_snapshot(tmp_path / "market.parquet")):
            names = [view_of(each, period).describe("SH609001").name for period in (1, 2, 3)]
            assert names == ["黄河机械", "青禾科技", "青禾科技"]


def test_recall_a_shuffles_files_and_a_served_vendor_give_the_name_of_the_day(tmp_path):
    market = simulate_market(members=30, end="2023-06-30")
    renamed = [replace(each, name="青禾科技", renamings=(("2100-01-01", "黄河机械"),)) for each in market.securities]
    market = replace(market, securities=tuple(renamed))
    recall(market, questions=tmp_path / "questions.jsonl", model="gpt-5.5", out=tmp_path / "recall")
    shuffle(market, out=tmp_path / "shuffle")
    texts = [
        json.dumps(json.loads((tmp_path / "questions.jsonl").read_text("utf-8").splitlines()[0]), ensure_ascii=False),
        (tmp_path / "shuffle" / "data" / "securities.csv").read_text("utf-8"),
        ServedPrices(market, market.days[-1]).find(market.symbols[0]).name,
    ]
    assert [("黄河机械" in text, "青禾科技" in text) for text in texts] == [(True, False)] * 3


def test_a_run_does_not_resume_under_other_names(tmp_path):
    market = simulate_market(members=12, end="2023-06-30")
    settings = {"agent": "momentum", "mask": "bright", "window": "2023-06-01:2023-06-09", "out": tmp_path}
    run(market, **settings)
    renamed = replace(market, securities=tuple(replace(each, name="青禾科技") for each in market.securities))
    with pytest.raises(UsageError, match="names and rules"):
        run(renamed, **settings)


def test_the_bundled_names_lose_their_marks_too():
    assert [each.name for each in known_securities(["SH600079", "SH600363"])] == ["人福医药", "联创光电"]


def test_a_stock_under_special_treatment_is_shown_the_limit_that_binds_it():
    market = tiny_market({"SH609001": [(10, 10)] * 3}, is_st=np.array([[0.0], [0.0], [1.0]]))
    limits = [view_of(market, period).tool("get_stock_snapshot", stock_id="SH609001") for period in (1, 2)]
    assert ("limit_up: 11\n" in limits[0], "limit_up: 10.5\n" in limits[1]) == (True, True)
    assert "special treatment" in view_of(market, 1).prompt()


def test_a_run_of_an_earlier_release_keeps_its_names_and_rules(tmp_path):
    release = Path(__file__).parents[1] / "releases" / "cf8b5ff"
    today = load_market(release / "bars.csv")
    today = replace(today, securities=tuple(replace(each, name="青禾科技") for each in today.securities))
    stored = read_snapshot(release / "run" / "market.parquet")
    assert view_of(today, 65).prompt() != view_of(stored, 65).prompt()
    resumed = as_first_stored(today, release / "run" / "market.parquet")
    assert view_of(resumed, 65).prompt() == view_of(stored, 65).prompt()
    write_snapshot(stored, tmp_path / "market.parquet")
    assert as_first_stored(today, tmp_path / "market.parquet") is today


@pytest.fixture(scope="module")
def american():
    days = pd.bdate_range("2021-03-01", periods=30)
    closes = {"AAPL": 120.0, "META": 260.0, "GAP": 25.0, "GPS": 7.0}
    rows = [(day, symbol, close, close) for day in days for symbol, close in closes.items()]
    return load_market(pd.DataFrame(rows, columns=["date", "symbol", "open", "close"]))


def test_a_vendor_serves_a_stock_under_its_former_ticker_unless_the_market_has_that_one(american):
    prices = ServedPrices(american, american.days[-1])
    assert [prices.find(ticker).bars.close[-1] for ticker in ("FB", "fb.us", "GPS")] == [260, 260, 7]
    assert prices.find("ANTM") is None


def test_a_universe_may_name_a_stock_by_its_former_ticker(american, tmp_path):
    settings = {"agent": "buy-and-hold", "mask": "bright", "window": "2021-03-08:2021-03-12", "progress": False}
    (bought,) = run(american, universe="FB,META,AAPL", out=tmp_path, **settings).backtests
    assert bought.backtest.universe == ("AAPL", "META")
    assert set(bought.backtest.fills["symbol"]) == {"AAPL", "META"}
    with pytest.raises(UsageError, match="such as ANTM"):
        run(american, universe="FB,ANTM", out=tmp_path, **settings)
