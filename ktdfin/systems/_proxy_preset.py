"""What the proxy needs to know in order to stand before an outside system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ktdfin.market import Market


@dataclass(frozen=True)
class ProxyPreset:
    """The patterns are regular expressions, and an empty one matches nothing.

    Attributes
    ----------
    date_pattern
        Its group is a call's market date.
    undated_opening, date_from_prices
        The first matches a call that opens a decision without stating its date, and the second finds that date from
        the call's text and the market. Any other undated call belongs to a decision that is under way.
    default_market
        From the system's start command: its market, or the path of its prices.
    explain
        The model has to write dates for its tools, so it is told what the labels are.
    decides_before_open
        A call that is dated with a day alone has seen none of that day's trading, so a replay can score that day.
    fixed_text
        In masked text, the parts that are the same for everyone, such as a prompt's examples. Their labels would be a
        key to the rest, so they get dummies.
    wall_clock
        In a request's JSON, the stamps that differ after a restart.
    subject
        Its group is the one stock that a decision is about, which must have been masked.
    environment
        From the proxy's folder: further variables for the system.
    """

    name: str
    date_pattern: str
    default_market: Callable[[Sequence[str]], Market | Path]
    undated_opening: str = ""
    date_from_prices: Callable[[str, Market], str | None] | None = None
    explain: bool = False
    decides_before_open: bool = False
    fixed_text: str = ""
    wall_clock: str = ""
    subject: str = ""
    environment: Callable[[Path], dict[str, str]] = lambda folder: {}
