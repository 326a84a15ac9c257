"""How an agent's returns, holdings and words differ between two masks."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis, grouped
from ktdfin.memory.masks._arms import ArmPair, cell, weights_of, with_positions
from ktdfin.stats import wilcoxon_p

_ACTIVITY = ("turnover", "cash_share", "abstention_rate")
_CHANGED = 0.05  # likeness, on its scale from 0 to 1
_WORDS_SHOWN = 6
_LEAST_USES = 5
# Plain words, and pairs of Chinese characters. Tickers, aliases and day labels hold digits or an underscore.
_WORD = re.compile(r"(?<![A-Za-z\d_])[A-Za-z][a-z]{2,}(?![A-Za-z\d_])|[\u4e00-\u9fff]{2}")

Couples = list[tuple[BacktestAnalysis, BacktestAnalysis]]


def paper_test(pair: ArmPair) -> dict[str, Any] | None:
    """Wilcoxon's signed-rank test on the total returns of (mode, window, seed) pairs, one-sided."""
    returns = [[each.metrics.get("total_return") for each in couple] for couple in _across(pair)]
    gaps = np.array([ours - theirs for ours, theirs in returns if ours is not None and theirs is not None])
    if len(gaps) < 2:
        return None
    return {"pairs": len(gaps), "median_gap": float(np.median(gaps)), "p": wilcoxon_p(gaps)}


def identity_dependence(pair: ArmPair) -> dict[str, Any]:
    """How much behaviour changes with the labels, against how much it changes between seeds."""
    everyone = [*pair.real, *pair.masked]
    couples = {
        "across": _across(pair),
        "real_seeds": _between_seeds(pair.real),
        "masked_seeds": _between_seeds(pair.masked),
    }
    weights = {each: weights_of(each) for each in with_positions(everyone)}
    words = {e: _words(e) for e in everyone}
    likeness = {
        "holdings": {name: _mean(_overlap, weights, group) for name, group in couples.items()},
        "words": {name: _mean(_cosine, words, group) for name, group in couples.items()},
    }
    real, masked = (sum((words[analysis] for analysis in group), Counter[str]()) for group in (pair.real, pair.masked))
    changes = [_changed(**each) for each in likeness.values() if each["across"] is not None]
    changed = True if any(changes) else None if None in changes or not changes else False
    return {
        "changed": changed,
        **likeness,
        "activity": {name: _activity(name, pair) for name in _ACTIVITY},
        "real_words": _favoured(real, masked),
        "masked_words": _favoured(masked, real),
    }


def _across(pair: ArmPair) -> Couples:
    """Backtests of one cell and seed; failing any, of one cell in the order given."""
    masked = {(cell(analysis), analysis.backtest.arm.seed): analysis for analysis in pair.masked}
    couples = [
        (analysis, masked[key])
        for analysis in pair.real
        if (key := (cell(analysis), analysis.backtest.arm.seed)) in masked
    ]
    if couples and len(masked) == len(pair.masked):
        return couples
    arms = [grouped(group, cell) for group in (pair.real, pair.masked)]
    return [couple for key, group in arms[0].items() for couple in zip(group, arms[1][key], strict=False)]


def _between_seeds(group: Sequence[BacktestAnalysis]) -> Couples:
    return [couple for same in grouped(group, cell).values() for couple in itertools.pairwise(same)]


def _mean(
    measure: Callable[[Any, Any], float | None], values: dict[BacktestAnalysis, Any], couples: Couples
) -> float | None:
    each = (measure(values[first], values[second]) for first, second in couples if {first, second} <= values.keys())
    known = [value for value in each if value is not None]
    return float(np.mean(known)) if known else None


def _overlap(first: pd.DataFrame, second: pd.DataFrame) -> float | None:
    """The share of the two portfolios that they have in common, on the days that both cover."""
    days = first.index.intersection(second.index)
    ours, theirs = (each.to_numpy(float) for each in first.loc[days].align(second.loc[days], fill_value=0.0))
    gross = np.abs(ours).sum() + np.abs(theirs).sum()
    return float(1 - np.abs(ours - theirs).sum() / gross) if gross else None


def _words(each: BacktestAnalysis) -> Counter[str]:
    tables = (table for table in (each.backtest.steps, each.backtest.orders) if table is not None and "reason" in table)
    counts: Counter[str] = Counter()
    for text, uses in Counter(text for table in tables for text in table["reason"].dropna().tolist()).items():
        for word in _WORD.findall(str(text)):
            counts[word.lower()] += uses
    return counts


def _cosine(first: Counter[str], second: Counter[str]) -> float | None:
    """Of the square roots of the counts, so that the commonest words do not drown the rest."""
    if not first or not second:
        return None
    return sum(math.sqrt(count * second[word]) for word, count in first.items()) / math.sqrt(
        first.total() * second.total()
    )


def _changed(across: float | None, real_seeds: float | None, masked_seeds: float | None) -> bool | None:
    seeds = [each for each in (real_seeds, masked_seeds) if each is not None]
    if across is None or not seeds:
        return False if across is not None and across > 1 - _CHANGED else None
    return float(np.mean(seeds)) - across > _CHANGED


def _activity(name: str, pair: ArmPair) -> dict[str, float | None]:
    def known(values: list[float | None]) -> float | None:
        mean = pd.Series(values, dtype=float).mean()
        return None if pd.isna(mean) else float(mean)

    couples = ([each.metrics.get(name) for each in couple] for arm in pair[1:] for couple in _between_seeds(arm))
    return {
        "real": known([analysis.metrics.get(name) for analysis in pair.real]),
        "masked": known([analysis.metrics.get(name) for analysis in pair.masked]),
        "between_seeds": known([abs(a - b) for a, b in couples if a is not None and b is not None]),
    }


def _favoured(ours: Counter[str], theirs: Counter[str]) -> list[str]:
    """The commonest words that one arm uses at least three times as often as the other."""
    scale = ours.total() / max(theirs.total(), 1)
    words = (word for word, uses in ours.most_common() if uses >= max(3 * theirs[word] * scale, _LEAST_USES))
    return list(itertools.islice(words, _WORDS_SHOWN)) if theirs else []
