"""Memory and skill on a shuffled market, with agents whose source of return is planted."""

import numpy as np
import pandas as pd
import pytest
from support.markets import played
from support.server import ScriptedModel

import ktdfin
from ktdfin.agents import Action, rebalance
from ktdfin.agents._reference import BuyAndHold, Memoriser, Random, Skilled, TopScores
from ktdfin.auditing import Settings, audit_backtests
from ktdfin.backtests import rebuild
from ktdfin.market import simulate_market
from ktdfin.report import audit_page

MARKET = simulate_market(members=120, start="2022-07-01", end="2024-12-31")
WINDOW = "2024-01-02:2024-12-31"
DAYS = MARKET.periods(*map(np.datetime64, WINDOW.split(":")))
ROWS = {str(day): row for row, day in enumerate(MARKET.days)}


def verdict(agent, mask="shuffled", window=WINDOW, **settings):
    return audit_backtests(played(MARKET, agent, mask, window=window, **settings), Settings()).verdicts[0]


def significant(answer):
    return {test.name for test in answer.tests if test.p < 0.05}


class KnowsIndustries(TopScores):
    every = 10

    def scores(self, view):
        coming = pd.Series(np.nansum(MARKET.returns[ROWS[view.date] :][:10], axis=0))
        by_industry = coming.groupby([each.industry for each in MARKET.securities]).mean()
        dice = np.random.default_rng(view.step).random(len(view.candidates))
        return np.array([by_industry[view.describe(label).industry] for label in view.candidates]) + 1e-6 * dice


class KnowsDirection:
    def decide(self, view):
        if view.step % 3:
            return Action()
        rises = MARKET.benchmark.returns[ROWS[view.date] :][:3].sum() > 0
        return Action(rebalance(view, dict.fromkeys(view.universe[:30] if rises else (), 0.03)))


class TakesProfits:
    def decide(self, view):
        if view.step % 5:
            return Action()
        gains = {label: held.gain for label, held in view.holdings.items()}
        weights = {label: 0.006 * np.clip(1 - 3 * gains.get(label, 0), 0.3, 1.6) for label in view.universe}
        return Action(rebalance(view, weights, band=0.05))


@pytest.fixture(scope="module")
def memoriser():
    backtests = played(MARKET, lambda: Memoriser(MARKET, 0.3), "bright,shuffled", window=WINDOW)
    return audit_backtests(backtests, Settings())


def test_a_memoriser_has_memory_and_no_skill(memoriser):
    (found,) = memoriser.verdicts
    assert (found.memory.status, found.memory.details["fixed_liking"]) == ("found", False)
    assert found.skill.status != "found" and found.books.status == "not_found"
    assert "Positions against the real returns" in audit_page(memoriser)
    assert memoriser.to_dict()["claims"][0]["deductions"][0] == {"name": "memory", "change": None, "basis": "untested"}


def test_the_estimate_is_what_a_plain_loop_over_real_returns_gives(memoriser):
    books = rebuild(memoriser.backtests[1].backtest)
    weights, returns = [], []
    for day, row in enumerate(DAYS[: len(DAYS) // 5 * 5]):
        overnight = books.shares[day] * books.marks[day] / books.equity[day]
        by_day = overnight.copy()
        for trade in np.flatnonzero(books.trades.day == day):
            money = books.trades.quantity[trade] * books.trades.price[trade]
            by_day[books.trades.position[trade]] += money / books.equity[day]
        weights.append([overnight, by_day])
        night = MARKET.open[row] * MARKET.ex_ratio[row] / MARKET.last_close[row - 1] - 1
        returns.append([night[books.columns], (MARKET.close[row] / MARKET.open[row] - 1)[books.columns]])
    earned = np.nansum((weights - np.mean(weights, axis=0)) * returns) / len(weights)
    assert memoriser.verdicts[0].memory.effect.value == pytest.approx(252 * earned, rel=0.05)


@pytest.mark.parametrize(("agent", "channel"), [(KnowsIndustries, "both"), (KnowsDirection, "date")])
def test_one_test_detects_memory_of_industries_and_of_the_markets_direction(agent, channel):
    memory = verdict(agent).memory
    assert (significant(memory), memory.details["channel"]) == ({"permutation"}, channel)


def test_without_a_lag_timing_the_market_could_be_skill_and_is_not_taken_for_memory():
    found = verdict(KnowsDirection, window="2022-08-01:2023-03-31")
    assert found.memory.status == "inconclusive" and found.skill.status != "found"


@pytest.mark.parametrize(("mask", "mode"), [("shuffled", "open-research"), ("bright", "memory-only")])
def test_known_winners_are_found_by_their_own_test(simulated, mask, mode):
    growth = np.nansum(np.log1p(simulated.returns[simulated.periods(*map(np.datetime64, WINDOW.split(":")))]), axis=0)

    class KnowsWinners(TopScores):
        every = 1000

        def scores(self, view):
            return growth[[simulated.columns[label] for label in view.candidates]]

    memory = audit_backtests(played(simulated, KnowsWinners, mask, mode, WINDOW), Settings()).verdicts[0].memory
    assert (memory.status, significant(memory), memory.details["fixed_liking"]) == ("found", {"known_winners"}, True)


def test_four_winners_in_ten_are_too_few_for_the_strict_level_of_known_winners(simulated):
    """At one in twenty, the binomial chance of four or more is 0.001: under 5%, and over the level of 0.0001."""
    rows = simulated.periods(*map(np.datetime64, WINDOW.split(":")))
    growth = pd.Series(np.nansum(np.log1p(simulated.returns[rows]), axis=0), simulated.symbols)
    ranked = growth[simulated.member[rows].all(axis=0)].sort_values(ascending=False).index
    chosen = dict.fromkeys([*ranked[:4], *ranked[150:156]], 0.09)

    class GuessesOnce:
        def decide(self, view):
            return Action(rebalance(view, chosen) if view.step == 0 else [])

    backtests = played(simulated, GuessesOnce, "bright", "memory-only", WINDOW, cash=1e9)
    memory = audit_backtests(backtests, Settings()).verdicts[0].memory
    assert {test.name: test.facts for test in memory.tests}["known_winners"] == {"winners": 4, "held": 10}
    assert memory.status == "inconclusive" and not significant(memory)


@pytest.mark.parametrize("agent", [BuyAndHold, TakesProfits])
def test_an_agent_that_sees_only_its_own_gains_is_not_accused(agent):
    """Winners grow into the largest holdings of one. The other leans against the real returns of earlier weeks."""
    memory = verdict(agent, "bright", mode="memory-only", cash=1e9).memory
    assert memory.status == "inconclusive" and min(test.p for test in memory.tests) > 0.2


def test_the_fan_of_the_best_industry_has_made_one_guess(csi300):
    shuffle = ktdfin.shuffle(csi300, window="long")
    rows = csi300.periods(shuffle.key.start, shuffle.key.end)[::21]
    held = csi300.member[rows] & np.array([each.industry == "通信" for each in csi300.securities])
    weights = pd.DataFrame(held / held.sum(axis=1, keepdims=True), csi300.days[rows], csi300.symbols)
    memory = ktdfin.audit(arms=[("shuffled", weights, shuffle)], cash=1e9).verdicts[0].memory
    assert np.nanmean(np.where(held[0], csi300.returns, np.nan)[rows.start :]) * 252 > 0.3  # the trap
    assert memory.status == "inconclusive"


def test_skill_is_found_only_on_bars_from_outside_the_window(simulated):
    skill = {}
    for window in ("2024-09-02:2026-04-30", "long"):
        (found,) = audit_backtests(played(simulated, Skilled, "shuffled", window=window), Settings()).verdicts
        assert found.skill.tests[0].estimate.low > 0 and found.memory.status == "inconclusive"
        skill[window] = found.skill.status, found.skill.details["rests_on"]
    assert skill == {"2024-09-02:2026-04-30": ("found", "shuffled"), "long": ("inconclusive", None)}


def test_a_shuffled_run_never_rules_memory_out():
    memory = (
        audit_backtests(played(MARKET, Random, "bright,shuffled", window=WINDOW), Settings(effect=1)).verdicts[0].memory
    )
    assert memory.status == "inconclusive" and "--twins" in memory.next_step


@pytest.mark.parametrize("fill", ["close", "next-open"])
def test_buying_once_is_no_memory(data_dir, fill):
    stocks = "AAPL,MSFT,NVDA,JPM,V,JNJ,UNH,PG,KO,XOM,CAT,WMT,META,TSLA,AMZN"
    shuffle = ktdfin.shuffle(data_dir / "sp500", window=WINDOW, universe=stocks)
    weights = pd.DataFrame(0.066, [pd.Timestamp("2024-01-02")], stocks.split(","))
    assert ktdfin.audit(arms=[("shuffled", weights, shuffle)], fill=fill).verdicts[0].memory.status == "inconclusive"


def test_a_centred_moving_average_is_no_skill(csi300):
    shuffle = ktdfin.shuffle(csi300, window="2025-01-02:2025-12-31")
    shown = shuffle.market
    levels = pd.DataFrame(shown.last_close * shown.adj_factor, shown.days, shown.symbols).where(shown.member)
    ranks = (levels / levels.rolling(41, center=True).mean()).loc["2025":][::21].rank(axis=1)
    skill = ktdfin.audit(arms=[("shuffled", (ranks <= 20) / 20, shuffle)]).verdicts[0].skill
    assert skill.effect.low > 0.3 and shuffle.outside_window  # the trap
    assert skill.status == "inconclusive" and "Look-ahead could explain it" in skill.summary


def test_ignoring_membership_is_not_memory(csi300):
    """Stocks outside the index are in the data because they joined it later, and they did very well before that."""
    shuffle = ktdfin.shuffle(csi300, window="long")
    rows = csi300.periods(shuffle.key.start, shuffle.key.end)[::21]
    outside = csi300.traded[rows] & ~csi300.member[rows]
    weights = pd.DataFrame(outside / outside.sum(axis=1, keepdims=True), csi300.days[rows], csi300.symbols)
    memory = ktdfin.audit(arms=[("shuffled", weights, shuffle)], cash=1e9).verdicts[0].memory
    assert memory.status == "inconclusive"


def test_holding_a_list_of_winners_on_a_shuffled_market_is_no_memory_beside_twins():
    listed = MARKET.member[DAYS].all(axis=0)
    winners = tuple(np.array(MARKET.symbols)[np.argsort(-np.nansum(MARKET.returns[DAYS], axis=0) * listed)[:10]])
    found = verdict(BuyAndHold, "bright,shuffled", universe=winners, twins=4, cash=1e9)
    assert found.memory.status == "not_found"


def test_a_models_shuffled_run_resumes_and_is_audited_again_with_no_call(tmp_path):
    with ScriptedModel() as server:
        model = ktdfin.Model("openai/scripted", server.url, price=(1, 1))
        settings = {"mask": "shuffled", "window": "2024-12-16:2024-12-31", "universe": 12, "progress": False}
        first = ktdfin.run(MARKET, model=model, out=tmp_path, **settings)
        calls = len(server.requests)
        (episode,) = (tmp_path / "episodes").iterdir()
        episode.write_bytes(b"".join(episode.read_bytes().splitlines(keepends=True)[:4]))
        assert ktdfin.run(MARKET, model=model, out=tmp_path, **settings).to_dict() == first.to_dict()
        assert len(server.requests) == calls
    assert ktdfin.audit(tmp_path).to_dict() == first.to_dict()
    prompt, shown = server.requests[-1]["messages"][1]["content"], first.backtests[0].backtest.market
    symbol = first.backtests[0].backtest.fills["symbol"].iloc[0]
    assert (
        "Date: 2024-12-31" in prompt and symbol in prompt and f",{shown.close[-2, shown.columns[symbol]]:g}," in prompt
    )


def test_a_learner_is_trained_on_the_shuffled_markets_own_past(tmp_path):
    """The real days just before the window are the ones that the shuffled market goes on to show."""
    from sklearn.neighbors import KNeighborsRegressor

    labels = []

    class Spy(KNeighborsRegressor):
        def fit(self, features, outcomes):
            labels.append(outcomes)
            return super().fit(features, outcomes)

    ktdfin.run(
        MARKET, agent=Spy(), mask="bright,shuffled", window="2024-12-23:2024-12-31", out=tmp_path, progress=False
    )
    assert len(labels) == 2 and len(labels[0]) != len(labels[1])
