"""Two trades on real prices, written on each usual basis."""

import numpy as np
import pandas as pd
import pytest
from support.books import checks

from ktdfin import audit, read_backtest
from ktdfin.backtests import rebuild


def two_trades(symbol, days, prices):
    return pd.DataFrame({"date": days, "symbol": symbol, "side": ["buy", "sell"], "quantity": 300, "price": prices})


def audited(trades, market):
    result = audit(trades, market, cash=100_000)
    return result.backtests[0], result.verdicts[0].books


@pytest.mark.parametrize(
    ("symbol", "days", "prices", "named"),
    [
        ("KO", ["2024-02-01", "2024-10-01"], [60.98, 71.71], "the traded ones"),
        ("AVGO", ["2024-02-01", "2024-10-01"], [120.001, 167.47], "for splits only"),
        ("NVDA", ["2024-01-05", "2024-01-31"], [49.097, 61.527], "for splits only"),
        ("NVDA", ["2024-01-05", "2024-12-31"], [49.07, 134.25], "for dividends and splits"),
    ],
)
def test_the_basis_is_named_and_not_accused(sp500, symbol, days, prices, named):
    analysis, books = audited(two_trades(symbol, days, prices), sp500)
    assert books.status == "not_found"
    assert any(named in note for note in analysis.backtest.assumptions)


def test_dividends_in_adjusted_prices_are_not_paid_again(sp500):
    days = ["2023-01-03", "2023-12-29"]
    rows = sp500.days.searchsorted(pd.to_datetime(days).to_numpy())
    column = sp500.columns["VZ"]
    prices = (sp500.close[rows, column] * sp500.adj_factor[rows, column] / sp500.adj_factor[-1, column]).round(2)
    analysis, books = audited(two_trades("VZ", days, prices), sp500)
    assert books.status == "not_found"
    assert analysis.metrics["total_return"] == pytest.approx(300 * (prices[1] - prices[0]) / 100_000, abs=1e-5)


def test_an_adjusted_open_within_its_traded_bar_shows_the_basis(csi300):
    """The stock opened at 15.51 on the first day. The sale follows its last dividend, so it is on either basis."""
    analysis, _ = audited(two_trades("SH600415", ["2025-05-07", "2025-11-28"], [15.24, 15.87]), csi300)
    assert analysis.metrics["total_return"] == pytest.approx(300 * (15.87 - 15.24) / 100_000, abs=1e-5)


@pytest.mark.parametrize(("symbol", "prices"), [("NVDA", [49.097, 615.27]), ("VZ", [38.5, 42.35])])
def test_one_cheap_purchase_is_no_basis(sp500, symbol, prices):
    _, books = audited(two_trades(symbol, ["2024-01-05", "2024-01-31"], prices), sp500)
    assert books.facts["counts"]["fill_price"] == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("name", "base"), [("sp500", "today"), ("csi300", "today"), ("csi300", "listing")])
def test_two_adjusted_closes_give_their_own_return(request, name, base, seed):
    market = request.getfixturevalue(name)
    rng = np.random.default_rng(seed)
    rows = rng.integers(100, 500) + np.array([0, rng.integers(60, 250)])
    factors = market.adj_factor
    column = rng.choice(np.flatnonzero(market.traded[rows].all(axis=0) & (factors[-1] > 1.1 * factors[rows[1]])))
    scale = factors[rows, column] / (factors[-1, column] if base == "today" else 0.6 * factors[0, column])
    prices = (market.close[rows, column] * scale).round(2)
    backtest = read_backtest(two_trades(market.symbols[column], market.days[rows], prices), market, cash=1e6)
    assert rebuild(backtest).equity[-1] - 1e6 == pytest.approx(300 * (prices[1] - prices[0]), abs=0.01)
    assert not checks(backtest)["fill_price"].count


def test_purchases_that_are_all_too_cheap_are_no_basis(sp500):
    cheap = two_trades("AMZN", ["2024-03-11", "2024-03-13"], [0.9 * 171.96, 0.9 * 176.56]).assign(side="buy")
    assert audited(cheap, sp500)[1].facts["counts"]["fill_price"] == 2


def test_trades_that_are_dated_by_their_signals_count_on_the_next_day(sp500):
    rows = sp500.days.searchsorted(np.array(["2024-02-02", "2024-04-26"], "datetime64[D]"))
    opens = sp500.open[rows, sp500.columns["AMZN"]]
    analysis, books = audited(two_trades("AMZN", ["2024-02-01", "2024-04-25"], opens), sp500)
    assert books.status == "not_found"
    assert analysis.backtest.fills["time"].dt.strftime("%m-%d").tolist() == ["02-02", "04-26"]


def test_the_opens_of_the_day_before_remain_faults(sp500):
    rows = sp500.days.searchsorted(np.array(["2024-02-01", "2024-04-25"], "datetime64[D]"))
    opens = sp500.open[rows, sp500.columns["AMZN"]]
    assert audited(two_trades("AMZN", ["2024-02-02", "2024-04-26"], opens), sp500)[1].status == "found"


# What each stock paid after the market's last day, as a factor on its adjusted prices.
PAID_LATER = {"KO": 0.975, "JPM": 0.985, "XOM": 0.97, "NVDA": 0.9998, "AAPL": 0.996}


def downloaded_later(market, rows, slippage=0.0, paid=PAID_LATER):
    table = pd.DataFrame(rows, columns=["date", "symbol", "side"]).assign(quantity=100)
    cell = market.days.searchsorted(pd.to_datetime(table["date"]).to_numpy()), table["symbol"].map(market.columns)
    adjusted = market.close[cell] * market.adj_factor[cell] / market.adj_factor[-1, cell[1]] * table["symbol"].map(paid)
    return table.assign(price=(adjusted * np.where(table["side"] == "buy", 1 + slippage, 1 - slippage)).round(2))


@pytest.mark.parametrize("slippage", [0, 0.001])
@pytest.mark.parametrize(
    ("bought", "sold"),
    [(["KO"], ["KO"]), (["KO", "NVDA", "XOM"], ["KO"]), (["KO", "JPM", "XOM"], [])],
)
def test_prices_that_are_adjusted_up_to_a_day_after_the_market_s_last(sp500, bought, sold, slippage):
    buys = downloaded_later(sp500, [("2024-02-01", symbol, "buy") for symbol in bought], slippage)
    sales = downloaded_later(sp500, [("2024-10-01", symbol, "sell") for symbol in bought], slippage)
    result = audit(pd.concat([buys, sales[sales["symbol"].isin(sold)]]), sp500, cash=100_000, end="2024-10-01")
    assert result.verdicts[0].books.status == "not_found"
    profit = 100 * (sales["price"].sum() - buys["price"].sum())
    assert result.backtests[0].metrics["total_return"] == pytest.approx(profit / 100_000, abs=1e-3)


@pytest.mark.parametrize("paid", [{"KO": 0.975, "AAPL": 0.95}, {"KO": 1.0, "XOM": 0.95}])
def test_a_purchase_that_no_later_dividends_explain_is_a_fault(sp500, paid):
    """Apple pays too little. Exxon pays enough, but Coca-Cola's prices show that the download was no later."""
    rows = [*(("2024-02-01", symbol, "buy") for symbol in paid), ("2024-10-01", "KO", "sell")]
    assert audited(downloaded_later(sp500, rows, paid=paid), sp500)[1].status == "found"


def test_one_adjusted_purchase_before_a_split_is_not_accused(sp500):
    """NVDA closed at 481.68 before its split of ten for one, and at 123.54 on the last day."""
    buy = pd.DataFrame({"date": ["2024-01-02"], "symbol": "NVDA", "side": "buy", "quantity": 100, "price": 48.14})
    result = audit(buy, sp500, cash=10_000, end="2024-06-28")
    assert result.verdicts[0].books.status == "not_found"
    assert result.backtests[0].metrics["total_return"] == pytest.approx((123.54 - 48.14) / 100, abs=1e-3)
    assert audited(downloaded_later(sp500, [("2020-07-01", "AAPL", "buy")]), sp500)[1].status == "inconclusive"


def test_two_purchases_on_one_later_scale_are_a_doubt(sp500):
    buys = downloaded_later(sp500, [("2024-02-01", "KO", "buy"), ("2024-10-01", "KO", "buy")])
    analysis, books = audited(buys, sp500)
    assert books.status == "inconclusive"
    assert analysis.metrics["total_return"] == pytest.approx(buys["price"].diff()[1] / 1000, abs=1e-4)
