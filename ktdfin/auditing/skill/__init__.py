"""What is left after market and style? `_verdict` decides, from the tests in `_selection`."""

from ktdfin.auditing.skill._selection import median_percentile, selection_tests, skill_arm, widening
from ktdfin.auditing.skill._verdict import SKILL_LEVEL, SkillEvidence, judge_skill

__all__ = [
    "SKILL_LEVEL",
    "SkillEvidence",
    "judge_skill",
    "median_percentile",
    "selection_tests",
    "skill_arm",
    "widening",
]
