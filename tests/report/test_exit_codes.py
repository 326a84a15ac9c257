"""Only a finding exits with 1."""

import os
import subprocess
import sys

import pytest
from support.commands import command

from ktdfin.commands import demo


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no EPIPE")
@pytest.mark.parametrize(("arguments", "code"), [(["audit", "trades.csv"], 0), (["--help"], 3)])
def test_a_reader_that_stops_early_is_no_finding(arguments, code, tmp_path):
    (tmp_path / "trades.csv").write_text("date,symbol,quantity,price\n2025-03-03,600519,100,9\n", "utf-8")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "ktdfin", *arguments], stdout=writer, stderr=subprocess.PIPE, text=True, cwd=tmp_path
    )
    os.close(writer)
    assert done.returncode == code
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


def test_a_lack_of_memory_is_a_message(monkeypatch, capsys):
    monkeypatch.setattr(demo, "demo", lambda **keywords: bytearray(1 << 60))
    assert command("demo") == 3
    assert capsys.readouterr().err.startswith("There is not enough memory.")
