"""From a backtest's real tickers, names, dates and sizes to those that its twin shows, and back."""

import datetime as dt
import re
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ktdfin.market import A_SHARE, Market, Security, is_a_share
from ktdfin.masking import TextMask, shift_dates
from ktdfin.masking.text import Mention, RelativeCalendar, Replacement, apply_replacements, known_securities
from ktdfin.shuffling._bars import is_split
from ktdfin.shuffling._key import random_stream
from ktdfin.shuffling._twin import TwinKey, scales_of
from ktdfin.shuffling._units import Unit

_YEARS = range(1920, 2100)  # A date outside them stands for "always" or "never".
_ONE_DAY = dt.timedelta(1)
_EXCHANGE = re.compile(r"XSH[GE]|SZSE|SSE|S[HZS]|BJ", re.IGNORECASE)
_EXCHANGE_SPELLINGS = ({"SH": "XSHG", "SZ": "XSHE"}, {"SH": "SSE", "SZ": "SZSE"}, {"SH": "SS"})
_CAPITALS = re.compile(r"(?<![A-Za-z\d])[A-Z]{2,5}(?![A-Za-z\d])")
_DIGITS_KEPT = 7


class Translation:
    """With no `key` it is that of the real run, and changes nothing."""

    def __init__(self, real: Market, key: TwinKey | None = None) -> None:
        self.real = real
        self.key = key
        self.is_chinese = real.rules.currency == A_SHARE.currency
        self._shown = dict(key.labels) if key else {}
        self._real = {shown: real for real, shown in self._shown.items()}

    # Stocks

    def shown_security(self, symbol: str) -> Security:
        return self.real.securities[self.real.columns[self._shown.get(symbol, symbol)]]

    def real_symbol(self, shown: str) -> str | None:
        """None unless the twin shows a stock under this symbol."""
        return self._real.get(shown)

    @cached_property
    def _in_prose(self) -> dict[str, str]:
        """Real text may also speak of the company whose name the twin has borrowed. That one gets a third's."""
        assert self.key is not None
        borrowed = sorted(self._real.keys() - self._shown.keys())
        spare = sorted(self.real.columns.keys() - self._real.keys() - self._shown.keys())
        thirds = random_stream(self.key.seed, 0).permutation(spare).tolist() or borrowed
        return self._shown | {symbol: thirds[at % len(thirds)] for at, symbol in enumerate(borrowed)}

    # Days

    def shown_day(self, day: dt.date) -> dt.date:
        """A day on which the market was closed lands no later than the next one on which it was open."""
        return self._moved(day, self.key.shift, dt.timedelta(0)) if self.key else day

    def real_day(self, shown: dt.date) -> dt.date:
        """A day on which the market is shown closed lands before the next one on which it was open."""
        return self._moved(shown, -self.key.shift, _ONE_DAY) if self.key else shown

    @property
    def whole_months(self) -> int:
        """The months by which every date moves at least."""
        if self.key is None:
            return 0
        real, shown = self.key.real_start.astype(dt.date), self.key.start.astype(dt.date)
        return int((shown.year - real.year) * 12 + shown.month - real.month - (shown.day < real.day))

    @property
    def whole_years(self) -> int:
        return self.whole_months // 12

    def _moved(self, day: dt.date, shift: int, gap: dt.timedelta) -> dt.date:
        if day.year not in _YEARS:
            return day
        offset, days_later = self._calendar.offset(day)
        opened, next_opened = (self._calendar.date("day", offset + shift + step) for step in (0, 1))
        assert opened is not None and next_opened is not None
        return min(opened + dt.timedelta(days_later), next_opened - gap)

    @cached_property
    def _calendar(self) -> RelativeCalendar:
        assert self.key is not None
        days = self.real.days
        return RelativeCalendar.of(days[days <= self.key.data_end], self.key.real_start.astype(dt.date))

    # Text

    def shown_text(self, text: str, today: dt.date) -> str:
        """A date without a year is taken to lie near `today`, which is a real day."""
        if self.key is None:
            return text
        redated = shift_dates(text, self._calendar, today, self.key.shift, keep_style=True)
        return self._relabelled(redated, self._in_prose)

    def real_text(self, text: str, today: dt.date) -> str:
        """The other way. `today` is still the real day."""
        if self.key is None:
            return text
        redated = shift_dates(text, self._calendar, self.shown_day(today), -self.key.shift, keep_style=True)
        return self._relabelled(redated, self._real)

    def _relabelled(self, text: str, labels: Mapping[str, str]) -> str:
        found = [each for each in self._mask.find(text) if each.kind in ("ticker", "name") and each.symbol in labels]
        # The mask leaves a ticker that could be a word. Here a slip gives the twin away, and a changed word does not.
        taken = {at for mention in found for at in range(mention.start, mention.end)}
        found += [
            Mention("ticker", *word.span(), word[0], word[0])
            for word in _CAPITALS.finditer(text)
            if word[0] in labels and word.start() not in taken
        ]
        replacements = [
            Replacement(mention.start, mention.end, spelled_like(mention, labels[mention.symbol], self.real), "")
            for mention in sorted(found, key=lambda mention: mention.start)
        ]
        return apply_replacements(text, replacements)

    @cached_property
    def _mask(self) -> TextMask:
        """A mask learns the tickers that it meets. It meets these at once, so that the texts' order has no effect."""
        mask = TextMask.on(self.real, "stock-blind", self.real.days[0])
        mask.find(", ".join(f"${symbol}" for symbol in self._in_prose))
        return mask

    # Figures

    def rescaled(self, value: float, unit: Unit, symbol: str, day: dt.date) -> float:
        """A real stock's figure at its shown price and size, so that every ratio stays as it was.

        A figure per share is counted in the shares of the real `day`.
        """
        if self.key is None or unit == "ratio":
            return value
        price, size, splits = self._scales[symbol]
        price *= splits[max(int(np.searchsorted(self.real.days, np.datetime64(day), "right")) - 1, 0)]
        scale = {"per share": price, "shares": size / price, "money": size}[unit]
        scaled = float(f"{value * scale:.{_DIGITS_KEPT}g}")
        return round(scaled) if isinstance(value, int) and unit != "per share" else scaled

    @cached_property
    def _scales(self) -> dict[str, tuple[float, float, np.ndarray]]:
        """For each real stock: the scales of its price and size, and its splits since the eve, which a twin hides."""
        assert self.key is not None
        daily = self.real.daily
        columns = np.array([daily.columns[symbol] for symbol in self._shown])
        scales = scales_of(self.real, self.key, columns, np.array([daily.columns[each] for each in self._real]))
        ex_ratio = np.nan_to_num(daily.ex_ratio[:, columns], nan=1.0)
        splits = np.cumprod(np.where(is_split(ex_ratio), ex_ratio, 1.0), axis=0)
        splits = splits / splits[np.searchsorted(daily.days, self.key.real_start) - 1]
        sizes = scales.amount if daily.market_value is None else scales.value
        return dict(zip(self._shown, zip(np.ravel(scales.price), np.ravel(sizes), splits.T, strict=True), strict=True))


def spelled_like(mention: Mention, symbol: str, market: Market) -> str:
    """One of the market's stocks, written the way that another was."""
    if mention.kind == "name":
        security = market.securities[market.columns[symbol]]
        if not (security.name or security.name_en or market.simulated):
            security = next(iter(known_securities([symbol])), security)
        names = (security.name_en, security.name) if mention.text.isascii() else (security.name, security.name_en)
        # The text may be JSON, which a quote would break.
        return re.sub(r"[\"'\\]", "", next(filter(None, names), symbol))
    if is_a_share(mention.symbol) and is_a_share(symbol):
        with_code = mention.text.replace(mention.symbol[2:], symbol[2:])
        return _EXCHANGE.sub(lambda written: _exchange_like(written[0], symbol[:2]), with_code)
    if mention.text == mention.symbol.lower():
        return symbol.lower()
    return mention.text.replace(mention.symbol, symbol) if mention.symbol in mention.text else symbol


def _exchange_like(written: str, exchange: str) -> str:
    spellings = next((known for known in _EXCHANGE_SPELLINGS if written.upper() in known.values()), {})
    spelled = spellings.get(exchange, exchange)
    return spelled.lower() if written.islower() else spelled
