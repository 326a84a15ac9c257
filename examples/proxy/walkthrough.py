"""Audit agent.py through the proxy, once with a model that remembers and once with one that does not.

    python examples/proxy/walkthrough.py [FOLDER]

It needs no key or network, and prints each command that it runs. The agent is recorded on the real bars, under the mask
and on four twins.
"""

import json
import subprocess
import sys
from pathlib import Path

from model import Model

from ktdfin import load_market

AGENT = Path(__file__).with_name("agent.py")
START, END = "2024-07-01", "2024-12-31"
TWINS = 4


def write_bars(path: Path, stocks: int = 100) -> None:
    """Adjusted bars of simulated stocks that traded on every day of two years."""
    bars = load_market("simulated").to_frame().query("'2024-01-01' <= date < '2026-01-01'")
    days = bars.groupby("symbol").size()
    bars = bars[bars["symbol"].isin(days.index[days == days.max()][:stocks])]
    growth = bars["adj_factor"] / bars.groupby("symbol")["adj_factor"].transform("first")
    prices = {name: (bars[name] * growth).round(2) for name in ("open", "high", "low", "close")}
    bars[["date", "symbol", "volume"]].assign(**prices).to_csv(path, index=False)


def ktdfin(*arguments: object) -> None:
    print("\n$ ktdfin", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "ktdfin", *map(str, arguments)], check=True)


def write_twin(bars: Path, seed: int, folder: Path) -> tuple[Path, str, str]:
    """A twin's bars as the CSV file that the agent reads, and the first and last day that it is to trade."""
    ktdfin("shuffle", "--twin", "--market", bars, "--window", f"{START}:{END}", "--seed", seed, "--out", folder)
    shown = json.loads((folder / "shown.json").read_bytes())
    load_market(folder / "data").to_frame().to_csv(folder.with_suffix(".csv"), index=False)
    return folder.with_suffix(".csv"), shown["start"], shown["end"]


def record(model: Model, level: str, bars: Path, start: str, end: str, recording: Path) -> Path:
    """Run the agent through the proxy, and return its file of trades."""
    trades = recording.with_suffix(".csv")
    ktdfin(
        *("proxy", "--market", bars, "--mask", level, "--upstream", model.url, "--out", recording),
        *("--date-pattern", r"Today is (\S+)", "--", sys.executable, AGENT, bars, trades, start, end),
    )
    return trades


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_bars(bars := folder / "bars.csv")
    twins = {folder / f"twin-{seed}": write_twin(bars, seed, folder / f"twin-{seed}") for seed in range(TWINS)}
    for name, remembered in (("remembers", bars), ("forgets", None)):
        model = Model(remembered)
        arms = []
        for level in ("bright", "blinded"):
            recording = folder / f"{name}-{level}"
            arms += ["--arm", f"{level}={record(model, level, bars, START, END, recording)},{recording}"]
        for twin, task in twins.items():
            recording = folder / f"{name}-{twin.name}"
            arms += ["--arm", f"twin={record(model, 'bright', *task, recording)},{twin},{recording}"]
        ktdfin("audit", *arms, "--market", bars, "--cash", 10_000_000, "--out", folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "ktdfin-out/proxy-example"))
