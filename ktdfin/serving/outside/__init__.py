"""Fundamentals and news: from a vendor that the user allows or from the market, cut at the decision and translated."""

from ktdfin.serving.outside._delivery import Horizon, LaterItems
from ktdfin.serving.outside._desk import Desk, OutsideUse, Sources
from ktdfin.serving.outside._record import VendorRecord

__all__ = ["Desk", "Horizon", "LaterItems", "OutsideUse", "Sources", "VendorRecord"]
