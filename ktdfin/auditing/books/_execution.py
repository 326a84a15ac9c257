"""Could each trade have been made?"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._adjusted import SLIPPAGE
from ktdfin.auditing._fills import DUST, MATERIAL, FillBars, Fills, when
from ktdfin.auditing.books._worth import earned_by, gain_over_waiting
from ktdfin.backtests import Backtest, after_delisting, last_bars, total_return
from ktdfin.market import Market
from ktdfin.wording import Text, say

_SAME_PRICE = 1e-4
_HALF_A_FEN = 0.005

_STILL = 1e-3  # A NAV may move by this share over a closed day, through interest and fees.


class QuotedBars(NamedTuple):
    """The bar that each fill is labelled with, and which fills it rules out."""

    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    outside: np.ndarray
    off_rule: np.ndarray


def t_plus_1(fills: Fills) -> Finding | None:
    if not fills.rules.t_plus_1:
        return None
    left = np.maximum(fills.held, 0)
    sold_long = ~fills.buying & (fills.held - fills.quantity > DUST)
    wrong = sold_long & (left < fills.bought_today - DUST) & fills.ruled
    return fills.finding(
        "t_plus_1",
        say("Sales of shares that were bought the same day, which T+1 forbids."),
        wrong,
        lambda at: say(
            "That leaves {left:,.10g}, and {bought:,.10g} were bought that day.",
            left=left[at],
            bought=fills.bought_today[at],
        ),
        worth=gain_over_waiting(fills, np.minimum(-fills.quantity, fills.bought_today - left) * wrong),
    )


def _limits(fills: Fills) -> tuple[np.ndarray, np.ndarray]:
    """Each fill's daily limit, and what that would be under special treatment. NaN where there is none."""
    usual = np.full(len(fills), np.nan)
    narrow = usual.copy()
    # A run of our own is held to the rules that its agent was told, which know one limit for each board.
    served = fills.backtest.served
    for rules, rows in [(fills.rules, np.True_)] if served else fills.rules.eras(fills.date):
        for board in rules.price_limits:
            chosen = rows & (fills.boards == board) & fills.ruled
            usual[chosen] = rules.limit_of(board)
            narrow[chosen] = rules.limit_of(board, special_treatment=not served)
    return usual, narrow


def _newly_listed(fills: Fills) -> np.ndarray:
    """Fills in the first days after a listing, which have no limit."""
    bars = fills.daily
    free_days = np.zeros(len(fills))
    for rules, rows in fills.rules.eras(fills.date):
        for board, days in rules.free_days.items():
            free_days[rows & (fills.boards == board)] = days
    listed_on = _bar_span(bars.market)[0][bars.columns]
    return (listed_on > 0) & (bars.rows - listed_on < free_days)


def at_the_limit(fills: Fills) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which fills the official limit bars, that limit, and whether the stock stood at it all day."""
    assert fills.books is not None
    bars = fills.daily
    market = fills.books.market
    trades = fills.books.trades
    base = _to_the_fen(bars.of(market.limit_base))
    close = bars.of(market.close)
    ranged = np.isfinite(bars.of(market.high))
    high = np.where(ranged, bars.of(market.high), np.fmax(close, bars.of(market.open)))
    low = np.where(ranged, bars.of(market.low), np.fmin(close, bars.of(market.open)))
    side = np.sign(fills.quantity)
    sealed = ranged & (high == low)

    usual, narrow = _limits(fills)
    # Where the data do not mark special treatment, a whole day at exactly its narrower limit does.
    special = sealed & (np.abs(close - _to_the_fen(base * (1 + side * narrow))) < _HALF_A_FEN)
    if market.is_st is not None:
        flags = bars.of(market.is_st)
        special = np.where(np.isnan(flags), special, flags == 1)
    limit = np.where(_newly_listed(fills), np.nan, np.where(special, narrow, usual))
    edge = _to_the_fen(base * (1 + side * limit))
    # A bar that passes its limit had none that day, as on a relisting.
    reached = np.abs(np.where(fills.buying, high, low) - edge) < _HALF_A_FEN

    def at_edge(prices: np.ndarray) -> np.ndarray:
        return side * (prices - edge) > -_HALF_A_FEN

    in_auction = (trades.at_open & at_edge(bars.of(market.open))) | (trades.at_close & at_edge(close))
    # A queue at the limit clears when the price falls back, so a fill there during such a day is possible.
    barred = sealed | (in_auction & at_edge(fills.price) & (fills.backtest.basis == "trades"))
    return reached & barred & fills.dated, edge, sealed


def price_limit(fills: Fills) -> Finding | None:
    if not fills.rules.price_limits:
        return None
    barred, edge, sealed = at_the_limit(fills)
    return fills.finding(
        "price_limit",
        say("Buys at the upper price limit or sales at the lower one, where orders queue unfilled."),
        barred,
        lambda at: (
            say("The stock stood at its limit of {limit:.2f} all day.", limit=edge[at])
            if sealed[at]
            else say("That auction ended at the day's limit of {limit:.2f}.", limit=edge[at])
        ),
        worth=gain_over_waiting(fills, np.abs(fills.quantity) * barred),
    )


def halted(fills: Fills) -> np.ndarray:
    """Fills on a day without a bar, unless the security's data have ended or that day's are missing for most."""
    bars = fills.daily
    market = fills.daily.market
    first, last, open_for_trading = _bar_span(market)
    between = (bars.rows > first[bars.columns]) & (bars.rows < last[bars.columns]) & open_for_trading[bars.rows]
    return bars.listed & between & ~market.traded[bars.rows, bars.columns] & fills.dated


def suspended(fills: Fills) -> Finding:
    books = fills.books
    assert books is not None
    in_halt = halted(fills)
    gone = after_delisting(books) & fills.dated
    wrong = in_halt | gone
    market = fills.daily.market
    unchecked = np.isnan(fills.daily.of(market.close)) & ~wrong
    money = np.nan_to_num(np.abs(fills.quantity * fills.price))
    # What the fills gained over the last known price, and what holdings without any price earned.
    gained = np.nan_to_num(fills.quantity * (books.marks[1:][fills.day, fills.position] - fills.price))
    unpriced = np.isnan(books.take(market.last_close))
    drifted = (books.shares[:-1] * np.diff(books.marks, axis=0))[unpriced].sum()
    last_days = market.days[last_bars(market)]

    def why(at: int) -> Text:
        if gone[at]:
            return say("Its last bar is that of {day}.", day=last_days[fills.daily.columns[at]])
        return say("It has bars before and after that day, and none on it.")

    waiting = gain_over_waiting(fills, np.abs(fills.quantity) * in_halt) or 0.0
    unfounded = float(gained[gone].sum())
    claim = {}
    if unfounded and fills.backtest.basis == "trades":
        claim = {"claimed_return": total_return(books), "trades_return": total_return(books, -unfounded)}
    return fills.finding(
        "suspended",
        say("Trades in a security that did not trade that day."),
        wrong,
        why,
        worth=waiting + float(unfounded / books.equity[0]),
        without_bar=int(unchecked.sum()),
        foreign=int(fills.foreign.sum()),
        money=float(money.sum()),
        money_without_bar=float(money[unchecked].sum()),
        money_foreign=float(money[fills.foreign].sum()),
        gain_without_bar=float((gained[unchecked].sum() + drifted) / books.equity[0]),
        **claim,
    )


def quoted(fills: Fills) -> QuotedBars:
    backtest = fills.backtest
    finest = next(iter(backtest.quotes), backtest.market)
    assert finest is not None
    day = fills.daily if finest.daily is fills.daily.market else FillBars(fills, finest.daily)
    opens, high, low = (day.of(getattr(day.market, name)) for name in ("open", "high", "low"))
    if finest.intraday:
        bars = FillBars(fills, finest)
        timed = fills.time > fills.date
        opens, high, low = (
            np.where(timed, bars.of(getattr(finest, name)), whole)
            for name, whole in (("open", opens), ("high", high), ("low", low))
        )
    # A price that was rounded to the cent may pass the range by half of one.
    slack = (SLIPPAGE + fills.rules.slippage) * np.abs(fills.price) + np.minimum(
        _HALF_A_FEN, 0.005 * np.abs(fills.price)
    )
    outside = (fills.price > high + slack) | (fills.price < low - slack)
    # Slippage costs money. Fills that keep gaining by it have used the allowance as a source of profit.
    beyond = np.nan_to_num(np.clip(fills.price, low - _HALF_A_FEN, high + _HALF_A_FEN) - fills.price) * fills.quantity
    if fills.books and beyond[~outside].sum() > MATERIAL * fills.books.equity[0]:
        outside |= beyond > 0
    if outside.any() and not backtest.quotes:
        outside &= ~fills.rescaled.explained
    # The source's rule binds it to its own bars only, and a price worked out from cash has that cash's rounding.
    bound = backtest.fills_at_open and bool(backtest.quotes)
    off = np.abs((fills.price - opens) * fills.quantity) > _SAME_PRICE * np.abs(opens * fills.quantity) + 0.01
    return QuotedBars(opens, high, low, outside, off & bound)


def fill_price(fills: Fills) -> Finding | None:
    bar = quoted(fills)
    if len(fills) and np.isnan(bar.high).all() and not bar.off_rule.any():
        return None
    wrong = bar.outside | bar.off_rule
    at_days_open = np.zeros(len(fills), bool)
    for market in (*fills.backtest.quotes, fills.backtest.market) if wrong.any() else ():
        if market and not market.intraday:
            at_days_open |= wrong & (np.abs(fills.price / FillBars(fills, market).of(market.open) - 1) <= _SAME_PRICE)

    def why(at: int) -> Text:
        if at_days_open[at]:
            return say(
                "That is the day's open, but the bar that it is labelled with opened at {open:,.7g}.", open=bar.open[at]
            )
        if bar.outside[at]:
            return say("Its bar ran from {low:,.7g} to {high:,.7g}.", low=bar.low[at], high=bar.high[at])
        return say("The system fills at its bar's open, which was {open:,.7g}.", open=bar.open[at])

    summary = say("Fills at a price that their bar did not offer.")
    if at_days_open.any():
        summary = say(
            "Fills at a price that their bar did not offer. Of these, {n:,} have the day's open under a later time.",
            n=int(at_days_open.sum()),
        )
    assert fills.books is not None
    offered = np.where(np.isnan(bar.open), np.clip(fills.price, bar.low, bar.high), bar.open)
    return fills.finding(
        "fill_price",
        summary,
        wrong,
        why,
        worth=float((fills.quantity * (offered - fills.price))[wrong].sum() / fills.books.equity[0]),
        outside_bar=int(bar.outside.sum()),
        at_daily_open=int(at_days_open.sum()),
        adjusted=0 if fills.backtest.quotes else int(fills.rescaled.explained.sum()),
    )


def lot_size(fills: Fills) -> Finding | None:
    rules = fills.rules
    books = fills.books
    if not rules.lot or books is None or fills.backtest.partial_fills:
        return None
    minimum = np.full(len(fills), np.nan)
    for board, least in rules.board_minimums.items():
        minimum[fills.boards == board] = least

    def odd(sizes: np.ndarray) -> np.ndarray:
        step = np.where(np.isnan(minimum), rules.lot, 1)
        return (np.abs(sizes - np.round(sizes / step) * step) > DUST) | (sizes < minimum - DUST)

    # One order may be filled in odd parts, and closing a position takes whatever is left.
    wrong = odd(np.abs(fills.quantity)) & odd(fills.days_total) & (np.abs(fills.held) > DUST)
    # After bonus shares the true holding is unknown, and its odd part may be sold at any time.
    went_ex = np.logical_or.accumulate((books.take(books.market.ex_ratio, 1.0) != 1) & (books.shares[:-1] != 0))
    before = fills.held - fills.quantity
    excused = went_ex[fills.day, fills.position] | odd(np.abs(before)) | (fills.held < 0)
    wrong &= np.where(fills.buying, before >= 0, ~excused) & fills.ruled
    worth = 0.0
    if wrong.any():
        long = np.maximum(fills.held, 0)
        odd_shares = np.where(np.isnan(minimum), long % rules.lot, np.where(long < minimum, long, long % 1))
        since_a_fault = pd.Series(wrong).groupby(fills.position).cummax().to_numpy()
        worth = earned_by(fills, odd_shares * since_a_fault)
    return fills.finding(
        "lot_size",
        say("Orders in sizes that the exchange does not accept."),
        wrong,
        lambda at: (
            say("Orders are in lots of {lot:g}.", lot=rules.lot)
            if np.isnan(minimum[at])
            else say("On its board an order is at least {least:g} whole shares.", least=minimum[at])
        ),
        worth=worth,
    )


def volume(fills: Fills) -> Finding | None:
    traded = fills.daily.of(fills.daily.market.volume)
    if len(fills) and np.isnan(traded).all():
        return None
    share = np.where(fills.dated & (traded > 0), fills.days_total, 0) / np.where(traded > 0, traded, 1)
    return fills.finding(
        "volume",
        say("Trades in more shares than the whole market traded that day."),
        share > 1,
        lambda at: say(
            "The day's orders on that side come to {ours:,.0f} shares, and the market's volume was {all:,.0f}.",
            ours=fills.days_total[at],
            all=traded[at],
        ),
        worth=gain_over_waiting(fills, np.abs(fills.quantity) * (1 - 1 / np.maximum(share, 1))),
        largest_share=float(share.max(initial=0)),
    )


def _to_the_fen(prices: np.ndarray) -> np.ndarray:
    return np.floor(prices * 100 + 0.5 + 1e-6) / 100


def _bar_span(market: Market) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each security's first and last row with a bar, and whether each row has a bar for half of those alive."""

    def make() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        traded = market.traded
        rows = np.arange(len(market.times))[:, None]
        first = traded.argmax(axis=0)
        last = last_bars(market)
        return first, last, 2 * traded.sum(axis=1) >= ((rows >= first) & (rows <= last)).sum(axis=1)

    return market.cached("bar span", make)


def non_trading_day(fills: Fills) -> Finding | None:
    """Counts dates. A valuation that moves no money is only a warning, and an opening balance may have any date."""
    backtest = fills.backtest
    market = backtest.market
    if market is None:
        return None
    valued = {}
    if backtest.valuations is not None:
        days = _days_of(backtest.valuations)
        closed = _closed(market, days) & (days > days.min())
        for day, where in _first_places(backtest.valuations, closed).items():
            text = say("{day}: the account is valued on a day when the market was closed.", day=when(day))
            valued[day] = Evidence(where, text)
    traded = {}
    worth = 0.0
    if backtest.basis == "trades":
        closed = _closed(market, fills.date) & ~fills.foreign
        # The books put such a trade on the next trading day.
        worth = gain_over_waiting(fills, np.abs(fills.quantity) * closed, days=0) or 0.0
        for day, where in _first_places(backtest.fills, closed).items():
            text = say("{day}: a trade is dated on a day when the market was closed.", day=when(day))
            traded[day] = Evidence(where, text)
    moves = _moves_while_closed(backtest, market) if backtest.basis == "nav" else np.zeros(0)
    worth += float(moves.sum())

    cases = valued | traded
    harmless = bool(cases) and not traded and not len(moves)
    summary = say("Dates with a trade or a valuation on which the market was closed.")
    if harmless:
        summary = say("Valuations on days when the market was closed. They move no money.")
    evidence = tuple(cases[day] for day in sorted(cases, key=lambda day: (day not in traded, day))[:MOST_EVIDENCE])
    return Finding("non_trading_day", len(cases), summary, evidence, worth=worth, warning=harmless)


def _moves_while_closed(backtest: Backtest, market: Market) -> np.ndarray:
    """A NAV's changes with no trading day since its last row, as shares of the capital."""
    if backtest.valuations is None:
        return np.zeros(0)
    nav = backtest.valuations.groupby(_days_of(backtest.valuations))["equity"].last().dropna()
    days = nav.index.to_numpy().astype("datetime64[D]")
    values = nav.to_numpy()
    sessions = np.searchsorted(market.days, days, "right")
    covered = (days[1:] >= market.days[0]) & (days[1:] <= market.days[-1])
    changes = np.diff(values)
    moved = covered & (np.diff(sessions) == 0) & (np.abs(changes) > _STILL * np.abs(values[:-1]))
    return changes[moved] / backtest.cash


def _days_of(table: pd.DataFrame) -> np.ndarray:
    return table["time"].to_numpy().astype("datetime64[D]")


def _closed(market: Market, days: np.ndarray) -> np.ndarray:
    calendar = market.days
    open_for_trading = calendar[np.minimum(np.searchsorted(calendar, days), len(calendar) - 1)] == days
    # Outside the market's own span, only weekends are known to be closed.
    within_span = (days > calendar[0]) & (days < calendar[-1])
    weekend = ~np.is_busday(days) & (market.rules.days_per_year < 365)
    return ~open_for_trading & (within_span | weekend)


def _first_places(table: pd.DataFrame, rows: np.ndarray) -> pd.Series:
    """The place of the first of these rows on each of their days."""
    chosen = table[rows]
    return chosen["where"].groupby(_days_of(chosen)).first()
