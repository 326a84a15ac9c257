"""The indices that have a usual name."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Index:
    """`key` names it in a command, and `code` is its symbol at Sina.

    `members_from` is the day from which index-constitution has its members, and is empty if that lacks the index.
    Before that day the package lists too few of them, or for the CSI500 those of 2021.
    """

    key: str
    name: str
    code: str
    spellings: str
    members_from: str = ""


INDICES = {
    index.key: index
    for index in (
        Index("csi300", "CSI300", "sh000300", "csi300|hs300|沪深300|000300|399300", "2005-04-08"),
        Index("csi500", "CSI500", "sh000905", "csi500|zz500|中证500|sh000905|000905sh|399905", "2021-06-15"),
        Index("sse50", "SSE50", "sh000016", "sse50|sz50|上证50|sh000016|000016sh"),
        Index("csi1000", "CSI1000", "sh000852", "csi1000|zz1000|中证1000|sh000852|000852sh"),
        Index("sse", "SSE Composite", "sh000001", "上证指数|上证综指|sh000001|000001sh"),
        Index("sp500", "S&P 500", ".INX", "sp500|gspc|^inx$|^spx$", "2010-01-01"),
        Index("nasdaq100", "NASDAQ-100", ".NDX", "nasdaq100|^ndx$", "2006-01-01"),
        Index("dow30", "Dow Jones Industrial Average", ".DJI", "dow30|djia|^dji$", "1991-06-01"),
    )
}


def index_named(text: str) -> Index | None:
    """The index that a symbol, or the name of a file or folder, refers to."""
    plain = re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", text.casefold())
    return next((index for index in INDICES.values() if re.search(rf"(?:{index.spellings})(?!\d)", plain)), None)


def is_index(symbol: str) -> bool:
    """Whether a canonical symbol is an index and not a security. No stock has the code 000300."""
    return symbol.startswith(("SH000", "SZ399", "SZ000300", "^", "."))
