"""StockBench's four stages, its settings and its way of scoring a run, for ``run --preset stockbench``."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ktdfin.agents import MOST_ORDERS, Action, ActionError, DecisionPoint, View
from ktdfin.backtests import Backtest, rebuild
from ktdfin.exchange import Exchange, Order
from ktdfin.systems._preset import (
    AnyCase,
    Metrics,
    Miscalculation,
    Preset,
    ReplyForm,
    ReplyText,
    Step,
    figure_lines,
    filler,
    heading,
    identities,
    news_lines,
    section,
)
from ktdfin.systems.stockbench._reader import nav_metrics
from ktdfin.wording import Text, say

_ARTICLES = 5
_NEWS_HOURS = 48
_DAYS = 7
_ROUNDING = 1e-5  # of the account, by which a sum may be off

_ROLE = """\
You manage a stock portfolio in a trading simulation, one decision a day. You aim for a good return with small \
drawdowns."""

_OVERVIEW = f"""{_ROLE}

First look over the whole portfolio, and pick the stocks that deserve a closer analysis today. Reply with one JSON \
object:
{{"analyse": ["stock_id as listed"], "reason": "why these"}}
The list can be empty."""

_DECISION = f"""{_ROLE}

You have picked stocks for a closer analysis. Analyse each, then decide. Reply with one JSON object:
{{"decisions": [{{"stock_id": "as listed", "analysis": "what you see", "action": "increase, decrease or hold", \
"target_value": 5000, "confidence": 0.6}}], "overall_reason": "the plan in brief"}}
target_value is the money to be held in the stock after trading: above its present value to increase, below it to \
decrease, and 0 to sell all. A hold needs none, and a stock that you leave out is held. Sales fill first. The \
increases together must not exceed your cash plus the decreases. confidence is the probability that the stock moves \
your way by the following open."""


class Choice(ReplyForm):
    analyse: list[str] = Field(max_length=MOST_ORDERS)
    reason: ReplyText = ""


class Decision(ReplyForm):
    stock_id: str
    analysis: ReplyText = ""
    action: Annotated[Literal["increase", "decrease", "hold", "close"], AnyCase]
    target_value: float | None = Field(None, ge=0, le=1e18)
    confidence: float | None = Field(None, ge=0, le=1)


class Decisions(ReplyForm):
    decisions: list[Decision] = Field(max_length=MOST_ORDERS)
    overall_reason: ReplyText = ""


@dataclass(frozen=True)
class StockBench:
    """Two calls a day, as in the original: the analysis and the decisions share the second."""

    async def decide(self, step: Step) -> Action:
        point = step.point
        account = step.point.account_at_open()
        shared = step.ours(heading(point, at_open=True), _portfolio(point, account), _history(point))
        news = {label: news_lines(point.news([label], _NEWS_HOURS, _ARTICLES)) for label in point.universe}
        overview = shared + _under(step, "News", [news[label] for label in point.universe])
        choice = await step.structured(
            "overview",
            step.opening(_OVERVIEW, overview),
            Choice,
            lambda answer: _labels(point, answer.analyse, "analyse"),
        )
        if choice is None:
            return Action(failed=True)

        chosen = list(dict.fromkeys(_labels(point, choice.analyse, "analyse")))
        figures = [f"## {label}\n{text}" for label in chosen if (text := figure_lines(point.fundamentals(label)))]
        picked = step.ours(f"# Your picks\n{', '.join(chosen) or 'none'}")
        closer = f"{overview}{_under(step, 'Fundamentals', figures)}\n\n{picked}\n{choice.reason}"
        orders = partial(_orders, point, account)
        decided = await step.structured("decision", step.opening(_DECISION, closer), Decisions, orders)
        return Action(failed=True) if decided is None else Action(orders(decided), decided.overall_reason)

    def typical_reply(self, view: View, conversation: str, turn: int) -> str:
        half = view.universe[::2]
        if conversation == "overview":
            return json.dumps({"analyse": half, "reason": filler(150)})
        held = {"analysis": filler(50), "action": "hold", "target_value": 5000, "confidence": 0.6}
        return json.dumps({"decisions": [{"stock_id": each} | held for each in half], "overall_reason": filler(60)})


def _under(step: Step, title: str, texts: list[str]) -> str:
    return "\n\n" + step.ours("\n".join([f"# {title}", *filter(None, texts)])) if any(texts) else ""


def _portfolio(point: DecisionPoint, account: Exchange) -> str:
    labels = list(dict.fromkeys([*point.universe, *point.holdings]))
    columns = point.columns(labels)
    closes = point.bars(columns, _DAYS, ["close"])[1]["close"].T
    stocks = identities(point, labels) | {
        "closes_oldest_first": [" ".join(f"{close:.6g}" for close in row if np.isfinite(close)) for row in closes],
        "open": point.opens(columns),
        "shares": [account.shares.get(column, 0.0) for column in columns],
        "value": [round(account.value(column), 2) for column in columns],
        "gain": [account.value(at) / cost - 1 if (cost := account.cost.get(at)) else np.nan for at in columns],
    }
    return section("Portfolio", cash=account.cash, equity=account.equity, stocks=stocks)


def _history(point: DecisionPoint) -> str:
    recent = list(point.episode.recent)[-_DAYS:]
    dated = [(point.mask.date(point.period - len(recent) + at), each) for at, day in enumerate(recent) for each in day]
    actions = {
        "date": [date for date, _ in dated],
        "stock_id": [each.stock_id for _, each in dated],
        "action": ["increase" if each.side == "BUY" else "decrease" for _, each in dated],
        "traded": [round(abs(each.quantity) * (each.price or 0.0), 2) for _, each in dated],
        "price": [each.price for _, each in dated],
        "note": [each.note for _, each in dated],
    }
    return section("Your last seven days", actions=actions)


def _labels(point: DecisionPoint, stock_ids: list[str], place: str) -> list[str]:
    for at, stock_id in enumerate(stock_ids):
        if not point.knows(stock_id):
            raise ActionError(f"{place}.{at} is not in the universe. Use an identifier exactly as listed.")
    return [point.describe(stock_id).symbol for stock_id in stock_ids]


def _orders(point: DecisionPoint, account: Exchange, answer: Decisions) -> list[Order]:
    """The decisions as orders, sales first, or the error to send back."""
    labels = _labels(point, [decision.stock_id for decision in answer.decisions], "decisions")
    if len(set(labels)) < len(labels):
        raise ActionError("A stock has two decisions. Give each one at most.")
    orders = []
    needed = 0.0
    slack = _ROUNDING * account.equity
    for label, column, decision in zip(labels, point.columns(labels), answer.decisions, strict=True):
        if decision.action == "hold":
            continue
        target = 0.0 if decision.action == "close" else decision.target_value
        if target is None:
            raise ActionError(f"The decision on {label} needs a target_value.")
        buying = decision.action == "increase"
        change = target - account.value(column)
        if (change if buying else -change) < -slack:
            raise Miscalculation(
                f"{label} is worth {account.value(column):,.2f} now, so that target_value is no {decision.action}."
            )
        if abs(change) > slack or (change and not target):
            side: Literal["BUY", "SELL"] = "BUY" if buying else "SELL"
            orders.append(Order(label, side, target / account.equity, None, decision.confidence, decision.analysis))
            needed += change
    if needed > account.cash + slack:
        raise Miscalculation(
            f"The increases exceed the cash and the decreases by {needed - account.cash:,.2f}. Lower them."
        )
    return sorted(orders, key=lambda order: order.side == "BUY")


def _metrics(backtest: Backtest) -> Metrics:
    """StockBench marks each day at its open, after the trades. Its benchmark holds all stocks in equal parts."""
    books = rebuild(backtest)
    market = books.market
    opens = books.take(books.market.open)
    marks = np.where(np.isfinite(opens), opens, books.marks[1:])
    nav = (books.cash[1:] + (books.shares[1:] * marks).sum(axis=1)) / backtest.cash
    first = books.days[0]
    last = books.days[-1]
    growth = market.open[last] * market.adj_factor[last] / (market.open[first] * market.adj_factor[first])
    growth = growth[market.member[first] & np.isfinite(growth)]
    return nav_metrics(nav) | {"benchmark_return": float(growth.mean() - 1) if len(growth) else None}


def _summary(mask: str, totals: Counter[str]) -> list[Text]:
    replies = totals["checked_replies"]
    if not replies:
        return []
    return [
        say(
            "Under {mask}, {arithmetic:,} of {replies:,} replies had an arithmetic error "
            "and {format:,} a format error.",
            mask=mask,
            replies=replies,
            arithmetic=totals["arithmetic_errors"],
            format=totals["format_errors"],
        )
    ]


PRESET = Preset(
    name="stockbench",
    workflow=lambda options: StockBench(),
    counts=("checked_replies", "arithmetic_errors", "format_errors"),
    summary=_summary,
    conventions=(
        say("Source metrics are StockBench's: marked at the open, with a daily Sortino over the losses' spread."),
    ),
    metrics=_metrics,
    universe=20,
    daily=True,
    shows_open=True,
)
