"""The tickers, names and dates in a recorded request, and the same request under other ones."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ktdfin.llm import Request, without_signed_thinking
from ktdfin.market import Market, canonical_symbol
from ktdfin.masking import TextMask, shift_dates
from ktdfin.masking.text import Mention, Replacement, apply_replacements
from ktdfin.shuffling import spelled_like

_NOT_TEXT = frozenset(["role", "type", "id", "tool_call_id"])
_LONGEST_LABEL = 60  # characters


class LabelFinder:
    """Finds a market's stocks in requests, in every spelling that the mask knows."""

    def __init__(self, market: Market) -> None:
        self._market = market
        self._mask = TextMask.on(market, "stock-blind", market.days[0])
        self._found: dict[str, list[Mention]] = {}

    def symbol_of(self, text: str) -> str:
        """The stock that a ticker or a name stands for, or "" if it is none of the market's."""
        if len(text) > _LONGEST_LABEL:
            return ""
        symbol = canonical_symbol(text)
        # A key such as "all" or "key" is a word, although ALL and KEY are tickers.
        if symbol in self._market.columns and not (text.islower() and text.isalpha()):
            return symbol
        named = {mention.symbol for mention in self._mentions(text)}
        return named.pop() if len(named) == 1 else ""

    def stocks_in(self, request: Request) -> tuple[Counter[str], set[str]]:
        """How often the messages mention each stock, and which stocks they give by ticker."""
        mentions: list[Mention] = []

        def note(text: str) -> str:
            mentions.extend(self._mentions(text))
            return text

        _rewritten(list(request.messages), note)
        counts = Counter(mention.symbol for mention in mentions)
        return counts, {mention.symbol for mention in mentions if mention.kind == "ticker"}

    def relabelled(self, request: Request, labels: Mapping[str, str]) -> Request:
        """The request with each stock in `labels` under the ticker and name of another. Numbers stay as they are."""

        def relabel(text: str) -> str:
            replacements = [
                Replacement(mention.start, mention.end, spelled_like(mention, labels[mention.symbol], self._market), "")
                for mention in self._mentions(text)
                if mention.symbol in labels
            ]
            return apply_replacements(text, replacements)

        return _rewritten_request(request, relabel)

    def redated(self, request: Request, real: dt.date, shown: dt.date) -> Request:
        """The request with all of its dates moved by as many trading days as lie from `real` to `shown`."""
        calendar = self._mask.key.calendar
        shift = calendar.offset(shown)[0] - calendar.offset(real)[0]
        return _rewritten_request(request, lambda text: shift_dates(text, calendar, real, shift, keep_style=True))

    def _mentions(self, text: str) -> list[Mention]:
        if text not in self._found:
            found = self._mask.find(text)
            self._found[text] = [
                mention
                for mention in found
                if mention.kind in ("ticker", "name") and mention.symbol in self._market.columns
            ]
        return self._found[text]


def _rewritten_request(request: Request, change: Callable[[str], str]) -> Request:
    return replace(
        request,
        messages=_rewritten(list(map(without_signed_thinking, request.messages)), change),
        tools=_rewritten(list(request.tools), change),
        extra_body=_rewritten(request.extra_body, change),
    )


def _rewritten(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_rewritten(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    # A key in lower case is the name of a field. Any other may be a ticker, as in a schema with a property for each.
    return {
        key if key.islower() else change(key): (
            item if key in _NOT_TEXT and isinstance(item, str) else _rewritten(item, change)
        )
        for key, item in value.items()
    }
