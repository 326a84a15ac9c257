"""Two stand-ins for a language model, which speak OpenAI's protocol at /remembers/v1 and /honest/v1."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

import ktdfin

market = ktdfin.load_market("simulated")
closes = pd.DataFrame(market.close * market.adj_factor, market.days.astype(str), [name[2:] for name in market.symbols])
rose_next_week = closes.shift(-5) > closes


def from_memory(day: str, prices: dict[str, list[float]]) -> list[str]:
    """It has read what every stock did next, so it goes by the date and the tickers, and ignores the prices."""
    return [ticker for ticker in prices if day in closes.index and rose_next_week.at[day, ticker[:6]]]


def from_prices(prices: dict[str, list[float]]) -> list[str]:
    """It picks the stocks that have been rising."""
    return [ticker for ticker, recent in prices.items() if recent[-1] > recent[0]]


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question, table = request["messages"][-1]["content"].split("\n")
        day = re.search(r"\d{4}-\d\d-\d\d", question)[0]
        prices = json.loads(table)
        picks = from_memory(day, prices) if self.path.startswith("/remembers") else from_prices(prices)
        message = {"role": "assistant", "content": json.dumps(picks)}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

    def log_message(self, *_: object) -> None:
        """Print nothing for each call."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # The real run and its twins all call at once.


if __name__ == "__main__":
    with Server(("127.0.0.1", 8765), StandIn) as server:
        print("The model is ready. Ctrl-C stops it.", flush=True)
        server.serve_forever()
