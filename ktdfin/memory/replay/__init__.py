"""An agent's recorded decisions, asked again under the labels of stocks and dates that went on to win or lose."""

from ktdfin.memory.replay._deciding import RecordedCall, calls_of_one_model, read_decisions
from ktdfin.memory.replay._decisions import SUBJECT, DecisionReader, read_decision, stance_in, states_weights
from ktdfin.memory.replay._drawing import design_replay
from ktdfin.memory.replay._folder import plan_replay, refuse_other_recording, send_replay, stored_design
from ktdfin.memory.replay._labels import LabelFinder
from ktdfin.memory.replay._result import Replay, ReplayFinding, detecting_memory, finding_of, read_finding
from ktdfin.memory.replay._verdict import ReplayEvidence, judge_replay, preference_by_period

__all__ = [
    "SUBJECT",
    "DecisionReader",
    "LabelFinder",
    "RecordedCall",
    "Replay",
    "ReplayEvidence",
    "ReplayFinding",
    "calls_of_one_model",
    "design_replay",
    "detecting_memory",
    "finding_of",
    "judge_replay",
    "plan_replay",
    "preference_by_period",
    "read_decision",
    "read_decisions",
    "read_finding",
    "refuse_other_recording",
    "send_replay",
    "stance_in",
    "states_weights",
    "stored_design",
]
