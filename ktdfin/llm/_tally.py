"""How a model's calls went, and what a reader of the results has to be told about that."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ktdfin.llm._budget import ReplyLengths
from ktdfin.llm._cutoffs import cutoff_notes
from ktdfin.llm._messages import Model, Reply, Usage
from ktdfin.llm._record import Call
from ktdfin.llm._text import scan_json, without_reasoning
from ktdfin.wording import Text, say


@dataclass
class Tally:
    """Counts of one model's calls.

    Attributes
    ----------
    answers
        Replies with something to read.
    filtered, cut_off, silent
        The other replies: refused, ended by the limit on their length before the answer was whole, and left empty.
    broke_off
        Attempts whose reply never arrived whole, and which the provider may bill all the same.
    without
        For each option, the replies to calls that went without it.
    """

    usage: Usage = field(default_factory=Usage)
    answers: int = 0
    filtered: int = 0
    cut_off: int = 0
    silent: int = 0
    broke_off: int = 0
    without: Counter[str] = field(default_factory=Counter)
    reasoned: bool = False
    lengths: ReplyLengths = field(default_factory=ReplyLengths)

    @property
    def replies(self) -> int:
        return self.answers + self.filtered + self.cut_off + self.silent

    def add(self, call: Call) -> None:
        self.usage += call.usage
        self.broke_off += call.broke_off
        reply = call.reply
        if reply is None or reply.empty:
            return
        if reply.filtered:
            self.filtered += 1
            return
        if reply.cut_off and not _holds_a_whole_answer(reply):
            self.cut_off += 1
        elif reply.text.strip() or reply.tool_calls or reply.reasoning.strip():
            self.answers += 1
        else:
            self.silent += 1
            return
        if call.sent.get("imported"):
            return
        self.lengths.add(reply.usage.output_tokens, call.sent["max_tokens"])
        self.reasoned |= bool(reply.reasoning_tokens or reply.reasoning.strip())
        self.without.update(name for name in ("temperature", "reasoning_effort") if name not in call.sent)
        if call.request.tools and not call.sent["tools"]:
            self.without["tools"] += 1

    def ignored_settings(self, model: Model) -> list[Text]:
        """A sentence for each of the model's settings that did not, or may not, take effect."""
        notes: list[Text] = []
        if model.temperature is not None and self.without["temperature"]:
            notes.append(say("The model refused a temperature, so its own default applied."))
        elif model.temperature is not None and self.reasoned:
            notes.append(
                say("The model reasoned, and many then ignore the temperature. A repeat may answer otherwise.")
            )
        if model.effort is not None and self.without["reasoning_effort"]:
            notes.append(say("The model refused the effort {effort}, so its own default applied.", effort=model.effort))
        elif model.effort == "none" and self.reasoned:
            notes.append(say("The model ignored the effort none, and reasoned."))
        if self.lengths.passed_limit:
            notes.append(
                say("The model ignored the limit on a reply's tokens, so a budget can be passed by one reply.")
            )
        if self.without["tools"]:
            notes.append(say("The model refused function calls, so it called its tools in JSON text."))
        return notes

    def losses(self) -> list[Text]:
        """A sentence for each way in which calls brought no answer."""
        notes: list[Text] = []
        counts = {"all": self.replies}
        if self.filtered:
            refused = say(
                "Filtered or refused, and so unanswered: {n:,} of {all:,} prompts.", n=self.filtered, **counts
            )
            notes.append(refused)
        if self.cut_off:
            notes.append(
                say("Cut off at the limit of their length: {n:,} of {all:,} replies.", n=self.cut_off, **counts)
            )
        if self.silent:
            notes.append(say("Empty, and so unanswered: {n:,} of {all:,} replies.", n=self.silent, **counts))
        if self.broke_off:
            notes.append(
                say(
                    "Calls that broke off: {n:,}. The cost includes what the provider may bill for them.",
                    n=self.broke_off,
                )
            )
        return notes


def tally_calls(calls: Iterable[Call]) -> dict[str, Tally]:
    """The tally of each model, by its name."""
    tallies: dict[str, Tally] = {}
    for call in calls:
        tallies.setdefault(call.sent["model"], Tally()).add(call)
    return tallies


def notes_on(tallies: dict[str, Tally], models: Iterable[Model]) -> list[Text]:
    """What went wrong with these models' calls, and what is known of their memory."""
    notes = []
    for model in models:
        tally = tallies.get(model.name, Tally())
        notes += [about(model, note) for note in (*tally.losses(), *tally.ignored_settings(model))]
        notes += cutoff_notes(model.name)
    return list(dict.fromkeys(notes))


def about(model: Model, note: Text) -> Text:
    return say("{model}: {note}", model=model.name, note=note)


def _holds_a_whole_answer(reply: Reply) -> bool:
    """A small model often gives its JSON object, and then talks on until it is stopped."""
    return next(scan_json(without_reasoning(reply.text, strict=True)), None) is not None
