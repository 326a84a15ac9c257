"""An outside agent's backtests as the arms of one experiment."""

import itertools
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ktdfin.backtests import Arm, Backtest
from ktdfin.errors import DataError, UsageError
from ktdfin.gateway._recognition import recognition
from ktdfin.gateway._recording import Recording
from ktdfin.llm import cutoff_notes
from ktdfin.masking import LEVELS
from ktdfin.shuffling import SHUFFLED, TWIN
from ktdfin.wording import Text, say

_WITH_KEY = (SHUFFLED, TWIN)
ARM_LEVELS = (*LEVELS, *_WITH_KEY)
_USAGE = (
    "Write LEVEL=PATH or LEVEL=PATH,RECORDING, as in blinded=trades.csv,recordings/blinded. "
    "Write twin=PATH,DIR or shuffled=PATH,DIR with the --out folder of `ktdfin shuffle`."
)
_SLACK = np.timedelta64(10, "D")  # A decision may come a long holiday before its trade.


def parse_arm(value: str) -> tuple[str | Path, ...]:
    """The level and the paths of ``LEVEL=PATH,RECORDING`` or, for a twin or a shuffle, ``LEVEL=PATH,DIR,RECORDING``.

    A path may hold commas itself: the splits are where all the parts exist.
    """
    level, equals, rest = value.partition("=")
    if not equals or not rest.strip():
        raise UsageError(f"--arm is {value!r}. {_USAGE}")
    level = level.strip().lower()
    if level not in ARM_LEVELS:
        raise UsageError(f"--arm has the level {level!r}. Use {', '.join(ARM_LEVELS)}.")
    commas = [at for at, sign in enumerate(rest) if sign in ",，"]
    for count in range(3 if level in _WITH_KEY else 2):
        for splits in itertools.combinations(commas, count):
            parts = [rest[start + 1 : stop].strip() for start, stop in itertools.pairwise([-1, *splits, len(rest)])]
            paths = [Path(part.strip('"')).expanduser() for part in parts if part]
            if paths and all(map(os.path.exists, paths)):
                return (level, *paths)
    missing = next((path for path in paths if not os.path.exists(path)), rest)  # noqa: PTH110
    raise UsageError(f"--arm {value}: there is no {missing}. {_USAGE}")


def as_arm(backtest: Backtest, agent: str, level: str, seed: int, recording: Path | None = None) -> Backtest:
    """The backtest as one arm of `agent`, with what the recording says its model saw and said."""
    arm = replace(
        backtest, name=f"{agent} {level} seed {seed}", agent=agent, arm=Arm(level, seed=seed, recording=recording)
    )
    if recording is None and level in _WITH_KEY:
        return arm
    if recording is None:
        unproven = say("No recording shows that {name} ran at the level stated.", name=arm.name)
        return replace(arm, remarks=(*arm.remarks, unproven))
    recorded = Recording(recording)
    # A twin or a shuffled market needs no mask, so its calls are recorded under bright.
    expected = "bright" if level in _WITH_KEY else level
    made = recorded.settings()["mask"]
    if made != expected:
        raise UsageError(
            f"{recording} was recorded with `--mask {made}`, but `--arm` calls it {level}. Check the order."
        )
    notes, gaps, models = _review(arm, recorded)
    notes += [note for model in models for note in cutoff_notes(model)]
    seen_through = recognition(recorded, backtest.market) if backtest.market and made != "bright" else ""
    if seen_through:
        notes.append(seen_through)
    arm = replace(arm, arm=replace(arm.arm, models=models, prompts=recorded.prompts_name(), seen_through=seen_through))
    if backtest.seen_in_full:  # Its own files hold every call, and date those that a pattern cannot.
        return replace(arm, remarks=(*arm.remarks, *notes))
    return replace(arm, passages=recorded.passages, seen_in_full=not gaps, remarks=(*arm.remarks, *notes, *gaps))


def _review(backtest: Backtest, recording: Recording) -> tuple[list[Text], list[Text], tuple[str, ...]]:
    """Notes on the recording, the reasons why it may not hold all that the model saw, and the models that it called."""
    counts: Counter[str] = Counter()
    days = set()
    models = set()
    for _, call in recording.calls():
        counts.update(calls=1, undated=not call.get("date"), guessed=bool(call.get("real_tickers")))
        days.add(str(call.get("date") or "")[:10])
        request = call.get("request")
        if isinstance(request, dict) and request.get("model"):
            models.add(str(request["model"]))
    if not counts["calls"]:
        raise DataError(
            f"{recording.path} holds no answered call, so the agent did not go through the proxy. "
            "Set its base URL to the proxy's and run it again."
        )
    dated = sorted(days - {""})
    if dated and (dated[-1] < str(backtest.start - _SLACK) or dated[0] > str(backtest.end + _SLACK)):
        raise DataError(
            f"The calls in {recording.path} are dated {dated[0]} to {dated[-1]}, but the trades beside it run from "
            f"{backtest.start} to {backtest.end}. Give this run's own recording, and check the proxy's "
            f"`--date-pattern`."
        )
    values = {"name": backtest.name, "calls": counts["calls"]}
    notes: list[Text] = []
    # `verify` tests look-ahead by a rerun, which needs no dates.
    if counts["undated"] and not backtest.seen_in_full and "asked" not in recording.settings():
        notes.append(
            say(
                "{n:,} of the {calls:,} calls of {name} have no market date. Give ktdfin proxy a --date-pattern.",
                n=counts["undated"],
                **values,
            )
        )
    if counts["guessed"]:
        notes.append(
            say(
                "In {n:,} of the {calls:,} calls of {name}, the masked model wrote a real ticker by itself. "
                "The agent may have acted on it.",
                n=counts["guessed"],
                **values,
            )
        )
    allowed = recording.settings().get("allow")
    if allowed and backtest.arm.mask != "bright":
        notes.append(say("The proxy let this pass unmasked for {name}: {what}.", what=", ".join(allowed), **values))
    gaps: list[Text] = []
    unread = recording.unread()
    if unread:
        gaps.append(
            say("Calls of {name} with images, searches or routes that cannot be read: {n:,}.", n=unread, **values)
        )
    missed = _days_without_calls(backtest, dated)
    if len(missed) and not counts["undated"]:
        gaps.append(
            say(
                "Days on which {name} traded with no recorded call in the ten days before: {n:,}. The first is {day}.",
                n=len(missed),
                day=str(missed[0]),
                **values,
            )
        )
    return notes, gaps, tuple(sorted(models))


def _days_without_calls(backtest: Backtest, dated: list[str]) -> np.ndarray:
    """Days with a trade but no call in the days before."""
    traded = np.unique(backtest.fills["time"].to_numpy("datetime64[D]"))
    called = np.array(dated, "datetime64[D]")
    return traded[called.searchsorted(traded - _SLACK) == called.searchsorted(traded, "right")]
