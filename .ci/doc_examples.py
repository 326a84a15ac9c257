"""The examples that docs show, and the copy of them that each release keeps. `docs.py` runs both.

Make the copy once for each release:

    python .ci/doc_examples.py CHECKOUT_OF_THE_RELEASE tests/releases/NAME/examples.md
"""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

BLOCK = re.compile(r"^```(\w+)(?: title=[^\n]*)?\n(.*?)^```", re.MULTILINE | re.DOTALL)
_TEXT = re.compile(r'^```text(?: title="([^"]*)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
_IN_A_DOCSTRING = re.compile(r'^ +>>> .*?\n(?=\n| +""")', re.MULTILINE | re.DOTALL)
_IN_A_COPY = re.compile(r"^## ((\S+), example \d+)\n\n" + BLOCK.pattern, re.MULTILINE | re.DOTALL)
_WRITTEN = re.compile(r'(?:--out | > |out="|Path\("|\A# )([\w./-]+)')


class Example(NamedTuple):
    """One `ktdfin` command (`sh`), one block of a program (`python`), or one dialogue with its output (`pycon`)."""

    language: str
    text: str


class Released(NamedTuple):
    """An example as a release showed it on `page`, and its heading in the copy."""

    heading: str
    page: str
    example: Example


def examples_in(path: Path) -> list[Example]:
    """The examples of a page or of a module's docstrings, in the order in which they can run."""
    text = path.read_text("utf-8")
    if path.suffix == ".py":
        return [Example("pycon", dedent(block)) for block in _IN_A_DOCSTRING.findall(text)]
    examples = []
    for language, block in BLOCK.findall(text):
        if language in ("sh", "bash"):
            examples += [Example("sh", command + "\n") for command in _commands_in(block)]
        elif language in ("python", "pycon"):
            examples.append(Example(language, block))
    # Files that a page shows come first, since a command may stand above its file.
    return sorted(examples, key=lambda example: file_shown_by(example.text) is None)


def texts_in(page: Path) -> list[tuple[str, str]]:
    """The title and the content of each `text` block. One that shows a command's output has no title."""
    return _TEXT.findall(page.read_text("utf-8"))


def file_shown_by(block: str) -> str | None:
    """The name in a first line such as `# reader.py`."""
    named = re.match(r"# (\w+\.py)\n", block)
    return named[1] if named else None


def _commands_in(block: str) -> Iterator[str]:
    for line in block.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:uv run )?(ktdfin .*)", line):
            words = shlex.split(found[1], comments=True)
            yield " ".join(word if word == ">" else shlex.quote(word) for word in words if word != "...")


def write_copy(checkout: Path, path: Path) -> None:
    """Keep the examples in the README and the docs of a release's checkout."""
    parts = [f"# The examples of release {path.parent.name}\n"]
    for page in [*sorted(checkout.glob("README*.md")), *sorted(checkout.glob("docs/*.md"))]:
        for number, example in enumerate(examples_in(page), 1):
            parts.append(f"## {page.relative_to(checkout).as_posix()}, example {number}\n")
            parts.append(f"```{example.language}\n{example.text}```\n")
    path.write_text("\n".join(parts), "utf-8", newline="\n")


def read_copy(path: Path) -> list[Released]:
    found = _IN_A_COPY.findall(path.read_text("utf-8"))
    return [Released(heading, page, Example(language, text)) for heading, page, language, text in found]


def left_to_run(page: list[Released], known: Iterable[Example]) -> list[Released]:
    """One page's examples that are not among the `known`, with the earlier ones that write what they read."""
    known = set(known)
    read: set[str] = set()
    left = []
    for released in reversed(page):
        written = set(_WRITTEN.findall(released.example.text))
        if released.example not in known or written & read:
            left.append(released)
            read |= set(re.findall(r"[\w./-]+", _WRITTEN.sub("", released.example.text)))
    return left[::-1]


def upgrade_links(changelog: str) -> set[str]:
    """Where the steps under each "Upgrading" heading link to."""
    sections = re.findall(r"^### Upgrading\n(.*?)(?=^#|\Z)", changelog, re.MULTILINE | re.DOTALL)
    return set(re.findall(r"\]\(([^)]+)\)", "".join(sections)))


if __name__ == "__main__":
    write_copy(Path(sys.argv[1]), Path(sys.argv[2]))
