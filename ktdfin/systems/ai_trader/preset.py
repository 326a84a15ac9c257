"""AI-Trader's agent, its rules and its way of scoring a run, for ``run --preset ai-trader``."""

import json
import math
import operator
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from ktdfin.agents import (
    LONGEST_LOOKBACK,
    Action,
    DecisionPoint,
    View,
    function_schema,
    render,
    sheet,
    validated,
    written_calls,
)
from ktdfin.backtests import Backtest
from ktdfin.errors import UsageError
from ktdfin.exchange import Exchange, Order
from ktdfin.llm import ContextFull, Message, Request, ToolCall
from ktdfin.market import Rules
from ktdfin.systems._preset import (
    Metrics,
    Preset,
    ReplyForm,
    Step,
    activity,
    filler,
    heading,
    identities,
    news_lines,
    section,
)
from ktdfin.systems.ai_trader._reader import HOURS_A_YEAR, row_metrics
from ktdfin.wording import Text, percent, say

_COIN_DECIMALS = 4
_OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
_REJECTIONS = {
    "insufficient_cash": "it costs more than your cash",
    "not_held": "you do not hold that many",
    "t_plus_1": "shares bought today cannot be sold until the next day",
    "below_lot": "the amount is not a whole number of lots",
    "suspended": "it is not trading now",
    "not_member": "it has left the universe, and can only be sold",
    "position_cap": "the holding would pass the largest weight allowed",
}

_SYSTEM = """\
You trade an account on your own in a simulation, and aim to make it grow. At each step you are told only your \
holdings and the prices. Find out the rest with the tools, and trade with buy and sell. An order fills whole at the \
open or is rejected, and you can then correct it. You do not have to trade. When you are done, reply with a short \
summary and no tool call.
{signatures}
If you cannot call functions, reply with one JSON object instead: {{"tool": "its name", "arguments": {{...}}}}."""

_CASH_AND_LOT = {"us": (10_000.0, 1), "a-share": (100_000.0, 100), "crypto": (50_000.0, 0)}


@dataclass
class _Session:
    """A copy of the account, on which each order is tried. The episode then fills the same orders at the same open."""

    step: Step
    account: Exchange
    orders: list[Order] = field(default_factory=list)


class _Tool(ReplyForm):
    def answer(self, session: _Session) -> str:
        raise NotImplementedError


class _Price(_Tool):
    """One security's latest bars, and its price now."""

    stock_id: str
    lookback: int = Field(5, ge=1, le=LONGEST_LOOKBACK)

    def answer(self, session: _Session) -> str:
        point = session.step.point
        columns = point.columns([self.stock_id])
        dates, bars = point.bars(columns, self.lookback, ("open", "high", "low", "close", "volume"))
        table = {"date": dates} | {name: values[:, 0] for name, values in bars.items()}
        shown = sheet(stock_id=point.describe(self.stock_id).symbol, bars=table, open=point.opens(columns)[0])
        return session.step.ours(render(shown))


class _News(_Tool):
    """Search the news published so far, by words, by securities or both."""

    query: str = Field("", max_length=2000)
    stock_ids: list[str] | None = Field(None, max_length=200)
    days: int = Field(7, ge=1, le=90, description="How far back to look")

    def answer(self, session: _Session) -> str:
        point = session.step.point
        columns = point.columns(self.stock_ids).tolist() if self.stock_ids else None
        found = point.news_feed.search(self.query, columns, 24 * self.days, limit=10)
        return session.step.ours(news_lines(found) or "No article was found.")


class _Calculate(_Tool):
    """Exact arithmetic on two numbers."""

    a: float
    operation: Literal["add", "subtract", "multiply", "divide"]
    b: float

    def answer(self, session: _Session) -> str:
        if self.operation == "divide" and not self.b:
            raise UsageError("Nothing can be divided by zero.")
        # The model's own numbers, which may look like a date or a code and so must not meet the guard.
        return f"{_OPERATIONS[self.operation](self.a, self.b):.12g}"


class _Buy(_Tool):
    """Buy this many shares or coins at the open."""

    side: ClassVar[Literal["BUY", "SELL"]] = "BUY"
    stock_id: str
    amount: float = Field(gt=0, le=1e15)

    def answer(self, session: _Session) -> str:
        step = session.step
        point = session.step.point
        trial = session.account.copy()
        label = point.describe(self.stock_id).symbol
        held = trial.shares.get(point.columns([label])[0], 0.0)
        amount = self.amount if point.rules.lot else round(self.amount, _COIN_DECIMALS)
        if self.side == "SELL" and held and abs(self.amount - held) < 1e-8:  # as it was shown
            amount = held
        order = Order(label, self.side, shares=amount) if amount else None
        note = "below_lot"
        if order:
            ((column, outcome),) = point.try_on(trial, [order])
            note = outcome.note or ("" if math.isclose(abs(outcome.quantity), amount) else note)
        if note or not order:
            step.counts["rejected_orders"] += 1
            reason = _REJECTIONS.get(note, "the open is at its price limit")
            state = sheet(stock_id=label, shares=held, cash=session.account.cash)
            return step.ours(f"Rejected, because {reason}. Nothing was traded.\n{render(state)}")
        session.account = trial
        session.orders.append(order)
        state = sheet(stock_id=label, price=outcome.price, shares=trial.shares.get(column or 0, 0.0), cash=trial.cash)
        return step.ours(f"Filled.\n{render(state)}")


class _Sell(_Buy):
    """Sell this many shares or coins at the open."""

    side = "SELL"


_TOOLS: dict[str, type[_Tool]] = {
    "get_price": _Price,
    "search_news": _News,
    "calculate": _Calculate,
    "buy": _Buy,
    "sell": _Sell,
}


@dataclass(frozen=True)
class AiTrader:
    max_tool_calls: int = 99

    async def decide(self, step: Step) -> Action:
        point = step.point
        session = _Session(step, point.account_at_open())
        system, schemas = _protocol("news" in point.episode.dated)
        tools = {name: _TOOLS[name] for name in (schema["function"]["name"] for schema in schemas)}
        messages = step.opening(system, step.ours(heading(point, at_open=True), _account(point, session.account)))
        summary = ""
        made = 0
        bad = 0
        for turn in range(self.max_tool_calls + 1):
            try:
                reply = await step.ask("agent", turn, Request(tuple(messages), schemas))
            except ContextFull:
                if not turn:
                    raise
                step.counts["steps_cut_short"] += 1
                break
            calls = reply.tool_calls or written_calls(reply.text)
            if not calls:
                # A reply that ran out of tokens before it said anything is no decision to hold.
                return Action(session.orders, reply.text, not (reply.text.strip() or session.orders), made, bad)
            summary = reply.text or summary
            room = self.max_tool_calls - made
            answers = [_answer(session, tools, call) for call in calls[:room]]
            made = made + len(answers)
            bad = bad + sum(text.startswith("Error:") for text in answers)
            if len(calls) > room:
                step.counts["steps_cut_short"] += 1
                break
            messages += [reply.for_history(), *_results(calls, answers)]
        return Action(session.orders, summary, False, made, bad)

    def typical_reply(self, view: View, conversation: str, turn: int) -> str:
        first = {"stock_id": view.universe[0]}
        research = [("get_price", first | {"lookback": 10})] * 2 + [("search_news", {})]
        calls = [*research, ("calculate", {"a": 1, "operation": "add", "b": 1}), ("buy", first | {"amount": 100})]
        if turn >= len(calls):
            return filler(300)
        return json.dumps({"tool": calls[turn][0], "arguments": calls[turn][1]})


@cache
def _protocol(with_news: bool) -> tuple[str, list[dict[str, Any]]]:
    schemas = [function_schema(name, tool) for name, tool in _TOOLS.items() if with_news or tool is not _News]
    signatures = (
        f"- {each['name']}({', '.join(each['parameters']['properties'])}): {each['description']}"
        for each in (schema["function"] for schema in schemas)
    )
    return _SYSTEM.format(signatures="\n".join(signatures)), schemas


def _account(point: DecisionPoint, account: Exchange) -> str:
    held = point.columns(list(point.holdings))
    holdings = {
        "stock_id": list(point.holdings),
        "shares": [account.shares.get(column, 0.0) for column in held],
        "locked": [holding.locked for holding in point.holdings.values()],
        "open": point.opens(held),
    }
    prices = identities(point, point.universe) | {
        "prev_close": point.metric("prev_close"),
        "open": point.opens(point.member_columns),
    }
    account_ = section("Account", cash=account.cash, equity=account.equity, holdings=holdings)
    return f"{account_}\n\n{section('Universe', prices=prices)}"


def _answer(session: _Session, tools: dict[str, type[_Tool]], call: ToolCall) -> str:
    try:
        if call.name not in tools:
            raise UsageError(f"There is no such tool. Use {', '.join(tools)}.")
        if call.arguments is None:
            raise UsageError("The arguments are not a JSON object.")
        return validated(tools[call.name], call.arguments).answer(session)
    except UsageError as error:
        return session.step.ours(f"Error: {error}")


def _results(calls: list[ToolCall], answers: list[str]) -> list[Message]:
    if calls[0].id is None:  # Some chat templates refuse two user messages in a row.
        return [{"role": "user", "content": "\n\n".join(answers)}]
    return [
        {"role": "tool", "tool_call_id": call.id, "content": text} for call, text in zip(calls, answers, strict=True)
    ]


def _rules(rules: Rules) -> Rules:
    cash, lot = _CASH_AND_LOT.get(rules.name, (rules.cash, rules.lot))
    free = replace(rules, buy_fee=0.0, sell_fee=0.0, min_fee=0.0, ex_dates=False)
    return replace(free, cash=cash, lot=lot, board_minimums={}, price_limits={})


def _metrics(backtest: Backtest) -> Metrics:
    """AI-Trader has a ledger row for each trade, or one for a step without any, and marks each at its bar's close."""
    market = backtest.market
    fills = backtest.fills
    assert market is not None and backtest.valuations is not None
    closes = market.last_close[
        np.searchsorted(market.times, fills["time"].to_numpy()), [market.columns[each] for each in fills["symbol"]]
    ]
    gains = dict(list((fills["quantity"] * (closes - fills["price"]) - fills["fee"]).groupby(fills["time"])))
    values = [backtest.cash]
    for time, equity in backtest.valuations[["time", "equity"]].itertuples(index=False):
        own = gains[time].to_numpy() if time in gains else np.zeros(1)
        values += (equity - own.sum() + own.cumsum()).tolist()
    per_year: float = market.rules.days_per_year
    if market.intraday:
        per_year = HOURS_A_YEAR if per_year < 365 else per_year * len(market.times) / len(market.days)
    steps, trades, idle = activity(backtest).values()
    return row_metrics(np.array(values), per_year) | {
        "benchmark_return": backtest.source_metrics.get("benchmark_return"),
        "no_trade_rate": idle / steps,
        "trades_per_step": trades / steps,
    }


def _summary(mask: str, totals: Counter[str]) -> list[Text]:
    notes: list[Text] = [
        say(
            "Under {mask}, the no-trade rate was {rate}, with {trades:.2f} trades a step.",
            mask=mask,
            rate=percent(totals["idle"] / totals["steps"], signed=False),
            trades=totals["trades"] / totals["steps"],
        )
    ]
    rejected = totals["rejected_orders"]
    if rejected:
        notes.append(say("Under {mask}, orders sent back for correction: {n:,}.", mask=mask, n=rejected))
    cut = totals["steps_cut_short"]
    if cut:
        notes.append(say("Under {mask}, steps that ran out of tool calls or context: {n:,}.", mask=mask, n=cut))
    return notes


PRESET = Preset(
    name="ai-trader",
    workflow=lambda options: AiTrader(options.max_tool_calls),
    counts=("rejected_orders", "steps_cut_short"),
    summary=_summary,
    conventions=(
        say("AI-Trader's rules have no fees, dividends or price limits. T+1 held for whole days in A-shares."),
        say("Source metrics are AI-Trader's: each trade is a period, and its Sortino is over the losses' spread."),
    ),
    metrics=_metrics,
    rules=_rules,
    shows_open=True,
)
