"""Yahoo Finance, as yfinance reads it.

Open, high, low, close, volume and dividends are restated for splits. The adjusted close also allows for dividends.
"""

import re
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ktdfin.market import Rules, is_a_share
from ktdfin.serving.vendors._bars import Bars, Period, numbers, period_starts, timestamps, whole_numbers
from ktdfin.serving.vendors._prices import Listing, ServedPrices
from ktdfin.serving.vendors._request import (
    BadRequest,
    VendorReply,
    VendorRequest,
    json_reply,
    required,
    whole_number_in,
)

HOSTS = r"(fc|guce|query[12]\.finance)\.yahoo\.com"

_CHART = "/v8/finance/chart/"
_PERIODS: dict[str, Period] = {"1d": "day", "1wk": "week", "1mo": "month"}
_RANGES = ["1d", "5d", "1mo", "3mo", "6mo", "1y", "2y", "5y", "10y", "ytd", "max"]
_RANGE_UNITS = {"wk": "weeks", "mo": "months", "y": "years"}
_TYPES = {"stock": "EQUITY", "fund": "ETF", "index": "INDEX"}
_SUFFIXES = {"SH": "SS", "SZ": "SZ", "BJ": "BJ"}
_EXCHANGES = {"SH": "SHH", "SZ": "SHZ", "BJ": "BSE"}
_SECONDS_A_DAY = 86_400


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    if request.host == "fc.yahoo.com":
        cookie = "A3=ktdfin; Domain=.yahoo.com; Path=/; Max-Age=31557600"
        return VendorReply(b"", "text/html", headers={"Set-Cookie": cookie})
    if request.host == "guce.yahoo.com":
        # yfinance asks for a consent form after any error. Given none, it goes back to its cookie.
        return VendorReply(b"<html></html>", "text/html")
    if request.path == "/v1/test/getcrumb":
        return VendorReply(b"ktdfin", "text/plain")
    if request.path.startswith(_CHART):
        return _chart(unquote(request.path.removeprefix(_CHART)), request, prices)
    if request.path == "/v7/finance/quote":
        return _quotes(required(request.query, "symbols").split(","), prices)
    if request.path == "/v1/finance/search":
        return _search(required(request.query, "q"), prices)
    if request.query.get("type") == "trailingPegRatio":
        # yfinance 0.2 cannot return `info`, with its price and name, if this one figure is refused. It is left empty.
        return json_reply({"timeseries": {"result": [{}], "error": None}})
    return None


def _chart(ticker: str, request: VendorRequest, prices: ServedPrices) -> VendorReply:
    listing = prices.find(ticker)
    if listing is None:
        error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
        return json_reply({"chart": {"result": None, "error": error}}, status=404, unknown=[ticker])

    rules, interval = prices.market.rules, request.query.get("interval", "1d")
    result: dict[str, Any] = {
        "meta": _meta(listing, rules) | {"dataGranularity": interval, "range": request.query.get("range", "")},
        "indicators": {"quote": [{}], "adjclose": [{}]},
    }
    if interval not in _PERIODS:
        # The result stays, because yfinance's `fast_info` reads the metadata of whichever reply came last.
        error = {"code": "Unprocessable Entity", "description": "Data is available only at 1d, 1wk and 1mo intervals."}
        return json_reply({"chart": {"result": [result], "error": error}}, status=422)

    period = _PERIODS[interval]
    daily = _in_range(listing.split_adjusted(), request, prices)
    if len(daily):
        bars = daily.by(period)
        clock = rules.opens if period == "day" else "00:00"
        result["timestamp"] = timestamps(period_starts(bars.days, period), clock, rules.zone)
        quote = {name: numbers(getattr(bars, name)) for name in ("open", "high", "low", "close")}
        result["indicators"] = {
            "quote": [quote | {"volume": whole_numbers(bars.volume)}],
            "adjclose": [{"adjclose": numbers(bars.close * bars.factor)}],
        }
        events = _events(daily, rules)
        if events and request.query.get("events"):
            result["events"] = events
    return json_reply({"chart": {"result": [result], "error": None}}, served=[listing.symbol] if len(daily) else [])


def _in_range(bars: Bars, request: VendorRequest, prices: ServedPrices) -> Bars:
    if "period1" in request.query or "period2" in request.query:
        rules = prices.market.rules
        start = whole_number_in(request.query, "period1", 0)
        end = whole_number_in(request.query, "period2", np.iinfo(np.int64).max)
        # Only the days near the range are put on the exchange's clock, which is slow.
        day_numbers = bars.days.astype(np.int64)
        near = bars[(day_numbers >= start // _SECONDS_A_DAY - 1) & (day_numbers <= end // _SECONDS_A_DAY + 1)]
        opened = np.array(timestamps(near.days, rules.opens, rules.zone))
        closed = np.array(timestamps(near.days, rules.closes, rules.zone))
        return near[(closed >= start) & (opened < end)]
    span = request.query.get("range", "1mo")
    if span == "max":
        return bars
    if span == "ytd":
        return bars.between(prices.last_day.astype("datetime64[Y]").astype("datetime64[D]"), None)
    match = re.fullmatch(r"([1-9][0-9]{0,3})(d|wk|mo)|([1-9][0-9]?)(y)", span)
    if not match:
        raise BadRequest(f"The range {span[:40]!r} is none of {', '.join(_RANGES)}.")
    count, unit = filter(None, match.groups())
    if unit == "d":
        return bars[-int(count) :]
    before = pd.Timestamp(prices.last_day) - pd.DateOffset(**{_RANGE_UNITS[unit]: int(count)})
    return bars.between(np.datetime64(before.date()) + 1, None)


def _events(bars: Bars, rules: Rules) -> dict[str, dict[str, dict[str, Any]]]:
    events: dict[str, dict[str, dict[str, Any]]] = {}
    ex_dates = bars[(bars.dividend > 0) | (bars.split != 1)]
    stamps = timestamps(ex_dates.days, rules.opens, rules.zone)
    for stamp, dividend, split in zip(stamps, numbers(ex_dates.dividend), numbers(ex_dates.split, 9), strict=True):
        if dividend:
            events.setdefault("dividends", {})[str(stamp)] = {"date": stamp, "amount": dividend}
        if split != 1:
            new, old = (split, 1.0) if split > 1 else (1.0, round(1 / split, 4))
            event = {"date": stamp, "numerator": new, "denominator": old, "splitRatio": f"{new:g}:{old:g}"}
            events.setdefault("splits", {})[str(stamp)] = event
    return events


def _meta(listing: Listing, rules: Rules) -> dict[str, Any]:
    quote, days = _quote(listing, rules), listing.bars.days
    first_open, last_open = timestamps(days[[0, -1]], rules.opens, rules.zone)
    last_close = quote["regularMarketTime"]
    local = pd.Timestamp(last_open, unit="s", tz=rules.zone)
    zone = {"timezone": local.tzname(), "gmtoffset": int(local.utcoffset().total_seconds())}
    session = zone | {"start": last_open, "end": last_close}
    return quote | {
        **zone,
        "exchangeName": quote["exchange"],
        "instrumentType": quote["quoteType"],
        "firstTradeDate": first_open,
        "priceHint": 2,
        "currentTradingPeriod": {
            "pre": zone | {"start": last_open, "end": last_open},
            "regular": session,
            "post": zone | {"start": last_close, "end": last_close},
        },
        "tradingPeriods": [[session]],
        "validRanges": _RANGES,
    }


def _quote(listing: Listing, rules: Rules) -> dict[str, Any]:
    last = listing.split_adjusted()[-1:]
    return _identity(listing) | {
        "currency": rules.currency,
        "exchangeTimezoneName": rules.zone,
        "regularMarketTime": timestamps(last.days, rules.closes, rules.zone)[0],
        "regularMarketPrice": numbers(last.close)[0],
        "regularMarketOpen": numbers(last.open)[0],
        "regularMarketDayHigh": numbers(last.high)[0],
        "regularMarketDayLow": numbers(last.low)[0],
        "regularMarketPreviousClose": numbers(last.pre_close)[0],
        "regularMarketVolume": whole_numbers(last.volume)[0],
    }


def _identity(listing: Listing) -> dict[str, Any]:
    """A market does not record on which exchange a stock outside China trades, so Nasdaq's code stands for all."""
    symbol, exchange = listing.symbol, "NMS"
    if is_a_share(symbol):
        symbol, exchange = f"{symbol[2:]}.{_SUFFIXES[symbol[:2]]}", _EXCHANGES[symbol[:2]]
    names = {"shortName": listing.name, "longName": listing.name}
    return {"symbol": symbol, "exchange": exchange, "quoteType": _TYPES[listing.kind], **names}


def _quotes(tickers: list[str], prices: ServedPrices) -> VendorReply:
    found = {ticker: listing for ticker in tickers if (listing := prices.find(ticker))}
    quotes = [_quote(listing, prices.market.rules) | {"symbol": ticker} for ticker, listing in found.items()]
    for quote in quotes:
        # yfinance's `info` has these from the route for fundamentals, which is not served.
        quote.update(currentPrice=quote["regularMarketPrice"], previousClose=quote["regularMarketPreviousClose"])
    return json_reply(
        {"quoteResponse": {"result": quotes, "error": None}},
        served=[listing.symbol for listing in found.values()],
        unknown=[ticker for ticker in tickers if ticker not in found],
    )


def _search(text: str, prices: ServedPrices) -> VendorReply:
    listing = prices.find(text)
    quotes = [_identity(listing) | {"shortname": listing.name, "longname": listing.name}] if listing else []
    return json_reply({"count": len(quotes), "quotes": quotes, "news": []})
