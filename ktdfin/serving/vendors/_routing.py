"""Which vendor answers a request."""

import re

from ktdfin.serving.vendors import _alpha_vantage, _baostock, _eastmoney, _financial_datasets, _sina, _tushare, _yahoo
from ktdfin.serving.vendors._prices import ServedPrices
from ktdfin.serving.vendors._request import BadRequest, VendorReply, VendorRequest, json_reply

_VENDORS = (_yahoo, _eastmoney, _sina, _tushare, _baostock, _alpha_vantage, _financial_datasets)


def is_vendor(host: str) -> bool:
    """Whether some route of this host is served. The host is in lower case, without a port."""
    return any(re.fullmatch(vendor.HOSTS, host) for vendor in _VENDORS)


def serve(request: VendorRequest, prices: ServedPrices) -> VendorReply | None:
    """The vendor's reply, or None if the request is not for bars, a quote, or what a client needs to get them."""
    for vendor in _VENDORS:
        if re.fullmatch(vendor.HOSTS, request.host):
            try:
                return vendor.serve(request, prices)
            except BadRequest as error:
                return json_reply({"error": str(error)}, status=400)
    return None
