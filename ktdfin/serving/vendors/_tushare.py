"""Tushare Pro: traded prices with the newest first, volume in lots, and amounts in thousands of yuan.

`pro_bar` applies `adj_factor` in the client. Its forward adjustment is anchored at the last bar that it asked for.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ktdfin.market import is_a_share
from ktdfin.serving.vendors._bars import LOT, Bars, Period, numbers
from ktdfin.serving.vendors._prices import Listing, ServedPrices, ticker_for
from ktdfin.serving.vendors._request import BadRequest, VendorReply, VendorRequest, day_in, json_reply, whole_number_in

HOSTS = r"api\.(waditu\.com|tushare\.pro)"

_BARS: dict[str, Period] = {
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "index_daily": "day",
    "index_weekly": "week",
    "index_monthly": "month",
    "fund_daily": "day",
}
_FACTORS = ("adj_factor", "fund_adj")
_BAR_FIELDS = [
    "ts_code",
    "trade_date",
    "open",
    "high",
    "low",
    "close",
    "pre_close",
    "change",
    "pct_chg",
    "vol",
    "amount",
]
_EXCHANGES = {"SH": "SSE", "SZ": "SZSE", "BJ": "BSE"}
_NO_PERMISSION = 40203


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    if request.method != "POST":
        return None
    name, parameters = _call(request.body)
    if name in _BARS or name in _FACTORS:
        return _history(name, parameters, prices)
    if name == "trade_cal":
        return _table(["exchange", "cal_date", "is_open", "pretrade_date"], _calendar(parameters, prices), parameters)
    if name == "stock_basic":
        return _stock_basic(parameters, prices)
    if name == "stk_mins":
        return json_reply({"code": _NO_PERMISSION, "msg": "抱歉，您没有访问该接口的权限。", "data": None})
    return None


def _call(body: bytes) -> tuple[str, dict[str, str]]:
    """The function's name, and its parameters as text with `fields` among them."""
    try:
        call = json.loads(body)
        parameters = {**(call.get("params") or {}), "fields": call.get("fields")}
        name = str(call["api_name"])
        json.dumps(call, ensure_ascii=False).encode()  # A lone surrogate could not be sent back.
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BadRequest("The body must be a JSON object with api_name and params.") from error
    texts = {}
    for key, value in parameters.items():
        if value is not None:
            texts[key] = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return name, texts


def _history(name: str, parameters: Mapping[str, str], prices: ServedPrices) -> VendorReply:
    day = day_in(parameters, "trade_date")
    if day is None and not parameters.get("ts_code"):
        raise BadRequest("Give ts_code or trade_date.")
    start, end = (day_in(parameters, "start_date"), day_in(parameters, "end_date")) if day is None else (day, day)
    listings, unknown = _listings(parameters, prices)
    rows: list[tuple[Any, ...]] = []
    served = []
    for listing in listings:
        bars = listing.bars.between(start, end).by(_BARS.get(name, "day"))[::-1]
        columns = _bar_columns(bars) if name in _BARS else [numbers(bars.factor, 8)]
        rows += zip([_ts_code(listing)] * len(bars), bars.dates(""), *columns, strict=True)
        if len(bars) and name in _BARS:
            served.append(listing.symbol)
    if len(listings) > 1:
        rows.sort(key=lambda row: row[1], reverse=True)
    fields = _BAR_FIELDS if name in _BARS else ["ts_code", "trade_date", "adj_factor"]
    return _table(fields, rows, parameters, served, unknown)


def _bar_columns(bars: Bars) -> list[list[float]]:
    prices = [
        numbers(values, 2) for values in (bars.open, bars.high, bars.low, bars.close, bars.pre_close, bars.change)
    ]
    return [*prices, numbers(bars.percent_change, 4), numbers(bars.volume / LOT, 2), numbers(bars.amount / 1000, 3)]


def _calendar(parameters: Mapping[str, str], prices: ServedPrices) -> list[tuple[Any, ...]]:
    start, end = day_in(parameters, "start_date"), day_in(parameters, "end_date")
    dates, is_open = prices.calendar(None, end)
    first = 0 if start is None else np.searchsorted(dates, start)
    rows, previous = [], None
    for text, opens in zip(np.datetime_as_string(dates).tolist(), is_open.astype(int).tolist(), strict=True):
        day = text.replace("-", "")
        rows.append((parameters.get("exchange") or "SSE", day, opens, previous))
        if opens:
            previous = day
    return [row for row in rows[first:][::-1] if parameters.get("is_open", "") in ("", str(row[2]))]


def _stock_basic(parameters: Mapping[str, str], prices: ServedPrices) -> VendorReply:
    """Every stock counts as listed, from its first bar on: only later bars would tell a delisting from a suspension."""
    listings, unknown = _listings(parameters, prices)
    fields = ["ts_code", "symbol", "name", "area", "industry", "market", "exchange", "list_status", "list_date"]
    rows = []
    for listing in listings:
        exchange = _EXCHANGES.get(listing.symbol[:2]) if is_a_share(listing.symbol) else None
        wanted = parameters.get("exchange", "") in ("", exchange) and "L" in (parameters.get("list_status") or "L")
        if wanted and listing.kind == "stock":
            industry = prices.market.securities[prices.market.columns[listing.symbol]].industry or None
            names = (_ts_code(listing), ticker_for(listing.symbol), listing.name)
            rows.append((*names, None, industry, None, exchange, "L", listing.bars[:1].dates("")[0]))
    return _table(fields, rows, parameters, unknown=unknown)


def _listings(parameters: Mapping[str, str], prices: ServedPrices) -> tuple[list[Listing], list[str]]:
    """The listings that `ts_code` names, or else all, and the codes that are unknown."""
    if not parameters.get("ts_code"):
        return prices.a_shares(), []
    found = {code: prices.find(code) for code in parameters["ts_code"].split(",")}
    return [listing for listing in found.values() if listing], [code for code in found if found[code] is None]


def _ts_code(listing: Listing) -> str:
    return f"{listing.symbol[2:]}.{listing.symbol[:2]}" if is_a_share(listing.symbol) else listing.symbol


def _table(
    fields: list[str],
    rows: list[tuple[Any, ...]],
    parameters: Mapping[str, str],
    served: list[str] | None = None,
    unknown: list[str] | None = None,
) -> VendorReply:
    """The page of rows and the fields that were asked for. A field that is not known is null."""
    rows = rows[max(whole_number_in(parameters, "offset", 0), 0) :]
    limit = whole_number_in(parameters, "limit", 0)
    has_more = 0 < limit < len(rows)
    if has_more:
        rows = rows[:limit]
    wanted = [field.strip() for field in parameters.get("fields", "").split(",") if field.strip()]
    if wanted:
        positions = [fields.index(field) if field in fields else None for field in wanted]
        rows = [tuple(None if position is None else row[position] for position in positions) for row in rows]
    data = {"fields": wanted or fields, "items": rows, "has_more": has_more}
    return json_reply({"code": 0, "msg": "", "data": data}, served=served or (), unknown=unknown or ())
