"""The replay folder: its design, stored before the first call, and every reply. `docs/formats.md` describes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ktdfin.errors import DataError
from ktdfin.llm import (
    Limits,
    Model,
    Plan,
    Prompt,
    Reply,
    Request,
    Usage,
    has_replies,
    open_session,
    plan_calls,
    read_settings,
    resumes,
)
from ktdfin.memory.replay._deciding import RecordedCall
from ktdfin.memory.replay._design import ReplayDesign
from ktdfin.storage import (
    changed_sources,
    has_sources,
    jsonable,
    keep_sources,
    read_manifest,
    refuse_changes,
    refuse_strays,
    write_json,
)
from ktdfin.wording import Text

_FORMAT = 1
_KIND = "replay"  # also the name of the one call log
_DESIGN = "design.json"


def stored_design(
    folder: Path, settings: dict[str, Any], sources: Mapping[str, str], anyway: bool
) -> ReplayDesign | None:
    """The design that the folder has paid for, if it holds this work. It stands even if it would now be drawn anew."""
    from pydantic import TypeAdapter, ValidationError

    path = folder / _DESIGN
    if not path.is_file() or not has_replies(folder) or not resumes(folder, _KIND, settings):
        return None
    if changed_sources(folder, sources) and not anyway:
        return None
    stored = read_manifest(path, _FORMAT)
    try:
        return TypeAdapter(ReplayDesign).validate_python(stored)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise DataError(f"{path} is damaged: see {place}. Restore it from a copy, or delete it.") from None


def refuse_other_recording(folder: Path, design: ReplayDesign, recorded: Sequence[RecordedCall]) -> None:
    """Release cf8b5ff noted only a recording's first prompt. Its design still shows the figures of the others."""
    if has_sources(folder):
        return
    at_hand = {(call.model.name, _figures_in(call.request)) for call in recorded}
    if not all((design.model.name, _figures_in(call.request)) in at_hand for call in design.calls):
        refuse_changes(folder, _KIND, ["its prompts are from another recording"])


def _figures_in(request: Request) -> frozenset[str]:
    """Numbers with decimals, which new labels leave as they were. A date with dots is none."""
    contents = " ".join(str(message.get("content")) for message in request.messages)
    return frozenset(re.findall(r"(?<![\w.])\d+\.\d+(?!\.?\w)", contents))


def plan_replay(
    folder: Path, design: ReplayDesign, model: Model, settings: dict[str, Any], reading: list[Text]
) -> Plan:
    """Estimate from the real prompts. Nothing is written or sent."""
    periods = len({pair.day for pair in design.pairs})
    scope = f"{len(design.calls):,} calls to {model.name}, about {periods:,} {design.unit}s"
    resumed = folder if resumes(folder, _KIND, settings) else None
    plan = plan_calls(resumed, _prompts(design, model), scope, "replies as long as the recorded ones")
    return replace(plan, summary="\n".join([*map(str, reading), plan.summary]), periods=periods)


def send_replay(
    folder: Path,
    design: ReplayDesign,
    model: Model,
    settings: dict[str, Any],
    sources: Mapping[str, str],
    limits: Limits | None,
    progress: bool,
) -> tuple[list[Reply | None], Usage]:
    """The reply to each call of the design, and what the folder has cost. Only calls without a reply are sent."""
    if read_settings(folder, _KIND) is None:
        refuse_strays(folder, "replay", ["settings.json", "run.json", "recording.json", "report.html", _DESIGN])
    with open_session(folder, _KIND, settings, limits, progress) as session:
        keep_sources(folder, _KIND, sources, has_replies(folder), bool(limits and limits.resume_anyway))
        # The address is left out, since it may hold a key.
        stored = jsonable(replace(design, model=replace(design.model, api_base=None)))
        write_json(folder / _DESIGN, {"format": _FORMAT, **stored})
        return session.ask_all(model.name, _prompts(design, model), retry_empty=False), session.usage


def _prompts(design: ReplayDesign, model: Model) -> list[Prompt]:
    return [
        Prompt(model, call.request, _KIND, str(number), call.reply_tokens) for number, call in enumerate(design.calls)
    ]
