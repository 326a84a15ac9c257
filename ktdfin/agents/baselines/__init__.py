"""The field's baselines: technical rules, supervised models on the nine factors, and an outside model's scores."""

from ktdfin.agents.baselines._scores import OutsideScores, read_scores
from ktdfin.agents.baselines._supervised import (
    LEARNERS,
    Supervised,
    Trainer,
    estimator_learner,
    estimator_name,
    is_estimator,
)
from ktdfin.agents.baselines._technical import RULES

__all__ = [
    "LEARNERS",
    "RULES",
    "OutsideScores",
    "Supervised",
    "Trainer",
    "estimator_learner",
    "estimator_name",
    "is_estimator",
    "read_scores",
]
