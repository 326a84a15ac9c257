"""The de-anonymization probe: how much of a mask can be undone, by whom, and through which channel."""

from ktdfin.probes._attack import Attack
from ktdfin.probes._attackers import BUILT_IN, Attacker, is_model_name, levels_attacker, load_attackers
from ktdfin.probes._conclusions import LEAST_ANSWERED, MARGIN, AttackerEvidence, OverallEvidence, conclude
from ktdfin.probes._guess import Guess, Reader
from ktdfin.probes._items import CHANNELS, Case, Design, Item, TextItem, draw_cases, draw_pairs, text_cases
from ktdfin.probes._results import PAPER, AttackerResult, Conclusion, Probe, read_probe
from ktdfin.probes._scores import Score, Scorer

__all__ = [
    "BUILT_IN",
    "CHANNELS",
    "LEAST_ANSWERED",
    "MARGIN",
    "PAPER",
    "Attack",
    "Attacker",
    "AttackerEvidence",
    "AttackerResult",
    "Case",
    "Conclusion",
    "Design",
    "Guess",
    "Item",
    "OverallEvidence",
    "Probe",
    "Reader",
    "Score",
    "Scorer",
    "TextItem",
    "conclude",
    "draw_cases",
    "draw_pairs",
    "is_model_name",
    "levels_attacker",
    "load_attackers",
    "read_probe",
    "text_cases",
]
