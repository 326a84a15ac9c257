"""Markets: bars, membership, trading rules and factors, and where they come from."""

from ktdfin.market._clock import DAY, clock, from_utc, is_local_already, period_bounds
from ktdfin.market._dated import FUNDAMENTALS, NEWS, end_of_day, published_by, with_dated
from ktdfin.market._factors import ALPHA9, EXTRA_STYLES, VALUATION_STYLES, indicator, indicators
from ktdfin.market._growing import continued, cut, narrowed, one_ahead, with_members
from ktdfin.market._indices import index_named
from ktdfin.market._market import VENDOR_FIELDS, Benchmark, Market, fill_forward, lagged
from ktdfin.market._names import unmarked
from ktdfin.market._rules import (
    A_SHARE,
    CRYPTO,
    UNKNOWN,
    US,
    Rules,
    home_of,
    prices_at_limit,
    rules_for,
)
from ktdfin.market._simulator import planted_signal, simulate_market
from ktdfin.market._snapshot import as_first_stored, read_snapshot, write_snapshot
from ktdfin.market._stated_rules import RulesSource, describe_rules_over, stated_rules, with_rules
from ktdfin.market._symbols import Security, board_of, canonical_symbol, is_a_share, is_fund
from ktdfin.market._tickers import other_tickers, renamed_symbols
from ktdfin.market._windows import Window, parse_day, parse_windows, refuse_hindsight
from ktdfin.market.checks import CHECKS, DataCheck
from ktdfin.market.fetching import Fetched, FetchProgress, fetch, fetch_command, fetch_market, find_fetched
from ktdfin.market.files import market_from_bars

__all__ = [
    "ALPHA9",
    "A_SHARE",
    "CHECKS",
    "CRYPTO",
    "DAY",
    "EXTRA_STYLES",
    "FUNDAMENTALS",
    "NEWS",
    "UNKNOWN",
    "US",
    "VALUATION_STYLES",
    "VENDOR_FIELDS",
    "Benchmark",
    "DataCheck",
    "FetchProgress",
    "Fetched",
    "Market",
    "Rules",
    "RulesSource",
    "Security",
    "Window",
    "as_first_stored",
    "board_of",
    "canonical_symbol",
    "clock",
    "continued",
    "cut",
    "describe_rules_over",
    "end_of_day",
    "fetch",
    "fetch_command",
    "fetch_market",
    "fill_forward",
    "find_fetched",
    "from_utc",
    "home_of",
    "index_named",
    "indicator",
    "indicators",
    "is_a_share",
    "is_fund",
    "is_local_already",
    "lagged",
    "market_from_bars",
    "narrowed",
    "one_ahead",
    "other_tickers",
    "parse_day",
    "parse_windows",
    "period_bounds",
    "planted_signal",
    "prices_at_limit",
    "published_by",
    "read_snapshot",
    "refuse_hindsight",
    "renamed_symbols",
    "rules_for",
    "simulate_market",
    "stated_rules",
    "unmarked",
    "with_dated",
    "with_members",
    "with_rules",
    "write_snapshot",
]
