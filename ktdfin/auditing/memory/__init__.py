"""Did the model's memory earn the return? `_verdict` states the rules, and the other files measure what they read."""

from ktdfin.auditing.memory._evidence import MemoryEvidence
from ktdfin.auditing.memory._facts import OBJECTIONS
from ktdfin.auditing.memory._labelled import twin_of
from ktdfin.auditing.memory._power import Power, power_of, twins_for
from ktdfin.auditing.memory._real_data import RealData
from ktdfin.auditing.memory._recognition import recognised
from ktdfin.auditing.memory._verdict import judge_memory
from ktdfin.auditing.memory._worth import Worth, worth_of_labels

__all__ = [
    "OBJECTIONS",
    "MemoryEvidence",
    "Power",
    "RealData",
    "Worth",
    "judge_memory",
    "power_of",
    "recognised",
    "twin_of",
    "twins_for",
    "worth_of_labels",
]
