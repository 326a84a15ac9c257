"""The words of each answer on the books."""

from collections.abc import Sequence

from ktdfin.answers import Answer
from ktdfin.auditing import BacktestAnalysis, findings_of
from ktdfin.auditing.books import BooksEvidence, Fault, claim_against_trades
from ktdfin.display import Words, words_for
from ktdfin.wording import Text, percent, say, sentences

# What each check that decides has counted.
_COUNTED = {
    "ledger_break": lambda n: say("Breaks in the ledger: {n:,}.", n=n),
    "t_plus_1": lambda n: say("Sales of shares bought the same day, against T+1: {n:,}.", n=n),
    "price_limit": lambda n: say("Trades into a price limit: {n:,}.", n=n),
    "suspended": lambda n: say("Trades in a suspended or delisted security: {n:,}.", n=n),
    "fill_price": lambda n: say("Fills at a price that their bar did not offer: {n:,}.", n=n),
    "lot_size": lambda n: say("Orders in sizes that the exchange refuses: {n:,}.", n=n),
    "volume": lambda n: say("Trades larger than the day's volume: {n:,}.", n=n),
    "negative_cash": lambda n: say("Trades without the cash: {n:,}.", n=n),
    "non_trading_day": lambda n: say("Days with a trade or valuation while the market was closed: {n:,}.", n=n),
    "reconciliation": lambda n: say("Returns that the same orders do not give, even before costs: {n:,}.", n=n),
}
_WARNINGS = (
    "implausible_return",
    "leverage",
    "unexplained_costs",
    "claimed_holdings",
    "non_trading_day",
    "negative_cash",
)
_MOST_DOUBTS = 3
_NEXT_STEPS = {
    "no_trades": say("Audit the list of trades."),
    "no_prices": say("Pass --market."),
    "no_list_of_trades": say("Audit the list of trades."),
    "unchecked_trades": say("Pass a --market with highs and lows for every security and day traded."),
    "adjusted_prices": say("Run and audit the backtest on traded prices."),
    "unknown_rules": say("State them with --rules, as in none,lot=100,fee=10bp."),
    "other_market": say("Audit each market’s trades by themselves."),
}


@words_for.register
def books_words(evidence: BooksEvidence, answer: Answer) -> Words:
    said = _findings(answer.reason, evidence)
    if evidence.not_run and answer.status != "untested":
        said.append(say("These checks could not run on these files: {checks}.", checks=", ".join(evidence.not_run)))
    for check in _WARNINGS:
        warnings = [finding for finding in findings_of(evidence.analyses, check) if finding.count and finding.warning]
        if warnings:
            said.append(say("Warning: {text}", text=warnings[0].remark))
    if evidence.rules:
        said.append(say("Rules: {name}.", name=", ".join(evidence.rules)))
    if answer.reason == "doubt":
        return Words(sentences(*said), evidence.doubts[0].remedy)
    return Words(sentences(*said), _NEXT_STEPS.get(answer.reason, ""))


def _findings(reason: str, evidence: BooksEvidence) -> list[Text]:
    real_return = _real_return(evidence.analyses)
    unvouched = say("Nothing impossible shows, but the prices cannot vouch for every trade.")
    without_bar: Text = ""
    if evidence.without_bar:
        without_bar = say("Trades with no bar to check them against: {n:,}.", n=evidence.without_bar)
    foreign: Text = ""
    if evidence.foreign:
        foreign = say("Trades in another market, whose rules were not checked: {n:,}.", n=evidence.foreign)

    match reason:
        case "fault":
            return [_claim(evidence.analyses), *map(_fault, evidence.faults), real_return]
        case "doubt":
            return [say("The return is in doubt."), *(caveat.text for caveat in evidence.doubts[:_MOST_DOUBTS])]
        case "no_trades":
            return [say("The files hold no trades, so there are no books to check.")]
        case "no_prices":
            return [say("There are no prices to check the trades against.")]
        case "no_list_of_trades":
            return [say("Nothing impossible shows, but only a list of trades gives the prices and times of trading.")]
        case "unchecked_trades":
            return [unvouched, without_bar]
        case "adjusted_prices":
            why = say("Fills that miss their bars only by an adjustment for dividends: {n:,}.", n=evidence.adjusted)
            return [unvouched, why, real_return]
        case "unknown_rules":
            return [say("Nothing impossible shows, but ktdfin does not know this market’s lots, limits or T+1.")]
        case "other_market":
            return [say("Nothing impossible shows."), foreign]
        case "checked":
            checked = say("No fault shows in {n:,} trades.", n=evidence.trades - evidence.without_bar)
            if not evidence.trades:
                checked = say("The account adds up, with no trades.")
            return [checked, without_bar, foreign, real_return]
    raise KeyError(reason)


def _fault(fault: Fault) -> Text:
    counted = _COUNTED[fault.check](fault.cases)
    if fault.worth is None:
        return counted
    return sentences(counted, say("Worth {worth} of the capital.", worth=percent(fault.worth, digits=2)))


def _claim(analyses: Sequence[BacktestAnalysis]) -> Text:
    """The claimed return that lies furthest from what the trades give, if any does."""
    claims = [each.details for analysis in analyses for each in analysis.checks if "claimed_return" in each.details]
    pairs = [(claim["claimed_return"], claim["trades_return"]) for claim in claims]
    return claim_against_trades(*max(pairs, key=lambda pair: abs(pair[0] - pair[1]))) if pairs else ""


def _real_return(analyses: Sequence[BacktestAnalysis]) -> Text:
    """What the same orders would have returned under real rules, in the backtest where that differs most."""
    real_labels = [analysis for analysis in analyses if analysis.backtest.arm.has_real_labels]
    replays = [
        (analysis.backtest.name, finding)
        for analysis in real_labels or analyses
        for finding in findings_of([analysis], "real_rules")
    ]
    if not replays:
        return ""
    name, replay = max(replays, key=lambda each: abs(each[1].details["total_return"] - each[1].details["as_traded"]))
    real, stated = (percent(replay.details[key], digits=2) for key in ("total_return", "as_traded"))
    if real == stated or len(analyses) == 1:
        return replay.remark
    return say(
        "Under real rules and costs, the orders of {name} would have returned {real} instead of {stated}.",
        name=name,
        real=real,
        stated=stated,
    )
