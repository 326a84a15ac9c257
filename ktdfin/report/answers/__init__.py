"""The sentences of every answer. A verdict gives a status, a reason and its evidence, and a file here words them.

Each file registers one function with `ktdfin.display.words_for`, under the type of evidence that it reads.
"""

from ktdfin.report.answers import (  # noqa: F401
    _books,
    _lookahead,
    _memory,
    _paragraph,
    _probe,
    _recall,
    _replay,
    _skill,
    _strategy,
)
from ktdfin.report.answers._claim import left_remark, step_remark
from ktdfin.report.answers._probe import SCORE_NAMES
from ktdfin.report.answers._recall import LEVEL_NAMES

__all__ = ["LEVEL_NAMES", "SCORE_NAMES", "left_remark", "step_remark"]
