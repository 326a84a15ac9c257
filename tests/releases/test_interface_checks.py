"""The scripts in `.ci` that hold the code to what the docs promise must notice a broken promise."""

import importlib
import sys
from pathlib import Path

import pytest

CI = Path(__file__).parents[2] / ".ci"
GONE = "```sh\nktdfin demo --no-such-flag\n```\n"
WORKS = "```python\nassert ktdfin.Order('A', 'BUY', 0.1).side == 'BUY'\n```\n"
LINK = "[the example](tests/releases/old/examples.md#docsguidemd-example-1)"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(CI)
    return importlib.import_module


@pytest.fixture
def check_release(script, tmp_path, monkeypatch, capsys):
    """Run `.ci/docs.py` on a project whose one release had this guide. Gives the exit code and the output."""

    def check(released_guide, changelog="", todays_guide=""):
        copy = tmp_path / "tests/releases/old/examples.md"
        files = {"old/docs/guide.md": released_guide, "docs/guide.md": todays_guide, "CHANGELOG.md": changelog}
        for name, text in {**files, copy: ""}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        script("doc_examples").write_copy(tmp_path / "old", copy)
        monkeypatch.setattr(script("docs"), "ROOT", tmp_path)
        monkeypatch.setattr(sys, "argv", ["docs.py"])
        with pytest.raises(SystemExit) as stop:
            script("docs").main()
        return stop.value.code, capsys.readouterr().out

    return check


@pytest.mark.parametrize(
    "broken",
    [GONE, "```python\nktdfin.no_such_name\n```\n", "```pycon\n>>> Order('A', 'BUY', 0.1).side\n'SELL'\n```\n"],
)
def test_a_released_example_that_fails_needs_an_upgrade_step_that_links_to_it(check_release, broken):
    failed, output = check_release(broken)
    assert failed and "examples.md#docsguidemd-example-1" in output
    assert check_release(broken, f"### Added\n\n- See {LINK}.\n")[0]
    assert check_release(WORKS + broken, f"### Upgrading\n\n- Leave it out of {LINK}.\n")[0]
    assert not check_release(broken, f"### Upgrading\n\n- Leave it out of {LINK}.\n")[0]


def test_an_upgrade_step_for_an_example_that_works_or_does_not_exist_is_refused(check_release):
    failed, output = check_release(WORKS, f"### Upgrading\n\n- See {LINK}.\n")
    assert failed and "It works" in output
    failed, output = check_release("", f"### Upgrading\n\n- See {LINK}.\n")
    assert failed and "no such heading" in output


def test_an_example_in_todays_docs_runs_once_unless_a_released_one_reads_its_file(check_release):
    writes = '```python\nfrom pathlib import Path\nPath("note.txt").write_text("hello")\n```\n'
    reads = "```python\nassert open('note.txt').read() == 'hello'\n```\n"
    assert check_release(writes + WORKS, todays_guide=writes + WORKS) == (False, "2 ran\n")
    assert check_release(writes + WORKS + reads, todays_guide=writes + WORKS) == (False, "4 ran\n")
