"""Prices that were adjusted for dividends, in each way that vendors do it."""

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import audit, load_market

SHENHUA = "SH601088"  # It pays large dividends, and has had no split.


@pytest.fixture(scope="module")
def bars(csi300):
    table = csi300.to_frame()
    table = table[(table["symbol"] == SHENHUA) & table["date"].between("2023-01-03", "2025-12-31")]
    return table.assign(factor=csi300.adj_factor[np.searchsorted(csi300.times, table["date"]), csi300.columns[SHENHUA]])


def every_month(bars, prices):
    trades = bars.assign(price=prices.round(2))[::21][:30]
    return trades[["date", "symbol", "price"]].assign(quantity=[1000, -1000] * 15)


def test_trades_at_subtracted_prices_are_doubted_and_not_accused(csi300, bars):
    paid = (bars["close"].shift() * (1 - bars["factor"].shift() / bars["factor"])).fillna(0).cumsum()
    result = audit(every_month(bars, bars["close"] - (paid.iloc[-1] - paid)), csi300, cash=1e5)
    assert result.verdicts[0].books.status == "inconclusive"
    assert "subtractive adjustment" in result.backtests[0].doubts[0]


@pytest.mark.parametrize(("dividend", "status"), [(0, "not_found"), (2, "inconclusive")])
def test_prices_less_a_later_dividend_neither_break_the_books_nor_pass(dividend, status):
    """The dividend is paid after the bars end, and a vendor takes it off every earlier price."""
    prices = (10 * 1.03 ** np.arange(10)).round(2)
    market = tiny_market({SHENHUA: [(price, price) for price in prices]})
    trades = pd.DataFrame({"date": market.days, "symbol": SHENHUA, "price": prices - dividend})
    result = audit(trades.assign(quantity=[100, -100] * 5), market, cash=1e5)
    assert result.verdicts[0].books.status == status


def test_buying_below_and_selling_above_the_bars_is_no_adjustment(csi300, bars):
    trades = every_month(bars, bars["close"])
    trades["price"] -= 3 * np.sign(trades["quantity"])
    assert audit(trades, csi300, cash=1e5).verdicts[0].books.status == "found"


def test_a_small_adjustment_shows_in_the_opens(data_dir):
    market = load_market(data_dir / "sp500")
    days = market.periods(np.datetime64("2024-01-02"), np.datetime64("2025-09-30"))[::10][:42]
    apple = market.columns["AAPL"]
    prices = market.open[days, apple] * market.adj_factor[days, apple] / market.adj_factor[-1, apple]
    trades = pd.DataFrame({"date": market.days[days], "symbol": "AAPL", "price": prices, "quantity": [100, -100] * 21})
    result = audit(trades, market, cash=1e5)
    assert result.verdicts[0].books.status == "not_found"
    assert result.backtests[0].metrics["total_return"] == pytest.approx(-trades["quantity"] @ prices / 1e5)


def test_a_factor_that_jitters_by_rounding_keeps_its_true_ex_dates_and_few_others(csi300, tmp_path):
    """chenditc's Qlib data divide an adjusted close in whole cents by the traded one."""
    columns = np.flatnonzero(csi300.traded.all(axis=0))[:20]
    close = csi300.close[:, columns]
    jittered = (close * csi300.adj_factor[:, columns] / csi300.adj_factor[0, columns] * 3).round(2) / close
    table = pd.DataFrame({"close": close.ravel(), "adj_factor": jittered.ravel()})
    table = table.assign(date=csi300.days.repeat(20), symbol=np.tile(np.array(csi300.symbols)[columns], len(close)))
    table.to_parquet(tmp_path / "bars.parquet")
    found = load_market(tmp_path / "bars.parquet").ex_ratio != 1
    true = csi300.ex_ratio[:, columns]
    # Of some 27,000 changes, a few of the cheapest stock's are as large as a dividend.
    assert (found & (true == 1)).sum() < 0.005 * (np.diff(jittered, axis=0) != 0).sum()
    assert (found & (true == 1)).any(axis=0).sum() <= 1
    assert found[true != 1].all()
