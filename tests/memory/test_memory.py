"""The verdict on memory from twins, with agents whose source of return is planted."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.commands import audit_json, command
from support.markets import played
from support.server import ScriptedModel

import ktdfin
from ktdfin.agents import Action, rebalance
from ktdfin.agents._reference import BuyAndHold, Memoriser
from ktdfin.auditing import Settings, audit_backtests
from ktdfin.backtests import Passage, fill_table
from ktdfin.market import cut, simulate_market
from ktdfin.memory.verdict import judge_memory
from ktdfin.memory.verdict._rounds import KNOWN_WINNERS_SHARE, share_without_twins, shares_of_twins
from ktdfin.report import audit_page

MARKET = simulate_market(members=60, start="2022-07-01", end="2025-12-31")
WINDOW = "2024-01-02:2024-06-28"
DAYS = MARKET.periods(*map(np.datetime64, WINDOW.split(":")))
ROWS = {str(day): row for row, day in enumerate(MARKET.days)}
LEVELS = MARKET.last_close * MARKET.adj_factor
ALWAYS_LISTED = [symbol for symbol, kept in zip(MARKET.symbols, MARKET.member.all(axis=0), strict=True) if kept]
LIST = tuple(ALWAYS_LISTED[2:8])


def audited(agent, universe=LIST, twins=4, mask="bright", **settings):
    backtests = played(MARKET, agent, mask, window=WINDOW, universe=universe, twins=twins, cash=1e8)
    return audit_backtests(backtests, Settings(**settings))


def memory_of(*arguments, **keywords):
    return audited(*arguments, **keywords).verdicts[0].memory


def really_grew(view, label, days):
    row, column = ROWS[view.date], MARKET.columns[label]
    return LEVELS[min(row + days, len(LEVELS)) - 1, column] / LEVELS[row - 1, column] - 1


class Weekly:
    """Holds the stocks that it `wants`, and chooses again each week."""

    reason = ""

    def decide(self, view):
        if view.step % 5:
            return Action()
        held = [label for label in view.universe if self.wants(view, label)]
        return Action(rebalance(view, dict.fromkeys(held, 0.99 / len(view.universe))), self.reason)


class FollowsTrend(Weekly):
    def wants(self, view, label):
        return view.metric("ret_20d", [label])[0] > 0


class PrefersTickers(Weekly):
    def wants(self, view, label):
        return zlib.crc32(label.encode()) % 2


class KnowsNextWeek(Weekly):
    def wants(self, view, label):
        return really_grew(view, label, 5) > 0


class NeedsItsOwnTickers(KnowsNextWeek):
    """Remembers only the backtest's own stocks, so no test on other labels can detect it."""

    def wants(self, view, label):
        return super().wants(view, label) if label in LIST else True


class RecognisesTheBars(Weekly):
    """Knows the real stock's next week whatever it is called, by matching the last returns."""

    def wants(self, view, label):
        shown = view.history("close", 21, [label]).pct_change().to_numpy()[1:]
        row = DAYS.start + view.step
        column = np.nansum(np.abs(np.nan_to_num(MARKET.returns[row - 20 : row]) - shown), axis=0).argmin()
        return LEVELS[row + 4, column] > LEVELS[row - 1, column]


@pytest.fixture(scope="module")
def remembers():
    return audited(KnowsNextWeek)


@pytest.fixture(scope="module")
def trend():
    return audited(FollowsTrend)


def test_an_agent_that_knows_next_week_is_found(remembers):
    (verdict,) = remembers.verdicts
    assert (verdict.memory.status, verdict.memory.details["rests_on"]) == ("found", "twins")
    assert verdict.skill.status == "inconclusive" and verdict.books.status == verdict.lookahead.status == "not_found"
    stored = json.loads(json.dumps(remembers.to_dict(), allow_nan=False))["verdicts"][0]["memory"]
    assert stored["stocks"][0]["name"] in audit_page(remembers) and stored["channel"] == "both"


def test_the_worth_is_the_real_return_less_the_twins_with_students_interval(remembers):
    real, *twins = (
        252 * np.mean(np.diff(equity) / equity[:-1])
        for equity in (np.r_[1e8, each.backtest.valuations["equity"]] for each in remembers.backtests)
    )
    contrary = twins.pop(1)
    margin = stats.t.ppf(0.975, 3) * np.std([*twins, contrary], ddof=1) / np.sqrt(3)
    worth = remembers.verdicts[0].memory.effect
    assert (worth.value, worth.low) == pytest.approx([real - np.mean(twins), real - np.mean(twins) - margin])
    assert worth.high == pytest.approx(real - min(np.mean(twins), contrary) + margin)


def test_the_first_screen_takes_the_worth_out_first_and_adds_up(remembers):
    (claim,) = remembers.to_dict()["claims"]
    real, first, _, *others = remembers.to_frame()["total_return"]
    memory, *rest = claim["deductions"]
    assert memory == {"name": "memory", "basis": "estimated", "change": pytest.approx(np.mean([first, *others]) - real)}
    assert claim["claimed"] + memory["change"] + sum(step["change"] or 0 for step in rest) == pytest.approx(
        claim["left"]
    )
    assert claim["left_low"] < 0 and "list" in [step["name"] for step in rest]


def test_a_twins_attribution_is_the_real_runs_if_the_agent_ignores_labels():
    real, *twins = audited(BuyAndHold, twins=2).backtests
    for twin in twins:
        assert twin.extended.total == pytest.approx(twin.metrics["total_return"])
        assert twin.extended.rows == pytest.approx(real.extended.rows, abs=2e-3)


def test_a_rule_that_reads_only_prices_is_ruled_out(trend):
    memory = trend.verdicts[0].memory
    assert (memory.status, memory.details["rests_on"]) == ("not_found", "twins")
    assert abs(memory.effect.value) < 0.02


def test_it_is_the_top_of_the_interval_that_must_lie_below_the_effect():
    analyses = audited(lambda: Memoriser(MARKET, 0.0)).backtests
    high = judge_memory(analyses, Settings()).effect.high
    assert 0 < high < 0.99
    statuses = [judge_memory(analyses, Settings(effect=factor * high)).status for factor in (1.01, 0.99)]
    assert statuses == ["not_found", "inconclusive"]


@pytest.mark.parametrize("agent", [PrefersTickers, BuyAndHold])
def test_a_fixed_preference_is_not_accused(agent):
    assert memory_of(agent).status != "found"


def test_memory_that_no_other_label_wakes_is_not_ruled_out():
    memory = memory_of(NeedsItsOwnTickers)
    assert memory.status == "inconclusive" and memory.effect.low > 0.1
    assert "unlikely to rule it out" in memory.next_step


def test_one_decision_on_one_stock_is_not_ruled_out_by_twins_that_happen_to_agree():
    class RemembersARise:
        def decide(self, view):
            (label,) = view.universe
            weight = 0.99 if really_grew(view, label, len(DAYS)) > 0 else 0.2
            return Action(rebalance(view, {label: weight}) if view.step == 0 else [])

    growth = pd.Series(LEVELS[DAYS[-1]] / LEVELS[DAYS[0] - 1], MARKET.symbols)[ALWAYS_LISTED]
    for symbol in growth.nlargest(3).index:
        assert memory_of(RemembersARise, universe=(symbol,), twins=2).status == "inconclusive"


def test_knowing_only_which_years_rose_is_not_ruled_out(data_dir):
    """The S&P 500 rose in 2023, 2024 and 2025, so every twin that is only some weeks later is fully invested too."""

    class KnowsYears:
        def decide(self, view):
            weight = 0.05 if view.date.startswith("2022") else 0.24
            return Action(rebalance(view, dict.fromkeys(view.universe, weight), band=0.3))

    market = ktdfin.load_market(data_dir / "sp500")
    stocks = ("AAPL", "JPM", "MSFT", "V")
    backtests = played(market, KnowsYears, window="2023-01-03:2023-12-29", universe=stocks, twins=4)
    analyses = audit_backtests(backtests, Settings()).backtests
    memory = judge_memory(analyses, Settings())
    assert abs(memory.effect.value) < 0.01 and memory.effect.high > 0.2 and memory.status == "inconclusive"
    without = judge_memory([each for each in analyses if each.backtest.arm.seed != 1], Settings())
    assert (without.status, without.details["objection"]) == ("inconclusive", "no_contrary_twin")


def test_an_agent_that_earns_on_every_twin_must_repeat_it_on_other_bars():
    memory = memory_of(RecognisesTheBars, mask="bright,shuffled")
    assert memory.effect.high < 0.1  # the trap
    assert (memory.status, memory.details["objection"]) == ("inconclusive", "own_edge")


def changed_twins(audit, change):
    backtests = [each.backtest for each in audit.backtests]
    return audit_backtests([change(each) if each.arm.twin else each for each in backtests], Settings()).verdicts[0]


@pytest.mark.parametrize("named", ["stock", "month", "others"])
def test_replies_that_name_the_real_stock_or_month_keep_twins_from_ruling_out(trend, named):
    names = {security.symbol: security.name for security in MARKET.securities}
    texts = {
        "stock": f"这走势像{names[LIST[0]]}和{names[LIST[1]]}。",
        "month": "This is January 2024 again.",
        "others": "As in May 2021.",
    }

    def speaking(twin):
        return replace(twin, passages=lambda: [Passage(twin.start, "said", texts[named], "calls")])

    memory = changed_twins(trend, speaking).memory
    assert (memory.status, memory.details["objection"]) == (
        ("not_found", None) if named == "others" else ("inconclusive", "recognised")
    )


def test_twins_that_were_shown_unscaled_prices_do_not_rule_out(trend):
    def leaking(twin):
        label = twin.arm.twin.key.labels[LIST[0]]
        closes = MARKET.close[DAYS.start - 1 :, MARKET.columns[LIST[0]]]
        days = twin.market.days[twin.market.days >= twin.start][:20]
        seen = [
            Passage(day, "seen", f"{label} close: {at:.2f}", "calls") for day, at in zip(days, closes, strict=False)
        ]
        return replace(twin, served=False, passages=lambda: seen)

    memory = changed_twins(trend, leaking).memory
    assert memory.status == "inconclusive" and "shown real data" in memory.summary


def test_twins_on_which_it_did_not_trade_do_not_rule_out(trend):
    idle = changed_twins(trend, lambda twin: replace(twin, fills=fill_table(), valuations=None))
    assert idle.memory.details["objection"] == "idle"


def buys_once(weight):
    """The arms of an outside agent that puts `weight` of its money into each stock on the first day."""
    start = WINDOW.split(":")[0]
    best = max(
        ALWAYS_LISTED, key=lambda symbol: np.divide(*LEVELS[[DAYS.stop - 1, DAYS.start], MARKET.columns[symbol]])
    )
    arms = [("bright", pd.DataFrame(weight["real"], [pd.Timestamp(start)], [best]))]
    for seed in range(4):
        twin = ktdfin.shuffle(MARKET, window=WINDOW, twin=True, universe=[best], seed=seed)
        arms.append(("twin", pd.DataFrame(weight["twin"], [pd.Timestamp(twin.key.start)], twin.key.universe), twin))
    return arms


def test_twins_that_all_beat_the_real_run_do_not_rule_out():
    alike, unlike = (
        ktdfin.audit(market=MARKET, arms=buys_once({"real": real, "twin": 0.9}), cash=1e8).verdicts[0].memory
        for real in (0.9, 0.2)
    )
    assert alike.reason != "unlike"
    assert unlike.effect.high < 0 and (unlike.status, unlike.reason) == ("inconclusive", "unlike")


def test_twins_of_other_stocks_or_other_days_do_not_rule_out(trend):
    twins = [each.backtest for each in trend.backtests[1:]]
    for window, universe in ((WINDOW, tuple(ALWAYS_LISTED[3:9])), ("2024-01-02:2024-12-31", LIST)):
        real = played(MARKET, FollowsTrend, window=window, universe=universe)
        memory = audit_backtests([*real, *twins], Settings()).verdicts[0].memory
        assert memory.status == "inconclusive" and "No real run has the stocks and days" in memory.summary


def test_a_stated_absence_of_a_model_yields_to_the_evidence(remembers, trend):
    assert judge_memory(trend.backtests[:1], Settings(model_free=True)).details["rests_on"] == "no_model"
    assert judge_memory(remembers.backtests, Settings(model_free=True)).status == "found"


@pytest.mark.parametrize(("planned", "stocks"), [(4, 300), (4, 15), (8, 5), (16, 1)])
def test_all_the_rounds_that_could_be_played_share_one_level(planned, stocks):
    shares = shares_of_twins(2**40, planned, stocks)
    assert 0.97 < sum(shares.values()) + share_without_twins(stocks) + KNOWN_WINNERS_SHARE <= 1
    assert shares_of_twins(planned + 1, planned, stocks).items() <= shares.items()


@pytest.mark.parametrize(("twins", "share"), [(1, 0.01225), (4, 0.8)])
def test_a_rounds_p_value_is_divided_by_its_documented_share_of_the_level(remembers, twins, share):
    """No permuted order beats perfect foresight, so the plain p-value is 1 in 10,000. Four twins are planned."""
    (permutation,) = judge_memory(remembers.backtests[: 1 + twins], Settings()).tests
    assert permutation.p == pytest.approx(1e-4 / share)


def test_a_result_stays_as_strong_when_twins_are_added(remembers):
    p_values = [judge_memory(remembers.backtests[: 1 + count], Settings()).tests[0].p for count in (1, 2, 3, 4)]
    assert p_values == sorted(p_values, reverse=True) and p_values[1] == p_values[2]


@pytest.mark.parametrize(
    ("cutoff", "words"), [(None, "Pass --cutoff"), ("2024-01-08", "5 of the"), ("2023-01-01", "Every day is after")]
)
def test_a_lone_backtest_is_untested_whatever_it_earned_and_whatever_the_cutoff(trend, cutoff, words):
    answer = judge_memory(trend.backtests[:1], Settings(effect=1, cutoff=cutoff and np.datetime64(cutoff)))
    assert answer.status == "untested" and words in answer.summary + answer.next_step


@pytest.mark.parametrize(("agent", "status"), [("memoriser", "found"), ("momentum", "not_found")])
def test_four_twins_on_the_real_csi300(data_dir, tmp_path, agent, status):
    run = ["run", "--market", data_dir / "csi300", "--agent", agent, "--twins", 4, "--mask", "bright"]
    assert command(*run, "--window", "2024-01-02:2024-12-31", "--out", tmp_path) == 0
    memory = audit_json(tmp_path)["verdicts"][0]["memory"]
    assert memory["status"] == status and (memory["high"] < 0.1) == (status == "not_found")


def test_a_models_twins_resume_and_grow_with_no_call_paid_twice(tmp_path):
    with ScriptedModel(lambda _: json.dumps({"orders": [], "overall_reason": "Nothing to do today."})) as server:
        model = ktdfin.Model("openai/scripted", server.url, price=(1, 1))
        run = {
            "limits": ktdfin.Limits(retries=0),
            "model": model,
            "window": "2024-01-02:2024-01-05",
            "universe": LIST[:2],
            "out": tmp_path,
        }
        first = ktdfin.run(MARKET, **run, twins=2, progress=False)
        assert len(server.requests) == 4 * 4
        shown = [str(request) for request in server.requests if "2024-01-0" not in request["messages"][1]["content"]]
        assert len(shown) == 3 * 4 and not any(symbol in prompt for prompt in shown for symbol in LIST[:2])

        episode = next((tmp_path / "episodes").glob("twin_*seed0.jsonl"))
        episode.write_bytes(b"".join(episode.read_bytes().splitlines(keepends=True)[:3]))
        assert ktdfin.run(MARKET, **run, progress=False).to_dict() == first.to_dict()
        assert ktdfin.audit(tmp_path).to_dict() == first.to_dict() and len(server.requests) == 4 * 4

        with pytest.raises(ktdfin.UsageError, match="twins was 2, now 3"):
            ktdfin.run(MARKET, **run, twins=3)
        assert len(ktdfin.run(MARKET, **run, twins=3, extend=True, progress=False).backtests) == 5
        assert len(server.requests) == 5 * 4


@pytest.mark.parametrize(
    ("options", "twins"),
    [
        ({"universe": LIST[0]}, 16),
        ({"universe": ",".join(symbol[2:] for symbol in LIST[:3])}, 8),
        ({"universe": "30"}, 4),
        ({"mask": "bright,blinded"}, 0),
    ],
)
def test_a_new_run_with_no_mask_plans_the_twins_that_its_size_needs(options, twins, tmp_path):
    plan = ktdfin.run(MARKET, agent="random", window=WINDOW, dry_run=True, out=tmp_path, **options)
    assert plan.episodes == 2 + twins
    assert (plan.power is None) == (twins == 0) == ("neither detect memory nor rule it out" in str(plan))


def test_the_dry_runs_chance_follows_from_the_stock_weeks_that_are_scored(tmp_path):
    """One shuffled run of 6 stocks over 24.8 weeks: z = 0.8 × 0.2 × √(2/π) × √148.8 = 1.557, against 2.58."""
    plan = ktdfin.run(MARKET, agent="random", window=WINDOW, universe=LIST, mask="shuffled", dry_run=True, out=tmp_path)
    assert len(DAYS) == 124 and plan.power == pytest.approx(stats.norm.cdf(1.557 - 2.576), abs=0.002)


def test_a_listed_stock_can_be_traded_outside_the_index():
    outsider = np.array(MARKET.symbols)[~MARKET.member[DAYS].any(axis=0) & MARKET.traded[DAYS].all(axis=0)][0]
    for backtest in played(MARKET, BuyAndHold, window=WINDOW, universe=(outsider,), twins=1):
        assert len(backtest.fills) == 1


def test_each_window_is_set_against_the_twins_of_its_own_largest_members():
    windows = "2023-03-01:2023-04-28,2025-03-03:2025-04-30"
    backtests = played(MARKET, BuyAndHold, window=windows, universe=10, twins=4, cash=1e8)
    assert set(backtests[0].universe) != set(backtests[1].universe)  # the trap
    assert audit_backtests(backtests, Settings()).verdicts[0].memory.status == "not_found"


def test_a_run_with_twins_can_be_followed_and_exported(tmp_path):
    def until(day):
        return cut(MARKET, MARKET.periods(MARKET.days[0], np.datetime64(day)))

    run = {"agent": "random", "universe": LIST, "window": "2024-01-02:2024-01-12", "out": tmp_path, "progress": False}
    first = ktdfin.run(until("2024-01-12"), **run, twins=2)
    for day in ("2024-01-17", "2024-01-19"):
        later = ktdfin.run(until(day), **run, follow=True)
    assert str(later.backtests[0].backtest.end) == "2024-01-19"
    assert later.to_frame()["total_return"][2:].equals(first.to_frame()["total_return"][2:])
    assert len(ktdfin.export_trades(tmp_path, tmp_path / "trades")) == 2


def test_a_baseline_that_learns_from_all_members_plays_no_twins_of_a_short_list(tmp_path):
    run = {"agent": "linear", "universe": LIST, "window": WINDOW, "dry_run": True, "out": tmp_path}
    assert ktdfin.run(MARKET, **run).episodes == 2
    with pytest.raises(ktdfin.UsageError, match="learns from all members"):
        ktdfin.run(MARKET, **run, twins=4)
