import re
from pathlib import Path

import pytest

import ktdfin
from ktdfin.llm import measured_cutoff
from ktdfin.llm._cutoffs import MEASURED_CUTOFFS

STUDY = Path(__file__).parents[2] / "probes" / "memory" / "README.md"
ROW = re.compile(r"^\| (\S+) \|.*\| (\d{4}-\d\d) \((\d{4}-\d\d) to (\d{4}-\d\d)\) \|", re.MULTILINE)


def test_the_cutoffs_are_those_that_the_study_published():
    published = [(measured_cutoff(name), tuple(months)) for name, *months in ROW.findall(STUDY.read_text("utf-8"))]
    assert all(ours >= theirs for ours, theirs in published)
    assert {ours for ours, theirs in published if ours == theirs} == set(MEASURED_CUTOFFS.values())


@pytest.mark.parametrize(
    ("name", "month"),
    [
        ("openai/gpt-5.5-2026-04-23", "2025-06"),
        ("openrouter/anthropic/claude-sonnet-4.6", "2025-03"),
        ("bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", "2025-01"),
        ("hosted_vllm/meta-llama/Meta-Llama-3.1-70B-Instruct", "2023-12"),
        ("claude-sonnet-5-5", None),
        ("gemini/gemini-2.5-flash-lite", None),
        ("deepseek-v4-flash-0731", None),
    ],
)
def test_only_the_very_model_has_its_cutoff(name, month):
    assert getattr(measured_cutoff(name), "month", None) == month


def test_a_dry_run_tells_it(simulated, tmp_path):
    plan = ktdfin.recall(simulated, model="gemini/gemini-2.5-pro", window="W4", dry_run=True, out=tmp_path)
    assert "up to 2024-05 (95% interval 2023-12 to 2024-05)" in str(plan)


def test_a_stated_cutoff_that_the_model_remembers_beyond_is_refused(simulated, tmp_path):
    with pytest.raises(ktdfin.UsageError, match="recalled the market up to 2025-06"):
        ktdfin.run(simulated, model="gpt-5.5", cutoff="2024-12-31", dry_run=True, out=tmp_path)
