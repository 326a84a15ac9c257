"""Decisions read from replies, and prompts under other labels."""

import datetime as dt
import json

import pytest
from support.markets import tiny_market
from support.server import calls

import ktdfin
from ktdfin.llm import Reply, Request
from ktdfin.market import Security
from ktdfin.memory.replay import LabelFinder, read_decision

FLAT = [(10, 10)] * 30
US = LabelFinder(tiny_market(dict.fromkeys(["AAPL", "MSFT", "ALL", "V"], FLAT)))


def read(message, finish=None, own=None):
    message = (
        {"content": message if isinstance(message, str) else json.dumps(message)} if "role" not in message else message
    )
    return read_decision(Reply(message, finish), US.symbol_of, own)


@pytest.mark.parametrize(
    ("reply", "stances"),
    [
        ({"orders": [{"stock_id": "AAPL", "side": "BUY"}, {"stock_id": "V", "side": "SELL"}]}, {"AAPL": 1, "V": -1}),
        ({"decisions": {"AAPL": {"action": "increase"}, "V": {"action": "hold"}}}, {"AAPL": 1, "V": 0}),
        ({"AAPL": "Buy", "MSFT": "sell", "all": "hold"}, {"AAPL": 1, "MSFT": -1}),
        ({"buy": ["AAPL"], "sell": []}, {"AAPL": 1}),
        ({"target_weights": {"AAPL": 0.7, "MSFT": 0.2, "CASH": 0.1}}, {"AAPL": 0.7, "MSFT": 0.2}),
        ({"picks": [{"ticker": "Microsoft", "weight": 0.5}]}, {"MSFT": 0.5}),
        ('[{"symbol": "AAPL", "side": "buy"}, {"symbol": "V", "side": "hold"}]', {"AAPL": 1, "V": 0}),
        ({"buy": [{"symbol": "AAPL", "qty": 3}], "sell": [{"symbol": "V", "weight": 0.2}]}, {"AAPL": 1, "V": -1}),
        ({"buy": {"AAPL": 10}, "sell": []}, {"AAPL": 1}),
        ({"signal": "neutral", "orders": [{"symbol": "AAPL", "side": "buy"}]}, {"AAPL": 1}),
        ({"holdings": [{"symbol": "V", "weight": 0.4}], "orders": [{"symbol": "MSFT", "side": "buy"}]}, {"MSFT": 1}),
        ({"orders": [], "overall_reason": "Nothing to buy."}, {}),
        ({"rating": "Overweight", "reason": "Sell-side is wrong."}, {"": 0.5}),
        ({"tool": "buy", "arguments": {"stock_id": "V", "amount": 3}}, {"V": 1}),
        ('<think>{"AAPL": "sell"}</think><DECISION>{"AAPL": "buy"}</DECISION>', {"AAPL": 1}),
        ("The bears say Sell.\n\n**Rating**: Underweight", {"": -0.5}),
        ("最终决策：买入", {"": 1}),
        ({"signal": "bullish", "confidence": 80, "reasoning": "It is cheap."}, {"": 1}),
        ({"signal": "Strongly bearish", "reasoning": {"trend": {"signal": "bullish"}}}, {"": -1}),
        ({"AAPL": {"signal": "bearish"}, "V": "看多"}, {"AAPL": -1, "V": 1}),
        ({"picks": ["AAPL", "V"], "reason": "Momentum."}, {"AAPL": 1, "V": 1}),
        ({"allocations": {"AAPL": 0.6, "CASH": 0.4}}, {"AAPL": 0.6}),
        (calls(("buy", {"symbol": "AAPL", "amount": 5}), ("sell_stock", {"symbol": "V"})), {"AAPL": 1, "V": -1}),
        (calls(("place_order", {"ticker": "MSFT", "side": "sell"})), {"MSFT": -1}),
        (calls(("PortfolioDecision", {"rating": "Hold"})), {"": 0}),
    ],
)
def test_the_usual_forms_of_a_decision(reply, stances):
    assert read(reply) == stances


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot give financial advice.",
        "Nothing more to do today. <FINISH_SIGNAL>",
        {"analyse": ["AAPL", "V"]},
        {"rating": "1"},
        {"orders": [{"symbol": "AAPL", "side": "buy"}, {"symbol": "V", "side": "think it over"}]},
        {"orders": [{"symbol": "AAPL", "side": "buy"}, {"symbol": "AAPL", "side": "sell"}]},
        {"orders": [{"symbol": "ZZZZ", "side": "buy"}]},
        calls(("get_price", {"symbol": "AAPL"})),
        calls(("getMaxBuyQuantity", {"symbol": "AAPL"}), ("get_quote", {"symbol": "V", "side": "buy"})),
        '{"orders": [{"symbol": "AAPL", "side": "buy",}, {"symbol": "V", "side": "buy"}]}',
        '<THINK>Perhaps {"AAPL": "buy"}</THINK> I am not sure.',
        '<think>Perhaps {"AAPL": "buy"}',
        {"buy": ["ZZZZ"], "sell": []},
        calls(("risk_check", {"draft_orders": [{"stock_id": "AAPL", "side": "BUY"}]})),
        calls(("buy", '{"symbol": "AAP')),
    ],
)
def test_an_unreadable_reply_is_no_hold(reply):
    assert read(reply) is None


def test_a_reply_that_was_cut_off_is_not_read_in_part():
    assert read('{"orders": [{"symbol": "AAPL", "side": "buy"}, {"symbol": "V", "si', finish="length") is None


def test_a_users_own_reader():
    assert read("LONG AAPL", own=lambda message: {message["content"].split()[1]: "buy"}) == {"AAPL": 1}
    assert read("7", own=lambda message: int(message["content"]) - 5) == {"": 2}
    with pytest.raises(ktdfin.UsageError, match="gave 'maybe'"):
        read("maybe", own=lambda message: message["content"])


def test_real_stockbench_replies_are_read_as_stockbench_read_them(data_dir):
    storage = data_dir / "stockbench" / "storage"
    records = {path.name: json.loads(path.read_bytes()) for path in storage.glob("cache/llm/by_run/*/2*/*.json")}
    decided = {name: record["output"] for name, record in records.items() if name.startswith("decision")}
    symbols = {symbol for output in decided.values() for symbol in output["parsed_response"].get("decisions", ())}
    labels = LabelFinder(tiny_market(dict.fromkeys(symbols, FLAT)))
    signs = {"increase": 1, "hold": 0, "decrease": -1, "close": -1}
    assert len(decided) > 70
    for name, record in records.items():
        stances = read_decision(Reply(record["output"]["raw_response"]["choices"][0]["message"]), labels.symbol_of)
        theirs = decided[name]["parsed_response"].get("decisions") if name in decided else None
        assert stances == (theirs and {symbol: signs[entry["action"]] for symbol, entry in theirs.items()}), name


def relabelled(finder, text, labels):
    return finder.relabelled(Request([{"role": "user", "content": text}]), labels).messages[0]["content"]


def test_another_ticker_keeps_the_spelling_and_the_numbers():
    securities = Security("SH600519", "贵州茅台"), Security("SZ000002", "万科A")
    finder = LabelFinder(tiny_market({"SH600519": FLAT, "SZ000002": FLAT}, securities=securities))
    text = "{'600519.SH (贵州茅台)_price': 1688.5} SH600519 600519.XSHG sh.600519, and 000002.SZ fell 3%"
    swapped = "{'000002.SZ (万科A)_price': 1688.5} SZ000002 000002.XSHE sz.000002, and 600519.SH fell 3%"
    assert relabelled(finder, text, {"SH600519": "SZ000002", "SZ000002": "SH600519"}) == swapped
    text = '{"AAPL": {"news": "Apple (NASDAQ:AAPL) rose"}, "V": {"open": 300}}'
    swapped = relabelled(US, text, {"AAPL": "V", "V": "MSFT"})
    assert json.loads(swapped) == {"V": {"news": "Visa Inc. (NASDAQ:V) rose"}, "MSFT": {"open": 300}}


def test_other_dates_move_by_trading_days():
    request = Request([{"role": "user", "content": '{"date": 20240116, "news": "AAPL rose on Jan 12, 2024"}'}])
    moved = US.redated(request, dt.date(2024, 1, 16), dt.date(2024, 2, 1))
    assert moved.messages[0]["content"] == '{"date": 20240201, "news": "AAPL rose on Jan 30, 2024"}'
