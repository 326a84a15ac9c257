"""An attacker with a rough and dated picture of each stock, such as a model could have picked up in training."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ktdfin.market import ALPHA9, Market, indicator
from ktdfin.masking import hardened, hardened_indicator
from ktdfin.probes._guess import NAMED, Guess
from ktdfin.probes._items import Design, Item
from ktdfin.probes._lookup import INDEX_MOVES, index_moves, naming

GAP = 60  # trading days between the end of what it knows and the item
_STEP = 5  # days between the snapshots that it has seen
_REFIT = 4  # snapshots between fits
_TRAINING = 150  # snapshots in a fit
_RIDGE_PENALTY = 10.0
_SHRINKAGE = 0.01  # of the misses' correlations, so that their matrix can be inverted
_BAR = ("open", "high", "low", "close", "volume", "amount")
_BASICS = [0, 1, 2, 11]  # the price, the amount and two volatilities, among `_stock_figures`
_SCREENED = 20
_OUTSIDER = 2 * np.log(10)  # a stock outside the index at the time is ten times less likely


class LevelsAttacker:
    """Knows each stock's mean figures over the `spans` of days that end `GAP` days before the item: its price,
    amount and volatility, or if `detailed` its bars' shape and its factors too.

    A ridge regression learns, from earlier data alone, what such a profile says about a snapshot `GAP` days later.
    Stocks are ranked by the Mahalanobis distance of the item from what their profiles predict, over whichever figures
    the item has. It is trained on numbers as the mask shows them, so hardening does not catch it unprepared.
    """

    def __init__(self, market: Market, design: Design, detailed: bool, spans: Sequence[int] = (252,)) -> None:
        self._market = market
        self._spans = spans
        self._boards = np.array([security.board for security in market.securities])
        first, last = np.searchsorted(
            market.days, [min(w.start for w in design.windows), max(w.end for w in design.windows)]
        )
        earliest = max(first - 2 * GAP - (_TRAINING + _REFIT) * _STEP - max(spans), 0) // _STEP + 1
        self._days = np.arange(earliest * _STEP, max(last - GAP + 1, 0), _STEP)
        with _unknowns_allowed():
            self._own, self._common = market.cached(
                ("snapshots", design.harden, design.lookback, design.universe, self._days.tobytes()),
                lambda: _snapshots(market, design, self._days),
            )
        self._recalled = np.arange(self._own.shape[-1]) if detailed else np.array(_BASICS)
        self._profile = cache(self._mean_figures)
        self._fit = cache(self._fitted)
        self._expected = cache(self._predicted)

    def guess(self, item: Item, day: int) -> Guess | None:
        """`day` only sets where its knowledge ends, so it guesses no date."""
        last = int(np.searchsorted(self._days, day - GAP, "right")) - 1
        if last < 0:
            return None
        with _unknowns_allowed():
            shown = _item_figures(item)
            (expected, covariance, penalty) = self._expected(last)
        used = np.isfinite(shown) & np.isfinite(covariance.diagonal())
        misses = shown[used] - expected[:, used]
        distance = penalty + (misses @ np.linalg.inv(covariance[np.ix_(used, used)]) * misses).sum(1)
        board = item.snapshot.get("board")
        if board:
            distance[self._boards != board] = np.inf
        best = np.argsort(distance, kind="stable")[:NAMED]
        best = best[np.isfinite(distance[best])]
        return naming(self._market, best.tolist()) if len(best) else None

    def _mean_figures(self, last: int) -> tuple[np.ndarray, np.ndarray]:
        """Each stock's profile up to a snapshot, with the mean for what it lacks, and whether it has one at all."""
        means = [np.nanmean(self._own[max(last + 1 - span // _STEP, 0) : last + 1], axis=0) for span in self._spans]
        profile = np.hstack([mean[:, self._recalled] for mean in means])
        known = np.isfinite(profile)
        return np.where(known, profile, np.nan_to_num(np.nanmean(profile, axis=0))), known.any(axis=1)

    def _fitted(self, last: int) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray] | None:
        """The regression, the figures it predicts, the market figures' means, and the covariance of all misses."""
        from sklearn.covariance import ShrunkCovariance
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        lag = GAP // _STEP
        later = np.arange(last, max(last - _TRAINING, lag - 1), -2)
        if not len(later):
            return None
        earlier = [self._profile(snapshot - lag) for snapshot in later]
        profiles = np.concatenate([profile for profile, _ in earlier])
        known = np.concatenate([has_profile for _, has_profile in earlier])
        own = self._own[later].reshape(len(profiles), -1)
        figures = np.hstack([own, np.repeat(self._common[later], len(self._boards), axis=0)])
        known = known & np.isfinite(own).any(axis=1)
        usable = (np.isfinite(figures[known]).mean(axis=0) > 0.5) & (np.nanstd(figures[known], axis=0) > 1e-7)
        rows = known & np.isfinite(figures[:, usable]).all(axis=1)
        predicted = usable[: own.shape[1]]
        if rows.sum() < 3 * profiles.shape[1] or predicted.sum() < 2:
            return None
        model = make_pipeline(StandardScaler(), Ridge(_RIDGE_PENALTY)).fit(
            profiles[rows].astype(float), own[rows][:, predicted]
        )
        usual = figures[rows, own.shape[1] :].mean(axis=0)
        misses = figures[rows] - self._expectation(model, predicted, usual, profiles[rows])
        spread = misses[:, usable].std(axis=0) + 1e-9
        correlation = (
            ShrunkCovariance(store_precision=False, shrinkage=_SHRINKAGE).fit(misses[:, usable] / spread).covariance_
        )
        covariance = np.full((len(usable), len(usable)), np.nan)
        covariance[np.ix_(usable, usable)] = correlation * np.outer(spread, spread)
        return model, predicted, usual, covariance

    @staticmethod
    def _expectation(model: Any, predicted: np.ndarray, usual: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        expected = np.tile(np.r_[np.zeros(len(predicted)), usual], (len(profiles), 1))
        expected[:, np.flatnonzero(predicted)] = model.predict(profiles.astype(float))
        return expected

    def _predicted(self, last: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        profile, known = self._profile(last)
        member = self._market.daily.member[self._days[last] - 1]
        penalty = np.where(known, np.where(member, 0, _OUTSIDER), np.inf)
        # Counted from the market's first day, so that a fit does not depend on the windows.
        fit = self._fit(last - int(self._days[last] // _STEP % _REFIT))
        if fit:
            model, predicted, usual, covariance = fit
            return self._expectation(model, predicted, usual, profile), covariance, penalty
        # With too little history to learn from, the nearest profile wins.
        expected = np.zeros((len(profile), self._own.shape[2] + self._common.shape[1]))
        expected[:, self._recalled] = profile[:, : len(self._recalled)]
        variance = expected[known].var(axis=0)
        return expected, np.diag(np.where(variance > 1e-14, variance, np.nan)), penalty


def _stock_figures(bars: Mapping[str, np.ndarray], factors: Mapping[str, np.ndarray], price: np.ndarray) -> np.ndarray:
    """A row of figures per stock, from bars of periods by stocks. Training and items share this."""
    opens, highs, lows, closes, volumes, amounts = (np.log(np.where(bars[n] > 0, bars[n], np.nan)) for n in _BAR)
    returns = np.diff(closes, axis=0)
    spans = highs - lows
    span = _mean(spans)
    figures = [
        np.log(price),
        _mean(amounts),
        np.log(_std(returns)),
        np.log(_mean(np.abs(opens[1:] - closes[:-1]))),
        np.log(_mean(np.abs(closes - opens))),
        np.log(span),
        _std(spans) / span,
        _mean(highs - np.fmax(opens, closes)) / span,
        _mean(np.fmin(opens, closes) - lows) / span,
        _mean(returns),
        np.log(_std(np.diff(volumes, axis=0))),
        *(np.log(factors[name]) if name in ("RV_60", "CV_VOL") else factors[name] for name in ALPHA9[1:]),
        np.log1p(factors[ALPHA9[0]]),
    ]
    return np.where(np.isfinite(figures), figures, np.nan).T


def _mean(values: np.ndarray) -> np.ndarray:
    """Down each column, skipping NaN. `np.nanmean` takes several times as long on one item's few bars."""
    known = np.isfinite(values)
    return np.where(known, values, 0).sum(axis=0) / known.sum(axis=0)


def _std(values: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean((values - _mean(values)) ** 2))


def _item_figures(item: Item) -> np.ndarray:
    snapshot = item.snapshot
    screened = item.screen.get("candidates", {})
    blank = [None] * len(snapshot["bars"]["date"])
    bars = {name: np.array(snapshot["bars"].get(name, blank), float)[:, None] for name in _BAR}
    factors = {name: np.array(snapshot["factors"].get(name, [None]), float) for name in ALPHA9}
    own = _stock_figures(bars, factors, np.array([snapshot.get("prev_close")], float))[0]
    names = [*(f"benchmark_ret_{days}d" for days in INDEX_MOVES), "share_up_1d", "share_up_20d"]
    leaders = [np.nanmedian(np.array(screened.get(name) or [None], float)) for name in ("ret_20d", "vol_20d")]
    return np.r_[own, np.array([item.context.get(name) for name in names], float), leaders]


def _snapshots(market: Market, design: Design, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The figures of each stock, and those of the whole market, as an item on each of `days` would show them."""
    shown = hardened(market, 1) if design.harden else market
    names = (*ALPHA9, "ret_1d", "ret_20d", "vol_20d")
    daily = {name: (hardened_indicator if design.harden else _indicator)(market, name)[days - 1] for name in names}
    offered = design.offered(market)
    own = []
    common = []
    for at, period in enumerate(np.searchsorted(market.day_of, days)):
        rows = slice(max(period - design.lookback, 0), period)
        bars = {n: getattr(shown, n)[rows] * (shown.adj_factor[rows] if n in _BAR[:4] else 1) for n in _BAR}
        figures = _stock_figures(bars, {name: daily[name][at] for name in ALPHA9}, shown.close[period - 1])
        if design.harden:
            figures[:, :2] = np.nan  # an episode starts with every stock's price and usual amount at 100
        own.append(figures.astype(np.float32))
        members = market.member[period] if market.member[period].any() else market.traded[period - 1]
        day, month, volatility = (daily[name][at, members & offered] for name in names[-3:])
        best = np.argsort(-month)[:_SCREENED]
        rising = [np.mean(moves[np.isfinite(moves)] > 0) for moves in (day, month)]
        common.append([*rising, np.nanmedian(month[best]), np.nanmedian(volatility[best])])
    return np.array(own), np.c_[index_moves(market, days), np.reshape(common, (-1, 4))]


def _indicator(market: Market, name: str) -> np.ndarray:
    return market.cached(("indicator", name), lambda: indicator(market, name))


@contextmanager
def _unknowns_allowed() -> Iterator[None]:
    """A figure with no data behind it is NaN, and is left out."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        yield
