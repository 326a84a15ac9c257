"""What is wrong with a market's data, by symbol and date."""

from ktdfin.market.checks._bars import bar_adjustment, bar_defects, mean_price, volume_shifts
from ktdfin.market.checks._coverage import coverage_defects
from ktdfin.market.checks._defect import CHECKS, DataCheck, Defect, DefectCase, Panel, defect, moment

__all__ = [
    "CHECKS",
    "DataCheck",
    "Defect",
    "DefectCase",
    "Panel",
    "bar_adjustment",
    "bar_defects",
    "coverage_defects",
    "defect",
    "mean_price",
    "moment",
    "volume_shifts",
]
