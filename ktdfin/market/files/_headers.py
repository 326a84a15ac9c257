"""The headers that vendors and people give to each column, best first."""

SYMBOL = (
    *("symbol", "ticker", "con_code", "ts_code", "code", "instrument", "stock_code", "order_book_id", "stkcd", "tic"),
    *("s_info_windcode", "股票代码", "证券代码", "成分券代码", "品种代码", "代码", "stock", "security", "asset"),
)
DATE = (
    *("date", "trade_date", "datetime", "timestamp", "trading_date", "trade_time", "trade_dt", "trddt", "open_time"),
    *("日期", "交易日期", "交易日", "交易时间", "day", "time", "时间", ""),
)
NAME = ("name", "stock_name", "code_name", "名称", "股票名称", "证券名称", "证券简称", "股票简称", "成分券名称")

NUMBERS = {
    "open": ("open", "$open", "open_price", "opnprc", "开盘", "开盘价"),
    "high": ("high", "$high", "high_price", "hiprc", "最高", "最高价"),
    "low": ("low", "$low", "low_price", "loprc", "最低", "最低价"),
    "close": ("close", "$close", "close_price", "close/last", "clsprc", "收盘", "收盘价", "price", "last"),
    "volume": ("volume", "$volume", "vol", "vol.", "成交量"),
    "amount": ("amount", "$amount", "money", "total_turnover", "quote_volume", "成交额", "成交金额"),
    "pre_close": ("pre_close", "prev_close", "previous_close", "前收盘", "前收盘价", "昨收", "昨收价"),
    "change": ("涨跌额",),
    "adj_factor": ("adj_factor", "hfq_factor", "back_adjust_factor", "复权因子", "后复权因子"),
    "qlib_factor": ("$factor", "factor"),
    "adj_close": ("adj_close", "adjusted_close", "adj. close", "close_hfq", "后复权收盘价"),
    "splits": ("stock splits",),
    "market_value": ("market_value", "circ_mv", "流通市值", "market_cap", "total_mv", "总市值"),
    "float_shares": ("float_shares", "outstanding_share", "流通股本"),
    "is_st": ("is_st", "isst", "是否st"),
    "pe_ttm": ("pe_ttm", "pettm", "pe_ratio_ttm", "滚动市盈率", "市盈率ttm", "pe_ratio", "pe", "市盈率"),
    "pb": ("pb", "pbmrq", "pb_ratio", "市净率"),
    "ps_ttm": ("ps_ttm", "psttm", "ps_ratio", "滚动市销率", "市销率"),
    "pcf_ttm": ("pcf_ttm", "pcfncfttm", "pcf_ratio", "滚动市现率", "市现率"),
    "dividend": ("dividend",),
    "dividend_yield": ("dividend_yield", "dv_ttm", "dv_ratio"),
    "trading": ("tradestatus",),
    "adjust_flag": ("adjustflag",),
}
BARS = {"date": DATE, "time": ("time", "时间", "datetime"), "symbol": SYMBOL, **NUMBERS, "name": NAME}
FACTORS = {"date": ("divid_operate_date", "ex_date", *DATE), "symbol": SYMBOL, "adj_factor": NUMBERS["adj_factor"]}
MEMBERS = {
    "symbol": SYMBOL,
    "start": ("start", "start_date", "in_date", "opt-in", "from", "纳入日期"),
    "end": ("end", "end_date", "to"),
    "left": ("out_date", "opt-out", "剔除日期"),
    "date": ("date", "trade_date", "update_date", "日期"),
}
SECURITIES = {
    "symbol": ("ts_code", *SYMBOL),
    "name": NAME,
    "name_en": ("name_en", "enname", "english_name", "英文名称", "成分券英文名称"),
    "industry": ("industry", "sector", "行业", "所属行业"),
    "name_since": ("name_since",),
    "former_names": ("former_names", "曾用名"),
    "former_symbols": ("former_symbols", "former_tickers", "曾用代码"),
}
