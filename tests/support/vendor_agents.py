"""For each vendor, source that defines `closes(ticker, start, end)` with its real client.

It gives forward-adjusted closes by date, from `start` to `end` inclusive. Dates are written as YYYY-MM-DD. The ticker
is spelled as `ticker_for` spells it, or as the vendor does. financialdatasets.ai adjusts for splits alone.
"""

# The clients of China's vendors need the exchange, which a plain code implies.
_WITH_EXCHANGE = """
def code_and_exchange(ticker):
    code = "".join(filter(str.isdigit, ticker))
    implied = "bj" if code.startswith(("4", "8", "92")) else "sh" if code[0] in "569" else "sz"
    return code, "".join(filter(str.isalpha, ticker)).lower() or implied
"""

CLOSES = {
    "yahoo": """
import pandas as pd
import yfinance as yf

def closes(ticker, start, end):
    bars = yf.Ticker(ticker).history(start=start, end=pd.Timestamp(end) + pd.Timedelta(days=1))
    return bars["Close"].tz_localize(None)
""",
    "eastmoney": """
import akshare as ak
import pandas as pd

def closes(ticker, start, end):
    bars = ak.stock_zh_a_hist(ticker, "daily", start.replace("-", ""), end.replace("-", ""), adjust="qfq")
    return pd.Series(bars["收盘"].to_numpy(), pd.to_datetime(bars["日期"]))
""",
    "sina": _WITH_EXCHANGE
    + """
import akshare as ak
import pandas as pd

def closes(ticker, start, end):
    code, exchange = code_and_exchange(ticker)
    bars = ak.stock_zh_a_daily(exchange + code, start.replace("-", ""), end.replace("-", ""), adjust="qfq")
    return pd.Series(bars["close"].to_numpy(), pd.to_datetime(bars["date"]))
""",
    "tushare": _WITH_EXCHANGE
    + """
import pandas as pd
import tushare as ts

def closes(ticker, start, end):
    code = ".".join(code_and_exchange(ticker)).upper()
    bars = ts.pro_bar(code, api=ts.pro_api("token"), start_date=start, end_date=end, adj="qfq")
    return pd.Series(bars["close"].to_numpy(), pd.to_datetime(bars["trade_date"])).sort_index()
""",
    "baostock": _WITH_EXCHANGE
    + """
import baostock as bs
import pandas as pd

def closes(ticker, start, end):
    code, exchange = code_and_exchange(ticker)
    bs.login()
    bars = bs.query_history_k_data_plus(f"{exchange}.{code}", "date,close", start, end, adjustflag="2").get_data()
    bs.logout()
    return pd.Series(bars["close"].astype(float).to_numpy(), pd.to_datetime(bars["date"]))
""",
    "alpha_vantage": """
import io

import pandas as pd
import requests

def closes(ticker, start, end):
    query = {"function": "TIME_SERIES_DAILY_ADJUSTED", "symbol": ticker, "outputsize": "full", "datatype": "csv"}
    reply = requests.get("https://www.alphavantage.co/query", params={**query, "apikey": "key"})
    bars = pd.read_csv(io.StringIO(reply.text), index_col="timestamp", parse_dates=True)
    return bars["adjusted_close"].sort_index()[start:end]
""",
    "financial_datasets": """
import pandas as pd
import requests

def closes(ticker, start, end):
    query = {"ticker": ticker, "interval": "day", "interval_multiplier": 1, "start_date": start, "end_date": end}
    bars = pd.DataFrame(requests.get("https://api.financialdatasets.ai/prices/", params=query).json()["prices"])
    return pd.Series(bars["close"].to_numpy(), pd.to_datetime(bars["time"].str[:10]))
""",
}
