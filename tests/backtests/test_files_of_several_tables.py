"""JSON and workbooks with trades beside the account's value, or several accounts, against ledgers worked by hand."""

import json

import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import audit, read_backtest, read_backtests
from ktdfin.backtests import rebuild
from ktdfin.errors import DataError

DAYS = ["2024-01-08", "2024-01-09", "2024-01-10", "2024-01-11"]
CLOSES = {"AAA": [10, 10, 12, 15], "BBB": [50, 40, 40, 44]}
MARKET = tiny_market({symbol: [(close, close) for close in closes] for symbol, closes in CLOSES.items()})
TRADES = [
    {"date": DAYS[1], "ticker": "AAA", "side": "buy", "quantity": 50, "price": 10},
    {"date": DAYS[3], "ticker": "AAA", "side": "sell", "quantity": 50, "price": 15},
]


def saved(tmp_path, value):
    path = tmp_path / "result.json"
    path.write_text(json.dumps(value))
    return path


def total(backtest):
    equity = rebuild(backtest).equity
    return equity[-1] / equity[0] - 1


def fund_result(last_nav=1249.0, trades=TRADES):
    """As `aihf backtest` writes it: decided on one session, filled at the next close, for a commission of 0.50."""
    records = []
    accounts = zip(DAYS, [1000, 499.5, 499.5, 1249], [1000, 999.5, 1099.5, last_nav], strict=True)
    for at, (day, cash, nav) in enumerate(accounts):
        fills = [{key: trade[key] for key in list(trade)[1:]} for trade in trades if trade["date"] == day]
        view = {
            "ticker": "AAA",
            "date": day,
            "value": 0.5,
            "reasoning": f"View {at}",
            "metadata": {"signal": "bullish"},
        }
        record = {"fund": "f", "session": day, "nav": nav if trades else 1000, "cash": cash if trades else 1000}
        record["executed"] = {"as_of": DAYS[at - 1], "orders": fills, "fills": fills} if fills else None
        record["decision"] = {"as_of": day, "strategies": [{"name": "value", "signals": [view]}]}
        records.append(record)
    return {"fund": "f", "capital": 1000, "dates": DAYS, "records": records}


def test_a_funds_fills_are_dated_by_their_session_and_pay_what_its_cash_shows(tmp_path):
    backtest = read_backtest(saved(tmp_path, fund_result()), MARKET)
    assert backtest.fills["time"].tolist() == [pd.Timestamp(DAYS[1]), pd.Timestamp(DAYS[3])]
    assert backtest.fills["fee"].tolist() == pytest.approx([0.5, 0.5])
    assert total(backtest) == pytest.approx(0.249)
    assert [passage.text for passage in backtest.passages()] == [f"View {at}" for at in range(4)]
    assert audit(backtest).verdicts[0].books.status == "not_found"
    assert audit(saved(tmp_path, fund_result(1400)), MARKET).verdicts[0].books.status == "found"


def test_a_fund_that_never_trades_is_not_read_from_its_signals(tmp_path):
    backtest = read_backtest(saved(tmp_path, fund_result(trades=[])), MARKET)
    assert (backtest.basis, len(backtest.fills), backtest.cash) == ("trades", 0, 1000)


def model(name, symbol):
    """As live-trade-bench writes it: half of the account in one stock from the second close."""
    history = []
    for day, weights in ((DAYS[1], {symbol: 0.5, "CASH": 0.5}), (DAYS[3], {"CASH": 1.0})):
        listed = [{"name": each, "allocation": weight} for each, weight in weights.items()]
        history.append({"timestamp": f"{day}T00:00:00", "allocations": weights, "allocations_array": listed})
    return {"id": f"{name}-stock", "name": name, "category": "stock", "allocationHistory": history}


def test_each_models_allocations_are_a_backtest(tmp_path):
    path = saved(tmp_path, [model("one", "AAA"), model("two", "BBB")])
    for source in (path, tmp_path):
        found = read_backtests(source, MARKET, rules="us,fee=0")
        assert {each.agent: total(each) for each in found} == pytest.approx({"one": 0.25, "two": 0.05})
        assert total(read_backtest(source, MARKET, rules="us,fee=0", sheet="two")) == pytest.approx(0.05)
    with pytest.raises(DataError, match="'one', 'two'"):
        read_backtest(path, MARKET, sheet="three")


def test_only_accounts_are_told_apart(tmp_path):
    agents = [{"agent": name, "initial_cash": cash, "trades": TRADES} for name, cash in (("a", 500), ("b", 1000))]
    found = read_backtests(saved(tmp_path, {"runs": agents}), MARKET)
    assert {each.agent: total(each) for each in found} == pytest.approx({"a": 0.5, "b": 0.25})
    days = [{"name": f"step {at}", "date": trade["date"], "trades": [trade]} for at, trade in enumerate(TRADES)]
    assert total(read_backtest(saved(tmp_path, days), MARKET, cash=1000)) == pytest.approx(0.25)


def test_fills_are_preferred_to_orders(tmp_path):
    orders = [trade | {"quantity": 100} for trade in TRADES]
    path = saved(tmp_path, {"initial_capital": 1000, "orders": orders, "fills": TRADES})
    assert total(read_backtest(path, MARKET)) == pytest.approx(0.25)


@pytest.mark.parametrize("suffix", ["json", "xlsx"])
@pytest.mark.parametrize(("last", "status"), [(1250, "not_found"), (1500, "found")])
def test_the_value_beside_the_trades_is_checked(tmp_path, suffix, last, status):
    values = pd.DataFrame({"date": DAYS, "equity": [1000, 1000, 1100, last]})
    path = saved(tmp_path, {"trades": TRADES, "equity_curve": values.to_dict("records")})
    if suffix == "xlsx":
        path = tmp_path / "result.xlsx"
        with pd.ExcelWriter(path) as book:
            values.to_excel(book, sheet_name="Equity", index=False)
            pd.DataFrame(TRADES).to_excel(book, sheet_name="Trades", index=False)
    result = audit(path, MARKET)
    assert result.backtests[0].metrics["total_return"] == pytest.approx(0.25)
    assert result.verdicts[0].books.status == status


@pytest.mark.parametrize(
    ("trades", "final", "status"),
    [
        (TRADES, 1250, "not_found"),
        (TRADES, 1270, "found"),
        (TRADES[:1], 1000, "not_found"),
        (TRADES[:1], 1250, "doubt"),
    ],
)
def test_a_final_value_in_a_summary_is_checked(tmp_path, trades, final, status):
    result = {"config": {"initial_cash": 1000}, "trades": trades, "metrics": {"final_value": final}}
    path = saved(tmp_path, result | {"benchmark": {"final_value": 2000}})
    books = audit(path, MARKET).verdicts[0].books
    assert status in (books.status, books.reason)
    if status == "doubt":
        assert audit(path, MARKET, end=DAYS[3]).verdicts[0].books.status == "not_found"
