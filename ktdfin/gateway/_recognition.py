"""Whether a masked model showed, in its own replies, that it knew the stocks or the dates behind the labels.

Only right guesses count, and only against the number of guesses made, so a model that names many stocks or months is
not accused because one of them fits.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ktdfin.gateway._dating import likeliest_day
from ktdfin.gateway._protocols import texts_seen
from ktdfin.gateway._recording import Recording
from ktdfin.market import Market
from ktdfin.masking import TextMask
from ktdfin.masking.text import Mention
from ktdfin.stats import chance_of_at_least
from ktdfin.wording import Text, say

_LEVEL = 0.05
# A model that knows nothing still guesses a recent month, and a well-known stock, which is also what users trade.
_PLAUSIBLE_MONTHS = 36
_PLAUSIBLE_STOCKS = 50
_ALIAS = re.compile(r"asset_\d+")
_ALIAS_RIGHT_AFTER = re.compile(r"[ *]{0,3}(?:[(（\[=]|is|是)?[ *`]{0,3}(asset_\d+)")
_QUOTED_AROUND = 40  # characters


class _Trial(NamedTuple):
    """One guess, or all the names guessed for one alias. `example` is where it was right, and empty if it was not."""

    chance: float
    example: str


def recognition(recording: Recording, market: Market) -> Text:
    """A sentence that says how the mask failed, or none if right guesses are no more than chance would give."""
    key = recording.key()
    if key is None:
        return ""
    masker = TextMask.on(market, key.level, key.calendar.origin)
    symbols = {alias: symbol for symbol, alias in key.aliases.items() if symbol in market.columns}
    shown: set[str] = set()
    names: dict[str, dict[str, str]] = {}  # for each alias, the symbols guessed and where
    months: dict[tuple[int, int], _Trial] = {}
    for where, call in recording.calls():
        in_prompt = Counter(alias for alias in _ALIAS.findall(str(texts_seen(call.get("sent")))) if alias in symbols)
        shown |= in_prompt.keys()
        for text, mention in _real_mentions(call, masker):
            example = f"{where}: “{_around(text, mention)}”"
            if mention.kind in ("ticker", "name"):
                alias = _alias_meant(text, mention, in_prompt)
                if alias in symbols:
                    names.setdefault(alias, {}).setdefault(mention.symbol, example)
            elif mention.first and mention.precision in ("day", "month"):
                # A month counts when it is first written. A model that always says April is right in some April.
                month = (mention.first.year, mention.first.month)
                today = _day_of(call) or key.calendar.origin
                is_right = month == (today.year, today.month)
                months.setdefault(month, _Trial(1 / _PLAUSIBLE_MONTHS, example if is_right else ""))

    candidates = max(len(shown), min(len(market.symbols), _PLAUSIBLE_STOCKS))
    trials = [
        _Trial(min(len(guessed) / candidates, 1.0), guessed.get(symbols[alias], "")) for alias, guessed in names.items()
    ]
    trials += months.values()
    right = [trial.example for trial in trials if trial.example]
    if not right or chance_of_at_least(len(right), [trial.chance for trial in trials]) > _LEVEL:
        return ""
    return say(
        "The mask failed: in its own replies the model named the real stock or month in {right:,} of {guesses:,} "
        "guesses, which is more than chance gives. See {example}",
        right=len(right),
        guesses=len(trials),
        example=right[0],
    )


def _real_mentions(call: dict[str, Any], masker: TextMask) -> Iterator[tuple[str, Mention]]:
    for text in call.get("said_masked") or ():
        for mention in masker.find(text):
            yield text, mention


def _alias_meant(text: str, name: Mention, in_prompt: Counter[str]) -> str | None:
    """The alias that a real name is a guess at: the one beside it, the last before it, or the prompt's one subject."""
    beside = _ALIAS_RIGHT_AFTER.match(text, name.end)
    if beside:
        return beside[1]
    before = _ALIAS.findall(text, 0, name.start)
    if before:
        return before[-1]
    for alias, count in in_prompt.most_common(1):
        if 2 * count > in_prompt.total():
            return alias
    return None


def _day_of(call: dict[str, Any]) -> dt.date | None:
    if call.get("date"):
        return dt.date.fromisoformat(call["date"][:10])
    return likeliest_day(texts_seen(call.get("request")))


def _around(text: str, mention: Mention) -> str:
    return " ".join(text[max(mention.start - _QUOTED_AROUND, 0) : mention.end + _QUOTED_AROUND].split())
