"""A StockBench run that holds a stock over a split of three for two. The account is worked by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import audit

DAYS = pd.bdate_range("2024-01-08", periods=5)
TRADED = np.array([150, 153, 104, 106, 110.0])
ADJUSTED = np.array([100, 102, 104, 106, 110.0])
MARKET = tiny_market({"WRB": [(price, price) for price in TRADED]}, {"WRB": [1, 1, 1.5, 1.5, 1.5]})


@pytest.mark.parametrize("market", [None, MARKET], ids=["its own bars", "traded bars"])
@pytest.mark.parametrize(
    ("prices", "shares", "status"),
    [
        (TRADED, [200, 200, 300, 300, 300], "not_found"),
        (TRADED, [200] * 5, "found"),
        (ADJUSTED, [300] * 5, "not_found"),
        (ADJUSTED, [300, 300, 450, 450, 450], "found"),
    ],
)
def test_a_split_counts_once(tmp_path, market, prices, shares, status):
    run = tmp_path / "storage/reports/backtest/run_20250101_000000"
    actions = tmp_path / "storage/cache/corporate_actions"
    for folder in (run, actions):
        folder.mkdir(parents=True)
    split = {"execution_date": "2024-01-10", "split_from": 2, "split_to": 3}
    (actions / "WRB.splits.json").write_text(json.dumps([split]))
    (actions / "WRB.dividends.json").write_text("[]")
    bars = pd.DataFrame({"date": DAYS, "symbol": "WRB", "volume": 1e7})
    bars.assign(open=prices, high=prices, low=prices, close=prices).to_parquet(tmp_path / "daily.parquet")
    trade = {"ts": "2024-01-08", "symbol": "WRB", "side": "buy", "qty": shares[0], "commission_bps": 0}
    pd.DataFrame([trade]).assign(exec_price=prices[0], open_price=prices[0]).to_parquet(run / "trades.parquet")
    pd.DataFrame({"date": DAYS, "nav": (70_000 + prices * shares) / 100_000}).to_parquet(run / "daily_nav.parquet")

    result = audit(run, market)
    assert result.backtests[0].metrics["total_return"] == pytest.approx(0.03)
    assert result.verdicts[0].books.status == status
