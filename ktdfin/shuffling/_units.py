"""What a company's figure is measured in, which decides how a twin rescales it."""

import re
from typing import Literal

Unit = Literal["ratio", "per share", "shares", "money"]

_SMALLEST_SIZE = 1e5  # No ratio or figure per share is this large.
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+")
_RATIO = re.compile(
    r"\b(ratio|margins?|growth|yield|rate|turn(over)?|coverage|return|to|yoy|qoq|chg|pct|percent|days|cycle|beta"
    r"|multiplier|payout|ro[aei]c?|pe|peg|pb|p [ebs]|(price|ev) (book|sales|earnings|ebit(da)?))\b"
    r"|^ps\b|率|同比|环比|[乘倍]数"
)
_PER_SHARE = re.compile(
    r"\b(per (\w+ )?share|[bde]ps|(o?c|fcf|bv)f?ps|retainedps|\w+ ps|price|close|(52|fifty two) week)\b|每股"
    r"|\b(basic|diluted) ((dis)?continuous operations|extraordinary|accounting change)$"
)
_SHARES = re.compile(r"\bshares\b|\bshare (issued|count|number)\b|\b(total|float|free) share\b|股本|股数")
_PAID_FOR_SHARES = re.compile(r"issuance|purchase")
# A small figure is an amount, in millions perhaps, only if its whole name is one. "debt equity" is a ratio.
_MONEY = re.compile(
    r"((total|net|gross|operating|free|current|long term|(stock|share)holders|market|enterprise|book|circ) )*"
    r"(revenues?|sales|income|profit|earnings|assets?|liabilities|equity|debt|cash( flow)?|fcf|ebit(da)?|capex"
    r"|expenses?|cap|mv|value)( ttm)?|\w*(收入|利润|资产|负债|权益|现金流量?|市值)(合计|总计|总额|净额)?"
)


def unit_of(name: str, value: float) -> Unit | None:
    """The unit that a figure's name and size show, or None.

    Examples
    --------
    >>> unit_of("DilutedEPS", 6.1), unit_of("eps_growth", 0.1), unit_of("BasicAverageShares", 2e9)
    ('per share', 'ratio', 'shares')
    >>> unit_of("gross_margin", 0.45), unit_of("gross_margin", 4.5e9)  # Tushare's is the gross profit.
    ('ratio', 'money')
    >>> unit_of("Price/Book", 9.0), unit_of("debt_equity", 0.6), unit_of("Total debt", 640.0)
    ('ratio', None, 'money')
    """
    words = _WORD_BREAK.sub(" ", name).lower().strip()
    is_large = abs(value) >= _SMALLEST_SIZE
    if not is_large and _RATIO.search(words):
        return "ratio"
    if not is_large and _PER_SHARE.search(words):
        return "per share"
    if _SHARES.search(words) and not _PAID_FOR_SHARES.search(words):
        return "shares"
    return "money" if is_large or _MONEY.fullmatch(words) else None
