"""Bars in each vendor's own format."""

from ktdfin.serving.vendors._request import VendorReply, VendorRequest

__all__ = ["VendorReply", "VendorRequest"]
