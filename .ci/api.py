"""Keep docs/api.md true to the code. With --check, fail where it is not, and write nothing.

The page's first part is written by hand, since it chooses the members that users may rely on. It must have a section
for each public class, and name no member or argument that the class lacks. The last part is written from the docstrings
of the functions and the settings, all of whose arguments are public.

    python .ci/api.py [--check]
"""

import dataclasses
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import dedent

import ktdfin

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
MARK = "<!-- .ci/api.py writes the rest of this page from the docstrings. -->"
SETTINGS = ("Limits", "Model", "TableOptions")
DOCSTRING_SECTION = re.compile(r"^(\w+)\n-{4,}\n", re.MULTILINE)
CLASS_SECTION = re.compile(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)
FIRST_CELL = re.compile(r"^\| ([^|]*)\|", re.MULTILINE)


def arguments_of(function: Callable) -> list[str]:
    """Without annotations, whose spelling differs between versions of Python."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return str(plain)[1:-1].split(", ")


def members_of(kind: type) -> set[str]:
    """Its methods, properties and fields, and what its `__init__` sets."""
    if dataclasses.is_dataclass(kind):
        return {*dir(kind), *(field.name for field in dataclasses.fields(kind))}
    return {*dir(kind), *re.findall(r"self\.(\w+)(?:: [^=]+)? = ", inspect.getsource(kind))}


def fault_in_call(shown: str, function: Callable) -> str | None:
    """A call may leave out the last arguments, which are then not public."""
    listed = shown.partition("(")[2].removesuffix(")").split(", ")
    actual = arguments_of(function)
    return None if listed in ([""], actual[: len(listed)]) else f"`{shown}` takes ({', '.join(actual)})"


def fault_in_member(kind: type, shown: str) -> str | None:
    """`shown` is a member's name, a call of a method, or a path such as `key.start`."""
    name, dot, rest = re.fullmatch(r"(\w*)(\.?)(.*)", shown).groups()
    if name not in members_of(kind):
        return f"{kind.__name__} has no `{name}`"
    if dot:
        return fault_in_member(typing.get_type_hints(kind)[name], rest)
    return fault_in_call(shown, getattr(kind, name)) if rest else None


def faults_in(by_hand: str) -> Iterator[str]:
    sections = dict(CLASS_SECTION.findall(by_hand))
    classes = {name for name in ktdfin.__all__ if inspect.isclass(getattr(ktdfin, name))}
    for name in sorted(classes - {*sections, *SETTINGS}):
        yield f"`{name}` is public, and has no section"
    for name, text in sections.items():
        if name not in classes:
            yield f"`{name}` has a section, and is no public class"
            continue
        kind = getattr(ktdfin, name)
        faults = [fault_in_call(call, kind) for call in re.findall(rf"^`({name}\(.*\))`$", text, re.MULTILINE)]
        for cell in FIRST_CELL.findall(text):
            faults += [fault_in_member(kind, member) for member in re.findall("`([^`]+)`", cell)]
        yield from filter(None, faults)


def markdown(docstring: str) -> Iterator[str]:
    """The blocks of a NumPy-style docstring."""
    summary, *sections = DOCSTRING_SECTION.split(docstring.replace("``", "`"))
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


def from_docstrings() -> str:
    functions = [name for name in ktdfin.__all__ if inspect.isfunction(getattr(ktdfin, name))]
    blocks = []
    for title, names in (("Settings", SETTINGS), ("Functions", functions)):
        blocks += [f"## {title}", " · ".join(f"`{name}`" for name in names)]
        for name in names:
            value = getattr(ktdfin, name)
            blocks += [f"### `{name}`", f"`{name}({', '.join(arguments_of(value))})`", *markdown(inspect.getdoc(value))]
    return "\n\n".join(blocks)


def main() -> None:
    page = PAGE.read_text("utf-8")
    by_hand = page.partition(MARK)[0]
    faults = list(faults_in(by_hand))
    current = f"{by_hand}{MARK}\n\n{from_docstrings()}\n"
    if "--check" not in sys.argv:
        PAGE.write_text(current, "utf-8", newline="\n")
    elif page != current:
        faults.append("Its last part is out of date. Run: python .ci/api.py")
    if faults:
        sys.exit("\n".join(f"docs/api.md: {fault}" for fault in faults))


if __name__ == "__main__":
    main()
