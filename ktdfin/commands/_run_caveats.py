"""What a run of `verify` was given and refused, as notes on its backtest."""

from collections.abc import Iterable, Mapping

from ktdfin.backtests import Caveat
from ktdfin.commands._served_runs import ServedArm
from ktdfin.memory.verdict import WIDE_LIST
from ktdfin.serving import RunOutcome
from ktdfin.shuffling import DISGUISE, SAME_STOCKS, SHUFFLED, TWIN, Twin
from ktdfin.wording import Text, say

_LISTED = 8  # addresses or files in a note
NO_TWINS = say(
    "The command is not told its tickers and dates, so it cannot be given twins and got the shuffled market. That can "
    "detect memory, and cannot rule it out."
)


def doubts_about_run(arm: ServedArm, outcome: RunOutcome) -> list[Caveat]:
    """The ways in which real data may have reached a run unseen, or its model was left out of a decision."""
    doubts = []
    outside = outcome.outside
    # A shuffled market keeps the real tickers and dates, so no vendor's data can be made to fit its bars.
    unread = outcome.traffic.passed_on + (outside.answered if arm.level == SHUFFLED else outside.unread)
    if unread:
        reached = say(
            "The agent reached {hosts}, whose data ktdfin neither served nor disguised.", hosts=listed(unread)
        )
        doubts.append(Caveat(reached, say("Run it without --allow.")))
    if arm.run.recording.unread():
        searched = say("Some calls let the model search, or showed it images or files, which ktdfin cannot disguise.")
        doubts.append(Caveat(searched, say("Turn those off.")))
    if given_up := arm.run.recording.given_up({digest for step in outcome.asked for digest in step}):
        rejected = say("Calls that were rejected, which the agent may have taken for decisions: {n:,}.", n=given_up)
        doubts.append(
            Caveat(rejected, say("Read the reasons in the run's calls.jsonl, and mend the agent's requests."))
        )
    if outcome.own_data:
        read = say(
            "The agent read files that may hold later data, which ktdfin could neither withhold nor change: {files}.",
            files=listed(outcome.own_data),
        )
        doubts.append(Caveat(read, say("Move those files away, and let it download its data.")))
    if outcome.shared_files:
        written = say(
            "Files in the working folder changed while the agent ran, so its runs may have learned from each other: "
            "{files}.",
            files=listed(outcome.shared_files),
        )
        remedy = say(
            "Let it write to relative paths, or into the folder that it is given. If that was your own log, give it a "
            "name that ends in .log, and repeat the command."
        )
        doubts.append(Caveat(written, remedy))
    return doubts


def stocks_left_out(outcomes: Mapping[ServedArm, RunOutcome]) -> list[Caveat]:
    """For the real run, which comes first: the stocks of a short list whose bars it or a twin never asked for.

    Twins that got other stocks' bars differ from it in more than labels. On a wide list, no one stock decides that.
    """
    real = next(iter(outcomes))
    if len(real.symbols) >= WIDE_LIST:
        return []
    by_the_real_run = set(real.symbols) - outcomes[real].traffic.served
    by_each = [by_the_real_run]
    for arm, outcome in outcomes.items():
        if isinstance(arm.shown, Twin):
            unserved = {symbol for symbol, label in arm.shown.key.labels.items() if label not in outcome.traffic.served}
            by_each.append(unserved.intersection(real.symbols))
    by_some = set.union(*by_each) - set.intersection(*by_each)
    if by_some:
        note = say(
            "The real run and its twins did not download the bars of the same stocks, so memory cannot be ruled out. "
            "Some went without those of {symbols}.",
            symbols=listed(sorted(by_some)),
        )
        remedy = say(
            "Give --universe only stocks that the agent always downloads. If a download failed, delete "
            "outcome.json in that run's folder and repeat the command."
        )
        return [Caveat(note, remedy, doubt=False, voids=(SAME_STOCKS,))]
    if by_the_real_run:
        note = say("The agent did not download the bars of {symbols}.", symbols=listed(sorted(by_the_real_run)))
        return [Caveat(note, doubt=False)]
    return []


def limits_of_run(arm: ServedArm, outcome: RunOutcome) -> list[Caveat]:
    """What the verdict does not cover."""
    if arm.level == "bright":
        return [Caveat(limit, doubt=False) for limit in _limits_of_real_run(outcome)]
    if arm.level == TWIN and outcome.outside.undisguised:
        return [Caveat(_read_undisguised(outcome), doubt=False, voids=(DISGUISE,))]
    return []


def _limits_of_real_run(outcome: RunOutcome) -> list[Text]:
    limits: list[Text] = []
    traffic, outside = outcome.traffic, outcome.outside
    if traffic.refused:
        refused = listed(address for address, _ in traffic.refused.most_common())
        limits.append(say("The agent was refused {addresses}. It was tested without them.", addresses=refused))
    if traffic.unknown:
        limits.append(say("The agent asked for {symbols}, and got no bars.", symbols=listed(sorted(traffic.unknown))))
    if outside.undisguised:
        limits.append(_read_undisguised(outcome))
    elif outside.answered:
        limits.append(say("Twins keep each company's real ratios, and assume that the model cannot name it by those."))
    if outside.withheld:
        limits.append(
            say(
                "Later items and today's figures were withheld from {addresses}. The agent was tested without them.",
                addresses=listed(sorted(outside.withheld)),
            )
        )
    if not outcome.was_enclosed:
        limits.append(
            say(
                "This system cannot close the agent's network. Python's own sockets and clients that obey a proxy "
                "were held, and other programs could have reached real data."
            )
        )
    return limits


def _read_undisguised(outcome: RunOutcome) -> Text:
    addresses = listed(sorted(outcome.outside.undisguised))
    return say("The agent read prose or figures of an unknown format from {addresses}.", addresses=addresses)


def listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:_LISTED]) + (", …" if len(every) > _LISTED else "")
