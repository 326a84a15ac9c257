"""Two trades on real prices, written on each usual basis."""

import pandas as pd
import pytest

from ktdfin import audit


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


@pytest.mark.parametrize(("symbol", "prices"), [("NVDA", [49.097, 615.27]), ("VZ", [38.5, 42.35])])
def test_one_cheap_purchase_is_no_basis(sp500, symbol, prices):
    _, books = audited(two_trades(symbol, ["2024-01-05", "2024-01-31"], prices), sp500)
    assert books.facts["counts"]["fill_price"] == 1
