import dataclasses
import inspect
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from support.commands import audit_json, command

import ktdfin
from ktdfin.__main__ import app
from ktdfin.commands._reading import ReadingKeywords
from ktdfin.options import in_python

REFERENCE = set(
    re.findall(
        r"\w+(?:-\w+)*",
        " ".join(re.findall(r"`([^`]+)`", (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8"))),
    )
)


def test_every_public_name_loads_and_is_documented():
    assert [name for name in ktdfin.__all__ if not getattr(ktdfin, name).__doc__ or name not in REFERENCE] == []


def test_an_error_names_a_flag_to_a_shell_and_a_keyword_to_python(capsys):
    assert command("audit", "trades.csv", "--fill", "noon") == 2
    assert "`--fill` is 'noon'" in capsys.readouterr().err
    with pytest.raises(ktdfin.UsageError, match="`fill` is 'noon'"):
        ktdfin.audit("trades.csv", fill="noon")


def test_every_keyword_that_an_error_names_exists():
    public = [getattr(ktdfin, name) for name in ktdfin.__all__]
    takers = [value for value in public if inspect.isfunction(value) or dataclasses.is_dataclass(value)]
    keywords = {name for taker in takers for name in inspect.signature(taker).parameters}
    keywords |= ReadingKeywords.__annotations__.keys()
    sources = [path.read_text("utf-8") for path in Path(ktdfin.__file__).parent.rglob("*.py")]
    flags = {flag for source in sources for flag in re.findall(r"(?<!`)`--[a-z][^`{]*`", source)}
    named = {re.search(r"`(\w+)`|(\w+)=", in_python(flag))[0].strip("`=") for flag in flags}
    assert len(named) > 20 and named - keywords == set()


def test_every_command_is_in_the_reference():
    assert set(app.commands) <= REFERENCE


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["run", "--help"]], ids=" ".join)
def test_help_imports_nothing_heavy(arguments):
    line = [sys.executable, "-X", "importtime", "-m", "ktdfin", *arguments]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert "ktdfin.commands.run" in loaded
    assert not {"numpy", "pandas", "litellm", "matplotlib", "pydantic", "rich"} & set(loaded)


def test_the_audit_of_a_table_imports_nothing_that_plays_or_attacks_an_agent(tmp_path):
    (tmp_path / "trades.csv").write_text("date,symbol,quantity,price\n2025-03-03,600519,100,9\n", "utf-8")
    line = [sys.executable, "-X", "importtime", "-m", "ktdfin", "audit", "trades.csv"]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True, cwd=tmp_path).stderr.split()
    assert "ktdfin.report" in loaded
    parts = {f"ktdfin.{part}" for part in ("agents", "runner", "probes", "strategies", "gateway", "serving")}
    assert not {*parts, "pydantic", "litellm", "babel"} & set(loaded)


def test_a_notebook_draws_an_audit_that_wrote_no_report():
    program = """if True:
        import ktdfin, pandas as pd
        trade = pd.DataFrame({"date": ["2025-03-03"], "symbol": "600519", "quantity": 100, "price": 9})
        print(ktdfin.audit(trade)._repr_html_()[:1])
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "<\n"


def test_the_option_that_a_markets_error_names_is_one_that_run_takes(simulated, tmp_path, capsys):
    bars = simulated.to_frame().query("symbol in @simulated.symbols[:12] and '2024' < date < '2024-03'")
    bars.rename(columns={"close": "Schluss"}).to_csv(tmp_path / "bars.csv", index=False)
    run = ["run", "--market", tmp_path / "bars.csv", "--agent", "buy-and-hold", "--out", tmp_path / "out"]
    assert command(*run) == 2
    assert "--columns close=HEADER" in capsys.readouterr().err
    assert command(*run, "--columns", "close=Schluss") == 0
    assert audit_json(tmp_path / "out")["backtests"][0]["end"] == "2024-02-29"


def test_no_class_name_means_two_things():
    sources = (path.read_text("utf-8") for path in Path(ktdfin.__file__).parent.rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert names["Market"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_the_version_is_that_of_the_project(capsys):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    assert command("--version") == 0
    assert capsys.readouterr().out == f"ktdfin {project['version']}\n"
