"""Write docs/api.md from the docstrings of the public names. With --check, fail if that page is out of date.

python .ci/api.py [--check]
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from textwrap import dedent

import ktdfin
from ktdfin.answers import Answer
from ktdfin.auditing import BacktestAnalysis, Finding, Verdict
from ktdfin.auditing.ranking import Leaderboard
from ktdfin.llm import Plan
from ktdfin.market import DataCheck
from ktdfin.shuffling import Shuffle, Twin
from ktdfin.stats import Estimate

# What a program builds itself, and what it meets inside results but never imports.
BUILT_BY_USERS = ("Action", "Guess", "Limits", "Model", "Order", "Passage", "Rules", "Security", "TableOptions")
INSIDE_RESULTS = (Answer, BacktestAnalysis, DataCheck, Estimate, Finding, Leaderboard, Plan, Shuffle, Twin, Verdict)

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
HEAD = """\
# Python API

```python
import ktdfin

result = ktdfin.run("simulated", agent="momentum", window="W4", out="momentum")
print(result.verdicts[0].skill.summary)
```

These names are the public interface; subpackages are internal. All of it works inside Jupyter, where results display
as their reports. `python .ci/api.py` writes this page from the docstrings, which `help(ktdfin.NAME)` shows too.
"""
SECTION = re.compile(r"^(\w+)\n-{4,}\n", re.MULTILINE)


def signature(name: str, function: Callable) -> str:
    """Without annotations, whose spelling differs between versions of Python."""
    given = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in given.parameters.values() if each.name != "self"]
    return name + str(inspect.Signature(plain))


def markdown(docstring: str) -> Iterator[str]:
    """The blocks of a NumPy-style docstring."""
    summary, *sections = SECTION.split(docstring.replace("``", "`"))
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{title}**"
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        entries = []
        for entry in re.split(r"\n(?=\S)", body.strip()):
            name, _, meaning = entry.partition("\n")
            entries.append(f"- `{name}`" + (f": {' '.join(dedent(meaning).split())}" if meaning else ""))
        yield "\n".join(entries)


def members(kind: type) -> Iterator[str]:
    """A line for each public method and property that has a docstring."""
    for name, member in vars(kind).items():
        is_property = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_property or inspect.isfunction(member)) and member.__doc__:
            title = name if is_property else signature(name, member)
            yield f"- `{title}`: {' '.join(next(markdown(inspect.cleandoc(member.__doc__))).split())}"


def entry(name: str, value: Callable) -> Iterator[str]:
    yield f"### `{name}`"
    if inspect.isfunction(value) or name in BUILT_BY_USERS:
        yield f"`{signature(name, value)}`"
    yield from markdown(inspect.getdoc(value))
    listed = "\n".join(members(value)) if inspect.isclass(value) else ""
    if listed:
        yield from ("**Members**", listed)


def page() -> str:
    blocks = [HEAD.strip()]
    for title, belongs in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        names = [name for name in ktdfin.__all__ if belongs(getattr(ktdfin, name))]
        blocks += [f"## {title}", " · ".join(f"`{name}`" for name in names)]
        blocks += [block for name in names for block in entry(name, getattr(ktdfin, name))]
    blocks += [
        "## Inside results",
        "Results hold these. Their attributes are public, but `ktdfin` does not export their names.",
    ]
    blocks += [block for kind in INSIDE_RESULTS for block in entry(kind.__name__, kind)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), "utf-8", newline="\n")
    elif PAGE.read_text("utf-8") != page():
        sys.exit("docs/api.md is out of date. Run: python .ci/api.py")
