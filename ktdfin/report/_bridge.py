"""The first picture: where each bar lies on the way from the claimed return to what is left."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ktdfin.auditing import Claim, Verdict
from ktdfin.report import _words as words
from ktdfin.report._figures import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY, Caption, drawing
from ktdfin.report._language import translate
from ktdfin.report.answers import left_remark, step_remark
from ktdfin.wording import Text, percent

_COLOURS = {
    "own_trades": RED, "real_rules": ORANGE, "other": ORANGE, "market": GREY, "style": SKY, "industry": BLUE,
    "timing": PINK, "lookahead": RED, "memory": RED, "list": ORANGE,
}  # fmt: skip
_VISIBLE = 5e-4  # A smaller change prints as 0.0%.
_LEAST_SPAN = 0.01
# As style.css draws them on the page.
_FILLS: dict[str, dict[str, Any]] = {
    "measured": {},
    "estimated": {"fill": False, "hatch": "////"},
    "unsettled": {"alpha": 0.35, "linestyle": "--"},
    "untested": {"fill": False, "linestyle": "--"},
}

Extent = tuple[float, float]


@dataclass(frozen=True)
class BridgeRow:
    """`bar` and `whisker` are a left edge and a width, in percent of the track. `amount` is None if unknown.

    The amounts below the first row add up to that of the first.
    """

    name: str
    title: Text
    amount: float | None
    basis: str
    colour: str
    bar: Extent | None
    remark: Text = ""
    whisker: Extent | None = None
    stressed: bool = False


@dataclass(frozen=True)
class Bridge:
    rows: list[BridgeRow]
    zero: float


def bridge(claim: Claim, verdict: Verdict) -> Bridge:
    """The largest step is stressed. An untested one is drawn as an outline around all that it could take."""
    levels = list(accumulate((step.change for step in claim.deductions), initial=claim.claimed))
    left = claim.left
    interval = (left.low, left.high) if left and math.isfinite(left.error) else ()
    lowest = min(0.0, *levels, *interval)
    span = max(max(0.0, *levels, *interval) - lowest, _LEAST_SPAN)

    def extent(one: float, other: float) -> Extent:
        return round(100 * (min(one, other) - lowest) / span, 2), round(100 * abs(one - other) / span, 2)

    largest = max(abs(step.change) for step in claim.deductions)
    rows = [BridgeRow("claimed", words.claimed_title(claim), claim.claimed, "measured", INK, extent(0, claim.claimed))]
    for step, level in zip(claim.deductions, levels, strict=False):
        title = words.step_title(step)
        colour = _COLOURS[step.name]
        if step.basis == "untested":
            outline = extent(0, level) if level > 0 else None
            rows.append(BridgeRow(step.name, title, None, step.basis, colour, outline, step_remark(step)))
        elif abs(step.change) >= _VISIBLE or step.name not in ("own_trades", "other", "timing"):
            bar = extent(level, level + step.change) if abs(step.change) >= _VISIBLE else None
            stressed = abs(step.change) == largest >= _VISIBLE
            rows.append(
                BridgeRow(step.name, title, step.earned, step.basis, colour, bar, step_remark(step), stressed=stressed)
            )
    rows.append(
        BridgeRow(
            "left",
            words.left_title(claim),
            left.value if left else None,
            claim.left_basis,
            GREEN if verdict.skill.status == "found" else INK,
            extent(0, left.value) if left else None,
            left_remark(claim),
            extent(*interval) if interval else None,
        )
    )
    return Bridge(rows, extent(0, 0)[0])


def draw_bridge(caption: Caption, bridge: Bridge) -> None:
    """The page lays the bridge out in HTML, so that its words can wrap. This is the same picture for a file."""
    with drawing(caption, 6.0, 0.3 + 0.26 * len(bridge.rows), left=2.3, bottom=0.1) as drawn:
        axes = drawn.axes
        for at, row in enumerate(bridge.rows):
            if row.bar:
                left, width = row.bar
                axes.barh(at, width, 0.62, left, color=row.colour, edgecolor=row.colour, **_FILLS[row.basis])
            if row.whisker:
                axes.plot([row.whisker[0], sum(row.whisker)], [at, at], color=INK, linewidth=1, marker="|")
            amount = "?" if row.amount is None else percent(row.amount)
            if row.amount is not None and row.basis in ("estimated", "unsettled"):
                amount += f" ({translate(words.BASES[row.basis])})"
            axes.text(103, at, amount, va="center", color=INK)
        axes.axvline(bridge.zero, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(bridge.rows)), [translate(row.title) for row in bridge.rows])
        axes.set(xticks=[], xlim=(-1, 101), ylim=(len(bridge.rows) - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
