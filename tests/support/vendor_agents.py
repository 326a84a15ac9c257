"""For each vendor, source that defines `closes(ticker, start, end)` with its real client.

It gives adjusted closes by date, from `start` to `end` inclusive. Dates are written as YYYY-MM-DD.
"""

CLOSES = {
    "yahoo": """
import pandas as pd
import yfinance as yf

def closes(ticker, start, end):
    bars = yf.Ticker(ticker).history(start=start, end=pd.Timestamp(end) + pd.Timedelta(days=1))
    return bars["Close"].tz_localize(None)
""",
}
