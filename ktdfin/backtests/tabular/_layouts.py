"""The tables that known programs and brokers write. The first layout that fits a table is its layout.

The comment above each says where the table comes from. docs/layouts.md says what each was checked against.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from ktdfin.wording import Text, say

_CHINESE_BROKER = say("a Chinese broker")


@dataclass(frozen=True)
class Layout:
    """The headers and conventions of one program's table.

    Headers are written in lower case, without spaces or underscores. ``*`` stands for any text, and ``|`` separates
    alternatives, best first. A role that `columns` does not name is found by its usual spellings.

    Attributes
    ----------
    maker, kind
        Who writes the table, and what it holds.
    signature
        The headers that identify it, all of which must be there.
    only, wide
        It has no other headers than those; or its others are tickers.
    file
        A pattern that the file's name must contain too, where the headers are not enough.
    path
        The keys that lead to its rows within nested JSON.
    columns
        Each role's header.
    unused
        Headers that play no role, whatever they look like.
    sides
        The plain word for each of its codes of a side or a kind of row, by pattern.
    shape
        How its rows become trades, where they are not one trade each. `_reshape` has the functions.
    filled_down
        Roles whose blank cells repeat the row above.
    unheaded_after
        The header after which its rows hold cells that no header names.
    date_order
        The order of day and month in its dates.
    utc_midnight_is_a_day
        False if a time at midnight is a true moment, to be converted like any other.
    percentages
        Its returns are percentages, though nothing says so.
    in_money, adjusted_shares
        Its holdings are market values; or shares counted at adjusted prices.
    ex_dates
        False if the program knows nothing of dividends and splits, beyond the prices that it is given.
    partial_fills
        A row may be only a part of an order.
    omits_fees
        The program may have charged fees that the table leaves out.
    fees_are_rates
        The fees of its entries and exits are fractions of their worth.
    fill
        When it trades its weights, unless the user says otherwise.
    """

    maker: Text
    kind: Literal["trades", "holdings", "weights", "nav"]
    signature: str
    only: bool = False
    wide: bool = False
    file: str = ""
    path: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    unused: str = ""
    sides: Mapping[str, str] = field(default_factory=dict)
    shape: Literal["round trips", "legs", "sections", "daily lists", "sessions"] | None = None
    filled_down: tuple[str, ...] = ()
    unheaded_after: str = ""
    date_order: Literal["dmy", "mdy"] | None = None
    utc_midnight_is_a_day: bool = True
    percentages: bool = False
    in_money: bool = False
    adjusted_shares: bool = False
    ex_dates: bool = True
    partial_fills: bool = False
    omits_fees: bool = False
    fees_are_rates: bool = False
    fill: Literal["close"] | None = None

    def fits(self, headers: Sequence[str], name: str, is_wide: bool, path: str = "") -> bool:
        if self.path and path != self.path:
            return False
        if is_wide != self.wide or (self.only and len(headers) > len(self.signature.split())):
            return False
        has_headers = all(matching(wanted, headers) for wanted in self.signature.split())
        return has_headers and bool(re.search(self.file, name, re.IGNORECASE))

    def roles(self, headers: Sequence[str]) -> dict[str, list[str]]:
        """The roles that it names, with the headers of this table that play them."""
        found = {role: matching(wanted, headers) for role, wanted in self.columns.items()}
        return {role: spellings for role, spellings in found.items() if spellings}

    def unused_of(self, headers: Sequence[str]) -> list[str]:
        named = {header for spellings in self.roles(headers).values() for header in spellings[:1]}
        return [header for header in matching("|".join(self.unused.split()), headers) if header not in named]

    def plain_side(self, word: str) -> str:
        """The plain word for one of its codes. Any other word comes back as it is."""
        for patterns, plain in self.sides.items():
            if matching(patterns, [word]):
                return plain
        return word


# The conventions of a table that no known program wrote.
OWN_LAYOUT = Layout("", "trades", "")


def matching(patterns: str, headers: Iterable[str]) -> list[str]:
    """The headers that fit any of the ``|``-separated patterns, in the patterns' order."""
    keys = {header: re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", header).casefold()) for header in headers}
    wanted = filter(None, patterns.split("|"))
    return [header for pattern in wanted for header, key in keys.items() if fnmatchcase(key, pattern)]


LAYOUTS = (
    # 交易详情. Exports from 2018 have two more cells than headers.
    Layout(
        "JoinQuant",
        "trades",
        "标的 交易类型 下单类型",
        unused="品种 下单类型 委托价格 平仓盈亏 最后更新时间",
        unheaded_after="成交状态",
    ),
    # 每日持仓. The account's total stands without a header before the last column.
    Layout(
        "JoinQuant",
        "holdings",
        "盈亏占比 仓位占比",
        columns={"price": "收盘价/结算价", "value": "市值/价值"},
        unused="品种 可用数量 盈亏* 开仓均价 持仓均价* 保证金 当日盈亏 今手数 仓位占比",
        unheaded_after="盈亏占比",
    ),
    # 收益概述
    Layout(
        "JoinQuant",
        "nav",
        "策略收益",
        columns={"cumulative_return": "策略收益"},
        unused="基准收益 当日* 超额收益*",
        percentages=True,
    ),
    # RQAlpha's trades.csv. It writes `datetime` twice, and keeps the company's name under `symbol`.
    Layout(
        "RiceQuant",
        "trades",
        "lastquantity",
        columns={"date": "tradingdatetime", "filled": "lastquantity"},
        unused="positioneffect execid orderid",
    ),
    # stock_positions.csv
    Layout("RiceQuant", "holdings", "orderbookid quantity marketvalue lastprice", unused="avgprice"),
    # portfolio.csv
    Layout(
        "RiceQuant",
        "nav",
        "unitnetvalue staticunitnetvalue",
        columns={"previous_nav": "staticunitnetvalue", "units": "units"},
        unused="marketvalue totalvalue benchmark*",
    ),
    # The indicators of each order.
    Layout(
        "Qlib",
        "trades",
        "tradedir dealamount",
        unused="amount inneramount ffr pa baseprice basevolume",
        sides={"1": "buy", "0": "sell"},
    ),
    # `parse_position` lists a position once more on the day that it is sold, with the status -1.
    Layout(
        "Qlib",
        "holdings",
        "amount status price weight",
        columns={"side": "status", "held": "amount"},
        unused="count* weight",
        sides={"-1": "sell", "0|1": "hold"},
        adjusted_shares=True,
    ),
    # The report. `return` is before costs, and `value` leaves out the cash.
    Layout(
        "Qlib",
        "nav",
        "account return cost|bench|turnover",
        columns={"nav": "account", "return_cost": "cost"},
        unused="totalturnover turnover totalcost value cash bench",
    ),
    # `TradeData`, whose direction is the trade's and not the position's.
    Layout(
        "vn.py",
        "trades",
        "direction|方向 offset|开平 tradeid|成交号|vttradeid",
        unused="offset 开平 gatewayname 接口 orderid tradeid vtorderid vttradeid extra 成交号 委托号",
        sides={"*long|多": "buy", "*short|空": "sell"},
        ex_dates=False,
        omits_fees=True,
    ),
    # The daily results. `return` holds logarithms.
    Layout(
        "vn.py",
        "nav",
        "balance netpnl",
        columns={"nav": "balance", "nav_change": "netpnl"},
        unused="return closeprice* preclose* trade* start* end* turnover commission slippage *pnl highlevel dd* "
        "drawdown",
    ),
    # xtquant's `XtTrade` and `XtOrder`.
    Layout(
        "QMT",
        "trades",
        "stockcode ordertype tradedvolume tradedprice",
        columns={
            "date": "tradedtime|ordertime",
            "side": "ordertype",
            "filled": "tradedvolume",
            "price": "tradedprice",
            "value": "tradedamount",
        },
        unused="account* tradedid order* price* strategyname statusmsg direction offsetflag secuaccount",
        sides={"23": "buy", "24": "sell"},
        partial_fills=True,
    ),
    # The deals of `get_trade_detail_data`.
    Layout(
        "QMT",
        "trades",
        "mstrinstrumentid mnoffsetflag mnvolume",
        columns={
            "date": "mstrtradedate",
            "time": "mstrtradetime",
            "symbol": "mstrinstrumentid",
            "name": "mstrinstrumentname",
            "side": "mnoffsetflag",
            "filled": "mnvolume",
            "price": "mdprice",
            "value": "mdtradeamount",
            "fee": "mdcommission|mdcomssion",
        },
        unused="mstr* mn* md* me* mb*",
        sides={"48": "buy", "49": "sell"},
        partial_fills=True,
    ),
    # A backtest's 交易详情.
    Layout("PTrade", "trades", "合约代码 买/卖 开/平", unused="开/平"),
    # A backtest's 持仓明细.
    Layout("PTrade", "holdings", "合约代码 仓位 持仓成本价", unused="持仓成本价 累计盈亏"),
    # `get_deliver`
    Layout(
        "PTrade",
        "trades",
        "entrustbs businessprice businessamount|occuramount",
        columns={
            "date": "initdate|date|entrustdate",
            "time": "businesstime",
            "business": "businessname",
            "side": "entrustbs",
            "filled": "businessamount|occuramount",
            "price": "businessprice",
            "value": "businessbalance",
            "net": "occurbalance",
            "cash": "postbalance",
            "held": "postamount",
            "commission": "fare0",
            "tax": "fare1",
            "transfer_fee": "fare2",
        },
        unused="*fare* clear* correct* *no *id *type *flag *status *account *times *rate profit brokerage occuramount",
        sides={"1": "buy", "2": "sell"},
        partial_fills=True,
    ),
    # The API's lists of deals and of orders.
    Layout(
        "Futu",
        "trades",
        "code trdside createtime",
        columns={"date": "createtime", "side": "trdside", "filled": "dealtqty", "price": "dealtavgprice"},
        unused="*id *market counterbrokername ordertype updatedtime lasterrmsg remark timeinforce aux* trail*",
        partial_fills=True,
    ),
    # The app's order history. An order's later fills follow it on rows of their own.
    Layout(
        "Futu",
        "trades",
        "filled@avgprice|已成交@均价|合计费用 side|方向 fillqty|成交数量",
        columns={
            "date": "filltime|成交时间",
            "other_date": "ordertime|下单时间",
            "status": "status|交易状态",
            "value": "fillamount",
            "total_fee": "total|合计费用",
        },
        unused="order* 订单* 下单* *@* markets 市场 currency 币种 *fees *费 *税 trigger* 触发*",
        filled_down=("side", "symbol"),
        partial_fills=True,
    ),
    # An activity statement, with a section for each kind of row.
    Layout(
        "Interactive Brokers",
        "trades",
        "section date/time t.price",
        shape="sections",
        partial_fills=True,
    ),
    # The trades of a Flex query, or that section of a statement saved alone.
    Layout(
        "Interactive Brokers",
        "trades",
        "ibcommission|comm/fee quantity",
        columns={
            "price": "t.price",
            "commission": "ibcommission|comm/fee",
            "currency": "currencyprimary",
        },
        unused="c.price closeprice basis costbasis *p/l *pnl* code fxrate* multiplier *id ibcommissioncurrency",
        partial_fills=True,
    ),
    # Account activities. Only fills have a time, and only the others a date.
    Layout(
        "Alpaca",
        "trades",
        "activitytype transactiontime",
        columns={"date": "transactiontime", "other_date": "date", "business": "activitytype"},
        unused="*id type leavesqty cumqty *status description pershareamount",
        sides={
            "fill": "",
            "csd|csw|jnlc|trans|acatc": "transfer",
            "divnra|divft|divtw|divfee|intnra|inttw|*fee|ptc": "fee",
            "div*": "dividend",
            "int": "interest",
            "ssp": "split",
        },
        partial_fills=True,
    ),
    # Orders
    Layout(
        "Alpaca",
        "trades",
        "filledat filledqty filledavgprice submittedat",
        columns={"date": "filledat", "other_date": "submittedat"},
        unused="*id *at notional *type *class limitprice stopprice trail* hwm positionintent ratioqty",
        partial_fills=True,
    ),
    # Portfolio history. A day is stamped with its evening in New York, which may be midnight in UTC.
    Layout(
        "Alpaca", "nav", "equity profitloss profitlosspct", unused="profitloss* basevalue", utc_midnight_is_a_day=False
    ),
    # Transactions. `Amount` is net of fees.
    Layout(
        "Schwab",
        "trades",
        "action fees&comm amount",
        columns={"total_fee": "fees&comm", "net": "amount"},
        unused="description",
        sides={
            "reinvestshares": "buy",
            "moneylink*|banktransfer|wire*|fundsreceived|journal": "transfer",
            "*capgain*|cashinlieu|*divreinvest": "dividend",
        },
        date_order="mdy",
        partial_fills=True,
    ),
    # A backtest's orders, in UTC.
    Layout(
        "QuantConnect", "trades", "time symbol price quantity type status", unused="type tag deploy", omits_fees=True
    ),
    # A backtest's closed trades.
    Layout(
        "QuantConnect",
        "trades",
        "entrytime exittime symbols",
        columns={"symbol": "symbols"},
        unused="mae mfe drawdown iswin duration orderids",
        shape="round trips",
    ),
    # The strategy tester's list of trades, with a row for each entry and each exit. Its profits are net of commission.
    Layout(
        "TradingView",
        "trades",
        "trade#|tradenumber type date/time|dateandtime",
        columns={
            "trip": "trade#|tradenumber",
            "date": "date/time|dateandtime",
            "side": "type",
            "signal": "signal",
            "price": "price*",
            "quantity": "*size(qty)|contracts|quantity",
            "profit": "netp&l|netp&l[a-z]*|netpnl[a-z]*|profit|profit[a-z]*",
        },
        unused="*size(value) *% cum* run-up* drawdown* *excursion* commission*",
        shape="legs",
        ex_dates=False,
    ),
    # The results of `run_algorithm`: a row for each day, with its transactions in one cell.
    Layout(
        "zipline",
        "trades",
        "transactions endingcash portfoliovalue",
        columns={"date": "periodclose", "lists": "transactions", "cash": "endingcash", "nav": "portfoliovalue"},
        unused="*",
        shape="daily lists",
    ),
    # The transactions that pyfolio takes from them. zipline books its commissions elsewhere.
    Layout(
        "zipline and pyfolio",
        "trades",
        "amount price sid|txndollars",
        columns={"quantity": "amount", "value": "txndollars"},
        unused="orderid",
        omits_fees=True,
    ),
    # pyfolio's positions
    Layout("zipline and pyfolio", "holdings", "equity(*) cash", wide=True, in_money=True),
    # The trades of a backtest's result.
    Layout(
        "Freqtrade",
        "trades",
        "pair amount openrate closerate",
        columns={
            "quantity": "amount",
            "entry_price": "openrate",
            "exit_price": "closerate",
            "entry_fee": "feeopen",
            "exit_fee": "feeclose",
            "profit": "profitabs",
        },
        unused="*stake* profitratio *reason isopen leverage *stoploss* m??rate *duration *tag *timestamp orders",
        shape="round trips",
        fees_are_rates=True,
    ),
    # `stats._trades`
    Layout(
        "backtesting.py",
        "trades",
        "size entrybar exitbar entryprice exitprice",
        unused="entry* exit* sl tp returnpct duration tag",
        columns={"entry_date": "entrytime", "exit": "exittime", "entry_price": "entryprice", "exit_price": "exitprice"},
        shape="round trips",
        ex_dates=False,
    ),
    # `stats._equity_curve`
    Layout("backtesting.py", "nav", "equity drawdownpct", unused="drawdown*"),
    # `orders.records_readable`
    Layout(
        "vectorbt",
        "trades",
        "column timestamp|fillindex|index size side",
        columns={"symbol": "column", "date": "timestamp|fillindex|index"},
        unused="orderid signalindex creationindex type stoptype",
        ex_dates=False,
    ),
    # `trades.records_readable` and `positions.records_readable`
    Layout(
        "vectorbt",
        "trades",
        "column avgentryprice avgexitprice",
        columns={"symbol": "column", "entry_date": "entryindex", "exit": "exitindex"},
        unused="*id return",
        shape="round trips",
        ex_dates=False,
    ),
    # `get_transactions`
    Layout("bt", "trades", "date security price quantity", only=True, ex_dates=False, omits_fees=True),
    # `df_actions`: the shares traded at each close, in a column for each ticker.
    Layout("FinRL", "trades", "date", file=r"(?<![a-z])actions?(?![a-z])", wide=True, omits_fees=True),
    # `df_account_value`
    Layout("FinRL", "nav", "date accountvalue", file="account_?value"),
    # The result of `aihf backtest`: a record for each session, with its fills and its analysts' views within.
    Layout(
        "ai-hedge-fund",
        "trades",
        "session nav cash",
        path="records",
        columns={"date": "session", "cash": "cash", "nav": "nav"},
        unused="*",
        shape="sessions",
        ex_dates=False,
    ),
    # models_data.json: an object for each model. It trades at the close that it was shown.
    Layout(
        "live-trade-bench",
        "weights",
        "timestamp name allocation",
        path="allocationHistory.allocations_array",
        unused="url question",
        fill="close",
    ),
    # 交割单, 对账单 and 历史成交, as TongDaXin, TongHuaShun and Eastmoney save them.
    Layout(
        _CHINESE_BROKER,
        "trades",
        "证券代码 成交数量|发生数量 发生金额|清算金额|合同编号|成交编号|股东*|买卖标志",
        unused="委托价格 委托数量 备注 可用* 成交笔数 *汇率 *序号 流水号",
        partial_fills=True,
    ),
)
