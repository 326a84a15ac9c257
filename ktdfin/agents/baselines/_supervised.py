"""Supervised models on the nine factors, fitted on what was known before the window.

Each learner yields its candidates, and the validation year chooses among them.
"""

import copy
import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.agents._action import Action
from ktdfin.agents._view import View, point_of
from ktdfin.agents.baselines._portfolio import Baseline
from ktdfin.errors import UsageError
from ktdfin.market import ALPHA9, Market

HORIZON = 5  # trading days, from open to open
_PAPER_START = np.datetime64("2024-01-01")
_PAPER_END = np.datetime64("2026-04-10")
_FEWEST_IN_A_YEAR = 120
_FEWEST_DAYS = 60
_FEWEST_STOCKS = 3
_CLIP = 3.0

Predictor = Callable[[np.ndarray], np.ndarray]
# From features and labels to candidates, each with the words for its setting.
Learner = Callable[[np.ndarray, np.ndarray], Iterator[tuple[str, Predictor]]]

_LONGEST_NAME = 48


class Sample(NamedTuple):
    """A row per member and day. A label is the rank of the coming return among that day's members."""

    features: np.ndarray
    labels: np.ndarray
    days: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, the rows of `Market.days` behind it, and its mean daily rank correlation in validation."""

    predictor: Predictor
    centre: np.ndarray
    spread: np.ndarray
    training: range
    validation: range
    setting: str
    rank_ic: float

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.array(self.predictor(_scaled(features, self.centre, self.spread)), float)


class Trainer:
    """Fits once for all episodes that share a market and a split. It is the only part that reads the unmasked market.

    That is the episode's own market: the real days before a shuffled window are the very ones that it goes on to show.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._fitted: dict[tuple[Market, range, range, bool], Fitted] = {}

    def before(self, view: View) -> Fitted:
        """The model for this view's episode, fitted on the factors as the episode shows them."""
        mask = point_of(view).mask
        market = mask.market.daily
        training, validation = split(market, int(mask.market.day_of[mask.periods.start]))
        key = (market, training, validation, view.hardened)
        if key not in self._fitted:
            self._fitted[key] = self._fit(market, point_of(view).episode.indicator, training, validation)
        return self._fitted[key]

    def _fit(
        self, market: Market, indicator: Callable[[str], np.ndarray], training: range, validation: range
    ) -> Fitted:
        learnt, tested = (sample(market, indicator, days) for days in (training, validation))
        columns = pd.DataFrame(learnt.features)
        centre = columns.median().to_numpy()
        spread = 1.4826 * (columns - centre).abs().median().to_numpy()
        # A factor that training never saw vary is left out.
        spread = np.where(spread > 0, spread, np.nan)
        rows = _scaled(tested.features, centre, spread)
        candidates = [
            Fitted(predictor, centre, spread, training, validation, setting, _rank_ic(predictor(rows), tested))
            for setting, predictor in self._learner(_scaled(learnt.features, centre, spread), learnt.labels)
        ]
        return max(candidates, key=lambda each: round(each.rank_ic, 9))


class Supervised(Baseline):
    reason = "The highest predicted returns, led by {first}."

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self.fitted: Fitted | None = None

    def scores(self, view: View) -> np.ndarray | None:
        if not view.has_data or not view.candidates:
            return None
        self.fitted = self.fitted or self._trainer.before(view)
        features = np.column_stack([view.metric(name) for name in ALPHA9])
        return self.attainable(view, np.where(np.isfinite(features).any(axis=1), self.fitted.predict(features), np.nan))

    def decide(self, view: View) -> Action:
        action = super().decide(view)
        fitted = self.fitted
        if view.step or fitted is None:
            return action
        how = (
            f"Trained on {len(fitted.training)} days with {fitted.setting}. "
            f"On the next {len(fitted.validation)} its rank correlation was {fitted.rank_ic:+.3f}."
        )
        return replace(action, reason=f"{action.reason} {how}")


def split(market: Market, start: int) -> tuple[range, range]:
    """The days to train and to validate on, for a window whose first day is row `start` of a daily market.

    Validation takes the calendar year before the window's, or 2023 for any window that starts inside the paper's long
    one. Training takes all days before that. Where the data begin too late, the last third before the window validates.
    Days with no list of members are left out: the stocks that the data have for them were chosen with hindsight.
    """
    day = market.days[start]
    listed = market.member[:start].sum(axis=1) >= _FEWEST_STOCKS
    first = max(int(listed.argmax()), 1)
    own_year = day.astype("datetime64[Y]")
    for year in [_PAPER_START.astype("datetime64[Y]")] * bool(_PAPER_START <= day <= _PAPER_END) + [own_year]:
        middle, stop = np.searchsorted(
            market.days, np.array([year - np.timedelta64(1, "Y"), year]).astype("datetime64[D]")
        ).tolist()
        if min(listed[:middle].sum(), listed[middle:stop].sum()) >= _FEWEST_IN_A_YEAR:
            return range(first, middle), range(middle, stop)
    if listed.sum() < _FEWEST_DAYS:
        raise UsageError(
            f"A supervised baseline needs {_FEWEST_DAYS} trading days with {_FEWEST_STOCKS} or more members before the "
            f"window, and {market.name} has {listed.sum()} before {day}. Use a later `--window`, or more "
            "data."
        )
    middle = start - (start - first) // 3
    return range(first, middle), range(middle, start)


def sample(market: Market, indicator: Callable[[str], np.ndarray], days: range) -> Sample:
    """The decisions in `days` whose outcome lies in `days` too, so that no label reaches into what follows."""
    rows = np.arange(days.start, days.stop - HORIZON)
    opens = market.open[: days.stop] * market.adj_factor[: days.stop]
    returns = pd.DataFrame(np.where(market.member[rows], opens[rows + HORIZON] / opens[rows], np.nan))
    counts = returns.count(axis=1).to_numpy()[:, None]
    ranks = (returns.rank(axis=1).to_numpy() - 0.5) / np.maximum(counts, 1)
    features = np.stack([indicator(name)[rows - 1] for name in ALPHA9], axis=-1)
    usable = np.isfinite(ranks) & np.isfinite(features).any(axis=-1) & (counts >= _FEWEST_STOCKS)
    if not usable.any():
        raise UsageError(
            f"{market.name} has no stock with factors and a later return from {market.days[days.start]} to "
            f"{market.days[days.stop - 1]}, so there is nothing to learn from. Use a later `--window`, or "
            "more data."
        )
    return Sample(features[usable], (ranks[usable] - 0.5) * np.sqrt(12), rows[np.nonzero(usable)[0]])


def _scaled(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """On the training days' scale, so that a stock's score does not depend on which others are offered."""
    return np.nan_to_num(np.clip((features - centre) / spread, -_CLIP, _CLIP))


def _rank_ic(predictions: np.ndarray, tested: Sample) -> float:
    """Spearman's correlation, averaged over days. A day on which all predictions are equal counts as 0."""
    ranks = pd.DataFrame({"x": predictions, "y": tested.labels}).groupby(tested.days).rank()
    x, y = (ranks - ranks.groupby(tested.days).transform("mean")).to_numpy().T
    sums = pd.DataFrame({"xy": x * y, "xx": x * x, "yy": y * y}).groupby(tested.days).sum()
    return float((sums["xy"] / (sums["xx"] * sums["yy"]) ** 0.5).fillna(0).mean())


def _linear(features: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, Predictor]]:
    from sklearn.linear_model import Ridge

    for penalty in (0.0001, 0.01, 1):
        yield f"ridge penalty {penalty:g}", Ridge(penalty * len(labels)).fit(features, labels).predict


def _gradient_boosting(features: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, Predictor]]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(
        learning_rate=0.05,
        max_leaf_nodes=15,
        min_samples_leaf=min(200, len(labels) // 20 + 1),
        early_stopping=False,
        warm_start=True,
        random_state=0,
    )
    for trees in (25, 50, 100, 200):
        yield f"{trees} trees", copy.deepcopy(model.set_params(max_iter=trees).fit(features, labels)).predict


def _mlp(features: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, Predictor]]:
    from sklearn.neural_network import MLPRegressor

    # A generator, since with a plain seed every pass would be shuffled in the same way.
    shuffler = np.random.RandomState(0)
    model = MLPRegressor(hidden_layer_sizes=(64, 32), batch_size=min(512, len(labels)), random_state=shuffler)
    for passes in range(1, 11):
        yield f"pass {passes}", copy.deepcopy(model.partial_fit(features, labels)).predict


LEARNERS: dict[str, Learner] = {"linear": _linear, "gradient-boosting": _gradient_boosting, "mlp": _mlp}


def is_estimator(source: Any) -> bool:
    """Whether this is a scikit-learn estimator or its class, and no agent."""
    return all(hasattr(source, name) for name in ("fit", "predict", "get_params")) and not hasattr(source, "decide")


def estimator_learner(source: Any) -> Learner:
    return partial(_own, _unfitted(source))


def estimator_name(source: Any) -> str:
    """A name that changes with the parameters, so that a resumed run cannot mix two models."""
    estimator = _unfitted(source, seeded=False)
    short = " ".join(repr(estimator).split())
    if len(short) <= _LONGEST_NAME and " at 0x" not in short:
        return short
    parameters = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(sorted(estimator.get_params().items())))
    return f"{type(estimator).__name__}@{hashlib.sha256(parameters.encode()).hexdigest()[:8]}"


def _unfitted(source: Any, seeded: bool = True) -> Any:
    """A copy that has forgotten any earlier fit, which may have seen the window."""
    from sklearn.base import clone

    try:
        estimator = clone(source() if inspect.isclass(source) else source)
    except (TypeError, RuntimeError) as error:
        raise UsageError(f"Cannot make a fresh copy of {source!r}: {error}. Pass a configured estimator.") from error
    parameters = estimator.get_params()
    if any(type(each).__name__ == "FrozenEstimator" for each in (estimator, *parameters.values())):
        raise UsageError("A frozen estimator may have seen the window. Unfreeze it, or pass its predictions as scores.")
    unseeded = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unseeded, 0)) if seeded and unseeded else estimator


def _own(estimator: Any, features: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, Predictor]]:
    """A classifier learns which stocks beat the median."""
    from sklearn.base import clone, is_classifier

    model = clone(estimator)
    classifies = is_classifier(estimator)
    try:
        model.fit(features, (labels > 0).astype(int) if classifies else labels)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{type(model).__name__} cannot be fitted with fit(X, y) on signed factors and labels: {error}. "
            "Use a regressor or a classifier."
        ) from error
    if classifies and hasattr(model, "predict_proba"):
        yield "its own settings", lambda rows: model.predict_proba(rows)[:, -1]
    else:
        method = model.decision_function if classifies and hasattr(model, "decision_function") else model.predict
        yield "its own settings", lambda rows: np.asarray(method(rows), float).reshape(len(rows))
