"""docs/api.md chooses what users may rely on. It must have every public name, and nothing that the code lacks."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import ktdfin

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
GENERATED = re.compile(r"^::: ktdfin\.(\w+)$", re.MULTILINE)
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


def faults_in(page: str) -> Iterator[str]:
    sections = dict(CLASS_SECTION.findall(page))
    described = {*sections, *GENERATED.findall(page)}
    for name in sorted(set(ktdfin.__all__) - described):
        yield f"`{name}` is public, and has neither a section nor the line `::: ktdfin.{name}`"
    for name in sorted(described - set(ktdfin.__all__)):
        yield f"`{name}` is on the page, and is not public"
    for name in sections.keys() & ktdfin.__all__:
        kind = getattr(ktdfin, name)
        calls = re.findall(rf"^`({name}\(.*\))`$", sections[name], re.MULTILINE)
        faults = [fault_in_call(call, kind) for call in calls]
        for cell in FIRST_CELL.findall(sections[name]):
            faults += [fault_in_member(kind, member) for member in re.findall("`([^`]+)`", cell)]
        yield from filter(None, faults)


def test_the_page_agrees_with_the_code():
    assert list(faults_in(PAGE)) == []


@pytest.mark.parametrize(
    ("listed", "instead", "fault"),
    [
        ("| `next_step` |", "| `next_move` |", "Answer has no `next_move`"),
        ("`previous_date`", "`yesterday`", "View has no `yesterday`"),
        ("`key.universe`", "`key.stocks`", "TwinKey has no `stocks`"),
        ("`drawdowns(count=5)`", "`drawdowns(count=3)`", "`drawdowns(count=3)` takes (count=5)"),
        ("`Rules(name, currency, cash)`", "`Rules(name, cash)`", "`Rules(name, cash)` takes (name, currency, cash,"),
        ("### `Verdict`", "### Verdict", "`Verdict` is public"),
        ("::: ktdfin.verify", "", "`verify` is public"),
        ("::: ktdfin.verify", "::: ktdfin.verify\n::: ktdfin.stats", "`stats` is on the page"),
    ],
)
def test_a_page_that_departs_from_the_code_is_noticed(listed, instead, fault):
    (found,) = set(faults_in(PAGE.replace(listed, instead))) - set(faults_in(PAGE))
    assert found.startswith(fault)
