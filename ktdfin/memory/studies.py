"""The studies of the model that a user hands to an audit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ktdfin.memory.recall import Recall
from ktdfin.memory.replay import ReplayFinding


@dataclass(frozen=True)
class Studies:
    """What is known of the model apart from its backtests.

    Attributes
    ----------
    recall
        The result of `recall` on the same model.
    replay
        What `replay` found in the same agent.
    probe
        The contents of ``probe.json``, from an attack by the same model on the blinded arm's prompts.
    """

    recall: Recall | None = None
    replay: ReplayFinding | None = None
    probe: Mapping[str, Any] | None = None


NO_STUDIES = Studies()
