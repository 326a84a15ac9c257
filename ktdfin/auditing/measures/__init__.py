"""What is measured on one backtest's positions, for the verdicts on memory and skill to read."""

from ktdfin.auditing.measures._cutoff import CutoffSplit, split_at
from ktdfin.auditing.measures._lots import gain_in_real_lots
from ktdfin.auditing.measures._own_list import OwnList, own_list_of
from ktdfin.auditing.measures._positions import Positions

__all__ = ["CutoffSplit", "OwnList", "Positions", "gain_in_real_lots", "own_list_of", "split_at"]
