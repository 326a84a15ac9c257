"""Tickers, company names, indices, industries and dates in Chinese and English text: finding and labelling them."""

from ktdfin.masking.text._calendar import RelativeCalendar, date_bounds, format_date, period_style, style_of
from ktdfin.masking.text._dates import find_dates
from ktdfin.masking.text._epochs import moved_epoch
from ktdfin.masking.text._finder import Finder
from ktdfin.masking.text._key import Replacement, TextKey, Unmasker, alias, apply_replacements
from ktdfin.masking.text._labeller import Labeller
from ktdfin.masking.text._listed import is_unmistakable, known_securities, listed_securities, unlisted_tickers
from ktdfin.masking.text._mention import Mention
from ktdfin.masking.text._values import distinct_keys, rewrite_value
from ktdfin.masking.text._vocabulary import INDICES, SECTORS

__all__ = [
    "INDICES",
    "SECTORS",
    "Finder",
    "Labeller",
    "Mention",
    "RelativeCalendar",
    "Replacement",
    "TextKey",
    "Unmasker",
    "alias",
    "apply_replacements",
    "date_bounds",
    "distinct_keys",
    "find_dates",
    "format_date",
    "is_unmistakable",
    "known_securities",
    "listed_securities",
    "moved_epoch",
    "period_style",
    "rewrite_value",
    "style_of",
    "unlisted_tickers",
]
