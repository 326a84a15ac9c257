"""The six read-only tools, and the sheets in which a model reads their results.

A sheet has short lines and comma-separated tables, which cost fewer tokens than JSON. A tool is its arguments' schema,
with the description that a model reads as its docstring.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ktdfin.agents._action import MOST_ORDERS, DraftOrder, Submission, validated
from ktdfin.agents._decision_point import LONGEST_LOOKBACK, METRICS, SCREEN, DecisionPoint, Holding
from ktdfin.errors import UsageError
from ktdfin.exchange import Outcome
from ktdfin.market import ALPHA9

# A value is text, a number, or a table given as columns.
Sheet = dict[str, Any]

_PRICES = {"open", "high", "low", "close", "prev_close", "price", "limit_up", "limit_down"}
_DECIMALS = {
    **dict.fromkeys(["volume", "amount"], 0),
    **dict.fromkeys(["cash", "equity", "fee", "ILLIQ", "SKEW", "CORR_PV", "CV_VOL"], 2),
    **dict.fromkeys(["MOM_12_1", "HIGH_52W"], 3),
    **dict.fromkeys(["REV_ON", "MOM_ID"], 5),
    **dict.fromkeys(["shares", "locked"], 8),
}

SUBMIT = "submit_action"
_SECTORS_SHOWN = 5  # at each end

if TYPE_CHECKING:
    Metric = str
else:
    Metric = Literal[METRICS]


def sheet(**entries: Any) -> Sheet:
    """Round each number as it will be shown, so that whoever reads the sheet knows no more than the text tells."""
    return {name: _rounded(name, value) for name, value in entries.items()}


def render(entries: Mapping[str, Any]) -> str:
    lines = []
    for name, value in entries.items():
        if not isinstance(value, Mapping):
            lines.append(f"{name}: {_cell(value) or 'unknown'}")
        elif rows := [",".join(map(_cell, row)) for row in zip(*value.values(), strict=True)]:
            lines += [f"{name}:", ",".join(value), *rows]
        else:
            lines.append(f"{name}: none")
    return "\n".join(lines)


def _rounded(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {column: _rounded(column, cells) for column, cells in value.items()}
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str):
        return _rounded_column(name, value)
    return _rounded_column(name, [value])[0]


def _rounded_column(name: str, cells: Sequence[Any]) -> list[Any]:
    price = name in _PRICES
    decimals = _DECIMALS.get(name, 4)
    rounded = list(cells)
    for at, cell in enumerate(cells):
        if not isinstance(cell, float):
            continue
        if math.isfinite(cell):
            rounded[at] = float(f"{cell:.6g}") if price else round(float(cell), decimals) + 0.0
        else:
            rounded[at] = None
    return rounded


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return " ".join(value.replace(",", " ").split())
    if value is None:
        return ""
    text = repr(value).removesuffix(".0")
    return np.format_float_positional(value, trim="-") if "e" in text else text


class ToolError(UsageError):
    """A call that cannot be answered, in words that repeat nothing of it."""


class Tool(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    def answer(self, point: DecisionPoint) -> Sheet:
        raise NotImplementedError


class MarketContext(Tool):
    """The benchmark's recent moves, breadth, and the strongest and weakest sectors."""

    def answer(self, point: DecisionPoint) -> Sheet:
        day, week, month = (point.metric(name) for name in ("ret_1d", "ret_5d", "ret_20d"))
        groups: dict[str, list[float]] = {}
        for column, move in zip(point.member_columns.tolist(), week.tolist(), strict=True):
            sector = point.mask.sector(column)
            if sector and np.isfinite(move):
                groups.setdefault(sector, []).append(move)
        tone = sorted(((sum(moves) / len(moves), sector) for sector, moves in groups.items()), key=lambda row: -row[0])
        del tone[_SECTORS_SHOWN:-_SECTORS_SHOWN]
        return sheet(
            as_of=point.date,
            data_through=point.previous_date,
            benchmark=point.mask.benchmark,
            **{f"benchmark_ret_{days}d": point.benchmark_move(days) for days in (1, 5, 20, 60)},
            universe_size=len(point.universe),
            share_up_1d=_share_up(day),
            share_up_20d=_share_up(month),
            sector_tone={"sector": [sector for _, sector in tone], "ret_5d": [move for move, _ in tone]},
        )


class Screen(Tool):
    """Rank the universe by one metric, highest first."""

    sort_by: Metric = "ret_20d"
    top_k: int = Field(20, ge=1, le=100)
    ascending: bool = False

    def answer(self, point: DecisionPoint) -> Sheet:
        if _withheld(point, self.sort_by):
            raise UsageError("That metric is withheld in this simulation. Sort by another.")
        values = point.metric(self.sort_by)
        best = np.argsort(values if self.ascending else -values, kind="stable")[: self.top_k]
        chosen = [point.universe[at] for at in best if np.isfinite(values[at])]
        return sheet(candidates=metric_table(point, chosen, ["prev_close", *SCREEN, self.sort_by]))


class Snapshot(Tool):
    """One stock's recent bars, adjusted to the previous close, with its factors and price limits."""

    stock_id: str
    lookback: int = Field(20, ge=1, le=LONGEST_LOOKBACK)

    def answer(self, point: DecisionPoint) -> Sheet:
        security = point.describe(self.stock_id)
        columns = point.columns([self.stock_id])
        dates, bars = point.bars(columns, self.lookback)
        traded = np.isfinite(bars["close"][:, 0])
        limits = point.limit_prices(columns[0])
        about = {"stock_id": security.symbol, "name": security.name, "industry": security.industry}
        return sheet(
            **{name: text for name, text in (about | {"board": security.board}).items() if text},
            prev_close=point.metric("prev_close", [self.stock_id])[0],
            **({"limit_down": limits[0], "limit_up": limits[1]} if limits else {}),
            factors={name: point.metric(name, [self.stock_id]) for name in point.episode.factors},
            bars={"date": np.array(dates)[traded]} | {name: values[traded, 0] for name, values in bars.items()},
        )


class Compare(Tool):
    """Several stocks' metrics side by side."""

    stock_ids: list[str] = Field(min_length=1, max_length=100)
    dims: list[Metric] | None = None

    def answer(self, point: DecisionPoint) -> Sheet:
        return sheet(comparison=metric_table(point, self.stock_ids, self.dims or METRICS))


class Portfolio(Tool):
    """Cash, holdings, and the shares that cannot be sold yet."""

    def answer(self, point: DecisionPoint) -> Sheet:
        return account_sheet(point)


class RiskCheck(Tool):
    """Try orders at the previous close: which would be rejected or cut, and the weights they would leave."""

    draft_orders: list[DraftOrder] = Field(max_length=MOST_ORDERS)

    def answer(self, point: DecisionPoint) -> Sheet:
        outcomes, weights, cash = point.rehearse([draft.order() for draft in self.draft_orders])
        return sheet(
            violations=outcome_table([outcome for outcome in outcomes if outcome.note]),
            projected={"stock_id": list(weights), "weight": list(weights.values())},
            projected_cash_share=cash,
        )


TOOLS: dict[str, type[Tool]] = {
    "get_market_context": MarketContext,
    "screen_candidates": Screen,
    "get_stock_snapshot": Snapshot,
    "compare_candidates": Compare,
    "portfolio_state": Portfolio,
    "risk_check": RiskCheck,
}


def call_tool(point: DecisionPoint, name: str, arguments: dict[str, Any] | None) -> Sheet:
    if name not in TOOLS:
        raise ToolError(f"There is no such tool. Use {', '.join(TOOLS)} or {SUBMIT}.")
    if arguments is None:
        raise ToolError("The arguments are not a JSON object.")
    try:
        point.require_mode("open-research")
        return validated(TOOLS[name], arguments).answer(point)
    except UsageError as error:
        raise ToolError(str(error)) from None


@functools.cache
def tool_schemas() -> list[dict[str, Any]]:
    """The six tools and `submit_action`, in OpenAI's layout."""
    forms: dict[str, type[BaseModel]] = {**TOOLS, SUBMIT: Submission}
    return [function_schema(name, form) for name, form in forms.items()]


def function_schema(name: str, form: type[BaseModel]) -> dict[str, Any]:
    schema = form.model_json_schema()
    parameters = _plain(schema, schema.pop("$defs", {}))
    description = parameters.pop("description")
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _plain(schema: Any, definitions: dict[str, Any]) -> Any:
    """Without references, titles, nulls and size caps: they cost tokens, and some providers refuse them."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    merged = schema.get("anyOf", [{}])[0] | schema
    skipped = ("title", "anyOf", "maxItems", "maxLength", "exclusiveMinimum")
    kept = {key: value for key, value in merged.items() if key not in skipped and value is not None}
    return {key: _plain(value, definitions) for key, value in kept.items() if value != 1e15}


def metric_table(point: DecisionPoint, stock_ids: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    labels = point.episode.labels[point.columns(stock_ids)]
    return {"stock_id": labels} | {name: point.metric(name, stock_ids) for name in names if not _withheld(point, name)}


def account_sheet(point: DecisionPoint) -> Sheet:
    fields = Holding._fields if point.has_data else ("shares", "weight", "locked")
    columns = {field: [getattr(holding, field) for holding in point.holdings.values()] for field in fields}
    return sheet(cash=point.cash, equity=point.equity, holdings={"stock_id": list(point.holdings)} | columns)


def outcome_table(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "stock_id": [outcome.stock_id for outcome in outcomes],
        "side": [outcome.side for outcome in outcomes],
        "shares": [abs(outcome.quantity) for outcome in outcomes],
        "price": [outcome.price for outcome in outcomes],
        "fee": [outcome.fee for outcome in outcomes],
        "note": [outcome.note for outcome in outcomes],
    }


def _withheld(point: DecisionPoint, name: str) -> bool:
    return name in ALPHA9 and name not in point.episode.factors


def _share_up(moves: np.ndarray) -> float:
    known = moves[np.isfinite(moves)]
    return float((known > 1e-12).mean()) if len(known) else np.nan
