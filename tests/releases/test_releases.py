"""What users wrote against a release, or stored with it, works in every later one. `pin.py` made these folders."""

import json
import shutil
from pathlib import Path

import pytest
from market.test_fetch import stock
from releases.jobs import FETCHED, paid_jobs, record_a_call, script
from support.server import ScriptedModel

import ktdfin

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/bars.csv"))


def test_the_releases_are_found():
    assert "7f71cb4" in [release.name for release in RELEASES]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def resumed(release, tmp_path_factory):
    """A copy of the release's folders after the same commands again, and the calls that this took."""
    folder = shutil.copytree(release, tmp_path_factory.mktemp("release") / "copy")
    # As after a kill: the calls are stored, but an episode has not got to its end.
    episode = next((folder / "run" / "episodes").glob("blinded*"))
    episode.write_bytes(b"".join(episode.read_bytes().splitlines(keepends=True)[:3]))
    with ScriptedModel(script) as server:
        paid_jobs(folder, server.url)
    return folder, server.requests


def read(folder, path):
    return json.loads((folder / path).read_bytes())


def test_paid_jobs_resume_with_no_call_and_the_same_figures(release, resumed):
    folder, requests = resumed
    assert requests == []
    before, now = (read(each, "run/audit.json")["backtests"] for each in (release, folder))
    for old, new in zip(before, now, strict=True):
        assert new["metrics"] == pytest.approx(old["metrics"]) and new["usage"] == pytest.approx(old["usage"])
    before, now = (read(each, "recall/recall.json") for each in (release, folder))
    assert (now["calls"], now["memory"]["ic"]) == (before["calls"], pytest.approx(before["memory"]["ic"]))
    before, now = (read(each, "probe/probe.json")["attackers"][0] for each in (release, folder))
    assert now["top5"]["hits"] == before["top5"]["hits"] and now["date7"]["hits"] == before["date7"]["hits"]


def test_a_stored_probe_opens_in_an_audit(release):
    assert ktdfin.audit(release / "run", probe=release / "probe").verdicts[0].memory.details["probe"]["holds"] is False


def test_a_recording_answers_what_it_holds_and_goes_on_with_the_same_labels(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "copy")
    with ScriptedModel(script) as server:
        reply = record_a_call(folder, server.url)
        assert server.requests == []
        record_a_call(folder, server.url, times=2)
    first = json.loads((release / "recording" / "calls.jsonl").read_bytes())
    assert reply == first["returned"]["choices"][0]
    assert [request["messages"] for request in server.requests] == [first["sent"]["messages"]]


def test_a_key_unmasks_its_text(release, tmp_path):
    key = shutil.copy(release / "key.json", tmp_path)
    symbol = ktdfin.load_market(release / "bars.csv").symbols[0]
    assert ktdfin.unmask((release / "masked.txt").read_text("utf-8"), key=key) == f"{symbol} on 2024-06-04"


def test_fetched_data_load(release, tmp_path, monkeypatch):
    monkeypatch.setenv("KTDFIN_CACHE", str(shutil.copytree(release / "cache", tmp_path / "cache")))
    bars = ktdfin.load_market(FETCHED).to_frame().query("symbol == 'SH609991'")
    assert bars["close"].tolist() == stock(0).bars["close"].tolist()


def test_shuffles_with_the_former_lag_keep_it_and_resume_with_no_call_paid_twice(tmp_path):
    """Release cf8b5ff made these on a window of 69 days, and the run was stopped after three calls."""
    folder = shutil.copytree(Path(__file__).parent / "cf8b5ff-shuffled", tmp_path / "copy")
    settings = {"market": folder / "run", "window": "2024-03-01:2024-06-07"}
    assert ktdfin.shuffle(**settings).key.lag == 69
    assert ktdfin.shuffle(**settings, out=folder / "shuffle").key.lag == 63
    with ScriptedModel(lambda _: json.dumps({"orders": [], "overall_reason": "Nothing to do today."})) as server:
        model = ktdfin.Model("openai/scripted", server.url, price=(1, 1))
        result = ktdfin.run(**settings, model=model, mask="shuffled", out=folder / "run", progress=False)
    assert len(server.requests) == 69 - 3 and result.backtests[0].backtest.arm.shuffle.key.lag == 63
    assert read(folder, "run/run.json")["format"] == 2
