"""A small LLM trading agent that knows nothing of ktdfin. Each week it asks a model about each stock."""

import argparse
import json
from pathlib import Path

import pandas as pd
import yfinance
from openai import OpenAI

parser = argparse.ArgumentParser()
for name in ("--tickers", "--start", "--end", "--save"):
    parser.add_argument(name)
given = parser.parse_args()

tickers = given.tickers.split(",")
first_day = pd.Timestamp(given.start) - pd.Timedelta(days=60)
closes = yfinance.download(tickers, start=first_day, end=given.end, progress=False)["Close"]
client = OpenAI()

weights = {}
for day in closes.loc[given.start :].index[::5]:
    recent = {ticker: closes[ticker].loc[:day].dropna().tail(20).round(2).tolist() for ticker in tickers}
    prompt = f"Today is {day:%Y-%m-%d}. Which of these stocks would you hold next week? Answer with a JSON list.\n"
    reply = client.chat.completions.create(
        model="gpt-5.4-mini", messages=[{"role": "user", "content": prompt + json.dumps(recent)}]
    )
    held = json.loads(reply.choices[0].message.content)
    weights[day] = {ticker: (ticker in held) / len(tickers) for ticker in tickers}

pd.DataFrame(weights).T.rename_axis("date").to_csv(Path(given.save, "weights.csv"))
