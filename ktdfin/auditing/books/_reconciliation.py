"""The claimed return against that of the same orders, whether or not any check names the cause of a gap."""

import numpy as np

from ktdfin.analysis import Evidence, Finding
from ktdfin.auditing._fills import MATERIAL, Fills, first_place
from ktdfin.auditing.books._real_rules import return_before_costs
from ktdfin.auditing.books._surplus import Surplus, stated_surplus
from ktdfin.backtests import Books, dividends_due, total_return
from ktdfin.backtests.tabular import SPLITS
from ktdfin.wording import percent, say

_VENDOR_ERROR = 1e-3  # of the account, since another vendor's closes differ a little from ours


def reconciliation(fills: Fills, real_rules: Finding | None) -> Finding | None:
    """A gap that costs and the treatment of dividends do not explain. Every trade must have a bar."""
    books = fills.books
    if books is None or real_rules is None or not _can_be_compared(fills, books):
        return None
    capital = books.equity[0]
    surplus = stated_surplus(books)
    claimed = (books.equity[-1] + surplus.certain) / capital - 1
    less, more = _dividend_allowance(books)
    material = max(MATERIAL, _VENDOR_ERROR * books.equity.max() / capital)

    def agrees(possible: float) -> bool:
        return -material - less <= claimed - possible <= material + more

    possible = real_rules.details["total_return"] - real_rules.details["costs"] - fills.fee.sum() / capital
    if books.backtest.paid_out is not None or not agrees(possible):
        # Costs also leave less to invest, so only a second replay takes them out exactly.
        possible = return_before_costs(fills)
    if agrees(possible):
        if surplus.likely > material:
            return _unexplained_value(surplus)
        return Finding("reconciliation", 0, say("The same orders give the claimed return, apart from costs."))
    worth = float(claimed - possible)
    claimed, possible = (total_return(books, (1 + each) * capital - books.equity[-1]) for each in (claimed, possible))
    text = say(
        "It claims a return of {claimed}, and the same orders give {possible} with no further costs.",
        claimed=percent(claimed, digits=2),
        possible=percent(possible, digits=2),
    )
    advice = say("Look for a split that was ignored, or dividends that were counted twice.")
    details = {"claimed_return": float(claimed), "trades_return": float(possible)}
    evidence = (Evidence(first_place(fills.backtest), advice),)
    return Finding("reconciliation", 1, text, evidence, details, worth)


def _unexplained_value(surplus: Surplus) -> Finding:
    """A warning, which the verdict takes as a doubt, since the account may be kept in a way that we do not know."""
    text = say(
        "Its stated value gains {gain} that neither its trades nor their dividends explain, most of all at {where}.",
        gain=percent(surplus.likely, False, 2),
        where=surplus.where,
    )
    return Finding("reconciliation", 1, text, (Evidence(surplus.where, text),), worth=surplus.likely, warning=True)


def _can_be_compared(fills: Fills, books: Books) -> bool:
    """The exchange knows nothing of shares that were transferred, or of splits that the market's data lack."""
    changes = fills.backtest.adjustments
    kinds = set(changes["kind"][changes["quantity"] != 0])
    knows_splits = bool((books.take(books.market.ex_ratio, 1.0) != 1).any())
    if kinds - ({SPLITS} if knows_splits else set()) or fills.rescaled.explained.any():
        return False
    return bool(np.isfinite(fills.daily.of(books.market.close)).all())


def _dividend_allowance(books: Books) -> tuple[float, float]:
    """How much less, and how much more, a source may earn by leaving dividends out or by not reinvesting them."""
    due = dividends_due(books) / books.equity[0]
    days, positions = np.nonzero(due)
    factors = books.take(books.market.adj_factor, 1.0)
    prices = books.marks[1:] * factors
    # The exchange reinvests a dividend, which is then worth what a later trade or the last close makes of it.
    exits = np.full((2, *due.shape), np.nan)
    exits[:, -1] = np.where(books.shares[-1] != 0, prices[-1], np.nan)
    cell = books.trades.day, books.trades.position
    growth = []
    for extreme, grid in zip((np.fmax, np.fmin), exits, strict=True):
        extreme.at(grid, cell, books.trades.price * factors[cell])
        later = extreme.accumulate(grid[::-1])[::-1]
        growth.append(np.nan_to_num(later[days, positions] / prices[days, positions], nan=1.0))
    highest, lowest = growth
    received, owed = due[days, positions].clip(min=0), -due[days, positions].clip(max=0)
    less = received * np.maximum(highest, 1) + owed * (1 - lowest).clip(min=0)
    more = received * (1 - lowest).clip(min=0) + owed * np.maximum(highest, 1)
    return float(less.sum()), float(more.sum())
