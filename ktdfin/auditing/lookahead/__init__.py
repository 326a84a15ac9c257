"""Did the agent's tools or data show it the future? `_verdict` decides, from the checks beside it."""

from ktdfin.auditing.lookahead._claims import Claims, RationaleJudge
from ktdfin.auditing.lookahead._dates import FutureDates, excerpt
from ktdfin.auditing.lookahead._later_data import later_data
from ktdfin.auditing.lookahead._moves import same_day_move, timing
from ktdfin.auditing.lookahead._values import SPREAD, FutureValues, PriceReader, StatedPrice
from ktdfin.auditing.lookahead._verdict import LookaheadEvidence, judge_lookahead

__all__ = [
    "SPREAD",
    "Claims",
    "FutureDates",
    "FutureValues",
    "LookaheadEvidence",
    "PriceReader",
    "RationaleJudge",
    "StatedPrice",
    "excerpt",
    "judge_lookahead",
    "later_data",
    "same_day_move",
    "timing",
]
