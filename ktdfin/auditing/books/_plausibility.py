"""Results that break no rule, and that more often come from a mistake than from trading. All are warnings."""

from collections.abc import Mapping

import numpy as np

from ktdfin.analysis import Evidence, Finding
from ktdfin.auditing._adjusted import SLIPPAGE
from ktdfin.auditing._fills import Fills, first_place, when
from ktdfin.backtests import Backtest, Books
from ktdfin.stats import sharpe_p
from ktdfin.wording import percent, say

_FULLY_INVESTED = 1.05  # Fees and rounded weights take an account a little past its equity.
_FAR_FROM_AUCTION = 3 * SLIPPAGE
_SHARE_OF_FILLS = 0.2
_LEAST_WORTH = 0.002  # of the capital
_BEST_SHARPE = 3.0  # Few real strategies that trade daily bars keep a higher one.
_SIGNIFICANT = 0.001
_FEWEST_RETURNS = 10
_INTEREST = 0.10  # a year. Cash and bonds earn less than this, at any Sharpe ratio.
_DAYS_A_YEAR = 365.25


def leverage(books: Books) -> Finding:
    """Days on which the long or the short positions exceed the account's value."""
    weights = books.weights
    invested = np.nan_to_num(np.maximum(weights.clip(min=0).sum(axis=1), -weights.clip(max=0).sum(axis=1)))
    days = np.flatnonzero(invested > _FULLY_INVESTED)
    if not len(days):
        return Finding("leverage", 0, say("The positions stay within the account’s value."))
    most = percent(float(invested.max()), False, 0)
    summary = say("The account is up to {share} invested, so it borrows.", share=most)
    text = say("{day}: the positions are {share} of the account.", day=when(books.dates[invested.argmax()]), share=most)
    evidence = (Evidence(first_place(books.backtest), text),)
    return Finding("leverage", len(days), summary, evidence, {"most_invested": float(invested.max())})


def unexplained_costs(fills: Fills) -> Finding:
    """Fills timed at the open or the close, and priced far from it. Attribution takes the difference for a cost."""
    books = fills.books
    assert books is not None
    trades = books.trades
    bars = fills.daily
    auction = np.where(trades.at_open, bars.of(books.market.open), bars.of(books.market.close))
    timed = (trades.at_open | trades.at_close) & ~fills.rescaled.explained
    far = timed & (np.abs(fills.price / auction - 1) > _FAR_FROM_AUCTION + fills.rules.slippage)
    worth = float((fills.quantity * (auction - fills.price))[far].sum() / books.equity[0])
    if far.sum() <= _SHARE_OF_FILLS * timed.sum() or abs(worth) < _LEAST_WORTH:
        far[:] = False
        worth = 0.0
    return fills.finding(
        "unexplained_costs",
        say(
            "Fills timed at the open or the close are priced far from it, which adds {worth} to the costs row.",
            worth=percent(worth),
        ),
        far,
        lambda at: say("The price then was {price:,.7g}.", price=auction[at]),
        worth=worth,
    )


def is_implausible(sharpe: float, total: float, returns: int, years: float) -> bool:
    """Whether luck would not give this Sharpe ratio, over so many returns, even to a strategy whose true one is 3."""
    if returns < _FEWEST_RETURNS or sharpe <= _BEST_SHARPE or total <= _INTEREST * years:
        return False
    return sharpe_p(sharpe, _BEST_SHARPE, returns, years) < _SIGNIFICANT


def implausible_return(backtest: Backtest, books: Books | None, metrics: Mapping[str, float | None]) -> Finding | None:
    sharpe = metrics.get("sharpe")
    total = metrics.get("total_return")
    returns = len(books.days) if books else 0
    if backtest.basis == "nav" and backtest.valuations is not None:
        returns = backtest.valuations["time"].dt.normalize().nunique()
    if sharpe is None or total is None or returns < _FEWEST_RETURNS:
        return None
    years = ((backtest.end - backtest.start) / np.timedelta64(1, "D") + 1) / _DAYS_A_YEAR
    summary = say(
        "A return of {total} in {days:,} periods, at a Sharpe ratio of {sharpe:.1f}, is not plausible.",
        total=percent(total),
        days=returns,
        sharpe=sharpe,
    )
    if not is_implausible(sharpe, total, returns, years):
        return Finding("implausible_return", 0, say("The Sharpe ratio is plausible."))
    text = say("Look for deposits counted as gains, a mistake in the valuation, or a leak.")
    return Finding("implausible_return", 1, summary, (Evidence(first_place(backtest), text),))
