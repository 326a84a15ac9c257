"""Did the model's memory of names and dates earn the return? These are all the rules; `_answers` has their words."""

from collections.abc import Sequence
from dataclasses import replace

from ktdfin.answers import LEVEL, Answer
from ktdfin.auditing._by_date import hardly_invested, yearly
from ktdfin.auditing._results import BacktestAnalysis, Settings, doubts_of
from ktdfin.auditing.memory import _answers as answers
from ktdfin.auditing.memory._edge import daily_edge
from ktdfin.auditing.memory._evidence import MemoryEvidence, gather_evidence
from ktdfin.auditing.memory._recognition import sees_through
from ktdfin.auditing.memory._worth import Worth


def judge_memory(analyses: Sequence[BacktestAnalysis], settings: Settings) -> Answer:
    """The answer, with every measurement beside it. With twins, its `effect` is the labels' worth a year."""
    evidence = gather_evidence(analyses, settings)
    answer = _weigh(evidence)
    effect = evidence.worth.yearly if evidence.worth else answer.effect
    return replace(answer, effect=effect, tests=evidence.tests, details=evidence.described() | dict(answer.details))


def _weigh(evidence: MemoryEvidence) -> Answer:
    settings = evidence.settings
    backtests = [analysis.backtest for analysis in evidence.analyses]

    # 1. There was nothing to remember, or nothing to remember with.
    if all(backtest.forward for backtest in backtests):
        return answers.forward()
    if all(backtest.model_free for backtest in backtests):
        return answers.no_model(evidence, stated=False)

    # 2. Memory is found if positions foresaw the real returns of labels whose prices the agent never saw,
    #    or held those labels' known winners, or if a replay finds memory in a backtest that earned.
    if evidence.foresight and evidence.foresight.test.p < LEVEL:
        return _unless_doubted(answers.foresaw(evidence), evidence)
    if evidence.winners and evidence.winners.test.p < LEVEL:
        return _unless_doubted(answers.knew_winners(evidence), evidence)
    if evidence.replay and evidence.replay.gain and evidence.replay.gain.p < LEVEL:
        return _unless_doubted(answers.replayed(evidence.replay.gain), evidence)

    # 3. The user's statement that no model took part holds unless a model is shown to remember these days.
    if settings.model_free and not evidence.model_remembers:
        return answers.no_model(evidence, stated=True)

    # 4. Memory is ruled out if the labels were worth less than the effect, and the twins can be trusted.
    if evidence.worth:
        objection = _objection_to(evidence.worth, evidence)
        if objection:
            return answers.twins_fall_short(objection, evidence)
        if evidence.worth.yearly.high < settings.effect:
            return _unless_doubted(answers.ruled_out(evidence.worth, evidence), evidence)

    # 5. Nothing else decides. Masks, a probe and a recall test are measured and reported.
    return answers.unsettled(evidence)


def _objection_to(worth: Worth, evidence: MemoryEvidence) -> str | None:
    """Why the twins' mean may not be what the backtest earns when memory cannot help."""
    twins = [*worth.twins, *worth.contrary]
    if not worth.contrary:
        return "no_contrary_twin"
    if hardly_invested(twins) and not hardly_invested(worth.real):
        return "idle"
    # Twins that beat the real run by more than luck allows were run in some other way, which could hide a gain.
    if worth.most_if_like_a_twin < -evidence.settings.effect:
        return "unlike"
    if sees_through(twins):
        return "recognised"
    # An agent that recognises the bars earns on every twin. So does a skilled one, but that also earns on other bars.
    shuffles = ((analysis, analysis.backtest.arm.shuffle) for analysis in evidence.priced)
    other_bars = [analysis for analysis, shuffle in shuffles if shuffle and shuffle.outside_window]
    for part, on_twins in daily_edge(twins).items():
        if yearly(on_twins, twins).low > 0:
            repeated = other_bars and yearly(daily_edge(other_bars)[part], other_bars).p < LEVEL
            if not repeated:
                return "own_edge"
    return None


def _unless_doubted(answer: Answer, evidence: MemoryEvidence) -> Answer:
    """An answer that rests on returns is no firmer than the reading of the files, and their freedom from real data."""
    doubts = doubts_of(evidence.priced)
    return answers.doubted(answer, doubts[0]) if doubts else answer
