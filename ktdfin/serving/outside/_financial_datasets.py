"""financialdatasets.ai's metrics, statements, earnings and company facts."""

import re
from typing import Any

import httpx

from ktdfin.serving.outside._delivery import Delivery
from ktdfin.serving.outside._own_rows import filings_of, stories_of
from ktdfin.serving.outside._times import written_day

HOSTS = r"api\.financialdatasets\.ai"

_FILINGS = re.compile(r"/(financial-metrics|earnings|financials(/[a-z]+-(statements|sheets|flow-statements))?)")
_LINE_ITEMS = "/financials/search/line-items"
_FACTS = "/company/facts"
_TODAYS = "/financial-metrics/snapshot"
_INDUSTRY = ("sector", "industry", "sic_sector", "sic_industry")
_PLAIN_FACTS = ("is_active", "category")
_USUAL_LIMIT = 10


def delivered(request: httpx.Request, content: Any, delivery: Delivery) -> Any | None:
    route = request.url.path.rstrip("/")
    if _FILINGS.fullmatch(route) or route == _LINE_ITEMS:
        return _filings(content, delivery)
    if route == _FACTS:
        return {"company_facts": _facts(content["company_facts"], delivery)}
    if route == _TODAYS:
        return content if delivery.admits_todays() else {"snapshot": {}}
    return None


def _filings(content: Any, delivery: Delivery) -> Any:
    """Each filing, wherever it is nested. One that is withheld becomes None, or leaves its list."""
    if isinstance(content, list):
        return [shown for row in content if (shown := _filings(row, delivery)) is not None]
    if content is None or isinstance(content, str):
        return content and delivery.text(content)  # the address of the next page
    if "report_period" not in content:
        return {name: _filings(value, delivery) for name, value in content.items()}
    symbol, period_end = delivery.own_stock(content["ticker"]), written_day(content["report_period"])
    if period_end is None:
        raise ValueError(content["report_period"])
    if symbol and delivery.admits_filing(period_end, written_day(content.get("filing_date"))):
        return delivery.filing(content, symbol)
    return None


def _facts(facts: dict[str, Any], delivery: Delivery) -> dict[str, Any] | None:
    """Its figures, such as the market value, are today's. A twin has the name and industry of the stock shown."""
    symbol = delivery.own_stock(facts["ticker"])
    if symbol is None:
        return None
    kept = {
        name: value
        for name, value in facts.items()
        if isinstance(value, bool) or not isinstance(value, int | float) or delivery.admits_todays()
    }
    if not delivery.is_twin:
        return kept
    shown = delivery.security(symbol)
    return {
        "ticker": delivery.ticker(facts["ticker"], symbol),
        "name": shown.name_en or shown.name,
        **{name: shown.industry or None for name in _INDUSTRY if kept.get(name)},
        **{name: kept[name] for name in _PLAIN_FACTS if name in kept},
    }


def from_market(request: httpx.Request, delivery: Delivery) -> Any | None:
    market, query = delivery.translation.real, request.url.params
    route, ticker = request.url.path.rstrip("/"), query.get("ticker", "")
    symbol, limit = delivery.own_stock(ticker), int(query.get("limit", _USUAL_LIMIT))
    ends = (written_day(query.get(name)) for name in ("filing_date_lte", "end_date"))
    last_day = min([delivery.horizon.reach, *filter(None, ends)])

    if route == "/news" and market.news is not None:
        stories = stories_of(market, symbol, last_day, limit)
        news = [
            {"ticker": ticker, "title": story.title, "text": story.text, "source": "", "date": story.published}
            for story in stories
            if story.published >= query.get("start_date", "")
        ]
        return {"news": news}
    if market.fundamentals is None:
        return None
    if route == _FACTS and symbol:
        security = market.securities[market.columns[symbol]]
        return {"company_facts": {"ticker": ticker, "name": security.name, "sector": security.industry or None}}
    if not _FILINGS.fullmatch(route) or route in ("/earnings", "/financials"):
        return None
    last_period = written_day(query.get("report_period_lte")) or last_day
    rows = [
        {"ticker": ticker, "report_period": str(end), "filing_date": str(filed), "period": query.get("period", "ttm")}
        | figures
        for end, filed, figures in filings_of(market, symbol, last_day)
        if end <= last_period
    ]
    return {route.rpartition("/")[2].replace("-", "_"): rows[:limit]}
