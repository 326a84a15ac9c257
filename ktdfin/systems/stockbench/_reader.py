"""StockBench's runs: two folders under ``storage/reports/backtest``, and the model calls in ``storage/cache``."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.backtests import Backtest, Caveat, Passage, adjustment_table, declared_split, fill_table, with_notes
from ktdfin.backtests.tabular import RESTATED_FOR_SPLITS, SPLITS, locate, price_basis
from ktdfin.errors import DataError
from ktdfin.market import Market, canonical_symbol
from ktdfin.systems._files import (
    Scope,
    expecting,
    json_lines,
    label,
    message_text,
    moment,
    number,
    read_json,
    read_parquet,
)
from ktdfin.systems.stockbench._storage import cached_market, dividends
from ktdfin.wording import Text, category, say

_STAMP = re.compile(r"_\d{8}_\d{6}(?:_\d+)?$")
_NAV = "daily_nav.parquet"
_TRADES = "trades.parquet"
_DETAILED = "detailed_trades.jsonl"
_SNAPSHOTS = "detailed_portfolio_snapshots.jsonl"
_SIGNS = {"buy": 1, "sell": -1}
_USUAL_CASH = 100_000.0
_FACTOR_ROUNDING = 1e-4  # Vendors round adjustment factors, so a split of ten may be one of 9.9999.
_LARGEST_DIVIDEND = 0.01  # of the capital, on one day


class RunFiles(NamedTuple):
    """`stamped` is the folder with the NAV, and `detailed` the one with the snapshots. Either may be missing."""

    name: str
    storage: Path
    stamped: Path | None
    detailed: Path | None
    calls: Path | None

    def detailed_file(self, name: str) -> Path | None:
        return self.detailed / name if self.detailed and (self.detailed / name).is_file() else None


def read_stockbench(path: Path, files: Sequence[Path], scope: Scope) -> list[Backtest | None]:
    folders = [file.parent for file in files if file == path or file.name in (_NAV, _DETAILED, _SNAPSHOTS)]
    if path.is_file() and not re.fullmatch(
        r"trades.parquet|daily_nav.parquet|detailed_.*|metrics.*|summary.txt", path.name
    ):
        return []
    for each in (path, *path.parents[:2]):
        if each.parent.name == "by_run" and len(each.parents) > 3:
            reports = each.parents[3] / "reports" / "backtest"
            folders += [
                folder for folder in sorted(reports.glob("*"), reverse=True) if _STAMP.sub("", folder.name) == each.name
            ][:1]
    runs = dict.fromkeys(_run(folder) for folder in folders if _is_stamped(folder) or _is_detailed(folder))
    prices = cache(cached_market)
    return [_backtest(run, prices(run.storage), scope) for run in runs]


def nav_metrics(nav: np.ndarray) -> dict[str, float | None]:
    """StockBench's metrics of a NAV that began at 1. Its Sortino is daily, over the spread of the losses."""
    returns = np.r_[0, np.diff(nav) / nav[:-1]]
    losses = returns[returns < 0]
    spread = returns.std(ddof=1) if len(nav) > 1 else 0.0
    return {
        "total_return": float(nav[-1] - 1),
        "max_drawdown": float((nav / np.maximum.accumulate(nav)).min() - 1),
        "volatility": float(spread * np.sqrt(252)),
        "sharpe": float(returns.mean() / spread * np.sqrt(252)) if spread else None,
        "sortino": float(returns.mean() / losses.std(ddof=1)) if len(losses) > 1 and losses.std() else None,
    }


def _is_stamped(folder: Path) -> bool:
    if not ((folder / _NAV).is_file() and (folder / _TRADES).is_file()):
        return False
    columns = read_parquet(folder / _TRADES).columns
    return not len(columns) or "exec_price" in columns


def _is_detailed(folder: Path) -> bool:
    return (folder / _SNAPSHOTS).is_file() or (folder / _DETAILED).is_file()


def _run(folder: Path) -> RunFiles:
    """A rerun under the same name overwrites the detailed folder and the calls, so they belong to the last stamp."""
    name = _STAMP.sub("", folder.name)
    stamps = [each for each in sorted(folder.parent.iterdir()) if each.name != name == _STAMP.sub("", each.name)]
    latest = next(filter(_is_stamped, reversed(stamps)), None)
    stamped = folder if _is_stamped(folder) else latest
    storage = folder.parents[2] if folder.parts[-3:-1] == ("reports", "backtest") else folder
    if latest not in (stamped, None):
        return RunFiles(folder.name, storage, stamped, None, None)
    detailed = next(filter(_is_detailed, (folder, folder.parent / name)), None)
    calls = storage / "cache" / "llm" / "by_run" / name
    return RunFiles(name, storage, stamped, detailed, calls if calls.is_dir() else None)


def _backtest(run: RunFiles, own: Market | None, scope: Scope) -> Backtest | None:
    trades, (capital, notes) = _trades(run), _capital(run, scope)
    stated = _valuations(run, capital)
    times = np.unique(np.r_[stated["time"].to_numpy("datetime64[s]"), trades["time"].to_numpy()])
    if not len(times):
        raise DataError(f"{run.stamped or run.detailed} holds no trade and no NAV, so there is nothing to audit.")
    wanted = times[scope.includes(times)]
    if not wanted.size:
        return None
    scope, cut = scope.priced(own, set(trades["symbol"]), wanted)
    start, end = times[scope.includes(times)][[0, -1]].astype("datetime64[D]")
    market = scope.market
    opens = _opens(market, times, trades["symbol"].unique())
    as_counted = _positions(trades, times, opens.columns)
    trades, basis_notes = _at_traded_prices(trades, market)
    splits = _splits(trades, market, times[-1])
    held = _positions(pd.concat([trades, splits]) if len(splits) else trades, times, opens.columns)
    flows = (
        -(trades["quantity"] * trades["price"] + trades["fee"]).groupby(trades["time"]).sum().reindex(times).fillna(0)
    )
    invested = (held * opens).mask(held == 0, 0).sum(axis=1, skipna=False)
    paid_on = as_counted if basis_notes else held
    income, sources = _dividends(run, paid_on, stated.set_index("time"), capital + flows.cumsum(), invested, capital)
    cash = capital + (flows + income.groupby("time")["cash"].sum().reindex(times).fillna(0)).cumsum()

    early = times[times < start]
    nav = stated.set_index("time")["equity"].dropna() if run.stamped else (cash + invested).dropna()
    shown = nav[scope.includes(nav.index.to_numpy())].to_numpy()
    published = (
        nav_metrics(shown / (shown[0] if len(early) else capital)) if len(shown) and (run.stamped or market) else {}
    )
    notes += [
        *cut,
        *sources,
        say("StockBench's cash moves by the open and the commission. Its slippage never reaches cash and is left out."),
        say("StockBench values at the open and ktdfin at the close. StockBench's Sortino is daily, not yearly."),
    ]

    def within(table: pd.DataFrame) -> pd.DataFrame:
        return table[scope.includes(table["time"].to_numpy())].reset_index(drop=True)

    backtest = Backtest(
        run.name,
        run.name,
        market,
        start,
        end,
        cash[early[-1]] if len(early) else capital,
        within(trades),
        opening={symbol: size for symbol, size in held.loc[early[-1]].items() if size} if len(early) else {},
        adjustments=within(pd.concat([income, splits]).sort_values("time", kind="stable") if len(splits) else income),
        ex_dates=False,
        valuations=within(stated),
        passages=partial(_passages, run, scope._replace(start=start, end=end)),
        source_metrics=published
        | _passive(own if market and own and set(opens) <= set(own.symbols) else None, start, end),
        remarks=tuple(notes),
        seen_in_full=run.calls is not None,
        fills_at_open=True,
        valued_at="open",
    )
    return with_notes(backtest, *basis_notes)


def _positions(moves: pd.DataFrame, times: np.ndarray, symbols: pd.Index) -> pd.DataFrame:
    """The shares of each symbol after each of these times."""
    moved = moves.pivot_table("quantity", "time", "symbol", "sum").reindex(columns=symbols).fillna(0)
    return moved.cumsum().reindex(index=times, method="ffill").fillna(0).round(8)


def _at_traded_prices(trades: pd.DataFrame, market: Market | None) -> tuple[pd.DataFrame, list[Caveat]]:
    """The run's bars may be adjusted for splits that the market's still show."""
    if market is None or trades.empty:
        return trades, []
    daily = market.daily
    basis = price_basis(trades["price"].to_numpy(), locate(trades, daily), daily)
    if basis.name != "splits":
        return trades, []
    restated = trades.assign(price=trades["price"] / basis.scale, quantity=trades["quantity"] * basis.scale)
    return restated, [RESTATED_FOR_SPLITS]


def _splits(trades: pd.DataFrame, market: Market | None, end: np.datetime64) -> pd.DataFrame:
    """The shares that the market's splits add, as adjustments. A run that ignored one then departs from its books."""
    rows: list[dict[str, object]] = []
    if market is None:
        return adjustment_table(rows)
    daily = market.daily
    for symbol, own in trades[trades["symbol"].isin(daily.symbols)].groupby("symbol"):
        ratios = declared_split(daily.ex_ratio[:, daily.columns[str(symbol)]], daily.rules)
        added_so_far = 0.0
        for day in np.flatnonzero((ratios != 1) & (daily.times <= end)):
            held = own["quantity"][own["time"] < daily.times[day]].sum() + added_so_far
            added = held * (ratios[day] - 1)
            if held == round(held) and abs(added - round(added)) < _FACTOR_ROUNDING * abs(added):
                added = round(added)
            if added:
                rows.append({"time": daily.times[day], "symbol": symbol, "quantity": added, "kind": SPLITS})
                added_so_far += added
    return adjustment_table(rows)


def _trades(run: RunFiles) -> pd.DataFrame:
    records = []
    rows = []
    path = run.detailed_file(_DETAILED)
    if run.stamped:
        path = run.stamped / _TRADES
        table = read_parquet(path).rename(columns={"ts": "timestamp"})
        records = [
            (f"{label(path, path.parent)} row {at}", each) for at, each in enumerate(table.to_dict("records"), 1)
        ]
    elif path:
        records = [(f"{label(path, path.parent)} line {line}", each) for line, each in json_lines(path)]
    for where, record in records:
        with expecting(where, "a StockBench trade"):
            size = abs(number(record["qty"])) * _SIGNS[record["side"].lower()]
            price = number(record.get("open_price") or record["exec_ref_price"])
            fee = abs(size) * price * number(record["commission_bps"]) / 1e4
            rows.append(
                (moment(record["timestamp"]), canonical_symbol(record["symbol"]), size, price, fee, "open", where)
            )
    fills = fill_table(pd.DataFrame(rows, columns=fill_table().columns))
    return fills[fills["quantity"] != 0].sort_values("time", kind="stable")


def _capital(run: RunFiles, scope: Scope) -> tuple[float, list[Text]]:
    path = run.detailed_file("detailed_trading_summary.json")
    if path:
        with expecting(path, "a StockBench summary"):
            return number(read_json(path)["initial_cash"]), scope.own_capital()
    path = run.detailed_file(_DETAILED)
    if path:
        for line, record in json_lines(path):
            with expecting(f"{path} line {line}", "a StockBench trade"):
                return number(record["cash_before"]), scope.own_capital()
    if scope.cash is not None:
        return scope.cash, []
    implied = _capital_from_commissions(run) if run.stamped else 0
    if implied:
        return implied, [say("The capital, {cash:,.0f}, is worked out from the first commissions.", cash=implied)]
    return _USUAL_CASH, [
        say("The capital is not stated, so StockBench's usual 100,000 is assumed. Pass --cash otherwise.")
    ]


def _capital_from_commissions(run: RunFiles) -> int:
    """The first day's NAV falls short of 1 by that day's commissions alone. 0 where that tells nothing."""
    trades = _trades(run)
    if trades.empty:
        return 0
    nav = _valuations(run._replace(detailed=None), 1.0)
    day = trades["time"].iloc[0]
    lost = 1 - nav.loc[nav["time"] == day, "equity"].sum()
    return round(trades.loc[trades["time"] == day, "fee"].sum() / lost) if 1e-12 < lost < 0.01 else 0


def _valuations(run: RunFiles, capital: float) -> pd.DataFrame:
    """Equity from the NAV and cash from the snapshots, whose own equity is that of the next day's open."""
    rows: dict[np.datetime64, dict[str, object]] = {}
    path = run.detailed_file(_SNAPSHOTS)
    if path:
        for line, record in json_lines(path):
            with expecting(f"{path} line {line}", "a StockBench snapshot"):
                rows[moment(record["date"])] = {
                    "cash": number(record["cash"]),
                    "where": f"{label(path, path.parent)} line {line}",
                }
    if run.stamped:
        path = run.stamped / _NAV
        table = read_parquet(path)
        with expecting(path, "a StockBench NAV"):
            for row, (date, nav) in enumerate(zip(table.get("date", table.index), table["nav"], strict=True), 1):
                given = {"equity": number(nav) * capital, "where": f"{label(path, path.parent)} row {row}"}
                rows[moment(date)] = rows.get(moment(date), {}) | given
    frame = pd.DataFrame(
        [{"time": time, **row} for time, row in sorted(rows.items())], columns=["time", "equity", "cash", "where"]
    )
    return frame.astype({"time": "datetime64[s]", "equity": float, "cash": float})


def _opens(market: Market | None, times: np.ndarray, symbols: Sequence[str]) -> pd.DataFrame:
    known = pd.DataFrame(market.daily.open, market.daily.times, market.symbols) if market else pd.DataFrame()
    return known.reindex(index=times, columns=list(symbols)).astype(float)


def _dividends(
    run: RunFiles, held: pd.DataFrame, stated: pd.DataFrame, cash: pd.Series, invested: pd.Series, capital: float
) -> tuple[pd.DataFrame, list[Text]]:
    """Dividends as adjustments. `cash` is what the trades alone would leave."""
    kind = category("dividends")
    notes: list[Text] = []
    declared = dividends(run.storage, held.columns)
    if declared is not None:
        due = declared[declared["time"].isin(held.index)]
        overnight = held.shift(fill_value=0)
        paid = [overnight.at[time, symbol] * amount for time, symbol, amount in due.itertuples(index=False)]
        income = due.assign(cash=paid, where=due["symbol"] + ".dividends.json")
    else:
        extra = (stated["cash"].fillna(stated["equity"] - invested) - cash).dropna()
        steps = extra.diff().fillna(extra)
        largest = _LARGEST_DIVIDEND * capital
        # Once the NAV has parted from the holdings, as after an ignored split, its steps are moves of their prices.
        has_parted = steps.where(steps.abs() > largest, 0).cumsum().abs() > largest
        is_cash = stated["cash"].reindex(steps.index).notna() | ~has_parted
        income = steps[steps.between(0.005, largest) & is_cash].rename_axis("time").reset_index(name="cash")
        notes.append(say("The run's dividend files are not at hand, so small rises in cash are taken to be dividends."))
    return adjustment_table(income[income["cash"] != 0].assign(kind=kind)), notes


def _passive(market: Market | None, start: np.datetime64, end: np.datetime64) -> dict[str, float | None]:
    """StockBench's baseline: equal parts of its universe, from the first open to the last."""
    rows = market.periods(start, end) if market else range(0)
    if market is None or not rows:
        return {}
    growth = pd.Series(market.open[rows[-1]] / market.open[rows[0]]).mean()
    return {"benchmark_return": float(growth - 1) if np.isfinite(growth) else None}


def _passages(run: RunFiles, scope: Scope) -> Iterator[Passage]:
    for path in sorted(run.calls.glob("????-??-??/[!.]*.json")) if run.calls else ():
        with expecting(path, "a StockBench model call"):
            time = moment(path.parent.name)
            # The closing summary is filed with the calls, but is written after the last decision.
            if not (path.name.startswith(("analysis", "decision")) and scope.includes(np.array([time]))[0]):
                continue
            record = read_json(path)
            name = label(path, path.parent.parent)
            for key in ("system_prompt", "user_prompt"):
                text = message_text(record["input"].get(key))
                if text:
                    yield Passage(time, "seen", text, f"{name} input.{key}")
            output = record.get("output") or {}
            reply = output.get("raw_response") or output.get("parsed_response")
            if isinstance(reply, dict) and reply.get("choices"):
                reply = reply["choices"][0]["message"].get("content")
            yield Passage(time, "said", message_text(reply), f"{name} output")
