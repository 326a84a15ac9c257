"""What a dry run says: the calls that a command would make, and their cost."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ktdfin.llm._catalogue import (
    expected_output,
    reasoning_tokens,
    retirement_of,
    settings_not_sent,
)
from ktdfin.llm._cutoffs import cutoff_notes
from ktdfin.llm._keys import servers_of
from ktdfin.llm._messages import Model, Prompt, Usage
from ktdfin.llm._prices import price_of, priced
from ktdfin.llm._record import has_replies, stored_replies
from ktdfin.llm._tokens import count_tokens
from ktdfin.storage import changed_sources


@dataclass(frozen=True)
class Plan:
    """An estimate of the calls that a command has left. An attribute about another command is None or empty.

    Attributes
    ----------
    summary
        The size of the work and its cost, in words.
    usage
        Calls, tokens and cost: by mode for `run`, otherwise by model.
    notes
        What the estimate assumes.
    episodes, steps
        For `run`, the episodes that are left, and their steps by mode.
    power, detectable
        For `run`, if the grid can detect memory: the chance of detecting one that correlates 0.2 with each week's
        returns, and about the smallest yearly gain from memory that it would detect four times in five.
    items
        For `probe`, the number of items.
    periods
        For `recall`, the number of periods.
    tasks, skipped
        For `strategy`, the tasks that would run, and those that lack their data.
    least
        For `strategy`, the usage if every task passed in its first round.
    warnings
        What to read before the price, such as that a model has been retired.
    """

    summary: str
    usage: dict[str, Usage]
    notes: tuple[str, ...]
    episodes: int | None = None
    steps: dict[str, int] = field(default_factory=dict)
    detectable: float | None = None
    items: int | None = None
    periods: int | None = None
    tasks: int | None = None
    skipped: int | None = None
    least: Usage | None = None
    warnings: tuple[str, ...] = ()
    power: float | None = None

    @property
    def total(self) -> Usage:
        return sum(self.usage.values(), Usage())

    def to_frame(self) -> pd.DataFrame:
        """A row for each part of `usage`. `recall` has a single row, and `strategy` has ``least`` and ``most``."""
        if self.least is not None:
            return pd.DataFrame([vars(self.least), vars(self.total)], ["least", "most"])
        if self.periods is not None:
            return pd.DataFrame([{"periods": self.periods} | vars(self.total)])
        frame = pd.DataFrame.from_dict({part: vars(usage) for part, usage in self.usage.items()}, orient="index")
        if self.steps:
            frame.insert(0, "steps", pd.Series(self.steps))
        return frame

    def __str__(self) -> str:
        return "\n".join([*self.warnings, self.summary, *self.notes])

    def _repr_html_(self) -> str:
        return "".join(f"<p>{html.escape(warning)}</p>" for warning in self.warnings) + self.to_frame().to_html()


def plan_calls(folder: Path | None, prompts: Sequence[Prompt], scope: str, reply_length: str) -> Plan:
    """Estimate what `Session.ask_all` would pay for these prompts. Nothing is written or sent.

    Parameters
    ----------
    folder
        The command's folder, whose stored replies are deducted. None deducts nothing.
    scope
        The size of the whole work, such as ``200 items``.
    reply_length
        How the prompts' `reply_tokens` were chosen, such as ``150 tokens a reply``.
    """
    models = dict.fromkeys(prompt.model for prompt in prompts)
    changes = changed_sources(folder, servers_of(models)) if folder and has_replies(folder) else []
    replies = stored_replies(folder, prompts) if folder and not changes else [None] * len(prompts)
    unanswered = [prompt for prompt, reply in zip(prompts, replies, strict=True) if reply is None]
    # Several models may be sent the same request, and counting its tokens is slow.
    requests = {id(prompt.request): prompt.request for prompt in unanswered}
    sizes = {identity: count_tokens(request) for identity, request in requests.items()}

    usage: dict[str, Usage] = {}
    notes = [assumptions_note(reply_length)]
    for model in models:
        left = [prompt for prompt in unanswered if prompt.model == model]
        input_tokens = sum(sizes[id(prompt.request)] for prompt in left)
        output_tokens = sum(expected_output(model, prompt.reply_tokens) for prompt in left)
        usage[model.name] = usage.get(model.name, Usage()) + priced(model, len(left), input_tokens, output_tokens)
        notes += model_notes(model)

    lines = [f"{scope}. Still to ask: about {sum(usage.values(), Usage())}."]
    if len(usage) > 1:
        lines += [f"  {name}: {of_model}" for name, of_model in usage.items()]
    return Plan("\n".join(lines), usage, tuple(notes), warnings=(*retirements(models), *other_work(folder, changes)))


def other_work(folder: Path | None, changes: Sequence[str]) -> tuple[str, ...]:
    """A dry run's warning, if the folder would be refused for these `changes`."""
    if not changes:
        return ()
    return (f"{folder} holds different work: {'; '.join(changes)}. This estimate is for a new folder.",)


def assumptions_note(reply_length: str) -> str:
    return f"This assumes {reply_length}, no cache discount and no retries."


def retirements(models: Iterable[Model | None]) -> tuple[str, ...]:
    """A warning for each of these models that has been retired."""
    warnings = (retirement_of(model) for model in models if model)
    return tuple(dict.fromkeys(filter(None, warnings)))


def model_notes(model: Model, price_flag: str = "--price") -> list[str]:
    """What every dry run should tell the user about a model before it is paid."""
    notes = []
    reasoning = reasoning_tokens(model)
    if reasoning:
        notes.append(
            f"{model.name} reasons, so {reasoning:,} hidden tokens are added to each reply. That is a guess, and the "
            f"real number can be several times as high. `--effort` sets how long it reasons."
        )
        if model.max_tokens and model.max_tokens <= reasoning:
            notes.append(f"With `--max-tokens` at {model.max_tokens:,}, its replies may be cut off.")
    else:
        notes.append(f"No hidden reasoning is assumed for {model.name}.")
    not_sent = settings_not_sent(model)
    if "temperature" in not_sent:
        notes.append(f"{model.name} does not take this temperature, so its own default will apply.")
    if "reasoning_effort" in not_sent:
        notes.append(f"{model.name} does not take the effort {model.effort}, so its own default will apply.")
    if price_of(model) is None:
        notes.append(
            f"The price of {model.name} is unknown. Pass `{price_flag} IN,OUT` in US dollars per million tokens."
        )
    return [*notes, *map(str, cutoff_notes(model.name))]
