"""When selection may be called skill. The simulator's planted signal gives an edge that is known to be real."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.commands import audit_json, command
from support.markets import played

import ktdfin
from ktdfin.agents import load_agent
from ktdfin.auditing import Answer, Settings
from ktdfin.auditing._analysis import analyse
from ktdfin.auditing.skill import judge_skill


def episode(market, agent, window="2024-01-02:2025-12-31"):
    [backtest] = played(market, load_agent(agent, market, 300).make, window=window)
    return analyse(replace(backtest, model_free=False), Settings())


@pytest.fixture(scope="module")
def skilled(simulated):
    return episode(simulated, "skilled")


@pytest.fixture(scope="module")
def momentum(simulated):
    return episode(simulated, "momentum")


def arm(examined, **fields):
    return replace(examined, backtest=replace(examined.backtest, arm=replace(examined.backtest.arm, **fields)))


def memory_answer(status):
    return Answer(status, "", None, facts={"model_remembers": False})


def status(*examined, memory="untested", lookahead="not_found", **settings):
    return judge_skill(examined, memory_answer(memory), Answer(lookahead, "", None), Settings(**settings)).status


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, "inconclusive"),
        ({"model_free": True}, "found"),
        ({"live": True}, "found"),
        ({"cutoff": np.datetime64("2023-12-31")}, "found"),
        ({"cutoff": np.datetime64("2024-06-30")}, "inconclusive"),
        ({"memory": "not_found"}, "inconclusive"),
        ({"memory": "inconclusive"}, "inconclusive"),
        ({"memory": "found", "cutoff": np.datetime64("2023-12-31")}, "inconclusive"),
        ({"model_free": True, "lookahead": "found"}, "inconclusive"),
        ({"model_free": True, "lookahead": "inconclusive"}, "inconclusive"),
        ({"model_free": True, "lookahead": "untested"}, "inconclusive"),
    ],
)
def test_an_edge_is_no_skill_while_memory_or_look_ahead_could_explain_it(skilled, known, expected):
    assert status(skilled, **known) == expected


def test_the_blinded_arm_decides(skilled, momentum):
    assert status(skilled, arm(momentum, mask="blinded"), memory="found") == "not_found"
    assert status(momentum, arm(skilled, mask="blinded"), model_free=True) == "found"
    assert status(momentum, arm(skilled, mask="blinded"), memory="not_found") == "inconclusive"


def test_memory_only_is_never_skill(skilled):
    assert status(arm(skilled, mask="blinded", mode="memory-only"), memory="not_found") == "untested"


def test_both_factor_sets_must_agree(skilled, momentum):
    assert status(replace(skilled, extended=momentum.extended), model_free=True) == "inconclusive"


def test_not_found_needs_the_effect_ruled_out(simulated, momentum):
    assert status(momentum) == "not_found"
    assert status(momentum, effect=0.001) == "inconclusive"
    assert status(episode(simulated, "momentum", "2024-01-02:2024-01-09")) == "inconclusive"


@pytest.fixture(scope="module")
def hindsight(csi300):
    """Ten at random each month from the 30 stocks most traded at the window's end, and that list."""
    listed = np.array(csi300.symbols)[np.argsort(-np.nansum(csi300.amount[-60:], axis=0))[:30]]
    months = pd.date_range("2024-01-01", "2026-04-01", freq="MS")
    picks = np.random.default_rng(0).permuted(np.tile([0.1] * 10 + [0.0] * 20, (len(months), 1)), axis=1)
    return ktdfin.read_backtest(pd.DataFrame(picks, months, listed), csi300, cash=1e8), listed


@pytest.mark.parametrize("universe", [None, "list", "members"])
def test_a_list_made_with_hindsight_is_no_skill(hindsight, universe):
    """Claiming the members does not help, since it bought stocks before they joined."""
    backtest, listed = hindsight
    analyses = ktdfin.audit(backtest, universe=listed if universe == "list" else universe).backtests
    skill = judge_skill(analyses, memory_answer("not_found"), Answer("not_found", "", None), Settings(model_free=True))
    assert skill.tests[0].estimate.low > 0 and skill.tests[1].estimate.low > 0  # the trap
    assert skill.status == "inconclusive" and "own list" in skill.summary


def test_token_holdings_do_not_dilute_a_list_of_winners(simulated):
    gains = np.nansum(simulated.returns[-500:], axis=0) * simulated.member[-500:].all(axis=0)
    ranked = np.array(simulated.symbols)[np.argsort(-gains)]
    months = pd.DatetimeIndex(simulated.days[-500::21])
    weights = pd.DataFrame([[0.045] * 20 + [0.0001] * 200] * len(months), months, ranked[:220])
    result = ktdfin.audit(weights, simulated, cash=1e9)
    assert result.verdicts[0].skill.tests[1].estimate.low > 0
    assert status(*result.backtests, model_free=True) == "inconclusive"


def test_skill_also_beats_the_stocks_that_were_traded(skilled):
    imported = analyse(replace(skilled.backtest, universe=None), Settings())
    answer = judge_skill(
        [imported], memory_answer("untested"), Answer("not_found", "", None), Settings(model_free=True)
    )
    assert (answer.status, answer.tests[2].name) == ("found", "own_list")


def test_a_nav_shows_skill_only_with_its_universe(skilled, simulated):
    nav = skilled.curves["equity"].rename("nav").reset_index()
    for universe, expected in ((None, "inconclusive"), ("members", "found")):
        result = ktdfin.audit(nav, simulated, model_free=True, universe=universe)
        assert status(*result.backtests, model_free=True) == expected
        assert "Look-ahead could explain it" in result.verdicts[0].skill.summary


@pytest.mark.parametrize("text", ["{0}\n{1}\n", "代码,名称\r\n{0},a\r\n{1},b\r\n", "\ufeffticker\n{0}\n\n{1}"])
def test_a_universe_as_people_save_it(simulated, tmp_path, text):
    first, second, third = simulated.symbols[:3]
    (tmp_path / "list.csv").write_text(text.format(first[2:], f"{second[2:]}.{second[:2]}"), "utf-8")
    weights = pd.DataFrame(0.3, pd.to_datetime(["2025-01-02", "2025-01-31"]), [first, second, third])
    result = ktdfin.audit(weights.iloc[:, :1], simulated, universe=tmp_path / "list.csv")
    assert result.backtests[0].backtest.universe == (first, second)
    with pytest.raises(ktdfin.UsageError, match=f"trades {third}, which `universe` lacks"):
        ktdfin.audit(weights, simulated, universe=tmp_path / "list.csv")


def test_the_best_of_many_must_be_that_much_better(skilled, tmp_path):
    alone = ktdfin.audit(skilled.backtest, model_free=True).verdicts[0].skill
    too_many = int(0.025 / max(test.p for test in alone.tests)) + 1
    for tried, expected in ((too_many - 1, "found"), (too_many, "inconclusive")):
        assert ktdfin.audit(skilled.backtest, model_free=True, tried=tried).verdicts[0].skill.status == expected


def test_agents_that_are_audited_together_count_as_tried(simulated, tmp_path, capsys):
    paths = [tmp_path / f"{at}.csv" for at in range(2)]
    for at, path in enumerate(paths):
        pd.DataFrame({"date": ["2025-01-02", "2025-03-03"], "symbol": simulated.symbols[at], "weight": 0.5}).to_csv(
            path
        )
    assert command("audit", *paths, "--market", "simulated", "--out", tmp_path / "out") == 0
    assert [each["skill"]["tried"] for each in audit_json(tmp_path / "out")["verdicts"]] == [2, 2]
    assert command("audit", *paths, "--market", "simulated", "--tried", 1, "--out", tmp_path / "out") == 2
    assert "these 2 included" in capsys.readouterr().err
