"""A reply whose format is not known. Its labels are translated, its later items withheld, and its figures left."""

import datetime as dt
import re
from typing import Any

from ktdfin.serving.outside._delivery import Delivery
from ktdfin.serving.outside._times import (
    NAMES_A_PERIOD,
    QUARTER_END,
    day_on_the_market,
    earliest_moment,
    moved_day,
    moved_epoch,
    moved_period,
    written_day,
)

_PUBLISHED = re.compile(
    r"(time|date)?_?publish(ed)?_?(at|on|utc|time|date)?|pub_?(date|time)|providerPublishTime|display_?time"
    r"|created_?(at|utc|time)|fil(ing|ed)_?date|(f_)?ann_date|trade_date|notice_date|show_?time",
    re.IGNORECASE,
)
# A plain date may be that of a coming event, unless the item is an article.
_ANY_TIME = re.compile(r"date|time|datetime|timestamp", re.IGNORECASE)
_ARTICLE = re.compile(r"title|headline|content|summary|text|body", re.IGNORECASE)
_ENVELOPE = re.compile(
    r"page|cursor|next|prev(ious)?(_url)?$|typename|definition|^(total_?)?(count|total|hits|results|items|found)(total)?$"
    r"|^(limit|offset|size|status|code|msg|message|success|error|version|query|symbol|ticker|(request_?)?id)$",
    re.IGNORECASE,
)


def delivered_json(content: Any, delivery: Delivery) -> Any:
    """A feed is a list of dated items, in an envelope of counts and labels. Anything else may be today's."""
    shown = _value("", content, delivery, is_dated=False)
    if content and not _has_feed(content):
        delivery.is_undated = delivery.is_undisguised = True
    return shown


def delivered_text(text: str, delivery: Delivery) -> str:
    if text.strip():
        delivery.is_undated = delivery.is_undisguised = True
    return delivery.text(text)


def _value(name: str, value: Any, delivery: Delivery, is_dated: bool) -> Any:
    if isinstance(value, list):
        items = ((item, _published(item, delivery.zone)) for item in value)
        kept = [(item, day) for item, day in items if day is None or delivery.admits(*day)]
        delivery.is_undisguised |= bool(kept)
        delivery.is_undated |= not is_dated and any(day is None for _, day in kept)
        return [_value(name, item, delivery, is_dated or day is not None) for item, day in kept]
    if isinstance(value, dict):
        fields = ((key, item, written_day(key)) for key, item in value.items())
        admitted = [(key, item, day) for key, item, day in fields if day is None or delivery.admits(day)]
        delivery.is_undisguised |= any(day for _, _, day in admitted)
        return {
            key if key.isalpha() and not key.isupper() else delivery.text(key): _value(
                key, item, delivery, is_dated or day is not None
            )
            for key, item, day in admitted
        }
    if not is_dated and not _is_envelope(name, value):
        delivery.is_undated = delivery.is_undisguised = True
    return _shown(name, value, delivery) if delivery.is_twin else value


def _shown(name: str, value: Any, delivery: Delivery) -> Any:
    move = delivery.translation.shown_day
    if (
        isinstance(value, str)
        and delivery.translation.is_chinese
        and NAMES_A_PERIOD.search(name)
        and QUARTER_END.match(value)
    ):
        return moved_period(value, delivery.translation.whole_years)
    if isinstance(value, str):
        epoch = moved_epoch(name, int(value), move, delivery.zone) if re.fullmatch(r"\d{9,13}", value) else None
        symbol = delivery.own_stock(value) if re.search("symbol|ticker|code", name, re.IGNORECASE) else None
        return str(epoch) if epoch else delivery.ticker(value, symbol) if symbol else delivery.text(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        day = moved_day(str(value), move) if "date" in name.lower() else None
        return int(day) if day else moved_epoch(name, value, move, delivery.zone) or value
    return value


def _published(item: Any, zone: str) -> tuple[dt.date, dt.datetime | None] | None:
    """The day and moment that an item, or an object inside it, gives for its publication."""
    if not isinstance(item, dict):
        return None
    is_article = any(map(_ARTICLE.fullmatch, item))
    for pattern in (_PUBLISHED, _ANY_TIME) if is_article else (_PUBLISHED,):
        values = (value for key, value in item.items() if pattern.fullmatch(key))
        days = {day: value for value in values if (day := day_on_the_market(value, zone))}
        if days:
            return max(days), earliest_moment(days[max(days)], zone)
    return next(filter(None, (_published(inner, zone) for inner in item.values())), None)


def _is_envelope(name: str, value: Any) -> bool:
    return value is None or value == "" or isinstance(value, bool) or _ENVELOPE.search(name) is not None


def _has_feed(content: Any) -> bool:
    if isinstance(content, dict):
        return any(written_day(key) or _has_feed(item) for key, item in content.items())
    return isinstance(content, list)
