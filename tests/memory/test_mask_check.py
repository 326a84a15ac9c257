"""Whether a probe shows that the mask held. The report says so, and no verdict rests on it."""

import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.commands import audit_json, command
from support.markets import played
from support.server import ScriptedModel

import ktdfin
from ktdfin.agents._reference import Skilled
from ktdfin.auditing import Settings
from ktdfin.auditing._analysis import analyse
from ktdfin.auditing._audit import judge
from ktdfin.market import parse_windows
from ktdfin.masking import prompts_name
from ktdfin.memory.studies import Studies
from ktdfin.probes import Design, draw_cases

WINDOW, ITEMS = "2024-01-02:2025-06-30", 150


@pytest.fixture(scope="module")
def arms(simulated):
    """A skilled agent, whose two arms are the same."""
    known = {"models": ("openai/m",), "prompts": prompts_name(simulated, False, False)}
    backtests = played(simulated, Skilled, "bright,blinded", window=WINDOW)
    return [analyse(replace(each, arm=replace(each.arm, **known)), Settings()) for each in backtests]


@pytest.fixture(scope="module")
def probe_with(simulated):
    """Makes a probe in which the attacker names the stocks in `knows`, and declines those in `declines`."""
    cases = draw_cases(simulated, Design(tuple(parse_windows([WINDOW], simulated)), ITEMS))
    truth = {case.item.text: case.symbol for case in cases}

    def probe(knows=(), declines=(), name="openai/m"):
        class Attacker:
            def guess(self, item):
                random, symbol = np.random.default_rng(zlib.crc32(item.text.encode())), truth[item.text]
                stocks = [symbol] if symbol in knows else list(random.choice(simulated.symbols, 5))
                return None if symbol in declines else ktdfin.Guess(stocks, random.choice(simulated.days))

        found = ktdfin.probe(simulated, Attacker(), items=ITEMS, window=WINDOW, channels="none").to_dict()
        found["attackers"][0]["name"] = name
        return found

    return probe


@pytest.fixture(scope="module")
def passed(probe_with):
    return probe_with()


def check(arms, probe):
    return judge("agent", arms, Settings(), Studies(probe=probe), None).memory.details["probe"]


def test_a_mask_that_held_neither_rules_out_memory_nor_shows_skill(arms, passed):
    verdict = judge("agent", arms, Settings(), Studies(probe=passed), None)
    assert verdict.memory.details["probe"]["holds"] and verdict.skill.effect.low > 0
    assert (verdict.memory.status, verdict.skill.status) == ("inconclusive", "inconclusive")


def test_a_models_own_replies_outweigh_a_probe(arms, passed):
    blinded = arms[1].backtest
    told = replace(blinded, arm=replace(blinded.arm, seen_through="It named the stock."))
    assert check([arms[0], replace(arms[1], backtest=told)], passed) == {
        "holds": False,
        "reason": "seen_through",
        "summary": "It named the stock.",
    }


def test_refusals_show_nothing(arms, probe_with, simulated):
    assert "refusal to guess shows nothing" in check(arms, probe_with(declines=simulated.symbols[::3]))["summary"]


def test_a_model_that_sees_through_the_mask_fails_it(arms, probe_with, simulated):
    assert "The mask failed" in check(arms, probe_with(knows=simulated.symbols))["summary"]


def test_knowing_only_a_few_stocks_that_earned_most_fails_the_mask(arms, passed):
    favourites = arms[1].extended.stocks["profit"].nlargest(12).index
    attacker = passed["attackers"][0]
    named = {symbol: {"items": 1, "named": 1} for symbol in favourites[:6]}
    probe = passed | {"attackers": [attacker | {"by_stock": attacker["by_stock"] | named}]}
    assert "named the stocks that earned most" in check(arms, probe)["summary"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda probe: {"attackers": [probe["attackers"][0] | {"name": "openai/weaker"}]}, "not among its attackers"),
        (lambda probe: {"attackers": [probe["attackers"][0] | {"kind": "built-in"}]}, "not among its attackers"),
        (lambda probe: {"source": probe["source"] | {"prompts": "hardened"}}, "not made on this arm"),
        (lambda probe: {"source": probe["source"] | {"end": "2024-02-01"}}, "not made on this arm"),
        (lambda probe: {"source": {}}, "not made on this arm"),
        (lambda probe: {"settings": {"mask": "stock-blind"}}, "not made on this arm"),
    ],
)
def test_a_probe_by_another_model_or_on_other_prompts_is_not_used(arms, passed, change, words):
    found = check(arms, passed | change(passed))
    assert words in found["summary"] and not found["holds"]


def test_a_stored_probe_is_matched_to_a_stored_run(simulated, tmp_path, capsys):
    def script(body):
        if "anonymised" not in body["messages"][0]["content"]:
            return json.dumps({"orders": [], "overall_reason": "There is no reason to trade today."})
        return "I cannot tell."

    window = "2024-09-09:2024-09-13"
    with ScriptedModel(script) as server:
        model = ktdfin.Model("openai/m", server.url, price=(1, 1))
        ktdfin.run(simulated, model=model, window=window, universe=5, twins=0, out=tmp_path / "run", progress=False)
        ktdfin.probe(simulated, model, window=window, items=25, out=tmp_path / "probe", progress=False)
    assert command("audit", tmp_path / "run", "--probe", tmp_path / "probe", "--out", tmp_path / "out") == 0
    assert "guessed at only 0%" in audit_json(tmp_path / "out")["verdicts"][0]["memory"]["probe"]["summary"]
    (tmp_path / "probe" / "probe.json").write_text('{"format": 1}', "utf-8")
    for folder, words in (("probe", "is not as `ktdfin probe` writes it"), ("run", "has no probe.json")):
        assert command("audit", tmp_path / "run", "--probe", tmp_path / folder, "--out", tmp_path / "out") == 2
        assert words in capsys.readouterr().err


@pytest.mark.parametrize("case", ["same-arms", "smaller-bets"])
def test_next_weeks_winners_in_both_arms_are_neither_cleared_nor_skilled(data_dir, case):
    folder = Path(__file__).parent / "arms" / case
    given = [(level, folder / f"{level}.csv") for level in ("bright", "blinded")]
    (verdict,) = ktdfin.audit(market=data_dir / "stockbench" / "djia20_daily.parquet", arms=given).verdicts
    assert (verdict.memory.status, verdict.skill.status) == ("inconclusive", "inconclusive")
    assert "ktdfin shuffle" in verdict.memory.next_step
