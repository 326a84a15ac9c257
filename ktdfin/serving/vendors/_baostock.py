"""baostock, whose messages the agent's start-up file posts here in place of writing them to a socket.

A message is a header and then fields, all joined by the character 1. `adjustflag` is 3 for traded prices, 2 for
forward adjustment and 1 for backward adjustment. Volume is in shares.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ktdfin.serving.vendors._bars import Period, formatted, numbers
from ktdfin.serving.vendors._prices import Adjustment, ServedPrices
from ktdfin.serving.vendors._request import BadRequest, VendorReply, VendorRequest, choice_in, day_in, to_json

HOSTS = r"prices\.ktdfin\.invalid"

_SEPARATOR = "\1"
_HEADER_LENGTH = 21
_PAGING = ("method", "user", "page", "page_size")
_ARGUMENTS = {
    "/baostock/login": ("method", "user"),
    "/baostock/logout": ("method", "user"),
    "/baostock/query_trade_dates": (*_PAGING, "start", "end"),
    "/baostock/query_history_k_data_plus": (*_PAGING, "code", "fields", "start", "end", "frequency", "adjustflag"),
}
_PERIODS: dict[str, Period] = {"d": "day", "w": "week", "m": "month"}
_ADJUSTMENTS: dict[str, Adjustment] = {"3": "none", "2": "forward", "1": "backward"}
_VALUATIONS = ("pettm", "pbmrq", "psttm", "pcfncfttm")
_BAD_PARAMETER, _BAD_FIELD = "10004006", "10004012"


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    names = _ARGUMENTS.get(request.path)
    if names is None:
        return None
    values = request.body.decode(errors="replace")[_HEADER_LENGTH:].split(_SEPARATOR)
    if len(values) < len(names):
        raise BadRequest(f"The message must hold {', '.join(names)}.")
    call = dict(zip(names, values, strict=False))
    if "code" in call:
        return _history(call, prices)
    if "start" in call:
        dates, is_open = prices.calendar(day_in(call, "start"), day_in(call, "end"))
        columns = [np.datetime_as_string(dates).tolist(), is_open.astype(int).astype(str).tolist()]
        return _message(*_page(call, columns), call["start"], call["end"], "calendar_date,is_trading_day")
    return _message("0", "success", call["method"], call["user"])


def _history(call: Mapping[str, str], prices: ServedPrices) -> VendorReply:
    period = _PERIODS.get(call["frequency"].lower())
    if period is None:
        return _message(_BAD_PARAMETER, "frequency 只支持 d、w、m。")
    echo = [call[name] for name in ("code", "fields", "start", "end", "frequency", "adjustflag")]
    listing = prices.find(call["code"])
    if listing is None:
        return _message(*_page(call, []), *echo, unknown=(call["code"],))

    bars = listing.adjusted(choice_in(call, "adjustflag", _ADJUSTMENTS, "3"))
    bars = bars.between(day_in(call, "start"), day_in(call, "end")).by(period)
    figures = {"open": bars.open, "high": bars.high, "low": bars.low, "close": bars.close, "preclose": bars.pre_close}
    figures |= {"amount": bars.amount, "turn": bars.turnover, "pctchg": bars.percent_change}
    constants = {"code": call["code"], "adjustflag": call["adjustflag"], "tradestatus": "1", "isst": "0"}
    constants |= dict.fromkeys(_VALUATIONS, "")
    columns = []
    for field in call["fields"].replace(" ", "").lower().split(","):
        if field == "date":
            columns.append(bars.dates())
        elif field == "volume":
            columns.append(formatted("%.0f", [bars.volume.tolist()]))
        elif field in figures:
            columns.append(["" if text == "nan" else text for text in formatted("%.4f", [numbers(figures[field], 4)])])
        elif field in constants:
            columns.append([constants[field]] * len(bars))
        else:
            return _message(_BAD_FIELD, f"无效的指标: {field}")
    return _message(*_page(call, columns), *echo, served=(listing.symbol,) if len(bars) else ())


def _page(call: Mapping[str, str], columns: Sequence[Sequence[str]]) -> list[str]:
    """The first page holds every row. The client accepts that, and its own joining of pages fails on pandas 2."""
    rows = list(zip(*columns, strict=True)) if call["page"] == "1" else []
    return ["0", "success", *(call[name] for name in _PAGING), to_json({"record": rows}).decode()]


def _message(*fields: str, served: tuple[str, ...] = (), unknown: tuple[str, ...] = ()) -> VendorReply:
    """The client checks neither the version and type in the header, nor the checksum at the end."""
    body = _SEPARATOR.join(fields)
    text = _SEPARATOR.join(["00.9.40", "01", f"{len(body):010}{body}", "0\n"])
    return VendorReply(text.encode(), "text/plain; charset=utf-8", served=served, unknown=unknown)
