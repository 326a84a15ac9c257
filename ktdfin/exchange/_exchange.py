"""One account on one market."""

import copy
import math
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np

from ktdfin.exchange._orders import Order, Outcome
from ktdfin.market import Market, Rules, is_fund

Moment = Literal["open", "close"]

# Allowances for floating-point error. Each is far below a fen or a share.
_MOVE_TOLERANCE = 1e-9  # A move of exactly the limit can come out a hair below it.
_RELATIVE_TOLERANCE = 1e-12  # Sizes worked out from weights and cash differ from the same sizes as stored.
_SHARE_TOLERANCE = 1e-9  # A sale of everything can come out a hair above the holding.
_SMALLEST_PURCHASE = 1e-6  # In money. Where any fraction of a share trades, less than this is left over from rounding.


class Exchange:
    """Fills orders in the order given, under the market's rules. Securities are market columns.

    Each period, in turn: `begin`, any number of `execute`, then `end`.

    With `dated`, fees and limits are those of each day, and stamp duty comes on top of the minimum fee. Without it they
    are as an agent is told at the start of a run, and never change: a fee that changed would give the date away.

    Attributes
    ----------
    equity
        The account's value at the last `end`; during a period, at the prices being traded.
    cost
        What was paid for each holding, fees included.
    """

    def __init__(
        self, market: Market, cash: float | None = None, rules: Rules | None = None, dated: bool = False
    ) -> None:
        self.market = market
        self.rules = self._stated_rules = rules or market.rules
        self._dated = dated
        self.cash = self.equity = float(self.rules.cash if cash is None else cash)
        self.shares: dict[int, float] = {}
        self.cost: dict[int, float] = {}
        self._bought_today: dict[int, float] = {}
        # Fractions of a share from today's ex-dates, which are paid in cash at the day's close.
        self._fractions: list[tuple[int, float]] = []
        self._period = -1
        self._boards = [security.board for security in market.securities]
        self._funds = market.cached("funds", lambda: list(map(is_fund, market.symbols)))
        self._prices: list[float] = []  # NaN for a security with no bar
        self._limit_bases: list[float] = []

    def trade(self, period: int, orders: Iterable[Order], at: Moment = "open") -> list[Outcome]:
        """Trade a whole period, for orders whose `stock_id` is a canonical symbol."""
        self.begin(period, at)
        outcomes = [self.execute(self.market.columns.get(order.stock_id), order) for order in orders]
        self.end()
        return outcomes

    def begin(self, period: int, at: Moment = "open") -> None:
        """Open a period: apply its ex-dates, and value the account at the prices that orders will get."""
        market = self.market
        self._enter(period)
        if self._dated:
            self.rules = self._stated_rules.on(market.times[period])
        ratios = market.ex_ratio[period]
        for column in np.flatnonzero(ratios != 1).tolist():
            if column in self.shares and self.rules.ex_dates:
                kept, fraction = self.rules.after_ex_date(self.shares[column], float(ratios[column]))
                self._fractions.append((column, fraction))
                self._hold(column, kept)
        self._prices = getattr(market, at)[period].tolist()
        self._limit_bases = market.limit_base[period].tolist()
        self._mark(period - 1, self._prices)

    def rehearsal(self, period: int) -> Self:
        """A copy that trades at the previous close, and so knows nothing of `period` but its members."""
        twin: Self = self.copy()
        twin._enter(period)
        twin._prices = twin._limit_bases = self.market.last_close[period - 1].tolist()
        return twin

    def copy(self) -> Self:
        twin: Self = copy.copy(self)
        twin.shares = dict(self.shares)
        twin.cost = dict(self.cost)
        twin._bought_today = dict(self._bought_today)
        twin._fractions = list(self._fractions)
        return twin

    def locked(self, column: int, period: int) -> float:
        """Shares that T+1 keeps from being sold in `period`."""
        return self._bought_today[column] if column in self._bought_today and self._same_day(period) else 0.0

    def value(self, column: int) -> float:
        """A holding's worth at the prices being traded, or at its last close if it has none."""
        shares = self.shares.get(column, 0.0)
        if not shares:
            return 0.0
        price = self._prices[column]
        return shares * (price if price > 0 else float(self.market.last_close[self._period - 1, column]))

    def execute(self, column: int | None, order: Order) -> Outcome:
        """Fill as much of an order as the rules allow. `column` is None for a security that the market lacks."""
        if column is None:
            return Outcome(order.stock_id, order.side, note="unknown_id")
        price = self._prices[column]
        rejection = self._rejection(column, price, buying=order.side == "BUY")
        if rejection:
            return Outcome(order.stock_id, order.side, note=rejection)
        slippage = self.rules.slippage if order.side == "BUY" else -self.rules.slippage
        return self.fill(column, order, price * (1 + slippage))

    def fill(self, column: int, order: Order, price: float) -> Outcome:
        """Fill at a price that is known to have been on offer. Lots, cash and T+1 may still cut the order."""
        buying = order.side == "BUY"
        held = self.shares.get(column, 0.0)
        if order.target_weight is None:
            wanted = order.shares or 0.0
        else:
            change = order.target_weight * self.equity / price - held
            wanted = change if buying else -change
        if wanted < 0:
            return Outcome(order.stock_id, order.side, note="wrong_side")
        if buying:
            size, note = self._buyable(column, price, wanted, held)
        else:
            size, note = self._sellable(column, price, wanted, held)
        if size <= 0:
            return Outcome(order.stock_id, order.side, note=note or "below_lot")

        quantity = size if buying else -size
        fee = self._fee(column, quantity * price)
        self.cash -= quantity * price + fee
        if buying:
            self.cost[column] = self.cost.get(column, 0.0) + size * price + fee
            if self.rules.t_plus_1:
                self._bought_today[column] = self._bought_today.get(column, 0.0) + size
        elif held > 0:
            self.cost[column] = self.cost.get(column, 0.0) * (1 - size / held)
        self._hold(column, held + quantity)
        return Outcome(order.stock_id, order.side, quantity, price, fee, note)

    def end(self) -> None:
        """Close the period, and value the account at its closes."""
        period = self._period
        closes = self.market.last_close[period].tolist()
        if self._fractions and self._is_last_of_day():
            self.cash += sum(fraction * closes[column] for column, fraction in self._fractions)
            self._fractions = []
        self._mark(period, closes)

    def _rejection(self, column: int, price: float, buying: bool) -> str:
        """Say why no order on this side can fill, or return "" if one can."""
        # A security that has left the universe may still be sold, or bought to cover a short position.
        if buying and not self.market.member[self._period, column] and self.shares.get(column, 0) >= 0:
            return "not_member"
        if not price > 0:
            return "suspended"
        limit = self.limit(column, self._period)
        if limit:
            # At the upper limit there are no sellers to buy from, and at the lower one no buyers.
            move = price / self._limit_bases[column] - 1
            barred_from = limit - self.rules.limit_margin - _MOVE_TOLERANCE
            if buying and move >= barred_from:
                return "limit_up"
            if not buying and -move >= barred_from:
                return "limit_down"
        return ""

    def limit(self, column: int, period: int) -> float | None:
        """A security's daily price limit in a period, as a fraction, or None if it has none."""
        market = self.market
        board = self._boards[column]
        if self._is_newly_listed(column, period):
            return None
        if market.is_st is not None and market.is_st[period, column] == 1:
            return self._stated_rules.on(market.times[period]).limit_of(board, special_treatment=True)
        return self.rules.limit_of(board)

    def _is_newly_listed(self, column: int, period: int) -> bool:
        """A security whose bars begin with the data's was listed before."""
        market = self.market
        board = self._boards[column]
        first_day = market.cached("first days", lambda: market.day_of[market.traded.argmax(axis=0)].tolist())[column]
        days_listed = market.day_of[period] - first_day
        if not first_day or days_listed >= self._stated_rules.free_days.get(board, 0):
            return False
        return days_listed < self._stated_rules.on(market.times[period]).free_days[board]

    def _fee(self, column: int, value: float) -> float:
        fund = self._funds[column]
        return self.rules.itemised_fee(value, fund) if self._dated or fund else self.rules.fee(value)

    def _buyable(self, column: int, price: float, wanted: float, held: float) -> tuple[float, str]:
        """Cut a purchase to whole lots, the position cap and the cash. Return its size, and why it was cut."""
        rules = self.rules
        board = self._boards[column]
        note = ""
        covers_short = wanted == -held
        size = wanted if covers_short else rules.round_down(wanted, board)
        if rules.max_weight is not None:
            room = rules.max_weight * self.equity / price - held
            if size > room:
                size = rules.round_down(max(room, 0), board)
                note = "position_cap"
        # The cash must also pay the fee, which is a rate or a minimum.
        spendable = min(self.cash / (1 + rules.buy_fee), (self.cash - rules.min_fee) / (1 + rules.stamp_duty(True)))
        affordable = max(spendable, 0) / price
        if rules.long_only and size > affordable * (1 + _RELATIVE_TOLERANCE):
            size = rules.round_down(affordable, board)
            note = "insufficient_cash"
        return (size if size * price > _SMALLEST_PURCHASE else 0.0), note

    def _sellable(self, column: int, price: float, wanted: float, held: float) -> tuple[float, str]:
        """Cut a sale to the shares that T+1 leaves free, and to whole lots. Return its size, and why it was cut."""
        rules = self.rules
        board = self._boards[column]
        note = ""
        locked = self._bought_today.get(column, 0.0)
        free = held - locked
        if (rules.long_only or locked) and wanted > free + _SHARE_TOLERANCE:
            wanted = free
            note = "t_plus_1" if locked else "not_held"
        elif held <= 0 and rules.long_only:
            note = "not_held"
        # An odd lot may be sold, but only all at once: with everything else, or so as to leave whole lots.
        if math.isclose(wanted, free, rel_tol=_RELATIVE_TOLERANCE):
            size = free
        elif rules.lot and board not in rules.board_minimums and (held - wanted) % rules.lot == 0:
            size = wanted
        else:
            size = rules.round_down(wanted, board)
        # The minimum fee can be more than a tiny sale brings in.
        if rules.long_only and size > 0 and self.cash + size * price < self._fee(column, -size * price):
            return 0.0, "insufficient_cash"
        return size, note

    def _hold(self, column: int, shares: float) -> None:
        if shares:
            self.shares[column] = shares
        else:
            self.shares.pop(column, None)
            self.cost.pop(column, None)

    def _same_day(self, period: int) -> bool:
        return self._period >= 0 and bool(self.market.day_of[period] == self.market.day_of[self._period])

    def _is_last_of_day(self) -> bool:
        following = self._period + 1
        return following >= len(self.market.times) or not self._same_day(following)

    def _enter(self, period: int) -> None:
        if not self._same_day(period):
            self._bought_today = {}
        self._period = period

    def _mark(self, fallback_period: int, prices: list[float]) -> None:
        """Value the account at `prices`, and a holding that has none at its last close up to `fallback_period`."""
        stale = self.market.last_close[fallback_period]
        self.equity = self.cash + sum(
            shares * (prices[column] if prices[column] > 0 else float(stale[column]))
            for column, shares in (*self.shares.items(), *self._fractions)
        )
