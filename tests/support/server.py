"""A scripted OpenAI-compatible model on loopback."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LABEL = re.compile(r"asset_\d{4}|S[HZ]\d{6}")


@dataclass
class Raw:
    """An HTTP reply exactly as given."""

    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Completion:
    """A reply with its finish reason and its billed length. `message` is text or an assistant message."""

    message: object
    finish_reason: str = "stop"
    tokens: int = 50


@dataclass
class Broken:
    """A reply of so many billed tokens that never arrives whole. `how` is ``dropped``, ``half`` or ``stalled``.

    A stalled one sends blank lines until the client hangs up, as a busy DeepSeek does.
    """

    how: str
    tokens: int = 50


def error(status, message="scripted failure", **headers):
    return Raw(status, {"error": {"message": message}}, headers)


def calls(*named_arguments):
    """An assistant message that calls tools, from (name, arguments) pairs."""
    made = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for number, (name, given) in enumerate(named_arguments)
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def action(*orders):
    """An action from (stock_id, side, target_weight) triples."""
    return {
        "orders": [
            {"stock_id": label, "side": side, "target_weight": weight, "confidence": 0.6, "reason": "a scripted order"}
            for label, side, weight in orders
        ],
        "overall_reason": "The script decided this, for no deeper reason.",
    }


def trader(body):
    """Researches with every tool if it has them, then swaps one holding. Depends on the request alone."""
    prompt = body["messages"][1]["content"]
    held = LABEL.findall(prompt.split("# Account")[1].split("# Universe")[0])
    universe = LABEL.findall(prompt.split("# Universe")[1].split("# Last step")[0])
    cash = float(re.search(r"cash: ([\d.]+)", prompt)[1])
    pick = universe[int(cash) % len(universe)]
    decided = action(*[(label, "SELL", 0) for label in held[4:]], (pick, "BUY", 0.15))
    if not body.get("tools"):
        return json.dumps(decided)
    if len(body["messages"]) > 2:
        return calls(("submit_action", decided))
    return calls(
        ("get_market_context", {}),
        ("screen_candidates", {"sort_by": "MOM_12_1", "top_k": 5}),
        ("get_stock_snapshot", {"stock_id": pick, "lookback": 10}),
        ("compare_candidates", {"stock_ids": universe[:3]}),
        ("portfolio_state", {}),
        ("risk_check", {"draft_orders": decided["orders"]}),
    )


class ScriptedModel(ThreadingHTTPServer):
    """`script` gets each request's JSON body and returns text, an assistant message, or one of the replies above.

    `requests` holds every body received, and `answered` those that got a completion. `billed` has the input and output
    tokens of each call that a provider would charge for, which includes those that broke. `path` is the latest one's.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, script=trader):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.answered = script, [], []
        self.billed = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A client that timed out or was killed hangs up, perhaps in the middle of its request.
        with suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(sent)
        self.server.requests.append(body)
        self.server.path = self.path
        reply = self.server.script(body)
        input_tokens = len(sent) // 3
        if not isinstance(reply, Raw | Completion | Broken):
            reply = Completion(reply)
        if not isinstance(reply, Raw):
            self.server.billed.append((input_tokens, reply.tokens))
        if isinstance(reply, Broken):
            self._break(reply.how)
            return
        if isinstance(reply, Completion):
            message = (
                {"role": "assistant", "content": reply.message} if isinstance(reply.message, str) else reply.message
            )
            choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
            usage = {
                "prompt_tokens": input_tokens,
                "completion_tokens": reply.tokens,
                "total_tokens": input_tokens + reply.tokens,
            }
            completion = {"id": "scripted", "object": "chat.completion", "created": 0, "model": body["model"]}
            reply = Raw(200, completion | {"choices": [choice], "usage": usage})
            self.server.answered.append(body)
        payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **reply.headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(payload)

    def _break(self, how):
        self.close_connection = True
        if how == "dropped":
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", "100000")
        self.end_headers()
        if how == "half":
            self.wfile.write(b'{"choices": [{"mess')
            return
        for _ in range(600):
            self.wfile.write(b"\n")
            time.sleep(0.05)

    def log_message(self, *_):
        pass
