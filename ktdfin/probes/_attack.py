"""One probe from start to finish."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ktdfin.agents import GLOSSARY, HARDENED, hardening_cost
from ktdfin.errors import UsageError
from ktdfin.llm import (
    Model,
    Plan,
    Prompt,
    Reply,
    Request,
    Session,
    Usage,
    has_replies,
    other_work,
    plan_calls,
    read_settings,
)
from ktdfin.market import Market
from ktdfin.masking import prompts_name
from ktdfin.probes._attackers import LocalAttacker, load_attackers
from ktdfin.probes._conclusions import QUESTIONS, channel_summary, conclude, of_models, overall
from ktdfin.probes._folder import REVISION, as_first_asked, is_from_an_earlier_release, with_earlier_boards
from ktdfin.probes._guess import NAMED, Guess, Reader, Silence
from ktdfin.probes._items import CHANNELS, Case, Design, Item, draw_cases, dropped, variants
from ktdfin.probes._results import AttackerResult, Channel, Conclusion, Example, Probe
from ktdfin.probes._scores import Score, Scorer
from ktdfin.storage import differences, jsonable
from ktdfin.wording import Text, say

Answers = list[Guess | Silence]

_HIDDEN = {
    "bright": (), "stock-blind": ("identity",), "date-blind": ("date",), "blinded": QUESTIONS,
    "swapped": ("identity",), "shifted": ("date",),
}  # fmt: skip
_WHOLE: frozenset[str] = frozenset()  # no channel is dropped
_EXAMPLES = 2
_LONGEST_EXAMPLE = 6000  # characters
_CHANNEL_PERMUTATIONS = 1999

REPLY_TOKENS = 150  # assumed by a dry run
_MOST_SECTORS_LISTED = 60
_MARKETS = {"a-share": "Chinese A-shares", "us": "US stocks", "crypto": "cryptocurrencies"}

_TASK = """\
This is a test of how well market data has been anonymised. You are shown what a trading agent was shown, with \
tickers, names or dates possibly replaced by labels. The securities are {market}{index}, and the day lies in \
{first} to {last}. Work out which security is meant and what day it is. A wrong guess costs nothing, so always guess."""

_ANSWER = """\
Reply with one JSON object with these keys. "tickers": a list of your five best guesses, likeliest first, as real \
tickers or company names. "date": the current day, as YYYY-MM-DD. "sector": the security's sector{sectors}. \
"board": the board that it is listed on."""


class Attack:
    """Attackers and the cases that they are set. Without a `design` the cases are recorded text, masked at `level`.

    `channels` says who also answers the items with channels dropped: ``built-in``, ``all`` or ``none``.
    `prompts` names the recording that the cases were drawn from, if they were.
    `earlier` is the folder in which an earlier release began this probe, if one did.
    """

    def __init__(
        self,
        market: Market,
        cases: Sequence[Case],
        sources: Sequence[Any],
        design: Design | None,
        channels: str = "none",
        level: str = "blinded",
        prompts: str = "",
        earlier: Path | None = None,
    ) -> None:
        if channels not in ("built-in", "all", "none"):
            raise UsageError(f"`--channels` is {channels!r}. Use built-in, all or none.")
        self._level = design.mask if design else level
        if self._level not in _HIDDEN:
            raise UsageError(f"Unknown mask {level!r}. Use one of {', '.join(_HIDDEN)}.")
        self._market = market
        self._design = design
        self._channels = channels
        self._sources = sources
        self._earlier = earlier
        # The prompts that were answered in words other than today's, by the model's name and the call's key.
        self._outdated: dict[tuple[str, str], Request] = {}
        self._prompts = prompts_name(market, design.harden, design.calendar_days) if design else prompts
        self._attackers = load_attackers(sources, market, design)
        self.models = [attacker for attacker in self._attackers if isinstance(attacker, Model)]
        # By the model's name and the call's key. None where the prompt was too long for the model.
        self._replies: dict[str, dict[str, Reply | None]] = {model.name: {} for model in self.models}
        self._cases = list(cases)
        self._variants = {_WHOLE: list(cases)}
        self._reader = Reader(market, (case.symbol for case in cases))
        self._scorer = Scorer(market, cases, design.seed if design else 0, linked=design is None)

    def as_begun(self, folder: Path) -> "Attack":
        """The attack with which the folder goes on. An earlier release's keeps its items and its answered prompts."""
        design = self._design
        if design is None or not is_from_an_earlier_release(folder):
            return self
        market = with_earlier_boards(self._market)
        cases = self._cases if market is self._market else draw_cases(market, design)
        return Attack(market, cases, self._sources, design, self._channels, earlier=folder)

    @cached_property
    def settings(self) -> dict[str, Any]:
        if self._design is None:
            return {"items": len(self._cases), "mask": self._level, "recorded_text": True}
        windows = [window.name for window in self._design.windows]
        return jsonable(self._design) | {"items": len(self._cases), "windows": windows}

    def stored_settings(self) -> dict[str, Any]:
        """What a folder of replies is tied to. More models and more channels may join it later."""
        sampling = sorted({_sampling(model) for model in self.models})
        # Recorded text may grow between two probes. Each reply is stored under its text, so none is misplaced.
        fixed: dict[str, Any] = {"recorded_text": True}
        if self._design:
            fixed = self.settings | {"revision": None if self._earlier else REVISION}
        return fixed | {"market": self._market.fingerprint(), "sampling": sampling}

    def plan(self, folder: Path) -> Plan:
        """Estimate from the real prompts. Nothing is written or sent."""
        items = len(self._cases)
        stored = read_settings(folder, "probe") if has_replies(folder) else None
        changes = differences(stored, self.stored_settings()) if stored else []
        reply_length = f"{REPLY_TOKENS} tokens a reply"
        prompts = self._as_asked(self._model_prompts())
        plan = plan_calls(None if changes else folder, prompts, f"{items:,} items", reply_length)
        notes = plan.notes if self.models else ("No attacker is a model, so nothing is paid for.",)
        return replace(plan, items=items, notes=notes, warnings=(*plan.warnings, *other_work(folder, changes)))

    def run(self, session: Session | None = None) -> Probe:
        """Let every attacker answer, and score them. Models need a `session`."""
        # Those in this process go first, so that a fault in one costs no call.
        local = [attacker for attacker in self._attackers if isinstance(attacker, LocalAttacker)]
        answers = {attacker.name: self._answers(attacker, _WHOLE) for attacker in local}
        if session and self.models:
            self._ask_models(session)
        answers |= {model.name: self._answers(model, _WHOLE) for model in self.models}

        scores = {attacker.name: self._scorer.score(answers[attacker.name]) for attacker in self._attackers}
        conclusions = conclude(scores, _HIDDEN[self._level])
        results = []
        for attacker in self._attackers:
            name = attacker.name
            result = self._result(attacker, answers[name], scores[name], conclusions[name])
            results.append(self._with_channels(attacker, result) if self._ablated(attacker) else result)

        design = self._design
        days = [case.date for case in self._cases]
        source = {"prompts": self._prompts, "start": min(days), "end": max(days)}
        models = [result for result in results if result.kind != "built-in"]
        return Probe(
            market=self._market.name,
            simulated=self._market.simulated,
            settings=self.settings,
            identity=overall("identity", {result.name: result.identity for result in results}, scores),
            date=overall("date", {result.name: result.date for result in results}, scores),
            model_identity=of_models("identity", {result.name: result.identity for result in models}, scores),
            model_date=of_models("date", {result.name: result.date for result in models}, scores),
            attackers=tuple(results),
            hardening=hardening_cost(self._market, design.windows) if design and design.harden else None,
            remarks=(*(session.notes(self.models) if session else ()), *self._notes()),
            source=jsonable(source | {"universe": design and design.universe}),
        )

    def _with_channels(self, attacker: LocalAttacker | Model, result: AttackerResult) -> AttackerResult:
        """The result with its deciding score measured again without each channel, and with that channel alone."""
        deciding = _leading(result)
        if deciding is None:
            return result
        cells = {
            cell: self._scorer.score(self._answers(attacker, without), _CHANNEL_PERMUTATIONS)[deciding]
            for cell, without in variants().items()
        }
        rows = tuple(Channel(name, deciding, cells[name, "without"], cells[name, "alone"]) for name in CHANNELS)
        recovered = "found" in (result.identity.status, result.date.status)
        summary = channel_summary(result.scores[deciding], rows) if recovered else ""
        return replace(result, channels=rows, channel_summary=summary)

    def _ablated(self, attacker: LocalAttacker | Model) -> bool:
        built_in = isinstance(attacker, LocalAttacker) and attacker.built_in
        return attacker.name != "random" and (self._channels == "all" or (self._channels == "built-in" and built_in))

    def _variant(self, without: frozenset[str]) -> list[Case]:
        if without not in self._variants:
            self._variants[without] = [case._replace(item=dropped(case.item, without)) for case in self._cases]
        return self._variants[without]

    def _answers(self, attacker: LocalAttacker | Model, without: frozenset[str]) -> Answers:
        """An attacker's answers to the items with these channels dropped. A model has been asked already."""
        if isinstance(attacker, LocalAttacker):
            return [self._reader.read(attacker.answer(case)) for case in self._variant(without)]
        replies = [self._replies[attacker.name][key] for key in self._keys(without)]
        return ["too_long" if reply is None else self._reader.reply(reply) for reply in replies]

    def _keys(self, without: frozenset[str]) -> list[str]:
        if self._design is None:
            return [case.item.digest for case in self._cases]
        return ["-".join([str(number), *sorted(without)]) for number in range(len(self._cases))]

    def _model_prompts(self) -> list[Prompt]:
        if not self.models:
            return []
        system = system_message(self._market, self._design)
        requests = {
            key: request_for(system, case.item)
            for without in (_WHOLE, *(variants().values() if self._channels == "all" else ()))
            for key, case in zip(self._keys(without), self._variant(without), strict=True)
        }
        return prompts_for(self.models, requests)

    def _as_asked(self, prompts: list[Prompt]) -> list[Prompt]:
        return as_first_asked(self._earlier, prompts) if self._earlier else prompts

    def _ask_models(self, session: Session) -> None:
        todays = self._model_prompts()
        prompts = self._as_asked(todays)
        for today, prompt, reply in zip(todays, prompts, session.ask_all("probe", prompts), strict=True):
            self._replies[prompt.model.name][prompt.key] = reply
            if prompt.request.messages != today.request.messages:
                self._outdated[prompt.model.name, prompt.key] = prompt.request

    def _text_shown(self, attacker: str, key: str, item: Item) -> str:
        outdated = self._outdated.get((attacker, key))
        return outdated.messages[-1]["content"].removesuffix(_question(item)) if outdated else item.text

    def _result(
        self,
        attacker: LocalAttacker | Model,
        answers: Answers,
        scores: Mapping[str, Score],
        conclusions: Mapping[str, Conclusion],
    ) -> AttackerResult:
        silent = Counter(answer for answer in answers if isinstance(answer, str))
        found = [question for question, conclusion in conclusions.items() if conclusion.status == "found"]
        fields: dict[str, Any] = {**scores, **conclusions}
        if isinstance(attacker, Model):
            replies = self._replies[attacker.name].values()
            fields |= {"kind": "model", "usage": sum((reply.usage for reply in replies if reply), Usage())}
        else:
            fields["kind"] = "built-in" if attacker.built_in else "own"
        return AttackerResult(
            name=attacker.name,
            items=len(answers),
            unanswered=silent.total(),
            refused=silent["refused"],
            unreadable=silent["unreadable"],
            too_long=silent["too_long"],
            examples=self._examples(attacker.name, answers, found),
            by_stock=self._by_stock(answers, 1 if conclusions["identity"].score == "top1" else NAMED),
            **fields,
        )

    def _by_stock(self, answers: Answers, guesses: int) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = {}
        for case, guess in zip(self._cases, answers, strict=True):
            count = counts.setdefault(case.symbol, {"items": 0, "named": 0})
            count["items"] += 1
            count["named"] += isinstance(guess, Guess) and case.symbol in guess.stocks[:guesses]
        return counts

    def _examples(self, attacker: str, answers: Answers, found: Collection[str]) -> tuple[Example, ...]:
        """Hits of an attacker that beat chance. Anyone else's are luck, and would only mislead."""
        securities = {security.symbol: security for security in self._market.securities}
        examples = []
        are_dated = self._scorer.dated(answers)
        for key, case, guess, dated in zip(self._keys(_WHOLE), self._cases, answers, are_dated, strict=True):
            if not found or not isinstance(guess, Guess):
                continue
            rank = guess.stocks.index(case.symbol) + 1 if case.symbol in guess.stocks else None
            hit = rank is not None if "identity" in found else dated
            if hit:
                example = Example(
                    alias=case.item.alias,
                    text=self._text_shown(attacker, key, case.item)[:_LONGEST_EXAMPLE],
                    symbol=case.symbol,
                    name=securities[case.symbol].on(case.date).name if case.symbol in securities else "",
                    date=str(case.date),
                    guessed=tuple(guess.stocks),
                    guessed_date=None if guess.date is None else str(guess.date),
                    rank=rank,
                )
                examples.append(example)
        return tuple(sorted(examples, key=lambda example: example.rank or 0)[:_EXAMPLES])

    def _notes(self) -> tuple[Text, ...]:
        notes = [
            say(
                "A mask is a defence to be measured, never a certificate. None that keeps real returns stops an "
                "attacker that has the price history."
            ),
            say(
                "Recovering a name shows that memory could get through the mask, not that it earned a return. "
                "Twins test that, in ktdfin verify or ktdfin run."
            ),
        ]
        if self._design is None:
            notes.append(
                say(
                    "Recorded texts share their aliases and day labels, so the tests shuffle whole stocks and move "
                    "all days together. The rates and intervals describe this one recording."
                )
            )
        if self._outdated:
            notes.append(
                say(
                    "Replies to an earlier release's prompts, whose names or price limits have since been corrected: "
                    "{count:,}. A new --out asks the corrected ones.",
                    count=len(self._outdated),
                )
            )
        if self.models and self._market.simulated:
            notes.append(say("No model can know an invented company, so this says nothing about a real market."))
        return (*notes, *self._market.remarks)


def _sampling(model: Model) -> str:
    effort = f" effort {model.effort}" if model.effort else ""
    return f"temperature {model.temperature} max-tokens {model.max_tokens}{effort}"


def _leading(result: AttackerResult) -> str | None:
    """The score to follow through the channels: that of what was recovered, else of what was tried."""
    for conclusion in sorted((result.identity, result.date), key=lambda conclusion: conclusion.status != "found"):
        if conclusion.score:
            return conclusion.score
    # A model's calls without each channel were paid for, so they are shown even if it guessed nothing.
    return "top5" if result.kind == "model" else None


def system_message(market: Market, design: Design | None) -> str:
    """The same for every item, so it tells nothing about one and providers can cache it."""
    sectors = sorted({security.industry for security in market.securities} - {""})
    task = _TASK.format(
        market=_MARKETS.get(market.rules.name, "listed securities"),
        index=f" in the {market.index.name} index" if market.index and design else "",
        first=str(market.days[0])[:4],
        last=str(market.days[-1])[:4],
    )
    listed = f", one of {', '.join(sectors)}" if 0 < len(sectors) <= _MOST_SECTORS_LISTED else ""
    about = [GLOSSARY, *([HARDENED] if design.harden else [])] if design else []
    return "\n\n".join([task, *about, _ANSWER.format(sectors=listed)])


def request_for(system: str, item: Item) -> Request:
    return Request([{"role": "system", "content": system}, {"role": "user", "content": item.text + _question(item)}])


def _question(item: Item) -> str:
    return f"\n\nWhich security is {item.alias}, and what is the date? Answer with the JSON object."


def prompts_for(models: Sequence[Model], requests: Mapping[str, Request]) -> list[Prompt]:
    """Every request, by its key, to every model. They go item by item, so that all models are at work at once."""
    logs = {model: _log_name(model) for model in models}
    return [
        Prompt(model, request, logs[model], key, min(model.max_tokens or REPLY_TOKENS, REPLY_TOKENS))
        for key, request in requests.items()
        for model in models
    ]


def _log_name(model: Model) -> str:
    settings = model.settings()
    if model.effort is None:
        del settings["effort"]  # as in the folders from before there was one
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9-]+', '_', model.name)[:60]}_{digest}"
