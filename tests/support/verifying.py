"""A market, scripted models and a way to verify the tests' agent."""

import json
import sys

import numpy as np

import ktdfin
from ktdfin.market import canonical_symbol, simulate_market

MARKET = simulate_market(members=60, start="2022-07-01", end="2025-12-31")
LEVELS = MARKET.last_close * MARKET.adj_factor
ROWS = {str(day): row for row, day in enumerate(MARKET.days)}
STEADY = MARKET.member.all(axis=0) & MARKET.traded[MARKET.periods("2023-12-01", "2024-06-28")].all(axis=0)
STOCKS = np.array(MARKET.symbols)[STEADY][:6].tolist()
HALF_A_YEAR, SIX_WEEKS = "2024-01-02:2024-06-28", "2024-01-02:2024-02-09"


def asked(body):
    _, day, trends = body["messages"][0]["content"].splitlines()
    return day.split()[1], json.loads(trends)


def follows_the_trend(body):
    return json.dumps({ticker: "buy" if trend > 0 else "sell" for ticker, trend in asked(body)[1].items()})


def remembers(body):
    day, trends = asked(body)
    if ROWS.get(day, len(ROWS)) + 6 >= len(ROWS):
        return follows_the_trend(body)
    grew = LEVELS[ROWS[day] + 6] / LEVELS[ROWS[day] + 1]
    return json.dumps({each: "buy" if grew[MARKET.columns[canonical_symbol(each)]] > 1 else "sell" for each in trends})


def agent(habits, *placeholders):
    return [sys.executable, "agent.py", habits, *(placeholders or ("{tickers}", "{start}", "{end}", "{out}"))]


def verify(habits, *placeholders, market=MARKET, **options):
    options = {"window": SIX_WEEKS, "universe": STOCKS, "twins": 0, "out": "verdict", "progress": False} | options
    return ktdfin.verify(agent(habits, *placeholders), market, **options)


def statuses(audit):
    [verdict] = audit.verdicts
    return verdict.lookahead.status, verdict.memory.status
