"""Real markets from baostock, Yahoo and akshare's sites, kept in the user's cache folder.

`_fetch` has the steps. `_request` reads what is wanted, `_members` finds its securities, `_downloads` brings their bars
up to date from `_sources`, and `_store` keeps it all. Every request goes through `_client` to `_worker`, a process of
its own.
"""

from ktdfin.market.fetching._downloads import Progress as FetchProgress
from ktdfin.market.fetching._fetch import Fetched, fetch, fetch_market, find_fetched
from ktdfin.market.fetching._request import FETCHABLE, fetch_command
from ktdfin.market.fetching._store import read_fetched, stored_names

__all__ = [
    "FETCHABLE",
    "FetchProgress",
    "Fetched",
    "fetch",
    "fetch_command",
    "fetch_market",
    "find_fetched",
    "read_fetched",
    "stored_names",
]
