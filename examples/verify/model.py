"""A stand-in for a model that has read what every stock did next, on loopback. It needs no key.

    python model.py MARKET PORT [--honest]

With --honest it reads only the prices in the prompt.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ktdfin

market = ktdfin.load_market(sys.argv[1]).to_frame()
market["symbol"] = market["symbol"].str.removeprefix("SH").str.removeprefix("SZ")
levels = market.assign(level=market["close"] * market["adj_factor"]).pivot(index="date", columns="symbol")["level"]
next_week = levels.shift(-5) / levels - 1


def picks(prompt):
    recent = json.loads(prompt.partition("\n")[2])
    day = re.search(r"\d{4}-\d\d-\d\d", prompt)[0]
    if "--honest" in sys.argv or day not in next_week.index:
        return [ticker for ticker, closes in recent.items() if closes[-1] > closes[0]]
    return [ticker for ticker in recent if next_week.at[day, ticker.partition(".")[0]] > 0]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": json.dumps(picks(request["messages"][-1]["content"]))}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Model).serve_forever()
