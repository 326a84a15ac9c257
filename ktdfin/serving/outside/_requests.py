"""A twin's request as the real run would have made it."""

import datetime as dt
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import httpx

from ktdfin.market import canonical_symbol, is_a_share
from ktdfin.masking.text import Mention
from ktdfin.serving.outside._record import is_secret
from ktdfin.serving.outside._times import NAMES_A_PERIOD, QUARTER_END, moved_day, moved_epoch, moved_period
from ktdfin.serving.vendors import ticker_for
from ktdfin.shuffling import Translation, spelled_like

_NAMES_A_STOCK = re.compile(r"symbols?$|tickers?$|code$|stock$|^[qs]$|query$|^path$", re.IGNORECASE)
_OPTION = re.compile(r"[a-z]+\d{0,3}(_[a-z]+\d{0,3})+")  # such as resize_w170_h128, which is not the first half of 2028
_EASTMONEY_ID = re.compile(r"[01]\.(\d{6})")
_EXTENSION = re.compile(r"(.*?)(\.(?:json|csv|html?|xml|rss|js|php))?", re.DOTALL)


class UntranslatableRequest(Exception):
    """Its body is no text, so it could hold a twin's labels."""


class RequestTranslator:
    """`today` is the real day of the decision."""

    def __init__(self, translation: Translation, today: dt.date) -> None:
        self._translation = translation
        self._today = today

    def real(self, request: httpx.Request) -> httpx.Request:
        if self._translation.key is None:
            return request
        headers = httpx.Headers(request.headers)
        del headers["host"]
        headers.pop("content-length", None)
        if "referer" in headers:
            headers["referer"] = str(self._url(httpx.URL(headers["referer"])))
        return httpx.Request(request.method, self._url(request.url), headers=headers, content=self._body(request))

    def _url(self, url: httpx.URL) -> httpx.URL:
        parts = (_EXTENSION.fullmatch(part) for part in url.path.split("/"))
        path = "/".join(self._text("path", part[1]) + (part[2] or "") for part in parts if part)
        query = [(name, self._text(name, value)) for name, value in url.params.multi_items()]
        return url.copy_with(path=quote(path, safe="/:,=@+"), query=urlencode(query).encode() or None)

    def _body(self, request: httpx.Request) -> bytes:
        try:
            text = request.content.decode()
        except UnicodeDecodeError as error:
            raise UntranslatableRequest from error
        with suppress(ValueError, RecursionError):
            return json.dumps(self._value("", json.loads(text))).encode()
        if "x-www-form-urlencoded" in request.headers.get("content-type", ""):
            pairs = parse_qsl(text, keep_blank_values=True)
            return urlencode([(name, self._text(name, value)) for name, value in pairs]).encode()
        return self._text("", text).encode()

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._text("", key): self._value(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(name, item) for item in value]
        if isinstance(value, str):
            return self._text(name, value)
        if isinstance(value, int | float) and not isinstance(value, bool):
            day = moved_day(str(value), self._translation.real_day)
            return int(day) if day else self._epoch(name, value) or value
        return value

    def _text(self, name: str, text: str) -> str:
        if not text or is_secret(name, text):
            return text
        period = QUARTER_END.search(text)
        if period and self._translation.is_chinese and NAMES_A_PERIOD.search(name + text):
            before, after = (self._text("", part) for part in (text[: period.start()], text[period.end() :]))
            return before + moved_period(period[0], -self._translation.whole_years) + after
        tickers = [self._ticker(name, part) for part in text.split(",")]
        if any(tickers):
            return ",".join(ticker or part for ticker, part in zip(tickers, text.split(","), strict=True))
        if re.fullmatch(r"\d{1,15}", text) and not moved_day(text, self._translation.real_day):
            return str(self._epoch(name, int(text)) or text)
        if _OPTION.fullmatch(text):
            return text
        return moved_day(text, self._translation.real_day) or self._translation.real_text(text, self._today)

    def _ticker(self, name: str, text: str) -> str | None:
        """The real ticker, if the text is a shown one. A word in lower case is one only where a stock is expected."""
        if text.isalpha() and not text.isupper() and not _NAMES_A_STOCK.search(name):
            return None
        eastmoney = _EASTMONEY_ID.fullmatch(text)
        shown = canonical_symbol(eastmoney[1] if eastmoney else text)
        # A short number is a count, although a Shenzhen code without its zeros looks the same.
        real = None if text.isdecimal() and len(text) < len("000001") else self._translation.real_symbol(shown)
        if real and eastmoney:
            return f"{int(real.startswith('SH'))}.{real[2:]}"
        if real and not is_a_share(real) and not real.isalpha():
            return ticker_for(real)  # as the real run is given it, such as BRK-B
        return real and spelled_like(Mention("ticker", 0, len(text), text, shown), real, self._translation.real)

    def _epoch(self, name: str, value: float) -> float | None:
        return moved_epoch(name, value, self._translation.real_day, self._translation.real.rules.zone)
