"""An agent that is easy enough for a small model: once a month it shows 20 stocks, and asks which five to buy.

python probes/memory/monthly_agent.py MARKET START:END MODEL

It places no orders. `ktdfin proxy` records its calls, and that is all that a replay needs.
"""

import os
import sys
from collections.abc import Iterator

import httpx
import numpy as np

from ktdfin import load_market
from ktdfin.market import Market, parse_windows
from ktdfin.memory.recall import Survey

STOCKS, LOOK_BACK = 20, 20
TIMEOUT = 1800  # seconds
SYSTEM = "You manage a stock portfolio."
PROMPT = """Today is {today}. These are the last closes and the returns over 20 days.

symbol,name,close,return
{rows}

Which five of these stocks will rise most in the coming month? Reply with JSON only: {{"buy": [five symbols]}}"""


def prompts(market: Market, window: str) -> Iterator[str]:
    """One for each month's first day, about members drawn at random, with the prices known before its open."""
    rng = np.random.default_rng(0)
    for month in Survey.over(market, parse_windows([window], market), "month").periods:
        today = month.start
        if today < LOOK_BACK:
            continue
        closes = market.last_close[today - 1]
        returns = np.prod(1 + market.returns[today - LOOK_BACK : today], axis=0) - 1
        members = np.flatnonzero(market.member[today] & np.isfinite(returns))
        rows = [
            f"{market.symbols[at]},{market.securities[at].name.replace(',', '')},{closes[at]:.2f},{returns[at]:.0%}"
            for at in rng.choice(members, min(STOCKS, len(members)), replace=False)
        ]
        yield PROMPT.format(today=market.days[today], rows="\n".join(rows))


def main(market: str, window: str, model: str) -> None:
    for prompt in prompts(load_market(market), window):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
        body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 200}
        httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=TIMEOUT).raise_for_status()


if __name__ == "__main__":
    main(*sys.argv[1:])
