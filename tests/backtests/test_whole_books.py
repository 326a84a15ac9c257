"""Transfers, flags, unused columns and folders, and innocent books that resemble faulty ones."""

import shutil
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import audit, read_backtest, read_backtests
from ktdfin.errors import DataError

DAYS = pd.bdate_range("2024-03-11", periods=10)
# It gains 1% a day, and 50 is paid in at the fourth close and 30 taken out at the eighth.
PAID = pd.Series([0, 0, 0, 50, 0, 0, 0, -30, 0, 0])
GROWTH = 1.01 ** np.arange(10)
NAV = pd.DataFrame({"date": DAYS, "equity": GROWTH * (100 + (PAID / GROWTH).cumsum())})


def trades(*rows, **columns):
    return pd.DataFrame(rows, columns=["date", "symbol", "side", "quantity", "price"]).assign(**columns)


AMZN = trades(("2024-03-11", "AMZN", "buy", 100, 171.96), ("2024-03-13", "AMZN", "buy", 50, 176.56))
AMZN.loc[2] = ("2024-03-15", "AMZN", "sell", 150, 174.42)
SPENT = (AMZN["quantity"] * AMZN["price"] * [1, 1, -1]).cumsum()
PROFIT = -SPENT[2]


def books_of(source, market, **options):
    result = audit(source, market, **options)
    return result.backtests[0].metrics["total_return"], result.verdicts[0].books


@pytest.mark.parametrize(
    "columns",
    [
        {"deposit": PAID},
        {"入金": PAID.clip(lower=0), "出金": -PAID.clip(upper=0)},
        {"net_deposits": 100 + PAID.cumsum()},
        {"deposit": PAID.where(PAID != 0)},
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_stated_transfer_gives_a_time_weighted_return(columns, order):
    assert books_of(NAV.assign(**columns)[::order], None)[0] == pytest.approx(GROWTH[-1] - 1)


def test_transfers_leave_a_value_per_unit_alone():
    assert books_of(NAV.assign(equity=GROWTH, deposit=PAID), None)[0] == pytest.approx(GROWTH[-1] - 1)


def test_an_unknown_column_that_explains_the_jumps_is_asked_about():
    with pytest.raises(DataError, match="'deposit': 'wired'"):
        read_backtest(NAV.assign(wired=PAID, trades=[0, 2, 0, 0, 1, 0, 0, 0, 0, 0]))


@pytest.mark.parametrize("cash", [None, 20_000])
def test_a_deposit_beside_trades_is_no_profit_and_no_break(sp500, cash):
    table = AMZN.assign(deposit=[0, 10_000, 0], cash=20_000 - SPENT + [0, 10_000, 10_000])
    total, books = books_of(table, sp500, cash=cash)
    until_deposit = 20_000 + 100 * (176.56 - 171.96)
    growth = until_deposit / 20_000 * (30_000 + PROFIT) / (until_deposit + 10_000)
    assert (total, books.status) == (pytest.approx(growth - 1, abs=1e-6), "not_found")


@pytest.mark.parametrize(
    "sides", [{"is_buy": [True, True, False]}, {"isSell": ["N", "N", "Y"]}, {"decision": ["BUY", "BUY", "SELL"]}]
)
def test_sides_may_be_flags_or_decisions(sp500, sides):
    assert books_of(AMZN.drop(columns="side").assign(**sides), sp500, cash=1e5)[0] == pytest.approx(PROFIT / 1e5)


def test_every_column_in_doubt_is_named_at_once(sp500):
    with pytest.raises(DataError, match=r"(?s)'charges'.*'funds'") as error:
        read_backtest(AMZN.assign(charges=[8.6, 4.4, 13.1], Bullish=[1, 2, 3], funds=1e5 - SPENT), sp500)
    assert "Bullish" not in str(error.value)


def test_a_column_is_judged_by_the_stated_cash(sp500):
    small = pd.Series([28.6, 24.4, 33.1])
    assert books_of(AMZN.assign(x=small, cash=1e5 - SPENT), sp500)[1].status == "not_found"
    with pytest.raises(DataError, match="'fee': 'x'"):
        read_backtest(AMZN.assign(x=small, cash=1e5 - SPENT - small.cumsum()), sp500)
    with pytest.raises(DataError, match="'deposit': 'x'"):
        read_backtest(AMZN.assign(x=[0, 900, 0], cash=1e5 - SPENT + [0, 900, 900]), sp500)


def test_a_gap_that_no_check_names_is_found(sp500):
    held = read_backtest(trades(("2021-07-12", "GE", "buy", 3000, 13.11)), sp500, cash=1e5, end="2021-09-13")
    _, books = books_of(replace(held, ex_dates=False), sp500)
    assert (books.status, list(books.facts["worth"])) == ("found", ["reconciliation"])
    assert books.facts["worth"]["reconciliation"] == pytest.approx(2625 * 104.46 / 1e5, abs=0.01)


def daily_round_trips(market, edge):
    rows = market.periods(np.datetime64("2024-01-02"), np.datetime64("2024-03-28"))
    bars = (
        (market.days[row], market.low[row, market.columns["AMZN"]], market.high[row, market.columns["AMZN"]])
        for row in rows
    )
    legs = [[(day, "AMZN", "buy", 500, low * (1 - edge)), (day, "AMZN", "sell", 500, high)] for day, low, high in bars]
    return trades(*(leg for pair in legs for leg in pair))


def test_a_gap_that_is_only_costs_is_no_fault(sp500):
    assert books_of(daily_round_trips(sp500, 0), sp500, cash=1e5, rules="us,fee=0.5%")[1].status == "not_found"


def test_the_allowance_for_slippage_is_no_source_of_profit(sp500):
    assert books_of(daily_round_trips(sp500, 0.002), sp500, cash=1e5)[1].facts["counts"]["fill_price"] == 61


def test_a_few_trades_without_prices_are_weighed_by_their_profit(sp500):
    unknown = trades(("2024-02-01", "ZZZZ", "buy", 100, 10), ("2024-02-02", "ZZZZ", "sell", 100, 60))
    _, books = books_of(pd.concat([daily_round_trips(sp500, 0), unknown]), sp500, cash=1e5)
    assert (books.status, books.reason) == ("inconclusive", "unchecked_trades")


def test_a_payout_after_a_takeover_is_no_fault(sp500):
    table = trades(("2024-04-30", "PXD", "buy", 100, 269.32), ("2024-07-01", "PXD", "sell", 100, 269.62))
    assert books_of(table, sp500, cash=1e5)[1].status != "found"


def test_a_purchase_days_after_a_delisting_is_a_fault(sp500):
    table = trades(("2024-05-13", "PXD", "buy", 100, 250.0), ("2024-05-15", "PXD", "sell", 100, 270.0))
    total, books = books_of(table, sp500, cash=1e5)
    assert (total, books.facts["counts"]["suspended"]) == (pytest.approx(0), 2)


def test_a_dividend_of_one_percent_that_the_value_counts_twice_is_found(sp500):
    # MO paid 0.98 a share, with an ex-date of 2024-03-22.
    table = trades(("2024-03-18", "MO", "buy", 1030, 44.51), ("2024-03-28", "MO", "sell", 1030, 43.62))
    without_dividend = 1e5 + 1030 * (43.62 - 44.51)
    for times, status in enumerate(["not_found", "not_found", "found"]):
        equity = [1e5, without_dividend + times * 1030 * 0.98]
        assert books_of(table.assign(equity=equity), sp500, cash=1e5)[1].status == status


@pytest.mark.parametrize(("price", "status"), [(None, "not_found"), (896.0, "inconclusive"), (1010.0, "found")])
def test_a_last_value_that_only_a_price_within_its_day_gives_is_a_doubt(sp500, price, status):
    """On 2024-03-08 NVDA opened at 951.38, ran from 865.06 to 974 and closed at 875.28."""
    table = trades(("2024-03-07", "NVDA", "buy", 100, 926.69), ("2024-03-08", "AMZN", "buy", 10, 175.35))
    equity = [1e5, 1e5 + 100 * ((price or 951.38) - 926.69)]
    assert books_of(table.assign(equity=equity), sp500, cash=1e5)[1].status == status


def test_odd_lots_that_come_from_adjusted_prices_do_not_stop_the_reconciliation(csi300):
    rows = csi300.days.searchsorted(np.array(["2023-03-01", "2023-09-01"], "datetime64[D]"))
    column = csi300.columns["SH600028"]
    prices = (csi300.close[rows, column] * csi300.adj_factor[rows, column] / csi300.adj_factor[-1, column]).round(2)
    table = trades(*zip(csi300.days[rows], ["SH600028"] * 2, ["buy", "sell"], [10_000] * 2, prices, strict=True))
    (analysis,) = audit(table, csi300, cash=1e5).backtests
    assert {finding.check: finding.count for finding in analysis.checks}["reconciliation"] == 0


def test_one_bonus_share_for_ten_is_no_dividend(csi300):
    # 海天味业 gave it on 2022-04-29, with 7.60 in cash for the ten.
    rows = csi300.days.searchsorted(np.array(["2022-04-28", "2022-05-09"], "datetime64[D]"))
    closes = csi300.close[rows, csi300.columns["SH603288"]]
    table = trades(*zip(csi300.days[rows], ["SH603288"] * 2, ["buy", "sell"], [1000] * 2, closes, strict=True))
    assert "made 1,000 shares of SH603288 into 1,100" in books_of(table, csi300, cash=1e5)[1].summary


def test_selling_as_many_shares_after_a_spin_off_is_no_fault(sp500):
    table = trades(("2024-03-25", "MMM", "buy", 100, 104.84), ("2024-04-05", "MMM", "sell", 100, 91.02))
    assert books_of(table, sp500, cash=1e5)[1].status == "not_found"


def test_a_forward_split_is_found_only_where_the_whole_position_is_meant(sp500):
    table = trades(("2024-06-07", "NVDA", "buy", 50, 1208.88), ("2024-06-10", "NVDA", "sell", 50, 121.79))
    trip = pd.DataFrame(
        [("NVDA", 50, "2024-06-07", 1208.88, "2024-06-10", 121.79)],
        columns=["symbol", "quantity", "entry_date", "entry_price", "exit_date", "exit_price"],
    )
    for source, status in ((table, "inconclusive"), (trip, "found")):
        total, books = books_of(source, sp500, cash=1e5)
        assert (total, books.status) == (pytest.approx((500 * 121.79 - 50 * 1208.88) / 1e5, abs=1e-5), status)


def test_cash_from_nowhere_is_a_doubt(sp500):
    table = pd.concat([AMZN, pd.DataFrame({"date": ["2024-03-14"], "side": "interest", "net_amount": 9000})])
    assert books_of(table, sp500, cash=1e5)[1].reason == "doubt"


def saved(folder, tables):
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / name, index=False)
    return folder, shutil.make_archive(folder, "zip", folder)


@pytest.mark.parametrize(("other", "status"), [(PROFIT, "not_found"), (9000, "inconclusive")])
def test_two_tables_of_value_are_reconciled(sp500, tmp_path, other, status):
    nav, account = (pd.DataFrame({"date": DAYS[[0, 4]], "equity": [1e5, 1e5 + gain]}) for gain in (PROFIT, other))
    for path in saved(tmp_path / "run", {"trades.csv": AMZN, "nav.csv": nav, "account.csv": account}):
        total, books = books_of(path, sp500)
        assert (total, books.status) == (pytest.approx(PROFIT / 1e5, abs=1e-6), status)


@pytest.mark.parametrize(
    "name", ["{date}.csv", "{date}/decision.csv", "out/{ticker}/{date}/decision.csv", "{ticker}_{date}.csv"]
)
def test_a_log_that_is_kept_in_parts_is_one_backtest(sp500, tmp_path, name):
    log = pd.DataFrame(
        {"date": DAYS[:4].astype(str), "ticker": ["AMZN", "KO"] * 2, "action": ["buy", "buy", "sell", "hold"]}
    )
    parts = {name.format(**row): log.iloc[[at]] for at, row in log.iterrows()}
    whole = read_backtest(log, sp500).to_frame()
    for path in saved(tmp_path / "run", parts):
        pd.testing.assert_frame_equal(read_backtest(path, sp500).to_frame(), whole)
    assert len(whole) > 2


def test_prices_in_a_folder_beside_the_results_are_no_backtest(sp500, tmp_path):
    closes = pd.DataFrame({"date": DAYS, "close": 170 * GROWTH})
    for path in saved(tmp_path / "run", {"data/AMZN.csv": closes, "results/trades.csv": AMZN}):
        assert [len(each.fills) for each in read_backtests(path, sp500)] == [3]


def test_a_value_that_the_ratings_do_not_give_is_a_doubt(sp500, tmp_path):
    log = pd.DataFrame({"date": DAYS, "ticker": "KO", "signal": "buy"})
    folder, _ = saved(tmp_path / "run", {"signals.csv": log, "nav.csv": NAV})
    assert any(caveat.doubt for caveat in read_backtest(folder, sp500).caveats)


@pytest.mark.parametrize("stated", ["equity", "cash", "nav.csv"])
def test_a_deposit_beside_holdings_gives_a_time_weighted_return(sp500, tmp_path, stated):
    closes = np.array([171.96, 176.56, 174.42])
    table = pd.DataFrame({"date": DAYS[[0, 2, 4]], "symbol": "AMZN", "shares_held": [100, 200, 200]})
    table = table.assign(deposit=[0, 17_656, 0], equity=table["shares_held"] * closes, cash=0.0)
    held = table.drop(columns=["equity", "cash"])
    if stated == "nav.csv":
        tables = {"holdings.csv": held.drop(columns="deposit"), "nav.csv": table[["date", "equity", "deposit"]]}
        source, _ = saved(tmp_path / "run", tables)
    else:
        source = held.assign(**{stated: table[stated]})
    total, books = books_of(source, sp500)
    assert (total, books.reason) == (pytest.approx(closes[2] / closes[0] - 1, abs=1e-6), "no_list_of_trades")


def test_books_do_not_pass_while_a_trade_is_left_out(sp500):
    table = pd.concat([daily_round_trips(sp500, 0), trades(("2024-02-01", "ZZZZ", "buy", 100, np.nan))])
    assert books_of(table, sp500, cash=1e5)[1].reason == "doubt"


def test_a_claim_beside_trades_without_prices_is_doubted(sp500):
    table = AMZN.drop(columns="price").assign(equity=[1e5, 1e5, 1.03e5])
    assert books_of(table, sp500, cash=1e5)[1].status in ("found", "inconclusive")


@pytest.mark.parametrize(("last_closes", "status"), [([40, 20], "inconclusive"), ([101, 102], "not_found")])
def test_a_holding_whose_bars_end_in_a_crash_is_a_doubt(last_closes, status):
    closes = [100, 100, *last_closes]
    market = tiny_market({"AAA": [(10, 10)] * 30, "BBB": [(close, close) for close in closes] + [None] * 26})
    table = trades(("2024-01-08", "BBB", "buy", 100, 100))
    assert books_of(table, market, cash=2e4, end=market.days[-1])[1].status == status


def test_a_large_log_beside_the_trades_is_not_read(sp500, tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("result.csv", AMZN.to_csv(index=False))
        archive.writestr("agent_log.txt", "the agent thinks, and thinks again\n" * 2_000_000)
    read_backtest(AMZN, sp500)
    tracemalloc.start()
    backtest = read_backtest(tmp_path / "run.zip", sp500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(backtest.fills) == 3 and peak < 20e6


@pytest.mark.parametrize("system", ["stockbench/storage", "tradingagents/aapl-2024-01"])
def test_a_system_s_run_is_the_same_in_an_archive(data_dir, sp500, tmp_path, system):
    folder = data_dir / system
    archive = shutil.make_archive(tmp_path / "run", "zip", folder.parent, folder.name)
    (packed,), (plain,) = (read_backtests(path, sp500) for path in (archive, folder))
    pd.testing.assert_frame_equal(packed.fills, plain.fills)
    assert packed.name == plain.name and len(list(packed.passages())) == len(list(plain.passages()))
