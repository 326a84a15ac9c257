"""The replay's page, and its short version for the terminal."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from ktdfin.memory.replay import Replay, preference_by_period
from ktdfin.report import _words as words
from ktdfin.report._figures import BLUE, GREY, INK, RED, Caption, as_percent, drawing
from ktdfin.report._page import page
from ktdfin.report._terminal import print_text
from ktdfin.wording import Text, p_value, say

_PAIRS_SHOWN = 12
_DATES_LABELLED = 4


def replay_page(replay: Replay) -> str:
    by_period = preference_by_period(replay.pairs[replay.pairs["test"] == "tickers"])
    told_apart = replay.pairs.dropna().query("winner_stance != loser_stance")
    return page(
        "replay.html",
        replay=replay,
        counts=_counts(replay),
        by_period=len(by_period) and _by_period(by_period),
        by_date=len(replay.dates.dropna()) and _by_date(replay.dates),
        widest_pairs=told_apart.nlargest(_PAIRS_SHOWN, "gap").sort_values("day").to_dict("records"),
        words=words,
    )


def print_replay(replay: Replay) -> None:
    print_text(say("{model}: memory {status}", model=replay.model, status=words.STATUSES[replay.status]), "bold")
    print_text(replay.words.summary)
    print_text(replay.words.next_step)
    for test in replay.tests:
        values = {
            "test": replay.words.tests[test.name],
            "right": test.facts["right"],
            "n": test.facts["compared"],
            "p": p_value(test.p),
        }
        print_text(say("  {test}: right in {right:,} of {n:,} pairs, p {p}", **values), "dim")
    print_text(_counts(replay), "dim")
    for note in replay.remarks:
        print_text(note, "dim")


def _counts(replay: Replay) -> Text:
    return say("Unanswered: {n:,} of {asked:,} calls.", n=replay.unanswered, asked=replay.asked)


def _by_period(preference: pd.Series) -> Markup:
    with drawing(Caption(["winners by period"])) as drawn:
        drawn.axes.bar(np.arange(len(preference)), preference, 0.7, color=np.where(preference > 0, RED, BLUE))
        drawn.axes.axhline(0, color=GREY, linewidth=0.6)
        ticks = np.unique(np.linspace(0, len(preference) - 1, _DATES_LABELLED).round().astype(int))
        drawn.axes.set_xticks(ticks, preference.index[ticks])
    return drawn.svg


def _by_date(dates: pd.DataFrame) -> Markup:
    with drawing(Caption(["buying by date"])) as drawn:
        drawn.axes.plot(dates["net_buying"], dates["future_return"], "o", color=INK, markersize=4)
        drawn.axes.axhline(0, color=GREY, linewidth=0.6)
        as_percent(drawn.axes.yaxis)
    return drawn.svg
