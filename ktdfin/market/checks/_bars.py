"""Faults in the bars themselves."""

from typing import Literal

import numpy as np

from ktdfin.market._market import Market, lagged
from ktdfin.market.checks._defect import Defect, DefectCase, Panel, defect, moment
from ktdfin.wording import say

_FREE_DAYS = 5  # A new listing trades without limits for five days.
_SPLIT_LIKE = (0.55, 1.9)  # Just inside a two-for-one split and its reverse.
_OPEN_WITHOUT_SPLIT = (0.6, 1.6)  # To open in here after such a split, a stock must also move by a fifth overnight.
_BEYOND_ANY_SPLIT = 1 / 200  # of the last close. Even a change from cents to dollars leaves more.
_PRICE_TOLERANCE = 1e-6  # Prices stored in single precision are off by less.
_LIMIT_ROUNDING = 0.011  # The base and the limit are each rounded to the fen.
_ADJUSTED_ROUNDING = 0.005  # Of the base, besides. Adjusted prices hide how much a fen was.
# The mean price may leave the day's range by this factor, because of trades outside the session.
_SLACK_WITH_LOTS = 1.01
_SLACK_WITHOUT_LOTS = 1.05
# A lasting change of volume: the mean of this many days against the mean of as many before.
_SHIFT_DAYS = 20
_SHIFT_RATIO = 40  # A lot is a hundred shares, and real volume also varies.

Adjustment = Literal["none", "proportional", "subtractive"]

_SLACK = 0.002  # The mean price may leave the day's range by this share, through rounding.
_FEWEST_BARS = 5
_SHARE_OF_BARS = 0.05  # Bars at traded prices fail to hold their mean price far more rarely.
_OTHER_UNIT = 30  # A mean price that is always this many times off comes from a volume in lots, or an amount in 万.
_SPANS = (5, 10, 20, 40)  # bars over which moves are compared
_CLEAR_MOVE = 0.03  # A smaller one drowns in the difference between a day's mean price and the middle of its bar.
_STRETCH = 0.02  # Moves that are off by a smaller share than this do little harm.
_SIGN_TEST = 3.5  # standard deviations


def bar_defects(market: Market) -> list[Defect]:
    with np.errstate(divide="ignore", invalid="ignore"):
        amounts = _amounts(market)
        subtracted = _subtracted(market.daily) if amounts else []
        return [*_impossible(market), *amounts, *subtracted, *_jumps(market.daily), *_restless_factors(market.daily)]


def _impossible(market: Market) -> list[Defect]:
    wrong = np.fmax(np.fmax(market.open, market.close), market.low) > market.high * (1 + _PRICE_TOLERANCE)
    wrong |= np.fmin(market.open, market.close) < market.low * (1 - _PRICE_TOLERANCE)
    return Panel(market.times, market.symbols).flag(
        "impossible_bar",
        wrong,
        lambda count: say("Bars whose high and low do not enclose the open and close: {count:,}.", count=count),
        lambda t, i: ", ".join(f"{name} {getattr(market, name)[t, i]:g}" for name in ("open", "high", "low", "close")),
    )


def _amounts(market: Market) -> list[Defect]:
    mean = market.amount / market.volume
    # Where there are lots, the volume may also have been rounded to one.
    slack = _SLACK_WITH_LOTS + market.rules.lot / market.volume if market.rules.lot else _SLACK_WITHOUT_LOTS
    return Panel(market.times, market.symbols).flag(
        "amount",
        (mean > np.maximum(market.high, market.close) * slack) | (mean * slack < np.minimum(market.low, market.close)),
        lambda count: say(
            "Bars whose amount divided by volume lies outside the day's range: {count:,}. "
            "Either the prices are adjusted ones and not those traded, or a unit is wrong.",
            count=count,
        ),
        lambda t, i: f"amount / volume is {mean[t, i]:.5g}, low {market.low[t, i]:g}, high {market.high[t, i]:g}",
    )


def _subtracted(market: Market) -> list[Defect]:
    cases = []
    for column, symbol in enumerate(market.symbols):
        if bar_adjustment(market, column) == "subtractive":
            days = market.times[market.traded[:, column]]
            cases.append(DefectCase(symbol, moment(days[0]), moment(days[-1])))
    summary = say(
        "Securities with subtractive adjustment, as Eastmoney and TongDaXin give it: {count:,}. "
        "Their dividends were taken off their prices, so their returns are wrong.",
        count=len(cases),
    )
    return defect("subtractive", summary, len(cases), cases)


def _jumps(market: Market) -> list[Defect]:
    if market.rules.days_per_year > 360:  # Coins have no splits, and can halve in a day.
        return []
    # The market would keep its own `limit_base` in memory, and most commands never need it.
    bases = lagged(market.last_close) / market.ex_ratio
    growth = market.close / bases
    panel = Panel(market.times, market.symbols)

    def detail(t: int, i: int) -> str:
        return f"{growth[t, i] - 1:+.1%}, from {bases[t, i]:.6g} to {market.close[t, i]:.6g}"

    if not market.rules.price_limits:
        split_like = (growth < _SPLIT_LIKE[0]) | (growth > _SPLIT_LIKE[1])
        if split_like.any():
            split_like &= ~_moved_in_session(market, bases) & ~_collapsed(market, growth)
        return panel.flag(
            "jump",
            split_like,
            lambda count: say("Moves the size of a split that no adjustment factor explains: {count:,}.", count=count),
            detail,
        )
    eras = market.rules.eras(market.days)
    limits = np.array([[rules.limit_of(each.board) or np.inf for each in market.securities] for rules, _ in eras])
    era_of = np.argmax([days for _, days in eras], axis=0)
    rows, columns = np.nonzero(np.abs(growth - 1) > limits.min(axis=0))
    limit = limits[era_of[rows], columns]
    close = market.close[rows, columns]
    base = bases[rows, columns]
    in_whole_fen = np.abs(close - close.round(2)) < _PRICE_TOLERANCE
    slack = np.where(in_whole_fen, _LIMIT_ROUNDING, _LIMIT_ROUNDING + _ADJUSTED_ROUNDING * base)
    first_bar = market.traded.argmax(axis=0)[columns]
    limits_apply = (first_bar == 0) | (rows >= first_bar + _FREE_DAYS)
    past = (np.abs(close - base) > base * limit + slack) & limits_apply
    wrong = np.zeros(growth.shape, bool)
    wrong[rows[past], columns[past]] = True
    return panel.flag(
        "jump",
        wrong,
        lambda count: say("Moves past the price limit that no adjustment factor explains: {count:,}.", count=count),
        detail,
    )


def _moved_in_session(market: Market, bases: np.ndarray) -> np.ndarray:
    """A split takes effect before the open. A move after the open is real, unless the next bar takes it back."""
    opening = market.open / bases
    opened_near = (opening > _OPEN_WITHOUT_SPLIT[0]) & (opening < _OPEN_WITHOUT_SPLIT[1])
    lasted = np.zeros(opening.shape, bool)
    lasted[:-1] = opened_near[1:]
    is_own_open = opening != 1  # Some files give the last close in place of an open.
    return opened_near & is_own_open & lasted


def _collapsed(market: Market, growth: np.ndarray) -> np.ndarray:
    """A company that fails is halted, and its shares come back worth next to nothing."""
    after_a_halt = np.isnan(lagged(market.close))
    return after_a_halt & (growth < _BEYOND_ANY_SPLIT)


def _restless_factors(market: Market) -> list[Defect]:
    changed = market.adj_factor[1:] != market.adj_factor[:-1]
    bars = market.traded.sum(axis=0)
    columns = np.flatnonzero(changed.sum(axis=0) > 5 + bars / 10)  # a tenth of the days, and five more for short data
    cases = []
    for column in columns:
        days = market.times[1:][changed[:, column]]
        detail = f"{len(days):,} of {bars[column]:,} days"
        cases.append(DefectCase(market.symbols[column], moment(days[0]), moment(days[-1]), detail))
    summary = say(
        "Securities whose adjustment factor changes too often to mark ex-dates: {count:,}. "
        "Prices adjusted by subtraction do this, and their returns are wrong.",
        count=len(columns),
    )
    return defect("factor", summary, len(columns), cases)


def volume_shifts(market: Market) -> list[Defect]:
    """Where no amounts vouch for the volume, a lasting change of about a hundredfold."""
    market = market.daily
    cases = []
    for column, symbol in enumerate(market.symbols):
        rows = np.flatnonzero(market.volume[:, column] > 0)
        volume = market.volume[rows, column]
        if len(rows) < 2 * _SHIFT_DAYS or not np.allclose(
            market.amount[rows, column], volume * market.close[rows, column]
        ):
            continue
        level = np.convolve(
            np.log(volume / market.adj_factor[rows, column]), np.ones(_SHIFT_DAYS) / _SHIFT_DAYS, "valid"
        )
        shifts = level[_SHIFT_DAYS:] - level[:-_SHIFT_DAYS]
        largest = np.abs(shifts).argmax()
        if abs(shifts[largest]) > np.log(_SHIFT_RATIO):
            day = moment(market.times[rows[largest + _SHIFT_DAYS]])
            cases.append(DefectCase(symbol, day, day, f"{np.exp(shifts[largest]):.3g} times the volume before"))
    summary = say("Securities whose volume seems to change between lots and shares: {count:,}.", count=len(cases))
    return defect("volume_unit", summary, len(cases), cases)


def mean_price(market: Market, column: int) -> np.ndarray:
    """What a share was traded for on average in each period, whatever scale the bar's prices are on."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return market.amount[:, column] / market.volume[:, column]


def bar_adjustment(market: Market, column: int) -> Adjustment:
    """How one security's daily prices were adjusted for dividends, as far as its amounts show.

    Dividing prices by a factor keeps every return. Subtracting the dividends from them, as Eastmoney and TongDaXin do,
    keeps each move in yuan and so changes it in percent. A subtraction that is too small to show counts as
    proportional.
    """
    return market.cached(("adjustment", column), lambda: _adjustment(market, column))


def _adjustment(market: Market, column: int) -> Adjustment:
    mean = mean_price(market, column)
    low = market.low[:, column]
    high = market.high[:, column]
    slack = 1 + _SLACK + market.rules.lot / np.maximum(market.volume[:, column], 1)
    off = (mean > high * slack) | (mean * slack < low)
    if off.sum() < max(_FEWEST_BARS, _SHARE_OF_BARS * np.isfinite(mean).sum()):
        return "none"
    middle = np.nanmean([prices[off, column] for prices in (market.open, market.high, market.low, market.close)], 0)
    if _stretched(np.log(middle), np.log(mean[off])):
        return "subtractive"
    other_unit = np.abs(np.log(mean[off] / middle)).min() > np.log(_OTHER_UNIT)
    return "none" if other_unit else "proportional"


def _stretched(shown: np.ndarray, traded: np.ndarray) -> bool:
    """Whether the shown log prices keep moving further than the traded ones, or keep moving less far."""
    shown_moves, traded_moves = (np.concatenate([logs[n:] - logs[:-n] for n in _SPANS]) for logs in (shown, traded))
    clear = np.abs(shown_moves + traded_moves) > 2 * _CLEAR_MOVE
    if not clear.any():
        return False
    stretch = (shown_moves - traded_moves)[clear] / ((shown_moves + traded_moves)[clear] / 2)
    # Moves share their bars, so they count for no more than the number of those.
    z = np.sign(stretch).mean() * np.sqrt(min(len(stretch), len(shown)))
    return bool(abs(np.median(stretch)) > _STRETCH and abs(z) > _SIGN_TEST)
