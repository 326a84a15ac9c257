"""The account's value as a source states it. It gives the starting capital, and a claim to check."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, Caveat
from ktdfin.backtests._books import Books, rebuild_account
from ktdfin.backtests._ex_ratios import dividends_due
from ktdfin.backtests.tabular._capital import AMPLE, least_cash, rounded_up
from ktdfin.backtests.tabular._fees import implied_fees, largest_fee, usual_fee
from ktdfin.backtests.tabular._nav import compare_values, nav_series
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.backtests.tabular._transfers import paid_out_by_day
from ktdfin.market import Market
from ktdfin.tables import shown
from ktdfin.wording import percent, say

_AGREES = 1e-3  # of the account, since another vendor's closes differ a little from ours
_EXACTLY = 1e-4  # of the account
_MOST_DAYS = 0.8
_FEWEST_STEPS = 2
_UNITS = 20  # A NAV this many times smaller than the positions counts units, and not money.
_MATERIAL = 0.01  # of the capital
_CHANGES_SELECTION = 0.05  # of the capital


def stated_values(sheet: Sheet, rows: pd.DataFrame, market: Market | None) -> pd.DataFrame | None:
    """``time``, ``equity`` and ``where`` for each day, from the folder's NAV or else from the table's own column.

    `rows` are the table's, with ``nav`` and ``money``. A time is that of the trading day whose close it stands for.
    """
    values = sheet.from_companion("nav", lambda nav: _companion_values(sheet, nav))
    on_next_day = values is None  # A trade on a holiday counts on the next trading day, and so does its row.
    if values is None:
        values = _own_values(sheet, rows)
    if values is None:
        return None
    if market is None:
        sheet.note(say("The account’s stated value cannot be checked without prices."))
        return None
    days = values["time"].to_numpy().astype("datetime64[D]")
    daily = market.daily
    at = np.searchsorted(daily.days, days) if on_next_day else np.searchsorted(daily.days, days, "right") - 1
    covered = (days >= daily.days[0]) & (days <= daily.days[-1])
    values = values[covered].assign(time=daily.times[at[covered]]).drop_duplicates("time", keep="last")
    return values.reset_index(drop=True) if len(values) else None


def _companion_values(sheet: Sheet, nav: Sheet) -> pd.DataFrame:
    """The account's value in money, with what it had ``paid_in`` so far and the ``start`` that its first row states."""
    series = nav_series(nav, ReadOptions())
    later = sheet.companions[sheet.companions.index(nav) + 1 :]
    compare_values(sheet, nav, [other for other in later if other.kind == "nav"])
    values = series.rows
    start = series.base if series.role not in ("return", "cumulative_return") else np.nan
    if series.transfers.any():
        # Trades and holdings are checked in money. Of weights and ratings, the return is.
        if sheet.kind in ("trades", "holdings"):
            values = values.assign(equity=series.values, paid_in=np.cumsum(series.transfers))
        start = np.nan
    return values.assign(start=start, first_cash=series.first_cash)


def _own_values(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame | None:
    stated = rows[rows["nav"] > 0]
    if stated.empty:
        return None
    # People also write "total value" over a trade's or a position's worth, and over the capital that they began with.
    sums = [rows["money"]]
    if "quantity" in rows:
        sums.append(rows.groupby("symbol")["quantity"].cumsum() * rows["price"])
    worths = (each[rows["nav"] > 0].abs().to_numpy() for each in sums)
    is_worth = any(np.mean(np.abs(stated["nav"] - worth) <= largest_fee(worth)) > _MOST_DAYS for worth in worths)
    if is_worth or (stated["time"].nunique() > 2 and stated["nav"].nunique() == 1):
        sheet.table.set_aside("nav")
        return None
    return stated[["time", "nav", "where"]].rename(columns={"nav": "equity"})


def with_stated_value(sheet: Sheet, backtest: Backtest, values: pd.DataFrame, cash: float | None) -> Backtest | None:
    """The backtest of a table of trades with its stated values and its starting cash; None if they give neither.

    `cash` is the starting cash if that is known.
    """
    if "paid_in" in values and backtest.paid_out is None:
        most = max(values["paid_in"].max(), 0.0)
        amounts = values["paid_in"].diff().fillna(values["paid_in"])
        backtest = replace(backtest, paid_out=paid_out_by_day(values["time"], amounts, most))
        cash = cash and cash + most
    books = rebuild_account(replace(backtest, cash=AMPLE))
    days = books.dates.get_indexer(values["time"])
    values = values[days >= 0]
    days = days[days >= 0]
    held = (books.shares * books.marks)[1:][days]
    leeway = _days_range(books)[days] + _assumed_dividends(books)[days]
    stated = values["equity"].to_numpy()
    if not len(days):
        return None
    profit = (books.equity[1:] - books.equity[0])[days]
    if _leaves_out_cash(stated, held.sum(axis=1), profit, leeway):
        sheet.note(say("The stated value is that of the positions alone, and agrees with the trades."))
        return None

    opening = books.equity[0] - AMPLE
    first_trade = books.trades.day.min(initial=len(books.days))
    if _counts_units(stated, np.abs(held).sum(axis=1).max(), profit):
        growth = stated / (stated[0] if days[0] < first_trade else 10 ** round(math.log10(stated[0])))
        sources = _sources_of_return(books)
        # A unit is worth 1 at the start, at the first value's close, or at the close before a first return.
        bases = np.vstack([0 * sources[0], sources[days[0]], sources[max(days[0] - 1, 0)]])
        before = profit[0] - (growth[0] - 1) * ((cash or least_cash(backtest)) + opening)
        base = bases[np.abs(bases[:, 0] - before).argmin()]
        cash = cash or _cash_that_fits(sheet, backtest, growth - 1, sources[days] - base, opening + base[0])
        stated = growth * (cash + opening + base[0])
    else:
        stated = stated + books.paid_out[days + 1]
        start = stated[0] - profit[0]
        if not _is_at_close(stated, profit, books, days):
            start = _roundest(start, leeway[0])
        if days[0] <= first_trade and abs(values.iloc[0].get("start", np.nan) - start) <= _AGREES * start:
            start = values["start"].iloc[0]
        elif cash is None and (np.isnan(books.take(books.market.last_close)[days[0]]) & (held[0] != 0)).any():
            start = _start_without_prices(sheet, values, books, days[0], start)
        if cash is None:
            cash = start - opening
            sheet.note(say("The starting cash, {cash:,.2f}, follows from the account’s stated value.", cash=cash))
        elif (
            days[0] <= first_trade
            and backtest.valuations is None
            and abs(start - cash - opening) > leeway[0] + _AGREES * start
        ):
            sheet.note(say("The stated value implies a start of {cash:,.2f}; --cash overrides it.", cash=start))
            stated = stated - start + cash + opening
    price_leeway = _days_range(books)[days]
    has_exact_shares = sheet.has_exact_basis | ~held.any(axis=1)
    price_leeway[_at_close(stated, profit, books, days) & has_exact_shares] = 0
    leeway = price_leeway + _assumed_dividends(books)[days]
    fees_are_known = backtest.fills["fee"].any() or _states_cash_after_trades(books)
    if not fees_are_known and _is_at_close(stated, profit, books, days):
        backtest = _with_implied_fees(sheet, backtest, books, days, np.r_[cash + opening, stated - profit])
    if sheet.is_dated_by_signal:
        early = _valued_early(books)[days]
        leeway, price_leeway = leeway + early, price_leeway + early
    if not backtest.fills["fee"].any():
        leeway = leeway + np.diff(np.cumsum(usual_fee(_traded(books), 0))[days], prepend=0)
    return _with_valuations(
        replace(backtest, cash=cash), values.assign(equity=stated, leeway=leeway, price_leeway=price_leeway)
    )


def _counts_units(stated: np.ndarray, most_held: float, profit: np.ndarray) -> bool:
    """Whether the values are rebased, as to 1 or to 10,000. In money, they would move as far as the profit does."""
    moves_less = 2 * np.abs(np.diff(stated)).sum() < np.abs(np.diff(profit)).sum()
    return bool(_UNITS * stated.max() < most_held or (stated.max() < most_held and moves_less))


def _states_cash_after_trades(books: Books) -> bool:
    stated = books.backtest.valuations
    return stated is not None and bool(books.backtest.fills["time"].isin(stated["time"]).any())


def _start_without_prices(sheet: Sheet, values: pd.DataFrame, books: Books, day: int, guess: float) -> float:
    """The capital, where the first stated value holds a gain that the market cannot price."""
    first = values.iloc[0]
    if first.get("first_cash", np.nan) >= 0:
        return float(first["first_cash"] - books.cash[day + 1] + books.equity[0])
    if first.get("start", np.nan) > 0 and day <= books.trades.day.min():
        return float(first["start"])
    note = say("The first stated value holds stocks that have no prices, so the starting cash is a guess.")
    sheet.note(Caveat(note, say("Pass --cash."), on_books=True))
    return guess


def with_value_of_holdings(backtest: Backtest, values: pd.DataFrame, leeway: pd.Series) -> Backtest:
    """The backtest of a table of holdings with its stated values, on the dates of `leeway`.

    `leeway` is how far they may be from the books for the trades' unknown prices.
    """
    books = rebuild_account(backtest)
    values = values[values["time"].isin(leeway.index) & values["time"].isin(books.dates)]
    days = books.dates.get_indexer(values["time"])
    if not len(days):
        return backtest
    stated = values["equity"].to_numpy()
    first = books.equity[days[0] + 1]
    # Only its changes are a claim, since the user may have given another capital.
    stated = stated / stated[0] * first if _UNITS * stated[0] < first else stated - stated[0] + first
    allowed = leeway[values["time"]].to_numpy() + _days_range(books)[days] + _assumed_dividends(books)[days]
    return _with_valuations(backtest, values.assign(equity=stated, leeway=allowed))


def note_claim(sheet: Sheet, backtest: Backtest, values: pd.DataFrame) -> None:
    """Where the author's prices are not all known, a claim that differs is only a doubt."""
    if not (backtest.market and backtest.market.periods(backtest.start, backtest.end)):
        return
    books = rebuild_account(backtest)
    values = values[values["time"].isin(books.dates)]
    if len(values) < 2:
        return
    first, last = books.equity[books.dates.get_indexer(values["time"])[[0, -1]] + 1]
    claimed = values["equity"].iloc[-1] / values["equity"].iloc[0] - 1
    ours = last / first - 1
    note = say(
        "Up to {where}, the stated value gives a return of {claimed}, and this reading gives {ours}.",
        where=shown(values["where"].iloc[-1]),
        claimed=percent(claimed),
        ours=percent(ours),
    )
    remedy = say("Check --fill and --rules, or audit a list of trades with their prices.")
    gap = float(abs(claimed - ours) / (1 + abs(ours)))
    sheet.note(Caveat(note, remedy, doubt=gap > _CHANGES_SELECTION, on_books=True) if gap > _MATERIAL else note)


def with_final_value(sheet: Sheet, backtest: Backtest, values: pd.DataFrame | None) -> Backtest:
    """Check the one amount that a key such as final_value claims. It has no date, which open positions would need."""
    amount = sheet.one_amount("final_value")
    if amount is None or not (backtest.cash_stated and backtest.market):
        return backtest
    if not backtest.market.periods(backtest.start, backtest.end):
        return backtest
    final, file, where = amount
    if values is not None and abs(final - values["equity"].iloc[-1]) <= _AGREES * final:
        return backtest  # It is checked as the last of the stated `values`.
    books = rebuild_account(backtest)
    stated = final + books.paid_out[-1]
    if np.abs(books.shares[-1] * books.marks[-1]).sum() <= _EXACTLY * books.equity[0]:
        unlisted_fees = 0.0 if books.trades.fee.any() else usual_fee(_traded(books), 0).sum()
        leeway = _assumed_dividends(books)[-1] + unlisted_fees
        claim = {"time": books.dates[-1:], "equity": stated, "where": f"{file}, {where}"}
        return _with_valuations(backtest, pd.DataFrame(claim).assign(leeway=leeway, price_leeway=0.0))
    if abs(stated - books.equity[-1]) > _MATERIAL * books.equity[0] + np.abs(dividends_due(books)).sum():
        note = say(
            "{header} is stated as {stated:,.2f}, and on {day} the trades give {ours:,.2f}, with positions still open.",
            header=shown(where),
            stated=final,
            day=f"{books.dates[-1]:%Y-%m-%d}",
            ours=books.equity[-1] - books.paid_out[-1],
        )
        sheet.note(Caveat(note, say("Pass the backtest’s last day as --end."), doubt=False, on_books=True))
    return backtest


def _with_valuations(backtest: Backtest, values: pd.DataFrame) -> Backtest:
    values = values.drop(columns=["start", "first_cash", "paid_in"], errors="ignore")
    both = pd.concat([backtest.valuations, values]).sort_values("time", kind="stable", ignore_index=True)
    return replace(backtest, valuations=both if "cash" in both else both.assign(cash=np.nan))


def _traded(books: Books) -> np.ndarray:
    trades = books.trades
    return np.bincount(trades.day, np.abs(trades.quantity * trades.price), len(books.days))


def _days_range(books: Books) -> np.ndarray:
    """How far the account may be from each close's value at any other moment since the close before."""
    market = books.market
    prices = np.stack([books.take(market.high), books.take(market.low), books.marks[:-1]])
    moves = np.nan_to_num(np.abs(prices - books.marks[1:])).max(axis=0)
    return (np.maximum(np.abs(books.shares[:-1]), np.abs(books.shares[1:])) * moves).sum(axis=1)


def _valued_early(books: Books) -> np.ndarray:
    """How far each close's value is off if it already holds the next day's trades, as of their signals."""
    trades = books.trades
    misses = np.abs(trades.quantity * (books.marks[trades.day, trades.position] - trades.price)) + trades.fee
    return np.bincount(trades.day, misses, len(books.days) + 1)[1:]


def _assumed_dividends(books: Books) -> np.ndarray:
    """On each ex-date and after it, what the source may have gained or lost by reading the ex-date otherwise."""
    if books.backtest.ex_dates:
        return np.zeros(len(books.days))  # The ledger's check allows for those.
    return np.cumsum(np.abs(dividends_due(books)).sum(axis=1))


def _leaves_out_cash(stated: np.ndarray, held: np.ndarray, profit: np.ndarray, leeway: np.ndarray) -> bool:
    """Whether the values are those of the positions, in an account that is not always fully invested."""
    allowed = leeway + _AGREES * np.abs(stated)
    is_whole_account = np.ptp(stated - profit) <= 2 * allowed.max()
    return bool(np.mean(np.abs(stated - held) <= allowed) > _MOST_DAYS) and not is_whole_account


def _is_at_close(stated: np.ndarray, profit: np.ndarray, books: Books, days: np.ndarray) -> bool:
    """Whether the stated value follows the closes on most days, apart from fees."""
    fees = np.diff(np.cumsum(usual_fee(_traded(books), 0))[days])
    steps = np.diff(stated - profit)
    allowed = _EXACTLY * stated[1:]
    return len(steps) > 0 and bool(np.mean((steps <= allowed) & (steps >= -allowed - fees)) > _MOST_DAYS)


def _at_close(stated: np.ndarray, profit: np.ndarray, books: Books, days: np.ndarray) -> np.ndarray:
    """Marks the stated values that were taken at the close.

    In a short file, one fault or a dividend spoils a large share of the steps. If most of them still follow the closes,
    with or without dividends, then the values at both ends of those steps count.
    """
    if _is_at_close(stated, profit, books, days):
        return np.ones(len(days), bool)
    steps = np.diff(stated - profit)
    dividends = np.diff(np.cumsum(dividends_due(books).sum(axis=1))[days])
    misses = np.abs([steps, steps - dividends, steps + dividends]).min(axis=0)
    ranges = _days_range(books)[days]
    is_telling = np.minimum(ranges[1:], ranges[:-1]) > _AGREES * stated[1:]
    follows = is_telling & (misses <= _EXACTLY * stated[1:])
    if follows.sum() < _FEWEST_STEPS or 2 * follows.sum() <= is_telling.sum():
        return np.zeros(len(days), bool)
    return np.r_[follows, False] | np.r_[False, follows]


def _roundest(amount: float, leeway: float) -> float:
    for digits in range(-9, 1):
        if abs(round(amount, digits) - amount) <= leeway:
            return round(amount, digits)
    return amount


def misfit(backtest: Backtest, values: pd.DataFrame) -> float:
    """How badly the books' daily profits, on any capital, follow the stated values."""
    books = rebuild_account(replace(backtest, cash=AMPLE))
    days = books.dates.get_indexer(values["time"])
    sources = np.diff(_sources_of_return(books)[days[days >= 0]], axis=0)
    changes = np.diff(values["equity"].to_numpy()[days >= 0])
    return float(np.abs(changes - sources @ np.linalg.lstsq(sources, changes, rcond=None)[0]).sum())


def _sources_of_return(books: Books) -> np.ndarray:
    """The profit up to each day; and beside it, where no fees are listed, the money traded that they would follow."""
    profit = books.equity[1:] - books.equity[0]
    return np.column_stack([profit] if books.trades.fee.any() else [profit, np.cumsum(_traded(books))])


def _cash_that_fits(
    sheet: Sheet, backtest: Backtest, returns: np.ndarray, sources: np.ndarray, opening: float
) -> float:
    """The cash on which the trades' profits are the stated returns. It must be about enough to pay for them."""
    needed = least_cash(backtest)
    per_profit = np.linalg.lstsq(sources, returns, rcond=None)[0][0]
    capital = 1 / per_profit if per_profit > 0 else 0.0
    if 2 * (capital - opening) > needed:
        cash = _roundest(capital - opening, _AGREES * capital)
        # The fit is too rough to show that a fully invested account was overdrawn.
        cash = needed if 0 < needed - cash <= _MATERIAL * capital else cash
        sheet.note(say("The starting cash, {cash:,.2f}, follows from the account’s stated value.", cash=cash))
        return cash
    cash = rounded_up(needed)
    sheet.note(
        say("No capital gives the stated returns, so {cash:,.0f} is assumed, which covers the trades.", cash=cash)
    )
    return cash


def _with_implied_fees(
    sheet: Sheet, backtest: Backtest, books: Books, days: np.ndarray, starts: np.ndarray
) -> Backtest:
    """`starts` holds the known capital and then the one that each stated value implies. Each fee lowers it."""
    fills = backtest.fills
    until_stated = pd.Series(np.searchsorted(days, books.trades.day), fills.index)
    fees = implied_fees((fills["quantity"] * fills["price"]).abs(), until_stated, pd.Series(-np.diff(starts)))
    if fees is None:
        return backtest
    sheet.note(say("The file has no fee column, so each day’s fees are what the account’s stated value implies."))
    return replace(backtest, fills=fills.assign(fee=fees))
