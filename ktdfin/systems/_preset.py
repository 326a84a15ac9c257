"""A preset: an outside system's rules, its workflow, and its own way of scoring a run."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict

from ktdfin.agents import (
    HARDENED,
    Action,
    ActionError,
    Article,
    DecisionPoint,
    Figure,
    Form,
    View,
    describe_rules,
    point_of,
    render,
    sheet,
    validated,
)
from ktdfin.backtests import Backtest
from ktdfin.llm import Message, Reply, Request, json_objects
from ktdfin.market import Rules
from ktdfin.wording import Text, percent, say

# Takes a request, the key that its reply is stored under, and whether the quick model will do.
Ask = Callable[[Request, str, bool], Awaitable[Reply]]
AnyCase = BeforeValidator(lambda word: str(word).strip().lower())
ReplyText = Annotated[str, BeforeValidator(lambda text: " ".join(map(str, text)) if isinstance(text, list) else text)]

_CORRECTIONS = 2

Metrics = dict[str, float | None]


class ReplyForm(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True)


class Miscalculation(ActionError):
    """A well-formed answer whose numbers do not add up."""


class Step:
    """One decision's calls. Keys are ``STEP.CONVERSATION.TURN``, so a step that was cut off replays for free."""

    def __init__(self, point: DecisionPoint, ask: Ask) -> None:
        self.point = point
        self._ask = ask
        self.counts: Counter[str] = Counter()

    def ours(self, *sections: str) -> str:
        """ReplyText that we add, which must pass the guard. A model's own words are joined to it afterwards."""
        return self.point.guard.check("\n\n".join(filter(None, sections)))

    def opening(self, system: str, user: str) -> list[Message]:
        system = self.point.guard.check_fixed(system)
        return [{"role": "system", "content": system}, {"role": "user", "content": user}]

    async def ask(self, conversation: str, turn: int, request: Request, quick: bool = False) -> Reply:
        return await self._ask(request, f"{self.point.step}.{conversation}.{turn}", quick)

    async def structured(
        self,
        conversation: str,
        messages: list[Message],
        form: type[Form],
        check: Callable[[Form], object] = lambda _: None,
        quick: bool = False,
    ) -> Form | None:
        """An answer that fits `form` and passes `check`, or None when two corrections did not bring one."""
        for turn in range(_CORRECTIONS + 1):
            reply = await self.ask(conversation, turn, Request(tuple(messages)), quick)
            if reply.filtered:  # That is no error of the model's, and a correction would be filtered too.
                return None
            self.counts["checked_replies"] += 1
            try:
                answer = _read(reply.text, form)
                check(answer)
                return answer
            except ActionError as error:
                self.counts["arithmetic_errors" if isinstance(error, Miscalculation) else "format_errors"] += 1
                complaint = self.ours(f"Error: {error} Send the whole object again.")
                said = {key: value for key, value in reply.for_history().items() if key != "tool_calls"}
                said["content"] = said.get("content") or "(no answer)"
                messages = [*messages, said, {"role": "user", "content": complaint}]
        return None


class Workflow(Protocol):
    async def decide(self, step: Step) -> Action: ...

    def typical_reply(self, view: View, conversation: str, turn: int) -> str:
        """A valid reply of the usual length, with which a dry run walks through a step."""


class WorkflowAgent:
    stateless = True

    def __init__(self, workflow: Workflow, ask: Ask) -> None:
        self._workflow = workflow
        self._ask = ask

    async def decide(self, view: View) -> Action:
        point = point_of(view)
        point.news_feed.refuse_if_hardened()
        step = Step(point, self._ask)
        action = await self._workflow.decide(step)
        step.counts["withheld_texts"] += len(point.news_feed.withheld)
        return replace(action, counts=dict(sorted((+step.counts).items())))


def _read(text: str, form: type[Form]) -> Form:
    """Of several objects, the last with one of the form's fields is the one that is meant."""
    found = [value for value in json_objects(text) if value.keys() & form.model_fields.keys()]
    if not found:
        raise ActionError(f"No JSON object with {', '.join(form.model_fields)} could be read.")
    return validated(form, found[-1])


def filler(words: int) -> str:
    return " ".join(["word"] * words)


def heading(point: DecisionPoint, at_open: bool) -> str:
    """The date and the rules."""
    known = f"Data ends at the close of {point.previous_date}."
    if at_open and point.episode.has_opened(point.period):
        known += " The open, at which orders fill, is known too."
    elif at_open:
        known += " The open is not known yet, so that close stands in for it."
    rules = describe_rules(point.rules, point.boards)
    return f"Date: {point.date}. {known}\n\n# Rules\n{rules}" + (f"\n{HARDENED}" if point.hardened else "")


def section(title: str, **entries: Any) -> str:
    return f"# {title}\n{render(sheet(**entries))}"


def identities(point: DecisionPoint, labels: Iterable[str]) -> dict[str, list[str]]:
    """The first columns of a table of stocks."""
    shown = [point.describe(label) for label in labels]
    columns = {"name": [each.name for each in shown], "board": [each.board for each in shown]}
    return {"stock_id": [each.symbol for each in shown]} | {
        name: cells for name, cells in columns.items() if any(cells)
    }


def news_lines(articles: Iterable[Article]) -> str:
    return "\n".join(
        f"- [{each.stock_id or 'market'}, {each.hours_old}h old] " + " | ".join(filter(None, [each.title, each.text]))
        for each in articles
    )


def figure_lines(figures: Mapping[str, Figure]) -> str:
    lines = []
    for item, (value, previous, age) in figures.items():
        before = f"previously {previous:.5g}; " if previous == previous else ""
        lines.append(f"- {item}: {value:.5g} ({before}{age} days old)")
    return "\n".join(lines)


class WorkflowOptions(Protocol):
    """The settings of a run that a workflow may need."""

    @property
    def max_tool_calls(self) -> int: ...

    @property
    def rounds(self) -> int: ...


@dataclass(frozen=True)
class Preset:
    """`daily` takes one step a day on any bars, and `universe` is the most members that are offered by default.

    Attributes
    ----------
    counts
        What its workflow counts. These join `source_metrics`, zeros included.
    metrics
        The source's own metrics of an episode, if it has any.
    summary
        Sentences for the report, from the counts and metrics of all episodes under one mask.
    """

    name: str
    workflow: Callable[[WorkflowOptions], Workflow]
    counts: tuple[str, ...]
    summary: Callable[[str, Counter[str]], list[Text]]
    conventions: tuple[Text, ...] = ()
    metrics: Callable[[Backtest], Metrics] | None = None
    rules: Callable[[Rules], Rules] = lambda rules: rules
    universe: int | None = None
    daily: bool = False
    shows_open: bool = False


def scored(backtest: Backtest, preset: Preset, counts: Sequence[Mapping[str, int]], with_model: bool) -> Backtest:
    """With the source's own metrics, and the totals of each step's `counts`."""
    own = preset.metrics(backtest) if preset.metrics else backtest.source_metrics
    names = (*preset.counts, "withheld_texts") if with_model else ()
    totals = {name: sum(step.get(name, 0) for step in counts) for name in names}
    return replace(backtest, source_metrics={**own, **totals})


def preset_notes(preset: Preset, masks: Sequence[str], backtests: Sequence[Backtest], with_model: bool) -> list[Text]:
    notes = list(preset.conventions)
    names = (*preset.counts, "withheld_texts")
    if preset.shows_open and with_model:
        notes.append(say("As in {preset}, the agent was also shown the open at which it traded.", preset=preset.name))
    for mask in masks:
        totals: Counter[str] = Counter()
        arm = [backtest for backtest in backtests if backtest.arm.mask == mask]
        if arm and preset.metrics:
            notes.append(_source_figures(mask, arm))
        for each in arm:
            totals.update({name: int(each.source_metrics.get(name) or 0) for name in names})
            totals.update(activity(each))
        if totals["steps"]:
            notes += preset.summary(mask, totals)
        if totals["withheld_texts"]:
            text = say(
                "Under {mask}, texts withheld for holding an identifier even after masking: {n:,}.",
                mask=mask,
                n=totals["withheld_texts"],
            )
            notes.append(text)
    return notes


def _source_figures(mask: str, arm: Sequence[Backtest]) -> Text:
    figures = pd.DataFrame([each.source_metrics for each in arm], dtype=float).median()
    values = {
        "mask": mask,
        "total": percent(figures["total_return"]),
        "drawdown": percent(figures["max_drawdown"]),
        "sortino": f"{figures['sortino']:.3g}" if np.isfinite(figures["sortino"]) else "–",
    }
    if len(arm) > 1:
        return say(
            "Under {mask}, median source metrics: return {total}, drawdown {drawdown}, Sortino {sortino}.", **values
        )
    return say("Under {mask}, source metrics: return {total}, drawdown {drawdown}, Sortino {sortino}.", **values)


def activity(backtest: Backtest) -> dict[str, int]:
    steps = 0 if backtest.steps is None else len(backtest.steps)
    return {"steps": steps, "trades": len(backtest.fills), "idle": steps - backtest.fills["time"].nunique()}
