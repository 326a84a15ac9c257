"""The pictures of the experiment, and figures as files."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from support.commands import command

import ktdfin
from ktdfin.report import _figure_files, set_language
from ktdfin.stats import Permutations


@pytest.fixture(scope="module")
def remembering(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    options = {"mask": "bright", "twins": 2, "universe": 100, "window": "2024-09-09:2024-11-15", "progress": False}
    return ktdfin.run(simulated, agent="memoriser:0.9", out=folder, **options), folder


def test_the_orders_that_score_as_well_are_those_of_a_full_count():
    scores = np.random.default_rng(0).normal(size=(5, 5))
    every = [scores[range(5), order].sum() for order in itertools.permutations(range(5))]
    found = Permutations.of(scores)
    assert found.as_good / 9999 == pytest.approx(np.mean(every >= np.trace(scores)), abs=0.02)
    assert found.standardised[0] == pytest.approx((np.trace(scores) - np.mean(every)) / np.std(every), abs=0.05)
    assert not Permutations.of(np.ones((5, 5))).vary


def test_the_first_card_shows_the_experiment(remembering):
    card = (remembering[1] / "report.html").read_text("utf-8").partition("</section>")[0]
    assert card.count("<svg") == 2
    assert "Of 9,999 random orders of the weeks, 0 score as well" in card


def test_a_saved_figure_carries_its_legend(remembering, tmp_path):
    saved = {path.name: path for path in ktdfin.save_figures(remembering[0], tmp_path, "svg")}
    assert "the real run" in "".join(ElementTree.parse(saved["memoriser-0-9-twins.svg"]).getroot().itertext())
    claimed = remembering[0].to_dict()["claims"][0]["claimed"]
    assert f"{claimed:+.1%}" in saved["memoriser-0-9-what-survives.svg"].read_text("utf-8")


def test_a_pdf_is_never_written_with_missing_characters(remembering, tmp_path, monkeypatch):
    monkeypatch.setattr(_figure_files, "_CHINESE_FONTS", ())
    set_language("zh")
    try:
        with pytest.raises(ktdfin.UsageError, match="needs a Chinese font"):
            ktdfin.save_figures(remembering[0], tmp_path)
    finally:
        set_language(None)


def test_the_flag_saves_pdf_and_refuses_other_formats_before_any_work(tmp_path):
    probe = ["probe", "--market", "simulated", "--attacker", "random", "--items", 4, "--out", tmp_path / "out"]
    assert command(*probe, "--figures", "png") == 2
    assert not (tmp_path / "out").exists()
    assert command(*probe, "--figures", "pdf") == 0
    assert (tmp_path / "out" / "figures" / "top5.pdf").read_bytes().startswith(b"%PDF")
