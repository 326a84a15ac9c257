"""What a model remembers of a market, asked directly: names and dates in, scores out.

`_survey` chooses what to ask, `_questions` words it, and `_replies` reads the answers. `_tests` sets them against
`_outcomes`, both as given and net of favourites (`_comparison`). `_cutoff` finds where the recall ends,
and `_levels` and `_verdict` say what all that supports.
"""

from ktdfin.memory.recall._cutoff import Cutoff, index_cutoff
from ktdfin.memory.recall._folder import (
    as_begun,
    ask_model,
    export_questions,
    import_answers,
    plan_recall,
    read_answers,
)
from ktdfin.memory.recall._levels import LevelEvidence, ceiling
from ktdfin.memory.recall._outcomes import outcomes_of
from ktdfin.memory.recall._questions import questions_of
from ktdfin.memory.recall._result import Recall
from ktdfin.memory.recall._survey import Answers, Survey
from ktdfin.memory.recall._tests import index_test
from ktdfin.memory.recall._verdict import RecallEvidence, judge_recall

__all__ = [
    "Answers",
    "Cutoff",
    "LevelEvidence",
    "Recall",
    "RecallEvidence",
    "Survey",
    "as_begun",
    "ask_model",
    "ceiling",
    "export_questions",
    "import_answers",
    "index_cutoff",
    "index_test",
    "judge_recall",
    "outcomes_of",
    "plan_recall",
    "questions_of",
    "read_answers",
]
