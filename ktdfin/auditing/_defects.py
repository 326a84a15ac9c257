"""Defects in the prices of what an account held, and benchmarks that no index could be."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ktdfin.auditing._fills import MATERIAL, when
from ktdfin.auditing.books import is_implausible
from ktdfin.backtests import LONG_GONE, SMALL_SPLITS, Backtest, Books, Caveat, Note, last_bars
from ktdfin.market import Market
from ktdfin.market.checks import DefectCase, bar_defects
from ktdfin.wording import percent, say

# Adjusted bars have a doubt of their own.
_OF_RETURNS = ("jump", "impossible_bar", "factor")
_MOST_NAMED = 8
_SMALLEST_FALL = -0.13
_USUAL_MOVE = 0.05  # of a stock in a day
_ODD_SHARES = 0.01  # of a holding, which reinvested dividends and rounding may add
_MANY_MEMBERS = 0.05  # With fewer, their lost dividends move the members' mean by about 0.1% a year or less.
_CRASH = 0.5  # of the highest close
_CRASH_DAYS = 60
_WILDEST_DAY = np.log(1.5)
_LARGEST_MOVE = np.log(3)
_FASTEST_GROWTH = np.log(10)  # a year
_HIGHEST_VOLATILITY = 1.5  # a year, which even single coins seldom reach


def held_defects(books: Books) -> list[Note]:
    """What `data check` finds in a stock on days when it was held. It is a doubt if those days moved the account."""
    priced = np.flatnonzero(books.columns >= 0)
    # The bars of a twin or a shuffled market belong to other stocks, with other price limits.
    if not len(priced) or books.backtest.arm.shown:
        return []
    positions = {symbol: position for position, symbol in enumerate(books.symbols)}
    days = books.market.days[books.days.start : books.days.stop]
    held = (books.shares * books.marks)[:-1]
    moved = np.abs(np.nan_to_num(held * books.take(books.market.returns)) / books.base[:, None])
    cases = []
    for defect in bar_defects(_part(books.market, books.columns[priced], books.days.stop)):
        for case in defect.cases if defect.check in _OF_RETURNS else ():
            during = (days >= np.datetime64(case.start, "D")) & (days <= np.datetime64(case.end, "D"))
            if held[during, positions[case.symbol]].any():
                cases.append((float(np.nansum(moved[during, positions[case.symbol]])), defect.check, case))
    if not any(check == "jump" for _, check, _ in cases):
        cases += [(float(moved[day, position]), "jump", case) for day, position, case in _small_splits(books)]
    if not cases:
        return []
    cases.sort(key=lambda each: -each[0])
    names = "; ".join(f"{case} ({check}: {case.detail})" for _, check, case in cases[:_MOST_NAMED])
    note = say("The prices have defects on days when the account held the stock: {cases}.", cases=names)
    remedy = say("See ktdfin data check, and pass a --market that has every split.")
    is_material = sum(size for size, *_ in cases) > MATERIAL
    return [Caveat(note, remedy, doubt=is_material, on_books=is_material)]


def missing_factors(backtest: Backtest, books: Books | None) -> list[Note]:
    """A doubt if stocks without adjustment factors were held, or are many of those that the account is compared with.

    No check of the prices can stand in for this, since a dividend or a small bonus issue looks like an ordinary fall.
    """
    market = backtest.market
    # A twin's tickers are other stocks', and the real run beside it has the doubt.
    if market is None or not market.unadjusted or backtest.arm.twin:
        return []
    members = market.member[market.periods(backtest.start, backtest.end)].any(axis=0)
    lacking = members & np.isin(market.symbols, market.unadjusted)
    held = sorted(set(books.symbols[books.shares.any(axis=0)]) & set(market.unadjusted)) if books else []
    if held:
        note = say(
            "The account held {names}, whose bars lack adjustment factors, so a dividend or split counts as a loss.",
            names=", ".join(held[:_MOST_NAMED]),
        )
    elif lacking.sum() > _MANY_MEMBERS * members.sum():
        note = say(
            "Members whose bars lack adjustment factors: {count:,}. Their dividends and splits count as losses, which "
            "flatters what is compared with them.",
            count=int(lacking.sum()),
        )
    else:
        return []
    remedy = say("Run ktdfin data fetch again for the factors, or pass a --market that has them.")
    return [Caveat(note, remedy, on_books=bool(held))]


def stranded_holdings(books: Books) -> list[Note]:
    """A doubt about stocks that are held after their bars end in a crash, as when a company fails."""
    market = books.market
    if books.backtest.served or books.backtest.arm.shown or market.simulated:
        return []
    names = []
    worth = 0.0
    for position in np.flatnonzero(books.columns >= 0).tolist():
        column = books.columns[position]
        last = last_bars(market)[column]
        if not books.days.start <= last < books.days.stop - LONG_GONE:
            continue
        closes = (market.last_close[:, column] * market.adj_factor[:, column])[max(last - _CRASH_DAYS, 0) : last + 1]
        row = last - books.days.start + 1
        held = books.shares[row, position] * books.marks[row, position]
        if held > 0 and closes[-1] < _CRASH * np.nanmax(closes):
            names.append(books.symbols[position])
            worth += held / books.equity[row]
    if worth <= MATERIAL:
        return []
    note = say(
        "The bars of {names} end in a crash while {share} of the account is in them. They may be worth nothing, and "
        "the books keep them at their last close.",
        names=", ".join(names[:_MOST_NAMED]),
        share=percent(worth, False),
    )
    return [Caveat(note, say("Pass a --market with a last bar at what they paid out."), on_books=True)]


def _small_splits(books: Books) -> Iterator[tuple[int, int, DefectCase]]:
    """Falls no larger than real ones, after which the trades close a position as if it had been split by as much."""
    returns = books.take(books.market.returns)
    for day, position in np.argwhere((returns < _SMALLEST_FALL) & (books.shares[:-1] != 0)).tolist():
        closed = 1 - books.shares[day + 1 :, position] / books.shares[day, position]
        for split in SMALL_SPLITS:
            fits_the_fall = abs((1 + returns[day, position]) * split - 1) < _USUAL_MOVE
            if fits_the_fall and np.isclose(closed, split, rtol=_ODD_SHARES).any():
                date = when(books.dates[day])
                yield day, position, DefectCase(books.symbols[position], date, date, f"{returns[day, position]:+.1%}")


def _part(market: Market, columns: np.ndarray, stop: int) -> Market:
    arrays: dict[str, Any] = {name: array[:stop, columns] for name, array in market.arrays().items()}
    securities = tuple(market.securities[column] for column in columns)
    return replace(market, times=market.times[:stop], securities=securities, index=None, **arrays)


def benchmark_doubts(name: str, path: np.ndarray, days_per_year: float) -> list[Note]:
    """A doubt about the unit of the user's benchmark, from its level on each day. No verdict depends on it."""
    path = path[np.isfinite(path)]
    returns = path[1:] / path[:-1] - 1
    if len(returns) < 2 or not returns.std() > 0:
        return []
    total = path[-1] / path[0] - 1
    volatility = returns.std(ddof=1) * np.sqrt(days_per_year)
    sharpe = returns.mean() * days_per_year / volatility
    is_wild = volatility > _HIGHEST_VOLATILITY or np.abs(np.log1p(returns)).max() > _WILDEST_DAY
    years = len(returns) / days_per_year
    is_wild |= abs(np.log1p(total)) > max(_LARGEST_MOVE, _FASTEST_GROWTH * years)
    if not (is_wild or is_implausible(sharpe, total, len(returns), years)):
        return []
    note = say(
        "The benchmark {name} returns {total} in {days:,} days, at a Sharpe ratio of {sharpe:.1f} and a volatility of "
        "{volatility}. That is not plausible, so its unit is in doubt, and so is every comparison with it.",
        name=name,
        total=percent(total),
        days=len(returns),
        sharpe=sharpe,
        volatility=percent(volatility, False, 0),
    )
    return [Caveat(note, say("If its returns are percentages, add (%) to the header."), doubt=False)]
