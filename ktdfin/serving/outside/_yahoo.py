"""Yahoo's statements and company summary, as yfinance reads them."""

import datetime as dt
import json
import re
from typing import Any

import httpx
import numpy as np
import pandas as pd

from ktdfin.market import Market
from ktdfin.serving.outside._any_format import delivered_json
from ktdfin.serving.outside._delivery import Delivery
from ktdfin.serving.outside._own_rows import Story, filings_of, plain_name, stories_of
from ktdfin.serving.outside._times import written_day
from ktdfin.serving.vendors import ServedPrices

HOSTS = r"(query[12]\.finance|finance|nexus-finance-prod\.media)\.yahoo\.com"

_STATEMENTS = "/ws/fundamentals-timeseries/v1/finance/timeseries/"
_SUMMARY = "/v10/finance/quoteSummary/"
_SEARCH = "/v1/finance/search"
_FREQUENCY = re.compile(r"annual|quarterly|trailing|monthly")
# yfinance asks for these figures by Yahoo's codes too.
_CODES = {"EQ4P8": "EPS", "EQBQ4": "EPS", "EQNN0": "DividendPerShare", "EQAFC": "Shares", "EQEZO": "Shares"}
_NAMES = ("longName", "shortName")
_INDUSTRY = ("sector", "industry", "sectorDisp", "industryDisp")
_PLAIN_FIELDS = ("quoteType", "currency", "financialCurrency", "country")
_DESCRIPTIONS = ("assetProfile", "summaryProfile", "quoteType")  # Their words say nothing of how the stock has done.
_SEARCHED_FIELDS = ("symbol", "shortname", "longname", "quoteType", "exchange")
_LONGEST_QUARTER = 300  # days between the periods of a table that is not annual


def delivered(request: httpx.Request, content: Any, delivery: Delivery) -> Any | None:
    route, _, ticker = request.url.path.rpartition("/")
    symbol = delivery.own_stock(ticker)
    if f"{route}/" == _STATEMENTS:
        every = content["timeseries"]["result"] or []
        result = [_series(series, ticker, symbol, delivery) for series in every if symbol]
        return {"timeseries": {"result": result or [{}], "error": None}}
    if f"{route}/" == _SUMMARY:
        result = [_summary(modules, symbol, delivery) for modules in content["quoteSummary"]["result"] or [] if symbol]
        return {"quoteSummary": {"result": result, "error": None}}
    if request.url.path == _SEARCH:
        found = content.get("quotes") or []
        quotes = [{name: delivery.text(each[name]) for name in _SEARCHED_FIELDS if name in each} for each in found]
        return {"quotes": quotes, "news": delivered_json(content.get("news") or [], delivery)}
    return None


def _series(series: dict[str, Any], ticker: str, symbol: str, delivery: Delivery) -> dict[str, Any]:
    [kind] = series["meta"]["type"]
    name = _CODES.get(kind.partition("_")[0]) or _FREQUENCY.sub("", kind, count=1)
    points = []
    for point in filter(None, series.get(kind) or []):
        period_end = dt.date.fromisoformat(point["asOfDate"])
        filed = written_day(point.get("filed"))  # Only a market's own rows have it.
        if delivery.admits_filing(period_end, filed, is_quarterly=not kind.startswith("annual")):
            shown = {"asOfDate": str(delivery.translation.shown_day(period_end))}
            shown |= {field: point[field] for field in ("periodType", "currencyCode") if field in point}
            values = {field: point[field]["raw"] for field in ("reportedValue", "restatedValue") if point.get(field)}
            points.append(shown | {field: _value(name, raw, symbol, delivery, filed) for field, raw in values.items()})
    meta = {"meta": {"symbol": [delivery.ticker(ticker, symbol)], "type": [kind]}}
    stamps = [int(pd.Timestamp(point["asOfDate"]).timestamp()) for point in points]
    return meta | {"timestamp": stamps, kind: points} if points else meta


def _value(name: str, raw: float, symbol: str, delivery: Delivery, filed: dt.date | None) -> dict[str, Any]:
    """Yahoo restates old figures for every split up to today, which would give a later split away."""
    unit = delivery.unit(name, raw)
    if unit in ("per share", "shares") and not filed:
        later = _splits_after(delivery.translation.real, symbol, delivery.horizon.anchor)
        raw = raw if later == 1 else round(raw * later if unit == "per share" else raw / later, 6)
    value = delivery.translation.rescaled(raw, unit, symbol, delivery.horizon.anchor)
    return {"raw": value, "fmt": f"{value:,.2f}"}


def _splits_after(market: Market, symbol: str, day: dt.date) -> float:
    def whole_history() -> Any:
        return ServedPrices(market, market.days[-1]).find(symbol)

    listing = market.cached(("listing", symbol), whole_history)
    return float(np.prod(listing.bars.split[listing.bars.days > np.datetime64(day)])) if listing else 1.0


def _summary(modules: dict[str, Any], symbol: str, delivery: Delivery) -> dict[str, Any]:
    """Yahoo has these figures only as they stand today. What is left is the company's name and industry."""
    shown = delivery.security(symbol)
    summary = {}
    for module, fields in modules.items():
        kept = {name: value for name, value in fields.items() if name in (*_NAMES, *_INDUSTRY, *_PLAIN_FIELDS)}
        if delivery.is_twin:
            kept |= {name: shown.name_en or shown.name for name in _NAMES if name in kept}
            kept |= {name: shown.industry or None for name in _INDUSTRY if name in kept}
        figures = {name: value for name, value in fields.items() if name not in (*kept, "maxAge")}
        if module in _DESCRIPTIONS:
            figures = {name: value for name, value in figures.items() if not isinstance(value, str)}
        summary[module] = kept | figures if figures and delivery.admits_todays() else kept
    return summary


def from_market(request: httpx.Request, delivery: Delivery) -> Any | None:
    market, last_day = delivery.translation.real, delivery.horizon.reach
    path, query = request.url.path, request.url.params
    if path.startswith(_STATEMENTS) and market.fundamentals is not None:
        return _own_statements(path.removeprefix(_STATEMENTS), ",".join(query.get_list("type")).split(","), delivery)
    if market.news is None:
        return None
    if path == _SEARCH:
        stories = stories_of(market, delivery.own_stock(query["q"]) or "", last_day, int(query["newsCount"]))
        times = [int(pd.Timestamp(story.published).timestamp()) for story in stories]
        news = [{"title": each.title, "providerPublishTime": time} for each, time in zip(stories, times, strict=True)]
        return {"news": news}
    if path == "/xhr/ncp":  # yfinance 0.2
        asked = json.loads(request.content)["serviceConfig"]
        stories = stories_of(market, delivery.own_stock(asked["s"][0]), last_day, int(asked["snippetCount"]))
        stream = [{"content": {"title": title, "summary": text, "pubDate": time}} for time, title, text in stories]
        return {"data": {"tickerStream": {"stream": stream}}}
    if request.url.host.startswith("nexus"):
        asked = json.loads(request.content)["variables"]
        symbol = delivery.own_stock(asked["listInput"]["queryVariables"]["tickerSymbol"][0])
        edges = list(map(_edge, stories_of(market, symbol, last_day, int(asked["mlRecsFirst"]))))
        return {"data": {"lightyearList": {"main": {"edges": edges}}}}
    return None


def _edge(story: Story) -> dict[str, Any]:
    attributes = {"summary": story.text, "publishTime": story.published, "provider": {}}
    return {"node": {"asset": {"__typename": "Story", "title": story.title, "contentAttributes": attributes}}}


def _own_statements(ticker: str, kinds: list[str], delivery: Delivery) -> dict[str, Any]:
    """A table is served as annual or as quarterly, by the time between its periods."""
    filings = filings_of(delivery.translation.real, delivery.own_stock(ticker), delivery.horizon.reach)
    is_annual = len(filings) < 2 or (filings[0].period_end - filings[1].period_end).days > _LONGEST_QUARTER
    points: dict[str, list[dict[str, Any]]] = {}
    for period_end, filed, figures in reversed(filings):
        for item, value in figures.items():
            point = {"asOfDate": str(period_end), "filed": str(filed), "reportedValue": {"raw": value}}
            points.setdefault(("annual" if is_annual else "quarterly") + plain_name(item), []).append(point)
    result = [{"meta": {"type": [kind]}, kind: points.get(plain_name(kind))} for kind in kinds]
    return {"timeseries": {"result": result}}
