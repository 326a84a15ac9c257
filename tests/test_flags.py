"""A function's signature and docstring declare its flags."""

from __future__ import annotations

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import click
import pandas as pd
import pytest
from support.commands import command

import ktdfin
from ktdfin.__main__ import app
from ktdfin.commands import _command
from ktdfin.commands._flags import Day, Flag, Folder, help_of
from ktdfin.commands._next_steps import _NOT_REPEATED
from ktdfin.commands._shared import CONFIG, LIMITS, MODEL
from ktdfin.probes import BUILT_IN
from ktdfin.runner import Grid

COMMANDS = {name: each for name, each in app.commands.items() if name != "data"}
COMMANDS |= {f"data {name}": each for name, each in app.commands["data"].commands.items()}


def rebalance(
    symbol: str,
    *,
    every: int = 5,
    band: float | None = None,
    side: str = "long",
    short_sales: bool = False,
    fees: bool = True,
    cutoff: Day | None = None,
    out: Folder = "here",
    progress: bool = True,
):
    """An invented function.

    Parameters
    ----------
    every
        Days between trades, unless
        `band` is passed first.

        This paragraph is for Python.
    side : {"long", "short"}
        As in ``long``.
    cutoff
        As for `audit`.

    Returns
    -------
    band
        This is no parameter.
    """


@pytest.fixture
def invented():
    @_command.command(rebalance, groups={"First": ["side", "symbol"]}, extra=[Flag("loud", "Print.", bool), CONFIG])
    def handler(keywords, extra):
        """Trade."""
        received.update(keywords=keywords, extra=extra)

    def call(*arguments):
        handler.main(list(map(str, arguments)), "invented", standalone_mode=False, terminal_width=200)
        return received

    received = {}
    return call


def test_a_flag_has_the_default_of_its_parameter(invented):
    given = invented("--symbol", "AAPL")
    defaults = {"every": 5, "band": None, "side": "long", "short_sales": False, "fees": True, "cutoff": None}
    assert given["keywords"] == {"symbol": "AAPL", "out": Path("here"), **defaults}
    assert given["extra"] == {"loud": False, "config": None}


def test_a_value_is_read_as_the_annotation_says(invented):
    line = "--symbol 000001 --every 3 --band 0.5 --short-sales --no-fees --cutoff 2024-06-03 --out there"
    assert invented(*line.split())["keywords"] == {
        "symbol": "000001",
        "every": 3,
        "band": 0.5,
        "side": "long",
        "short_sales": True,
        "fees": False,
        "cutoff": "2024-06-03",
        "out": Path("there"),
    }
    with pytest.raises(click.BadParameter, match="not a valid integer"):
        invented("--symbol", "AAPL", "--every", "often")
    with pytest.raises(click.MissingParameter):
        invented()


def test_a_toml_file_names_options_as_their_flags_do(invented, tmp_path):
    (tmp_path / "options.toml").write_text("symbol = 'AAPL'\nno-fees = true\nshort_sales = false\nevery = 2\n", "utf-8")
    keywords = invented("--every", 3, "--config", tmp_path / "options.toml")["keywords"]
    assert [keywords[name] for name in ("symbol", "fees", "short_sales", "every")] == ["AAPL", False, False, 3]


def test_the_help_is_the_docstring_in_the_command_lines_terms(invented, capsys):
    invented("--help")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[lines.index("First:") :][:9] == [
        "First:",
        "--side long|short As in long. [default: long]",
        "--symbol SYMBOL [required]",
        "",
        "More options:",
        "--every N Days between trades, unless --band is passed first. [default: 5]",
        "--band NUMBER",
        "--short-sales",
        "--no-fees",
    ]
    assert "--cutoff DATE The last day that the model was trained on." in lines


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_described_without_pythons_terms(name, capsys):
    assert [flag.spelling for flag in COMMANDS[name].flags if not help_of(flag)] == []
    assert command(*name.split(), "--help") == 0
    printed = capsys.readouterr().out
    assert printed.index("Main options:") < printed.index("--help")
    assert re.findall(r"`|As for|DataFrame|\bNone\b|\bTrue\b|\bFalse\b", printed) == []


def test_the_list_of_commands_cuts_no_summary_short(capsys):
    assert command("--help") == 0
    listed = capsys.readouterr().out.partition("Get started:")[2]
    for name, each in app.commands.items():
        summary = each.help.partition("\n\n")[0]
        assert f"{name}{summary}".replace(" ", "") in "".join(listed.split())


@pytest.mark.parametrize(("flags", "kind", "no_flag"), [(MODEL, "Model", "name"), (LIMITS, "Limits", "backoff")])
def test_the_flags_of_a_model_and_its_limits_are_their_fields(flags, kind, no_flag):
    fields = {field.name: field.default for field in dataclasses.fields(getattr(ktdfin, kind)) if field.name != no_flag}
    assert {flag.keyword: bool(flag.default) if flag.kind is bool else flag.default for flag in flags} == fields


def test_every_built_in_attacker_attacks_by_default():
    assert inspect.signature(ktdfin.probe).parameters["attacker"].default == tuple(BUILT_IN)


def test_a_next_step_repeats_only_settings_that_run_takes():
    repeated = {field.name for field in dataclasses.fields(Grid)} - set(_NOT_REPEATED)
    assert repeated <= inspect.signature(ktdfin.run).parameters.keys()


def test_export_takes_the_option_that_its_error_names(tmp_path, capsys):
    (tmp_path / "trades.csv").write_text("date,symbol,side,Wieviel,price\n2025-03-03,600519,buy,100,9\n", "utf-8")
    export = ["export", tmp_path / "trades.csv", "--out", tmp_path / "out.csv"]
    assert command(*export) == 2
    assert "--columns" in capsys.readouterr().err
    assert command(*export, "--columns", "quantity=Wieviel") == 0
    assert pd.read_csv(tmp_path / "out.csv")["quantity"].dropna().tolist() == [100]


@pytest.mark.parametrize(
    ("raised", "code", "message"), [(KeyboardInterrupt, 3, "Interrupted"), (EOFError, 4, "a bug in ktdfin")]
)
def test_neither_ctrl_c_nor_a_bug_exits_as_a_finding_does(raised, code, message, monkeypatch, capsys):
    def stop(**keywords):
        raise raised

    monkeypatch.setattr("ktdfin.commands.demo.demo", stop)
    assert command("demo") == code
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["trade"], ["run"], ["demo", "--fast"], ["data", "fetch"]], ids=str)
def test_a_wrong_command_line_gets_the_usage_and_exit_code_2(arguments, capsys):
    assert command(*arguments) == 2
    assert "Usage: ktdfin" in capsys.readouterr().err


def test_flags_need_no_docstrings():
    line = [sys.executable, "-OO", "-B", "-m", "ktdfin", "run", "--help"]
    assert "--seeds N" in subprocess.run(line, capture_output=True, text=True, check=True).stdout
