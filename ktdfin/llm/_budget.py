"""The account of a folder's spending, which keeps it under its budget however many calls are in flight.

A session and the proxy use it alike. Before a call they ask `cost_of` what it may cost, and `Account.reserve` sets that
aside. After it they `add` what was paid, and `release` the rest.
"""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from ktdfin.errors import UnfinishedError, UsageError
from ktdfin.llm._catalogue import highest_cost, longest_possible_reply, priced
from ktdfin.llm._messages import Model, Usage

_ROUNDING = 1e-12  # US dollars


@dataclass
class ReplyLengths:
    """What the replies so far say of the next one's length.

    Attributes
    ----------
    longest
        In tokens, hidden reasoning included.
    passed_limit
        A reply was longer than its request allowed. Some providers leave reasoning out of that limit.
    """

    longest: int = 0
    passed_limit: bool = False

    def add(self, tokens: int, limit: int | None) -> None:
        self.longest = max(self.longest, tokens)
        if limit and tokens > limit:
            self.passed_limit = True


class CallSize(NamedTuple):
    """What is known of a call's tokens before it is sent.

    Attributes
    ----------
    most_input, likely_input
        A bound on the request's tokens, and an estimate of them.
    likely_output
        A guess, which serves until a real reply has been seen.
    replies
        How many replies it asks for. The model's `max_tokens` limits each of them.
    """

    most_input: int
    likely_input: int
    likely_output: int
    replies: int = 1


class CallCost(NamedTuple):
    """What one call may cost, in US dollars. Both are None when the price is unknown.

    Attributes
    ----------
    most
        With the longest reply that it can get. This is set aside while other calls are in flight.
    needed
        What the budget must have left for the call to go alone, and what it is charged if its reply breaks off.
        Under a limit on the reply that is `most`. Without one, a small budget could never afford `most`, so this is
        the cost with the longest reply so far.
    """

    most: float | None
    needed: float | None


def cost_of(model: Model, size: CallSize, lengths: ReplyLengths) -> CallCost:
    if model.max_tokens and not lengths.passed_limit:
        most = highest_cost(model, size.most_input, size.replies * model.max_tokens)
        return CallCost(most, most)
    longest = max(longest_possible_reply(model), lengths.longest)
    most = highest_cost(model, size.most_input, size.replies * longest)
    likely = priced(model, 1, size.likely_input, lengths.longest or size.likely_output)
    return CallCost(most, likely.cost)


class Account:
    """`budget` is in US dollars, or None for no limit. `spent` is what the folder has cost, earlier starts included."""

    def __init__(self, budget: float | None, spent: Usage) -> None:
        self._budget = budget
        self.spent = spent
        self._reserved: list[float] = []
        self._released = asyncio.Event()

    def reserve(self, model_name: str, cost: CallCost, alone: bool = False) -> bool:
        """Set money aside for a call, or say that it has to wait for one in flight. With `alone` it waits for all.

        Raises
        ------
        UsageError
            There is a budget, and the price of this call or of an earlier one is unknown.
        UnfinishedError
            Nothing is in flight, and the call still does not fit.
        """
        if self._budget is not None:
            if cost.most is None or cost.needed is None or self.spent.cost is None:
                raise UsageError(
                    f"A budget needs the price of every call, and {model_name} has or had none. Pass "
                    f"`--price IN,OUT` in US dollars per million tokens from the "
                    f"folder's first call on, or drop `--budget`."
                )
            left = self._budget - self.spent.cost + _ROUNDING
            if self._reserved and (alone or sum(self._reserved) + cost.most > left):
                return False
            if cost.needed > left:
                raise UnfinishedError(
                    f"Stopped at ${self.spent.cost:,.4f} of the ${self._budget:,.4g} budget, since the next call may "
                    f"cost ${cost.needed:,.4f}. Run the same command with a higher `--budget` "
                    "to go on. No reply is paid for twice."
                )
        self._reserved.append(cost.most or 0.0)
        return True

    def add(self, paid: Usage) -> None:
        self.spent += paid

    def release(self, cost: CallCost) -> None:
        """Give back what was set aside for a call that has ended."""
        self._reserved.remove(cost.most or 0.0)
        self._released.set()

    async def next_release(self) -> None:
        self._released.clear()
        await self._released.wait()
