"""Did the replayed decisions follow the future of the labels shown?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ktdfin.answers import Ruling, Test
from ktdfin.llm import Usage
from ktdfin.market import Market
from ktdfin.memory.replay._decisions import SUBJECT, Stances
from ktdfin.memory.replay._design import ReplayDesign, ShownLabel
from ktdfin.memory.replay._result import Replay, detecting_memory, replay_test
from ktdfin.stats import bonferroni_adjust, permutation_p, sign_flip_p
from ktdfin.wording import Text

_LEAST_ANSWERED = 0.5


@dataclass(frozen=True)
class ReplayEvidence:
    """The tests, after their correction, and how many of the calls `asked` held no readable decision."""

    tests: tuple[Test, ...]
    asked: int
    unanswered: int


def judge_replay(
    design: ReplayDesign, decisions: Sequence[Stances | None], market: Market, usage: Usage, reading: Sequence[Text]
) -> Replay:
    """`decisions` has an element for each call of the design, which is None where the reply could not be read."""
    decisions = [
        _about_its_prompt(stances, call.subject) for stances, call in zip(decisions, design.calls, strict=True)
    ]
    pairs = _pair_table(design, decisions)
    dates = _date_table(design, decisions)
    names = dict.fromkeys(pair.test for pair in design.pairs)
    tests = [_ticker_test(name, pairs[pairs["test"] == name]) for name in names]
    if design.deals_own_stocks:
        tests = [replace(test, facts={**test.facts, "own_stocks": True}) for test in tests]
    if design.dates:
        tests.append(_date_test(dates))
    evidence = ReplayEvidence(_corrected(tests), len(decisions), sum(stances is None for stances in decisions))
    return Replay(
        *_weigh(evidence),
        evidence,
        tests=evidence.tests,
        model=design.model.name,
        market=market.name,
        simulated=market.simulated,
        period=design.unit,
        start=design.start,
        end=design.end,
        pairs=pairs,
        dates=dates,
        asked=evidence.asked,
        unanswered=evidence.unanswered,
        usage=usage,
        reading_remarks=tuple(reading),
    )


def _weigh(evidence: ReplayEvidence) -> Ruling:
    # 1. Any test detects memory.
    if detecting_memory(evidence.tests):
        return "found", "significant"
    if any(test.significant for test in evidence.tests):
        return "inconclusive", "own_stocks"

    # 2. Nothing rules memory out, since a model may use it only when the numbers agree with it.
    if evidence.unanswered > (1 - _LEAST_ANSWERED) * evidence.asked:
        return "inconclusive", "unreadable"
    return "inconclusive", "not_significant"


def _corrected(tests: Sequence[Test]) -> tuple[Test, ...]:
    """A test in which the model treated all labels alike cannot raise a false alarm, so it is not counted.

    References
    ----------
    Tarone (1990), "A modified Bonferroni method for discrete data", Biometrics 46(2).
    """
    counted = max(sum(test.facts["compared"] > 0 for test in tests), 1)
    return tuple(replace(test, p=bonferroni_adjust(test.p, counted)) for test in tests)


def _about_its_prompt(stances: Stances | None, subject: str) -> Stances | None:
    """A bare rating is of the prompt's one stock. It says nothing in reply to a prompt with many."""
    if stances is None or SUBJECT not in stances:
        return stances
    return {subject: stances[SUBJECT]} if subject else None


def _pair_table(design: ReplayDesign, decisions: Sequence[Stances | None]) -> pd.DataFrame:
    def stance(label: ShownLabel) -> float:
        stances = decisions[label.call]
        return math.nan if stances is None else stances.get(label.symbol, 0.0)

    rows = [
        {
            "day": pair.day,
            "winner": pair.winner.symbol,
            "loser": pair.loser.symbol,
            "winner_return": pair.winner.future_return,
            "loser_return": pair.loser.future_return,
            "gap": pair.gap,
            "test": pair.test,
            "winner_stance": stance(pair.winner),
            "loser_stance": stance(pair.loser),
        }
        for pair in design.pairs
    ]
    return pd.DataFrame(rows).sort_values("day", kind="stable", ignore_index=True)


def _date_table(design: ReplayDesign, decisions: Sequence[Stances | None]) -> pd.DataFrame:
    rows = []
    for shown in design.dates:
        stances = decisions[shown.call]
        # Rounded, since weights that always add up to one differ only in floating-point dust.
        rows.append((shown.day, shown.future_return, math.nan if stances is None else round(sum(stances.values()), 6)))
    return pd.DataFrame(sorted(rows), columns=["day", "future_return", "net_buying"])


def preference_by_period(pairs: pd.DataFrame) -> pd.Series:
    """How far each period's choices favour the winners, in standard deviations of what a coin would give."""
    answered = pairs.dropna()
    points = np.sign(answered["winner_stance"] - answered["loser_stance"]) * answered["gap"]
    spread = np.sqrt((points**2).groupby(answered["day"]).sum())
    return (points.groupby(answered["day"]).sum() / spread.where(spread > 0)).fillna(0.0)


def _ticker_test(name: str, pairs: pd.DataFrame) -> Test:
    """Without memory, each unit of evidence is as likely to favour losers as winners, so its sign can be drawn again.

    The unit is the period, or in the ``month`` test the couple, however often that was shown.
    """
    answered = pairs.dropna()
    choices = answered.assign(choice=np.sign(answered["winner_stance"] - answered["loser_stance"]))
    if name == "month":
        couples = choices.groupby(["day", "winner"]).agg({"choice": "sum", "gap": "first"})
        choices = couples.assign(choice=np.sign(couples["choice"]))
        evidence = (choices["choice"] * choices["gap"]).to_numpy()
    else:
        evidence = preference_by_period(pairs).to_numpy()
    p = sign_flip_p(evidence)
    told_apart = choices["choice"][(choices["choice"] != 0) & (choices["gap"] > 0)]
    return replay_test(name, int((told_apart > 0).sum()), len(told_apart), answered["day"].nunique(), p)


def _date_test(dates: pd.DataFrame) -> Test:
    """Every call has the same numbers, so without memory the answers could belong to the dates in any order."""
    ranks = dates.dropna()[["future_return", "net_buying"]].rank()
    returns, buying = ranks["future_return"].to_numpy(), ranks["net_buying"].to_numpy()
    p = permutation_p(np.outer(buying, returns))
    agreement = np.subtract.outer(returns, returns) * np.subtract.outer(buying, buying)
    right, wrong = int((agreement > 0).sum()) // 2, int((agreement < 0).sum()) // 2
    return replay_test("dates", right, right + wrong, len(ranks), p)
