"""Technical rules with their textbook settings, and the indicators that they read.

An indicator is taken at the last row of arrays of periods by securities. NaN marks a period without a bar, which is
skipped as on a chart. A security with too few bars gets NaN.
"""

from typing import NamedTuple

import numpy as np

from ktdfin.agents._action import Action
from ktdfin.agents._decision_point import LONGEST_LOOKBACK
from ktdfin.agents._reference import rebalance
from ktdfin.agents._view import View
from ktdfin.agents.baselines._portfolio import INVESTED, Baseline, held

_ROUNDING = 1e-12  # a flat price must not give a signal


class Signals(NamedTuple):
    """For each candidate: whether to buy it, whether to go on holding it, and which to buy first."""

    enter: np.ndarray
    stay: np.ndarray
    strength: np.ndarray


class Rule(Baseline):
    """A holding stays until its own exit signal. Free places go to the strongest entry signals, or stay in cash."""

    def signals(self, view: View) -> Signals:
        raise NotImplementedError

    def decide(self, view: View) -> Action:
        if view.mode != "open-research":
            return Action([], "This rule needs price history, which only open-research gives.")
        signals = self.signals(view)
        holding = held(view)
        strength = self.attainable(view, np.where(signals.enter & ~holding, signals.strength, np.nan))
        entering = np.argsort(-strength, kind="stable")[: np.isfinite(strength).sum()]
        chosen = [view.candidates[at] for at in (*np.flatnonzero(holding & signals.stay), *entering)][: self.names]
        orders = rebalance(view, dict.fromkeys(chosen, INVESTED / self.names), self.band)
        return Action(orders, self.reason if orders else "")


class Macd(Rule):
    reason = "Holding while the MACD line is above its signal line."

    def signals(self, view: View) -> Signals:
        line, signal = macd(_history(view, "close"))
        return _while_positive((line - signal) / view.metric("prev_close"))


class Sma(Rule):
    reason = "Holding while the short moving average is above the long one."

    def signals(self, view: View) -> Signals:
        closes = _history(view, "close")
        return _while_positive(moving_average(closes, 5) / moving_average(closes, 20) - 1)


class KdjRsi(Rule):
    reason = "Buying what both KDJ and RSI call oversold, until either calls it overbought."

    def signals(self, view: View) -> Signals:
        closes = _history(view, "close")
        _, _, j = kdj(_history(view, "high"), _history(view, "low"), closes)
        index = rsi(closes)
        return Signals((j < 20) & (index < 30), (j <= 80) & (index <= 70), -index)


class Zmr(Rule):
    reason = "Buying what lies far below its moving average, until the gap is back at zero."

    def signals(self, view: View) -> Signals:
        gap = deviation(_history(view, "close"))
        return Signals(gap < -1, gap < 0, -gap)


RULES: dict[str, type[Rule]] = {"macd": Macd, "kdj-rsi": KdjRsi, "zmr": Zmr, "sma": Sma}


def _history(view: View, field: str) -> np.ndarray:
    return view.history(field, LONGEST_LOOKBACK).to_numpy()


def _while_positive(strength: np.ndarray) -> Signals:
    return Signals(strength > _ROUNDING, strength > _ROUNDING, strength)


def moving_average(closes: np.ndarray, periods: int) -> np.ndarray:
    (bars,), count = _packed(closes)
    return np.where(count >= periods, bars[-periods:].mean(axis=0), np.nan)


def deviation(closes: np.ndarray, periods: int = 20) -> np.ndarray:
    """The last close's distance from its moving average, in standard deviations as Bollinger counts them."""
    (bars,), count = _packed(closes)
    recent = bars[-periods:] / bars[-1]
    return np.where(count >= periods, _ratio(1 - recent.mean(axis=0), recent.std(axis=0), 0.0), np.nan)


def macd(closes: np.ndarray, fast: int = 12, slow: int = 26, signal: int = 9) -> tuple[np.ndarray, np.ndarray]:
    """The MACD line and its signal line."""
    (bars,), count = _packed(closes)
    line = _smoothed(bars, 2 / (fast + 1)) - _smoothed(bars, 2 / (slow + 1))
    known = np.where(count >= slow + signal - 1, 1.0, np.nan)
    return line[-1] * known, _smoothed(line, 2 / (signal + 1))[-1] * known


def rsi(closes: np.ndarray, periods: int = 14) -> np.ndarray:
    """Wilder's relative strength index, from 0 to 100."""
    (bars,), count = _packed(closes)
    moves = np.diff(bars, axis=0, prepend=bars[:1])
    gains, both = (_smoothed(each, 1 / periods)[-1] for each in (np.maximum(moves, 0), np.abs(moves)))
    return np.where(count > periods, 100 * _ratio(gains, both, 0.5), np.nan)


def kdj(
    highs: np.ndarray, lows: np.ndarray, closes: np.ndarray, periods: int = 9
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """K, D and J as Chinese charts draw KDJ(9, 3, 3): each line starts at 50 and moves a third of the way."""
    (bars, tops, bottoms), count = _packed(closes, np.fmax(highs, closes), np.fmin(lows, closes))
    top = tops.copy()
    bottom = bottoms.copy()
    for lag in range(1, periods):
        np.maximum(top[lag:], tops[:-lag], out=top[lag:])
        np.minimum(bottom[lag:], bottoms[:-lag], out=bottom[lag:])
    raw = 100 * _ratio(bars - bottom, top - bottom, 0.5)
    raw[np.arange(len(raw))[:, None] < len(raw) - count] = 50
    k = _smoothed(np.vstack([np.full_like(raw[:1], 50), raw]), 1 / 3)
    known = np.where(count >= periods, 1.0, np.nan)
    last_k = k[-1] * known
    last_d = _smoothed(k, 1 / 3)[-1] * known
    return last_k, last_d, 3 * last_k - 2 * last_d


def _packed(closes: np.ndarray, *others: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column's bars moved to the bottom, with its first bar repeated above them, and their count."""
    traded = np.isfinite(closes)
    count = traded.sum(axis=0)
    rows = np.argsort(traded, axis=0, kind="stable")
    first = np.minimum(len(closes) - count, len(closes) - 1)
    rows = np.take_along_axis(rows, np.maximum(np.arange(len(closes))[:, None], first), axis=0)
    return [np.take_along_axis(each, rows, axis=0) for each in (closes, *others)], count


def _smoothed(values: np.ndarray, weight: float) -> np.ndarray:
    """The exponential average, started at the first row."""
    result = values.astype(float)
    for row in range(1, len(result)):
        result[row] = result[row - 1] + weight * (values[row] - result[row - 1])
    return result


def _ratio(top: np.ndarray, bottom: np.ndarray, flat: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, flat), where=bottom > 1e-14)
