"""What lasts through one episode: its mask and its account."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.exchange import Exchange, Order, Outcome
from ktdfin.market import ALPHA9, Market, indicator
from ktdfin.masking import WITHHELD, Guard, Mask, coarse_return, hardened, hardened_indicator
from ktdfin.shuffling import Shuffle, Translation, Twin

MODES = ("memory-only", "data-only", "open-research")
# Words of our own prompts, which the guard must not take for tickers.
PROTOCOL_WORDS = frozenset(["BUY", "SELL", "JSON", "CNY", "USD", "USDT", "T", "A", *ALPHA9])
_STEPS_KEPT = 7

# An order's market column, or None if its label is unknown, and what became of it.
OrderResult = tuple[int | None, Outcome]


def parse_mode(name: str) -> str:
    mode = "data-only" if name == "fixed-candidate" else name
    if mode not in MODES:
        raise UsageError(f"Unknown mode {name!r}. Use {', '.join(MODES)} or all.")
    return mode


def largest_members(market: Market, period: int, count: int) -> np.ndarray:
    """The columns of the period's `count` largest members, by their size on the day before."""
    sizes = market.cached(("indicator", "scale"), lambda: indicator(market, "scale"))
    size = np.nan_to_num(sizes[market.day_of[period] - 1])
    return np.argsort(np.where(market.member[period], -size, np.inf), kind="stable")[:count]


class EpisodeState:
    """One episode's mask and account.

    `universe` keeps only those symbols, or that many members, the largest on the day before the episode. `without`
    names the market's dated tables that the agent does not get. With `ahead`, the market's last period is a stand-in
    for one to come.

    Attributes
    ----------
    exchange
        The account at true prices, which is recorded and audited.
    shown_account
        The account that views show. It is `exchange` itself, except with `harden`: then it trades the hardened
        market, and `exchange` follows its weights as far as real lots allow. Nothing flows back from `exchange`,
        so no fill, fee or rejection can tell a real price.
    factors
        Those of the nine that are shown.
    key
        Where the market is a shuffled one or a twin, which is then `shown`, its key.
    twin, translation, dated
        A twin's news and fundamentals are the real market's, and are translated as they are read.
    saw_undisguised
        Whether a twin has shown prose, or a figure that could not be rescaled.
    recent
        What became of the orders of the last seven steps, oldest first.
    """

    def __init__(
        self,
        mask: Mask,
        mode: str,
        seed: int = 0,
        exchange: Exchange | None = None,
        universe: int | tuple[str, ...] | None = None,
        harden: bool = False,
        without: Collection[str] = (),
        ahead: bool = False,
        shown: Shuffle | Twin | None = None,
    ) -> None:
        market = mask.market
        self.mask = mask
        self.mode = mode
        self.seed = seed
        self.key = shown.key if shown else None
        self.guard = Guard(mask, PROTOCOL_WORDS)
        self.labels = np.array(mask.labels, object)
        self.rank = np.argsort(mask.order)
        self.twin = shown if isinstance(shown, Twin) else None
        self.translation = Translation(self.twin.real, self.twin.key) if self.twin else Translation(market)
        self.dated = {name: table for name, table in self.translation.real.dated().items() if name not in without}
        self.saw_undisguised = False
        self._periods_opened = len(market.times) - ahead

        self.exchange = exchange or Exchange(market)
        self.capital = self.exchange.equity
        self.recent: deque[list[Outcome]] = deque(maxlen=_STEPS_KEPT)

        self.harden = harden
        self.factors = tuple(name for name in ALPHA9 if not (harden and name in WITHHELD))
        self.shown_account = self.exchange
        if harden:
            rules = replace(self.exchange.rules, lot=min(self.exchange.rules.lot, 1), board_minimums={})
            self.shown_account = Exchange(hardened(market, mask.periods.start), self.capital, rules)

        self.allowed = np.ones(len(market.symbols), bool)
        if isinstance(universe, tuple):
            self.allowed = np.isin(market.symbols, universe)
        elif universe is not None:
            largest = largest_members(market, mask.periods.start, universe)
            self.allowed = np.isin(np.arange(len(market.symbols)), largest)
        # That a stock will join the index later is itself news from the future.
        never = len(market.times)
        joins = np.where(market.member.any(axis=0), market.member.argmax(axis=0), never)
        self.known_from = np.where(self.allowed, joins, never).tolist()

    @property
    def last_outcomes(self) -> list[Outcome]:
        return self.recent[-1] if self.recent else []

    def has_opened(self, period: int) -> bool:
        return period < self._periods_opened

    def indicator(self, name: str) -> np.ndarray:
        """A figure for every day and security, as agents are shown it."""
        market = self.mask.market
        if self.harden:
            return hardened_indicator(market, name)
        return market.cached(("indicator", name), lambda: indicator(market, name))

    def shown_return(self, value: float) -> float:
        return coarse_return(value) if self.harden else value

    def column(self, label: str, period: int) -> int | None:
        """The security behind a label, if an agent can know of it by then."""
        column = self.mask.resolve(label) if isinstance(label, str) else None
        return column if column is not None and self.known_from[column] <= period else None

    def in_shown_order(self, columns: Iterable[int]) -> list[int]:
        """Columns in the order of the mask, which says nothing about the stocks."""
        return sorted(columns, key=self.rank.__getitem__)

    def trade(self, period: int, orders: Iterable[Order], pool: set[str] | None) -> list[OrderResult]:
        """Trade the period. If there is a `pool`, only its labels can be bought."""
        shown = self.shown_account
        shown.begin(period)
        held_at_open = dict(shown.shares) if self.harden else {}
        equity_at_open = shown.equity
        results = self.execute(period, orders, pool, shown)
        shown.end()
        self.recent.append([outcome for _, outcome in results])
        if self.harden:
            return self._repeat_at_true_prices(period, results, held_at_open, equity_at_open)
        return results

    def execute(
        self, period: int, orders: Iterable[Order], pool: set[str] | None, account: Exchange
    ) -> list[OrderResult]:
        """Outcomes carry our own label for the stock, never the agent's words."""
        results = []
        for order in orders:
            column = self.column(order.stock_id, period)
            label = "unknown" if column is None else self.mask.labels[column]
            if pool is not None and column is not None and order.side == "BUY" and label not in pool:
                outcome = Outcome(label, order.side, note="outside_pool")
            else:
                outcome = account.execute(column, order)
            if outcome.stock_id != label:
                outcome = outcome._replace(stock_id=label)
            results.append((column, outcome))
        return results

    def _repeat_at_true_prices(
        self, period: int, shown: list[OrderResult], held: dict[int, float], equity: float
    ) -> list[OrderResult]:
        """Follow the shown account's fills. `held` and `equity` are that account's at the open."""
        self.exchange.begin(period)
        results = []
        for column, outcome in shown:
            if column is not None and outcome.quantity and outcome.price:
                held[column] = held.get(column, 0.0) + outcome.quantity
                weight = held[column] * outcome.price / equity
                order = Order(outcome.stock_id, "BUY" if outcome.quantity > 0 else "SELL", weight)
                real = self.exchange.execute(column, order)
                outcome = real._replace(note=real.note or outcome.note)
            results.append((column, outcome))
        self.exchange.end()
        return results
