"""Run what the docs show: commands, Python blocks and docstring examples. Also check every link between files.

An example that needs a key, the network or the reader's own files is not run, but its options must still exist.
Those on `csi300` use the test data, where that is present.

    python .ci/docs.py [PAGE...]
"""

import contextlib
import doctest
import importlib
import io
import os
import re
import shlex
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ktdfin
from ktdfin import __main__ as cli

ROOT = Path(__file__).resolve().parents[1]
CSI300 = Path(os.environ.get("KTDFIN_TEST_DATA") or ROOT.parent / "shared" / "data") / "csi300"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CALLS_OUT = re.compile(r"deepseek/|openai/|anthropic/|https://|--model |--follow|\bfetch|\bproxy\b|\bmcp\b")
PATH_OPTIONS = ("--market", "--recall", "--recording", "--tasks", "--scores", "--config", "--names")
PAGES = [
    "README*.md",
    "CHANGELOG.md",
    "docs/*.md",
    "attribution/*.md",
    "masking/*.md",
    "probes/**/*.md",
    "examples/**/*.md",
]


def commands_in(block: str) -> Iterator[list[str]]:
    for line in block.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:uv run )?ktdfin (.*)", line):
            yield [word for word in shlex.split(found[1], comments=True) if word != "..."]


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


def run_command(words: list[str]) -> str:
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
    if named := re.match(r"# (\w+\.py)\n", block):
        Path(named[1]).write_text(block, "utf-8")
        return "checked"
    if CALLS_OUT.search(block) or block.startswith("# With your own") or ("csi300" in block and not CSI300.exists()):
        return "checked"
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, {"ktdfin": ktdfin, "__name__": "example"})
    return "ran"


def check_link(page: Path, link: str) -> str:
    path, _, anchor = link.partition("#")
    if not (target := page.parent / path if path else page).exists():
        raise ValueError("no such file")
    if anchor:
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        if anchor not in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]:
            raise ValueError("no such heading")
    return "links"


def run_docstrings(path: Path) -> str:
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    if doctest.testmod(module, extraglobs={"ktdfin": ktdfin}).failed:
        raise ValueError("its examples failed")
    return "ran"


def checks_of(page: Path) -> Iterator[tuple]:
    text = page.read_text("utf-8")
    if page.suffix == ".py":
        yield "docstrings", run_docstrings, page
        return
    # Files that a page shows come first, since a command may stand above its file.
    for language, block in sorted(BLOCK.findall(text), key=lambda each: not re.match(r"# \w+\.py\n", each[1])):
        if language == "python":
            yield block.splitlines()[0], run_python, block
        elif language in ("sh", "bash"):
            yield from ((" ".join(words), run_command, words) for words in commands_in(block))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub("`[^`\n]*`", "", BLOCK.sub("", text))):
        yield link, check_link, page, link


def main() -> None:
    pages = [Path(each).resolve() for each in sys.argv[1:]] or [
        *(page for pattern in PAGES for page in sorted(ROOT.glob(pattern))),
        *(path for path in sorted(ROOT.glob("ktdfin/**/*.py")) if "  >>> " in path.read_text("utf-8")),
    ]
    counts: Counter[str] = Counter()
    for page in pages:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for what, check, *arguments in checks_of(page):
                try:
                    counts[check(*arguments)] += 1
                except Exception:
                    counts["failed"] += 1
                    print(f"FAILED {page.relative_to(ROOT)}: {what}\n{traceback.format_exc(-1)}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()))
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
