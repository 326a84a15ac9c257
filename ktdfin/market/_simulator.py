"""An invented A-share market whose truth is known."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.market._market import BAR_FIELDS, Benchmark, Market
from ktdfin.market._rules import A_SHARE
from ktdfin.market._symbols import Security, board_of
from ktdfin.wording import say

# Code ranges that no exchange has issued, with each board's share of the companies.
_CODES = {("SH", 609000): 0.50, ("SZ", 9000): 0.26, ("SZ", 302500): 0.14, ("SH", 689500): 0.08, ("BJ", 929000): 0.02}
_INDUSTRIES = (
    "Airships", "Automata", "Canals", "Clockwork", "Dyeworks", "Glassworks",
    "Lanterns", "Orchards", "Saltworks", "Silkworks", "Telegraphs", "Windmills",
)  # fmt: skip
_SYLLABLES = (
    ("Al", "Bre", "Cor", "Dun", "Esk", "Fal", "Gri", "Hov", "Isk", "Jor", "Kel", "Lum"),
    ("an", "ev", "im", "or", "ul", "yth"),
    ("dra", "mek", "nix", "quo", "sha", "vik"),
)
_HOLIDAYS = ("01-01", "02-11", "02-12", "02-13", "02-14", "05-01", "05-02", "10-01", "10-02", "10-03", "10-04")
_YEAR = 252
_MARKET_PREMIUM = 0.07  # a year
_MOMENTUM_PREMIUM = 0.06  # a year, per standard deviation
_SIGNAL_PREMIUM = 0.14  # a year, per standard deviation
_SIGNAL_PERSISTENCE = 0.95


def planted_signal(open: np.ndarray, high: np.ndarray, low: np.ndarray, close: np.ndarray) -> np.ndarray:
    """Read the simulator's signal from a bar: the lower shadow against the upper one, from -1 to 1."""
    lower = np.minimum(open, close) - low
    upper = high - np.maximum(open, close)
    return (lower - upper) / np.maximum(lower + upper, 1e-9)


def simulate_market(seed: int = 0, members: int = 300, start: str = "2022-01-04", end: str = "2026-04-30") -> Market:
    """An index of `members` invented companies, with a tenth as many again waiting to join.

    Returns are the sum of market, industry, size and momentum factors, a fat-tailed specific part and the planted
    signal. The market and momentum premia are fixed over the whole history, whatever the seed.
    """
    rng = np.random.default_rng(seed)
    calendar = pd.bdate_range(start, end)
    times = calendar[~calendar.strftime("%m-%d").isin(_HOLIDAYS)].to_numpy().astype("datetime64[s]")
    securities = _companies(rng, members + members // 10)
    shape = (len(times), len(securities))
    size = rng.standard_normal(shape[1])
    signal = _signal(rng, shape)
    traded = _trading_days(rng, shape)
    ratio = _ex_dates(rng, shape)
    ratio[~traded] = 1
    open_, high, low, close = _prices(rng, securities, size, signal, traded, ratio)
    adj_factor = np.cumprod(ratio, axis=0)
    value = np.exp(24.5 + 0.8 * size) * close * adj_factor / close[0]
    moved = 1 + 15 * np.abs(close / open_ - 1)
    volume = np.maximum(np.round(value * 0.008 * moved * rng.lognormal(0, 0.35, shape) / close, -2), 100)
    member = _members(value, traded, members)
    amount = np.round(volume * (open_ + high + low + close) / 4)
    bars = zip(BAR_FIELDS, (open_, high, low, close, volume, amount), strict=True)
    traded_bars: dict[str, Any] = {name: np.where(traded, bar, np.nan) for name, bar in bars}
    return Market(
        "simulated",
        times,
        securities,
        adj_factor=adj_factor,
        member=member,
        rules=A_SHARE,
        index=_index(open_ * adj_factor, close * adj_factor, value * member),
        market_value=value,
        simulated=True,
        remarks=(say("The market is simulated. Its companies and prices are invented."),),
        **traded_bars,
    )


def _companies(rng: np.random.Generator, count: int) -> tuple[Security, ...]:
    stems = rng.permutation(["".join(parts) for parts in itertools.product(*_SYLLABLES)])
    ranges = [list(_CODES)[drawn] for drawn in rng.choice(len(_CODES), count, p=list(_CODES.values()))]
    companies = []
    for number, (exchange, base) in enumerate(ranges):
        symbol = f"{exchange}{base + number:06d}"
        industry = str(rng.choice(_INDUSTRIES))
        name = f"{stems[number % len(stems)]} {industry}"
        companies.append(Security(symbol, name, name, industry, board_of(symbol)))
    return tuple(sorted(companies, key=lambda company: company.symbol))


def _signal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    signal = rng.standard_normal(shape)
    for day in range(1, shape[0]):
        signal[day] = _SIGNAL_PERSISTENCE * signal[day - 1] + np.sqrt(1 - _SIGNAL_PERSISTENCE**2) * signal[day]
    return signal


def _trading_days(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Suspend a company for up to ten days about once in 13 years, and delist one in 150 in the second half."""
    traded = np.ones(shape, bool)
    for day, column in np.argwhere(rng.random(shape) < 3e-4):
        traded[day : day + rng.integers(1, 11), column] = False
    for column in rng.choice(shape[1], shape[1] // 150, replace=False):
        traded[rng.integers(shape[0] // 2, shape[0]) :, column] = False
    traded[0] = True
    return traded


def _ex_dates(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Give each company a dividend a year, and one time in twenty a bonus share for every two."""
    due = (np.arange(shape[0])[:, None] % _YEAR) == rng.integers(1, _YEAR, shape[1])
    bonus_shares = np.where(rng.random(shape) < 0.05, 1.5, 1)
    return np.where(due, (1 + rng.uniform(0.005, 0.035, shape)) * bonus_shares, 1.0)


def _prices(
    rng: np.random.Generator,
    securities: tuple[Security, ...],
    size: np.ndarray,
    signal: np.ndarray,
    traded: np.ndarray,
    ratio: np.ndarray,
) -> np.ndarray:
    days, count = traded.shape

    def shocks(*shape: int) -> np.ndarray:
        return rng.standard_t(5, shape) * np.sqrt(3 / 5)

    def factor(volatility: float, premium: float) -> np.ndarray:
        draws = volatility * shocks(days)
        return draws - draws.mean() + premium / _YEAR

    volatility = 0.014 * rng.lognormal(0, 0.25, count)
    industry = [_INDUSTRIES.index(security.industry) for security in securities]
    common = np.outer(factor(0.010, _MARKET_PREMIUM), rng.normal(1, 0.2, count)) + np.outer(factor(0.002, 0), size)
    returns = common + 0.005 * shocks(days, len(_INDUSTRIES))[:, industry] + volatility * shocks(days, count)
    returns[1:] += _SIGNAL_PREMIUM / _YEAR * signal[:-1]
    momentum = factor(0.002, _MOMENTUM_PREMIUM)
    gaps = 0.2 * returns + 0.35 * volatility * shocks(days, count)
    reach = 0.8 * volatility * rng.lognormal(0, 0.3, (days, count))
    lower_share = 1 / (1 + np.exp(-signal - 0.2 * rng.standard_normal((days, count))))
    limit = np.array([A_SHARE.price_limits[security.board] for security in securities])

    bars = np.empty((4, days, count))  # open, high, low, close
    levels = np.ones((days, count))
    last = np.round(rng.lognormal(3.4, 0.6, count), 2)
    for day in range(days):
        if day > _YEAR:
            past = np.log(levels[day - 22] / levels[day - 1 - _YEAR])
            returns[day] += momentum[day] * (past - past.mean()) / past.std()
        base = last / ratio[day]
        open_ = base * (1 + gaps[day])
        close = base * (1 + returns[day])
        high = np.maximum(open_, close) + base * reach[day] * (1 - lower_share[day])
        low = np.minimum(open_, close) - base * reach[day] * lower_share[day]
        bar = np.clip([open_, high, low, close], np.maximum(base * (1 - limit), 0.01), base * (1 + limit))
        bars[:, day] = np.where(traded[day], np.round(bar, 2), last)
        last = bars[3, day]
        levels[day] = levels[day - 1] * last / base
    return bars


def _members(value: np.ndarray, traded: np.ndarray, count: int) -> np.ndarray:
    """The largest companies still trading, reviewed twice a year."""
    member = np.zeros(value.shape, bool)
    for day in range(0, len(value), _YEAR // 2):
        known = max(day - 1, 0)
        member[day:] = False
        member[day:, np.argsort(-value[known] * traded[known])[:count]] = True
    return member


def _index(open_: np.ndarray, close: np.ndarray, weights: np.ndarray) -> Benchmark:
    def growth(prices: np.ndarray) -> np.ndarray:
        return np.r_[1, np.average(prices[1:] / close[:-1], axis=1, weights=weights[:-1])]

    level = 1000 * np.cumprod(growth(close))
    return Benchmark("SIM300", np.round(np.r_[1000, level[:-1]] * growth(open_), 2), np.round(level, 2))
