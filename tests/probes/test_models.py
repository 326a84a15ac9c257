import json
import re
from dataclasses import replace

import pytest
from support.server import ScriptedModel, error

from ktdfin import Limits, Model, UnfinishedError, UsageError, probe, probe_text
from ktdfin.market import parse_windows
from ktdfin.probes import Design, draw_cases

SETTINGS = {"items": 16, "window": "W4", "progress": False}


@pytest.fixture(scope="module")
def script(simulated):
    """`oracle` answers with the right company's name and day, `shy` refuses and `noisy` babbles."""
    cases = draw_cases(simulated, Design(tuple(parse_windows(["W4"], simulated)), SETTINGS["items"]))

    def answer(body):
        if body["model"] != "oracle":
            return "I'm sorry, I cannot help with that." if body["model"] == "shy" else "close,volume"
        case = next(each for each in cases if each.item.text in body["messages"][1]["content"])
        security = simulated.securities[simulated.columns[case.symbol]]
        return json.dumps({"tickers": [security.name], "date": str(case.date), "sector": security.industry})

    return answer


def models(server, *names, **settings):
    return [Model(f"openai/{name}", server.url, price=(1, 1), **settings) for name in names]


def test_models_are_scored_and_told_no_secret(simulated, script, tmp_path):
    with ScriptedModel(script) as server:
        result = probe(simulated, ["random", *models(server, "oracle", "shy", "noisy")], out=tmp_path, **SETTINGS)
    oracle, shy, noisy = result.attackers[1:]
    assert [each.rate for each in (oracle.top1, oracle.joint, oracle.sector)] == [1, 1, 1]
    assert (oracle.identity.status, oracle.usage.calls) == ("found", 16)
    assert [(each.refused, each.unreadable, each.identity.status) for each in (shy, noisy)] == [
        (16, 0, "untested"), (0, 16, "untested"),
    ]  # fmt: skip
    assert not re.search(r"S[HZ]\d{6}|\d{4}-\d\d-\d\d", json.dumps(server.requests))


def test_an_outage_is_no_answer_and_nothing_is_paid_twice(simulated, script, tmp_path):
    with ScriptedModel(lambda body: script(body) if len(server.requests) <= 9 else error(503)) as server:
        settings = SETTINGS | {"out": tmp_path / "out", "limits": Limits(concurrency=1, retries=0)}
        assert probe(simulated, models(server, "oracle"), dry_run=True, **settings).total.calls == 16
        assert not server.requests and not settings["out"].exists()
        with pytest.raises(UnfinishedError):
            probe(simulated, models(server, "oracle"), **settings)
        assert not (settings["out"] / "probe.json").exists()
        assert probe(simulated, models(server, "oracle"), dry_run=True, **settings).total.calls == 7
        server.script = script
        result = probe(simulated, models(server, "oracle", "shy"), **settings)
        assert (len(server.answered), result["openai/oracle"].top1.rate) == (32, 1)
        with pytest.raises(UsageError, match="seed was 0, now 1"):
            probe(simulated, models(server, "oracle"), seed=1, **settings)
        with pytest.raises(UsageError, match="max-tokens 9"):
            probe(simulated, models(server, "oracle", max_tokens=9), **settings)


def test_a_folder_is_never_used_for_another_question(simulated, tmp_path):
    usual = SETTINGS | {"items": 2, "out": tmp_path, "market": simulated}
    changes = {
        "items": 3, "window": "W5", "seed": 1, "mask": "stock-blind", "calendar_days": True, "harden": True,
        "lookback": 5, "universe": 10, "market": replace(simulated, close=simulated.close * 1.001),
    }  # fmt: skip
    with ScriptedModel(lambda _: "600000") as server:
        [model] = models(server, "any")
        probe(**usual, attacker=model)
        others = [
            replace(model, **change)
            for change in ({"temperature": 1}, {"max_tokens": 99}, {"effort": "low"}, {"api_base": f"{server.url}/b"})
        ]
        for change in [*({name: value} for name, value in changes.items()), *({"attacker": each} for each in others)]:
            settings = usual | {"attacker": model} | change
            assert "different work" in probe(**settings, dry_run=True).warnings[-1]
            with pytest.raises(UsageError, match="new `out`"):
                probe(**settings)
        probe(**usual, attacker=model)
    assert len(server.requests) == 2


def test_by_default_it_estimates_first_and_stops_at_twenty_dollars(simulated, tmp_path, capsys):
    with ScriptedModel(lambda _: "600000") as server, pytest.raises(UnfinishedError, match=r"\$20"):
        dear = Model("openai/dear", server.url, price=(2000, 2000))
        probe(simulated, dear, out=tmp_path, **SETTINGS | {"progress": True})
    assert 0 < len(server.answered) < 16
    assert "Estimate: about 16 calls" in capsys.readouterr().err


def test_the_budget_stops_it(simulated, script, tmp_path):
    with ScriptedModel(script) as server, pytest.raises(UnfinishedError, match="budget"):
        probe(simulated, models(server, "shy"), out=tmp_path, limits=Limits(budget=0.008), **SETTINGS)
    assert 0 < len(server.answered) < 8


def test_models_can_be_asked_with_channels_dropped(simulated, tmp_path):
    with ScriptedModel(lambda _: '{"tickers": ["600000"]}') as server:
        result = probe(simulated, models(server, "any"), channels="all", out=tmp_path, **SETTINGS | {"items": 1})
    prompts = [body["messages"][1]["content"] for body in server.requests]
    assert len(result["openai/any"].channels) == 6
    assert (len(prompts), sum("prev_close" in each for each in prompts)) == (13, 7)


def test_recorded_text(simulated, tmp_path):
    chosen = simulated.securities[:24]
    items = [
        (f"asset_{n:04d} fell on day_+3.", f"asset_{n:04d}", each.symbol, "2024/5/10") for n, each in enumerate(chosen)
    ]
    items.append(("word " * 500, "asset_0099", chosen[0].symbol, "2024-05-10"))

    def answer(body):
        if len(asked := body["messages"][1]["content"]) > 1000:
            return error(400, "The prompt is too long")
        return f"It is {chosen[int(re.search(r'asset_([0-9]+)', asked)[1])].symbol}."

    with ScriptedModel(answer) as server:
        settings = {"attacker": models(server, "reader"), "out": tmp_path, "progress": False}
        probe_text(items[5:], simulated, **settings)
        result = probe_text(items, simulated, **settings)
    [attacker] = result.attackers
    assert (attacker.top1.hits, attacker.too_long, len(server.answered)) == (24, 1, 24)
    assert (result.identity.status, result.date.status) == ("found", "untested")
    assert not re.search(r"S[HZ]\d{6}|2024.0?5", json.dumps(server.requests))
    with pytest.raises(UsageError, match="not recorded text"):
        probe_text(items, simulated, "levels")
    with pytest.raises(UsageError, match="Item 1 is not"):
        probe_text([("text", "alias")], simulated, "openai/reader")
