import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from support.markets import played, tiny_market

from ktdfin import Order, UsageError, run
from ktdfin.agents import MODES, Action, DecisionPoint, EpisodeState, ToolError, View, hardening_cost
from ktdfin.market import ALPHA9, parse_windows
from ktdfin.masking import Mask
from ktdfin.runner import Grid, Recorder, open_episode, play

WEEK = "2024-09-23:2024-10-09"
PRICES = ("open", "high", "low", "close")


class Nosy:
    """Reads everything there is, and trades in every way that could show a lot or a real price."""

    stateless = True

    def __init__(self):
        self.seen = []

    def decide(self, view):
        first, second, third, fourth = view.candidates[view.step :][:4]
        orders = [Order(label, "SELL", shares=37) for label in view.holdings]
        orders += [Order(first, "BUY", 0.0007), Order(second, "BUY", shares=150), Order(third, "BUY", 0.04)]
        orders += [Order(fourth, "BUY", shares=1e9), Order(fourth, "SELL", 0.0)] if view.step == 4 else []
        self.seen += [view.prompt(), view.holdings, view.last_orders, view.cash, view.equity, view.rules]
        self.seen += [view.candidates, view.portfolio_return, view.benchmark_return]
        if view.has_data:
            self.seen.append(view.table().to_numpy().tobytes())
        if view.mode == "open-research":
            drafts = [{"stock_id": first, "side": "BUY", "shares": 120}]
            self.seen += [view.history(field, 120).to_numpy().tobytes() for field in (*PRICES, "volume", "amount")]
            self.seen += [
                view.tool("get_market_context"),
                view.tool("screen_candidates", sort_by="prev_close"),
                view.tool("get_stock_snapshot", stock_id=first, lookback=60),
                view.tool("compare_candidates", stock_ids=[first, second]),
                view.tool("portfolio_state"),
                view.tool("risk_check", draft_orders=drafts),
            ]
        return Action(orders)


def seen(market, mode, harden=True, window=WEEK):
    grid, agent = Grid.parse(market, "blinded", mode, window, harden=harden), Nosy()
    asyncio.run(play(Recorder(open_episode(market, grid, grid.episodes()[0]), lambda _: None), agent))
    return agent.seen


def state_of(market, start, harden=True):
    return EpisodeState(Mask(market, "bright", range(start, len(market.times))), "open-research", harden=harden)


@pytest.fixture(scope="module")
def rescaled(simulated):
    price, size = np.exp(np.random.default_rng(0).uniform(-3, 3, (2, len(simulated.symbols))))
    prices = {name: getattr(simulated, name) * price for name in PRICES}
    return replace(simulated, **prices, volume=simulated.volume * size, amount=simulated.amount * size * price)


@pytest.mark.parametrize("mode", MODES)
def test_scaling_prices_volume_and_amount_changes_nothing_shown(simulated, rescaled, mode):
    assert seen(simulated, mode) == seen(rescaled, mode)
    assert seen(simulated, mode, harden=False) != seen(rescaled, mode, harden=False)


def test_later_bars_change_nothing_shown(simulated):
    later = (simulated.days > np.datetime64("2024-09-25"))[:, None]
    shock = np.where(later, np.random.default_rng(1).uniform(0.5, 2, simulated.close.shape), 1)
    shocked = replace(simulated, **{name: getattr(simulated, name) * shock for name in (*PRICES, "volume", "amount")})
    window = "2024-09-23:2024-09-26"
    assert seen(simulated, "open-research", window=window) == seen(shocked, "open-research", window=window)


def test_ticks_in_returns_do_not_give_the_level_back():
    levels = np.linspace(2.5, 12, 40)
    paths = np.exp(np.random.default_rng(2).normal(0, 0.015, (len(levels), 122, 2)).cumsum(axis=1))
    bars = np.round(levels[:, None, None] * paths / paths[:, -2:-1, 1:], 2)
    market = tiny_market({f"SH{600000 + at}": list(map(tuple, each)) for at, each in enumerate(bars)})
    tried = np.arange(200, 1300) / 100

    def recovered(harden):
        """How many last closes are found as the level at which all the relative prices are whole ticks."""
        view = View(state_of(market, 121, harden), 121)
        shown = np.vstack([view.history(field, 120, market.symbols) for field in ("open", "close")])
        fit = [np.abs(np.exp(2j * np.pi * 100 * np.outer(tried, each / each[-1])).mean(axis=1)) for each in shown.T]
        return np.sum(np.abs(tried[np.argmax(fit, axis=1)] / market.close[120] - 1) < 0.01)

    assert recovered(False) == 40
    assert recovered(True) <= 2


def test_the_true_move_decides_a_limit():
    # Noise would put about half of these on the other side of 9.5%.
    bars = {f"SH{600000 + at}": [(100, 100), (109.51 if at % 2 else 109.49, 109)] for at in range(20)}
    state = state_of(tiny_market(bars), 1)
    results = DecisionPoint(state, 1).submit([Order(symbol, "BUY", 0.04) for symbol in bars])
    for outcomes in (state.last_outcomes, [outcome for _, outcome in results]):
        assert [outcome.note for outcome in outcomes] == ["", "limit_up"] * 10


def test_the_true_account_follows_in_real_lots_through_a_split():
    market = tiny_market({"SH600000": [(30, 30), (30, 30), (15, 15), (15, 15)]}, {"SH600000": [1, 1, 2, 2]})
    state = state_of(market, 1)
    [(_, bought)] = DecisionPoint(state, 1).submit([Order("SH600000", "BUY", shares=1000)])
    # A thousand shares at 100 are a tenth of the account: 3,333 real shares, or 33 lots.
    assert (bought.quantity, bought.price) == (3300, 30)
    DecisionPoint(state, 2).submit([])
    holding = View(state, 3).holdings["SH600000"]
    assert (holding.shares, holding.price) == (1000, pytest.approx(100, abs=0.7))
    [(_, sold)] = DecisionPoint(state, 3).submit([Order("SH600000", "SELL", shares=1000)])
    assert (sold.quantity, sold.price, state.exchange.shares) == (-6600, 15, {})


def test_a_later_listing_starts_at_100():
    market = tiny_market({"SH600000": [(5, 5)] * 4, "SH600001": [None, None, (700, 770), (770, 770)]})
    view = View(state_of(market, 1), 3)
    assert view.metric("open", ["SH600001"]) == view.metric("volume", ["SH600001"]) == 100
    assert view.metric("close", ["SH600001"]) == pytest.approx(110, abs=0.7)


def test_illiquidity_is_withheld(simulated):
    view = View(state_of(simulated, 600), 600)
    assert np.isnan(view.metric("ILLIQ")).all()
    assert "ILLIQ" not in view.tool("get_stock_snapshot", stock_id=view.universe[0])
    with pytest.raises(ToolError, match="withheld"):
        view.tool("screen_candidates", sort_by="ILLIQ")


def test_a_hardened_run_is_audited_at_true_prices(simulated, tmp_path):
    settings = {"agent": "momentum", "mask": "blinded", "window": WEEK, "out": tmp_path, "progress": False}
    result = run(simulated, harden=True, **settings)
    backtest = result.backtests[0].backtest
    rows = np.searchsorted(simulated.times, backtest.fills["time"].to_numpy())
    columns = [simulated.columns[symbol] for symbol in backtest.fills["symbol"]]
    assert len(rows) >= 15
    assert (backtest.fills["price"] == simulated.open[rows, columns]).all()
    assert result.verdicts[0].books.status == "not_found"
    assert any("of its picks" in note for note in backtest.assumptions)
    assert json.loads((tmp_path / "run.json").read_bytes())["grid"]["harden"] is True
    with pytest.raises(UsageError, match="harden was True, now False"):
        run(simulated, **settings)


def test_stored_orders_replay(simulated):
    grid, whole = Grid.parse(simulated, "blinded", "memory-only", WEEK, harden=True), []
    episode = grid.episodes()[0]
    asyncio.run(play(Recorder(open_episode(simulated, grid, episode), whole.append), Nosy()))
    resumed = whole[:4]
    asyncio.run(play(Recorder(open_episode(simulated, grid, episode), resumed.append, whole[:4]), Nosy()))
    assert resumed == whole


def test_fixed_weights_earn_what_they_earn_unhardened(simulated):
    class Once:
        def decide(self, view):
            return [] if view.step else [Order(label, "BUY", 0.09) for label in view.universe[:10]]

    plain, hard = (played(simulated, Once, harden=harden)[0].valuations["equity"] for harden in (False, True))
    assert np.allclose(plain, hard, rtol=2e-3)
    assert np.ptp(plain) > 20_000


def test_real_factor_ranks_survive(csi300):
    windows = parse_windows(["W8"], csi300)
    cost, periods = hardening_cost(csi300, windows), csi300.periods(windows[0].start, windows[0].end)
    assert set(cost.rank_correlations) == set(ALPHA9) - {"ILLIQ"}
    assert 0.99 < min(cost.rank_correlations.values()) < 1
    assert 0.8 < cost.picks_kept < 1
    states = [state_of(csi300, periods.start, harden) for harden in (False, True)]
    daily = [spearmanr(*(View(s, at).metric("SKEW") for s in states), nan_policy="omit")[0] for at in periods[::5]]
    assert cost.rank_correlations["SKEW"] == pytest.approx(np.mean(daily))
