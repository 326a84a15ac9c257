"""What a row of a statement does, from the word in its side or business column."""

import re
import unicodedata
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.errors import DataError
from ktdfin.tables import Table, shown


class RowAction(IntEnum):
    BLANK = 0
    UNKNOWN = 1
    BUY = 2
    SELL = 3
    LONG = 4
    SHORT = 5
    CANCELLED = 6
    IDLE = 7
    BALANCE = 8
    OPENING = 9
    DIVIDEND = 10
    BONUS = 11
    CHARGE = 12
    INTEREST = 13
    DEPOSIT = 14
    WITHDRAWAL = 15
    TRANSFER = 16
    SHARES_IN = 17
    SHARES_OUT = 18
    REPO = 19


TRADES = (RowAction.BUY, RowAction.SELL, RowAction.SHORT)
TRANSFERS = (RowAction.DEPOSIT, RowAction.WITHDRAWAL, RowAction.TRANSFER, RowAction.REPO)
MOVES_SHARES = (*TRADES, RowAction.BONUS, RowAction.SHARES_IN, RowAction.SHARES_OUT)

# The first that fits decides: 股息红利税补缴 is no dividend, and 买入撤单 no purchase.
_WORDS = {
    RowAction.CANCELLED: r"撤[单买卖]|废单|cancel|reject",
    RowAction.IDLE: r"^(hold|none|no ?trade|no ?action|wait|skip|持有|观望|不操作)$|配号|指定交易|撤销指定|登记指定",
    RowAction.BALANCE: r"^balance$",
    RowAction.OPENING: r"^opening$|期初持仓",
    RowAction.REPO: r"回购|购回|拆出|\brepo\b",
    RowAction.TRANSFER: r"^(cash |wire )?transfer$|^journal$|银证转[账帐]$",
    RowAction.CHARGE: r"税|\btax|withholding|^(\w+ )?fees?$|费$|(融资|融券|偿还).*利息|margin interest",
    RowAction.BONUS: r"红股|送股|转增|拆股|split|bonus|stock dividend",
    RowAction.DIVIDEND: r"股息|红利|分红|派息|dividend|\bdiv\b",
    RowAction.INTEREST: r"利息|结息|interest",
    RowAction.DEPOSIT: r"银行?转证|银行转[存入]|银证转入|资金[转存]入|入金|deposit",
    RowAction.WITHDRAWAL: r"证券?转银|银行转[取出]|银证转出|资金[转取]出|出金|withdraw",
    RowAction.SHARES_IN: r"(托管|股份|证券|担保[品物])[转划]入|转托管?入|新股入[账帐]|transfer in",
    RowAction.SHARES_OUT: r"(托管|股份|证券|担保[品物])[转划]出|转托管?出|transfer out",
    RowAction.BUY: r"平空|买|買|[加建增补]仓|增持|开多|\bbuy|bought|cover|purchase|close short|open long"
    r"|exit short|short exit|entry long|long entry|enter long"
    r"|^(b|bot|bto|btc)$",
    RowAction.SHORT: r"融券卖出|卖空|卖开|开空|做空|^空头?$|short|sell to open|^(ss|sto)$",
    RowAction.SELL: r"卖|賣|[减清]仓|减持|平多|\bsell|sold|\bsale|close long|exit long|long exit|^(s|sld|stc)$",
    RowAction.LONG: r"^(long|多头?|做多)$",
}
_SIGNS = {"1": RowAction.BUY, "+1": RowAction.BUY, "-1": RowAction.SELL, "0": RowAction.IDLE}
UNFILLED = re.compile(
    r"撤|废单|拒|未成|未报|待报|已报|失败|cancel|reject|expire|pending|fail|unfilled|invalid|^(open|new|active|submitted)$"
)
_FILLED = re.compile(r"成|fill|execut|complet|done|success|traded|settled|changed|^(ok|true|)$")
_POSITIONS = (RowAction.LONG, RowAction.SHORT)
CLOSING = re.compile(r"close|exit|平仓?")
_FLAGGED = {
    "short": (RowAction.SHORT, RowAction.LONG),
    "long": (RowAction.LONG, RowAction.SHORT),
    "buy": (RowAction.BUY, RowAction.SELL),
    "sell": (RowAction.SELL, RowAction.BUY),
}
_FLAG = re.compile(rf"^(?:is|was|go)?[ _]?({'|'.join(_FLAGGED)})(?:ed)?[ _]?(?:flag|position|trade|sale)?\??$")
_YES = ("true", "t", "yes", "y", "1", "是")
_NO = ("false", "f", "no", "n", "0", "否", "")
_PARTLY = re.compile(r"(?<!全)部[成撤分]|partial")


def actions(sheet: Sheet) -> np.ndarray:
    """Each row's `RowAction`. The business column speaks first, since a statement files dividends under 卖出 too."""
    table = sheet.table
    found = np.full(len(table), RowAction.BLANK, np.int8)
    closed = np.zeros(len(table), bool)
    for role in filter(table.has, ("business", "side")):
        codes, words = table.categories(role)
        words = [sheet.layout.plain_side(word) for word in words]
        # Beside 0 or 2, some programs mean a purchase by 1 and others a sale.
        signs = _SIGNS if "-1" in words or {"0", "2"}.isdisjoint(words) else {}
        signs = flag_sides(table.header(role), words) or signs
        these = np.array([signs.get(word) or action_of(word) for word in words], np.int8)[codes]
        # `type` may as well say "market" or "stock".
        if role == "side" or (these > RowAction.UNKNOWN).any():
            # Beside a buy or a sell, long and short only name the position.
            named = np.isin(found, _POSITIONS) & (
                (these == RowAction.BUY) | ((these == RowAction.SELL) & (found == RowAction.LONG))
            )
            found = np.where(named, these, np.where(found > RowAction.UNKNOWN, found, np.maximum(found, these)))
        elif table.has("side") and (closing := [word for word in words if CLOSING.fullmatch(word.casefold())]):
            closed = np.isin(codes, [words.index(word) for word in closing])
        else:
            table.set_aside(role)
    unclear = closed & np.isin(found, _POSITIONS)
    if unclear.any():
        raise DataError(
            f"{table.where(int(np.argmax(unclear)))} closes a position, and its side may be the position's or the "
            "trade's. Write buy or sell as the side."
        )
    return found


def flag_sides(header: str, words: Iterable[str]) -> dict[str, RowAction]:
    """The side that each word stands for, in a column of yes and no under a header such as is_short."""
    flag = _FLAG.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())
    if not flag or not all(word.casefold() in _YES + _NO for word in words):
        return {}
    yes, no = _FLAGGED[flag[1]]
    return {word: yes if word.casefold() in _YES else no for word in words}


def unfilled(table: Table, counts_fills: bool) -> np.ndarray:
    """Orders that did not trade. A column that `counts_fills` already says so, and keeps the part that was filled."""
    if not table.has("status") or counts_fills:
        return np.zeros(len(table), bool)
    codes, words = table.categories("status")
    for at, word in enumerate(words):
        if _PARTLY.search(word.casefold()):
            raise DataError(
                f"{table.where(int(np.argmax(codes == at)))}: the order is {shown(word)}, and no column says how much "
                f"was filled. Name it with `--columns filled=HEADER`."
            )
        if len(words) > 1 and not UNFILLED.search(word.casefold()) and not _FILLED.search(word.casefold()):
            raise DataError(
                f"{table.where(int(np.argmax(codes == at)))}: the status {shown(word)} does not say whether the order "
                f"was filled. Write filled or cancelled, or pass `--ignore {table.header('status')}` if "
                "every row is a trade."
            )
    return np.array([bool(UNFILLED.search(word.casefold())) for word in words], bool)[codes]


def action_of(word: str) -> RowAction:
    plain = re.sub(r"^\w+\.(?=[a-z])", "", unicodedata.normalize("NFKC", word).casefold()).replace("_", " ")
    if not plain.strip("- "):
        return RowAction.BLANK
    return next((action for action, pattern in _WORDS.items() if re.search(pattern, plain)), RowAction.UNKNOWN)
