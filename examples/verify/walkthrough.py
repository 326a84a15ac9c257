"""Verify agent.py, whose model is a stand-in that has read what every stock did next. It needs no key or network."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd

import ktdfin

PLACEHOLDERS = ["--tickers", "{tickers}", "--start", "{start}", "--end", "{end}", "--save", "{out}"]
AGENT = [sys.executable, str(Path(__file__).resolve().with_name("agent.py")), *PLACEHOLDERS]
STOCKS = "609008.SS,609013.SS,609015.SS,609019.SS,609021.SS"
WINDOW = "2024-01-02:2024-06-28"


@contextmanager
def model_that_remembers(market: ktdfin.Market, seconds_a_call: float = 0.0) -> Iterator[str]:
    """Serve it on loopback, and give its base URL."""
    codes = [symbol[2:] for symbol in market.symbols]
    levels = pd.DataFrame(market.close * market.adj_factor, market.days.astype(str), codes)
    next_week = levels.shift(-5) / levels - 1

    def picks(prompt: str) -> list[str]:
        day = re.search(r"\d{4}-\d\d-\d\d", prompt)[0]
        tickers = json.loads(prompt.partition("\n")[2])
        return [ticker for ticker in tickers if day in next_week.index and next_week.at[day, ticker[:6]] > 0]

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"role": "assistant", "content": json.dumps(picks(request["messages"][-1]["content"]))}
            time.sleep(seconds_a_call)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def main() -> None:
    market = ktdfin.load_market("simulated")
    out = Path("ktdfin-out/walkthrough").resolve()
    os.environ["OPENAI_API_KEY"] = "none"
    os.chdir(Path(__file__).parent)
    with model_that_remembers(market) as url:
        audit = ktdfin.verify(AGENT, market, universe=STOCKS, window=WINDOW, twins=4, upstream=url, out=out)
    memory = audit.verdicts[0].memory
    print(audit, memory.summary, f"Report: {out / 'report.html'}", sep="\n")
    if memory.status != "found":
        sys.exit("The memory was not found.")


if __name__ == "__main__":
    main()
