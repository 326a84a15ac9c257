"""Recorded prompts as questions for an attacker."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ktdfin.errors import DataError, UsageError
from ktdfin.gateway._protocols import texts_seen
from ktdfin.gateway._recording import Recording
from ktdfin.market import Market
from ktdfin.masking import TextMask
from ktdfin.masking.text import TextKey, find_dates

_ALIAS = re.compile(r"asset_\d+")


class _Prompt(NamedTuple):
    text: str
    aliases: dict[str, str]
    day: dt.date


def draw_texts(recording: Recording, market: Market, most: int, seed: int) -> list[tuple[str, str, str, dt.date]]:
    """Up to `most` of (a prompt as the model got it, an alias in it, its symbol, the day).

    Prompts take turns, and each is asked about the stock that has been asked about least.
    """
    if recording.settings()["mask"] == "bright":
        raise UsageError(f"{recording.path} was recorded with `--mask bright`, which hides nothing. Give a masked one.")
    key = recording.key()
    # A recording can be far larger than memory, so it is read once to choose and once to fetch.
    unasked = [sorted(prompt.aliases) for prompt in _prompts(recording, key, market)] if key else []
    if key is None or not unasked:
        raise DataError(f"{recording.path} holds no answered call that names a security. There is nothing to attack.")
    random = np.random.RandomState(seed)
    order = random.permutation(len(unasked)).tolist()
    asked: Counter[str] = Counter()
    chosen: dict[int, list[str]] = {}
    while order and asked.total() < most:
        for number in order[: most - asked.total()]:
            alias = min(random.permutation(unasked[number]).tolist(), key=asked.__getitem__)
            unasked[number].remove(alias)
            chosen.setdefault(number, []).append(alias)
            asked[alias] += 1
        order = [number for number in order if unasked[number]]
    return [
        (prompt.text, alias, prompt.aliases[alias], prompt.day)
        for number, prompt in enumerate(_prompts(recording, key, market))
        for alias in chosen.get(number, ())
    ]


def _prompts(recording: Recording, key: TextKey, market: Market) -> Iterator[_Prompt]:
    """Each distinct prompt that names a security, with a last line that says which of its days is asked for."""
    symbols = {label: symbol for symbol, label in key.aliases.items()}
    met = set()
    finder = TextMask.on(market, "stock-blind", key.calendar.origin)
    for _, call in recording.calls():
        text = "\n\n".join(texts_seen(call.get("sent")))
        if hash(text) in met:
            continue
        met.add(hash(text))
        if key.level == "date-blind":
            securities = [mention for mention in finder.find(text) if mention.kind in ("ticker", "name")]
            aliases = {mention.symbol: mention.symbol for mention in securities}
        else:
            aliases = {label: symbols[label] for label in _ALIAS.findall(text) if label in symbols}
        if aliases:
            day = dt.date.fromisoformat(call["date"][:10]) if call.get("date") else _last_day(key.unmask(text), key)
            label = day if key.level == "stock-blind" else key.label_of(day, "day", assign=True)
            yield _Prompt(f"{text}\n\nThe current day is {label}.", aliases, day)


def _last_day(text: str, key: TextKey) -> dt.date:
    days = (date.first for date in find_dates(text) if date.first and date.first == date.last)
    return max(days, default=key.calendar.origin)
