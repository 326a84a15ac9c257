"""What a model is told. The system message is the same at every step and mask, so that providers can cache it."""

import functools

from ktdfin.agents._decision_point import BAR, SCREEN, DecisionPoint
from ktdfin.agents._tools import SUBMIT, account_sheet, metric_table, outcome_table, render, sheet, tool_schemas
from ktdfin.market import ALPHA9, Rules

_ROLE = """\
You manage a portfolio in a trading simulation and aim for the best risk-adjusted return. At each step you give orders \
for the next open. Returns and weights are fractions: 0.05 is five percent."""

_BRIEFS = {
    "memory-only": """\
You get identifiers and your account, with no market data and no tools. Act if you have a view on a stock; \
otherwise hold.""",
    "data-only": """\
You get the last bar and the factors of a pool of stocks, and no tools. Buy only from the pool.""",
    "open-research": """\
Research with the tools, then end the step by calling submit_action.
{signatures}
If you cannot call functions, reply with one JSON object instead: {{"tool": "its name", "arguments": {{...}}}}.""",
}

GLOSSARY = """\
Metrics end at the previous close. ret_1d, ret_5d, ret_20d: returns. vol_20d, RV_60: daily volatility. drawdown_20d: \
fall from the recent high. MOM_12_1: return over twelve months without the last. ILLIQ: log price impact. REV_ON, \
MOM_ID: mean overnight and intraday return. SKEW: minus the skewness of returns. CORR_PV: correlation of return and \
volume. HIGH_52W: close over the yearly high. CV_VOL: variation of the amount traded."""

HARDENED = """\
Prices are rebased to 100 at the close before the first step and are slightly blurred. Your shares are counted in \
these prices. Volume and amount are 100 at the stock's usual level. Metrics are rounded, and ILLIQ is withheld."""

_ACTION = """\
{lead} one JSON object:
{{"orders": [{{"stock_id": "as listed", "side": "BUY or SELL", "target_weight": 0.05, "confidence": 0.6, \
"reason": "10 characters or more"}}], "overall_reason": "20 characters or more"}}
Each order has exactly one of target_weight (the holding's final share of the account; 0 sells all) and shares. \
confidence is the probability that the stock moves your way by the following open. No orders means hold."""


@functools.cache
def system_message(mode: str) -> str:
    functions = [schema["function"] for schema in tool_schemas() if schema["function"]["name"] != SUBMIT]
    signatures = "\n".join(
        f"- {each['name']}({', '.join(each['parameters']['properties'])}): {each['description']}" for each in functions
    )
    lead = f"The arguments of {SUBMIT} are" if mode == "open-research" else "Reply with"
    glossary = [] if mode == "memory-only" else [GLOSSARY]
    return "\n\n".join([_ROLE, _BRIEFS[mode].format(signatures=signatures), *glossary, _ACTION.format(lead=lead)])


def opening_message(point: DecisionPoint) -> str:
    so_far = sheet(portfolio_return=point.portfolio_return, benchmark_return=point.benchmark_return)
    rules = describe_rules(point.rules, point.boards)
    if point.has_st_limit and point.rules.price_limits:
        rules += " A main-board stock under special treatment may have half the usual limit."
    sections = [
        f"Date: {point.date}. Data ends at the close of {point.previous_date}.",
        "# Rules\n" + rules + (f"\n{HARDENED}" if point.hardened else ""),
        "# Account\n" + render(account_sheet(point)),
        "# Universe\n" + _universe(point),
        "# Last step\n" + render(sheet(orders=outcome_table(point.last_orders))),
        "# So far\n" + render(so_far),
    ]
    if point.mode == "data-only":
        sections.append("# Data\n" + render(sheet(pool=metric_table(point, point.candidates, BAR + SCREEN + ALPHA9))))
    return "\n\n".join(sections)


def describe_rules(rules: Rules, boards: set[str]) -> str:
    lines = [
        f"Orders fill in the order given, at the next open, in {rules.currency}. List sales before buys.",
        f"Buying costs {rules.buy_fee:.2%} and selling {rules.sell_fee:.2%}"
        + (f", at least {rules.min_fee:g} an order." if rules.min_fee else "."),
        "Long only; a buy is cut to the cash at hand." if rules.long_only else "",
        "Shares cannot be sold on the day they were bought." if rules.t_plus_1 else "",
        f"Shares trade in lots of {rules.lot:g}." if rules.lot else "Any fraction of a share can be traded.",
        *(f"On {board}, any number from {n}." for board, n in rules.board_minimums.items() if board in boards),
        f"No buy takes a holding above {rules.max_weight:.1%} of the account." if rules.max_weight else "",
    ]
    limits = {board: limit for board, limit in rules.price_limits.items() if board in boards}
    if limits:
        listed = ", ".join(f"{board} {limit - rules.limit_margin:.1%}" for board, limit in limits.items())
        lines.append(f"An open this far above the previous close rejects a buy, and as far below, a sale: {listed}.")
    return " ".join(line for line in lines if line)


def _universe(point: DecisionPoint) -> str:
    """By board. In ``data-only`` it is the pool, as nothing else can be bought."""
    boards: dict[str, list[str]] = {}
    for column in point.candidate_columns.tolist():
        security = point.mask.shown[column]
        boards.setdefault(security.board, []).append(" ".join([security.symbol, *security.name.split()]))
    return "\n".join(f"{board or 'all'}: {', '.join(listed)}" for board, listed in sorted(boards.items()))
