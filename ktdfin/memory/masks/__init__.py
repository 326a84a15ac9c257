"""What masks, a probe and a recall test show about an agent. It is reported, and neither finds nor rules out memory."""

from ktdfin.memory.masks._arms import best_pair, gap_between
from ktdfin.memory.masks._compare import Comparisons, compare
from ktdfin.memory.masks._mask_check import MaskCheck, model_name

__all__ = ["Comparisons", "MaskCheck", "best_pair", "compare", "gap_between", "model_name"]
