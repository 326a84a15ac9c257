"""The leaderboard and its exports."""

import csv
import hashlib
import io
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from statsmodels.stats.multitest import multipletests
from support.commands import command
from support.markets import played

from ktdfin import DataError, UsageError, audit, leaderboard
from ktdfin.agents import load_agent
from ktdfin.auditing.ranking._rank import composites, rank_ranges, ranks
from ktdfin.commands.audit import save_audit
from ktdfin.llm import Usage
from ktdfin.stats import holm_adjust

WINDOW = "2024-09-09:2024-11-15"
HOSTILE = "=1+1;@A1 <script>贵州 & 50%_\\input{x}\x1b[31m\n[b]"


def play(market, name, mask="blinded", window=WINDOW, agent=None):
    maker = load_agent(name, market, 300)
    backtests = played(market, maker.make, mask, window=window, name=agent or name)
    return [replace(each, model_free=maker.model_free) for each in backtests]


@pytest.fixture(scope="module")
def field(simulated):
    """One agent knows the future and is vouched for, one knows it only with real labels, and two know nothing."""
    (seer,) = play(simulated, "memoriser:0.7", "bright", agent="seer")
    paid = play(simulated, "memoriser:0.9", "bright,blinded", agent="model")
    paid = [replace(each, usage=Usage(40, 9, 9, cost)) for each, cost in zip(paid, (3.0, 2.0), strict=True)]
    return [replace(seer, model_free=True), *paid, *play(simulated, "sma"), *play(simulated, "zmr", agent=HOSTILE)]


@pytest.fixture(scope="module")
def audited(field):
    return audit(field)


def test_ranks_share_ties_and_skip_unknowns():
    assert ranks([0.1, None, 0.3, 0.1 + 1e-15, -1]) == [2, None, 1, 2, 4]


def test_the_composite_is_the_mean_z_score():
    rows = [[0.02, -0.11, 0.04], [-0.01, -0.15, -0.01], [0.03, -0.14, 0.02]]
    assert composites([*rows, [0.5, 0.0, None]]) == pytest.approx([*zscore(rows).mean(axis=1), None])
    assert composites([[0.1, -0.1, 1], [0.1, -0.1, 3]]) == pytest.approx([-1 / 3, 1 / 3])
    assert composites(rows[:1]) == [None]


@pytest.mark.parametrize("unshown", [0, 7])
def test_the_correction_is_holms(unshown):
    p = [0.04, 0.001, 0.6, 0.012, 0.011]
    expected = multipletests(p + [1.0] * (1 + unshown), method="holm")[1][:5]
    assert holm_adjust([*p, None], 6 + unshown) == pytest.approx([*expected, None])


def test_ranks_are_ruled_out_by_paired_differences_alone():
    rng = np.random.default_rng(0)
    shared = rng.normal(0, 0.05, 250)
    daily = [pd.Series(shared + rng.normal(mean, 0.002, 250)) for mean in (0.002, 0, 0, -0.002)]
    assert rank_ranges([*daily, daily[1]], [1] * 5) == [(1, 1), (2, 4), (2, 4), (5, 5), (2, 4)]


def test_rank_ranges_cover_the_truth_among_equals():
    rng = np.random.default_rng(1)
    found = [rank_ranges([pd.Series(each) for each in rng.normal(size=(5, 60))], [1] * 5) for _ in range(60)]
    assert np.mean([each != (1, 5) for board in found for each in board]) < 0.08


def test_agents_stand_on_their_blinded_arm_with_the_audits_figures(audited):
    result = leaderboard(audited)
    frame, episodes = result.to_frame(), audited.to_frame().set_index(["agent", "mask"])
    assert frame.index[0] == "seer"
    assert frame.loc["seer", ["return_rank", "selection_rank_worst", "composite_rank"]].tolist() == [1, 1, 1]
    assert frame["skill_after_correction"].tolist() == [True, False, False, False]
    model = frame.loc["model"]
    assert model["total_return"] == episodes.loc[("model", "blinded"), "total_return"]
    assert model["bright_return"] == episodes.loc[("model", "bright"), "total_return"] > frame["total_return"].max()
    assert (model["memory"], model["model_cost"], model["cohort"]) == ("inconclusive", 2.0, "language models")
    assert model["yearly_selection_low"] == audited.verdicts[1].skill.effect.low
    assert frame.filter(like="attribution_").sum(axis=1).to_numpy() == pytest.approx(frame["total_return"].to_numpy())
    assert frame["composite"].to_numpy() == pytest.approx(
        (zscore(frame["total_return"]) - zscore(frame["max_drawdown"].abs()) + zscore(frame["sortino"])) / 3
    )


@pytest.fixture(scope="module")
def remembering(simulated):
    maker = load_agent("memoriser:0.9", simulated, 100)
    return audit(played(simulated, maker.make, "bright", window=WINDOW, name="model", twins=2, universe=100))


def test_a_model_with_memory_keeps_its_verdict_and_gets_no_rank(field, remembering):
    result = leaderboard([remembering, field[3]])
    frame = result.to_frame()
    assert list(frame.index) == ["sma", "model"]
    model = frame.loc["model"]
    assert model["yearly_selection"] > frame.loc["sma", "yearly_selection"]
    assert (model["memory"], model["return_rank"]) == ("found", 1)
    assert model[["selection_rank", "composite_rank"]].isna().all()
    assert model["yearly_labels_worth"] == remembering.verdicts[0].memory.effect.value
    row = next(line for line in result.to_latex().splitlines() if line.startswith("model &"))
    assert f"& {model['sharpe']:.2f} &" in row and f"& +{100 * model['yearly_labels_worth']:.1f}\\% " in row


def test_stored_audits_rank_as_their_objects_do(field, remembering, tmp_path):
    audits = {"first": audit(field[:3], tried=5), "second": remembering}
    for name, each in audits.items():
        save_audit(each, tmp_path / name)
    assert command("leaderboard", tmp_path / "first", tmp_path / "second", "--out", tmp_path / "board") == 0
    stored = (tmp_path / "board" / "leaderboard.json").read_text("utf-8")
    stored = json.loads(stored.replace("(first)", "(1)").replace("(second)", "(2)"))
    inputs = stored.pop("provenance")["inputs"]
    assert stored == leaderboard(audits.values()).to_dict()
    assert stored["tried"] == 6
    assert [entry["agent"] for entry in stored["boards"][0]["entries"]] == ["seer", "model (1)", "model (2)"]
    assert inputs[0]["sha256"] == hashlib.sha256((tmp_path / "first" / "audit.json").read_bytes()).hexdigest()

    (tmp_path / "first" / "audit.json").write_text('{"format": 1, "verdicts": []}', "utf-8")
    with pytest.raises(DataError, match="from an earlier release"):
        leaderboard(tmp_path / "first")


def test_enough_tries_take_a_finding_away(audited):
    result = leaderboard(audited, tried=10**12)
    best = result.boards[0].entries[0]
    assert best.p_corrected == pytest.approx(min(best.p * 10**12, 1))
    assert (best.verdict.skill.status, best.holds) == ("found", False)
    assert result.summary.startswith("No agent’s skill holds")
    assert "found alone</span>" in result._repr_html_().replace("&lt;", "<").replace("&gt;", ">")


def test_a_cohort_has_its_agents_mean_exposures(audited):
    result = leaderboard(audited, cohorts={"s": "s*"})
    cohort = next(each for each in result.boards[0].cohorts if each.name == "s")
    own = [each.extended.exposures["RV_60"].mean() for each in audited.backtests if each.backtest.agent[0] == "s"]
    assert cohort.agents == ("seer", "sma")
    assert cohort.exposures["RV_60"] == pytest.approx(np.mean(own))


def test_only_the_same_market_and_days_share_a_board(simulated, field):
    sma = field[3]
    renamed = replace(sma, agent="renamed market", name="a", market=replace(simulated, name="copy"))
    fewer = replace(simulated, member=simulated.member & (np.arange(len(simulated.symbols)) > 20))
    others = [
        renamed,
        replace(sma, agent="other members", name="b", market=fewer),
        *play(simulated, "random", window="2024-09-10:2024-11-15", agent="a day late"),
        *play(simulated, "random", window="2024-09-09:2024-09-20", agent="brief"),
        replace(sma, agent="unpriced", name="c", market=None, served=False),
    ]
    result = leaderboard(iter([sma, *others]))
    boards = {tuple(sorted(entry.agent for entry in board.entries)): board for board in result.boards}
    together = ("a day late", "renamed market", "sma")
    assert set(boards) == {together, ("other members",), ("brief",), ("unpriced",)}
    assert "slightly different days from the board’s: a day late." in " ".join(map(str, boards[together].notes))
    assert "4 boards" in result.notes[0]
    frame = result.to_frame()
    assert frame.loc[["brief", "unpriced"], ["selection_rank", "composite", "p_corrected"]].isna().all(axis=None)
    assert result.tried == 6
    assert result.to_latex().count(r"\begin{tabular}") == 4
    assert "No prices" in result._repr_html_()


def test_names_stay_text_in_every_file(audited, tmp_path):
    leaderboard(audited, out=tmp_path)
    stored = json.loads((tmp_path / "leaderboard.json").read_text("utf-8"))
    assert stored["format"] == 1
    assert HOSTILE in [entry["agent"] for entry in stored["boards"][0]["entries"]]
    assert "<script" not in (tmp_path / "report.html").read_text("utf-8")

    raw = (tmp_path / "leaderboard.csv").read_bytes()
    assert raw.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(raw.decode("utf-8-sig"))))
    assert "'=1+1;'@A1 <script>贵州 & 50%_\\input{x}\\x1b[31m [b]" in [row["agent"] for row in rows]
    assert all(float(row["max_drawdown"]) < 0 for row in rows)

    latex = (tmp_path / "leaderboard.tex").read_text("utf-8")
    assert r"贵州 \& 50\%\_\textbackslash{}input\{x\}" in latex
    assert {len(re.split(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith(r"\\")} == {16}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tried": 3}, "these 4 included"),
        ({"tried": 4.5}, "whole number"),
        ({"cohorts": {"x": ["sma", "gpt*"]}}, r"x=gpt\* fits no agent"),
        ({"effect": 0.2}, "`effect` would not change it"),
    ],
)
def test_bad_options_are_refused(audited, options, message):
    with pytest.raises(UsageError, match=message):
        leaderboard(audited, **options)


def test_the_command_ranks_runs_beside_an_import(simulated, tmp_path, capsys):
    symbols = [each for at, each in enumerate(simulated.symbols) if simulated.member[:, at].all()][:12]
    bars = simulated.to_frame().query("'2024-06-01' < date < '2024-12-01'")
    bars = bars[bars["symbol"].isin(symbols)]
    bars.to_parquet(prices := tmp_path / "bars.parquet")
    for name in ("macd", "zmr"):
        options = ["--market", prices, "--agent", name, "--mask", "blinded", "--window", WINDOW]
        assert command("run", *options, "--out", tmp_path / name) == 0
    runs, out = [tmp_path / "macd", tmp_path / "zmr"], tmp_path / "board"
    assert command("export", runs[0], "--out", tmp_path / "我的.csv") == 0
    assert command("leaderboard", *runs, tmp_path / "我的.csv", "--market", prices, "--tried", 9, "--out", out) == 0
    table = pd.read_csv(out / "leaderboard.csv", index_col="agent")
    imported = table[table["cohort"] == "imported"].iloc[0]
    assert table["board"].tolist() == [1, 1, 1]
    assert imported["total_return"] == pytest.approx(table.loc["macd", "total_return"])
    assert np.isnan(imported["model_cost"])
    assert "corrected for 9 tried" in capsys.readouterr().out

    assert command("leaderboard", *runs, "--cohort", "trend=macd", "--out", out) == 0
    again = pd.read_csv(out / "leaderboard.csv", index_col="agent")
    assert again["cohort"].to_dict() == {"macd": "trend", "zmr": "technical rules"}
    assert again.loc["zmr", "yearly_selection"] == table.loc["zmr", "yearly_selection"]
    assert command("leaderboard", *runs, "--out", runs[0]) == 2
    assert "whose report would be replaced" in capsys.readouterr().err
