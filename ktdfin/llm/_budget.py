"""The account of a folder's spending, which keeps it under its budget however many calls are in flight.

A session and the proxy use it alike. Before a call they ask `cost_of` what it may cost, and `Account.reserve` sets that
aside. After it they `add` what was paid, and `release` the rest.
"""

import asyncio
import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias

from ktdfin.errors import UnfinishedError, UsageError
from ktdfin.llm._catalogue import longest_possible_reply
from ktdfin.llm._messages import Model, Usage
from ktdfin.llm._prices import Surcharges, bills_cache_writes, priced

# US dollars; "auto" for `DEFAULT_BUDGET` on the calls whose price is known; or None for no limit.
Budget: TypeAlias = float | Literal["auto"] | None

DEFAULT_BUDGET = 20.0  # US dollars
_ROUNDING = 1e-12  # US dollars


def check_budget(budget: Budget) -> None:
    is_an_amount = isinstance(budget, Real) and 0 <= budget <= math.inf
    if not is_an_amount and budget not in ("auto", None):
        raise UsageError(f"`--budget` is {budget!r}. Give US dollars from 0, or `--budget none` for no limit.")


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
    tiers
        The kinds of service that it may be billed for, such as ``priority``.
    asks_for_cache
        It tells the provider to write the prompt to its cache.
    """

    most_input: int
    likely_input: int
    likely_output: int
    replies: int = 1
    tiers: frozenset[str] = frozenset()
    asks_for_cache: bool = False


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
    may_write_to_cache = size.asks_for_cache or bills_cache_writes(model)

    def cost(input_tokens: int, output_tokens: int) -> float | None:
        surcharges = Surcharges(size.tiers, long_cache_writes=input_tokens if may_write_to_cache else 0)
        return priced(model, 1, input_tokens, output_tokens, surcharges).cost

    if model.max_tokens and not lengths.passed_limit:
        most = cost(size.most_input, size.replies * model.max_tokens)
        return CallCost(most, most)
    longest = max(longest_possible_reply(model), lengths.longest)
    most = cost(size.most_input, size.replies * longest)
    return CallCost(most, cost(size.likely_input, lengths.longest or size.likely_output))


class Account:
    """`spent` is what the folder has cost, earlier starts included.

    A budget that the user states covers every call, so one without a price is refused. The default one covers the
    calls that have a price, and lets the others pass.
    """

    def __init__(self, budget: Budget, spent: Usage | None = None) -> None:
        self._is_default = budget == "auto"
        self._limit = DEFAULT_BUDGET if budget == "auto" else budget
        self.spent = spent or Usage()
        self._known_cost = self.spent.cost or 0.0
        self._reserved: list[float] = []
        self._released = asyncio.Event()

    def outlook(self, estimate: Usage | None = None) -> str:
        """What the budget means for calls that are about to be made, whose cost may have an `estimate`."""
        if self._limit is None:
            return "No budget is set."
        if self._is_default and estimate and estimate.cost is None:
            return f"Only calls with a known price count towards {self._name}. `--price IN,OUT` gives a model one."
        left = max(self._limit - self._known_cost, 0)
        if estimate and (estimate.cost or 0) > left:
            return (
                f"That is more than the ${left:,.2f} left of {self._name}, so the work may stop early. {self._way_on}"
            )
        return f"Calls {'with a known price ' if self._is_default and not estimate else ''}stop at {self._name}."

    def reserve(self, model_name: str, cost: CallCost, alone: bool = False) -> bool:
        """Set money aside for a call, or say that it has to wait for one in flight. With `alone` it waits for all.

        Raises
        ------
        UsageError
            The user stated a budget, and the price of this call or of an earlier one is unknown.
        UnfinishedError
            Nothing is in flight, and the call still does not fit.
        """
        if self._limit is not None and not self._is_default and None in (cost.most, self.spent.cost):
            raise UsageError(
                f"A budget needs the price of every call, and {model_name} has or had none. Pass "
                f"`--price IN,OUT` in US dollars per million tokens from the "
                f"folder's first call on, or drop `--budget`."
            )
        if self._limit is not None and cost.most and cost.needed is not None:
            left = self._limit - self._known_cost + _ROUNDING
            if self._reserved and (alone or sum(self._reserved) + cost.most > left):
                return False
            if cost.needed > left:
                raise UnfinishedError(
                    f"Stopped at ${self._known_cost:,.4f} of {self._name}, since the next call may cost "
                    f"${cost.needed:,.4f}. {self._way_on} No reply is paid for twice."
                )
        self._reserved.append(cost.most or 0.0)
        return True

    @property
    def _name(self) -> str:
        return f"the {'default ' if self._is_default else ''}${self._limit:,.6g} budget"

    @property
    def _way_on(self) -> str:
        lift = ", or with `--budget none`," if self._is_default else ""
        return f"Run the same command with a higher `--budget`{lift} to go on."

    def add(self, paid: Usage) -> None:
        self.spent += paid
        self._known_cost += paid.cost or 0.0

    def release(self, cost: CallCost) -> None:
        """Give back what was set aside for a call that has ended."""
        self._reserved.remove(cost.most or 0.0)
        self._released.set()

    async def next_release(self) -> None:
        self._released.clear()
        await self._released.wait()
