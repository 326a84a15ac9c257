"""Did the model's memory earn the return? `_verdict` states the rules, and the other files measure what they read."""

from ktdfin.memory.verdict._evidence import MemoryEvidence
from ktdfin.memory.verdict._facts import OBJECTIONS
from ktdfin.memory.verdict._labelled import twin_of
from ktdfin.memory.verdict._power import Power, power_of, twins_for
from ktdfin.memory.verdict._rounds import WIDE_LIST
from ktdfin.memory.verdict._verdict import judge_memory
from ktdfin.memory.verdict._worth import Worth, worth_of_labels

__all__ = [
    "OBJECTIONS",
    "WIDE_LIST",
    "MemoryEvidence",
    "Power",
    "Worth",
    "judge_memory",
    "power_of",
    "twin_of",
    "twins_for",
    "worth_of_labels",
]
