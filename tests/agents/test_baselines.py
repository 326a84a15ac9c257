"""Technical rules and supervised baselines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from support.markets import played, tiny_market

from ktdfin import UsageError, run
from ktdfin.agents import View, load_agent
from ktdfin.agents.baselines import LEARNERS, RULES
from ktdfin.agents.baselines import _technical as indicators
from ktdfin.agents.baselines._supervised import sample, split
from ktdfin.market import ALPHA9, indicator
from ktdfin.runner import Grid, open_episode

FORTNIGHT = "2024-03-04:2024-03-15"


def column(values):
    return np.array(values, float)[:, None]


@pytest.fixture(scope="module")
def planted():
    """Nine stocks from mid-2022, each with a steady drift of its own that the momentum factors can see."""
    days, rng = pd.bdate_range("2022-06-01", "2024-04-30"), np.random.default_rng(0)
    closes = 20 * np.exp(np.cumsum(rng.normal(np.linspace(-0.002, 0.002, 9), 0.006, (len(days), 9)), axis=0))
    opens = np.vstack([closes[:1], closes[:-1]]) * np.exp(rng.normal(0, 0.002, closes.shape))
    bars = {f"SH60000{at}": list(zip(opens[:, at], closes[:, at], strict=True)) for at in range(9)}
    return tiny_market(bars, times=days)


def first_view(market, window, **settings):
    grid = Grid.parse(market, "blinded", "open-research", window, **settings)
    state = open_episode(market, grid, grid.episodes()[0])
    return View(state, state.mask.periods.start)


def fitted(market, source, window):
    agent = load_agent(source, market, 9).make()
    agent.decide(first_view(market, window))
    return agent.fitted


def trades(backtest):
    return backtest.fills[["time", "symbol", "quantity", "price"]].to_numpy().tolist()


def test_indicators_worked_by_hand():
    assert indicators.moving_average(column([1, 2, np.nan, 6]), 2) == [4]
    # The mean is 5 and the deviation 2.
    assert indicators.deviation(column([2, 4, 4, 4, 5, 5, 7, 9]), 8) == pytest.approx([2])
    # Moves of +2, -1, +1, halved each day: gains 1, 1/2, 3/4 and losses 0, 1/2, 1/4.
    assert indicators.rsi(column([10, 12, 11, 12]), 2) == pytest.approx([75])
    # The close stands at 80% of the range twice: K is 60 and 66 2/3, D is 53 1/3 and 57 7/9.
    k, d, j = indicators.kdj(column([20, 19]), column([10, 12]), column([18, 18]), 2)
    assert np.r_[k, d, j] == pytest.approx([200 / 3, 520 / 9, 760 / 9])
    # The fast average is the close and the slow one 10, 11, 12.5. The line is 0, 1, 1.5 and its average 0, 0.5, 1.
    assert np.r_[indicators.macd(column([10, 10, 10, 12, 14]), 1, 3, 3)] == pytest.approx([1.5, 1])


def test_indicators_match_pandas_on_each_stocks_own_bars():
    rng = np.random.default_rng(1)
    closes = 30 * np.exp(np.cumsum(rng.normal(0, 0.02, (120, 8)), axis=0))
    closes[rng.random(closes.shape) < 0.1], closes[:70, 0], closes[-3:, 1] = np.nan, np.nan, np.nan
    closes[:115, 6], closes[:, 7] = np.nan, np.nan
    highs, lows = closes * (1 + 0.02 * rng.random(closes.shape)), closes * (1 - 0.02 * rng.random(closes.shape))
    ours = [*indicators.macd(closes), indicators.rsi(closes), *indicators.kdj(highs, lows, closes)]
    ours = np.array([*ours, indicators.moving_average(closes, 20), indicators.deviation(closes)])
    assert np.isnan(ours[:, 6:]).all()
    for at in range(6):
        close, high, low = (pd.Series(each[:, at]).dropna() for each in (closes, highs, lows))
        line = close.ewm(span=12, adjust=False).mean() - close.ewm(span=26, adjust=False).mean()
        up, down = ((sign * close.diff()).fillna(0).clip(0).ewm(alpha=1 / 14, adjust=False).mean() for sign in (1, -1))
        bottom, top, k, d = low.rolling(9, 1).min(), high.rolling(9, 1).max(), 50, 50
        for raw in 100 * (close - bottom) / (top - bottom):
            k = (2 * k + raw) / 3
            d = (2 * d + k) / 3
        recent = close.tail(20)
        expected = [line.iloc[-1], line.ewm(span=9, adjust=False).mean().iloc[-1]]
        expected += [100 - 100 / (1 + up.iloc[-1] / down.iloc[-1]), k, d, 3 * k - 2 * d, recent.mean()]
        assert ours[:, at] == pytest.approx([*expected, (recent.iloc[-1] - recent.mean()) / recent.std(ddof=0)])


@pytest.mark.parametrize(
    ("rule", "closes", "expected"),
    [
        # Day 40 closes higher, so both trend rules buy at the open of day 41, and sell after day 43's fall.
        ("macd", [10.5, 11, 11.5, 8, 8, 8], [(41, 1), (44, -1)]),
        ("sma", [10.5, 11, 11.5, 6, 6, 6], [(41, 1), (44, -1)]),
        # Day 43 is the first close above the 20-day mean.
        ("zmr", [9.5, 9.6, 9.8, 10.1, 10.1, 10.1], [(41, 1), (44, -1)]),
        # J is 11 after the first fall and 83 after the second rise.
        ("kdj-rsi", [9.5, 9.1, 9.8, 10.3, 10.3, 10.3], [(41, 1), (44, -1)]),
    ],
)
def test_a_rule_trades_at_the_open_after_its_signal(rule, closes, expected):
    market = tiny_market({"AAA": [(close, close) for close in [10] * 40 + closes]})
    (backtest,) = played(market, load_agent(rule, market, 1).make, window=f"{market.days[36]}:{market.days[-1]}")
    days = np.searchsorted(market.times, backtest.fills["time"].to_numpy())
    assert list(zip(days, np.sign(backtest.fills["quantity"]), strict=True)) == expected


def test_a_split_is_no_signal_and_free_places_stay_in_cash():
    flat = [(10, 10)] * 44
    bars = {"SPLIT": flat[:40] + [(5, 5)] * 4, "FALLS": flat[:40] + [(9, 9)] * 4, "FLAT": flat}
    market = tiny_market(bars, factors={"SPLIT": [1] * 40 + [2] * 4})
    (backtest,) = played(market, load_agent("zmr", market, 300).make, window=f"{market.days[38]}:{market.days[-1]}")
    ((_, symbol, quantity, price),) = trades(backtest)
    assert symbol == "FALLS"
    assert quantity * price / backtest.cash == pytest.approx(0.99 / 20, rel=0.01)


@pytest.mark.parametrize("name", [*RULES, *LEARNERS])
def test_trades_are_the_same_under_every_mask(planted, name):
    maker = load_agent(name, planted, 9)
    bright, *others = played(planted, maker.make, "all,swapped,shifted", window=FORTNIGHT)
    assert maker.model_free
    assert trades(bright)
    assert [trades(each) for each in others] == [trades(bright)] * 5


@pytest.mark.parametrize(
    ("start", "training", "validation"),
    [
        ("2024-01-02", ("2022-01-04", "2022-12-30"), ("2023-01-03", "2023-12-29")),
        ("2026-02-02", ("2022-01-04", "2022-12-30"), ("2023-01-03", "2023-12-29")),
        ("2026-04-20", ("2022-01-04", "2024-12-31"), ("2025-01-02", "2025-12-31")),
        # Members are listed from 2022, so the 242 days of that year are split two to one.
        ("2023-01-03", ("2022-01-04", "2022-09-01"), ("2022-09-02", "2022-12-30")),
    ],
)
def test_the_years_of_training_and_validation(csi300, start, training, validation):
    spans = split(csi300, int(np.searchsorted(csi300.days, np.datetime64(start))))
    assert [(str(csi300.days[each[0]]), str(csi300.days[each[-1]])) for each in spans] == [training, validation]


def scrambled_from(market, day):
    later = (market.days >= np.datetime64(day))[:, None]
    rng = np.random.default_rng(2)
    fields = ("open", "high", "low", "close", "volume", "amount", "adj_factor")
    noisy = {
        name: getattr(market, name) * np.where(later, rng.uniform(0.5, 2, market.close.shape), 1) for name in fields
    }
    return replace(market, **noisy, member=market.member & ~(later & (np.arange(9) < 3)))


@pytest.mark.parametrize(
    ("source", "window", "unseen_from"),
    [
        *((name, FORTNIGHT, "2024-01-01") for name in LEARNERS),
        (ExtraTreesRegressor(3), "2024-01-01:2024-01-31", "2024-01-01"),
        ("linear", "2023-02-15:2023-03-31", "2023-02-15"),
        ("linear", "2022-10-03:2024-03-29", "2022-10-03"),
    ],
)
def test_later_prices_cannot_change_the_model(planted, source, window, unseen_from):
    rows = np.column_stack([indicator(planted, name)[300] for name in ALPHA9])
    clean, altered = (fitted(each, source, window) for each in (planted, scrambled_from(planted, unseen_from)))
    assert (clean.setting, clean.rank_ic) == (altered.setting, altered.rank_ic)
    assert clean.predict(rows).tolist() == altered.predict(rows).tolist()
    # The test could fail: one day earlier is inside the validation.
    assert fitted(scrambled_from(planted, np.busday_offset(unseen_from, -1)), source, window).rank_ic != clean.rank_ic


def test_validation_prices_cannot_change_what_is_trained(planted):
    rows = np.column_stack([indicator(planted, name)[300] for name in ALPHA9])
    clean, altered = (fitted(each, Ridge(), FORTNIGHT) for each in (planted, scrambled_from(planted, "2023-01-01")))
    assert clean.predict(rows).tolist() == altered.predict(rows).tolist()


def test_a_sample_pairs_yesterdays_factors_with_the_return_from_todays_open(planted):
    found = sample(planted, lambda name: indicator(planted, name), range(100, 106))
    assert found.days.tolist() == [100] * 9
    assert found.features[:, ALPHA9.index("RV_60")] == pytest.approx(planted.returns[40:100].std(axis=0, ddof=1))
    assert np.argsort(found.labels).tolist() == np.argsort(planted.open[105] / planted.open[100]).tolist()


@pytest.mark.parametrize("source", [*LEARNERS, LogisticRegression(), "sklearn.linear_model:Ridge"])
def test_a_planted_drift_is_learnt(planted, source):
    (backtest,) = played(planted, load_agent(source, planted, 9).make, "blinded", window="2024-03-04:2024-03-04")
    assert len(backtest.fills) == 3
    assert backtest.fills["symbol"].min() >= "SH600004"
    assert "rank correlation was +0." in backtest.steps["reason"][0]


class Counting(RegressorMixin, BaseEstimator):
    fits = 0

    def fit(self, features, labels):
        assert not hasattr(self, "seen_")
        Counting.fits += 1
        return self

    def predict(self, features):
        return features[:, ALPHA9.index("MOM_ID")]


def test_an_estimator_is_fitted_afresh_and_once_for_the_whole_grid(planted):
    estimator = Counting()
    estimator.seen_ = "the window"
    windows = "2024-01-08:2024-01-09,2024-04-01:2024-04-02"
    backtests = played(planted, load_agent(estimator, planted, 9).make, "all", "all", windows, seeds=2)
    assert Counting.fits == 1
    assert {each.arm.mode for each in backtests if len(each.fills)} == {"data-only", "open-research"}


def test_a_hardened_run_still_trades(planted):
    (backtest,) = played(planted, load_agent("linear", planted, 9).make, "blinded", window=FORTNIGHT, harden=True)
    assert backtest.fills["symbol"].iloc[0] >= "SH600004"


def test_an_estimators_name_follows_its_parameters(planted):
    forests = [ExtraTreesRegressor(7, max_depth=3, min_samples_leaf=leaf, max_features=0.5) for leaf in (5, 5, 6)]
    names = [load_agent(each, planted, 9).name for each in (Ridge(2), *forests)]
    assert names[0] == "Ridge(alpha=2)"
    assert names[1] == names[2] != names[3]


def test_what_cannot_be_trained_is_refused(planted, tmp_path):
    with pytest.raises(UsageError, match=r"needs 60 trading days.* has 22 before 2022-07-01"):
        run(planted, agent="linear", window="2022-07-01:2022-07-29", out=tmp_path, progress=False)
    with pytest.raises(UsageError, match="Ridge cannot be fitted"):
        fitted(planted, Ridge(-1), FORTNIGHT)
    with pytest.raises(UsageError, match="Pass the estimator itself"):
        load_agent(lambda: Ridge(), planted, 9).make()
