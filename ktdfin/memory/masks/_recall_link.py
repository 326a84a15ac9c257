"""Does a finished backtest hold what its model remembers?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ktdfin.analysis import BacktestAnalysis
from ktdfin.backtests import rebuild
from ktdfin.market import DAY
from ktdfin.memory.masks._arms import chosen_weights, with_positions
from ktdfin.memory.recall import Answers, Recall, judge_recall, outcomes_of
from ktdfin.stats import FEWEST, centred, clustered_slope, normal_scores, residuals

_FIRST_DAYS = 5  # of a period, in which a trade still counts as taking a position for it


@dataclass(frozen=True)
class RecallLink:
    """A recall test set against backtests with real labels.

    Attributes
    ----------
    recall
        Judged again on the backtests' periods alone, for a portfolio of their size; None if they share none.
    covered
        The share of the backtests' days, or of their holdings if that is less, that the model was asked about.
    regression
        Of the positions on the model's scores. Made only where it has recall, both overall and in these periods.
    """

    recall: Recall | None
    covered: float
    regression: dict[str, float] | None = None


@dataclass(frozen=True)
class _PeriodWeights:
    """Periods by the recall's securities; NaN in a period that no backtest began with.

    `seen` is each stock's return in the days of the period that had passed when the position was taken.
    """

    weights: np.ndarray
    seen: np.ndarray
    names: float
    asked_share: float


def link_to_recall(group: Sequence[BacktestAnalysis], whole: Recall, effect: float) -> RecallLink:
    survey = whole.answers.survey
    days = np.unique(np.concatenate([analysis.extended.daily.index.values for analysis in group if analysis.extended]))
    spans = np.searchsorted(days, np.array([survey.starts, survey.ends + DAY]).astype(days.dtype))
    shared = spans[1] - spans[0]
    kept = 2 * shared > np.array([len(period) for period in survey.periods])
    market = group[0].backtest.market
    if not kept.any() or market is None or not market.columns.keys() & survey.market.columns.keys():
        return RecallLink(None, 0.0)
    answers = whole.answers.only(kept)
    positions = _positions(with_positions(group), answers)
    recall = judge_recall(answers, effect, positions.names if positions else 20)
    covered = min(float(shared[kept].sum() / len(days)), positions.asked_share if positions else 1.0)
    # A quick test chose its stocks by their returns, so among them any agent that earns looks like one that remembers.
    if positions and whole.status == recall.status == "found" and not survey.quick:
        return RecallLink(recall, covered, _following(positions, answers))
    return RecallLink(recall, covered)


def _positions(group: Sequence[BacktestAnalysis], answers: Answers) -> _PeriodWeights | None:
    """Weights from the start of each period. Later ones follow its returns, and so any good score, by themselves."""
    survey = answers.survey
    market = survey.market
    total = np.zeros(survey.members.shape)
    counts = np.zeros(len(survey.periods))
    known_until = survey.starts.copy()
    held = elsewhere = squares = 0.0
    for analysis in group:
        books = rebuild(analysis.backtest)
        table = chosen_weights(books)
        days = books.dates.to_numpy().astype("datetime64[D]")
        trades = books.trades
        weights = table.reindex(columns=list(market.symbols), fill_value=0.0).to_numpy()
        gross = np.abs(table.to_numpy()).sum(axis=1)
        held = held + gross.sum()
        squares = squares + ((table.to_numpy() ** 2).sum(axis=1) / (gross + 1e-12)).sum()
        elsewhere += gross.sum() - np.abs(weights[:, survey.members.any(axis=0)]).sum()
        traded, late = (np.bincount(trades.day, which, len(days)) > 0 for which in (None, ~trades.at_open))
        for at, period in enumerate(survey.periods):
            early = market.days[[period[0], period[: min(_FIRST_DAYS, math.ceil(len(period) / 4))][-1]]]
            rows = range(*np.searchsorted(days, early + np.array([0, 1]) * DAY))
            if rows:
                row = next((row for row in rows if traded[row]), rows[0])
                total[at] += weights[row]
                counts[at] += 1
                known_until[at] = max(known_until[at], days[row] + int(late[row]) * DAY)
    if not held:
        return None
    stops = np.searchsorted(market.days, known_until)
    seen = [
        np.nansum(market.returns[each.start : stop], axis=0) for each, stop in zip(survey.periods, stops, strict=True)
    ]
    weights = total / np.where(counts > 0, counts, np.nan)[:, None]
    return _PeriodWeights(weights, np.array(seen), held / squares, 1 - elsewhere / held)


def _panel(positions: _PeriodWeights, answers: Answers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights and normal scores less each period's mean, and the cells that have both and a return."""
    usable = np.isfinite(answers.scores) & np.isfinite(positions.weights) & outcomes_of(answers.survey).known
    scores = normal_scores(np.where(usable, answers.scores, np.nan))
    usable &= np.nan_to_num(scores).any(axis=1, keepdims=True)
    return centred(positions.weights, usable, axis=1), scores, usable


def _following(positions: _PeriodWeights, answers: Answers) -> dict[str, float] | None:
    """Regress weights on scores, with stock effects and errors clustered by stock and by period.

    Two innocent routes lead from a score to a weight, and both are closed. A skilled agent and a model with recall
    agree because both are right, so the realised return is held fixed. They also agree when both like past
    winners, so what was known when the position was taken is held fixed too.
    """
    survey = answers.survey
    outcomes = outcomes_of(answers.survey)
    weights, scores, usable = _panel(positions, answers)
    clusters = min(usable.any(axis=0).sum(), usable.any(axis=1).sum())
    if clusters < FEWEST or np.abs(centred(weights, usable, axis=0)).max() < 1e-9:
        return None
    first = [period.start for period in survey.periods]
    returns = (outcomes.specific, positions.seen, _past_that_both_follow(weights, scores, usable, answers))
    controls = [normal_scores(np.where(usable, values, np.nan)) for values in returns]
    controls += [*(exposure[first] for exposure in outcomes.model.styles.values()), *outcomes.past]
    # Each stock's mean goes first. Otherwise a fixed preference for a sector would move with that sector's returns.
    changes = [centred(values, usable, axis=0) for values in (weights, scores, *controls)]
    panels = _less_industry_returns(np.dstack(changes), usable, answers)
    rows = panels[usable]
    period, stock = np.nonzero(usable)
    slope = clustered_slope(rows[:, 0], rows[:, 1], rows[:, 2:], stock, period)
    return slope._asdict() if slope else None


def _less_industry_returns(values: np.ndarray, usable: np.ndarray, answers: Answers) -> np.ndarray:
    """What each period's industry returns, and their ranks, leave of `values`, which are periods by stocks by series.

    One slope for all periods would not do: a good forecaster of industries would still agree with the model.
    """
    outcomes = outcomes_of(answers.survey)
    members = outcomes.known @ outcomes.industry
    returns = np.nan_to_num(outcomes.whole) @ outcomes.industry / np.where(members > 0, members, np.nan)
    by_stock = [np.nan_to_num(each) @ outcomes.industry.T for each in (returns, normal_scores(returns))]
    left = np.zeros(values.shape)
    for period, stocks in enumerate(usable):
        design = np.column_stack([np.ones(stocks.sum()), *(each[period, stocks] for each in by_stock)])
        left[period, stocks] = residuals(values[period, stocks], design)
    return left


def _past_that_both_follow(weights: np.ndarray, scores: np.ndarray, usable: np.ndarray, answers: Answers) -> np.ndarray:
    """Each stock's return before each period, over the span of up to a year that weights and scores agree on most.

    A few fixed spans would not do: an agent and a model that both chase the last 180 days would still agree.
    """
    market = answers.survey.market
    before = np.array([period.start - 1 for period in answers.survey.periods])
    log_level = np.log(market.last_close * market.adj_factor)
    weight_changes = centred(weights, usable, axis=0)
    score_changes = centred(scores, usable, axis=0)

    def past_return(days: int) -> np.ndarray:
        return np.nan_to_num(log_level[before] - log_level[np.maximum(before - days, 0)])

    def agreement(days: int) -> float:
        past = centred(past_return(days), usable, axis=1)
        past /= np.maximum(np.linalg.norm(past, axis=1, keepdims=True), 1e-12)
        past = centred(past, usable, axis=0)
        return float(np.vdot(past, weight_changes) * np.vdot(past, score_changes) / max(np.vdot(past, past), 1e-12))

    return past_return(max(range(1, market.rules.days_per_year + 1), key=agreement))
