"""Did the model's memory of names and dates earn the return? These are all the rules."""

from collections.abc import Sequence

from ktdfin.analysis import BacktestAnalysis, Settings, doubts_of, findings_of, hardly_invested, yearly
from ktdfin.answers import LEVEL, Answer, Ruling
from ktdfin.backtests import voided
from ktdfin.memory.studies import NO_STUDIES, Studies
from ktdfin.memory.verdict._edge import daily_edge
from ktdfin.memory.verdict._evidence import MemoryEvidence, gather_evidence
from ktdfin.memory.verdict._facts import effect_of, facts_of
from ktdfin.memory.verdict._worth import Worth
from ktdfin.shuffling import DISGUISE
from ktdfin.stats import chance_of_at_least

_REST_ON_RETURNS = ("foresight", "known_winners", "replay", "bounded")


def judge_memory(analyses: Sequence[BacktestAnalysis], settings: Settings, studies: Studies = NO_STUDIES) -> Answer:
    """The answer, with every measurement beside it. With twins, its `effect` is the labels' worth a year."""
    evidence = gather_evidence(analyses, settings, studies)
    status, reason = _weigh(evidence)
    effect = effect_of(reason, evidence)
    # An answer that rests on returns is no firmer than the reading of the files, and their freedom from real data.
    if reason in _REST_ON_RETURNS and doubts_of(evidence.priced):
        facts = facts_of("doubt", evidence) | {"doubted": reason}
        return Answer("inconclusive", "doubt", evidence, effect, evidence.tests, facts)
    return Answer(status, reason, evidence, effect, evidence.tests, facts_of(reason, evidence))


def _weigh(evidence: MemoryEvidence) -> Ruling:
    settings = evidence.settings
    backtests = [analysis.backtest for analysis in evidence.analyses]

    # 1. There was nothing to remember, or nothing to remember with.
    if all(backtest.forward for backtest in backtests):
        return "not_found", "forward"
    if all(backtest.model_free for backtest in backtests):
        return "not_found", "no_model"

    # 2. Memory is found if positions foresaw the real returns of labels whose prices the agent never saw,
    #    or held those labels' known winners, or if a replay finds memory in a backtest that earned.
    if evidence.foresight and evidence.foresight.test.significant:
        return "found", "foresight"
    if evidence.winners and evidence.winners.test.significant:
        return "found", "known_winners"
    if evidence.replay and evidence.replay.gain and evidence.replay.gain.significant:
        return "found", "replay"

    # 3. The user's statement that no model took part, or that the agent traded live, holds unless a model is shown
    #    to remember these days.
    if settings.model_free and not evidence.model_remembers:
        return "not_found", "no_model_declared"
    if settings.live and not evidence.model_remembers:
        return "not_found", "live_declared"

    # 4. Memory is ruled out if the labels were worth less than the effect, and the twins can be trusted.
    if evidence.worth:
        objection = _objection_to(evidence.worth, evidence)
        if objection:
            return "inconclusive", objection
        if evidence.worth.yearly.high < settings.effect:
            return "not_found", "bounded"
        return "inconclusive", "not_bounded"

    # 5. Nothing else decides. Masks, a probe and a recall test are measured and reported.
    if not evidence.priced:
        return "untested", "no_prices"
    if evidence.twins:
        return "inconclusive", "unmatched_twins"
    if evidence.has_measurements:
        return "inconclusive", "no_twins"
    return "untested", "no_experiment"


def _objection_to(worth: Worth, evidence: MemoryEvidence) -> str | None:
    """Why the twins' mean may not be what the backtest earns when memory cannot help."""
    twins = [*worth.twins, *worth.contrary]
    if any(DISGUISE in voided(twin.backtest) for twin in twins):
        return "undisguised"
    if not worth.contrary:
        return "no_contrary_twin"
    if hardly_invested(twins) and not hardly_invested(worth.real):
        return "idle"
    # Twins that beat the real run by more than luck allows were run in some other way, which could hide a gain.
    if worth.most_if_like_a_twin < -evidence.settings.effect:
        return "unlike"
    if _sees_through(twins):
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


def _sees_through(twins: Sequence[BacktestAnalysis]) -> bool:
    """Whether the twins' replies name the real stocks or months more often than chance gives."""
    findings = findings_of(twins, "recognised")
    chances = [chance for finding in findings for chance in finding.details["chances"]]
    return chance_of_at_least(sum(finding.count for finding in findings), chances) <= LEVEL
