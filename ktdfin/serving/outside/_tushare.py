"""Tushare's statements, indicators and daily valuations."""

import datetime as dt
import json
from typing import Any

import httpx

from ktdfin.serving.outside._any_format import delivered_json
from ktdfin.serving.outside._delivery import Delivery
from ktdfin.serving.outside._own_rows import filings_of
from ktdfin.serving.outside._times import moved_period, written_day

HOSTS = r"api\.(waditu\.com|tushare\.pro)"

_STATEMENTS = ("income", "balancesheet", "cashflow")
_FILINGS = (*_STATEMENTS, "fina_indicator")
_VALUATIONS = "daily_basic"
_CLOSE = dt.time(15)


def for_vendor(request: httpx.Request, shown: httpx.Request, delivery: Delivery) -> httpx.Request:
    """A period is moved back by whole years, and the fields that date a row are always asked for."""
    call, function = json.loads(request.content), _function(request)
    if function not in (*_FILINGS, _VALUATIONS):
        return request
    parameters, as_shown = call.get("params") or {}, json.loads(shown.content).get("params") or {}
    # In `fina_indicator`, these bound the periods. Elsewhere they bound the announcements.
    for name in ("period", "start_date", "end_date") if function == "fina_indicator" else ("period",):
        if written_day(shown_day := str(as_shown.get(name))):
            parameters[name] = f"{int(shown_day[:4]) - delivery.translation.whole_years}{shown_day[4:]}"
    if asked := _fields(request):
        dates = ["trade_date"] if function == _VALUATIONS else ["end_date", "ann_date"]
        needed = ["ts_code", *dates, *(["f_ann_date"] if function in _STATEMENTS else [])]
        call["fields"] = ",".join(dict.fromkeys([*asked, *needed]))
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    return httpx.Request(request.method, request.url, headers=headers, content=json.dumps(call).encode())


def delivered(request: httpx.Request, content: Any, delivery: Delivery) -> Any:
    fields = content["data"]["fields"]
    rows = [dict(zip(fields, item, strict=True)) for item in content["data"]["items"]]
    if _function(request) in (*_FILINGS, _VALUATIONS):
        rows = [shown for row in rows if (shown := _row(row, delivery))]
    else:
        rows = delivered_json(rows, delivery)
    fields = _fields(request) or fields
    items = [[row.get(name) for name in fields] for row in rows]
    return {"code": 0, "msg": "", "data": {"fields": fields, "items": items, "has_more": False}}


def _row(row: dict[str, Any], delivery: Delivery) -> dict[str, Any] | None:
    """Tushare's prices and figures are as traded and as filed, so each row counts in the shares of its own day."""
    symbol = delivery.own_stock(row["ts_code"])
    day = dt.date.fromisoformat(row.get("trade_date") or row["end_date"])
    dates = (written_day(row.get(name)) for name in ("ann_date", "f_ann_date", "trade_date"))
    published = max(filter(None, dates), default=None)
    if "trade_date" in row:
        is_admitted = delivery.admits(day, dt.datetime.combine(day, _CLOSE))
    else:
        is_admitted = delivery.admits_filing(day, published, is_quarterly=True)
    if not (symbol and is_admitted):
        return None
    shown = delivery.filing(row, symbol, day)
    if delivery.is_twin and "end_date" in row:
        shown["end_date"] = moved_period(row["end_date"], delivery.translation.whole_years)
    return shown


def complaint_in(content: Any) -> str:
    return str(content.get("msg") or content["code"]) if content.get("code") else ""


def from_market(request: httpx.Request, delivery: Delivery) -> Any | None:
    market = delivery.translation.real
    if market.fundamentals is None or _function(request) not in _FILINGS:
        return None
    asked = json.loads(request.content).get("params") or {}
    filings = filings_of(market, delivery.own_stock(asked["ts_code"]), delivery.horizon.reach)
    rows = [
        {"ts_code": asked["ts_code"], "ann_date": f"{filed:%Y%m%d}", "end_date": f"{end:%Y%m%d}"} | figures
        for end, filed, figures in filings
    ]
    bounded = "end_date" if _function(request) == "fina_indicator" else "ann_date"
    first, last = str(asked.get("start_date") or ""), str(asked.get("end_date") or "9")
    rows = [row for row in rows if first <= str(row[bounded]) <= last]
    rows = [row for row in rows if str(asked.get("period") or row["end_date"]) == row["end_date"]]
    fields = list(dict.fromkeys(name for row in rows for name in row))
    return {"data": {"fields": fields, "items": [[row.get(name) for name in fields] for row in rows]}}


def _function(request: httpx.Request) -> str:
    return str(json.loads(request.content)["api_name"]).removesuffix("_vip")


def _fields(request: httpx.Request) -> list[str]:
    fields = json.loads(request.content).get("fields") or []
    return [name.strip() for name in (fields.split(",") if isinstance(fields, str) else fields)]
