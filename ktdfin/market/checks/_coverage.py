"""What the data leave out: days, bars and the securities that failed."""

import numpy as np

from ktdfin.market._clock import DAY
from ktdfin.market._market import Market
from ktdfin.market._rules import usual_step
from ktdfin.market.checks._defect import Defect, DefectCase, Panel, defect, moment
from ktdfin.wording import say

# The most calendar days from one trading day to the next: the Spring Festival of 2020, and Hurricane Sandy.
_LONGEST_BREAK = {"a-share": 11, "us": 5, "crypto": 1}
_EARLY_END = 20  # Trading days before the rest. A security that stopped later may only be suspended.
# In fewer securities or days than these, it is no surprise that none fails.
_ENOUGH_SECURITIES = 10
_ENOUGH_DAYS = np.timedelta64(365, "D")


def coverage_defects(market: Market) -> list[Defect]:
    market = market.daily
    last_bar = len(market.times) - 1 - market.traded[::-1].argmax(axis=0)
    return [
        *_calendar(market),
        *_weekends(market),
        *_gaps(market),
        *_early_ends(market, last_bar),
        *_survivorship(market, last_bar),
    ]


def _calendar(market: Market) -> list[Defect]:
    steps = np.diff(market.days).astype(int)
    usual = usual_step(market.days)
    if usual > 1:
        summary = say(
            "The bars are about {days} days apart. Yearly figures allow for that, but a day in a factor or a prompt is "
            "one bar.",
            days=usual,
        )
        return defect("calendar", summary, 1, [DefectCase("", moment(market.days[0]), moment(market.days[-1]))])
    holes = np.flatnonzero(steps > _LONGEST_BREAK.get(market.rules.name, max(_LONGEST_BREAK.values())))
    cases = [
        DefectCase("", moment(market.days[t] + DAY), moment(market.days[t + 1] - DAY), "longer than any holiday")
        for t in holes
    ]
    empty = ~(market.traded | np.isfinite(market.open)).any(axis=1)
    cases += [DefectCase("", moment(day), moment(day), "a trading day") for day in market.days[empty]]
    summary = say("Days or stretches of days with no bars at all: {count:,}.", count=len(cases))
    return defect("calendar", summary, len(cases), cases)


def _weekends(market: Market) -> list[Defect]:
    return Panel(market.times, market.symbols).flag(
        "calendar",
        market.traded & (~np.is_busday(market.days) & (market.rules.days_per_year < 360))[:, None],
        lambda count: say("Bars dated on a weekend: {count:,}.", count=count),
        lambda t, i: "",
    )


def _gaps(market: Market) -> list[Defect]:
    absent = market.member & ~market.traded & market.traded.any(axis=1, keepdims=True)
    return Panel(market.times, market.symbols).flag(
        "gap",
        absent,
        lambda count: say(
            "Member-days with no bar, taken as suspensions: {count:,} of {total:,} ({share:.2%}).",
            count=count,
            total=int(market.member.sum()),
            share=count / max(market.member.sum(), 1),
        ),
        lambda t, i: "",
    )


def _early_ends(market: Market, last_bar: np.ndarray) -> list[Defect]:
    columns = np.flatnonzero(last_bar < last_bar.max() - _EARLY_END)
    cases = (
        DefectCase(market.symbols[i], moment(market.times[last_bar[i]]), moment(market.times[last_bar[i]]), "last bar")
        for i in columns
    )
    summary = say("Securities whose bars end early, and which keep their last price: {count:,}.", count=len(columns))
    return defect("ends_early", summary, len(columns), cases)


def _survivorship(market: Market, last_bar: np.ndarray) -> list[Defect]:
    days = market.days[market.member.any(axis=1)]
    ever = market.member.any(axis=0)
    if market.simulated or ever.sum() < _ENOUGH_SECURITIES or days[-1] - days[0] < _ENOUGH_DAYS:
        return []
    final = market.member[market.member.any(axis=1)][-1]
    if (ever & (~final | (last_bar < last_bar.max() - _EARLY_END))).any():
        return []
    summary = say(
        "None of the {count:,} securities leaves the universe or stops trading in {years:.1f} years. "
        "A list that was chosen at the end holds only survivors, which flatters every return.",
        count=int(ever.sum()),
        years=(days[-1] - days[0]) / _ENOUGH_DAYS,
    )
    return defect("survivorship", summary, 1, [DefectCase("", moment(days[0]), moment(days[-1]))])
