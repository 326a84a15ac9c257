"""One reply on its way to the agent: what it may hold, and how its parts are shown."""

import datetime as dt
import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ktdfin.market import Security, canonical_symbol
from ktdfin.masking.text import Mention
from ktdfin.serving.outside._times import moved_day
from ktdfin.shuffling import Translation, Unit, spelled_like, unit_of

LINKS = "/ktdfin-link/"

_SOONEST_FILING = dt.timedelta(7)  # after the end of its period
_INTERIM_DEADLINE = dt.timedelta(62)  # for a Chinese half year, which also covers a large US company's last quarter
_ANNUAL_DEADLINE = dt.timedelta(90)
_A_SHARE_ANNUAL_DEADLINE = dt.timedelta(121)
_YEAR = re.compile(r"(19|20)\d\d")
_ADDRESS = re.compile(r"""(xmlns[:\w]*=["'][^"']*)|(https?://[^/\s"'<>]+)/[^\s"'<>)\]]+""")
# The text fields of a filing that say nothing of the company or the date.
_PLAIN_FIELDS = re.compile(r"period|.*currency.*|.*type|.*surprise|filing_window|update_flag", re.IGNORECASE)


@dataclass(frozen=True)
class LaterItems:
    """What a rerun changes: the items that came after `moment` on the market's clock, or with no time after `day`.

    A statement with no date of filing may have come at any time from its period's end. With `only_sure`, it counts as
    filed within a week, and otherwise when it was due.
    """

    moment: dt.datetime
    day: dt.date
    only_sure: bool = False


@dataclass(frozen=True)
class Horizon:
    """What one start of the agent may know. The days are real ones.

    Attributes
    ----------
    last_day
        Nothing is served that may have been published after it.
    anchor
        The day in whose shares its prices are counted.
    cut
        In a rerun that tests look-ahead, what is changed.
    is_lifted
        In some such reruns nothing is withheld, not even today's figures.
    """

    last_day: dt.date
    anchor: dt.date
    cut: LaterItems | None = None
    is_lifted: bool = False

    @property
    def reach(self) -> dt.date:
        """The last day whose items can be served."""
        return dt.date(2200, 1, 1) if self.is_lifted else self.last_day


class Delivery:
    """The formats call this for each part of a reply, and it notes what they found.

    Parameters
    ----------
    symbols
        The run's real stocks.
    links
        By their stand-ins, the real addresses that this twin has been shown.
    is_from_market
        A vendor states sizes in full, so its small figures are ratios. A market's table may count in millions.
    stops_at_the_cut
        It leaves out the items that a rerun changes.

    Attributes
    ----------
    withheld
        The number of items that were left out because they came after the decision, or may have.
    is_undisguised
        It holds prose, or figures that were not rescaled.
    is_undated
        It holds something that may come from after the decision.
    """

    def __init__(
        self,
        translation: Translation,
        horizon: Horizon,
        symbols: Collection[str],
        links: dict[str, str],
        is_from_market: bool = False,
        stops_at_the_cut: bool = False,
    ) -> None:
        self.translation = translation
        self.horizon = horizon
        self.is_twin = translation.key is not None
        self.zone = translation.real.rules.zone
        self._nearest_years = round(translation.whole_months / 12)
        self._symbols = symbols
        self._links = links
        self._is_from_market = is_from_market
        self._stops_at_the_cut = stops_at_the_cut
        self.withheld = 0
        self.is_undisguised = False
        self.is_undated = False

    # What may be served

    def up_to_the_cut(self) -> "Delivery":
        return Delivery(self.translation, self.horizon, self._symbols, self._links, stops_at_the_cut=True)

    def admits(self, published: dt.date, moment: dt.datetime | None = None) -> bool:
        """`moment` is the earliest at which it can have come, if it has a time of day."""
        cut = self.horizon.cut if self._stops_at_the_cut else None
        if cut and (moment > cut.moment if moment else published > cut.day):
            return False
        return self._is_served(published)

    def admits_filing(self, period_end: dt.date, filed: dt.date | None, is_quarterly: bool = False) -> bool:
        """A statement with no date of filing is served from the day on which it was due."""
        if filed:
            return self.admits(filed)
        if self.translation.is_chinese and period_end.month == 12:
            due = period_end + _A_SHARE_ANNUAL_DEADLINE
        else:
            due = period_end + (_INTERIM_DEADLINE if is_quarterly else _ANNUAL_DEADLINE)
        cut = self.horizon.cut if self._stops_at_the_cut else None
        if cut and (period_end + _SOONEST_FILING if cut.only_sure else due) > cut.day:
            return False
        return self._is_served(due)

    def _is_served(self, published: dt.date) -> bool:
        is_served = self.horizon.is_lifted or published <= self.horizon.last_day
        self.withheld += not is_served
        return is_served

    def admits_todays(self) -> bool:
        """For a figure that a vendor has only as it stands today."""
        return self.admits(dt.date.max)

    def own_stock(self, ticker: str) -> str | None:
        """The canonical symbol, if it is one of the run's stocks. As with bars, a run gets no figures of another."""
        symbol = canonical_symbol(ticker)
        spellings = (symbol, symbol.replace("-", "."), symbol.replace(".", "-"))
        return next((each for each in spellings if each in self._symbols), None)

    # How it is shown

    def security(self, symbol: str) -> Security:
        return self.translation.shown_security(symbol)

    def ticker(self, ticker: str, symbol: str) -> str:
        if not self.is_twin:
            return ticker
        mention = Mention("ticker", 0, len(ticker), ticker, symbol)
        return spelled_like(mention, self.security(symbol).symbol, self.translation.real)

    def figure(self, name: str, value: float, symbol: str, day: dt.date | None = None) -> float:
        """A figure per share is counted in the shares of `day`, or else in those of the prices that are served."""
        return self.translation.rescaled(value, self.unit(name, value), symbol, day or self.horizon.anchor)

    def unit(self, name: str, value: float) -> Unit:
        unit = unit_of(name, value)
        self.is_undisguised |= self._is_from_market and unit is None
        return unit or "ratio"

    def filing(self, fields: Mapping[str, Any], symbol: str, day: dt.date | None = None) -> dict[str, Any]:
        """A row of figures. A twin gets no text that could name the company, such as the number of the filing."""
        return {name: self._field(name, value, symbol, day) for name, value in fields.items()}

    def _field(self, name: str, value: Any, symbol: str, day: dt.date | None) -> Any:
        if isinstance(value, dict):
            return self.filing(value, symbol, day)
        if value is None or isinstance(value, bool):
            return value
        if "year" in name.lower() and isinstance(value, int) and 1900 < value < 2100:
            return value + self._nearest_years
        if isinstance(value, int | float) and name != "cik":
            return self.figure(name, value, symbol, day)
        if not self.is_twin or _PLAIN_FIELDS.fullmatch(name):
            return value
        if not isinstance(value, str):
            return None
        if self.own_stock(value) == symbol:
            return self.ticker(value, symbol)
        day_shown = moved_day(value, self.translation.shown_day)
        if day_shown or "period" not in name:
            return day_shown
        return _YEAR.sub(lambda year: str(int(year[0]) + self._nearest_years), value)

    def text(self, text: str) -> str:
        """With the twin's tickers, names and dates. An address spells all three, so each gets a stand-in."""
        if not self.is_twin:
            return text
        day = moved_day(text, self.translation.shown_day)
        if day:
            return day
        pieces, position = [], 0
        for address in _ADDRESS.finditer(text):
            pieces += [self._prose(text[position : address.start()]), address[1] or self._link(address)]
            position = address.end()
        return "".join([*pieces, self._prose(text[position:])])

    def _prose(self, text: str) -> str:
        return text and self.translation.shown_text(text, self.horizon.last_day)

    def _link(self, address: re.Match[str]) -> str:
        # Letters alone, so that it is never taken for a date or a ticker.
        token = (
            hashlib.sha256(address[0].encode()).hexdigest()[:16].translate(str.maketrans("0123456789", "ghijklmnop"))
        )
        self._links[token] = address[0]
        return f"{address[2]}{LINKS}{token}"
