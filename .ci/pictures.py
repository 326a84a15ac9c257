"""Draw the diagrams in docs/pictures. The masks come from `ktdfin.mask`, and the power from the study's own table.

With --check, fail where a file differs, and write nothing. `tutorial.py --update` takes the pictures of the report.

    python .ci/pictures.py [--check]
"""

import re
import sys
import tempfile
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd

import ktdfin

ROOT = Path(__file__).resolve().parents[1]
INK, GREY, LINE = "#1f2430", "#5b6475", "#c9ced8"
BLUE, ORANGE, GREEN = "#0072b2", "#c85200", "#00795a"
PALE = {INK: "#f4f5f8", BLUE: "#e6f2fa", ORANGE: "#fdeee2", GREEN: "#e0f4ec", GREY: "#fff6d9"}
SHADES = ("#9ccbe8", "#3d96c9", "#004c78")
LINE_HEIGHT = 20


def svg(width: int, height: int, title: str, parts: list[str]) -> str:
    """On white, so that it can be read on a dark page too."""
    font = "Helvetica, Arial, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            f' font-family="{font}" font-size="15" role="img">',
            f"<title>{escape(title)}</title>",
            '<marker id="tip" viewBox="0 0 10 10" refX="9" refY="5" markerWidth="7" markerHeight="7"'
            f' orient="auto-start-reverse"><path d="M0 0L10 5L0 10z" fill="{GREY}"/></marker>',
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def text(x: float, y: float, words: str, colour: str = INK, anchor: str = "middle") -> str:
    """One element for each line, centred on `y`. A line that starts with a star is bold."""
    lines = words.split("\n")
    top = y - (len(lines) - 1) * LINE_HEIGHT / 2 + 5
    elements = []
    for number, line in enumerate(lines):
        weight = ' font-weight="bold"' if line.startswith("*") else ""
        place = f'x="{x:g}" y="{top + number * LINE_HEIGHT:g}" text-anchor="{anchor}"'
        elements.append(f'<text {place} fill="{colour}"{weight}>{escape(line.removeprefix("*"))}</text>')
    return "".join(elements)


def box(x: float, y: float, width: float, height: float, words: str = "", colour: str = INK) -> str:
    frame = f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="8" fill="{PALE[colour]}" stroke="{LINE}"/>'
    return frame + (text(x + width / 2, y + height / 2, words) if words else "")


def line(points: list[tuple[float, float]], colour: str = GREY, width: float = 1.5, more: str = "") -> str:
    corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="{width}"{more}/>'


def arrow(*points: tuple[float, float], both_ways: bool = False) -> str:
    return line(list(points), more=' marker-end="url(#tip)"' + (' marker-start="url(#tip)"' if both_ways else ""))


EXPERIMENTS = {
    "en": [
        ("*Twin", "*JPM, Jul–Dec 2024", "Same bars, other labels", "What does it earn when\nmemory cannot help?"),
        ("*Real run", "*NVDA, Jan–Jun 2024", "Its own bars and labels", "The return that\nis claimed"),
        ("*Shuffled market", "*NVDA, Jan–Jun 2024", "Same labels, other bars", "Does it also earn\non new bars?"),
    ],
    "zh": [
        ("*孪生行情", "*招商银行，2024年7–12月", "K线不变，更换标识", "记忆帮不上忙时，\n它能赚多少？"),
        ("*真实运行", "*贵州茅台，2024年1–6月", "自己的K线和标识", "声称的收益"),
        ("*打乱行情", "*贵州茅台，2024年1–6月", "标识不变，更换K线", "换了K线，\n它还能赚钱吗？"),
    ],
}


def experiments(language: str) -> str:
    """Blue is the backtest's own, and orange is what an experiment replaces. The paths are made up."""
    own, other = (np.random.RandomState(seed).normal(drift, 1, 60).cumsum() for seed, drift in ((3, 0.35), (8, -0.15)))
    panels = zip(EXPERIMENTS[language], (ORANGE, BLUE, BLUE), (BLUE, BLUE, ORANGE), (own, own, other), strict=True)
    parts = [arrow((305, 125), (265, 125)), arrow((555, 125), (595, 125))]
    for number, ((name, labels, change, question), label_colour, bar_colour, path) in enumerate(panels):
        left = 20 + 290 * number
        middle = left + 120
        heights = 185 - 85 * (path - path.min()) / np.ptp(path)
        parts += [
            text(middle, 26, name),
            box(left, 48, 240, 154),
            text(middle, 72, labels, label_colour),
            line(list(zip(np.linspace(left + 20, left + 220, len(path)), heights, strict=True)), bar_colour, 2.5),
            text(middle, 224, change),
            text(middle, 262, question, GREY),
        ]
    return svg(860, 296, ", ".join(panel[0].removeprefix("*") for panel in EXPERIMENTS[language]), parts)


# Each question of docs/verdicts.md#memory, and the answer that a yes gives.
RULES = [
    ("1. Was every decision made before its outcome,\nor is the agent a built-in one with no model?", "not_found"),
    ("2. Did it foresee unseen returns, or hold known winners,\nor does a replay find memory that paid?", "found"),
    ("3. Do you state that it had no model or traded live,\nand does no test contradict that?", "not_found"),
    ("4. Can the twins be trusted, and is the whole interval\nof the labels' worth below the effect?", "not_found"),
    ("5. Was anything about memory measured?", "inconclusive"),
]
COLOUR_OF = {"found": ORANGE, "not_found": GREEN, "inconclusive": GREY}


def verdict() -> str:
    parts = []
    for number, (question, answer) in enumerate(RULES):
        top = 20 + 94 * number
        middle = top + 29
        parts += [
            box(20, top, 440, 58, question),
            arrow((460, middle), (520, middle)),
            text(488, middle - 14, "yes", GREY),
            box(520, top + 9, 125, 40, f"*{answer}", COLOUR_OF[answer]),
            arrow((240, top + 58), (240, top + 94)),
            text(252, top + 75, "no", GREY, "start"),
        ]
        if number in (1, 3):
            parts += [
                arrow((645, middle), (735, middle)),
                text(690, middle - 14, "if in doubt", GREY),
                box(735, top + 9, 115, 40, "*inconclusive", GREY),
            ]
    doubt = "In doubt: a file could be read in another way,\nor real data reached a twin or a shuffled market."
    parts += [box(178, 490, 125, 40, "*untested"), text(520, 510, doubt, GREY, "start")]
    return svg(870, 550, "The verdict on memory as a decision tree", parts)


def verify() -> str:
    routes = [
        ("prices", "Serves the real bars or a twin's,\nin the vendor's own format", "*Your prices\n--market", BLUE),
        ("model calls", "Records them,\nand counts them against --budget", "*Model provider", BLUE),
        (
            "news and\nfundamentals",
            "Withholds what came later, and\ntranslates the labels for each twin",
            "*Allowed hosts\n--allow HOST",
            BLUE,
        ),
        ("anything else", "Refuses it,\nand lists it in the report", "", ORANGE),
    ]
    parts = [
        box(20, 56, 150, 324, "*Your agent\nunchanged,\nstarted for the\nreal run and\nfor each twin"),
        box(290, 20, 310, 376),
        text(445, 39, "*ktdfin verify"),
    ]
    for number, (request, action, source, colour) in enumerate(routes):
        top = 56 + 86 * number
        middle = top + 33
        parts += [
            text(230, middle - 16 - 10 * request.count("\n"), request, GREY),
            arrow((170, middle), (305, middle), both_ways=bool(source)),
            box(305, top, 280, 66, action, colour),
        ]
        if source:
            parts += [arrow((585, middle), (680, middle), both_ways=True), box(680, top, 160, 66, source)]
    return svg(860, 416, "verify stands between the agent and the world", parts)


PROMPT = "Today is 2024-05-10. NVDA closed at 887.47 on May 9. Buy, hold or sell?"
HIDES = {"bright": "nothing", "stock-blind": "tickers and names", "date-blind": "dates", "blinded": "both"}


def masks() -> str:
    bars = pd.MultiIndex.from_product([pd.bdate_range("2024-01-02", "2024-06-28"), ["AAPL", "MSFT", "NVDA"]])
    table = pd.DataFrame(1.0, bars, ["open", "high", "low", "close", "volume"]).rename_axis(["date", "symbol"])
    market = ktdfin.load_market(table.reset_index())
    parts = []
    for number, (level, hides) in enumerate(HIDES.items()):
        with tempfile.TemporaryDirectory() as folder:
            masked = ktdfin.mask(PROMPT, market, mask=level, as_of="2024-05-10", key=Path(folder, "key.json"))
        masked = re.sub(r"asset_\d+", "asset_0042", escape(masked))  # Each new key draws other numbers.
        masked = re.sub(r"asset_\d+|day_[+-]\d+", rf'<tspan fill="{ORANGE}" font-weight="bold">\g<0></tspan>', masked)
        masked = re.sub("NVDA|2024-05-10|May 9", rf'<tspan fill="{BLUE}" font-weight="bold">\g<0></tspan>', masked)
        top = 16 + 64 * number
        parts += [
            text(20, top + 15, f"*{level}", anchor="start"),
            text(20, top + 35, f"hides {hides}", GREY, "start"),
            box(205, top, 635, 50),
            f'<text x="223" y="{top + 30}" fill="{INK}">{masked}</text>',
        ]
    return svg(860, 274, "One prompt under each of the four masks", parts)


def power() -> str:
    study = (ROOT / "probes" / "verdicts" / "README.md").read_text("utf-8")
    table = study.partition("| Stocks | 3 months | 6 months | 12 months |")[2].partition("\n\n")[0]
    rows = [[int(number) for number in re.findall(r"\d+", row)] for row in table.splitlines()[2:]]
    parts = [text(20, 24, "*Trials in which twins found a memory with an IC of 0.2", anchor="start")]
    for panel, market in enumerate(("CSI300", "S&P 500")):
        left = 70 + 410 * panel
        parts.append(text(left + 175, 62, f"*{market}"))
        for percent in (0, 50, 100):
            level = 290 - 1.9 * percent
            parts += [
                line([(left, level), (left + 350, level)], LINE, 1),
                text(left - 8, level, f"{percent}%", GREY, "end"),
            ]
        for group, months in enumerate((3, 6, 12)):
            parts.append(text(left + 60 + 115 * group, 308, f"{months} months"))
            for place, ((_, *rates), colour) in enumerate(zip(rows, SHADES, strict=True)):
                rate = rates[2 * group + panel]
                x, top = left + 13 + 115 * group + 32 * place, 290 - 1.9 * rate
                parts.append(f'<rect x="{x}" y="{top:g}" width="30" height="{290 - top:g}" fill="{colour}"/>')
                parts.append(text(x + 15, top - 11, str(rate)))
    for place, ((stocks, *_), colour) in enumerate(zip(rows, SHADES, strict=True)):
        x = 540 + 100 * place
        parts.append(f'<rect x="{x}" y="17" width="14" height="14" fill="{colour}"/>')
        parts.append(text(x + 20, 24, f"{stocks} stocks" if stocks > 1 else "1 stock", anchor="start"))
    return svg(860, 332, "The chance of finding a memory, by the size of the backtest", parts)


def main() -> None:
    pictures = {
        "experiments.svg": experiments("en"),
        "experiments.zh.svg": experiments("zh"),
        "masks.svg": masks(),
        "power.svg": power(),
        "verdict.svg": verdict(),
        "verify.svg": verify(),
    }
    for name, picture in pictures.items():
        path = ROOT / "docs" / "pictures" / name
        if "--check" not in sys.argv:
            path.write_text(picture, "utf-8", newline="\n")
        elif path.read_text("utf-8") != picture:
            sys.exit(f"docs/pictures/{name} is out of date. Run: python .ci/pictures.py")


if __name__ == "__main__":
    main()
