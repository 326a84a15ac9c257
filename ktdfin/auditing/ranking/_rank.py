"""From audits to their leaderboard."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from ktdfin.analysis import FEWEST_DAYS
from ktdfin.attribution import widened
from ktdfin.auditing._audit import count_tries
from ktdfin.auditing.ranking._entries import AuditedAgents, Contender
from ktdfin.auditing.ranking._results import Board, Cohort, Entry, Leaderboard
from ktdfin.auditing.skill import SKILL_LEVEL
from ktdfin.errors import UsageError
from ktdfin.stats import estimate_mean, holm_adjust
from ktdfin.wording import Text, percent, say

# Drawdowns are negative, so higher is better in all three.
_COMPOSITE = ("total_return", "max_drawdown", "sortino")

_DIGITS = 10  # beyond these, two figures differ only by rounding


def rank(audits: Sequence[AuditedAgents], tried: int | None, cohorts: Mapping[str, Sequence[str]]) -> Leaderboard:
    """`tried` counts every agent that was tried, shown or not. `cohorts` maps a name to patterns of agents' names."""
    field = _in_cohorts(_with_distinct_names(audits), cohorts)
    tried = count_tries(sum(audit.tried for audit in audits) if tried is None else tried, len(field))
    for at, p in enumerate(holm_adjust([each.entry.p for each in field], tried)):
        holds = _found_alone(field[at].entry) and p is not None and p < SKILL_LEVEL
        field[at] = replace(field[at], entry=replace(field[at].entry, p_corrected=p, holds=holds))
    boards = tuple(map(_board, _comparable(field)))
    entries = [entry for board in boards for entry in board.entries]
    return Leaderboard(boards, tried, _summary(entries, tried), tuple(_overall_notes(boards)), _assumptions(field))


def _with_distinct_names(audits: Sequence[AuditedAgents]) -> list[Contender]:
    counts = Counter(contender.entry.agent for audit in audits for contender in audit.contenders)
    return [
        contender.named(f"{contender.entry.agent} ({audit.label})") if counts[contender.entry.agent] > 1 else contender
        for audit in audits
        for contender in audit.contenders
    ]


def _in_cohorts(field: Sequence[Contender], cohorts: Mapping[str, Sequence[str]]) -> list[Contender]:
    """An agent that fits several cohorts is in the first, and one that fits none stays with its kind."""
    names = [contender.entry.agent for contender in field]
    chosen: dict[str, str] = {}
    for cohort, patterns in cohorts.items():
        for pattern in patterns:
            fitting = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
            if not fitting:
                raise UsageError(f"The cohort {cohort}={pattern} fits no agent. The agents are {', '.join(names)}.")
            chosen = dict.fromkeys(fitting, cohort) | chosen
    return [
        replace(each, entry=replace(each.entry, cohort=chosen.get(each.entry.agent, each.entry.cohort)))
        for each in field
    ]


def _assumptions(field: Sequence[Contender]) -> tuple[tuple[str, Text, bool], ...]:
    agents: dict[tuple[Text, bool], list[str]] = {}
    for contender in field:
        for note in contender.notes:
            agents.setdefault(note, []).append(contender.entry.agent)
    return tuple((", ".join(whose) if len(whose) < len(field) else "", *note) for note, whose in agents.items())


def _found_alone(entry: Entry) -> bool:
    return bool(entry.verdict.skill.facts.get("found_alone"))


def _comparable(field: Sequence[Contender]) -> list[list[Contender]]:
    """Groups that each begin with the contender whose days are the commonest. The order given makes no difference."""
    usual = Counter(each.schedule for each in field)
    groups: list[list[Contender]] = []
    for each in sorted(field, key=lambda each: (-usual[each.schedule], each.entry.agent)):
        group = next((group for group in groups if each.compares_with(group[0])), None)
        if group:
            group.append(each)
        else:
            groups.append([each])
    return sorted(groups, key=lambda group: (group[0].market is None, -len(group)))


def _board(group: Sequence[Contender]) -> Board:
    entries = [contender.entry for contender in group]
    first = group[0]
    ranked = [contender for contender in group if contender.entry.selection and not contender.entry.leaked]
    possible = rank_ranges([each.daily_selection for each in ranked], [each.widening for each in ranked])
    ranges = dict(zip(ranked, possible, strict=True))
    composite = composites(
        [[None if entry.leaked else entry.metrics[name] for name in _COMPOSITE] for entry in entries]
    )
    by_return = ranks([entry.metrics["total_return"] for entry in entries])
    by_composite = ranks(composite)
    by_selection = ranks([entry.selection.value if entry.selection and not entry.leaked else None for entry in entries])
    entries = [
        replace(
            entry,
            return_rank=by_return[at],
            selection_rank=by_selection[at],
            selection_ranks=ranges.get(group[at]),
            composite=composite[at],
            composite_rank=by_composite[at],
        )
        for at, entry in enumerate(entries)
    ]
    last = len(entries) + 1
    entries.sort(key=lambda entry: (entry.leaked, entry.selection_rank or last, entry.return_rank or last, entry.agent))
    return Board(
        first.market,
        first.simulated,
        first.entry.start,
        first.entry.end,
        len(first.windows),
        first.entry.metrics["benchmark_return"],
        tuple(entries),
        tuple(_cohorts(entries)),
        _leaders(entries),
        tuple(_notes(group)),
    )


def _cohorts(entries: Sequence[Entry]) -> Iterator[Cohort]:
    exposed = [entry for entry in entries if entry.exposures]
    for name in sorted({entry.cohort for entry in exposed}):
        members = [entry for entry in exposed if entry.cohort == name]
        means = pd.DataFrame([entry.exposures for entry in members]).mean().to_dict()
        yield Cohort(name, tuple(entry.agent for entry in members), means)


def _summary(entries: Sequence[Entry], tried: int) -> Text:
    if all(entry.p is None for entry in entries):
        return say("Selection could not be measured for any agent, so this says nothing about skill.")
    holding = [entry for entry in entries if entry.holds]
    if holding:
        return say(
            "Skill is found, and holds after correcting for the {tried:,} tried, in: {agents}.",
            tried=tried,
            agents=_names(holding),
        )
    lucky = [entry for entry in entries if _found_alone(entry)]
    if lucky:
        return say(
            "No agent’s skill holds after correcting for the {tried:,} tried. Judged alone, it is found in: {agents}.",
            tried=tried,
            agents=_names(lucky),
        )
    return say("The evidence establishes skill for none of these agents, however they rank.")


def _leaders(entries: Sequence[Entry]) -> Text:
    if len(entries) == 1:
        return say("No other agent shares this market and these days, so there is nothing to rank against.")
    top = [entry for entry in entries if entry.return_rank == 1]
    if not top:
        return say("No return is known, so nothing is ranked.")
    leader = entries[0]
    value = percent(top[0].metrics["total_return"])
    if leader.selection is None or leader.leaked:
        return say(
            "The highest return is {value} ({agents}). No agent is ranked by selection.",
            value=value,
            agents=_names(top),
        )
    return say(
        "The highest return is {value} ({agents}), and the highest selection {selection} a year ({leaders}). "
        "Of the {n} ranked by selection, {open} could be first within the margin of error.",
        value=value,
        agents=_names(top),
        selection=percent(leader.selection.value),
        leaders=_names([entry for entry in entries if entry.selection_rank == 1]),
        n=sum(entry.selection_rank is not None for entry in entries),
        open=sum(entry.selection_ranks is not None and entry.selection_ranks[0] == 1 for entry in entries),
    )


def _overall_notes(boards: Sequence[Board]) -> Iterator[Text]:
    if len(boards) > 1:
        yield say(
            "These agents faced different markets or days, so they stand on {n} boards and are not ranked across them. "
            "To join boards, run the same --window, or give imports one --market, --start and --end.",
            n=len(boards),
        )


def _notes(group: Sequence[Contender]) -> Iterator[Text]:
    """What a reader must know before trusting the order."""
    entries = [contender.entry for contender in group]
    first = group[0]
    if shuffled := [entry for entry in entries if entry.mask == "shuffled"]:
        yield say(
            "These figures are from a shuffled market, which shows other stocks' bars. They are not what the agents "
            "earned on the real one: {agents}.",
            agents=_names(shuffled),
        )
    broken = [entry for entry in entries if entry.verdict.books.status == "found"]
    if broken:
        yield say("Broken books put these returns in doubt: {agents}.", agents=_names(broken))
    leaked = [entry for entry in entries if entry.leaked]
    if leaked:
        yield say(
            "These are not ranked by selection, because memory or look-ahead is found and could explain it: {agents}.",
            agents=_names(leaked),
        )
    peeking = [entry for entry in entries if entry.verdict.lookahead.status == "inconclusive"]
    if peeking:
        yield say("Look-ahead could explain these returns: {agents}.", agents=_names(peeking))
    shifted = [contender.entry for contender in group if contender.schedule != first.schedule]
    if shifted:
        yield say("These cover slightly different days from the board’s: {agents}.", agents=_names(shifted))
    if first.market is None:
        yield say("Without prices, nothing shows that these agents traded the same market. Pass --market.")
    elif short := [entry for entry in entries if entry.selection is None]:
        yield say(
            "Selection is not ranked without market data or under {days} trading days: {agents}.",
            days=FEWEST_DAYS,
            agents=_names(short),
        )
    doubted = [contender.entry for contender in group if contender.in_doubt]
    if doubted:
        yield say("Selection rests on a doubtful assumption, listed below: {agents}.", agents=_names(doubted))
    idle = [contender.entry for contender in group if contender.hardly_invested]
    if idle:
        yield say("These hardly traded, so their rank is that of cash: {agents}.", agents=_names(idle))
    regressed = [contender.entry for contender in group if contender.market and contender.from_nav]
    if regressed:
        yield say("Selection comes from returns alone, and is net of costs: {agents}.", agents=_names(regressed))
    if any(entry.mask == "blinded" for entry in entries) and (
        unmasked := [
            contender.entry for contender in group if contender.entry.mask != "blinded" and not contender.model_free
        ]
    ):
        yield say("These were not blinded, and are ranked beside agents that were: {agents}.", agents=_names(unmasked))
    if first.windows[1:]:
        yield say("Returns are those of the median episode over {n} windows.", n=len(first.windows))


def _names(entries: Sequence[Entry]) -> str:
    return ", ".join(entry.agent for entry in entries)


def ranks(values: Sequence[float | None]) -> list[int | None]:
    """1 for the highest. Equals share the better rank."""
    found = pd.Series(values, dtype=float).round(_DIGITS).rank(method="min", ascending=False)
    return [None if np.isnan(each) else int(each) for each in found]


def composites(rows: Sequence[Sequence[float | None]]) -> list[float | None]:
    """The mean z-score of each row's figures, among the rows that have them all. Higher must be better in each."""
    table = pd.DataFrame(rows, dtype=float).round(_DIGITS).dropna()
    if len(table) < 2:
        return [None] * len(rows)
    spread = table.std(ddof=0)
    means = ((table - table.mean()) / spread.where(spread > 1e-12, np.inf)).mean(axis=1).to_dict()
    return [means.get(at) for at in range(len(rows))]


def rank_ranges(daily: Sequence[pd.Series], widenings: Sequence[float]) -> list[tuple[int, int]]:
    """For each series, the ranks that its mean may truly have.

    Only a significant difference from another series, on their common dates, rules a rank out. Each series'
    comparisons are corrected together (Bonferroni), so its range holds the true rank at least 95% of the time.
    """
    n = len(daily)
    best = [1] * n
    worst = [n] * n
    table = pd.DataFrame(dict(enumerate(daily))).to_numpy()
    for one, other in itertools.combinations(range(n), 2):
        gap = widened(estimate_mean(table[:, one] - table[:, other]), max(widenings[one], widenings[other]))
        if gap.t is not None and min(gap.p, 1 - gap.p) < SKILL_LEVEL / (n - 1):
            higher, lower = (one, other) if gap.value > 0 else (other, one)
            worst[higher] -= 1
            best[lower] += 1
    return list(zip(best, worst, strict=True))
