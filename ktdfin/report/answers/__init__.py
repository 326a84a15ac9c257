"""The sentences of every answer. A verdict gives a status, a reason and its evidence, and a file here words them.

Each file registers one function with `ktdfin.display.words_for`, under the type of evidence that it reads.
The words of a probe and of a strategy's gates lie with their pages, in `report.probe` and `report.strategy`.
"""

from ktdfin.report.answers import (  # noqa: F401
    _books,
    _lookahead,
    _memory,
    _paragraph,
    _recall,
    _replay,
    _skill,
)
from ktdfin.report.answers._claim import left_remark, step_remark
from ktdfin.report.answers._recall import LEVEL_NAMES

__all__ = ["LEVEL_NAMES", "left_remark", "step_remark"]
