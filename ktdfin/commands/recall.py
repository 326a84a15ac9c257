"""``ktdfin recall``: what a model remembers of a market."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import File, Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import (
    CONFIG,
    FAIL_ON_MEMORY,
    FIGURES,
    LANG,
    LIMITS,
    MODEL,
    limits_from,
    model_from,
    print_report_path,
)
from ktdfin.errors import UsageError
from ktdfin.options import split_list

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._universe import UniverseSource
    from ktdfin.llm import Limits, Model, Plan
    from ktdfin.memory.recall import Recall


@recorded
def recall(
    market: MarketSource,
    *,
    model: str | Model | None = None,
    window: str | Sequence[str] | None = None,
    universe: UniverseSource | int | None = None,
    period: str | None = None,
    batch: int | None = None,
    quick: bool = False,
    questions: File | None = None,
    answers: File | None = None,
    effect: float = 0.10,
    out: Folder = "ktdfin-out/recall",
    limits: Limits | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Recall | Plan:
    """Have a model score every member in every period from names and dates alone, and test the scores.

    The same call again resumes, and pays only for calls that were in flight.

    Parameters
    ----------
    market, model, window
        As for `run`.
    universe
        Ask only about these symbols, or those in this file, or this many members, the largest before the window.
    period : {"month", "week", "day"}
        By default months, or weeks in a window of fewer than six months.
    batch
        The most stocks in one call. By default 50, or up to 100 where that keeps a period to seven calls.
    quick
        Ask only about each period's best and worst stocks and the index, in at most 60 calls. This can find recall,
        but not rule it out.
    questions
        Call no model, and write the prompts to this file: ``.jsonl`` for the provider's batch API, or ``.csv``.
        `model` may then be left out.
    answers
        Call no model, and score the replies in this file: the batch's output, or the table with its answers filled in.
        `model` may then be left out.
    effect
        As for `audit`.
    out
        The folder for ``report.html``, ``recall.json`` and the calls.
    dry_run
        As for `probe`.

    Returns
    -------
    Recall
        Whether the scores knew the returns that followed, and what that would be worth.
    Plan
        With `dry_run` or `questions`, the calls that are left and their cost.

    Raises
    ------
    UnfinishedError
        The budget or the provider stopped it. Everything paid for is in `out`.
    """
    from ktdfin.auditing import Settings
    from ktdfin.commands._market import load_market
    from ktdfin.commands._universe import read_offer
    from ktdfin.llm import Model
    from ktdfin.market import parse_windows
    from ktdfin.memory.recall import (
        Survey,
        as_begun,
        ask_model,
        export_questions,
        import_answers,
        judge_recall,
        plan_recall,
    )
    from ktdfin.report import recall_page, save_report

    if questions and answers:
        raise UsageError("Give `--questions` first, and `--answers` once the model has replied.")
    effect = Settings(effect).effect
    prices = load_market(market)
    folder = Path(out).expanduser()
    windows = parse_windows(split_list(window), prices)
    survey = Survey.over(prices, windows, period, batch, quick, read_offer(universe, prices))
    survey = as_begun(folder, survey, batch_was_given=batch is not None)
    asked = Model(model) if isinstance(model, str) else model
    if dry_run and (asked or questions or answers):
        return plan_recall(folder, survey, asked)
    if questions:
        return export_questions(folder, survey, asked, Path(questions).expanduser())
    if answers:
        answered = import_answers(folder, survey, asked, Path(answers).expanduser())
    elif asked:
        answered = ask_model(folder, survey, asked, limits, progress)
    else:
        raise UsageError("Name the model with `--model`, or write the prompts with `--questions`.")
    result = judge_recall(answered, effect)
    save_report(folder, recall_page(result), "recall.json", result.to_dict())
    return result


def load_recall(source: Folder | Recall) -> Recall:
    """The result in a folder that `recall` has finished, for `audit`. No model is called."""
    from ktdfin.memory.recall import Recall, judge_recall, read_answers

    if isinstance(source, Recall):
        return source
    path = Path(source).expanduser()
    return judge_recall(read_answers(path.parent if path.name == "recall.json" else path))


@command(
    recall,
    groups={
        MAIN: ["market", "model", "window", "universe", "quick", "out", "dry_run"],
        "The questions": ["period", "batch", "questions", "answers"],
        "The verdict": ["effect", "fail_on"],
    },
    extra=[*MODEL, *LIMITS, *TABLE, FAIL_ON_MEMORY, CONFIG, FIGURES, LANG],
)
def recall_command(keywords: Values, extra: Values) -> None:
    """Ask a model how stocks did, from names and dates alone.

    The same command again resumes.
    """
    from ktdfin.llm import Plan
    from ktdfin.report import print_recall, print_text

    keywords["market"] = market_from(keywords["market"], extra)
    keywords["model"] = model_from(keywords["model"], extra)
    result = recall(**keywords, limits=limits_from(extra))
    if isinstance(result, Plan):
        print_text(result)
        return
    print_recall(result)
    print_report_path(result, keywords["out"])
    if "memory" in extra["fail_on"] and result.status == "found":
        sys.exit(1)
