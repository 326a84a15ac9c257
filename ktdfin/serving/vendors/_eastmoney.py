"""Eastmoney, as akshare and efinance read it.

`fqt` is 0 for traded prices, 1 for forward adjustment and 2 for backward adjustment. Eastmoney itself subtracts
dividends, which distorts returns, so both adjustments here are by ratio. An A-share's volume is in lots.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ktdfin.market import is_a_share
from ktdfin.serving.vendors._bars import LOT, Period, formatted, numbers, timestamps, whole_numbers
from ktdfin.serving.vendors._prices import Adjustment, Listing, ServedPrices, ticker_for
from ktdfin.serving.vendors._request import (
    BadRequest,
    VendorReply,
    VendorRequest,
    choice_in,
    json_reply,
    required,
    whole_number_in,
)

HOSTS = r"(([0-9]+\.)?push2(his|delay)?|search-codetable)\.eastmoney\.com"

_PERIODS: dict[str, Period] = {"101": "day", "102": "week", "103": "month"}
_ADJUSTMENTS: dict[str, Adjustment] = {"0": "none", "1": "forward", "2": "backward"}
_SHENZHEN, _SHANGHAI, _CSI, _NASDAQ = 0, 1, 2, 105  # Beijing shares Shenzhen's number.
_TYPE_NAMES = {"SH": "沪A", "SZ": "深A", "BJ": "京A", "fund": "基金", "index": "指数"}
# The filters that select each list, with the boards of the lists of stocks.
_STOCK_LISTS = {
    "m:1 t:2": "sh-main",
    "m:1 t:23": "star",
    "m:0 t:6": "sz-main",
    "m:0 t:80": "chinext",
    "m:0 t:81 s:2048": "beijing",
}
_BENCHMARK_LISTS = {"m:1 t:1": "index", "m:0 t:5": "index", "m:1 s:3": "index", "b:MK0010": "index", "b:MK0021": "fund"}
_FULL_PAGE = 100
_MISSING = "-"


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    if request.path == "/api/qt/stock/kline/get":
        return _klines(request.query, prices)
    if request.path == "/api/qt/clist/get":
        return _list(request.query, prices)
    if request.path == "/api/qt/ulist.np/get":
        return _chosen_quotes(request.query, prices)
    if request.path == "/codetable/search/web":
        return _search(required(request.query, "keyword"), prices)
    return None


def _klines(query: Mapping[str, str], prices: ServedPrices) -> VendorReply:
    secid = query.get("secid", "")  # efinance sends an empty one after a search that found nothing.
    listing = _find(secid, prices)
    if listing is None:
        return json_reply(_envelope(None), unknown=[secid.partition(".")[2] or secid] if secid else [])
    period = _PERIODS.get(query.get("klt", "101"))
    if period is None:
        return json_reply(_envelope(None))

    bars = listing.adjusted(choice_in(query, "fqt", _ADJUSTMENTS, "0"))
    bars = bars.between(_bound(query, "beg"), _bound(query, "end")).by(period)
    limit = whole_number_in(query, "lmt", 0)
    if limit > 0:
        bars = bars[-limit:]
    decimals = 2 if is_a_share(listing.symbol) else 3
    price = f"%.{decimals}f"
    columns = {
        "f51": ("%s", bars.dates()),
        "f52": (price, bars.open.tolist()),
        "f53": (price, bars.close.tolist()),
        "f54": (price, bars.high.tolist()),
        "f55": (price, bars.low.tolist()),
        "f56": ("%d", whole_numbers(bars.volume / _lot(listing))),
        "f57": ("%.2f", bars.amount.tolist()),
        "f58": ("%.2f", bars.amplitude.tolist()),
        "f59": ("%.2f", numbers(bars.percent_change, 2)),
        "f60": (price, numbers(bars.change, decimals)),
        "f61": ("%.2f", np.nan_to_num(bars.turnover).tolist()),
    }
    fields = required(query, "fields2").split(",")
    chosen = [column for field, column in columns.items() if field in fields]
    klines = formatted(",".join(template for template, _ in chosen), [values for _, values in chosen])
    code, market = _identity(listing)
    data = {"code": code, "market": market, "name": listing.name, "decimal": decimals, "klines": klines}
    return json_reply(_envelope(data), served=[listing.symbol] if klines else [])


def _bound(query: Mapping[str, str], name: str) -> np.datetime64 | None:
    """Clients also send numbers that are no date, such as 0 and 20500000, so the month and day may overflow."""
    text = query.get(name, "").replace("-", "")
    if text in ("", "0"):
        return None
    if not re.fullmatch(r"[0-9]{8}", text):
        raise BadRequest(f"The parameter {name} is not a date: {text[:40]!r}.")
    month = np.datetime64(text[:4], "M") + (int(text[4:6]) - 1)
    return month.astype("datetime64[D]") + (int(text[6:]) - 1)


def _list(query: Mapping[str, str], prices: ServedPrices) -> VendorReply | None:
    """Quotes of whole boards. Lists of sectors, and those ranked by flows of money, are not prices."""
    filters = required(query, "fs").replace("+", " ").split(",")
    boards = {_STOCK_LISTS[name] for name in filters if name in _STOCK_LISTS}
    kinds = {_BENCHMARK_LISTS[name] for name in filters if name in _BENCHMARK_LISTS}
    order = query.get("fid", "f12")
    if not (boards or kinds) or order not in ("f2", "f3", "f5", "f6", "f12"):
        return None
    listings = prices.a_shares(boards)
    for symbol, kind in prices.benchmarks.items():
        if kind in kinds and is_a_share(symbol) and (listing := prices.find(symbol)):
            listings.append(listing)

    quotes = [(_quote(listing, prices), listing) for listing in listings]
    quotes.sort(key=lambda pair: pair[0].get(order, -np.inf), reverse=query.get("po") == "1")
    total, size = len(quotes), max(whole_number_in(query, "pz", 20), 1)
    if size >= _FULL_PAGE:
        size = total  # Clients learn the size of a page from the first one, and akshare sleeps between pages.
    first = (max(whole_number_in(query, "pn", 1), 1) - 1) * size
    page = quotes[first : first + size]
    data = {"total": total, "diff": _select([quote for quote, _ in page], query)}
    return json_reply(_envelope(data if page else None), served=[listing.symbol for _, listing in page])


def _chosen_quotes(query: Mapping[str, str], prices: ServedPrices) -> VendorReply:
    found = {secid: _find(secid, prices) for secid in required(query, "secids").split(",") if secid}
    listings = [listing for listing in found.values() if listing]
    data = {"total": len(listings), "diff": _select([_quote(listing, prices) for listing in listings], query)}
    return json_reply(
        _envelope(data if listings else None),
        served=[listing.symbol for listing in listings],
        unknown=[secid.partition(".")[2] or secid for secid, listing in found.items() if listing is None],
    )


def _quote(listing: Listing, prices: ServedPrices) -> dict[str, Any]:
    """The fields that are known on the last trading day. A stock with no bar that day has only its previous close."""
    rules, last, today = prices.market.rules, listing.bars[-1:], prices.days[-1:]
    code, market = _identity(listing)
    quote: dict[str, Any] = {"f12": code, "f13": market, "f14": listing.name}
    quote["f124"] = timestamps(today, rules.closes, rules.zone)[0]
    quote["f297"] = int(str(today[0]).replace("-", ""))
    values = {"f18": last.close}
    if last.days[0] == today[0]:
        quote["f5"] = whole_numbers(last.volume / _lot(listing))[0]
        values = {"f2": last.close, "f15": last.high, "f16": last.low, "f17": last.open, "f18": last.pre_close}
        values |= {"f3": last.percent_change, "f4": last.change, "f7": last.amplitude}
        values |= {
            "f6": last.amount,
            "f8": last.turnover,
            "f20": last.shares * last.close,
            "f21": last.shares * last.close,
        }
    return quote | {field: round(float(value[0]), 2) for field, value in values.items() if np.isfinite(value[0])}


def _select(quotes: list[dict[str, Any]], query: Mapping[str, str]) -> list[dict[str, Any]]:
    """The fields asked for, in order of number, since akshare reads them by position. f128 brings two more."""
    wanted = {int(number) for number in re.findall(r"\bf([0-9]{1,4})\b", required(query, "fields"))}
    if 128 in wanted:
        wanted |= {140, 141}
    fields = [f"f{number}" for number in sorted(wanted)]
    return [{field: quote.get(field, _MISSING) for field in fields} for quote in quotes]


def _search(text: str, prices: ServedPrices) -> VendorReply:
    listing = prices.find(text)
    if listing is None:
        return json_reply({"code": "0", "result": []}, unknown=[text])
    code, market = _identity(listing)
    group = listing.symbol[:2] if listing.kind == "stock" else listing.kind
    type_name = _TYPE_NAMES[group] if is_a_share(listing.symbol) else "美股"
    found = {"code": code, "market": market, "shortName": listing.name, "securityTypeName": type_name}
    return json_reply({"code": "0", "result": [found | {"pinyin": "", "innerCode": ""}]})


def _find(secid: str, prices: ServedPrices) -> Listing | None:
    """A secid is a market's number and a code, as in 1.600519 and 105.BRK_B."""
    market, _, code = secid.partition(".")
    return prices.find("SH" + code if market in (str(_SHANGHAI), str(_CSI)) else code.replace("_", "."))


def _identity(listing: Listing) -> tuple[str, int]:
    if not is_a_share(listing.symbol):
        return listing.symbol, _NASDAQ
    return ticker_for(listing.symbol), _SHANGHAI if listing.symbol.startswith("SH") else _SHENZHEN


def _lot(listing: Listing) -> int:
    return LOT if is_a_share(listing.symbol) else 1


def _envelope(data: dict[str, Any] | None) -> dict[str, Any]:
    return {"rc": 100 if data is None else 0, "data": data}
