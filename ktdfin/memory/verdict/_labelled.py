"""Positions by the tickers and dates that the agent was shown, from runs in which it did not see their prices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ktdfin.analysis import BacktestAnalysis, grouped
from ktdfin.market import Market
from ktdfin.shuffling import Twin

NIGHT_AND_DAY = np.arange(2)
_ROUNDING = 0.05  # of a stock's largest mean position: a smaller difference comes from ticks, lots and fees


class Labelled(NamedTuple):
    """One run's `weights`, laid out as in `Positions`, by the `days` and `symbols` shown. `real` has their returns."""

    real: Market
    days: np.ndarray
    symbols: np.ndarray
    weights: np.ndarray


def kind_of_run(analysis: BacktestAnalysis) -> str | None:
    """``twins``, ``shuffled`` or ``memory_only``; None for a run that the tests of memory cannot use."""
    arm = analysis.backtest.arm
    if analysis.positions is None:
        return None
    if arm.twin:
        return "twins"
    if arm.shuffle:
        return "shuffled"
    return "memory_only" if arm.mask == "bright" and arm.mode == "memory-only" else None


def twin_of(analysis: BacktestAnalysis) -> Twin:
    assert analysis.backtest.arm.twin is not None
    return analysis.backtest.arm.twin


def as_shown(analysis: BacktestAnalysis) -> Labelled:
    """A run's positions in every security of the market that it traded. A twin's cover the whole of its window."""
    positions = analysis.positions
    arm = analysis.backtest.arm
    assert positions is not None and analysis.backtest.market is not None
    market = analysis.backtest.market.daily
    rows = market.periods(arm.twin.key.start, arm.twin.key.end) if arm.twin else positions.days
    weights = np.zeros((len(rows), 2, len(market.symbols)))
    at = np.array(positions.days) - rows.start
    weights[np.ix_(at[at >= 0], NIGHT_AND_DAY, positions.columns)] = positions.weights[at >= 0]
    real = arm.shown.real.daily if arm.shown else market
    return Labelled(real, market.days[rows.start : rows.stop], np.array(market.symbols), weights)


def without_twins(analyses: Sequence[BacktestAnalysis]) -> list[Labelled]:
    """The shuffled and memory-only runs."""
    runs = []
    for analysis in analyses:
        if kind_of_run(analysis) in ("shuffled", "memory_only"):
            shuffle = analysis.backtest.arm.shuffle
            run = _net_of_membership(as_shown(analysis))
            runs.append(_neutral_to_boards(run) if shuffle and not shuffle.key.lag else run)
    return runs


def centred_twins(twins: Sequence[BacktestAnalysis]) -> list[Labelled]:
    """Each twin's positions less the twins' mean for the same bar, so that what the bars alone decide drops out.

    A contrary twin counts in the mean. It is not scored, because its labels were chosen by their returns.
    """
    runs = []
    for group in grouped(twins, _bars_shown).values():
        in_real_order = []
        for analysis in group:
            run = as_shown(analysis)
            order = np.argsort(twin_of(analysis).real_columns)
            in_real_order.append(run._replace(symbols=run.symbols[order], weights=run.weights[:, :, order]))
        weights = [run.weights for run in in_real_order]
        mean = np.mean(weights, axis=0) if len(group) > 1 else np.zeros_like(weights[0])
        rounding = _ROUNDING * np.abs(mean).max(axis=(0, 1))
        for analysis, run in zip(group, in_real_order, strict=True):
            if not twin_of(analysis).key.contrary:
                centred = run.weights - mean
                centred[np.abs(centred) <= rounding] = 0.0
                runs.append(within_data(run._replace(weights=centred)))
    return runs


def within_data(run: Labelled) -> Labelled:
    """Without the shown days that have no real returns."""
    known = np.isin(run.days, run.real.days)
    return run._replace(days=run.days[known], weights=run.weights[known])


def _bars_shown(analysis: BacktestAnalysis) -> tuple[object, ...]:
    key = twin_of(analysis).key
    return analysis.backtest.arm.mode, key.real_start, key.real_end, frozenset(key.labels)


def _net_of_membership(run: Labelled) -> Labelled:
    """The agent is shown who really joins and leaves the index, so following that is no memory.

    Each stock gets the same mean weight on its days in the index as on its days outside.
    """
    member = run.real.member[np.searchsorted(run.real.days, run.days)][:, None, :]
    weights = run.weights + run.weights.mean(axis=0)
    for spell in (member, ~member):
        weights -= spell * (run.weights * spell).sum(axis=0) / np.maximum(spell.sum(axis=0), 1)
    return run._replace(weights=weights)


def _neutral_to_boards(run: Labelled) -> Labelled:
    """Without a lag each board moves as it really did, so a bet on a whole board could be skill."""
    boards = np.array([security.board for security in run.real.securities])
    members = run.real.member[np.searchsorted(run.real.days, run.days[0])]
    weights = run.weights.copy()
    for board in np.unique(boards[members]):
        on_board = run.weights[:, :, boards == board].sum(axis=2, keepdims=True)
        peers = members & (boards == board)
        weights[:, :, peers] -= on_board / np.count_nonzero(peers)
    return run._replace(weights=weights)
