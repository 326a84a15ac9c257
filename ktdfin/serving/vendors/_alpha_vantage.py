"""Alpha Vantage: traded prices with the newest first. Only the adjusted close allows for splits and dividends."""

from collections.abc import Mapping, Sequence
from typing import Any

from ktdfin.serving.vendors._bars import Period, formatted, whole_numbers
from ktdfin.serving.vendors._prices import Listing, ServedPrices
from ktdfin.serving.vendors._request import VendorReply, VendorRequest, json_reply, required, to_json

HOSTS = r"(www\.)?alphavantage\.co"

# Each function's period, and the key of its bars.
_SERIES: dict[str, tuple[Period, str]] = {
    "TIME_SERIES_DAILY": ("day", "Time Series (Daily)"),
    "TIME_SERIES_DAILY_ADJUSTED": ("day", "Time Series (Daily)"),
    "TIME_SERIES_WEEKLY": ("week", "Weekly Time Series"),
    "TIME_SERIES_WEEKLY_ADJUSTED": ("week", "Weekly Adjusted Time Series"),
    "TIME_SERIES_MONTHLY": ("month", "Monthly Time Series"),
    "TIME_SERIES_MONTHLY_ADJUSTED": ("month", "Monthly Adjusted Time Series"),
}
_COMPACT = 100  # bars


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    if request.path.rstrip("/") != "/query":
        return None
    function = required(request.query, "function").upper()
    if function == "TIME_SERIES_INTRADAY":
        return json_reply({"Information": "This is a premium endpoint. Only daily and longer bars are available."})
    if function == "SYMBOL_SEARCH":
        return _search(required(request.query, "keywords"), prices)
    if function != "GLOBAL_QUOTE" and function not in _SERIES:
        return None
    ticker = required(request.query, "symbol")
    listing = prices.find(ticker)
    if function == "GLOBAL_QUOTE":
        return _quote(ticker, listing, request.query)
    if listing is None:
        return json_reply({"Error Message": f"Invalid API call. There is no {function} for it."}, unknown=[ticker])
    return _series(function, listing, request.query, prices.market.rules.zone)


def _series(function: str, listing: Listing, query: Mapping[str, str], zone: str) -> VendorReply:
    period, key = _SERIES[function]
    compact = period == "day" and query.get("outputsize", "compact").lower() != "full"
    newest = slice(None, -_COMPACT - 1 if compact else None, -1)
    bars = listing.bars.by(period)[newest]
    columns: dict[str, Sequence[Any]] = {
        name: getattr(bars, name).tolist() for name in ("open", "high", "low", "close")
    }
    if function.endswith("_ADJUSTED"):
        columns["adjusted close"] = listing.adjusted("forward").by(period).close[newest].tolist()
    columns["volume"] = whole_numbers(bars.volume)
    if function.endswith("_ADJUSTED"):
        columns["dividend amount"] = bars.dividend.tolist()
    if function == "TIME_SERIES_DAILY_ADJUSTED":
        columns["split coefficient"] = bars.split.tolist()
    templates = {name: "%d" if name == "volume" else "%.4f" for name in columns}
    dates = bars.dates()

    if query.get("datatype", "").lower() == "csv":
        names = [name.replace(" ", "_") if period == "day" else name for name in columns]
        lines = formatted(",".join(["%s", *templates.values()]), [dates, *columns.values()])
        return _csv([",".join(["timestamp", *names]), *lines], listing)
    meta = {"Information": "Prices (open, high, low, close) and Volumes", "Symbol": query["symbol"]}
    meta["Last Refreshed"] = dates[0]
    if period == "day":
        meta["Output Size"] = "Compact" if compact else "Full size"
    meta["Time Zone"] = zone
    # Filling one template for each bar is much quicker than building an object for it.
    fields = ",".join(f'"{name}":"{template}"' for name, template in _numbered(templates).items())
    series = ",".join(formatted(f'"%s":{{{fields}}}', [dates, *columns.values()]))
    body = f'{{"Meta Data":{to_json(_numbered(meta)).decode()},"{key}":{{{series}}}}}'
    return VendorReply(body.encode(), served=(listing.symbol,))


def _quote(ticker: str, listing: Listing | None, query: Mapping[str, str]) -> VendorReply:
    if listing is None:
        return json_reply({"Global Quote": {}}, unknown=[ticker])
    last = listing.bars[-1:]
    quote = {
        "symbol": ticker.upper(),
        "open": f"{last.open[0]:.4f}",
        "high": f"{last.high[0]:.4f}",
        "low": f"{last.low[0]:.4f}",
        "price": f"{last.close[0]:.4f}",
        "volume": f"{last.volume[0]:.0f}",
        "latest trading day": last.dates()[0],
        "previous close": f"{last.pre_close[0]:.4f}",
        "change": f"{last.change[0]:.4f}",
        "change percent": f"{last.percent_change[0]:.4f}%",
    }
    if query.get("datatype", "").lower() == "csv":
        header = "symbol,open,high,low,price,volume,latestDay,previousClose,change,changePercent"
        return _csv([header, ",".join(quote.values())], listing)
    return json_reply({"Global Quote": _numbered(quote, digits=2)}, served=[listing.symbol])


def _search(text: str, prices: ServedPrices) -> VendorReply:
    listing = prices.find(text)
    return json_reply({"bestMatches": [_numbered({"symbol": text.upper(), "name": listing.name})] if listing else []})


def _numbered(fields: Mapping[str, str], digits: int = 1) -> dict[str, str]:
    return {f"{number:0{digits}}. {name}": value for number, (name, value) in enumerate(fields.items(), 1)}


def _csv(lines: list[str], listing: Listing) -> VendorReply:
    return VendorReply("\r\n".join([*lines, ""]).encode(), "application/x-download", served=(listing.symbol,))
