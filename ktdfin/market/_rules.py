"""Trading rules, as data."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ktdfin.market._abroad import is_abroad, session_of
from ktdfin.market._symbols import is_a_share

_COINS = frozenset(["BTC", "ETH", "XRP", "SOL", "ADA", "SUI", "LINK", "AVAX", "LTC", "DOT", "BNB", "DOGE", "TRX"])
_MAIN_BOARD_LIMIT = 0.10
# Added before rounding down, because floating point gives 299.99999999 for what is 300.
_SHARE_NUDGE = 1e-6
_LOT_NUDGE = 1e-8  # the same, in lots of 100
_EX_DATE_NUDGE = 1e-9
_LONGEST_DAILY_STEP = 4  # Days. Bars that are usually further apart are weekly or monthly.
_FEN_NUDGE = 1e-7


@dataclass(frozen=True)
class Amendment:
    """A rule's other `value`, on the days from `since` and before `until`. An empty date is no bound.

    It holds only while the rule is the `usual` one, so a fee or limit that the user sets holds on every day.
    """

    rule: str
    usual: Any
    value: Any
    since: str = ""
    until: str = ""


@dataclass(frozen=True)
class Rules:
    """How a market trades. Fees are fractions of the traded value.

    Attributes
    ----------
    cash
        The starting capital of a run.
    t_plus_1
        True keeps shares from being sold on the day that they were bought.
    lot
        Shares trade in multiples of this; 0 allows any fraction.
    board_minimums
        Boards that trade in single shares above a smallest order.
    price_limits
        Each board's official daily limit. The exchange rejects an order `limit_margin` before it.
    long_only
        False allows short positions and borrowed cash.
    max_weight
        The largest share of the account that a buy may bring one holding to.
    opens, closes, zone
        The session on the market's own clock, and that clock's time zone.
    ex_dates
        False leaves holdings as they are on ex-dates, so dividends and bonus shares are lost.
    slippage
        The exchange fills a buy this fraction above the quoted price, and a sale as far below it.
    st_limit
        The narrower limit of a stock under special treatment (ST), on boards whose own limit is at most 10%.
    st_disclosed
        Whether agents are told of that limit. They were not in runs of releases up to cf8b5ff.
    free_days
        How many days a new listing trades without a limit, by board.
    commission
        The broker's part of each fee. The rest is stamp duty, which funds do not pay. None leaves the fees whole.
    amendments
        The rules that differed on some days. `on` gives those of one day.
    """

    name: str
    currency: str
    cash: float
    buy_fee: float = 0.0
    sell_fee: float = 0.0
    min_fee: float = 0.0
    t_plus_1: bool = False
    lot: float = 0
    board_minimums: Mapping[str, int] = field(default_factory=dict)
    price_limits: Mapping[str, float] = field(default_factory=dict)
    limit_margin: float = 0.005
    long_only: bool = True
    max_weight: float | None = None
    days_per_year: int = 252
    opens: str = "09:30"
    closes: str = "16:00"
    zone: str = "America/New_York"
    ex_dates: bool = True
    slippage: float = 0.0
    st_limit: float | None = None
    amendments: tuple[Amendment, ...] = field(default=(), repr=False)
    st_disclosed: bool = False
    free_days: Mapping[str, int] = field(default_factory=dict)
    commission: float | None = None

    def on(self, day: np.datetime64 | str) -> "Rules":
        """The rules as they stood on one day.

        Examples
        --------
        >>> A_SHARE.on("2023-08-25").sell_fee, A_SHARE.on("2023-08-28").sell_fee
        (0.0015, 0.001)
        """
        date = str(np.array(day, "datetime64[D]"))
        values = {
            each.rule: each.value
            for each in self.amendments
            if getattr(self, each.rule) == each.usual and each.since <= date and (not each.until or date < each.until)
        }
        return replace(self, amendments=(), **values)

    def eras(self, days: np.ndarray) -> list[tuple["Rules", np.ndarray]]:
        """Each set of rules that held on any of these days, in order, and which of the days it held on."""
        dates = {date for each in self.amendments for date in (each.since, each.until) if date}
        era = np.searchsorted(np.array(sorted(dates), "datetime64[D]"), days, "right")
        within = [era == number for number in np.flatnonzero(np.bincount(era))]
        return [(self.on(days[rows.argmax()]), rows) for rows in within]

    def limit_of(self, board: str, special_treatment: bool = False) -> float | None:
        """The daily limit as a fraction; None on a board without one."""
        limit = self.price_limits.get(board)
        if special_treatment and self.st_limit and limit and limit <= _MAIN_BOARD_LIMIT:
            return self.st_limit
        return limit

    def fee(self, value: float) -> float:
        """The fee on a trade whose value is positive for a buy and negative for a sale."""
        return max(self.min_fee, value * self.buy_fee if value > 0 else -value * self.sell_fee)

    def stamp_duty(self, buying: bool) -> float:
        """The part of a side's fee that is not the broker's."""
        rate = self.buy_fee if buying else self.sell_fee
        return 0.0 if self.commission is None else max(rate - self.commission, 0.0)

    def itemised_fee(self, value: float, fund: bool = False) -> float:
        """As `fee`, in the way that a broker bills it: the minimum is the commission's, and stamp duty comes on top."""
        rate = self.buy_fee if value > 0 else self.sell_fee
        duty = self.stamp_duty(value > 0)
        return max(self.min_fee, abs(value) * (rate - duty)) + (0.0 if fund else abs(value) * duty)

    def round_down(self, shares: float, board: str) -> float:
        """The largest order that the lot rules allow, up to `shares`."""
        if not self.lot:
            return shares
        if board in self.board_minimums:
            whole = math.floor(shares + _SHARE_NUDGE)
            return float(whole if whole >= self.board_minimums[board] else 0)
        return float(math.floor(shares / self.lot + _LOT_NUDGE) * self.lot)

    def after_ex_date(self, shares: float, ratio: float) -> tuple[float, float]:
        """The shares kept when a holding grows by `ratio`, and the fraction of a share that is paid in cash."""
        grown = shares * ratio
        kept = math.copysign(math.floor(abs(grown) + _EX_DATE_NUDGE), grown) if self.lot >= 1 else grown
        return kept, grown - kept

    def limit_prices(self, previous_close: float, board: str) -> tuple[float, float] | None:
        """The official lower and upper limit of a board's stocks; None on a board without limits."""
        return prices_at_limit(previous_close, self.limit_of(board))


def usual_step(days: np.ndarray) -> int:
    """The calendar days from one bar to the next. Daily bars count as 1, whatever their weekends and holidays."""
    steps = np.diff(days).astype(int)
    usual = int(np.median(steps)) if len(steps) > 2 else 1
    return usual if usual > _LONGEST_DAILY_STEP else 1


def for_bars_on(rules: Rules, days: np.ndarray) -> Rules:
    """The rules for bars on these days. Weekly or monthly ones are fewer in a year, and no daily limit binds them."""
    if usual_step(days) == 1:
        return rules
    per_year = max(round(365.25 / np.diff(days).astype(int).mean()), 1)
    return replace(rules, days_per_year=per_year, price_limits={}, st_limit=None)


def prices_at_limit(previous_close: float, limit: float | None) -> tuple[float, float] | None:
    """The lowest and highest price that a limit allows, rounded half up to the fen."""
    if limit is None or not math.isfinite(previous_close):
        return None
    return _to_the_fen(previous_close * (1 - limit)), _to_the_fen(previous_close * (1 + limit))


def _to_the_fen(price: float) -> float:
    return math.floor(price * 100 + 0.5 + _FEN_NUDGE) / 100


_A_SHARE_LIMITS = {"sh-main": 0.1, "sz-main": 0.1, "chinext": 0.2, "star": 0.2, "beijing": 0.3, "growth-fund": 0.2}
_UNREFORMED_LIMITS = _A_SHARE_LIMITS | {"chinext": 0.1, "growth-fund": 0.1}
_FREE_DAYS = {"sh-main": 5, "sz-main": 5, "chinext": 5, "star": 5, "beijing": 1}
_ONE_FREE_DAY = dict.fromkeys(_FREE_DAYS, 1)
CHINEXT_REFORM = "2020-08-24"
_MAIN_REFORM = "2023-04-10"
_COMMISSION = 0.0005
# Both sides paid stamp duty until 2008. Each rate held from the day before it in this list until its own.
_DUTY_ON_BOTH_SIDES = [
    ("", 0.0), ("2001-11-16", 0.004), ("2005-01-24", 0.002), ("2007-05-30", 0.001), ("2008-04-24", 0.003),
    ("2008-09-19", 0.001),
]  # fmt: skip

# Each side pays a commission of 5 bp, and the seller stamp duty as well.
A_SHARE = Rules(
    "a-share",
    "CNY",
    1_000_000.0,
    buy_fee=0.0005,
    sell_fee=0.0015,
    min_fee=5.0,
    t_plus_1=True,
    lot=100,
    board_minimums={"star": 200, "beijing": 100},
    price_limits=dict(_A_SHARE_LIMITS),
    closes="15:00",
    zone="Asia/Shanghai",
    st_limit=0.05,
    st_disclosed=True,
    free_days=dict(_FREE_DAYS),
    commission=_COMMISSION,
    amendments=(
        Amendment("price_limits", _A_SHARE_LIMITS, _UNREFORMED_LIMITS, until=CHINEXT_REFORM),
        Amendment("free_days", _FREE_DAYS, _ONE_FREE_DAY | {"star": 5}, until=CHINEXT_REFORM),
        Amendment("free_days", _FREE_DAYS, _ONE_FREE_DAY | {"star": 5, "chinext": 5}, CHINEXT_REFORM, _MAIN_REFORM),
        *(
            Amendment(rule, usual, round(_COMMISSION + duty, 4), since, until)
            for (since, _), (until, duty) in pairwise(_DUTY_ON_BOTH_SIDES)
            for rule, usual in (("buy_fee", 0.0005), ("sell_fee", 0.0015))
        ),
        Amendment("sell_fee", 0.0015, 0.001, since="2023-08-28"),  # stamp duty fell from 10 bp to 5
        Amendment("st_limit", 0.05, None, since="2026-07-06"),
    ),
)
US = Rules("us", "USD", 100_000.0, buy_fee=0.0001, sell_fee=0.0001)
CRYPTO = Rules("crypto", "USDT", 50_000.0, 0.001, 0.001, days_per_year=365, opens="00:00", closes="23:59", zone="UTC")
# Nothing is assumed of a market that is none of those: no fee is charged, and its own rules go unchecked.
UNKNOWN = Rules("unknown", "local currency", 100_000.0, opens="00:00", closes="23:59", zone="UTC")


def home_of(symbol: str) -> str:
    """The name of the rules that a canonical symbol's spelling points to."""
    if is_a_share(symbol):
        return A_SHARE.name
    if symbol in _COINS:
        return CRYPTO.name
    return UNKNOWN.name if is_abroad(symbol) else US.name


def rules_for(symbols: Sequence[str], weekends: bool = False) -> Rules:
    """The rules that fit most of these canonical symbols. `weekends` says that they trade seven days a week."""
    homes = Counter(map(home_of, symbols))
    half = len(symbols) / 2
    if homes[A_SHARE.name] > half:
        return A_SHARE
    if weekends or homes[CRYPTO.name] > half:
        return CRYPTO
    if homes[US.name] + homes[CRYPTO.name] >= half:
        return US
    session = Counter(map(session_of, symbols)).most_common(1)[0][0]
    return replace(UNKNOWN, **session._asdict()) if session else UNKNOWN
