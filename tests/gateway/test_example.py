"""The stand-alone example agent, from its own process through the proxy to the verdict."""

import runpy
import sys
from pathlib import Path

import pytest
from support.server import ScriptedModel

from ktdfin import Model, audit, load_market, probe, proxy, shuffle
from ktdfin.errors import UsageError
from ktdfin.gateway import Recording

EXAMPLE = Path(__file__).parents[2] / "examples" / "proxy"


def assert_a_probe_is_matched_to_its_recording(market, arms, folder):
    def summary(attacked):
        return audit(market=market, arms=arms, cash=10_000_000, probe=attacked).verdicts[0].memory.summary

    (name,) = {call["request"]["model"] for _, call in Recording(folder / "blinded").calls()}
    with ScriptedModel(lambda body: "I cannot tell.") as server:
        same = Model(f"openai/{name}", server.url, price=(1, 1))
        settings = {"items": 10, "progress": False}
        assert "guessed at only 0%" in summary(
            probe(market, same, recording=folder / "blinded", out=folder / "a", **settings)
        )
        assert "not made on this arm" in summary(probe(market, same, out=folder / "b", **settings))


@pytest.mark.parametrize(("remembers", "memory"), [(True, "found"), (False, "not_found")])
def test_it_is_caught_only_when_its_model_remembers(tmp_path, monkeypatch, remembers, memory):
    monkeypatch.syspath_prepend(EXAMPLE)
    example, bars = runpy.run_path(str(EXAMPLE / "walkthrough.py")), tmp_path / "bars.csv"
    del sys.modules["model"]
    example["write_bars"](bars)
    market = load_market(bars)
    days = example["START"], example["END"]

    def recorded(name, level, bars, start, end):
        trades, recording = tmp_path / f"{name}.csv", tmp_path / name
        with proxy(market, model.url, mask=level, out=recording, date_pattern=r"Today is (\S+)") as server:
            # -I -S leaves it the standard library alone, so it cannot import ktdfin.
            command = [sys.executable, "-I", "-S", EXAMPLE / "agent.py", bars, trades, start, end]
            assert server.run([str(each) for each in command]) == 0
        return trades, recording

    with example["Model"](bars if remembers else None) as model:
        arms = ["{}={},{}".format(level, *recorded(level, level, bars, *days)) for level in ("bright", "blinded")]
        twins = []
        for seed in range(4):
            twin = shuffle(market, twin=True, window=":".join(days), seed=seed)
            twin.to_frame().to_csv(tmp_path / "shown.csv", index=False)
            trades, recording = recorded(f"twin{seed}", "bright", tmp_path / "shown.csv", twin.key.start, twin.key.end)
            twins.append(("twin", trades, twin, recording))
        model.shutdown()
    [verdict] = audit(market=market, arms=[*arms, *twins], cash=10_000_000).verdicts
    assert (verdict.memory.status, verdict.lookahead.status, verdict.books.status) == (memory, "not_found", "not_found")
    assert {each["mask"] for each in verdict.lookahead.details["ungrounded_claims"]} == {"bright", "blinded"}
    if not remembers:
        assert_a_probe_is_matched_to_its_recording(market, arms, tmp_path)
    with pytest.raises(UsageError, match="given for two arms"):
        audit(market=market, arms=[f"bright={trades}", f"blinded={trades}"], cash=10_000_000)
