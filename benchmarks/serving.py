"""Serving a year of bars, against the time that each vendor's client takes over the rest of the call."""

import io
import sys
import time
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import curl_cffi.requests
import numpy as np
import requests
import yfinance
from _timing import market_argument

from ktdfin.serving.vendors import ServedPrices, VendorReply, VendorRequest, serve, ticker_for

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.vendor_agents import CLOSES

VENDORS = ("yahoo", "eastmoney", "tushare", "alpha_vantage", "financial_datasets")
REPEATS = 21


def main() -> None:
    market = market_argument(__doc__)
    prices = ServedPrices(market, np.datetime64("2024-12-31"))
    symbol = next(each for each, traded in zip(market.symbols, market.traded.all(axis=0), strict=True) if traded)
    serving = 0.0

    def answer(method: str, url: str, body: bytes = b"") -> VendorReply:
        nonlocal serving
        parts = urlsplit(url)
        request = VendorRequest(method, parts.hostname, parts.path, dict(parse_qsl(parts.query)), body)
        began = time.perf_counter()
        reply = serve(request, prices) or VendorReply(b"{}", status=404)
        serving += time.perf_counter() - began
        return reply

    def send(_: object, request: requests.PreparedRequest, **__: object) -> requests.Response:
        reply = answer(request.method, request.url, request.body or b"")
        response = requests.Response()
        response.status_code, response.raw, response.encoding = reply.status, io.BytesIO(reply.body), "utf-8"
        response.url = request.url
        return response

    def curl(_: object, method: str, url: str, params: object = None, **__: object) -> requests.Response:
        return send(None, requests.Request(method, url, params=params and dict(params)).prepare())

    with patch.object(requests.Session, "send", send), patch.object(curl_cffi.requests.Session, "request", curl):
        for vendor in VENDORS:
            client: dict = {}
            exec(CLOSES[vendor], client)
            timings = []
            for _ in range(REPEATS):
                yfinance.data.YfData.cache_get.cache_clear()
                serving, began = 0.0, time.perf_counter()
                days = len(client["closes"](ticker_for(symbol), "2024-01-02", "2024-12-31"))
                timings.append((serving, time.perf_counter() - began - serving))
            ours, theirs = np.median(timings, axis=0) * 1000
            print(
                f"{vendor}: {days} days served in {ours:.1f} ms, client {theirs:.1f} ms, {ours / theirs:.2f}x as long"
            )


if __name__ == "__main__":
    main()
