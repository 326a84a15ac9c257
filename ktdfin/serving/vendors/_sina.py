"""Sina Finance, as akshare reads it: traded prices, with factors that the client applies.

Sina packs its bars in an encoding that akshare decodes with JavaScript. Here they are JSON with single quotes, and
the agent's start-up file gives akshare a decoder for that.
"""

import re
from typing import Any

import numpy as np

from ktdfin.serving.vendors._bars import numbers, whole_numbers
from ktdfin.serving.vendors._prices import Listing, ServedPrices
from ktdfin.serving.vendors._request import VendorReply, VendorRequest, required, to_json

HOSTS = r"(stock\.)?finance\.sina\.com\.cn"

_COMPANY_FILE = re.compile(r"/realstock/company/([^/]+)/(?:hisdata(?:_klc2)?/)?(klc_kl|qfq|hfq)\.js")
_SHARES_UNIT = 10_000


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    if request.path == "/realstock/company/klc_td_sh.txt":
        dates, is_open = prices.calendar(None, None)
        return _script(_packed(np.datetime_as_string(dates[is_open]).tolist()))
    match = _COMPANY_FILE.fullmatch(request.path)
    if match:
        ticker, file = match.groups()
    elif request.path.endswith("/StockService.getAmountBySymbol"):
        ticker, file = required(request.query, "symbol"), "shares"
    else:
        return None

    listing = prices.find(ticker)
    if listing is None:
        return VendorReply(b"Not Found", "text/html", status=404, unknown=(ticker,))
    if file == "klc_kl":
        return _script(_packed(_rows(listing)), served=(listing.symbol,))
    if file == "shares":
        return _script(_shares(listing))
    # The client multiplies by the backward factor, and divides by the forward one.
    factor = listing.bars.factor if file == "hfq" else 1 / listing.forward_factor
    steps = [{"d": day, "f": f"{value:.10f}"} for day, value in _steps(listing, factor.round(10))]
    return _script(to_json({"total": len(steps), "data": steps[::-1]}))


def _rows(listing: Listing) -> list[dict[str, Any]]:
    bars = listing.bars
    columns = {name: numbers(getattr(bars, name), 3) for name in ("open", "high", "low", "close")}
    rows = zip(bars.dates(), *columns.values(), whole_numbers(bars.volume), numbers(bars.amount, 2), strict=True)
    return [
        {"date": day, "open": first, "high": high, "low": low, "close": close, "volume": volume, "amount": amount}
        for day, first, high, low, close, volume, amount in rows
    ]


def _shares(listing: Listing) -> bytes:
    """akshare drops a bar that has no count of shares. An unknown count is infinite, which makes the turnover zero."""
    shares = np.nan_to_num((listing.bars.shares / _SHARES_UNIT).round(), nan=np.inf)
    return to_json([{"date": day, "amount": str(count)} for day, count in _steps(listing, shares)])


def _steps(listing: Listing, values: np.ndarray) -> list[tuple[str, float]]:
    """The first date and each one on which the value changes, with the value from then on."""
    changes = np.r_[True, values[1:] != values[:-1]]
    return list(zip(listing.bars[changes].dates(), values[changes].tolist(), strict=True))


def _packed(content: object) -> bytes:
    """akshare strips double quotes from the text before it decodes it."""
    return b'"' + to_json(content).replace(b'"', b"'") + b'";'


def _script(value: bytes, served: tuple[str, ...] = ()) -> VendorReply:
    return VendorReply(b"var data=" + value + b"\n", "application/javascript; charset=utf-8", served=served)
