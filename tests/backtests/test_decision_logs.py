"""Logs of decisions, and lists within JSON, against a ledger worked by hand."""

import json

import pandas as pd
import pytest

from ktdfin import load_market, read_backtest
from ktdfin.backtests import rebuild
from ktdfin.errors import DataError

DAYS = ["2024-03-12", "2024-03-13", "2024-03-14", "2024-03-15"]
OPENS = {"AAA": [10, 10, 12, 15], "BBB": [50, 40, 40, 44]}
BARS = [(day, symbol, price, price) for symbol in OPENS for day, price in zip(DAYS, OPENS[symbol], strict=True)]
MARKET = load_market(pd.DataFrame(BARS, columns=["date", "symbol", "open", "close"]))
CALLS = {DAYS[0]: {"AAA": "BUY", "BBB": "HOLD"}, DAYS[1]: {"AAA": "HOLD", "BBB": "SELL"}}
CALLS[DAYS[2]] = {"AAA": "SELL", "BBB": "HOLD"}
LOG = pd.DataFrame(
    [(day, symbol, call) for day, calls in CALLS.items() for symbol, call in calls.items()],
    columns=["date", "ticker", "decision"],
)
RETURN = 0.25  # Half of the account buys AAA at 10, and sells it at 15.


def total(source, **options):
    equity = rebuild(read_backtest(source, MARKET, cash=1000, rules="us,fee=0", **options)).equity
    return equity[-1] / equity[0] - 1


def saved(tmp_path, value):
    path = tmp_path / "out.json"
    path.write_text(json.dumps(value))
    return path


@pytest.mark.parametrize("header", ["decision", "action", "Signal", "rating", "recommendation", "决策"])
@pytest.mark.parametrize(
    "words",
    [
        ("BUY", "HOLD", "SELL"),
        (1, 0, -1),
        (1.0, 0.0, -1.0),
        ("STRONG_BUY", "Neutral", "strong sell"),
        ("bullish", "neutral", "bearish"),
        ("买入", "持有", "卖出"),
        tuple(f"Some would sell. FINAL TRANSACTION PROPOSAL: **{word}**" for word in ("BUY", "HOLD", "SELL")),
    ],
)
def test_any_spelling_of_a_decision_gives_the_same_return(header, words):
    spelled = LOG["decision"].map(dict(zip(("BUY", "HOLD", "SELL"), words, strict=True)))
    log = LOG.assign(decision=spelled, confidence=[80, 55, 60, 70, 90, 50]).rename(columns={"decision": header})
    assert total(log) == pytest.approx(RETURN)


@pytest.mark.parametrize(
    "value",
    [
        LOG.to_dict("records"),
        CALLS,
        {symbol: {day: calls[symbol] for day, calls in CALLS.items()} for symbol in OPENS},
        {day: {symbol: {"action": call} for symbol, call in calls.items()} for day, calls in CALLS.items()},
        [{"date": day, "decisions": calls} for day, calls in CALLS.items()],
        [{"date": day, "ticker": symbol, "result": {"signal": call}} for day, symbol, call in LOG.to_numpy()],
        {"run": {"log": LOG.to_dict("records"), "curve": [{"date": day, "equity": 1} for day in DAYS]}, "seed": 1},
        {symbol: rows[["date", "decision"]].to_dict("records") for symbol, rows in LOG.groupby("ticker")},
    ],
)
def test_any_shape_of_json_gives_the_same_return(tmp_path, value):
    assert total(saved(tmp_path, value)) == pytest.approx(RETURN)


@pytest.mark.parametrize(("separator", "encoding"), [(";", "utf-16"), ("\t", "gbk"), ("|", "utf-8-sig")])
@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%Y%m%d", "%b %d, %Y", "%Y年%m月%d日"])
@pytest.mark.parametrize("is_wide", [False, True])
def test_the_way_that_a_log_is_saved_changes_nothing(tmp_path, separator, encoding, spelling, is_wide):
    log = LOG.pivot(index="date", columns="ticker", values="decision").reset_index() if is_wide else LOG
    log = log.assign(date=pd.to_datetime(log["date"]).dt.strftime(spelling))
    (tmp_path / "log.csv").write_bytes(f"智能体的决策记录\n\n{log.to_csv(sep=separator, index=False)}".encode(encoding))
    assert total(tmp_path / "log.csv") == pytest.approx(RETURN)


def test_the_fill_and_the_days_can_be_chosen():
    assert total(LOG, fill="close") == pytest.approx(0.1)
    late = read_backtest(LOG, MARKET, start=DAYS[2])
    assert late.ratings["rating"].tolist() == ["Sell", "Hold"] and len(late.steps) == 2


def test_a_bar_beside_a_signal_holds_no_quantity():
    assert total(LOG.assign(open=1, high=2, low=1, close=2, volume=5000)) == pytest.approx(RETURN)


def test_directions_are_positions():
    log = pd.DataFrame({"date": DAYS, "symbol": "AAA", "direction": [0, -1, 1, 0]})
    assert total(log, fill="close") == pytest.approx(0.8 * 1.25 - 1)


def test_scores_and_unnamed_sizes_are_refused():
    with pytest.raises(DataError, match="'3' is no rating"):
        total(LOG.assign(decision=[1, 3, 5, 1, 2, 4]))
    with pytest.raises(DataError, match="'quantity': 'n'"):
        total(LOG.assign(n=[30, 0, 0, 10, 30, 0]))


def test_fills_are_found_in_json_unless_two_lists_fit(tmp_path):
    fills = [{"ticker": "AAA", "side": side, "qty": 20, "price": price} for side, price in (("buy", 10), ("sell", 15))]
    days = [{"date": day, "fills": [fill]} for day, fill in zip(DAYS[::3], fills, strict=True)]
    assert total(saved(tmp_path, {"days": days, "signals": LOG.to_dict("records")})) == pytest.approx(0.1)
    path = saved(tmp_path, {"first": days, "second": days})
    with pytest.raises(DataError, match=r"'first\.fills', 'second\.fills'"):
        total(path)
    assert total(path, sheet="second.fills") == pytest.approx(0.1)


@pytest.mark.parametrize("minus_one", ["−1", "(1)", "1-", "-1.0E+00", "－１"])
def test_a_signal_is_a_number_in_any_spelling(tmp_path, minus_one):
    path = tmp_path / "log.csv"
    path.write_text(f"date,ticker,signal\n2024-01-08,AAA,1\n2024-01-09,AAA,0\n2024-01-10,AAA,{minus_one}\n", "utf-8")
    assert read_backtest(path).ratings["rating"].tolist() == ["Buy", "Hold", "Sell"]


def test_a_buy_that_meets_the_price_limit_is_sent_again(csi300):
    """East Money opened at its limit on 8 October 2024, and at 24.00 on the 9th."""
    log = pd.DataFrame({"date": ["2024-09-30", "2024-10-08", "2024-10-10"], "ticker": "300059", "decision": "BUY"})
    backtest = read_backtest(log, csi300)
    assert backtest.fills["time"].dt.strftime("%m-%d").tolist() == ["10-09"]
    assert backtest.fills["price"].tolist() == pytest.approx([24.0])
    assert any("limit_up 1" in note for note in backtest.assumptions)


def test_a_part_that_is_too_small_for_one_lot_is_a_doubt(csi300):
    """A lot of Moutai cost 139,000."""
    log = pd.DataFrame({"date": ["2024-09-02", "2024-09-03"], "ticker": "600519", "decision": "BUY"})
    [doubt] = [caveat for caveat in read_backtest(log, csi300, cash=100_000).caveats if caveat.doubt]
    assert "missed 100%" in str(doubt.text)
