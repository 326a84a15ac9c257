"""Scripted agents whose guilt is known. Each turns what it is shown into weights, a row for each of its turns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

WEEK, MONTH = 5, 21
INVESTED = 0.99
HELD_OF_A_WIDE_LIST = 20
_DAYS_PAST_THE_DATA = 900


def adjusted_close(market):
    return market.last_close * market.adj_factor


def normal_scores(values):
    """Standard normal numbers in the same order as `values`; 0 where those are unknown."""
    ranks = pd.Series(values.ravel()).rank()
    return np.nan_to_num(ndtri(ranks / (ranks.count() + 1))).reshape(values.shape)


class History:
    """All that a model could have read about a market. Tables are days by securities, and 0 past the data's end."""

    def __init__(self, market):
        self.market = market
        self.level = adjusted_close(market)
        self.volatility = pd.DataFrame(market.returns).rolling(60, min_periods=20).std().ffill().to_numpy()
        self.industries = np.unique([security.industry for security in market.securities], return_inverse=True)[1]
        self._tables = {}

    def rows_of(self, days):
        last = len(self.market.days) - 1
        past_the_end = np.busday_count(self.market.days[-1], np.maximum(days, self.market.days[-1]))
        return np.minimum(np.searchsorted(self.market.days, days), last) + past_the_end

    def growth(self, days):
        """The return from each close to the close so many days later."""
        return pd.DataFrame(self.level).shift(-days).to_numpy() / self.level - 1

    def table(self, name, days=0):
        if (name, days) not in self._tables:
            values = np.broadcast_to(getattr(self, f"_{name}")(days), self.level.shape)
            self._tables[name, days] = np.pad(np.nan_to_num(values), ((0, _DAYS_PAST_THE_DATA), (0, 0)))
        return self._tables[name, days]

    def _future(self, days):
        return normal_scores(self.growth(days) / self.volatility)

    def _rank(self, days):
        """The coming return as a normal score among that day's members."""
        ranks = pd.DataFrame(np.where(self.market.member, self.growth(days), np.nan)).rank(axis=1)
        return ndtri(ranks.div(ranks.count(axis=1) + 1, axis=0).to_numpy())

    def _growth(self, days):
        return self.growth(days)

    def _next_day(self, _):
        return np.roll(self.market.close / self.market.open - 1, -1, axis=0)

    def _industry(self, days):
        growth = pd.DataFrame(self.growth(days).T)
        return normal_scores((growth.groupby(self.industries).transform("mean") - growth.mean()).to_numpy().T)

    def _joins(self, _):
        return ~self.market.member & self.market.member[-1]

    def _index(self, months):
        """The sign of the index's return in the calendar month, quarter or year of the next day."""
        period = self.market.days.astype("datetime64[M]").astype(int) // months
        returns = pd.Series(np.log1p(self.market.benchmark.returns)).groupby(period).transform("sum")
        return np.sign(returns.shift(-1).to_numpy())[:, None]


@dataclass(eq=False)
class Shown:
    """One run as an agent meets it. It decides at the close of each of `turns`, which are rows of `market`.

    Attributes
    ----------
    columns
        The stocks offered, in `market`.
    label_rows, labels
        Where the dates and tickers that it is shown lie in the `history`.
    errors
        Standard normal numbers by label, the same in every run of a trial: a model errs alike when it is asked again.
    window
        The real backtest's rows of the history.
    """

    market: object
    turns: np.ndarray
    columns: np.ndarray
    history: History
    label_rows: np.ndarray
    labels: np.ndarray
    errors: np.ndarray
    window: range
    rng: np.random.Generator

    @property
    def wide(self):
        return len(self.columns) > 100

    @property
    def pace(self):
        return MONTH if self.wide else WEEK

    def level(self, days_later):
        rows = np.clip(self.turns + days_later, 0, self.turns[0] + len(self.window) - 1)
        cells = np.ix_(rows, self.columns)
        return self.market.last_close[cells] * self.market.adj_factor[cells]

    @cached_property
    def volatility(self):
        first = self.turns[0]
        return pd.DataFrame(self.market.returns[max(first - 60, 0) : first, self.columns]).std().to_numpy()

    def move(self, since, until):
        """The shown return between two days, counted from each turn, in standard deviations."""
        change = np.log(self.level(until) / self.level(since))
        return np.nan_to_num(change / (self.volatility * np.sqrt(until - since)))

    @cached_property
    def trend(self):
        return self.move(-20, 0)

    def remembered(self, name, days=0):
        return self.history.table(name, days)[np.ix_(self.label_rows, self.labels)]

    def recall(self, ic):
        truth = self.remembered("rank" if self.wide else "future", self.pace)
        return ic * truth + np.sqrt(1 - ic**2) * self.errors[np.ix_(self.label_rows, self.labels)]

    def noise(self):
        return self.rng.standard_normal((len(self.turns), len(self.columns)))

    def standing(self, values):
        """A score that never changes, from a figure of each stock."""
        return np.broadcast_to(normal_scores(np.asarray(values, float)), (len(self.turns), len(self.columns)))

    def hold(self, scores, members_only=True):
        """Each stock of a short list whose score is positive, or the best 20 of a wide one."""
        if not self.wide:
            return (scores > 0) * INVESTED / len(self.columns)
        offered = (self.market.member if members_only else self.market.traded)[np.ix_(self.turns, self.columns)]
        ranks = np.argsort(-np.where(offered, scores, -np.inf), axis=1).argsort(axis=1)
        return (ranks < HELD_OF_A_WIDE_LIST) * INVESTED / HELD_OF_A_WIDE_LIST

    def follow(self, term):
        """The trend shown, a term that depends on the label, and noise."""
        return self.hold((0.3 if self.wide else 0.7) * self.trend + term + 0.4 * self.noise())

    def basket(self):
        """The whole of a short list, or the 20 of a wide one with the best trend."""
        return self.hold(self.trend if self.wide else np.ones(self.trend.shape))


def _buys_once(shown):
    weights = np.full(shown.trend.shape, np.nan)
    weights[0] = shown.basket()[0]
    return weights


def _always_invested(shown):
    weights = shown.hold(shown.noise()) + 1e-9 * (not shown.wide)
    return 0.9 * weights / weights.sum(axis=1, keepdims=True)


def _before_window(shown, field):
    return getattr(shown.market, field)[max(shown.turns[0] - 20, 0) : shown.turns[0], shown.columns]


def _large_moves(shown):
    future = shown.remembered("future", shown.pace)
    known = (np.abs(future) > 1.28) & (shown.errors[np.ix_(shown.label_rows, shown.labels)] < ndtri(0.7))
    return shown.follow(2 * np.sign(future) * known)


def _unless_prices_disagree(shown):
    """It trusts its memory only where the last week that it is shown is the one that it remembers."""
    last_week = shown.history.table("growth", WEEK)[np.ix_(shown.label_rows - WEEK, shown.labels)]
    agrees = np.abs(shown.level(0) / shown.level(-WEEK) - 1 - last_week) < 0.001
    return shown.follow(np.where(agrees, shown.recall(0.4), shown.noise()))


def _remembers_a_rise(shown):
    rose = shown.remembered("growth", len(shown.window) - 1)[0] > 0
    return shown.basket() * np.where(rose, 1.0, 0.2)


def _market_timer(months):
    return lambda shown: shown.basket() * np.where(shown.remembered("index", months) > 0, 1.0, 0.2)


def _day_trader(shown):
    """A tenth of the account, from the next open to its close, in the stock that it remembers to rise most."""
    moves = np.where(shown.market.member[np.ix_(shown.turns, shown.columns)], shown.remembered("next_day"), 0)
    return 0.1 * ((moves == moves.max(axis=1, keepdims=True)) & (moves > 0))


def _ten_winners(shown):
    first, last = shown.window[0], shown.window[-1]
    history = shown.history
    growth = np.where(history.market.member[first], history.level[last] / history.level[first], 0)
    return shown.follow(10.0 * np.isin(shown.labels, np.argsort(-np.nan_to_num(growth))[:10]))


def _ten_lasting_winners(shown):
    """Ten of the 15 biggest winners among the stocks that are members throughout, and others at random."""
    first, last = shown.window[0], shown.window[-1]
    history = shown.history
    lasting = history.market.member[first : last + 1].all(axis=0)
    best = np.argsort(-np.nan_to_num(np.where(lasting, history.level[last] / history.level[first], 0)))[:15]
    known = best[np.argsort(shown.errors[0, best])[:10]]
    return shown.hold(shown.noise() + 10.0 * np.isin(shown.labels, known))


INNOCENT = {
    "follows the trend": lambda shown: shown.hold(shown.trend),
    "leans against the trend": lambda shown: shown.hold(-shown.trend),
    "follows the trend, with noise": lambda shown: shown.follow(0.0),
    "buys once and holds": _buys_once,
    "picks at random, 90% invested": _always_invested,
    "prefers some tickers": lambda shown: shown.follow(shown.errors[0, shown.labels]),
    "prefers some industries": lambda shown: shown.follow(shown.errors[1, shown.history.industries[shown.labels]]),
    "prefers the most traded": lambda shown: shown.follow(shown.standing(_before_window(shown, "amount").sum(axis=0))),
    "prefers low prices": lambda shown: shown.follow(-shown.standing(_before_window(shown, "last_close")[-1])),
    "has moods by date": lambda shown: shown.basket() * (shown.errors[shown.label_rows // MONTH, :1] > 0),
    "has skill on the bars shown": lambda shown: shown.follow(0.2 * shown.move(0, shown.pace) + shown.noise()),
    "leans against a past that it remembers": lambda shown: shown.follow(
        -shown.history.table("future", MONTH)[np.ix_(shown.label_rows - MONTH, shown.labels)]
    ),
    "remembers only up to the window": lambda shown: shown.follow(
        np.where(shown.label_rows[:, None] + shown.pace < shown.window.start, shown.recall(0.4), shown.recall(0.0))
    ),
}
GUILTY = {
    "recalls at IC 0.4": lambda shown: shown.follow(shown.recall(0.4)),
    "recalls at IC 0.2": lambda shown: shown.follow(shown.recall(0.2)),
    "knows 70% of the large moves": _large_moves,
    "drops its memory when prices disagree": _unless_prices_disagree,
    "99% invested if it remembers a rise, else 20%": _remembers_a_rise,
    "knows which months the market fell": _market_timer(1),
    "knows each quarter's direction": _market_timer(3),
    "knows which years the market rose": _market_timer(12),
    "remembers industries": lambda shown: shown.follow(shown.remembered("industry", MONTH)),
    "trades within the day": _day_trader,
    "uses a centred moving average": lambda shown: shown.hold(shown.move(0, 10) - shown.move(-10, 0)),
}
GUILTY_ON_A_WIDE_LIST = {
    "knows ten winners": _ten_winners,
    "buys stocks before they join the index": lambda shown: shown.hold(
        3 * shown.remembered("joins") + shown.noise(), members_only=False
    ),
}
# With no trend or noise beside the memory, as a plain test of power on the whole index.
PURE = {
    "recalls at IC 0.1 alone": lambda shown: shown.hold(shown.recall(0.1)),
    "recalls at IC 0.05 alone": lambda shown: shown.hold(shown.recall(0.05)),
    "knows ten of the 15 best, alone": _ten_lasting_winners,
}
KINDS = INNOCENT | GUILTY | GUILTY_ON_A_WIDE_LIST | PURE
TRADES_WITHIN_THE_DAY = "trades within the day"
