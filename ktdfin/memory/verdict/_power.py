"""What a planned grid can show about memory, before it is paid for."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from ktdfin.analysis import FEWEST_DAYS
from ktdfin.answers import LEVEL
from ktdfin.market import Market
from ktdfin.memory.verdict._foresight import past_volatility
from ktdfin.memory.verdict._rounds import WEEK, share_without_twins, shares_of_twins
from ktdfin.shuffling import SHUFFLED, TWIN, Twin, planned_twins
from ktdfin.wording import Text, percent, say, sentences

if TYPE_CHECKING:
    from ktdfin.runner import Grid

_WEAK_IC = 0.2
_STRONG_IC = 0.4
_WANTED_POWER = 0.8
_MOST_HELD = 20
# The share of its memory that shows in the positions of an agent that also follows prices and is not always the same.
_SHOWS_IN_POSITIONS = 0.8
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Power:
    """All but `summary` are None where the grid cannot detect memory.

    Attributes
    ----------
    chance
        Of detecting a memory whose IC with each week's returns is 0.2.
    effect
        About what the weakest memory that is detected four times in five would earn in a year.
    """

    summary: Text
    chance: float | None = None
    effect: float | None = None


def twins_for(market: Market, grid: Grid) -> int:
    """The number of twins that the grid's list and windows need."""
    return planned_twins(_stocks_offered(market, grid), len(_days_of(market, grid)))


def power_of(market: Market, grid: Grid) -> Power:
    r"""For an agent that holds the better half of a short list, or the best 20 of a wide one.

    .. math:: z = 0.8 \, \mathrm{IC} \, \frac{\varphi(\Phi^{-1}(q))}{\sqrt{q (1 - q)}} \sqrt{n}

    Here q is the share of the list that is held, and n the number of distinct tickers and weeks that are scored.
    A model misremembers a label in the same way each time, so showing it again adds nothing to n.
    """
    days = _days_of(market, grid)
    if len(days) < FEWEST_DAYS:
        return Power(say("{days} trading days are too few to tell.", days=len(days)))
    stocks = grid.members(market)
    planned = twins_for(market, grid)
    offered = _stocks_offered(market, grid)
    shares = {0: share_without_twins(offered)} | shares_of_twins(grid.twins, planned, offered)
    scored = {count: _stock_weeks(market, grid, count) for count in shares}
    needed = say("A backtest of this size needs {n} twins: --twins {n}.", n=planned) if grid.twins < planned else ""
    if not any(scored.values()):
        cannot = say("This grid can neither detect memory nor rule it out.")
        if grid.twins > 1:
            cannot = say("The twins' dates lie past the end of the data, so they can only rule memory out.")
        return Power(sentences(cannot, needed))

    held = min(_MOST_HELD / stocks, 0.5)
    mean_score_of_held = _NORMAL.pdf(_NORMAL.inv_cdf(held)) / held
    per_ic = _SHOWS_IN_POSITIONS * mean_score_of_held * math.sqrt(held / (1 - held))
    rounds = [
        (per_ic * math.sqrt(scored[count]), _NORMAL.inv_cdf(1 - LEVEL * share))
        for count, share in shares.items()
        if scored[count]
    ]

    def chance(ic: float) -> float:
        return max(_NORMAL.cdf(ic * z_per_ic - threshold) for z_per_ic, threshold in rounds)

    weakest_ic = min((threshold + _NORMAL.inv_cdf(_WANTED_POWER)) / z_per_ic for z_per_ic, threshold in rounds)
    daily = market.daily
    volatility = np.nanmedian(np.where(daily.member[days], past_volatility(daily)[days], np.nan))
    yearly_per_ic = _SHOWS_IN_POSITIONS * mean_score_of_held * volatility * daily.rules.days_per_year / math.sqrt(WEEK)
    summary = say(
        "With {stocks:,} stocks, {days:,} days and {twins:,} twins, the chance of detecting a memory that correlates "
        "0.2 with each week's returns is about {weak}, and {strong} if it correlates 0.4.",
        stocks=stocks,
        days=len(days),
        twins=grid.twins,
        weak=percent(min(chance(_WEAK_IC), 0.99), False, 0),
        strong=percent(min(chance(_STRONG_IC), 0.99), False, 0),
    )
    no_bound = say("It cannot rule memory out.") if grid.twins < 2 else ""
    return Power(sentences(summary, no_bound, needed), chance(_WEAK_IC), float(weakest_ic * yearly_per_ic))


def _stocks_offered(market: Market, grid: Grid) -> int:
    return len(market.symbols) if grid.universe is None else grid.members(market)


def _days_of(market: Market, grid: Grid) -> list[int]:
    return sorted({row for window in grid.windows for row in market.daily.periods(window.start, window.end)})


def _stock_weeks(market: Market, grid: Grid, twins: int) -> float:
    """The distinct tickers and weeks that the round of so many twins scores, less what centring the twins costs."""
    daily = market.daily
    shown = np.zeros(daily.member.shape, bool)
    for episode in grid.episodes():
        if not twins and (episode.mask == SHUFFLED or (episode.mask, episode.mode) == ("bright", "memory-only")):
            rows = daily.periods(episode.window.start, episode.window.end)
            listed = grid.listed(market, episode.window)
            shown[rows] |= np.isin(daily.symbols, listed) if listed else daily.member[rows]
        elif episode.mask == TWIN and episode.seed < twins:
            twin = grid.shown(market, episode)
            assert isinstance(twin, Twin)
            if twin.key.contrary:
                continue
            offered = twin.market.member[twin.market.periods(twin.key.start, twin.key.end).start]
            rows = daily.periods(twin.key.start, twin.key.end)
            shown[rows] |= np.isin(daily.symbols, np.array(twin.market.symbols)[offered])
    kept = 1 - 1 / twins if twins > 1 else 1.0
    return kept * np.count_nonzero(shown) / WEEK
