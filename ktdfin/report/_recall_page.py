"""The recall test's page, and its short version for the terminal."""

import math
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from ktdfin.answers import Answer
from ktdfin.memory.recall import Recall
from ktdfin.report import _words as words
from ktdfin.report._figures import BLUE, GREY, INK, RED, Caption, as_percent, drawing
from ktdfin.report._page import page
from ktdfin.report._terminal import print_text
from ktdfin.report.answers import LEVEL_NAMES
from ktdfin.wording import Text, percent, say, sentences

_FLAT = 50
_WINDOW = "#f3ecd9"
_MOST_LABELS = 60
_STRONG = 1.5  # agreement that gets the full colour


def recall_page(recall: Recall) -> str:
    periods = recall.by_period
    results = recall.to_dict()
    scored = periods["ic"].notna().any()
    calls = recall.index_calls
    called = calls["score"].notna().any()
    return page(
        "recall.html",
        recall=recall,
        results=results,
        market=recall.answers.survey.market,
        cutoff=_cutoff(recall),
        counts=_counts(recall),
        levels=LEVEL_NAMES,
        worth=_worth,
        by_period=periods["whole_ic"].notna().any() and _by_period(recall),
        direction=called and _direction(calls),
        timeline=(called or calls["unknown"].any()) and _timeline(recall),
        map=scored and _map(recall),
        colours={"right": RED, "wrong": BLUE, "chance": GREY, "window": _WINDOW},
        words=words,
    )


def print_recall(recall: Recall) -> None:
    print_text(say("{model}: memory {status}", model=recall.model, status=words.STATUSES[recall.status]), "bold")
    for line in filter(None, (recall.words.summary, _cutoff(recall), recall.words.next_step)):
        print_text(line)
    for name, level in recall.levels.items():
        line = say("  {level}: {status}", level=LEVEL_NAMES[name], status=words.STATUSES[level.status])
        print_text(say("{line}, worth {worth}", line=line, worth=_worth(level)) if _worth(level) else line)
    print_text(_counts(recall), "dim")
    for note in recall.remarks:
        print_text(note, "dim")


def _worth(level: Answer) -> Text:
    effect = level.effect
    if effect is None or not math.isfinite(effect.error):
        return ""
    return say(
        "{value} a year ({low} to {high})",
        value=percent(effect.value),
        low=percent(effect.low),
        high=percent(effect.high),
    )


def _cutoff(recall: Recall) -> Text:
    """Where the recall ends, and how much of the window that leaves to it."""
    survey = recall.answers.survey
    cutoff = recall.cutoff_estimate
    if cutoff is None:
        return say("No end to the recall shows in the periods asked about.") if recall.status == "found" else ""
    dates = {"date": cutoff.day, "low": cutoff.low, "high": cutoff.high}
    if cutoff.basis == "accuracy":
        estimate = say("Its answers stop being right at about {date} ({low} to {high}), its likely cutoff.", **dates)
    else:
        estimate = say("It stops answering at about {date} ({low} to {high}), its likely cutoff.", **dates)
    if cutoff.high < survey.starts[0]:
        return sentences(estimate, say("The whole window lies after that."))
    before = int((survey.ends <= cutoff.day).sum())
    after = int((survey.starts > cutoff.high).sum())
    against_window = say(
        "Of the window's {n} periods, {before} lie before that, and {after} surely after it.",
        n=len(survey.periods),
        before=before,
        after=after,
    )
    return sentences(estimate, against_window)


def _counts(recall: Recall) -> Text:
    periods = recall.by_period
    unanswered = say(
        "Unanswered: {missing:,} of {asked:,} scores for stocks, and {silent:,} of {periods:,} for the market.",
        missing=int((periods["asked"] - periods["answered"]).sum()),
        asked=int(periods["asked"].sum()),
        silent=int(periods["market_score"].isna().sum()),
        periods=len(periods),
    )
    unknown = int(periods["unknown"].sum())
    said_so = say('For {n:,} of those stocks the model said "unknown".', n=unknown) if unknown else ""
    return sentences(unanswered, said_so)


def _date_axis(axes: Any, starts: pd.Series, most: int) -> None:
    ticks = np.unique(np.linspace(0, len(starts) - 1, most).round().astype(int))
    axes.set_xticks(ticks, starts.iloc[ticks].dt.strftime("%Y-%m-%d"))
    axes.set_xlim(-0.6, len(starts) - 0.4)


def _by_period(recall: Recall) -> Markup:
    periods = recall.by_period
    with drawing(Caption(["ic by period"])) as drawn:
        axes = drawn.axes
        at = np.arange(len(periods))
        band = np.repeat(periods["chance"].to_numpy(), 2)
        axes.fill_between(np.add.outer(at, [-0.5, 0.5]).ravel(), -band, band, color=GREY, alpha=0.2, linewidth=0)
        axes.bar(at, periods["whole_ic"].fillna(0), 0.7, color=np.where(periods["whole_ic"] > 0, RED, BLUE))
        axes.axhline(0, color=GREY, linewidth=0.6)
        if recall.cutoff is not None and periods["start"].iloc[0] <= recall.cutoff < periods["end"].iloc[-1]:
            axes.axvline((periods["end"] <= recall.cutoff).sum() - 0.5, color=INK, linestyle="--", linewidth=1)
        _date_axis(axes, periods["start"], 4)
    return drawn.svg


def _direction(calls: pd.DataFrame) -> Markup:
    with drawing(Caption(["index against score"])) as drawn:
        drawn.axes.plot(calls["score"], calls["return"], "o", color=INK, markersize=4)
        drawn.axes.axhline(0, color=GREY, linewidth=0.6)
        as_percent(drawn.axes.yaxis)
    return drawn.svg


def _timeline(recall: Recall) -> Markup:
    """The index's return in each period, coloured by the model's call, with the window and the cutoff."""
    calls = recall.index_calls
    survey = recall.answers.survey
    # A model is asked for 50 to mean flat, but one that keeps to its own scale is split at its median.
    scores = calls["score"]
    flat = _FLAT if scores.min() <= _FLAT <= scores.max() or scores.isna().all() else scores.median()
    agrees = np.sign(scores - flat) * np.sign(calls["return"])
    colours = np.select([agrees > 0, agrees < 0], [RED, BLUE], GREY)
    widths = (calls["end"] - calls["start"]).dt.days + 1
    with drawing(Caption(["timeline"]), 10.5, 2.6) as drawn:
        axes = drawn.axes
        axes.axvspan(survey.starts[0], survey.ends[-1], color=_WINDOW, linewidth=0)
        axes.bar(calls["start"], calls["return"].fillna(0), widths * 0.8, align="edge", color=colours)
        axes.axhline(0, color=GREY, linewidth=0.6)
        cutoff = recall.cutoff_estimate
        if cutoff:
            axes.axvline(cutoff.day, color=INK, linestyle="--", linewidth=1)
            axes.plot([cutoff.low, cutoff.high], [0.96, 0.96], "|-", color=INK, transform=axes.get_xaxis_transform())
        axes.margins(x=0.01)
        as_percent(axes.yaxis)
    return drawn.svg


def _map(recall: Recall) -> Markup:
    from matplotlib.colors import LinearSegmentedColormap

    cells = recall.agreement[recall.by_stock.index].T
    colours = LinearSegmentedColormap.from_list("agreement", [BLUE, "white", RED]).with_extremes(bad="#d9dce1")
    with drawing(Caption(["map"]), 10.5, min(0.6 + 0.135 * len(cells), 8.0), left=0.9) as drawn:
        axes = drawn.axes
        axes.imshow(cells, colours, aspect="auto", interpolation="none", vmin=-_STRONG, vmax=_STRONG)
        rows = np.arange(0, len(cells), 1 if len(cells) <= _MOST_LABELS else -(-len(cells) // 25))
        axes.set_yticks(rows, cells.index[rows], fontsize=7.5)
        _date_axis(axes, recall.by_period["start"], 7)
    return drawn.svg
