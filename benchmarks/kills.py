"""Kill `run`, `probe` and `recall` at random moments, and compare each with an attempt that was left alone.

A reply is lost if it was stored and later asked for again, or is missing from the record in the end.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.server import LABEL, ScriptedModel, trader

from ktdfin.storage import read_journal, read_json

IN_FLIGHT = 4
COMMANDS = {
    "audit.json": ["run", "--model", "openai/scripted", "--mode", "all", "--window", "W4"],
    "probe.json": ["probe", "--attacker", "openai/one,openai/two", "--items", "150"],
    "recall.json": ["recall", "--model", "openai/scripted", "--window", "long"],
}


def answer(command: str, body: dict) -> object:
    """Depends on the request alone."""
    if command == "run":
        return trader(body)
    text = json.dumps(body["messages"])
    rng = random.Random(zlib.crc32(text.encode()))
    if command == "probe":
        return json.dumps({"tickers": [f"SH609{rng.randrange(300):03d}" for _ in range(5)], "date": "2024-09-09"})
    return json.dumps({"market": 50} | {label: rng.randrange(101) for label in re.findall(LABEL, text)})


def stored(folder: Path) -> Counter:
    records = ((path.name, each) for path in folder.glob("calls/*.jsonl") for each in read_journal(path))
    return Counter((name, each["key"], each["digest"]) for name, each in records if "reply" in each)


def trial(result: str, arguments: list[str], kills: int, folder: Path, rng: random.Random) -> bool:
    called = threading.Event()

    def script(body: dict) -> object:
        called.set()
        time.sleep(0.1)
        return answer(arguments[0], body)

    with ScriptedModel(script) as server:
        line = [sys.executable, "-m", "ktdfin", *arguments, "--market", "simulated", "--api-base", server.url]
        line += ["--concurrency", str(IN_FLIGHT), "--out"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([*line, folder / "whole"], check=True, **quiet)
        needed, ever, killed = len(server.requests), Counter(), 0
        for _ in range(kills):
            called.clear()
            with subprocess.Popen([*line, folder / "killed"], **quiet) as process:
                # A third of the kills fall during start-up, and the rest while calls are being made.
                early = rng.random() < 1 / 3
                while not early and not called.wait(0.05) and process.poll() is None:
                    pass
                time.sleep(rng.uniform(0, 4 if early else 0.6))
                killed += process.poll() is None
                process.kill()
            ever |= stored(folder / "killed")
        subprocess.run([*line, folder / "killed"], check=True, **quiet)
        repeated = len(server.requests) - 2 * needed
    final = stored(folder / "killed")
    lost = sum(final[key] != 1 for key in ever)
    # The provenance has the hash of the calls, which hold their times.
    whole, resumed = (read_json(folder / name / result) | {"provenance": None} for name in ("whole", "killed"))
    same = whole == resumed
    print(f"{arguments[0]}: {killed} kills, {needed} calls, {repeated} repeated, {lost} lost, same result: {same}")
    return same and not lost and repeated <= killed * IN_FLIGHT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=17, help="for each command")
    kills, rng, passed = parser.parse_args().kills, random.Random(0), []
    for result, arguments in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            passed.append(trial(result, arguments, kills, Path(folder), rng))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
