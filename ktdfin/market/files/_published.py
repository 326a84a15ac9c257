"""Tables of news and fundamentals, and when their rows became public."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin.errors import DataError
from ktdfin.market._clock import from_utc
from ktdfin.market._dated import end_of_day
from ktdfin.market._market import Market
from ktdfin.market._symbols import canonical_symbol
from ktdfin.market.files._headers import DATE, NAME, SYMBOL
from ktdfin.tables import Table, TableOptions, read_table, shown
from ktdfin.wording import Text, say

_PUBLISHED = (
    *("published", "published_utc", "published_at", "time_published", "publish_time", "pub_time", "pub_date"),
    *("acceptance_datetime", "filing_date", "f_ann_date", "ann_date", "announced", "rdq", "as_of"),
    *("发布时间", "发布日期", "公告日期", "最新公告日期", "披露日期"),
)
_NEWS = {
    "published": ("发布日期", *_PUBLISHED, "datetime", "timestamp", *filter(None, DATE)),
    "time": ("time", "时间", "发布时间"),
    "symbol": (*SYMBOL, "symbols", "tickers", "related", "关键词"),
    "title": ("title", "headline", "标题", "新闻标题"),
    "text": ("text", "description", "summary", "content", "body", "内容", "新闻内容", "摘要"),
}
_FUNDAMENTALS = {
    "published": _PUBLISHED,
    "period_end": ("period_end", "end_date", "report_date", "stat_date", "datadate", "period", "报告期", "截止日期"),
    "date": DATE,
    "symbol": SYMBOL,
    "name": NAME,
    "item": ("item", "metric", "field", "指标"),
    "value": ("value", "数值"),
}
_NO_FIGURE = re.compile(r"(?i)date|time|year|period|quarter$|cik|sic$|code|type|flag|(?:^|_)id$|日期|时间|代码|序号")
_FOLLOWS_PRICE = re.compile(r"(?i)market[ _]?(?:cap|value)|_mv$|^p[/_]?[ebs](?:$|[ _])|市值|市盈率|市净率")
_EXTREME = re.compile(r"(?i)(?=.*52).*(high|low|高|低)")
_OFFSET = re.compile(r"(?i)\d:?\d\d(?:[.,]\d+)? ?(?:[ap]m ?)?(?:utc|gmt)? ?([+-])(\d\d?):?(\d\d)?(?: ?\[?\w+/\w+\]?)?$")
_ZONE = re.compile(r"(?i)(?:\d|[ap]m) ?(z|utc|gmt|[ecmp][sd]?t|hkt|jst|sgt|bst|ces?t|\[?[a-z]+/[a-z_]+\]?)(?: \d{4})?$")
_HOURS = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "pst": -8, "pdt": -7, "hkt": 8, "sgt": 8, "jst": 9}
_LONGEST_TEXT = 20_000
_PRICE_MOVE = 0.05  # A figure that follows the price cannot stand still through a larger move.
_BEYOND_CHANCE = 10  # A sign counts when at least one security in this many shows it.

Read = tuple[pd.DataFrame | None, list[Text]]


def read_news(source: Path | pd.DataFrame, options: TableOptions, market: Market, symbol: str = "") -> Read:
    """A row for each article and security. An article without a security is about the whole market."""
    table = read_table(source, _NEWS, options)
    table.require("published", "text" if table.has("text") else "title")
    published, notes = _published(table, "published", market)
    if np.isnat(published).any():
        notes.append(_undated(table, published))
    about = table.text("symbol") if table.has("symbol") else np.full(len(table), symbol)
    words = {
        role: [text[:_LONGEST_TEXT] for text in table.text(role)] if table.has(role) else ""
        for role in ("title", "text")
    }
    lists = {cell: _symbols(cell) for cell in set(about)}
    frame = pd.DataFrame({"published": published, "symbol": [lists[cell] for cell in about], **words})
    frame = frame.dropna(subset="published").explode("symbol").astype({"symbol": str})
    return frame[(frame["title"] != "") | (frame["text"] != "")], notes + _unknown_symbols(table, frame, market)


def read_fundamentals(source: Path | pd.DataFrame, options: TableOptions, market: Market, symbol: str = "") -> Read:
    """A row for each figure, from a column per item or from ``item`` and ``value``. None unless point-in-time."""
    table = read_table(source, _FUNDAMENTALS, options)
    if not symbol:
        table.require("symbol")
    role = "published" if table.has("published") else "date"
    if not table.has(role) or (role == "date" and _are_period_ends(table)):
        return None, [
            say(
                "{file} is left out: it does not say when its figures were published, and a period's figures are not "
                "known when it ends. Add a column named published.",
                file=table.name,
            )
        ]
    published, notes = _published(table, role, market)
    ends = table.dates("period_end") if table.has("period_end") else np.full(len(table), "NaT", "datetime64[s]")
    symbols = list(map(canonical_symbol, table.text("symbol"))) if table.has("symbol") else symbol
    keys = pd.DataFrame({"published": published, "symbol": symbols, "period_end": ends})
    if np.isnat(published).any():
        notes.append(_undated(table, published))
    early = published.astype("datetime64[D]") <= ends.astype("datetime64[D]")
    if early.any():
        text = say(
            "Rows left out for being published before their period was over: {n:,}, first {where}.",
            n=int(early.sum()),
            where=table.where(int(early.argmax())),
        )
        notes.append(text)
    if table.has("item") and table.has("value"):
        parts = [keys.assign(item=table.text("item"), value=table.numbers("value"))]
    else:
        parts = [keys.assign(item=header, value=values) for header, values in _figures(table, notes).items()]
    if not parts:
        raise DataError(f"{table.name} has no column of figures. Give it one for each item, such as revenue.")
    frame = pd.concat([part[~early] for part in parts]).dropna(subset=["published", "value"])
    sign = _sign_of_later_snapshot(frame, market.daily)
    if sign:
        return None, [say("{file} is left out, because it is not point-in-time. {sign}", file=table.name, sign=sign)]
    if role == "date":
        notes.append(say("{file} names no day of publication, so its dates are taken to be that.", file=table.name))
    return frame, notes + _unknown_symbols(table, frame, market)


def _published(table: Table, role: str, market: Market) -> tuple[np.ndarray, list[Text]]:
    """On the market's clock. A table reader keeps the clock as written, so the zones are read here."""
    written = table.dates(role)
    zoned = role  # the column that would name a zone
    days = written.astype("datetime64[D]")
    if table.has("time") and ((written == days) | np.isnat(written)).all():
        clock = table.times("time")
        written = np.where(np.isnat(clock), written, days + clock)
        zoned = "time"
    in_utc = re.search("(?i)utc|gmt", f"{table.header(role)} {table.header(zoned)}")
    offsets = _utc_offsets(table, zoned, market, 0.0 if in_utc else np.nan)
    moments = end_of_day(written)
    in_market = from_utc(moments - (np.nan_to_num(offsets) * 3600).astype("timedelta64[s]"), market.rules)
    notes: list[Text] = []
    if (np.isnan(offsets) & (moments == written)).any():
        zone = market.rules.zone
        notes.append(say("{file} has times with no zone, which are read as {zone}.", file=table.name, zone=zone))
    return np.where(np.isnan(offsets), moments, in_market), notes


def _utc_offsets(table: Table, role: str, market: Market, default: float) -> np.ndarray:
    """Each row's hours ahead of UTC, or NaN on the market's own clock. `default` serves a row that names no zone."""
    codes, texts = table.categories(role)
    hours = np.full(len(texts), default)
    for at, text in enumerate(texts):
        has_clock = ":" in text or "t" in text.lower()
        offset = _OFFSET.search(text) if has_clock else None
        if offset:
            sign = -1 if offset[1] == "-" else 1
            hours[at] = sign * (int(offset[2]) + int(offset[3] or 0) / 60)
            continue
        zone = _ZONE.search(text)
        if zone:
            hours[at] = _hours_of(zone[1].lower(), market, table.where(int(np.argmax(codes == at))))
        elif re.fullmatch(r"1\d{9}(?:\d{3}){0,3}(?:\.\d+)?", text):  # counted from 1970
            hours[at] = 0
    return hours[codes]


def _hours_of(zone: str, market: Market, where: str) -> float:
    """NaN for the market's own zone."""
    own = {"America/New_York": "et", "Asia/Shanghai": "cst"}.get(market.rules.zone)
    if zone.strip("[]") in (own, market.rules.zone.lower()):
        return np.nan
    if zone not in _HOURS:
        raise DataError(f"{where}: the time zone {shown(zone.upper())} is ambiguous. Write an offset, such as +08:00.")
    return _HOURS[zone]


def _symbols(cell: str) -> Sequence[str]:
    parts = (part.strip(" []'\"") for part in re.split(r"[,;|，；、]|['\"] ['\"]", cell))
    return [canonical_symbol(part) for part in parts if part] or [""]


def _undated(table: Table, published: np.ndarray) -> Text:
    missing = np.isnat(published)
    return say(
        "Rows left out for having no date of publication: {n:,}, first {where}.",
        n=int(missing.sum()),
        where=table.where(int(missing.argmax())),
    )


def _unknown_symbols(table: Table, frame: pd.DataFrame, market: Market) -> list[Text]:
    if frame.empty or frame["symbol"].isin({"", *market.symbols}).any():
        return []
    return [say("{file} is left out: it names none of the market's securities.", file=table.name)]


def _are_period_ends(table: Table) -> bool:
    days = pd.DatetimeIndex(table.dates("date")).dropna()
    return 2 * days.is_quarter_end.sum() > len(days)


def _figures(table: Table, notes: list[Text]) -> dict[str, np.ndarray]:
    figures = {}
    left = []
    for header in table.others:
        try:
            if not _NO_FIGURE.search(header) or re.search("(?i)growth|yoy|year.on", header):
                figures[header] = table.numbers(header)
                continue
        except DataError:
            # A column of words is no figure. One number that cannot be read is a mistake.
            cells = [text for text in table.text(header) if text]
            if 2 * sum(re.match(r"\W*\d", text) is not None for text in cells) > len(cells):
                raise
        left.append(header)
    if left:
        notes.append(say("Columns of {file} that hold no figure: {headers}.", file=table.name, headers=", ".join(left)))
    return figures


def _sign_of_later_snapshot(frame: pd.DataFrame, market: Market) -> Text:
    """Describe a sign that a late snapshot was filed under earlier dates, or return "" if there is none."""
    items = [item for item in frame["item"].unique() if _FOLLOWS_PRICE.search(item) or _EXTREME.match(item)]
    tested = frame[frame["item"].isin(items) & frame["symbol"].isin(market.symbols)].sort_values("published")
    signs: dict[str, list[Text]] = {}
    for (symbol, item), rows in tested.groupby(["symbol", "item"]):
        column = market.columns[symbol]
        values = rows["value"].to_numpy()
        known = np.searchsorted(market.times, rows["published"].to_numpy(), "right")
        extreme = _EXTREME.match(item)
        if extreme:
            prices = (market.high if extreme[1].lower() in ("high", "高") else market.low)[:, column]
            match = np.isclose(prices, values[0], rtol=1e-6)
            # An extreme may be met again by chance, but seldom to the cent.
            later = match.any() and not match[: known[0]].any()
            sign = say(
                "The {item} of {symbol} on {day} is a price of {later}.",
                item=item,
                symbol=symbol,
                day=rows["published"].iloc[0].date(),
                later=market.days[match.argmax()],
            )
        else:
            closes = market.last_close[known[known > 0] - 1, column]
            moved = len(closes) > 1 and abs(closes[-1] / closes[0] - 1) > _PRICE_MOVE
            if not moved:
                continue
            later = values[0] != 0 and (values == values[0]).all()
            sign = say("The {item} of {symbol} stands still while its price moves.", item=item, symbol=symbol)
        signs.setdefault(item, []).append(sign if later else "")
    for by_security in signs.values():
        shown_by = [sign for sign in by_security if sign]
        if len(shown_by) * _BEYOND_CHANCE >= len(by_security):
            return shown_by[-1]
    return ""
