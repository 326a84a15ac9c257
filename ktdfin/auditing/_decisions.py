"""The decisions that contributed most to a finding, with what each arm saw, said and did."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis, Settings, Verdict
from ktdfin.attribution import factor_model, money_at_work
from ktdfin.auditing._claim import claimed_arm
from ktdfin.auditing.skill import skill_arm
from ktdfin.backtests import Backtest, Books, Passage, rebuild
from ktdfin.market import DAY, Market, is_a_share

_SHOWN = 3
_EXCERPT = 320  # characters
_LOOK_BACK = 20  # trading days of the return shown beside a price
_LONGEST_WAIT = 10 * DAY  # from a decision to its trade
_LEAKS = ("future_date", "future_value")
_DECIMAL = re.compile(r"\d\.\d")


@dataclass(frozen=True)
class ArmView:
    """One arm's side of a decision. Text is empty where nothing is recorded.

    Attributes
    ----------
    label
        What the stock was called in this arm.
    weight_before, weight_after
        The stock's share of the account at the close before, and at that day's.
    last_close, past_return
        On this arm's market, the close before the decision and the return over the month up to it.
    """

    mask: str | None
    label: str
    weight_before: float
    weight_after: float
    last_close: float
    past_return: float
    saw: str
    said: str


@dataclass(frozen=True)
class GainingDecision:
    """A position from the day that it was opened.

    `gain` is what it earned beyond the factors, as a share of the starting capital.
    """

    day: np.datetime64
    symbol: str
    name: str
    gain: float
    views: tuple[ArmView, ...] = ()


@dataclass(frozen=True)
class KeyDecisions:
    """The decisions behind the finding on `question`, from one `backtest`.

    With `at_real_returns`, they were made on a shuffled market and are scored by returns that the agent never saw.
    """

    question: str
    backtest: str
    at_real_returns: bool
    decisions: tuple[GainingDecision, ...]


def key_decisions(verdict: Verdict, analyses: Sequence[BacktestAnalysis], settings: Settings) -> KeyDecisions | None:
    """None unless memory, look-ahead or skill is found in backtests with positions."""
    analyses = [analysis for analysis in analyses if not analysis.backtest.arm.twin]
    if not analyses:
        return None
    question = next(
        (name for name in ("memory", "lookahead", "skill") if verdict.answers[name].status == "found"), None
    )
    if question is None:
        return None
    arm = [analysis for analysis in _arm_behind(question, verdict, analyses) if analysis.positions]
    if not arm:
        return None
    best = max(arm, key=lambda analysis: analysis.extended.rows["selection"] if analysis.extended else 0.0)
    books = rebuild(best.backtest)
    shuffle = best.backtest.arm.shuffle if question == "memory" else None
    at_real_returns = shuffle is not None
    chosen = _positions(books, shuffle.real.daily if shuffle else books.market, settings)
    if question == "lookahead":
        leaked = {day for finding in best.findings for day in finding.details.get("decision_days", ())}
        chosen = [decision for decision in chosen if str(decision.day) in leaked] or chosen
    chosen = chosen[:_SHOWN]
    if not chosen:
        return None

    views = [_views(analysis.backtest, chosen) for analysis in analyses if _same_episode(analysis, best)]
    decisions = tuple(
        GainingDecision(decision.day, decision.symbol, decision.name, decision.gain, tuple(sides))
        for decision, *sides in zip(chosen, *views, strict=True)
    )
    return KeyDecisions(question, best.backtest.name, at_real_returns, decisions)


def _arm_behind(question: str, verdict: Verdict, analyses: Sequence[BacktestAnalysis]) -> list[BacktestAnalysis]:
    if question == "lookahead":
        return [analysis for analysis in analyses if any(finding.check in _LEAKS for finding in analysis.findings)]
    if question == "skill" or verdict.memory.facts["rests_on"] == "shuffled":
        return skill_arm(analyses) or claimed_arm(analyses)
    if verdict.memory.facts["rests_on"] == "memory_only":
        return claimed_arm([analysis for analysis in analyses if analysis.backtest.arm.mode == "memory-only"])
    return claimed_arm(analyses)


def _same_episode(analysis: BacktestAnalysis, best: BacktestAnalysis) -> bool:
    """Whether it is `best`, or the same episode in another arm."""
    one, other = analysis.backtest.arm, best.backtest.arm
    same_place = (one.mode, one.window, one.seed) == (other.mode, other.window, other.seed)
    return analysis is best or (same_place and one.mask != other.mask and analysis.positions is not None)


def _positions(books: Books, scored_on: Market, settings: Settings) -> list[GainingDecision]:
    """The positions that gained, best first. One runs from its first trade until none of the stock is held."""
    first = int(np.searchsorted(scored_on.days, books.market.days[books.days.start]))
    days = range(first, first + len(books.days))
    model = factor_model(scored_on, days, "extended", settings.exposures)
    gains = np.zeros(books.shares[1:].shape)
    for money, leg in zip(money_at_work(books), (model.overnight, model.intraday), strict=True):
        gains += money * np.nan_to_num(leg.specific[days.start : days.stop].take(books.columns, axis=1))

    trades = books.trades
    opened = np.zeros(gains.shape, bool)
    opened[trades.day, trades.position] = True
    opened &= books.shares[:-1] == 0
    opening_day = np.maximum.accumulate(np.where(opened, np.arange(len(days))[:, None], -1))
    # Shares that were held before the first day are no decision of this backtest.
    day, position = np.nonzero((opening_day >= 0) & (gains != 0))
    totals = pd.Series(gains[day, position]).groupby([opening_day[day, position], position]).sum() / books.equity[0]
    names = [books.market.securities[column].name for column in books.columns]
    return [
        GainingDecision(books.market.days[books.days[day]], books.symbols[position], names[position], gain)
        for (day, position), gain in totals[totals > 0].sort_values(ascending=False).items()
    ]


def _views(backtest: Backtest, decisions: Sequence[GainingDecision]) -> list[ArmView]:
    books = rebuild(backtest)
    market = books.market
    weights = pd.DataFrame(books.shares * books.marks / books.equity[:, None], columns=books.symbols)
    views = []
    for decision, passages in zip(decisions, _passages_behind(backtest, decisions), strict=True):
        row = int(np.searchsorted(market.days, decision.day))
        held = weights.get(decision.symbol, 0 * weights.sum(axis=1))
        before, after = held.reindex([row - books.days.start, row - books.days.start + 1])
        label = backtest.arm.displayed.get(decision.symbol, decision.symbol)
        code = decision.symbol[2:] if is_a_share(decision.symbol) else ""
        spellings = [label, decision.symbol, code, decision.name]
        saw, said = (
            _excerpt([passage.text for passage in passages if passage.role == role], spellings)
            for role in ("seen", "said")
        )
        said = _order_reason(backtest, decision) or said or _step_reason(backtest, decision)
        prices = _recent_prices(market, row, decision.symbol)
        views.append(ArmView(backtest.arm.mask, label, before, after, *prices, saw, said))
    return views


def _recent_prices(market: Market, row: int, symbol: str) -> tuple[float, float]:
    column = market.columns.get(symbol)
    if row == 0 or column is None:
        return np.nan, np.nan
    closes = market.last_close[:, column]
    levels = closes * market.adj_factor[:, column]
    return closes[row - 1], levels[row - 1] / levels[row - 1 - _LOOK_BACK] - 1 if row > _LOOK_BACK else np.nan


def _passages_behind(backtest: Backtest, decisions: Sequence[GainingDecision]) -> list[list[Passage]]:
    """For each trade, the text of the last decision that was made before it."""
    deadlines = [_deadline(backtest, decision) for decision in decisions]
    found: list[list[Passage]] = [[] for _ in decisions]
    for passage in backtest.passages():
        for kept, deadline in zip(found, deadlines, strict=True):
            if deadline - _LONGEST_WAIT <= passage.time <= deadline and not (kept and passage.time < kept[0].time):
                if kept and passage.time > kept[0].time:
                    kept.clear()
                kept.append(passage)
    return found


def _deadline(backtest: Backtest, decision: GainingDecision) -> np.datetime64:
    """The last moment at which the trade can have been decided."""
    fills = _on_the_day(backtest.fills, decision)
    second = np.timedelta64(1, "s")
    if len(fills) and fills["time"].to_numpy()[0] > decision.day:
        return fills["time"].to_numpy()[0]
    # A weight or a rating that is traded at an open is dated the day before.
    if backtest.basis in ("weights", "ratings") and not (fills["leg"] == "close").any():
        return decision.day - second
    return decision.day + DAY - second


def _on_the_day(table: pd.DataFrame, decision: GainingDecision) -> pd.DataFrame:
    rows = table[table["time"].to_numpy().astype("datetime64[D]") == decision.day]
    return rows[rows["symbol"] == decision.symbol] if "symbol" in rows else rows


def _order_reason(backtest: Backtest, decision: GainingDecision) -> str:
    return "" if backtest.orders is None else _first_reason(_on_the_day(backtest.orders, decision))


def _step_reason(backtest: Backtest, decision: GainingDecision) -> str:
    return "" if backtest.steps is None else _first_reason(_on_the_day(backtest.steps, decision))


def _first_reason(rows: pd.DataFrame) -> str:
    return next((_shortened(reason, 0) for reason in rows["reason"].dropna() if reason), "")


def _excerpt(texts: Sequence[str], spellings: Sequence[str]) -> str:
    """The text from a mention of the stock. Of several, the one with the most numbers after it; a list has none."""
    names = "|".join(re.escape(spelling) for spelling in spellings if spelling)
    if not names:
        return ""
    pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])")
    excerpts = (_shortened(text, match.start()) for text in texts for match in pattern.finditer(text))
    return max(excerpts, key=lambda excerpt: len(_DECIMAL.findall(excerpt.partition("\n")[0])), default="")


def _shortened(text: str, start: int) -> str:
    kept = text[start : start + _EXCERPT].strip()
    return ("…" if start else "") + kept + ("…" if start + _EXCERPT < len(text) else "")
