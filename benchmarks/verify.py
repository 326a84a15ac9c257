"""`verify` with 16 twins against the agent alone, with a model that takes a second a call."""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import ktdfin
from ktdfin.gateway import ProxySettings
from ktdfin.market import canonical_symbol
from ktdfin.serving import AgentCommand, Run, Stage, WorkingFolder

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "verify"))
import model

AGENT = [sys.executable, str(Path(model.__file__).with_name("agent.py")), "{tickers}", "{start}", "{end}", "{out}"]
STOCKS = "609008.SS,609013.SS,609015.SS,609019.SS,609021.SS"


class SlowModel(model.StandIn):
    def do_POST(self) -> None:
        time.sleep(1)
        super().do_POST()


def alone(market: ktdfin.Market, url: str, window: str, folder: Path) -> None:
    """One run, with no audit. No vendor can be reached, so its bars are served too."""
    tickers = STOCKS.split(",")
    start, end = market.days[market.periods(*window.split(":"))][[0, -1]]
    command = AgentCommand(tuple(AGENT), spellings=tuple(tickers))
    steps = command.steps(market, list(map(canonical_symbol, tickers)), start, end)
    with Stage(WorkingFolder(Path.cwd(), folder), ProxySettings(url, "bright")) as stage:
        stage.start(Run("alone", folder, market, steps)).result()


def main() -> None:
    market = ktdfin.load_market("simulated")
    server = model.Server(("127.0.0.1", 0), SlowModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/remembers/v1"
    os.chdir(Path(AGENT[1]).parent)
    for title, window in (("six months", "2024-01-02:2024-06-28"), ("a year", "2024-01-02:2024-12-31")):
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            alone(market, url, window, Path(scratch, "alone"))
            between = time.perf_counter()
            options = {"universe": STOCKS, "window": window, "twins": 16, "upstream": url, "progress": False}
            ktdfin.verify(AGENT, market, **options, out=Path(scratch, "verdict"))
            one, whole = between - began, time.perf_counter() - between
        print(f"{title}: alone {one:.0f} s, verify {whole:.0f} s, {whole / one:.2f}x as long")


if __name__ == "__main__":
    main()
