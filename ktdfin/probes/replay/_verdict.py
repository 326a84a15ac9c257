"""Did the replayed decisions follow the future of the labels shown?"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.answers import LEVEL, Status
from ktdfin.llm import Usage
from ktdfin.market import Market
from ktdfin.probes.replay._decisions import SUBJECT, Stances
from ktdfin.probes.replay._design import ReplayDesign, ShownLabel
from ktdfin.probes.replay._result import Replay, ReplayTest
from ktdfin.stats import monte_carlo_p, permutation_p
from ktdfin.wording import p_value, percent, say, sentences

_DRAWS = 20_000
_ROUNDING = 1e-9  # A draw that repeats the observed signs does as well.
_LEAST_ANSWERED = 0.5


def judge_replay(
    design: ReplayDesign, decisions: Sequence[Stances | None], market: Market, usage: Usage, reading: Sequence[str]
) -> Replay:
    """`decisions` has an element for each call of the design, which is None where the reply could not be read."""
    decisions = [
        _about_its_prompt(stances, call.subject) for stances, call in zip(decisions, design.calls, strict=True)
    ]
    pairs = _pair_table(design, decisions)
    dates = _date_table(design, decisions)
    names = dict.fromkeys(pair.test for pair in design.pairs)
    tests = [_ticker_test(name, pairs[pairs["test"] == name]) for name in names]
    if design.dates:
        tests.append(_date_test(dates))
    tests = _bonferroni(tests)
    unanswered = sum(stances is None for stances in decisions)

    def result(status: Status, summary: str, next_step: str) -> Replay:
        return Replay(
            status,
            summary,
            next_step=next_step,
            tests=tuple(tests),
            model=design.model.name,
            market=market.name,
            simulated=market.simulated,
            period=design.unit,
            start=design.start,
            end=design.end,
            pairs=pairs,
            dates=dates,
            asked=len(decisions),
            unanswered=unanswered,
            usage=usage,
            reading=tuple(reading),
            deals_own_stocks=design.deals_own_stocks,
        )

    # 1. Any test detects memory.
    significant = [test for test in tests if test.p < LEVEL]
    if significant:
        link = say("Test whether its backtest earned by that: ktdfin audit PATH --replay DIR.")
        return result("found", sentences(*map(_found, significant)), link)

    # 2. Nothing rules memory out, since a model may use it only when the numbers agree with it.
    if unanswered > (1 - _LEAST_ANSWERED) * len(decisions):
        unread = say("{n:,} of the {all:,} replies hold no readable decision.", n=unanswered, all=len(decisions))
        advice = say("Read them in the calls folder. If they do decide, pass --decision; no call is paid twice.")
        return result("inconclusive", unread, advice)
    twins = say("Twins test the whole agent, and can rule memory out: ktdfin run --twins N, or ktdfin shuffle --twin.")
    measured = say("The model treated every winner's label and loser's label alike.")
    closest = min(tests[: len(names)], key=lambda test: test.p)
    if closest.compared:
        measured = say(
            "The model preferred the label that went on to win in {share} of {n:,} pairs, which chance could do "
            "(p {p}).",
            share=percent(closest.right / closest.compared, False, 0),
            n=closest.compared,
            p=p_value(closest.p),
        )
    dated = _what_the_dates_showed(tests)
    return result("inconclusive", sentences(measured, dated, say("That does not rule memory out.")), twins)


def _bonferroni(tests: Sequence[ReplayTest]) -> list[ReplayTest]:
    """A test in which the model treated all labels alike cannot raise a false alarm, so it is not counted.

    References
    ----------
    Tarone (1990), "A modified Bonferroni method for discrete data", Biometrics 46(2).
    """
    counted = max(sum(test.compared > 0 for test in tests), 1)
    return [replace(test, p=min(test.p * counted, 1.0)) for test in tests]


def _what_the_dates_showed(tests: Sequence[ReplayTest]) -> str:
    test = next((test for test in tests if test.name == "dates"), None)
    if test is None or test.periods < 2:
        return say("Dates were not tested.")
    if not test.compared:
        return say("It bought as much under every date, so the dates could show nothing.")
    return say("Its buying does not follow the dates shown.")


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


def _ticker_test(name: str, pairs: pd.DataFrame) -> ReplayTest:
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
    evidence = evidence[evidence != 0]
    signs = np.random.default_rng(0).choice([-1, 1], (_DRAWS, len(evidence)))
    p = monte_carlo_p(evidence.sum(), signs @ evidence, _ROUNDING)
    told_apart = choices["choice"][(choices["choice"] != 0) & (choices["gap"] > 0)]
    return ReplayTest(name, int((told_apart > 0).sum()), len(told_apart), answered["day"].nunique(), p)


def _date_test(dates: pd.DataFrame) -> ReplayTest:
    """Every call has the same numbers, so without memory the answers could belong to the dates in any order."""
    ranks = dates.dropna()[["future_return", "net_buying"]].rank()
    returns, buying = ranks["future_return"].to_numpy(), ranks["net_buying"].to_numpy()
    p = permutation_p(np.outer(buying, returns))
    agreement = np.subtract.outer(returns, returns) * np.subtract.outer(buying, buying)
    right, wrong = int((agreement > 0).sum()) // 2, int((agreement < 0).sum()) // 2
    return ReplayTest("dates", right, right + wrong, len(ranks), p)


def _found(test: ReplayTest) -> str:
    if test.name == "month":
        return say(
            "With tickers assigned to the numbers at random, the model preferred the one that beat its industry and "
            "styles over the next month in {share} of {n:,} pairs (p {p}).",
            share=percent(test.right / test.compared, False, 0),
            n=test.compared,
            p=p_value(test.p),
        )
    if test.name == "dates":
        return say(
            "Shown the same numbers under {n} dates, the model bought more under those before a rise (p {p}).",
            n=test.periods,
            p=p_value(test.p),
        )
    return say(
        "With tickers assigned to the numbers at random, the model preferred the one that went on to win in {share} of "
        "{n:,} pairs, over {periods} periods (p {p}).",
        share=percent(test.right / test.compared, False, 0),
        n=test.compared,
        periods=test.periods,
        p=p_value(test.p),
    )
