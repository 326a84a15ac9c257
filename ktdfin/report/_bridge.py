"""The first picture: where each bar lies on the way from the claimed return to what is left."""

import math
from dataclasses import dataclass
from itertools import accumulate

from ktdfin.auditing import Claim, Verdict
from ktdfin.report import _words as words
from ktdfin.report._figures import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY
from ktdfin.report.answers import left_remark, step_remark
from ktdfin.wording import Text

_COLOURS = {
    "own_trades": RED, "real_rules": ORANGE, "other": ORANGE, "market": GREY, "style": SKY, "industry": BLUE,
    "timing": PINK, "lookahead": RED, "memory": RED, "list": ORANGE,
}  # fmt: skip
_VISIBLE = 5e-4  # A smaller change prints as 0.0%.
_LEAST_SPAN = 0.01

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
