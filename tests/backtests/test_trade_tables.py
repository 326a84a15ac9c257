"""Tables of trades, against ledgers worked by hand."""

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import attribute, audit, read_backtest
from ktdfin.backtests import rebuild
from ktdfin.errors import DataError, UsageError

BANK, WINE = "SZ000001", "SH600519"
# From Monday 2024-01-08.
MARKET = tiny_market(
    {
        BANK: [(10, 10), (10, 10.5), (10.5, 11), (11, 11.5), (11.5, 12)],
        WINE: [(50, 50), (50, 49), (49, 48), (48, 47), (47, 46)],
    }
)
# On the 10th the bank pays 0.50 a share, and the distiller gives one share for each.
EX_DATES = tiny_market(
    {
        BANK: [(10, 10), (10, 10), (9.5, 9.5), (9.5, 9.5), (9.5, 9.5)],
        WINE: [(50, 50), (50, 50), (25, 25), (25, 25), (25, 25)],
    },
    factors={BANK: [1, 1, *[10 / 9.5] * 3], WINE: [1, 1, 2, 2, 2]},
)
FILLS = [[BANK, 1000, 10, 5], [WINE, 200, 49, 6], [BANK, -1000, 11.5, 17]]
LAYOUTS = {
    "sides": "date,symbol,side,quantity,price,fee\n2024-01-09,000001.SZ,buy,1000,10,5\n"
    "2024-01-10,600519.SS,BUY,200,49,6\n2024-01-12,000001.SZ,Sell,1000,11.5,17\n",
    "signed, newest first, zeros lost": "Date;Ticker;Qty;Price;Commission\n12.01.2024;1;-1000;11,5;-17\n"
    "10.01.2024;600519;200;49;-6\n09.01.2024;1;1000;10;-5\n",
    "joinquant": "日期,委托时间,品种,标的,交易类型,下单类型,成交数量,成交价,成交额,委托数量,手续费,状态\n"
    "2024-01-09,09:30:00,股票,某银行(000001.XSHE),买,市价单,1000股,10,10000,1000股,5,全部成交\n"
    "2024-01-10,09:30:00,股票,某酒(600519.XSHG),买,市价单,200股,49,9800,900股,6,部成部撤\n"
    "2024-01-11,09:30:00,股票,某酒(600519.XSHG),卖,市价单,-0股,--,0,-200股,0,已撤单\n"
    "2024-01-12,09:30:00,股票,某银行(000001.XSHE),卖,市价单,-1000股,11.5,-11500,-1000股,17,全部成交\n",
    "rqalpha": "datetime,commission,datetime,last_price,last_quantity,order_book_id,side,symbol,tax,trading_datetime,"
    "transaction_cost\n2024-01-09 09:31,5,2024-01-09 09:31,10,1000,000001.XSHE,BUY,某银行,0,2024-01-09 09:31,5\n"
    "2024-01-10 09:31,6,2024-01-10 09:31,49,200,600519.XSHG,BUY,某酒,0,2024-01-10 09:31,6\n"
    "2024-01-12 09:31,5,2024-01-12 09:31,11.5,1000,000001.XSHE,SELL,某银行,12,2024-01-12 09:31,17\n",
    "the position beside the action": "date,ticker,side,action,qty,price,fee\n2024-01-09,000001,long,buy,1000,10,5\n"
    "2024-01-10,600519,long,buy,200,49,6\n2024-01-12,000001,long,sell,1000,11.5,17\n",
    "prices by the net": "date,symbol,side,qty,fee,net_amount\n2024-01-09,000001,buy,1000,5,-10005\n"
    "2024-01-10,600519,buy,200,6,-9806\n2024-01-12,000001,sell,1000,17,11483\n",
    "qlib": "datetime,instrument,trade_dir,deal_amount,trade_price,trade_cost\n2024-01-09,SZ000001,1,1000,10,5\n"
    "2024-01-10,SH600519,1,200,49,6\n2024-01-12,SZ000001,0,1000,11.5,17\n",
    "lots in the header, several fees": "成交日期,证券代码,买卖标志,成交数量(手),成交价格,佣金,印花税,过户费\n"
    "20240109,000001,证券买入,10,10,5,0,0\n20240110,600519,证券买入,2,49,5,0,1\n20240112,000001,证券卖出,10,11.5,5,12,0\n",
    "lots in the cells, a fee with its parts": "日期,代码,操作,数量,价格,手续费,净佣金,其他费,印花税\n"
    "20240109,000001,买入,10手,10,5,4,1,0\n20240110,600519,买入,2手,49,6,4,2,0\n20240112,000001,卖出,10手,11.5,5,4,1,12\n",
    "lots by the amount, fees by the net": "日期,代码,操作,成交数量,成交价格,成交金额,发生金额\n"
    "20240109,000001,买入,10,10,10000,-10005\n20240110,600519,买入,2,49,9800,-9806\n"
    "20240112,000001,卖出,10,11.5,11500,11483\n",
    "orders, some cancelled": "time,code,action,amount,price,fee,status\n2024-01-09,sz000001,B,1000,10,5,filled\n"
    "2024-01-10,sh600519,B,200,49,6,filled\n2024-01-10,sh600519,B,700,48,0,Cancelled\n2024-01-11,,hold,0,,,\n"
    "2024-01-12,sz000001,S,1000,11.5,17,filled\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="run.csv", encoding="utf-8"):
        (path := tmp_path / name).write_text(text, encoding)
        return path

    return save


def table(*rows, columns="date symbol quantity price"):
    frame = pd.DataFrame(rows, columns=columns.split())
    return frame.assign(date=[f"2024-01-{day:02}" for day in frame["date"]])


def doubts(backtest):
    return [caveat for caveat in backtest.caveats if caveat.doubt]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_ledger(layout, saved):
    backtest = read_backtest(saved(LAYOUTS[layout], encoding="gbk"), MARKET, cash=100_000, date_order="dmy")
    assert backtest.fills[["symbol", "quantity", "price", "fee"]].to_numpy().tolist() == FILLS
    assert rebuild(backtest).equity[-1] == pytest.approx(100_000 + 1500 + 200 * (46 - 49) - 28)
    assert backtest.basis == "trades" and backtest.cash_stated and not doubts(backtest)
    assert backtest.fills["where"].iloc[0] == f"run.csv line {4 if 'newest' in layout else 2}"


def test_a_statement_with_deposits_dividends_and_bonus_shares(saved):
    path = saved(
        "交割日期,业务名称,证券代码,成交价格,成交数量,发生金额,资金余额,合同编号\n"
        "20240107,银行转证券,,0,0,15000,15100,\n20240108,证券买入,000001,10,1000,-10005,5095,1\n"
        "20240109,银行转证券,,0,0,5000,10095,\n20240109,证券买入,600519,50,100,-5005,5090,2\n"
        "20240109,红股入账,600519,0,100,0,5090,\n20240110,股息入账,000001,0,0,500,5590,\n"
        "20240110,申购配号,780001,0,3,0,5590,\n20240111,证券卖出,000001,9.5,1000,9485,15075,3\n"
        "20240112,股息红利税补缴,000001,0,0,-100,14975,\n20240112,证券卖出,600519,25,200,4990,19965,4\n"
        "20240112,证券转银行,,0,0,-19000,965,\n"
    )
    (found,) = audit(path, EX_DATES).backtests
    books = rebuild(found.backtest)
    assert books.account.equity - books.paid_out == pytest.approx([15_100, 15_095, 20_090, 20_090, 20_075, 965])
    assert not books.shares[-1].any()
    # The second deposit buys new units of the account, so the first stake bears only its part of the later costs.
    part = 15_095 / 20_095
    assert found.metrics["total_return"] == pytest.approx(part * 19_965 / 15_100 - 1)
    assert found.attribution.rows["costs"] == pytest.approx(-(5 + 30 * part) / 15_100)
    assert found.attribution.rows["other"] == pytest.approx(-100 * part / 15_100)
    assert {each.check for each in found.findings} <= {"survivorship"}


@pytest.mark.parametrize("bank", [1000, 1052], ids=["paid out", "reinvested"])
def test_the_sales_tell_how_dividends_were_paid(bank):
    trades = table((8, BANK, 1000, 10), (8, WINE, 100, 50), (11, BANK, -bank, 9.5), (12, WINE, -200, 25))
    books = rebuild(read_backtest(trades, EX_DATES, cash=20_000))
    assert books.shares[-1].tolist() == [0, 0]
    assert books.equity.tolist() == pytest.approx([20_000] * 6)


@pytest.mark.parametrize("sold", [1030, 1031], ids=["rounded down", "rounded to the nearest"])
def test_reinvested_dividends_may_be_sold_in_whole_shares(sold):
    # KO's dividend makes 1,000 shares 1,030.93. Paid in cash instead, it would leave the account 30 short.
    # META's is worth less than a share, so only the wrong reading closes that position exactly.
    prices = {"KO": [(10, 10), (10, 10), (9.7, 9.7), (9.7, 9.7), (12, 12)], "META": [(100, 100)] * 2 + [(99, 99)] * 3}
    market = tiny_market(prices, factors={"KO": [1, 1, *[10 / 9.7] * 3], "META": [1, 1, *[100 / 99] * 3]})
    trades = table((8, "KO", 1000, 10), (8, "META", 10, 100), (11, "KO", -sold, 9.7), (11, "META", -10, 99))
    books = rebuild(read_backtest(trades, market, cash=11_000, end="2024-01-12"))
    assert books.equity[-1] == pytest.approx(11_000, abs=2.5)


def test_a_split_after_the_last_trade_is_credited_up_to_the_end():
    trades = table((8, WINE, 100, 50), (9, BANK, 100, 10))
    assert rebuild(read_backtest(trades, EX_DATES, cash=6000, end="2024-01-12")).equity[-1] == pytest.approx(6000)


@pytest.mark.parametrize("dividend", [0, 500])
def test_a_cash_column_says_whether_a_dividend_was_credited(dividend):
    rows = (8, BANK, 1000, 10, 10_000), (11, WINE, 100, 25, 7500 + dividend), (12, BANK, -1000, 9.5, 17_000 + dividend)
    (found,) = audit(table(*rows, columns="date symbol quantity price cash"), EX_DATES).backtests
    assert found.metrics["total_return"] == pytest.approx((dividend - 500) / 20_000)
    assert "ledger_break" not in [each.check for each in found.findings]


def test_cash_that_the_trades_do_not_explain_is_a_break():
    rows = (9, BANK, 1000, 10, 10_000), (10, WINE, 100, 49, 9100), (12, BANK, -1000, 11.5, 20_600)
    result = audit(table(*rows, columns="date symbol quantity price cash"), MARKET)
    (found,) = [each for each in result.backtests[0].findings if each.check == "ledger_break"]
    assert "row 2" in found.evidence[0].where and result.verdicts[0].books.status == "found"


def test_unstated_capital_is_inferred_and_printed(saved):
    backtest = read_backtest(saved(LAYOUTS["sides"]), MARKET)
    assert (backtest.cash, backtest.cash_stated) == (20_000, False)  # 19,811 was needed
    assert any("20,000" in note for note in backtest.assumptions)


def test_short_sales_need_capital_and_earn_the_fall():
    backtest = read_backtest(table((9, WINE, -200, 50), (12, WINE, 200, 47)), MARKET, opening="none")
    assert backtest.cash == 10_000 and not backtest.opening and not doubts(backtest)
    assert rebuild(backtest).equity[-1] == 10_600


def test_a_sale_of_what_was_never_bought_is_in_doubt_until_the_user_says():
    trades = table((9, BANK, 1000, 10), (11, WINE, -200, 48))
    assert "--opening" in str(doubts(read_backtest(trades, MARKET))[0].remedy)
    assert not doubts(read_backtest(trades, MARKET, opening="none"))
    assert read_backtest(trades, MARKET, opening="sold").opening == {WINE: 200}
    books = rebuild(read_backtest(trades, MARKET, opening={"600519": 300}, cash=10_000))
    assert books.equity[[0, -1]].tolist() == [25_000, 11_500 + 9600 + 4700]


def test_share_balances_show_what_was_held_before(saved):
    path = saved("成交日期,证券代码,操作,成交数量,成交价格,股票余额,合同编号\n20240110,600519,卖出,200,49,300,7\n")
    assert read_backtest(path, MARKET).opening == {WINE: 500}


@pytest.mark.parametrize(("fill", "price"), [(None, 11), ("open", 10.5), ("next-open", 11)])
def test_a_missing_price_is_the_markets(fill, price):
    trades = table((10, BANK, "buy", 100), columns="date symbol side quantity")
    fills = read_backtest(trades, MARKET, fill=fill, end="2024-01-12").fills
    assert fills["price"].tolist() == [price] and fills["time"].dt.day.tolist() == [11 if fill == "next-open" else 10]


def test_a_price_that_we_supplied_breaks_no_ledger():
    rows = (9, BANK, 1000, 10, 10_000), (10, WINE, 100, None, 5100), (12, BANK, -1000, 11.5, 16_600)
    assert audit(table(*rows, columns="date symbol quantity price cash"), MARKET).verdicts[0].books.status != "found"


def test_start_and_end_cut_the_same_account(saved):
    path = saved(LAYOUTS["sides"])
    whole = rebuild(read_backtest(path, MARKET, cash=1e5, start="2024-01-08")).equity
    part = read_backtest(path, MARKET, cash=1e5, start="2024-01-10", end="2024-01-11")
    assert part.opening == {BANK: 1000} and len(part.fills) == 1
    assert rebuild(part).equity.tolist() == whole[2:5].tolist()


def test_trades_beyond_the_prices_are_not_piled_on_the_last_day():
    backtest = read_backtest(table((9, BANK, 100, 10), (25, BANK, -100, 99)), MARKET, cash=1000)
    assert rebuild(backtest).equity[-1] == 1200 and any("prices end" in note for note in backtest.assumptions)


@pytest.mark.parametrize("base", ["latest", "own"])
def test_adjusted_prices_give_the_attribution_of_traded_ones(base, csi300):
    random, rows = np.random.default_rng(0), []
    columns = random.choice(np.flatnonzero((csi300.traded & csi300.member)[-500:].all(axis=0)), 30, replace=False)
    for column in columns:
        scale = 1 / csi300.adj_factor[-1, column] if base == "latest" else random.uniform(0.1, 0.5)
        for day, shares in ((-480, 1000), (-300, 500), (-100, -1500)):
            price = csi300.close[day, column] * csi300.adj_factor[day, column] * scale
            rows.append((csi300.days[day], csi300.symbols[column], shares, price))
    trades = pd.DataFrame(rows, columns=["date", "symbol", "quantity", "price"])
    (found,) = audit(trades, csi300, cash=1e7).backtests
    assert found.attribution.total == pytest.approx(-(trades["quantity"] * trades["price"]).sum() / 1e7)
    assert abs(found.attribution.rows["timing"]) + abs(found.attribution.rows["other"]) < 1e-6
    assert not {"fill_price", "lot_size"} & {each.check for each in found.findings}


def test_a_few_wrong_prices_are_not_taken_for_an_adjustment():
    trades = table((9, BANK, 100, 9), (10, WINE, 100, 44), (11, BANK, -100, 12.5), (12, WINE, -100, 52))
    assert read_backtest(trades, MARKET).fills["price"].tolist() == [9, 44, 12.5, 52]


def test_a_mostly_unpriced_book_settles_no_skill(simulated):
    days = simulated.days[[-200, -1]]
    rows = [(days[0], simulated.symbols[0], 100, simulated.open[-200, 0]), (days[0], "SH510300", 1e6, 4.0)]
    trades = pd.DataFrame([*rows, (days[1], "SH510300", -1e6, 5.0)], columns=["date", "symbol", "quantity", "price"])
    result = audit(trades, simulated, model_free=True)
    assert result.verdicts[0].skill.status == "inconclusive" and "SH510300" in result.verdicts[0].skill.summary
    assert result.backtests[0].attribution.rows["other"] > 0.2


def test_without_prices_the_fetch_command_is_given(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("ktdfin.commands._sources.find_fetched", lambda *_: None)
    path = saved(LAYOUTS["sides"])
    skill = audit(path).verdicts[0].skill
    assert skill.status == "untested"
    assert skill.next_step.endswith("ktdfin data fetch SH600519,SZ000001 --start 2024-01-09 --end 2024-01-12")
    with pytest.raises(DataError, match="ktdfin data fetch"):
        attribute(path)
    asked = []
    monkeypatch.setattr("ktdfin.commands._sources.fetch_market", lambda *wanted: asked.append(wanted[0]) or MARKET)
    assert read_backtest(path, fetch=True).market is MARKET and asked == [[WINE, BANK]]


def test_rationales_keep_their_lines(saved):
    path = saved("date,symbol,side,shares,price,rationale\n2024-01-09,000001,buy,100,10,cheap\n")
    (found,) = audit(path, MARKET).backtests
    assert [each[1:4] for each in found.backtest.passages()] == [("said", "cheap", "run.csv line 2")]
    assert found.metrics["abstention_rate"] is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2024-01-09,000001,exercise,100,10,,", "line 2 has the side 'exercise'"),
        ("2024-01-09,000001,buy,100,10,,\n2024-01-10,000001,,100,10,,", "line 3 has the side ''"),
        ("2024-01-09,000001,buy,,10,,", "line 2 has no quantity"),
        ("2024-01-09,,buy,100,10,,", "no symbol"),
        ("2024-01-09,000001,buy,100,10,,\n,000001,buy,100,10,,", "line 3 has no date"),
        ("2024-01-09,000001,buy,100,-10,,", "negative price"),
        ("2024-01-09,000001,buy,100,10,partially filled,", "'filled': 'HEADER'"),
        ("2024-01-09,000001,buy,100,10,rejected,", "no filled trade"),
        ("2024-01-09,000001,buy,100,10,,a\n2024-01-09,000001,buy,100,10,,b", "several backtests"),
        ("2021-01-05,000001,buy,100,10,,", "covers the backtest"),
    ],
)
def test_what_cannot_be_read_is_named(rows, message, saved):
    with pytest.raises(DataError, match=message):
        read_backtest(saved(f"date,symbol,side,quantity,price,status,agent\n{rows}\n"), MARKET)


def test_interest_and_charges_are_booked_each_under_its_name():
    rows = [
        ("2024-01-09", BANK, "buy", 1000, 10, None),
        ("2024-01-10", None, "interest", None, None, 3),
        ("2024-01-11", None, "fee", None, None, -2),
        ("2024-01-12", BANK, "sell", 1000, 11.5, None),
    ]
    table = pd.DataFrame(rows, columns=["date", "symbol", "side", "quantity", "price", "amount"])
    backtest = read_backtest(table, MARKET, cash=1e5)
    assert backtest.adjustments["kind"].tolist() == ["interest", "taxes and charges"]
    assert rebuild(backtest).cash[-1] == 1e5 - 10_000 + 3 - 2 + 11_500


def test_round_trips_and_closings_without_a_direction_are_refused():
    with pytest.raises(DataError, match="both a purchase and its sale"):
        read_backtest(table((9, BANK, 100, 10, 11), columns="date symbol quantity price exit_price"), MARKET)
    rows = (9, BANK, "long", "open", 100, 5), (10, BANK, "long", "close", 100, 5)
    with pytest.raises(DataError, match="row 2 closes a position"):
        read_backtest(table(*rows, columns="date symbol side action quantity fee"), MARKET)


@pytest.mark.parametrize(
    "options",
    [{"cash": -1}, {"cash": np.nan}, {"kind": "orders"}, {"fill": "vwap"}, {"columns": {"qty": "n"}}, {"csah": 1}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError):
        read_backtest(table((9, BANK, 100, 10)), MARKET, **options)
