"""The only way from real identifiers to what an agent sees, and back."""

from ktdfin.masking._guard import Guard, finder_for
from ktdfin.masking._harden import WITHHELD, coarse_return, hardened, hardened_indicator
from ktdfin.masking._mask import EXTRA_LEVELS, LEVELS, Mask, prompts_name, seeded_order
from ktdfin.masking._text_mask import TextMask, shift_dates

__all__ = [
    "EXTRA_LEVELS",
    "LEVELS",
    "WITHHELD",
    "Guard",
    "Mask",
    "TextMask",
    "coarse_return",
    "finder_for",
    "hardened",
    "hardened_indicator",
    "prompts_name",
    "seeded_order",
    "shift_dates",
]
