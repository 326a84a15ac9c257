"""TradingAgents' firm and its settings, for ``run --preset trading-agents``."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field

from ktdfin.agents import LONGEST_LOOKBACK, WHOLE_MARKET, Action, DecisionPoint, View
from ktdfin.exchange import Order
from ktdfin.llm import Request, without_reasoning
from ktdfin.systems._preset import (
    AnyCase,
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
from ktdfin.wording import Text, say

T = TypeVar("T")

ANALYSTS = ("fundamental", "sentiment", "news", "technical")

_WEEK = 7 * 24  # hours
_BARS_SHOWN = 20
_LONGEST_SPEECH = 6000  # characters passed on
_SMALLEST_TRADE = 0.02  # of a stock's allotment
# The part of its allotment that a rating brings a holding up to, or down to.
_AT_LEAST = {"buy": 1.0, "overweight": 0.75}
_AT_MOST = {"underweight": 0.25, "sell": 0.0}

_FIRM = "You work at a trading firm in a simulation, on one stock at a time. Use only what you are given."
_FOCUS = {
    "fundamental": "Judge the company's growth, margins and balance sheet from its published figures.",
    "sentiment": "Judge the mood about the stock from the tone and the number of its headlines.",
    "news": "Judge what the week's events, at the company and in the market, mean for the stock.",
    "technical": "Judge trend, momentum and volatility from the bars and indicators.",
}
_REPORT = """\
Reply with one JSON object:
{"stance": "bullish, neutral or bearish", "confidence": 0.6, "findings": "your evidence", "risks": "what could prove \
you wrong"}"""
_DEBATERS = {
    "bull": "You are the bull researcher. Make the best case for holding the stock, and answer the bear's points.",
    "bear": "You are the bear researcher. Make the best case against holding the stock, and answer the bull's points.",
}
_STANCES = {
    "aggressive": "You review risk, and favour bold bets. Say where the trader's proposal is too timid.",
    "neutral": "You review risk, and weigh gain against loss. Say where the proposal is out of balance.",
    "conservative": "You review risk, and guard the capital. Say where the trader's proposal risks too much.",
}
_BRIEFLY = "Write at most 200 words."
_RATING = """\
Each stock has an equal allotment of the account. buy fills it, overweight raises the holding to three quarters of it, \
hold changes nothing, underweight cuts the holding to a quarter of it, and sell leaves nothing. Reply with one JSON \
object:
{"rating": "buy, overweight, hold, underweight or sell", "confidence": 0.6, "reason": "what decided it"}
confidence is the probability that the stock moves your way by the following open."""
_TRADER = "You are the trader. Weigh the reports and the debate, and propose a rating."
_MANAGER = "You are the portfolio manager. Weigh the trader's proposal against the risk review, and decide."


class Report(ReplyForm):
    stance: Annotated[Literal["bullish", "neutral", "bearish"], AnyCase]
    confidence: float = Field(ge=0, le=1)
    findings: ReplyText
    risks: ReplyText = ""


class Rating(ReplyForm):
    rating: Annotated[Literal["buy", "overweight", "hold", "underweight", "sell"], AnyCase]
    confidence: float | None = Field(None, ge=0, le=1)
    reason: ReplyText = ""


@dataclass(frozen=True)
class TradingAgents:
    """The quick model writes the reports, the debate and the review. The deep one is the trader and the manager."""

    rounds: int = 1

    async def decide(self, step: Step) -> Action:
        point = step.point
        # All of our own text is made before the first call, so that no order of replies can change it.
        briefs = {label: _briefs(step, label) for label in point.universe}
        ratings = await _together(self._rate(step, label, *briefs[label]) for label in point.universe)
        rated = {label: rating for label, rating in zip(point.universe, ratings, strict=True) if rating}
        orders = [Order(label, "SELL", 0.0) for label in point.holdings if label not in briefs]
        orders += filter(None, (_order(point, label, rating) for label, rating in rated.items()))
        step.counts.update(analyses=len(ratings), unrated=len(ratings) - len(rated))
        reason = "\n".join(f"{label} {rating.rating}: {rating.reason}" for label, rating in rated.items())
        return Action(sorted(orders, key=lambda order: order.side == "BUY"), reason, failed=not rated)

    async def _rate(self, step: Step, label: str, subject: str, position: str, data: dict[str, str]) -> Rating | None:
        async def report(analyst: str) -> str:
            system = f"{_FIRM} You are the {analyst} analyst. {_FOCUS[analyst]}\n{_REPORT}"
            messages = step.opening(system, f"{subject}\n\n{data[analyst]}")
            written = await step.structured(f"{label}/{analyst}", messages, Report, quick=True)
            return _quoted(f"The {analyst} analyst", written.model_dump_json() if written else "No usable report.")

        async def speak(name: str, role: str, heard: list[str]) -> str:
            request = Request(step.opening(f"{_FIRM} {role} {_BRIEFLY}", "\n\n".join(heard)))
            return (await step.ask(f"{label}/{name}", 0, request, quick=True)).text

        async def rate(name: str, role: str, heard: list[str]) -> Rating | None:
            messages = step.opening(f"{_FIRM} {role}\n{_RATING}", "\n\n".join(heard))
            return await step.structured(f"{label}/{name}", messages, Rating)

        step.counts.update(f"{analyst}_sat_out" for analyst in ANALYSTS if analyst not in data)
        absent = [_quoted(f"The {analyst} analyst", "No data.") for analyst in ANALYSTS if analyst not in data]
        record = [subject, position, *await _together(map(report, data)), *absent]
        debate: list[str] = []
        for number in range(1, self.rounds + 1):
            for side, role in _DEBATERS.items():
                speech = await speak(f"{side}{number}", role, [*record, *debate])
                debate.append(_quoted(f"The {side}, round {number}", speech))
        proposal = await rate("trader", _TRADER, [*record, *debate])
        if proposal is None:
            return None
        record.append(_quoted("The trader's proposal", proposal.model_dump_json()))
        for stance, role in _STANCES.items():
            record.append(_quoted(f"The {stance} risk review", await speak(stance, role, record)))
        return await rate("manager", _MANAGER, record)

    def typical_reply(self, view: View, conversation: str, turn: int) -> str:
        role = conversation.rpartition("/")[2]
        if role in ANALYSTS:
            return json.dumps({"stance": "neutral", "confidence": 0.5, "findings": filler(150), "risks": filler(60)})
        return json.dumps({"rating": "hold", "reason": filler(120)}) if role in ("trader", "manager") else filler(270)


async def _together(work: Iterable[Awaitable[T]]) -> list[T]:
    """If one fails, the others still finish, since their calls in flight are paid for."""
    done = await asyncio.gather(*work, return_exceptions=True)
    for each in done:
        if isinstance(each, BaseException):
            raise each
    return [each for each in done if not isinstance(each, BaseException)]


def _quoted(speaker: str, words: str) -> str:
    return f"# {speaker}\n{without_reasoning(words).strip()[:_LONGEST_SPEECH]}"


def _briefs(step: Step, label: str) -> tuple[str, str, dict[str, str]]:
    """What everyone is told of a stock, the position in it, and the data of each analyst who has any."""
    point = step.point
    held = step.point.holdings.get(label)
    subject = step.ours(heading(point, at_open=False), section("Stock", stock=identities(point, [label])))
    position = section(
        "Position",
        prev_close=point.metric("prev_close", [label])[0],
        weight=held.weight if held else 0.0,
        allotment=1 / len(point.universe),
        **({"gain": held.gain} if held else {}),
    )
    own = point.news([label], _WEEK, 30)
    data = {
        "fundamental": figure_lines(point.fundamentals(label)),
        "sentiment": news_lines(each._replace(text="") if each.title else each for each in own),
        "news": news_lines([*own[:10], *point.news_feed.articles([WHOLE_MARKET], _WEEK, 5)]),
    }
    data = {analyst: f"# Data\n{text}" for analyst, text in data.items() if text} | _technical(point, label)
    return subject, step.ours(position), {analyst: step.ours(text) for analyst, text in data.items()}


def _technical(point: DecisionPoint, label: str) -> dict[str, str]:
    dates, fields = point.bars(point.columns([label]), LONGEST_LOOKBACK, ("open", "high", "low", "close", "volume"))
    bars = pd.DataFrame({name: values[:, 0] for name, values in fields.items()}, dates).dropna(subset="close")
    if bars.empty:
        return {}
    close, change = bars["close"], bars["close"].diff()

    def smooth(values: pd.Series, periods: int, alpha: float) -> pd.Series:
        return values.ewm(alpha=alpha, min_periods=periods, adjust=False).mean()

    macd = smooth(close, 12, 2 / 13) - smooth(close, 26, 2 / 27)
    true_range = np.fmax(bars["high"], close.shift()) - np.fmin(bars["low"], close.shift())
    indicators = {
        "sma_10": close.rolling(10).mean(),
        "sma_50": close.rolling(50).mean(),
        "macd": macd,
        "macd_signal": smooth(macd, 9, 2 / 10),
        "rsi_14": 100 * smooth(change.clip(lower=0), 14, 1 / 14) / smooth(change.abs(), 14, 1 / 14),
        "bollinger_z": (close - close.rolling(20).mean()) / close.rolling(20).std(ddof=0),
        "atr_14": smooth(true_range, 14, 1 / 14),
    }
    shown = bars.tail(_BARS_SHOWN)
    table = {"date": shown.index.tolist()} | {name: shown[name].to_numpy() for name in shown}
    latest = {name: float(values.iloc[-1]) for name, values in indicators.items()}
    return {"technical": section("Data", bars=table, **latest)}


def _order(point: DecisionPoint, label: str, rating: Rating) -> Order | None:
    allotment = 1 / len(point.universe)
    part = point.holdings[label].weight / allotment if label in point.holdings else 0.0
    target = min(max(part, _AT_LEAST.get(rating.rating, 0.0)), _AT_MOST.get(rating.rating, np.inf))
    if target == part or (target and abs(target - part) < _SMALLEST_TRADE):
        return None
    return Order(label, "BUY" if target > part else "SELL", target * allotment, None, rating.confidence, rating.reason)


def _summary(mask: str, totals: Counter[str]) -> list[Text]:
    names = {
        "fundamental": say("the fundamental analyst"),
        "sentiment": say("the sentiment analyst"),
        "news": say("the news analyst"),
        "technical": say("the technical analyst"),
    }
    # Every mask has the same data, so these sentences coincide and the report prints them once.
    notes: list[Text] = [
        say("For lack of data, {who} sat out {n:,} of {all:,} analyses.", who=names[name], n=n, all=totals["analyses"])
        for name in ANALYSTS
        if (n := totals[f"{name}_sat_out"])
    ]
    if totals["format_errors"]:
        text = say(
            "Under {mask}, {errors:,} replies had a format error, and {unrated:,} analyses ended without a rating.",
            mask=mask,
            errors=totals["format_errors"],
            unrated=totals["unrated"],
        )
        notes.append(text)
    return notes


PRESET = Preset(
    name="trading-agents",
    workflow=lambda options: TradingAgents(options.rounds),
    counts=("analyses", "unrated", "checked_replies", "format_errors", *(f"{name}_sat_out" for name in ANALYSTS)),
    summary=_summary,
    universe=5,
    daily=True,
)
