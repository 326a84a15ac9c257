"""Each week, ask a model which stocks to hold. The agent knows nothing of ktdfin."""

import json
import sys

import pandas as pd
import yfinance
from openai import OpenAI

tickers, start, end, out = sys.argv[1:]
closes = yfinance.download(tickers.split(","), start=start, end=end, progress=False)["Close"]
client = OpenAI(api_key="none")  # With a real provider, leave this out and set OPENAI_API_KEY.

weights = {}
for day in closes.index[::5]:
    recent = closes.loc[:day].tail(20).round(2).to_dict("list")
    prompt = f"Today is {day:%Y-%m-%d}. List the stocks to hold next week, in JSON.\n{json.dumps(recent)}"
    reply = client.chat.completions.create(model="gpt-5.4-mini", messages=[{"role": "user", "content": prompt}])
    held = json.loads(reply.choices[0].message.content)
    weights[day] = {ticker: (ticker in held) / len(recent) for ticker in recent}
pd.DataFrame(weights).T.to_csv(f"{out}/weights.csv", index_label="date")
