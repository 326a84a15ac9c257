"""Reading a trading decision from a model's reply: its tool calls, its JSON or its rating."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, TypeAlias

from ktdfin.backtests.tabular._decisions import rating_in
from ktdfin.errors import UsageError
from ktdfin.llm import Message, Reply, ToolCall, scan_json, without_reasoning

# How much a reply wants each stock: above 0 to buy, below to sell. A stock that is left out is held as it is.
Stances: TypeAlias = dict[str, float]
# A user's own reader. It gets the reply as a message in OpenAI's layout, and returns None if that holds no decision.
DecisionReader: TypeAlias = Callable[[Message], Any]
# Gives the symbol that a text stands for, or "" if it is no stock.
SymbolReader: TypeAlias = Callable[[str], str]

SUBJECT = ""  # in place of a symbol, where a reply rates the one stock that its prompt is about

_STANCES = {
    **dict.fromkeys(["buy", "strong buy", "increase", "add", "long", "cover", "买入", "买", "加仓", "建仓"], 1.0),
    **dict.fromkeys(["overweight", "accumulate", "增持", "超配"], 0.5),
    **dict.fromkeys(["hold", "neutral", "keep", "wait", "none", "no trade", "no action", "持有", "观望"], 0.0),
    **dict.fromkeys(["underweight", "reduce", "trim", "减持", "低配"], -0.5),
    **dict.fromkeys(["sell", "strong sell", "decrease", "close", "exit", "short", "卖出", "卖", "减仓", "清仓"], -1.0),
}
_SYMBOL_KEYS = ("symbol", "ticker", "stock id", "stock", "stock code", "ts code", "code", "asset", "股票代码", "代码")
_ACTION_KEYS = (
    *("side", "action", "rating", "decision", "recommendation", "signal", "direction", "stance"),
    *("操作", "评级", "信号", "决策", "建议"),
)
_LISTS_OF_ORDERS = ("orders", "decisions", "trades", "actions")
_LISTS_OF_PICKS = ("picks", "top picks", "stock picks")
_WEIGHTS = re.compile(r"(target )?(weight|allocation)s?|权重")
_TRADING_TOOL = re.compile(r"(?<![a-z])(buy|sell)(?![a-z])")
# Such a tool may name a side or take orders, and places none.
_RESEARCH_TOOL = re.compile(
    r"^(get|list|search|fetch|query|look ?up|calc\w*) |check|draft|preview|simulate|validate|estimate"
)
_PRESENT_HOLDINGS = re.compile(r"holding|current|previous|history|持仓")
_TICKER = re.compile(r"[A-Z\d][A-Z\d.-]{0,11}|s[hz]\.?\d{6}")
_DEEPEST = 8


class _UnreadableError(Exception):
    """Part of a decision cannot be understood, and the rest must not be taken for the whole."""


def read_decision(reply: Reply, symbol_of: SymbolReader, own_reader: DecisionReader | None = None) -> Stances | None:
    """The stances in a reply, or None if it holds no decision. An explicit empty list of orders holds everything."""
    if own_reader:
        return _own_decision(own_reader(reply.message), symbol_of)
    text = without_reasoning(reply.text, strict=True)
    try:
        if reply.tool_calls:
            found = [stances for call in reply.tool_calls for stances in _in_tool_call(call, symbol_of)]
            return _merged(found) if found else None
        if reply.finish_reason == "length":
            return None
        found = _in_text(text, symbol_of)
    except _UnreadableError:
        return None
    if found:
        return _merged(found)
    stance = _stance_of(text.strip())
    return None if stance is None else {SUBJECT: stance}


def stance_in(text: str) -> Stances | None:
    """The stances in a text, with any word that looks like a ticker taken for one."""
    return read_decision(Reply({"content": text}), lambda name: name if _TICKER.fullmatch(name) else "")


def states_weights(text: str) -> bool:
    """Whether the text's JSON gives shares of the account, rather than words such as buy."""
    keys = [_plain(key) for key in re.findall(r'"([^"]{1,40})"\s*:', text)]
    return any(map(_WEIGHTS.fullmatch, keys)) and not any(key in _ACTION_KEYS for key in keys)


def _in_text(text: str, symbol_of: SymbolReader) -> list[Stances]:
    """Objects that are each one order belong together, as in an array. Of whole decisions, the last is meant."""
    objects = list(scan_json(text))
    read = [(value, list(_in_json(value, symbol_of))) for value in objects if value]
    deciding = [(value, found) for value, found in read if found]
    if not deciding:
        return []
    if None in objects:
        raise _UnreadableError  # These are pieces of an object that is not valid JSON.
    if all("tool" in value or _named_stock(_fields(value)) for value, _ in deciding):
        return [stances for _, found in deciding for stances in found]
    return deciding[-1][1]


def _in_tool_call(call: ToolCall, symbol_of: SymbolReader) -> Iterator[Stances]:
    name = _plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", call.name))
    if _RESEARCH_TOOL.search(name):
        return
    sides = set(_TRADING_TOOL.findall(name))
    side = _STANCES[sides.pop()] if len(sides) == 1 else None
    if side is not None and call.arguments is None:
        raise _UnreadableError
    yield from _in_json(call.arguments, symbol_of, side=side)


def _in_json(
    value: Any, symbol_of: SymbolReader, owner: str = SUBJECT, side: float | None = None, depth: int = 0
) -> Iterator[Stances]:
    """Each stance in a JSON value.

    `owner` is the stock whose ticker is a key above the value, and `side` the stance of a key such as ``buy`` above it.
    """
    if isinstance(value, list) and depth < _DEEPEST:
        for item in value:
            yield from _in_json(item, symbol_of, owner, side, depth + 1)
    elif isinstance(value, str) and side is not None and symbol_of(value):
        yield {symbol_of(value): side}  # {"buy": ["AAPL"]}
    elif isinstance(value, dict) and depth < _DEEPEST:
        yield from _in_object(value, symbol_of, owner, side, depth + 1)


def _in_object(
    value: dict[str, Any], symbol_of: SymbolReader, owner: str, side: float | None, depth: int
) -> Iterator[Stances]:
    fields = _fields(value)
    if isinstance(fields.get("tool"), str):  # A model without tools wrote its call out as text.
        arguments = fields.get("arguments")
        call = ToolCall(None, fields["tool"], arguments if isinstance(arguments, dict) else None)
        yield from _in_tool_call(call, symbol_of)
        return

    # One stock's order or rating, such as {"symbol": "AAPL", "side": "buy"}.
    named = _named_stock(fields)
    words = [fields[key] for key in _ACTION_KEYS if isinstance(fields.get(key), str)]
    stated = next((stance for stance in map(_stance_of, words) if stance is not None), None)
    if named or owner:
        if words and stated is None:
            raise _UnreadableError
        weight = next((item for key, item in fields.items() if _WEIGHTS.fullmatch(key) and _is_number(item)), None)
        stance = next((given for given in (stated, side, weight) if given is not None), None)
        symbol = symbol_of(named) if named else owner
        # An order for a stock that the market lacks says nothing about the others.
        if stance is not None and symbol:
            yield {symbol: stance}
        if stance is not None or not symbol:
            return
        owner = symbol
    elif stated is not None:
        # Ratings further in are the reasons for this one, and may disagree with it.
        yield from (stances for stances in _in_members(value, symbol_of, owner, side, depth) if SUBJECT not in stances)
        yield {SUBJECT: stated}
        return
    yield from _in_members(value, symbol_of, owner, side, depth)


def _in_members(
    value: dict[str, Any], symbol_of: SymbolReader, owner: str, side: float | None, depth: int
) -> Iterator[Stances]:
    for key, item in value.items():
        heading = _plain(key)
        if _PRESENT_HOLDINGS.search(heading):
            continue
        if item in ([], {}) and (heading in _LISTS_OF_ORDERS or heading in _STANCES):
            yield {}
        elif heading in _STANCES and isinstance(item, dict | list):
            yield from _under_a_side(item, symbol_of, _STANCES[heading], depth)
        elif heading in _LISTS_OF_PICKS and isinstance(item, list) and all(isinstance(each, str) for each in item):
            yield from _under_a_side(item, symbol_of, _STANCES["buy"], depth) if item else [{}]
        elif _WEIGHTS.fullmatch(heading) and isinstance(item, dict):
            yield from _known({name: weight for name, weight in item.items() if _is_number(weight)}, symbol_of)
        elif isinstance(item, str) and symbol_of(key) and (stance := _stance_of(item)) is not None:
            yield {symbol_of(key): stance}  # {"AAPL": "buy"}
        elif side is not None and _is_number(item) and symbol_of(key):
            yield {symbol_of(key): side}  # {"buy": {"AAPL": 10}}
        elif isinstance(item, dict | list):
            yield from _in_json(item, symbol_of, symbol_of(key) or owner, side, depth)


def _under_a_side(value: Any, symbol_of: SymbolReader, side: float, depth: int) -> list[Stances]:
    """A list of purchases that names no known stock must not pass for a decision to buy nothing."""
    found = list(_in_json(value, symbol_of, side=side, depth=depth))
    if side and not found:
        raise _UnreadableError
    return found


def _fields(value: dict[str, Any]) -> dict[str, Any]:
    return {_plain(key): item for key, item in value.items()}


def _named_stock(fields: Mapping[str, Any]) -> str:
    return next((str(fields[key]) for key in _SYMBOL_KEYS if isinstance(fields.get(key), str | int)), "")


def _known(by_name: Mapping[str, float], symbol_of: SymbolReader) -> Iterator[Stances]:
    """The stances on the market's stocks. Nothing is yielded if there are stances, and all are on other things."""
    stances = {symbol_of(name): stance for name, stance in by_name.items() if symbol_of(name)}
    if stances or not by_name:
        yield stances


def _merged(parts: list[Stances]) -> Stances | None:
    """A stance on the whole portfolio gives way to those on its stocks. A reply that contradicts itself is unread."""
    stated = [(symbol, stance) for part in parts for symbol, stance in part.items()]
    if any(symbol != SUBJECT for symbol, _ in stated):
        stated = [(symbol, stance) for symbol, stance in stated if symbol != SUBJECT]
    merged = dict(stated)
    return None if any(stance * merged[symbol] < 0 for symbol, stance in stated) else merged


def _own_decision(returned: Any, symbol_of: SymbolReader) -> Stances | None:
    if returned is None:
        return None
    if not isinstance(returned, Mapping):
        return {SUBJECT: _own_stance(returned)}
    return next(_known({str(name): _own_stance(stance) for name, stance in returned.items()}, symbol_of), None)


def _own_stance(value: Any) -> float:
    if _is_number(value):
        return float(value)
    if isinstance(value, str) and (stance := _stance_of(value)) is not None:
        return stance
    raise UsageError(
        f"The function that reads decisions gave {str(value)[:60]!r}. It must give a number or a word such as buy, "
        "hold or sell; a dict of those by ticker; or None for a reply without a decision."
    )


def _stance_of(text: str) -> float | None:
    """Of the side of an order, or of a rating by the rule that audits use. A number could be on any scale."""
    if _plain(text) in _STANCES:
        return _STANCES[_plain(text)]
    rating = rating_in(text) if any(map(str.isalpha, text)) else None
    return None if rating is None else _STANCES[rating.lower()]


def _plain(word: str) -> str:
    return re.sub(r"[\s_-]+", " ", word).strip().lower()


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
