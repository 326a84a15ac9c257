"""The first picture: the claimed return, each part of it, and what is left, as bars from zero."""

import math
from dataclasses import dataclass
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
_LEAST_SPAN = 0.01
_COULD_BE_ALL = ("memory", "lookahead")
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
    """The largest step is stressed. Memory or look-ahead that is not measured is outlined around the whole claim."""
    left = claim.left
    amounts = [0.0, claim.claimed, *(step.earned for step in claim.deductions), left.value if left else 0.0]
    interval = (left.low, left.high) if left and math.isfinite(left.error) else ()
    lowest = min(*amounts, *interval)
    span = max(max(*amounts, *interval) - lowest, _LEAST_SPAN)

    def extent(one: float, other: float) -> Extent:
        return round(100 * (min(one, other) - lowest) / span, 2), round(100 * abs(one - other) / span, 2)

    largest = max(abs(step.change) for step in claim.deductions)
    rows = [BridgeRow("claimed", words.claimed_title(claim), claim.claimed, "measured", INK, extent(0, claim.claimed))]
    for step in claim.deductions:
        title = words.step_title(step)
        colour = _COLOURS[step.name]
        if step.basis == "untested":
            outline = extent(0, claim.claimed) if claim.claimed > 0 and step.name in _COULD_BE_ALL else None
            rows.append(BridgeRow(step.name, title, None, step.basis, colour, outline, step_remark(step)))
        elif step.is_visible or step.name not in ("own_trades", "other", "timing"):
            bar = extent(0, step.earned) if step.is_visible else None
            stressed = step.is_visible and abs(step.change) == largest
            rows.append(
                BridgeRow(step.name, title, step.earned, step.basis, colour, bar, step_remark(step), stressed=stressed)
            )
    rows.append(
        BridgeRow(
            "left",
            words.left_title(claim),
            left.value if left else None,
            "unsettled" if left and claim.left_basis == "untested" else claim.left_basis,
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
            if row.basis == "estimated" or (row.basis == "unsettled" and row.name != "left"):
                amount += f" ({translate(words.BASES[row.basis])})"
            axes.text(103, at, amount, va="center", color=INK)
        axes.axvline(bridge.zero, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(bridge.rows)), [translate(row.title) for row in bridge.rows])
        axes.set(xticks=[], xlim=(-1, 101), ylim=(len(bridge.rows) - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
