"""Where real models' recall of the market ends, as the study in ``probes/memory`` measured it."""

import re
from typing import NamedTuple

from ktdfin.errors import UsageError
from ktdfin.wording import Text, say


class MeasuredCutoff(NamedTuple):
    """The last month of a model's recall of the US market, and the 95% interval."""

    month: str
    low: str
    high: str


# The study measured claude-haiku-4-5 twice. The later result stands, since too early a cutoff hides memory.
MEASURED_CUTOFFS = {
    "claude-haiku-4-5": MeasuredCutoff("2025-01", "2022-09", "2025-08"),
    "claude-opus-4-7": MeasuredCutoff("2025-08", "2025-07", "2026-02"),
    "claude-sonnet-4-6": MeasuredCutoff("2025-03", "2025-03", "2026-01"),
    "claude-sonnet-5": MeasuredCutoff("2025-10", "2025-06", "2025-10"),
    "deepseek-v4-flash": MeasuredCutoff("2025-07", "2024-11", "2025-07"),
    "gemini-2-5-flash": MeasuredCutoff("2024-08", "2024-02", "2024-08"),
    "gemini-2-5-pro": MeasuredCutoff("2024-05", "2023-12", "2024-05"),
    "gpt-5-4-mini": MeasuredCutoff("2025-09", "2024-10", "2025-09"),
    "gpt-5-5": MeasuredCutoff("2025-06", "2025-04", "2025-09"),
    "kimi-k2-6": MeasuredCutoff("2025-02", "2024-10", "2025-03"),
    "llama-3-1-70b": MeasuredCutoff("2023-12", "2022-07", "2023-12"),
    "llama-3-3-70b": MeasuredCutoff("2022-03", "2016-07", "2024-08"),
    "qwen3-30b-a3b": MeasuredCutoff("2024-06", "2022-09", "2024-07"),
    "qwen3-6-27b": MeasuredCutoff("2024-12", "2024-05", "2024-12"),
    "qwen3-6-35b-a3b": MeasuredCutoff("2025-01", "2024-05", "2025-01"),
}

# These name the same weights: a host's prefix, a precision, or the date by which OpenAI and Anthropic pin a release.
_PREFIX = re.compile(r".*/|(?:\w+-)?(?:anthropic|openai|meta)-")
_SUFFIXES = re.compile(r"(?:-(?:instruct|awq|fp8\w*|groq|v1-0|20\d\d-?\d\d-?\d\d))+$")


def measured_cutoff(model_name: str) -> MeasuredCutoff | None:
    """The cutoff of this very model under any host's name for it. A relative's cutoff would be no evidence."""
    spelled = re.sub(r"[ ._:@]", "-", model_name.lower())
    return MEASURED_CUTOFFS.get(_SUFFIXES.sub("", _PREFIX.sub("", spelled)))


def check_cutoff(model_name: str, stated: object) -> None:
    """Refuse a cutoff that the model is known to remember beyond, since days after it count as free of memory."""
    cutoff = measured_cutoff(model_name)
    if cutoff and stated is not None and str(stated)[:7] < cutoff.low:
        raise UsageError(
            f"`--cutoff` is {stated}, but in ktdfin's study {model_name} recalled the market up to {cutoff.month} "
            f"(95% interval {cutoff.low} to {cutoff.high}). Give a day after {cutoff.high}, or leave it out."
        )


def cutoff_notes(model_name: str) -> list[Text]:
    """A sentence with the model's measured cutoff, if it has one."""
    cutoff = measured_cutoff(model_name)
    if cutoff is None:
        return []
    return [
        say(
            "In ktdfin's study, {model} recalled the US market up to {month} (95% interval {low} to {high}). "
            "A backtest before then may be remembered, and a later one is not proved safe.",
            model=model_name,
            **cutoff._asdict(),
        )
    ]
