"""financialdatasets.ai: prices and volumes restated for splits, and not for dividends."""

from collections.abc import Mapping

from ktdfin.serving.vendors._bars import Period, numbers, whole_numbers
from ktdfin.serving.vendors._prices import Listing, ServedPrices
from ktdfin.serving.vendors._request import (
    BadRequest,
    VendorReply,
    VendorRequest,
    choice_in,
    day_in,
    json_reply,
    required,
    whole_number_in,
)

HOSTS = r"api\.financialdatasets\.ai"

_PERIODS: dict[str, Period] = {"day": "day", "week": "week", "month": "month"}


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    route = request.path.rstrip("/")
    if route not in ("/prices", "/prices/snapshot"):
        return None
    ticker = required(request.query, "ticker")
    listing = prices.find(ticker)
    if listing is None:
        return json_reply({"error": "Not Found", "message": "No prices found."}, status=404, unknown=[ticker])
    return _history(ticker, listing, request.query) if route == "/prices" else _snapshot(ticker, listing)


def _history(ticker: str, listing: Listing, query: Mapping[str, str]) -> VendorReply:
    period = choice_in(query, "interval", _PERIODS, "day")
    if whole_number_in(query, "interval_multiplier", 1) != 1:
        raise BadRequest("The parameter interval_multiplier must be 1.")
    bars = listing.split_adjusted().between(day_in(query, "start_date"), day_in(query, "end_date")).by(period)
    columns = [numbers(values, 4) for values in (bars.open, bars.close, bars.high, bars.low)]
    times = [f"{day}T00:00:00Z" for day in bars.dates()]
    rows = [
        {"ticker": ticker, "open": first, "close": close, "high": high, "low": low, "volume": volume, "time": time}
        for first, close, high, low, volume, time in zip(*columns, whole_numbers(bars.volume), times, strict=True)
    ]
    return json_reply({"ticker": ticker, "prices": rows}, served=[listing.symbol] if rows else [])


def _snapshot(ticker: str, listing: Listing) -> VendorReply:
    last = listing.split_adjusted()[-1:]
    snapshot = {
        "ticker": ticker,
        "price": numbers(last.close, 4)[0],
        "day_change": numbers(last.change, 4)[0],
        "day_change_percent": numbers(last.percent_change, 4)[0],
        "time": f"{last.dates()[0]}T00:00:00Z",
    }
    return json_reply({"snapshot": snapshot}, served=[listing.symbol])
