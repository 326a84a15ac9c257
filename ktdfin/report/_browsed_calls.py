"""A backtest's calls and decisions as the model had them, sorted under the real day and the real stock."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.backtests import Backtest
from ktdfin.market import DAY, is_a_share
from ktdfin.report._secrets import text_without_keys

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-/年](\d\d?)[-/月](\d\d?)(?!\d)")
_LONGEST_WAIT = 10 * DAY  # from a decision to its trade
_UNDATED_ON_A_PAGE = 20
_DECISION_COLUMNS = ("rating", "side", "quantity", "price", "reason", "note")


class BrowsedCall(NamedTuple):
    """`time` is on the run's own calendar, or empty if unknown. `texts` each have a role, as in `Passage`."""

    time: str
    is_time_inferred: bool
    where: str
    texts: list[tuple[str, str]]


@dataclass
class BrowsedDay:
    calls: list[BrowsedCall] = field(default_factory=list)
    decisions: list[dict[str, Any]] = field(default_factory=list)


def days_of(backtest: Backtest) -> dict[str, BrowsedDay]:
    """By real date. Calls without a date come last, on pages named ``#0001`` and so on. Empty without any prompt."""
    calls = list(_recorded(backtest) if backtest.arm.recording else _logged(backtest))
    if not any(role == "seen" for call in calls for role, _ in call.texts):
        return {}
    days: defaultdict[str, BrowsedDay] = defaultdict(BrowsedDay)
    dated = [call for call in calls if call.time]
    shown = np.array([call.time[:10] for call in dated], "datetime64[D]")
    for day, call in zip(_real_days(backtest, shown), dated, strict=True):
        days[day].calls.append(call)

    called = np.unique(shown)
    real_symbols = {label: symbol for symbol, label in _twin_labels(backtest).items()}
    decisions = _decisions(backtest)
    last_call = np.searchsorted(called, decisions["decided"].to_numpy("datetime64[D]"), "right") - 1
    real = _real_days(backtest, called)
    for at, decision in zip(last_call, decisions.drop(columns="decided").to_dict("records"), strict=True):
        if at >= 0:
            symbol = real_symbols.get(decision["symbol"], decision["symbol"])
            days[real[at]].decisions.append({str(key): value for key, value in decision.items()} | {"symbol": symbol})

    undated = [call for call in calls if not call.time]
    pages = {
        f"#{start // _UNDATED_ON_A_PAGE + 1:04d}": BrowsedDay(undated[start : start + _UNDATED_ON_A_PAGE])
        for start in range(0, len(undated), _UNDATED_ON_A_PAGE)
    }
    return dict(sorted(days.items())) | pages


def stocks_of(backtest: Backtest) -> dict[str, str]:
    """The real symbols that it could choose from or decided on, each with its name."""
    twin = backtest.arm.twin
    listed = backtest.universe if isinstance(backtest.universe, tuple) else ()
    rated = () if backtest.ratings is None else backtest.ratings["symbol"]
    symbols = twin.key.labels.keys() if twin else {*listed, *rated, *backtest.fills["symbol"]}
    names = _names(twin.real if twin else backtest.market)
    return {symbol: names.get(symbol, "") for symbol in symbols}


def spellings_of(backtest: Backtest, symbols: list[str]) -> dict[str, list[str]]:
    """For each real symbol, the ways in which this run's prompts may write it. The first is its label."""
    labels = {**backtest.arm.displayed, **_twin_labels(backtest)}
    if backtest.arm.recording and backtest.arm.mask in ("blinded", "stock-blind"):
        from ktdfin.gateway import Recording

        key = Recording(backtest.arm.recording).key()
        labels |= key.aliases if key else {}
    names = _names(backtest.market)
    spellings = {}
    for symbol in symbols:
        label = labels.get(symbol, symbol)
        code = label[2:] if is_a_share(label) else ""
        spellings[symbol] = [each for each in (label, code, names.get(label)) if each]
    return spellings


def _names(market: Any) -> dict[str, str]:
    return {security.symbol: security.name for security in market.securities} if market else {}


def _twin_labels(backtest: Backtest) -> dict[str, str]:
    return backtest.arm.twin.key.labels if backtest.arm.twin else {}


def _recorded(backtest: Backtest) -> Iterator[BrowsedCall]:
    """Under a mask, a backtest's passages are in real terms, so the calls are read from the recording itself."""
    from ktdfin.gateway import Recording, texts_seen

    assert backtest.arm.recording
    for where, call in Recording(backtest.arm.recording).calls():
        seen = texts_seen(call.get("sent") or call.get("request"))
        said = call.get("said_masked") or call["said"]
        inferred = "" if call.get("date") else _latest_date(texts_seen(call.get("request")), backtest)
        texts = [*(("seen", text) for text in seen), *(("said", text) for text in said)]
        yield BrowsedCall(call.get("date") or inferred, bool(inferred), where, texts)


def _logged(backtest: Backtest) -> Iterator[BrowsedCall]:
    for (time, where), passages in groupby(backtest.passages(), lambda passage: (str(passage.time), passage.where)):
        # ktdfin's own records hold no key. Another system's log may.
        texts = [(each.role, each.text if backtest.served else text_without_keys(each.text)) for each in passages]
        yield BrowsedCall("" if time == "NaT" else time.removesuffix("T00:00:00"), False, where, list(texts))


def _latest_date(texts: list[str], backtest: Backtest) -> str:
    """The latest of the backtest's days in the last message that names any."""
    for text in reversed(texts):
        written = {f"{year}-{month:0>2}-{day:0>2}" for year, month, day in _DATE.findall(text)}
        dates = pd.to_datetime(sorted(written), format="%Y-%m-%d", errors="coerce")
        own = dates[(dates >= backtest.start - _LONGEST_WAIT) & (dates <= backtest.end)]
        if len(own):
            return f"{own[-1]:%Y-%m-%d}"
    return ""


def _real_days(backtest: Backtest, shown: np.ndarray) -> list[str]:
    """The real trading day behind each. A closed day counts as the trading day before it, as it does on a twin."""
    if backtest.market is None:
        return list(map(str, shown))
    days = backtest.market.daily.days
    rows = np.maximum(np.searchsorted(days, shown, "right") - 1, 0)
    twin = backtest.arm.twin
    return list(map(str, (twin.real.daily.days[twin.real_days] if twin else days)[rows]))


def _decisions(backtest: Backtest) -> pd.DataFrame:
    """Its ratings, or else its orders or trades, each with the last day on which it can have been `decided`."""
    if backtest.ratings is not None:
        table = backtest.ratings.rename(columns={"date": "time"})
    else:
        table = backtest.fills if backtest.orders is None else backtest.orders
    times = pd.to_datetime(table["time"])
    decided = times
    if table is backtest.fills and backtest.basis == "weights":
        # Weights that are traded at an open are those of the day before.
        decided = times.where(table["leg"] == "close", times - DAY)
    kept = table[["symbol", *(column for column in _DECISION_COLUMNS if column in table)]]
    return kept.assign(time=times.dt.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00"), decided=decided)
