"""Provenance, and the pack from which a reviewer gets the author's numbers."""

import hashlib
import json
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest
from support.commands import audit_json, command

import ktdfin
from ktdfin.report import words_without_keys

KEY = "zq81Lm0Pv7Tt3Xw9Bn5Rc2Hd"
WINDOW = "2024-03-01:2024-04-30"


@pytest.fixture(scope="module")
def made(simulated, tmp_path_factory):
    """An author's folder: a vendor's bars, a run with a twin, and the audit of its trades as an outside agent's."""
    folder = tmp_path_factory.mktemp("author")
    bars = simulated.to_frame().query("symbol in @simulated.symbols[:12] and '2022-12' < date < '2024-06'")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        bars.to_csv("vendor.csv", index=False)
        grid = ["--agent", "random", "--mask", "bright", "--twins", 1, "--window", WINDOW]
        assert command("run", "--market", "vendor.csv", *grid, "--out", "run") == 0
        ktdfin.read_backtests("run")[0].to_frame().to_csv("my trades.csv", index=False)
        assert command("audit", "my trades.csv", "--market", "vendor.csv", "--cash", 1e6, "--out", "audit") == 0
    return folder


@pytest.fixture
def author(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "author"))


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_result_names_its_inputs_and_the_command_that_repeats_it(author):
    provenance = json.loads(Path("audit/audit.json").read_bytes())["provenance"]
    digest = hashlib.sha256(Path("my trades.csv").read_bytes()).hexdigest()
    assert provenance["inputs"] == [{"path": "my trades.csv", "sha256": digest}]
    assert provenance["market"] == ktdfin.load_market("vendor.csv").fingerprint()
    assert digest in Path("audit/report.html").read_text("utf-8")
    assert command(*shlex.split(provenance["command"])[1:], "--out", "again") == 0
    assert audit_json(Path("again")) == audit_json(Path("audit"))


def test_the_files_of_an_iterator_are_hashed_too(author):
    ktdfin.leaderboard(Path().glob("my*.csv"), "vendor.csv", out="board")
    provenance = json.loads(Path("board/leaderboard.json").read_bytes())["provenance"]
    assert [each["path"] for each in provenance["inputs"]] == ["my trades.csv"]


@pytest.mark.parametrize("folder", ["audit", "run"])
def test_a_reviewer_with_the_prices_gets_the_same_numbers(folder, author, tmp_path, monkeypatch, capsys):
    original = audit_json(Path(folder))
    shutil.copy("vendor.csv", Path(folder, "copy of vendor.csv"))
    assert command("pack", folder, "--out", tmp_path / "pack.zip") == 0
    assert [name for name in contents(tmp_path / "pack.zip") if name.endswith((".parquet", "vendor.csv"))] == []
    shutil.move("vendor.csv", tmp_path / "own copy.csv")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("author")

    assert command("audit", "pack.zip") == 2
    assert "The pack has no prices" in capsys.readouterr().err
    assert command("audit", "pack.zip", "--market", "own copy.csv", "--out", "review") == 0
    again = audit_json(Path("review"))
    assert again["reproduced"]
    assert [each["metrics"] for each in again["backtests"]] == [each["metrics"] for each in original["backtests"]]


def test_other_prices_are_told_from_the_authors(author, simulated):
    result = ktdfin.audit(ktdfin.pack("audit", out="pack.zip"), simulated)
    assert result.reproduced is False
    assert "not the author's prices" in str(result.reproduction)


def test_prices_are_packed_when_asked_and_keys_never(author, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    Path("audit/.env").write_text(f"OTHER={KEY[::-1]}", "utf-8")
    Path("audit/agent.log").write_text(f"sent {KEY}\napi_key = '{KEY[::-1]}'", "utf-8")
    packed = ktdfin.pack("audit", prices=True, out="pack.zip")
    assert ktdfin.audit(packed).reproduced
    everything = b"".join(contents(packed).values())
    assert b"sent [hidden]" in everything
    assert KEY.encode() not in everything and KEY[::-1].encode() not in everything


def test_of_stockbenchs_cache_only_the_calls_are_packed(author):
    for kind in ("llm", "news_by_day"):
        Path("audit/storage/cache", kind).mkdir(parents=True)
        Path("audit/storage/cache", kind, "day.json").write_text("{}", "utf-8")
    names = contents(ktdfin.pack("audit", out="pack.zip"))
    assert [name for name in names if name.endswith("day.json")] == ["results/storage/cache/llm/day.json"]


def test_a_changed_input_or_pack_is_refused(author):
    shutil.unpack_archive(ktdfin.pack("audit", prices=True, out="pack.zip"), "opened")
    for path in (Path("my trades.csv"), *Path("opened").rglob("my trades.csv")):
        path.write_text("\n".join(path.read_text("utf-8").splitlines()[:-1]), "utf-8")
    with pytest.raises(ktdfin.DataError, match="has changed since"):
        ktdfin.pack("audit", out="second.zip")
    with pytest.raises(ktdfin.DataError, match="missing or was changed"):
        ktdfin.audit("opened")
    assert not Path("second.zip").exists()


@pytest.mark.parametrize("words", [["--api-key", KEY], [f"--token={KEY}"], [KEY], [f"https://host.example/{KEY}/v1"]])
def test_an_agents_command_is_recorded_without_its_key(words):
    recorded = words_without_keys(["python", "agent.py", *words, "--tickers", "{tickers}"])
    assert KEY not in " ".join(recorded)
    assert [*recorded[:2], *recorded[-2:]] == ["python", "agent.py", "--tickers", "{tickers}"]
