import numpy as np
import pandas as pd
import pytest
from support.markets import played, tiny_market

import ktdfin
from ktdfin import Order
from ktdfin.agents import TopScores, load_agent
from ktdfin.attribution import book_metrics, decision_metrics, decompose, factor_model, return_metrics
from ktdfin.backtests import Backtest, fill_table, rebuild
from ktdfin.market import Benchmark


def attributed(backtest, name="alpha9", exposures=None):
    books = rebuild(backtest)
    return decompose(books, factor_model(backtest.market, books.days, name, exposures))


def test_one_stock_worked_by_hand():
    index = Benchmark("index", np.array([100, 100, 102.0]), np.array([100, 101, 103.02]))
    market = tiny_market({"AAA": [(10, 10), (10, 10.4), (10.5, 10.92)]}, index=index)
    fills = {
        "time": ["2024-01-09", "2024-01-10"],
        "symbol": "AAA",
        "quantity": [100, -40],
        "price": [10.02, 10.7],  # at the open with slippage, and in the middle of the day
        "fee": [1, 2],
    }
    backtest = Backtest("b", "a", market, market.days[1], market.days[2], 2000, fill_table(fills))
    money = {row: 2000 * value for row, value in attributed(backtest).rows.items()}
    # 1,000 bought at the open earns 4% against 1%; 1,040 held overnight earns 5% against 2%.
    expected = {"market": 10 + 20.8, "selection": 30 + 31.2, "timing": -40 * 0.22, "costs": -2 - 3}
    assert money == pytest.approx(expected | {"style": 0, "industry": 0, "other": 0})


@pytest.mark.parametrize("agent", ["random", "buy-and-hold", "momentum"])
def test_rows_add_up_to_the_exchanges_own_return_with_nothing_in_other(csi300, agent):
    (backtest,) = played(csi300, load_agent(agent, csi300, 300).make, window="long", cash=1e8)
    ledger = backtest.valuations["equity"].to_numpy() / backtest.cash - 1
    for name in ("alpha9", "extended"):
        split = attributed(backtest, name)
        np.testing.assert_allclose(split.daily.sum(axis=1).cumsum(), ledger, atol=1e-10, rtol=0)
        assert split.rows["other"] == split.rows["timing"] == 0
        assert split.rows["costs"] == pytest.approx(-backtest.fills["fee"].sum() / backtest.cash)
        assert sum(split.styles.values()) == pytest.approx(split.rows["style"])
        assert split.by_stock.sum() == pytest.approx(split.rows["selection"])


def test_a_delisted_holding_is_named(csi300):
    class Holder:
        def decide(self, view):
            return [] if view.step else [Order("SH600837", "BUY", 0.5)]

    (backtest,) = played(csi300, Holder, window="2025-01-02:2025-04-30")
    assert any("delisting" in note and "SH600837" in note for note in ktdfin.audit(backtest).backtests[0].notes)


def test_peeking_at_the_days_own_move_shows_in_selection_though_not_by_the_papers_method(csi300):
    class Peeker(TopScores):
        def scores(self, view):
            day = csi300.periods(np.datetime64(view.date), np.datetime64(view.date)).start
            move = (csi300.close[day] / csi300.open[day])[[csi300.columns[label] for label in view.candidates]]
            noise = np.random.default_rng(view.step).standard_normal(len(move))
            return 0.1 * (move - np.nanmean(move)) / np.nanstd(move) + 0.995 * noise

    split = attributed(played(csi300, Peeker, window="long")[0])
    assert split.estimate().t > 8
    assert abs(split.paper_selection) < 0.2 * split.daily_return().sum()


def test_an_exposure_of_ones_own_takes_its_return_out_of_selection(simulated):
    (backtest,) = played(simulated, load_agent("skilled", simulated, 300).make, window="2023-02-01:2026-04-30")
    signal = ktdfin.market.planted_signal(simulated.open, simulated.high, simulated.low, simulated.close)
    table = pd.DataFrame(signal, simulated.times, [f"{each[2:]}.{each[:2]}" for each in simulated.symbols])
    without, with_it = attributed(backtest), attributed(backtest, exposures={"shadow": table})
    assert without.estimate().low > 0
    assert with_it.styles["shadow"] > 0.6 * without.rows["selection"]


def test_long_and_short_worked_by_hand():
    """100 shares are held from 10 to 12, and then turned at the open into a short of 50, which falls to 9."""
    market = tiny_market({"AAA": [(10, 10), (10, 11), (12, 10), (10, 9)]}, index=None)
    fills = fill_table({"time": market.times[1:3], "symbol": "AAA", "quantity": [100, -150], "price": [10, 12]})
    sides = attributed(Backtest("b", "b", market, market.days[1], market.days[3], 1000, fills)).sides
    assert sides["total"].to_dict() == pytest.approx({"long": 200 / 1000, "short": 150 / 1000})


def test_linearmodels_premia_are_the_means_of_our_own_factor_returns(simulated):
    days = simulated.periods(np.datetime64("2025-01-02"), np.datetime64("2025-03-31"))
    premia = ktdfin.factor_premia(simulated, "2025-01-02", "2025-03-31")
    daily = factor_model(simulated, days, "extended").to_frame().iloc[days.start : days.stop][premia.index]
    per_year = simulated.rules.days_per_year
    assert premia["premium"].to_numpy() == pytest.approx(daily.mean().to_numpy() * per_year)
    assert (premia["error"] / (daily.sem() * per_year)).between(0.5, 1.6).all()


def test_return_metrics_match_skfolios():
    Portfolio = pytest.importorskip("skfolio").Portfolio

    returns = np.random.default_rng(1).normal(0.001, 0.01, 300)
    theirs = Portfolio(returns[:, None], [1], compounded=True, min_acceptable_return=0)
    ours = return_metrics(np.cumprod(np.r_[1, 1 + returns]), np.ones(301), 252)
    assert ours["sharpe"] == ours["information_ratio"] == pytest.approx(theirs.annualized_sharpe_ratio)
    assert ours["volatility"] == pytest.approx(theirs.annualized_standard_deviation)
    assert ours["max_drawdown"] == pytest.approx(-theirs.max_drawdown)
    # skfolio divides the squared losses by n - 1, and the textbook by n.
    assert ours["sortino"] == pytest.approx(theirs.annualized_sortino_ratio * np.sqrt(300 / 299))


def test_the_panel_worked_by_hand():
    bars = {"AAA": [(10, 10), (10, 10), (11, 11), (12, 12)], "BBB": [(10, 10), (10, 10), (9, 9), (9, 9)]}
    rules = ktdfin.market.Rules("free", "USD", 1000)
    script = [
        [Order("AAA", "BUY", 0.5, confidence=0.85), Order("BBB", "BUY", 0.25, confidence=0.81)],  # right, wrong
        [Order("AAA", "SELL", 0, confidence=0.3)],  # wrong: it went on rising
        [],
    ]

    class Scripted:
        def decide(self, view):
            return script[view.step]

    (backtest,) = played(tiny_market(bars, rules=rules), Scripted, window="2024-01-09:2024-01-11")
    assert decision_metrics(backtest) == pytest.approx(
        {
            "abstention_rate": 1 / 3,
            "parse_failure_rate": 0,
            "tool_call_validity": None,
            "ece": (abs(0.85 + 0.81 - 1) + 0.3) / 3,
            "brier": (0.15**2 + 0.81**2 + 0.3**2) / 3,
        }
    )
    left = 225 / 1025
    assert book_metrics(rebuild(backtest)) == pytest.approx(
        {
            "turnover": (0.75 + 0.55) / 3 * 252,
            "hhi": (0.5**2 + 0.25**2 + 2 * left**2) / 3,
            "cash_share": (0.25 + 2 * (1 - left)) / 3,
        }
    )
