"""Whether the replies on twins name the real stocks or months, more often than guessing would."""

from collections.abc import Callable, Iterator

import numpy as np

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._fills import when
from ktdfin.auditing.lookahead import excerpt
from ktdfin.backtests import Backtest, Passage
from ktdfin.masking.text import Finder
from ktdfin.shuffling import Twin
from ktdfin.wording import say

# A model that knows nothing still names a well-known stock, which is also what users trade, or a recent month.
_PLAUSIBLE_STOCKS = 50
_PLAUSIBLE_MONTHS = 12


def recognised(backtest: Backtest, twin: Twin, finder: Callable[[], Finder]) -> Finding | None:
    """The right guesses in one twin's replies. A stock or a month counts when it is first named."""
    hidden = twin.key.labels.keys() - twin.market.columns.keys()
    real_months = twin.real.days[twin.real_days].astype("datetime64[M]")
    chances: dict[object, float] = {}
    right = []
    for passage in _replies(backtest):
        today = min(int(np.searchsorted(twin.market.days, passage.time.astype("datetime64[D]"))), len(real_months) - 1)
        for mention in finder().find(passage.text):
            guess: object
            if mention.kind in ("ticker", "name") and hidden and mention.symbol not in twin.market.columns:
                guess = mention.symbol
                chance = min(len(hidden) / _PLAUSIBLE_STOCKS, 1.0)
                is_right = guess in hidden
            elif mention.first and mention.precision == "month":
                guess = np.datetime64(mention.first, "M")
                chance = 1 / _PLAUSIBLE_MONTHS
                is_right = guess == real_months[today]
            else:
                continue
            if is_right and guess not in chances:
                text = say(
                    "The reply of {decision} names the real stock or month: “{text}”",
                    decision=when(passage.time),
                    text=excerpt(passage.text, mention.start, mention.end),
                )
                right.append(Evidence(passage.place(mention.start), text))
            chances.setdefault(guess, chance)
    if not chances:
        return None
    summary = say("Replies on a twin that name the real stock or month. A few can be chance.")
    details = {"chances": list(chances.values())}
    return Finding("recognised", len(right), summary, tuple(right[:MOST_EVIDENCE]), details, warning=True)


def _replies(backtest: Backtest) -> Iterator[Passage]:
    """What the model said or, where no call is recorded, the reasons that the agent gave."""
    said = [passage for passage in backtest.passages() if passage.role == "said"]
    said = [passage._replace(time=backtest.end) if np.isnat(passage.time) else passage for passage in said]
    yield from said
    for table in (backtest.steps, backtest.orders):
        if not said and table is not None and "reason" in table:
            rows = table.dropna(subset="reason").drop_duplicates("reason")
            for time, reason in zip(rows["time"].to_numpy(), rows["reason"], strict=True):
                if reason:
                    yield Passage(time, "said", str(reason), backtest.name)
