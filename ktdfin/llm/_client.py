"""Calls that are paced, retried, kept within a budget and never paid for twice."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ktdfin.errors import KtdfinError, UnfinishedError, UsageError, WriteError
from ktdfin.llm import _litellm, _provider
from ktdfin.llm._budget import Account, Budget, CallCost, check_budget, cost_of
from ktdfin.llm._catalogue import retirement_of
from ktdfin.llm._direct import DirectCalls
from ktdfin.llm._failures import Failure
from ktdfin.llm._keys import named_host
from ktdfin.llm._messages import BROKE_OFF, FILTERED, LEFT_EMPTY, AgentsModel, Model, Reply, Request, Usage, is_direct
from ktdfin.llm._record import CallLog, digest_of
from ktdfin.llm._tally import Tally, about
from ktdfin.llm._tokens import CutPrompts

_LONGEST_BACKOFF = 60.0  # seconds
_LONGEST_WAIT = 600.0  # seconds. A provider that asks for more is left for another attempt.
_WAIT_WORTH_SAYING = 15.0  # seconds
_STOP_CHECK = 0.2  # seconds that a waiting call takes to notice that all have stopped
_MOST_TIMEOUTS = 3  # of one call. Each may be billed, and a reply that is too slow will be so again.
_MOST_UNREACHABLE = 6  # attempts at a host that has never answered, which is probably mistyped
ENOUGH_CUT_OFF = 8  # replies without an answer, after which the settings are taken to allow none


@dataclass(frozen=True)
class Limits:
    """How hard a provider is pushed. All of this may change between two attempts at a job.

    Parameters
    ----------
    concurrency
        Calls in flight at once.
    rate
        Calls started a minute.
    budget
        US dollars for the whole folder, earlier attempts included. ``"auto"`` is $20 for the calls whose price is
        known, and None sets no limit. If the model has `max_tokens`, the budget is never passed. Otherwise the last
        reply can pass it.
    timeout
        Seconds to wait for the whole of one reply.
    retries, backoff
        How often a failed call is sent again, and the first wait in seconds, which then doubles up to a minute.
    skip_refused
        Count a prompt as unanswered, for good, if the provider rejects it for a reason that ktdfin does not know,
        or keeps answering it with nothing.
    resume_anyway
        Keep the stored work although the model's URL, the agent's code, a recording or a company's name has changed.
    """

    concurrency: int = 8
    rate: float | None = None
    budget: Budget = "auto"
    timeout: float = 600.0
    retries: int = 10
    backoff: float = 0.25
    skip_refused: bool = False
    resume_anyway: bool = False

    def __post_init__(self) -> None:
        check_budget(self.budget)
        for name in ("concurrency", "rate", "timeout", "retries"):
            value = getattr(self, name)
            may_be_zero = name == "retries"
            if value is not None and not (value >= 0 if may_be_zero else value > 0):
                raise UsageError(f"`--{name}` is {value}. Give a number {'from' if may_be_zero else 'above'} 0.")


class ContextFull(UsageError):
    """The conversation is longer than the model takes."""


@dataclass(frozen=True)
class _Question:
    """A call to make, and where its attempts are stored."""

    model: Model
    request: Request
    log: CallLog
    key: str
    digest: str
    retry_empty: bool


class Client:
    """Shared by all jobs of one session.

    Parameters
    ----------
    account, tallies
        What the folder has cost already, and how each model's calls went there.
    warn
        Takes what the user should hear at once.

    Attributes
    ----------
    stopped
        Once set, no further call starts; those in flight are still stored.
    called
        The models that were sent a call.
    """

    def __init__(
        self, limits: Limits, account: Account, tallies: dict[str, Tally], warn: Callable[[str], None]
    ) -> None:
        self.limits = limits
        self.account = account
        self.tallies = defaultdict(Tally, tallies)
        self.stopped: BaseException | None = None
        self.called: list[Model] = []
        self._warn = warn
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._next_start = 0.0
        self._answered: Counter[Model] = Counter()  # in this session
        self._trials: dict[Model, _provider.OptionTrials] = {}
        self._direct = DirectCalls()
        self._cut_prompts = CutPrompts()

    async def ask(self, model: Model, request: Request, log: CallLog, key: str, retry_empty: bool = True) -> Reply:
        """The reply to a request: from the log if it is there under `key`, else from the model and into the log.

        A model that refuses tools, a forced choice, an effort or a temperature is asked without them. A prompt that
        is filtered gets a reply that says so and holds no answer.

        Raises
        ------
        UnfinishedError
            The budget is used up or the provider keeps failing. Never treat that as an answer.
        """
        digest = digest_of(model, request)
        stored = log.find(key, digest)
        if stored:
            return stored
        if model not in self.called:
            self.called.append(model)
            self._warn(retirement_of(model))
        async with self._slots:
            reply = await self._answer(_Question(model, request, log, key, digest, retry_empty))
        try:
            await log.sync()
        except WriteError as error:
            raise self._stop(error) from None
        return reply

    def adopt(self, model: Model, request: Request, log: CallLog, key: str, reply: Reply) -> bool:
        """Put a reply from elsewhere into the log at no cost. False if it is empty or the log has one."""
        digest = digest_of(model, request)
        if reply.empty or log.find(key, digest):
            return False
        free = replace(reply, usage=replace(reply.usage, cost=0.0))
        call = log.add(key, digest, request, {"model": model.name, "imported": True}, free)
        self.tallies[model.name].add(call)
        self.account.add(free.usage)
        return True

    async def close(self) -> None:
        await self._direct.close()
        if not all(map(is_direct, self.called)):
            await _litellm.load().close_litellm_async_clients()

    # A call and its attempts

    async def _answer(self, question: _Question) -> Reply:
        model = question.model
        answered_before = self._answered[model]
        failures: list[Failure] = []
        required = ["tools"] if isinstance(model, AgentsModel) else []
        trials = self._trials.setdefault(model, _provider.OptionTrials(required))
        allowed = _provider.options_for(model, question.request)
        suspects: set[str] = set()
        first_refusal = None
        while True:
            options = trials.without(allowed, suspects)
            result = await self._attempt(question, options)
            if isinstance(result, Reply):
                if not result.filtered:
                    self._answered[model] += 1
                    trials.note_answer(options, suspects)
                return result
            if result.kind == "refused":
                first_refusal = first_refusal or result
                suspect = trials.next_suspect(options, result)
                if suspect:
                    suspects.add(suspect)
                    continue
                result = first_refusal
            failures.append(result)
            if not self._worth_another_try(model, failures):
                break
            await self._back_off(model, failures)

        if self.limits.skip_refused and result.kind in ("refused", "empty") and self.tallies[model.name].answers:
            skipped = _refusal(result) if result.kind == "refused" else Reply({"role": "assistant"}, LEFT_EMPTY)
            self._store(question, options, skipped)
            return skipped
        raise self._give_up(model, result, others_answered=self._answered[model] > answered_before)

    async def _attempt(self, question: _Question, options: dict[str, Any]) -> Reply | Failure:
        """Send the call once, and store and count whatever comes of it."""
        start = max(time.monotonic(), self._next_start)
        self._next_start = start + (60 / self.limits.rate if self.limits.rate else 0)
        await self._pause(start - time.monotonic())
        cost = await self._reserve(question)
        result: Reply | Failure = Failure("broken", "the command was interrupted")
        try:
            result = await _provider.send(question.model, question.request, options, self.limits.timeout, self._direct)
        finally:
            paid = _paid_for(result, cost)
            self.account.add(paid)
            self.account.release(cost)
            result = _final_if_no_use_retrying(self._unless_cut(question, result), question.retry_empty)
            self._store(question, options, result, paid)
        if isinstance(result, Reply) and result.finish_reason == BROKE_OFF:
            return Failure("broken", "the provider gave up in the middle of its reply")
        if isinstance(result, Reply) and result.empty:
            return Failure("empty", "the reply was empty")
        return result

    def _unless_cut(self, question: _Question, result: Reply | Failure) -> Reply | Failure:
        """A reply to a part of the prompt is no reply to the prompt."""
        host = named_host(question.model)
        if isinstance(result, Failure) or host is None:
            return result
        complaint = self._cut_prompts.complaint(host, question.request.messages, result.tokens_read)
        return Failure("cut", complaint) if complaint else result

    async def _reserve(self, question: _Question) -> CallCost:
        """Wait until the budget has room for this call beside those in flight."""
        model = question.model
        tally = self.tallies[model.name]
        self._stop_if_nothing_is_answered(model)
        size = _provider.size_of(model, question.request)
        while not self.stopped:
            cost = cost_of(model, size, tally.lengths)
            try:
                # The first reply shows whether the provider keeps to the limit on its length.
                if self.account.reserve(model.name, cost, alone=not (tally.answers or tally.cut_off)):
                    return cost
            except KtdfinError as error:
                raise self._stop(error) from None
            await self.account.next_release()
        raise self.stopped

    def _store(
        self, question: _Question, options: dict[str, Any], result: Reply | Failure, paid: Usage | None = None
    ) -> None:
        model = question.model
        sent = {"model": model.name, "max_tokens": model.max_tokens} | options | {"tools": "tools" in options}
        outcome = result if isinstance(result, Reply) else result.text
        charge = paid if isinstance(result, Failure) and result.kind in ("broken", "timeout", "cut") else None
        try:
            call = question.log.add(question.key, question.digest, question.request, sent, outcome, charge)
        except WriteError as error:
            # Every further reply would be paid for and lost.
            raise self._stop(error) from None
        tally = self.tallies[model.name]
        tally.add(call)
        for note in tally.ignored_settings(model):
            self._warn(str(about(model, note)))
        self._stop_if_nothing_is_answered(model)

    # Waiting and giving up

    def _worth_another_try(self, model: Model, failures: list[Failure]) -> bool:
        kinds = Counter(failure.kind for failure in failures)
        if kinds["timeout"] >= _MOST_TIMEOUTS:
            return False
        if kinds["unreachable"] >= _MOST_UNREACHABLE and not self._answered[model]:
            return False
        last = failures[-1]
        return last.may_pass and last.retry_after <= _LONGEST_WAIT and len(failures) <= self.limits.retries

    async def _back_off(self, model: Model, failures: list[Failure]) -> None:
        doublings = min(len(failures) - 1, 30)  # which keeps the number finite
        backoff = min(self.limits.backoff * 2**doublings, _LONGEST_BACKOFF) * random.uniform(1, 1.5)
        wait = max(backoff, failures[-1].retry_after)
        if wait >= _WAIT_WORTH_SAYING:
            self._warn(f"{model.name} is busy or down. Its calls wait and are sent again.")
        await self._pause(wait)

    async def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self.stopped and time.monotonic() < until:
            await asyncio.sleep(min(until - time.monotonic(), _STOP_CHECK))

    def _stop(self, error: KtdfinError) -> KtdfinError:
        self.stopped = self.stopped or error
        return error

    def _stop_if_nothing_is_answered(self, model: Model) -> None:
        tally = self.tallies[model.name]
        if not tally.answers and tally.cut_off >= ENOUGH_CUT_OFF:
            self._stop(cut_off_error(model, f"All {tally.cut_off:,} replies of {model.name} were cut off"))
        elif not tally.answers and tally.silent >= ENOUGH_CUT_OFF:
            advice = "Check the model and its server, then use a new `--out`."
            self._stop(UnfinishedError(f"All {tally.silent:,} replies of {model.name} were empty. {advice}"))

    def _give_up(self, model: Model, failure: Failure, others_answered: bool) -> KtdfinError:
        if failure.kind == "cut":
            return self._stop(UsageError(failure.text))
        if failure.kind == "too_long":
            return ContextFull(
                f"The prompt is too long for {model.name}. Ask for less at a time, for instance with "
                f"`--universe 30`. The provider said: {failure.text}"
            )
        works = bool(self._answered[model] or self.tallies[model.name].answers)
        if failure.kind == "setup" or (failure.kind == "refused" and not works):
            cause = retirement_of(model) or (
                "Check the name (provider/model, or openai/NAME with `--api-base`), "
                "its settings, and the provider's key in the environment."
            )
            return self._stop(UsageError(f"{model.name} cannot be called. {cause} The provider said: {failure.text}"))
        error = UnfinishedError(
            f"{model.name} did not answer: {failure.text.rstrip('.')}. Every reply so far is stored. {_remedy(failure)}"
        )
        # One call's bad luck pauses its own job. An outage or an empty account pauses all.
        is_bad_luck = failure.may_pass and others_answered and failure.retry_after <= _LONGEST_WAIT
        return error if failure.kind == "refused" or is_bad_luck else self._stop(error)


def cut_off_error(model: Model, what_happened: str) -> UnfinishedError:
    limit = f"{model.max_tokens:,} tokens" if model.max_tokens else "the provider's limit on their length"
    return UnfinishedError(
        f"{what_happened} at {limit} before they gave an answer, so no more are paid for. Hidden reasoning counts "
        f"towards that limit. Raise `--max-tokens` or lower `--effort`, "
        f"and use a new `--out`."
    )


def _remedy(failure: Failure) -> str:
    if failure.kind == "funds":
        return "The account's money or quota is used up. Once it is back, run the same command again to go on."
    if failure.kind == "timeout":
        return "Run the same command again to go on, with a longer `--timeout` if the model is slow."
    if failure.kind in ("refused", "empty"):
        skip = "`--skip-refused`"
        return f"Run the same command again to go on, or add {skip} to count such prompts as unanswered."
    if failure.retry_after > _LONGEST_WAIT:
        return f"Run the same command again in {failure.retry_after / 60:,.0f} minutes, as the provider asks."
    return "Run the same command again to go on."


def _paid_for(result: Reply | Failure, cost: CallCost) -> Usage:
    """Nobody tells the tokens of a reply that never arrived, so such a call adds to the cost alone."""
    if isinstance(result, Reply):
        return result.usage
    return Usage(cost=cost.needed) if result.kind in ("broken", "timeout") else Usage()


def _final_if_no_use_retrying(result: Reply | Failure, retry_empty: bool) -> Reply | Failure:
    """Turn a filtered prompt into a reply without an answer, and so too an empty reply that is not to be retried."""
    if isinstance(result, Failure):
        return _refusal(result) if result.kind == "filtered" else result
    if result.empty and not retry_empty:
        return Reply({"role": "assistant"}, LEFT_EMPTY, result.usage)
    return result


def _refusal(failure: Failure) -> Reply:
    return Reply({"role": "assistant", "refusal": failure.text}, FILTERED)
