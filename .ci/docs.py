"""Run what the docs show: commands, Python blocks and docstring examples. Also check every link between files.

An example that needs a key, the network or the reader's own files is not run, but its options must still exist.
Those on `csi300` use the test data, where that is present.

The examples that each release showed are run too, from `tests/releases/NAME/examples.md`, unless today's docs have
them word for word. One may fail only if a step under "Upgrading" in CHANGELOG.md links to its heading.

    python .ci/docs.py [PAGE...]
"""

import contextlib
import doctest
import importlib
import io
import itertools
import os
import re
import shlex
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from doc_examples import BLOCK, Example, examples_in, file_shown_by, left_to_run, read_copy, upgrade_links

import ktdfin
from ktdfin import __main__ as cli

ROOT = Path(__file__).resolve().parents[1]
CSI300 = Path(os.environ.get("KTDFIN_TEST_DATA") or ROOT.parent / "shared" / "data") / "csi300"
CALLS_OUT = re.compile(r"deepseek/|openai/|anthropic/|https://|--model |--follow|\bfetch|\b(proxy|mcp|verify)\b")
PATH_OPTIONS = ("--market", "--recall", "--recording", "--tasks", "--scores", "--config", "--names")
PAGES = [
    "README*.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs/*.md",
    "attribution/*.md",
    "masking/*.md",
    "probes/**/*.md",
    "examples/**/*.md",
]

# What is checked, and a function that returns how, or raises.
Check = tuple[str, Callable[[], str]]


def inputs_of(words: list[str]) -> list[str]:
    """The paths that a command reads. Raises ValueError if it has no such command or option."""
    command = cli.app
    while hasattr(command, "commands") and not words[0].startswith("-"):
        if (command := command.commands.get(words[0])) is None:
            raise ValueError(f"no command {words[0]}")
        words = words[1:]
    options = {flag: each for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    paths, rest = [], iter(words[: words.index("--")] if "--" in words else words)
    for word in rest:
        if not word.startswith("--"):
            paths.append(word)
        elif word == "--help":
            continue
        elif word not in options:
            raise ValueError(f"no option {word}")
        elif not options[word].is_flag and (value := next(rest)) and word in (*PATH_OPTIONS, "--arm"):
            paths.append(value)
    return [path for path in paths if path != "simulated"]


def run_command(line: str) -> str:
    words = shlex.split(line)[1:]
    words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    words = [str(CSI300) if word == "csi300" and "fetch" not in words else word for word in words]
    lacking = [path for path in inputs_of(words) if not Path(path).exists()]
    if lacking or (CALLS_OUT.search(" ".join(words) + " ") and "--dry-run" not in words):
        return "checked"
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    try:
        with contextlib.redirect_stdout(printed):
            cli.main(words)
    except SystemExit as stop:
        if stop.code not in ((0, 1) if "--fail-on" in words else (0,)):
            raise ValueError(f"exit code {stop.code}") from None
    if target:
        Path(target).write_bytes(printed.buffer.getvalue())
    return "ran"


def run_python(block: str) -> str:
    code = compile(block.replace('"csi300"', repr(str(CSI300))), "<docs>", "exec")
    if name := file_shown_by(block):
        Path(name).write_text(block, "utf-8")
        return "checked"
    if CALLS_OUT.search(block) or block.startswith("# With your own") or ("csi300" in block and not CSI300.exists()):
        return "checked"
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, {"ktdfin": ktdfin, "__name__": "example"})
    return "ran"


def run_dialogue(block: str) -> str:
    """A docstring's example outside its module, where the public names stand for the module's own."""
    names = {name: getattr(ktdfin, name) for name in ktdfin.__all__} | {"ktdfin": ktdfin, "pd": pd}
    dialogue = doctest.DocTestParser().get_doctest(block, names, "example", None, 0)
    report = io.StringIO()
    if doctest.DocTestRunner(verbose=False).run(dialogue, out=report.write).failed:
        raise ValueError(report.getvalue())
    return "ran"


def run_example(example: Example) -> str:
    return {"sh": run_command, "python": run_python, "pycon": run_dialogue}[example.language](example.text)


def run_released(example: Example, link: str, has_upgrade_step: bool) -> str:
    if re.match(r"ktdfin (run|recall) .*--model (?!.*--dry-run)", example.text):
        example = example._replace(text=example.text.rstrip() + " --dry-run")  # so that its values are read too
    try:
        outcome = run_example(example)
    except Exception as error:
        if has_upgrade_step:
            return "fail as the changelog says"
        error.add_note(f'Make it work again, or give its step under "Upgrading" in CHANGELOG.md with a link to {link}')
        raise
    if has_upgrade_step and outcome == "ran":
        raise ValueError(f"It works, so take the link to {link} out of CHANGELOG.md.")
    return outcome


def anchor_of(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def check_link(page: Path, link: str) -> str:
    path, _, anchor = link.partition("#")
    if not (target := page.parent / path if path else page).exists():
        raise ValueError("no such file")
    if anchor:
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        if anchor not in map(anchor_of, headings):
            raise ValueError("no such heading")
    return "links"


def run_docstrings(path: Path) -> str:
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    if doctest.testmod(module, extraglobs={"ktdfin": ktdfin}).failed:
        raise ValueError("its examples failed")
    return "ran"


def checks_of(page: Path) -> list[Check]:
    name = page.relative_to(ROOT)
    if page.suffix == ".py":
        return [(f"{name}: docstrings", partial(run_docstrings, page))]
    checks = []
    # The dialogues of a page are copied from docstrings, and run there.
    for example in examples_in(page):
        if example.language != "pycon":
            checks.append((f"{name}: {example.text.splitlines()[0]}", partial(run_example, example)))
    prose = re.sub("`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        checks.append((f"{name}: {link}", partial(check_link, page, link)))
    return checks


def checks_of_releases(copies: list[Path], today: list[Path]) -> Iterator[list[Check]]:
    """A list for each released page. An example that is on several pages is run for the first."""
    known = {example for page in today for example in examples_in(page)}
    excused = upgrade_links((ROOT / "CHANGELOG.md").read_text("utf-8"))
    for copy in copies:
        for _, on_page in itertools.groupby(read_copy(copy), lambda released: released.page):
            checks = []
            for heading, _, example in left_to_run(list(on_page), known):
                link = f"{copy.relative_to(ROOT).as_posix()}#{anchor_of(heading)}"
                checks.append((link, partial(run_released, example, link, link in excused)))
                known.add(example)
            yield checks


def main() -> None:
    today = [page for pattern in PAGES for page in sorted(ROOT.glob(pattern))]
    today += [path for path in sorted(ROOT.glob("ktdfin/**/*.py")) if "  >>> " in path.read_text("utf-8")]
    copies = sorted(ROOT.glob("tests/releases/*/examples.md"))
    if not copies:
        sys.exit("tests/releases holds no examples.md, so no released example would be run.")
    chosen = [Path(each).resolve() for each in sys.argv[1:]] or [*today, *copies]
    pages = [checks_of(page) for page in chosen if page not in copies]
    pages += checks_of_releases([page for page in chosen if page in copies], today)

    counts: Counter[str] = Counter()
    for checks in pages:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for what, check in checks:
                try:
                    counts[check()] += 1
                except Exception:
                    counts["failed"] += 1
                    print(f"FAILED {what}\n{traceback.format_exc(-1)}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()))
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
