"""Which securities a data set has: who was in an index when, what they are called, and their industries."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import pairwise

import pandas as pd

from ktdfin.errors import UnfinishedError, UsageError
from ktdfin.market._names import DatedName, bundled_names, without_marks
from ktdfin.market._symbols import canonical_symbol, is_a_share
from ktdfin.market._tickers import latest_ticker
from ktdfin.market.fetching._client import DataClient, DataSource, RefusedError
from ktdfin.market.fetching._downloads import Progress
from ktdfin.market.fetching._request import FetchRequest
from ktdfin.market.fetching._sources import baostock_roster, baostock_stock_list
from ktdfin.market.fetching._store import Shortfalls, read_answer, remembered, write_answer

Roster = Mapping[str, list[str]]  # each member's Chinese and English name
DatedRosters = dict[pd.Timestamp, set[str]]

_DAY = pd.Timedelta(days=1)
_WEEK = pd.Timedelta(weeks=1)
_QUARTER = pd.Timedelta(weeks=13)
_A_MONDAY = pd.Timestamp("2001-01-01")

_FIRST_YEAR = 2010
_FEW = 50  # Up to this many symbols, a request for each costs about as much as the yearly lists.
# Shenwan's 2021 industries, by the first two digits of their codes.
_INDUSTRIES = {
    "11": "农林牧渔", "22": "基础化工", "23": "钢铁", "24": "有色金属", "27": "电子", "28": "汽车", "33": "家用电器",
    "34": "食品饮料", "35": "纺织服饰", "36": "轻工制造", "37": "医药生物", "41": "公用事业", "42": "交通运输",
    "43": "房地产", "45": "商贸零售", "46": "社会服务", "48": "银行", "49": "非银金融", "51": "综合", "61": "建筑材料",
    "62": "建筑装饰", "63": "电力设备", "64": "机械设备", "65": "国防军工", "71": "计算机", "72": "传媒", "73": "通信",
    "74": "煤炭", "75": "石油石化", "76": "环保", "77": "美容护理",
}  # fmt: skip

# index-constitution has one review a week early, and two mergers on days other than the delistings.
_CORRECTIONS = {"csi300": {"2025-12-08": "2025-12-15", "2025-02-16": "2025-03-04", "2025-08-04": "2025-09-05"}}


# Membership, and whether it is known up to the data's last day


def todays_roster(client: DataClient, request: FetchRequest) -> Roster:
    """The latest members that CSI gave for a Chinese index. Empty for anything else."""

    def ask() -> Roster:
        reply = client.ask(DataSource("CSI"), "index_stock_cons_csindex", symbol=request.index.code[2:])
        rows = reply.to_dict("records")
        return {canonical_symbol(row["成分券代码"]): [row["成分券名称"], row["成分券英文名称"]] for row in rows}

    if request.symbols or not request.chinese:
        return {}
    return remembered(f"members-{request.index.code}", ask, days=0) or {}


def membership(client: DataClient, request: FetchRequest, last: pd.Timestamp, shortfalls: Shortfalls) -> pd.DataFrame:
    """The spells that overlap the dates, cut to begin at the request's start. A start or end of NaT is open."""
    if request.symbols:
        return _undated(request.symbols)
    key = request.index.key
    start = pd.Timestamp(request.start)
    if request.index.members_from:
        spells = past_members(key)
        if request.start < request.index.members_from:
            spells = _with_early_members(client, request, spells, last)
        known = _known_through()
        rosters = _dated_rosters(client, key, known, last) if request.chinese and known < last else {}
    else:
        rosters = _rosters_from_the_start(client, request, last)
        known = start
        spells = _undated(rosters[min(rosters)]).assign(start=start)
    spells = _with_changes(spells, rosters)
    shortfalls.members_through = _stale_since(request, spells, known, rosters, last)
    spells = spells[(spells["start"] <= last) & ~(spells["end"] < start)]
    if spells.empty:
        raise UsageError(
            f"The members of {request.index.name} up to {last:%Y-%m-%d} are not known. Choose later dates."
        )
    return spells.assign(start=spells["start"].clip(start)).sort_values(["symbol", "start"])


def _undated(symbols: set[str] | tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame({"symbol": sorted(symbols), "start": pd.NaT, "end": pd.NaT})


def _rosters_from_the_start(client: DataClient, request: FetchRequest, last: pd.Timestamp) -> DatedRosters:
    """A later day's members never stand in for the start's, because they are known to have done well."""
    start = pd.Timestamp(request.start)
    rosters = _dated_rosters(client, request.index.key, start, last)
    if not rosters or min(rosters) > start:
        raise _no_rosters(request, start)
    return rosters


def _no_rosters(request: FetchRequest, day: pd.Timestamp) -> UnfinishedError:
    later = request.index.members_from
    return UnfinishedError(
        f"Baostock did not give the members of {request.index.name} on {day:%Y-%m-%d}, and those of a later day would "
        f"flatter every return. Run this again later, or give {f'`--start {later}`' if later else 'a later `--start`'}."
    )


def _with_early_members(
    client: DataClient, request: FetchRequest, spells: pd.DataFrame, last: pd.Timestamp
) -> pd.DataFrame:
    """index-constitution's spells from the day on which they can be trusted, and baostock's before it."""
    index = request.index
    if not request.chinese:
        raise UsageError(
            f"Many members of {index.name} before {index.members_from} are not known, and the rest would flatter every "
            f"return. Give `--start {index.members_from}` or later."
        )
    trusted = pd.Timestamp(index.members_from)
    # baostock may be a week late with a review, so the rosters stop short of the one on which the package takes over.
    until = min(last, trusted - _WEEK)
    rosters = _rosters_from_the_start(client, request, max(until, pd.Timestamp(request.start)))
    if until - max(rosters) >= _WEEK:
        raise _no_rosters(request, max(rosters) + _WEEK)
    early = _with_changes(_undated(rosters[min(rosters)]).assign(start=pd.Timestamp(request.start)), rosters)
    early = early.assign(end=early["end"].fillna(trusted - _DAY))
    later = spells[~(spells["end"] < trusted)]
    return pd.concat([early, later.assign(start=later["start"].clip(trusted))], ignore_index=True)


def _stale_since(
    request: FetchRequest, spells: pd.DataFrame, known: pd.Timestamp, rosters: DatedRosters, last: pd.Timestamp
) -> str:
    """The day after which changes of members may be missing, or "" if they are known up to `last`."""
    if last <= known:
        return ""
    official = read_answer(f"members-{request.index.code}")
    if official is not None and pd.Timestamp(official.day) >= last:
        if set(official.value) == set(spells["symbol"][spells["end"].isna()]):
            return ""
        if pd.Timestamp(official.day) - last < _WEEK:  # Otherwise the difference may have arisen after `last`.
            return f"{spells['start'].max():%Y-%m-%d}"
    through = max([known, *rosters])
    if rosters and last - through < _WEEK:
        return ""
    return f"{through:%Y-%m-%d}"


def _dated_rosters(client: DataClient, key: str, start: pd.Timestamp, last: pd.Timestamp) -> DatedRosters:
    """baostock's rosters, as far as it gives them, on enough Mondays to date each change to its week.

    One is taken each quarter, and the time between two that differ is halved until they are a week apart.
    """
    first_monday = _on_grid(start, _WEEK)
    last_monday = _on_grid(last, _WEEK)
    answer = read_answer(f"rosters-{key}")
    stored = {pd.Timestamp(day): set(symbols) for day, symbols in (answer.value if answer else {}).items()}
    quarters = pd.date_range(_on_grid(start, _QUARTER) + _QUARTER, last_monday, freq=_QUARTER)
    rosters = {day: symbols for day, symbols in stored.items() if first_monday <= day <= last_monday}
    wanted = sorted({first_monday, *quarters, last_monday} - set(rosters))
    ask = partial(baostock_roster, client, key)
    with suppress(RefusedError):
        while day := wanted.pop(0) if wanted else _undated_change(rosters):
            symbols = ask(day)
            if not symbols:
                break
            rosters[day] = set(symbols)
    # This week's roster may not have been updated yet, so it is not kept.
    settled = {day: symbols for day, symbols in (stored | rosters).items() if pd.Timestamp.now() - day > _WEEK}
    write_answer(f"rosters-{key}", {f"{day:%Y-%m-%d}": sorted(symbols) for day, symbols in settled.items()})
    # A change that could not be dated ends what is known.
    unknown_from = _undated_change(rosters) or last + _DAY
    return {day: symbols for day, symbols in rosters.items() if day < unknown_from}


def _on_grid(day: pd.Timestamp, step: pd.Timedelta) -> pd.Timestamp:
    """The latest Monday up to `day` on a fixed grid, so that later fetches find the same rosters stored."""
    return day - (day - _A_MONDAY) % step


def _undated_change(rosters: DatedRosters) -> pd.Timestamp | None:
    """The Monday halfway between the first two rosters that differ and are over a week apart."""
    for earlier, later in pairwise(sorted(rosters)):
        if later - earlier > _WEEK and rosters[earlier] != rosters[later]:
            return _on_grid(earlier + (later - earlier) / 2, _WEEK)
    return None


def _with_changes(spells: pd.DataFrame, rosters: DatedRosters) -> pd.DataFrame:
    """Apply the differences between rosters. A change that the spells already have is not made twice."""
    for earlier, day in pairwise(sorted(rosters)):
        is_open = spells["end"].isna()
        left = is_open & spells["symbol"].isin(rosters[earlier] - rosters[day])
        joined = rosters[day] - rosters[earlier] - set(spells["symbol"][is_open])
        spells = spells.assign(end=spells["end"].mask(left, day - _DAY))
        if joined:
            spells = pd.concat([spells, _undated(joined).assign(start=day)], ignore_index=True)
    return spells


# Names, now and formerly, and industries


def securities(
    client: DataClient,
    request: FetchRequest,
    symbols: Sequence[str],
    roster: Roster,
    shortfalls: Shortfalls,
    progress: Progress,
) -> pd.DataFrame:
    """A row for each name of each symbol. Names and industries are not worth failing for, so a lack is only noted."""
    names = {symbol: bundled_names(symbol) for symbol in symbols}
    english = {symbol: known[-1].name for symbol, known in names.items() if known}
    industries: Mapping[str, str] = {}
    if is_a_share(symbols[0]):
        english = {symbol: both[1] for symbol, both in roster.items()}
        industries = _industries(client, request.start)
        former = _former_names(client, symbols, int(request.start[:4]), shortfalls, progress)
        current = {symbol: both[0] for symbol, both in roster.items()}
        if len(symbols) > _FEW or any(not names[symbol] and symbol not in current for symbol in symbols):
            current = _listed_names(client) | current
        for symbol in symbols:
            names[symbol] = _in_order(names[symbol], former[symbol], current.get(symbol, ""))
    if not industries:
        shortfalls.lacking.append("industries")
    rows = [
        (symbol, name, since, english.get(symbol, ""), industries.get(symbol, ""))
        for symbol in symbols
        for since, name in names[symbol] or [DatedName("", "")]
    ]
    return pd.DataFrame(rows, columns=["symbol", "name", "name_since", "name_en", "industry"])


def _in_order(bundled: list[DatedName], former: list[DatedName], current: str) -> list[DatedName]:
    """An A-share's names. One that no dated list has yet counts from the next list's day, so that it is never early."""
    dated = [each for each in former if each.since]
    # The first list's name also stands for the days before it, as no undated name is known to be that old.
    undated = [*bundled, *(each for each in former if not each.since), *dated[:1]]
    names = [*(DatedName("", name) for _, name in undated), *dated[1:]]
    if current:
        names.append(DatedName(f"{date.today().year + 1}-01-01" if dated else "", current))
    return names


def _former_names(
    client: DataClient, symbols: Sequence[str], first_year: int, shortfalls: Shortfalls, progress: Progress
) -> dict[str, list[DatedName]]:
    """Each A-share's names, oldest first: from baostock's yearly lists if there are many, else from Sina.

    Sina gives no dates, so the lists from `first_year` on are still needed if one of a few stocks was ever renamed.
    """
    many = len(symbols) > _FEW
    yearly = _yearly_names(client, min(_FIRST_YEAR, first_year - 1), progress) if many else {}
    uncovered = [symbol for symbol in symbols if not (_are_dated(yearly) and symbol in yearly)]
    if yearly:
        # Sina makes up for lists that are not dated, a few at each fetch.
        uncovered_and_new = [symbol for symbol in uncovered if read_answer(f"names-{symbol}") is None]
        to_ask = uncovered_and_new[:_FEW]
    else:
        to_ask = uncovered
    for done, symbol in enumerate(to_ask, 1):
        remembered(f"names-{symbol}", partial(_name_history, client, symbol), may_be_empty=True)
        progress("Names", done, len(to_ask))
    at_sina = {symbol: answer.value for symbol in symbols if (answer := read_answer(f"names-{symbol}"))}
    if any(symbol not in at_sina for symbol in uncovered):
        shortfalls.lacking.append("former_names")
    if not many and any(len(set(map(without_marks, names))) > 1 for names in at_sina.values()):
        yearly = _yearly_names(client, first_year - 1, progress)
    dated = yearly if _are_dated(yearly) else {}
    return {
        symbol: [*(DatedName("", name) for name in at_sina.get(symbol, ())), *dated.get(symbol, ())]
        for symbol in symbols
    }


def _are_dated(yearly: Mapping[str, list[DatedName]]) -> bool:
    """Lists in which no stock is ever renamed carry today's names."""
    return any(len(names) > 1 for names in yearly.values())


def _yearly_names(client: DataClient, first_year: int, progress: Progress) -> dict[str, list[DatedName]]:
    """The names that each stock had at the turn of a year, oldest first. Empty unless baostock gave every list."""
    years = range(first_year, date.today().year)
    names: dict[str, list[DatedName]] = {}
    for done, year in enumerate(years, 1):
        ask = partial(baostock_stock_list, client, f"{year}-12-31")
        stocks = remembered(f"stocks-{year}", ask, may_be_empty=True, days=math.inf)
        if stocks is None:
            return {}
        for symbol, (name, _) in stocks.items():
            own = names.setdefault(symbol, [])
            if not own or own[-1].name != name:
                own.append(DatedName(f"{year + 1}-01-01", name))
        progress("Yearly names", done, len(years))
    return names


def _name_history(client: DataClient, symbol: str) -> list[str]:
    reply = client.ask(DataSource("Sina's names"), "stock_info_change_name", symbol=symbol[2:])
    return [name for name in reply.get("name", ()) if name.strip("- ")]


def _listed_stocks(client: DataClient) -> dict[str, list[str]]:
    return remembered("stocks", partial(baostock_stock_list, client)) or {}


def _listed_names(client: DataClient) -> dict[str, str]:
    def at_the_exchanges() -> dict[str, str]:
        reply = client.ask(DataSource("The exchanges' lists"), "stock_info_a_code_name")
        return {canonical_symbol(row["code"]): row["name"] for row in reply.to_dict("records")}

    names = {symbol: name for symbol, (name, _) in _listed_stocks(client).items()}
    return names or remembered("names", at_the_exchanges) or {}


def _industries(client: DataClient, start: str) -> dict[str, str]:
    """Each stock's industry at Shenwan on the first day, or else its latest at the CSRC. The two are never mixed."""

    def at_shenwan() -> dict[str, str]:
        reply = client.ask(DataSource("Shenwan"), "stock_industry_clf_hist_sw")
        industries: dict[str, str] = {}
        for row in sorted(reply.to_dict("records"), key=lambda row: row["start_date"]):
            symbol = canonical_symbol(row["symbol"])
            industry = _INDUSTRIES.get(row["industry_code"][:2])
            # A stock that was listed later has its first.
            if industry and (symbol not in industries or str(row["start_date"])[:10] <= start):
                industries[symbol] = industry
        return industries

    shenwan = remembered(f"industries-{start}", at_shenwan)
    return shenwan or {symbol: industry for symbol, (_, industry) in _listed_stocks(client).items() if industry}


# What the package index-constitution knows, without a request


def past_members(key: str) -> pd.DataFrame:
    """Every spell in the index: symbol, start and end, both included. A current member's end is NaT."""
    import index_constitution

    history = index_constitution.history(key)

    def effective(dates: pd.Series) -> pd.Series:
        for given, right in _CORRECTIONS.get(key, {}).items():
            dates = dates.mask(dates == given, pd.Timestamp(right))
        # CSI's regular reviews are dated on the Friday after whose close they apply.
        review = dates.dt.month.isin((6, 12)) & (dates.dt.day_of_week == 4) & key.startswith("csi")
        return dates.mask(review, dates + _DAY)

    start = effective(history["opt-in"])
    end = effective(history["opt-out"]) - _DAY
    # Vendors know a company only by today's ticker, and the package has a few under an older one.
    symbols = history["symbol"].map(canonical_symbol).map(latest_ticker)
    return pd.DataFrame({"symbol": symbols, "start": start, "end": end})


def _known_through() -> pd.Timestamp:
    """The day up to which the members are known. The package states none, so it is that of its latest change."""
    import index_constitution

    return max(index_constitution.history(key)["opt-in"].max() for key in index_constitution.INDICES)
