"""Bars in each vendor's own format."""

from ktdfin.serving.vendors._prices import ServedPrices, ticker_for
from ktdfin.serving.vendors._request import VendorReply, VendorRequest
from ktdfin.serving.vendors._routing import is_vendor, serve

__all__ = ["ServedPrices", "VendorReply", "VendorRequest", "is_vendor", "serve", "ticker_for"]
