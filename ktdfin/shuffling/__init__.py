"""Markets whose labels and bars do not belong together, and the keys that tell how they were made.

A shuffled market has the backtest's tickers and dates over other bars. A twin has its bars under other labels.
"""

from ktdfin.shuffling._folder import ShuffleWriter, read_shuffle, read_twin, stored_lag_days, twin_task, write_shuffle
from ktdfin.shuffling._key import ShuffleKey
from ktdfin.shuffling._shuffle import (
    SHORTEST_LAG_DAYS,
    SHUFFLED,
    Shuffle,
    apply_key,
    lag_outside,
    market_to_audit,
    shuffle_market,
)
from ktdfin.shuffling._table import bars_of, offered_columns, require_opens, write_table
from ktdfin.shuffling._translation import Translation, spelled_like
from ktdfin.shuffling._twin import (
    DISGUISE,
    SAME_STOCKS,
    TWIN,
    Twin,
    TwinKey,
    apply_twin_key,
    planned_twins,
    twin_market,
)
from ktdfin.shuffling._units import Unit, unit_of

__all__ = [
    "DISGUISE",
    "SAME_STOCKS",
    "SHORTEST_LAG_DAYS",
    "SHUFFLED",
    "TWIN",
    "Shuffle",
    "ShuffleKey",
    "ShuffleWriter",
    "Translation",
    "Twin",
    "TwinKey",
    "Unit",
    "apply_key",
    "apply_twin_key",
    "bars_of",
    "lag_outside",
    "market_to_audit",
    "offered_columns",
    "planned_twins",
    "read_shuffle",
    "read_twin",
    "require_opens",
    "shuffle_market",
    "spelled_like",
    "stored_lag_days",
    "twin_market",
    "twin_task",
    "unit_of",
    "write_shuffle",
    "write_table",
]
