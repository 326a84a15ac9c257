"""Bars, index levels and lists from each source, and the order in which the sources are tried.

Every source's bars take one form, a history, which has a row for each day that the source accounted for. Prices are
traded ones, volume is in shares, and `pre_close` is the previous close after any dividend or split. A row without a
close is a suspension that its source stated. A day without a row is unknown: the stock may have been suspended, or its
bar may be late.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.market._symbols import canonical_symbol, is_a_share
from ktdfin.market.fetching._client import DataClient, DataSource, RefusedError

EXTRAS = ("is_st", "pe_ttm", "pb", "ps_ttm", "pcf_ttm", "dividend")
NUMBERS = ("open", "high", "low", "close", "volume", "amount", "float_shares", "pre_close", *EXTRAS)


# The form of a history


@dataclass(frozen=True)
class Span:
    """The days to ask for. `calendar` has the trading days that are known, which need not cover them."""

    start: pd.Timestamp
    end: pd.Timestamp
    calendar: pd.DatetimeIndex

    def written(self, pattern: str = "%Y-%m-%d") -> dict[str, str]:
        """The days as baostock and akshare take them."""
        return {"start_date": self.start.strftime(pattern), "end_date": self.end.strftime(pattern)}


def _numbers_by_date(reply: pd.DataFrame, *others: str) -> pd.DataFrame:
    """A reply's `NUMBERS` and `others` columns, in order of date and without repeats. An absent column is NaN."""
    names = [*NUMBERS, *others]
    values = np.full((len(reply), len(names)), np.nan)
    for position, name in enumerate(names):
        if name in reply:
            values[:, position] = pd.to_numeric(reply[name].to_numpy(), errors="coerce")
    values[np.isinf(values)] = np.nan
    dates = pd.to_datetime(reply.get("date", [None] * len(reply)), errors="coerce", format="ISO8601")
    days = pd.DatetimeIndex(dates, name="date").as_unit("s")
    return pd.DataFrame(values, days, names)[days.notna() & ~days.duplicated()].sort_index()


def no_history() -> pd.DataFrame:
    return pd.DataFrame(index=pd.DatetimeIndex([], name="date"), columns=[*NUMBERS, "source"])


def _is_bar(table: pd.DataFrame) -> pd.Series:
    return (table["close"] > 0) & (table["volume"] > 0)


def _in_shares(table: pd.DataFrame, turnover_unit: float) -> pd.DataFrame:
    """Bring volume to shares, and find the float from the `turnover` rate, which is `turnover_unit` for all of it.

    Sources count lots for some stocks and shares for others, so the amount says which.
    """
    ratio = (table["amount"] / table["volume"] / table["close"]).where(lambda values: (values > 0) & (values < np.inf))
    volume = table["volume"]
    if ratio.notna().any():
        volume = volume * 100.0 ** np.rint(np.log10(ratio.median()) / 2)
    turnover = table["turnover"].where(table["turnover"] > 0) / turnover_unit
    return table.assign(volume=volume, float_shares=volume / turnover)


# Baostock, for A-shares


_BAOSTOCK_HISTORY = "query_history_k_data_plus"
_BAOSTOCK_CONTROL = {"code": "sh.600519", "fields": "date,close", "start_date": "2024-01-02", "end_date": "2024-01-02"}
_BAOSTOCK = DataSource("Baostock", "baostock", (_BAOSTOCK_HISTORY, _BAOSTOCK_CONTROL))
_BAOSTOCK_ROSTERS = {"csi300": "query_hs300_stocks", "csi500": "query_zz500_stocks", "sse50": "query_sz50_stocks"}

_BAOSTOCK_COLUMNS = {
    "preclose": "pre_close",
    "turn": "turnover",
    "isST": "is_st",
    "peTTM": "pe_ttm",
    "pbMRQ": "pb",
    "psTTM": "ps_ttm",
    "pcfNcfTTM": "pcf_ttm",
}
_BAOSTOCK_FIELDS = ",".join(
    ("date", "open", "high", "low", "close", "volume", "amount", "tradestatus", *_BAOSTOCK_COLUMNS)
)
_UNADJUSTED = "3"


def baostock_covers(symbol: str) -> bool:
    """baostock has nothing from the Beijing exchange."""
    return is_a_share(symbol) and not symbol.startswith("BJ")


def _baostock_bars(client: DataClient, symbol: str, span: Span) -> pd.DataFrame:
    reply = client.ask(
        _BAOSTOCK,
        _BAOSTOCK_HISTORY,
        code=_baostock_code(symbol),
        fields=_BAOSTOCK_FIELDS,
        adjustflag=_UNADJUSTED,
        **span.written(),
    )
    table = history_from_baostock(reply)
    # After a day that the reply lacks, the previous close is that day's, and would pass for a dividend.
    holes_so_far = pd.Series(span.calendar.difference(table.index).searchsorted(table.index), table.index)
    after_hole = (holes_so_far[table["close"].notna()].diff() > 0).reindex(table.index, fill_value=False)
    return table.assign(pre_close=table["pre_close"].mask(after_hole, table["close"].ffill().shift()))


def baostock_day(client: DataClient, day: pd.Timestamp) -> pd.DataFrame:
    """Every stock's row for one day, as sent, with a `symbol` column."""
    reply = client.ask(_BAOSTOCK, "query_daily_history_k_AStock", date=f"{day:%Y-%m-%d}")
    reply = reply.reindex(columns=["code", *_BAOSTOCK_FIELDS.split(",")])
    reply = reply[reply["date"] == f"{day:%Y-%m-%d}"]
    return reply.assign(symbol=reply["code"].map(canonical_symbol))


def history_from_baostock(reply: pd.DataFrame) -> pd.DataFrame:
    """One stock's rows. baostock repeats the last price through a suspension, and such rows are left blank."""
    table = _numbers_by_date(reply.rename(columns=_BAOSTOCK_COLUMNS), "turnover", "tradestatus")
    suspended = table["tradestatus"] == 0
    traded = _in_shares(table[_is_bar(table) & ~suspended], 100)
    return traded.reindex(table.index[_is_bar(table) | suspended])


def _baostock_index_levels(client: DataClient, code: str, span: Span) -> pd.DataFrame:
    asked = {"code": _baostock_code(code), "fields": "date,open,close", **span.written()}
    return _numbers_by_date(client.ask(_BAOSTOCK, _BAOSTOCK_HISTORY, **asked))


def baostock_roster(client: DataClient, index: str, day: pd.Timestamp) -> list[str]:
    """The index's members on a day, or none if baostock does not know them."""
    reply = client.ask(_BAOSTOCK, _BAOSTOCK_ROSTERS[index], date=f"{day:%Y-%m-%d}")
    return sorted({canonical_symbol(code) for code in reply.get("code", ())})


def baostock_stock_list(client: DataClient, day: str = "") -> dict[str, list[str]]:
    """Each stock's name and its industry in the CSRC's classification, on a day or now."""
    reply = client.ask(_BAOSTOCK, "query_stock_industry", date=day)
    return {
        canonical_symbol(row["code"]): [row["code_name"], re.sub(r"^[A-Z]\d\d", "", row["industry"])]
        for row in reply.to_dict("records")
    }


def _baostock_code(symbol: str) -> str:
    return f"{symbol[:2].lower()}.{symbol[2:]}"


# Yahoo, through yfinance, for US stocks


_YAHOO = DataSource("Yahoo", "yfinance", ("history", {"symbol": "AAPL", "start": "2026-01-02"}))
_YAHOO_INDICES = {".INX": "^GSPC", ".NDX": "^NDX", ".DJI": "^DJI"}
_YAHOO_OVERLAP = pd.Timedelta(days=14)  # Yahoo corrects its latest volumes, and can add a dividend days late.
_PRICES = ["open", "high", "low", "close"]
_SINGLE_PRECISION = 3e-7  # the relative error of Yahoo's prices


def _yahoo_bars(client: DataClient, symbol: str, span: Span) -> pd.DataFrame:
    """Traded prices. Yahoo restates prices, volumes and dividends for every split up to today, which is undone."""
    table = _yahoo_history(client, symbol.replace(".", "-"), span)
    splits = table["stock splits"].where(table["stock splits"] > 0, 1)
    later_splits = splits[::-1].cumprod()[::-1].shift(-1, fill_value=1)
    paid = table["dividends"].fillna(0).cumsum()
    table = table[_is_bar(table)]
    scale = later_splits[table.index]
    # A dividend on a day without a bar belongs to the next bar.
    dividend = (paid[table.index].diff() * scale).round(6)
    prices = _rounded(table[_PRICES].mul(scale, axis=0))
    pre_close = prices["close"].shift() * (scale / scale.shift()) - dividend
    return table.assign(**prices, volume=(table["volume"] / scale).round(), pre_close=pre_close, dividend=dividend)


def _yahoo_index_levels(client: DataClient, code: str, span: Span) -> pd.DataFrame:
    return _yahoo_history(client, _YAHOO_INDICES[code], span).round(2)


def _yahoo_history(client: DataClient, ticker: str, span: Span) -> pd.DataFrame:
    """Always up to today, because a split after the span has changed the prices within it."""
    reply = client.ask(_YAHOO, "history", symbol=ticker, start=f"{span.start - _YAHOO_OVERLAP:%Y-%m-%d}")
    return _numbers_by_date(reply.rename(columns=str.lower), "dividends", "stock splits")


def _rounded(prices: pd.DataFrame) -> pd.DataFrame:
    """Whole cents where only single precision stands in the way, and otherwise hundredths of a cent."""
    return prices.round(2).where(np.isclose(prices, prices.round(2), rtol=_SINGLE_PRECISION), prices.round(4))


# Sina, Eastmoney and Tencent, through akshare. No site's adjusted prices are used: Eastmoney and Tencent adjust by
# subtraction, which changes returns.


_ONE_DAY = {"start_date": "2024-01-02", "end_date": "2024-01-02"}
_SINA = DataSource("Sina", control=("stock_zh_a_daily", {"symbol": "sh600519"}))
_SINA_US = DataSource("Sina", control=("stock_us_daily", {"symbol": "AAPL"}))
_TENCENT = DataSource("Tencent", control=("stock_zh_a_hist_tx", {"symbol": "sh600519", **_ONE_DAY}))
_EASTMONEY = DataSource("Eastmoney", control=("stock_zh_a_hist", {"symbol": "600519"}))
_FACTORS = DataSource("Sina's factors", control=("stock_zh_a_daily", {"symbol": "sh600519", "adjust": "hfq-factor"}))
_SINA_INDEX = DataSource("Sina's index")

_EASTMONEY_COLUMNS = {
    "日期": "date",
    "开盘": "open",
    "最高": "high",
    "最低": "low",
    "收盘": "close",
    "成交量": "volume",
    "成交额": "amount",
    "涨跌额": "change",
    "换手率": "turnover",
}
_US_EXCHANGES = ("105", "106", "107")  # Eastmoney's prefixes for Nasdaq, the NYSE and NYSE American.
_EASTMONEY_US_INDICES = {".INX": "100.SPX", ".DJI": "100.DJIA"}  # Eastmoney's NDX is the Composite, not the NASDAQ-100.


def _sina_bars(client: DataClient, symbol: str, span: Span) -> pd.DataFrame:
    """Always the whole history: a range that starts in a suspension can begin with a stale bar."""
    if is_a_share(symbol):
        reply = client.ask(_SINA, "stock_zh_a_daily", symbol=symbol.lower())
    else:
        reply = client.ask(_SINA_US, "stock_us_daily", symbol=symbol.replace("-", "."))
    table = _numbers_by_date(reply.rename(columns={"outstanding_share": "float_shares"}))
    return _with_sina_factors(client, symbol, table[_is_bar(table)])


def _tencent_bars(client: DataClient, symbol: str, span: Span) -> pd.DataFrame:
    # Without dashes in the dates, akshare asks for every year up to today.
    reply = client.ask(_TENCENT, "stock_zh_a_hist_tx", symbol=symbol.lower(), **span.written())
    table = _numbers_by_date(reply, "turnover")
    return _with_sina_factors(client, symbol, _in_shares(table[_is_bar(table)], 1))


def _eastmoney_bars(client: DataClient, symbol: str, span: Span) -> pd.DataFrame:
    days = span.written("%Y%m%d")
    if is_a_share(symbol):
        return _in_shares(_from_eastmoney(client.ask(_EASTMONEY, "stock_zh_a_hist", symbol=symbol[2:], **days)), 100)
    for exchange in _US_EXCHANGES:
        code = f"{exchange}.{symbol.replace('.', '_').replace('-', '_')}"
        reply = client.ask(_EASTMONEY, "stock_us_hist", symbol=code, **days)
        if len(reply):
            break
    return _from_eastmoney(reply)


def _sina_index_levels(client: DataClient, code: str, span: Span) -> pd.DataFrame:
    function = "index_us_stock_sina" if code.startswith(".") else "stock_zh_index_daily"
    return _numbers_by_date(client.ask(_SINA_INDEX, function, symbol=code))


def _eastmoney_index_levels(client: DataClient, code: str, span: Span) -> pd.DataFrame:
    if not code.startswith("."):
        reply = client.ask(_EASTMONEY, "stock_zh_index_daily_em", symbol=code)
    elif code in _EASTMONEY_US_INDICES:
        reply = client.ask(_EASTMONEY, "stock_us_hist", symbol=_EASTMONEY_US_INDICES[code])
    else:
        reply = pd.DataFrame()
    return _numbers_by_date(reply.rename(columns=_EASTMONEY_COLUMNS))


def _tencent_index_levels(client: DataClient, code: str, span: Span) -> pd.DataFrame:
    return _numbers_by_date(client.ask(_TENCENT, "stock_zh_index_daily_tx", symbol=code, **span.written("%Y%m%d")))


def _from_eastmoney(reply: pd.DataFrame) -> pd.DataFrame:
    """Eastmoney measures each day's change from the ex-rights close."""
    table = _numbers_by_date(reply.rename(columns=_EASTMONEY_COLUMNS), "change", "turnover")
    return table.assign(pre_close=(table["close"] - table["change"]).round(4))[_is_bar(table)]


def _with_sina_factors(client: DataClient, symbol: str, table: pd.DataFrame) -> pd.DataFrame:
    """The bars with a previous close, if Sina gives the symbol's factors."""
    if len(table):
        with suppress(RefusedError):
            factors = _factors(client, symbol)
            if len(factors):
                return table.assign(pre_close=_ex_rights(table["close"], factors))
    return table


def _factors(client: DataClient, symbol: str) -> pd.DataFrame:
    """From each date on, a comparable price is the traded one times `scale`, plus `shift`."""
    if is_a_share(symbol):
        reply = client.ask(_FACTORS, "stock_zh_a_daily", symbol=symbol.lower(), adjust="hfq-factor")
        reply = reply.rename(columns={"hfq_factor": "scale"}).assign(shift=0)
    else:
        reply = client.ask(_SINA_US, "stock_us_daily", symbol=symbol.replace("-", "."), adjust="qfq-factor")
        reply = reply.rename(columns={"qfq_factor": "scale", "adjust": "shift"})
    factors = _numbers_by_date(reply, "scale", "shift")[["scale", "shift"]].dropna()
    return factors[factors["scale"] > 0]


def _ex_rights(close: pd.Series, factors: pd.DataFrame) -> pd.Series:
    """The last close, in the terms of each day. Going through it turns a subtracted dividend into a ratio."""
    now = factors.reindex(close.index, method="ffill").bfill().fillna(factors.iloc[0])
    before = now.shift()
    last = close.shift()
    return last.where(
        (now == before).all(axis=1), (last * before["scale"] + before["shift"] - now["shift"]) / now["scale"]
    )


# The order in which the sources are tried


Reader = Callable[[DataClient, str, Span], pd.DataFrame]


@dataclass(frozen=True)
class BarSource:
    """`adjusts` says that it has previous closes of its own, and `flags` that it has ST flags."""

    name: str
    read: Reader
    adjusts: bool = True
    flags: bool = False

    def history(self, client: DataClient, symbol: str, span: Span) -> pd.DataFrame:
        """The symbol's history up to the span's end, empty if the source has none. Raises if it did not answer."""
        table = self.read(client, symbol, span).loc[: span.end, list(NUMBERS)]
        if table["close"].isna().all():
            table = table.iloc[:0]
        # Only the source knows which day's close its first previous close stands for.
        pre_close = table["pre_close"].where(table["close"].notna().cumsum() > 1)
        return table.assign(pre_close=pre_close, source=self.name)


BAOSTOCK_BARS = BarSource(_BAOSTOCK.name, _baostock_bars, flags=True)
_YAHOO_BARS = BarSource(_YAHOO.name, _yahoo_bars)
_SINA_BARS = BarSource(_SINA.name, _sina_bars)
_EASTMONEY_BARS = BarSource(_EASTMONEY.name, _eastmoney_bars)
_TENCENT_BARS = BarSource(_TENCENT.name, _tencent_bars, adjusts=False)


def market_sources(chinese: bool) -> tuple[BarSource, ...]:
    if chinese:
        return BAOSTOCK_BARS, _SINA_BARS, _EASTMONEY_BARS, _TENCENT_BARS
    return _YAHOO_BARS, _SINA_BARS, _EASTMONEY_BARS


def symbol_sources(symbol: str) -> list[BarSource]:
    sources = market_sources(is_a_share(symbol))
    return [source for source in sources if source is not BAOSTOCK_BARS or baostock_covers(symbol)]


def fetch_index(client: DataClient, code: str, span: Span) -> pd.DataFrame:
    """An index's opens and closes. Its dates are the calendar: the calendars that libraries bundle run out."""
    readers: dict[str, Reader] = {"Sina": _sina_index_levels, "Eastmoney": _eastmoney_index_levels}
    if code.startswith("."):
        readers = {"Yahoo": _yahoo_index_levels, **readers}
    else:
        readers = {"Baostock": _baostock_index_levels, **readers, "Tencent": _tencent_index_levels}
    reasons = []
    for name, read in readers.items():
        try:
            table = read(client, code, span).loc[: span.end]
        except RefusedError as error:
            reasons.append(str(error))
            continue
        table = table[table["close"] > 0]
        if len(table):
            return table[["open", "close"]]
        reasons.append(f"{name}: an empty reply")
    raise RefusedError("; ".join(reasons))
